"""The debug wheel that `tests/build-wheel` makes, for tests of the Python package."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from harness.world import REPOSITORY, Running, World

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
