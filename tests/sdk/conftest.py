"""Fixtures for the Python SDK, whose tests need no binary."""

import importlib.util
import itertools
import os
import sys

import pytest
from sdk_support import SDK, Worker, write

from rhagent.extension import outside

MODULE_NUMBERS = itertools.count()


@pytest.fixture(autouse=True)
def clean_outside(tmp_path, monkeypatch):
    for name in [name for name in os.environ if "_OUTSIDE_" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    yield
    outside.answer_with({})


@pytest.fixture
def worker(tmp_path):
    worker = Worker(tmp_path)
    yield worker
    worker.close()


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Import a snippet from a file of its own."""
    monkeypatch.syspath_prepend(SDK / "compat")

    def load(text):
        name = f"snippet_{next(MODULE_NUMBERS)}"
        spec = importlib.util.spec_from_file_location(name, write(tmp_path / f"{name}.py", text))
        loaded = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, loaded)
        spec.loader.exec_module(loaded)
        return loaded

    return load
