"""Workflow scripts: arguments, exit codes, jobs, and the gate."""

import json

import pytest

from harness import call, failure, is_running, plan, say, shell, wait_until
from harness.snippets import bash

NEVER = json.dumps(plan({"delay": 600}))
HOLD = "echo $$ > new; mv new pid; exec sleep 600"


def task(*steps):
    """A plan as a Rhai string."""
    return json.dumps(plan(*steps))


def flow(world, code, *args, stdin=None):
    world.write("flow.rhai", code)
    return world.cli("script", "run", "flow.rhai", *args, stdin=stdin)


def test_a_script_gets_its_arguments_and_stdin(world):
    result = flow(world, "print(args().to_json()); print(stdin());", "a b", "--yes", "語", stdin="piped")
    assert result.stdout == '["a b","--yes","語"]\npiped\n'


def test_our_flags_end_at_the_first_argument_or_at_two_dashes(world):
    code = 'agent("main").run("Go"); print(args().to_json());'
    assert flow(world, code, "--model", "test:other", "x").stdout == '["x"]\n'
    assert flow(world, code, "--", "--model", "x").stdout == '["--model","x"]\n'
    assert [request.body["model"] for request in world.model.requests] == ["other", "scripted"]


@pytest.mark.parametrize("name", ["flow.rhai", "flow"])
def test_a_shebang_line_makes_it_a_program(world, name):
    world.write(name, '#!/usr/bin/env rhagent\nprint(args()[0] + stdin());\nthrow "here";').chmod(0o755)
    result = bash(world, f"printf b | ./{name} run")
    assert result.stdout == "runb\n" and f"{name}:3: here" in result.stderr


def test_a_script_saved_on_windows_runs(world):
    assert flow(world, '\ufeff#!/usr/bin/env rhagent\r\nprint("a");\r\n').stdout == "a\n"


def test_print_is_the_output_and_log_is_apart_from_it(world):
    result = flow(world, 'print("out"); log("aside"); agent("main").run("Go"); "last value"')
    assert (result.stdout, result.stderr) == ("out\n", "aside\n")


@pytest.mark.parametrize(
    ("code", "exit_code"),
    [
        ("", 0),
        ("exit(); throw 1;", 0),
        ("fn deep() { try { exit(42); } catch {} } deep(); print(1);", 42),
        ('import "std/flow" as flow; flow::retry(3, || exit(5)); print(1);', 5),
        ('throw "no";', 1),
        ("let = ;", 1),
        ("exit(256);", 1),
        ('tool("write_file").run(#{ path: "a", content: "" });', 4),
    ],
)
def test_exit_codes(world, code, exit_code):
    result = flow(world, code)
    assert (result.code, result.stdout) == (exit_code, "")


def test_a_missing_script_is_bad_usage(world):
    result = world.cli("absent.rhai")
    assert result.code == 2 and "absent.rhai" in result.stderr and not world.model.requests


def test_jobs_run_side_by_side_and_wait_all_keeps_their_order(world):
    waits = task(shell("until [ -e go ]; do sleep 0.05; done"), say("first"))
    frees = task(shell("touch go"), say("second"))
    code = f'for it in wait_all([{waits}, {frees}].map(|task| agent("main").start(task))) {{ print(it.text); }}'
    assert flow(world, code, "--yes").stdout == "first\nsecond\n"


def test_as_finished_gives_each_result_as_it_comes(world):
    code = f"""
        let jobs = [agent("main").start({NEVER}), agent("main").start({task(say("quick"))})];
        for it in as_finished(jobs) {{ print(`${{it.index}} ${{it.status}}`); jobs[0].cancel(); }}"""
    assert flow(world, code).stdout == "1 ok\n0 interrupted\n"


def test_one_failure_loses_no_other_result(world):
    world.model.queue(failure(400, "unsuitable"))
    code = """
        let jobs = [agent("main").start("a"), agent("main").start("b"), tool("read_file").start(#{ path: "absent" })];
        print(wait_all(jobs).map(|it| it.error ?? it.text).to_json());"""
    *runs, read = json.loads(flow(world, code).stdout)
    assert "done" in runs and "unsuitable" in "".join(runs) and "no such file" in read


def test_a_run_times_out(world):
    code = f'let it = agent("main").run({NEVER}, #{{ timeout_seconds: 0.1 }}); print([it.status, it.error]);'
    assert flow(world, code).stdout == '["limit", "it timed out"]\n'


def test_wait_all_stops_what_is_late_and_keeps_what_is_not(world):
    code = f"""
        let jobs = [agent("main").start("quick"), agent("main").start({NEVER})];
        jobs[0].wait();
        print(wait_all(jobs, 0.1).map(|it| it.status));"""
    assert flow(world, code).stdout == '["ok", "limit"]\n'


@pytest.mark.parametrize("ending", ["job.cancel(); print(job.status);", 'print("interrupted");'])
def test_cancelling_a_job_or_ending_the_script_ends_its_command(world, ending):
    code = f'let job = agent("main").start({task(shell(HOLD))}); while !exists("pid") {{ sleep(0.02); }} {ending}'
    assert flow(world, code, "--yes").stdout == "interrupted\n"
    assert not is_running(int(world.read("pid")))


@pytest.mark.parametrize(
    "waiting",
    [
        "loop {}",
        "loop { try { sleep(600); } catch {} }",
        "job.wait();",
        'exec(["sleep", "600"]);',
        'import "std/flow" as flow; flow::retry(99, || job.wait());',
    ],
)
def test_ctrl_c_ends_the_script_and_its_jobs(world, waiting):
    world.write("flow.rhai", f'let job = agent("main").start({task(shell(HOLD))}); {waiting} print("went on");')
    running = world.spawn("--yes", "flow.rhai")
    wait_until(lambda: world.exists("pid"))
    result = running.interrupt()
    assert (result.code, result.stdout) == (130, "") and not is_running(int(world.read("pid")))


@pytest.mark.parametrize(
    "writing",
    [
        'try { tool("write_file").run(#{ path: "a", content: "" }); } catch {}',
        'tool("write_file").start(#{ path: "a", content: "" }).wait();',
        f'agent("main").run({task(call("write_file", path="a", content=""))});',
        f'agent("general").chat().send({task(call("write_file", path="a", content=""))}).wait();',
    ],
)
def test_every_tool_call_passes_the_gate(world, writing):
    assert flow(world, writing).code == 0 and not world.exists("a")
    policy = world.home_file("scripts/policy.rhai", 'fn on_tool(request) { deny("no") }')
    assert flow(world, writing, "--yes").code == 0 and not world.exists("a")
    policy.unlink()
    assert flow(world, writing, "--yes").code == 0 and world.exists("a")


def test_parallel_holds_its_limit_against_a_real_server(world):
    code = f"""
        import "std/flow" as flow;
        flow::parallel(0..9, 3, |n| agent("main").start({task({"delay": 0.3})}));"""
    flow(world, code)
    requests = world.model.requests
    assert len(requests) == 9
    assert max(sum(it.received <= at.received < it.answered for it in requests) for at in requests) == 3


def test_a_mistyped_option_is_named(world):
    result = flow(world, 'agent("main").run("Go", #{ max_step: 1 });')
    assert result.code == 1 and "flow.rhai:1" in result.stderr and "`max_steps`" in result.stderr
