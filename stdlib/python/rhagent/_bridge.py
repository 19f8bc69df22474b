"""Carries the native engine's messages to whoever waits for them, and runs the tools that they call for.

A message is `[job, kind, body]`. Every question in one is answered or withdrawn, so a run never waits for nothing.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import itertools
import json
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from rhagent._errors import ConfigError
from rhagent._records import ApprovalRequest
from rhagent._results import error_text, to_json
from rhagent._tool import Tool

if TYPE_CHECKING:
    from rhagent._inbox import Recipient

try:
    import rhagent._native as native
except ModuleNotFoundError as missing:
    raise ImportError("this copy of rhagent has only the tool SDK; `rhagent.Engine` needs the wheel") from missing

__all__ = ["Approver", "Bridge", "encode", "native"]

Approver = Callable[[ApprovalRequest], bool | str | Awaitable[bool | str]]


def encode(value: object) -> bytes:
    """Give a value as JSON for the native module."""
    return json.dumps(to_json(value), ensure_ascii=False).encode(errors="replace")


class Bridge:
    """A native engine, with the thread that collects its messages."""

    def __init__(
        self,
        settings: Mapping[str, object],
        tools: Mapping[str, Tool],
        approve: Approver | None,
        on_print: Callable[[str], object] | None,
    ) -> None:
        self._native = native.Engine(encode(settings))
        self._tools, self._approve, self._on_print = tools, approve, on_print
        self._process = os.getpid()
        self._numbers = itertools.count(1)
        self._inboxes: dict[int, Recipient] = {}
        self._open_questions: dict[int, Future[Any] | None] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_lock = threading.Lock()
        threading.Thread(target=self._deliver_all, name="rhagent-post", daemon=True).start()

    @property
    def native(self) -> native.Engine:
        """The native engine, whose threads do not survive a fork."""
        if os.getpid() != self._process:
            raise ConfigError("this engine was made before a fork; make one in each process")
        return self._native

    def start(self, inbox: Recipient, begin: Callable[[int], None]) -> None:
        """Begin a job whose messages go to `inbox`."""
        job = next(self._numbers)
        self._inboxes[job] = inbox
        inbox.jobs.add(job)
        try:
            begin(job)
        except Exception:
            self._inboxes.pop(job, None)
            inbox.jobs.remove(job)
            raise

    def close(self) -> None:
        """Cancel every job, and end the engine's threads and children."""
        if os.getpid() == self._process:
            self._native.close()

    def _deliver_all(self) -> None:
        while messages := self._native.collect():
            for message in messages:
                try:
                    self._deliver(*json.loads(message))
                except Exception:
                    sys.excepthook(*sys.exc_info())
        for job in list(self._inboxes):
            self._deliver(job, "fault", {"kind": "interrupted", "message": "the engine was closed"})
        if loop := self._loop:
            loop.call_soon_threadsafe(loop.stop)

    def _deliver(self, job: int, kind: str, body: Any) -> None:
        inbox = self._inboxes.pop(job, None) if kind in ("done", "fault") else self._inboxes.get(job)
        if kind == "print" and self._on_print:
            self._on_print(body)
        elif kind == "withdraw":
            if pending := self._open_questions.pop(body, None):
                pending.cancel()
        elif kind in ("call", "approve"):
            question, subject = body
            self._open_questions[question] = None
            if inbox is None:
                self._answer(question, {"error": "nobody waits for this call"})
            elif kind == "call":
                self._call(inbox, question, self._tools[subject[0]], subject[1])
            else:
                inbox.put((job, kind, body))
        elif inbox:
            inbox.put((job, kind, body))

    def _call(self, inbox: Recipient, question: int, tool: Tool, arguments: Mapping[str, Any]) -> None:
        def finish(value: object, error: BaseException | None) -> None:
            self._answer(question, {"value": value} if error is None else {"error": error_text(error)})

        self._perform(inbox, question, lambda: tool._start(arguments), finish, on_thread=not tool._is_async)

    def ask(self, inbox: Recipient, job: int, question: int, request: ApprovalRequest) -> None:
        """Put a request to the callback. A sync one runs on the caller's thread, unless that is an event loop's."""

        def finish(verdict: object, error: BaseException | None) -> None:
            if error is not None:
                inbox.put((job, "raise", error))
                self._native.cancel(job)
            self._answer(question, verdict if verdict is True or isinstance(verdict, str) else False)

        if (approve := inbox.approve or self._approve) and question in self._open_questions:
            on_thread = inbox.loop is not None and not inspect.iscoroutinefunction(approve)
            self._perform(inbox, question, lambda: approve(request), finish, on_thread=on_thread)

    def _perform(
        self,
        inbox: Recipient,
        question: int,
        work: Callable[[], object],
        finish: Callable[[object, BaseException | None], None],
        on_thread: bool,
    ) -> None:
        """Do `work` in the caller's context. What it gives is awaited on the caller's loop, if it can be awaited."""

        async def settle(pending: Awaitable[object]) -> None:
            try:
                finish(await pending, None)
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                if question in self._open_questions:
                    finish(None, error)

        def begin() -> None:
            try:
                outcome = work()
                if not inspect.isawaitable(outcome):
                    return finish(outcome, None)
                waiting = asyncio.run_coroutine_threadsafe(settle(outcome), inbox.loop or self._own_loop())
                if question in self._open_questions and not waiting.done():
                    self._open_questions[question] = waiting
                    waiting.add_done_callback(lambda _: self._open_questions.pop(question, None))
                else:
                    waiting.cancel()
            except BaseException as error:
                finish(None, error)

        context = inbox.context.copy()
        if not on_thread:
            return context.run(begin)
        # A thread for each call: a pool would cap a batch's jobs, and would hold up the exit after a Ctrl-C.
        try:
            threading.Thread(target=context.run, args=(begin,), name="rhagent-tool", daemon=True).start()
        except RuntimeError as error:
            finish(None, error)

    def _answer(self, question: int, answer: object) -> None:
        self._open_questions.pop(question, None)
        self._native.answer(question, json.dumps(answer, ensure_ascii=False).encode(errors="replace"))

    def _own_loop(self) -> asyncio.AbstractEventLoop:
        """The loop for callers that have none. It lasts, so that a tool may keep a connection between calls."""

        def serve(loop: asyncio.AbstractEventLoop) -> None:
            with contextlib.closing(loop):
                loop.run_forever()

        with self._loop_lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=serve, args=(self._loop,), name="rhagent-loop", daemon=True).start()
            return self._loop
