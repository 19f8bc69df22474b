"""Writes one model turn as the stream of each protocol.

Text and arguments arrive in two pieces, so that every test also tests their assembly. Every turn reports 10 input
tokens, 4 of them cached, and 5 output tokens, each in its protocol's way of counting.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.steps import Call, Json

Event = Json | str
SIGNATURE = "c2lnbmVkLXRob3VnaHQ="


@dataclass
class Turn:
    """What the model says. `tag` keeps its ids apart from those of other turns."""

    text: str = ""
    calls: Sequence[Call] = ()
    thought: str = ""
    tag: str = "0"

    def numbered_calls(self) -> list[tuple[str, str, Json]]:
        """Each call as its id, tool and arguments."""
        return [(f"call_{self.tag}_{at}", name, args) for at, (name, args) in enumerate(self.calls)]


def halves(text: str) -> list[str]:
    """`text` in at most two pieces, none of them empty."""
    middle = len(text) // 2
    return [piece for piece in (text[:middle], text[middle:]) if piece]


def chat(turn: Turn) -> Iterator[Event]:
    """OpenAI Chat Completions."""
    head = {"id": f"chatcmpl-{turn.tag}", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    deltas: list[Json] = [{"role": "assistant"}]
    deltas += [{"reasoning_content": piece} for piece in halves(turn.thought)]
    deltas += [{"content": piece} for piece in halves(turn.text)]
    for index, (call_id, name, args) in enumerate(turn.numbered_calls()):
        opening: Json = {"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        fragments = [opening, *({"function": {"arguments": piece}} for piece in halves(json.dumps(args)))]
        deltas += [{"tool_calls": [fragment | {"index": index}]} for fragment in fragments]
    for delta in deltas:
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if turn.calls else "stop"}]}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    yield {**head, "choices": [], "usage": {**usage, "prompt_tokens_details": {"cached_tokens": 4}}}
    yield "[DONE]"


def responses(turn: Turn) -> Iterator[Event]:
    """OpenAI Responses."""
    # Each item: how it ends up, the fields that start empty, the kind of its deltas, and their text.
    items: list[tuple[Json, Json, str, str]] = []
    if turn.thought:
        summary = [{"type": "summary_text", "text": turn.thought}]
        item: Json = {"type": "reasoning", "id": f"rs_{turn.tag}", "summary": summary, "encrypted_content": SIGNATURE}
        items.append((item, {"summary": [], "encrypted_content": None}, "reasoning_summary_text", turn.thought))
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{turn.tag}", "role": "assistant", "content": content}
        items.append((item | {"status": "completed"}, {"content": []}, "output_text", turn.text))
    for call_id, name, args in turn.numbered_calls():
        text = json.dumps(args)
        item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": name, "arguments": text}
        items.append((item | {"status": "completed"}, {"arguments": ""}, "function_call_arguments", text))

    head: Json = {"id": f"resp_{turn.tag}", "object": "response", "created_at": 1, "model": "scripted"}
    yield {"type": "response.created", "response": head | {"status": "in_progress", "output": []}}
    for index, (item, empty, kind, text) in enumerate(items):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0, "summary_index": 0}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        yield from ({"type": f"response.{kind}.delta", "delta": piece, **place} for piece in halves(text))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15, "input_tokens_details": {"cached_tokens": 4}}
    end = {"status": "completed", "output": [item for item, *_ in items], "usage": usage}
    yield {"type": "response.completed", "response": head | end}


def anthropic(turn: Turn) -> Iterator[Event]:
    """Anthropic Messages, whose `input_tokens` leaves out the cached ones."""
    blocks: list[tuple[Json, list[Json]]] = []
    if turn.thought:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in halves(turn.thought)]
        deltas.append({"type": "signature_delta", "signature": SIGNATURE})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if turn.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in halves(turn.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call_id, name, args in turn.numbered_calls():
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in halves(json.dumps(args))]
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))

    head: Json = {"id": f"msg_{turn.tag}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    usage = {"input_tokens": 6, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 0, "output_tokens": 1}
    yield {"type": "message_start", "message": head | {"stop_reason": None, "usage": usage}}
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "tool_use" if turn.calls else "end_turn", "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}}
    yield {"type": "message_stop"}


def gemini(turn: Turn) -> Iterator[Event]:
    """Gemini, which sends a call whole, signs the first one, and counts thoughts apart from other output."""
    calls: list[Json] = [{"functionCall": {"id": i, "name": n, "args": a}} for i, n, a in turn.numbered_calls()]
    if calls and turn.thought:
        calls[0]["thoughtSignature"] = SIGNATURE
    parts: list[Json] = [{"text": piece, "thought": True} for piece in halves(turn.thought)]
    parts += [{"text": piece} for piece in halves(turn.text)]
    yield from ({"candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}}]} for part in parts + calls)
    usage = {"promptTokenCount": 10, "cachedContentTokenCount": 4, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    end = {"index": 0, "content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}
    yield {"candidates": [end], "usageMetadata": usage | {"totalTokenCount": 15}}


WRITERS: dict[str, Callable[[Turn], Iterator[Event]]] = {
    "openai-chat": chat,
    "openai-responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
APIS = list(WRITERS)


def events_of(api: str, turn: Turn) -> list[Event]:
    """The stream in which `api` would deliver `turn`. A test of a faulty stream can start from it."""
    return list(WRITERS[api](turn))
