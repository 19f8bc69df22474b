"""Measures a batch on a local Ray, for the figures in docs/ray.md. It uses the wheel that `tests/build-wheel` made.

Each row takes two turns of the scripted model, with a call to a Python tool between them.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import ECHO, World, call, plan
from harness.wheel import keep_ray_local, start_python

PROGRAM = """
import json, os, resource, sys, time, ray, rhagent.ray
from rhagent.toolkit import make_cli_tool

def gauge():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [os.getpid(), time.time(), time.process_time(), peak]

rows, actors, jobs = map(int, sys.argv[2:])
ray.init(include_dashboard=False, num_cpus=actors + 2)
engine = {"home": "~/.rhagent", "tools": [make_cli_tool(gauge, gate=None)]}
began = time.time()
stage = rhagent.ray.batch(ray.data.range(rows), prompt=sys.argv[1], engine=engine, actors=actors, jobs=jobs)
results = stage.materialize()
ended = time.time()
readings = [json.loads(row["text"]) for row in results.iter_rows() if row["status"] == "ok"]
first = min(reading[1] for reading in readings)
print(f"figure: {len(readings)} of {rows} rows ok; first tool call after {first - began:.0f} s")
print(f"figure: {rows / (ended - first):.1f} rows a second from then on")
print(f"figure: {results.size_bytes() / rows:.0f} bytes a result")
for pid in {reading[0] for reading in readings}:
    _, _, cpu, peak = zip(*(reading for reading in readings if reading[0] == pid))
    cost = 1000 * (max(cpu) - min(cpu)) / len(cpu)
    print(f"figure: an actor did {len(cpu)} rows at {cost:.1f} ms of CPU each, in {max(peak) / 1e6:.0f} MB")
"""


def main() -> int:
    """Run the batch, and print its figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="8192")
    parser.add_argument("--actors", default="2")
    parser.add_argument("--jobs", default="64")
    parser.add_argument("--turn-seconds", type=float, default=0.5)
    args = parser.parse_args()
    prompt = plan(*(step | {"delay": args.turn_seconds} for step in (call("gauge"), ECHO)))
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder))
        with keep_ray_local(world):
            process = start_python(world, "-c", PROGRAM, prompt, args.rows, args.actors, args.jobs).process
            out, err = process.communicate()
        world.close()
    figures = [line.removeprefix("figure: ") for line in out.decode().splitlines() if line.startswith("figure: ")]
    print("\n".join(figures) or err.decode())
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
