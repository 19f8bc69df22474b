import os

import pytest


def test_an_exception_becomes_its_type_and_message(worker):
    source = worker.tools("""
        def lookup(): raise KeyError("k")
        async def later(): raise KeyError("k")
    """)
    assert worker.call(source, "lookup") == worker.call(source, "later") == "ERROR: KeyError: 'k'"


def test_parameters_may_have_any_name(worker):
    source = worker.tools("def echo(args, kwargs, self, source): return [args, kwargs, self, source]")
    assert worker.call(source, "echo", args=1, kwargs=2, self=3, source=4) == [1, 2, 3, 4]


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("print('{\"id\": 1}'); os.write(1, b'raw'); os.system('echo child')", None),
        ("return input()", "ERROR: EOFError: EOF when reading a line"),
        ("return sys.stdin.read() + os.popen('cat').read()", ""),
        ("sys.stdout.close(); os.close(0)", None),
        ("sys.exit(3)", "ERROR: SystemExit: 3"),
        ("raise KeyboardInterrupt", "ERROR: KeyboardInterrupt"),
        ("raise type('Odd', (Exception,), {'__str__': None})", "ERROR: Odd"),
        ("os.chdir('/')", None),
        ("return ['a\\ud800', float('nan')]", ["a\ufffd", "NaN"]),
        ("raise ValueError('\\udcff')", "ERROR: ValueError: \ufffd"),
    ],
)
def test_the_next_call_works_after_a_tool_misbehaves(worker, kind, body, outcome):
    source = worker.tools(f"""
        import os, sys
        {kind} rude(): {body}
        {kind} polite(): return os.getcwd()
    """)
    assert worker.call(source, "rude") == outcome
    assert worker.call(source, "polite") == str(worker.project.resolve())


def test_a_reply_over_the_limit_is_an_error(worker):
    source = worker.tools("def large(size): return 'x' * size")
    assert "the limit is 16 MB" in worker.call(source, "large", size=17_000_000)
    assert len(worker.call(source, "large", size=1_000_000)) == 1_000_000


def test_the_engine_sees_a_crash_even_when_children_live_on(worker):
    source = worker.tools("""
        import os, time
        def crash():
            os.system("sleep 600 &")
            if os.fork() == 0:
                time.sleep(600)
            os._exit(7)
        def fine(): return "fine"
    """)
    with pytest.raises(EOFError):
        worker.call(source, "crash")
    worker.close()
    assert worker.call(source, "fine") == "fine"


def test_calls_overlap(worker):
    source = worker.tools("""
        import asyncio, threading
        everyone, opened = threading.Barrier(40), asyncio.Event()
        def meet(): return everyone.wait()
        async def wait(): log("info", "waiting"); return await opened.wait()
        async def release(): opened.set()
    """)
    calls = [worker.start(source, "meet") for _ in range(40)]
    assert sorted(worker.reply(call)["value"] for call in calls) == list(range(40))
    waiting = worker.start(source, "wait")
    worker.until_logged("waiting")
    worker.call(source, "release")
    assert worker.reply(waiting) == {"value": True}


def test_calls_that_do_not_overlap_share_the_thread_that_loaded_the_file(worker):
    source = worker.tools("""
        import sqlite3
        database = sqlite3.connect(":memory:")
        def query(): return database.execute("select 1").fetchone()
    """)
    assert [worker.call(source, "query") for _ in range(200)] == [[1]] * 200


def test_an_async_call_is_cancelled(worker):
    source = worker.tools("""
        import asyncio
        async def forever():
            try:
                await asyncio.Event().wait()
            finally:
                log("info", "cleaned up")
    """)
    call = worker.start(source, "forever")
    worker.send(op="cancel", id=call)
    worker.send(op="cancel", id=999)
    assert worker.reply(call) == {"error": "CancelledError"}
    assert [request["message"] for request in worker.requests] == ["cleaned up"]


