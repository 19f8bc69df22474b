#!/usr/bin/env python3
"""Measure what a user's definitions add to start-up, and what a warm Python call costs.

    definitions.py [PATH_OF_RHAGENT]

Start-up is from spawn to the first model request. The set-ups take turns, and each is run once beforehand to fill its
caches. A Python call is timed inside a script, gate included. Figures are medians.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import REPOSITORY, World, plan, say
from mcp_peers import Quirky

RUNS = 41
CALLS = 2000
DESCRIPTION = "Handles one kind of task from start to end. Use it when the user asks for that kind of work. " * 2
BODY = "Read the code first, change only what is needed, and check the result.\n" * 70
PLUGIN = '''\
from rhagent.toolkit import make_cli_tool

def add{0}(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b

TOOLS = [make_cli_tool(add{0}, gate=None)]
'''
TIME_CALLS = f"""
let add = tool("add0");
add.run(#{{ a: 0 }});
let seconds = [];
for a in 0..{CALLS} {{
    let began = timestamp();
    if add.run(#{{ a: a }}) != a + 1 {{ throw "wrong sum"; }}
    seconds.push(began.elapsed);
}}
to_json(seconds)
"""


def nothing(world: World) -> str:
    return "read_file"


def skills_and_agents(world: World) -> str:
    for n in range(500):
        world.home_file(f"skills/skill-{n}/SKILL.md", f"---\nname: skill-{n}\ndescription: {DESCRIPTION}\n---\n{BODY}")
    for n in range(200):
        fields = f'name: agent-{n}\ndescription: "{DESCRIPTION}"\ntools: Read, Grep, Bash\nmodel: inherit'
        world.home_file(f"agents/agent-{n}.md", f"---\n{fields}\n---\n{BODY}")
    return "agent-199"


def server(world: World) -> str:
    Quirky.configured(world)
    return "quirky__count"


def plugins(world: World) -> str:
    for n in range(20):
        world.home_file(f"tools/add{n}.py", PLUGIN.format(n))
    return "add19"


# Each fills a world, and gives a word that the model must then be sent.
SET_UPS: dict[str, Callable[[World], str]] = {
    "nothing": nothing,
    "500 skills and 200 agents": skills_and_agents,
    "a cached MCP server": server,
    "20 cached plugin files": plugins,
}


def run(world: World, *args: str) -> str:
    return subprocess.check_output(
        [world.binary, *args], cwd=world.project, env=world.env, stdin=subprocess.DEVNULL, text=True
    )


def start_up_ms(world: World, word: str) -> float:
    began = time.monotonic()
    run(world, "run", plan(say("done")))
    request = world.model.requests.pop()
    if word not in json.dumps(request.tools):
        sys.exit(f"error: the model was not offered {word}")
    return (request.received - began) * 1e3


def main() -> None:
    program = Path(sys.argv[1] if sys.argv[1:] else REPOSITORY / "target/release/rhagent").absolute()
    if not program.is_file():
        sys.exit(f"error: {program} is missing: run `cargo build --release`")
    with tempfile.TemporaryDirectory() as folder:
        worlds = {name: World(Path(folder) / set_up.__name__, program) for name, set_up in SET_UPS.items()}
        words = {name: SET_UPS[name](world) for name, world in worlds.items()}
        rounds = [{name: start_up_ms(worlds[name], words[name]) for name in worlds} for _ in range(RUNS + 1)]
        calls = json.loads(run(worlds["20 cached plugin files"], "script", "eval", TIME_CALLS))
        for world in worlds.values():
            world.close()
    medians = {name: median(times[name] for times in rounds[1:]) for name in SET_UPS}
    for name, figure in medians.items():
        print(f"start-up with {name:26}{figure:7.2f} ms  {figure - medians['nothing']:+6.2f}")
    print(f"{'a warm Python call':40}{median(calls) * 1e3:7.2f} ms")


if __name__ == "__main__":
    main()
