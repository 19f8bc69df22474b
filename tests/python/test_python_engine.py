"""The Python package's `Engine`, with the wheel's native module."""

import asyncio
import contextvars
import gc
import itertools
import json
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from unittest import mock

import pydantic
import pytest

import rhagent
from harness import ECHO, SILENCE, call, failure, is_running, plan, say, shell, together, wait_until
from harness.wheel import SITE, require_wheel, start_python
from rhagent.toolkit import make_cli_tool

SLEEP = shell("echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600")
WRITE = call("write_file", path="new.txt", content="hello")


@pytest.fixture
def engine_of(world):
    """Makes engines that live in the world, and closes them afterwards."""
    require_wheel()
    if str(SITE / "rhagent") not in rhagent.__path__:
        rhagent.__path__.append(str(SITE / "rhagent"))
    made = []

    def make(**arguments):
        made.append(rhagent.Engine(**{"home": world.home, "cwd": world.project, **arguments}))
        return made[-1]

    with mock.patch.dict(os.environ, world.env, clear=True):
        yield make
        for engine in made:
            engine.close()


def free(*functions):
    return [make_cli_tool(function, gate=None) for function in functions]


def sleeper(world):
    """The process of the `SLEEP` step, once it runs."""
    wait_until(lambda: world.exists("pid"))
    return int(world.read("pid"))


def lookup(order: int) -> str:
    """Give the state of an order."""
    return {7: "shipped"}[order]


@dataclass
class Place:
    line: int


@dataclass
class Finding:
    summary: str
    places: list[Place]


FINDING = say('{"summary": "a leak", "places": [{"line": 3}]}')


def test_a_run_calls_a_function_of_the_program(engine_of, world):
    result = engine_of(tools=free(lookup)).run(plan(call("lookup", order=7), ECHO))
    assert (result.status, result.text, result.data) == ("ok", "shipped", None)
    assert result.usage == {"input_tokens": 20, "output_tokens": 10, "cached_tokens": 8}
    assert "Give the state of an order." in world.model.requests[0].raw.decode()


def test_the_model_is_told_what_a_tool_raised(engine_of):
    assert engine_of(tools=free(lookup)).run(plan(call("lookup", order=9), ECHO)).text == "ERROR: KeyError: 9"


def test_a_tool_that_overruns_the_limit_gets_an_error(engine_of):
    async def stuck():
        await asyncio.Event().wait()

    engine = engine_of(tools=free(stuck), config="limits.call_seconds = 1")
    assert "TimeoutError" in engine.run(plan(call("stuck"), ECHO)).text


def test_a_dataclass_schema_gives_an_instance(engine_of):
    result = engine_of().run(plan(FINDING), agent="explore", schema=Finding)
    assert result.data == Finding("a leak", [Place(3)])


def test_a_pydantic_schema_gives_an_instance(engine_of):
    class Count(pydantic.BaseModel):
        total: int = pydantic.Field(ge=0)

    assert engine_of().run(plan(say('{"total": 2}')), schema=Count).data == Count(total=2)


def test_a_json_schema_gives_json_and_is_enforced(engine_of):
    engine, schema = engine_of(), {"type": "array", "items": {"type": "integer"}}
    assert engine.run(plan(say("[1, 2]")), schema=schema).data == [1, 2]
    with pytest.raises(rhagent.RunError):
        engine.run(plan(say('["one"]')), schema=schema)


def test_a_stream_gives_the_events_that_the_command_prints(engine_of, world):
    steps = call("list_files"), say("all seen")
    stream = engine_of().stream(plan(*steps))
    assert [list(event) for event in stream] == [list(event) for event in world.run(*steps).events]
    assert stream.result.text == "all seen"
    with pytest.raises(RuntimeError, match="only once"):
        list(stream)


