"""Any turn can be taken back, whatever changed the files, and nobody else's work goes with it."""

import json
import os
import random
import shutil
import time

import pytest

from harness import call, plan, read, say, shell, wait_until
from harness.terminal import DOWN, ENTER
from harness.users import state_of

KEY = "sk-test-0123456789"


def turn(world, *steps, first=False):
    result = world.run(*steps, say("done"), flags="--yes" if first else "--yes --continue")
    assert result.status == "ok"
    return result


def on_chat(world, code):
    """What a method of the saved conversation gives, with paths from the project's top."""
    result = world.cli("script", "eval", f'let chat = agent("main").chat(#{{ resume: true }}); to_json(chat.{code})')
    assert result.code == 0, result.stderr
    return json.loads(result.stdout.replace(f"{world.project}/", ""))


def write(path, content):
    return call("write_file", path=path, content=content)


def files(world):
    def facts(path):
        return path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path: facts(path) for path in world.project.rglob("*") if ".git" not in path.parts}


def kept(world):
    return [path for path in (world.user / ".local/state/rhagent/snapshots").rglob("*") if path.is_file()]


@pytest.mark.parametrize("in_git", [True, False])
def test_a_rewind_takes_back_every_kind_of_change_and_can_be_taken_back(world, in_git):
    for name in ["edited", "gone", "tool", "dir/a", "dir/sub/b", "to_dir", "to_link", "to_file/c", "mode"]:
        world.write(name, f"{name}\r\n")
    world.write("binary", b"\0\xff")
    (world.project / "empty").mkdir()
    if not in_git:
        shutil.rmtree(world.project / ".git")
    before = files(world)
    command = """echo more >>edited; rm gone; mv dir moved; chmod +x mode; printf '\\0' >>binary; touch empty/x $'\\xff'
        rm -r to_dir to_link to_file; mkdir -p to_dir/new; touch to_dir/new/x to_file; ln -s edited to_link"""
    turn(world, write("made/deep/new", "x"), shell(command), write("tool", "y"), shell("echo z >>tool"), first=True)
    after = files(world)
    done = on_chat(world, "rewind(1)")
    assert files(world) == before and done["clashes"] == done["left_out"] == [] and "gone" in done["files"]
    assert on_chat(world, "messages") == []
    on_chat(world, "redo()")
    assert files(world) == after and len(on_chat(world, "prompts")) == 1
    on_chat(world, "rewind(1)")
    assert files(world) == before


def test_what_the_user_changed_or_made_since_stays(world):
    world.write("a", "old\n")
    turn(world, shell("echo new >a; mkdir d; touch d/b c"), first=True)
    world.write("a", "mine\n")
    world.write("d/mine", "mine\n")
    done = on_chat(world, "rewind(1)")
    assert (done["files"], done["clashes"]) == (["c", "d/b"], ["a"])
    assert world.read("a") == world.read("d/mine") == "mine\n"


def test_what_the_user_saves_while_the_model_thinks_stays(world):
    world.write("theirs", "old\n")
    pause = 'exec(["touch", "../waits"]); while !exists("../go") { sleep(0.05); }'
    world.extension("pause", "fn on_step(step) { if step.number == 2 { " + pause + " } }")
    running = world.start(shell("touch a"), shell("touch b"), say("done"), flags="--yes")
    wait_until(lambda: world.exists("../waits"))
    time.sleep(0.05)
    world.write("theirs", "saved\n")
    world.write("new", "saved\n")
    time.sleep(0.05)
    world.write("../go", "")
    running.finish()
    assert on_chat(world, "rewind(1)")["files"] == ["a", "b"]
    assert world.read("theirs") == world.read("new") == "saved\n"


def test_a_save_between_two_turns_is_as_far_back_as_a_file_goes(world):
    turn(world, write("a", "first\n"), first=True)
    world.write("a", "mine\n")
    turn(world, shell("echo second >>a"))
    assert on_chat(world, "rewind(2)")["clashes"] == ["a"] and world.read("a") == "mine\n"


