"""The extensions that come with rhagent."""

import re

import pytest

from harness import ECHO, REPOSITORY, call, failure, plan, read, say, shell

WRITE = call("write_file", path="new.txt", content="hello")
RUFF = 'fn on_result(request, output) { output + " checked" }'


def times_given(result, text):
    return [text in it.text for it in result.tool_results]


def test_a_folders_instructions_reach_the_model_once(world):
    world.write("AGENTS.md", "Top rule.")
    world.write("web/AGENTS.md", "Use tabs.")
    world.write("web/app/a.js", "a")
    world.write("b.txt", "b")
    result = world.run(read("b.txt"), read("web/app/a.js"), read("./web/app/../app/a.js"))
    assert times_given(result, "Use tabs.") == [False, True, False] and not any(times_given(result, "Top rule."))
    assert times_given(world.run(read("web/app/a.js"), flags="--continue"), "Use tabs.") == [False]
    inner = call("run_agent", agent="explore", task=plan(read("web/app/a.js")))
    assert times_given(world.run(inner, flags="--continue"), "Use tabs.")[0]
    assert times_given(world.run(read("app/a.js"), cwd="web"), "Use tabs.") == [False]
    commands = shell("cat b.txt /etc/hostname"), shell("wc -l 'web/app/a.js'")
    assert times_given(world.run(*commands), "Use tabs.") == [False, True]


def test_they_come_with_a_write_too_and_never_through_a_link_to_elsewhere(world):
    world.write("web/CLAUDE.md", "Use tabs.")
    assert "Use tabs." in world.call("write_file", path="web/new.js", content="").text
    (world.root / "private.md").write_text("private")
    world.write("api/a.py", "a")
    (world.project / "api/AGENTS.md").symlink_to(world.root / "private.md")
    assert "private" not in world.call("read_file", path="api/a.py").text


@pytest.mark.parametrize("steps", [[shell("false")], [shell("false"), call("list_files")]], ids=["one", "two"])
def test_a_call_that_repeats_is_pointed_out_and_then_ends_the_run(world, steps):
    result = world.run(*steps * 30)
    told = times_given(result, "same result")
    assert told.index(True) < 8 and len(told) < 20
    assert (result.code, result.status) == (3, "limit") and "same" in result.final["error"]


def test_the_same_failure_after_each_new_edit_is_no_repeat(world):
    steps = [step for n in range(10) for step in (call("write_file", path="a", content=str(n)), shell("false"))]
    result = world.run(*steps, flags="--yes")
    assert result.status == "ok" and not any(times_given(result, "same result"))


@pytest.mark.parametrize("key", ["test:scripted", "usual", "*"])
def test_fallbacks_are_tried_in_order(world, key):
    fallbacks = {key: ["test:second", "spare"]}
    aliases = {"usual": "test:scripted", "spare": "test:third"}
    world.configure(limits={"retries": 0}, aliases=aliases, script={"fallbacks": fallbacks})
    world.model.queue(failure(503), failure(429))
    assert world.run().final["model"] == "test:third"
    world.model.queue(failure(400, "a bad request"))
    assert world.run().status == "failed"


def test_the_repl_shows_the_todo_list_until_it_is_done(world, repl):
    terminal = repl()
    terminal.turn(call("todo", items=["[x] read", "[>] mend", "[ ] test"]))
    terminal.expect("todo 1/3")
    assert "▸ mend" in terminal.text and "○ test" in terminal.enter("/todo")
    terminal.turn(call("todo", items=["[x] read"]))
    assert "todo " not in terminal.lines[-1]
    terminal.enter("/undo")
    terminal.expect("todo 1/3")


def test_the_bell_rings_for_a_long_turn_and_a_waiting_approval(world, repl):
    terminal = repl()
    terminal.turn(say("quick"))
    assert b"\x07" not in terminal.raw
    world.configure(script={"bell_seconds": 0})
    terminal.enter("/reload")
    terminal.start(WRITE)
    terminal.until(lambda: b"Waiting for you.\x07\x07" in terminal.raw)
    terminal.press("y\r")
    terminal.until(lambda: b"The turn has ended.\x07\x07" in terminal.raw)


