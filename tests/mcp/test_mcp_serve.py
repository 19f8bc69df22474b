"""`rhagent mcp serve`, as the official TypeScript client sees it."""

import json
import subprocess

import pytest

from harness import ECHO, call, is_running, plan, read, wait_until
from mcp_peers import Quirky, node

WRITE = call("write_file", path="made", content="text")
OPENING = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def serve(world, *calls, flags="", revision=None, answer=None):
    """What the client got for listing the tools and making `calls`."""
    job = {
        "command": str(world.binary),
        "args": ["mcp", "serve", *flags.split()],
        "revision": revision,
        "answer": answer,
        "calls": [{"name": step["call"], "arguments": step["args"]} for step in calls],
    }
    output = subprocess.check_output(
        node("client.cjs"), input=json.dumps(job), env=world.env, cwd=world.project, text=True, timeout=60
    )
    got = json.loads(output)
    assert not got["errors"], "stdout carried something besides the protocol"
    got["tools"] = {tool["name"]: tool for tool in got["tools"]}
    got["texts"] = [result.get("protocolError") or result["content"][0]["text"] for result in got["results"]]
    return got


def start_a_long_command(world):
    """A server that is busy with a call, a way to send it more, and the command's process id."""
    running = world.spawn("mcp", "serve", "--tools", "full", "--yes", stdin=subprocess.PIPE)

    def send(method, params, **rest):
        running.process.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **rest}).encode())
        running.process.stdin.write(b"\n")
        running.process.stdin.flush()

    send("initialize", OPENING, id=1)
    send("notifications/initialized", {})
    send("tools/call", {"name": "run_shell", "arguments": {"command": "echo $$ > pid; exec sleep 100"}}, id=2)
    wait_until(lambda: world.exists("pid") and world.read("pid"))
    return running, send, int(world.read("pid"))


@pytest.mark.parametrize("revision", [None, "2026-07-28"], ids=["handshake", "no handshake"])
def test_a_client_lists_tools_with_their_contracts_and_calls_one(world, revision):
    world.write("notes.txt", "teal")
    got = serve(world, call("read_file", path="notes.txt"), revision=revision)
    assert got["revision"] == (revision or "2025-11-25") and "teal" in got["texts"][0]
    tool = got["tools"]["read_file"]
    assert tool["inputSchema"]["required"] == ["path"] and tool["annotations"]["readOnlyHint"]
    assert tool["_meta"]["rhagent/contract"]["gate"] == "none"


def test_by_default_nothing_can_write_even_with_yes(world):
    server = Quirky.configured(world)
    through_an_agent = call("run_agent", agent="general", task=plan(WRITE))
    got = serve(world, WRITE, call("run_shell", command="touch made"), through_an_agent, flags="--yes")
    assert set(got["tools"]) == {"read_file", "list_files", "search", "run_shell", "run_agent"}
    assert "unknown tool" in got["texts"][0] and "unknown read-only agent" in got["texts"][2]
    assert not world.exists("made") and not server.pids


def test_by_default_the_read_only_agents_are_offered(world):
    world.write("notes.txt", "teal")
    got = serve(world, call("run_agent", agent="explore", task=plan(read("notes.txt"), ECHO)))
    description = got["tools"]["run_agent"]["description"]
    assert "explore" in description and "general" not in description and "teal" in got["texts"][0]


def test_a_call_that_needs_approval_is_refused_without_yes(world):
    got = serve(world, WRITE, call("run_agent", agent="general", task=plan(WRITE)), flags="--tools full")
    assert got["results"][0]["isError"] and all("--yes" in text for text in got["texts"])
    assert not world.exists("made")
    serve(world, WRITE, flags="--tools full --yes")
    assert world.read("made") == "text"


def test_the_policy_can_deny_a_call_whatever_the_flags(world):
    world.configure(permissions={"deny_shell": ["touch"]})
    got = serve(world, call("run_shell", command="touch made"), flags="--tools full --yes")
    assert "denied" in got["texts"][0] and not world.exists("made")


def test_a_list_offers_only_what_it_names(world):
    Quirky.configured(world)
    got = serve(world, call("quirky__count"), call("quirky__count"), flags="--tools search,quirky__c* --yes")
    assert set(got["tools"]) == {"search", "quirky__count"} and got["texts"] == ["count 1", "count 2"]


def test_a_name_that_fits_no_tool_is_reported_on_stderr(world, capfd):
    assert set(serve(world, flags="--tools read_file,serch")["tools"]) == {"read_file"}
    assert "no tool fits `serch`" in capfd.readouterr().err


def test_a_users_tool_gives_its_value_and_its_prints_stay_off_stdout(world):
    world.home_file(
        "tools/sizes.py",
        "from rhagent.toolkit import make_cli_tool\n\n"
        "def measure(text: str) -> dict[str, int]:\n"
        '    """Measure a text."""\n'
        '    print("measuring")\n'
        '    return {"length": len(text)}\n\n'
        "TOOLS = [make_cli_tool(measure, gate=None)]\n",
    )
    got = serve(world, call("measure", text="four"), call("measure"), flags="--tools measure")
    assert got["results"][0]["structuredContent"] == {"length": 4}
    assert got["results"][1]["isError"] and "text" in got["texts"][1]


def test_a_cancelled_call_ends_its_command(world):
    _, send, pid = start_a_long_command(world)
    send("notifications/cancelled", {"requestId": 2})
    wait_until(lambda: not is_running(pid))


def test_when_the_client_goes_the_server_and_its_commands_end(world):
    running, _, pid = start_a_long_command(world)
    assert running.finish().code == 0 and not is_running(pid)


def test_a_server_that_is_configured_to_use_itself_does_not_multiply_without_end(world):
    world.configure(mcp_servers={"me": {"command": str(world.binary), "args": ["mcp", "serve", "--tools", "full"]}})
    (listed,) = json.loads(world.cli("mcp", "list", "--json").stdout)
    assert listed["status"] == "connected"


@pytest.mark.parametrize(
    ("answer", "is_allowed"),
    [
        ({"action": "accept", "content": {"allow": True}}, True),
        ({"action": "accept", "content": {"allow": False}}, False),
        ({"action": "accept", "content": {}}, False),
        ({"action": "decline"}, False),
    ],
)
def test_a_client_with_forms_is_asked_for_approval(world, answer, is_allowed):
    got = serve(world, call("run_agent", agent="general", task=plan(WRITE, ECHO)), flags="--tools full", answer=answer)
    [asked] = got["asked"]
    assert "write_file" in asked and "+text" in asked and world.exists("made") == is_allowed


def test_a_call_reports_its_progress(world):
    task = plan(call("run_shell", command="echo half; sleep 1"), {"say": "Done.", "delay": 0.3})
    got = serve(world, call("run_agent", agent="explore", task=task), answer={"action": "decline"})
    assert {"explore: run_shell", "half"} <= {step["message"] for step in got["progress"]}
    assert [step["progress"] for step in got["progress"]] == list(range(1, len(got["progress"]) + 1))


def test_structured_content_is_capped_like_the_text(world):
    [result] = serve(world, call("run_shell", command="seq 200000"), flags="--tools full --yes")["results"]
    assert "200000" in json.dumps(result["structuredContent"]) and len(json.dumps(result)) < 120_000
