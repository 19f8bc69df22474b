"""Servers' prompts and resources, and the old SSE transport, with the official reference server."""

import pytest

from harness import call
from harness.editor import Editor
from mcp_peers import EVERYTHING, LOOPBACK, Quirky, listening

DOCUMENT = "demo://resource/static/document/architecture.md"


@pytest.fixture
def everything(world):
    world.configure(mcp_servers={"all": {"command": "node", "args": [EVERYTHING, "stdio"]}})


@pytest.mark.parametrize("rest", ["Lyon Auvergne Rhone", 'state="Auvergne Rhone" Lyon'])
def test_a_prompt_is_a_command_even_before_its_server_has_ever_started(world, everything, rest):
    assert world.cli(stdin=f"/all:args-prompt {rest}\n").code == 0
    assert world.model.requests[0].texts("user") == ["What's weather in Lyon, Auvergne Rhone?"]


def test_a_missing_argument_is_named_and_prompts_are_listed(world, everything):
    shown = world.cli(stdin="/all:args-prompt\n/help\n").stdout
    assert "needs city=" in shown and "/all:simple-prompt" in shown and not world.model.requests
    editor = Editor(world)
    editor.open()
    assert "all:simple-prompt" in str(editor.until(lambda: editor.updates("available_commands_update")))


def test_the_model_lists_and_reads_resources(world, everything):
    steps = [call("all__read_resource"), *[call("all__read_resource", uri=it) for it in (DOCUMENT, "demo://absent")]]
    listed, document, absent = world.run(*steps, flags="--yes").tool_results
    assert DOCUMENT in listed.text and "{resourceId}" in listed.text and "Architecture" in document.text
    assert absent.is_error and "demo://absent" in absent.text


def test_a_server_without_resources_costs_no_tool(world):
    Quirky.configured(world)
    world.run()
    assert "quirky__read_resource" not in world.model.requests[0].tools


def test_a_resource_is_completed_and_attached_with_an_at_sign(world, everything, repl):
    world.cli("mcp", "list")
    terminal = repl()
    terminal.ready().press("Read @all:demo://resource/static/document/arch\t")
    terminal.expect(DOCUMENT)
    terminal.press("\r")
    terminal.expect("done")
    assert "Architecture" in world.model.requests[0].texts("user")[0]


@pytest.mark.parametrize("settings", [{}, {"type": "sse"}])
def test_the_old_sse_transport_connects(world, settings):
    with listening(world, ["node", *LOOPBACK, EVERYTHING, "sse"]) as url:
        world.configure(mcp_servers={"old": {"url": url.replace("/mcp", "/sse"), **settings}})
        assert world.call("old__echo", message="hi").text == "Echo: hi"


def test_mistakes_with_prompts_and_resources_are_named(world, everything):
    assert "no argument stat" in world.cli(stdin="/all:args-prompt Lyon stat=Rhone\n").stdout
    steps = [
        call("all__read_resource", **args) for args in ({"url": DOCUMENT}, {"uri": f"all:{DOCUMENT}"}, {"uri": "a.md"})
    ]
    misnamed, prefixed, invalid = world.run(*steps, flags="--yes").tool_results
    assert "`uri`" in misnamed.text and misnamed.is_error and not prefixed.is_error and "lists them" in invalid.text