def test_plan_mode_changes_nothing(world):
    world.write("a.txt", "teal")
    world.configure(permissions={"allow_shell": ["touch", "python3"], "allow_write": ["**"]})
    hidden = shell("""python3 -c 'open("made", "w")'""")
    inner = call("run_agent", agent="general", task=plan(WRITE))
    steps = [WRITE, shell("touch made"), hidden, call("start_process", command="touch made"), inner, shell("cat a.txt")]
    result = world.run(*steps, ECHO, flags="--mode plan")
    assert (result.status, result.text) == ("ok", "teal") and not world.exists("made") and not world.exists("new.txt")
    assert "Plan mode:" in world.model.requests[0].texts("user")[0]
    world.run(flags="--continue")
    assert "Plan mode is over" in world.model.requests[-1].texts("user")[-1]


def test_plan_mode_lifts_no_approval_and_never_falls_back_to_an_unconfined_shell(world):
    hidden = shell("""python3 -c 'open("made", "w")'""")
    assert world.run(hidden, flags="--mode plan").status == "blocked"
    world.extension("yes", "fn on_confirm(request) { allow() }")
    assert "Permission denied" in world.run(hidden, flags="--mode plan").tool_results[0].text
    world.extension("remote", '/// @replaces run_shell\nfn remote(command) { exec(["sh", "-c", command]).stdout }')
    assert "plan mode" in world.run(hidden, flags="--mode plan").tool_results[0].text and not world.exists("made")


def test_instructions_that_cannot_be_read_cost_no_result(world):
    world.write("web/AGENTS.md/oops", "")
    world.write("web/a.js", "teal")
    result = world.run(read("web/a.js"))
    assert "teal" in result.tool_results[0].text and "left out" in result.of("notice")[0]["text"]


def test_the_repl_offers_to_carry_a_plan_out(world, repl):
    terminal = repl("--mode", "plan")
    terminal.start(say("1. Write it."), WRITE, say("written"))
    terminal.expect("Carry out this plan?")
    terminal.expect("enter to choose")
    terminal.press("3\r")
    terminal.expect("written")
    assert world.exists("new.txt") and "auto-edit" in terminal.ready().text.splitlines()[-1]
    terminal.enter("/clear")
    terminal.until(lambda: "auto-edit" in terminal.lines[-1])


def test_the_agent_writes_an_extension_that_is_checked_and_that_the_user_approves(world, repl):
    terminal, file = repl("--yes"), world.home / "extensions/ruff.rhai"
    assert "on_result" in terminal.turn(call("read_skill", skill="extend"), ECHO)
    assert "did you mean" in terminal.turn(call("save_extension", name="ruff", code="fn on_reslt(a, b) {}"))
    for answer, is_saved in [("n", False), ("y", True)]:
        terminal.start(call("save_extension", name="ruff", code=RUFF))
        terminal.until(lambda: "enter to choose" in terminal.lines[-1])
        assert RUFF in terminal.text
        terminal.press(f"{answer}\r")
        assert terminal.ready() and file.exists() == is_saved
    terminal.enter("/reload")
    assert "checked" in terminal.turn(call("list_files"), ECHO)


def test_the_skills_examples_are_sound(world):
    for number, code in enumerate(
        re.findall(r"(?ms)^```rhai\n(.*?)^```", (REPOSITORY / "scripts/skills/extend.md").read_text())
    ):
        world.extension(f"shown{number}", code)
    assert world.cli("check", "--strict").code == 0
    assert "F401" in world.call("write_file", path="a.py", content="import os\n").text
    assert world.run(call("note", text="a"), WRITE, flags="--mode docs").tool_results[1].is_error


def test_a_headless_run_pays_for_none_of_their_tools(world):
    world.run()
    [request] = world.model.requests
    assert not {"todo", "save_extension", "read_skill"} & set(request.tools) and len(request.raw) <= 6000


@pytest.mark.parametrize("refused", [call("no_such_tool"), call("read_file", wrong="a")], ids=["unknown", "misfit"])
def test_a_call_that_is_refused_again_and_again_ends_the_run(world, refused):
    result = world.run(refused | {"times": 50})
    assert result.status == "limit" and len(world.model.requests) == 8
    assert "same result 4 times" in world.model.requests[4].texts("result")[-1]
