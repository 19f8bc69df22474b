"""What people type and expect while they work, after another agent's habits."""

import base64
import json

import pytest

from harness import call, read, say, shell, together, wait_until
from harness.terminal import ctrl

WAITS = shell("until [ -e ../go ]; do sleep 0.05; done")


def said(world):
    return world.model.requests[-1].texts("user")


def test_a_command_that_only_shows_runs_during_a_turn_and_a_model_holds_from_the_next_step(world, repl):
    terminal = repl("--yes")
    terminal.start(WAITS, say("Done."))
    terminal.expect("Run until")
    terminal.press("/ps\r")
    terminal.expect("no background processes")
    terminal.press("/model test:other\r")
    terminal.expect("The model is test:other")
    world.write("../go", "")
    terminal.ready()
    assert [request.body["model"] == "other" for request in world.model.requests] == [False, True]


def test_the_footer_has_the_folder_the_branch_and_what_runs_and_leaving_says_what_it_stops(world, repl):
    world.git("checkout", "-b", "tidy-up")
    terminal = repl("--yes")
    terminal.turn(call("start_process", command="sleep 300"), say("Started."))
    terminal.expect("1 running: /ps · project (tidy-up)")
    terminal.quit()
    assert "Stopping sleep 300" in terminal.text


def test_any_shortened_result_can_be_opened(repl):
    terminal = repl("--yes")
    shown = terminal.turn(shell("seq 101 140"), shell("seq 201 240"), shell("true"), say("Done."))
    assert "35 more lines: Ctrl+O, or /last 1" in shown and "│ 101" not in shown
    for first in ["│ 201", "│ 101"]:
        terminal.ready().press(ctrl("o"))
        terminal.expect(first)
    assert "│ 101" in terminal.enter("/last 1")


def test_at_the_limit_on_steps_it_offers_to_go_on(world, repl):
    world.configure(limits={"max_steps": 1})
    terminal = repl()
    terminal.start(call("list_files"), call("list_files"))
    terminal.expect("Go on for as many steps again?")
    terminal.press("y\r")
    wait_until(lambda: terminal.read(0.02) is not None and "Go on where you stopped." in said(world))


@pytest.mark.parametrize("answer", ["1", "ok", "Yes", "yes please"])
def test_the_usual_words_for_yes_approve(world, repl, answer):
    terminal = repl()
    terminal.start(shell("touch made"), say("Done."))
    terminal.expect("Run this command?")
    terminal.press(answer + "\r")
    assert "→ " in terminal.ready().text and world.exists("made")


def test_yes_and_more_approves_and_passes_the_rest_on_but_a_doubtful_yes_asks_again(world, repl):
    terminal = repl()
    terminal.start(shell("touch made"), say("Done."))
    terminal.expect("Run this command?")
    terminal.press("yes, but not there\r")
    terminal.expect("could be yes or no")
    assert not world.exists("made")
    terminal.press("yes, and also add a test\r")
    terminal.ready()
    assert world.exists("made") and "and also add a test" in said(world)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (".venv/bin/pytest -q a", ".venv/bin/pytest -x b"),
        ("node_modules/.bin/vitest run", "node_modules/.bin/vitest run b"),
        ("source .venv/bin/activate && pytest", "source .venv/bin/activate && pytest -q"),
        ("git commit -m one", "git commit -m \"$(cat <<'EOF'\nTwo\n\nBy: A <a@example.com>\nEOF\n)\""),
    ],
)
def test_always_covers_the_next_such_command(world, first, then):
    code = (
        f'import "std/shell" as shell; shell::allowed_by({json.dumps(then)}, shell::prefixes_for({json.dumps(first)}))'
    )
    assert world.cli("script", "eval", code).stdout == "true\n"


