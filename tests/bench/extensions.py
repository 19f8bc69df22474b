#!/usr/bin/env python3
"""Measure what extensions add to the start and to a step.

    extensions.py [PATH_OF_RHAGENT]

The start is from spawn to the first model request, and a step from a reply to the next request, with one file read in
between. The set-ups take turns, and figures are medians. The exit code is 1 on a miss.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import REPOSITORY, World, plan, read

ROUNDS = 21
STEPS = [read(f"small{n}.txt") for n in range(20)]
FILL_HISTORY = [read(f"large{n}.txt") for n in range(10)]
# A hook for each point that every step passes. Each looks at its argument and finds nothing to do.
HOOKS = [
    'fn on_step(step) { if step.number > 1000 { stop("too many") } }',
    'fn on_call(request) { if request.tool == "web_fetch" { deny("offline") } }',
    'fn on_tool(request) { if request.path == "LICENSE" { confirm() } }',
    'fn on_result(request, output) { if request.is_error { output + " Try again." } }',
]


def lay_out(root: Path, program: Path, extensions: int) -> World:
    world = World(root, program)
    world.provider(context_window=1_000_000)
    for n in range(extensions):
        world.extension(f"own{n}", HOOKS[n % len(HOOKS)])
    for n in range(len(STEPS)):
        world.write(f"small{n}.txt", "one line\n")
    for n in range(len(FILL_HISTORY)):
        world.write(
            f"large{n}.txt", "".join(f'    let value_{i} = compute("some text", {i}); // why\n' for i in range(700))
        )
    return world


def measure(world: World, has_history: bool) -> tuple[float, float]:
    """The milliseconds of the start, and of a step."""
    prompt = plan(*FILL_HISTORY * has_history, *STEPS)
    world.model.requests.clear()
    began = time.monotonic()
    subprocess.check_output(
        [world.binary, "run", prompt],
        cwd=world.project,
        env=world.env,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
    )
    timed = world.model.requests[-len(STEPS) :]
    if has_history and len(timed[0].raw) < 390_000:
        sys.exit("error: the history is too short")
    step = median(after.received - before.answered for before, after in pairwise(timed))
    return (world.model.requests[0].received - began) * 1e3, step * 1e3


def added_by(extensions: int, has_history: bool, program: Path) -> tuple[float, float]:
    """What that many extensions add to the start and to a step."""
    with tempfile.TemporaryDirectory() as folder:
        worlds = [lay_out(Path(folder) / str(count), program, count) for count in (0, extensions)]
        rounds = [[measure(world, has_history) for world in worlds] for _ in range(ROUNDS)]
        for world in worlds:
            world.close()
    start, step = (median(hooked[at] - plain[at] for plain, hooked in rounds) for at in (0, 1))
    return start, step


def main() -> None:
    program = Path(sys.argv[1] if sys.argv[1:] else REPOSITORY / "target/release/rhagent").absolute()
    if not program.is_file():
        sys.exit(f"error: {program} is missing: run `cargo build --release`")
    start, step = added_by(20, False, program)
    _, long_step = added_by(1, True, program)
    checks = [("20 extensions, the start", start, 2), ("20 extensions, a step", step, 0.2)]
    checks.append(("an on_step that ignores 400 kB of history", long_step, 0.05))
    for name, figure, most in checks:
        print(f"{name:44}{figure:+7.3f} ms  {'within' if figure <= most else 'MISSES'} {most}")
    sys.exit(any(figure > most for _, figure, most in checks))


if __name__ == "__main__":
    main()
