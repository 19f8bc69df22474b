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


def test_starting_awaiting_and_stopping_a_noisy_server_costs_little(world):
    noise = "seq -f 'request %g served in a few milliseconds' 10000"
    server = f"{noise}; echo 'Listening on 8123'; trap \"{noise}; exit\" TERM; sleep 300 & wait"
    until = call("check_process", process_id="p1", until=r"Listening on \d+", wait_seconds=300)
    results = texts(world, start(server), until, call("stop_process", process_id="p1"))
    assert results[1].startswith("[running; matched: Listening on 8123]") and results[2].startswith("[stopped]")
    assert sum(map(len, results)) < 6000


@pytest.mark.parametrize(
    ("command", "pattern", "state"),
    [
        (r"printf 'rea'; sleep 0.1; printf '\033[1mdy> '; sleep 300", "^ready>", "[running; matched: ready> ]"),
        ("echo 'main( done'; seq 50000; sleep 300", "main(", "[running; matched: main( done]"),
        ("echo broken; exit 3", "ready", "[exited with code 3; no match]"),
    ],
)
def test_starting_can_wait_for_a_pattern_or_else_the_end(world, command, pattern, state):
    [result] = texts(world, call("start_process", command=command, until=pattern))
    assert result.split("\n")[:2] == ["Started with process_id p1", state]


def test_a_wait_that_runs_out_says_so(world):
    _, result = texts(world, start("sleep 300"), call("check_process", process_id=1, until="up", wait_seconds=0.1))
    assert result.startswith("[running; no match in new output within 0.1 s]")


def send(text, **more):
    return call("send_input", process_id="p1", text=text, **more)


def test_the_model_can_write_to_a_process_and_close_its_input(world):
    steps = start("read name; echo hello $name; sort"), send("you\n"), send("b\na\n", close=True), check(30), send("c")
    *talk, refused = texts(world, *steps)
    assert "hello you\n" in "".join(talk) and "a\nb\n" in "".join(talk) and "stdin is closed" in refused


def test_writing_to_a_process_needs_approval_since_it_may_be_a_shell(world):
    world.configure(permissions={"allow_shell": ["bash"]})
    result = world.run(start("bash"), send("touch a\n"))
    assert result.status == "blocked" and not world.exists("a")


def test_a_scripts_process_has_no_input_unless_it_asks(world):
    code = 'tool("start_process").run(#{ command: "cat", wait_seconds: 30 }).code'
    assert world.cli("script", "eval", "--yes", code).stdout == "0\n"


def test_a_key_that_is_printed_across_two_checks_is_masked(world):
    world.configure(api_keys={"test": "sk-test-0123456789"})
    first = call("start_process", command="printf 'key sk-test-01'; read; echo 23456789", until="key")
    started, *rest = texts(world, first, send("\n"), check(30))
    assert started.endswith("\nkey ") and "[key hidden]\n" in "".join(rest)
