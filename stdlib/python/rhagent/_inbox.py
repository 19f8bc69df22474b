"""Where a thread or a task waits for its jobs. However it leaves, the jobs that remain are cancelled."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import queue
import sys
from collections.abc import Callable
from typing import Any

from rhagent._bridge import Approver, Bridge
from rhagent._errors import of_fault

Message = tuple[int, str, Any]
_GRACE_SECONDS = 3


class Recipient:
    """Where the messages of one caller's jobs arrive."""

    loop: asyncio.AbstractEventLoop | None = None
    approve: Approver | None = None
    """The conversation's own callback, in place of the engine's."""

    def __init__(self, bridge: Bridge) -> None:
        self.bridge = bridge
        self.jobs: set[int] = set()
        self.context = contextvars.copy_context()

    def put(self, message: Message) -> None:
        raise NotImplementedError

    def start(self, begin: Callable[[int], None]) -> None:
        self.bridge.start(self, begin)

    def _note(self, message: Message) -> Message:
        if message[1] in ("done", "fault"):
            self.jobs.discard(message[0])
        return message

    def _open(self, message: Message) -> tuple[str, Any] | None:
        job, kind, body = self._note(message)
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
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def put(self, message: Message) -> None:
        self._messages.put(message)

    def take(self) -> tuple[str, Any]:
        """Wait for the next `event` or `done`, with its body."""
        while True:
            # A signal that another thread received wakes no wait, so look up now and then.
            try:
                message = self._messages.get(timeout=0.2)
            except queue.Empty:
                continue
            if opened := self._open(message):
                return opened

    def __enter__(self) -> Inbox:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancel()
        with contextlib.suppress(queue.Empty):
            while self.jobs and not sys.is_finalizing():
                self._note(self._messages.get(timeout=_GRACE_SECONDS))


class AsyncInbox(Recipient):
    """A task's inbox. Leaving its `async with` block cancels the jobs that remain, and lets them wind up."""

    loop: asyncio.AbstractEventLoop

    def __init__(self, bridge: Bridge) -> None:
        super().__init__(bridge)
        self.loop = asyncio.get_running_loop()
        self._messages: asyncio.Queue[Message] = asyncio.Queue()

    def put(self, message: Message) -> None:
        try:
            self.loop.call_soon_threadsafe(self._messages.put_nowait, message)
        except RuntimeError:  # the loop was closed with the task unfinished
            self.bridge.native.cancel(message[0])

    async def take(self) -> tuple[str, Any]:
        """Wait for the next `event` or `done`, with its body."""
        while True:
            if opened := self._open(await self._messages.get()):
                return opened

    async def __aenter__(self) -> AsyncInbox:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._cancel()
        with contextlib.suppress(asyncio.TimeoutError):
            while self.jobs:
                self._note(await asyncio.wait_for(self._messages.get(), _GRACE_SECONDS))
