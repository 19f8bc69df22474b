"""Asks the user a question, and asks again until the answers are acceptable.

A secret leaves here only as a handle, so an answer is safe to log or return.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from rhagent.extension._field import Field
from rhagent.extension._form import Node, read_form
from rhagent.extension._host import Refused, host, log

_OPTIONS = ("description", "timeout_ms", "submit_label", "cancel_label", "is_cancellable")
_ATTEMPTS = 10
_secrets: dict[str, str] = {}


class Answer:
    """The outcome of `ask`: true only when the user submitted it.

    `values` holds every field by name. `reason` is "submitted", "cancelled", "timeout" or "undeliverable".
    """

    def __init__(self, raw: Mapping[str, Any] | None) -> None:
        raw = raw or {}
        self.is_submitted = bool(raw.get("is_submitted"))
        self.reason: str = raw.get("reason") or ("submitted" if self.is_submitted else "cancelled")
        self.request_id: str | None = raw.get("request_id")
        self.values: dict[str, Any] = dict(raw.get("values") or {})

    def get(self, name: str, default: Any = None) -> Any:
        """Give a field's value, or `default` when it has none."""
        return default if self.values.get(name) is None else self.values[name]

    def reveal(self, name: str) -> str | None:
        """Give the text that was typed into a password or one-time code field."""
        return reveal(self.values.get(name))

    def __bool__(self) -> bool:
        return self.is_submitted

    def __contains__(self, name: object) -> bool:
        return name in self.values

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def __repr__(self) -> str:
        return f"<Answer {self.reason}: {', '.join(self.values) or 'no values'}>"


def ask(title: str, fields: Sequence[Node], **options: Any) -> Answer:
    """Ask the user to fill in `fields`, and wait. With nobody there, the answer is false and "undeliverable".

    The option `description` adds prose under the title, and `timeout_ms` limits the wait in the engine.
    A malformed form raises, and so does a primed answer that its field could never give.
    """
    if not str(title).strip():
        raise Refused("a question needs a title")
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise Refused(f"`ask` has no option `{unknown[0]}`; its options are {', '.join(_OPTIONS)}")
    form, prose = read_form(fields)
    if options.get("description"):
        prose.insert(0, str(options["description"]))
    timeout = options["timeout_ms"] / 1000 if options.get("timeout_ms") else None
    reason, values = _fill_in(str(title), prose, form, timeout)
    for field in form:
        if field.kind == "secret" and values.get(field.name):
            handle = f"vis-secret:{os.urandom(12).hex()}"
            _secrets[handle], values[field.name] = values[field.name], handle
    outcome = {"is_submitted": reason == "submitted", "reason": reason, "values": values}
    return Answer({**outcome, "request_id": os.urandom(16).hex()})


def reveal(handle: str | None) -> str | None:
    """Give the text behind a secret's handle, or None when it is unknown or forgotten."""
    return _secrets.get(str(handle))


def forget(handle: str | None) -> bool:
    """Drop the text behind a secret's handle, and tell whether there was any."""
    return _secrets.pop(str(handle), None) is not None


def _fill_in(title: str, prose: list[str], form: list[Field], timeout: float | None) -> tuple[str, dict[str, Any]]:
    primed = host().primed_answers()
    values = {field.name: field.or_default(primed.get(field.name)) for field in form}
    for field in form:
        if misfit := field.misfit(values[field.name]):
            raise Refused(f"the primed answer for `{field.name}` {misfit}")
    to_ask = [field for field in form if field.name not in primed]
    complaints: dict[Field, str] = {}
    for _ in range(_ATTEMPTS):
        if to_ask:
            lines = [*prose, *(f"{field.label}: {complaint}" for field, complaint in complaints.items())]
            question = {"title": title, "description": "\n".join(lines), "fields": [field.shown() for field in to_ask]}
            reply = host().ask(question, timeout)
            if reply["status"] != "submitted":
                return reply["status"], {}
            given = reply.get("values") or {}
            values.update({field.name: field.or_default(field.from_host(given.get(field.name))) for field in to_ask})
        complaints = {field: complaint for field in form if (complaint := field.complaint(values))}
        if not complaints:
            return "submitted", values
        to_ask = list(complaints)
        if any(field.name in primed for field in to_ask):
            break
    log("warn", "; ".join(f"{title}: `{field.name}` {complaint}" for field, complaint in complaints.items()))
    return "cancelled", {}
