"""The shipped extensions that wait to be set up, and the questions that are on from the start."""

import base64
import json

import pytest
import tomllib
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness import ECHO, call, free_port, is_running, plan, read, say, shell, wait_until
from harness.editor import Editor, choose
from harness.terminal import ENTER

OPTIONAL = ["background", "diagnostics", "every", "goal", "memory", "tracing", "watch", "web-search"]
KEY = "srch-41d7be09c2aa"
ASK = call("ask_user", question="Which colour?", choices=["red", "teal"])


def states(world):
    return {it["name"]: it["enabled"] for it in json.loads(world.cli("extension", "list", "--json").stdout)}


def last_message(world):
    return world.model.requests[-1].texts("user")[-1]


def write(path, content):
    return call("write_file", path=path, content=content)


def test_they_are_off_until_enabled_and_enabling_says_what_is_needed(world):
    before = "\ufeff# mine\r\n[extensions]\r\ndisabled = ['goal'] # why\r\n"
    config = world.home_file("config.toml", before)
    assert not any(states(world)[name] for name in OPTIONAL) and "off" in world.cli("extension", "list").stdout
    said = {name: world.cli("extension", "enable", name).stdout for name in OPTIONAL}
    assert all(states(world)[name] for name in OPTIONAL) and "BRAVE_API_KEY" in said["web-search"]
    after = config.read_bytes().decode()
    assert after.startswith("\ufeff# mine\r\n") and "# why\r\n" in after and "[script.goal]\r\n" in after
    assert tomllib.loads(after[1:])["extensions"]["disabled"] == []
    assert world.cli("extension", "disable", "watch").code == 0 and not states(world)["watch"]
    assert "did you mean `goal`" in world.cli("extension", "enable", "gaol").stderr


def test_a_users_older_file_of_the_same_name_stands_alone(world, repl):
    world.extension("memory", 'fn on_start(run) { run.task += " mine"; }')
    world.extension("question", "/// Ask.\n/// @tool\n/// @gate none\nfn ask_user() { 6 * 7 }")
    assert "42" in repl().turn(call("ask_user"), ECHO)
    assert "remember" not in world.model.requests[0].tools and world.cli("check", "--strict").code == 0


def test_a_question_is_answered_in_the_terminal(world, repl):
    terminal = repl()
    for keys, answer in [("2" + ENTER, "chose: teal"), ("\x1b", "no answer")]:
        terminal.start(ASK, ECHO)
        terminal.expect("enter to choose")
        terminal.press(keys)
        terminal.expect(answer)
    terminal.start(ASK, ECHO)
    terminal.expect("enter to choose")
    terminal.press("3" + ENTER)
    terminal.expect("What instead?")
    terminal.submit("blue")
    terminal.expect("chose: blue")
    world.run()
    assert "ask_user" not in world.model.requests[-1].tools


def test_a_question_is_answered_in_an_editor(world):
    editor = Editor(world)
    editor.handlers["session/request_permission"] = choose("1")
    editor.open()
    editor.turn(ASK, ECHO)
    assert editor.asked()[0]["toolCall"]["title"] == "Which colour?" and "The user chose: teal" in editor.text()


HIT = {"title": "Rhai", "url": "https://rhai.rs/"}


@pytest.mark.parametrize(
    ("service", "path", "reply", "header"),
    [
        ("searxng", "/search", {"results": [HIT | {"content": "A\nlanguage"}], "unresponsive_engines": []}, None),
        (
            "brave",
            "/res/v1/web/search",
            {"web": {"results": [HIT | {"description": "A <strong>language</strong>"}]}},
            "x-subscription-token",
        ),
        ("tavily", "/search", {"results": [HIT | {"content": "A language", "score": 0.9}]}, "authorization"),
    ],
)
def test_web_search_reads_each_service(world, site, service, path, reply, header):
    world.env[f"{service.upper()}_API_KEY"] = KEY
    world.configure(script={"web_search": {"service": service, "url": site.url + "/"}})
    site.serve(path, reply)
    assert world.call("web_search", query="rhai").text == "Rhai\nhttps://rhai.rs/\nA language"
    [visit] = site.visits
    assert "rhai" in visit.path + visit.body.decode() and (not header or visit.headers[header].endswith(KEY))
    site.serve(path, {"type": "search"})
    assert world.call("web_search", query="rhai").text == "No results."
    site.serve(path, {"detail": f"bad key {KEY if header else ''}"}, 401)
    refused = world.call("web_search", query="rhai")
    assert refused.is_error and "answered 401" in refused.text and KEY not in refused.text
    assert world.run(call("web_search", query="rhai")).status == "blocked"


