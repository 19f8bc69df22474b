"""Runs async tools on one event loop, so that they can share locks and clients.

It is imported at the first async call: `asyncio` takes longer to load than the rest of the worker.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

_loop = asyncio.new_event_loop()
_tasks: set[asyncio.Task[Any]] = set()  # a loop holds its tasks only weakly


def start(work: Coroutine[Any, Any, Any], done: Callable[[Callable[[], Any]], None]) -> Callable[[], object]:
    """Run `work` in the caller's context, and give the function that cancels it.

    At its end `done` gets a function that returns its result or raises its exception.
    """
    started: list[asyncio.Task[Any]] = []

    def begin() -> None:
        task = _loop.create_task(work)
        started.append(task)
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
        task.add_done_callback(lambda _: done(task.result))

    _loop.call_soon_threadsafe(begin)
    # Two hops, so that the task has taken its first step and its own clean-up runs.
    return lambda: _loop.call_soon_threadsafe(lambda: _loop.call_soon(started[0].cancel))


def _keep_running() -> None:
    while not _loop.is_closed():
        with suppress(SystemExit, KeyboardInterrupt):  # a task that raises one stops the loop
            _loop.run_forever()


threading.Thread(target=_keep_running, daemon=True).start()
