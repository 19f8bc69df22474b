#!/usr/bin/env python3
"""Measure snapshots, workspaces and journals.

    snapshots.py [PATH_OF_RHAGENT]

The first two are compared with git, taking turns. Figures are medians.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import REPOSITORY, World, plan, read, say, shell

RUNS = 9


def run(world: World, *command: str | Path) -> tuple[float, str]:
    """The milliseconds that a command takes, and what it prints."""
    began = time.monotonic()
    ran = subprocess.run(
        command, cwd=world.project, env=world.env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )
    return (time.monotonic() - began) * 1e3, ran.stdout


def fill(world: World, files: int) -> None:
    """Commit files of 2 kB, twenty to a folder."""
    world.write(".gitignore", "target/\n*.pyc\n*.log\n.venv\n")
    for number in range(files):
        world.write(f"src/{number // 1000}/{number // 20}/{number}.rs", f"// line of file {number}\n" * 100)
    world.git("add", "--all")
    world.git("-c", "gc.auto=0", "commit", "--quiet", "--message", "All")
    os.sync()
    time.sleep(2)
    world.git("status")


def snapshots(world: World) -> None:
    """A turn's snapshots cost what that turn takes more in a large project than in an empty one."""
    turn = world.binary, "run", "--yes", plan(shell("echo $RANDOM | tee -a a b c"), say("done"))
    empty = median(run(world, *turn)[0] for _ in range(RUNS))
    fill(world, 50_000)
    first = run(world, *turn)[0]
    rounds = [(run(world, *turn)[0] - empty, run(world, "git", "status")[0]) for _ in range(RUNS)]
    ours, gits = (median(times) for times in zip(*rounds, strict=True))
    print(f"snapshots of a turn in 50,000 files: {ours:.0f} ms, git status {gits:.0f} ms, {ours / gits:.2f} times")
    print(f"the project's first snapshot: {first / 1000:.1f} s")
    steps = [shell("touch a") | {"times": count} for count in (1, 21)]
    few, many = (
        median(run(world, world.binary, "run", "--mode=sandbox", plan(it))[0] for _ in range(3)) for it in steps
    )
    print(f"a sandboxed step there: {(many - few) / 20:.0f} ms")


def workspaces(world: World) -> None:
    """Make one and run its first command, in 2,000 source files and 500 MB of ignored ones."""
    fill(world, 2_000)
    for number in range(5_000):
        world.write(f"target/{number // 100}/{number}", os.urandom(100_000))
    os.sync()
    timed = 'let began = timestamp(); let it = workspace(); it.exec(["true"]); began.elapsed * 1000.0'
    rounds = []
    for number in range(RUNS):
        ours = float(run(world, world.binary, "script", "eval", timed)[1])
        rounds.append((ours, run(world, "git", "worktree", "add", "--detach", f"../tree{number}")[0]))
        world.git("worktree", "remove", f"../tree{number}")
    ours, gits = (median(times) for times in zip(*rounds, strict=True))
    print(f"a workspace and its first command: {ours:.0f} ms, git worktree add {gits:.0f} ms, {ours / gits:.2f} times")
    many = """let all = []; for at in 0..32 { all.push(workspace()); all[-1].exec(["cat", "target/0/0"]); }
        exec(["sh", "-c", "du -sck ~/.local/state/rhagent/workspaces/*/overlay-* | tail -1"]).stdout"""
    print(f"32 at once take {run(world, world.binary, 'script', 'eval', many)[1].split()[0]} kB for the ignored files")


def journals(world: World) -> None:
    """Replay 1,000 finished runs of two steps."""
    world.write("a", "a line of the file\n" * 100)
    task = json.dumps(plan(read("a"), say("done")))
    code = f"""import "std/flow" as flow; let all = []; for at in 0..1000 {{ all.push(at); }}
        flow::parallel(all, 16, |at| agent("explore").start(`${{at}} ` + {task}));"""
    command = world.binary, "script", "run", "--journal", "../journal", world.write("../flow.rhai", code)
    run(world, *command)
    before = len(world.model.requests)
    replay = median(run(world, *command)[0] for _ in range(RUNS))
    print(f"a journal of 1,000 runs replays in {replay:.0f} ms, with {len(world.model.requests) - before} requests")


def main() -> None:
    """Measure each in a throw-away world."""
    binary = Path(sys.argv[1] if sys.argv[1:] else REPOSITORY / "target/release/rhagent").absolute()
    measures: list[Callable[[World], None]] = [snapshots, workspaces, journals]
    for measure in measures:
        with tempfile.TemporaryDirectory() as folder:
            world = World(Path(folder), binary)
            world.configure(extensions={"disabled": ["repeats"]})
            measure(world)
            world.close()


if __name__ == "__main__":
    main()
