"""Reads signatures and annotations as their author wrote them.

Nothing here evaluates an annotation. From Python 3.14, `inspect.signature` and `__annotations__` both would.
"""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

UNREADABLE = "<unreadable annotation>"


class Written(NamedTuple):
    """An annotation, as an object or as source text, and the names that it can see."""

    annotation: object
    scope: Mapping[str, object]


def signature_of(fn: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, Written]]:
    """Give the parameters that a caller of `fn` sees, and their annotations by name, with `return`."""
    stand_in, function = _without_annotations(fn)
    signature = inspect.signature(stand_in)
    if function is None:
        given = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        given["return"] = signature.return_annotation
        scope = module_scope(fn)
        return signature, {name: Written(annotation, scope) for name, annotation in given.items()}
    annotate = getattr(function, "__annotate__", None)
    owner = type(fn.__self__) if isinstance(fn, MethodType) else object
    scope = _scope(function, _inner_classes(owner), _cells(annotate), function.__globals__)
    annotations = function.__annotations__ if annotate is None else _as_text(annotate)
    if annotations is None:
        annotations = dict.fromkeys([*signature.parameters, "return"], UNREADABLE)
    return signature, {name: Written(annotation, scope) for name, annotation in annotations.items()}


def documented(fn: Any) -> Any:
    """Give the object whose name and docstring stand for `fn`."""
    while isinstance(fn, functools.partial) and "__doc__" not in vars(fn):
        fn = fn.func
    if not fn.__doc__ and not inspect.isroutine(fn) and inspect.isfunction(type(fn).__call__):
        return type(fn).__call__
    return fn


def class_annotations(cls: type) -> dict[str, Written]:
    """Give the annotations in the bodies of a class and its bases."""
    found: dict[str, Written] = {}
    for base in reversed(cls.__mro__):
        annotate = getattr(base, "__annotate__", None)
        cells = _cells(annotate)
        annotations = vars(base).get("__annotations__")
        if annotations is None and annotate is not None:
            # `typing` hides the compiler's function in one of its own, and a TypedDict's bases leave its MRO.
            for parent in cells.get("bases", ()):
                found.update(class_annotations(parent))
            annotate = cells.get("own_annotate") or cells.get("original_annotate") or annotate
            annotations = cells.get("own_annotations") or cells.get("checked_types") or _as_text(annotate)
        scope = _scope(base, {base.__name__: base}, _inner_classes(base), _cells(annotate), module_scope(base))
        found.update({name: Written(annotation, scope) for name, annotation in (annotations or {}).items()})
    return found


def alias_value(alias: Any) -> Written | None:
    """Give the right side of a top-level `type` statement from its source, since `__value__` would evaluate it."""
    if sys.version_info >= (3, 12):
        with suppress(KeyError, OSError, SyntaxError, TypeError):
            for node in reversed(ast.parse(inspect.getsource(sys.modules[alias.__module__])).body):
                if isinstance(node, ast.TypeAlias) and node.name.id == alias.__name__:
                    return Written(node.value, _scope(alias, module_scope(alias)))
    return None


def module_scope(owner: object) -> Mapping[str, object]:
    """Give the names visible at the top of the module that defined `owner`."""
    module = sys.modules.get(getattr(owner, "__module__", ""), builtins)
    return ChainMap(vars(module), vars(builtins))


def _scope(owner: object, *layers: Any) -> Mapping[str, object]:
    variables = getattr(owner, "__type_params__", ())
    named = {variable.__name__: variable for variable in variables} if isinstance(variables, tuple) else {}
    return ChainMap(named, *layers, vars(builtins))


def _inner_classes(cls: type) -> dict[str, object]:
    # Only classes, or the default of a field such as `date: date = None` would hide its type.
    members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
    return {name: value for name, value in members if isinstance(value, type)}


def _cells(function: object) -> dict[str, Any]:
    found = {}
    if isinstance(function, FunctionType):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that is not assigned yet
                found[name] = cell.cell_contents
    return found


def _without_annotations(fn: Any) -> tuple[Callable[..., Any], FunctionType | None]:
    """Give a callable with the parameters of `fn` and no annotations, and the function that has them."""
    if isinstance(fn, MethodType):
        stand_in, function = _without_annotations(fn.__func__)
        return MethodType(stand_in, fn.__self__), function
    if isinstance(fn, functools.partial):
        stand_in, function = _without_annotations(fn.func)
        return functools.partial(stand_in, *fn.args, **fn.keywords), function
    if isinstance(inspect.getattr_static(fn, "__signature__", None), inspect.Signature):
        return fn, None
    if inspect.getattr_static(fn, "__wrapped__", None) is not None:
        return _without_annotations(fn.__wrapped__)
    if isinstance(fn, FunctionType):
        copy = FunctionType(fn.__code__, {}, fn.__name__, fn.__defaults__, fn.__closure__)
        copy.__kwdefaults__ = fn.__kwdefaults__
        return copy, fn
    entry = inspect.getattr_static(fn, "__init__") if isinstance(fn, type) else type(fn).__call__
    return _without_annotations(MethodType(entry, fn)) if isinstance(entry, FunctionType) else (fn, None)


def _as_text(annotate: object) -> dict[str, Any] | None:
    """Turn deferred annotations back into source text, or give None when that cannot be done safely.

    `annotationlib` tries the function with its real names first, so it gets a copy that can reach none of them.
    """
    if sys.version_info >= (3, 14) and isinstance(annotate, FunctionType):
        import dis

        import annotationlib

        code = annotate.__code__
        # A special attribute of a constant, such as `().__class__`, is the one way left to real objects.
        if any(step.opname == "LOAD_ATTR" and step.argval.startswith("__") for step in dis.get_instructions(code)):
            return None
        cut_off = FunctionType(code, {"__builtins__": {}}, closure=tuple(CellType() for _ in code.co_freevars))
        with suppress(Exception):
            return dict(annotationlib.call_annotate_function(cut_off, annotationlib.Format.STRING))
    return None
