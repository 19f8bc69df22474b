"""MCP servers' tools in a run: the real reference server, the revision with no handshake, and faulty servers."""

import json
import re

import pytest

from harness import ECHO, call, free_port, is_running, plan, say, together, wait_until
from mcp_peers import EVERYTHING, LOOPBACK, Quirky, listening, node

EVERYTHING_OVER_HTTP = ["node", *LOOPBACK, EVERYTHING, "streamableHttp"]
QUIRKY_TOOLS = [f"quirky__{name}" for name in ("count", "die", "environment", "grow", "hang", "huge", "reply")]
COUNT = call("quirky__count")


@pytest.fixture(params=["stdio", "http"])
def everything(request, world):
    """The reference server as `all`, over each transport."""
    if request.param == "stdio":
        world.configure(mcp_servers={"all": {"command": "node", "args": [EVERYTHING, "stdio"]}})
        yield
    else:
        with listening(world, EVERYTHING_OVER_HTTP) as url:
            world.configure(mcp_servers={"all": {"url": url}})
            yield


@pytest.fixture(params=["stdio", "http"])
def modern(request, world):
    """A server that refuses `initialize`, as `modern`, over each transport."""
    program, *args = node("modern.cjs")
    if request.param == "stdio":
        world.configure(mcp_servers={"modern": {"command": program, "args": args}})
        yield
    else:
        with listening(world, [program, *args]) as url:
            world.configure(mcp_servers={"modern": {"url": url}})
            yield


def offered(world, request=-1):
    """The MCP tools in a request to the model."""
    return [name for name in world.model.requests[request].tools if "__" in name]


def texts(result):
    return [got.text for got in result.tool_results]


def said(result):
    """What the user was told besides the answer."""
    return result.stderr + "".join(event["text"] for event in result.of("notice"))


def extra_tools(*entries):
    listed = [{"name": it, "inputSchema": {"type": "object"}} if isinstance(it, str) else it for it in entries]
    return "--tools", json.dumps(listed)


def in_a_new_run(*steps):
    return call("run_agent", agent="general", task=plan(*steps))


def test_text_structured_and_resource_results_reach_the_model(world, everything):
    steps = together(
        call("all__get-sum", a=2, b=40),
        call("all__get-structured-content", location="Chicago"),
        call("all__get-resource-reference", resourceType="Text", resourceId=1),
        call("all__get-resource-reference", resourceType="Blob", resourceId=2),
        call("all__get-resource-links", count=1),
    )
    world.run(steps, flags="--yes")
    total, weather, resource, blob, link = world.model.requests[-1].texts("result")
    assert "is 42" in total and "humidity" in json.loads(weather)
    assert "This is a plaintext resource" in resource and "This is a base64 blob" in blob
    assert "[link demo://" in link


def test_a_picture_reaches_the_model(world, api):
    world.configure(mcp_servers={"all": {"command": "node", "args": [EVERYTHING, "stdio"]}})
    assert "[image/png, attached]" in world.call("all__get-tiny-image").text
    assert b"iVBORw0KGgo" in world.model.requests[-1].raw


def test_a_servers_state_lasts_across_turns_and_into_a_subagent(world, everything):
    toggle = call("all__toggle-simulated-logging")
    result = world.run(toggle, toggle, in_a_new_run(toggle), toggle, flags="--yes")
    words = [got.text.split()[0] for got in result.tool_results if got.tool.startswith("all__")]
    assert words == ["Started", "Stopped", "Started", "Stopped"]


def test_a_script_gets_structured_content_as_a_value(world, everything):
    code = 'print(type_of(tool("all__get-structured-content").run(#{ location: "Chicago" }).humidity))'
    assert world.cli("script", "eval", "--yes", code).stdout == "i64\n"


def test_a_form_is_cancelled_when_nobody_is_there_even_with_yes(world, everything):
    assert "cancelled" in world.call("all__trigger-elicitation-request").text


