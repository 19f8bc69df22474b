"""A commented Rhai function in the home's `tools/` is a tool."""

import json

import pytest

from harness import REPOSITORY, call, plan, say

REPEAT = """
/// Repeat a word.
/// @param word: string What to repeat.
/// @param times: int? How often; twice when left out.
/// @returns [string] The copies.
/// @gate none
fn copies(word, times) { let all = []; all.pad(times ?? 2, word); all }
"""


def define(world, body, marks="@gate none"):
    world.home_file("tools/t.rhai", f"/// Does it.\n/// {marks}\nfn t() {{ {body} }}\n")


def own_tools(world):
    return [it["name"] for it in json.loads(world.cli("tools", "list", "--json").stdout) if it["source"] != "built-in"]


@pytest.mark.parametrize("text", [REPEAT, "\ufeff" + REPEAT.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_the_comment_and_the_signature_make_the_schema(world, text):
    world.home_file("tools/t.rhai", text)
    world.run(say("hi"))
    tool = world.model.requests[0].tools["copies"]
    assert tool["description"] == "Repeat a word." and tool["parameters"]["required"] == ["word"]
    assert tool["parameters"]["properties"] == {
        "word": {"type": "string", "description": "What to repeat."},
        "times": {"type": "integer", "description": "How often; twice when left out."},
    }


def test_it_works_at_the_top_in_a_subagent_in_a_script_and_on_the_command_line(world):
    world.home_file("tools/t.rhai", REPEAT)
    step = call("copies", word="a")
    top, inner, _ = world.run(step, call("run_agent", agent="general", task=plan(step))).tool_results
    assert json.loads(top.text) == json.loads(inner.text) == ["a", "a"]
    assert world.cli("script", "eval", 'tool("copies").run(#{ word: "a", times: 3 }).len()').stdout == "3\n"
    assert json.loads(world.cli("tools", "call", "copies", '{"word": "b", "times": 1}').stdout) == ["b"]


@pytest.mark.parametrize(
    ("args", "hint"), [({}, "missing parameter `word`"), ({"word": [1]}, "must be str"), ({"word": "a", "n": 1}, "`n`")]
)
def test_bad_arguments_are_named(world, args, hint):
    world.home_file("tools/t.rhai", REPEAT)
    result = world.call("copies", **args)
    assert result.is_error and hint in result.text


def test_only_public_commented_functions_are_tools(world):
    world.home_file("tools/t.rhai", "/// A.\nfn a() { [1].map(|x| x) }\n// B.\nfn b() {}\n/// C.\nprivate fn c() {}")
    assert own_tools(world) == ["a"]


@pytest.mark.parametrize(
    ("marks", "status"), [("", "blocked"), ("@tag observation", "blocked"), ("@gate none", "ok"), ("@gate self", "ok")]
)
def test_a_tool_asks_unless_its_gate_says_otherwise_and_a_tag_grants_nothing(world, marks, status):
    define(world, "1", marks)
    assert world.run(call("t")).status == status


def test_a_second_gate_does_not_override_the_first(world):
    define(world, "1", "@gate approve\n/// @gate none")
    assert own_tools(world) == [] and "given twice" in world.cli("check").stdout


@pytest.mark.parametrize("marks", ["@param x: int", "@gate non", "@gate", "@gat none", "@tag read", "@cap 0"])
def test_a_slip_in_the_comment_is_a_load_error_for_that_tool_alone(world, marks):
    world.home_file("tools/t.rhai", f"/// A.\n/// {marks}\nfn a(y) {{ 1 }}\n{REPEAT}")
    assert own_tools(world) == ["copies"]
    check = world.cli("check")
    assert check.code == 2 and "t.rhai:3" in check.stdout


def test_a_broken_file_is_reported_and_the_rest_load(world):
    world.home_file("tools/a.rhai", "fn (")
    world.home_file("tools/b.rhai", REPEAT)
    result = world.run(call("copies", word="a"))
    assert "a.rhai:1" in result.stderr and not result.tool_results[0].is_error


def test_a_name_clash_is_reported_and_a_built_in_is_never_replaced(world):
    world.home_file("tools/a.rhai", REPEAT + "/// Mine.\nfn read_file(path) { 1 }")
    world.home_file("tools/b.rhai", REPEAT)
    assert own_tools(world) == ["copies"]
    assert world.cli("check").stdout.count("is already taken") == 2


def test_an_exception_becomes_an_error_result_with_its_place(world):
    define(world, 'throw "no such user"')
    text = world.call("t").text
    assert text.startswith("ERROR: ScriptError: no such user") and "t.rhai:3" in text


def test_the_cap_is_for_the_model_and_a_script_gets_everything(world):
    define(world, 'exec(["seq", "100"]).stdout', "@cap 10")
    assert len(world.call("t").text.splitlines()) <= 10
    assert world.cli("--yes", "script", "eval", 'tool("t").run().split().len()').stdout == "100\n"


@pytest.mark.parametrize(
    ("body", "cause"), [("loop {}", "TimeoutError"), ("t()", "ERROR"), ('tool("t").run()', "deep")]
)
def test_a_tool_that_never_ends_is_stopped(world, body, cause):
    world.configure(limits={"call_seconds": 1})
    define(world, body)
    assert cause in world.call("t").text


def test_a_programs_arguments_stay_text(world):
    define(world, 'exec(["echo", "$(touch a); *"]).stdout')
    assert world.call("t").text == "$(touch a); *\n"


def test_a_tool_calls_others_through_its_callers_gate_and_set(world):
    define(world, 'tool("write_file").run(#{ path: "a", content: "" })')
    assert world.run(call("t")).status == "blocked"
    assert "unknown tool" in world.run(call("t"), flags="--yes --tools t").tool_results[0].text
    assert world.cli("tools", "call", "t").code == 4 and not world.exists("a")
    assert not world.call("t").is_error and world.exists("a")


def test_state_lasts_between_runs(world):
    define(world, 'state.set("n", (state.get("n") ?? 0) + 1); state.get("n")')
    assert [world.call("t").text, world.call("t").text] == ["1", "2"]


def test_what_a_tool_logs_goes_to_the_user_and_yes_does_not_answer_its_question(world):
    define(world, 'log("one"); print("two"); ask("Sure?", ["yes"]) ?? "nobody"')
    result = world.run(call("t"), flags="--yes")
    assert [event["text"] for event in result.of("notice")] == ["one", "two"]
    assert result.tool_results[0].text == "nobody"


def test_the_example_counts_authors_freely_and_asks_before_tagging(world):
    example = (REPOSITORY / "examples/tools/git.rhai").read_text()
    world.home_file("tools/git.rhai", example)
    world.git("commit", "--allow-empty", "-qm", "Begin")
    result = world.run(call("git_authors"), call("git_tag", name="v1"))
    assert result.tool_results[0].text.split() == ["1", "Test"] and result.status == "blocked"
    assert world.call("git_tag", name="v1").text == "Tagged v1"
    assert "already exists" in world.call("git_tag", name="v1").text
    assert example in (REPOSITORY / "docs/tools.md").read_text()
