"""Approvals, a tool's questions, trust and the first start."""

import os

import pytest

from harness import call, plan, say, shell, together
from harness.terminal import DOWN, ENTER, ESC, SHIFT_TAB, UP

EDIT = call("edit_file", path="a.txt", old_string="old", new_string="new")


def answer(terminal, keys):
    """Wait for a menu, and press `keys` at it, with Enter after a single letter or digit."""
    terminal.expect("enter to ")
    terminal.press(keys + ENTER if len(keys) == 1 and keys.isalnum() else keys)


def choose_the_test_provider(terminal):
    answer(terminal, UP + UP)
    terminal.expect("❯    test")
    terminal.press(ENTER)


def results(world):
    return world.model.requests[-1].texts("result")


def test_an_edit_shows_its_diff_and_happens_once_approved(world, repl):
    world.write("a.txt", "same\nold\n")
    terminal = repl()
    terminal.start(EDIT)
    terminal.expect("? Edit a.txt?\n     1   same\n     2 - old\n     2 + new\n")
    assert terminal.cell("- old").fg != terminal.cell("+ new").fg
    assert world.read("a.txt") == "same\nold\n"
    answer(terminal, "y")
    assert "✓ Edit a.txt  +1 -1" in terminal.ready().text
    assert world.read("a.txt") == "same\nnew\n"


def test_a_declined_edit_changes_nothing_and_the_model_is_told_why(world, repl):
    world.write("a.txt", "old\n")
    terminal = repl()
    terminal.start(EDIT)
    answer(terminal, "n")
    terminal.expect("Reason")
    terminal.enter("keep the old word")
    assert world.read("a.txt") == "old\n"
    assert "declined this call: keep the old word" in results(world)[0]


@pytest.mark.parametrize("words", ["don't do any of that", "actually no", "you must not", "no, use sed"])
def test_words_typed_at_an_approval_are_a_refusal_with_that_reason(world, repl, words):
    world.write("a.txt", "old\n")
    terminal = repl()
    terminal.start(EDIT)
    answer(terminal, words + ENTER)
    terminal.expect("done")
    assert world.read("a.txt") == "old\n" and f"declined this call: {words}" in results(world)[0]


@pytest.mark.parametrize("keys", ["yes", "Y", ""])
def test_yes_and_enter_approves(world, repl, keys):
    terminal = repl()
    terminal.start(shell("touch made"))
    answer(terminal, keys + ENTER)
    terminal.expect("done")
    assert world.exists("made")


def test_a_letter_answers_nothing_until_enter(world, repl):
    terminal = repl()
    terminal.start(shell("touch made"))
    terminal.expect("enter to choose")
    terminal.press("a")
    terminal.expect("❯ a  Always")
    terminal.press(" bad idea")
    terminal.expect("enter to answer with this")
    terminal.press(ENTER)
    terminal.expect("done")
    assert not world.exists("made") and "a bad idea" in results(world)[0]


def test_an_enter_meant_for_a_half_typed_message_is_no_yes(world, repl):
    terminal = repl()
    terminal.start(shell("touch made") | {"delay": 2})
    terminal.press("and also")
    terminal.expect("enter to choose")
    assert "❯ y" not in terminal.text
    terminal.press(ENTER + ESC)
    terminal.expect("Interrupted")
    assert not world.exists("made")


def test_the_start_of_a_label_points_at_its_option(repl):
    terminal = repl()
    terminal.submit("/theme")
    answer(terminal, "Sun" + ENTER)
    terminal.ready()
    assert "sunset" in terminal.enter("= repl.palette")


def test_escape_at_the_reason_stops_the_turn(world, repl):
    terminal = repl()
    terminal.start(together(shell("touch a"), shell("touch b")))
    answer(terminal, "n")
    terminal.expect("Reason")
    terminal.ready().press(ESC)
    terminal.expect("Interrupted")
    assert terminal.text.count("Run this command?") == 1


def test_words_typed_at_a_question_of_trust_approve_nothing(world, repl):
    world.write(".rhagent/agents/a.md", "---\ndescription: A.\n---\n")
    terminal = repl()
    terminal.submit("/trust")
    answer(terminal, "you sure" + ENTER)
    terminal.expect("no such option")
    terminal.press("\x15no" + ENTER)
    assert "not approved" in terminal.ready().text


def test_an_edit_that_needs_no_approval_still_shows_its_diff(world, repl):
    world.write("a.txt", "old\n")
    assert "✓ Edit a.txt  +1 -1\n     1 - old\n     1 + new" in repl("--mode", "auto-edit").turn(EDIT)


