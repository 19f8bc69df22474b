"""The MCP servers and clients that the tests run against, and how to start them."""

from __future__ import annotations

import json
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import CACHE, Json, World, free_port, wait_until

HERE = Path(__file__).parent
PACKAGES = CACHE / "npm/node_modules/@modelcontextprotocol"
EVERYTHING = str(PACKAGES / "server-everything/dist/index.js")
BROWSER = str(HERE / "browser.py")
LOOPBACK = ["--require", str(HERE / "loopback.cjs")]


class Quirky:
    """`quirky.py` with some of its faults, and what it has heard."""

    def __init__(self, world: World, *faults: str, name: str = "quirky", **settings: object) -> None:
        self.journal = world.root / f"{name}.journal"
        self.command = [sys.executable, str(HERE / "quirky.py"), "--journal", str(self.journal), *faults]
        self.definition: Json = {"command": self.command[0], "args": self.command[1:], **settings}

    @classmethod
    def configured(cls, world: World, *faults: str, name: str = "quirky", **settings: object) -> Quirky:
        """One that is in the home's config."""
        server = cls(world, *faults, name=name, **settings)
        world.configure(mcp_servers={name: server.definition})
        return server

    def heard(self, method: str) -> list[Json]:
        """The messages with this method that any copy of the server has got. `started` marks each start."""
        lines = self.journal.read_text().split("\n")[:-1] if self.journal.exists() else []
        return [entry for entry in map(json.loads, lines) if entry.get("method") == method]

    @property
    def pids(self) -> list[int]:
        """The process id of each start."""
        return [entry["pid"] for entry in self.heard("started")]


def node(script: str) -> list[str]:
    """The command that runs one of the scripts here, with the official SDK within its reach."""
    return ["node", *LOOPBACK, str(HERE / script), str(PACKAGES)]


@contextmanager
def listening(world: World, command: list[str], port: int | None = None) -> Iterator[str]:
    """Run a server that listens on `$PORT`, and give its URL."""
    port = port or free_port()
    env = {**world.env, "PORT": str(port)}
    with subprocess.Popen(command, env=env, cwd=world.root, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: process.poll() is not None or accepts(port))
            assert process.poll() is None, f"{command} did not start"
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def accepts(port: int) -> bool:
    """Whether something listens on this loopback port."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
