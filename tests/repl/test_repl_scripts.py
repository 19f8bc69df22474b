"""Reshaping the REPL: the home's scripts, reloading them, and the examples."""

import shutil

import pytest

from harness import REPOSITORY, call, say, shell
from harness.terminal import ENTER, TAB, disguised

EXAMPLES = REPOSITORY / "examples/repl"
HELLO = "/// Greet somebody\nfn cmd_hello(repl, rest) { print(`hello, ${rest}`); }\n"


def install(world, example):
    shutil.copytree(EXAMPLES / example, world.home, dirs_exist_ok=True)


def test_a_function_in_the_home_is_a_command_with_help_and_completion(world, repl):
    world.home_file("scripts/repl.rhai", HELLO)
    terminal = repl()
    assert "/hello    Greet somebody" in terminal.enter("/help")
    assert "hello, Ada" in terminal.enter(f"/hell{TAB}Ada")


def test_reload_picks_up_everything_and_keeps_the_conversation(world, repl):
    terminal = repl()
    terminal.enter("before")
    world.home_file("scripts/repl.rhai", HELLO)
    world.home_file("agents/critic.md", "---\ndescription: Finds flaws.\n---\nFind it.")
    world.home_file("skills/tidy/SKILL.md", "---\ndescription: Tidies.\n---\nTidy up.")
    world.home_file("tools/dice.rhai", "/// Roll.\nfn roll() { 4 }")
    world.configure(model="test:newer")
    terminal.enter("/reload")
    assert "hello, you" in terminal.enter("/hello you")
    assert "Finds flaws." in terminal.enter("/agents")
    terminal.enter("/tidy")
    request = world.model.requests[-1]
    assert (request.body["model"], request.texts("user")[0]) == ("newer", "before") and "roll" in request.tools


@pytest.mark.parametrize(
    ("file", "text"),
    [("repl", "\nfn cmd_hello(repl, rest) {{"), ("repl", "\nfn prompt(repl) { nope() }"), ("repl/turn", "\nfn (")],
)
def test_a_broken_script_shows_its_error_and_the_last_good_one_runs_on(world, repl, file, text):
    world.home_file("scripts/repl.rhai", HELLO)
    terminal = repl(columns=250)
    terminal.enter("warm up")
    world.home_file(f"scripts/{file}.rhai", text)
    assert f"{file}.rhai:2: " in terminal.enter("/reload")
    assert "hello, again" in terminal.enter("/hello again")
    assert "\nstill here\n" in terminal.turn(say("still here"))


@pytest.mark.parametrize(
    ("file", "text"), [("repl", "fn ("), ("repl", 'fn init(repl) { throw "no" }'), ("repl/look", "fn (")]
)
def test_a_script_that_is_broken_at_the_start_gives_way_to_the_shipped_repl(world, repl, file, text):
    world.home_file(f"scripts/{file}.rhai", text)
    terminal = repl(columns=250)
    assert f"{file}.rhai:1: " in terminal.ready().text and "The shipped REPL is running" in terminal.text
    assert "\nit works\n" in terminal.turn(say("it works"))


def test_a_command_that_throws_names_its_line(world, repl):
    world.home_file("scripts/repl.rhai", "fn cmd_bad(repl, rest) {\n    missing()\n}")
    assert "repl.rhai:2: Function not found: missing" in repl(columns=250).enter("/bad")


def test_a_broken_policy_never_gives_way_to_a_looser_one(world, repl):
    world.home_file("scripts/policy.rhai", 'fn on_tool(request) { deny("locked down") }')
    terminal = repl("--yes")
    terminal.ready()
    world.home_file("scripts/policy.rhai", "fn on_tool(request) {")
    assert "Nothing was reloaded" in terminal.enter("/reload")
    assert "locked down" in terminal.turn(shell("touch made"))
    assert repl("--yes").finish() == 2


def test_the_custom_command_example_reviews_a_diff(world, repl):
    install(world, "custom-command")
    world.write("a.txt", "old\n")
    world.git("add", ".")
    world.git("commit", "-qm", "Start")
    world.git("branch", "release")
    world.write("a.txt", "new\n")
    assert "❯ /review release" in repl().enter(f"/review rel{TAB}")
    request = world.model.requests[0]
    assert "-old\n+new" in request.texts("user")[0] and "write_file" not in request.tools


def test_the_plan_example_only_reads_until_the_plan_is_accepted(world, repl):
    install(world, "plan-then-act")
    terminal = repl("--yes")
    assert "plan ❯" in terminal.enter("/plan")
    terminal.start(
        call("write_file", path="early", content=""), say("1. Write"), call("write_file", path="a", content="")
    )
    terminal.expect("y  Yes")
    assert not world.exists("a")
    terminal.press("y" + ENTER)
    assert terminal.ready().lines[-2] == "❯"
    assert world.exists("a") and not world.exists("early")


def test_the_minimal_example_is_another_repl_altogether(world, repl):
    install(world, "minimal")
    assert len((world.home / "scripts/repl.rhai").read_text().splitlines()) < 30
    terminal = repl()
    assert terminal.enter(disguised(say("Hear me"))).endswith("for: Hear me\nagainst: Hear me\n\nHear me\n\nmotion 2>")
    assert terminal.quit() == 0 and "error" not in terminal.text


@pytest.mark.parametrize("file", ["extensions/a.rhai", "extensions/best.rhai", "scripts/repl.rhai"])
def test_a_users_command_wins_over_a_shipped_extensions(world, file):
    world.home_file(file, '/// My own list\nfn cmd_todo(repl, rest) { "mine ran" }')
    shown = world.cli(stdin="/todo\n/help\n").stdout
    assert "mine ran" in shown and "My own list" in shown


def test_a_users_skill_wins_over_a_shipped_extensions_command(world):
    world.home_file("skills/todo/SKILL.md", "---\ndescription: Lists.\n---\nList what is left.")
    world.cli(stdin="/todo\n")
    assert "List what is left." in world.model.requests[-1].texts("user")[-1]


def test_a_queued_line_comes_before_the_next_piped_one(world):
    world.extension("later", "fn cmd_later(repl, rest) { queue(rest); }")
    world.cli(stdin="/later first\nsecond\n")
    assert world.model.requests[-1].texts("user") == ["first", "second"]
