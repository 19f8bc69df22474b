#!/usr/bin/env python3
"""Measure `rhagent batch` against a scripted model, with a prompt and again through `--script`.

    wide   1,000 rows at --jobs 1000, each of 4 file reads and an answer, at 2 s a turn.
           It is also run `hooked`, with an extension whose `on_stop` runs a command.
           It should take at most 1.3 times the ideal 10 s, and 250 MB.
    long   10,000 rows (the median of three runs) and 100,000 rows of one turn, which is answered at once.
           The second should take at most 11 times as long as the first, and 30 MB more.

rhagent starts from the usual soft limit of 1,024 open files. Memory is its peak resident size. The model sends
ready-made bytes and parses no JSON. `cpu` and `model cpu` are the seconds that each side computes: if `long` takes much
more than those, the machine was busy. The exit code is 1 on a miss.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import cast

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import REPOSITORY, Turn, events_of, stream
from harness.world import put

MARK = "mark-42"
TASKS = {"prompt": ["--prompt", "Look at item $id"], "script": ["--script", "task.rhai"]}
TASKS["hooked"] = [*TASKS["prompt"], "--extension", "check.rhai"]
CHECK = 'fn on_stop(run) { if exec(["sh", "-c", "echo >> checked"]).code != 0 { "Go on." } }'


def encoded(turn: Turn) -> bytes:
    return stream(*events_of("openai-chat", turn)).encode()


ANSWER = encoded(Turn("finished"))
READS = [encoded(Turn(calls=[("read_file", {"path": f"notes{n}.txt"})], tag=str(n))) for n in range(4)]


@dataclass(frozen=True)
class Load:
    """The work of one batch."""

    rows: int
    jobs: int
    reads: int = 0
    turn_seconds: float = 0


class Connection(asyncio.Protocol):
    """Asks for the next file until a request holds them all. So an answer proves that every read worked."""

    def __init__(self, load: Load) -> None:
        self.load, self.received = load, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: *(\d+)", head)
        if not length or not body or len(body) < int(length[1]):
            return
        self.received, done = b"", body.count(MARK.encode())
        reply = READS[done] if done < self.load.reads else ANSWER
        if self.load.turn_seconds:
            asyncio.get_running_loop().call_later(self.load.turn_seconds, self.transport.write, reply)
        else:
            self.transport.write(reply)


def lay_out(root: Path, load: Load, port: int) -> None:
    provider = f'[providers.bench]\napi = "openai-chat"\nbase_url = "http://127.0.0.1:{port}/v1"\n'
    put(root / ".rhagent/config.toml", f'model = "bench:scripted"\n{provider}')
    put(root / "project/task.rhai", 'fn main(row) { agent("main").run(`Look at item ${row.id}`) }')
    put(root / "project/check.rhai", CHECK)
    for n in range(load.reads):
        put(
            root / f"project/notes{n}.txt",
            "".join(f"line {i} of note {n}, in a few words\n" for i in range(100)) + MARK,
        )
    with (root / "project/rows.jsonl").open("w") as rows:
        rows.writelines(f'{{"id": {n}}}\n' for n in range(load.rows))


def watch_memory(process: subprocess.Popen[bytes], peaks: list[float]) -> None:
    """Polls the high-water mark. The one from `wait4` would include this program's own, from before the `exec`."""
    while process.returncode is None:
        try:
            status = Path(f"/proc/{process.pid}/status").read_text()
        except OSError:
            return
        peaks += [int(size) * 1024 / 1e6 for size in re.findall(r"VmHWM:\s*(\d+)", status)]
        time.sleep(0.05)


async def measure(program: Path, task: str, load: Load) -> tuple[float, float]:
    """Run one batch, check every result, and give its seconds and megabytes."""
    server = await asyncio.get_running_loop().create_server(lambda: Connection(load), "127.0.0.1", 0, backlog=4096)
    with tempfile.TemporaryDirectory() as folder:
        root, peaks = Path(folder), [0.0]
        lay_out(root, load, server.sockets[0].getsockname()[1])
        batch = [str(program), "batch", "rows.jsonl", "--out", "out.jsonl", "--jobs", str(load.jobs), *TASKS[task]]
        began, before = time.monotonic(), os.times()
        with subprocess.Popen(
            ["sh", "-c", 'ulimit -S -n 1024 && exec "$@"', "sh", *batch],
            cwd=root / "project",
            env={"HOME": str(root), "PATH": os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as process:
            threading.Thread(target=watch_memory, args=(process, peaks)).start()
            _, said = await asyncio.to_thread(process.communicate)
        seconds, after = time.monotonic() - began, os.times()
        server.close()
        if process.returncode:
            sys.exit(f"error: the batch failed:\n{said.decode()}")
        with (root / "project/out.jsonl").open() as lines:
            finished = sorted(it["id"] for it in map(json.loads, lines) if it["text"] == "finished")
        if finished != list(range(load.rows)):
            sys.exit(f"error: {len(finished)} results for {load.rows} rows")
        if task == "hooked" and (root / "project/checked").stat().st_size != load.rows:
            sys.exit("error: the hook did not run once for each row")
    model_cpu, cpu = sum(after[:2]) - sum(before[:2]), sum(after[2:4]) - sum(before[2:4])
    print(f"{task:8}{load.rows:9}{load.jobs:7}{seconds:10.2f}{max(peaks):8.1f}{cpu:8.2f}{model_cpu:12.2f}", flush=True)
    return seconds, max(peaks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", nargs="?", type=Path, default=REPOSITORY / "target/release/rhagent")
    parser.add_argument("--only", choices=["wide", "long"])
    options = parser.parse_args()
    if not options.program.is_file():
        parser.error(f"{options.program} is missing: run `cargo build --release`")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def run(task: str, load: Load) -> tuple[float, float]:
        return asyncio.run(measure(options.program.absolute(), task, load))

    print(f"{'task':8}{'rows':>9}{'jobs':>7}{'seconds':>10}{'MB':>8}{'cpu':>8}{'model cpu':>12}")
    checks: list[tuple[str, float, float]] = []
    for task in TASKS:
        if options.only != "long":
            seconds, memory = run(task, Load(1000, 1000, reads=4, turn_seconds=2))
            checks += [(f"wide, {task}: times the ideal", seconds / 10, 1.3), (f"wide, {task}: MB", memory, 250)]
        if options.only != "wide" and task != "hooked":
            before, many, *after = (run(task, Load(rows, 64)) for rows in (10_000, 100_000, 10_000, 10_000))
            few = sorted([before, *after])[1]
            checks.append((f"long, {task}: times as long", many[0] / few[0], 11))
            checks.append((f"long, {task}: MB more", many[1] - few[1], 30))
    print()
    for name, figure, most in checks:
        print(f"{name:32}{figure:8.2f}  {'within' if figure <= most else 'MISSES'} {most}")
    sys.exit(any(figure > most for _, figure, most in checks))


if __name__ == "__main__":
    main()
