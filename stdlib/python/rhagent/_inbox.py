"""Where a thread or a task waits for its jobs. However it leaves, the jobs that remain are cancelled."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import queue
import sys
from collections.abc import Callable
from typing import Any

from rhagent._bridge import Bridge
from rhagent._errors import of_fault

Letter = tuple[int, str, Any]
_GRACE_SECONDS = 3


class Recipient:
    """Where the letters of one caller's jobs arrive."""

    loop: asyncio.AbstractEventLoop | None = None

    def __init__(self, bridge: Bridge) -> None:
        self.bridge = bridge
        self.jobs: set[int] = set()
        self.context = contextvars.copy_context()

    def put(self, letter: Letter) -> None:
        raise NotImplementedError

    def start(self, begin: Callable[[int], None]) -> None:
        self.bridge.start(self, begin)

    def _note(self, letter: Letter) -> Letter:
        if letter[1] in ("done", "fault"):
            self.jobs.discard(letter[0])
        return letter

    def _open(self, letter: Letter) -> tuple[str, Any] | None:
        job, kind, body = self._note(letter)
        if kind == "approve":
            self.bridge.ask(self, job, *body)
            return None
        if kind in ("fault", "raise"):
            raise of_fault(body) if kind == "fault" else body
        return kind, body

    def _cancel(self) -> None:
        for job in self.jobs:
            self.bridge.native.cancel(job)


class Inbox(Recipient):
    """A thread's inbox. Leaving its `with` block cancels the jobs that remain, and lets them wind up."""

    def __init__(self, bridge: Bridge) -> None:
        super().__init__(bridge)
        self._letters: queue.SimpleQueue[Letter] = queue.SimpleQueue()

    def put(self, letter: Letter) -> None:
        self._letters.put(letter)

    def take(self) -> tuple[str, Any]:
        """Wait for the next `event` or `done`, with its body."""
        while True:
            # A signal that another thread received wakes no wait, so look up now and then.
            try:
                letter = self._letters.get(timeout=0.2)
            except queue.Empty:
                continue
            if opened := self._open(letter):
                return opened

    def __enter__(self) -> Inbox:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancel()
        with contextlib.suppress(queue.Empty):
            while self.jobs and not sys.is_finalizing():
                self._note(self._letters.get(timeout=_GRACE_SECONDS))


class AsyncInbox(Recipient):
    """A task's inbox. Leaving its `async with` block cancels the jobs that remain, and lets them wind up."""

    loop: asyncio.AbstractEventLoop

    def __init__(self, bridge: Bridge) -> None:
        super().__init__(bridge)
        self.loop = asyncio.get_running_loop()
        self._letters: asyncio.Queue[Letter] = asyncio.Queue()

    def put(self, letter: Letter) -> None:
        try:
            self.loop.call_soon_threadsafe(self._letters.put_nowait, letter)
        except RuntimeError:  # the loop was closed with the task unfinished
            self.bridge.native.cancel(letter[0])

    async def take(self) -> tuple[str, Any]:
        """Wait for the next `event` or `done`, with its body."""
        while True:
            if opened := self._open(await self._letters.get()):
                return opened

    async def __aenter__(self) -> AsyncInbox:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._cancel()
        with contextlib.suppress(asyncio.TimeoutError):
            while self.jobs:
                self._note(await asyncio.wait_for(self._letters.get(), _GRACE_SECONDS))
