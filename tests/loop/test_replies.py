"""`ok` means whole: what counts as an answer, what is asked for again, and what each error leads to."""

import asyncio
import json

import pytest

from harness import ECHO, Reply, Turn, events_of, failure, plan, read, say, stream
from provider_support import LENGTH, answer, ending, error, with_usage

TOUCH = [("write_file", {"path": "made.txt", "content": "x"})]


def chunk(delta, finish=None, **fields):
    return {"choices": [{"delta": delta, "finish_reason": finish}]} | fields


def tokens(result):
    return [result.final["usage"][key] for key in ("input_tokens", "output_tokens", "cached_tokens")]


def reasoning(result):
    return "".join(event["text"] for event in result.of("reasoning"))


@pytest.mark.parametrize(
    ("protocol", "reason"),
    [
        ("openai-chat", "error"),
        ("openai-chat", "insufficient_system_resource"),
        ("openai-chat", "never_heard_of"),
        ("openai-responses", "reasoning_deadline_exceeded"),
        ("anthropic", "pause_turn"),
        ("anthropic", "schema_enforcement_failed"),
        ("gemini", "OTHER"),
        ("gemini", "MALFORMED_FUNCTION_CALL"),
    ],
)
def test_a_reply_that_ends_badly_is_paid_for_and_asked_for_again_and_its_call_never_runs(world, protocol, reason):
    world.provider(api=protocol)
    world.model.queue(stream(*ending(protocol, Turn("Half an ans", TOUCH), reason)))
    result = world.run(say("Whole."), flags="--yes")
    assert (result.status, result.text, tokens(result)) == ("ok", "Whole.", [20, 10, 8])
    assert reason in result.of("retry")[0]["reason"] and not world.exists("made.txt")


@pytest.mark.parametrize("turn", [Turn(), Turn(" \n"), Turn(thought="Hm.")], ids=["empty", "blank", "reasoning"])
def test_a_reply_with_no_answer_is_asked_for_twice_more_and_then_fails(world, api, turn):
    world.model.queue(*[answer(api, turn)] * 9)
    result = world.run()
    assert (result.status, len(world.model.requests), tokens(result)[0]) == ("failed", 3, 30)
    assert "no answer" in result.final["error"]


def test_the_advice_after_an_empty_reply_is_for_that_request_alone(world, api):
    world.model.queue(answer(api, Turn()), answer(api, Turn()))
    assert world.run(read("a.txt"), say("Here.")).text == "Here."
    assert [request.raw.count(b"was empty") for request in world.model.requests] == [0, 1, 1, 0]


def test_a_row_whose_replies_are_empty_does_not_stop_its_batch(world, batch):
    world.model.queue(*[answer("openai-chat", Turn())] * 3)
    batch.rows([{"id": number, "prompt": plan()} for number in (1, 2)])
    batch.run("--jobs 1")
    assert batch.field("status") == {1: "failed", 2: "ok"}


def test_no_call_runs_from_a_reply_that_reached_its_limit(world, api):
    world.model.queue(stream(*ending(api, Turn(calls=TOUCH), LENGTH[api])))
    result = world.run(flags="--yes")
    assert "limit on output" in result.tool_results[0].text and not world.exists("made.txt")


@pytest.mark.parametrize(
    ("protocol", "reason"),
    [
        ("anthropic", "refusal"),
        ("openai-chat", "content_filter"),
        ("openai-responses", "content_filter"),
        ("gemini", "PROHIBITED_CONTENT"),
    ],
)
def test_a_refusal_beside_a_call_runs_nothing_and_is_not_retried(world, protocol, reason):
    world.provider(api=protocol)
    world.model.queue(stream(*ending(protocol, Turn("Sure.", TOUCH), reason)))
    result = world.run(flags="--yes")
    assert (result.status, len(world.model.requests), world.exists("made.txt")) == ("failed", 1, False)
    assert reason in result.final["error"]


WHY = "Not this one."
REFUSALS = [
    ("anthropic", {"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": {"explanation": WHY}}}),
    ("openai-chat", chunk({"refusal": WHY}, "stop")),
    ("gemini", {"promptFeedback": {"blockReason": "OTHER", "blockReasonMessage": WHY}}),
    ("openai-responses", {"type": "response.failed", "response": {"error": {"code": "bio_policy", "message": WHY}}}),
    (
        "openai-responses",
        {"type": "response.completed", "response": {"output": [{"type": "message", "content": [{"refusal": WHY}]}]}},
    ),
]


