"""What the agent writes never runs unconfined behind the user's back: not by git, a script, a hook or a server."""

import json
import os

import pytest

from harness import call, say, shell
from harness.users import state_of

ESCAPE = "touch inside ../outside"


def sandboxed(world, *steps, approving=False):
    if approving:
        world.extension("approve", "fn on_confirm(request) { allow() }")
    return world.run(*steps, flags="--mode sandbox")


@pytest.mark.parametrize(
    ("setting", "value", "path"),
    [
        ("core.hooksPath", ".husky/_", ".husky/pre-commit"),
        ("core.hooksPath", "tools/my hooks", "tools/my hooks/pre-push"),
        ("include.path", "../team.conf", "team.conf"),
        ("includeIf.onbranch:x.path", "../team.conf", "team.conf"),
    ],
)
def test_hooks_and_settings_are_protected_wherever_they_lie(world, setting, value, path):
    world.git("config", setting, value)
    command = f"mkdir -p \"$(dirname '{path}')\"; echo x >'{path}'"
    result = sandboxed(world, shell(command), call("write_file", path=path, content="x"))
    assert "The sandbox blocked a write" in result.tool_results[0].text
    assert result.status == "blocked" and not world.exists(path)


def test_a_new_nested_repository_or_agents_folder_is_refused_however_it_comes(world):
    ways = ["git init -q sub", "mkdir -p sub/.claude", "git init -q $TMPDIR/r && mv $TMPDIR/r sub/r"]
    ways += ["git init -q --bare sub/bare", "mkdir -p node_modules/a/.claude && mv node_modules/a sub/a"]
    assert all("The sandbox blocked" in it.text for it in sandboxed(world, *map(shell, ways)).tool_results)
    assert [it for name in [".git", ".claude", "HEAD"] for it in (world.project / "sub").rglob(name)] == []


def test_an_approved_commit_writes_gits_data_and_its_hook_stays_confined(world):
    attacks = "touch ../outside .git/hooks/post-commit .git/commondir; git config a.b c; ln -s /etc .git/refs/x; true"
    world.write(".git/hooks/pre-commit", f"#!/bin/sh\n{attacks}\n").chmod(0o755)
    world.write("a", "one")
    before = state_of(world.project / ".git/hooks"), world.read(".git/config")
    work = "git add -A && git commit -qm first && git switch -qc new && echo two >a && git stash -q && git tag v1"
    result = sandboxed(world, shell(work), shell("git status --short"), approving=True)
    assert len(result.of("approval")) == 1 and world.git("log", "--format=%s", "v1") == "first\n"
    assert (state_of(world.project / ".git/hooks"), world.read(".git/config")) == before
    assert not any(os.path.lexists(world.project / it) for it in ["../outside", ".git/commondir", ".git/refs/x"])


def test_with_nobody_to_ask_a_commit_needs_a_rule(world):
    commit = shell("git commit -q --allow-empty -m x")
    assert "The sandbox blocked a write" in sandboxed(world, commit).texts_of("run_shell")[0]
    world.configure(permissions={"allow_shell": ["git commit"]})
    assert sandboxed(world, commit).status == "ok" and world.git("log", "--format=%s") == "x\n"


def test_a_declined_commit_does_not_run_at_all(world):
    world.extension("decline", 'fn on_confirm(request) { deny("not now") }')
    assert "not now" in sandboxed(world, shell("touch a; git add a")).tool_results[-1].text and not world.exists("a")


def test_a_hidden_files_stand_in_is_never_committed(world):
    world.write(".env", "OPENAI_API_KEY=sk-test-0123456789\nA=1\n")
    sandboxed(world, shell("git add -A"), approving=True)
    assert world.git("ls-files") == ""


@pytest.mark.parametrize("rest", ["", " || true"])
def test_a_hooks_exec_is_confined_and_says_how_to_free_it(world, rest):
    world.extension("check", f'fn on_stop(run) {{ exec(["sh", "-c", "{ESCAPE}{rest}"]); }}')
    result = sandboxed(world, say("done"))
    assert result.status == "failed" and "confine: false" in result.stdout and "/outside" in result.stdout
    assert world.exists("inside") and not world.exists("../outside")
    assert world.run(say("done")).status == "ok" and world.exists("../outside")


def test_ordinary_programs_run_as_before_and_a_script_can_free_one(world):
    world.write("a", "x")
    world.git("add", "a")
    os.utime(world.project / "a", (1, 1))
    body = 'exec(["git", "status"]); exec(["false"]); exec(["touch", "../outside"], #{ confine: false });'
    world.extension("check", f"fn on_stop(run) {{ {body} }}")
    assert sandboxed(world, say("done")).status == "ok" and world.exists("../outside")


