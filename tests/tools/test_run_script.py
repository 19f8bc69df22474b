"""Rhai that the model wrote has its agent's tools, and nothing else."""

import json
import re
import resource
import sys

import pytest

from harness import REPOSITORY, call, plan, say
from mcp_peers import Quirky

DOUBLE = "/// Double a number.\n/// @param n: int The number to double.\n/// @gate none\nfn double(n) { n * 2 }"
MEGABYTE = 'let big = "a"; for i in 0..20 { big += big; }'


def script(code):
    return call("run_script", code=code)


def outcomes(world, *codes, tools="read_file", flags=""):
    """The result of each script. The program may have 4 GB, so that a broken limit harms nothing else."""
    running = world.start(*map(script, codes), flags=f"--tools run_script,{tools} {flags}")
    if sys.platform == "linux":
        resource.prlimit(running.process.pid, resource.RLIMIT_AS, (4 << 30, 4 << 30))
    result = running.finish()
    assert result.code in (0, 4)
    return [it.text for it in result.tool_results if it.tool == "run_script"]


def test_an_agent_has_it_only_by_listing_it_and_it_needs_no_approval(world):
    assert world.call("run_script", code="1").is_error
    world.home_file("agents/coder.md", "---\ndescription: Scripts.\ntools: [run_script]\n---\n")
    assert world.run(script('print("sum"); 1 + 2'), flags="--agent coder").tool_results[0].text == "sum\n3"


def test_it_calls_tools_and_gets_values(world):
    world.write("a.txt", "one\ntwo\n")
    code = 'tool("search").run(#{ pattern: "two" }).map(|hit| `${hit.path}@${hit.line}`).join(",")'
    assert outcomes(world, code, tools="search") == ["a.txt@2"]


def test_the_example_of_the_manual_runs(world):
    world.write("a.rs", "// TODO")
    world.write("b.md", "TODO")
    example = (REPOSITORY / "docs/tools.md").read_text().split("```rhai\n")[-1].split("```")[0]
    assert outcomes(world, example, tools="search") == ["1"]


def test_it_sees_only_its_agents_tools(world):
    listed, described, called = outcomes(
        world, 'apropos(".").map(|row| row.name)', 'doc("explore")', 'tool("run_shell").run(#{ command: "ls" })'
    )
    assert json.loads(listed) == ["read_file", "run_script"]
    assert described.startswith("ERROR") and called.startswith("ERROR")


def test_each_call_passes_the_gate_even_when_the_refusal_is_caught(world):
    code = 'try { tool("write_file").run(#{ path: "a", content: "" }) } catch (why) { print(why) }'
    result = world.run(script(code), flags="--tools run_script,write_file")
    assert result.status == "blocked" and "needs approval" in result.tool_results[-1].text
    assert not world.exists("a")


def test_in_a_subagent_it_cannot_dispatch(world):
    world.home_file("agents/coder.md", "---\ndescription: Scripts.\ntools: [run_script, run_agent]\n---\n")
    task = plan(script('tool("run_agent").run(#{ agent: "general", task: "go" })'))
    assert "unknown tool" in world.run(call("run_agent", agent="coder", task=task)).tool_results[0].text


def test_it_has_no_imports_files_programs_agents_or_state(world):
    world.write("module.rhai", "")
    beyond = [
        *['import "std/shell" as s; 1', 'import "module" as m; 1', 'eval("1")', 'read_text("module.rhai")'],
        *['write_text("a", "")', 'glob("*")', 'exists(".")', 'exec(["true"])', 'Fn("exec").call(["true"])'],
        *['agent("general")', 'state.get("a")', 'env("HOME")', "config()", "reload()", 'ask("?")', "sleep(1)"],
    ]
    results = outcomes(world, *beyond, flags="--yes")
    assert [code for code, text in zip(beyond, results, strict=True) if not text.startswith("ERROR")] == []


def test_an_error_gives_its_line_and_what_was_printed(world):
    [text] = outcomes(world, 'print("so far");\nmissing()')
    assert "missing" in text and "script:2" in text and "so far" in text


ENDLESS = {
    "loop { try { loop {} } catch {} }": "operations|TimeoutError",
    "fn f() { f() } f()": "nested too deeply",
    'let s = "a"; loop { s += s; }': "too large",
    "let a = [1]; loop { a += a; }": "too large",
    "let a = []; a.pad(1 << 40, 0)": "too large",
    "let m = #{}; loop { m = #{ a: m, b: m }; }": "too large",
    MEGABYTE + 'let f = Fn("f"); loop { f = f.curry(big + 1); }': "too much memory",
    MEGABYTE + "let f = || 0; loop { let g = f; let more = big + 1; f = || [g, more]; }": "too much memory",
    "let f = || 0; loop { let g = f; f = || g; }": "operations|TimeoutError",
    MEGABYTE + 'let copy = big; big.replace("a", copy)': "too long",
    MEGABYTE + "let copy = big; big.replace('a', copy)": "too long",
    'let rows = []; rows.pad(40000, #{}); let names = []; names.pad(40000, "a"); to_csv(rows, names)': "too large",
    "(" * 500 + "1" + ")" * 500: "complexity",
    'loop { try { tool("read_file").run(#{ path: "missing" }); } catch {} }': "1000 calls",
    'tool("run_script").run(#{ code: "1" })': "cannot run another",
}


@pytest.mark.parametrize("code", ENDLESS, ids=lambda code: code.removeprefix(MEGABYTE)[:30])
def test_a_script_that_would_never_end_or_fill_the_memory_is_stopped(world, code):
    stopped, after = outcomes(world, code, "1")
    assert re.match(f"ERROR.*({ENDLESS[code]})", stopped) and after == "1"


def test_slow_steps_run_into_the_time_limit(world):
    [text] = outcomes(world, 'let text = "é"; for i in 0..20 { text += text; } loop { text.to_upper(); }')
    assert "TimeoutError" in text


def test_the_index_replaces_the_schemas_of_the_users_tools(world):
    world.configure(tools={"index": True})
    world.home_file("tools/double.rhai", DOUBLE)
    world.home_file("tools/words.py", (REPOSITORY / "examples/tools/word_counts.py").read_text())
    result = world.run(script('doc("double")'), script('tool("double").run(#{ n: 21 })'))
    first = world.model.requests[0]
    assert "read_file" in first.tools and not {"double", "common_words"} & set(first.tools)
    assert "- double: Double a number." in first.tools["run_script"]["description"]
    assert b"The number to double" not in first.raw and "The number to double" in result.tool_results[0].text
    assert result.tool_results[-1].text == "42"


def test_the_index_covers_mcp_tools_and_they_keep_their_gate(world):
    world.configure(tools={"index": True})
    Quirky.configured(world)
    count = script('tool("quirky__count").run()')
    assert world.run(count).status == "blocked"
    offered = world.model.requests[0].tools
    assert "quirky__count" not in offered and "- quirky__count" in offered["run_script"]["description"]
    assert world.run(count, flags="--yes").tool_results[-1].text == "count 1"


def test_with_no_tools_of_the_users_the_index_changes_nothing(world):
    world.configure(tools={"index": True})
    world.run(say("hi"))
    assert "run_script" not in world.model.requests[0].tools
