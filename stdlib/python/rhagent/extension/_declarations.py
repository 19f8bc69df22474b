"""What an entrypoint declares: symbols, the extension that holds them, and its one registration.

Declaring only describes. It calls no tool, reads no property, and needs no engine.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import EllipsisType, SimpleNamespace
from typing import Any, TypeVar, overload

from rhagent._annotations import documented
from rhagent._loading import calling_line, open_load, reject
from rhagent._tool import MARK_ATTRIBUTE, UNTAGGED, Gate, Mark, Tag, Tool, check_declaration, mark_of
from rhagent.extension._host import log

F = TypeVar("F")

# The parts of Vis's `Extension` that rhagent lacks, and what follows from that.
_LACKING = {
    "activation": "its tools are always active",
    "prompt": "put that text in a docstring or a skill",
    "ctx": "it is never called",
    "slash_commands": "write a command in repl.rhai",
    "op_hooks": "these hooks guard nothing; write them in policy.rhai",
    "network_filters": "these filters guard nothing",
    "providers": "add the provider to config.toml",
}


@overload
def method(fn: F, /) -> F: ...
@overload
def method(
    *, tag: Tag = ..., gate: Gate | EllipsisType = ..., is_hidden: bool = ..., activity: object = ...
) -> Callable[[F], F]: ...
def method(
    fn: Any = None,
    *,
    tag: Tag = UNTAGGED,
    gate: Gate | EllipsisType = ...,
    is_hidden: bool = False,
    activity: object = None,
) -> Any:
    """Give one method of a symbol its own `tag`, and its own `gate` in place of the symbol's."""

    def mark(target: Any) -> Any:
        function = target.__func__ if isinstance(target, staticmethod | classmethod) else target
        if not callable(function):
            raise ValueError('`method` decorates a method, and takes keywords: @method(tag="mutation")')
        setattr(function, MARK_ATTRIBUTE, Mark(tag, bool(is_hidden), gate, activity is not None))
        return target

    if open_load() is None:  # in the engine its symbol reports the mistake, and drops only this method
        check_declaration("method(...)", None if gate is ... else gate, tag)
    return mark if fn is None else mark(fn)


