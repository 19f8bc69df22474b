"""A Python callable together with its declaration: the form in which every Python tool is described and run.

A tool with a malformed gate is never built, so a typo cannot widen anything.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from rhagent._annotations import signature_of
from rhagent._binding import bind
from rhagent._contract import describe_callable
from rhagent._hints import Hint, resolve
from rhagent._results import to_json

Gate = Literal["approve", "self", "none"] | None
Tag = Literal["observation", "mutation"]


class _Untagged(str):
    """The default tag. It reads as "observation", but nobody said so."""


UNTAGGED: Any = _Untagged("observation")


class Mark(NamedTuple):
    """What `method(...)` declared about a function. A gate of `...` leaves the choice to its symbol."""

    tag: str
    is_hidden: bool
    gate: object
    has_activity: bool


MARK_ATTRIBUTE = "__rhagent_mark__"


def mark_of(fn: object) -> Mark | None:
    """Give the mark that `method(...)` left on a function."""
    mark = getattr(fn, MARK_ATTRIBUTE, None)
    return mark if isinstance(mark, Mark) else None


def check_declaration(name: str, gate: object, tag: object) -> None:
    """Raise a ValueError unless the gate and the tag are among the known ones."""
    if gate not in (None, "none", "approve", "self"):
        raise ValueError(f'tool `{name}`: unknown gate {gate!r}; use "approve", "self" or None')
    if tag not in ("observation", "mutation"):
        raise ValueError(f'tool `{name}`: unknown tag {tag!r}; use "observation" or "mutation"')


class Tool:
    """A callable that rhagent can describe and run. Calling it calls the function itself."""

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        name: str,
        description: str,
        gate: object,
        tag: str,
        cap: int | None = None,
        is_hidden: bool = False,
    ) -> None:
        check_declaration(name, gate, tag)
        self.name = name
        self.description = description
        self._fn = fn
        self._gate = gate or "none"
        self._tag = tag
        self._cap = cap
        self._is_hidden = is_hidden
        self._signature, self._annotations = signature_of(fn)

    @property
    def _contract_for_engine(self) -> dict[str, Any]:
        """The gate must assume that a tool with no tag may write."""
        return self.contract | ({"tag": "mutation"} if self._tag is UNTAGGED else {})

    @property
    def contract(self) -> dict[str, Any]:
        """A fresh copy of the tool's description as JSON values. It holds no default value."""
        return {
            "version": 1,
            "name": self.name,
            "tag": str(self._tag),
            "description": self.description,
            **describe_callable(self._signature, self._resolve_hints(), self.description),
            "gate": self._gate,
            **({} if self._cap is None else {"cap": self._cap}),
            **({"hidden": True} if self._is_hidden else {}),
        }

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._fn(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    @property
    def _is_async(self) -> bool:
        """Whether the function is declared `async`. One that is not may still return an awaitable."""
        return inspect.iscoroutinefunction(self._fn) or inspect.isasyncgenfunction(self._fn)

    def _start(self, arguments: Mapping[str, Any]) -> Any:
        """Call with JSON arguments keyed by parameter name. Give the JSON result, or a coroutine that gives it."""
        result = self._call(arguments)
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            return _finish(result)
        return to_json(result)

    async def _run_async(self, arguments: Mapping[str, Any]) -> Any:
        """Call on the running loop and give the JSON result. A function that is not `async` gets a thread."""
        import asyncio

        result = self._start(arguments) if self._is_async else await asyncio.to_thread(self._start, arguments)
        return await result if inspect.iscoroutine(result) else result

    def _run(self, arguments: Mapping[str, Any]) -> Any:
        """Call from a thread with no running loop, and give the JSON result."""
        result = self._start(arguments)
        if inspect.iscoroutine(result):
            import asyncio

            return asyncio.run(result)
        return result

    def _call(self, arguments: Mapping[str, Any]) -> Any:
        positional, keywords = bind(self.name, self._signature, self._hints, arguments)
        return self._fn(*positional, **keywords)

    @cached_property
    def _hints(self) -> dict[str, Hint]:
        # Resolved at the first call, by when the classes further down the file exist.
        return self._resolve_hints()

    def _resolve_hints(self) -> dict[str, Hint]:
        return {name: resolve(self._annotations.get(name)) for name in (*self._signature.parameters, "return")}


async def _finish(result: Awaitable[Any] | Any) -> Any:
    return to_json(await result if inspect.isawaitable(result) else [item async for item in result])