def test_async_tools_run_on_the_loop_of_their_own_caller(engine_of):
    who = contextvars.ContextVar("who")
    both_are_in = threading.Barrier(2)

    async def identify():
        await asyncio.to_thread(both_are_in.wait, 60)
        return f"{who.get()} {id(asyncio.get_running_loop())}"

    async def caller(name):
        who.set(name)
        events = [event async for event in engine.stream(plan(call("identify"), ECHO))]
        return events[-1]["text"] == f"{name} {id(asyncio.get_running_loop())}"

    engine = engine_of(tools=free(identify))
    with ThreadPoolExecutor() as threads:
        assert all(threads.map(lambda name: asyncio.run(caller(name)), ["first", "second"]))


def test_async_tools_of_sync_runs_share_one_lasting_loop(engine_of):
    loops = []

    async def note():
        loops.append(asyncio.get_running_loop())

    engine = engine_of(tools=free(note))
    engine.run(plan(call("note")))
    engine.run(plan(call("note")))
    assert loops[0] is loops[1]


def test_a_subagent_reaches_the_programs_tools(engine_of):
    engine = engine_of(tools=free(lookup), agents={"clerk": {"prompt": "Look it up.", "tools": ["lookup"]}})
    task = plan(call("lookup", order=7), ECHO)
    assert "shipped" in engine.run(plan(call("run_agent", agent="clerk", task=task), ECHO)).text


def test_free_observations_of_one_turn_run_side_by_side(engine_of):
    barrier = threading.Barrier(3)

    def meet():
        return barrier.wait(60)

    tool = make_cli_tool(meet, gate=None, tag="observation")
    result = engine_of(tools=[tool]).run(plan(together(*[call("meet")] * 3), ECHO))
    assert sorted(result.text.split()) == ["0", "1", "2"]


def test_a_conversation_remembers_and_can_be_resumed(engine_of, world):
    chat = engine_of().conversation(save=True)
    chat.send("my colour is teal")
    asyncio.run(chat.send_async("and my number is 7"))
    saved = chat.id
    del chat
    resumed = engine_of().resume(saved)
    assert [message["role"] for message in resumed.messages] == ["user", "assistant"] * 2
    assert list(resumed.stream("what was it?"))[-1]["conversation"] == saved
    assert "my colour is teal" in world.model.requests[-1].raw.decode()


def test_without_a_callback_a_call_that_needs_approval_blocks_the_run(engine_of, world):
    with pytest.raises(rhagent.BlockedError, match="approv") as raised:
        engine_of(tools=[lookup]).run(plan(WRITE, call("lookup", order=7), ECHO))
    assert raised.value.result.text.startswith("ERROR")
    assert not world.exists("new.txt")


def test_the_callback_sees_the_change_on_the_callers_thread(engine_of, world):
    seen = []

    def approve(request):
        seen.append((request["tool"], "+hello" in request["diff"], threading.current_thread()))
        return True

    engine_of(approve=approve).run(plan(WRITE))
    assert seen == [("write_file", True, threading.current_thread())]
    assert world.read("new.txt") == "hello"


@pytest.mark.parametrize("verdict", [False, None, 1, "not today"])
def test_only_true_approves(engine_of, world, verdict):
    async def approve(request):
        return verdict

    told = asyncio.run(engine_of(approve=approve).run_async(plan(WRITE, ECHO))).text
    assert told == "ERROR: the user declined this call" + (": not today" if verdict == "not today" else "")
    assert not world.exists("new.txt")


