"""A workspace is a private copy of the project, which its commands take for the project itself."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from harness import call, plan, read, say, shell, together, wait_until
from harness.batch import row
from harness.terminal import ENTER
from harness.users import USERS, each_user, state_of, without_namespaces

KEY = "sk-test-0123456789"
START = """
fn sh(command) { let ran = this.exec(["bash", "-ec", command]); if ran.code != 0 { throw ran.stderr; } ran.stdout }
fn here(command) { exec(["bash", "-ec", command]); }
let copy = workspace();
"""


@pytest.fixture(params=USERS)
def user(request):
    yield from each_user(request.param)


def script(world, code, *flags):
    return world.cli(*flags, "script", "eval", START + code)


def q(text):
    return json.dumps(text)


def left(world):
    return list((world.user / ".local/state/rhagent/workspaces").glob("*"))


def files(folder):
    def facts(path):
        return path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path.relative_to(folder): facts(path) for path in folder.rglob("*") if ".git" not in path.parts}


def committed(world, **texts):
    for name, text in texts.items():
        world.write(name, text)
    world.git("add", "--all")
    world.git("commit", "--quiet", "--allow-empty", "-m", "first")


@pytest.mark.namespaces
def test_its_commands_see_all_at_the_projects_path_and_change_none_of_it(user):
    world = user.world
    committed(world, **{".gitignore": "deps\n*.local\n", "a": "committed\n"})
    for name, text in {"a": "edited\n", "new": "untracked\n", "deps/lib": "ignored\n", "my.local": "local\n"}.items():
        world.write(name, text)
    user.execute("true")
    before = state_of(world.project)
    command = "pwd; cat a new deps/lib my.local; echo x | tee a deps/lib deps/b my.local; git commit -qam second"
    result = user.execute(
        user.binary, "script", "eval", START + f'copy.sh({q(command)}) + copy.sh("git log --format=%s")'
    )
    assert result.stdout == f"{world.project}\nedited\nuntracked\nignored\nlocal\nx\nsecond\nfirst\n\n"
    assert state_of(world.project) == before and left(world) == []


@pytest.mark.namespaces
def test_a_commit_in_a_worktrees_workspace_stays_there(world):
    committed(world, a="a")
    world.git("worktree", "add", "--quiet", "../tree")
    before = state_of(world.project / ".git")
    result = world.cli("script", "eval", START + 'copy.sh("git commit --allow-empty -qm second")', cwd="../tree")
    assert result.code == 0 and state_of(world.project / ".git") == before


@pytest.mark.namespaces
def test_an_editable_install_and_a_cargo_build_use_the_workspaces_code(world):
    world.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    world.write(".gitignore", ".venv\ntarget\n")
    world.write("py/demo.py", "print('project')\n")
    world.write("Cargo.toml", '[package]\nname = "demo"\nversion = "0.1.0"\n')
    world.write("src/main.rs", 'fn main() { println!("project"); }\n')
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], cwd=world.project, check=True)
    # This is what an editable install comes to.
    [packages] = world.project.glob(".venv/lib/*/site-packages")
    (packages / "demo.pth").write_text(f"{world.project}/py\n")
    subprocess.run(["cargo", "build", "--offline", "-q"], cwd=world.project, env=world.env, check=True)
    code = """print("Compiling" in copy.exec(["cargo", "build", "--offline"]).stderr);
        copy.sh("sed -i s/project/workspace/ py/demo.py src/main.rs");
        copy.exec([".venv/bin/python", "-m", "demo"]).stdout + copy.sh("cargo run --offline -q")"""
    assert script(world, code).stdout == "false\nworkspace\nworkspace\n\n"
    assert subprocess.check_output([world.project / "target/debug/demo"]) == b"project\n"


EVERY_KIND = """printf '\\0\\1' >binary; printf '\\351\\n' >>latin; chmod +x mode; ln -s mode link; ln -sf mode old_link
    mv dir moved; rm gone; echo more >>'a b'; mkdir -p new/deep; echo new >new/deep/file; touch empty"""


def with_every_kind(world):
    (world.project / "old_link").symlink_to("gone")
    committed(world, **{name: f"{name}\r\n" for name in ["binary", "latin", "mode", "dir/x", "gone", "a b"]})
    expected = world.root / "expected"
    subprocess.run(["cp", "-a", world.project, expected], check=True)
    subprocess.run(["bash", "-ec", EVERY_KIND], cwd=expected, check=True)
    return files(expected)


def test_apply_carries_over_every_kind_of_change(world):
    expected = with_every_kind(world)
    assert script(world, f"copy.sh({q(EVERY_KIND)}); copy.apply(); copy.apply()").stdout == "[]\n"
    assert files(world.project) == expected


def test_so_does_its_patch(world):
    expected = with_every_kind(world)
    world.write("../patch", script(world, f"copy.sh({q(EVERY_KIND)}); copy.diff()").stdout)
    world.git("apply", "../patch")
    assert files(world.project) == expected


def test_a_conflict_applies_nothing_names_the_files_and_leaves_the_workspace(world):
    committed(world, a="one\n", b="one\n", c="one\n")
    code = """copy.sh("echo ours | tee a b c >new"); here("echo theirs | tee a >new; rm b");
        try { copy.apply(); } catch (error) { print(error); } copy.sh("cat a")"""
    assert script(world, code).stdout == "nothing was applied: conflict in a, b, new\nours\n\n"
    assert world.read("c") == "one\n" and world.read("a") == "theirs\n"


def test_apply_agrees_with_git_merge_file(world):
    cases = range(40)
    for seed in cases:
        dice, lines = random.Random(seed), [f"line {number}\n" for number in range(12)]
        world.write(str(seed), "".join(lines))
        for side in ["ours", "theirs"]:
            changed = lines.copy()
            for _ in range(dice.randint(1, 2)):
                at = dice.randrange(len(changed))
                changed[at : at + dice.randint(0, 2)] = [f"{side} {dice.random()}\n"] * dice.randint(0, 2)
            world.write(f"../{side}/{seed}", "".join(changed))
    merges = [["git", "merge-file", "-p", f"../theirs/{it}", str(it), f"../ours/{it}"] for it in cases]
    merges = [subprocess.run(argv, cwd=world.project, capture_output=True, text=True) for argv in merges]
    code = f"""for seed in 0..{len(cases)} {{
        let copy = workspace();
        copy.sh(`cp {world.root}/ours/${{seed}} .`);
        here(`cp ../theirs/${{seed}} .`);
        try {{ copy.apply(); }} catch {{ here(`echo conflict >${{seed}}`); }}
    }}"""
    assert script(world, code).code == 0
    assert [world.read(str(it)) for it in cases] == ["conflict\n" if it.returncode else it.stdout for it in merges]
    assert 5 < sum(it.returncode > 0 for it in merges) < 35


def test_protected_paths_need_approval_and_denied_ones_never_apply(world):
    code = 'copy.exec(["bash", "-c", "touch a; echo {} >.mcp.json"], #{ confine: false }); copy.apply()'
    assert script(world, code, "--mode", "auto-edit").code == 4 and not world.exists("a")
    world.configure(permissions={"deny_write": ["a"]})
    assert "covers a" in script(world, code, "--yes").stderr and not world.exists(".mcp.json")
    world.configure(permissions=None)
    assert script(world, code, "--yes").code == 0 and world.exists(".mcp.json")


def test_a_file_with_a_key_is_applied_whole_and_never_put_in_a_patch(world):
    world.env["OPENAI_API_KEY"] = KEY
    world.write("notes", f"{KEY}\n")
    result = script(world, 'copy.sh("echo more >>notes"); try { copy.diff(); } catch (e) { print(e); } copy.apply();')
    assert "notes is over 10 MB or holds a key" in result.stdout and world.read("notes") == f"{KEY}\nmore\n"


@pytest.mark.namespaces
@pytest.mark.parametrize("mode", ["accept-all", "sandbox"])
def test_an_agent_and_its_hooks_work_in_it_by_the_projects_own_paths(world, mode):
    world.write(".gitignore", "deps\n")
    world.write("deps/lib", "ignored\n")
    world.extension("check", 'fn on_stop(run) { print(exec(["sh", "-c", "pwd; cat a"]).stdout); }')
    steps = (
        call("write_file", path=f"{world.project}/a", content="by a tool\n"),
        shell("pwd; cat a; echo built >deps/out"),
    )
    task = plan(*steps, together(read("deps/lib"), read("deps/out")), say("done"))
    result = script(world, f'agent("main").run({q(task)}, #{{ workspace: copy }}); copy.diff()', "--mode", mode)
    results = world.model.requests[-1].texts("result")
    assert results[1] == f"{world.project}\nby a tool\n" and "ignored" in results[2] and "built" in results[3]
    assert f"Working directory: {world.project} " in world.model.requests[0].system
    assert f"{world.project}\nby a tool" in result.stderr and result.stdout.count("diff --git") == 1
    assert not world.exists("a") and not world.exists("deps/out")


@pytest.mark.namespaces
@pytest.mark.parametrize(("agent", "mode"), [("explore", "normal"), ("main", "sandbox")])
def test_confinement_holds_in_it(world, agent, mode):
    world.write(".env", f"OPENAI_API_KEY={KEY}\n")
    world.write(".gitignore", "deps\n")
    world.write("deps/a.pem", "classified\n")
    world.configure(permissions={"deny_read": ["*.pem"]})
    world.home_file("scripts/policy.rhai", "fn on_tool(request) { allow() }")
    task = plan(shell("cat .env deps/a.pem new | rev; touch .git/x ../outside written"))
    code = f'copy.sh("echo seen >new"); agent("{agent}").run({q(task)}, #{{ workspace: copy }}); copy.sh("ls . .git")'
    listed = script(world, code, "--mode", mode).stdout.split()
    text = world.model.requests[-1].texts("result")[0][::-1]
    assert "seen" in text and KEY not in text and "classified" not in text
    assert "x" not in listed and ("written" in listed) == (mode == "sandbox") and not world.exists("../outside")


@pytest.mark.namespaces
def test_where_namespaces_are_refused_it_is_a_plain_copy_and_says_what_that_lacks(world):
    committed(world, a="one\n")
    argv = [*without_namespaces(), world.binary, "script", "eval", START + 'copy.sh("echo two >a"); copy.apply();']
    done = subprocess.run(argv, cwd=world.project, env=world.env, capture_output=True, text=True)
    assert "no .git or ignored folders" in done.stderr and world.read("a") == "two\n"


def test_a_kept_one_stays_and_a_killed_scripts_is_swept(world):
    kept = Path(script(world, 'copy.sh("touch a"); copy.keep()').stdout.strip())
    running = world.spawn("script", "eval", START + 'here("touch began"); sleep(60)')
    wait_until(lambda: world.exists("began"))
    script(world, "")
    assert len(left(world)) == 2
    running.process.kill()
    running.finish()
    assert "discarded" in script(world, "copy.discard(); copy.diff()").stderr
    assert left(world) == [kept.parent] and (kept / "a").exists()


def test_subagents_edit_side_by_side_and_a_conflict_loses_nothing(world):
    world.home_file("agents/editor.md", "---\ndescription: Edits.\ntools: full\nworkspace: true\n---\nEdit.")
    world.write("a", "1\n2\n3\n4\n5\n")
    # Each waits until all three have their copies.
    meet = f"touch {world.root}/at$$-$RANDOM; while [ $(ls {world.root} | grep -c ^at) -lt 3 ]; do sleep 0.05; done"
    edits = ["s/1/one/", "s/5/five/", "s/5/FIVE/"]
    jobs = [call("run_agent", agent="editor", task=plan(shell(f"{meet}; sed -i {it} a"))) for it in edits]
    world.run(together(*jobs), flags="--yes")
    told = world.model.requests[-1].texts("result")
    assert sum("merged into a" in it for it in told) == 2 and world.read("a").lower() == "one\n2\n3\n4\nfive\n"
    [kept] = left(world)
    assert f"conflict in a. It changed a. Its version of the project is in {kept}/files" in "".join(told)
    world.cli("script", "eval", 'agent("main").chat(#{ resume: true }).rewind(1)')
    assert world.read("a") == "1\n2\n3\n4\n5\n"


@pytest.mark.parametrize("by_script", [False, True])
def test_a_batch_gives_each_row_one_and_returns_its_patch(world, batch, by_script):
    world.write("a", "uncommitted\n")
    world.write("../rows.rhai", 'fn main(row) { exec(["touch", "b"]); agent("main").run(row.prompt) }')
    batch.rows(row(name, shell(f"echo {name} >>a")) for name in "xy")
    assert batch.run("--workspace --yes" + " --script ../rows.rhai" * by_script).code == 0
    assert world.read("a") == "uncommitted\n" and not world.exists("b") and left(world) == []
    assert all(f" uncommitted\n+{name}\n" in patch for name, patch in batch.field("patch").items())


def test_best_shows_each_try_with_its_verdict_and_applies_the_chosen_one(world, repl):
    world.configure(script={"check": "grep fixed a"})
    world.write("a", "broken\n")
    terminal = repl(rows=50)
    terminal.submit("/best 2 " + plan(call("write_file", path="a", content="fixed\n"), say("done")))
    terminal.expect("Apply which?")
    terminal.expect("enter to ")
    assert (
        "Try 2  passes grep fixed a" in terminal.text and "+ fixed" in terminal.text and world.read("a") == "broken\n"
    )
    terminal.press(ENTER)
    terminal.expect("Applied try 1 to 1 file.")
    terminal.ready()
    assert world.read("a") == "fixed\n" and left(world) == []


def test_tracked_files_count_although_a_rule_ignores_them(world):
    for name in ("x.lock", "build/m.py"):
        world.write(name, "old\n")
    world.git("add", ".")
    world.write(".gitignore", "*.lock\nbuild\n")
    assert script(world, 'copy.sh("echo new | tee x.lock build/m.py build/made"); copy.apply()').code == 0
    assert world.read("x.lock") == world.read("build/m.py") == "new\n" and not world.exists("build/made")


def test_a_second_apply_merges_what_changed_since_the_first(world):
    world.write("a", "0\n")
    code = 'copy.sh("echo 1 >a; touch b"); copy.apply(); copy.sh("echo 2 >a; rm b"); copy.apply()'
    assert script(world, code).code == 0 and world.read("a") == "2\n" and not world.exists("b")
