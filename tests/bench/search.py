#!/usr/bin/env python3
"""Measure a search of a large tree.

    search.py [PATH_OF_RHAGENT]

The search is compared with ripgrep, which must be on PATH. Figures are medians.
"""

from __future__ import annotations

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import REPOSITORY, World

FILES = 50_000
RUNS = 9


def run(world: World, *command: str) -> tuple[float, str]:
    """The milliseconds that a command takes, and what it prints."""
    began = time.monotonic()
    ran = subprocess.run(
        command, cwd=world.project, env=world.env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )
    return (time.monotonic() - began) * 1e3, ran.stdout


def large_tree(world: World) -> None:
    """Search source-like files for a few matches, each program in turn, from start to exit."""
    chance = random.Random(1)
    words = [f"{stem}_{n}" for stem in ("value", "parse", "result", "index") for n in range(50)]
    lines = [" ".join(chance.choices(words, k=6)) + "\n" for _ in range(2000)]
    for n in range(FILES):
        needle = f"fn needle_{n}() {{}}\n" if n % 1000 == 0 else ""
        world.write(f"tree/{n // 2500}/{n // 50}/{n}.rs", "".join(chance.choices(lines, k=60)) + needle)
    pattern = r"fn needle_\d+"
    commands = {
        "rhagent": (str(world.binary), "tools", "call", "search", json.dumps({"pattern": pattern, "path": "tree"})),
        "ripgrep": ("rg", "--line-number", "--heading", pattern, "tree"),
    }
    rounds = [{name: run(world, *command) for name, command in commands.items()} for _ in range(RUNS)]
    if len({frozenset(filter(None, printed.splitlines())) for _, printed in rounds[0].values()}) != 1:
        sys.exit("error: the two searches found different lines")
    ours, theirs = (median(one[name][0] for one in rounds) for name in commands)
    print(f"search in {FILES:,} files: {ours:.0f} ms, ripgrep {theirs:.0f} ms, {ours / theirs:.2f} times")


def main() -> None:
    """Measure in a throw-away world."""
    binary = Path(sys.argv[1] if sys.argv[1:] else REPOSITORY / "target/release/rhagent").absolute()
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), binary)
        large_tree(world)
        world.close()


if __name__ == "__main__":
    main()
