"""Input past each limit, and a hostile machine: a quick, clear refusal, with nothing lost and no child left."""

import json
import os
import resource
import subprocess
import sys

import pytest

from harness import ECHO, Reply, Result, call, is_running, plan, read, say, shell, wait_until
from harness.needs import cannot_run
from mcp_peers import Quirky

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc, /dev/full or RLIMIT_DATA")
BOMB = "[&a0 [x, x, x, x, x, x, x, x, x]" + "".join(f", &a{n + 1} [{f'*a{n}, ' * 8}*a{n}]" for n in range(12)) + "]"


def capped(world, *args, stdout=subprocess.PIPE, **limits):
    """Run with 700 MB of memory and 40 s of processor time, so that an unbounded attempt is killed."""

    def set_limits():
        for name, most in ({"DATA": 700 << 20, "CPU": 40} | limits).items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))

    ran = subprocess.run(
        [world.binary, *args],
        cwd=world.project,
        env=world.env,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=subprocess.PIPE,
        preexec_fn=set_limits,
        timeout=120,
    )
    assert ran.returncode >= 0 and b"panicked" not in ran.stderr, ran.stderr
    return Result(ran.returncode, (ran.stdout or b"").decode(), ran.stderr.decode())


@pytest.mark.parametrize(
    "file", ["config.toml", "agents/a.md", "skills/a/SKILL.md", "scripts/policy.rhai", "tools/a.rhai"]
)
def test_a_definition_past_1_mb_is_refused(world, file):
    os.truncate(world.home_file(file, "---\n"), 4 << 30)
    result = capped(world, "check")
    assert result.code != 0 and file in result.stdout and "limit of 1 MB" in result.stdout


@pytest.mark.parametrize("file", [".rhagent/config.toml", ".rhagent/agents/a.md", ".env", ".mcp.json", "AGENTS.md"])
def test_a_project_file_that_is_a_fifo_does_not_hang_the_start(world, file):
    world.write(file, "").unlink()
    os.mkfifo(world.project / file)
    assert capped(world, "run", plan(say("fine"))).stdout == "fine\n"


@pytest.mark.parametrize("depth", [65, 100_000])
@pytest.mark.parametrize(
    ("file", "before", "after"),
    [
        ("config.toml", "[script]\na = ", ""),
        ("scripts/roster.rhai", "fn roster() { ", " }"),
        ("skills/a.md", "---\ndescription: A.\nargs: ", "\n---\n"),
        ("agents/a.md", "---\ndescription: A.\ntools: ", "\n---\n"),
    ],
)
def test_nesting_past_64_deep_is_refused(world, file, before, after, depth):
    world.home_file(file, before + "[" * depth + "]" * depth + after)
    result = capped(world, "check")
    assert result.code != 0 and file in result.stdout and len(result.stdout) < 2000


@pytest.mark.parametrize(("file", "key"), [("agents/a.md", "tools"), ("skills/a.md", "args")])
def test_a_yaml_alias_bomb_is_refused(world, file, key):
    world.home_file(file, f"---\ndescription: A.\n{key}: {BOMB}\n---\n")
    result = capped(world, "check")
    assert result.code != 0 and f"{file}:3" in result.stdout


@pytest.mark.parametrize("command", ["yes", "cat /dev/zero"])
def test_endless_output_is_stopped(world, command):
    result = capped(world, "run", "--yes", plan(shell(command), ECHO))
    assert "stopped after 256 MB" in result.stdout and len(result.stdout) < 51_000


@pytest.mark.parametrize("tool", ["read_file", "edit_file", "search"])
@pytest.mark.parametrize("path", ["/dev/zero", "/dev/stdin", "pipe"])
def test_a_device_or_fifo_given_to_a_file_tool_is_refused(world, tool, path):
    os.mkfifo(world.project / "pipe")
    more = {"edit_file": {"old_string": "a", "new_string": "b"}, "search": {"pattern": "a"}}.get(tool, {})
    assert capped(world, "run", "--yes", plan(call(tool, path=path, **more), ECHO)).stdout.startswith("ERROR: cannot")


def test_a_file_far_larger_than_memory_is_read_a_page_at_a_time(world):
    os.truncate(world.write("huge.log", "line\n" * 5000), 8 << 30)
    assert "read again with offset=" in capped(world, "run", plan(read("huge.log"), ECHO)).stdout