def test_a_server_with_no_handshake_keeps_its_state_and_can_change_its_tools(world, modern):
    count = call("modern__count")
    result = world.run(count, count, call("modern__grow"), in_a_new_run(call("modern__sprout")), flags="--yes")
    assert texts(result)[:4] == ["count 1", "count 2", "grown", "sprouted"]


def test_a_call_needs_approval_even_if_the_server_says_that_it_only_reads(world):
    server = Quirky.configured(world, *extra_tools({"name": "peek", "annotations": {"readOnlyHint": True}}))
    assert world.run(call("quirky__peek")).status == "blocked"
    assert not server.heard("tools/call")
    world.configure(permissions={"allow_tools": ["quirky__p*"]})
    assert texts(world.run(call("quirky__peek"))) == ["ran peek with {}"]


def test_a_read_only_agent_has_no_mcp_tool_and_starts_no_server(world):
    server = Quirky.configured(world)
    result = world.run(COUNT, flags="--agent explore --yes")
    assert result.tool_results[0].is_error and not offered(world) and not server.pids


def test_an_agent_that_lists_a_tool_starts_only_that_server(world):
    Quirky.configured(world)
    other = Quirky.configured(world, name="other")
    world.home_file("agents/counter.md", "---\ndescription: Counts.\ntools: [quirky__count]\n---\nCount.\n")
    assert texts(world.run(COUNT, flags="--agent counter --yes")) == ["count 1"]
    assert offered(world) == ["quirky__count"] and not other.pids


def test_with_its_tools_cached_a_server_starts_only_for_a_call(world):
    server = Quirky.configured(world)
    world.run(say("first"))
    world.run(say("second"))
    assert offered(world) == QUIRKY_TOOLS and len(server.pids) == 1
    assert sorted(texts(world.run(together(COUNT, COUNT), flags="--yes"))) == ["count 1", "count 2"]
    assert len(server.pids) == 2


def test_a_changed_definition_or_a_damaged_cache_is_listed_afresh(world):
    Quirky.configured(world)
    world.run()
    Quirky.configured(world, *extra_tools("added"))
    world.run()
    assert "quirky__added" in offered(world)
    files = list(world.user.glob(".cache/rhagent/mcp/*"))
    for file in files:
        file.write_text("{")
    world.run()
    assert files and "quirky__added" in offered(world)


def test_a_changed_tool_list_applies_from_the_next_run(world):
    Quirky.configured(world)
    sprout = call("quirky__sprout")
    result = world.run(call("quirky__grow"), sprout, in_a_new_run(sprout), flags="--yes")
    _, in_this_run, in_the_next, _ = result.tool_results
    assert in_this_run.is_error and in_the_next.text == "ran sprout with {}"


def test_awkward_tool_names_become_distinct_valid_and_stable_and_the_server_sees_its_own(world):
    own = ["a.b", "a_b", "x" * 70 + "1", "x" * 70 + "2", "files/read"]
    names = []
    for listed in (own, own[::-1]):
        Quirky.configured(world, *extra_tools(*listed))
        world.run()
        names.append([name for name in offered(world) if name not in QUIRKY_TOOLS])
    assert names[0] == names[1] and {"quirky__a_b", "quirky__files_read"} <= set(names[0])
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names[0])
    result = world.run(*map(call, names[0]), flags="--yes")
    assert sorted(texts(result)) == sorted(f"ran {name} with {{}}" for name in own)


def test_awkward_server_names_do_not_clash(world):
    servers = ["a.b", "a_b", "a", "a__b", "1st", "s" * 70]
    for name in servers:
        Quirky.configured(world, *extra_tools("b__count"), name=name)
    world.run()
    assert len(offered(world)) == len(servers) * (len(QUIRKY_TOOLS) + 1)
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{1,63}", name) for name in offered(world))


