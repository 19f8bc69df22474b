"""Streams as servers really send them: sloppy, cut short, refused or silent."""

import json

import pytest

from harness import (
    ECHO,
    HANG_UP,
    SILENCE,
    Reply,
    Turn,
    events_of,
    failure,
    free_port,
    plan,
    read,
    say,
    shell,
    stream,
    wait_until,
)
from harness.wire import SIGNATURE

READ_A, READ_B = '{"path": "a.txt"}', '{"path": "b.txt"}'


@pytest.fixture(autouse=True)
def two_files(world):
    world.write("a.txt", "alpha")
    world.write("b.txt", "beta")


def chunk(delta, finish=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def fragment(name=None, arguments=None, **fields):
    function = {key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None}
    return chunk({"tool_calls": [fields | {"function": function}]})


def chat_calls(*fragments, finish="tool_calls"):
    return stream(*fragments, chunk({}, finish), "[DONE]")


def half_an_answer(api, then):
    events = events_of(api, Turn("BROKEN answer"))
    first_text = next(at for at, event in enumerate(events) if "BROKEN" in json.dumps(event))
    return stream(*events[: first_text + 1], then=then)


def contents_read(world):
    """What the calls of the queued reply read, as the model hears it on its next turn."""
    result = world.run(say("replaced by the queued reply"), ECHO)
    assert result.status == "ok"
    return [line.removeprefix("1\t") for line in result.text.splitlines() if line]


@pytest.mark.parametrize("given", [{}, {"id": 7}, {"id": ""}, {"id": None}, {"id": "same"}], ids=str)
def test_every_call_gets_an_id_that_is_unique_in_the_conversation(world, given):
    reply = chat_calls(fragment("read_file", READ_A, index=0, **given))
    world.model.queue(reply, reply)
    result = world.run()
    first, second = result.tool_results
    assert first.id and second.id and first.id != second.id
    assert result.status == "ok" and "alpha" in first.text and "alpha" in second.text


def test_calls_with_no_id_are_told_apart_by_index(world):
    world.model.queue(chat_calls(fragment("read_file", READ_A, index=0), fragment("read_file", READ_B, index=1)))
    assert contents_read(world) == ["alpha", "beta"]


@pytest.mark.parametrize("index", [{}, {"index": 0}], ids=["no index", "both index 0"])
def test_a_new_id_opens_a_call_and_a_bare_fragment_continues_the_last(world, index):
    world.model.queue(
        chat_calls(
            fragment("read_file", READ_A[:5], id="one", **index),
            fragment(arguments=READ_A[5:], **index),
            fragment("read_file", READ_B[:5], id="two", **index),
            fragment(arguments=READ_B[5:], **index),
        )
    )
    assert contents_read(world) == ["alpha", "beta"]


def test_interleaved_fragments_follow_their_index(world):
    world.model.queue(
        chat_calls(
            fragment("read_file", READ_A[:5], id="one", index=0),
            fragment("read_file", READ_B[:5], id="two", index=1),
            fragment(arguments=READ_A[5:], index=0),
            fragment(arguments=READ_B[5:], index=1),
        )
    )
    assert contents_read(world) == ["alpha", "beta"]


def test_an_id_repeated_on_every_fragment_is_one_call(world):
    world.model.queue(chat_calls(fragment("read_file", READ_A[:5], id="one"), fragment("", READ_A[5:], id="one")))
    assert contents_read(world) == ["alpha"]


def test_the_name_may_arrive_after_the_id(world):
    world.model.queue(chat_calls(fragment(id="one", index=0), fragment("read_file", READ_A, index=0)))
    assert contents_read(world) == ["alpha"]


def test_empty_arguments_are_an_empty_object(world):
    world.model.queue(chat_calls(fragment("list_files", "", id="one", index=0)))
    result = world.run()
    assert result.of("tool_call")[0]["args"] == {}
    assert result.status == "ok" and "a.txt" in result.tool_results[0].text


@pytest.mark.parametrize("finish", ["tool_calls", "length"])
def test_a_call_with_cut_off_arguments_is_not_run_and_the_history_stays_sendable(world, finish):
    cut_off = fragment("write_file", '{"path": "a.txt", "content": "hal', id="one", index=0)
    world.model.queue(chat_calls(cut_off, finish=finish))
    result = world.run(flags="--yes")
    assert [made.is_error for made in result.tool_results] == [True]
    assert (result.status, world.read("a.txt")) == ("ok", "alpha")


@pytest.mark.parametrize("protocol", ["anthropic", "openai-responses"])
def test_cut_off_arguments_are_not_run_in_the_other_protocols_either(world, protocol):
    world.provider(api=protocol)
    sound = stream(*events_of(protocol, Turn(calls=[("write_file", {"path": "a.txt", "content": "half END"})])))
    world.model.queue(Reply(sound.body.replace(r"END\"}", "")))
    result = world.run(flags="--yes")
    assert [made.is_error for made in result.tool_results] == [True]
    assert (result.status, world.read("a.txt")) == ("ok", "alpha")


def test_calls_run_even_when_the_finish_reason_is_stop(world):
    world.model.queue(chat_calls(fragment("read_file", READ_A, id="one", index=0), finish="stop"))
    assert contents_read(world) == ["alpha"]


def test_done_with_no_finish_reason_is_a_success(world):
    world.model.queue(stream(chunk({"content": "All here."}), "[DONE]"))
    result = world.run()
    assert (result.status, result.text, result.of("retry")) == ("ok", "All here.", [])


def test_comments_crlf_and_null_fields_are_taken_in_stride(world):
    events = stream(chunk({"content": None, "tool_calls": None}), chunk({"content": "Fine."}, "stop"), "[DONE]")
    world.model.queue(Reply(": keep-alive\r\n\r\n" + events.body.replace("\n", "\r\n")))
    assert world.run().text == "Fine."


@pytest.mark.parametrize("then", ["cut", "finish"])
def test_a_stream_that_ends_mid_answer_is_retried_and_leaves_no_half_answer(world, api, then):
    world.model.queue(half_an_answer(api, then))
    result = world.cli("run", plan(read("a.txt"), say("The whole answer.")))
    assert (result.code, result.stdout) == (0, "The whole answer.\n")
    first, again, last = world.model.requests
    assert again.raw == first.raw and b"BROKEN" not in last.raw


def test_a_call_from_a_cut_stream_is_not_run(world):
    world.model.queue(stream(fragment("run_shell", '{"command": "echo once >> log"}', id="one", index=0), then="cut"))
    world.run(shell("echo once >> log"), flags="--yes")
    assert world.read("log") == "once\n"


def test_an_overload_reported_inside_the_stream_is_retried(world):
    world.provider(api="anthropic")
    world.model.queue(stream({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}))
    result = world.run(say("At last."))
    assert (result.text, len(result.of("retry"))) == ("At last.", 1)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_chat_reasoning_goes_back_in_the_field_it_came_in(world, field):
    world.model.queue(chat_calls(chunk({field: "Look first."}), fragment("read_file", READ_A, id="one", index=0)))
    world.run()
    turn = world.model.requests[1].body["messages"][-2]
    assert {key: value for key, value in turn.items() if key.startswith("reasoning")} == {field: "Look first."}


def test_a_thinking_block_goes_back_with_its_signature_before_the_call(world):
    world.provider(api="anthropic")
    world.run(read("a.txt") | {"think": "Look first."})
    thinking, made = world.model.requests[1].body["messages"][-2]["content"]
    assert thinking == {"type": "thinking", "thinking": "Look first.", "signature": SIGNATURE}
    assert made["type"] == "tool_use"


def test_a_thinking_block_whose_text_is_withheld_goes_back_too(world):
    world.provider(api="anthropic")
    events = events_of("anthropic", Turn(calls=[("read_file", {"path": "a.txt"})], thought="withheld"))
    world.model.queue(stream(*(event for event in events if event.get("delta", {}).get("type") != "thinking_delta")))
    world.run()
    thinking = world.model.requests[1].body["messages"][-2]["content"][0]
    assert thinking == {"type": "thinking", "thinking": "", "signature": SIGNATURE}


def test_a_thought_signature_goes_back_on_its_call(world):
    world.provider(api="gemini")
    world.run(read("a.txt") | {"think": "Look first."})
    parts = world.model.requests[1].body["contents"][-2]["parts"]
    assert [part["thoughtSignature"] for part in parts if "functionCall" in part] == [SIGNATURE]


def test_a_429_is_retried_after_the_wait_that_it_asks_for(world, api):
    world.model.queue(failure(429, "Slow down.", {"retry-after": "1"}))
    result = world.run(say("At last."))
    (retry,) = result.of("retry")
    refused, again = world.model.requests
    assert (result.text, retry["attempt"]) == ("At last.", 1)
    assert retry["wait_ms"] >= 1000 and again.received - refused.answered >= 1


def test_a_503_is_retried_with_a_growing_wait(world):
    world.configure(limits={"retries": 4, "retry_base_ms": 20})
    world.model.queue(*[failure(503)] * 4)
    result = world.run(say("At last."))
    retries = result.of("retry")
    assert [retry["attempt"] for retry in retries] == [1, 2, 3, 4]
    assert retries[-1]["wait_ms"] > retries[0]["wait_ms"] > 0
    assert "503" in retries[0]["reason"] and result.text == "At last."


def test_a_retry_is_announced_on_stderr(world):
    world.model.queue(failure(503))
    result = world.cli("run", plan(say("At last.")))
    assert result.stdout == "At last.\n" and "retry" in result.stderr.lower()


def test_retries_run_out(world):
    world.configure(limits={"retries": 2})
    world.model.queue(*[failure(503, "Down for repairs.")] * 9)
    result = world.run()
    assert (result.code, result.status, len(world.model.requests)) == (1, "failed", 3)
    assert "Down for repairs." in result.final["error"]


def test_ctrl_c_stops_the_wait_before_a_retry(world):
    world.model.queue(failure(429, "Slow down.", {"retry-after": "30"}))
    running = world.start()
    wait_until(lambda: world.model.requests and world.model.requests[0].answered)
    assert (running.interrupt().code, len(world.model.requests)) == (130, 1)


@pytest.mark.parametrize(("then", "following"), [("close", None), ("finish", HANG_UP)], ids=["idle", "in use"])
def test_a_kept_alive_connection_that_the_server_closed_is_replaced(world, then, following):
    first = stream(*events_of("openai-chat", Turn(calls=[("read_file", {"path": "a.txt"})])), then=then)
    world.model.queue(first, following)
    assert contents_read(world) == ["alpha"]


@pytest.mark.parametrize("reply", [SILENCE, half_an_answer("openai-chat", "stall")], ids=["at once", "mid-answer"])
def test_a_silent_stream_is_given_up_and_retried(world, reply):
    world.configure(limits={"silence_seconds": 1})
    world.model.queue(reply)
    result = world.run(say("At last."))
    assert result.text == "At last." and result.of("retry")


def test_a_server_that_is_not_there_is_named(world):
    address = f"127.0.0.1:{free_port()}"
    world.provider(base_url=f"http://{address}/v1")
    result = world.cli("run", "Say hello")
    assert result.code == 1 and address in result.stderr


@pytest.mark.parametrize("status", [400, 401])
def test_a_refusal_is_not_retried_and_shows_the_providers_message(world, api, status):
    world.model.queue(failure(status, "That will not do."))
    result = world.cli("run", "Say hello")
    assert (result.code, result.stdout, len(world.model.requests)) == (1, "", 1)
    assert "That will not do." in result.stderr and len(result.stderr.splitlines()) <= 5


@pytest.mark.parametrize("status", [400, 401])
def test_a_refusal_exits_1_with_json_too(world, status):
    world.model.queue(failure(status, "That will not do."))
    result = world.run()
    assert (result.code, result.status) == (1, "failed")
    assert "That will not do." in result.final["error"]


def test_a_proxys_error_page_is_cut_short(world):
    world.model.queue(Reply("<p>Forbidden</p>\n" * 2000, 403, {"content-type": "text/html"}))
    result = world.cli("run", "Say hello")
    assert result.code == 1 and "403" in result.stderr and len(result.stderr) < 2000


def test_a_key_quoted_in_a_refusal_is_masked(world):
    world.provider(api_key_env="TEST_API_KEY")
    world.env["TEST_API_KEY"] = key = "sk-test-0123456789"
    world.model.queue(failure(401, f"Incorrect key: {key}"))
    result = world.run()
    assert "Incorrect key" in result.final["error"] and key not in result.stdout + result.stderr


def test_a_tool_use_block_needs_no_input(world):
    world.provider(api="anthropic")
    events = events_of("anthropic", Turn(calls=[("read_file", {"path": "a.txt"})]))
    del events[1]["content_block"]["input"]
    world.model.queue(stream(*events))
    assert contents_read(world) == ["alpha"]


def test_a_function_call_needs_no_output_index(world):
    world.provider(api="openai-responses")
    events = events_of("openai-responses", Turn(calls=[("read_file", {"path": path}) for path in ("a.txt", "b.txt")]))
    for event in events:
        event.pop("output_index", None)
        # llama.cpp also knows a call by its `call_id` alone.
        event.get("item", {}).pop("id", None)
        if "item_id" in event:
            event["item_id"] = event["item_id"].removeprefix("fc_")
    world.model.queue(stream(*events))
    assert contents_read(world) == ["alpha", "beta"]