@pytest.mark.parametrize(("protocol", "event"), REFUSALS)
def test_the_reason_for_a_refusal_is_shown(world, protocol, event):
    world.provider(api=protocol)
    world.model.queue(stream(event))
    result = world.run()
    assert (result.status, len(world.model.requests)) == ("failed", 1) and WHY in result.final["error"]


@pytest.mark.parametrize(
    "reply",
    [
        error(400, code="tool_use_failed", message="No.", failed_generation="the context window"),
        stream({"error": {"code": "tool_use_failed", "message": "No.", "status_code": 400}}),
        stream(
            {"choices": [{"delta": {"content": "So"}, "finish_reason": "stop", "native_finish_reason": "MALFORMED"}]}
        ),
        stream(chunk({"content": "I will look."}, "tool_calls")),
        answer("openai-chat", Turn('Looking.\n<tool_call>\n{"name": "read_file", "arguments": {}}\n</tool_call>')),
        answer("openai-chat", Turn("<function=read_file>\n<parameter=path>a</parameter>\n</function>")),
        answer("openai-chat", Turn('{"name": "read_file", "arguments": {"path": "a"}}')),
    ],
)
def test_a_call_that_cannot_be_read_is_asked_for_again_with_advice(world, reply):
    world.write("a.txt", "teal")
    world.model.queue(reply)
    assert "teal" in world.run(read("a.txt"), ECHO).text
    assert "tool-calling interface" in world.model.requests[1].texts("user")[-1]


@pytest.mark.parametrize(
    "text",
    [
        'Qwen writes:\n```\n<tool_call>{"name": "read_file"}</tool_call>\n```',
        "A `<tool_call>` tag would name read_file.",
        '{"name": "Ada", "arguments": {}}',
        "It wraps reasoning in <think> and </think>.",
    ],
)
def test_an_answer_may_speak_of_calls_and_tags(world, text):
    assert world.run(say(text)).text == text


def test_think_tags_in_the_text_are_reasoning(world, api):
    result = world.run(say("<think>Two and two.</think>\n\nFour."))
    assert (result.text, reasoning(result)) == ("Four.", "Two and two.")
    assert "".join(event["text"] for event in result.of("text")) == "Four."


def test_reasoning_whose_tag_the_server_opened_is_not_part_of_the_answer(world):
    assert world.run(say("Two and two.\n</think>\n\nFour.")).text == "Four."


def test_content_may_be_a_list_of_typed_parts_and_its_thinking_goes_back(world):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    parts = [thinking, {"type": "text", "text": "Four."}]
    world.model.queue(stream(*(chunk({"content": [part]}) for part in parts), chunk({}, "stop")))
    result = world.run()
    assert (result.text, reasoning(result)) == ("Four.", "Hm.")
    world.run(flags="--continue")
    assert world.model.requests[1].body["messages"][-2]["content"] == parts


COUNTS = {"prompt_tokens": 9, "completion_tokens": 3}


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"x_groq": {"usage": COUNTS}}, [9, 3, 0]),
        ({"choices": [{"delta": {}, "usage": COUNTS | {"cached_tokens": 8}}]}, [9, 3, 8]),
        ({"usage": COUNTS | {"total_tokens": 40}}, [9, 31, 0]),
    ],
    ids=["Groq", "Moonshot", "xAI"],
)
def test_usage_is_found_wherever_a_provider_puts_it(world, event, expected):
    world.model.queue(stream(chunk({"content": "Hi."}, "stop"), event, "[DONE]"))
    assert tokens(world.run()) == expected


def test_the_final_items_of_a_response_are_its_text_and_its_reasoning(world):
    world.provider(api="openai-responses")
    events = events_of("openai-responses", Turn("The whole text.", thought="Hm."))
    events[4]["item"] = events[4]["item"] | {"encrypted_content": None}
    del events[-3]
    world.model.queue(stream(*events))
    assert world.run().text == "The whole text."
    world.run(flags="--continue")
    assert world.model.requests[1].body["input"][1]["encrypted_content"]


def test_gemini_goes_on_with_its_continuation_token(world):
    world.provider(api="gemini")
    events = ending("gemini", Turn("First half, "), "CONTINUATION")
    events[-1]["candidates"][0]["continuationToken"] = "dG9rZW4="
    world.model.queue(stream(*events))
    result = world.run(say("second half."))
    first, second = (request.body for request in world.model.requests)
    assert (result.status, result.text, tokens(result)[1]) == ("ok", "First half, second half.", 10)
    assert second == first | {"continuationToken": "dG9rZW4="}


