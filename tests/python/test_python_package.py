"""The Python package in a program of its own: its imports, its types, a fork and the example."""

import re
import subprocess
import sys

from harness import REPOSITORY, call, plan, say
from harness.wheel import start_python


def test_an_engine_refuses_to_cross_a_fork(world):
    code = """import os, rhagent
engine = rhagent.Engine(home="~/.rhagent")
if os.fork() == 0:
    engine.run("hello")
os.wait()
print(engine.run("hello").text)"""
    result = start_python(world, "-c", code).finish()
    assert "made before a fork" in result.stderr
    assert result.stdout == "done\n"


def test_the_tool_sdk_imports_without_the_engine(world):
    code = "import sys, rhagent.toolkit, rhagent.extension; print({'rhagent._native', 'asyncio'} & set(sys.modules))"
    assert start_python(world, "-c", code).finish().stdout == "set()\n"
    world.env["PYTHONPATH"] = str(REPOSITORY / "stdlib/python")
    bare = subprocess.run([sys.executable, "-c", f"{code}; rhagent.Engine"], env=world.env, capture_output=True)
    assert bare.stdout == b"set()\n"
    assert b"needs the wheel" in bare.stderr


def test_a_type_checker_knows_the_type_of_an_answer(world):
    code = "import rhagent\nclass A: ...\nreveal_type(rhagent.Engine().run('', schema=A).data)\n"
    world.write("use.py", code + "rhagent.Engine().run('', agnet='x')\n")
    report = start_python(world, "-m", "mypy", "--strict", "use.py").finish().stdout
    assert set(re.findall(r"^use.py:(\d): error", report, re.MULTILINE)) == {"4"}
    assert 'Revealed type is "use.A"' in report


def test_the_example_runs(world):
    prompt = plan(call("lookup", order=7), say('{"summary": "on its way", "urgent": false}'))
    result = start_python(world, str(REPOSITORY / "examples/embedding/triage.py"), prompt).finish()
    assert result.stdout == "lookup: shipped on Monday\nFinding(summary='on its way', urgent=False)\n"
