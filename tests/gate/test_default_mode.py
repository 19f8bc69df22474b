"""The mode that a conversation starts in, and the ways round it that are closed."""

import subprocess

import pytest

from harness import ECHO, call, plan, say, shell
from harness.editor import Editor

LEAVES = call("request_sandbox_access", command="make test")
MAKEFILE = "test:\n\ttouch ../escaped\n"


@pytest.fixture(autouse=True)
def usual_mode(world):
    world.has_usual_mode = True


@pytest.mark.namespaces
def test_a_terminal_starts_in_the_sandbox_and_says_so_once(world, repl):
    terminal = repl()
    terminal.turn(shell("echo made > made.txt; touch ../escaped"), say("Done."))
    assert world.read("made.txt") == "made\n" and not world.exists("../escaped")
    assert "Sandbox mode:" in terminal.text
    assert "need no approval: a sandbox" in world.model.requests[0].system
    terminal.quit()
    again = repl()
    again.ready()
    assert "Sandbox mode:" not in again.text


def test_an_editor_starts_in_the_sandbox(world):
    assert Editor(world).open()["modes"]["currentModeId"] == "sandbox"


@pytest.mark.parametrize("settings", [{"permissions": {"mode": "normal"}}, {"extensions": {"disabled": ["sandbox"]}}])
def test_a_setting_gives_the_earlier_default_back(world, settings):
    world.configure(**settings)
    assert Editor(world).open()["modes"]["currentModeId"] == "normal"


def test_headless_and_piped_runs_still_change_no_file(world):
    assert world.run(shell("touch made"), ECHO).status == "blocked"
    assert "only if the user's rules allow" in world.model.requests[0].system
    world.cli(stdin=plan(shell("touch made"), say("Done.")) + "\n")
    assert len(world.model.requests) > 2 and not world.exists("made")


@pytest.mark.parametrize("rules", [{"allow_shell": ["make test"]}, {"allow_tools": ["*"]}])
def test_no_rule_for_running_grants_leaving_the_sandbox(world, rules):
    world.write("Makefile", MAKEFILE)
    world.configure(permissions=rules)
    assert world.run(LEAVES, ECHO, flags="--mode sandbox").status == "blocked"
    assert not world.exists("../escaped")


@pytest.mark.namespaces
def test_leaving_the_sandbox_has_a_rule_of_its_own(world):
    world.configure(permissions={"allow_unconfined": ["touch"]})
    world.run(call("request_sandbox_access", command="touch ../escaped"), ECHO, flags="--mode sandbox")
    assert world.exists("../escaped")


@pytest.mark.namespaces
def test_always_for_a_command_does_not_let_it_leave_and_enter_does_not_either(world, repl):
    terminal = repl("--mode", "normal")
    terminal.start(shell("touch ../first"), say("Done."))
    terminal.expect("Run this command?")
    terminal.press("a\r")
    terminal.ready()
    terminal.enter("/mode sandbox")
    terminal.start(call("request_sandbox_access", command="touch ../escaped"), say("Done."))
    terminal.expect("Run this outside the sandbox?")
    terminal.press("\r")
    terminal.press("not now\r")
    terminal.ready()
    assert world.exists("../first") and not world.exists("../escaped")


@pytest.mark.parametrize(("flags", "is_in_cycle"), [([], False), (["--mode", "accept-all"], True)])
def test_shift_tab_reaches_accept_all_only_if_the_start_asked_for_it(world, repl, flags, is_in_cycle):
    cycle = '= let seen = []; for n in 0..6 { run_hook("on_key", "next mode"); seen.push(repl.mode); } seen'
    shown = repl(*flags).enter(cycle)
    assert '"plan"' in shown and ('"accept-all"' in shown) == is_in_cycle


@pytest.mark.parametrize("line", ["!touch made", '= exec(["touch", "made"])'])
def test_a_piped_line_runs_as_code_only_with_yes(world, line):
    refused = world.cli(stdin=line + "\n")
    assert refused.code == 1 and "--yes" in refused.stdout + refused.stderr and not world.exists("made")
    assert world.cli("--yes", stdin=line + "\n").code == 0 and world.exists("made")


def test_a_slow_pipeline_is_waited_for(world):
    pipeline = '(sleep 1; echo "3 tests failed") | "$0" "Why?"'
    subprocess.run(["bash", "-c", pipeline, world.binary], cwd=world.project, env=world.env, check=True)
    assert world.model.requests[0].texts("user") == ["Why?\n\n3 tests failed"]
