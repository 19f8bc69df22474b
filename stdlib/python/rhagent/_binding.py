"""Turns JSON arguments into a Python call, building the dataclasses, enums and paths that the hints name.

It converts and does not validate: a value that needs no conversion reaches the function as it came.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import inspect
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

from rhagent._hints import ANY, Field, Hint, fields_of, hint_of, is_model, is_typed_dict, json_choice

T = TypeVar("T")

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_SEQUENCES = (tuple, set, frozenset, collections.deque)
_BUILT_FROM_TEXT = ("pathlib", "uuid", "decimal", "fractions", "ipaddress")


def bind(
    tool: str, signature: inspect.Signature, hints: Mapping[str, Hint], arguments: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Give the positional and keyword arguments for a call whose JSON arguments are keyed by parameter name."""
    left = dict(arguments)
    parameters = signature.parameters.values()
    has_rest = any(p.kind is p.VAR_POSITIONAL and left.get(p.name) for p in parameters)
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    missing = []
    for parameter in parameters:
        name, kind, hint = parameter.name, parameter.kind, hints[parameter.name]
        by_position = kind is parameter.POSITIONAL_ONLY or (has_rest and kind is parameter.POSITIONAL_OR_KEYWORD)
        if kind is parameter.VAR_POSITIONAL:
            rest = left.pop(name, None)
            if not isinstance(rest, list | None):
                raise TypeError(f"`{name}` takes a list")
            positional.extend(_convert(item, hint, f"{name}[{index}]") for index, item in enumerate(rest or ()))
        elif kind is parameter.VAR_KEYWORD:
            keywords.update({key: _convert(left.pop(key), hint, key) for key in list(left)})
        elif name in left and by_position:
            positional.append(_convert(left.pop(name), hint, name))
        elif name in left:
            keywords[name] = _convert(left.pop(name), hint, name)
        elif parameter.default is parameter.empty:
            missing.append(name)
        elif by_position:
            positional.append(parameter.default)
    if left:
        raise TypeError(f"{tool} has no parameter {_listed(left)}; it takes {_listed(signature.parameters) or 'none'}")
    if missing:
        raise TypeError(f"{tool} is missing the required argument {_listed(missing)}")
    return positional, keywords


def from_json(cls: type[T], value: object) -> T:
    """Build a dataclass, or any other type that a hint can name, from JSON."""
    hint = hint_of(cls)
    return cast(T, _convert(value, hint, hint.name))


def _convert(value: Any, hint: Hint, place: str) -> Any:
    if hint.kind == "union":
        return _union(value, hint, place)
    if hint.kind == "literal":
        return next((choice for choice in hint.values if _same(json_choice(choice), value)), value)
    if value is None or hint.cls is None:
        return value
    if hint.kind == "scalar":
        return _scalar(value, hint.cls)
    if issubclass(hint.cls, enum.Enum):
        return _member(value, hint.cls, place)
    if is_model(hint.cls):
        return hint.cls.model_validate(value)
    if (fields := _fields(hint.cls)) is not None:
        return _record(value, hint.cls, fields, place)
    if isinstance(value, list):
        return _sequence(value, hint, place)
    if isinstance(value, dict):
        return _mapping(value, hint, place)
    try:
        return _from_text(value, hint.cls)
    except (ArithmeticError, TypeError, ValueError):
        raise ValueError(f"`{place}` is not a valid {hint.name}: {value!r}") from None


@functools.lru_cache(maxsize=512)
def _fields(cls: type) -> dict[str, Field] | None:
    fields = fields_of(cls)
    return None if fields is None else {field.name: field for field in fields}


def _scalar(value: Any, cls: type) -> Any:
    if cls is float and (type(value) is int or value in _NOT_FINITE):
        return float(value)
    if cls is int and type(value) is float and value.is_integer():
        return int(value)
    if cls is bytes and isinstance(value, str):
        return value.encode()
    if cls is bytes and isinstance(value, dict) and list(value) == ["base64"]:
        import base64

        return base64.b64decode(value["base64"], validate=True)
    return value


def _member(value: Any, cls: type[enum.Enum], place: str) -> enum.Enum:
    for member in cls:
        if _same(json_choice(member), value):
            return member
    if isinstance(value, str) and value in cls.__members__:
        return cls[value]
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError):  # combined flags, and `_missing_`
            return cls(value)
    raise ValueError(f"`{place}` must be one of {', '.join(repr(json_choice(m)) for m in cls)}, not {value!r}")