def test_diagnostics_add_only_what_an_edit_brought(world):
    servers = {name: {"command": [name, "server"], "files": "**/*.py", "seconds": 60} for name in ["ruff", "ty"]}
    world.configure(script={"diagnostics": servers})
    world.write("é dir/a.py", "old_fault\n")
    result = world.run(
        read("é dir/a.py"),
        write("é dir/a.py", "# é\nold_fault\nnew_fault\ncount: int = 'x'\n"),
        write("é dir/a.py", "old_fault\n"),
        shell("echo 'size = 1' > made.py"),
        write("b.py", "from made import size\n\nprint(size)\n"),
        flags="--yes",
    )
    _, broken, mended, _, sound = world.model.requests[-1].texts("result")
    assert "a.py:3:1: Undefined name `new_fault` (ruff F821)" in broken and "(ty invalid-assignment)" in broken
    assert "old_fault" not in broken.partition("brought")[2]
    assert "brought" not in mended + sound and not result.of("notice")


PUBLISHER = """
import json, sys
def send(**message):
    body = json.dumps(message)
    print(f"Content-Length: {len(body)}\\r\\n\\r\\n{body}", end="", flush=True)
while head := sys.stdin.buffer.readline():
    message = json.loads(sys.stdin.buffer.read(int(head.split()[1]) + 2))
    params = message.get("params", {})
    if message.get("method") == "initialize":
        send(id=0, method="workspace/configuration", params={"items": [{}]})
        send(id=message["id"], result={"capabilities": {}})
    elif "id" in message and "method" in message:
        send(id=message["id"], error={"code": -32601, "message": "unknown"})
    elif "version" in (file := params.get("textDocument", {})):
        text = params.get("contentChanges", [file])[0]["text"]
        for version, said in [(file["version"], text), (file["version"] - 1, "stale")]:
            found = [{"message": said, "range": {"start": {"line": 0, "character": 0}}}]
            send(method="textDocument/publishDiagnostics", params=file | {"version": version, "diagnostics": found})
"""


def test_diagnostics_from_a_server_that_only_publishes_and_from_one_that_is_missing(world):
    commands = {"old": ["python3", "-c", PUBLISHER], "gone": ["no-such-server"]}
    world.configure(script={"diagnostics": {name: {"command": it, "files": "*.c"} for name, it in commands.items()}})
    result = world.run(write("a.c", "current"), ECHO, flags="--yes")
    assert result.text.endswith("brought:\na.c:1:1: current (old)")
    assert ["no-such-server" in it["text"] for it in result.of("notice")] == [True]


def test_a_subagent_works_on_while_the_user_talks_and_asks_for_its_approvals(world, repl):
    world.configure(script={"background": {}})
    task = plan(shell("until [ -e go ]; do sleep 0.02; done"), write("new.txt", "x"), say("All written."))
    terminal = repl("--mode", "normal")
    terminal.turn(call("background_agent", agent="general", task=task), say("It is on its way."))
    assert "Meanwhile." in terminal.turn(say("Meanwhile.")) and "background:1  running" in terminal.enter("/ps")
    world.write("go", "")
    terminal.until(lambda: "then enter to choose" in terminal.text or "enter to choose" in terminal.text)
    terminal.until(
        lambda: terminal.press("\x15y\r") or terminal.read(1) and world.exists("new.txt") or world.exists("new.txt")
    )
    terminal.expect("↳ background  Job 1 has ended")
    terminal.until(lambda: last_message(world).endswith("has answered:\nAll written."))


def test_a_commands_end_wakes_the_agent_and_stopping_its_job_ends_it(world, repl):
    world.configure(script={"background": {}})
    terminal = repl("--yes")
    terminal.turn(
        call("background_command", command="until [ -e go ]; do sleep 0.02; done; echo built; exit 3"),
        call("background_command", command="echo $$ > pid.new; mv pid.new pid; sleep 600"),
    )
    world.write("go", "")
    terminal.until(lambda: last_message(world).endswith("exited with code 3:\nbuilt") and world.exists("pid"))
    terminal.turn(call("stop_job", job=2))
    wait_until(lambda: not is_running(int(world.read("pid"))))
    assert "background:" not in terminal.enter("/ps") and "Job 2" not in terminal.text


def test_a_goal_goes_on_past_the_general_cap_until_its_command_passes(world, repl):
    world.configure(script={"goal": {}}, limits={"unattended_turns": 1})
    terminal = repl("--yes")
    shown = terminal.enter("/goal echo x >> tries; wc -l < tries; [ $(wc -l < tries) = 4 ]")
    assert "The goal is met" in shown and len(world.model.requests) == 4 and "```\n3\n```" in last_message(world)


def test_a_goal_has_its_own_cap_also_in_a_pipe(world):
    world.configure(script={"goal": {"max_turns": 3}})
    result = world.cli("--yes", stdin="/goal false\n/goal\n")
    assert (
        "not met after 3 turns" in result.stdout and "Write /goal" in result.stdout and len(world.model.requests) == 3
    )


def test_esc_and_then_stop_end_a_goal(world, repl):
    world.configure(script={"goal": {}})
    terminal = repl("--yes")
    terminal.submit("/goal touch checking; sleep 600")
    terminal.until(lambda: world.exists("checking"))
    terminal.press("\x1b")
    terminal.expect("Interrupted")
    assert "dropped" in terminal.enter("/goal stop")
    terminal.enter("hello")
    assert len(world.model.requests) == 2


