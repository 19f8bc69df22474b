"""What the tests of providers share: shipped providers on loopback, replies that end badly, and images."""

import base64
import json
import random
import struct
import zlib

from harness import Reply, Turn, events_of, plan, stream

# Where each protocol puts its reason for ending, as a path in its last event but for usage.
ENDINGS = {
    "openai-chat": (-3, lambda event, reason: event["choices"][0].update(finish_reason=reason)),
    "anthropic": (-2, lambda event, reason: event["delta"].update(stop_reason=reason)),
    "gemini": (-1, lambda event, reason: event["candidates"][0].update(finishReason=reason)),
    "openai-responses": (
        -1,
        lambda event, reason: event.update(
            type="response.incomplete",
            response=event["response"] | {"status": "incomplete", "incomplete_details": {"reason": reason}},
        ),
    ),
}
LENGTH = {
    "openai-chat": "length",
    "openai-responses": "max_output_tokens",
    "anthropic": "max_tokens",
    "gemini": "MAX_TOKENS",
}
# A GIF of one pixel.
GIF = (
    b"GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;"
)


def use(world, model, **settings):
    """Makes a shipped provider's model the default, with the scripted model at that provider's address."""
    provider = model.partition(":")[0]
    world.configure(model=model, api_keys={provider: "key"})
    world.configure(providers={provider: {"base_url": world.model.url} | settings})


def enforce(world, rule):
    """Has the scripted model give the reply of `rule(request)`, where that gives one."""
    usual = world.model.reply

    async def reply(request):
        if refusal := rule(request):
            world.model.requests.append(request)
        return refusal or await usual(request)

    world.model.reply = reply


def answer(api, turn):
    return stream(*events_of(api, turn))


def ending(api, turn, reason):
    """The events of `turn`, with another reason for its end."""
    events, (at, change) = events_of(api, turn), ENDINGS[api]
    change(events[at], reason)
    return events


def with_usage(usage, text="done", finish="stop"):
    """An answer over Chat Completions that reports this usage."""
    return stream(*ending("openai-chat", Turn(text), finish)[:-2], {"choices": [], "usage": usage}, "[DONE]")


def error(status, **fields):
    """An HTTP error whose `error` has these fields."""
    return Reply(json.dumps({"error": fields}), status, {"content-type": "application/json"})


def png(width, height, noisy=False):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    chance = random.Random(1)
    rows = b"".join(b"\0" + (chance.randbytes(width * 3) if noisy else bytes(width * 3)) for _ in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows, 1)) + chunk(b"IEND", b"")


def show(world, *images, steps=(), media_type="image/png", resume=False):
    """Sends images in a saved conversation, and returns how the run ended."""
    attached = [{"media_type": media_type, "data": base64.b64encode(image).decode()} for image in images]
    world.write("shown.json", json.dumps({"task": plan(*steps), "images": attached}))
    chat = f'agent("main").chat(#{{ {"resume" if resume else "save"}: true }})'
    code = f'let it = parse_json(read_text("shown.json")); {chat}.send(it.task, #{{ images: it.images }}).status'
    return world.cli("script", "eval", code).stdout.strip()


def images_in(value):
    """The media type and bytes of each image in a request's body, whatever its protocol."""
    if isinstance(value, str) and value.startswith("data:image/"):
        media_type, _, data = value.removeprefix("data:").partition(";base64,")
        return [(media_type, base64.b64decode(data))]
    if isinstance(value, dict) and "data" in value:
        return [(value.get("media_type") or value["mimeType"], base64.b64decode(value["data"]))]
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "args" and value.get("type") != "tool_use"]
    inner = value if isinstance(value, list) else []
    return [image for item in inner for image in images_in(item)]
