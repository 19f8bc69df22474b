#!/usr/bin/env python3
"""Measure a step with 400 kB of history in each protocol, beside a client that only sends ready-made bytes.

    history.py [PATH_OF_RHAGENT]

A step lasts from a reply to the arrival of the next request, so rhagent's includes a tool call and saving the turn.
The two take turns, and figures are medians.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import APIS, REPOSITORY, Request, World, plan, read

ROUNDS = 7
LARGE_READS, STEPS = 9, 40
RESEND = f"""
import http.client, sys
connection, body = http.client.HTTPConnection(sys.argv[1]), open(sys.argv[3], "rb").read()
for _ in range({STEPS}):
    connection.request("POST", sys.argv[2], body)
    connection.getresponse().read()
"""


def requests_of(world: World, *command: str) -> list[Request]:
    """The requests that a command makes."""
    world.model.requests = []
    subprocess.run(command, cwd=world.project, env=world.env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return world.model.requests


def step_ms(requests: list[Request]) -> float:
    """The time from reply sent to next request received."""
    return median(after.received - before.answered for before, after in pairwise(requests)) * 1e3


def one_round(world: World) -> tuple[int, float, float]:
    """The size of a request, rhagent's step, and the step of sending that request again and again."""
    prompt = plan(*(read(f"large{n}.txt") for n in range(LARGE_READS)), *(read(f"small{n}.txt") for n in range(STEPS)))
    ours = requests_of(world, str(world.binary), "run", prompt)[LARGE_READS + 1 :]
    middle = ours[len(ours) // 2]
    body = world.write("body.json", middle.raw)
    ready_made = requests_of(world, sys.executable, "-c", RESEND, middle.headers["host"], middle.path, str(body))
    return len(middle.raw), step_ms(ours), step_ms(ready_made)


def main() -> None:
    """Measure each protocol in a throw-away world."""
    binary = Path(sys.argv[1] if sys.argv[1:] else REPOSITORY / "target/release/rhagent").absolute()
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), binary)
        large = "".join(f'    let value_{n} = compute("some text", {n}); // why\n' for n in range(700))
        for n in range(STEPS):
            world.write(f"large{n}.txt", large)
            world.write(f"small{n}.txt", "one line\n")
        for api in APIS:
            world.provider(api=api, context_window=1_000_000)
            sizes, ours, ready_made = zip(*(one_round(world) for _ in range(ROUNDS)), strict=True)
            ratio = median(step / least for step, least in zip(ours, ready_made, strict=True))
            times = f"{median(ours):.2f} ms, ready-made bytes {median(ready_made):.2f} ms, {ratio:.2f} times"
            print(f"{api:17}{sizes[0] / 1e3:.0f} kB: {times}")
        world.close()


if __name__ == "__main__":
    main()
