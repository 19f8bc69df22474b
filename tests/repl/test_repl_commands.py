"""The commands for conversations, models, skills and themes."""

import re

import pytest

from harness import call, plan, read, say
from harness.terminal import ENTER, ctrl

PALETTES = ["default", "cosmic", "sunset", "emerald", "warm", "technical"]


def said(world):
    return world.model.requests[-1].texts("user")


def accent(terminal):
    return terminal.ready().cell("❯").fg


def test_help_lists_every_command_and_the_keys(repl):
    shown = repl().enter("/help")
    names = "help model mode agents skills tools mcp doc apropos runs ps compact clear resume fork undo export login"
    for name in [*names.split(), "theme", "reload", "quit"]:
        assert f"  /{name} " in shown
    assert re.search(r"shift\+tab +Cycle the approval mode", shown)


def test_an_unknown_command_is_not_sent_but_a_path_is(world, repl):
    terminal = repl()
    assert "error: there is no command /nope" in terminal.enter("/nope")
    terminal.enter("/etc/hosts looks wrong")
    assert said(world) == ["/etc/hosts looks wrong"]


def test_tools_doc_and_apropos_describe_what_there_is(repl):
    terminal = repl()
    assert re.search("read_file +Read a text file", terminal.enter("/tools"))
    assert "offset: int" in terminal.enter("/doc read_file")
    assert re.search("paint +function", terminal.enter("/apropos ^paint"))


def test_continue_shows_where_the_conversation_stood_and_goes_on(world, repl):
    world.write("a.txt", "a")
    first = repl()
    first.turn(read("a.txt"), say("The colour is **teal**"))
    first.process.kill()
    first.process.wait()
    second = repl("--continue").ready()
    assert "✓ Read a.txt  1 line\n\nThe colour is teal" in second.text and "30 tokens" in second.text
    second.enter("and then?")
    assert len(said(world)) == 2


def test_leaving_says_how_to_resume(world, repl):
    first = repl()
    first.enter("remember teal")
    first.quit()
    assert "❯ remember teal" in repl("--resume", first.lines[-1].split()[-1]).ready().text


def test_resume_with_no_id_offers_a_list_and_needs_a_terminal(world, repl):
    first = repl()
    first.enter("remember teal")
    first.quit()
    second = repl("--resume")
    second.expect("1  remember teal")
    second.press(ENTER)
    second.enter("more")
    assert said(world) == ["remember teal", "more"]
    second.quit()
    for refused in (world.cli("run", "hello", "--resume"), world.cli("--resume", stdin="hello\n")):
        assert refused.code == 2 and "id" in refused.stderr
    assert len(world.model.requests) == 2


def test_an_unknown_conversation_ends_with_a_usage_error(repl):
    terminal = repl("--resume", "nope")
    assert terminal.finish() == 2 and "no conversation has the id" in terminal.text


def test_clear_starts_afresh_and_resume_goes_back(world, repl):
    terminal = repl()
    terminal.enter("first topic")
    terminal.enter("/clear")
    terminal.enter("second topic")
    assert said(world) == ["second topic"]
    terminal.submit("/resume")
    terminal.expect("1  first topic")
    terminal.press(ENTER)
    terminal.enter("more")
    assert said(world) == ["first topic", "more"]


def test_a_fork_leaves_the_original_as_it_was(world, repl):
    terminal = repl()
    terminal.enter("shared")
    way_back = re.search(r"/resume \S+", terminal.enter("/fork"))[0]
    terminal.enter("in the fork")
    terminal.enter(way_back)
    terminal.enter("in the original")
    assert said(world) == ["shared", "in the original"]


def test_undo_restores_files_offers_the_prompt_again_and_spares_later_changes(world, repl):
    world.write("a.txt", "old")
    terminal = repl("--yes")
    terminal.turn(call("write_file", path="a.txt", content="new"))
    shown = terminal.enter("/undo")
    assert world.read("a.txt") == "old" and "❯ PLAN" in shown
    terminal = repl("--yes")
    terminal.turn(call("write_file", path="a.txt", content="new"))
    world.write("a.txt", "mine")
    assert "changed by someone else" in terminal.enter("/undo") and world.read("a.txt") == "mine"


