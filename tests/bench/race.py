#!/usr/bin/env python3
"""Time agent programs side by side on the same scripted conversations.

The model answers at once, so every figure is the program's own cost (medians):
    start   spawn to first model request
    whole   spawn to exit, for a one-turn answer
    read    reply sent to next request received, for a 100-line file read
    shell   the same for one `echo` in the shell, unconfined
    boxed   the same in the program's read-only sandbox, where it has one
    fenced  the same in its sandbox that may write to the project
    prompt  size of the first request, which the user pays for on every turn
    memory  peak resident memory of the process tree during the shell run

The race needs Linux. It runs in a network namespace of its own with an empty environment, so no contender can reach
anything but the scripted model.
"""

from __future__ import annotations

import argparse
import ctypes
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import CACHE, REPOSITORY, Json, Reply, Request, ScriptedModel, plan, read, say, shell
from harness.world import put, toml

STEPS = 8  # under every contender's default step limit
UNITS = {
    "start": "ms",
    "whole": "ms",
    "read": "ms",
    "shell": "ms",
    "boxed": "ms",
    "fenced": "ms",
    "prompt": "kB",
    "memory": "MB",
}
PEERS = CACHE / "peers/bin"

Figures = dict[str, float]
Launch = tuple[list[str], dict[str, str]]


def launch_rhagent(home: Path, url: str, box: str) -> Launch:
    config = f'model = "race:scripted"\n[providers.race]\napi = "openai-chat"\nbase_url = "{url}"\n'
    put(home / ".rhagent/config.toml", config)
    return ["run", {"open": "--yes", "boxed": "--agent=explore", "fenced": "--mode=sandbox"}[box]], {}


def launch_zerostack(home: Path, url: str, box: str) -> Launch:
    # Its search server is on the web, and offline it would wait a second for that.
    settings = {"provider": "race", "model": "scripted", "enable-exa-mcp": False}
    provider = {"provider_type": "openai", "api_style": "completions", "base_url": url, "api_key_env": "RACE_KEY"}
    put(home / ".config/zerostack/config.toml", toml(settings | {"custom_providers": {"race": provider}}))
    return ["--yolo", "-p"], {"RACE_KEY": "none"}


def launch_codex(home: Path, url: str, box: str) -> Launch:
    put(
        home / ".codex/config.toml",
        'model = "scripted"\nmodel_provider = "race"\n'
        # Offline, these would wait on the network and slow Codex unfairly.
        "[analytics]\nenabled = false\n[features]\nplugins = false\napps = false\n"
        f'[model_providers.race]\nname = "race"\nbase_url = "{url}"\nwire_api = "responses"\n',
    )
    sandbox = {"open": "danger-full-access", "boxed": "read-only", "fenced": "workspace-write"}[box]
    return ["exec", "--skip-git-repo-check", "-s", sandbox], {}


def launch_pi(home: Path, url: str, box: str) -> Launch:
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "none", "models": [{"id": "scripted"}]}
    put(home / ".pi/agent/models.json", json.dumps({"providers": {"race": provider}}))
    return ["-p", "--offline", "--model", "race/scripted"], {"PATH": f"{PEERS}{os.pathsep}{os.environ['PATH']}"}


def launch_visvoai(home: Path, url: str, box: str) -> Launch:
    env = {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": url, "OPENAI_API_BASE": url}
    return ["--model", "openai:gpt-4.1", "--yes"], env


@dataclass(frozen=True)
class Contender:
    """How to configure and start a program, and the laps that it has no tool for."""

    launch: Callable[[Path, str, str], Launch]
    lacks: tuple[str, ...] = ()


CONTENDERS = {
    "rhagent": Contender(launch_rhagent),
    "zerostack": Contender(launch_zerostack, lacks=("boxed", "fenced")),
    "codex": Contender(launch_codex, lacks=("read",)),
    "pi": Contender(launch_pi, lacks=("boxed", "fenced")),
    "visvoai": Contender(launch_visvoai, lacks=("boxed", "fenced")),
}


def leave_the_network() -> None:
    """Move this process to a new network namespace whose only device is loopback."""
    new_net, new_user, set_flags, up = 0x40000000, 0x10000000, 0x8914, 0x1
    if ctypes.CDLL(None, use_errno=True).unshare(new_net | (new_user if os.geteuid() else 0)):
        sys.exit(f"error: cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH14x", b"lo", up))


def peak_memory_mb(pid: int) -> float:
    """The sum of the peaks of a process and its descendants."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    except OSError:
        return 0.0  # it has just exited
    own = next((int(line.split()[1]) for line in status.splitlines() if line.startswith("VmHWM")), 0)
    return own / 1024 + sum(peak_memory_mb(int(child)) for child in children.split())


class WatchingModel(ScriptedModel):
    """Reads the client's memory while it waits for each reply."""

    pid = 0
    memory_mb = 0.0

    async def reply(self, request: Request) -> Reply:
        self.memory_mb = max(self.memory_mb, peak_memory_mb(self.pid))
        return await super().reply(request)


