"""Turns and workspaces that once lost something."""

import json
import os
import shutil
import time

import pytest

from harness import call, plan, say, shell, wait_until
from harness.terminal import ENTER

LARGE = b"x" * (11 << 20)


def on_chat(world, code, cwd="."):
    result = world.cli(
        "script", "eval", f'let chat = agent("main").chat(#{{ resume: true }}); to_json(chat.{code})', cwd=cwd
    )
    assert result.code == 0, result.stderr
    return json.loads(result.stdout.replace(f"{world.project}/", ""))


def turn(world, command, flags="--mode sandbox"):
    time.sleep(0.05)
    result = world.run(shell(command), flags=flags)
    assert result.status == "ok"
    return result


def test_a_folder_that_was_swapped_for_a_link_comes_back(world):
    world.write("lib/a", "a")
    turn(world, "mv lib src && ln -s src lib")
    on_chat(world, "rewind(1)")
    assert not (world.project / "lib").is_symlink() and world.read("lib/a") == "a" and not world.exists("src")


@pytest.mark.parametrize("twin", ["a", "new", "z"])
def test_a_mode_that_was_changed_through_a_new_hard_link_comes_back(world, twin):
    for name in "amz":
        world.write(name, name).chmod(0o644)
    turn(world, f"ln -f m {twin} && chmod 700 {twin}")
    assert on_chat(world, "rewind(1)")["clashes"] == [] and not world.exists("new")
    assert [(world.read(it), (world.project / it).stat().st_mode) for it in "amz"] == [(it, 0o100644) for it in "amz"]


def test_what_git_clean_removed_is_shown_and_restored(world):
    world.write(".git/info/exclude", "dev.db\n")
    world.write("dev.db", "rows\n")
    world.write("large", LARGE)
    turn(world, "git clean -fdx", "--yes")
    assert "dev.db" in on_chat(world, "diff(1)")
    on_chat(world, "rewind(1)")
    assert world.read("dev.db") == "rows\n" and (world.project / "large").read_bytes() == LARGE


def test_a_file_that_was_moved_in_from_outside_is_not_removed(world):
    world.write("../sibling/paper.pdf", "only copy")
    world.configure(permissions={"write_roots": ["../sibling"]})
    turn(world, "mv ../sibling/paper.pdf .")
    assert on_chat(world, "rewind(1)")["left_out"] == ["paper.pdf"] and world.read("paper.pdf") == "only copy"


def test_in_the_sandbox_a_save_during_a_command_stays(world):
    running = world.start(shell("touch began; until [ -e mine ]; do sleep 0.02; done"), flags="--mode sandbox")
    wait_until(lambda: world.exists("began"))
    world.write("mine", "my work")
    running.finish()
    assert on_chat(world, "rewind(1)")["files"] == ["began"] and world.read("mine") == "my work"


def test_the_first_snapshot_is_enough_when_output_passes_the_limit(world):
    world.configure(limits={"snapshot_megabytes": 1})
    world.write("notes.txt", "notes")
    turn(world, "rm notes.txt; head -c 3000000 /dev/urandom >output")
    on_chat(world, "rewind(1)")
    assert world.read("notes.txt") == "notes" and not world.exists("output")


def test_a_killed_turn_is_taken_back(world):
    world.write("a", "old")
    running = world.start(shell("echo new >a; touch b; sleep 600"), flags="--mode sandbox")
    wait_until(lambda: world.exists("b"))
    running.process.kill()
    running.finish()
    on_chat(world, "rewind(1)")
    assert world.read("a") == "old" and not world.exists("b")


def test_what_a_tool_with_no_tag_wrote_is_taken_back(world):
    world.home_file("tools/stamp.rhai", '/// Stamps.\nfn stamp() { write_text("stamp", "x") }')
    world.call("stamp")
    assert on_chat(world, "rewind(1)")["files"] == ["stamp"] and not world.exists("stamp")


