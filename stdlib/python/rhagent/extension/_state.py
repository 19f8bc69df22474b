"""A tool's durable store, as a mapping.

Only what comes back as the same JSON may go in: any other value raises, and nothing is quietly made a string.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, MutableMapping
from typing import Any

from rhagent._results import MAX_DEPTH
from rhagent.extension._host import host


class State(MutableMapping[str, Any]):
    """JSON values that outlive the process. A read gives a copy, and storing None removes the key."""

    def __getitem__(self, key: str) -> Any:
        value = host().state_get(str(key))
        if value is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: Any) -> None:
        if value is None:
            host().state_delete(str(key))
        else:
            _check(value, f"state[{key!r}]", 0)
            host().state_set(str(key), value)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        host().state_delete(str(key))

    def __iter__(self) -> Iterator[str]:
        return iter(host().state_keys())

    def __len__(self) -> int:
        return len(host().state_keys())


state = State()


def _check(value: object, place: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"{place} contains itself, or is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise TypeError(f"{place} has a key of type {type(key).__name__}; JSON keys are strings")
            _check(key, place, depth)
            _check(item, place, depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            _check(item, place, depth + 1)
    elif isinstance(value, str):
        value.encode()  # raises for a lone surrogate
    elif isinstance(value, int | float):
        if not (math.isfinite(value) if isinstance(value, float) else -(2**63) <= value < 2**63):
            raise ValueError(f"{place} holds a number that is not finite or needs over 64 bits; store it as text")
    elif value is not None:
        raise TypeError(f"{place} holds a {type(value).__name__}, which is not JSON; use a list, dict, str or number")
