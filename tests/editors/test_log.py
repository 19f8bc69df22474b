"""The log that RHAGENT_LOG names."""

from harness import say
from harness.editor import Editor

KEY = "sk-test-1234567890abcdef"


def test_the_log_tells_of_requests_and_servers_and_holds_no_key(world):
    world.provider(api_key_env="TEST_KEY")
    world.configure(mcp_servers={"gone": {"command": "false"}})
    world.env |= {"TEST_KEY": KEY, "RHAGENT_LOG": str(world.project / "log")}
    editor = Editor(world)
    editor.turn(say("Hello."))
    editor.answer(editor.send(KEY))
    log = world.read("log")
    assert "method=session/prompt" in log and "status=200" in log and "`gone` did not start" in log
    assert "method=[key hidden]" in log and KEY not in log
    assert (world.project / "log").stat().st_mode & 0o077 == 0


def test_a_log_that_cannot_be_written_is_an_error_with_its_remedy(world):
    world.env["RHAGENT_LOG"] = "absent/log"
    said = world.cli("run", "hello").stderr
    assert "absent/log: cannot write the log" in said and "RHAGENT_LOG" in said