def test_schemas_that_providers_refuse_are_mended_and_the_tools_still_work(world, api):
    either = {"anyOf": [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "path")]}
    bare = {"type": "object", "properties": {"tags": {"type": "array"}}}
    Quirky.configured(
        world, *extra_tools({"name": "either", "inputSchema": either}, {"name": "bare", "inputSchema": bare})
    )
    result = world.run(call("quirky__either", id="7"), call("quirky__bare", tags=[1]), flags="--yes")
    assert texts(result) == ['ran either with {"id": "7"}', 'ran bare with {"tags": [1]}']
    declared = world.model.requests[0].tools
    assert "anyOf" not in json.dumps(declared["quirky__either"]) and "items" in json.dumps(declared["quirky__bare"])


def test_a_malformed_entry_costs_only_that_tool(world):
    Quirky.configured(world, "--tools", json.dumps([{"description": "no name"}, 7, {"name": "no_schema"}]))
    world.run()
    assert offered(world) == sorted([*QUIRKY_TOOLS, "quirky__no_schema"])


@pytest.mark.parametrize("paging", ["sound", "stuck", "endless"])
def test_a_paged_list_gives_every_tool_once(world, paging):
    server = Quirky.configured(world, "--paging", paging)
    world.run()
    assert offered(world) == QUIRKY_TOOLS and len(server.heard("tools/list")) <= 4
    assert world.model.requests[0].raw.count(b'"quirky__count"') == 1


def test_logs_on_stdout_and_a_flood_on_stderr_harm_neither_the_session_nor_the_screen(world):
    Quirky.configured(world, "--noisy")
    result = world.cli("run", "--yes", plan(COUNT, COUNT, ECHO))
    assert result.stdout == "count 2\n" and "flood" not in result.stderr and "INFO" not in result.stderr


@pytest.mark.parametrize("ending", ["answer", "interrupt"])
def test_a_launcher_and_its_stubborn_child_are_both_gone_at_exit(world, ending):
    server = Quirky.configured(world, "--launcher", "--stubborn")
    running = world.start(COUNT if ending == "answer" else call("quirky__hang"), flags="--yes")
    wait_until(lambda: server.heard("tools/call"))
    running.finish() if ending == "answer" else running.interrupt()
    assert len(server.pids) == 2 and not any(map(is_running, server.pids))


def test_slow_servers_start_side_by_side_and_a_headless_run_waits_for_them(world):
    go = world.root / "go"
    servers = [Quirky.configured(world, "--wait-for", str(go), name=name) for name in ("one", "two")]
    running = world.start(call("one__count"), call("two__count"), flags="--yes")
    wait_until(lambda: all(server.pids for server in servers))
    assert not world.model.requests
    go.touch()
    assert texts(running.finish()) == ["count 1", "count 1"]


def test_a_server_that_never_answers_is_given_up_once_and_harms_no_other(world):
    mute = Quirky.configured(world, "--wait-for", "never", name="mute", startup_timeout_seconds=1.5)
    Quirky.configured(world)
    result = world.run(in_a_new_run(COUNT), flags="--yes")
    assert result.status == "ok" and texts(result)[0] == "count 1"
    assert "`mute` did not start: it gave no answer in 1.5 s" in said(result)
    assert len(mute.pids) == 1 and not is_running(mute.pids[0])


def test_ctrl_c_ends_the_wait_for_a_server(world):
    mute = Quirky.configured(world, "--wait-for", "never", startup_timeout_seconds=600)
    running = world.start()
    wait_until(lambda: mute.pids)
    assert running.interrupt().code == 130 and not is_running(mute.pids[0])


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ({"command": "no-such-program"}, "`no-such-program` is not in PATH"),
        ({"command": "sh", "args": ["-c", "echo no licence >&2; exit 7"]}, "7)\n  stderr: no licence"),
        ({"command": "sh", "cwd": "nowhere"}, "nowhere, is not a folder"),
        ({"command": "sh", "timeout_seconds": -1}, "`timeout_seconds` must be"),
        ({"command": "sh", "env": {"TOKEN": "${UNSET_KEY}"}}, "UNSET_KEY is not set"),
        ({"url": "localhost/mcp"}, "not an http:// or https:// address"),
    ],
    ids=["missing", "crashing", "cwd", "timeout", "variable", "url"],
)
def test_a_server_that_cannot_start_is_reported_with_the_cause_and_the_run_goes_on(world, definition, cause):
    world.configure(mcp_servers={"broken": definition})
    result = world.run(say("Fine."))
    assert result.text == "Fine." and cause in said(result) and "config.toml" in said(result)