def test_a_stream_event_past_16_mb_is_refused(world):
    world.model.queue(Reply("data: " + "x" * (17 << 20), headers={"content-type": "text/event-stream"}, then="stall"))
    result = capped(world, "run", "hi")
    assert result.code == 1 and "16 MB" in result.stderr


def test_a_piped_prompt_past_16_mb_is_refused(world):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        result = world.spawn("run", "hi", stdin=endless.stdout.fileno()).finish()
    assert result.code == 2 and "16 MB" in result.stderr and not world.model.requests


@pytest.mark.parametrize(
    "code",
    ["fn f() { f() } f()", "let a = []; for n in 0..500 { a = [a] } to_json(a)"],
)
def test_a_script_that_nests_without_end_is_an_error_and_no_crash(world, code):
    result = capped(world, "script", "eval", code)
    assert result.code == 1 and "nested" in result.stderr


@on_linux
def test_a_full_stdout_is_an_error(world):
    with open("/dev/full", "w") as full:
        result = capped(world, "run", plan(say("lost")), stdout=full)
    assert result.code == 1 and "cannot write to stdout" in result.stderr


def test_a_closed_stdout_stops_the_run_and_its_children(world):
    server = call("start_process", command="echo $$ > pid; exec sleep 600")
    running = world.start(server, shell("sleep 0.1") | {"times": 90}, flags="--yes")
    wait_until(lambda: world.exists("pid") and world.read("pid"))
    running.process.stdout.close()
    assert running.process.wait(60) == 141 and not is_running(int(world.read("pid")))
    assert len(world.model.requests) < 90


def test_on_a_full_disk_an_edit_loses_nothing_and_the_run_goes_on(world):
    world.write("a.txt", "old")
    result = capped(world, "run", plan(call("write_file", path="a.txt", content="x" * 9000), ECHO), "--yes", FSIZE=4096)
    assert result.stdout.startswith("ERROR: cannot write a.txt") and "cannot be saved" in result.stderr
    assert world.read("a.txt") == "old" and sorted(os.listdir(world.project)) == [".git", "a.txt"]


def test_on_a_full_disk_a_login_keeps_the_old_keys(world):
    old = '[api_keys]\nopenai = "old-key-0000"\n' + "# padding\n" * 1000
    secrets = world.home_file("secrets.toml", old)
    ran = subprocess.run(
        ["bash", "-c", 'ulimit -f 4; echo new-key-1111 | "$0" login groq', world.binary],
        env=world.env,
        capture_output=True,
    )
    assert ran.returncode == 1 and b"cannot write" in ran.stderr and secrets.read_text() == old


def test_a_run_needs_no_writable_state_or_cache(world):
    blocker = str(world.write("../not-a-folder", ""))
    world.env |= {"XDG_STATE_HOME": blocker, "XDG_CACHE_HOME": blocker}
    result = world.run(shell("echo hi"), ECHO)
    assert (result.text.strip(), result.final["conversation"]) == ("hi", None)


@on_linux
def test_a_read_only_home_serves_a_run_and_refuses_a_login_clearly(world):
    def with_home_read_only(command):
        mount = 'mount --bind "$1" "$1" && mount -o remount,bind,ro "$1" || exit 99; '
        argv = ["unshare", "--map-root-user", "--mount", "bash", "-c", mount + command, world.binary, world.home]
        return subprocess.run(argv, cwd=world.project, env=world.env, capture_output=True, text=True)

    if with_home_read_only("true").returncode != 0:
        cannot_run("this machine allows no mount namespace")
    assert with_home_read_only('"$0" run hi </dev/null').stdout == "done\n"
    refused = with_home_read_only('echo new-key-1111 | "$0" login groq')
    assert refused.returncode == 1 and "read-only filesystem" in refused.stderr and "export " in refused.stderr


def test_processes_that_log_in_at_once_keep_every_key(world):
    providers = ["anthropic", "openai", "gemini", "openrouter", "groq", "together", "deepseek"]
    logins = [world.spawn("login", name, stdin=subprocess.PIPE) for name in providers]
    for name, login in zip(providers, logins, strict=True):
        login.process.stdin.write(f"key-of-{name}\n".encode())
        login.process.stdin.flush()
    assert [login.finish().code for login in logins] == [0] * len(providers)
    stored = (world.home / "secrets.toml").read_text().splitlines()
    assert sorted(stored) == sorted(["[api_keys]", *(f'{name} = "key-of-{name}"' for name in providers)])


