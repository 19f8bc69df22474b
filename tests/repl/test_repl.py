"""The REPL as a user sees it: answers, tool calls, typing, and every way out."""

import signal

import pytest

from harness import ECHO, SILENCE, Turn, call, events_of, failure, plan, read, say, shell, stream, together
from harness.terminal import ALT_ENTER, ENTER, ESC, SHIFT_TAB, TAB, UP, ctrl

PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)


def unfinished(text):
    """A reply that says `text` and then goes quiet."""
    return stream(*list(events_of("openai-chat", Turn(text)))[:-3], then="stall")


def last_said(world):
    return world.model.requests[-1].texts("user")[-1]


def test_an_answer_is_rendered_as_markdown_with_highlighted_code(repl):
    terminal = repl()
    answer = "# Plan\n\nUse **care** and `grep`.\n\n- one\n  - two\n\n> quoted\n\n```python\ndef f():\n    pass\n```"
    shown = terminal.turn(say(answer))
    assert "Plan\n\nUse care and grep.\n\n• one\n  ◦ two\n\n│ quoted\n\n  def f():\n      pass\n" in shown
    assert terminal.cell("care").bold
    assert terminal.cell("def f").fg not in ("default", terminal.cell("f():").fg)


def test_a_table_is_aligned_and_a_link_shows_where_it_leads(repl):
    shown = repl().turn(say("| name | n |\n|---|--:|\n| alpha | 7 |\n| b | 100 |\n\n[docs](http://example.invalid)"))
    assert "name     n\n─────  ───\nalpha    7\nb      100\n\ndocs (http://example.invalid)" in shown


def test_an_answer_is_on_the_screen_before_it_has_ended(world, repl):
    world.model.queue(unfinished("First line\nand half of the second"))
    terminal = repl()
    terminal.submit("hello")
    terminal.expect("First line\nand half of the second")
    terminal.expect("esc to stop")


def test_an_answer_taller_than_the_window_is_in_the_scrollback_exactly_once(world, repl):
    words = [f"w{number}" for number in range(2000)]
    world.model.queue(stream(*events_of("openai-chat", Turn(" ".join(words)))))
    assert repl(rows=10).enter("count").split("❯")[1].split() == ["count", *words]


def test_a_large_paste_arrives_whole(world, repl):
    text = "".join(f"line {number} é\n" for number in range(3000))
    terminal = repl().ready()
    terminal.paste(text)
    terminal.expect("[Paste 1: 3000 lines]")
    terminal.enter("end")
    assert last_said(world) == text + "end"


def test_reasoning_is_dimmed(repl):
    terminal = repl()
    terminal.turn(say("Answer") | {"think": "Pondering"})
    assert terminal.cell("Pondering").fg == terminal.cell("test:scripted").fg != terminal.cell("Answer").fg


def test_each_call_is_one_line_and_a_failure_says_why(world, repl):
    world.write("notes.txt", "a\nb\n")
    shown = repl().turn(read("notes.txt"), call("search", pattern="b"), read("gone.txt"))
    assert "✓ Read notes.txt  2 lines\n✓ Search b  1 result\n✗ Read gone.txt\n  │ " in shown


def test_long_output_is_cut_and_a_key_shows_all_of_it(repl):
    terminal = repl("--yes")
    shown = terminal.turn(shell("seq 101 120; exit 3"))
    assert "exit 3\n  │ 116" in shown and "│ 103" not in shown
    terminal.press(ctrl("o"))
    terminal.expect("│ 103")


def test_subagents_side_by_side_show_live_status_and_are_listed_afterwards(world, repl):
    terminal = repl("--yes")
    waits = [plan(shell(f"until [ -e go ]; do sleep 0.0{n}; done"), say(f"report {n}")) for n in (2, 3)]
    terminal.start(together(*(call("run_agent", agent="general", task=task) for task in waits)))
    terminal.until(lambda: sum("└" in line and "Run until" in line for line in terminal.lines) == 2)
    world.write("go", "")
    assert "└" not in terminal.ready().text
    assert "2 general  ok · 1 call" in terminal.enter("/runs")
    assert "\nreport " in terminal.enter("/runs 2")


def test_the_footer_shows_model_mode_context_tokens_and_cost(world, repl):
    world.configure(models={"test:scripted": {"context_window": 100, "input_price": 1e5, "output_price": 2e5}})
    terminal = repl()
    terminal.turn(say("hi"))
    assert terminal.lines[-1] == "  test:scripted · normal · 15% context · 15 tokens · $2.00 · project (master)"


@pytest.mark.parametrize("key", [ESC, ctrl("c")])
def test_an_interrupt_stops_the_turn_and_keeps_the_conversation(world, repl, key):
    world.model.queue(None, unfinished("Half an ans"))
    terminal = repl()
    terminal.enter("remember teal")
    terminal.submit("go on")
    terminal.expect("Half an ans")
    terminal.press(key)
    terminal.expect("Interrupted")
    terminal.enter("and now?")
    assert world.model.requests[-1].texts("user")[0] == "remember teal"


