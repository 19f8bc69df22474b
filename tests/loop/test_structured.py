"""Structured answers: a run with a schema ends in valid JSON, or fails."""

import json

import pytest

from harness import call, plan, read, say

SCHEMA = {
    "type": "object",
    "properties": {"colour": {"enum": ["teal", "red"]}, "count": {"type": "integer", "minimum": 1}},
    "required": ["colour", "count"],
}
VALUE = {"colour": "teal", "count": 2}
GOOD = json.dumps(VALUE)
FLAGS = "--schema schema.json"


@pytest.fixture(autouse=True)
def schema(world):
    world.write("schema.json", json.dumps(SCHEMA))


def test_the_value_is_the_results_data_and_tools_work_on_the_way(world, api):
    result = world.run(read("schema.json"), say(GOOD), flags=FLAGS)
    assert (result.code, result.final["data"]) == (0, VALUE)
    assert '"minimum":1' in world.model.requests[0].texts("user")[0]


def test_an_invalid_answer_goes_back_with_its_errors(world, api):
    result = world.run(say("Teal, twice."), say('{"colour": "blue", "count": 0}'), say(GOOD), flags=FLAGS)
    first, second = world.model.requests[-1].texts("user")[1:]
    assert "not JSON" in first and "/colour" in second and "/count" in second
    assert result.final["data"] == VALUE


def test_the_corrections_are_bounded(world, api):
    world.configure(limits={"schema_retries": 2})
    result = world.run(say("{}") | {"times": 9}, flags=FLAGS)
    assert (result.code, result.final["data"], len(world.model.requests)) == (1, None, 3)
    assert "does not fit the schema" in result.final["error"]


@pytest.mark.parametrize("answer", ["```json\n%s\n```", "Here it is: %s. Enjoy!", "See [1]:\n```\n%s\n```\n", "\n%s\n"])
def test_json_in_a_fence_or_a_sentence_is_accepted(world, answer):
    assert world.run(say(answer % GOOD), flags=FLAGS).final["data"] == VALUE
    assert len(world.model.requests) == 1


@pytest.mark.parametrize(("kind", "value"), [("array", [1]), ("string", "a"), ("boolean", False), ("integer", 0)])
def test_the_value_need_not_be_an_object(world, api, kind, value):
    world.write("schema.json", json.dumps({"type": kind}))
    assert world.run(say(json.dumps(value)), flags=FLAGS).final["data"] == value


def test_stdout_is_only_the_value(world):
    result = world.cli("run", *FLAGS.split(), plan(say("Hmm."), say(f"Sure: {GOOD}")))
    assert json.loads(result.stdout) == VALUE


def test_stdout_is_empty_when_there_is_no_value(world):
    assert world.cli("run", *FLAGS.split(), plan()).stdout == ""


@pytest.mark.parametrize(("answer", "data"), [(GOOD, VALUE), ("I ran out.", None)])
def test_at_the_step_limit_the_data_is_valid_or_absent(world, answer, data):
    result = world.run(read("schema.json"), say(answer), flags=f"{FLAGS} --max-steps 1")
    assert (result.status, result.final["data"]) == ("limit", data)


def test_a_subagent_is_not_held_to_the_schema(world):
    result = world.run(call("run_agent", agent="explore", task=plan(say("in words"))), say(GOOD), flags=FLAGS)
    assert result.final["data"] == VALUE and "in words" in result.tool_results[0].text


def test_a_script_passes_a_schema_and_gets_a_value(world, api):
    world.write("task.txt", plan(say("no"), say(GOOD)))
    code = 'agent("main").run(read_text("task.txt"), #{ schema: parse_json(read_text("schema.json")) }).data.count + 1'
    assert world.cli("script", "eval", code).stdout == "3\n"


@pytest.mark.parametrize("content", ["{", '{"type": "colour"}', '{"$ref": "URL/schema"}'])
def test_a_bad_schema_is_refused_and_no_reference_is_fetched(world, content):
    world.write("schema.json", content.replace("URL/schema", f"{world.model.url}/messages"))
    result = world.run(flags=FLAGS)
    assert result.code == 2 and "schema.json" in result.stderr and not world.model.requests
