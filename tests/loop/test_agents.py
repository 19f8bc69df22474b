"""Agents as Markdown files, written as people write them."""

import json
import re

import pytest

from harness import ECHO, REPOSITORY, call, plan, read, say, shell, together
from mcp_peers import Quirky

READ_ONLY = {"read_file", "list_files", "search", "run_shell"}
CLEAN = "---\ndescription: Reviews code.\ntools: [read_file]\n---\nBe careful.\n---\nVery.\n"


def define(world, fields, name="a", folder="agents"):
    return world.home_file(f"{folder}/{name}.md", f"---\ndescription: Helps.\n{fields}\n---\nYou are {name}.\n")


def show(world, name="a"):
    return json.loads(world.cli("agents", "show", name, "--json").stdout)


def listed(world):
    return {row["name"]: row for row in json.loads(world.cli("agents", "list", "--json").stdout)}


def dispatch(*steps, agent="a"):
    return call("run_agent", agent=agent, task=plan(*steps))


def request_of(world, agent="a"):
    """The one request of a dispatch."""
    world.run(dispatch(say("ok"), agent=agent))
    return world.model.requests[-2]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        "\n" + CLEAN.replace("\n", " \n", 4),
        CLEAN.replace("Reviews code.", ">\n  Reviews\n  code."),
        CLEAN.replace("Reviews code.", "\n  Reviews\n  code."),
        CLEAN.replace("Reviews code.", '"Reviews code."  # short'),
        CLEAN.replace("Reviews code.", "'Reviews code.'"),
        CLEAN.replace("description", "metadata:\n  description: Other.\n  tools: full\ndescription"),
        CLEAN.replace("tools:", "# tools: full\ntools:"),
        CLEAN.replace("tools:", "context: fork\ntools:"),
        CLEAN.replace("Reviews code.", '"Reviews code."\nAuthor: The team'),
    ],
    ids=range(12),
)
def test_a_file_loads_as_the_clean_one_however_it_was_saved(world, text):
    world.home_file("agents/a.md", text)
    agent = show(world)
    assert [agent["description"], agent["tools"]] == ["Reviews code.", ["read_file"]]
    assert agent["prompt"] == "Be careful.\n---\nVery."


@pytest.mark.parametrize(
    "description",
    [
        "Use when: tests fail",
        'Use when: tests fail. <example>\nContext: CI is red\nuser: "Fix it"\nassistant: "I will"\n</example>',
        "Use for C# and for bug #12 alike",
        "Use it.\n\n## Examples\nuser: fix it",
        "[beta] Reviews code",
        '"Deep" reviews of "risky" code',
        "*Always* use it",
        'Use it.\nnote: often\nuser: "Fix it"\nassistant: Done',
    ],
    ids=range(8),
)
def test_a_description_that_is_not_strict_yaml_loads_whole(world, description):
    world.home_file("agents/a.md", CLEAN.replace("Reviews code.", description))
    agent = show(world)
    assert [agent["description"], agent["tools"]] == [description, ["read_file"]]


@pytest.mark.parametrize(
    ("fields", "tools"),
    [
        ("", READ_ONLY),
        ('tools: "read-only"', READ_ONLY),
        ("tools: read-only  # safe", READ_ONLY),
        ("tools: [read_file, run_shell]", {"read_file", "run_shell"}),
        ("tools:\n  - read_file\n  - search", {"read_file", "search"}),
        ("tools:\n- read_file  # one\n- search", {"read_file", "search"}),
        ("tools: Read, Grep, Glob", {"read_file", "search", "list_files"}),
        ("tools: Bash, Edit, MultiEdit, Write, WebFetch", {"run_shell", "edit_file", "write_file", "web_fetch"}),
        ("tools: list_tree", {"list_files"}),
        ("tools: ['*_process']", {"start_process", "check_process", "stop_process", "send_input"}),
        ("tools: Read, Bash, Write\ndisallowedTools: Write, Bash(rm:*)", {"read_file"}),
        ("tools: [read_file, run_agent]", {"read_file"}),
        ("tools: []", set()),
    ],
)
def test_an_agent_gets_exactly_the_tools_that_it_names(world, fields, tools):
    define(world, fields)
    assert set(request_of(world).tools) == tools
    assert "0 errors, 0 warnings" in world.cli("check").stdout


