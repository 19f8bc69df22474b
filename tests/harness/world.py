"""A throw-away user, home and project in which to run the binary.

The binary sees nothing of the real environment but `PATH`, so it can reach no real key or configuration.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.model import ScriptedModel
from harness.steps import Json, call, plan

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("RHAGENT_TEST_CACHE") or REPOSITORY / ".cache").absolute()
BINARY = Path(os.environ.get("RHAGENT_BIN") or REPOSITORY / "target/debug/rhagent").absolute()
PATIENCE_SECONDS = int(os.environ.get("RHAGENT_TEST_PATIENCE", "60"))  # only ever spent by a test that fails


@dataclass(frozen=True)
class ToolResult:
    """A `tool_result` event."""

    id: str
    agent: str
    tool: str
    text: str
    is_error: bool


@dataclass
class Result:
    """How a command ended. All but `code`, `stdout` and `stderr` need it to have run with `--json`."""

    code: int
    stdout: str
    stderr: str

    @cached_property
    def events(self) -> list[Json]:
        """Every event, in order."""
        return [json.loads(line) for line in self.stdout.split("\n") if line]

    def of(self, kind: str) -> list[Json]:
        """The events of one type."""
        return [event for event in self.events if event["type"] == kind]

    @property
    def final(self) -> Json:
        """The closing `result` event."""
        assert self.events and self.events[-1]["type"] == "result", f"the run did not end with a result: {self}"
        return self.events[-1]

    @property
    def status(self) -> str:
        """The run's status."""
        return str(self.final["status"])

    @property
    def text(self) -> str:
        """The run's answer."""
        return str(self.final["text"])

    @property
    def tool_results(self) -> list[ToolResult]:
        """Each tool result, those of subagents included."""
        return [ToolResult(e["id"], e["agent"], e["tool"], e["text"], e["is_error"]) for e in self.of("tool_result")]

    def texts_of(self, tool: str) -> list[str]:
        """The text of each result of one tool."""
        return [it.text for it in self.tool_results if it.tool == tool]


@dataclass
class Running:
    """A command that has been started."""

    process: subprocess.Popen[bytes]

    def finish(self, stdin: str | None = None, seconds: float = PATIENCE_SECONDS) -> Result:
        """Send `stdin`, and wait for the end. A panic fails the test, whatever it expected."""
        out, err = self.process.communicate(stdin.encode() if stdin else None, timeout=seconds)
        result = Result(self.process.returncode, out.decode(), err.decode())
        print(f"$ {self.process.args!r:.2000}\n{result.stdout[-4000:]}{result.stderr[-4000:]}exit {result.code}")
        assert "panicked at" not in result.stderr, result.stderr
        return result

    def interrupt(self) -> Result:
        """Press Ctrl-C, and wait for the end."""
        self.process.send_signal(signal.SIGINT)
        return self.finish()


