"""Runs requests side by side, each on a thread of its own.

The main thread is always the first choice. So while calls do not overlap, a file's import and its tools share it,
and what is tied to a thread (an SQLite connection, a signal handler) works as it does in a script.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from queue import SimpleQueue

Job = Callable[[], bytes | None]
"""Does one request, and gives the line to send unless something else will send it."""


class Threads:
    """A pool that grows whenever every thread is busy, so a tool that hangs holds up no other."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._lock = threading.Lock()
        self._main: SimpleQueue[Job | None] = SimpleQueue()
        self._idle = [self._main]

    def submit(self, job: Job) -> None:
        """Start a job at once."""
        with self._lock:
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = SimpleQueue()
            threading.Thread(target=self._work, args=[inbox], daemon=True).start()
        inbox.put(job)

    def work_on_main_thread(self) -> None:
        """Do jobs until `release_main_thread`."""
        self._work(self._main)

    def release_main_thread(self) -> None:
        """Let the main thread return, once its job is done."""
        self._main.put(None)

    def _work(self, inbox: SimpleQueue[Job | None]) -> None:
        while job := inbox.get():
            line = job()
            # Idle before the reply leaves, or the request that follows it could find this thread busy.
            with self._lock:
                self._idle.insert(len(self._idle) if inbox is self._main else 0, inbox)
            if line:
                self._send(line)