def test_files_and_conversation_can_go_back_apart(world):
    for number in range(3):
        turn(world, shell(f"echo {number} >>log"), first=number == 0)
    on_chat(world, 'rewind(1, "conversation")')
    assert world.read("log") == "0\n1\n2\n" and len(on_chat(world, "prompts")) == 2
    on_chat(world, 'rewind(1, "files")')
    assert world.read("log") == "0\n" and len(on_chat(world, "prompts")) == 2
    assert on_chat(world, "diff()") == "--- /dev/null\n+++ log\n@@ -0,0 +1 @@\n+0\n"
    on_chat(world, "rewind(2)")
    assert not world.exists("log")


def test_the_repository_is_never_touched_and_nothing_of_it_is_run(world):
    world.write("a", "staged\n")
    world.git("add", "a")
    world.write(".gitattributes", "* filter=trap\n")
    for key in ["filter.trap.clean", "filter.trap.smudge", "core.fsmonitor"]:
        world.git("config", key, f"touch {world.root}/ran")
    before = state_of(world.project / ".git")
    turn(world, shell("echo changed >a"), first=True)
    on_chat(world, "rewind(1)")
    assert world.read("a") == "staged\n" and state_of(world.project / ".git") == before and not world.exists("../ran")


def test_large_and_ignored_files_come_back_and_no_key_is_kept(world):
    world.write(".gitignore", "*.csv\nout/\n")
    world.write("data.csv", "only copy\n")
    world.write("large", b"x" * (11 << 20))
    world.write("notes", f"the key is {KEY}\n")
    world.env["OPENAI_API_KEY"] = KEY
    time.sleep(0.05)
    turn(world, shell("mv data.csv data; echo x >>large; echo x >>notes; mkdir out; touch out/a"), first=True)
    assert on_chat(world, "rewind(1)")["left_out"] == [] and world.read("notes").endswith(f"{KEY}\n")
    assert world.read("data.csv") == "only copy\n" and (world.project / "large").stat().st_size == 11 << 20
    assert not any(KEY.encode() in path.read_bytes() for path in kept(world))


def test_a_change_of_the_ignore_rules_removes_nothing(world):
    world.write(".gitignore", "data\n")
    world.write("data/a", "a")
    world.write("src/b", "b")
    time.sleep(0.05)
    before = files(world)
    turn(world, shell("echo src >.gitignore; echo more >>src/b"), first=True)
    on_chat(world, "rewind(1)")
    assert files(world) == before


def test_a_rewind_writes_through_no_link(world):
    world.write("d/a", "old")
    turn(world, shell("rm d/a"), first=True)
    (world.project / "d").rmdir()
    (world.project / "d").symlink_to(world.user)
    assert on_chat(world, "rewind(1)")["clashes"] == ["d/a"] and not (world.user / "a").exists()


def test_what_a_hook_does_after_an_edit_is_part_of_it(world):
    world.extension("format", 'fn on_result(request, output) { exec(["sh", "-c", "echo formatted >>a"]); return; }')
    turn(world, write("a", "x\n"), first=True)
    assert on_chat(world, "rewind(1)")["files"] == ["a"]


def test_a_subagents_commands_are_taken_back_too(world):
    turn(world, call("run_agent", agent="general", task=plan(shell("touch a"), say("made"))), first=True)
    assert on_chat(world, "fork().rewind(1)")["files"] == ["a"]


@pytest.mark.parametrize("mode", ["normal", "sandbox"])
def test_a_turn_that_only_reads_takes_no_snapshot(world, mode):
    world.write("a", "x")
    assert world.run(read("a"), shell("ls | wc -l"), shell("git status"), flags=f"--mode {mode}").status == "ok"
    assert kept(world) == []


def test_many_edits_of_a_large_file_keep_two_copies(world):
    world.write("big", "".join(f"line {n} {'x' * 90}\n" for n in range(10_000)))
    edits = [call("edit_file", path="big", old_string=f"line {n} ", new_string=f"LINE {n} ") for n in range(20)]
    turn(world, *edits, first=True)
    stored = sum(path.stat().st_size for path in (world.user / ".local/state").rglob("*") if path.is_file())
    assert stored < 2.2 * (world.project / "big").stat().st_size


def test_a_project_past_the_limit_says_so_and_edits_still_go_back(world):
    world.configure(limits={"snapshot_megabytes": 1})
    world.write("large", b"x" * (2 << 20))
    turn(world, write("a", "x"), shell("touch b"), first=True)
    done = on_chat(world, "rewind(1)")
    assert done["files"] == ["a"] and done["left_out"] == [str(world.project)]


