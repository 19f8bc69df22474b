"""No conversation is poisoned: whatever is in its history, the next request is one that the model takes."""

import base64
import json
import re
import struct

import pytest
from jsonschema import Draft202012Validator

from harness import APIS, Turn, call, events_of, failure, read, say, stream, together
from harness.wire import SIGNATURE
from mcp_peers import Quirky
from provider_support import GIF, LENGTH, ending, error, images_in, png, show, use

THINKING = read("a.txt") | {"think": "Look first."}


def signatures(request):
    return request.raw.count(SIGNATURE.encode())


def with_tool(world, **properties):
    """Gives the agent the tool `quirky__odd`, which says what it was called with."""
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    Quirky.configured(world, "--tools", json.dumps([{"name": "odd", "inputSchema": schema}]))


def declared(request):
    tool = request.tools["quirky__odd"]
    return tool.get("parameters") or tool.get("input_schema") or tool["parametersJsonSchema"]


def calling_with_id(call_id):
    events = json.dumps(events_of("openai-chat", Turn(calls=[("read_file", {"path": "a.txt"})])))
    return stream(*json.loads(events.replace("call_0_0", call_id)))


def ids(request):
    return [entry.id for entry in request.history if entry.kind == "call"]


def history_bytes(request):
    """The body up to the end of its last message."""
    key = next(key for key in ("messages", "input", "contents") if key in request.body)
    history = json.dumps(request.body[key], separators=(",", ":"), ensure_ascii=False).encode()
    return request.raw[: request.raw.index(history) + len(history)].rstrip(b"]}")


def test_each_request_begins_with_the_bytes_of_the_one_before_also_after_a_resume(world, api):
    world.write("a.txt", 'é "quoted"\n')
    world.configure(limits={"max_steps": 3})
    assert show(world, png(2100, 10), steps=[THINKING, together(read("a.txt"), read("b.txt")), say("one")]) == "ok"
    world.run(THINKING | {"times": 4}, flags="--continue --effort high")
    requests = world.model.requests
    assert len(requests) == 7
    for before, after in zip(requests, requests[1:], strict=False):
        assert after.raw.startswith(history_bytes(before))


def test_thinking_is_dropped_once_a_parameters_description_changes_and_new_thinking_is_kept(world):
    world.provider(api="anthropic")
    with_tool(world, word={"type": "string", "description": "Before."})
    world.run(THINKING)
    world.run(flags="--continue")
    with_tool(world, word={"type": "string", "description": "After."})
    world.run(THINKING, flags="--continue")
    assert [signatures(request) for request in world.model.requests] == [0, 1, 1, 0, 1]


def test_the_same_holds_for_claude_through_openrouter(world):
    use(world, "openrouter")
    detail = {"type": "reasoning.text", "text": "Hm.", "signature": SIGNATURE}
    signed = {"choices": [{"delta": {"reasoning_details": [detail]}}]}
    world.model.queue(stream(signed, *events_of("openai-chat", Turn("One."))))
    world.run()
    world.run(flags="--continue")
    world.write("AGENTS.md", "A new rule.")
    world.run(flags="--continue")
    assert [signatures(request) for request in world.model.requests] == [0, 1, 0]


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("openai-responses", "The encrypted content for item rs_1 could not be verified."),
        ("gemini", "Corrupted thought signature."),
    ],
)
def test_reasoning_that_is_refused_is_left_out_from_then_on(world, protocol, message):
    world.provider(api=protocol)
    world.model.queue(None, failure(400, message))
    result = world.run(THINKING, THINKING)
    assert result.status == "ok" and "without earlier reasoning" in result.of("retry")[0]["reason"]
    world.run(flags="--continue")
    assert [signatures(request) for request in world.model.requests] == [0, 1, 0, 1, 1]


def test_a_refusal_that_no_change_gets_past_is_the_error_and_changes_nothing(world):
    world.provider(api="anthropic")
    world.model.queue(None, *[failure(400, "Invalid signature")] * 2)
    assert "Invalid signature" in world.run(THINKING).final["error"]
    world.run(flags="--continue")
    assert [signatures(request) for request in world.model.requests] == [0, 1, 0, 1]


