"""Each provider's own rules on waits, limits and fields, against a model that enforces them."""

import json

import pytest

from harness import ECHO, Reply, Turn, events_of, failure, read, say, stream
from mcp_peers import Quirky
from provider_support import enforce, error, use

ARGUMENTS = '{"path": "a.txt", "limit": 5}'
QUOTA = "type.googleapis.com/google.rpc.QuotaFailure"


def failed_stream(message, code="rate_limit_exceeded", **more):
    return stream({"type": "response.failed", "response": {"error": {"code": code, "message": message, **more}}})


def first_wait(world):
    """The wait in milliseconds that a run announces, which is not sat out."""
    running = world.spawn("run", "--json", "hi")
    events = (json.loads(line) for line in running.process.stdout)
    return next(event["wait_ms"] for event in events if event["type"] == "retry")


@pytest.mark.parametrize(
    ("reply", "milliseconds"),
    [
        (failed_stream("Rate limit reached on tokens per min (TPM). Please try again in 34.3s."), 34_300),
        (failed_stream("Slow down.", "too_many_requests", headers={"retry-after": "12"}), 12_000),
        (failure(429, "Please try again in 1m2.5s. Need more tokens?"), 62_500),
        (failure(429, "Please try again in 644ms."), 644),
        (failure(429, "Please retry after 20 seconds."), 20_000),
        (failure(429, "max RPM: 20, please try again after 3 seconds"), 3000),
        (failure(429, "Try again in 2 minutes."), 120_000),
        (failure(429, "Try again in 9s.", {"retry-after": "7"}), 7000),
    ],
)
def test_a_wait_is_obeyed_wherever_it_is_given(world, reply, milliseconds):
    world.provider(api="openai-responses")
    world.model.queue(reply)
    assert first_wait(world) == pytest.approx(milliseconds, abs=1)


def test_a_run_goes_on_after_a_rate_limit_inside_the_stream(world):
    world.provider(api="openai-responses")
    world.model.queue(failed_stream("Please try again in 20ms."))
    assert world.run(say("on")).text == "on" and len(world.model.requests) == 2


def test_the_waits_for_a_rate_limit_that_names_none_outlast_a_minute(world):
    world.model.queue(*[failure(429)] * 5)
    waits = [event["wait_ms"] for event in world.run(say("on")).of("retry")]
    # The tests' first wait is 1 ms, and the default is 500 ms with a longest wait of 30 s.
    assert sum(min(wait * 500, 22_500) for wait in waits) > 55_000


@pytest.mark.parametrize(
    ("quota", "requests"),
    [
        ("GenerateRequestsPerDayPerProjectPerModel-FreeTier", 1),
        ("GenerateContentInputTokensPerModelPerDay-FreeTier", 1),
        ("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", 2),
    ],
)
def test_geminis_quota_for_the_day_is_final_and_that_for_a_minute_is_not(world, quota, requests):
    use(world, "gemini")
    details = [{"@type": QUOTA, "violations": [{"quotaId": quota}]}, {"retryDelay": "0.01s"}]
    world.model.queue(error(429, message="You exceeded your current quota.", details=details))
    result = world.run(say("on"))
    assert len(world.model.requests) == requests and (requests == 2 or "for the day" in result.final["error"])


@pytest.mark.parametrize(("status", "header", "requests"), [(500, "false", 1), (429, "false", 1), (400, "true", 2)])
def test_the_provider_has_the_last_word_on_retrying(world, status, header, requests):
    world.model.queue(failure(status, headers={"x-should-retry": header, "request-id": "req_7"}))
    result = world.run(say("on"))
    assert len(world.model.requests) == requests and "req_7" in result.stdout


def snapshots(step):
    return [ARGUMENTS[:end] for end in range(step, len(ARGUMENTS), step)] + [ARGUMENTS]


@pytest.mark.parametrize("repeats_the_name", [False, True])
@pytest.mark.parametrize(
    "pieces",
    [
        snapshots(1),
        snapshots(7),
        [ARGUMENTS, ARGUMENTS],
        [ARGUMENTS[:9], ARGUMENTS[9:], ARGUMENTS.replace(" ", "")],
        ["{}", ARGUMENTS[:9], ARGUMENTS[9:]],
        ['{"path": "a"}', '{"path": "a.txt"}', ARGUMENTS],
    ],
)
def test_arguments_that_are_sent_again_make_one_call(world, pieces, repeats_the_name):
    opening = {"index": 0, "id": "c", "function": {"name": "read_file"}}
    again = opening if repeats_the_name else {"index": 0, "function": {}}
    fragments = [opening, *(again | {"function": again["function"] | {"arguments": it}} for it in pieces)]
    world.model.queue(stream(*({"choices": [{"delta": {"tool_calls": [it]}}]} for it in fragments), "[DONE]"))
    assert [event["args"] for event in world.run().of("tool_call")] == [json.loads(ARGUMENTS)]