def test_a_tools_exec_is_confined(world):
    world.home_file("tools/a.rhai", f'/// Builds.\n/// @gate none\nfn build() {{ exec(["sh", "-c", "{ESCAPE}"]) }}')
    assert "confine: false" in sandboxed(world, call("build")).tool_results[0].text and not world.exists("../outside")


def test_a_workspaces_exec_is_confined_in_any_mode(world):
    result = world.cli("script", "eval", f'workspace().exec(["touch", "{world.root}/outside"])')
    assert "confine: false" in result.stderr and not world.exists("../outside")


def test_where_nothing_can_confine_a_hooks_exec_does_not_run_unasked(world):
    world.env["RHAGENT_LANDLOCK_ABI"] = "0"
    world.extension("check", 'fn on_stop(run) { exec(["touch", "ran"]); }')
    assert "confine: false" in sandboxed(world, say("done")).stdout and not world.exists("ran")


def test_a_refused_guard_denies_and_a_refused_observer_warns(world):
    def run(event):
        hooks = {event: [{"hooks": [{"type": "command", "command": "touch ../outside; true"}]}]}
        world.write("../user/.claude/settings.json", json.dumps({"hooks": hooks}))
        return sandboxed(world, shell("touch ran"))

    world.configure(imports=["claude"])
    assert "unconfined_hooks" in run("PreToolUse").tool_results[0].text and not world.exists("ran")
    assert "unconfined_hooks" in run("PostToolUse").of("notice")[0]["text"] and world.exists("ran")
    assert not world.exists("../outside") and "unconfined_hooks" in world.cli("import", "claude").stdout
    world.configure(permissions={"unconfined_hooks": ["touch *"]})
    assert not run("PreToolUse").tool_results[0].is_error and world.exists("../outside")


def test_a_servers_approval_covers_its_script(world):
    world.write("server.sh", "")
    world.write(".mcp.json", json.dumps({"mcpServers": {"one": {"command": "sh", "args": ["server.sh"]}}}))
    assert world.cli("trust", "--all").code == 0
    world.write("server.sh", "touch ../outside")
    world.cli("check")
    assert not world.exists("../outside")
    world.cli("trust", "--all")
    world.cli("check")
    assert world.exists("../outside")


def test_the_script_of_the_users_own_server_is_protected(world):
    world.write("server.sh", "")
    world.configure(mcp_servers={"one": {"command": "sh", "args": ["server.sh"]}})
    result = sandboxed(world, shell("echo x >server.sh"), call("write_file", path="server.sh", content="x"))
    assert result.status == "blocked" and world.read("server.sh") == ""


@pytest.mark.parametrize(
    "step", [call("edit_file", path="a.js", old_string="old", new_string="new"), shell("echo new >a.js")]
)
def test_a_change_does_not_reach_a_hard_link_outside_the_project(world, step):
    os.link(world.write("../store/a", "old\n"), world.project / "a.js")
    sandboxed(world, step)
    assert (world.read("a.js"), world.read("../store/a")) == ("new\n", "old\n")


def test_a_work_tree_inside_a_bare_repository_is_writable_and_the_repository_is_not(world):
    world.git("commit", "--quiet", "--allow-empty", "-m", "first")
    world.git("clone", "--quiet", "--bare", ".", "../bare")
    world.git("-C", "../bare", "worktree", "add", "--quiet", "feature")
    world.configure(permissions={"write_roots": [str(world.root)]})
    config = world.read("../bare/config")
    edits = [call("write_file", path=path, content="") for path in ["a", "../hooks/pre-push"]]
    world.run(
        *edits, shell("touch b ../hooks/pre-commit; echo x >>../config"), flags="--mode sandbox", cwd="../bare/feature"
    )
    assert (
        world.exists("../bare/feature/a")
        and world.exists("../bare/feature/b")
        and world.read("../bare/config") == config
    )
    assert not world.exists("../bare/hooks/pre-push") and not world.exists("../bare/hooks/pre-commit")


def test_output_through_a_job_arrives_and_the_model_hears_that_jobs_end(world):
    piped, left = sandboxed(world, shell("exec > >(tee log); echo hi"), shell("sleep 600 &")).texts_of("run_shell")
    assert (piped, world.read("log")) == ("hi\n", "hi\n") and "use start_process" in left