def test_files_that_were_taken_back_stay_so(world):
    turn(world, "touch a")
    turn(world, "touch b", "--mode sandbox --continue")
    on_chat(world, 'rewind(2, "files")')
    on_chat(world, "rewind(1)")
    assert os.listdir(world.project) == [".git"]


def test_a_rewind_in_a_copy_of_the_project_leaves_the_original(world):
    turn(world, "touch a")
    [file] = (world.user / ".local/state/rhagent/conversations").rglob("*.jsonl")
    shutil.copytree(world.project, world.root / "copy")
    world.cli("script", "eval", f'agent("main").chat(#{{ resume: "{file}" }}).rewind(1)', cwd="../copy")
    assert world.exists("a")


def test_what_cannot_be_covered_is_asked_about_once_and_headless_is_a_warning(world, repl):
    world.configure(limits={"snapshot_megabytes": 1})
    world.write("data", os.urandom(2 << 20))
    assert "cannot be taken back" in json.dumps(turn(world, "touch a").of("notice"))
    terminal = repl("--mode", "sandbox")
    terminal.start(shell("touch b"), say("over"))
    terminal.expect("Run commands that cannot all be undone?")
    terminal.expect("enter to ")
    assert not world.exists("b")
    terminal.press("y" + ENTER)
    terminal.expect("over")
    assert "undone?" not in terminal.turn(shell("touch c")) and world.exists("c")


def test_a_subagents_ignored_file_is_not_dropped_without_a_word(world):
    world.write(".gitignore", "build/\n")
    world.home_file("agents/writer.md", "---\ndescription: Writes.\ntools: full\nworkspace: true\n---\nWrite.")
    task = plan(shell("mkdir -p build; echo found >build/report.md"), say("written"))
    assert "build/" in world.call("run_agent", agent="writer", task=task).text
    assert [it.read_text() for it in world.root.rglob("report.md")] == ["found\n"]


def test_a_workspace_outlives_a_conflict_that_nobody_caught(world):
    world.write("a", "old\n")
    code = 'let it = workspace(); it.exec(["sh", "-c", "echo theirs >a"]); write_text("a", "ours\\n"); it.apply()'
    assert world.cli("script", "eval", code).code == 1
    assert "theirs\n" in [it.read_text() for it in (world.user / ".local/state").rglob("a") if it.is_file()]


@pytest.mark.parametrize("kind", ["conversation", "snapshots"])
def test_what_is_stored_can_be_listed_and_removed(world, kind):
    world.write("a", "a")
    turn(world, "rm a")

    def listed():
        return {it["kind"] for it in world.cli("state", "list", "--json").events[0] if it["bytes"] > 0}

    assert listed() == {"conversation", "snapshots"}
    world.cli("state", "clean", "--days", "1")
    world.cli("state", "clean", "--days", "0", "--dry-run")
    assert listed() == {"conversation", "snapshots"}
    world.cli("state", "clean", "--days", "0", "--kind", kind)
    assert listed() == {"conversation", "snapshots"} - {kind}


def test_the_apply_of_best_is_a_turn(world, repl):
    world.configure(script={"check": "true"})
    terminal = repl("--mode", "sandbox")
    terminal.turn(call("write_file", path="earlier", content=""))
    terminal.submit("/best 2 " + plan(shell("echo new >made")))
    terminal.expect("enter to choose")
    terminal.press("1" + ENTER)
    wait_until(lambda: terminal.read(0.05) is None or world.exists("made"))
    assert "removed made" in terminal.enter("/undo") and world.exists("earlier")


def test_caches_stay_out_of_a_diff_and_a_redone_turn_is_not_reported_as_undone(world, repl):
    terminal = repl("--mode", "sandbox")
    terminal.turn(shell("touch a; mkdir .pytest_cache; cd .pytest_cache; echo '*' >.gitignore; touch CACHEDIR.TAG"))
    assert ".pytest_cache" not in terminal.enter("/diff")
    terminal.enter("/rewind 1 files")
    terminal.enter("/redo")
    terminal.turn(say("ok"))
    assert world.exists("a") and "put files back" not in world.model.requests[-1].texts("user")[-1]
