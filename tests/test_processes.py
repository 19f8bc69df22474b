"""Servers and watchers that outlive a call, but never the program."""

import signal

import pytest

from harness import call, is_running, shell, wait_until

STUBBORN = "trap '' TERM HUP; sleep 300 & echo $$ $! > draft; mv draft pids; wait"
STARTED = shell("until [ -e pids ]; do sleep 0.02; done")


def start(command):
    return call("start_process", command=command)


def check(seconds=0):
    return call("check_process", process_id="p1", wait_seconds=seconds)


def texts(world, *steps):
    return [result.text for result in world.run(*steps, flags="--yes").tool_results]


def survivors(world):
    return [pid for pid in world.read("pids").split() if is_running(int(pid))]


def test_a_process_runs_on_between_calls_and_each_check_gives_only_new_output(world):
    command = "echo first; touch pids; until [ -e go ]; do sleep 0.02; done; echo second >&2; exit 3"
    started, _, first, _, second = texts(world, start(command), STARTED, check(0.2), shell("touch go"), check(30))
    assert "p1" in started
    assert first == "[running]\nfirst\n"
    assert second == "[exited with code 3]\nsecond\n"


def test_stopping_ends_the_whole_family_even_if_it_ignores_signals(world):
    alive = shell("for pid in $(cat pids); do ps -o stat= -p $pid; done | grep -vc Z")
    *_, stopped, count = texts(world, start(STUBBORN), STARTED, call("stop_process", process_id="p1"), alive)
    assert stopped.startswith("[stopped]") and count.startswith("0\n")


def test_every_process_ends_at_exit(world):
    texts(world, start(STUBBORN), STARTED)
    wait_until(lambda: not survivors(world))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_every_process_ends_when_the_program_is_told_to_stop(world, number):
    running = world.start(start(STUBBORN), check(300), flags="--yes")
    wait_until(lambda: world.exists("pids"))
    running.process.send_signal(number)
    assert running.finish().code == 128 + number
    wait_until(lambda: not survivors(world))


def test_unread_output_is_bounded_and_keeps_its_tail(world):
    _, output = texts(world, start("seq 1000000"), check(60))
    assert len(output) <= 50_000 and "truncated" in output and output.endswith("\n1000000\n")


def test_only_starting_needs_approval(world):
    result = world.run(start("true"), check(), call("stop_process", process_id="p1"))
    assert [event["tool"] for event in result.of("approval")] == ["start_process"]
    assert all("start_process gives one" in it.text for it in result.tool_results[1:])


def test_the_number_of_running_processes_is_bounded(world):
    *started, refused = texts(world, start("sleep 300") | {"times": 33})
    assert len(set(started)) == 32 and "stop one first" in refused