@dataclass(frozen=True)
class Symbol:
    """A function as one tool, or an object whose public methods are the tools `name.method`.

    `gate` is "approve", "self" or None. A bad declaration raises; in the engine it is reported and the rest load.
    """

    fn: object
    name: str | None = None
    tag: Tag = UNTAGGED
    is_hidden: bool = False
    activity: object = None
    gate: Gate = field(default="approve", kw_only=True)
    _tools: list[Tool] = field(default_factory=list, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        try:
            callables = self._callables()
        except (TypeError, ValueError) as error:
            reject(error)
            return
        for name, fn in callables:
            try:
                self._tools.append(self._tool(name, fn))
            except (TypeError, ValueError) as error:
                reject(error)

    @property
    def contract(self) -> dict[str, Any]:
        """A fresh description as JSON values. For an object it holds one contract for each of its `members`."""
        if self._is_function and self._tools:
            return self._tools[0].contract
        return {"version": 1, "name": self.name, "members": [tool.contract for tool in self._tools]}

    @property
    def _is_function(self) -> bool:
        return inspect.isroutine(self.fn) or isinstance(self.fn, functools.partial)

    def _callables(self) -> list[tuple[str, Any]]:
        name = self.name or (documented(self.fn).__name__ if self._is_function else None)
        if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
            raise ValueError(f"a Symbol needs name= set to a public Python identifier, not {name!r}")
        if not isinstance(self.is_hidden, bool):
            raise TypeError(f"symbol `{name}`: is_hidden is True or False")
        check_declaration(name, self.gate, self.tag)
        if self._is_function:
            return [(name, self.fn)]
        if isinstance(self.fn, type):
            raise ValueError(f"symbol `{name}` is a class; pass an instance, such as {self.fn.__name__}()")
        if not (methods := list(_methods(self.fn, name, {}))):
            raise ValueError(f"symbol `{name}` has no public method")
        return methods

    def _tool(self, name: str, fn: Any) -> Tool:
        description = inspect.getdoc(documented(fn))
        if not description or not description.strip():
            raise ValueError(f"tool `{name}` needs a docstring, which is what the model reads")
        mark = mark_of(fn) or Mark(self.tag, self.is_hidden, ..., False)
        gate = self.gate if mark.gate is ... else mark.gate
        return Tool(fn, name=name, description=description, gate=gate, tag=mark.tag, is_hidden=mark.is_hidden)


def _methods(owner: object, path: str, seen: dict[int, str]) -> Iterator[tuple[str, Any]]:
    """Give the public callables of an object, and of the objects that it holds, with their dotted names."""
    if id(owner) in seen:
        raise ValueError(f"`{path}` is the same object as `{seen[id(owner)]}`; make one of them private")
    seen[id(owner)] = path
    declared = {name: value for cls in reversed(type(owner).__mro__) for name, value in vars(cls).items()}
    own = getattr(owner, "__dict__", {})
    for name, value in {**declared, **own}.items():
        if name.startswith("_"):
            continue
        is_bound_on_access = name not in own and (isinstance(value, staticmethod | classmethod) or callable(value))
        if is_bound_on_access or callable(value):
            yield f"{path}.{name}", getattr(owner, name) if is_bound_on_access else value
        elif _is_namespace(value):
            yield from _methods(value, f"{path}.{name}", seen)
        else:
            raise ValueError(
                f"`{path}.{name}` is a public {type(value).__name__}, and a symbol holds only methods "
                f"and objects with methods; rename it `_{name}`"
            )


def _is_namespace(value: object) -> bool:
    # The methods of a path or a logger that an object happens to hold must not become tools.
    is_standard = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    return not is_standard or isinstance(value, SimpleNamespace)


@dataclass(frozen=True, kw_only=True)
class Extension:
    """An extension's name, description and symbols.

    The other fields are Vis's. Those that would change behaviour there earn a warning from `register`.
    """

    name: str
    description: str
    symbols: Sequence[Symbol] = ()
    version: str | None = None
    kind: str | None = None
    alias: str | None = None
    env: Sequence[str] = ()
    activation: object = None
    prompt: object = None
    ctx: object = None
    slash_commands: Sequence[object] = ()
    op_hooks: Sequence[object] = ()
    providers: Sequence[object] = ()
    network_filters: Sequence[object] = ()

    def __post_init__(self) -> None:
        for part in ("name", "description"):
            text = getattr(self, part)
            if not isinstance(text, str) or not text.strip():
                raise ValueError(f"an Extension needs a {part}")
        if not isinstance(self.symbols, list | tuple) or not all(isinstance(item, Symbol) for item in self.symbols):
            raise TypeError('an Extension\'s symbols are a list such as [Symbol(Greeter(), name="greet")]')
        if not isinstance(self.env, list | tuple) or not all(str(name).isidentifier() for name in self.env):
            raise ValueError("an Extension's env is a list of names of environment variables")
        for part in ("symbols", "env", "slash_commands", "op_hooks", "providers", "network_filters"):
            object.__setattr__(self, part, tuple(getattr(self, part)))


def register(extension: Extension) -> None:
    """Make an extension's symbols tools. An entrypoint calls this once; outside the engine it only checks."""
    if not isinstance(extension, Extension):
        raise TypeError("`register` takes an Extension")
    load, file_names = open_load(), sys._getframe(1).f_globals
    if earlier := load.extension if load else file_names.get("__rhagent_extension__"):
        raise ValueError(f"`register` may be called only once, and `{earlier.name}` is already registered")
    if load:
        load.extension = extension
    else:
        file_names["__rhagent_extension__"] = extension
    for warning in _warnings(extension):
        if load:
            load.note(warning, place=calling_line(), severity="warning")
        else:
            log("warn", warning)


def _warnings(extension: Extension) -> Iterator[str]:
    for part, consequence in _LACKING.items():
        if getattr(extension, part):
            yield f"extension `{extension.name}`: `{part}` is not supported; {consequence}"
    marks = [mark_of(tool._fn) for symbol in extension.symbols for tool in symbol._tools]
    if any(symbol.activity for symbol in extension.symbols) or any(mark and mark.has_activity for mark in marks):
        yield f"extension `{extension.name}`: `activity` is not supported; its calls are shown like any other"
