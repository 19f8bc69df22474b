"""A real model behind a real llama-server, as set up by examples/local-model."""

import os
import secrets
import shutil
import socket
import subprocess
from http.client import HTTPConnection

import pytest

from harness import CACHE, REPOSITORY, free_port, wait_until
from harness.needs import cannot_run

EXAMPLE = REPOSITORY / "examples/local-model"
EXAMPLE_PORT = 18471
SECONDS = 300

# One worker runs them all, so that they share a server and do not starve one another.
pytestmark = [pytest.mark.xdist_group("real-model"), pytest.mark.timeout(SECONDS + 60)]


@pytest.fixture(scope="module")
def installed():
    if not all((CACHE / "local-model" / name).exists() for name in ("model.gguf", "llama-server")):
        cannot_run("the local model is not installed: examples/local-model/setup installs it, or says why it cannot")


@pytest.fixture(scope="module")
def server(installed, tmp_path_factory):
    """The base URL of a llama-server that has loaded the model."""
    port, home = free_port(), tmp_path_factory.mktemp("llama")
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "RHAGENT_TEST_CACHE": str(CACHE)}
    # One thread: several spin-wait on each other when other tests take the cores.
    command = [EXAMPLE / "serve", str(port), "--threads", "1"]
    log = home / "server.log"
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_healthy(port))
            assert process.poll() is None, log.read_text()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def is_healthy(port):
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic"])
def test_a_real_model_reads_a_random_value_and_reports_it(world, server, protocol):
    version = ".".join(str(10 + secrets.randbelow(90)) for _ in range(3))
    world.write("version.txt", f"version = {version}\n")
    world.provider(api=protocol, base_url=server, max_output_tokens=200, body={"temperature": 0})
    world.provider(server="llamacpp")
    shutil.copytree(EXAMPLE / "home/scripts", world.home / "scripts")
    world.home_file("scripts/context.rhai", "fn tokens_to_keep(context) { print(`window ${context.window}`); }")

    running = world.spawn("run", "--json", "--max-steps", "4", "Read the file version.txt and tell me the version.")
    result = running.finish(seconds=SECONDS)

    assert result.status == "ok" and version in result.text
    assert any(made.tool == "read_file" and version in made.text for made in result.tool_results)
    assert result.final["usage"]["output_tokens"] > 0
    assert "window 8192" in result.stderr


def test_the_no_key_command_answers_through_a_tool_call_and_stops_its_server(world, installed):
    world.env |= {"RHAGENT_BIN": str(world.binary), "RHAGENT_TEST_CACHE": str(CACHE), "LLAMA_ARG_THREADS": "1"}
    result = world.spawn(program=EXAMPLE / "run").finish(seconds=SECONDS)
    assert result.code == 0 and "MIT" in result.stdout
    assert "read_file" in result.stderr
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", EXAMPLE_PORT))
