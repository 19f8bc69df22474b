"""`rhagent run` and `rhagent tools` as a shell script sees them: arguments, streams, events and exit codes."""

import json

import pytest

from harness import ECHO, call, plan, read, say, shell

WRITE = call("write_file", path="made", content="text")


@pytest.mark.parametrize("command", [["run"], []], ids=["with run", "bare"])
def test_only_the_final_answer_goes_to_a_pipe_and_progress_goes_to_stderr(world, command):
    world.write("notes.txt", "text")
    steps = (read("notes.txt") | say("Let me look.") | {"think": "Hmm."}, say("The answer."))
    result = world.cli(*command, plan(*steps))
    assert (result.code, result.stdout) == (0, "The answer.\n")
    assert "notes.txt" in result.stderr and "\x1b" not in result.stderr


def test_progress_does_not_pass_on_control_characters_from_the_model(world):
    result = world.cli("run", plan(read("a\x1b[2Jb.txt")))
    assert "b.txt" in result.stderr and "\x1b" not in result.stderr


def test_json_events_tell_the_whole_run(world):
    world.write("a.txt", "alpha")
    result = world.run(read("a.txt"), say("Read."))
    story = [event["type"] for event in result.events if event["type"] != "approval"]
    assert story == ["start", "step", "tool_call", "tool_result", "text", "text", "step", "result"]
    assert {(event["agent"], event["run"]) for event in result.events} == {("main", result.final["run"])}
    (made,), (got,) = result.of("tool_call"), result.tool_results
    assert (made["tool"], made["args"]) == ("read_file", {"path": "a.txt"})
    assert (got.id, got.tool, got.is_error) == (made["id"], "read_file", False)
    assert {"status", "text", "data", "usage", "conversation"} <= result.final.keys()


def test_piped_stdin_is_added_to_the_prompt(world):
    world.cli("run", "Explain this log", stdin="error: disk full\n")
    (prompt,) = world.model.requests[0].texts("user")
    assert prompt.index("Explain this log") < prompt.index("error: disk full")


def test_a_dash_takes_the_prompt_from_stdin(world):
    assert world.cli("run", "-", stdin=plan(say("From stdin."))).stdout == "From stdin.\n"


@pytest.mark.parametrize("args", [["run"], ["run", ""], ["run", "-"]], ids=str)
def test_no_prompt_is_a_usage_error(world, args):
    result = world.cli(*args)
    assert result.code == 2 and "prompt" in result.stderr.lower()
    assert not world.model.requests


@pytest.mark.parametrize("step", [WRITE, shell("touch made")], ids=["write", "shell"])
def test_a_call_that_needs_approval_is_refused_and_the_run_goes_on(world, step):
    result = world.cli("run", plan(step, ECHO))
    assert result.code == 4 and not world.exists("made")
    assert result.stdout.startswith("ERROR: ") and "--yes" in result.stderr


def test_a_subagents_refused_call_blocks_the_run_too(world):
    result = world.run(call("run_agent", agent="general", task=plan(WRITE)))
    assert (result.code, result.status) == (4, "blocked") and not world.exists("made")


@pytest.mark.parametrize("flags", ["--yes", "-y", "--mode accept-all", "--mode auto-edit"])
def test_a_flag_approves_a_write(world, flags):
    assert world.run(WRITE, flags=flags).code == 0
    assert world.read("made") == "text"


def test_auto_edit_does_not_approve_the_shell(world):
    assert world.run(shell("touch made"), flags="--mode auto-edit").status == "blocked"
    assert not world.exists("made")


def test_yes_never_overrides_a_denial_and_a_denial_leaves_the_run_ok(world):
    world.home_file("scripts/policy.rhai", 'fn on_tool(request) { deny("Not on Fridays.") }')
    result = world.run(WRITE, ECHO, flags="--yes")
    assert (result.code, result.status) == (0, "ok")
    assert "Not on Fridays." in result.text and not world.exists("made")


def test_the_tools_flag_fixes_the_tool_set(world):
    result = world.run(WRITE, flags="--yes --tools read_file,search")
    assert set(world.model.requests[0].tools) == {"read_file", "search"}
    assert result.tool_results[0].is_error and not world.exists("made")


def test_the_agent_flag_picks_the_agent(world):
    assert world.run(flags="--agent explore").final["agent"] == "explore"
    assert "write_file" not in world.model.requests[0].tools


def test_the_cwd_flag_moves_the_tools(world):
    world.write("web/a.txt", "inside web")
    result = world.run(read("a.txt"), shell("cat a.txt"), flags="--yes --cwd web")
    assert ["inside web" in made.text for made in result.tool_results] == [True, True]


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (["--agent", "explor"], "explore"),
        (["--tools", "serch"], "search"),
        (["--mode", "reckless"], "accept-all"),
        (["--max-steps", "many"], "--max-steps"),
        (["--cwd", "nowhere"], "nowhere"),
        (["--jsno"], "--json"),
    ],
    ids=lambda value: value if isinstance(value, str) else None,
)
def test_a_bad_flag_exits_2_with_a_hint_and_costs_no_model_call(world, flags, hint):
    result = world.cli("run", *flags, "Say hello")
    assert result.code == 2 and hint in result.stderr
    assert not world.model.requests


@pytest.mark.parametrize(("typed", "meant"), [("tols list", "tools"), ("scirpt", "script"), ("logn groq", "login")])
def test_a_mistyped_subcommand_gets_a_suggestion_and_costs_no_model_call(world, typed, meant):
    result = world.cli(*typed.split())
    assert result.code == 2 and meant in result.stderr
    assert not world.model.requests


def test_after_run_any_word_is_a_prompt(world):
    assert world.cli("run", "scirpt").code == 0
    assert world.model.requests[0].texts("user") == ["scirpt"]


def test_help_and_version_work_with_a_broken_config(world):
    world.home_file("config.toml", "not toml")
    assert "login" in world.cli("--help").stdout
    assert world.cli("--version").stdout.startswith("rhagent ")


def test_tools_list_shows_the_built_in_tools(world):
    built_in = {"read_file", "list_files", "search", "write_file", "edit_file", "run_shell", "run_agent"}
    assert built_in <= {tool["name"] for tool in json.loads(world.cli("tools", "list", "--json").stdout)}
    table = world.cli("tools", "list").stdout
    assert all(name in table for name in built_in)


def test_typing_a_call_is_its_approval_and_needs_no_model(world):
    world.configure(model=None)
    assert world.cli("tools", "call", "write_file", '{"path": "a.txt", "content": "teal"}').code == 0
    assert world.cli("tools", "call", "read_file", '{"path": "a.txt"}').stdout == "1\tteal\n"


def test_a_typed_call_that_fails_exits_1(world):
    result = world.cli("tools", "call", "read_file", '{"path": "missing.txt"}')
    assert result.code == 1 and "missing.txt" in result.stdout + result.stderr


@pytest.mark.parametrize(("args", "hint"), [(["read_fil"], "read_file"), (["read_file", "{path"], "JSON")])
def test_a_mistyped_call_is_a_usage_error(world, args, hint):
    result = world.cli("tools", "call", *args)
    assert result.code == 2 and hint in result.stderr