def test_old_versions_are_cleared_with_age(world):
    world.write("a", "old\n")
    turn(world, shell("echo new >a"), first=True)
    for path in kept(world):
        os.utime(path, (0, time.time() - 31 * 86400))
    turn(world, write("b", "x"))
    assert not any(path.read_bytes() == b"old\n" for path in kept(world))
    assert on_chat(world, "rewind(2)")["left_out"] == ["a"] and world.read("a") == "new\n"


def test_with_no_snapshots_an_edit_is_stored_once_and_can_be_undone_and_redone(world):
    world.configure(limits={"snapshot_megabytes": 0})
    world.write("a", "the old text")
    turn(world, write("a", "x"), shell("touch b"), first=True)
    [file] = (world.user / ".local/state").rglob("conversations/*/*.jsonl")
    assert '{"edit"' not in file.read_text() and [it.read_bytes() for it in kept(world)].count(b"the old text") == 1
    assert on_chat(world, "undo()")["files"] == ["a"] and world.read("a") == "the old text" and world.exists("b")
    assert on_chat(world, "redo()")["files"] == ["a"] and world.read("a") == "x"


@pytest.mark.parametrize("seed", range(4))
def test_no_run_of_turns_saves_and_rewinds_loses_what_the_user_saved(world, seed):
    dice, saved, turns = random.Random(seed), {}, 0
    turn(world, first=True)
    for step in range(14):
        name, action = dice.choice("abc"), dice.choice(["save", "save", "edit", "command", "command", "rewind"])
        if action == "save":
            world.write(name, (world.read(name) if world.exists(name) else "") + f"user {step}\n")
            saved.setdefault(name, []).append(f"user {step}\n")
        elif action == "rewind" and turns:
            count, what = dice.randint(1, turns), dice.choice(["both", "files", "conversation"])
            on_chat(world, f'rewind({count}, "{what}")')
            if dice.random() < 0.3:
                on_chat(world, "redo()")
            elif what != "files":
                turns -= count
        else:
            longer = write(name, (world.read(name) if world.exists(name) else "") + f"tool {step}\n")
            turn(world, *([read(name), longer] if action == "edit" else [shell(f"echo command {step} >>{name}")]))
            turns += 1
        assert all(line in world.read(name) for name, lines in saved.items() for line in lines), step


def undo_all(terminal):
    """Outside the sandbox, it cannot be known who wrote a file, so the user is asked."""
    terminal.submit("/undo")
    terminal.expect("Is any of it your own work?")
    terminal.expect("enter to ")
    terminal.press(ENTER)
    terminal.expect("Took back")
    return terminal.ready().text


def test_what_the_user_says_is_theirs_stays(world, repl):
    terminal = repl("--yes")
    terminal.turn(shell("touch agents mine"))
    terminal.submit("/undo")
    for question, keys in [("Choose one by one", "3"), ("agents?", "y"), ("mine?", "n")]:
        terminal.expect(question)
        terminal.expect("enter to ")
        terminal.press(keys + ENTER)
    terminal.expect("Took back")
    assert world.exists("mine") and not world.exists("agents")


def test_the_repl_shows_a_diff_undoes_and_redoes(world, repl):
    world.write("a.txt", "old\n")
    terminal = repl("--yes")
    terminal.turn(shell("echo new >a.txt; touch b.txt"), say("done"))
    assert "1 - old\n     1 + new" in terminal.enter("/diff")
    world.write("b.txt", "mine\n")
    screen = undo_all(terminal)
    assert "restored a.txt" in screen and "b.txt was changed by someone else" in screen
    terminal.press("\x15")
    assert "Redone" in terminal.enter("/redo") and world.read("a.txt") == "new\n"


def test_the_repl_offers_the_turns_and_tells_the_model_of_files_put_back(world, repl):
    terminal = repl("--yes")
    terminal.turn(shell("touch a"), say("one"))
    terminal.turn(shell("touch b"), say("two"))
    terminal.submit("/rewind")
    terminal.expect("before which message")
    terminal.expect("enter to ")
    terminal.press(DOWN + ENTER)
    terminal.expect("Only the files")
    terminal.press(DOWN + ENTER)
    terminal.expect("Is any of it your own work?")
    terminal.press(ENTER)
    terminal.expect("the changes of the last 2 turns")
    terminal.ready().turn(say("three"))
    assert not world.exists("a") and "removed a, removed b" in world.model.requests[-1].texts("user")[-1]


