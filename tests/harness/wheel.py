"""The debug wheel that `tests/build-wheel` makes, for tests of the Python package."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.world import REPOSITORY, Running, World, put

TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or REPOSITORY / "target").absolute()
WHEEL_FOLDER = TARGET / "wheel"
SITE = WHEEL_FOLDER / "site"


def require_wheel() -> None:
    """Fail unless the wheel has been built."""
    assert SITE.is_dir(), f"{SITE} is missing: run tests/build-wheel"


def start_python(world: World, *args: str) -> Running:
    """Start `python ARGS` in the project, with the wheel installed."""
    require_wheel()
    world.env["PYTHONPATH"] = str(SITE)
    return world.spawn(*args, program=Path(sys.executable))


@contextmanager
def keep_ray_local(world: World) -> Iterator[None]:
    """Make a Ray that the world starts a new one, which stays on loopback and reports to nobody."""
    # Without this file Ray asks cloud metadata services where it runs, even with usage statistics off.
    put(world.user / "ray_bootstrap_config.yaml", "provider: {type: local}\n")
    # The paths of its sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        world.env |= {
            "RAY_ADDRESS": "local",
            "RAY_TMPDIR": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite the name, it means loopback on every system
            "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
        }
        yield
