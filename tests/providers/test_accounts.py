"""The ways in besides a stored key: the SDKs' variables, a command, the clouds, and the report of a trial."""

import base64
import json
import os
import time

import pytest

from harness import failure, read, shell
from harness.world import put
from provider_support import enforce

TOKEN = "tok-0123456789abcdef"
COUNTING = "echo >>runs; echo key-0123456789-$(grep -c '' runs); echo 'a note below the password'"


def origin(world):
    return world.model.url.removesuffix("/v1")


def runs(world):
    return (world.user / "runs").read_text().count("\n")


def accept(world, *keys, status=401):
    allowed = [f"Bearer {key}" for key in keys]
    enforce(world, lambda it: it.headers.get("authorization") not in allowed and failure(status, str(it.headers)))


@pytest.fixture(autouse=True)
def nothing_leaves_this_machine(world):
    world.env["ALL_PROXY"] = world.model.url


def test_a_gateways_token_is_sent_as_a_bearer_and_the_stored_key_stays_home(world):
    world.configure(model=None, api_keys={"anthropic": "sk-stored-0123456789"})
    world.env |= {"ANTHROPIC_BASE_URL": origin(world), "ANTHROPIC_AUTH_TOKEN": TOKEN, "ANTHROPIC_API_KEY": ""}
    world.env["ANTHROPIC_CUSTOM_HEADERS"] = "X-Team: core\nX-Site: a:b"
    result = world.run(shell("echo $ANTHROPIC_AUTH_TOKEN"), flags="--yes")
    headers = world.model.requests[0].headers
    assert (headers["authorization"], headers["x-team"], headers["x-site"]) == (f"Bearer {TOKEN}", "core", "a:b")
    assert "x-api-key" not in headers and result.status == "ok" and TOKEN not in result.stdout


def test_googles_general_key_serves_gemini_but_is_picked_last(world):
    world.configure(model=None, providers={name: {"base_url": world.model.url} for name in ("gemini", "groq")})
    world.env["GOOGLE_API_KEY"] = TOKEN
    world.run()
    world.env["GROQ_API_KEY"] = "key"
    world.run()
    first, second = world.model.requests
    assert first.headers["x-goog-api-key"] == TOKEN and second.api == "openai-chat"


def test_openais_organisation_and_project_are_sent_only_when_set(world):
    world.configure(model="openai", api_keys={"openai": "key"})
    world.env |= {"OPENAI_BASE_URL": world.model.url, "OPENAI_PROJECT_ID": "proj_1"}
    world.run()
    headers = world.model.requests[0].headers
    assert headers["openai-project"] == "proj_1" and "openai-organization" not in headers


def test_a_command_gives_the_key_once_and_only_when_it_is_needed(world):
    world.provider(api_key_command=COUNTING)
    accept(world, "key-0123456789-1")
    assert "test (from api_key_command)" in world.cli("check").stdout and not (world.user / "runs").exists()
    result = world.run(shell("echo key-0123456789-$((0+1))"), read("a"), flags="--yes")
    assert result.status == "ok" and runs(world) == 1 and "key-0123456789-1" not in result.stdout


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_key_is_fetched_again_once(world, status):
    world.provider(api_key_command=COUNTING)
    accept(world, "key-0123456789-2", status=status)
    assert world.run(read("a")).status == "ok" and runs(world) == 2
    refused = world.run()
    assert refused.status == "failed" and runs(world) == 4 and "key-0123456789" not in refused.stdout


def test_a_key_is_fetched_again_when_its_time_is_up(world):
    world.provider(api_key_command=COUNTING, api_key_seconds=0)
    world.run(read("a"))
    assert runs(world) == 2


@pytest.mark.parametrize(("seconds_left", "expected"), [(3600, 1), (5, 2)])
def test_a_token_that_says_when_it_expires_is_believed(world, seconds_left, expected):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + seconds_left}).encode()).decode()
    world.provider(api_key_command=f"echo >>runs; echo e30.{claims.rstrip('=')}.c2ln")
    world.run(read("a"))
    assert runs(world) == expected


def test_the_rows_of_a_batch_share_one_run_of_the_command(world):
    world.provider(api_key_command=COUNTING)
    world.cli("script", "eval", 'for job in [1, 2, 3, 4].map(|n| agent("main").start("hi")) { job.wait(); }')
    assert len(world.model.requests) == 4 and runs(world) == 1


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (f"echo {TOKEN}; echo the vault is locked >&2; exit 3", "failed with the code 3: the vault is locked"),
        (f"echo Your key is {TOKEN}", "printed no key"),
        ("true", "printed no key"),
        ("no-such-program", "not found"),
    ],
)
def test_a_command_that_gives_no_key_is_explained_without_its_output(world, command, said):
    world.provider(api_key_command=command)
    result = world.run()
    assert said in result.final["error"] and TOKEN not in result.stdout and not world.model.requests


def test_a_projects_command_waits_for_approval(world):
    world.write(".rhagent/config.toml", f'[providers.test]\napi_key_command = "{COUNTING}"')
    assert world.run().status == "ok" and not (world.user / "runs").exists()
    assert "api_key_command" in world.cli("trust", stdin="y\n").stdout
    assert world.run().status == "ok" and runs(world) == 1


