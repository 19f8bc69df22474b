"""Plays the engine's side of the worker's protocol, and runs snippets as modules."""

import itertools
import json
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
SDK = ROOT / "stdlib" / "python"
PRELUDE = "from rhagent.toolkit import make_cli_tool; from rhagent.extension import *\n"


def write(path: Path, text: str) -> Path:
    """Write an indented snippet to a file, and make its folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


class Worker:
    """A real worker, with a home, a project, and an engine that is a dict and a list of answers."""

    def __init__(self, folder: Path) -> None:
        self.home, self.project, self.stderr = folder / "home", folder / "project", folder / "stderr"
        self.project.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
        self.process = None
        self.ids = itertools.count(1)
        self.replies, self.state = {}, {}
        self.requests, self.answers = [], []

    def plugin(self, text, name="plugin"):
        """Write a plugin file whose first line imports the SDK."""
        path = write(self.home / "tools" / f"{name}.py", PRELUDE + textwrap.dedent(text).lstrip("\n"))
        return {"kind": "plugin", "path": str(path)}

    def tools(self, text, name="plugin"):
        """Write a plugin file in which every function is a tool."""
        listing = "[f for f in list(globals().values()) if hasattr(f, '__code__') and f.__module__ == __name__]"
        return self.plugin(textwrap.dedent(text) + f"\nTOOLS = list(map(make_cli_tool, {listing}))\n", name)

    def extension(self, name, files, site=None):
        """Write an extension package whose modules are under `src`."""
        folder = self.home / "extensions" / name
        for file, text in files.items():
            write(folder / file, text)
        return {"kind": "extension", "path": str(folder), "source_paths": [str(folder / "src")], "site": site}

    def send(self, **message):
        """Send one message, starting the worker if need be."""
        if self.process is None:
            with self.stderr.open("w") as stderr:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
                command = [sys.executable, SDK / "worker.py"]
                self.process = subprocess.Popen(
                    command, cwd=self.project, env=self.env, start_new_session=True, **pipes
                )
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()
        return message.get("id")

    def start(self, source, tool, /, **arguments):
        """Begin a call, and give its id."""
        return self.send(id=next(self.ids), op="call", source=source, tool=tool, arguments=arguments)

    def step(self):
        """Take one message from the worker."""
        line = self.process.stdout.readline()
        if not line:
            raise EOFError(self.stderr.read_text())
        assert len(line) <= 16_000_000
        message = json.loads(line.decode(), parse_constant=_refuse)
        if "host" in message:
            self._serve(message)
        else:
            self.replies[message.pop("id")] = message

    def reply(self, number):
        """Wait for the reply to one request."""
        while number not in self.replies:
            self.step()
        return self.replies.pop(number)

    def until_logged(self, text):
        """Wait until a tool logs `text`."""
        while not any(request.get("message") == text for request in self.requests):
            self.step()

    def call(self, source, tool, /, **arguments):
        """Give a call's value, or its error as the model would see it."""
        reply = self.reply(self.start(source, tool, **arguments))
        return reply["value"] if "value" in reply else f"ERROR: {reply['error']}"

    def describe(self, source):
        """Give a source's description, tools and problems."""
        return self.reply(self.send(id=next(self.ids), op="describe", source=source))["value"]

    def close(self):
        """End the worker and whatever it started."""
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            with suppress(BrokenPipeError), self.process:
                pass
            self.process = None

    def _serve(self, request):
        self.requests.append(request)
        op, key, store = request["host"], request.get("key"), self.state.setdefault(request["source"], {})
        answer = {"value": None}
        if op == "state_get":
            answer = {"value": {"found": key in store, "value": store.get(key)}}
        elif op == "state_set":
            store[key] = request["value"]
        elif op == "state_delete":
            store.pop(key, None)
        elif op == "state_keys":
            answer = {"value": list(store)}
        elif op == "ask":
            answer = self.answers.pop(0)
        if op != "log" and answer is not None:
            self.send(op="answer", id=request["id"], **answer)


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
