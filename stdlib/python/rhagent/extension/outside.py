"""The host when there is no engine: state in a file, logs on stderr, and questions in the terminal.

Each `RHAGENT_OUTSIDE_*` variable is also read as `VIS_OUTSIDE_*`. None of them has any effect in the engine.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rhagent.extension._host import Refused

if TYPE_CHECKING:
    from pathlib import Path

__all__ = ["Refused", "answer_with", "host", "state_home"]

_answers: dict[str, Any] = {}


def answer_with(values: Mapping[str, Any] | None) -> dict[str, Any]:
    """Answer every later `ask` from `values`, by field name. `answer_with({})` ends that."""
    _answers.clear()
    _answers.update({str(name): value for name, value in (values or {}).items()})
    return dict(_answers)


def state_home() -> Path:
    """Give the folder that holds `state`, creating it. `RHAGENT_OUTSIDE_HOME` moves it."""
    from pathlib import Path

    states = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    folder = Path(_setting("HOME") or Path(states, "rhagent", "outside")).expanduser()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _setting(name: str) -> str:
    return os.environ.get(f"RHAGENT_OUTSIDE_{name}") or os.environ.get(f"VIS_OUTSIDE_{name}", "")


def _stored() -> dict[str, Any]:
    file = state_home() / "state.json"
    try:
        stored = json.loads(file.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        stored = None
    if not isinstance(stored, dict):
        raise Refused(f"{file} does not hold a JSON object; repair it or delete it")
    return {key: value for key, value in stored.items() if value is not None}


@contextmanager
def _editing() -> Iterator[dict[str, Any]]:
    """Change the state under a lock, and replace its file in one step."""
    import fcntl

    folder = state_home()
    with open(folder / "state.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stored = _stored()
        yield stored
        draft = folder / "state.draft"
        draft.write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")
        draft.replace(folder / "state.json")


class _Outside:
    def state_get(self, key: str) -> Any:
        return _stored().get(key)

    def state_set(self, key: str, value: Any) -> None:
        with _editing() as stored:
            stored[key] = value

    def state_delete(self, key: str) -> None:
        with _editing() as stored:
            stored.pop(key, None)

    def state_keys(self) -> list[str]:
        return sorted(_stored())

    def log(self, level: str, message: str) -> None:
        print(f"[rhagent {level}] {message}", file=sys.stderr, flush=True)

    def primed_answers(self) -> dict[str, Any]:
        try:
            given = json.loads(_setting("ANSWERS") or "{}")
        except ValueError:
            given = None
        if not isinstance(given, dict):
            raise Refused(
                'RHAGENT_OUTSIDE_ANSWERS (or VIS_OUTSIDE_ANSWERS) must be a JSON object, like {"name": "Ada"}'
            )
        return _answers | given

    def ask(self, question: dict[str, Any], timeout: float | None) -> dict[str, Any]:
        if _setting("NONINTERACTIVE") not in ("", "0") or not sys.stdin or sys.stdin.closed or not sys.stdin.isatty():
            return {"status": "undeliverable"}
        from rhagent.extension._terminal import put_question

        return put_question(question)


host = _Outside()
"""The host that the SDK uses when it runs outside the engine."""
