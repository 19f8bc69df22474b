"""A pytest plugin that takes the changelog's first upgrade step for the last release's tests: `mode = "normal"`."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import pytest


def asking_by_default(start: Callable[..., None]) -> Callable[..., None]:
    """Wrap the constructor of a front end."""

    @functools.wraps(start)
    def start_in_normal(self: object, world: Any, *args: object, **options: object) -> None:
        config, toml = world.home / "config.toml", importlib.import_module("harness.world").toml
        is_the_harnesses = config.exists() and config.read_text() == toml(world._settings)
        if is_the_harnesses and "mode" not in world._settings.get("permissions", {}):
            world.configure(permissions={"mode": "normal"})
        start(self, world, *args, **options)

    return start_in_normal


@pytest.fixture(autouse=True)
def terminals_and_editors_ask(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    """Headless runs are left as they are, since their default has not changed."""
    if "world" in request.fixturenames:
        for module, name in [("harness.terminal", "Terminal"), ("harness.editor", "Editor")]:
            front_end = getattr(importlib.import_module(module), name)
            monkeypatch.setattr(front_end, "__init__", asking_by_default(front_end.__init__))
