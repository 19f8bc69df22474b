#!/usr/bin/env python3
"""The client that MCP's conformance suite runs: it sets the server up, logs in and calls each tool, as a user would."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import Json, World, call
from mcp_peers import BROWSER

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
GIVEN = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))


def oauth(world: World) -> Json:
    """The settings that the server's makers would have told the user."""
    settings = {name: GIVEN.get(name) for name in ("client_id", "client_secret")}
    if "client-credentials" in SCENARIO:
        settings["grant"] = "client_credentials"
    if "private_key_pem" in GIVEN:
        settings["private_key_file"] = str(world.home_file("client.pem", GIVEN["private_key_pem"]))
    if "idp_id_token" in GIVEN:
        names = {"token_url": "idp_token_endpoint", "client_id": "idp_client_id", "id_token": "idp_id_token"}
        settings["identity_provider"] = {ours: GIVEN[theirs] for ours, theirs in names.items()}
    if SCENARIO == "auth/basic-cimd":
        settings["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    return settings


def use(world: World) -> str:
    """Call each tool, and give the errors."""
    [server] = json.loads(world.cli("mcp", "list", "--json").stdout)
    if server["error"]:
        return str(server["error"])
    tools = [it["name"] for it in json.loads(world.cli("tools", "list", "--json").stdout) if it["source"] == "mcp"]
    if "elicitation" in SCENARIO:
        from harness.editor import Editor

        # The user submits the form untouched.
        editor = Editor(world, "--yes", elicitation={"form": {}})
        editor.handlers["elicitation/create"] = lambda _: {"action": "accept", "content": {}}
        return "" if editor.turn(*map(call, tools)) == "end_turn" else "the turn failed"
    args = json.dumps({"a": 2, "b": 3} if SCENARIO == "tools_call" else {})
    results = [world.cli("tools", "call", tool, args) for tool in tools]
    return "".join(it.stdout + it.stderr for it in results if it.code)


def main(url: str) -> str:
    """Follow rhagent's advice to log in, twice at most."""
    with tempfile.TemporaryDirectory() as root:
        world = World(Path(root))
        world.env["BROWSER"] = BROWSER
        world.configure(mcp_servers={"suite": {"url": url, "oauth": oauth(world)}})
        errors = use(world)
        for _ in range(2):
            if "rhagent mcp login suite" in errors:
                login = world.cli("mcp", "login", "suite")
                errors = login.stderr if login.code else use(world)
        world.close()
        return errors


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) or 0)
