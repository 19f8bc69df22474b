"""A kill, a full disk or a second process, in the middle of a snapshot, a rewind, an apply or an install.

A kill is aimed at the middle of the work. It may land later, so each assertion holds wherever it does.
"""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import REPOSITORY, plan, say, shell, wait_until
from harness.world import PATIENCE_SECONDS, put

NAMES = [f"src/{number:03}" for number in range(150)]
CHANGE_ALL = "sed -i s/old/new/ src/*"
CHAT = 'agent("main").chat(#{ resume: true })'
REWIND = "script", "eval", f"to_json({CHAT}.rewind(1))"


def version(word):
    return {name: f"{word} {name}\n-\n-\n-\nend\n" for name in NAMES}


OLD, NEW = version("old"), version("new")


@pytest.fixture(autouse=True)
def project(world):
    for name, text in OLD.items():
        world.write(name, text)


def texts(folder):
    return {name: (folder / name).read_text() for name in NAMES}


def state(world, pattern):
    return list((world.user / ".local/state/rhagent").glob(pattern))


def signal_when(running, condition, number=signal.SIGKILL):
    """Looks without a pause, since the work to cut short takes milliseconds."""
    while running.process.poll() is None and not condition():
        pass
    running.process.send_signal(number)


def kill_when(running, condition):
    signal_when(running, condition)
    running.finish()


@contextmanager
def stopped_when(running, condition):
    signal_when(running, condition, signal.SIGSTOP)
    try:
        yield
    finally:
        running.process.send_signal(signal.SIGCONT)


def on_a_full_disk(world, *args):
    """No file can grow past 128 KB."""
    return world.spawn("-c", 'ulimit -f 128; exec "$@"', "bash", str(world.binary), *args, program="bash").finish()


def large(word):
    return f"{word}\n" * 100_000


def in_a_workspace(command, then="copy.apply()"):
    code = f'let copy = workspace(); copy.exec(["sh", "-c", {json.dumps(command)}]); {then}'
    return "--yes", "script", "eval", code


def turn(world, command, flags=""):
    result = world.run(shell(command), say("done"), flags=f"--yes {flags}")
    assert result.status == "ok"
    return result


def test_a_kill_during_a_snapshot_does_not_spoil_the_next(world):
    kill_when(world.start(shell("touch a"), flags="--yes"), lambda: state(world, "snapshots/*/objects/[0-9a-f]*"))
    assert texts(world.project) == OLD
    turn(world, CHANGE_ALL)
    assert world.cli(*REWIND).events[0]["left_out"] == [] and texts(world.project) == OLD


def test_a_snapshot_that_does_not_fit_is_named_by_the_rewind_and_the_next_is_whole(world):
    world.write("large", large("old"))
    assert on_a_full_disk(world, "run", "--yes", plan(shell("touch a"), say("done"))).code == 0
    assert world.cli(*REWIND).events[0]["left_out"] == [str(world.project)] and world.exists("a")
    turn(world, f"{CHANGE_ALL} large")
    world.cli(*REWIND)
    assert texts(world.project) == OLD and world.read("large") == large("old")
    assert state(world, "**/.rhagent-*") == []


def test_a_second_process_takes_its_snapshot_while_the_first_is_in_the_middle_of_one(world):
    first = world.start(shell("true >first"), say("done"), flags="--yes")
    with stopped_when(first, lambda: state(world, "snapshots/*/objects/[0-9a-f]*")):
        second = turn(world, CHANGE_ALL).final["conversation"]
        world.cli("script", "eval", f'agent("main").chat(#{{ resume: "{second}" }}).rewind(1); ()')
        assert texts(world.project) == OLD
    assert first.finish().status == "ok" and world.exists("first") and texts(world.project) == OLD


def test_a_killed_rewind_tears_no_file_and_the_next_finishes_it(world):
    turn(world, CHANGE_ALL)
    kill_when(world.spawn(*REWIND), lambda: world.read(NAMES[0]) == OLD[NAMES[0]])
    assert all(text in (OLD[name], NEW[name]) for name, text in texts(world.project).items())
    world.cli(*REWIND)
    assert texts(world.project) == OLD
    assert world.cli("script", "eval", f"{CHAT}.prompts").stdout == "[]\n"


