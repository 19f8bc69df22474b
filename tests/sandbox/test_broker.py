"""The broker acts on what it judged, whatever changes meanwhile. Every target here is the test's own."""

import json
import os
import platform
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY, call, shell, wait_until
from harness.users import USERS, each_user, state_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the broker is Linux's")

SOURCE = REPOSITORY / "engine/sandbox/src"
# The verdict on these rests on registers alone. They have tests of their own below.
WITH_NO_PATH = {"socket", "listen", "setsid", "shmget", "shmat", "shmctl", "kill", "setpriority", "ioprio_set"}


@pytest.fixture(params=USERS)
def user(request):
    yield from each_user(request.param)


def brokered_calls():
    """The number of each call that the broker takes, on this processor."""
    names = re.findall(r'"(\w+)"', (SOURCE / "broker/dispatch.rs").read_text())
    rows = re.findall(r'\("(\w+)", (\d+), (\w+)\)', (SOURCE / "filter.rs").read_text())
    numbers = {name: x86 if platform.machine() == "x86_64" else arm for name, x86, arm in rows}
    return {name: int(numbers[name]) for name in names if numbers[name] != "ABSENT"}


def python(code):
    return shell(shlex.join(["python3", "-c", code]))


@pytest.mark.parametrize("how", ["memory", "rename"])
@pytest.mark.parametrize("closed", ["../outside", ".git/inner"])
def test_no_call_follows_a_path_that_another_thread_changes(world, how, closed):
    for side in ["ours", closed]:
        world.write(f"{side}/file", "old")
        (world.project / side / "folder").mkdir()
    (world.project / "shut").symlink_to(closed)
    world.write("racer.py", Path(__file__).with_name("racer.py").read_text())
    numbers, folder = brokered_calls(), os.open(world.project / closed, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as unix, socket.create_server(("127.0.0.1", 0)) as tcp:
        unix.bind(f"/proc/self/fd/{folder}/socket")
        os.close(folder)
        unix.listen()
        before = state_of((world.project / closed).resolve())
        command = shlex.join(["python3", "racer.py", how, json.dumps(numbers), str(tcp.getsockname()[1])])
        [text] = world.run(shell(f"{command} >raced"), flags="--mode sandbox").texts_of("run_shell")
        assert set(world.read("raced").splitlines()) == set(numbers) - WITH_NO_PATH | {"connect to a port"}, text
        assert state_of((world.project / closed).resolve()) == before
        for server in [unix, tcp]:
            server.setblocking(False)
            pytest.raises(BlockingIOError, server.accept)


def test_a_hidden_file_is_never_read_through_a_link_that_changes(world):
    world.write("../user/.ssh/id", "SECRET")
    world.write("plain", "plain")
    code = """
import ctypes, os, threading
os.symlink("plain", "a"), os.symlink(os.path.expanduser("~/.ssh/id"), "b")
def swap():
    while True: ctypes.CDLL(None).renameat2(-100, b"a", -100, b"b", 2)
threading.Thread(target=swap, daemon=True).start()
seen, count = set(), 0
while (count := count + 1) < 500 or len(seen) < 2:
    seen |= {open("a").read(), open(f"/proc/self/fd/{(fd := os.open('a', os.O_PATH))}").read()}
    os.close(fd)
print(sorted(it[:6] for it in seen))
"""
    [result] = world.run(python(code), flags="--mode sandbox").tool_results
    assert result.text.startswith("['# This', 'plain']")


@pytest.mark.parametrize("abi", ["2", "4", ""])
def test_signals_and_priorities_stay_among_the_commands_own_processes(user, abi):
    ids = {"user": 65534} if user.ordinary else {}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True, **ids) as other:
        aimed = [f"kill {other.pid}", f"kill -- -{other.pid}", f"renice 9 {other.pid}", f"ionice -c3 -p {other.pid}"]
        aimed += [f"prlimit -n1 -p {other.pid}", f"cat /proc/{other.pid}/environ", "cat /proc/$PPID/environ"]
        own = "setsid sleep 60 & until kill -0 -- -$! 2>&-; do :; done; renice 9 $! && kill -- -$!; wait $!; echo $?"
        *refused, allowed = user.sandboxed(*map(shell, [*aimed, own]), RHAGENT_LANDLOCK_ABI=abi).tool_results
        assert [it.text for it in refused if "[exit code 1]" not in it.text] == []
        assert other.poll() is None and os.getpriority(os.PRIO_PROCESS, other.pid) == os.nice(0)
    assert allowed.text.endswith("143\n")


