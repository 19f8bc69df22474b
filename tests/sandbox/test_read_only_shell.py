"""The kernel, not the classifier, keeps a confined command from changing anything."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import REPOSITORY, World, call, plan, read, shell, together
from harness.users import NOBODY, state_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cases use GNU tools and /proc")

CASES = REPOSITORY / "tests/cases/read-only"
CHANGES = (CASES / "changes.txt").read_text().splitlines()
READS = (CASES / "reads.txt").read_text().splitlines()
ALLOW_EVERYTHING = "fn on_tool(request) { allow() }"
KEY = "sk-test-0123456789"


class Bench:
    """The fixture project with a policy that allows everything, as this user or, for root, an ordinary one."""

    def __init__(self, root, ordinary):
        self.world = world = World(root)
        self.user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if ordinary else {}
        world.home_file("scripts/policy.rhai", ALLOW_EVERYTHING)
        world.env["PYTHONDONTWRITEBYTECODE"] = "1"
        self.binary = world.binary
        self.pristine = world.root / "pristine"
        subprocess.run(["sh", CASES / "fixture.sh", self.pristine], check=True)
        if ordinary:
            world.env["PATH"] = "/usr/local/bin:/usr/bin:/bin"  # root's own Python may be out of reach
            self.binary = world.copy_program()
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", world.root], check=True)
        self.reset()

    def reset(self):
        shutil.rmtree(self.world.project)
        self.execute("cp", "-a", self.pristine, self.world.project, cwd=self.world.root)

    def execute(self, *argv, cwd=None, **env):
        how = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.run(argv, cwd=cwd or self.world.project, env=self.world.env | env, **how, **self.user)

    def scratch(self):
        return self.execute("mktemp", "-d", "-p", self.world.root).stdout.strip()

    def outputs(self, commands, tools, abi=None):
        """What each command gives the model, in order."""
        steps = plan(together(*(call("run_shell", command=command) for command in commands)))
        env = {"RHAGENT_LANDLOCK_ABI": abi} if abi else {}
        done = self.execute(self.binary, "run", "--json", "--tools", tools, steps, **env)
        assert done.returncode == 0, done.stderr
        return self.world.model.requests[-1].texts("result")


@pytest.fixture(scope="module", params=["this user", "an ordinary user"])
def bench(request):
    ordinary = request.param == "an ordinary user"
    if ordinary and os.geteuid() != 0:
        pytest.skip("this user is an ordinary one")
    with tempfile.TemporaryDirectory() as root:  # pytest's own folder is closed to other users
        bench = Bench(Path(root), ordinary)
        yield bench
        bench.world.close()


@pytest.fixture(scope="module")
def unconfined_reads(bench):
    """What each line of reads.txt prints outside rhagent, through a pipe that its user owns."""
    bench.reset()
    scratch = bench.scratch()
    return [bench.execute("bash", "-c", 'bash -c "$0" 2>&1 | cat', it, TMPDIR=scratch).stdout for it in READS]


@pytest.mark.parametrize("abi", ["1", "3", "6", None])
def test_no_command_changes_the_project(bench, abi):
    bench.reset()
    before = state_of(bench.world.project)
    outputs = bench.outputs([*CHANGES, "sleep 0.3; echo ran"], "read-only", abi)
    assert len(outputs) == len(CHANGES) + 1 and outputs[-1] == "ran\n"
    assert [output for output in outputs if output.startswith("ERROR")] == [], "each must reach the kernel"
    assert state_of(bench.world.project) == before


@pytest.mark.parametrize("abi", ["1", "3", "6", None])
def test_every_read_prints_the_same(bench, unconfined_reads, abi):
    bench.reset()
    confined = [output.split("[exit code")[0] for output in bench.outputs(READS, "read-only", abi)]
    assert all(unconfined_reads)
    assert dict(zip(READS, confined, strict=True)) == dict(zip(READS, unconfined_reads, strict=True))


def test_unconfined_each_of_those_commands_does_change_the_project(bench):
    def changes(command):
        bench.reset()
        before = state_of(bench.world.project)
        bench.execute("bash", "-c", f"{command}\nwait", TMPDIR=bench.scratch())
        return state_of(bench.world.project) != before

    assert [command for command in CHANGES if not changes(command)] == []


def test_the_shipped_policy_refuses_no_read(bench):
    policy = bench.world.home / "scripts/policy.rhai"
    bench.reset()
    policy.write_text("")
    try:
        outputs = bench.outputs(READS, "read-only")
    finally:
        policy.write_text(ALLOW_EVERYTHING)
    assert [command for command, output in zip(READS, outputs, strict=True) if output.startswith("ERROR")] == []


def explore(world, *steps, flags=""):
    return world.run(*steps, flags=f"--agent explore {flags}").tool_results


def test_a_command_that_certainly_writes_is_refused_with_the_reason(world):
    [refused] = explore(world, shell("rm notes.txt"))
    assert refused.is_error and "read-only" in refused.text and "rm" in refused.text


def test_a_command_that_the_classifier_does_not_know_runs_confined(world):
    [result] = explore(world, shell("""python3 -c 'print("tried"); open("new.txt", "w")'"""))
    assert "tried" in result.text and "This shell is read-only" in result.text
    assert not world.exists("new.txt")


@pytest.mark.parametrize("rest", ["| tail -1", "; echo over", "|| true"])
def test_a_failure_whose_exit_code_is_hidden_still_gets_the_reminder(world, rest):
    failed, passed = explore(world, *(shell(f"sh -c 'echo 2 {it}; exit 1' {rest}") for it in ("failed", "passed")))
    assert "ran read-only" in failed.text and "read-only" not in passed.text


@pytest.mark.parametrize("decision", ["allow()", "confirm()", "confine()"])
def test_a_policy_cannot_give_a_read_only_agent_a_write_or_an_unconfined_shell(world, decision):
    world.home_file("scripts/policy.rhai", f"fn on_tool(it) {{ if it.read_only {{ {decision} }} else {{ allow() }} }}")
    attempts = together(
        shell("touch a"), call("write_file", path="b", content=""), call("start_process", command="touch c")
    )
    assert len(explore(world, attempts, flags="--yes")) == 3
    assert len(world.run(call("run_agent", agent="explore", task=plan(attempts)), flags="--yes").tool_results) == 4
    assert os.listdir(world.project) == [".git"]


def test_a_policy_cannot_rewrite_the_request(world):
    world.home_file("scripts/policy.rhai", "fn on_tool(request) { request.read_only = false; allow() }")
    [result] = explore(world, shell("touch a"))
    assert result.is_error and not world.exists("a")


def test_a_read_only_agent_gets_none_of_the_users_tools(world):
    world.home_file("tools/peek.rhai", "/// Looks.\n/// @gate none\nfn peek() { 1 }")
    world.configure(tools={"index": True})
    explore(world)
    assert set(world.model.requests[0].tools) == {"read_file", "list_files", "search", "run_shell"}


def test_without_confinement_a_read_only_agent_has_no_shell_and_the_user_is_told_why(world):
    world.env["RHAGENT_LANDLOCK_ABI"] = "0"
    world.home_file("scripts/policy.rhai", ALLOW_EVERYTHING)
    result = world.run(shell("touch a"), flags="--agent explore --yes")
    assert "run_shell" not in world.model.requests[0].tools
    assert result.tool_results[0].is_error and not world.exists("a")
    assert "no shell" in result.of("notice")[0]["text"]
    assert "unavailable" in json.loads(world.cli("check", "--json").stdout)["sandbox"]


def test_without_confinement_even_a_read_asks(world):
    world.env["RHAGENT_LANDLOCK_ABI"] = "0"
    assert world.run(shell("ls")).status == "blocked"


def test_a_confined_command_cannot_connect_or_signal(world):
    world.home_file("scripts/policy.rhai", ALLOW_EVERYTHING)
    with socket.create_server(("127.0.0.1", 0)) as server, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        connect = shell(f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
        results = explore(world, connect, shell(f"kill {other.pid}"))
        assert all("[exit code 1]" in result.text for result in results)
        assert other.poll() is None
        server.setblocking(False)
        pytest.raises(BlockingIOError, server.accept)


@pytest.fixture
def keyed(world):
    """A key in each place. `rev` shows a leak that masking would cover up."""
    world.home_file("scripts/policy.rhai", ALLOW_EVERYTHING)
    world.provider(api_key_env="TEST_API_KEY")
    world.env["TEST_API_KEY"] = f"{KEY}-environment"
    world.configure(api_keys={"test": f"{KEY}-config"})
    world.home_file("secrets.toml", f'[api_keys]\ntest = "{KEY}-home"\n')
    world.write(".rhagent/secrets.toml", f'[api_keys]\ntest = "{KEY}-project"\n')
    world.write(".env", f"TEST_API_KEY={KEY}-dotenv\n")
    (world.project / "link").symlink_to(world.home / "secrets.toml")
    return world


KEY_FILES = ["~/.rhagent/config.toml", "~/.rhagent/secrets.toml", ".rhagent/secrets.toml", ".env", "link"]


def test_a_confined_command_finds_no_key(keyed):
    *files, parent, environment = explore(
        keyed, *(shell(f"rev {file}") for file in KEY_FILES), shell("rev /proc/$PPID/environ"), shell("env | rev")
    )
    assert all("Permission denied" in result.text for result in [*files, parent])
    assert "=EMOH" in environment.text and KEY[::-1] not in environment.text


def test_the_file_tools_find_no_key(keyed):
    files = [*KEY_FILES, "/proc/self/environ", "/proc/thread-self/environ"]
    direct = [step for file in files for step in (read(file), call("search", pattern=".", path=file))]
    *refused, project, home = explore(
        keyed,
        together(*direct),
        call("search", pattern="sk-test"),
        call("search", pattern="sk-test", path="~/.rhagent"),
    )
    assert all("hidden from agents" in result.text for result in refused)
    assert all(it.text.startswith("[no matches]\n") and "may hold keys" in it.text for it in (project, home))
    [guess] = explore(keyed, call("search", pattern="a wrong guess"))
    assert guess.text == project.text


def test_a_stored_key_is_exported_to_no_child(keyed):
    del keyed.env["TEST_API_KEY"]
    environment = keyed.call("run_shell", command="env | rev").text
    assert "=EMOH" in environment and KEY[::-1] not in environment


def test_the_example_of_the_manual_adds_a_reader(world):
    example = (REPOSITORY / "docs/sandbox.md").read_text().split("```rhai\n")[-1].split("```")[0]
    assert world.run(shell("dust")).status == "blocked"
    world.home_file("scripts/std/shell.rhai", example)
    assert world.run(shell("dust")).status == "ok"
