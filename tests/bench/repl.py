#!/usr/bin/env python3
"""Time the REPL in a pseudo-terminal (medians):

    prompt   spawn until the first prompt and its footer are drawn
    resume   the same with --continue, on a conversation of 5,000 messages
    render   Enter until the next prompt, for a Markdown answer that arrives in deltas of 16 bytes

The answer is timed at two sizes, so that a time that is not linear shows. No emulator runs, since it would be slower
than what is measured. The exit code is 1 if the first prompt takes over 30 ms, or resuming over 200 ms.
"""

from __future__ import annotations

import argparse
import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import REPOSITORY, Reply, World, plan, read, say, stream

MESSAGES, DELTA_BYTES = 5000, 16
FOOTER = b"% context"
MIXED = """## Section

A paragraph with **bold**, *emphasis*, `code` and a [link](http://example.invalid), long enough that it has to be \
wrapped at the edge of the window, as most of what a model writes does.

- an item
- another item

```rust
fn total(items: &[u32]) -> u32 {
    items.iter().sum() // with a comment
}
```

| name | count |
|---|--:|
| alpha | 1 |

"""
ANSWERS = {"mixed": MIXED, "one line": "words with **no** line end "}


class Session:
    """The binary, in a terminal that only answers the cursor query."""

    def __init__(self, world: World, *args: str) -> None:
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 100, 0, 0))
        env = world.env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        self.began = time.perf_counter()
        # A session with no controlling terminal, so that the one running the benchmark is left alone.
        self.process = subprocess.Popen(
            [world.binary, *args],
            cwd=world.project,
            env=env,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
        )
        os.close(slave)

    def until(self, *marks: bytes) -> float:
        """Read until each of `marks` has come, in order. Returns the milliseconds since `began`."""
        recent = b""
        for mark in marks:
            while mark not in recent:
                assert select.select([self.master], [], [], 120)[0], f"{mark!r} never came after {recent!r}"
                chunk = os.read(self.master, 1 << 16)
                os.write(self.master, b"\x1b[1;1R" * chunk.count(b"\x1b[6n"))
                recent = recent[-100:] + chunk
            recent = recent.partition(mark)[2]
        return (time.perf_counter() - self.began) * 1000

    def close(self) -> None:
        """End it, and let go of its conversation."""
        self.process.kill()
        self.process.wait()
        os.close(self.master)


def first_prompt(world: World, *args: str, shows: bytes = b"rhagent") -> float:
    session = Session(world, *args)
    taken = session.until(shows, FOOTER)
    session.close()
    return taken


def render(world: World, reply: Reply) -> float:
    world.model.queue(reply)
    session = Session(world)
    session.until(FOOTER)
    session.began = time.perf_counter()
    os.write(session.master, b"go\r")
    taken = session.until(b"THE-END", FOOTER)
    session.close()
    return taken


def in_deltas(sample: str, size: int) -> Reply:
    text = sample * (size // len(sample)) + "\n\nTHE-END"
    pieces = (text[at : at + DELTA_BYTES] for at in range(0, len(text), DELTA_BYTES))
    deltas = ({"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces)
    return stream(*deltas, {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}, "[DONE]")


def save_long_conversation(world: World) -> None:
    """One real turn of four messages, with a file of 40 lines read in it, repeated in its own file."""
    world.write("notes.txt", "a line of source code, of about the usual length\n" * 40)
    subprocess.run(
        [world.binary, "run", plan(read("notes.txt"), say(MIXED))],
        cwd=world.project,
        env=world.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    [file] = world.user.glob(".local/state/rhagent/conversations/*/*.jsonl")
    head, _, turn = file.read_text().partition("\n")
    turns = (turn.replace("call_", f"call{number}_") for number in range(MESSAGES // 4))
    file.write_text(f"{head}\n{''.join(turns)}")


def report(name: str, runs: int, measure: Callable[[], float]) -> float:
    taken = median(measure() for _ in range(runs))
    print(f"{name:<28}{taken:9.1f} ms", flush=True)
    return taken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, default=REPOSITORY / "target/release/rhagent")
    parser.add_argument("--runs", type=int, default=15, help="of each start; an answer is rendered a fifth as often")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), args.binary.resolve())
        prompt = report("prompt", args.runs, partial(first_prompt, world))
        save_long_conversation(world)
        resumed = partial(first_prompt, world, "--continue", shows=b"%d messages" % MESSAGES)
        resume = report("resume", args.runs, resumed)
        for name, sample in ANSWERS.items():
            for size in (250_000, 1_000_000):
                answer = partial(render, world, in_deltas(sample, size))
                report(f"render {size // 1000} kB, {name}", max(args.runs // 5, 1), answer)
        world.close()
    return int(prompt > 30 or resume > 200)


if __name__ == "__main__":
    sys.exit(main())