@pytest.mark.parametrize("extra", ['-m "$(cat <key)"', '-m "$(cat key)"', '-m "$(cat <<EOF\n$(rm a)\nEOF\n)"'])
def test_a_quoted_here_document_covers_no_other_cat(world, extra):
    command = f"git commit -m \"$(cat <<'EOF'\nTwo\nEOF\n)\" {extra}"
    code = f'import "std/shell" as shell; shell::allowed_by({json.dumps(command)}, ["git commit"])'
    assert world.cli("script", "eval", code).stdout == "false\n"


def test_a_question_in_plan_mode_is_answered_as_a_message(world, repl):
    terminal = repl("--mode", "plan")
    assert "Carry out" not in terminal.turn(say("Which database do you use?"))
    terminal.start(say("1. Add a table."))
    terminal.expect("Carry out this plan?")
    terminal.press("use SQLite instead\r")
    wait_until(lambda: terminal.read(0.02) is not None and any("use SQLite instead" in it for it in said(world)))


@pytest.mark.namespaces
def test_a_plan_can_be_edited_and_carried_out_in_the_sandbox(world, repl):
    world.env["EDITOR"] = "sed -i s/table/view/"
    terminal = repl()
    terminal.enter("/plan")
    terminal.start(say("1. Add a table."))
    terminal.expect("Carry out this plan?")
    terminal.press("edit\r")
    terminal.expect("Carry out the edited plan?")
    terminal.press("4\r")
    assert "sandbox" in terminal.ready().lines[-1] and said(world)[-1].endswith("1. Add a view.")


def test_copy_context_cost_and_effort(world, repl):
    terminal = repl()
    terminal.turn(say("Use a view."))
    terminal.enter("/copy")
    assert b"\x1b]52;c;" + base64.b64encode(b"Use a view.") in terminal.raw
    context = terminal.enter("/context")
    assert "█░" in context and "your messages" in context and "free" in context
    assert "10 tokens, of which 4 cached" in terminal.enter("/cost")
    terminal.enter("/effort high")
    terminal.enter("/review")
    assert "uncommitted changes" in said(world)[-1] and world.model.requests[-1].body["reasoning_effort"] == "high"


def test_a_users_own_review_command_wins(world):
    world.home_file("skills/review.md", "---\ndescription: Mine.\n---\nReview it my way.")
    world.cli(stdin="/review\n")
    assert said(world)[0].startswith("Review it my way.")


def test_a_conversation_is_found_by_its_name(world, repl):
    world.cli(stdin="About apples\n/rename fruit bowl\n/clear\nAbout bricks\n/clear\nAbout chairs\n")
    terminal = repl()
    terminal.submit("/resume")
    terminal.expect("About bricks")
    terminal.press("bowl")
    terminal.until(lambda: "About bricks" not in terminal.text)
    terminal.press("\r")
    assert "❯ About apples" in terminal.ready().text


def test_a_resumed_conversation_looks_as_it_did(world, repl):
    world.write("notes.txt", "teal\n")
    world.extension("nag", 'fn on_start(run) { run.task += "\\n\\n[a hidden note]"; }')
    world.run(together(read("notes.txt"), shell("touch made")), say("Done."))
    shown = repl("-c").ready().text
    assert "✓ Read notes.txt" in shown and "✗ Run touch made" in shown and "a hidden note" not in shown


def test_add_dir_lets_the_agent_write_there(world, repl):
    other = world.write("../other/old.txt", "").parent
    writes = call("write_file", path=str(other / "new.txt"), content="x")
    assert world.run(writes, flags="--yes").tool_results[0].is_error
    assert not world.run(writes, flags=f"--yes --add-dir {other}").tool_results[0].is_error
    (other / "new.txt").unlink()
    terminal = repl("--yes")
    terminal.enter("/add-dir ../other")
    terminal.turn(writes, say("Done."))
    assert (other / "new.txt").exists()


def test_esc_esc_rewinds_and_a_slash_lists_commands_with_their_descriptions(repl):
    terminal = repl()
    terminal.enter("Hello")
    terminal.press("\x1b[27u\x1b[27u")
    terminal.expect("Go back to before which message?")
    terminal.press("\x1b")
    terminal.until(lambda: "esc to cancel" not in terminal.text)
    terminal.ready().press("/")
    terminal.expect("/add-dir  ")
    assert "Let the agent write in another folder" in terminal.text


