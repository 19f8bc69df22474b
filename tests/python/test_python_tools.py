"""Python plugin files, through the real engine. tests/sdk covers the SDK alone."""

import json
import os
import shutil
import sys
from textwrap import dedent

import pytest

from harness import REPOSITORY, call, is_running, plan, say, together, wait_until

IMPORTS = """\
import asyncio, os, sys, threading, time
from pathlib import Path
from rhagent.extension import ask, log, select, state
from rhagent.toolkit import make_cli_tool
"""


def plugin(world, code, declared="make_cli_tool(t, gate=None)", file="t.py"):
    """Write a plugin with `code`, beside a sound tool called `fine`."""
    fine = 'def fine():\n    "Works."\n    return "fine"\n'
    text = f"{IMPORTS}{dedent(code)}\n{fine}TOOLS = [{declared}, make_cli_tool(fine, gate=None)]\n"
    world.home_file(f"tools/{file}", text)


def tool(world, body, parameters="", **how):
    plugin(world, f'def t({parameters}):\n    "Does it."\n    {body}\n', **how)


def test_the_example_works_as_its_guide_says(world):
    world.home_file("tools/words.py", (REPOSITORY / "examples/tools/word_counts.py").read_text())
    assert "How many words to list" in world.cli("doc", "common_words").stdout
    counted = world.cli("tools", "call", "common_words", '{"text": "to be or not to be", "limit": 2}').stdout
    assert json.loads(counted) == [{"word": "to", "count": 2}, {"word": "be", "count": 2}]
    world.write("play.txt", "be")
    assert world.run(call("common_words_in_file", path="play.txt")).status == "blocked"
    assert json.loads(world.call("common_words_in_file", path="play.txt").text) == [{"word": "be", "count": 1}]


def test_hints_make_the_schema_and_json_becomes_what_they_name(world):
    code = """
        import dataclasses, enum
        class Size(enum.Enum):
            BIG = "big"
        @dataclasses.dataclass
        class Box:
            size: Size
            path: Path
        def t(boxes: list[Box], *, note: str | None = None):
            "Packs."
            return {"name": boxes[0].size.name, "suffix": boxes[0].path.suffix}
    """
    plugin(world, code)
    step = call("t", boxes=[{"size": "big", "path": "a.txt"}])
    top, inner, _ = world.run(step, call("run_agent", agent="general", task=plan(step))).tool_results
    assert json.loads(top.text) == json.loads(inner.text) == {"name": "BIG", "suffix": ".txt"}
    schema = world.model.requests[0].tools["t"]["parameters"]
    assert schema["required"] == ["boxes"]
    assert schema["properties"]["boxes"]["items"]["properties"]["size"]["enum"] == ["big"]


def test_a_script_gets_real_values(world):
    tool(world, 'return {"rows": [1, 2.5, None]}')
    assert world.cli("script", "eval", 'let rows = tool("t").run().rows; rows[0] + rows[1]').stdout == "3.5\n"


def test_a_mistyped_gate_is_a_load_error_for_that_tool(world):
    tool(world, "return 1", declared='make_cli_tool(t, gate="aprove")')
    result = world.run(call("t"), call("fine"), flags="--yes")
    assert [it.is_error for it in result.tool_results] == [True, False]
    assert "aprove" in result.stderr and "t.py:" in result.stderr


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("""print('{"id": 1}'); os.write(1, b"raw\\xff\\n"); return 'printed'""", "printed"),
        ("sys.stderr.write('x' * 5_000_000); return 'flooded'", "flooded"),
        ("return input()", "ERROR: EOFError"),
        ("sys.exit(3)", "ERROR: SystemExit"),
        ("os._exit(3)", "ERROR: WorkerError"),
        ("os.kill(os.getpid(), 9)", "ERROR: WorkerError"),
        ("while True: pass", "ERROR: TimeoutError"),
        ("os.chdir('/'); return 'moved'", "moved"),
        ("return 'x' * 20_000_000", "ERROR"),
        ("raise KeyError('k')", "ERROR: KeyError: 'k'"),
    ],
)
def test_whatever_a_tool_does_the_next_call_works(world, body, outcome):
    tool(world, body)
    world.cli("tools", "list")
    world.configure(limits={"call_seconds": 4})
    result = world.run(call("t"), call("fine"))
    first, second = result.tool_results
    assert first.text.startswith(outcome) and second.text == "fine" and result.stderr == ""


@pytest.mark.parametrize("code", ["def (", "import missing", "raise SystemExit", "import os; os._exit(1)", "TOOLS = 1"])
def test_a_broken_file_is_reported_and_the_rest_load(world, code):
    world.home_file("tools/a.py", code)
    tool(world, "return 1")
    result = world.run(call("fine"))
    assert "a.py" in result.stderr and result.tool_results[0].text == "fine"


@pytest.mark.parametrize("name", ["args", "kwargs", "self", "type"])
def test_a_parameter_may_have_any_name(world, name):
    tool(world, f"return {name}", f"{name}: str")
    assert world.call("t", **{name: "given"}).text == "given"


def test_a_default_value_never_leaves_python(world):
    tool(world, "return len(token)", 'token: str = "hunter2"')
    assert world.call("t").text == "7"
    shown = [world.cli(*command.split()).stdout for command in ["doc t", "doc t --json", "tools list --json"]]
    assert "token=..." in shown[0].replace(" ", "").replace(":str", "")
    kept = [file.read_bytes() for file in world.user.rglob("*") if file.is_file() and file.name != "t.py"]
    assert b"hunter2" not in b"".join([world.model.requests[0].raw, *map(str.encode, shown), *kept])


