"""Plans: what the scripted model does on each turn.

A plan travels inside the prompt, so the model keeps no state and any number of conversations can share it.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

Json = dict[str, Any]
Call = tuple[str, Json]

MARK = "PLAN: "
# What agent programs name these tools and their one required parameter. The first of each is rhagent's.
TOOL_NAMES = {
    "shell": {"run_shell": "command", "shell": "command", "bash": "command", "exec_command": "cmd"},
    "read": {"read_file": "path", "read": "path"},
}

ECHO: Json = {"echo": True}
"""Answer with the newest tool results."""


def plan(*steps: Json) -> str:
    """The prompt that makes the model follow `steps`, one a turn."""
    return MARK + json.dumps(steps)


def say(text: str) -> Json:
    """Answer with `text`."""
    return {"say": text}


def call(tool: str, /, **args: object) -> Json:
    """Call one tool."""
    return {"call": tool, "args": args}


def shell(command: str) -> Json:
    """Run `command` with whichever shell tool the client offers. `{n}` in it is the step's number."""
    return {"shell": command}


def read(path: str) -> Json:
    """Read `path` with whichever file tool the client offers. `{n}` in it is the step's number."""
    return {"read": path}


def together(*steps: Json) -> Json:
    """Make several calls in one turn."""
    return {"calls": steps}


def steps_in(prompt: str) -> list[Json] | None:
    """The steps of the plan in `prompt`, with repeats written out."""
    _, _, rest = prompt.partition(MARK)
    try:
        steps, _ = json.JSONDecoder().raw_decode(rest)
    except ValueError:
        return None  # no plan, or a shortened one, as in a summary
    return [step for step in steps for _ in range(step.get("times", 1))]


def calls_of(step: Json, number: int, offered: Collection[str]) -> list[Call]:
    """The calls that `step` makes."""
    if "calls" in step:
        return [made for inner in step["calls"] for made in calls_of(inner, number, offered)]
    if "call" in step:
        return [(step["call"], step["args"])]
    for kind, parameters in TOOL_NAMES.items():
        if kind in step:
            name = next((name for name in parameters if name in offered), next(iter(parameters)))
            return [(name, {parameters[name]: step[kind].replace("{n}", str(number))})]
    return []