def test_a_rewind_names_the_file_that_does_not_fit_and_leaves_it_whole(world):
    world.write("large", large("old"))
    turn(world, f"{CHANGE_ALL} large")
    assert on_a_full_disk(world, *REWIND).events[0]["left_out"] == [f"{world.project}/large"]
    assert world.read("large") == large("new") and list(world.project.rglob(".rhagent-*")) == []
    assert world.cli("script", "eval", f"{CHAT}.redo(); ()").code == 0 and texts(world.project) == NEW
    world.cli(*REWIND)
    assert texts(world.project) == OLD and world.read("large") == large("old")


def test_two_rewinds_at_once_take_back_no_more_than_they_say(world):
    turn(world, "touch earlier")
    turn(world, CHANGE_ALL, "--continue")
    first = world.spawn(*REWIND)
    with stopped_when(first, lambda: world.read(NAMES[0]) == OLD[NAMES[0]]):
        second = world.cli(*REWIND)
    assert first.finish().code == 0 and texts(world.project) == OLD
    assert world.exists("earlier") == (second.code != 0)


def test_under_a_journal_a_killed_apply_is_finished_and_keeps_what_the_user_saved(world):
    save = 'once("save", || exec(["sh", "-c", "sed -i s/end/saved/ src/*"]));'
    script = world.write("../flow.rhai", in_a_workspace(CHANGE_ALL, f"{save} copy.apply();")[-1])
    command = "--yes", "script", "run", "--journal", "../journal", str(script)
    kill_when(world.spawn(*command), lambda: "new" in world.read(NAMES[0]))
    assert all(text.replace("saved", "end") in (OLD[name], NEW[name]) for name, text in texts(world.project).items())
    assert world.cli(*command).code == 0
    assert texts(world.project) == {name: text.replace("end", "saved") for name, text in NEW.items()}


@pytest.mark.namespaces
def test_a_killed_workspace_leaves_no_child_no_mount_and_after_the_next_no_folder(world):
    running = world.spawn(*in_a_workspace(f"{CHANGE_ALL}; bash -c 'exec -a {world.root.name} sleep 600' & wait"))

    def is_sleeping():
        return subprocess.run(["pgrep", "-f", f"^{world.root.name} 600"], capture_output=True).returncode == 0

    wait_until(is_sleeping)
    running.process.kill()
    running.process.wait(PATIENCE_SECONDS)
    wait_until(lambda: not is_sleeping())
    assert str(world.root) not in Path("/proc/self/mounts").read_text()
    assert world.cli(*in_a_workspace("true")).code == 0
    assert state(world, "workspaces/*") == [] and texts(world.project) == OLD


@pytest.mark.namespaces
def test_an_apply_that_fills_the_disk_changes_nothing_and_works_once_there_is_room(world):
    command = f"{CHANGE_ALL}; rm gone; touch added; yes | head -c 2000000 >tail"
    look = 'print(to_json([exec(["diff", "-r", ".", "../before"]).code, `${error}`]));'
    room = 'exec(["mount", "-o", "remount,size=8m", "."]);'
    keep = 'exec(["cp", "-r", ".", "../after"]);'
    world.write("gone", "kept\n")
    subprocess.run(["cp", "-r", world.project, world.root / "before"], check=True)
    small = 'mount -t tmpfs -o size=2m none "$PWD" && cd "$PWD" && cp -r ../before/. . && exec "$@"'
    args = in_a_workspace(command, f"try {{ copy.apply(); }} catch (error) {{ {look} }} {room} copy.apply(); {keep} ()")
    result = world.spawn("-Urm", "bash", "-c", small, "bash", str(world.binary), *args, program="unshare").finish()
    assert result.events == [[0, "nothing was applied: cannot write tail"]]
    assert texts(world.root / "after") == NEW and world.exists("../after/tail") and not world.exists("../after/gone")


def test_two_processes_that_apply_to_the_same_files_at_once_keep_both_changes(world):
    meet = 'exec(["touch", "../{}"]); while !exists("../{}") {{ sleep(0.001); }} copy.apply()'
    first = world.spawn(*in_a_workspace(CHANGE_ALL, meet.format("one", "two")))
    second = world.spawn(*in_a_workspace("sed -i s/end/END/ src/*", meet.format("two", "one")))
    assert first.finish().code == second.finish().code == 0
    assert texts(world.project) == {name: text.replace("end", "END") for name, text in NEW.items()}
    assert state(world, "workspaces/*") == []