def test_an_edit_of_an_ignored_file_that_a_command_rewrote_goes_back_to_the_start(world):
    world.write(".gitignore", "local\n")
    world.write("local", "one\n")
    turn(world, shell("sed -i s/one/two/ local"), write("local", "three\n"), first=True)
    on_chat(world, "rewind(1)")
    assert world.read("local") == "one\n"


@pytest.mark.parametrize(
    "command",
    ["rm -r src && mv v2 src", "mv src old && mv v2 src", "chmod 755 v2; echo more >>inner/lib/x", "rm -r v2"],
)
def test_folders_come_back_as_they_were(world, command):
    for name in ["src/x", "v2/x", "inner/lib/x"]:
        world.write(name, name)
    world.write(".gitignore", "lib/\n")
    world.git("init", "--quiet", "inner")
    (world.project / "v2").chmod(0o700)
    time.sleep(0.05)
    before = files(world)
    turn(world, shell(command), first=True)
    on_chat(world, "rewind(1)")
    assert files(world) == before


@pytest.mark.parametrize("command", ["ln -f b a", "mv local a"])
def test_a_file_that_was_put_in_anothers_place_goes_back(world, command):
    world.write(".gitignore", "local\n")
    for name in ["a", "b", "local"]:
        world.write(name, name)
    time.sleep(0.05)
    turn(world, shell(command), first=True)
    assert on_chat(world, "rewind(1)")["left_out"] == []
    assert [world.read(name) for name in ["a", "b", "local"]] == ["a", "b", "local"]


@pytest.mark.namespaces
def test_a_rewind_works_while_a_sandboxed_process_runs(world, repl):
    terminal = repl("--mode", "sandbox")
    typed = call("send_input", process_id="p1", text="touch a; echo made\n")
    terminal.turn(call("start_process", command="bash"), typed, shell("until [ -e a ]; do sleep 0.05; done"))
    assert "removed a" in terminal.enter("/undo")
    terminal.press("\x15")
    terminal.turn(shell("touch b"), call("stop_process", process_id="p1"))
    terminal.enter("/undo")
    assert os.listdir(world.project) == [".git"]


def test_redo_typed_straight_after_the_message_that_undo_gave_back_is_a_command(world, repl):
    terminal = repl("--yes")
    terminal.turn(shell("touch made"))
    undo_all(terminal)
    terminal.submit("/redo")
    terminal.expect("Redone")
    assert world.exists("made")


def rewind(world, turns):
    return world.cli("script", "eval", f'to_json(agent("main").chat(#{{ resume: true }}).rewind({turns}))').events[0]


def test_a_rewind_brings_back_a_save_that_a_later_turn_removed(world):
    world.run(shell("echo agent >a"), flags="--yes")
    world.write("a", "mine\n")
    world.run(shell("rm a"), flags="--yes --continue")
    assert rewind(world, 2)["clashes"] == [str(world.project / "a")] and world.read("a") == "mine\n"


def test_a_rewind_keeps_a_moved_file_whose_old_name_is_taken(world):
    world.write("a", "only copy\n")
    world.run(shell("mv a b"), flags="--yes")
    world.write("a", "another\n")
    assert len(rewind(world, 1)["clashes"]) == 2 and (world.read("a"), world.read("b")) == ("another\n", "only copy\n")


def test_a_command_does_not_claim_what_another_conversation_edits_meanwhile(world):
    waiting = plan(shell("touch hers; until [ -e his ]; do sleep 0.05; done"))
    editing = plan(call("write_file", path="his", content="his"))
    code = f"""
        let hers = agent("main").chat();
        let job = hers.send({json.dumps(waiting)});
        while !exists("hers") {{ sleep(0.02); }}
        agent("main").chat().send({json.dumps(editing)}).wait();
        job.wait();
        hers.rewind(1)
    """
    assert world.cli("script", "eval", "--yes", code).code == 0 and world.exists("his") and not world.exists("hers")


def test_a_file_that_was_moved_and_then_edited_goes_back(world):
    world.write("a", "mine\n")
    time.sleep(0.05)
    world.run(shell("mv a b"), call("write_file", path="b", content="new"), flags="--yes")
    assert rewind(world, 1)["left_out"] == [] and world.read("a") == "mine\n" and not world.exists("b")
