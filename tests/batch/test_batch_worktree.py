"""`--worktree`: each row edits a copy of its own, and returns a patch."""

import pytest

from harness import ECHO, call, shell, wait_until
from harness.batch import row


@pytest.fixture(autouse=True)
def committed(world):
    world.env["TMPDIR"] = str(world.root / "tmp")
    (world.root / "tmp").mkdir()
    world.write("src/a.txt", "old\n")
    world.git("add", "--all")
    world.git("commit", "--quiet", "--message", "Begin")


def edit(text):
    return call("edit_file", path="src/a.txt", old_string="old", new_string=text)


def apply(world, patch):
    world.git("apply", str(world.write("../it.patch", patch)))


def is_tidy(world):
    return len(world.git("worktree", "list").splitlines()) == 1 and not list((world.root / "tmp").iterdir())


def test_rows_edit_the_same_file_side_by_side_and_the_project_is_untouched(world, batch):
    batch.rows([*(row(n, edit(f"new {n}")) for n in range(12)), row("idle")])
    assert batch.run("--worktree --mode auto-edit --jobs 12").code == 0
    patches = batch.field("patch")
    assert all(f"-old\n+new {n}\n" in patches[n] for n in range(12)) and patches["idle"] == ""
    assert world.read("src/a.txt") == "old\n" and is_tidy(world)
    apply(world, patches[3])
    assert world.read("src/a.txt") == "new 3\n"


def test_a_patch_holds_new_deleted_binary_and_committed_changes(world, batch):
    command = r"git rm -q src/a.txt; git commit -qm Go; printf 'caf\351\n' > latin.txt; printf '\0\1' > it.bin"
    batch.rows([row(1, shell(command))])
    batch.run("--worktree --yes")
    apply(world, batch.field("patch")[1])
    assert not world.exists("src/a.txt")
    assert [(world.project / name).read_bytes() for name in ("latin.txt", "it.bin")] == [b"caf\xe9\n", b"\0\1"]


def test_the_worktree_is_the_write_root(world, batch):
    batch.rows([row(1, call("write_file", path=str(world.project / "src/a.txt"), content="x"), ECHO)])
    batch.run("--worktree --yes")
    assert "outside the project" in batch.field("text")[1] and world.read("src/a.txt") == "old\n"


def test_definitions_approvals_and_keys_come_from_the_original_project(world, batch):
    world.provider(api_key_env="TEST_KEY")
    world.write(".rhagent/secrets.toml", '[api_keys]\ntest = "sk-from-the-project"\n')
    world.write(".rhagent/agents/fixer.md", "---\ndescription: Fixes.\ntools: full\n---\nYou are the fixer.")
    world.cli("trust", "--all")
    world.configure(permissions={"allow_write": ["src/**"]})
    batch.rows([row(1, edit("new"))])
    assert batch.run("--worktree --agent fixer").code == 0
    request = world.model.requests[0]
    assert "You are the fixer." in request.system and request.headers["authorization"] == "Bearer sk-from-the-project"


def test_our_git_calls_run_no_hook(world, batch):
    for hook in ["post-checkout", "reference-transaction", "post-index-change", "monitor"]:
        world.write(f".git/hooks/{hook}", f"#!/bin/sh\ntouch {world.project}/hooked\n").chmod(0o755)
    world.git("config", "core.fsmonitor", str(world.project / ".git/hooks/monitor"))
    batch.rows([row(1, edit("new"))])
    assert batch.run("--worktree --yes").code == 0 and not world.exists("hooked")


def test_a_scripts_files_programs_and_agents_all_work_in_the_worktree(world, batch):
    script = 'fn main(row) { write_text("b.txt", "b"); exec(["touch", "c.txt"]); agent("main").run(row.prompt) }'
    world.write("task.rhai", script)
    batch.rows([row(1, edit("new"))])
    batch.run("--worktree --yes --script task.rhai")
    assert all(f"b/{name}" in batch.field("patch")[1] for name in ["src/a.txt", "b.txt", "c.txt"])
    assert not world.exists("b.txt") and not world.exists("c.txt")


def test_a_row_starts_in_the_same_subfolder(world, batch):
    batch.rows([row(1, call("write_file", path="b.txt", content="b"))])
    world.cli("batch", "../rows.jsonl", "--out", "../out.jsonl", "--worktree", "--yes", cwd="src")
    assert "+++ b/src/b.txt" in batch.field("patch")[1]


def test_uncommitted_changes_are_pointed_out(world, batch):
    world.write("src/a.txt", "draft\n")
    batch.rows([row(1)])
    assert "without your uncommitted changes" in batch.run("--worktree").stderr


def test_the_next_run_removes_what_a_killed_batch_left(world, batch):
    batch.rows([row(1, {"delay": 600})])
    running = batch.start("--worktree")
    wait_until(lambda: world.model.requests)
    running.process.kill()
    running.finish()
    assert not is_tidy(world)
    batch.rows([row(1)])
    assert batch.run("--worktree").code == 0 and is_tidy(world)


def test_a_stopped_batch_leaves_no_worktree(world, batch):
    batch.rows(row(n, {"delay": 600}) for n in range(3))
    running = batch.start("--worktree")
    wait_until(lambda: len(world.model.requests) == 3)
    running.process.terminate()
    running.finish()
    assert is_tidy(world) and batch.lines == []


def test_a_repository_with_no_commit_is_refused(world, batch):
    world.git("checkout", "--quiet", "--orphan", "empty")
    batch.rows([row(1)])
    result = batch.run("--worktree")
    assert result.code == 2 and "needs a git repository with a commit" in result.stderr


def test_going_on_without_the_flag_is_refused(world, batch):
    batch.rows([row(1)])
    batch.run("--worktree")
    batch.rows([row(1), row(2, shell("touch made"))])
    result = batch.run("--yes")
    assert result.code == 2 and "pass --worktree again" in result.stderr and not world.exists("made")


def test_a_row_that_is_a_new_file_gets_a_note(world, batch):
    world.write("new.py", "")
    assert "new files" in batch.run("--worktree --glob '*.py' --prompt '$path'", source="").stderr


def test_a_rows_branches_and_commits_stay_out_of_the_repository(world, batch):
    world.git("config", "user.signingkey", "the-projects")
    before = world.git("for-each-ref")
    batch.rows([row(1, shell("git switch -qc mine; git tag v1; git config user.signingkey"), ECHO)])
    batch.run("--worktree --yes")
    assert "the-projects" in batch.field("text")[1] and world.git("for-each-ref") == before


def test_a_tracked_file_under_an_ignore_rule_is_in_the_patch(world, batch):
    world.write(".gitignore", "src/\n")
    world.git("add", ".gitignore")
    world.git("commit", "--quiet", "--message", "Ignore")
    batch.rows([row(1, edit("new"), shell("touch src/built"))])
    batch.run("--worktree --yes")
    assert "+new" in batch.field("patch")[1] and "built" not in batch.field("patch")[1]