def package(world, files, name="kit"):
    """The command that installs a package of these files."""
    for path, text in (files | {"extension.rhai": "fn on_end(run) {}"}).items():
        put(world.root / name / path, text)
    return "extension", "install", "--yes", str(world.root / name)


def is_staging(world):
    return any(name.startswith(".") for name in os.listdir(world.home / "extensions"))


def test_a_killed_install_leaves_all_of_the_package_or_none_and_the_next_succeeds(world):
    install, kit = package(world, NEW), world.home / "extensions/kit"
    kit.parent.mkdir()
    kill_when(world.spawn(*install), lambda: is_staging(world))
    assert not kit.exists() or texts(kit) == NEW
    assert world.run().status == "ok"
    assert world.cli(*install).code == 0 and texts(kit) == NEW


def test_the_checkout_of_a_killed_install_is_cleared_by_a_later_one(world):
    temporary = world.root / "temporary"
    temporary.mkdir()
    put(world.root / "bin/git", '#!/bin/sh\n[ "$5" = init ] && touch fetched && kill -9 $PPID\n').chmod(0o755)
    install, path = ("extension", "install", "--yes", (world.root / "missing").as_uri()), world.env["PATH"]
    world.env |= {"TMPDIR": str(temporary), "PATH": f"{world.root / 'bin'}:{path}"}
    assert world.cli(*install).code == -signal.SIGKILL
    [left] = temporary.glob("*/fetched")
    os.utime(left.parent, (0, 0))
    world.env["PATH"] = path
    wait_until(lambda: world.cli(*install).code != 0 and not left.exists())


def test_an_update_that_does_not_fit_keeps_the_old_package_and_leaves_nothing(world):
    world.cli(*package(world, OLD))
    package(world, NEW | {"large": large("new")})
    assert on_a_full_disk(world, "extension", "update", "--yes").code == 1
    assert os.listdir(world.home / "extensions") == ["kit"] and texts(world.home / "extensions/kit") == OLD


@pytest.mark.parametrize("name", ["kit", "other"])
def test_a_second_install_waits_for_one_that_is_under_way(world, name):
    (world.home / "extensions").mkdir()
    install = package(world, NEW)
    first = world.spawn(*install)
    with stopped_when(first, lambda: is_staging(world)):
        second = world.spawn(*(install if name == "kit" else package(world, NEW, name)))
        second.process.stderr.readline()
    assert first.finish().code == second.finish().code == 0
    assert (
        set(os.listdir(world.home / "extensions")) == {"kit", name} and texts(world.home / "extensions" / name) == NEW
    )


def test_an_update_that_was_killed_between_its_two_renames_is_taken_back_by_the_next(world):
    world.cli(*package(world, OLD))
    old = put(world.home / "extensions/.rhagent-abc123/old/x", "").parent
    (old / "x").unlink()
    (world.home / "extensions/kit").rename(old / "kit")
    assert "up to date" in world.cli("extension", "update", "--yes").stdout
    assert os.listdir(world.home / "extensions") == ["kit"] and texts(world.home / "extensions/kit") == OLD


def test_a_killed_apply_is_all_or_nothing_once_the_next_has_begun(world):
    kill_when(world.spawn(*in_a_workspace(CHANGE_ALL)), lambda: "new" in world.read(NAMES[0]))
    assert world.cli(*in_a_workspace("true")).code == 0
    assert texts(world.project) in (OLD, NEW) and list(world.project.rglob(".rhagent-*")) == []


def test_an_apply_that_cannot_write_removes_nothing(world):
    world.write("a", large("old"))
    world.write("b", large("old"))
    limit = 'exec(["sh", "-c", "prlimit --pid $PPID --fsize=131072"]); copy.apply()'
    assert "nothing was applied" in world.cli(*in_a_workspace("rm a; cp b c", limit)).stderr and world.exists("a")


def test_the_stored_sample_of_an_unfinished_apply_is_taken_back_but_for_what_was_saved_since(world):
    for name in "abc":
        world.write(name, "old\n")
    turn(world, "true >d")
    [store] = state(world, "snapshots/*")
    sample = (REPOSITORY / "tests/formats/unfinished-write-1.json").read_text()
    put(store / "writing.json", sample.replace("/project", str(world.project)))
    world.write("a", "new\n")
    world.write("b", "saved since\n")
    assert world.cli(*in_a_workspace("true")).code == 0
    assert [world.read(name) for name in "abc"] == ["old\n", "saved since\n", "old\n"]
