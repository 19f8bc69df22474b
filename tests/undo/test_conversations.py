"""Conversations, headless: they are saved as they go, and can be continued after anything."""

import json
import stat

import pytest

from harness import APIS, ECHO, Turn, call, events_of, failure, plan, read, say, shell, stream, together, wait_until
from harness.wire import SIGNATURE

OVERFLOW = failure(400, "This model's maximum context length is 1000 tokens.")


def saved(world):
    return sorted(world.user.glob(".local/state/rhagent/conversations/*/*.jsonl"))


def records(world, kind):
    [file] = saved(world)
    return [record[kind] for record in map(json.loads, file.read_text().splitlines()) if kind in record]


def said(world):
    """What the model had said before, as the newest request shows it."""
    return [text for text in world.model.requests[-1].texts("model") if text]


def answer(text):
    return stream(*events_of("openai-chat", Turn(text)))


def test_continue_takes_up_the_latest_and_resume_the_one_named(world, api):
    first = world.run(say("one")).final["conversation"]
    second = world.run(say("two")).final["conversation"]
    assert world.run(flags="--continue").final["conversation"] == second and said(world) == ["two"]
    assert world.run(flags=f"--resume {first[-6:]}").final["conversation"] == first and said(world) == ["one"]
    assert world.run(flags="--continue").final["conversation"] == first


def test_a_continued_request_begins_with_the_one_before_so_caches_hit(world, api):
    world.write("a.txt", "teal")
    world.run(read("a.txt"), say("one"))
    world.run(flags="--continue")
    before, after = (request.history for request in world.model.requests[-2:])
    assert after[: len(before)] == before


def test_it_goes_on_with_the_same_agent(world):
    world.run(flags="--agent explore")
    world.run(flags="--continue")
    assert "write_file" not in world.model.requests[-1].tools


def test_there_may_be_nothing_to_continue(world):
    world.run()
    world.write("other/.git/HEAD", "")
    assert "no conversation to continue" in world.run(flags="--continue", cwd="other").stderr
    assert world.run(flags="--resume nonsense").code == 2


def test_after_a_kill_during_the_first_of_two_calls_each_has_one_result(world, api):
    running = world.start(together(shell("touch began; sleep 2"), shell("touch second")), flags="--yes")
    wait_until(lambda: world.exists("began"))
    running.process.kill()
    running.finish()
    for _ in range(2):
        assert world.run(flags="--continue").status == "ok"
        assert ["interrupted" in text for text in world.model.requests[-1].texts("result")] == [True, True]
    assert not world.exists("second")


def test_it_resumes_wherever_the_file_was_torn(world):
    world.write("a.txt", "語")
    world.run(together(read("a.txt"), read("a.txt")), say("one"))
    [file] = saved(world)
    whole = file.read_bytes()
    ends = [at for at, byte in enumerate(whole) if byte == ord("\n")]
    for length in [0, whole.index("語".encode()) + 1, *(end - 5 for end in ends)]:
        file.write_bytes(whole[:length])
        assert world.run(say("two"), flags="--continue").status == "ok"
        assert records(world, "message")[-1]["text"] == "two" and len(records(world, "conversation")) == 1


def test_a_damaged_line_is_named_and_the_file_is_left_alone(world):
    world.run()
    [file] = saved(world)
    damaged = file.read_text().replace('{"turn"', '{"turn', 1)
    file.write_text(damaged)
    result = world.run(flags="--continue")
    line = damaged[: damaged.index('{"turn')].count("\n") + 1
    assert result.code == 2 and f"{file.name}:{line}: " in result.stderr and file.read_text() == damaged


@pytest.mark.parametrize("other", APIS)
def test_another_provider_gets_the_history_without_the_reasoning(world, api, other):
    world.configure(providers={"other": {"api": other, "base_url": world.model.url}})
    world.write("a.txt", "teal")
    world.run(read("a.txt") | {"think": "private musing"}, say("one"))
    assert world.run(flags="--continue --model other:scripted").status == "ok"
    request = world.model.requests[-1]
    assert said(world) == ["one"] and "teal" in request.texts("result")[0]
    assert request.raw.count(b"musing") == 1, "only the plan in the prompt should hold it"
    assert SIGNATURE.encode() not in request.raw


@pytest.mark.parametrize("protocol", ["openai-responses", "anthropic", "gemini"])
def test_the_same_provider_gets_its_signed_reasoning_back(world, protocol):
    world.provider(api=protocol)
    world.run(read("a.txt") | {"think": "private musing"})
    world.run(flags="--continue")
    assert SIGNATURE.encode() in world.model.requests[-1].raw


def test_two_processes_never_write_one_conversation(world):
    running = world.start({"delay": 600})
    wait_until(lambda: world.model.requests)
    result = world.run(flags="--continue")
    assert result.code == 2 and "open in another rhagent" in result.stderr
    running.interrupt()
    assert world.run(flags="--continue").status == "ok"


def test_it_is_private_to_the_user(world):
    world.run()
    [file] = saved(world)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]


def test_a_subagents_run_is_recorded_but_is_no_part_of_the_history(world):
    world.write("a.txt", "teal")
    world.run(call("run_agent", agent="explore", task=plan(read("a.txt"), say("found"))))
    recorded = records(world, "subagent")
    assert [it["message"]["role"] for it in recorded] == ["user", "assistant", "tool", "assistant"]
    assert {it["agent"] for it in recorded} == {"explore"}
    world.run(flags="--continue")
    assert b"teal" not in world.model.requests[-1].raw


