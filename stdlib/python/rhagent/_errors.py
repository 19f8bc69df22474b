"""The exceptions that an engine raises."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rhagent._records import Result


class Error(Exception):
    """The base of rhagent's exceptions."""

    result: Result[Any] | None = None
    """How the run ended, with its text and usage, if the error is a run's."""


class ConfigError(Error):
    """A bad argument or setting, such as an unknown agent or a missing key. Nothing was spent."""


class ScriptError(Error):
    """A Rhai script did not compile, or threw."""


class RunError(Error):
    """The work failed, as when a provider refuses."""


class LimitError(RunError):
    """A limit on steps, tokens, cost or time ended the work."""


class BlockedError(RunError):
    """A call needed an approval, and the engine has no `approve` callback."""


_BY_KIND = {"config": ConfigError, "script": ScriptError, "limit": LimitError, "blocked": BlockedError}


def of_fault(fault: Mapping[str, str]) -> Error:
    """Give the exception for a `message` and a `kind`, which is a kind of error or a run's status."""
    return _BY_KIND.get(fault["kind"], RunError)(fault["message"])