def test_text_typed_during_a_turn_is_kept_for_the_next_prompt(world, repl):
    terminal = repl("--yes")
    terminal.start(shell("until [ -e go ]; do sleep 0.02; done"))
    terminal.expect("esc to stop")
    terminal.press(f"queued{TAB}half a thou")
    terminal.expect("❯ half a thou")
    world.write("go", "")
    terminal.until(lambda: last_said(world) == "queued")
    terminal.enter("ght")
    assert last_said(world) == "half a thought"


def test_an_interrupt_turns_a_queued_line_back_into_a_draft(world, repl):
    world.model.queue(SILENCE)
    terminal = repl()
    terminal.submit("hello")
    terminal.expect("esc to stop")
    terminal.press(f"then this{TAB}")
    terminal.expect("(next)")
    terminal.press(ESC)
    assert terminal.ready().lines[-2] == "❯ then this"
    assert len(world.model.requests) <= 1


def test_shift_tab_cycles_the_mode_and_keeps_what_was_typed(repl):
    terminal = repl().ready()
    terminal.press("half")
    for mode in ("auto-edit", "plan", "sandbox", "normal"):
        terminal.ready().press(SHIFT_TAB)
        terminal.expect(f"❯ half\n  test:scripted · {mode}")
    assert terminal.text.count("❯") == 1


def test_a_key_in_a_burst_of_typing_erases_nothing_above_the_prompt(repl):
    terminal = repl(columns=80).ready()
    terminal.press(f"one{ALT_ENTER}two{ALT_ENTER}three{SHIFT_TAB}")
    terminal.expect("for the shell\n\n❯ one\n  two\n  three\n  test:scripted · auto-edit")


def test_a_message_may_have_several_lines_and_a_paste_does_not_send_it(world, repl):
    terminal = repl().ready()
    terminal.press(f"one{ALT_ENTER}two\\{ENTER}")
    terminal.paste("three\rfour\r")
    terminal.expect("four")
    terminal.enter("five")
    assert [request.texts("user") for request in world.model.requests] == [["one\ntwo\nthree\nfour\nfive"]]


def test_history_outlives_the_process_and_can_be_searched(repl):
    first = repl()
    first.enter("find the parser")
    first.enter("something else")
    first.quit()
    second = repl().ready()
    second.press(UP)
    second.expect("❯ something else")
    second.press(ctrl("u") + ctrl("r") + "pars")
    second.expect("find the parser")


def test_the_users_editor_writes_the_message(world, repl):
    world.env["EDITOR"] = """sh -c 'echo " and more" >> "$0"'"""
    terminal = repl().ready()
    terminal.press("start" + ctrl("g"))
    terminal.expect("❯ start and more")


@pytest.mark.parametrize(
    ("typed", "completed"),
    [("/expo", "/export"), ("/theme cos", "/theme cosmic"), ("see @sr", "see @src/"), ("@parse", "@src/my_parser.rs")],
)
def test_tab_completes_commands_their_arguments_and_paths(world, repl, typed, completed):
    world.write("src/my_parser.rs", "")
    terminal = repl().ready()
    terminal.press(typed + TAB)
    terminal.expect(f"❯ {completed}")


def test_a_mentioned_file_is_attached_as_text_or_as_a_picture(world, repl):
    world.write("my notes.txt", "teal")
    world.write("shot.png", PNG)
    repl().enter('compare @"my notes.txt" with @shot.png, @nobody')
    assert "teal" in str(world.model.requests[0].body) and "data:image/png;base64" in str(world.model.requests[0].body)


def test_a_file_of_keys_cannot_be_attached(world, repl):
    world.home_file("secrets.toml", '[api_keys]\nother = "sk-never-to-be-sent"\n')
    assert "error:" in repl().enter("look at @~/.rhagent/secrets.toml")
    assert not world.model.requests


def test_a_shell_line_runs_unasked_and_the_model_sees_its_output_later(world, repl):
    terminal = repl()
    assert "\n42\n  exit code 1" in terminal.enter("!touch made; echo $((6*7)); false")
    assert world.exists("made") and not world.model.requests
    terminal.enter("why?")
    assert "42" in last_said(world)


def test_a_rhai_line_reaches_the_engine_and_keeps_its_definitions(world, repl):
    world.write("notes.txt", "teal")
    terminal = repl()
    terminal.enter('= import "std/shell" as sh; let n = 6; fn times(a, b) { a * b }')
    assert "error:" in terminal.enter("= nonsense(")
    assert '[42,true,"normal"]' in terminal.enter('= [times(n, 7), sh::only_reads("ls"), repl.mode]')
    assert "teal" in terminal.enter('= tool("read_file").run(#{ path: "notes.txt" })')