def _record(value: Any, cls: Any, fields: dict[str, Field], place: str) -> Any:
    if issubclass(cls, tuple) and isinstance(value, list) and len(value) <= len(fields):
        value = dict(zip(fields, value, strict=False))
    if not isinstance(value, dict):
        raise TypeError(f"`{place}` takes an object with the fields {_listed(fields)}")
    built = {
        key: _convert(item, fields[key].hint if key in fields else ANY, f"{place}.{key}") for key, item in value.items()
    }
    if is_typed_dict(cls):
        return built
    if unknown := [key for key in value if key not in fields]:
        raise TypeError(f"`{place}` has no field {_listed(unknown)}; its fields are {_listed(fields)}")
    # A field that the class computes is in its results, so it may come back as an argument.
    computed = [field.name for field in dataclasses.fields(cls) if not field.init] if _is_dataclass(cls) else []
    if missing := [name for name, field in fields.items() if field.required and name not in (*value, *computed)]:
        raise TypeError(f"`{place}` is missing the required field {_listed(missing)}")
    return cls(**{key: item for key, item in built.items() if key not in computed})


def _is_dataclass(cls: object) -> bool:
    return dataclasses.is_dataclass(cls)


def _item_hints(hint: Hint, count: int) -> list[Hint]:
    arguments = hint.arguments
    if hint.cls is tuple and arguments and arguments[-1].name != "...":
        return [*arguments[:count], *[ANY] * (count - len(arguments))]
    return [arguments[0] if arguments else ANY] * count


def _sequence(value: list[Any], hint: Hint, place: str) -> Any:
    hints = _item_hints(hint, len(value))
    items = [_convert(item, hints[index], f"{place}[{index}]") for index, item in enumerate(value)]
    if hint.cls in _SEQUENCES:
        return hint.cls(items)
    return set(items) if hint.cls in (collections.abc.Set, collections.abc.MutableSet) else items


def _mapping(value: dict[str, Any], hint: Hint, place: str) -> Any:
    keys, items = (*hint.arguments, ANY, ANY)[:2]
    built = {_key(key, keys, place): _convert(item, items, f"{place}.{key}") for key, item in value.items()}
    return hint.cls(built) if hint.cls in (collections.OrderedDict, collections.Counter) else built


def _key(key: str, hint: Hint, place: str) -> Any:
    """Convert an object's key, which JSON holds as text even when it is a number."""
    if not _fits(key, hint):
        import json

        with suppress(TypeError, ValueError):
            if isinstance(number := json.loads(key), int | float):
                return _convert(number, hint, place)
    return _convert(key, hint, place)


def _from_text(value: Any, cls: Any) -> Any:
    module = cls.__module__.partition(".")[0]
    if module == "datetime" and hasattr(cls, "fromisoformat") and isinstance(value, str):
        return cls.fromisoformat(value[:-1] + "+00:00" if value.endswith("Z") else value)
    if module == "datetime" and cls.__name__ == "timedelta":
        return cls(seconds=value)
    if cls is os.PathLike:
        from pathlib import Path

        return Path(str(value))
    return cls(str(value)) if module in _BUILT_FROM_TEXT else value


def _arms(hint: Hint) -> list[Hint]:
    return [arm for argument in hint.arguments for arm in _arms(argument)] if hint.kind == "union" else [hint]


def _union(value: Any, hint: Hint, place: str) -> Any:
    """Convert with the first arm that the value fits. A number keeps its own type when that is an arm."""
    arms = [arm for arm in _arms(hint) if arm.kind != "null"]
    if value is None or (isinstance(value, int | float) and any(arm.cls is type(value) for arm in arms)):
        return value
    if len(arms) == 1:
        return _convert(value, arms[0], place)
    failure = None
    for arm in arms:
        if _fits(value, arm):
            try:
                return _convert(value, arm, place)
            except (TypeError, ValueError) as error:
                failure = failure or error
    if failure:
        raise failure
    return value


def _fits(value: Any, hint: Hint) -> bool:
    """Tell whether a JSON value has the shape of a type."""
    cls = hint.cls
    if hint.kind == "union":
        return any(_fits(value, arm) for arm in hint.arguments)
    if hint.kind == "literal":
        return any(_same(json_choice(choice), value) for choice in hint.values)
    if cls is None or cls is object:
        return value is None or hint.kind != "null"
    if value is None:
        return False
    if hint.kind == "scalar":
        return type(_scalar(value, cls)) is cls
    if issubclass(cls, enum.Enum):
        return any(type(json_choice(member)) is type(value) for member in cls)
    if (fields := _fields(cls)) is not None:
        if not isinstance(value, dict):
            return isinstance(value, list) and issubclass(cls, tuple)
        is_complete = all(name in value for name, field in fields.items() if field.required)
        return is_complete and all(key in fields and _fits(item, fields[key].hint) for key, item in value.items())
    if issubclass(cls, Mapping):
        items = (*hint.arguments, ANY, ANY)[1]
        return isinstance(value, dict) and all(_fits(item, items) for item in value.values())
    if issubclass(cls, Iterable):
        return isinstance(value, list) and all(map(_fits, value, _item_hints(hint, len(value))))
    return isinstance(value, str) or (type(value) in (int, float) and cls.__name__ in ("Decimal", "timedelta"))


def _same(choice: object, value: object) -> bool:
    return choice == value and isinstance(choice, bool) == isinstance(value, bool)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
