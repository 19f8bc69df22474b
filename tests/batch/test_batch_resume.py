"""A batch that is stopped in any way loses no finished result, and doubles none."""

import json
import random
import signal
import time

import pytest

from harness import failure, is_running, say, shell, wait_until
from harness.batch import row
from harness.snippets import bash


def test_running_again_does_only_what_is_missing(batch):
    batch.rows(row(n) for n in range(3))
    batch.run()
    batch.rows(row(n) for n in range(5))
    result = batch.run()
    assert len(batch.prompts) == 5 and len(batch.field("id")) == 5
    assert "Resuming: 3 of 5 rows done." in result.stderr


def test_a_failure_stays_until_retry_failed_replaces_it(world, batch):
    world.model.queue(failure(400))
    batch.rows([row(1), row(2)])
    batch.run("--jobs 1")
    assert batch.run().code == 1 and len(batch.prompts) == 2
    assert batch.run("--retry-failed --model test:better").code == 0
    assert batch.field("status") == {1: "ok", 2: "ok"} and len(batch.prompts) == 3


def test_twenty_kills_at_random_moments_leave_exactly_one_result_for_each_row(world, batch):
    chance = random.Random(7)
    batch.rows(row(n, say(f"{n} " * 2000) | {"delay": chance.random() / 20}) for n in range(600))
    world.model.queue(*(failure(400) if chance.random() < 0.1 else None for _ in range(200)))
    finished = set()
    for _ in range(20):
        asked = len(world.model.requests)
        running = batch.start("--jobs 4 --retry-failed")
        if chance.random() < 0.8:
            goal = asked + chance.randrange(1, 20)
            wait_until(lambda goal=goal: len(world.model.requests) >= goal)
        time.sleep(chance.random() / 20)
        running.process.kill()
        assert running.finish().code == -signal.SIGKILL
        assert not finished & {int(prompt.split()[1]) for prompt in batch.prompts[asked:]}
        now = {name for name, status in batch.field("status").items() if status == "ok"}
        assert now >= finished
        finished = now
    batch.run("--jobs 50")
    assert batch.run("--retry-failed").code == 0
    assert batch.field("text") == {n: f"{n} " * 2000 for n in range(600)}


@pytest.mark.parametrize(("kept", "after"), [(1, b""), (30, b""), (-2, b""), (0, b"\0" * 99), (3, b"\0" * 99)])
def test_a_torn_last_line_is_done_again(world, batch, kept, after):
    batch.rows([row(1), row(2)])
    batch.run("--jobs 1")
    first, second = world.read("out.jsonl").encode().splitlines(keepends=True)
    world.write("out.jsonl", first + second[:kept] + after)
    assert batch.run().code == 0
    assert world.read("out.jsonl").encode() == first + second and len(batch.prompts) == 3


def test_a_whole_last_line_with_no_line_end_is_kept(world, batch):
    batch.rows([row(1)])
    batch.run()
    world.write("out.jsonl", world.read("out.jsonl").rstrip())
    batch.rows([row(1), row(2)])
    batch.run()
    assert list(batch.field("id")) == [1, 2] and len(batch.prompts) == 2


@pytest.mark.parametrize("is_told", [True, False], ids=["the write fails", "the kernel kills it"])
def test_a_full_disk_stops_the_batch_and_it_resumes_once_there_is_room(world, batch, is_told):
    batch.rows(row(n, say("x" * 300)) for n in range(60))
    trap = "trap '' XFSZ;" if is_told else ""
    result = bash(world, f"{trap} ulimit -c 0 -f 4; exec rhagent batch rows.jsonl --out out.jsonl --jobs 2")
    kept = batch.lines
    assert result.code != 0 and 0 < len(kept) <= len(batch.prompts) < 20
    if is_told:
        assert "cannot write a result" in result.stderr and world.read("out.jsonl").endswith("\n")
    assert batch.run().code == 0
    assert batch.lines[: len(kept)] == kept and len(batch.field("id")) == 60


@pytest.mark.parametrize("change", ["--prompt 'B $id'", "--prompt 'A $id' -a explore", "-p 'A $id' --schema any.json"])
def test_a_changed_task_is_refused(world, batch, change):
    world.write("any.json", "{}")
    batch.rows([{"id": 1}])
    batch.run("--prompt 'A $id'")
    before, result = world.read("out.jsonl"), batch.run(change)
    assert result.code == 2 and "a different prompt" in result.stderr
    assert world.read("out.jsonl") == before and len(batch.prompts) == 1


