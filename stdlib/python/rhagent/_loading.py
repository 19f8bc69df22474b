"""Collects what a file declares, and its mistakes, while the engine loads it.

In the engine a bad declaration costs one tool and the rest of the file loads. Anywhere else it raises at once.
"""

from __future__ import annotations

import os
import sys
from contextvars import ContextVar
from typing import Any

SDK_FOLDER = os.path.dirname(os.path.abspath(__file__)) + os.sep


class Load:
    """One attempt to load a plugin file or an extension's entrypoint."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.problems: list[dict[str, Any]] = []
        self.extension: Any = None
        self.is_open = True

    def note(self, message: str, *, place: tuple[str, int | None] | None = None, severity: str = "error") -> None:
        """Record a problem at a file and line, or for the file as a whole."""
        file, line = place or (self.file, None)
        self.problems.append({"file": file, "line": line, "message": message, "severity": severity})


current_load: ContextVar[Load | None] = ContextVar("current_load", default=None)


def open_load() -> Load | None:
    """Give the load that the running code is part of."""
    load = current_load.get()
    return load if load and load.is_open else None


def reject(error: Exception) -> None:
    """Report a bad declaration. When this returns, the caller must leave that tool out."""
    if (load := open_load()) is None:
        raise error
    load.note(str(error), place=calling_line())


def calling_line() -> tuple[str, int | None]:
    """Give the file and line at which the user's code called into the SDK."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith((SDK_FOLDER, "<")):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