def test_processes_that_approve_at_once_keep_every_approval(world):
    count = 6
    for n in range(count):
        world.write(f".rhagent/agents/a{n}.md", "---\ndescription: A.\n---\nHi.")
    reviews = [world.spawn("trust", stdin=subprocess.PIPE) for _ in range(count)]
    for review in reviews:
        review.process.stdout.read(1)
    for n, review in enumerate(reviews):
        review.process.stdin.write(("n\n" * n + "y\n" + "n\n" * count).encode())
        review.process.stdin.flush()
    assert [review.finish().code for review in reviews] == [0] * count
    assert json.loads(world.cli("trust", "--json").stdout) == []


@on_linux
def test_2000_turns_of_shell_mcp_and_python_leave_descriptors_threads_and_children_flat(world):
    Quirky.configured(world)
    plugin = "from rhagent.toolkit import make_cli_tool\ndef one() -> int:\n    'One.'\n    return 1\n"
    world.home_file("tools/one.py", plugin + "TOOLS = [make_cli_tool(one, gate=None)]\n")
    turns = plan(shell("echo hi"), call("quirky__count"), call("one"), say("ok"))
    # The pause lets rhagent close its copies of this very command's pipes.
    census = "sleep 0.3; cd /proc/$PPID; echo $(ls fd | wc -l) $(ls task | wc -l) $(cat task/*/children | wc -w)"
    script = f"""
        for round in 1..=500 {{
            for event in agent("main").chat().send({json.dumps(turns)}) {{
                if event.is_error == true || (event.status ?? "ok") != "ok" {{ throw event; }}
            }}
            if round % 50 == 0 {{ print(exec(["bash", "-c", {json.dumps(census)}]).stdout); }}
        }}"""
    result = world.spawn("script", "eval", "--yes", script).finish(seconds=600)
    first, *later = ([int(count) for count in line.split()] for line in result.stdout.split("\n") if line)
    assert result.code == 0 and len(world.model.requests) == 2000 and len(later) == 9
    assert all(now <= then + 1 for counts in later for now, then in zip(counts, first, strict=True)), result.stdout


HUNGRY = {
    "doubling": 'let text = "x"; loop { text += text; }',
    "hoarding": 'let text = ""; text.pad(8000000, "x"); let all = []; loop { all.push(text + all.len()); }',
    "text": 'let text = ""; text.pad(8000000000, "x");',
    "array": "let all = []; all.pad(1000000000, 0);",
    "bytes": "blob(8000000000);",
}


@on_linux
@pytest.mark.parametrize("body", HUNGRY.values(), ids=HUNGRY)
@pytest.mark.parametrize("place", ["hook", "waiting hook", "tool", "command"])
def test_an_extension_that_would_fill_the_memory_is_stopped_and_named(world, place, body):
    head = {
        "hook": "fn on_start(run) {",
        "waiting hook": "fn on_start(run) { sleep(0);",
        "tool": "/// Eats.\n/// @tool\nfn eat() {",
        "command": "fn cmd_eat(repl, rest) {",
    }
    world.extension("hungry", f"{head[place]} {body} }}")
    world.home_file("scripts/repl.rhai", 'fn init(repl) { run_hook("cmd_eat", ""); }' if place == "command" else "")
    args = {"tool": ["tools", "call", "eat"], "command": []}.get(place, ["run", "Go"])
    result = capped(world, *args, DATA=4 << 30)
    said = result.stdout + result.stderr
    assert result.code in (0, 1, 2) and "hungry.rhai" in said and ("too much memory" in said or "too large" in said)


def test_padding_works_as_in_rhai(world):
    code = """let a = "é"; a.pad(6, "ab"); let b = "xy"; b.pad(1, 'z'); b.pad(3, ""); let c = [1]; c.pad(3, 0);
        let d = blob(1, 7); d.pad(2, 258); [a, b, c, d.to_array(), blob(-1).len()]"""
    assert world.cli("script", "eval", "--json", code).events[0] == ["éababa", "xy", [1, 0, 0], [7, 2], 0]