@pytest.mark.parametrize(
    "value", ["readonly", "", "[read_file", "{write_file: true}", "read-only, Write", "true", "ful"]
)
def test_a_malformed_tools_value_never_grants_more_than_read_only_and_is_a_warning(world, value):
    world.configure(agents={"extra_dirs": ["~/.claude/agents"]})
    define(world, f"tools: {value}", folder="../.claude/agents")
    result = world.run(dispatch(shell("touch x"), call("write_file", path="x", content="")), flags="--yes")
    assert set(world.model.requests[1].tools) <= READ_ONLY and not world.exists("x")
    assert "warning" in result.stderr and "a.md:3" in result.stderr


def test_under_claude_an_agent_with_no_tools_has_all_but_run_agent(world):
    world.configure(agents={"extra_dirs": ["~/.claude/agents"]})
    define(world, "", folder="../.claude/agents/team")
    tools = request_of(world).tools
    assert "write_file" in tools and "run_agent" not in tools


@pytest.mark.parametrize("fields", ["tool: Read", "allowed-tools: Read", "disallowedTools: [Write"])
def test_a_slip_that_would_leave_every_tool_in_place_does_not(world, fields):
    world.configure(agents={"extra_dirs": ["~/.claude/agents"]})
    define(world, fields, folder="../.claude/agents")
    assert set(request_of(world).tools) <= READ_ONLY and "a.md:3" in world.cli("check").stdout


def test_disallowing_bash_leaves_no_way_to_run_a_command_and_a_mistyped_name_is_a_warning(world):
    define(world, "tools: full\ndisallowedTools: Bash, Wrte")
    assert not {"run_shell", "start_process"} & set(request_of(world).tools)
    assert "a.md:4: unknown tool `Wrte`" in world.cli("check").stdout


def test_an_agent_uses_a_listed_mcp_tool_and_a_skill_in_one_run(world):
    Quirky.configured(world)
    world.configure(permissions={"allow_tools": ["quirky__count"]})
    world.home_file("skills/tally.md", "---\ndescription: Counts.\n---\nCall count.")
    define(world, "tools: [read_skill, mcp__quirky__count]")
    result = world.run(dispatch(call("read_skill", skill="tally"), call("quirky__count")))
    assert [it.text for it in result.tool_results[:2]] == ["Call count.", "count 1"]
    assert set(world.model.requests[1].tools) == {"read_skill", "quirky__count"}


def test_claude_codes_names_for_mcp_tools_map_to_ours(world):
    define(world, "tools: mcp__linear__list_issues, mcp__github")
    assert show(world)["tools"] == ["linear__list_issues", "github__*"]


def test_a_listed_shell_is_the_ordinary_one_behind_its_gate(world):
    define(world, "tools: [run_shell]")
    assert world.run(dispatch(shell("touch x"))).status == "blocked"
    assert world.run(dispatch(shell("touch x")), flags="--yes").status == "ok" and world.exists("x")


def test_unknown_fields_models_and_tools_load_with_warnings(world):
    define(world, "color: teal\nmodel: sonnet\ntools: Read, TodoWrite")
    request = request_of(world)
    assert request.body["model"] == "scripted" and set(request.tools) == {"read_file"}
    check = world.cli("check")
    assert check.code == 0 and "a.md:4: unknown model `sonnet`" in check.stdout
    assert "a.md:5: unknown tool `TodoWrite`" in check.stdout


@pytest.mark.parametrize(("written", "used"), [("inherit", "callers"), ("fast", "small"), ("test:big", "big")])
def test_the_model_is_the_callers_an_alias_or_a_full_name(world, written, used):
    world.configure(aliases={"fast": "test:small"})
    define(world, f"model: {written}")
    world.run(dispatch(say("ok")), flags="--model test:callers")
    assert [request.body["model"] for request in world.model.requests] == ["callers", used, "callers"]


@pytest.mark.parametrize("field", ["max_steps", "maxTurns"])
def test_an_agent_stops_at_its_own_step_limit(world, field):
    define(world, f"{field}: 2")
    result = world.run(dispatch(call("list_files") | {"times": 5}))
    assert [it.tool for it in result.tool_results] == ["list_files", "list_files", "run_agent"]
    assert result.status == "ok"


def test_one_unreadable_file_harms_no_other_and_a_readme_is_not_an_agent(world):
    define(world, "name: good")
    world.home_file("agents/broken.md", b"---\ndescription: caf\xe9\n")
    (world.home / "agents/dangling.md").symlink_to("nowhere")
    world.home_file("agents/README.md", "---\ntitle: Our agents\n---\n")
    world.home_file("agents/CONTRIBUTING.md", "# How to add one\n")
    assert set(listed(world)) == {"main", "explore", "general", "good"}
    assert "2 errors, 0 warnings" in world.cli("check").stdout


def test_an_agent_may_be_called_changelog(world):
    define(world, "", name="changelog")
    assert "changelog" in listed(world)