@pytest.mark.parametrize("line", ["= loop {}", "!sleep 600"])
def test_ctrl_c_stops_a_line_that_would_never_end(repl, line):
    terminal = repl()
    terminal.submit(f'= print("be" + "gun"); {line[2:]}' if line[0] == "=" else f"!echo be''gun; {line[1:]}")
    terminal.expect("begun")
    terminal.press(ctrl("c"))
    assert "\n2\n" in terminal.enter("= 1 + 1")


def test_escape_sequences_from_a_model_or_a_tool_never_reach_the_terminal(world, repl):
    attack = "\x1b]0;owned\x07\x1b[2J\x9b31m"
    world.write("evil.txt", attack)
    terminal = repl()
    answer = say(f"{attack} `{attack}` &#27;[2J\n```sh\n{attack}\n```\n|{attack}|\n|-|") | {"think": attack}
    terminal.start(shell("cat evil.txt"), call("write_file", path=attack, content=attack), answer)
    terminal.expect("y  Yes")
    terminal.press("y" + ENTER)
    terminal.ready()
    assert "owned" in terminal.text
    assert not any(bad in terminal.raw for bad in (b"\x1b]0", b"\x1b[2J", "\x9b".encode(), b"\x07"))


def test_a_narrow_window_wraps_between_words_and_counts_wide_characters(repl):
    terminal = repl(columns=40)
    shown = terminal.turn(say("- " + "漢字" * 15 + "\n- " + "several short words " * 3))
    assert (
        f"• {'漢字' * 9}漢\n  字{'漢字' * 5}\n• several short words several short\n  words several short words" in shown
    )
    assert terminal.lines[-2:] == ["  test:scripted · normal", "  0% context · 15 tokens · project (ma…"]


def test_a_window_that_is_resized_is_used_at_its_new_width(repl):
    terminal = repl().ready()
    terminal.resize(30, 30)
    assert "\nfour five six\n" in terminal.turn(say("one two three and then some four five six"))


def test_a_failed_request_is_reported_and_the_repl_goes_on(world, repl):
    world.model.queue(failure(400, "no such model"))
    terminal = repl()
    assert "no such model" in terminal.enter("hello")
    assert "\nbetter\n" in terminal.turn(say("better"))


def test_ctrl_c_clears_the_line_and_twice_more_leaves(repl):
    terminal = repl().ready()
    terminal.press("oops")
    terminal.expect("❯ oops")
    terminal.press(ctrl("c"))
    terminal.until(lambda: terminal.text.count("❯") == 2)
    terminal.ready().press(ctrl("c"))
    terminal.expect("again to quit")
    terminal.ready().press(ctrl("c"))
    assert terminal.finish() == 0


@pytest.mark.parametrize(("line", "code"), [("/quit", 0), ("= exit(7)", 7)])
def test_the_terminal_is_restored_when_a_script_leaves(repl, line, code):
    terminal = repl()
    terminal.submit(line)
    assert terminal.finish() == code


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("moment", ["prompt", "turn", "dialog"])
def test_the_terminal_is_restored_after_a_signal(repl, ending, moment):
    terminal = repl().ready()
    if moment != "prompt":
        terminal.start(shell("touch x") | {"delay": 600 if moment == "turn" else 0})
        terminal.expect("esc to stop" if moment == "turn" else "y  Yes")
    terminal.process.send_signal(ending)
    assert terminal.finish() == 128 + ending


def test_without_a_terminal_it_reads_lines_and_prints_plain_text(world):
    result = world.cli("--yes", stdin=f"{plan(say('**bold** answer'))}\r\n\n= 6 * 7\n/mode auto-edit\nsecond")
    assert (result.code, result.stdout) == (0, "**bold** answer\n42\n✓ The mode is auto-edit.\n\ndone\n")
    assert len(world.model.requests[-1].texts("user")) == 2


def test_a_dumb_terminal_gets_plain_text_and_can_still_approve(world, repl):
    world.env["TERM"] = "dumb"
    terminal = repl()
    terminal.press(plan(shell("touch made")) + ENTER)
    terminal.expect("Choice:")
    terminal.press("y" + ENTER + ctrl("d"))
    assert terminal.finish() == 0
    assert world.exists("made") and b"\x1b" not in terminal.raw


def test_a_piped_line_never_answers_an_approval(world):
    result = world.cli(stdin=f"{plan(shell('touch made'), ECHO)}\ny\n")
    assert not world.exists("made") and "nobody" in result.stdout
    assert last_said(world) == "y"


def test_a_pipe_goes_on_after_a_failed_turn_and_learns_of_it_from_the_exit_code(world):
    world.model.queue(failure(400, "not today"))
    result = world.cli(stdin=f"first\n{plan(say('second answer'))}\n")
    assert result.code == 1 and "not today" in result.stdout and "second answer" in result.stdout