@pytest.mark.parametrize("protocol", ["anthropic", "openai-responses", "gemini"])
def test_reasoning_goes_to_no_other_model_of_the_same_provider(world, protocol):
    world.provider(api=protocol)
    world.run(THINKING)
    assert world.run(flags="--continue --model test:other").status == "ok"
    assert [signatures(request) for request in world.model.requests] == [0, 1, 0]


def test_a_reply_cut_during_its_reasoning_is_not_sent_back(world, api):
    world.model.queue(stream(*ending(api, Turn(thought="On and on"), LENGTH[api])))
    assert world.run().status == "limit"
    assert world.run(flags="--continue").status == "ok"
    request = world.model.requests[-1]
    assert b"On and on" not in request.raw and request.texts("model") == []


@pytest.mark.parametrize("call_id", ["functions.read_file:0", "x" * 300])
@pytest.mark.parametrize("protocol", APIS)
def test_an_odd_id_goes_back_to_its_own_provider_and_to_others_in_a_plain_form(world, protocol, call_id):
    world.model.queue(calling_with_id(call_id))
    world.run()
    world.configure(providers={"other": {"api": protocol, "base_url": world.model.url}})
    assert world.run(flags="--continue --model other:model").status == "ok"
    own, other = world.model.requests[1:]
    assert ids(own) == [call_id] and re.fullmatch(r"[\w-]{1,40}", ids(other)[0])


def is_strict(request):
    roles = " ".join(message["role"] for message in request.body["messages"])
    return "tool user" not in roles and all(re.fullmatch("[a-zA-Z0-9]{9}", it) for it in ids(request))


def test_mistral_gets_short_ids_and_no_message_of_the_user_right_after_a_result(world):
    use(world, "mistral")
    world.run(read("a.txt") | {"times": 2}, flags="--max-steps 1")
    assert is_strict(world.model.requests[-1]) and "stream_options" not in world.model.requests[-1].body


def test_so_does_any_server_that_turns_out_to_want_them(world):
    world.model.queue(None, failure(400, "Unexpected role 'user' after role 'tool'"))
    world.run(read("a.txt") | {"times": 2}, flags="--max-steps 1")
    assert [is_strict(request) for request in world.model.requests[1:]] == [False, True]


def test_gemini_gets_results_in_a_turn_of_their_own(world):
    world.provider(api="gemini")
    world.run(together(read("a.txt"), read("b.txt")) | {"times": 2}, flags="--max-steps 1")
    turns = world.model.requests[-1].body["contents"][-2:]
    assert [[list(part) for part in turn["parts"]] for turn in turns] == [[["functionResponse"]] * 2, [["text"]]]


def test_an_optional_field_that_a_server_refuses_is_left_out_from_then_on(world):
    detail = [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]
    world.model.queue(error(422, detail=detail))
    assert world.run(read("a.txt")).status == "ok"
    assert ["stream_options" in request.body for request in world.model.requests] == [True, False, False]


def test_a_model_that_sees_no_images_gets_words_in_their_place(world):
    assert show(world, png(4, 4)) == "ok"
    use(world, "groq")
    assert world.run(flags="--continue --model groq").status == "ok"
    seeing, blind = world.model.requests
    assert images_in(seeing.body) == [("image/png", png(4, 4))] and not images_in(blind.body)
    assert "An image is left out" in blind.texts("user")[0]


@pytest.mark.parametrize(
    "reply",
    [
        failure(400, "Could not process image"),
        failure(404, "No endpoints found that support image input"),
        failure(500, "image input is not supported"),
    ],
)
def test_an_image_that_is_refused_is_left_out_from_then_on_and_a_new_one_is_tried(world, reply):
    world.model.queue(reply)
    assert show(world, png(4, 4)) == "ok"
    assert show(world, png(5, 5), resume=True) == "ok"
    sent = [[data for _, data in images_in(request.body)] for request in world.model.requests]
    assert sent == [[png(4, 4)], [], [png(5, 5)]]