def test_a_changed_script_is_refused(world, batch):
    batch.rows([{"id": 1}])
    for version, code in [(1, 0), (2, 2)]:
        world.write("task.rhai", f"fn main(row) {{ {version} }}")
        assert batch.run("--script task.rhai").code == code


def test_a_changed_row_is_refused_but_a_change_that_no_prompt_shows_is_not(batch):
    batch.rows([{"id": 1, "prompt": "a"}])
    batch.run()
    batch.rows([{"id": 1, "prompt": "a", "remark": "seen"}])
    assert batch.run().code == 0
    batch.rows([{"id": 1, "prompt": "b"}])
    result = batch.run()
    assert result.code == 2 and "out.jsonl:1: the prompt of row `1` has changed" in result.stderr


def test_results_of_another_input_are_refused(batch):
    batch.rows([row(1)])
    batch.run()
    batch.rows([row(2)])
    assert "no row of this input" in batch.run().stderr and len(batch.prompts) == 1


@pytest.mark.parametrize("content", ["my notes", json.dumps({"id": 1}) + "\n"])
def test_somebody_elses_file_is_left_as_it_is(world, batch, content):
    batch.rows([row(1)])
    world.write("out.jsonl", content)
    assert batch.run().code == 2 and world.read("out.jsonl") == content


@pytest.mark.parametrize("has_rewritten", [False, True])
def test_a_second_batch_on_the_same_output_is_refused(world, batch, has_rewritten):
    batch.rows([row(1, {"delay": 600})])
    if has_rewritten:
        world.model.queue(failure(400))
        batch.run()
    batch.start("--retry-failed")
    wait_until(lambda: len(world.model.requests) > has_rewritten)
    result = batch.run()
    assert result.code == 2 and "another batch is writing" in result.stderr


def held(n):
    """A row that runs until the test writes the file `go`."""
    return row(n, shell(f"echo $$ > new{n}; mv new{n} pid{n}; until [ -e go ]; do sleep 0.05; done"))


def start_two_held_rows(world, batch, task):
    world.write("ask.rhai", 'fn main(row) { agent("main").run(row.prompt) }')
    batch.rows(held(n) for n in range(4))
    running = batch.start(f"--jobs 2 --yes {task}")
    wait_until(lambda: world.exists("pid0") and world.exists("pid1"))
    return running


def press_ctrl_c(running):
    running.process.send_signal(signal.SIGINT)
    assert b"Press Ctrl-C again" in running.process.stderr.readline()


@pytest.mark.parametrize("task", ["", "--script ask.rhai"])
def test_the_first_ctrl_c_lets_running_rows_finish(world, batch, task):
    running = start_two_held_rows(world, batch, task)
    press_ctrl_c(running)
    world.write("go", "")
    result = running.finish()
    assert result.code == 130 and "2 not run" in result.stderr
    assert batch.field("status") == {0: "ok", 1: "ok"}


@pytest.mark.parametrize("task", ["", "--script ask.rhai"])
def test_the_second_ctrl_c_stops_them_and_they_are_done_next_time(world, batch, task):
    running = start_two_held_rows(world, batch, task)
    press_ctrl_c(running)
    assert running.interrupt().code == 130
    assert batch.lines == [] and not is_running(int(world.read("pid0")))
    world.write("go", "")
    assert batch.run(f"--yes {task}").code == 0 and len(batch.field("id")) == 4


def test_sigterm_stops_at_once_as_a_scheduler_expects(world, batch):
    running = start_two_held_rows(world, batch, "")
    running.process.terminate()
    result = running.finish()
    assert result.code == 143 and "4 not run" in result.stderr and "Ctrl-C" not in result.stderr
    assert batch.lines == []


def test_an_edited_agent_is_refused(world, batch):
    world.home_file("agents/clerk.md", "---\ndescription: A.\n---\nBe brief.")
    batch.rows([row(1)])
    batch.run("--agent clerk")
    world.home_file("agents/clerk.md", "---\ndescription: A.\n---\nBe thorough.")
    assert "different prompt, script, schema or agent" in batch.run("--agent clerk").stderr


def test_results_that_are_replaced_meanwhile_stop_the_batch(world, batch):
    batch.rows([row(1), row(2, shell("sed -i.old s/done/DONE/ out.jsonl && rm out.jsonl.old")), row(3)])
    result = batch.run("--jobs 1 --yes")
    assert result.code == 1 and "replaced while the batch ran" in result.stderr and list(batch.field("id")) == [1]