def test_every_repeats_up_to_its_own_cap_and_can_be_stopped(world, repl):
    world.configure(script={"every": {"max_turns": 3}}, limits={"unattended_turns": 1})
    terminal = repl()
    assert "30s, 10m or 2h" in terminal.enter("/every often look")
    terminal.submit("/every 0.1s look at the queue")
    terminal.expect("every waits for you, after 3 turns")
    assert len(world.model.requests) == 3 and last_message(world).endswith("look at the queue")
    terminal.enter("/every stop")
    assert "no background" in terminal.enter("/ps")


def test_watch_acts_on_the_users_changes_and_not_on_the_agents(world, repl):
    world.configure(script={"watch": {}})
    world.write("src/old.txt", "")
    terminal = repl("--yes")
    assert "which has 1 file" in terminal.enter("/watch src review it")
    terminal.turn(write("src/agent.txt", "x"))
    world.write("other.txt", "")
    (world.project / "src/old.txt").rename(world.project / "src/new.txt")
    terminal.until(lambda: "review it" in last_message(world))
    assert "Changed: src/new.txt, src/old.txt\n" in last_message(world)
    assert "Stopped" in terminal.enter("/watch stop")


def test_memory_keeps_what_two_processes_write_and_what_the_user_edits(world):
    world.configure(script={"memory": {}})
    runs = [
        world.start(*(call("remember", fact=f"{who} {n}.") for n in range(8)), call("forget", words=f"{who} 0"))
        for who in "ab"
    ]
    assert [it.finish().status for it in runs] == ["ok", "ok"]
    [file] = (world.home / "memory").iterdir()
    assert sorted(file.read_text().splitlines()) == [f"- {who} {n}." for who in "ab" for n in range(1, 8)]

    file.write_bytes("\ufeff- We use tabs.\r\n- No more".encode())
    assert "must be one" in world.run(call("remember", fact="Two\nlines"), call("forget", words="- "), ECHO).text
    assert "We use tabs." in world.model.requests[-1].system and "Two" not in world.model.requests[-1].system
    assert file.read_bytes().decode() == "\ufeff- We use tabs.\r\n- No more\r\n- Two lines\r\n"
    assert f"{file}\n- We use tabs." in world.cli(stdin="/memory\n").stdout
    world.write("../other/.rhagent/config.toml", "")
    world.run(cwd="../other")
    assert "tabs" not in world.model.requests[-1].system


def spans_of(visit):
    """The spans, as the protocol's own types read them. OTLP's JSON differs from protobuf's only in its hex ids."""
    body = visit.json
    for span in body["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for field in ["traceId", "spanId", "parentSpanId"]:
            span[field] = base64.b64encode(bytes.fromhex(span[field])).decode()
    return ParseDict(body, ExportTraceServiceRequest()).resource_spans[0].scope_spans[0].spans


def test_tracing_sends_one_tree_of_spans_with_no_content_unless_asked(world, site):
    site.serve("/v1/traces", {})
    world.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": site.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-team=a%20b=, x-other=1"}
    world.configure(script={"tracing": {}})
    steps = [call("run_agent", agent="explore", task=plan(read("private.txt"))), say("private answer")]
    world.run(*steps)
    spans = {span.span_id: span for visit in site.visits for span in spans_of(visit)}
    tree = sorted((spans[it.parent_span_id].name if it.parent_span_id else "", it.name) for it in spans.values())
    assert tree == [
        ("", "invoke_agent main"),
        ("execute_tool run_agent", "invoke_agent explore"),
        *[("invoke_agent explore", "chat scripted")] * 2,
        ("invoke_agent explore", "execute_tool read_file"),
        *[("invoke_agent main", "chat scripted")] * 2,
        ("invoke_agent main", "execute_tool run_agent"),
    ]
    assert len({it.trace_id for it in spans.values()}) == 1
    assert all(1e18 < it.start_time_unix_nano <= it.end_time_unix_nano for it in spans.values())
    by_name = {it.name: it for it in spans.values()}
    chat = {it.key: it.value.int_value or it.value.string_value for it in by_name["chat scripted"].attributes}
    assert (chat["gen_ai.provider.name"], chat["gen_ai.usage.input_tokens"]) == ("test", 10)
    assert by_name["execute_tool read_file"].status.code == 2 and site.visits[0].headers["x-team"] == "a b="
    assert not any(b"private" in visit.body for visit in site.visits)

    world.configure(script={"tracing": {"content": True}})
    world.run(*steps)
    assert b"private answer" in site.visits[-1].body and spans_of(site.visits[-1])


def test_a_collector_that_is_down_only_warns(world):
    world.configure(script={"tracing": {"endpoint": f"http://127.0.0.1:{free_port()}"}})
    result = world.run()
    assert result.status == "ok" and "failed" in result.of("notice")[0]["text"]
