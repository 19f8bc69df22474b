"""Answers the engine's requests: one JSON object a line, in any order, each with exactly one reply.

    {"id": 1, "op": "describe", "source": SOURCE}
        -> {"id": 1, "value": {"description": TEXT, "tools": CONTRACTS, "problems": PROBLEMS}}
    {"id": 2, "op": "call", "source": SOURCE, "tool": NAME, "arguments": BY_NAME}
        -> {"id": 2, "value": JSON} or {"id": 2, "error": "Type: message"}

`{"op": "cancel", "id": 2}` cancels an async call. `{"op": "answer", ...}` answers a request from `host`.
The worker exits when its input ends, whatever its tools are doing.
"""

from __future__ import annotations

import atexit
import contextvars
import inspect
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from rhagent._results import error_text
from rhagent._worker.channel import Channel, encode
from rhagent._worker.host import EngineHost, caller
from rhagent._worker.sources import Sources
from rhagent._worker.threads import Threads
from rhagent.extension._host import use_engine
from rhagent.extension._shell import end_all

_EXIT_GRACE_SECONDS = 0.3


def serve() -> None:
    """Be the worker until the engine closes the pipe."""
    sys.dont_write_bytecode = True  # the SDK is imported by now, and nothing else is ours to write beside
    atexit.register(_exit)  # first in, so it runs after the tools' own handlers
    _Server().run()


class _Request:
    def __init__(self, message: dict[str, Any]) -> None:
        self.message = message
        self.id = message.get("id")
        self.is_cancelled = False
        self.cancel: Callable[[], object] | None = None


class _Server:
    def __init__(self) -> None:
        self._project = os.getcwd()
        self._channel = Channel()
        self._sources = Sources()
        self._host = EngineHost(self._channel, self._sources.source_of_file)
        self._threads = Threads(self._channel.send)
        self._running: dict[object, _Request] = {}

    def run(self) -> None:
        use_engine(self._host)
        threading.Thread(target=self._read, daemon=True).start()
        self._threads.work_on_main_thread()

    def _read(self) -> None:
        try:
            for message in self._channel.messages():
                self._route(message)
        finally:
            self._threads.release_main_thread()
            if not self._running:
                time.sleep(_EXIT_GRACE_SECONDS)  # for the main thread to run the tools' `atexit` handlers
            _exit()

    def _route(self, message: dict[str, Any]) -> None:
        op = message.get("op")
        if op == "answer":
            self._host.deliver(message)
        elif op == "cancel":
            if request := self._running.get(message.get("id")):
                request.is_cancelled = True
                if request.cancel:
                    request.cancel()
        else:
            if not self._running:
                with suppress(OSError):
                    os.chdir(self._project)  # an earlier tool may have moved
            request = self._running[message.get("id")] = _Request(message)
            self._threads.submit(partial(contextvars.Context().run, self._do, request))

    def _do(self, request: _Request) -> bytes | None:
        try:
            value = self._begin(request)
            if not inspect.iscoroutine(value):
                return self._reply(request, lambda: value)
            from rhagent._worker import loop

            request.cancel = loop.start(value, lambda result: self._channel.send(self._reply(request, result)))
            if request.is_cancelled:
                request.cancel()
            return None
        except BaseException as error:
            return self._failure(request, error)

    def _begin(self, request: _Request) -> Any:
        op, source = request.message.get("op"), request.message.get("source")
        if op not in ("describe", "call") or not isinstance(source, dict):
            raise ValueError(f"the worker takes `describe` and `call`, each with a source, not {op!r}")
        caller.set((request.id if op == "call" else None, source["path"]))
        if op == "describe":
            return self._sources.describe(source)
        return self._sources.tool(source, request.message["tool"])._start(request.message.get("arguments") or {})

    def _reply(self, request: _Request, result: Callable[[], Any]) -> bytes:
        try:
            line = encode({"id": request.id, "value": result()})
        except BaseException as error:
            return self._failure(request, error)
        self._running.pop(request.id, None)
        return line

    def _failure(self, request: _Request, error: BaseException) -> bytes:
        self._running.pop(request.id, None)
        return encode({"id": request.id, "error": error_text(error)})


def _exit() -> None:
    """Leave without waiting for threads that tools started."""
    try:
        end_all()
    finally:
        os._exit(0)
