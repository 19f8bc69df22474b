"""Serves `state`, `log` and `ask` by asking the engine.

Each request names the source that made it, so one extension never reads another's state.
"""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from types import FrameType
from typing import Any

from rhagent._worker.channel import Channel, encode
from rhagent.extension._host import Refused

_MAX_LOG_LENGTH = 100_000

caller: ContextVar[tuple[int | None, str] | None] = ContextVar("caller", default=None)
"""The id of the running call, which is None during a load, and the path of its source."""


class EngineHost:
    """The SDK's host inside the worker."""

    def __init__(self, channel: Channel, source_of_file: Callable[[str], str | None]) -> None:
        self._channel = channel
        self._source_of_file = source_of_file
        self._ids = itertools.count(1)
        self._waiting: dict[int, SimpleQueue[dict[str, Any]]] = {}
        self._pid = os.getpid()

    def deliver(self, answer: dict[str, Any]) -> None:
        """Hand the engine's answer to the thread that waits for it."""
        if inbox := self._waiting.get(answer.get("id", 0)):
            inbox.put(answer)

    def state_get(self, key: str) -> Any:
        """Give the stored value, or None."""
        stored = self._request("state_get", key=key)
        return stored.get("value") if stored["found"] else None

    def state_set(self, key: str, value: Any) -> None:
        """Store a JSON value."""
        self._request("state_set", key=key, value=value)

    def state_delete(self, key: str) -> None:
        """Remove a key, if it is there."""
        self._request("state_delete", key=key)

    def state_keys(self) -> list[str]:
        """List the stored keys."""
        return sorted(self._request("state_keys"))

    def log(self, level: str, message: str) -> None:
        """Send one message, without waiting."""
        call, source = self._origin() or (None, "")
        entry = {"host": "log", "call": call, "source": source, "level": level, "message": message[:_MAX_LOG_LENGTH]}
        self._channel.send(encode(entry))

    def primed_answers(self) -> dict[str, Any]:
        """Give none: in the engine only the user answers."""
        return {}

    def ask(self, question: dict[str, Any], timeout: float | None) -> dict[str, Any]:
        """Put a question to the user, and give its `status` and `values`."""
        try:
            return dict(self._request("ask", timeout, question=question))
        except Empty:
            return {"status": "timeout"}

    def _request(self, op: str, timeout: float | None = None, **details: object) -> Any:
        if os.getpid() != self._pid:
            raise Refused("`state` and `ask` do not work in a forked process; use them in the tool itself")
        if (origin := self._origin()) is None:
            raise Refused("`state` and `ask` cannot tell whose thread this is; use `contextvars.copy_context().run`")
        number = next(self._ids)
        inbox = self._waiting[number] = SimpleQueue()
        try:
            self._channel.send(encode({"host": op, "id": number, "call": origin[0], "source": origin[1], **details}))
            answer = inbox.get(timeout=timeout)
        finally:
            del self._waiting[number]
        if answer.get("error") is not None:
            raise Refused(answer["error"])
        return answer.get("value")

    def _origin(self) -> tuple[int | None, str] | None:
        if origin := caller.get():
            return origin
        # A thread that a tool started has no context, but its stack shows whose code it runs.
        frame: FrameType | None = sys._getframe()
        while frame:
            if source := self._source_of_file(frame.f_code.co_filename):
                return None, source
            frame = frame.f_back
        return None