@pytest.mark.parametrize(
    "code",
    [
        'both = threading.Barrier(2)\ndef t():\n    "Meets."\n    both.wait(20)\n    return "met"',
        'arrived = []\nasync def t():\n    "Meets."\n    arrived.append(1)\n'
        '    while len(arrived) < 2: await asyncio.sleep(0.01)\n    return "met"',
    ],
    ids=["sync", "async"],
)
def test_calls_overlap(world, code):
    plugin(world, code, 'make_cli_tool(t, gate=None, tag="observation")')
    assert [it.text for it in world.run(together(call("t"), call("t"))).tool_results] == ["met", "met"]


def test_cap_and_name_are_honoured(world):
    tool(world, "return 'line\\n' * 100", declared="make_cli_tool(t, cap=10, name='lines')")
    assert len(world.call("lines").text.splitlines()) <= 10


def test_a_name_clash_with_a_rhai_tool_is_reported(world):
    tool(world, "return 1")
    world.home_file("tools/t.rhai", "/// T.\nfn t() { 1 }")
    assert "`t` is already taken" in world.run(say("hi")).stderr


def test_a_helper_can_be_imported_and_editing_it_refreshes_the_contract(world):
    plugin(world, "from _shared import t")
    for description in ["Before.", "After."]:
        world.home_file("tools/_shared.py", f'def t():\n    "{description}"\nTOOLS = 1\n')
        result = world.cli("doc", "t")
        assert description in result.stdout and result.stderr == ""


def test_state_lasts_between_runs_and_refuses_a_set(world):
    tool(world, "state['n'] = {1} if bad else state.get('n', 0) + 1; return state['n']", "bad: bool = False")
    assert world.call("t").text == "1"
    assert world.call("t", bad=True).is_error
    assert world.call("t").text == "2"


def test_headless_a_question_is_undeliverable_whatever_was_primed_and_a_log_goes_to_the_user(world):
    world.env["RHAGENT_OUTSIDE_ANSWERS"] = '{"to": "live"}'
    tool(world, "log('info', 'asking'); return ask('Deploy', [select('to', ['live'])]).reason")
    result = world.run(call("t"), flags="--yes")
    assert result.tool_results[0].text == "undeliverable" and result.of("notice")[0]["text"] == "asking"


def test_outside_a_primed_answer_that_is_no_option_is_an_error(world):
    world.env["VIS_OUTSIDE_ANSWERS"] = '{"to": "moon"}'
    code = "from blockether.vis.extension import ask, select; ask('Deploy', [select('to', ['live'])])"
    result = world.cli("python", "-c", code)
    assert result.code == 1 and "Refused" in result.stderr


def test_a_visvoai_plugin_runs_unchanged(world):
    code = 'from visvoai.cli.toolkit import make_cli_tool\ndef t(a: int):\n    "T."\n    return a\n'
    world.home_file("tools/t.py", code + "TOOLS = [make_cli_tool(t, gate=None)]")
    assert world.run(call("t", a=4)).tool_results[0].text == "4"


@pytest.mark.parametrize("python_path", [None, ".", ":", "{}"])
def test_the_project_is_never_on_the_import_path(world, python_path):
    for module in ["json", "sitecustomize", "theirs", "rhagent"]:
        world.write(f"{module}.py", "open('imported', 'w')")
    if python_path:
        world.env["PYTHONPATH"] = python_path.format(world.project)
    tool(world, "import theirs")
    assert "ModuleNotFoundError" in world.call("t").text and not world.exists("imported")


def test_a_run_that_calls_no_python_tool_starts_no_python(world):
    starts = world.root / "starts"
    world.home_file("python", f'#!/bin/sh\necho >> "{starts}"\nexec "{sys.executable}" "$@"\n').chmod(0o755)
    world.configure(python={"interpreter": "./python"})
    tool(world, "return 1")
    counts = []
    for steps in [[], [], [call("t"), call("fine")]]:
        world.run(*steps)
        counts.append(len(starts.read_text()))
    assert counts == [1, 1, 2] and all("t" in request.tools for request in world.model.requests)


def test_loading_writes_nothing_into_the_home(world):
    world.home_file("tools/_shared.py", "")
    tool(world, "import _shared")
    assert not world.call("t").is_error
    assert sorted(os.listdir(world.home / "tools")) == ["_shared.py", "t.py"]


def test_with_no_python_everything_else_works(world):
    (world.root / "bin").mkdir()
    (world.root / "bin/bash").symlink_to(shutil.which("bash"))
    world.env["PATH"] = str(world.root / "bin")
    tool(world, "return 1")
    result = world.run(call("run_shell", command="echo ok"))
    assert result.tool_results[0].text == "ok\n" and "Python 3.10" in result.stderr


def test_ctrl_c_ends_a_call_and_its_worker(world):
    tool(world, "Path('draft').write_text(str(os.getpid())); os.rename('draft', 'pid'); time.sleep(300)")
    running = world.start(call("t"))
    wait_until(lambda: world.exists("pid"))
    result = running.interrupt()
    assert result.code == 130 and result.tool_results[0].is_error
    wait_until(lambda: not is_running(int(world.read("pid"))))
