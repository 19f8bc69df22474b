"""What runs without asking. With nobody there, a call that asks shows as an `unanswered` approval."""

import os

import pytest

from harness import ECHO, call, plan, shell

PROTECTED = [".rhagent/config.toml", ".visvoai/agents/a.md", ".agents/skills/a.md", ".mcp.json", ".env", "sub/.ENV"]


def write(path):
    return call("write_file", path=path, content="new")


def verdicts(world, steps, flags=""):
    """For each step in turn: `asks`, `refused` or `runs`."""
    result = world.run(*steps, flags=flags)
    asked = {event["id"] for event in result.of("approval")}
    return ["asks" if it.id in asked else "refused" if it.is_error else "runs" for it in result.tool_results]


def assert_commands(world, expected, flags=""):
    assert dict(zip(expected, verdicts(world, map(shell, expected), flags), strict=True)) == expected


def assert_writes(world, expected, flags=""):
    assert dict(zip(expected, verdicts(world, map(write, expected), flags), strict=True)) == expected


def test_a_command_that_only_reads_needs_no_approval_and_any_other_asks(world):
    expected = {"ls": "runs", "git status | head -1": "runs", "touch a": "asks", "./build": "asks", "ls 'a": "asks"}
    assert_commands(world, expected)


def test_every_part_of_a_compound_command_must_match_a_rule(world):
    world.write("a", "kept")
    world.configure(permissions={"allow_shell": ["ls"]})
    tricks = ["ls && rm a", "ls $(rm a)", "ls > a", "ls; rm a", "ls `rm a`", "ls\nrm a", "ls | xargs rm", "ls <(rm a)"]
    assert_commands(world, dict.fromkeys(tricks, "asks"))
    assert world.read("a") == "kept"


def test_a_rule_is_a_prefix_of_whole_words(world):
    world.configure(permissions={"allow_shell": ["mkdir -p", "touch"]})
    assert_commands(
        world, {"mkdir -p a && touch a/b": "runs", "mkdir c": "asks", "touchy": "asks", "X=1 touch d": "asks"}
    )
    assert world.exists("a/b")


def test_a_shell_rule_covers_a_background_process_too(world):
    world.configure(permissions={"allow_shell": ["sleep"], "deny_shell": ["git push"]})
    steps = [call("start_process", command=command) for command in ["sleep 1", "ls", "git push"]]
    assert verdicts(world, steps) == ["runs", "asks", "refused"]


def test_deny_shell_beats_every_rule_and_mode(world):
    world.configure(permissions={"allow_shell": ["git"], "deny_shell": ["git push"]})
    denied = ["git push", "ls && git push -f", "git -C . push", "/usr/bin/git push", "sh -c 'git push'"]
    assert_commands(world, dict.fromkeys(denied, "refused") | {"echo git push": "runs"}, "--yes")


@pytest.mark.parametrize(
    "command", ["touch a", "touch a | cat", "echo > a; true", 'python3 -c \'open("a", "w")\' | cat']
)
def test_a_read_runs_confined_and_asks_when_it_hits_the_wall(world, command):
    world.home_file("scripts/std/shell.rhai", "fn only_reads(command) { true }")
    result = world.run(shell(command))
    assert result.status == "blocked" and not world.exists("a")
    assert "Not run again unconfined" in result.tool_results[0].text


def test_reading_about_a_refusal_or_searching_past_a_key_file_does_not_ask(world):
    world.provider(api_key_env="TEST_KEY")
    world.write(".env", "TEST_KEY=sk-test-0123456789\n")
    world.write("app.log", "open: Permission denied\n")
    assert_commands(world, dict.fromkeys(["cat app.log", "grep -rn denied . | head", "grep -r TODO ."], "runs"))
    assert "hidden from agents" in world.model.requests[-1].texts("result")[-1]


def test_a_policy_may_run_it_again_unconfined(world):
    world.home_file(
        "scripts/policy.rhai", "fn on_tool(request) { if request.blocked { confirm() } else { confine() } }"
    )
    result = world.run(shell("echo once >> a"), flags="--yes")
    assert [event["outcome"] for event in result.of("approval")] == ["approved"]
    assert world.read("a") == "once\n"


@pytest.mark.parametrize("flags", ["--yes", "--mode accept-all"])
def test_in_accept_all_commands_run_unconfined(world, flags):
    world.home_file("scripts/std/shell.rhai", "fn only_reads(command) { true }")
    assert_commands(world, {"touch a": "runs"}, flags)
    assert world.exists("a")