def test_an_exception_in_the_callback_ends_the_run(engine_of, world):
    engine = engine_of(approve=lambda request: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        engine.run(plan(WRITE))
    with pytest.raises(ZeroDivisionError):
        asyncio.run(engine.run_async(plan(WRITE)))
    assert not world.exists("new.txt")


def test_rhai_reaches_tools_agents_and_the_print_callback(engine_of):
    printed = []
    engine = engine_of(tools=free(lookup), on_print=printed.append)
    code = 'print("hi"); [tool("lookup").run(#{ order: 7 }), agent("explore").run("look").text]'
    assert engine.eval(code) == asyncio.run(engine.eval_async(code)) == ["shipped", "done"]
    assert printed == ["hi", "hi"]


def test_a_policy_can_be_given_as_text(engine_of):
    engine = engine_of(scripts={"policy": 'fn on_tool(request) { deny("closed today") }'})
    assert "closed today" in engine.run(plan(call("list_files"), ECHO)).text


def test_no_home_is_read_unless_it_is_named(engine_of, world):
    world.home_file("agents/critic.md", "---\ndescription: Finds flaws.\ntools: serch\n---\nFind the flaw.")
    assert engine_of().run("hello", agent="critic").text == "done"
    assert "did you mean `search`" in engine_of().problems()[0]
    with pytest.raises(rhagent.ConfigError, match="unknown agent"):
        engine_of(home=None).run("hello", agent="critic")


@pytest.mark.parametrize(
    ("act", "kind", "message"),
    [
        (lambda make: make(mode="yolo"), "ConfigError", "unknown mode"),
        (lambda make: make(config="model = "), "ConfigError", "config:1"),
        (lambda make: make(cwd="nowhere"), "ConfigError", "no such folder"),
        (lambda make: make(home="nowhere"), "ConfigError", "no such folder"),
        (lambda make: make(tools=[lookup, lookup]), "ConfigError", "two tools"),
        (lambda make: make(agents={"a": {"promt": "x"}}), "ConfigError", "did you mean `prompt`"),
        (lambda make: make().run("hi", max_step=1), "ConfigError", "did you mean `max_steps`"),
        (lambda make: make().run("hi", schema="Finding"), "ConfigError", "dataclass"),
        (lambda make: make().run(""), "ConfigError", "empty"),
        (lambda make: make().batch([], jobs=0), "ConfigError", "above 0"),
        (lambda make: make().batch([], agent="explor"), "ConfigError", "did you mean `explore`"),
        (lambda make: make().eval("1 +"), "ScriptError", "eval:1"),
        (lambda make: make().eval('throw "no"'), "ScriptError", "no"),
        (lambda make: make().run(plan(call("list_files") | {"times": 9}), max_steps=2), "LimitError", "limit"),
    ],
)
def test_errors_are_typed_and_name_their_cause(engine_of, act, kind, message):
    with pytest.raises(getattr(rhagent, kind), match=message):
        act(engine_of)


def test_a_failed_run_raises_an_error_that_can_cross_processes(engine_of, world):
    world.model.queue(failure(400, "no such thing"))
    with pytest.raises(rhagent.RunError, match="no such thing") as raised:
        engine_of().run("hello")
    assert pickle.loads(pickle.dumps(raised.value)).result.status == "failed"


def test_a_batch_gives_the_rows_of_the_command(engine_of, world):
    rows = [{"id": 1, "task": plan(say("one"))}, {"task": plan(say("two"))}, {"id": "c", "other": "no task"}]
    world.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    world.cli("batch", "rows.jsonl", "--prompt", "Do $task", "--out", "out.jsonl")
    written = [json.loads(line) for line in world.read("out.jsonl").splitlines()]
    given = list(engine_of().batch(rows, prompt="Do $task"))
    assert len(given) == 3
    assert sorted(given, key=str) == sorted(written, key=str)


def test_a_batch_runs_its_jobs_at_once_and_reads_no_further_ahead(engine_of):
    barrier, numbers = threading.Barrier(64), itertools.count()

    def meet():
        return barrier.wait(60)

    endless = ({"id": number, "prompt": plan(call("meet"), ECHO)} for number in numbers)
    first = next(iter(engine_of(tools=free(meet)).batch(endless, jobs=64)))
    assert first["text"].isdigit()
    assert next(numbers) == 64


def test_an_async_batch_takes_async_rows_and_a_script(engine_of):
    async def double(n: int):
        return 2 * n

    async def rows():
        for n in range(20):
            yield {"id": n, "n": n}

    async def main():
        script = 'fn main(row) { tool("double").run(#{ n: row.n }) }'
        return {row["id"]: row["data"] async for row in engine.batch(rows(), script=script, jobs=4)}

    engine = engine_of(tools=free(double))
    assert asyncio.run(main()) == {n: 2 * n for n in range(20)}


def test_a_refused_key_stops_a_batch(engine_of, world):
    world.model.queue(failure(401, "bad key"))
    with pytest.raises(rhagent.RunError, match="no row can succeed"):
        list(engine_of().batch(["a", "b", "c"], jobs=1))
    assert len(world.model.requests) == 1


def test_a_prompt_that_is_forbidden_fails_its_row_alone(engine_of, world):
    world.model.queue(failure(403, "flagged"))
    assert [row["status"] for row in engine_of().batch(["a", "b"], jobs=1)] == ["failed", "ok"]


def test_a_field_that_a_dataclass_lacks_goes_back_to_the_model(engine_of):
    wordy = say('{"summary": "a leak", "places": [{"line": 3, "column": 1}]}')
    with pytest.raises(rhagent.RunError, match="does not fit the schema"):
        engine_of().run(plan(wordy | {"times": 4}), schema=Finding)


def test_a_batch_stops_when_its_tokens_are_spent(engine_of, world):
    with pytest.raises(rhagent.LimitError):
        list(engine_of().batch(map(str, itertools.count()), jobs=1, max_tokens=40))
    assert len(world.model.requests) == 3


def test_cancelling_a_task_stops_its_command_and_frees_its_conversation(engine_of, world):
    chat = engine_of(mode="accept-all").conversation()

    async def main():
        task = asyncio.create_task(chat.send_async(plan(SLEEP)))
        pid = await asyncio.to_thread(sleeper, world)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return pid

    pid = asyncio.run(main())
    wait_until(lambda: not is_running(pid))
    assert chat.messages[-1]["role"] == "tool"


def test_cancelling_a_task_cancels_its_async_tool(engine_of):
    async def main():
        began, cancelled = asyncio.Event(), asyncio.Event()

        async def wait():
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        task = asyncio.create_task(engine_of(tools=free(wait)).run_async(plan(call("wait"))))
        await began.wait()
        task.cancel()
        return await asyncio.wait_for(cancelled.wait(), 60)

    assert asyncio.run(main())


def test_leaving_a_stream_cancels_its_run(engine_of, world):
    for event in engine_of(mode="accept-all").stream(plan(SLEEP)):
        if event["type"] == "tool_call":
            pid = sleeper(world)
            break
    wait_until(lambda: not is_running(pid))


def test_closing_an_engine_ends_the_runs_of_other_threads(engine_of, world):
    engine = engine_of()
    world.model.queue(SILENCE)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(engine.run, "hello")
        wait_until(lambda: world.model.requests)  # which could not come true if the wait held the GIL
        engine.close()
        assert isinstance(waiting.exception(), rhagent.RunError)
    with pytest.raises(rhagent.ConfigError, match="closed"):
        engine.run("hello")


def test_a_forgotten_engine_ends_its_children(engine_of, world):
    engine = rhagent.Engine(home=world.home, cwd=world.project, mode="accept-all")
    engine.run(plan(call("start_process", command=SLEEP["shell"])))
    pid = sleeper(world)
    del engine
    gc.collect()
    wait_until(lambda: not is_running(pid))


@pytest.mark.parametrize(
    "wait",
    [
        "engine.run(prompt)",
        "asyncio.run(engine.run_async(prompt))",
        "list(engine.batch([prompt]))",
        "engine.eval(f'agent(\"main\").run({json.dumps(prompt)})')",
    ],
)
def test_ctrl_c_stops_the_run_and_its_command(world, wait):
    code = "import asyncio, json, sys, rhagent\nengine = rhagent.Engine(home='~/.rhagent', mode='accept-all')\n"
    program = start_python(world, "-c", f"{code}prompt = sys.argv[1]\n{wait}", plan(SLEEP))
    pid = sleeper(world)
    assert program.interrupt().stderr.strip().endswith("KeyboardInterrupt")
    assert not is_running(pid)


def test_two_conversations_have_their_own_mode_model_and_approvals(world, engine_of):
    engine, asked = engine_of(), {"strict": [], "loose": []}
    strict = engine.conversation(model="test:small", approve=lambda it: asked["strict"].append(it["tool"]) or False)
    loose = engine.conversation(
        model="test:large", mode="auto-edit", approve=lambda it: asked["loose"].append(it["tool"]) or True
    )

    async def both():
        return await asyncio.gather(
            strict.send_async(plan(call("write_file", path="a", content=""))),
            loose.send_async(plan(WRITE, shell("touch c"))),
        )

    assert [result.model for result in asyncio.run(both())] == ["test:small", "test:large"]
    assert asked == {"strict": ["write_file"], "loose": ["run_shell"]}
    assert [world.exists(name) for name in ("a", "new.txt", "c")] == [False, True, True]


def test_approvals_and_questions_come_in_the_stream_and_a_turn_can_be_steered(world, engine_of):
    asking = world.write("asking.rhai", 'fn on_start(run) { run.system += ask("Which?", ["teal", "red"]); }')
    chat, story = engine_of(extensions=[asking]).conversation(interactive=True), []
    for event in chat.stream(plan(WRITE)):
        if story[-1:] != ["text"] or event["type"] != "text":  # an answer comes in any number of pieces
            story.append(event["type"])
        if event["type"] == "question":
            assert chat.answer(event["request"], {event["fields"][0]["name"]: "red"})
        elif event["type"] == "approval_request":
            assert chat.steer("and this") and chat.answer(event["request"], True)
    assert (
        " ".join(story) == "start question step tool_call approval_request approval tool_result steer text step result"
    )
    last = world.model.requests[-1]
    assert last.system.endswith("red") and last.texts("user")[-1] == "and this" and not chat.steer("too late")


def test_a_conversation_can_be_interrupted_undone_forked_and_summarised(world, engine_of):
    world.configure(models={"test:scripted": {"input_price": 1, "output_price": 1}})
    chat = engine_of(mode="accept-all").conversation()
    first = chat.send("hello")
    assert first.cost > 0 and chat.cost == first.cost
    copy = chat.fork()
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(chat.send, plan(WRITE, SLEEP))
        sleeper(world)
        assert chat.steer("and this")
        chat.interrupt()
        assert (turn.exception().result.status, turn.exception().result.unsent) == ("interrupted", ["and this"])
    assert len(chat.undo()["files"]) == 1 and not world.exists("new.txt") and chat.messages == copy.messages
    assert copy.compact().status == "ok" and (len(copy.messages), len(chat.messages)) == (1, 2)


def test_a_commands_changes_can_be_shown_rewound_and_redone(world, engine_of):
    chat = engine_of(mode="accept-all").conversation()
    chat.send(plan(call("run_shell", command="echo new >a")))
    assert chat.diff().endswith("+new\n") and len(chat.prompts) == 1
    assert len(chat.rewind()["files"]) == 1 and not world.exists("a") and chat.messages == []
    assert len(chat.redo()["files"]) == 1 and world.exists("a")


def test_a_run_in_a_workspace_reaches_the_project_only_when_applied(world, engine_of):
    engine = engine_of(mode="accept-all")
    with engine.workspace() as workspace:
        engine.run(plan(WRITE), workspace=workspace)
        assert workspace.exec(["test", "-f", "new.txt"]).returncode == 0 and "b/new.txt" in workspace.diff()
        assert not world.exists("new.txt") and workspace.apply() == [world.project / "new.txt"]
        folder = workspace.path
    assert world.exists("new.txt") and not folder.exists()


def test_a_conversation_cannot_reach_anothers_processes_but_its_fork_and_the_program_can(world, engine_of):
    engine = engine_of(mode="accept-all")
    hers, his = engine.conversation(), engine.conversation()
    hers.send(plan(call("start_process", command="sleep 600")))
    check = plan(call("check_process", process_id="p1"), ECHO)
    assert "no process" in his.send(check).text
    assert "running" in hers.fork().send(check).text and "running" in engine.run(check).text