class World:
    """An empty git project, and a home whose model is the scripted one."""

    def __init__(self, root: Path, binary: Path | None = None) -> None:
        """The checkout's binary reads the checkout's scripts. Any other `binary` keeps those that it embeds."""
        shipped = {} if binary else {"RHAGENT_SHIPPED": str(REPOSITORY)}
        binary = binary or BINARY
        assert binary.exists(), f"{binary} is missing: run `cargo build`, or set RHAGENT_BIN"
        self.binary = binary
        self.root = root.resolve()
        self.user = self.root / "user"
        self.home = self.user / ".rhagent"
        self.project = self.root / "project"
        self.model = ScriptedModel()
        self.env = {
            "HOME": str(self.user),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            **shipped,
        }
        self.has_usual_mode = False
        self._settings: Json = {}
        self._started: list[subprocess.Popen[bytes]] = []
        self.configure(model="test:scripted", limits={"retry_base_ms": 1})
        self.provider(api="openai-chat", base_url=self.model.url)
        put(self.user / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
        self.project.mkdir()
        self.git("init", "--quiet")

    def write(self, path: str, content: str | bytes) -> Path:
        """Write a file of the project."""
        return put(self.project / path, content)

    def read(self, path: str) -> str:
        """Read a file of the project."""
        return (self.project / path).read_bytes().decode()

    def exists(self, path: str) -> bool:
        """Whether the project has this file."""
        return (self.project / path).exists()

    def home_file(self, path: str, content: str | bytes) -> Path:
        """Write a file of the home."""
        return put(self.home / path, content)

    def extension(self, name: str, code: str) -> Path:
        """Write an extension of the home."""
        return self.home_file(f"extensions/{name}.rhai", code)

    def configure(self, **settings: object) -> None:
        """Merge `settings` into the home's config. None removes a key."""
        merge(self._settings, settings)
        self.home_file("config.toml", toml(self._settings))

    def ask_by_default(self) -> None:
        """Have terminals and editors start in `normal`, unless the test names a mode or sets `has_usual_mode`."""
        config = self.home / "config.toml"
        if not self.has_usual_mode and config.exists() and config.read_text() == toml(self._settings):
            permissions = self._settings.get("permissions")
            if not (isinstance(permissions, dict) and "mode" in permissions):
                self.configure(permissions={"mode": "normal"})

    def provider(self, **settings: object) -> None:
        """Merge `settings` into the scripted model's provider, `[providers.test]`."""
        self.configure(providers={"test": settings})

    def copy_program(self) -> Path:
        """Copy the binary and its scripts into the world, for a user who may not read the checkout."""
        self.env["RHAGENT_SHIPPED"] = str(self.root / "shipped")
        for folder in ("scripts", "stdlib"):
            shutil.copytree(REPOSITORY / folder, self.root / "shipped" / folder)
        return Path(shutil.copy(self.binary, self.root / "rhagent"))

    def git(self, *args: str) -> str:
        """Run git in the project, and return what it printed."""
        return subprocess.check_output(["git", *args], cwd=self.project, env=self.env, text=True)

    def spawn(self, *args: str, cwd: str = ".", stdin: int = subprocess.DEVNULL, program: Path = BINARY) -> Running:
        """Start `rhagent ARGS` in a folder of the project."""
        process = subprocess.Popen(
            [str(program), *args],
            cwd=self.project / cwd,
            env=self.env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._started.append(process)
        return Running(process)

    def cli(self, *args: str, cwd: str = ".", stdin: str | None = None) -> Result:
        """Run `rhagent ARGS` to its end."""
        return self.spawn(*args, cwd=cwd, stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE).finish(stdin)

    def start(self, *steps: Json, flags: str = "", cwd: str = ".") -> Running:
        """Start `rhagent run --json FLAGS`, with a model that follows `steps`."""
        return self.spawn("run", "--json", *shlex.split(flags), plan(*steps), cwd=cwd)

    def run(self, *steps: Json, flags: str = "", cwd: str = ".") -> Result:
        """Like `start`, but wait for the end."""
        return self.start(*steps, flags=flags, cwd=cwd).finish()

    def call(self, tool: str, /, **args: object) -> ToolResult:
        """Have the model make one approved call, and return what it got back."""
        result = self.run(call(tool, **args), flags="--yes")
        assert result.status == "ok", result
        return result.tool_results[-1]

    def close(self) -> None:
        """End whatever the test left running."""
        for process in self._started:
            with process:
                if process.poll() is None:
                    process.terminate()  # lets rhagent end its children
                    try:
                        process.wait(5)
                    except subprocess.TimeoutExpired:
                        os.killpg(process.pid, signal.SIGKILL)
        self.model.close()


def put(path: Path, content: str | bytes) -> Path:
    """Write `content` byte for byte, making folders as needed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def merge(into: Json, changes: Json) -> None:
    """Merge tables key by key."""
    for key, value in changes.items():
        if value is None:
            into.pop(key, None)
        elif isinstance(value, dict):
            merge(into.setdefault(key, {}), value)
        else:
            into[key] = value


def toml(table: Json, path: tuple[str, ...] = ()) -> str:
    """`table` as TOML, whose keys, strings, numbers and lists of them can be written as JSON's are."""
    values, tables = "", ""
    for key, value in table.items():
        if isinstance(value, dict):
            tables += toml(value, (*path, key))
        else:
            values += f"{json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}\n"
    return (f"\n[{'.'.join(map(json.dumps, path))}]\n" if path else "") + values + tables


def wait_until(condition: Callable[[], object], seconds: float = PATIENCE_SECONDS) -> None:
    """Wait for something that another process does."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def is_running(pid: int) -> bool:
    """Whether the process is alive. One that has ended but was not reaped is not."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state != "" and not state.startswith("Z")


def free_port() -> int:
    """A loopback port on which nothing listens just now."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
