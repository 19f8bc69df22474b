"""What a test needs of the machine.

A test that cannot run is skipped with the reason. In CI it fails, so that a green run means that it ran.
"""

from __future__ import annotations

import os
import sys
from typing import NoReturn

import pytest

from harness.users import has_namespaces


def cannot_run(reason: str) -> NoReturn:
    """Give up on the current test, for want of something that CI must have."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and in CI this test must run", pytrace=False)
    pytest.skip(reason)


def require_namespaces() -> None:
    """What the marker `namespaces` does. Only Linux has them, so other systems skip even in CI."""
    if sys.platform != "linux":
        pytest.skip("it needs Linux's namespaces")
    if not has_namespaces():
        cannot_run("this machine refuses user namespaces")
