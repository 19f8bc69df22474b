"""Writes contracts: the JSON description of a callable or a type, as `docs/contract.md` defines it.

A default value never enters one. A contract says only that there is a default, and whether it is None.
"""

from __future__ import annotations

import enum
import inspect
import re
from collections.abc import Mapping
from typing import Any

from rhagent._hints import Hint, fields_of, hint_of, json_choice

# Records that refer to one another multiply as they are written out, so past these limits they stay opaque.
_MAX_RECORD_DEPTH = 12
_MAX_RECORDS = 200

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def describe_callable(signature: inspect.Signature, hints: Mapping[str, Hint], docstring: str) -> dict[str, Any]:
    """Give the `signature`, `parameters` and `returns` of a contract."""
    meanings = _parameter_meanings(docstring)
    parameters = []
    for name, parameter in signature.parameters.items():
        has_default = parameter.default is not parameter.empty
        parameters.append(
            {
                "name": name,
                "kind": parameter.kind.name.lower(),
                "required": not has_default and parameter.kind not in _VARIADIC,
                "has_default": has_default,
                "default_is_none": parameter.default is None,
                "type": _TypeWriter().write(hints[name], ()),
                **({"description": meanings[name]} if meanings.get(name) else {}),
            }
        )
    returns = _TypeWriter().write(hints["return"], ())
    return {"signature": _signature_text(signature), "parameters": parameters, "returns": returns}


def describe_type(annotation: object) -> dict[str, Any]:
    """Give the description that a contract would hold for a type, such as a dataclass."""
    return _TypeWriter().write(hint_of(annotation), ())


class _TypeWriter:
    def __init__(self) -> None:
        self.records = 0

    def write(self, hint: Hint, enclosing: tuple[type, ...]) -> dict[str, Any]:
        written: dict[str, Any] = {"kind": hint.kind, "name": hint.name}
        if hint.kind in ("union", "generic"):
            written["arguments"] = [self.write(argument, enclosing) for argument in hint.arguments]
        elif hint.kind == "literal":
            written["values"] = [json_choice(value) for value in hint.values]
        elif hint.kind in ("record", "opaque"):
            written.update(self._class(hint.cls, enclosing))
        if hint.description:
            written["description"] = hint.description
        return written

    def _class(self, cls: type, enclosing: tuple[type, ...]) -> dict[str, Any]:
        if cls in enclosing:
            return {"kind": "reference"}
        if issubclass(cls, enum.Enum):
            return {"values": [json_choice(member) for member in cls]}
        fields = fields_of(cls)
        if fields is None or len(enclosing) >= _MAX_RECORD_DEPTH or self.records >= _MAX_RECORDS:
            return {"kind": "opaque"}
        self.records += 1
        written: dict[str, Any] = {
            "fields": [
                {
                    "name": field.name,
                    "type": self.write(field.hint, (*enclosing, cls)),
                    "required": field.required,
                    "has_default": field.has_default,
                    "default_is_none": field.default_is_none,
                }
                for field in fields
            ]
        }
        # The docstring that Python invents for a dataclass is its signature, default values included.
        docstring = inspect.cleandoc(cls.__doc__ or "")
        if docstring and not re.fullmatch(r"\w+\(.*\)( -> .*)?", docstring, re.DOTALL) and docstring != cls.__name__:
            written["description"] = docstring
        return written


class _Hidden:
    def __repr__(self) -> str:
        return "..."


def _signature_text(signature: inspect.Signature) -> str:
    shown = []
    for parameter in signature.parameters.values():
        is_safe = parameter.default is None or parameter.default is parameter.empty
        shown.append(parameter.replace(annotation=parameter.empty, default=parameter.default if is_safe else _Hidden()))
    return str(inspect.Signature(shown))[1:-1]


def _parameter_meanings(docstring: str) -> dict[str, str]:
    """Read the entries under `Args:` and the `:param name:` lines. A deeper line continues the one above."""
    meanings: dict[str, str] = {}
    section_indent: int | None = None
    name, name_indent = "", 0
    for line in filter(str.strip, docstring.splitlines()):
        text, indent = line.strip(), len(line) - len(line.lstrip())
        if name and indent > name_indent:
            meanings[name] = f"{meanings[name]} {text}".strip()
            continue
        name = ""
        if section_indent is not None and indent <= section_indent:
            section_indent = None
        if re.fullmatch(r"(Keyword )?(Args|Arguments|Parameters):", text):
            section_indent = indent
            continue
        entry = re.match(r":param (?:[^:]* )?\**(\w+):(.*)", text)
        if entry is None and section_indent is not None:
            entry = re.match(r"\**(\w+)\s*(?:\(.*?\))?\s*:(.*)", text)
        if entry:
            name, name_indent = entry[1], indent
            meanings[name] = entry[2].strip()
    return meanings