@dataclass
class Runner:
    """One program on the track."""

    name: str
    program: Path
    model: WatchingModel
    root: Path

    def lap(self, step: Json | None = None, box: str = "open") -> Figures:
        """Run one conversation that repeats `step`, and check that the program really did the work."""
        home = self.root / self.name
        home.mkdir(exist_ok=True)
        args, env = CONTENDERS[self.name].launch(home, self.model.url, box)
        steps = [step | {"times": STEPS}] if step else []
        self.model.requests.clear()
        self.model.memory_mb = 0.0
        began = time.monotonic()
        with subprocess.Popen(
            [str(self.program), *args, plan(*steps, say("finished"))],
            cwd=self.root / "project",
            env={"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"} | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            self.model.pid = process.pid
            try:
                out, err = process.communicate(timeout=120)
                ended = time.monotonic()
            finally:
                process.kill()
        asked = [request for request in self.model.requests if request.step]
        worked = sum("mark-42" in text for text in asked[-1].texts("result")) if asked else 0
        if "finished" not in out or worked != (STEPS if step else 0):
            sys.exit(f"error: {self.name} did {worked} of the steps {steps}:\n{out[-800:]}\n{err[-800:]}")
        return {
            "start": (asked[0].received - began) * 1e3,
            "whole": (ended - began) * 1e3,
            "step": median([after.received - before.answered for before, after in pairwise(asked)] or [0]) * 1e3,
            "prompt": len(asked[0].raw) / 1e3,
            "memory": self.model.memory_mb,
        }

    def round(self, skipped: list[str]) -> Figures:
        """Measure each figure once."""
        left_out = [*skipped, *CONTENDERS[self.name].lacks]
        echo = shell("echo mark-$((6*7)) {n}")
        answer, commands = self.lap(), self.lap(echo)
        figures = {key: answer[key] for key in ("start", "whole", "prompt")}
        figures |= {"shell": commands["step"], "memory": commands["memory"]}
        if "read" not in left_out:
            figures["read"] = self.lap(read("notes{n}.txt"))["step"]
        for box in ["boxed", "fenced"]:
            if box not in left_out:
                figures[box] = self.lap(echo, box)["step"]
        return figures


def race(programs: dict[str, Path], runs: int, skipped: list[str]) -> dict[str, Figures]:
    """Each program's median figures. The programs take turns, so that a busy moment does not hit only one."""
    leave_the_network()
    model = WatchingModel()
    # Not under /tmp: Codex will not set up its sandbox helper in a home there.
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder:
        root = Path(folder)
        for n in range(STEPS):
            put(root / f"project/notes{n}.txt", "".join(f"line {i} of note {n}: mark-42\n" for i in range(100)))
        subprocess.run(["git", "init", "--quiet", str(root / "project")], check=True)
        runners = [Runner(name, program, model, root) for name, program in programs.items()]
        for runner in runners:
            runner.lap()  # warms caches and first-run state
        rounds = [{runner.name: runner.round(skipped) for runner in runners} for _ in range(runs)]
    return {name: {key: median(run[name][key] for run in rounds) for key in rounds[0][name]} for name in programs}


def lead(results: dict[str, Figures]) -> Figures:
    """For each figure, the best peer's divided by rhagent's."""
    peers = [figures for name, figures in results.items() if name != "rhagent"]
    return {
        key: min(theirs) / ours
        for key, ours in results.get("rhagent", {}).items()
        if (theirs := [peer[key] for peer in peers if key in peer])
    }


def print_table(results: dict[str, Figures]) -> None:
    print(f"{'':12}" + "".join(f"{f'{key} {unit}':>12}" for key, unit in UNITS.items()))
    for name, figures in [*results.items(), ("times less", lead(results))]:
        if figures:
            print(f"{name:12}" + "".join(f"{figures[key]:12.2f}" if key in figures else f"{'-':>12}" for key in UNITS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="*", metavar="NAME=PATH", help="default: rhagent's release build")
    parser.add_argument("--peers", action="store_true", help="add the programs that install-peers has installed")
    parser.add_argument(
        "--skip", action="append", default=[], choices=["read", "boxed", "fenced"], help="leave out a figure"
    )
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    named = (pair.partition("=") for pair in options.programs or [f"rhagent={REPOSITORY}/target/release/rhagent"])
    programs = {name: Path(path).absolute() for name, _, path in named}
    if options.peers:
        programs |= {name: PEERS / name for name in CONTENDERS if name != "rhagent" and name not in programs}
    for name, program in programs.items():
        if name not in CONTENDERS:
            parser.error(f"NAME must be one of {', '.join(CONTENDERS)}, not {name}")
        if not program.is_file():
            remedy = "cargo build --release" if name == "rhagent" else "tests/bench/install-peers"
            parser.error(f"{program} is missing: run `{remedy}`")
    if options.runs < 1:
        parser.error("--runs must be at least 1")

    results = race(programs, options.runs, options.skip)
    if options.json:
        print(json.dumps(results))
    else:
        print_table(results)


if __name__ == "__main__":
    main()