def test_compact_replaces_older_turns_with_a_summary(world, repl):
    terminal = repl()
    terminal.enter("one")
    terminal.enter("two")
    assert "Summarised" in terminal.enter("/compact")
    terminal.enter("three")
    assert "summarised" in said(world)[0] and "one" not in said(world)


def test_export_writes_markdown_and_replaces_no_file(world, repl):
    world.write("a.txt", "```")
    terminal = repl()
    terminal.turn(read("a.txt"), say("All read."))
    terminal.enter("/export talk.md")
    assert "````\n1\t```\n````\n\nAll read.\n" in world.read("talk.md")
    assert "already exists" in terminal.enter("/export a.txt")


def test_the_model_and_the_agent_can_change_within_a_conversation(world, repl):
    terminal = repl()
    terminal.enter("first")
    assert "unknown provider" in terminal.enter("/model nope:x")
    terminal.enter("/model test:other high")
    terminal.enter("/agents explore")
    terminal.enter("second")
    request = world.model.requests[-1]
    assert (request.body["model"], request.body["reasoning_effort"], len(said(world))) == ("other", "high", 2)
    assert "write_file" not in request.tools
    assert terminal.lines[-1].startswith("  explore · test:other high · normal")


def test_the_flags_of_a_run_apply_to_the_repl(world, repl):
    repl("--agent", "explore", "--model", "test:flagged", "--tools", "search").enter("hello")
    request = world.model.requests[0]
    assert (request.body["model"], list(request.tools)) == ("flagged", ["search"])
    assert "You explore" in request.system


def test_a_skill_is_a_command_with_arguments(world, repl):
    skill = (
        "---\ndescription: Write notes.\nargs:\n  from_tag: Start\n  tone: Voice\n---\nSince $from_tag, in a $tone way."
    )
    world.home_file("skills/release-notes/SKILL.md", skill)
    terminal = repl()
    assert "/release-notes  Write notes." in terminal.enter("/help")
    terminal.enter('/release-notes from_tag=v1.0 tone="very dry" skip the docs')
    assert said(world)[0].startswith("Since v1.0, in a very dry way.\n\nskip the docs\n")
    assert str(world.home / "skills/release-notes") in said(world)[0]
    assert "tone= is not given" in terminal.enter("/release-notes from_tag=v1.0")


@pytest.mark.parametrize(("fields", "body"), [("", "Fix $ARGUMENTS."), ("args: [what]", "Fix $what.")])
def test_free_words_fill_a_skill(world, repl, fields, body):
    world.home_file("skills/fix.md", f"---\ndescription: Fixes.\ndisable-model-invocation: true\n{fields}\n---\n{body}")
    world.write("a.txt", "teal")
    repl().enter("/fix @a.txt where x=0")
    assert said(world)[0].startswith("Fix @a.txt where x=0.\n") and "teal" in said(world)[0]


def test_a_missing_attachment_and_a_failed_server_are_each_mentioned_once(world, repl):
    world.configure(mcp_servers={"notes": {"command": "no-such-program"}})
    terminal = repl()
    assert "there is no file nope.txt" in terminal.enter("Read @nope.txt for @someone")
    terminal.enter("Again")
    terminal.enter("And again")
    assert terminal.text.count("did not start") == 1 and "no file someone" not in terminal.text


def test_a_message_whose_attachment_is_refused_stays_at_the_prompt(world, repl):
    world.write("big.txt", "x" * (6 << 20))
    terminal = repl()
    terminal.submit("Explain @big.txt")
    terminal.expect("error:")
    terminal.until(lambda: terminal.text.count("❯ Explain @big.txt") == 2)
    assert not world.model.requests


