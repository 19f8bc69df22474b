"""The agent loop: turns, tool calls, limits, subagents, interrupts and what each request holds."""

import json
from itertools import pairwise

import pytest

from harness import ECHO, SILENCE, call, is_running, plan, read, say, shell, together, wait_until


def dispatch(agent, *steps):
    return call("run_agent", agent=agent, task=plan(*steps))


def without_cache_markers(value):
    if isinstance(value, dict):
        return {key: without_cache_markers(inner) for key, inner in value.items() if key != "cache_control"}
    return [without_cache_markers(inner) for inner in value] if isinstance(value, list) else value


def test_the_loop_runs_calls_until_the_model_answers(world, api):
    result = world.run(call("write_file", path="a.txt", content="teal"), read("a.txt"), ECHO, flags="--yes")
    assert (result.code, result.status, result.final["steps"]) == (0, "ok", 3)
    assert result.text.strip() == "1\tteal"


def test_calls_that_change_things_run_in_order(world):
    slow, quick = shell("sleep 0.3; echo first >> log"), shell("echo second >> log")
    result = world.run(together(slow, quick, read("log")), flags="--yes")
    assert result.tool_results[2].text.splitlines() == ["1\tfirst", "2\tsecond"]


def test_calls_that_only_read_run_side_by_side(world):
    world.model.queue(None, SILENCE, SILENCE)
    world.start(together(dispatch("explore", say("one")), dispatch("explore", say("two"))))
    wait_until(lambda: len(world.model.requests) == 3)
    tasks = {request.texts("user")[0] for request in world.model.requests[1:]}
    assert tasks == {plan(say("one")), plan(say("two"))}


def test_results_keep_the_order_of_the_calls(world, api):
    world.run(together(dispatch("explore", say("slow") | {"delay": 0.3}), dispatch("explore", say("quick"))))
    first, second = world.model.requests[-1].texts("result")
    assert first.startswith("slow") and second.startswith("quick")


def test_a_failed_call_does_not_stop_the_others(world):
    world.write("there.txt", "here")
    result = world.run(together(read("missing.txt"), read("there.txt")))
    missing, there = world.model.requests[-1].texts("result")
    assert missing.startswith("ERROR: ") and "here" in there
    assert result.status == "ok"


def test_an_unknown_tool_gets_an_error_result(world):
    result = world.call("teleport")
    assert result.is_error and result.text.startswith("ERROR: ") and "teleport" in result.text


@pytest.mark.parametrize(
    ("args", "named"),
    [({}, "path"), ({"path": ["a.txt"]}, "path"), ({"path": "a.txt", "limit": "many"}, "limit")],
    ids=["missing", "wrong type", "wrong optional"],
)
def test_wrong_arguments_get_an_error_that_names_the_parameter(world, args, named):
    world.write("a.txt", "text")
    result = world.call("read_file", **args)
    assert result.is_error and named in result.text


def test_at_the_step_limit_the_model_gets_one_last_turn_without_tools(world, api):
    result = world.run(call("list_files") | {"times": 9}, flags="--max-steps 2")
    assert [bool(request.tools) for request in world.model.requests] == [True, True, False]
    assert (result.code, result.status, result.text) == (3, "limit", "done")


def test_the_step_limit_is_a_setting(world):
    world.configure(limits={"max_steps": 1})
    result = world.run(call("list_files") | {"times": 9})
    assert (result.status, len(result.tool_results)) == ("limit", 1)


def test_the_token_limit_ends_a_run(world):
    result = world.run(call("list_files") | {"times": 9}, flags="--max-tokens 20")
    assert (result.code, result.status) == (3, "limit")
    assert len(world.model.requests) <= 3


def test_each_request_extends_the_one_before(world, api):
    world.write("a.txt", "text")
    world.run(read("a.txt") | {"think": "Look first."}, shell("touch b.txt"), call("list_files"), flags="--yes")
    key = {"openai-responses": "input", "gemini": "contents"}.get(api, "messages")
    bodies = [without_cache_markers(request.body) for request in world.model.requests]
    assert len(bodies) == 4
    for before, after in pairwise(bodies):
        assert json.dumps(after | {key: after[key][: len(before[key])]}) == json.dumps(before)


def test_two_runs_open_with_the_same_bytes(world, api):
    world.run()
    world.run()
    first, second = world.model.requests
    assert (first.system, json.dumps(first.tools)) == (second.system, json.dumps(second.tools))


