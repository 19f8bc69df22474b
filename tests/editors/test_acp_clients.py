"""`rhagent acp` with real clients: the official SDK, acpx and acplint."""

import asyncio
import json
import shlex
import subprocess
import sys
from pathlib import Path

import acp
import pytest

from harness import CACHE, call, plan, say, shell, wait_until

WRITE = call("write_file", path="made.txt", content="text\n")
SLEEP = shell("touch sleeping; sleep 100")


@pytest.fixture(autouse=True)
def asking(world):
    world.ask_by_default()


def text(words):
    return acp.schema.TextContentBlock(type="text", text=words)


class Client:
    """Allows everything, and keeps the updates."""

    def __init__(self):
        self.updates, self.titles = [], []

    async def request_permission(self, session_id, tool_call, options, **_):
        self.titles.append(tool_call.title)
        outcome = acp.schema.AllowedOutcome(outcome="selected", option_id=options[0].option_id)
        return acp.RequestPermissionResponse(outcome=outcome)

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)


def test_the_official_sdk_approves_cancels_and_reloads(world):
    def connect(client):
        return acp.spawn_agent_process(client, str(world.binary), "acp", env=world.env, cwd=world.project)

    async def work():
        async with connect(first := Client()) as (agent, _):
            await agent.initialize(protocol_version=1)
            session = (await agent.new_session(cwd=str(world.project), mcp_servers=[])).session_id
            done = await agent.prompt(session_id=session, prompt=[text(plan(WRITE, say("Written.")))])
            assert done.stop_reason == "end_turn" and first.titles == ["Write made.txt"] and world.exists("made.txt")
            slow = asyncio.create_task(agent.prompt(session_id=session, prompt=[text(plan(SLEEP))]))
            await asyncio.to_thread(wait_until, lambda: world.exists("sleeping"))
            await agent.cancel(session_id=session)
            assert (await slow).stop_reason == "cancelled"
            await agent.close_session(session_id=session)
        async with connect(second := Client()) as (agent, _):
            await agent.initialize(protocol_version=1)
            await agent.load_session(cwd=str(world.project), session_id=session, mcp_servers=[])
            await agent.prompt(session_id=session, prompt=[text(plan(say("More.")))])
        said = [it.content.text for it in second.updates if it.session_update == "agent_message_chunk"]
        assert "".join(said) == "Written.More."

    asyncio.run(work())


def test_acpx_approves_cancels_and_reloads(world):
    def acpx(*args):
        program = [str(CACHE / "recent-node"), str(CACHE / "npm/node_modules/acpx/dist/cli.js")]
        flags = ["--agent", shlex.join([str(world.binary), "acp"]), "--approve-all", "--format", "json", "--ttl", "1"]
        return subprocess.Popen(
            [*program, *flags, *args], cwd=world.project, env=world.env, stdout=subprocess.PIPE, text=True
        )

    def output(process):
        printed = process.communicate(timeout=60)[0]
        assert process.returncode == 0, printed
        return printed

    def wait_for_exit():
        # acpx refuses a prompt that arrives just as its idle agent is shut down.
        wait_until(lambda: json.loads(output(acpx("status")))["status"] != "alive")

    output(acpx("sessions", "new"))
    try:
        first = output(acpx("prompt", plan(WRITE, say("Written."))))
        assert "session/request_permission" in first and "fs/write_text_file" in first and world.exists("made.txt")
        wait_for_exit()
        slow = acpx("prompt", plan(SLEEP))
        wait_until(lambda: world.exists("sleeping"))
        output(acpx("cancel"))
        assert '"stopReason":"cancelled"' in output(slow)
        wait_for_exit()
        last = output(acpx("prompt", plan(say("More."))))
        assert ("session/resume" in last or "session/load" in last) and "session/new" not in last
        assert "Written." in world.model.requests[-1].texts("model")
    finally:
        acpx("sessions", "close").communicate(timeout=60)


def test_acplint_finds_fault_only_where_it_departs_from_the_official_schema(world):
    # It wants the version as a string, and a `label` on each option. It also sends a prompt as `content`, which the
    # schema calls `prompt`, so its groups that wait for a turn are left out.
    departures = {
        "initialize_v1",
        "protocol_version_returned",
        "schema_initialize",
        "new_session",
        "schema_session_new",
    }
    groups = "initialization authentication session_lifecycle session_modes config_options schema_validation"
    linter = [str(Path(sys.executable).with_name("acplint")), "--agent", str(world.binary), "--agent-args", "acp"]
    options = ["--cwd", str(world.project), "--output", "json", "--output-file", str(world.root / "report.json")]
    subprocess.run([*linter, *options, "--categories", *groups.split()], env=world.env, cwd=world.project, timeout=110)
    results = json.loads((world.root / "report.json").read_text())["results"]
    faults = [it for it in results if it["status"] != "PASS"]
    assert {it["name"] for it in faults} <= departures and len(results) - len(faults) >= 12, faults
    assert all("protocolVersion" in it["message"] or "label: Field required" in it["message"] for it in faults), faults
