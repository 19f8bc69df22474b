"""Builds and reads the fields of a question. A field is a plain dict, in Vis's shape.

A mistake in a form raises before anyone is asked.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from rhagent.extension._field import KINDS, Field
from rhagent.extension._host import Refused

Node = dict[str, Any]


def plaintext(name: str, **spec: Any) -> Node:
    """One line of text."""
    return {**spec, "type": "plaintext", "name": name}


def multiline(name: str, **spec: Any) -> Node:
    """Text that may have several lines."""
    return {**spec, "type": "multiline", "name": name}


def password(name: str, **spec: Any) -> Node:
    """Hidden text. The answer holds a handle, and `answer.reveal(name)` gives the text."""
    return {**spec, "type": "password", "name": name}


def otp(name: str, **spec: Any) -> Node:
    """A one-time code, of six digits unless `min_length` or `max_length` says otherwise. Hidden like a password."""
    return {**spec, "type": "otp", "name": name}


def select(name: str, options: Iterable[Any], **spec: Any) -> Node:
    """One of `options`, each a string or an `option`."""
    return {**spec, "options": list(options), "type": "select", "name": name}


def multiselect(name: str, options: Iterable[Any], **spec: Any) -> Node:
    """A list of any of `options`."""
    return {**spec, "options": list(options), "type": "multiselect", "name": name}


def checkbox(name: str, **spec: Any) -> Node:
    """Yes or no. With `is_required=True` only yes will do."""
    return {**spec, "type": "checkbox", "name": name}


def slider(name: str, **spec: Any) -> Node:
    """A number from `min` to `max` in steps of `step`, which are 0, 100 and 1 unless given."""
    return {**spec, "type": "range", "name": name}


def option(value: Any, label: str | None = None) -> Node:
    """A choice whose answer is `value`, shown as `label`."""
    return {"value": value, **({} if label is None else {"label": label})}


def heading(text: str) -> Node:
    """A title within a form. It has no answer."""
    return {"type": "heading", "text": str(text)}


def paragraph(text: str) -> Node:
    """Prose within a form. It has no answer."""
    return {"type": "paragraph", "text": str(text)}


def row(*fields: Node | str) -> Node:
    """Fields that belong side by side. A terminal asks them in order."""
    return _group("row", fields)


def column(*fields: Node | str) -> Node:
    """Fields that belong one above the other."""
    return _group("column", fields)


def read_form(nodes: Sequence[Node]) -> tuple[list[Field], list[str]]:
    """Give a form's fields in order, and the text of its headings and paragraphs."""
    fields: list[Field] = []
    prose: list[str] = []
    _collect(nodes, fields, prose)
    if not fields:
        raise Refused("a form needs a field that takes an answer")
    return fields, prose


def _group(direction: str, members: tuple[Node | str, ...]) -> Node:
    named = {"id": members[0]} if members and isinstance(members[0], str) else {}
    return {"type": "group", "direction": direction, **named, "fields": list(members[len(named) :])}


def _collect(nodes: object, fields: list[Field], prose: list[str]) -> None:
    if not isinstance(nodes, list | tuple) or not nodes or not all(isinstance(node, dict) for node in nodes):
        raise TypeError('fields are a list of one or more dicts, such as [{"name": "city"}]')
    for node in nodes:
        kind = node.get("type") or "plaintext"
        if kind in KINDS:
            field = Field(node)
            if any(other.name == field.name for other in fields):
                raise Refused(f"the form has two fields named `{field.name}`")
            fields.append(field)
        elif kind not in ("group", "heading", "paragraph"):
            raise Refused(f"unknown field type {kind!r}; use one of {', '.join(KINDS)}")
        elif stray := sorted({"default", "is_required", "validate", *(["name"] * (kind != "group"))} & set(node)):
            raise Refused(f"a {kind} has no answer, so it takes no `{stray[0]}`")
        elif kind == "group":
            _collect(node.get("fields"), fields, prose)
        else:
            prose.append(str(node.get("text", "")))
