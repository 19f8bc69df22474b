"""Finds the code blocks of a page of the manual, so that tests can run them."""

from __future__ import annotations

import re
from pathlib import Path

from harness.world import REPOSITORY, Result, World


def blocks(page: str, language: str) -> list[str]:
    """The fenced blocks of one language, in order."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (REPOSITORY / page).read_text())


def save_named_blocks(world: World, page: str) -> None:
    """Write each block that follows a line ending in "`NAME`:" as the project's file of that name."""
    for name, text in re.findall(r"(?ms)`([\w/-]+\.\w+)`:\n\n```\w+\n(.*?)^```$", (REPOSITORY / page).read_text()):
        world.write(name, text).chmod(0o755)


def bash(world: World, script: str) -> Result:
    """Run shell lines in the project, with `rhagent` on the path, stopping at the first that fails."""
    link = world.root / "bin/rhagent"
    if not link.exists():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(world.binary)
        world.env["PATH"] = f"{link.parent}:{world.env['PATH']}"
    return world.spawn("-e", "-o", "pipefail", "-c", script, program=Path("/bin/bash")).finish()
