"""Carries JSON lines between the worker and the engine.

The pipes are private: nothing that a tool prints, reads, starts or forks can touch them.
"""

from __future__ import annotations

import io
import json
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

MAX_MESSAGE = 16_000_000

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def encode(message: dict[str, Any]) -> bytes:
    """Give a message's line, or raise a ValueError when it is too long for the engine."""
    text = _encode(message) + "\n"
    try:
        line = text.encode()
    except UnicodeEncodeError:
        line = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
    if len(line) > MAX_MESSAGE:
        raise ValueError(f"the value takes {len(line):,} bytes as JSON and the limit is 16 MB; use a file instead")
    return line


class Channel:
    """Takes over stdin and stdout, and leaves tools an empty input and stderr in their place."""

    def __init__(self) -> None:
        self._input, self._output = os.dup(0), os.dup(1)  # `dup` makes them non-inheritable
        self._sending = threading.Lock()
        _point_at_nothing(0)
        os.dup2(2, 1)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
        # A forked child that held the pipes would hide the worker's death from the engine.
        os.register_at_fork(after_in_child=self._leave)

    def messages(self) -> Iterator[dict[str, Any]]:
        """Give each message from the engine, until it closes the pipe."""
        with open(self._input, "rb", closefd=False) as lines:
            for line in filter(bytes.strip, lines):
                try:
                    message = json.loads(line)
                except (RecursionError, ValueError):
                    message = None
                if isinstance(message, dict):
                    yield message
                else:
                    os.write(2, b"rhagent worker: skipped a line that is not a JSON object\n")

    def send(self, line: bytes) -> None:
        """Write one whole line. With the engine gone or the pipe closed, there is nothing left to do but exit."""
        with self._sending:
            rest = memoryview(line)
            try:
                while rest:
                    rest = rest[os.write(self._output, rest) :]
            except OSError:
                os._exit(1)

    def _leave(self) -> None:
        self._sending = threading.Lock()
        _point_at_nothing(self._input, inheritable=False)
        _point_at_nothing(self._output, inheritable=False)


def _point_at_nothing(descriptor: int, *, inheritable: bool = True) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, descriptor, inheritable)
    os.close(nothing)
