"""Every kind of request fits the types of its maker's own SDK, with no field that those lack."""

import base64
import json
import types
import typing
import warnings
from collections.abc import Iterable, Mapping
from functools import cache

import pytest
from typing_extensions import get_type_hints, is_typeddict

from harness import APIS, call, failure, read, say, together
from mcp_peers import Quirky
from provider_support import images_in, png, show, use

# The SDKs take seconds to import, so one worker runs these.
pytestmark = pytest.mark.xdist_group("request-types")

MAKERS = {
    "openai-chat": ("openai:gpt-6-sol", "openai:gpt-4.1"),
    "openai-responses": ("openai:gpt-6-sol", "openai:gpt-4.1"),
    "anthropic": ("anthropic:claude-sonnet-5-5", "anthropic:claude-haiku-4-5", "anthropic:claude-opus-5"),
    "gemini": ("gemini:gemini-4-hydrogen", "gemini:gemini-2.5-flash"),
}
THINKING = together(read("a.txt"), read("missing.txt")) | say("Let me look.") | {"think": "Hm."}


@cache
def fields_of(shape):
    """The type of each field of a TypedDict, and the names of those that are required."""
    marked = get_type_hints(shape, include_extras=True)
    return get_type_hints(shape), {key for key, hint in marked.items() if "Required[" in str(hint)[:30]}


def misfits(value, shape, path="body"):
    """Where `value` departs from `shape`. Pydantic would pass over unknown fields, and check lists only lazily."""
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if hasattr(shape, "__value__"):
        return misfits(value, shape.__value__, path)
    if origin in (typing.Union, types.UnionType):
        return min((misfits(value, option, path) for option in arguments), key=len)
    if is_typeddict(shape) and isinstance(value, dict):
        hints, required = fields_of(shape)
        found = [f"{path}.{key} is missing" for key in required - set(value)]
        found += [f"{path}.{key} is unknown" for key in set(value) - set(hints)]
        return found + [
            it for key in set(value) & set(hints) for it in misfits(value[key], hints[key], f"{path}.{key}")
        ]
    if origin is typing.Literal:
        fits = value in arguments
    elif origin and issubclass(origin, Mapping):
        fits = isinstance(value, dict)
    elif origin and issubclass(origin, Iterable):
        if isinstance(value, list):
            return [it for at, item in enumerate(value) for it in misfits(item, arguments[0], f"{path}[{at}]")]
        fits = False
    else:
        fits = shape in (str, int, float, bool, type(None), object) and isinstance(value, shape)
    # A wrong kind of value counts for much, so that a union reports its nearest option.
    return [] if fits else [f"{path} is not {shape}"] * 9


def faults_of(api, body):
    if api == "gemini":
        return gemini_faults(body)
    if api == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as shape
    elif api == "openai-chat":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as shape
    else:
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as shape
    return sorted(set(misfits(body, shape)))


def gemini_faults(body):
    """Google's types are Pydantic models that forbid unknown fields, and only warn of an unknown word."""
    from google.genai.types import Content, GenerateContentConfig

    config = dict(body)
    contents, generation = config.pop("contents"), config.pop("generationConfig", {})
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            GenerateContentConfig.model_validate_json(json.dumps(config | generation))
            for content in [*contents, config.get("systemInstruction", {})]:
                Content.model_validate_json(json.dumps(content))
    except (ValueError, UserWarning) as fault:
        return [str(fault)]
    return []


def assert_all_fit(requests):
    assert requests
    for request in requests:
        assert faults_of(request.api, request.body) == []


@pytest.fixture
def maker(world, api):
    """The models of the protocol's maker, the first of them in use."""
    use(world, MAKERS[api][0], api=api)
    world.write("a.txt", "teal")
    return MAKERS[api]


def thinking(api):
    """OpenAI's own Chat Completions gives no reasoning, so none goes back to it."""
    return THINKING | {"think": ""} if api == "openai-chat" else THINKING


def test_the_check_finds_an_unknown_field_a_missing_one_and_a_wrong_one_at_any_depth(world, api, maker):
    world.run(thinking(api))
    raw = world.model.requests[-1].raw
    damages = [(b'"role":"user"', b'"role":"user","extra":1'), (b'"role":"user"', b'"role":[]')]
    damages += [] if api == "gemini" else [(b'"name":"read_file",', b"")]
    assert all(faults_of(api, json.loads(raw.replace(old, new))) for old, new in damages)


def test_tools_results_errors_reasoning_and_the_last_turn(world, api, maker):
    world.configure(models={maker[0]: {"max_output_tokens": 2000}})
    assert world.run(thinking(api) | {"times": 3}, flags="--max-steps 2").status == "limit"
    assert_all_fit(world.model.requests)


def test_each_effort_for_each_kind_of_model(world, maker):
    efforts = ["none", "minimal", "high", "max", "3000"]
    runs = [f'agent("main").run("Hi", #{{ model: "{it}", effort: "{effort}" }});' for it in maker for effort in efforts]
    world.cli("script", "eval", "".join(runs))
    assert len(world.model.requests) == len(runs)
    assert_all_fit(world.model.requests)


def test_images_from_the_user_and_from_a_tool(world, maker):
    Quirky.configured(world)
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png(3, 3)).decode()}
    assert show(world, png(4, 4)) == "ok"
    world.run(call("quirky__reply", result={"content": [image]}), flags="--continue --yes")
    assert {png(4, 4), png(3, 3)} == {data for _, data in images_in(world.model.requests[-1].body)}
    assert_all_fit(world.model.requests)


def test_a_schema_and_its_correction(world, maker):
    world.write("schema.json", '{"type": "object", "required": ["colour"]}')
    world.run(say("{}"), say('{"colour": "teal"}'), flags="--schema schema.json")
    assert len(world.model.requests) == 2
    assert_all_fit(world.model.requests)


def test_a_summary_and_the_request_after_it(world, api, maker):
    world.run(thinking(api))
    world.model.queue(failure(400, "prompt is too long"))
    assert world.run(flags="--continue").status == "ok" and not world.model.requests[-2].tools
    assert_all_fit(world.model.requests)


def test_a_history_that_every_other_protocol_has_added_to(world, api, maker):
    world.configure(providers={f"by-{other}": {"api": other, "base_url": world.model.url} for other in APIS})
    for at, other in enumerate(APIS):
        world.run(THINKING, flags=f"--model by-{other}:model" + " --continue" * (at > 0))
    assert world.run(flags=f"--continue --model {maker[0]}").status == "ok"
    assert len(world.model.requests[-1].texts("result")) == 8
    assert_all_fit(world.model.requests[-1:])
