"""Getting things into the REPL: pastes, files, long lines and other keyboards."""

import base64
import os

import pytest

from harness import say
from harness.documents import pdf
from harness.terminal import ctrl

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
LOG = "".join(f"line {number} of the log\n" for number in range(60))


def sent(world):
    return world.model.requests[-1].texts("user")[-1]


def test_a_long_paste_folds_to_a_line_and_is_sent_whole(world, repl):
    terminal = repl().ready()
    terminal.paste(LOG)
    terminal.expect("[Paste 1: 60 lines]")
    assert "line 7 of" not in terminal.text
    terminal.enter("Why?")
    assert sent(world) == LOG + "Why?"
    terminal.press("\x1b[A")
    terminal.expect("❯ line 0 of the log")


def test_a_folded_paste_can_be_opened(repl):
    terminal = repl().ready()
    terminal.paste(LOG)
    terminal.expect("ctrl+o opens")
    terminal.press(ctrl("o"))
    terminal.expect("line 59 of the log")


@pytest.mark.parametrize("form", ["'{}/my shot.png' ", "{}/my\\ shot.png", "file://{}/my%20shot.png"])
def test_a_dropped_file_is_attached(world, repl, form):
    world.write("my shot.png", PNG)
    terminal = repl(columns=200).ready()
    terminal.paste(form.format(world.project))
    terminal.expect('my shot.png"')
    terminal.enter("What is this?")
    assert b"data:image/png" in world.model.requests[-1].raw


def test_a_path_that_is_pasted_into_a_command_stays_text(world, repl):
    notes, terminal = world.write("notes.txt", "teal\n"), repl(columns=200).ready()
    terminal.press("!cat ")
    terminal.expect("!cat")
    terminal.paste(str(notes))
    terminal.expect("notes.txt")
    assert "teal" in terminal.enter("")


def test_a_screenshot_comes_from_the_clipboard(world, repl):
    terminal = repl().ready()
    terminal.press(ctrl("v"))
    terminal.expect("The clipboard has no image")
    terminal.quit()
    shot, program = world.write("../shot.png", PNG), world.write("../bin/wl-paste", '#!/bin/sh\ncat "$SHOT"\n')
    program.chmod(0o755)
    world.env |= {"PATH": f"{program.parent}{os.pathsep}{world.env['PATH']}", "SHOT": str(shot)}
    terminal = repl(columns=200).ready()
    terminal.press(ctrl("v"))
    terminal.expect("clipboard.png")
    terminal.enter("What is this?")
    assert b"data:image/png" in world.model.requests[-1].raw


def test_input_wraps_between_words_and_is_sent_as_one_line(world, repl):
    words = "one question about the parser and its several outstanding failures"
    terminal = repl(columns=40).ready()
    terminal.press(words)
    terminal.expect("failures")
    assert "❯ one question about the parser and its\n  several outstanding failures" in terminal.text
    terminal.enter("")
    assert sent(world) == words


def test_vi_keys_are_a_setting(world, repl):
    world.configure(script={"vi_keys": True})
    terminal = repl().ready()
    terminal.press("wrong words")
    terminal.expect("wrong words")
    terminal.press("\x1b[27u0cwright")
    terminal.expect("right words")
    terminal.enter("")
    assert sent(world) == "right words"


def test_control_keys_work_on_a_cyrillic_layout(world, repl):
    terminal = repl().ready()
    terminal.press(f"нет\x1b[{ord('г')};5uда")
    terminal.expect("да")
    terminal.enter("")
    assert sent(world) == "да"
    terminal.start(say("Late.") | {"delay": 30})
    terminal.expect("esc to stop")
    terminal.press(f"\x1b[{0x441};5u")
    terminal.expect("Interrupted")


@pytest.mark.parametrize(
    ("mention", "lines"), [("a.py#L2-3", "two\nthree\n"), ("a.py#L4", "four\n"), ("a.py#2-L9,", "two\nthree\nfour\n")]
)
def test_a_mention_can_name_lines(world, mention, lines):
    world.write("a.py", "one\ntwo\nthree\nfour\n")
    world.cli(stdin=f"See @{mention}\n")
    assert sent(world).endswith(f'">\n{lines}\n</file>')


def test_a_pdf_is_attached_with_its_text(world):
    world.provider(api="anthropic")
    world.write("paper.pdf", pdf("On teal"))
    world.cli(stdin="Sum up @paper.pdf\n")
    assert "On teal" in sent(world) and b'"document"' in world.model.requests[-1].raw


def test_a_command_file_runs_its_inline_shell_and_attaches_its_files_through_the_gate(world):
    world.write("notes.txt", "teal\n")
    world.write("private.txt", "mauve\n")
    world.configure(permissions={"deny_read": ["private.txt"]})
    body = "Files: !`ls *.txt`. Then !`touch made`. See @notes.txt and @private.txt. $ARGUMENTS"
    world.home_file("skills/look.md", f"---\ndescription: Look.\n---\n{body}")
    world.cli("/look !`echo typed` by me@home")
    text = sent(world)
    assert "Files: notes.txt\nprivate.txt." in text and "teal" in text and "mauve" not in text
    assert "needs approval" in text and not world.exists("made") and "!`echo typed` by me@home" in text


def test_a_mention_with_a_space_may_be_quoted_or_escaped(world, repl):
    world.write("a b.md", "teal")
    terminal = repl()
    for mention in ['@"a b.md"', "@'a b.md'", "@a\\ b.md,"]:
        terminal.enter(f"see {mention} now")
        assert "teal" in world.model.requests[-1].texts("user")[-1], mention