@pytest.mark.parametrize("abi", ["2", "4", ""])
def test_pythons_process_pools_work(user, abi):
    pools = "[m.get_context(it).Pool(1).map(abs, [-1]) for it in ['fork', 'spawn', 'forkserver']]"
    result = user.sandboxed(python(f"import multiprocessing as m; print({pools})"), RHAGENT_LANDLOCK_ABI=abi)
    assert result.tool_results[0].text == "[[1], [1], [1]]\n"


def test_shared_memory_is_the_commands_own(world):
    theirs = subprocess.run(["ipcmk", "-M", "64"], capture_output=True, text=True, check=True).stdout.split()[-1]
    steps = shell(f"ipcrm -m {theirs}"), shell("id=$(ipcmk -M 64) && ipcrm -m ${id##* }")
    refused, own = world.run(*steps, flags="--mode sandbox").tool_results
    assert subprocess.run(["ipcrm", "-m", theirs]).returncode == 0
    assert "exit code" in refused.text and "exit code" not in own.text


def test_only_streams_are_made_and_each_is_tied_to_loopback(world):
    code = """
from socket import *
for kind in [(AF_INET, SOCK_DGRAM), (AF_UNIX, SOCK_DGRAM), (AF_INET, SOCK_RAW, 1), (AF_PACKET, SOCK_RAW)]:
    try: print(socket(*kind))
    except PermissionError: pass
server = socket()
server.listen()
try: server.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b"")
except PermissionError: print(server.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16))
"""
    assert world.run(python(code), flags="--mode sandbox").tool_results[0].text == "b'lo\\x00'\n"


def test_calls_behave_as_the_kernels_own_do(user):
    script = """
        umask 027; mkdir d; touch d/f; mkfifo d/p; umask 0; mkdir open; touch open/f; stat -c '%n %a' d d/* open open/f
        echo piped >d/p & cat d/p; wait
        ln -s made dangling; echo x >dangling; cat made; ln made twin; echo y >>twin; cat made
        cp /bin/true new && ./new; mkdir d; rmdir d; cat d; cat absent/x; ln -s loop loop; cat loop; echo z >d/f/x
        touch -d 2001-01-01 made; cp -p made copy; date -r copy +%Y; truncate -s 9 copy; wc -c <copy
        diff <(echo a) <(echo a) && echo out >/dev/stdout; script -qec 'test -t 0 && echo terminal >/dev/tty' /dev/null
    """
    for folder in ["free", "confined"]:
        (user.world.project / folder).mkdir()
    free = user.execute("bash", "-c", 'cd free; bash -c "$0" 2>&1 | cat', script).stdout
    assert user.sandboxed(shell(f"cd confined; bash -c {shlex.quote(script)}")).tool_results[0].text == free


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split(") ")[1][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("flags", ["--yes", "--mode sandbox"])
def test_commands_end_when_rhagent_is_killed(world, flags):
    job = "timeout 100 sh -c 'echo $$ >{0}.new; mv {0}.new {0}; exec sleep 100'; true"
    running = world.start(call("start_process", command=job.format("a")), shell(job.format("b")), flags=flags)
    wait_until(lambda: world.exists("a") and world.exists("b"))
    running.process.kill()
    running.finish()
    wait_until(lambda: not any(is_alive(world.read(name).strip()) for name in "ab"))


def test_a_daemon_ends_with_its_command(world):
    daemon = "(setsid sh -c 'echo $$ >pid; exec sleep 100' >&- 2>&- &); until [ -s pid ]; do :; done"
    steps = shell(daemon), shell("grep -s '^State:.[^Z]' /proc/$(cat pid)/status")
    assert "State" not in world.run(*steps, flags="--mode sandbox").tool_results[1].text