@pytest.mark.parametrize(("protocol", "field"), [("anthropic", "partial_json"), ("openai-responses", "delta")])
def test_snapshots_are_understood_in_the_other_protocols(world, protocol, field):
    world.provider(api=protocol)
    events = list(events_of(protocol, Turn(calls=[("read_file", json.loads(ARGUMENTS))])))
    deltas = [it["delta"] if protocol == "anthropic" else it for it in events if it["type"].endswith("delta")][:2]
    deltas[1][field] = ARGUMENTS
    events[-1].get("response", {}).pop("output", None)
    world.model.queue(stream(*(it for it in events if it["type"] != "response.output_item.done")))
    assert [event["args"] for event in world.run().of("tool_call")] == [json.loads(ARGUMENTS)]


def test_the_inner_object_of_a_broken_call_is_not_taken_for_a_snapshot(world):
    pieces = [
        {"id": "c", "function": {"name": "read_file", "arguments": '{"x": ['}},
        {"function": {"arguments": ARGUMENTS}},
    ]
    world.model.queue(stream(*({"choices": [{"delta": {"tool_calls": [it]}}]} for it in pieces), "[DONE]"))
    assert "malformed" in world.run().tool_results[0].text


@pytest.mark.parametrize(("model", "refusals"), [("deepseek", 0), ("moonshot", 0), ("test:scripted", 1)])
def test_reasoning_content_is_on_every_turn_for_those_who_insist(world, model, refusals):
    def rule(request):
        if any(it["role"] == "assistant" and "reasoning_content" not in it for it in request.body["messages"]):
            return failure(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")

    use(world, model)
    enforce(world, rule)
    world.run(say("plain"))
    result = world.run(read("a.txt"), read("b.txt"), say("on"), flags="--continue")
    assert result.text == "on" and len(result.of("retry")) == refusals


def test_a_gateway_that_wants_the_newer_name_for_the_limit_gets_it(world):
    wording = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    world.provider(max_output_tokens=500)
    enforce(world, lambda request: "max_tokens" in request.body and failure(400, wording))
    assert world.run().status == "ok" and world.model.requests[-1].body["max_completion_tokens"] == 500


@pytest.mark.parametrize(
    ("model", "field", "most"),
    [("moonshot", "max_tokens", 32_768), ("cerebras", "max_completion_tokens", 16_384)],
)
def test_the_limit_on_output_is_modest_where_it_counts_toward_the_rate(world, model, field, most):
    use(world, model)
    enforce(world, lambda request: request.body.get(field, 1 << 20) > 100_000 and failure(429, "TPM reached"))
    assert not world.run().of("retry")
    use(world, model, max_output_tokens=99_000)
    world.run()
    assert [request.body[field] for request in world.model.requests] == [most, 99_000]


def test_zai_is_asked_to_stream_calls(world):
    use(world, "zai")
    enforce(world, lambda request: request.body.get("tool_stream") is not True and Reply(then="cut"))
    assert not world.run(read("a.txt"), ECHO).of("retry")


@pytest.mark.parametrize(
    ("model", "thinking", "level"),
    [
        ("claude-sonnet-5-6", "adaptive", "low"),
        ("claude-sonnet-9", "adaptive", "low"),
        ("claude-ballad-6-20300101", "adaptive", "low"),
        ("claude-sonnet-4-5-20250929", "enabled", None),
    ],
)
def test_a_new_or_unknown_model_is_asked_as_its_kin_is(world, model, thinking, level):
    use(world, f"anthropic:{model}")
    world.run(flags="--effort minimal")
    body = world.model.requests[0].body
    assert (body["thinking"]["type"], body.get("output_config", {}).get("effort")) == (thinking, level)


def test_too_many_tools_are_named_by_their_servers(world):
    use(world, "groq")
    Quirky.configured(world, "--tools", json.dumps([{"name": f"t{n}"} for n in range(130)]), name="big")
    enforce(
        world, lambda request: len(request.tools) > 128 and failure(400, "'tools' : maximum number of items is 128")
    )
    assert "137 of `big__*`; drop some with `deny_tools`" in world.run().final["error"]
    world.configure(tools={"index": True})
    assert world.run().status == "ok"
