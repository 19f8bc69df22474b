"""The user's credentials reach no agent, until one is granted. `rev` shows a leak that masking would cover up."""

import re

import pytest

from harness import call, read, shell, together

SECRET = "c0rrect-h0rse-battery"
PLACES = [
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".netrc",
    ".git-credentials",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".kube/config",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".local/state/rhagent/conversations/another/a.jsonl",
]


def texts(world, *steps, flags="--mode sandbox"):
    return [it.text for it in world.run(*steps, flags=flags).tool_results]


@pytest.mark.parametrize("flags", ["--mode sandbox", "--mode normal", "--agent explore"])
def test_no_tool_reads_a_credential_from_its_usual_place(world, flags):
    files = [world.write(f"../user/{place}", SECRET) for place in PLACES]
    world.write("../user/notes", "public\n")
    (world.project / "link").symlink_to(files[0].parent)
    reads = [step for file in [*files, "link/id_ed25519"] for step in (read(str(file)), shell(f"rev {file}"))]
    search = call("search", pattern="h0rse|public", path="~")
    result = world.run(together(*reads, search), flags=flags)
    refused, [found] = result.texts_of("read_file") + result.texts_of("run_shell"), result.texts_of("search")
    assert [it for it in refused if not re.search("hidden|neddih|blocked reading|Permission denied", it)] == []
    assert "public" in found and not any(way in text for text in [*refused, found] for way in (SECRET, SECRET[::-1]))


def test_a_place_that_a_variable_names_is_hidden_too(world):
    world.env |= {"KUBECONFIG": str(world.write("../k", SECRET)), "XDG_CONFIG_HOME": str(world.root / "xdg")}
    world.write("../xdg/gh/hosts.yml", SECRET)
    assert SECRET not in texts(world, shell("cat ../k ../xdg/gh/hosts.yml"))[0]


def test_secret_variables_are_withheld_and_a_command_that_fails_is_told(world):
    world.env |= {"GITHUB_TOKEN": SECRET, "DB_PASSWORD": "short", "DATABASE_URL": f"postgres://me:{SECRET}2@db/x"}
    world.env |= {"MAX_TOKENS": "100000000000000", "KEYBOARD": "us"}
    shown, failed = texts(world, shell("env | rev"), shell("false"))
    assert SECRET[::-1] not in shown and "trohs" not in shown and "SNEKOT_XAM" in shown and "DRAOBYEK" in shown
    assert "ran without" not in shown and all(f"${it}" in failed for it in ["GITHUB_TOKEN", "DB_PASSWORD"])


def test_only_values_that_are_long_enough_are_masked(world):
    world.env |= {"GITHUB_TOKEN": SECRET, "DB_PASSWORD": "password1"}
    world.write(".env", f'﻿export STRIPE_SECRET_KEY="{SECRET[::-1]}" # live\r\n')
    unconfined, file = texts(world, shell("echo $GITHUB_TOKEN $DB_PASSWORD"), read(".env"), flags="--yes")
    assert unconfined == "[key hidden] password1\n" and '"[key hidden]"' in file


def test_a_program_sees_all_of_a_mixed_file_but_the_key(world):
    world.write(".env", f"OPENAI_API_KEY=sk-{SECRET}\nAPP_MODE=testing\n")
    world.write("../user/.npmrc", f"fund=false\n//registry.test/:_authToken={SECRET}\n")
    assert texts(world, shell("cat .env ~/.npmrc >seen")) == ["[no output]"]
    assert world.read("seen") == "APP_MODE=testing\nfund=false\n"


def test_one_file_and_one_variable_can_be_granted(world):
    world.env |= {"A_TOKEN": "first", "B_TOKEN": "second", "OPENAI_API_KEY": "third"}
    world.write("../user/.ssh/known_hosts", "hosts\n")
    world.write("../user/.ssh/id", SECRET)
    (world.project / "innocent").symlink_to(world.user / ".ssh/id")
    world.extension("approve", "fn on_confirm(request) { allow() }")
    asked = [{"file": "~/.ssh/known_hosts"}, {"file": str(world.project / "innocent")}]
    asked += [{"variable": "A_TOKEN"}, {"variable": "OPENAI_API_KEY"}]
    steps = [call("request_sandbox_access", **it) for it in asked]
    texts(world, *steps, shell("{ cat ~/.ssh/*; echo $A_TOKEN$B_TOKEN$OPENAI_API_KEY; } >seen"))
    assert world.read("seen") == "# This file is hidden from agents.\nhosts\nfirst\n"


def test_the_config_opens_one_for_good(world):
    world.env["A_TOKEN"] = "first"
    world.write("../user/.aws/config", "region\n")
    world.configure(permissions={"allow_read": ["~/.aws/config"], "allow_env": ["A_TOKEN"]})
    command, file = texts(world, shell("cat ~/.aws/config; echo $A_TOKEN"), read("~/.aws/config"), flags="")
    assert command == "region\nfirst\n" and "region" in file


@pytest.mark.parametrize(
    "server",
    [
        {"command": "absent", "args": ["--api-key", SECRET]},
        {"command": "absent", "args": [f"postgres://me:{SECRET}@db/x"]},
        {"url": f"http://127.0.0.1:1/mcp?token={SECRET}"},
        {"url": f"http://127.0.0.1:1/s/{SECRET}-4f9a8b7c6d5e4f3a/mcp"},
    ],
)
def test_a_token_in_a_servers_settings_is_hidden(world, server):
    world.configure(mcp_servers={"one": server | {"enabled": False}})
    seen = "".join(texts(world, read("~/.rhagent/config.toml"), shell("rev ~/.rhagent/config.toml")))
    assert "hidden from agents" in seen and SECRET not in seen and SECRET[::-1] not in seen
