#!/usr/bin/env python3
"""Measure a real install and a real build in the sandbox, beside the same unconfined. No ratio should be over 1.2.

    sandbox.py [PATH_OF_RHAGENT]

Each is one whole run, with its snapshots. The three ways take turns, and figures are medians.
"""

from __future__ import annotations

import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import REPOSITORY, World, plan, shell
from harness.users import without_namespaces

RUNS = 5
JOBS = {
    "a virtualenv, with pip installed in it": f"{shlex.quote(sys.executable)} -m venv .venv",
    "a build of 100 C files": "mkdir build && cd build && cc -O2 -c ../src/*.c && cc -shared -o all.so *.o",
}
WAYS = {
    "unconfined": ([], "--yes"),
    "with namespaces": ([], "--mode=sandbox"),
    "without": (without_namespaces(), "--mode=sandbox"),
}


def seconds_of(world: World, command: str, before: list[str], flag: str) -> float:
    """Time one run that does `command` from nothing."""
    for made in (".venv", "build"):
        shutil.rmtree(world.project / made, ignore_errors=True)
    argv = [*before, str(world.binary), "run", flag, plan(shell(f"({command}) && mv started ended"))]
    world.write("started", "")
    began = time.monotonic()
    subprocess.run(argv, cwd=world.project, env=world.env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    seconds = time.monotonic() - began
    if world.exists("started"):
        sys.exit(f"error: `{command}` failed with {flag}")
    return seconds


def main() -> None:
    """Print a line for each job."""
    binary = Path(sys.argv[1] if sys.argv[1:] else REPOSITORY / "target/release/rhagent").absolute()
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), binary)
        world.write(".gitignore", ".venv\nbuild\n")
        for number in range(100):
            world.write(f"src/{number}.c", f'#include <stdio.h>\nint say_{number}(void) {{ return puts("hi"); }}\n')
        for job, command in JOBS.items():
            rounds = [[seconds_of(world, command, *way) for way in WAYS.values()] for _ in range(RUNS)]
            free, *confined = map(median, zip(*rounds, strict=True))
            ratios = [f"{way} {it / free:.2f} times" for way, it in zip(list(WAYS)[1:], confined, strict=True)]
            print(f"{job}: unconfined {free:.2f} s, {', '.join(ratios)}")
        world.close()


if __name__ == "__main__":
    main()
