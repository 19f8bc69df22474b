"""Each file of examples/extensions/ does what its first line says."""

import json

import pytest

from harness import ECHO, REPOSITORY, Turn, call, events_of, failure, plan, read, say, shell, stream

EXAMPLES = REPOSITORY / "examples/extensions"
WRITE = call("write_file", path="new.txt", content="hello")


@pytest.fixture(autouse=True)
def example(request, world):
    """Installs the example that the test is named for."""
    file = EXAMPLES / f"{request.node.name.split('_')[1]}.rhai"
    if file.exists():
        world.extension(file.stem, file.read_text())


def program(world, name, script):
    world.write(f"../bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    world.env["PATH"] = f"{world.root / 'bin'}:{world.env['PATH']}"


def commit(world, **files):
    for name, text in files.items():
        world.write(name, text)
    world.git("add", ".")
    world.git("commit", "--quiet", "--message", "first")


def verdict(word):
    return stream(*events_of("openai-chat", Turn(json.dumps({"verdict": word, "why": "it says so"}))))


def test_every_example_has_a_test_and_passes_check(world):
    names = [file.stem for file in EXAMPLES.glob("*.rhai") if not file.stem.endswith("_test")]
    tests = "".join(file.read_text() for file in (REPOSITORY / "tests/scripts").glob("*.py"))
    assert [it for it in names if f"def test_{it}_" not in tests and f'example(world, "{it}")' not in tests] == []
    assert all(f"{name}.rhai" in (EXAMPLES / "README.md").read_text() for name in names)
    assert world.cli("check", "--strict", *(f"--extension={EXAMPLES / name}.rhai" for name in names)).code == 0


def test_lint_shows_what_the_linter_says(world):
    assert "F401" in world.call("write_file", path="a.py", content="import os\n").text
    assert "ruff" not in world.call("write_file", path="b.py", content="").text


def test_green_passes_its_own_test(world):
    assert world.cli("script", "test", str(EXAMPLES / "green_test.rhai")).stdout.endswith("1 passed, 0 failed\n")


def test_ci_passes_its_own_test(world):
    assert world.cli("script", "test", str(EXAMPLES / "ci_test.rhai")).stdout.endswith("1 passed, 0 failed\n")


def test_route_uses_the_cheap_and_the_spare_model(world):
    world.configure(aliases={"cheap": "test:cheap", "spare": "test:spare"}, limits={"retries": 0})
    world.model.queue(None, None, failure(503))
    world.run(call("list_files"), shell("true"))
    assert [it.body["model"] for it in world.model.requests] == ["scripted", "cheap", "scripted", "spare"]


@pytest.mark.parametrize(
    ("word", "status", "is_written"), [("safe", "ok", True), ("harmful", "ok", False), ("unsure", "blocked", False)]
)
def test_judge_decides_with_nobody_there(world, word, status, is_written):
    world.configure(aliases={"judge": "test:judge"})
    world.model.queue(None, verdict(word))
    assert (world.run(WRITE).status, world.exists("new.txt")) == (status, is_written)
    assert world.model.requests[1].body["model"] == "judge"


def test_uv_rewrites_what_the_user_is_asked(world, repl):
    program(world, "uv", 'echo "uv got $*"')
    terminal = repl()
    terminal.start(shell("cd . && pip install six"))
    terminal.expect("Run this command?")
    terminal.expect("│ cd . && uv pip install six")
    terminal.press("y\r")
    terminal.expect("uv got pip install six")


def test_remote_runs_commands_through_the_configured_program(world):
    world.configure(script={"remote": ["env", "PLACE=far", "bash"]}, permissions={"deny_shell": ["rm"]})
    assert world.call("run_shell", command='cat; echo "it\'s $PLACE"; exit 3').text == "it's far\n\n[exit code 3]"
    assert "deny_shell" in world.call("run_shell", command="rm a").text


def test_notes_are_shared_by_the_tool_the_command_and_the_status_line(world, repl):
    terminal = repl()
    terminal.turn(call("note", text="a typo in the README"))
    terminal.expect("notes: 1")
    shown = terminal.enter("/notes mine")
    assert "- a typo in the README" in shown and "- mine" in shown
    terminal.expect("notes: 2")


def test_summary_needs_no_model(world):
    world.write("a.txt", "a")
    world.run(read("a.txt"))
    code = 'let chat = agent("main").chat(#{ resume: true }); chat.compact().wait(); chat.messages[0].text'
    assert "Files read or changed: a.txt" in world.cli("script", "eval", code).stdout and len(world.model.requests) == 2


def test_budget_holds_across_processes(world):
    world.configure(models={"test:scripted": {"input_price": 0, "output_price": 200_000}}, script={"daily_dollars": 2})
    assert [world.run().status for _ in range(3)] == ["ok", "ok", "limit"]


def test_desktop_notifies_at_the_end(world):
    program(world, "notify-send", 'echo "$2" >> notified')
    world.run(call("run_agent", agent="explore", task="look"))
    assert world.read("notified") == "The turn ended: ok\n"


def test_log_holds_every_event(world):
    result = world.run(call("list_files"))
    [file] = (world.home / "logs").iterdir()
    assert [json.loads(line)["type"] for line in file.read_text().splitlines()] == [it["type"] for it in result.events]


def test_protect_binds_in_every_mode(world):
    assert "is generated" in world.call("write_file", path="Cargo.lock", content="").text
    assert (
        world.run(call("write_file", path=".github/ci.yml", content=""), flags="--mode accept-all").status == "blocked"
    )


def test_redact_hides_addresses_and_tokens(world):
    assert world.run(shell("echo a.b@example.org ghp_0123456789abcdef"), ECHO).text == "[address] [token]\n"


def test_dirty_refuses_uncommitted_changes(world):
    commit(world, a="one")
    assert world.run().status == "ok"
    world.write("a", "two")
    assert "commit or stash" in world.run().final["error"]


def test_checkpoint_restores_what_a_command_changed(world, repl):
    commit(world, a="one")
    world.write("a", "mine")
    terminal = repl("--yes")
    terminal.turn(shell("echo theirs > a"))
    terminal.submit("/restore")
    terminal.expect("Keep them")
    terminal.press("restore\r")
    terminal.expect("Restored.")
    assert world.read("a") == "mine"


def test_commit_takes_only_what_the_agent_wrote(world):
    commit(world, a="one")
    world.write("a", "mine")
    world.run(WRITE, say("Add a greeting"), flags="--yes")
    assert world.git("show", "--name-only", "--format=%s").split() == ["Add", "a", "greeting", "new.txt"]


def test_rules_are_listed_in_the_system_prompt(world):
    world.write("docs/rules/sql.md", "")
    world.run()
    assert world.model.requests[0].system.endswith("- docs/rules/sql.md")


def test_inline_commands_meet_the_policy(world):
    world.cli("run", "Look at !{echo teal}\nand !{echo not this}")
    assert world.model.requests[0].texts("user") == ["Look at teal\nand !{echo not this}"]
    assert world.cli("run", "!{touch made}").code != 0 and not world.exists("made")


def test_question_reaches_the_user(world, repl):
    terminal = repl()
    terminal.start(call("ask_user", question="Which colour?", choices=["red", "teal"]), ECHO)
    terminal.expect("Something else")
    terminal.press("2\r")
    terminal.ready()
    assert world.model.requests[-1].texts("result") == ["The user chose: teal"]


def test_handoff_drafts_a_brief_in_a_new_conversation(world, repl):
    terminal = repl()
    terminal.enter("The colour is teal.")
    terminal.enter(f"/handoff {plan(say('a brief'))}")
    terminal.expect("❯ a brief")
    terminal.enter("")
    assert "teal" in world.model.requests[1].texts("user")[0] and world.model.requests[2].texts("user") == ["a brief"]


def test_preset_sets_the_model_and_a_mode(world, repl):
    world.configure(script={"presets": {"quick": {"model": "test:cheap", "mode": "docs"}}})
    terminal = repl()
    terminal.enter("/preset quick")
    terminal.turn(WRITE, call("write_file", path="a.md", content=""))
    assert world.exists("a.md") and not world.exists("new.txt") and world.model.requests[0].body["model"] == "cheap"