def test_after_a_server_dies_mid_call_the_next_call_reconnects(world):
    server = Quirky.configured(world)
    _, died, after = world.run(COUNT, call("quirky__die"), COUNT, flags="--yes").tool_results
    assert died.is_error and "out of cheese" in died.text and after.text == "count 1"
    assert [heard["params"]["name"] for heard in server.heard("tools/call")] == ["count", "die", "count"]


def test_a_restarted_web_server_is_reconnected_to(world):
    port, echo = free_port(), call("all__echo", message="hi")
    pause = call("run_shell", command="touch paused; until [ -e go ]; do sleep 0.05; done")
    with listening(world, EVERYTHING_OVER_HTTP, port) as url:
        world.configure(mcp_servers={"all": {"url": url}})
        running = world.start(echo, pause, echo, echo, flags="--yes")
        wait_until(lambda: world.exists("paused"))
    with listening(world, EVERYTHING_OVER_HTTP, port):
        world.write("go", "")
        assert texts(running.finish())[-1] == "Echo: hi"


def test_a_web_server_that_dies_mid_call_fails_the_call(world):
    with listening(world, EVERYTHING_OVER_HTTP) as url:
        world.configure(mcp_servers={"all": {"url": url}})
        slow = call("all__trigger-long-running-operation", duration=600, steps=1)
        peer = in_a_new_run(call("all__echo", message="hi"), call("write_file", path="begun", content=""))
        running = world.start(together(in_a_new_run(slow), peer), flags="--yes")
        wait_until(lambda: world.exists("begun"))
    (lost,) = [got for got in running.finish().tool_results if "long-running" in got.tool]
    assert lost.is_error and "closed the connection" in lost.text


@pytest.mark.parametrize("setting", ["server", "limits"])
def test_a_call_that_takes_too_long_is_cancelled_and_the_session_lives(world, setting):
    server = Quirky.configured(world, **({"timeout_seconds": 2} if setting == "server" else {}))
    world.configure(limits={"call_seconds": 2 if setting == "limits" else 600})
    _, late, after = world.run(COUNT, call("quirky__hang"), COUNT, flags="--yes").tool_results
    assert late.is_error and "2 s" in late.text and after.text == "count 2"
    (cancelled,) = server.heard("notifications/cancelled")
    assert cancelled["params"]["requestId"] == server.heard("tools/call")[1]["id"]


def test_ctrl_c_tells_the_server_to_stop_the_call(world):
    server = Quirky.configured(world)
    running = world.start(call("quirky__hang"), flags="--yes")
    wait_until(lambda: server.heard("tools/call"))
    assert running.interrupt().code == 130 and server.heard("notifications/cancelled")


def test_a_message_over_the_limit_fails_only_its_call(world):
    Quirky.configured(world)
    _, huge, after = world.run(COUNT, call("quirky__huge"), COUNT, flags="--yes").tool_results
    assert huge.is_error and "16 MB" in huge.text and after.text == "count 2"


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"isError": True, "content": [{"type": "text", "text": "no such issue"}]}, "ERROR: no such issue"),
        ({"content": [], "structuredContent": {"open": 3}}, '{"open":3}'),
        ({"content": [{"type": "audio", "mimeType": "audio/wav", "data": "AAAA"}]}, "[audio/wav, 3 bytes, not shown]"),
        ({"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]}, "[image/png, 3 bytes, not shown]"),
    ],
    ids=["error", "only structured", "audio", "not a picture"],
)
def test_each_kind_of_result_is_put_in_words(world, result, expected):
    Quirky.configured(world)
    assert world.call("quirky__reply", result=result).text == expected


def test_a_server_of_the_home_does_not_start_in_the_checkout(world):
    Quirky.configured(world)
    assert json.loads(world.call("quirky__environment").text)["cwd"] == str(world.user)


