"""Declares an extension package, and gives tools `state`, `log`, `shell` and `ask`.

Everything here also works with no engine, so an extension is tested with plain pytest: see `outside`.
"""

from __future__ import annotations

from typing import Any

from rhagent.extension import _lacking, outside
from rhagent.extension._ask import Answer, ask, forget, reveal
from rhagent.extension._declarations import Extension, Symbol, method, register
from rhagent.extension._form import (
    checkbox,
    column,
    heading,
    multiline,
    multiselect,
    option,
    otp,
    paragraph,
    password,
    plaintext,
    row,
    select,
    slider,
)
from rhagent.extension._host import Refused, host_env, log, notify
from rhagent.extension._shell import Shell, shell
from rhagent.extension._state import state

__all__ = [
    "Answer",
    "Extension",
    "Refused",
    "Shell",
    "Symbol",
    "ask",
    "checkbox",
    "column",
    "forget",
    "heading",
    "host_env",
    "log",
    "method",
    "multiline",
    "multiselect",
    "notify",
    "option",
    "otp",
    "outside",
    "paragraph",
    "password",
    "plaintext",
    "register",
    "reveal",
    "row",
    "select",
    "shell",
    "slider",
    "state",
]


def __getattr__(name: str) -> Any:
    return _lacking.stand_in(name)
