import json
import os
import re
import subprocess
import sys

from sdk_support import ROOT, SDK, write

from rhagent.extension import outside
from rhagent.toolkit import make_cli_tool

GUIDE = (ROOT / "docs/python-tools.md").read_text()
GREETER = ROOT / "examples/extensions/greeter"


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def test_the_guide_quotes_the_examples_exactly():
    quotes = dict(re.findall(r"\]\(\.\./(examples/\S+)\):\n\n```\w+\n(.*?)^```$", GUIDE, re.DOTALL | re.MULTILINE))
    assert len(quotes) == 1
    assert quotes == {path: (ROOT / path).read_text() for path in quotes}


def test_the_guides_plugin_runs(module):
    assert module(blocks(GUIDE, "python")[0]).TOOLS[0].invoke({"text": "to be"}) == "2"


def test_the_guides_question_runs(module, tmp_path, monkeypatch):
    write(tmp_path / "deploy", '#!/bin/sh\nread token; echo "$1 with $token"\n').chmod(0o755)
    monkeypatch.chdir(tmp_path)
    outside.answer_with({"target": "live", "token": "t"})
    assert module(blocks(GUIDE, "python")[-1]).deploy() == "live with t\n"


def test_the_contract_page_shows_a_real_contract(module):
    page = (ROOT / "docs/contract.md").read_text()
    code = module("from typing import Annotated\n" + blocks(page, "python")[0])
    assert make_cli_tool(code.repeat).contract == json.loads(blocks(page, "json")[0])


def test_the_example_plugin_runs_in_the_worker(worker):
    source = {"kind": "plugin", "path": str(ROOT / "examples/tools/word_counts.py")}
    write(worker.project / "play.txt", "To be or not to be, to sleep")
    assert worker.describe(source)["problems"] == []
    assert worker.call(source, "common_words_in_file", path="play.txt", limit=1) == [{"word": "to", "count": 3}]


def test_the_example_extension_runs_in_the_worker(worker):
    source = {"kind": "extension", "path": str(GREETER), "source_paths": [str(GREETER / "src")], "site": None}
    assert worker.describe(source)["problems"] == []
    assert worker.call(source, "greet.hello", name="Ada") == {"text": "Hello, Ada!", "language": "en"}
    assert worker.call(source, "greet.remember", name="Ada") == ["Ada"]


def test_the_example_extension_passes_its_own_tests():
    env = os.environ | {"PYTHONPATH": str(SDK)}
    command = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=GREETER, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
