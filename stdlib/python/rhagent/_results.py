"""Turns what a tool returns or raises into plain JSON values and error text.

The outcome is always something that the engine's JSON reader accepts, or an error that says why not.
"""

from __future__ import annotations

import dataclasses
import enum
import itertools
import json
import math
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rhagent._hints import is_model, json_choice

MAX_DEPTH = 100
_MAX_YIELDED = 1_000_000
_MAX_ERROR_LENGTH = 50_000


def to_json(value: Any, depth: int = 0) -> Any:
    """Give the JSON form of a result. An object with no better form becomes its `str`."""
    if value is None or type(value) in (str, bool):
        return value
    if isinstance(value, enum.Enum):
        return to_json(json_choice(value), depth)
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else json.dumps(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _bytes(bytes(value))
    if depth >= MAX_DEPTH:
        raise ValueError(f"the result contains itself, or is nested more than {MAX_DEPTH} deep")
    value = _unpacked(value)
    if isinstance(value, Mapping):
        return {_key(key): to_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return _sorted([to_json(item, depth + 1) for item in value])
    if isinstance(value, Collection) and not isinstance(value, str):
        return [to_json(item, depth + 1) for item in value]
    return to_json(value, depth + 1)


def error_text(error: BaseException) -> str:
    """Give `Type: message` for an exception, even one whose own `__str__` fails."""
    try:
        message = str(error)[:_MAX_ERROR_LENGTH]
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _unpacked(value: Any) -> Any:
    """Take one step from an object towards containers and scalars."""
    cls = type(value)
    if cls in (list, dict, tuple):
        return value
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(value) if not field.name.startswith("_")]
        return {name: getattr(value, name) for name in names}
    if isinstance(value, tuple) and hasattr(cls, "_asdict"):
        return cls._asdict(value)
    if is_model(cls):
        return value.model_dump(mode="json")
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(cls, "isoformat"):
        return value.isoformat()
    if hasattr(cls, "total_seconds"):
        return value.total_seconds()
    if hasattr(cls, "tolist"):  # arrays and their scalars
        return value.tolist()
    if isinstance(value, Iterator):
        items = list(itertools.islice(value, _MAX_YIELDED + 1))
        if len(items) > _MAX_YIELDED:
            raise ValueError(f"the result yields more than {_MAX_YIELDED:,} items; return fewer")
        return items
    if isinstance(value, Mapping) or (isinstance(value, Collection) and _is_plain_collection(cls)):
        return value
    return str(value)


def _is_plain_collection(cls: type) -> bool:
    # Iterating over a library's table gives only its column names, where its `str` shows the data.
    return any(base.__module__.partition(".")[0] in ("builtins", "collections") for base in cls.__mro__[:-1])


def _bytes(data: bytes) -> object:
    try:
        return data.decode()
    except UnicodeDecodeError:
        import base64

        return {"base64": base64.b64encode(data).decode()}


def _key(key: object) -> str:
    plain = to_json(key)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _sorted(items: list[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=repr)