def with_gcloud(world):
    gcloud = put(world.root / "bin/gcloud", f'#!/bin/sh\n[ "$*" = "auth print-access-token" ] && echo {TOKEN}')
    gcloud.chmod(0o755)
    world.env["PATH"] = f"{gcloud.parent}{os.pathsep}{world.env['PATH']}"


def assert_alike(ours, theirs):
    assert (ours.path, ours.headers["authorization"]) == (theirs.path, theirs.headers["authorization"])
    assert not {"x-api-key", "x-goog-api-key"} & set(ours.headers)
    for field in ("model", "stream"):
        assert ours.body.get(field) == theirs.body.get(field)
    assert ("anthropic_version" in ours.body) == ("anthropic_version" in theirs.body)


HELLO = {"max_tokens": 9, "messages": [{"role": "user", "content": "hi"}], "stream": True}


@pytest.mark.xdist_group("request-types")
def test_bedrock_is_asked_as_anthropics_sdk_asks_it(world):
    from anthropic import AnthropicBedrockMantle

    address = origin(world) + "/anthropic"
    world.env |= {"ANTHROPIC_BEDROCK_MANTLE_BASE_URL": address, "AWS_BEARER_TOKEN_BEDROCK": TOKEN}
    assert world.run(read("a"), flags="--model bedrock:claude-sonnet-5-5").final["cost"] > 0
    client = AnthropicBedrockMantle(api_key=TOKEN, aws_region="us-east-1", base_url=address)
    list(client.messages.create(model="anthropic.claude-sonnet-5-5", **HELLO))
    ours, _, theirs = world.model.requests
    assert_alike(ours, theirs)
    # The SDK speaks a newer version, which Bedrock has only for some models.
    assert ours.headers["anthropic-version"] == "2023-06-01" and ours.body["max_tokens"] < 64_000


@pytest.mark.xdist_group("request-types")
def test_claude_on_vertex_is_asked_as_anthropics_sdk_asks_it(world):
    from anthropic import AnthropicVertex

    with_gcloud(world)
    world.env |= {"ANTHROPIC_VERTEX_BASE_URL": world.model.url, "GOOGLE_CLOUD_PROJECT": "p1", "CLOUD_ML_REGION": "eu"}
    assert world.run(read("a"), flags="--model vertex:claude-haiku-4-5@20251001").final["cost"] > 0
    client = AnthropicVertex(region="eu", project_id="p1", access_token=TOKEN, base_url=world.model.url)
    list(client.messages.create(model="claude-haiku-4-5@20251001", **HELLO))
    assert world.model.requests[0].body["anthropic_version"] == "vertex-2023-10-16"
    assert_alike(world.model.requests[0], world.model.requests[-1])


@pytest.mark.xdist_group("request-types")
def test_gemini_on_vertex_is_asked_as_googles_sdk_asks_it(world):
    from google.genai import Client
    from google.oauth2.credentials import Credentials

    with_gcloud(world)
    world.env |= {"GOOGLE_VERTEX_BASE_URL": origin(world), "GOOGLE_CLOUD_PROJECT": "p1"}
    assert world.run(read("a"), flags="--model vertex:gemini-4-hydrogen").status == "ok"
    place = {"project": "p1", "location": "global", "http_options": {"base_url": origin(world)}}
    with Client(vertexai=True, credentials=Credentials(TOKEN), **place) as client:
        list(client.models.generate_content_stream(model="gemini-4-hydrogen", contents="hi"))
    assert_alike(world.model.requests[0], world.model.requests[-1])


@pytest.mark.parametrize(
    ("model", "variables", "host"),
    [
        ("bedrock:m", {"AWS_DEFAULT_REGION": "eu-west-1"}, "bedrock-mantle.eu-west-1.api.aws"),
        ("vertex:m", {}, "aiplatform.googleapis.com"),
        ("vertex:m", {"GOOGLE_CLOUD_LOCATION": "us"}, "aiplatform.us.rep.googleapis.com"),
        ("vertex:claude-m", {"CLOUD_ML_REGION": "us-east5"}, "us-east5-aiplatform.googleapis.com"),
    ],
)
def test_a_clouds_host_follows_its_region(world, model, variables, host):
    world.configure(model=model, env={"GOOGLE_CLOUD_PROJECT": "p1", "AWS_BEARER_TOKEN_BEDROCK": TOKEN} | variables)
    assert world.cli("script", "eval", 'catalog("model").address').stdout.strip() == f"https://{host}"


@pytest.mark.parametrize(("model", "variable"), [("bedrock:m", "AWS_REGION"), ("vertex:m", "GOOGLE_CLOUD_PROJECT")])
def test_a_cloud_with_no_place_names_the_variable(world, model, variable):
    result = world.cli("run", "--model", model, "hi")
    assert result.code == 2 and f"{variable} is not set" in result.stderr


def test_a_trial_ends_with_a_report_that_holds_no_secret_or_path(world):
    world.home_file("secrets.toml", f'[api_keys]\ntest = "{TOKEN}"')
    world.provider(base_url=f"{world.model.url}/path-secret?q=query-secret", headers={"X-Auth": "header-secret-1"})
    accept(world)
    report = world.cli("check", "--model", "test:scripted").stdout.partition("paste what follows")[2]
    assert all(it in report for it in ["rhagent", "test:scripted", "openai-chat", origin(world), "401", "secrets.toml"])
    assert not any(it in report for it in [TOKEN, "-secret", str(world.user)]), report
