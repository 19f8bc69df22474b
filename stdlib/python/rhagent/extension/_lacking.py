"""Stands in for the parts of Vis's API that rhagent lacks, so that a file which names them still loads.

A declaration is accepted, and earns a warning when it is registered. An operation raises `Refused` when it is used.
"""

from __future__ import annotations

import functools
from typing import Any

from rhagent.extension._host import Refused

_DECLARATIONS = ("SlashCommand", "OpHook", "NetworkFilter", "Host", "LiveView")
_DECLARATION_FAMILIES = ("Activity", "Provider")
_JAILED = ("jailed_shell", "jailed_shell_session")
_LIVE_VIEWS = ("live", "status", "progress", "stat", "steps", "output", "table", "table_column", "table_row", "link")
_FOR_HOOKS = ("ok", "err", "block", "strings_of")


class _Declaration:
    def __init__(self, *args: object, **named: object) -> None:
        vars(self).update(named)


class _Operation:
    def __init__(self, name: str, remedy: str) -> None:
        self._name = name
        self._remedy = remedy

    def __call__(self, *args: object, **named: object) -> Any:
        raise Refused(f"`{self._name}` needs the Vis engine; {self._remedy}")

    def __getattr__(self, name: str) -> _Operation:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Operation(f"{self._name}.{name}", self._remedy)


@functools.cache
def stand_in(name: str) -> Any:
    """Give the stand-in for one of Vis's names, or raise AttributeError for any other name."""
    if name in _DECLARATIONS or name.startswith(_DECLARATION_FAMILIES):
        return type(name, (_Declaration,), {})
    if name == "Interrupted":
        return type(name, (Exception,), {})
    if name == "publish_activity":
        return lambda presentation: False  # Vis's own answer when nothing shows it
    if name in _JAILED:
        return _Operation(name, "`shell` runs a command with no jail")
    if name in _LIVE_VIEWS:
        return _Operation(name, "report progress with `log`")
    if name in _FOR_HOOKS:
        return _Operation(name, "rhagent runs no slash commands or hooks from an extension")
    if name == "fs":
        return _Operation(name, "use `open` or `pathlib`")
    raise AttributeError(f"module 'rhagent.extension' has no attribute {name!r}")
