"""One field of a question: how a host shows it, and which answers it takes.

A host knows five simple kinds of field. Everything richer is translated and checked here.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from rhagent._annotations import signature_of
from rhagent.extension._host import Refused

KINDS = {
    "plaintext": "text",
    "multiline": "text",
    "range": "text",
    "password": "secret",
    "otp": "secret",
    "select": "select",
    "multiselect": "multiselect",
    "checkbox": "confirm",
}
"""Each type of field, with the kind that a host shows for it."""

_KEYS = (
    *("name", "id", "type", "label", "description", "placeholder", "default", "is_required", "validate"),
    *("options", "min_length", "max_length", "min", "max", "step"),
)


class Field:
    """A field that takes an answer."""

    def __init__(self, node: Mapping[str, Any]) -> None:
        name = node.get("name") or node.get("id")
        if not isinstance(name, str) or not name.strip():
            raise Refused("each field needs a `name`, which is the key of its answer")
        if unknown := [key for key in node if key not in _KEYS]:
            raise Refused(f"field `{name}` has the unknown key {unknown[0]!r}; the keys are {', '.join(_KEYS)}")
        self.name = name
        self.node = node
        self.type = node.get("type") or "plaintext"
        self.kind = KINDS[self.type]
        self.label = str(node.get("label") or name)
        self.default = node.get("default")
        self.choices = _choices(node.get("options") or ())
        self.low, self.high, self.step = node.get("min", 0), node.get("max", 100), node.get("step", 1)
        self.shortest, self.longest = node.get("min_length"), node.get("max_length")
        self.validators = _validators(node.get("validate"))
        if self.type == "otp":
            self.longest = self.longest or self.shortest or 6
            self.shortest = self.shortest or self.longest
            if self.longest > 12:
                raise Refused(f"field `{name}`: a one-time code has at most 12 digits")
        if self.kind in ("select", "multiselect") and not self.choices:
            raise Refused(f"field `{name}` needs `options` to choose from")
        if self.type == "range" and not (self.low < self.high and self.step > 0):
            raise Refused(f"field `{name}` needs `min` below `max`, and a `step` above 0")
        if self.default is not None and (misfit := self.misfit(self.default)):
            raise Refused(f"the default of field `{name}` {misfit}")

    def shown(self) -> dict[str, Any]:
        """Give the field as a host shows it: options by their labels, and no secret's default."""
        label, default = self.label, self.default
        if self.type == "range":
            label += f" ({self.low} to {self.high})"
        if self.node.get("description"):
            label += f" ({self.node['description']})"
        if default is None or self.kind == "secret":
            default = None
        elif self.kind == "text":
            default = str(default)
        elif self.kind == "select":
            default = next(text for text, value in self.choices.items() if value == default)
        elif self.kind == "multiselect":
            default = [text for text, value in self.choices.items() if value in default]
        return {
            "name": self.name,
            "kind": self.kind,
            "label": label,
            "options": list(self.choices),
            "default": default,
            "required": bool(self.node.get("is_required")) and (self.kind != "secret" or self.default is None),
            **({"multiline": True} if self.type == "multiline" else {}),
        }

    def from_host(self, given: Any) -> Any:
        """Turn a host's answer into the field's own value: a label into its option, and text into a number."""
        if given is None or given == "":
            return None
        if self.kind == "select" and isinstance(given, str):
            return self.choices.get(given, given)
        if self.kind == "multiselect" and isinstance(given, list):
            return [self.choices.get(text, text) for text in dict.fromkeys(map(str, given))]
        if self.type == "range" and isinstance(given, str):
            with suppress(ValueError):
                number = float(given)
                return int(number) if number.is_integer() else number
        return given

    def or_default(self, value: Any) -> Any:
        """Give the value of a field that may have been left blank."""
        if value is None:
            value = self.default
        if self.kind == "multiselect" and isinstance(value, tuple | None):
            return list(value or ())
        return False if value is None and self.kind == "confirm" else value

    def misfit(self, value: Any) -> str | None:
        """Say why a value is one that this field could never give."""
        values = list(self.choices.values())
        if value is None:
            return None
        if self.kind == "select":
            return None if value in values else f"must be one of {values}, not {value!r}"
        if self.kind == "multiselect":
            fits = isinstance(value, list | tuple) and all(item in values for item in value)
            return None if fits else f"must be a list of items from {values}, not {value!r}"
        if self.kind == "confirm":
            return None if isinstance(value, bool) else "must be true or false"
        if self.type == "range":
            fits = type(value) in (int, float) and self.low <= value <= self.high
            return None if fits else f"must be a number from {self.low} to {self.high}"
        return None if isinstance(value, str) else "must be text"

    def complaint(self, values: dict[str, Any]) -> str | None:
        """Say why this field's answer, among all the `values`, is not acceptable."""
        value = values[self.name]
        if misfit := self.misfit(value):
            return misfit
        is_blank = value is None or value == [] or (isinstance(value, str) and not value.strip())
        if self.node.get("is_required") and (is_blank or (self.kind == "confirm" and not value)):
            return "is required"
        return None if is_blank else self._outside_limits(value) or self._verdict(value, values)

    def _outside_limits(self, value: Any) -> str | None:
        if self.type == "range":
            steps = (value - self.low) / self.step
            return None if math.isclose(steps, round(steps), abs_tol=1e-9) else f"must go in steps of {self.step}"
        if not isinstance(value, str):
            return None
        if self.type == "otp" and not (value.isascii() and value.isdigit()):
            return "must be digits"
        if self.shortest and len(value) < self.shortest:
            return f"must have at least {self.shortest} characters"
        if self.longest and len(value) > self.longest:
            return f"must have at most {self.longest} characters"
        return None

    def _verdict(self, value: Any, values: dict[str, Any]) -> str | None:
        for validator, count in self.validators:
            try:
                verdict = validator(*(value, dict(values))[:count])
            except Exception as error:
                # An exception often quotes the value that caused it.
                return f"could not be validated: {type(error).__name__ if self.kind == 'secret' else error}"
            if verdict is not None and verdict is not True:
                return str(verdict or "is not valid")
        return None


def _choices(options: Any) -> dict[str, Any]:
    """Map a distinct label to each option's value."""
    choices: dict[str, Any] = {}
    for item in options:
        value = item.get("value", item.get("label")) if isinstance(item, dict) else item
        label = str(item.get("label", value) if isinstance(item, dict) else item)
        while label in choices:
            label += f" ({value})"
        choices[label] = value
    return choices


def _validators(given: Any) -> list[tuple[Callable[..., Any], int]]:
    """Pair each validator with the number of arguments that it takes."""
    validators = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return [(validator, _argument_count(validator)) for validator in validators]


def _argument_count(validator: Any) -> int:
    if callable(validator):
        if inspect.isbuiltin(validator) or inspect.ismethoddescriptor(validator) or isinstance(validator, type):
            return 1
        signature, _ = signature_of(validator)
        for count in (2, 1):
            with suppress(TypeError):
                signature.bind(*[None] * count)
                return count
    raise TypeError("`validate` takes functions of the value, or of the value and all the values")