def test_no_key_is_written(world):
    key = world.env["TEST_KEY"] = "sk-test-0123456789abcdef"
    world.provider(api_key_env="TEST_KEY")
    world.write("keys.txt", key)
    world.model.queue(None, None, answer(f"It is {key}"))
    world.run(shell(f"echo $TEST_KEY {key}"), call("write_file", path="keys.txt", content=""), flags="--yes")
    [file] = saved(world)
    assert key not in file.read_text() and "[key hidden]" in file.read_text()
    assert not any(key.encode() in it.read_bytes() for it in (world.user / ".local").rglob("*") if it.is_file())


def test_a_run_goes_on_when_it_cannot_be_saved(world):
    world.env["XDG_STATE_HOME"] = str(world.write("not-a-folder", ""))
    result = world.run(say("one"))
    assert result.text == "one" and result.final["conversation"] is None
    assert "cannot be saved" in result.of("notice")[0]["text"]


def test_near_the_limit_older_turns_are_summarised_and_stay_on_disk(world):
    world.provider(context_window=8000)
    world.write("a.txt", "teal")
    world.run(read("a.txt"), say("one"))
    world.model.queue(answer("We read a file."))
    world.cli("run", "--continue", "x" * 32000)
    asked, request = world.model.requests[-2:]
    assert "teal" in asked.texts("user")[0] and not asked.tools
    assert "We read a file." in request.texts("user")[0] and request.texts("result") == []
    assert request.texts("user")[-1].endswith("x" * 32000)
    assert any("teal" in message["text"] for message in records(world, "message"))

    world.provider(context_window=None)
    world.run(flags="--continue")
    assert world.model.requests[-1].history[: len(request.history)] == request.history


def test_an_overflow_in_the_middle_of_a_turn_keeps_each_call_with_its_result(world, api):
    world.write("big.txt", "filler line\n" * 900)
    world.write("small.txt", "teal")
    world.model.queue(None, None, None, OVERFLOW)
    world.home_file("scripts/context.rhai", 'fn tokens_to_keep(context) { if context.reason == "overflow" { 100 } }')
    result = world.run(read("big.txt"), read("big.txt"), read("small.txt"), ECHO)
    request = world.model.requests[-1]
    assert result.status == "ok" and len(request.texts("call")) == 1 and "teal" in request.texts("result")[0]


def test_an_overflow_that_no_summary_cures_fails_the_run(world):
    world.run(say("one"))
    world.model.queue(*[OVERFLOW] * 20)
    result = world.run(flags="--continue")
    assert result.status == "failed" and "context length" in result.final["error"]
    assert len(world.model.requests) < 10 and records(world, "summary") == []


def test_the_words_of_a_summary_are_in_a_script(world):
    world.home_file("scripts/context.rhai", 'fn summary_request(older) { "In one word." }')
    world.run(say("one"))
    world.model.queue(OVERFLOW)
    assert world.run(flags="--continue").status == "ok"
    assert world.model.requests[-2].texts("user") == ["In one word."]


def latest(world, code):
    """Evaluates `code` with the latest conversation as `chat`."""
    return world.cli("script", "eval", "--json", f'let chat = agent("main").chat(#{{ resume: true }}); {code}')


def edit_in_a_second_turn(world):
    world.write("a.txt", "old\r\n")
    world.run(say("one"))
    edit = call("edit_file", path="a.txt", old_string="old", new_string="new")
    create = call("run_agent", agent="general", task=plan(call("write_file", path="b.txt", content="b")))
    world.run(edit, create, shell("touch c.txt"), say("two"), flags="--continue --yes")


def test_undo_takes_back_the_last_turn_and_its_edits_even_in_another_process(world):
    edit_in_a_second_turn(world)
    assert len(json.loads(latest(world, "chat.undo().files").stdout)) == 2
    assert world.read("a.txt") == "old\r\n" and not world.exists("b.txt") and world.exists("c.txt")
    world.run(flags="--continue")
    assert said(world) == ["one"]


def test_undo_refuses_to_overwrite_a_later_change(world):
    edit_in_a_second_turn(world)
    world.write("b.txt", "mine")
    result = latest(world, "chat.undo()")
    assert result.code == 1 and "b.txt: nothing was undone" in result.stderr
    assert (world.read("a.txt"), world.read("b.txt")) == ("new\r\n", "mine")


def test_undo_brings_back_what_the_turn_summarised(world):
    world.run(say("one"))
    world.model.queue(OVERFLOW)
    world.run(say("two"), flags="--continue")
    assert json.loads(latest(world, "chat.undo(); chat.messages[-1].text").stdout) == "one"
    assert "no turn to undo" in latest(world, "chat.undo(); chat.undo()").stderr


def test_a_fork_goes_its_own_way(world):
    original = world.run(say("one")).final["conversation"]
    fork = json.loads(latest(world, 'let fork = chat.fork(); fork.send("Go").wait(); fork.id').stdout)
    world.run(flags=f"--resume {original}")
    assert said(world) == ["one"]
    world.run(flags=f"--resume {fork}")
    assert said(world) == ["one", "done"]


def test_batches_and_a_scripts_runs_save_nothing_unless_asked(world, batch):
    batch.rows([{"prompt": "a"}])
    batch.run()
    world.cli("script", "eval", 'agent("main").run("a"); agent("main").chat().send("a").wait(); ()')
    assert saved(world) == []
    code = 'agent("main").chat(#{ save: true }).send("My title").wait(); conversations(9)[0].title'
    assert world.cli("script", "eval", code).stdout == "My title\n"
