"""Reads a model request of any of the four protocols into one shape, so that a test can ignore which it was."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from harness.steps import Json, steps_in

ROUTES = {
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/messages": "anthropic",
    ":streamRawPredict": "anthropic",
    ":streamGenerateContent": "gemini",
}


@dataclass(frozen=True)
class Entry:
    """One piece of a history. A call's `text` is its arguments as JSON."""

    kind: Literal["system", "user", "model", "call", "result"]
    text: str
    id: str | None = None


@dataclass
class Request:
    """One request as it arrived. Header names are in lower case, and times come from `time.monotonic`."""

    path: str
    headers: dict[str, str]
    raw: bytes
    received: float
    answered: float = 0.0

    @property
    def api(self) -> str | None:
        """The protocol that the path belongs to."""
        return next((api for route, api in ROUTES.items() if self.path.split("?")[0].endswith(route)), None)

    @cached_property
    def body(self) -> Json:
        """The parsed JSON."""
        return dict(json.loads(self.raw))

    @cached_property
    def history(self) -> list[Entry]:
        """The system prompt and the conversation, without reasoning."""
        return list(gemini_history(self.body) if self.api == "gemini" else history(self.body))

    def texts(self, kind: str) -> list[str]:
        """The text of each entry of one kind."""
        return [entry.text for entry in self.history if entry.kind == kind]

    @property
    def system(self) -> str:
        """The system prompt."""
        return "\n".join(self.texts("system"))

    @property
    def tools(self) -> dict[str, Json]:
        """The tools that the model may call on this turn, by name."""
        gemini_mode = self.body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode")
        if self.body.get("tool_choice") in ("none", {"type": "none"}) or gemini_mode == "NONE":
            return {}
        groups = (
            tool.get("functionDeclarations") or tool.get("tools") or [tool.get("function", tool)]
            for tool in self.body.get("tools", [])
        )
        return {tool["name"]: tool for group in groups for tool in group if "name" in tool}

    @cached_property
    def step(self) -> tuple[Json, int] | None:
        """The step that is due in the newest plan, and its number: the count of model turns since that plan."""
        number, in_model_turn = 0, False
        for entry in reversed(self.history):
            if entry.kind == "user" and (steps := steps_in(entry.text)) is not None:
                return (steps[number] if number < len(steps) else {}), number
            from_model = entry.kind in ("model", "call")
            number += from_model and not in_model_turn
            in_model_turn = from_model
        return None

    def flaw(self) -> str | None:
        """Why a real provider would refuse this history, if it would."""
        seen: set[str | None] = set()
        waiting: list[str | None] = []
        for entry in self.history:
            if entry.kind == "call":
                if self.api != "gemini" and not (isinstance(entry.id, str) and entry.id):
                    return f"a call's id must be a string that is not empty, not {entry.id!r}"
                if entry.id is not None and entry.id in seen:
                    return f"two calls have the id {entry.id}"
                if not is_object(entry.text):
                    return f"the arguments of call {entry.id} are not a JSON object"
                seen.add(entry.id)
                waiting.append(entry.id)
            elif entry.kind == "result":
                if entry.id not in waiting:
                    return f"result {entry.id} answers no open call"
                waiting.remove(entry.id)
            elif entry.kind == "user" and waiting:
                break
        return f"calls {waiting} have no result" if waiting else None


def is_object(text: str) -> bool:
    """Whether `text` is a JSON object."""
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def text_of(content: Any) -> str:
    """The text of content that is a string, a list of parts or absent."""
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""


def history(body: Json) -> Iterator[Entry]:
    """The history of Chat Completions, Responses and Messages, whose shapes do not clash."""
    if system := text_of(body.get("system") or body.get("instructions")):
        yield Entry("system", system)
    items = body.get("messages") or body.get("input") or []
    for item in items:
        role, content = item.get("role"), item.get("content")
        blocks = content if isinstance(content, list) else []
        if item.get("type") == "function_call":
            yield Entry("call", item["arguments"], item.get("call_id"))
        elif item.get("type") == "function_call_output":
            yield Entry("result", text_of(item["output"]), item.get("call_id"))
        elif role == "tool":
            yield Entry("result", text_of(content), item.get("tool_call_id"))
        elif role in ("system", "developer"):
            yield Entry("system", text_of(content))
        elif role == "assistant":
            yield Entry("model", text_of(content))
            yield from (Entry("call", c["function"]["arguments"], c.get("id")) for c in item.get("tool_calls") or [])
            yield from (Entry("call", json.dumps(b.get("input")), b["id"]) for b in blocks if b["type"] == "tool_use")
        elif role == "user":
            results = (block for block in blocks if block["type"] == "tool_result")
            yield from (Entry("result", text_of(block.get("content")), block["tool_use_id"]) for block in results)
            if text_of(content):
                yield Entry("user", text_of(content))


def gemini_history(body: Json) -> Iterator[Entry]:
    """The history of a Gemini request."""
    if "systemInstruction" in body:
        yield Entry("system", text_of(body["systemInstruction"]["parts"]))
    for content in body["contents"]:
        for part in content["parts"]:
            if made := part.get("functionCall"):
                yield Entry("call", json.dumps(made.get("args", {})), made.get("id"))
            elif result := part.get("functionResponse"):
                yield Entry("result", "".join(map(str, result["response"].values())), result.get("id"))
            elif "text" in part and not part.get("thought"):
                yield Entry("model" if content["role"] == "model" else "user", part["text"])