def test_a_tool_that_never_returns_holds_up_neither_other_calls_nor_the_exit(worker):
    os.mkfifo(worker.project / "held")
    source = worker.tools("""
        import threading
        def hang(): log("info", "hanging"); threading.Event().wait()
        def child(): return shell({"command": "sleep 600 > held"})["log_path"]
    """)
    worker.start(source, "hang")
    worker.until_logged("hanging")
    log_path = worker.call(source, "child")
    with open(worker.project / "held") as held:
        worker.process.stdin.close()
        assert (worker.process.wait(), held.read(), os.path.exists(log_path)) == (0, "", False)


def test_a_command_stays_in_the_workers_group_and_session(worker):
    source = worker.tools("def child(): return shell({'command': ['sleep', '600']})['pid']")
    pid = worker.call(source, "child")
    assert os.getsid(pid) == os.getpgid(pid) == worker.process.pid


def test_a_sync_call_loads_nothing_heavy(worker):
    source = worker.tools("import sys\ndef loaded(): return {'asyncio', 'subprocess', 'tempfile'} & set(sys.modules)")
    assert worker.call(source, "loaded") == []


def test_a_malformed_request_is_survived(worker):
    source = worker.tools("def fine(): return 1")
    assert "not 'dance'" in worker.reply(worker.send(id=90, op="dance"))["error"]
    worker.process.stdin.write(b"not json\n\n[]\n")
    assert "has no tool `other`" in worker.call(source, "other")
    assert worker.call(source, "fine") == 1


def test_state_belongs_to_its_source_in_calls_tasks_and_threads(worker):
    code = """
        import concurrent.futures
        state["loaded"] = True
        async def put(value): state["key"] = value; log("info", value)
        def read(): return concurrent.futures.ThreadPoolExecutor().submit(lambda: dict(state)).result()
        def drop(): del state["key"]
        def put_set(): state["key"] = {1}
    """
    first, second = worker.tools(code, "first"), worker.tools(code, "second")
    worker.call(first, "put", value="mine")
    assert worker.requests[-1] == {
        "host": "log",
        "call": 1,
        "source": first["path"],
        "level": "info",
        "message": "mine",
    }
    assert worker.call(first, "put_set").startswith("ERROR: TypeError: state['key'] holds a set")
    assert worker.call(first, "read") == {"key": "mine", "loaded": True}
    assert worker.call(second, "drop") == "ERROR: KeyError: 'key'"
    worker.call(first, "drop")
    assert worker.state[first["path"]] == {"loaded": True}


ASKING = """
    def deploy(**options):
        answer = ask("Deploy", [
            paragraph("Take care."),
            select("target", ["staging", option("prod", "Production")], default="prod", is_required=True),
            slider("share", label="Share"),
            password("token", default="secret"),
        ], **options)
        return [answer.reason, answer.get("target"), answer.get("share"), answer.reveal("token")]
"""


def test_a_question_is_translated_and_asked_again_for_a_bad_answer(worker):
    worker.answers = [
        {"value": {"status": "submitted", "values": {"target": "Production", "share": "lots", "token": "t"}}},
        {"value": {"status": "submitted", "values": {"share": "5"}}},
    ]
    assert worker.call(worker.tools(ASKING), "deploy") == ["submitted", "prod", 5, "t"]
    first, second = (request["question"] for request in worker.requests)
    assert [tuple(field.values()) for field in first["fields"]] == [
        ("target", "select", "target", ["staging", "Production"], "Production", True),
        ("share", "text", "Share (0 to 100)", [], None, False),
        ("token", "secret", "token", [], None, False),
    ]
    assert second["description"] == "Take care.\nShare: must be a number from 0 to 100"
    assert second["fields"] == [first["fields"][1]]


def test_an_unanswered_question_gives_its_reason_whatever_is_primed(worker):
    worker.env["RHAGENT_OUTSIDE_ANSWERS"] = '{"target": "prod", "share": 1, "token": "t"}'
    worker.answers = [{"value": {"status": "undeliverable"}}, {"value": {"status": "cancelled"}}, None, {"error": "no"}]
    source = worker.tools(ASKING)
    assert worker.call(source, "deploy") == ["undeliverable", None, None, None]
    assert worker.call(source, "deploy")[0] == "cancelled"
    assert worker.call(source, "deploy", timeout_ms=1)[0] == "timeout"
    assert worker.call(source, "deploy") == "ERROR: Refused: no"
