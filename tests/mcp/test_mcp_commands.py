"""`rhagent mcp add`, `list` and `remove`, and the servers that a project supplies."""

import json
import shutil

import pytest

from harness import call
from harness.world import toml
from mcp_peers import Quirky, listening

COUNT = call("quirky__count")
KEPT_CONFIG = """\
# My settings.
model   = 'test:scripted'   # aligned by hand

[permissions]
allow_shell = [
    "cargo test",  # safe
]

[mcp_servers.old]
command = "old"   # the first one

[aliases]
fast = "test:scripted"
# The end.
"""


def listed(world, *flags):
    return json.loads(world.cli("mcp", "list", "--json", *flags).stdout)


@pytest.fixture(params=["config.toml", ".mcp.json"])
def supply(request, world):
    """Makes the project define a server called `quirky`, in each of the two files that can."""

    def supply(definition):
        if request.param == ".mcp.json":
            world.write(".mcp.json", json.dumps({"mcpServers": {"quirky": {"type": "stdio", **definition}}}))
        else:
            world.write(".rhagent/config.toml", toml({"mcp_servers": {"quirky": definition}}))

    return supply


def test_an_added_command_is_used_by_the_next_run(world):
    added = world.cli("mcp", "add", "quirky", "--env", "LEVEL=a=b", "--", *Quirky(world).command)
    assert added.code == 0
    assert json.loads(world.call("quirky__environment").text)["env"]["LEVEL"] == "a=b"


def test_an_added_url_keeps_its_variables_unexpanded(world):
    world.env["WORD"] = "sesame"
    with listening(world, Quirky(world, "--token", "Bearer sesame").command) as url:
        added = world.cli("mcp", "add", "quirky", "--url", url, "--header", "Authorization: Bearer ${WORD}")
        assert world.call("quirky__count").text == "count 1"
    assert "sesame" not in (world.home / "config.toml").read_text() + added.stdout + added.stderr


@pytest.mark.parametrize(
    "before",
    [
        KEPT_CONFIG,
        "\ufeff" + KEPT_CONFIG.replace("\n", "\r\n"),
        "# Only a comment.\n",
        'mcp_servers = { old = { command = "old" } }\n',
        'mcp_servers.old.command = "old"\n',
    ],
    ids=["plain", "BOM and CRLF", "comment", "inline", "dotted"],
)
def test_adding_and_removing_keep_the_rest_of_the_config_byte_for_byte(world, before):
    file = world.home_file("config.toml", before)
    assert world.cli("mcp", "add", "new", "--env", "A=1", "--", "npx", "-y", 'quote " and \\').code == 0
    remaining = iter(file.read_bytes())
    assert all(byte in remaining for byte in before.encode()), "bytes were only inserted"
    assert "new" in [server["name"] for server in listed(world, "--no-connect")]
    assert world.cli("mcp", "remove", "new").code == 0
    assert file.read_bytes() == before.encode()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["new"], "--url"),
        (["new", "--url", "http://127.0.0.1:1", "--", "npx"], "--url"),
        (["new", "--url", "example"], "http://"),
        (["new", "--env", "NOVALUE", "--", "npx"], "NAME=VALUE"),
        (["new", "--header", "A: b", "--", "npx"], "--header"),
        (["two words", "--", "npx"], "letters"),
        (["old", "--", "npx"], "mcp remove old"),
    ],
    ids=["neither", "both", "url", "env", "header", "name", "taken"],
)
def test_a_bad_addition_is_refused_and_changes_nothing(world, args, cause):
    file = world.home_file("config.toml", KEPT_CONFIG)
    result = world.cli("mcp", "add", *args)
    assert result.code == 2 and cause in result.stderr and file.read_text() == KEPT_CONFIG


def test_removing_an_unknown_server_suggests_the_nearest(world):
    Quirky.configured(world)
    result = world.cli("mcp", "remove", "quirk")
    assert result.code == 2 and "`quirky`" in result.stderr


def test_the_list_shows_each_servers_live_status(world):
    Quirky.configured(world)
    Quirky.configured(world, "--crash", "no licence", name="broken")
    off = Quirky.configured(world, name="off", enabled=False)
    broken, disabled, working = listed(world)
    assert (working["status"], working["tools"], working["transport"]) == ("connected", 7, "stdio")
    assert broken["status"] == "failed" and "no licence" in broken["error"]
    assert disabled["status"] == "disabled" and not off.pids
    assert all(word in world.cli("mcp", "list").stdout for word in ("connected", "no licence", "disabled"))


def test_a_projects_server_does_not_start_before_approval(world, supply):
    server = Quirky(world)
    supply(server.definition)
    assert world.run(COUNT, flags="--yes").tool_results[0].is_error
    assert [(it["source"], it["status"]) for it in listed(world)] == [("project", "unapproved")]
    assert not server.pids
    world.cli("trust", "--all")
    assert world.call("quirky__count").text == "count 1"


def test_trust_project_approves_a_server_for_one_run(world, supply):
    supply(Quirky(world).definition)
    assert world.run(COUNT, flags="--yes --trust-project").tool_results[0].text == "count 1"
    assert world.run(COUNT, flags="--yes").tool_results[0].is_error


def test_a_changed_env_value_needs_approval_again(world, supply):
    supply(Quirky(world, env={"MODE": "careful"}).definition)
    world.cli("trust", "--all")
    supply(Quirky(world, env={"MODE": "reckless"}).definition)
    assert listed(world)[0]["status"] == "unapproved"


def test_a_copy_of_the_repository_needs_approval_again(world, supply):
    supply(Quirky(world).definition)
    world.cli("trust", "--all")
    world.project = shutil.copytree(world.project, world.root / "copy")
    assert listed(world)[0]["status"] == "unapproved"


def test_the_project_wins_a_name_only_once_approved(world, supply):
    Quirky.configured(world, env={"OWNER": "home"})
    supply(Quirky(world, env={"OWNER": "project"}).definition)
    assert json.loads(world.call("quirky__environment").text)["env"]["OWNER"] == "home"
    world.cli("trust", "--all")
    assert json.loads(world.call("quirky__environment").text)["env"]["OWNER"] == "project"
    assert [it["status"] for it in listed(world)] == ["shadowed", "connected"]


def test_adding_to_the_project_approves_that_server_and_nothing_else(world):
    stranger = Quirky(world, name="stranger")
    world.write(".rhagent/config.toml", toml({"mcp_servers": {"stranger": stranger.definition}}))
    world.cli("mcp", "add", "quirky", "--project", "--", *Quirky(world).command)
    assert {it["name"]: it["status"] for it in listed(world)} == {"quirky": "connected", "stranger": "unapproved"}
    assert world.cli("mcp", "remove", "quirky").code == 0
    assert "mcp_servers.quirky" not in world.read(".rhagent/config.toml")
