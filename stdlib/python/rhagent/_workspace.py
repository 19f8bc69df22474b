"""A private copy of the project."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rhagent._bridge import Bridge, encode, native
from rhagent._inbox import Inbox


class Workspace:
    """A private copy of the project, from `Engine.workspace`. The option `workspace` puts a run in it.

    It is removed at the end of a `with`, or when it is collected, unless it is kept. Its methods block, so call them
    through `asyncio.to_thread` from a task.
    """

    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._handle, self._is_kept = bridge, native.Workspace(), False
        self._do("make")

    @property
    def path(self) -> Path:
        """The folder that holds its files."""
        return Path(self._handle.path(False))

    @property
    def limitation(self) -> str | None:
        """Why it is a plain copy and what it then lacks, or None if its commands see it at the project's path."""
        return self._handle.limitation()

    def exec(self, argv: Sequence[str]) -> subprocess.CompletedProcess[str]:
        """Run a program in it, with no shell and no approval."""
        if isinstance(argv, str):
            raise TypeError("argv is a list of the program and its arguments, not a str")
        done = self._do("exec", [str(word) for word in argv])
        return subprocess.CompletedProcess(argv, done["code"], done["stdout"], done["stderr"])

    def diff(self) -> str:
        """Give its changes, as a patch for `git apply`."""
        return str(self._do("diff"))

    def apply(self) -> list[Path]:
        """Merge its changes into the project, and give the files changed. A conflict raises, and applies nothing."""
        return [Path(file) for file in self._do("apply")]

    def discard(self) -> None:
        """Remove it now."""
        self._handle.discard()

    def keep(self) -> Path:
        """Let it outlive this program, and give its folder."""
        self._is_kept = True
        return Path(self._handle.path(True))

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_kept:
            self.discard()

    def _do(self, action: str, argv: Sequence[str] = ()) -> Any:
        with Inbox(self._bridge) as inbox:
            inbox.start(lambda job: self._bridge.native.in_workspace(job, self._handle, encode([action, list(argv)])))
            return inbox.take()[1]