def test_the_repl_opens_with_a_first_prompt(world, repl):
    terminal = repl("--append-system-prompt", "- Be brief.", "-I", "Where is the parser?")
    terminal.expect("done")
    assert said(world) == ["Where is the parser?"] and "\n\n- Be brief." in world.model.requests[0].system
    assert terminal.quit() == 0


def test_print_and_resume_have_their_short_flags(world):
    assert world.cli("-p", stdin="One\nquestion").stdout == "done\n" and said(world) == ["One\nquestion"]
    conversation = world.run(say("Hi.")).final["conversation"]
    world.cli("-r", conversation, "-p", "---\nticket: 12\n---\nTidy up.")
    assert len(said(world)) == 2 and said(world)[-1].startswith("---\nticket")


@pytest.mark.parametrize(
    ("args", "ours"),
    [
        (["--max-turns", "3", "hi"], "--max-steps"),
        (["exec", "fix it"], "rhagent run"),
        (["--full-auto"], "--mode sandbox"),
    ],
)
def test_another_agents_flag_or_command_names_ours(world, args, ours):
    result = world.cli(*args)
    assert result.code == 2 and ours in result.stderr and not world.model.requests
    assert "use /clear" in world.cli(stdin="/new\n").stdout


def test_the_first_run_sets_up_a_server_of_ones_own(world, repl):
    (world.home / "config.toml").unlink()
    terminal = repl()
    terminal.expect("config.toml")
    terminal.press("another\r")
    for question, answer in [("Its address", world.model.url + "/v1"), ("API key?", "n"), ("Which model", "coder")]:
        terminal.expect(question)
        terminal.ready().press(answer + "\r")
    terminal.expect("The model is custom:coder")
    assert "done" in terminal.enter("Hello") and world.model.requests[-1].body["model"] == "coder"


def test_words_after_compact_guide_the_summary_and_skills_outlive_it(world):
    world.home_file("skills/deploy.md", "---\ndescription: Deploy.\n---\nNever deploy on a Friday.")
    world.run(call("read_skill", skill="deploy"), say("Read."))
    world.cli("-c", stdin="/compact keep the plan\nMore\n/compact\nAnd more\n")
    assert any("keep the plan" in request.texts("user")[0] for request in world.model.requests)
    assert said(world)[0].count("Never deploy on a Friday.") == 1 and "summarised" in said(world)[0]


def test_one_key_sends_a_slow_command_to_the_background(world, repl):
    terminal = repl("--yes")
    terminal.start(WAITS, say("Going on."))
    terminal.expect("Run until")
    terminal.until(lambda: terminal.press(ctrl("b")) or terminal.read(0.2) is None or "Going on." in terminal.text)
    assert "p1" in world.model.requests[-1].texts("result")[0] and "until" in terminal.enter("/ps")


def test_a_diff_begins_with_its_files_and_shows_a_rename_as_one(world, repl):
    world.write("old.txt", "the same words\n")
    terminal = repl("--mode", "sandbox")
    terminal.turn(shell("mv old.txt new.txt; echo x >other.txt"))
    shown = terminal.enter("/diff")
    assert "old.txt → new.txt" in shown and "other.txt" in shown and "the same words" not in shown


def test_the_model_begins_with_an_overview_that_then_stays(world):
    world.git("checkout", "-b", "tidy-up")
    world.write("src/a.py", "")
    world.run(shell("touch later"), flags="--yes")
    world.run(flags="--continue")
    [system] = {request.system for request in world.model.requests}
    assert "tidy-up" in system and "src/" in system and "later" not in system


def test_a_server_in_python_is_heard_although_it_never_flushes(world):
    command = "python3 - <<'END'\nimport time\nprint('ready')\ntime.sleep(300)\nEND"
    assert "ready" in world.call("start_process", command=command, until="ready").text.partition("\n")[2]
