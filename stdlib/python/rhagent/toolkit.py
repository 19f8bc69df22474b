"""Makes tools for a plugin file: `TOOLS = [make_cli_tool(fn)]`.

The schema comes from the function's type hints and the description from its docstring.
"""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, cast

from rhagent._annotations import documented
from rhagent._loading import reject
from rhagent._results import error_text
from rhagent._tool import UNTAGGED, Gate, Tag, Tool, mark_of

__all__ = ["DEFAULT_CAP", "CliTool", "Gate", "make_cli_tool"]

DEFAULT_CAP = 1000
"""How many lines of a result the model sees, unless the tool says otherwise."""


class CliTool(Tool):
    """A plugin's tool, made by `make_cli_tool`. It has a `name`, a `description` and a `contract`."""

    @property
    def metadata(self) -> dict[str, Any]:
        """The declared gate, in the form that VisvoAI CLI's tools give it."""
        return {"gate": None if self._gate == "none" else self._gate}

    def invoke(self, arguments: Mapping[str, Any]) -> str:
        """Run the tool in a test, with no gate: JSON arguments in, capped text or `ERROR: Type: message` out."""
        try:
            return self._shown(self._run(arguments))
        except Exception as error:
            return f"ERROR: {error_text(error)}"

    async def ainvoke(self, arguments: Mapping[str, Any]) -> str:
        """Do what `invoke` does, on the running event loop."""
        try:
            return self._shown(await self._run_async(arguments))
        except Exception as error:
            return f"ERROR: {error_text(error)}"

    def _shown(self, result: object) -> str:
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        lines, cap = text.splitlines(), self._cap or DEFAULT_CAP
        if len(lines) <= cap:
            return text
        head, tail = lines[: cap - cap // 2], lines[len(lines) - cap // 2 :]
        return "\n".join([*head, f"[{len(lines) - cap} lines left out]", *tail])


def make_cli_tool(
    fn: Callable[..., Any],
    *,
    gate: Gate = "approve",
    cap: int = DEFAULT_CAP,
    name: str | None = None,
    tag: Tag | None = None,
) -> CliTool:
    """Make a tool of a sync or async function.

    Args:
        fn: The function. Its docstring is what the model reads.
        gate: "approve" asks the user before each call, "self" leaves the asking to the tool, and None runs freely.
        cap: The most lines of a result that the model sees.
        name: The tool's name, when it is not the function's.
        tag: "observation" if it only looks. Then plan mode allows it, and with no gate its calls may overlap.

    A bad declaration raises TypeError or ValueError. In the engine it is reported instead, and the other tools load.
    """
    try:
        return _declare(fn, gate, cap, name, tag)
    except (TypeError, ValueError) as error:
        reject(error)
        return cast(CliTool, _REJECTED)


_REJECTED = object()
"""Stands in `TOOLS` for a tool whose problem has been reported."""


def _declare(fn: Callable[..., Any], gate: Gate, cap: int, name: str | None, tag: str | None) -> CliTool:
    if not callable(fn):
        raise TypeError(f"make_cli_tool takes a function, not a value of type {type(fn).__name__}")
    source = documented(fn)
    name = name or getattr(fn, "__name__", None) or getattr(source, "__name__", None)
    if not isinstance(name, str) or name == "__call__" or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError(f"{name!r} cannot name a tool; pass name= with up to 64 ASCII letters, digits, `_` or `-`")
    if type(cap) is not int or not 0 < cap < 2**32:
        raise ValueError(f"tool `{name}`: cap is a positive number of lines, not {cap!r}")
    mark = mark_of(fn)
    tag = tag or (mark.tag if mark else UNTAGGED)
    return CliTool(fn, name=name, description=inspect.getdoc(source) or name, gate=gate, tag=tag, cap=cap)
