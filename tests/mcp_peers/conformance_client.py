#!/usr/bin/env python3
"""Runs the client scenarios of the official MCP conformance suite, OAuth aside, against the built binary.

The suite starts a server for each scenario, then runs this file again with its URL, to be the client.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import CACHE, Json, World
from mcp_peers import LOOPBACK, PACKAGES

# Each scenario, with the arguments for its tool.
SCENARIOS: dict[str, Json] = {
    "initialize": {},
    "tools_call": {"a": 2, "b": 3},
    "sse-retry": {},
    "elicitation-sep1034-client-defaults": {},
}


def be_the_client(url: str) -> None:
    """Add the server as a user would, and call each of its tools."""
    arguments = json.dumps(SCENARIOS[os.environ["MCP_CONFORMANCE_SCENARIO"]])
    with tempfile.TemporaryDirectory() as root:
        world = World(Path(root))
        world.cli("mcp", "add", "suite", "--url", url)
        for tool in json.loads(world.cli("tools", "list", "--json").stdout):
            if tool["source"] == "mcp":
                world.cli("tools", "call", tool["name"], arguments)
        world.close()


def recent_node() -> str:
    """The suite needs Node 22. The benchmark's peers bring one where the system's is older."""
    for node in filter(None, [shutil.which("node"), shutil.which("node", path=CACHE / "peers/node/bin")]):
        if int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"])) >= 22:
            return node
    sys.exit("error: the suite needs Node 22 or newer, on PATH or from tests/bench/install-peers")


def main() -> int:
    """Print each scenario's checks, and fail if any did."""
    suite = [recent_node(), *LOOPBACK, str(PACKAGES / "conformance/dist/index.js"), "client"]
    client = shlex.join([sys.executable, str(Path(__file__).resolve())])
    failures = 0
    for scenario in SCENARIOS:
        with tempfile.TemporaryDirectory() as output:
            options = ["--command", client, "--scenario", scenario, "--output-dir", output]
            passed = subprocess.run([*suite, *options], capture_output=True).returncode == 0
            checks = [check for file in Path(output).rglob("checks.json") for check in json.loads(file.read_text())]
        print(f"{scenario}: {'passed' if passed else 'FAILED'}")
        for check in checks:
            if check["status"] != "INFO":
                print(f"  {check['status']} {check['id']} {check.get('errorMessage', '')}".rstrip())
        failures += not passed
    return int(failures > 0)


if __name__ == "__main__":
    if sys.argv[1:]:
        be_the_client(sys.argv[1])
    else:
        sys.exit(main())