def test_the_whole_of_a_long_command_is_shown_and_escape_stops_the_turn(world, repl):
    command = "touch made # " + "x" * 90 + "\ntouch hidden"
    terminal = repl(columns=40)
    terminal.start(shell(command))
    terminal.expect("│ touch hidden")
    assert "x" * 90 in terminal.text.replace("\n  │ ", "")
    answer(terminal, ESC)
    assert "Interrupted" in terminal.ready().text
    assert not world.exists("made")


def test_always_covers_that_command_alone_and_only_this_conversation(world, repl):
    terminal = repl()
    terminal.start(shell("echo >> log") | {"times": 2}, shell("echo >> log; touch other"))
    answer(terminal, "a")
    terminal.expect("│ echo >> log; touch other")
    assert world.read("log") == "\n\n"
    answer(terminal, ESC)
    terminal.enter("/clear")
    terminal.start(shell("echo >> log"))
    terminal.expect("enter to choose")
    assert world.read("log") == "\n\n"


def test_always_never_covers_a_protected_path(world, repl):
    terminal = repl()
    terminal.start(*(call("write_file", path=path, content="x") for path in ("a", "b", ".rhagent/config.toml")))
    answer(terminal, "a")
    terminal.expect("Write .rhagent/config.toml?")
    terminal.expect("y  Yes\n  n  No")
    assert world.exists("b") and not world.exists(".rhagent/config.toml")


def test_requests_from_parallel_subagents_queue_and_name_their_agent(world, repl):
    world.home_file("agents/builder.md", "---\ndescription: Builds.\ntools: full\n---\nBuild.")
    terminal = repl()
    tasks = [call("run_agent", agent=name, task=plan(shell(f"touch {name}"))) for name in ("general", "builder")]
    terminal.start(together(*tasks))
    for asked in (1, 2):
        terminal.until(lambda n=asked: terminal.text.count("Run this command?") == n and "y  Yes" in terminal.text)
        terminal.press("y" + ENTER)
    assert "[general] Run" in terminal.ready().text and "[builder] Run" in terminal.text
    assert world.exists("general") and world.exists("builder")


def test_typing_ahead_does_not_answer_a_dialog_that_appears_meanwhile(world, repl):
    terminal = repl()
    terminal.start(shell("touch made") | {"delay": 0.5})
    terminal.until(lambda: terminal.press("y") or "enter to choose" in terminal.text)
    terminal.press("yes" + ESC)
    terminal.expect("Interrupted")
    assert not world.exists("made")
    assert terminal.ready().lines[-2].endswith("yyes")


def test_a_pasted_y_does_not_approve(world, repl):
    terminal = repl()
    terminal.start(shell("touch made"))
    answer(terminal, "\x1b[200~y\x1b[201~" + ESC)
    assert "Interrupted" in terminal.ready().text and not world.exists("made")


@pytest.mark.parametrize("body", ['throw "oops"', "", '"true"'])
def test_an_approval_hook_that_fails_or_does_not_say_true_declines(world, repl, body):
    world.home_file("scripts/repl.rhai", f"fn on_approval(repl, request) {{ {body} }}")
    repl().turn(shell("touch made"))
    assert not world.exists("made") and "declined" in results(world)[0]


def test_leaving_accept_all_brings_the_questions_back_despite_yes(world, repl):
    terminal = repl("--yes").ready()
    for mode in ("plan", "sandbox", "normal"):
        terminal.ready().press(SHIFT_TAB)
        terminal.expect(f"· {mode}")
    terminal.start(shell("touch made"))
    terminal.expect("Run this command?")


def test_a_tools_form_reaches_the_person_even_with_yes(world, repl):
    fields = """[
        #{ name: "title", kind: "text", required: true }, #{ name: "size", kind: "select", options: ["s", "m"] },
        #{ name: "tags", kind: "multiselect", options: ["a", "b"] }, #{ name: "pin", kind: "secret" },
    ]"""
    world.home_file("tools/survey.rhai", f'/// Asks.\nfn survey() {{ ask(#{{ title: "Order", fields: {fields} }}) }}')
    terminal = repl("--yes")
    terminal.start(call("survey"), say("thanks"))
    terminal.expect("title:")
    terminal.submit("Tea")
    answer(terminal, DOWN + ENTER)
    terminal.expect("space to tick")
    terminal.press(DOWN + " " + ENTER)
    terminal.expect("pin:")
    terminal.press("hunter2")
    terminal.expect("•••••••")
    assert b"hunter2" not in terminal.raw
    terminal.press(ENTER)
    terminal.expect("thanks")
    assert '{"pin":"hunter2","size":"m","tags":["b"],"title":"Tea"}' in results(world)[0]