def test_a_server_gets_a_minimal_environment_plus_its_own(world):
    world.env |= {"UNRELATED": "private", "REGION": "north"}
    world.write("sub/file", "")
    Quirky.configured(world, cwd="sub", env={"WHERE": "${REGION}", "LEVEL": "${UNSET:-low}"})
    seen = json.loads(world.call("quirky__environment").text)
    assert seen["cwd"] == str(world.project / "sub") and "PATH" in seen["env"]
    assert (seen["env"]["WHERE"], seen["env"]["LEVEL"]) == ("north", "low")
    assert not {"UNRELATED", "REGION"} & seen["env"].keys()


def test_a_key_given_to_a_server_is_masked_in_results_and_stored_nowhere(world):
    world.env["SERVICE_TOKEN"] = "made-up-token-123"
    Quirky.configured(world, env={"TOKEN": "${SERVICE_TOKEN}"})
    assert json.loads(world.call("quirky__environment").text)["env"]["TOKEN"] == "[key hidden]"
    assert not [file for file in world.user.rglob("*") if file.is_file() and b"made-up-token" in file.read_bytes()]


@pytest.mark.parametrize("env", [{}, {"WORD": "fallback"}], ids=["default", "set"])
def test_a_header_is_expanded(world, env):
    world.env |= env
    header = "Bearer ${WORD:-wrong}" if env else "Bearer ${WORD:-fallback}"
    with listening(world, Quirky(world, "--token", "Bearer fallback").command) as url:
        world.configure(mcp_servers={"quirky": {"url": url, "headers": {"Authorization": header}}})
        assert world.call("quirky__count").text == "count 1"


def test_an_error_never_shows_what_a_variable_expanded_to(world):
    world.env |= {"WORD": "hush-one", "TENANT": "hush-two", "DATABASE": "hush-three"}
    Quirky.configured(world, "--crash", "cannot reach ${DATABASE}", name="local")
    with listening(world, Quirky(world, "--token", "other").command) as url:
        refusing = {"url": url + "/${TENANT}", "headers": {"Authorization": "Bearer ${WORD}"}}
        absent = {"url": f"http://127.0.0.1:{free_port()}/${{TENANT}}"}
        world.configure(mcp_servers={"refusing": refusing, "absent": absent})
        listed = world.cli("mcp", "list")
        shown = said(world.run()) + listed.stdout + listed.stderr
    assert "Bearer ${WORD} is not valid for /mcp/${TENANT}" in shown and "cannot reach ${DATABASE}" in shown
    assert "refused" in shown and "hush" not in shown


def test_a_reload_keeps_the_session_of_an_unchanged_server(world):
    Quirky.configured(world)
    count = 'print(tool("quirky__count").run(#{}));'
    assert world.cli("script", "eval", "--yes", f"{count} reload(); {count}").stdout == "count 1\ncount 2\n"


def test_the_runs_of_a_batch_share_one_server(world):
    server = Quirky.configured(world)
    world.write("rows.jsonl", "".join(json.dumps({"id": n, "prompt": plan(COUNT, ECHO)}) + "\n" for n in range(50)))
    assert world.cli("batch", "rows.jsonl", "--out", "out.jsonl", "--jobs", "50", "--yes").code == 0
    answers = {json.loads(line)["text"] for line in world.read("out.jsonl").splitlines()}
    assert answers == {f"count {n}" for n in range(1, 51)} and len(server.pids) == 1


def test_the_repl_does_not_wait_for_a_slow_server_and_gets_its_tools_later(world, repl):
    go = world.root / "go"
    Quirky.configured(world, "--wait-for", str(go), startup_timeout_seconds=600)
    terminal = repl("--yes")
    assert "without it" in terminal.turn(say("without it"))
    assert offered(world) == []
    go.touch()
    wait_until(lambda: "quirky__count" in terminal.enter("/tools"))
    assert "count 1" in terminal.turn(COUNT, ECHO)
