"""The fixtures that every black-box test shares."""

import signal

import pytest

from harness import APIS, World
from harness.batch import Batch
from harness.needs import require_namespaces
from harness.terminal import Terminal

# A background job starts with SIGINT ignored, and nohup ignores SIGHUP. The programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_runtest_setup(item):
    if item.get_closest_marker("namespaces"):
        require_namespaces()


@pytest.fixture
def world(tmp_path):
    """A throw-away home and project, with the scripted model behind Chat Completions."""
    world = World(tmp_path)
    yield world
    world.close()


@pytest.fixture(params=APIS)
def api(request, world):
    """Runs the test once for each protocol, with the world's provider speaking it."""
    world.provider(api=request.param)
    return request.param


@pytest.fixture
def batch(world):
    """A batch in the world's project."""
    return Batch(world)


@pytest.fixture
def repl(world):
    """Starts the REPL in a terminal: `repl(*flags, columns=100, rows=30)`."""
    started = []

    def start(*flags, **size):
        started.append(Terminal(world, *flags, **size))
        return started[-1]

    yield start
    for terminal in started:
        terminal.close()
