"""Puts a question to the person at the terminal, when there is no engine to do it.

Prompts go to stderr, and control characters in a question are never written out.
"""

from __future__ import annotations

import getpass
import sys
from typing import Any


def put_question(question: dict[str, Any]) -> dict[str, Any]:
    """Ask for each field in turn. A blank line gives None, and Ctrl-C or Ctrl-D cancels."""
    try:
        _show("".join(f"{text}\n" for text in (question["title"], question["description"]) if text))
        return {"status": "submitted", "values": {field["name"]: _read(field) for field in question["fields"]}}
    except (EOFError, KeyboardInterrupt):
        _show("\n")
        return {"status": "cancelled"}


def _read(field: dict[str, Any]) -> Any:
    label, kind, default = field["label"], field["kind"], field["default"]
    if kind == "secret":
        return getpass.getpass(_printable(f"{label}: ")) or None
    if kind == "confirm":
        replies = {"": None, "y": True, "yes": True, "n": False, "no": False}
        while (typed := _line(f"{label} [{'Y/n' if default else 'y/N'}]: ").strip().lower()) not in replies:
            _show("Type y or n.\n")
        return replies[typed]
    if default:
        label += f" [{', '.join(default) if isinstance(default, list) else default}]"
    if kind in ("select", "multiselect"):
        return _choose(label, field["options"], many=kind == "multiselect")
    if field.get("multiline"):
        _show(f"{label} (a line with only a full stop ends it):\n")
        return "\n".join(iter(lambda: _line(""), ".")) or None
    return _line(f"{label}: ") or None


def _choose(label: str, options: list[str], *, many: bool) -> Any:
    numbered = {str(number): text for number, text in enumerate(options, 1)}
    _show("".join(f"  {number}. {text}\n" for number, text in numbered.items()))
    known = {text: text for text in options} | numbered
    while typed := _line(f"{label}: ").strip():
        picks = [pick.strip() for pick in typed.split(",")] if many else [typed]
        if all(pick in known for pick in picks):
            return [known[pick] for pick in picks] if many else known[typed]
        _show(f"Type {'numbers, with commas between,' if many else 'a number'} from 1 to {len(options)}.\n")
    return None


def _line(prompt: str) -> str:
    _show(prompt)
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.rstrip("\r\n")


def _show(text: str) -> None:
    print(_printable(text), end="", file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)
