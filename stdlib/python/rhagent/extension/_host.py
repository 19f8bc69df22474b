"""Chooses who serves `state`, `log` and `ask`: the engine when there is one, and `outside` otherwise.

A host only stores and asks. Values are checked before they reach it, so a tool behaves alike with either.
"""

from __future__ import annotations

import os
from typing import Any, Protocol


class Refused(RuntimeError):
    """An operation that cannot be done here, or as it was asked for."""


class Host(Protocol):
    """What the SDK needs from its surroundings."""

    def state_get(self, key: str) -> Any:
        """Give the stored value, or None."""

    def state_set(self, key: str, value: Any) -> None:
        """Store a JSON value."""

    def state_delete(self, key: str) -> None:
        """Remove a key, if it is there."""

    def state_keys(self) -> list[str]:
        """List the stored keys."""

    def log(self, level: str, message: str) -> None:
        """Record one message."""

    def primed_answers(self) -> dict[str, Any]:
        """Give the answers that were supplied in advance, by field name."""

    def ask(self, question: dict[str, Any], timeout: float | None) -> dict[str, Any]:
        """Put a question to the user, and give its `status` and `values`."""


_engine: Host | None = None


def use_engine(engine: Host) -> None:
    """Make the engine the host of this process."""
    global _engine
    _engine = engine


def host() -> Host:
    """Give the host of this process."""
    if _engine is not None:
        return _engine
    from rhagent.extension import outside

    return outside.host


def log(level: str, msg: object) -> None:
    """Record a message at a level such as "debug", "info", "warn" or "error". The model does not see it."""
    host().log(str(level).lower(), str(msg))


def notify(text: object, level: str = "info") -> None:
    """Record a message: `log` with Vis's other order of arguments."""
    log(level, text)


def host_env(name: str, default: str | None = None) -> str | None:
    """Give an environment variable, or `default` when it is not set."""
    return os.environ.get(name, default)