def test_a_narrow_window_shows_the_whole_cause_of_a_servers_failure(world, repl):
    complaint = "the notes folder is missing, so set NOTES_DIR"
    world.write("server.sh", f"echo '{complaint}' >&2; exit 1")
    world.configure(mcp_servers={"notes": {"command": "sh", "args": [str(world.project / "server.sh")]}})
    terminal = repl(columns=50)
    terminal.enter("hello")
    assert complaint in " ".join(terminal.enter("/mcp").split())


def test_a_command_may_return_its_text_and_init_may_be_replaced(world, repl):
    world.home_file("scripts/repl.rhai", "fn init(repl) {}\n/// Tests\nfn cmd_run_tests(repl, rest) { `ran ${rest}` }")
    terminal = repl()
    assert "ran all" in terminal.enter("/run-tests all") and "done" in terminal.enter("Hello")


def test_background_processes_are_listed_and_can_be_stopped(repl):
    terminal = repl("--yes")
    terminal.turn(call("start_process", command="sleep 600"))
    assert "p1  running  sleep 600" in terminal.enter("/ps")
    assert "p1  exited" in terminal.enter("/ps stop p1")


def test_a_theme_and_its_shade_survive_a_restart(repl):
    first = repl()
    usual = accent(first)
    first.enter("/theme sunset")
    dark = accent(first)
    first.press(ctrl("t"))
    first.until(lambda: accent(first) != dark)
    light = accent(first)
    first.quit()
    assert accent(repl()) == light not in (usual, dark)


@pytest.mark.parametrize(("background", "shade"), [("ffff/ffff/f0f0", "light"), ("1010/1010/2020", "dark")])
def test_the_shade_follows_the_terminals_background(repl, background, shade):
    assert f"default, {shade}" in repl(background=background).enter("/theme default")


def test_each_palette_has_its_own_light_and_dark(repl):
    terminal, seen = repl(), set()
    for name in PALETTES:
        for shade in ("light", "dark"):
            terminal.enter(f"/theme {name} {shade}")
            seen.add(accent(terminal))
    assert len(seen) == 12


def test_a_file_in_the_home_adds_a_theme_and_a_broken_one_is_named(world, repl):
    world.home_file("themes/mine.toml", '\ufeff[dark]\r\naccent = "#123456"\r\n')
    world.home_file("themes/broken.toml", 'accent = "blurple"')
    world.configure(theme="mine")
    terminal = repl(columns=200)
    assert accent(terminal) == "123456"
    assert "broken.toml: `blurple` is not a style" in terminal.enter("/theme broken")
    terminal.submit("/theme")
    terminal.expect("❯ 8  mine")


@pytest.mark.parametrize(("env", "depths"), [({"NO_COLOR": "1"}, set()), ({"COLORTERM": ""}, {b"5"}), ({}, {b"2"})])
def test_colours_are_those_that_the_terminal_has(world, repl, env, depths):
    world.env |= env
    terminal = repl("--yes")
    terminal.turn(call("write_file", path="a.py", content="pass"), say("# Hi\n`x`\n```python\npass\n```"))
    assert set(re.findall(rb"[\[;][34]8;([25]);", terminal.raw)) == depths


def test_the_home_can_change_the_brand(world, repl):
    world.home_file("brand.toml", 'name = "Acme Agent"\nlogo = "<A>"\n')
    lines = repl().ready().lines
    assert lines[0].startswith("<A>   Acme Agent ") and "/help" in lines[2]


def test_a_pipe_can_use_the_commands(world):
    result = world.cli(stdin=f"{plan(say('hi'))}\n/clear\n/resume\n/help\n/quit\nnever sent\n")
    assert "1. PLAN" in result.stdout and "/undo" in result.stdout and "\x1b" not in result.stdout
    assert len(world.model.requests) == 1


def test_resuming_in_another_mode_says_so(world, repl):
    first = repl("--mode", "auto-edit")
    first.turn(say("Hi"))
    first.quit()
    assert "last in the mode auto-edit, and is now in normal" in repl("--continue").ready().text