def test_a_write_rule_is_judged_by_the_real_path(world):
    world.configure(permissions={"allow_write": ["docs/**"]})
    world.write("src/x", "kept")
    world.write("docs/index.md", "")
    (world.project / "docs/out").symlink_to("../src")
    (world.project / "docs/dangling").symlink_to("../src/y")
    escapes = dict.fromkeys(["docs/../src/x", "docs/out/x", "docs/dangling", "docs2/x", "src/docs/x"], "asks")
    assert_writes(world, escapes | {"docs/a/b.md": "runs", "./src/../docs/c.md": "runs"})
    assert os.listdir(world.project / "src") == ["x"] and world.read("src/x") == "kept"


def test_a_write_rule_starts_from_the_project_wherever_the_run_does(world):
    world.configure(permissions={"allow_write": ["docs/**"]})
    world.write("src/x", "")
    assert verdicts(world, [write("docs/a"), write("../docs/a")], "--cwd src") == ["asks", "runs"]


@pytest.mark.parametrize("rules", [{"mode": "auto-edit"}, {"allow_write": ["**"]}, {"allow_tools": ["*"]}])
def test_no_rule_and_no_auto_edit_covers_the_files_that_steer_agents(world, rules):
    world.configure(permissions=rules)
    (world.project / "innocent").symlink_to(".mcp.json")
    assert_writes(world, dict.fromkeys([*PROTECTED, "innocent"], "asks") | {"notes.txt": "runs"})


@pytest.mark.parametrize("rules", [{"allow_shell": ["cp", "cd", "echo"]}, {"allow_tools": ["run_shell"]}])
def test_no_rule_covers_a_command_that_names_one_of_them(world, rules):
    world.configure(permissions=rules)
    world.write("a", "")
    naming = ["cp a .env", "cd .rhagent && cp ../a config.toml", "cp --target-directory=.agents a", "echo > .mcp.json"]
    assert_commands(world, dict.fromkeys(naming, "asks") | {"cp a .env.example": "runs"})


def test_whatever_the_mode_or_policy_files_are_written_only_inside_the_project(world):
    world.home_file("scripts/policy.rhai", "fn on_tool(request) { allow() }")
    (world.project / "up").symlink_to("..")
    (world.project / "hooks").symlink_to(".git/hooks")
    outside = ["../a", "up/a", str(world.root / "a"), "~/a", ".git/config", "hooks/pre-commit", "sub/.git/config"]
    assert_writes(world, dict.fromkeys(outside, "refused"), "--yes")
    assert not (world.root / "a").exists()


def test_write_roots_add_folders_but_never_the_home_or_the_state(world):
    world.configure(permissions={"write_roots": ["../sibling", "~"]})
    never = ["../other/a", "~/.rhagent/tools/a.py", "~/.local/state/rhagent/a", "../sibling/.git/config"]
    assert_writes(world, dict.fromkeys(never, "refused") | {"../sibling/a": "runs", "~/notes": "runs"}, "--yes")


def test_allow_tools_takes_names_and_patterns(world):
    world.home_file("tools/t.rhai", "/// A.\nfn list_a() { 1 }\n/// B.\nfn drop_a() { 2 }")
    world.configure(permissions={"allow_tools": ["list_*"]})
    assert verdicts(world, [call("list_a"), call("drop_a")]) == ["runs", "asks"]


def test_a_subagent_meets_the_same_gate(world):
    world.configure(permissions={"allow_write": ["docs/**"], "deny_shell": ["git push"]})
    task = plan(write("docs/a"), write("b"), shell("git push"))
    assert verdicts(world, [call("run_agent", agent="general", task=task)]) == ["runs", "asks", "refused", "runs"]


def test_the_model_is_told_of_a_refusal_and_the_turn_goes_on(world):
    result = world.run(write("a"), ECHO)
    assert result.code == 4 and "needs approval" in result.text


@pytest.mark.parametrize(
    ("rules", "hint"),
    [({"mode": "auto_edit"}, "auto-edit"), ({"allow_shell": "ls"}, "config.toml:"), ({"allow_write": ["a["]}, "a[")],
)
def test_a_malformed_rule_stops_the_run_before_it_costs_anything(world, rules, hint):
    world.configure(permissions=rules)
    result = world.run(write("a"))
    assert result.code == 2 and hint in result.stderr and not world.model.requests


def test_an_empty_rule_allows_nothing(world):
    world.configure(permissions={"allow_shell": ["", " "], "allow_write": [""], "allow_tools": [""]})
    assert verdicts(world, [shell("touch a"), write("a")]) == ["asks", "asks"]