def test_of_too_many_images_the_newest_stay(world):
    show(world, png(4, 4))
    world.model.queue(failure(400, "Too many images provided."))
    assert show(world, png(5, 5), resume=True) == "ok"
    assert images_in(world.model.requests[-1].body) == [("image/png", png(5, 5))]


def test_a_wide_image_is_scaled_down(world, api):
    show(world, png(9000, 45))
    [(_, data)] = images_in(world.model.requests[0].body)
    assert struct.unpack(">II", data[16:24]) == (2000, 10)


def test_a_heavy_image_is_made_lighter(world):
    assert show(world, png(1000, 1000, noisy=True)) == "ok"
    [(media_type, data)] = images_in(world.model.requests[0].body)
    assert media_type == "image/jpeg" and data.startswith(b"\xff\xd8") and len(base64.b64encode(data)) < 4e6


@pytest.mark.parametrize("image", [GIF, png(4, 4)], ids=["GIF", "mislabelled"])
def test_an_image_goes_as_a_format_that_all_take_under_its_real_type(world, image):
    show(world, image, media_type="image/gif")
    [(media_type, data)] = images_in(world.model.requests[0].body)
    assert media_type == "image/png" and data.startswith(b"\x89PNG")


def test_a_large_image_that_cannot_be_read_becomes_words(world):
    assert show(world, png(9000, 45)[:-40]) == "ok"
    assert "An image is left out" in world.model.requests[0].texts("user")[0]


def test_a_parameter_with_a_refused_name_goes_by_another_and_the_tool_gets_its_own(world, api):
    with_tool(world, **{name: {"type": "string"} for name in ("filter[a]", "filter_a", "色")})
    args = {"filter_a_2": "1", "filter_a": "2", "parameter": "3"}
    result = world.run(call("quirky__odd", **args), flags="--yes")
    schema = declared(world.model.requests[0])
    assert list(schema["properties"]) == schema["required"] == list(args)
    assert json.loads(result.tool_results[0].text.partition("with ")[2]) == {
        "filter[a]": "1",
        "filter_a": "2",
        "色": "3",
    }
    assert json.loads(world.model.requests[1].texts("call")[0]) == args


def test_a_schema_of_an_older_draft_is_sent_as_2020_12(world, api):
    pair = [{"type": "number", "exclusiveMinimum": True, "minimum": 0}, {"type": "any", "description": None}]
    nested = {"type": "object", "properties": {"type": {"type": "string", "required": True}}}
    with_tool(world, pair={"type": "array", "items": pair, "additionalItems": False}, required=nested)
    world.run()
    schema = declared(world.model.requests[0])
    Draft202012Validator.check_schema(schema)
    assert schema["properties"]["pair"]["prefixItems"] == [{"type": "number", "minimum": 0}, {}]
    assert schema["properties"]["required"]["properties"] == {"type": {"type": "string"}}


@pytest.mark.parametrize(
    "message",
    [
        "Invalid schema for function 'quirky__odd': no.",
        "tools.{at}.custom.input_schema: JSON schema is invalid.",
        "GenerateContentRequest.tools[0].function_declarations[{at}].parameters: no.",
    ],
)
def test_a_tool_whose_schema_is_still_refused_is_left_out_by_name(world, message):
    with_tool(world, word={"type": "string"})
    world.run()
    offered = list(world.model.requests[0].tools)
    world.model.queue(failure(400, message.format(at=offered.index("quirky__odd"))))
    result = world.run(read("a.txt"))
    assert result.status == "ok" and "without the tool `quirky__odd`" in result.of("retry")[0]["reason"]
    assert set(offered) - set(world.model.requests[-1].tools) == {"quirky__odd"}


def test_a_server_that_refuses_the_first_tool_is_not_asked_without_it(world):
    world.model.queue(failure(400, "tools.0.function.parameters: not supported"))
    assert (world.run().status, len(world.model.requests)) == ("failed", 1)