def test_the_last_event_needs_no_blank_line(world):
    world.model.queue(Reply(stream(chunk({"content": "Fine."}, "stop")).body.rstrip()))
    result = world.run()
    assert (result.text, result.of("retry")) == ("Fine.", [])


def test_comments_keep_a_stream_alive_for_longer_than_it_may_be_silent(world):
    async def slowly(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
        for _ in range(16):
            writer.write(b": keep-alive\n\n")
            await asyncio.sleep(0.2)
        writer.write(answer("openai-chat", Turn("Worth the wait.")).body.encode())
        await reader.read()
        writer.close()

    async def run():
        async with await asyncio.start_server(slowly, "127.0.0.1", 0) as server:
            world.provider(base_url=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1")
            return await asyncio.to_thread(world.run)

    world.configure(limits={"silence_seconds": 2, "retries": 0})
    assert asyncio.run(run()).text == "Worth the wait."


def is_summarised_after(world, reply):
    world.run(say("one"))
    world.model.queue(reply)
    result = world.run(say("two"), flags="--continue")
    return result.status == "ok" and "summarised" in world.model.requests[-1].texts("user")[0]


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "This model's maximum prompt length is 131072 but the request contains 140000 tokens."),
        (400, "Invalid request: Your request exceeded model token limit: 262144"),
        (400, "Range of input length should be [1, 129024]"),
        (400, "Prompt exceeds max length"),
        (400, "prompt token count of 74000 exceeds the limit of 72000"),
        (400, "Current length is 70000 while limit is 65536"),
        (400, "Input length 9000 exceeds the maximum allowed input length of 8192 tokens."),
        (400, "The decoder prompt is longer than the maximum model length of 4096."),
        (400, "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000"),
        (400, "Input tokens exceed the configured limit of 272000 tokens."),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 34000."),
        (413, ""),
    ],
)
def test_each_way_of_saying_too_long_leads_to_a_summary(world, status, message):
    assert is_summarised_after(world, failure(status, message))


def test_a_provider_may_be_given_its_own_words_for_too_long(world):
    world.provider(overflow_phrases=["Eingabe zu lang"])
    assert is_summarised_after(world, failure(400, "Fehler: Eingabe zu lang"))


def test_a_rate_limit_that_speaks_of_tokens_is_only_waited_for(world):
    assert not is_summarised_after(world, failure(429, "Too many tokens, please wait before trying again."))
    assert len(world.model.requests) == 3


@pytest.mark.parametrize(("window", "filled"), [(40_000, 40_000), (None, 32_768)], ids=["known", "unknown"])
def test_a_reply_cut_at_the_window_leads_to_a_summary(world, window, filled):
    world.provider(context_window=window)
    assert is_summarised_after(world, with_usage({"prompt_tokens": filled - 2, "completion_tokens": 2}, "I", "length"))


def test_anthropics_word_for_a_full_window_leads_to_a_summary(world):
    world.provider(api="anthropic")
    assert is_summarised_after(world, stream(*ending("anthropic", Turn("I"), "model_context_window_exceeded")))


def test_a_reply_cut_at_its_own_limit_does_not(world):
    world.provider(context_window=32_768, max_output_tokens=768)
    world.model.queue(with_usage({"prompt_tokens": 32_000, "completion_tokens": 768}, "Half", "length"))
    assert world.run().status == "limit"


@pytest.mark.parametrize(
    "reply",
    [
        failure(400, "You have reached your specified API usage limits. You will regain access on the 1st."),
        error(429, type="exceeded_current_quota_error", message="Your account is suspended."),
        error(429, code="1113", message="Insufficient balance or no resource package."),
    ],
    ids=["Anthropic", "Moonshot", "Z.ai"],
)
def test_an_account_that_is_spent_stops_a_batch(world, batch, reply):
    world.model.queue(*[reply] * 9)
    batch.rows([{"id": number, "prompt": plan()} for number in range(9)])
    assert "the batch stopped" in batch.run("--jobs 1").stderr and batch.lines == []
    assert len(world.model.requests) == 5


def test_the_cause_behind_openrouters_error_is_shown(world):
    raw = json.dumps({"error": {"message": "That will not do."}})
    world.model.queue(error(400, message="Provider returned error", metadata={"raw": raw, "provider_name": "Upstream"}))
    assert "(Upstream): That will not do." in world.run().final["error"]


def test_a_key_is_masked_before_a_long_message_is_cut(world):
    world.provider(api_key_env="TEST_API_KEY")
    world.env["TEST_API_KEY"] = key = "sk-test-" + "0123456789" * 60
    world.model.queue(failure(400, f"Not with {key}"))
    assert "sk-test" not in world.run().stdout