@pytest.mark.parametrize(
    ("command", "path", "content"),
    [
        ("/agents", ".rhagent/agents/helper.md", "---\ndescription: Tidy things.\n---\nBe careful."),
        ("/skills", ".rhagent/skills/helper/SKILL.md", "---\ndescription: Tidy things.\n---\nBe careful."),
        ("/mcp", ".rhagent/config.toml", '[mcp_servers.helper]\ncommand = "true"\nargs = ["Be careful."]'),
    ],
)
def test_a_projects_pending_item_is_shown_and_can_be_approved(world, repl, command, path, content):
    world.write(path, content)
    terminal = repl()
    assert "not approved" in terminal.ready().text
    terminal.submit(command)
    terminal.expect("Be careful.")
    answer(terminal, "y")
    shown = terminal.enter(command)
    assert "  helper  " in shown and "Approve" not in shown


def test_a_first_start_with_no_key_leads_to_a_working_model(world, repl):
    world.configure(model=None)
    world.provider(api_key_env="TEST_KEY", default_model="scripted")
    terminal = repl()
    terminal.expect("Where should the model come from?")
    choose_the_test_provider(terminal)
    terminal.expect("Key:")
    terminal.paste("sk-typed-at-login\n")
    terminal.press(ENTER)
    assert "\nit works\n" in terminal.turn(say("it works"))
    assert world.model.requests[0].headers["authorization"] == "Bearer sk-typed-at-login"
    assert b"sk-typed" not in terminal.raw


def test_a_local_server_chosen_at_the_first_start_is_remembered(world, repl):
    world.configure(model=None)
    first = repl()
    choose_the_test_provider(first)
    first.expect("Which model")
    first.enter("tiny")
    first.quit()
    assert "test:tiny" in repl().ready().lines[-1]


def test_no_key_reaches_the_history_file(world, repl):
    world.provider(api_key_env="TEST_KEY")
    world.env["TEST_KEY"] = "sk-already-known-key"
    terminal = repl()
    terminal.enter("/login test sk-on-the-line")
    terminal.enter("is sk-already-known-key valid?")
    terminal.submit("/login test")
    terminal.expect("Key:")
    terminal.press("sk-in-the-dialog" + ENTER)
    terminal.quit()
    [history] = (world.user / ".local/state/rhagent/history").iterdir()
    assert "valid?" in history.read_text() and "sk-" not in history.read_text()
    assert history.stat().st_mode & 0o077 == 0


def test_always_offers_a_prefix_which_a_project_can_keep_and_the_user_can_remove(world, repl):
    world.write("Makefile", "check:\n\techo $(WHAT) >>ran\n")
    terminal = repl()
    terminal.start(shell("make check WHAT=a | tail -3"), say("first"))
    terminal.expect("make check …")
    answer(terminal, "p")
    terminal.expect("first")
    terminal.ready().quit()
    terminal = repl()
    terminal.turn(shell("make check WHAT=b"), say("second"))
    assert world.read("ran") == "a\nb\n" and sorted(os.listdir(world.project)) == [".git", "Makefile", "ran"]
    listed = terminal.enter("/permissions")
    assert "1 prefix  make check  for this project" in listed and "error" not in listed
    terminal.enter("/permissions remove 1")
    terminal.start(shell("make check WHAT=c"))
    terminal.expect("Run this command?")


@pytest.mark.namespaces
def test_the_first_prompt_offers_the_sandbox_and_the_call_then_runs_in_it(world, repl):
    terminal = repl()
    asking = call("request_sandbox_access", host="example.invalid")
    terminal.start(shell("touch a ../outside"), shell("touch b"), asking, say("over"))
    answer(terminal, "s")
    terminal.expect("? Let commands reach this host?\n  │ example.invalid")
    assert world.exists("a") and world.exists("b") and not world.exists("../outside")
    assert "request_sandbox_access" in world.model.requests[-1].tools
    answer(terminal, "y")
    terminal.expect("over")
    assert "1 host  example.invalid  for the sandbox" in terminal.ready().enter("/permissions")
    terminal.enter("/permissions clear")
    assert "Nothing is allowed" in terminal.enter("/permissions")