def test_start_up_sums_up_all_warnings_in_one_line(world):
    for number in range(30):
        define(world, "model: sonnet\ntools: TodoWrite", name=f"a{number}")
    [line] = world.run(say("hi")).stderr.splitlines()
    assert "59 more" in line and "rhagent check" in line


def test_the_project_beats_the_home_which_beats_the_built_in(world):
    in_home = define(world, "", name="explore")
    assert "You are explore." in request_of(world, "explore").system
    world.write(".rhagent/agents/other.md", "---\nname: explore\ndescription: Ours.\n---\nThe project's.")
    assert re.search(r"explore +project +not approved", world.cli("agents", "list").stdout)
    world.cli("trust", "--all")
    assert "The project's." in request_of(world, "explore").system
    assert listed(world)["explore"]["shadows"] == ["built-in", str(in_home)]


def test_a_dispatch_starts_empty_and_only_its_final_message_returns(world):
    define(world, "")
    world.write("notes.txt", "teal")
    result = world.run(dispatch(read("notes.txt") | say("Looking."), say("Found it.")), ECHO)
    first = world.model.requests[1]
    assert [entry.kind for entry in first.history] == ["system", "user"] and "coding agent" not in first.system
    assert re.fullmatch(r"Found it\.\n\n\[a: 2 steps, 30 tokens, [\d.]+ s\]", result.text)
    assert result.final["usage"]["output_tokens"] == 4 * 5


def test_dispatches_in_one_turn_run_side_by_side_and_their_events_say_whose_they_are(world):
    def meet(mine, theirs):
        return dispatch(shell(f"touch {mine}; until [ -e {theirs} ]; do sleep 0.02; done"), agent="general")

    result = world.run(together(meet("a", "b"), meet("b", "a")), flags="--yes")
    calls = [event for event in result.of("tool_call") if event["tool"] == "run_shell"]
    assert [event["agent"] for event in calls] == ["general"] * 2
    assert len({result.final["run"], *(event["run"] for event in calls)}) == 3


def test_an_unknown_agent_is_an_error_that_names_a_known_one(world):
    assert "explore" in world.call("run_agent", agent="explor", task="go").text


def test_create_writes_a_file_that_loads_and_remove_deletes_it(world):
    description = 'Use when: "tests" fail # often'
    assert world.cli("agents", "create", "a", "--description", description).code == 0
    assert [show(world)["description"], show(world)["tools"]] == [description, "read-only"]
    assert "already exists" in world.cli("agents", "create", "a").stderr
    assert world.cli("agents", "remove", "a").code == 0 and "a" not in listed(world)


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("create explore", "override it on purpose"),
        ("create ../a", "cannot be a name"),
        ("create readme", "cannot be a name"),
        ("remove explore", "built in"),
        ("show explor", "explore"),
    ],
)
def test_a_command_that_cannot_be_done_says_why(world, command, hint):
    result = world.cli("agents", *command.split())
    assert result.code == 2 and hint in result.stderr


def test_remove_leaves_another_programs_folder_alone(world):
    world.configure(agents={"extra_dirs": ["~/.claude/agents"]})
    file = define(world, "", folder="../.claude/agents")
    assert world.cli("agents", "remove", "a").code == 2 and file.exists()


def test_the_example_reviewer_reads_the_diff_without_a_prompt(world):
    world.configure(agents={"extra_dirs": [str(REPOSITORY / "examples/agents")]})
    world.write("sum.py", "a + b\n")
    world.git("add", ".")
    world.git("commit", "-qm", "Add")
    world.write("sum.py", "a - b\n")
    result = world.run(shell("git diff HEAD"), ECHO, flags="--agent reviewer")
    assert result.status == "ok" and "+a - b" in result.text and result.stderr == ""
    assert set(world.model.requests[0].tools) == READ_ONLY


@pytest.mark.parametrize("field", ["permissionMode: plan", "disalowed_tools: Bash"])
def test_a_field_that_was_meant_to_restrict_leaves_the_agent_read_only(world, field):
    define(world, f"tools: full\n{field}")
    assert show(world)["tools"] == "read-only"


def test_a_bare_prompt_is_a_read_only_agent_in_visvoais_folder_alone(world):
    world.home_file("agents/critic.md", "Find the flaw.\n")
    world.home_file("agents/CHANGELOG.md", "Added a critic.\n")
    assert "critic" not in listed(world)
    world.home.rename(world.user / ".visvoai")
    critic = show(world, "critic")
    assert (critic["prompt"], critic["tools"]) == ("Find the flaw.", "read-only")
    assert "CHANGELOG" not in listed(world)