def test_ctrl_c_stops_a_request(world):
    world.model.queue(SILENCE)
    running = world.start()
    wait_until(lambda: world.model.requests)
    result = running.interrupt()
    assert (result.code, result.status) == (130, "interrupted")


def test_ctrl_c_stops_a_subagents_command(world):
    running = world.start(dispatch("general", shell("echo $$ > new; mv new pid; exec sleep 600")), flags="--yes")
    wait_until(lambda: world.exists("pid"))
    assert running.interrupt().code == 130
    wait_until(lambda: not is_running(int(world.read("pid"))))


def test_run_agent_describes_every_agent_but_main(world):
    world.home_file(
        "scripts/roster.rhai",
        """fn roster() { #{
            main: #{ description: "Talks to the user.", tools: "full", prompt: "Lead." },
            critic: #{ description: "Finds the flaw.", tools: "read-only", prompt: "Doubt." },
        } }""",
    )
    world.run()
    description = world.model.requests[0].tools["run_agent"]["description"]
    assert "critic" in description and "Finds the flaw." in description
    assert "Talks to the user." not in description


def test_a_subagent_starts_afresh_and_returns_only_its_answer(world):
    world.write("a.txt", "private detail")
    steps = (read("a.txt"), say("summary"))
    result = world.run(dispatch("explore", *steps), ECHO)
    assert world.model.requests[1].texts("user") == [plan(*steps)]
    assert result.text.startswith("summary") and "private detail" not in result.text


def test_a_subagents_events_carry_its_name_and_its_usage_counts(world):
    result = world.run(dispatch("explore", call("list_files")))
    outer, inner = result.of("tool_call")
    assert (outer["agent"], inner["agent"]) == ("main", "explore")
    assert outer["run"] != inner["run"]
    assert result.final["usage"]["output_tokens"] == 4 * 5


def test_a_subagent_cannot_dispatch(world):
    result = world.run(dispatch("general", dispatch("explore")), flags="--yes")
    assert "run_agent" not in world.model.requests[1].tools
    assert result.tool_results[0].is_error
    assert len(world.model.requests) == 4


def test_a_subagent_has_its_own_step_limit(world):
    world.configure(limits={"subagent_steps": 2})
    result = world.run(dispatch("explore", call("list_files") | {"times": 9}))
    assert [made.tool for made in result.tool_results] == ["list_files", "list_files", "run_agent"]


def test_subagents_beyond_the_limit_wait_their_turn(world):
    world.configure(limits={"subagents": 1})
    world.run(together(*(dispatch("explore", say(word) | {"delay": 0.2}) for word in ("one", "two"))))
    _, first, second, _ = world.model.requests
    assert second.received > first.answered


def test_an_unknown_agent_gets_an_error_that_lists_the_known_ones(world):
    result = world.call("run_agent", agent="nobody", task="Do it.")
    assert result.is_error and "explore" in result.text


def test_explore_cannot_write_even_when_everything_is_approved(world):
    result = world.run(call("write_file", path="a.txt", content="x"), shell("touch b.txt"), flags="--agent explore -y")
    assert result.tool_results[0].is_error
    assert not world.exists("a.txt") and not world.exists("b.txt")


def test_instructions_come_from_the_home_then_the_root_down_to_the_working_directory(world):
    world.home_file("AGENTS.md", "from the home")
    world.write("AGENTS.md", "from the root")
    world.write("web/CLAUDE.md", "from the folder")
    world.write("web/deeper/AGENTS.md", "from below")
    world.write("../AGENTS.md", "from outside")
    world.run(cwd="web")
    system = world.model.requests[0].system
    assert system.index("from the home") < system.index("from the root") < system.index("from the folder")
    assert "from below" not in system and "from outside" not in system


def test_agents_md_is_preferred_to_claude_md(world):
    world.write("AGENTS.md", "the new rules")
    world.write("CLAUDE.md", "the old rules")
    world.run()
    system = world.model.requests[0].system
    assert "the new rules" in system and "the old rules" not in system


def test_instructions_are_not_read_through_a_link_that_leaves_the_project(world):
    (world.project / "AGENTS.md").symlink_to(world.write("../diary.txt", "my private diary"))
    world.run()
    assert "my private diary" not in world.model.requests[0].system


def test_the_first_request_is_at_most_6_kb(world):
    world.run()
    assert len(world.model.requests[0].raw) <= 6000
