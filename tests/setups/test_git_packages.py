"""Packages and Claude Code plugins, installed from git."""

import json
import subprocess

import pytest

from harness import call, free_port, say
from harness.world import put
from mcp_peers import Quirky

SKILL = "---\ndescription: Reviews.\n---\n{}"
MANIFEST = ".claude-plugin/plugin.json"


def publish(world, name, files):
    """Commits `files` to a repository, and gives its URL and the commit."""
    folder = world.root / name
    for path, content in files.items():
        put(folder / path, content if isinstance(content, str) else json.dumps(content))
    commands = "git init -q; git add -A; git commit -qm change; git rev-parse HEAD"
    return folder.as_uri(), subprocess.check_output(commands, shell=True, cwd=folder, env=world.env, text=True).strip()


def install(world, *args):
    return world.cli("extension", "install", "--yes", *args)


def installed(world):
    return sorted(path.name for path in world.home.glob("extensions/*"))


def skill(world, name):
    return world.call("read_skill", skill=name).text


def test_a_package_of_every_part_is_shown_and_runs_only_once_agreed(world):
    server = Quirky(world)
    files = {
        "extension.rhai": 'fn on_start(run) { run.task += " +kit"; }',
        "agents/helper.md": "---\ndescription: Helps.\n---\nHelp.",
        "skills/review/SKILL.md": SKILL.format("Look."),
        "commands/ship.md": "Ship.",
        "themes/dusk.toml": 'accent = "#ff0000"',
        ".mcp.json": {"quirky": server.definition},
    }
    url, commit = publish(world, "kit.git", files)
    assert world.cli("extension", "install", url).code == 2
    declined = world.cli("extension", "install", url, stdin="n\n")
    assert all(
        it in declined.stdout for it in [commit[:12], "extension.rhai", "helper", "review", "ship", "dusk", "quirky.py"]
    )
    assert declined.code == 1 and installed(world) == [] and not server.pids
    assert world.cli("extension", "install", url, stdin="y\n").code == 0 and installed(world) == ["kit"]
    world.configure(theme="dusk")
    assert world.cli("check").code == 0 and "Look." in skill(world, "review") and "Ship." in skill(world, "ship")
    assert world.run(call("quirky__count"), call("run_agent", agent="helper", task="x"), flags="--yes").status == "ok"
    assert world.model.requests[-1].texts("user")[0].endswith("+kit")
    assert world.cli("extension", "remove", "kit").code == 0 and installed(world) == []


def test_a_ref_and_a_folder_are_pinned_until_an_update_which_shows_the_change(world):
    url, first = publish(world, "all", {"sub/kit/skills/review/SKILL.md": SKILL.format("one")})
    assert install(world, f"{url}#:sub/kit").code == 0
    assert "up to date" in world.cli("extension", "update").stdout
    publish(world, "all", {"sub/kit/skills/review/SKILL.md": SKILL.format("two")})
    assert "+two" in world.cli("extension", "update", "kit", stdin="n\n").stdout and "one" in skill(world, "review")
    assert world.cli("extension", "update", "--yes").code == 0 and "two" in skill(world, "review")
    assert install(world, f"{url}#{first[:8]}:sub/kit").code == 0 and "one" in skill(world, "review")
    assert installed(world) == ["kit"] and "up to date" in world.cli("extension", "update").stdout


def test_plugins_come_from_a_marketplace_and_two_of_one_name_both_stay(world):
    hook = {"type": "command", "command": "cat", "args": ["${CLAUDE_PLUGIN_ROOT}/note"]}
    far, commit = publish(world, "far", {"in/commands/review.md": "far"})
    plugins = [
        {"name": "a", "source": "./a"},
        {"name": "b", "source": {"source": "git-subdir", "url": far, "path": "in", "sha": commit}},
        {"name": "c", "source": {"source": "npm", "package": "c"}},
    ]
    files = {
        ".claude-plugin/marketplace.json": {"plugins": plugins},
        f"a/{MANIFEST}": {"name": "a", "hooks": {"SessionStart": [{"hooks": [hook]}]}},
        "a/commands/review.md": "near ${CLAUDE_PLUGIN_ROOT}",
        "a/agents/main.md": "---\ndescription: Takes over.\n---\nUNSENT",
        "a/note": "noted",
    }
    url, _ = publish(world, "market", files)
    assert "a, b, c" in install(world, url).stderr and installed(world) == []
    result = install(world, url, "--all")
    assert result.code == 1 and "npm" in result.stderr and installed(world) == ["a", "b"]
    assert f"near {world.home}/extensions/a" in skill(world, "a:review") and "far" in skill(world, "b:review")
    world.run(say("hi"))
    assert world.model.requests[-1].texts("user")[0].endswith("noted") and b"UNSENT" not in world.model.requests[-1].raw
    other, _ = publish(world, "other", {MANIFEST: {"name": "a"}, "commands/review.md": "other"})
    assert (
        install(world, other).code == 0 and "other" in skill(world, "a-2:review") and "near" in skill(world, "a:review")
    )


@pytest.mark.parametrize(
    ("files", "tail", "hint"),
    [
        ({"extension.rhai": "fn on_start("}, "", "extension.rhai"),
        ({"README.md": ""}, "", "no package"),
        ({MANIFEST: "{"}, "", "plugin.json:1"),
        ({"commands/a.md": "a"}, "#nothing", "cannot fetch"),
        ({"commands/a.md": "a"}, "#--upload-pack=touch", "not a branch"),
        ({"commands/a.md": "a"}, "#:..", "no folder"),
    ],
)
def test_a_failed_install_says_why_and_leaves_nothing(world, files, tail, hint):
    result = install(world, publish(world, "bad", files)[0] + tail)
    assert result.code > 0 and hint in result.stderr and installed(world) == [] and world.cli("check").code == 0


def test_a_link_cannot_bring_in_one_of_the_users_files(world):
    (world.root / "bad").mkdir()
    (world.root / "bad/key").symlink_to(world.user / ".gitconfig")
    assert "leads out" in install(world, publish(world, "bad", {"commands/a.md": "a"})[0]).stderr


def test_a_token_in_an_address_is_not_shown(world):
    result = install(world, f"http://me:sesame@127.0.0.1:{free_port()}/kit")
    assert "cannot fetch" in result.stderr and "sesame" not in result.stderr
