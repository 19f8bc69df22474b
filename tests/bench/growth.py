#!/usr/bin/env python3
"""Measure time and stored state at one size and at ten times that. No ratio should be over 12.

    growth.py [PATH_OF_RHAGENT]

Time is what rhagent computes. By the clock, the scripted model's reading of an ever longer history would count too.
"""

from __future__ import annotations

import json
import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import REPOSITORY, World, plan, say, shell


def batch(world: World, size: int) -> list[str]:
    """Rows in workspaces, with the results in the project."""
    rows = world.write("../rows.txt", "".join(f"row {number}\n" for number in range(size)))
    return ["batch", str(rows), "--workspace", "--out", "results.jsonl"]


def journal(world: World, size: int) -> list[str]:
    """Runs under a journal."""
    code = f'for at in 0..{size} {{ agent("explore").run(`${{at}} ` + {json.dumps(plan(say("done")))}); }}'
    return ["script", "run", "--journal", "../journal", str(world.write("../flow.rhai", code))]


def store(world: World, size: int) -> list[str]:
    """One key of a store for each row, all of one length."""
    return ["script", "eval", f"for at in 100000..{100000 + size} {{ project_state.set(`row ${{at}}`, at); }}"]


def turns(world: World, size: int) -> list[str]:
    """Turns that each change a file and add to a list in the conversation's store."""
    world.extension("list", 'fn on_start(run) { conversation_state.update("all", |all| (all ?? []) + [run.task]); }')
    task = json.dumps(plan(shell("echo $RANDOM >a"), say("done")))
    code = f'let chat = agent("main").chat(#{{ save: true }}); for at in 0..{size} {{ chat.send({task}).wait(); }}'
    return ["--yes", "script", "eval", code]


def computed() -> float:
    """The processor seconds of the children that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(binary: Path, work: Callable[[World, int], list[str]], size: int) -> tuple[float, int]:
    """The seconds that it takes, and the bytes that it leaves outside the project."""
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), binary)
        world.write("a", "a")
        arguments = work(world, size)
        began = computed()
        _, errors = (process := world.spawn(*arguments, program=binary).process).communicate()
        seconds = computed() - began
        assert process.returncode == 0, errors
        files = [*(world.user / ".local").rglob("*"), *world.root.glob("journal")]
        stored = sum(file.stat().st_size for file in files if file.is_file())
        world.close()
    return seconds, stored


def main() -> None:
    """Print a line for each kind of work."""
    binary = Path(sys.argv[1] if sys.argv[1:] else REPOSITORY / "target/release/rhagent").absolute()
    for work, size in [(batch, 60), (journal, 200), (store, 600), (turns, 20)]:
        (seconds, stored), (more_seconds, more_stored) = (measure(binary, work, it) for it in (size, 10 * size))
        print(
            f"{work.__name__} of {size} and {10 * size}: {seconds:.2f} s, {more_seconds / seconds:.1f} times; "
            f"{stored} bytes, {more_stored / max(stored, 1):.1f} times"
        )


if __name__ == "__main__":
    main()
