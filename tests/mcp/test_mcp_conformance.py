"""Every client scenario of the official MCP conformance suite."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from harness import CACHE
from mcp_peers import HERE, LOOPBACK, PACKAGES

SUITE = [str(CACHE / "recent-node"), *LOOPBACK, str(PACKAGES / "conformance/dist/index.js")]
AUTH = """
    metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd pre-registration resource-mismatch
    scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined scope-step-up scope-retry-limit
    token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none
    2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback
    offline-access-scope offline-access-not-supported
    client-credentials-jwt client-credentials-basic cross-app-access-complete-flow
"""
SCENARIOS = ["initialize", "tools_call", "sse-retry", "elicitation-sep1034-client-defaults"]
SCENARIOS += [f"auth/{name}" for name in AUTH.split()]


def test_no_scenario_is_left_out():
    listed = subprocess.check_output([*SUITE, "list", "--client"], text=True)
    assert sorted(re.findall(r"(?m)^\s+- (\S+)", listed)) == sorted(SCENARIOS)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(tmp_path, scenario):
    client = shlex.join([sys.executable, str(HERE / "conformance_client.py")])
    options = ["--command", client, "--scenario", scenario, "--output-dir", str(tmp_path), "--timeout", "90000"]
    ran = subprocess.run([*SUITE, "client", *options], capture_output=True, text=True)
    checks = [check for file in tmp_path.rglob("checks.json") for check in json.loads(file.read_text())]
    logs = "".join(file.read_text()[-1500:] for file in tmp_path.rglob("std*.txt"))
    faults = [check for check in checks if check["status"] not in ("SUCCESS", "INFO")]
    assert ran.returncode == 0 and not faults and any(it["status"] == "SUCCESS" for it in checks), f"{faults}\n{logs}"
