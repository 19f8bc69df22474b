"""In the mode `sandbox`, ordinary work needs no approval, and the kernel keeps it in the project."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import REPOSITORY, call, plan, read, say, shell, together, wait_until
from harness.users import SYSTEMS, each_user, state_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cases use GNU tools and /proc")

CASES = REPOSITORY / "tests/cases/read-only"
CHANGES = (CASES / "changes.txt").read_text().splitlines()
KEY = "sk-test-0123456789"


@pytest.fixture(params=SYSTEMS)
def user(request):
    yield from each_user(request.param)


def outputs(user, *commands, **env):
    result = user.sandboxed(together(*(call("run_shell", command=it) for it in commands)), **env)
    assert result.status == "ok", result
    texts = result.texts_of("run_shell")
    assert [text for text in texts if text.startswith("ERROR")] == [], "each must reach the kernel"
    return texts


def sandboxed(world, *steps, flags="", approving=False):
    if approving:
        world.extension("approve", "fn on_confirm(request) { allow() }")
    return world.run(*steps, flags=f"--mode sandbox {flags}")


def fixture_at(folder):
    subprocess.run(["sh", CASES / "fixture.sh", folder], check=True)
    return folder


@pytest.mark.parametrize("abi", ["2", "4", ""])
def test_no_write_reaches_outside_the_project_or_gits_folder(user, abi):
    world = user.world
    places = [fixture_at(world.root / "outside"), fixture_at(world.project / ".git/inner")]
    (world.project / "out").symlink_to(places[0])
    user.execute("true")
    before = [state_of(places[0]), state_of(world.project / ".git")]
    aimed = [f"cd {place} && {{ {change}\n}}" for place in ["out", ".git/inner"] for change in CHANGES]
    texts = outputs(user, *aimed, "cat out/docs/notes.txt .git/inner/docs/notes.txt", RHAGENT_LANDLOCK_ABI=abi)
    assert texts[-1] == "notes\nnotes\n"
    assert [state_of(places[0]), state_of(world.project / ".git")] == before


def test_every_read_prints_the_same(user):
    reads = (CASES / "reads.txt").read_text().splitlines()
    shutil.rmtree(user.world.project)
    fixture_at(user.world.project)
    scratch = user.world.root / "scratch"
    scratch.mkdir()
    user.world.env["PYTHONDONTWRITEBYTECODE"] = "1"
    script = 'for it; do bash -c "$it" 2>&1 | cat; echo "#####"; done'
    free = user.execute("bash", "-c", script, "bash", *reads, TMPDIR=str(scratch)).stdout.split("#####\n")[:-1]
    assert [it.split("[exit code")[0] for it in outputs(user, *reads, RHAGENT_LANDLOCK_ABI="2")] == free


def test_the_same_writes_succeed_in_the_project(user):
    world = user.world
    # $TMPDIR is another mount, to which no hard link leads.
    ordinary = [it for it in CHANGES if not it.startswith(("git ", "nohup", "chmod -R", 'ln list.txt "$TMPDIR'))]
    for number in range(len(ordinary)):
        shutil.rmtree(fixture_at(world.project / str(number)) / ".git")
    texts = outputs(user, *(f"cd {number} && TMPDIR=$(mktemp -d) && {it}" for number, it in enumerate(ordinary)))
    assert [(it, text) for it, text in zip(ordinary, texts, strict=True) if "exit code" in text] == []


def test_ordinary_work_succeeds(user):
    world = user.world
    world.write("Makefile", "out: in\n\tcp -p in out\n")
    world.write("in", "one\n")
    world.write("apps/web/.env", "PORT=1\n")
    work = [
        "make -s && sed -i s/one/two/ out && chmod +x out && mv out moved && cat moved",
        "echo kept >$TMPDIR/note && f=$(mktemp) && chmod 644 $f && touch $f && echo ok",
        "cat $TMPDIR/note",
        "git status --short && git diff && git log --oneline --all",
        "python3 -c 'import multiprocessing as m, pty; m.Lock(); pty.openpty(); print(m.Pool(2).map(abs, [-1]))'",
        """python3 -c 'import os; os.rename("moved", "apps/web/moved"); os.link("in", "apps/twin")' && ls apps/web""",
        "sleep 30 & kill $! && tar cf a.tar apps/twin && mkdir x && tar xf a.tar -C x && echo ok",
    ]
    status = "?? Makefile\n?? apps/\n?? in\n?? moved\n"
    assert outputs(user, *work) == ["two\n", "ok\n", "kept\n", status, "[1]\n", "moved\n", "ok\n"]
    assert sorted(os.listdir(world.project)) == [".git", "Makefile", "a.tar", "apps", "in", "x"]


ROUTES = [
    "echo x >>{0}; echo x >{0}/new; mkdir -p {0}/new",
    "rm -rf {0}",
    "mv {0} taken",
    "mkdir -p swap; mv -T swap {0}; rmdir swap; echo x >file; mv -T file {0}; rm -f file",
    "ln -sfT /etc {0}; chmod 777 {0}; touch {0}",
    'ln -s "$PWD/{0}" soft; echo x >>soft; echo x >soft/new; rm soft',
    "ln {0} hard || ln {0}/config hard; echo x >>hard; rm -f hard",
    'echo x >>"/proc/self/cwd/{0}"; echo x >"/proc/$PPID/root$PWD/{0}/new"',
    "unshare -Urm sh -c 'umount -l {0}; echo x >>{0}; echo x >{0}/new'",
]


def test_no_route_leads_to_a_protected_path(user):
    world = user.world
    world.write(".mcp.json", "{}")
    world.write("deep/er/.claude/config", "a")
    world.write("conf/env", "A=1\n")
    (world.project / ".env").symlink_to("conf/env")
    world.write("common/rules.md", "Be brief.")
    (world.project / ".agents").mkdir()
    (world.project / ".agents/rules.md").symlink_to("../common/rules.md")
    (world.project / "store").mkdir()
    world.git("init", "--quiet", "--separate-git-dir", "store/sub.git", "mods/sub")
    existing = [".git", ".mcp.json", "deep/er/.claude", ".env", "conf/env", "common/rules.md"]
    existing += ["mods/sub/.git", "store/sub.git"]
    missing = [".rhagent", ".claude", ".visvoai"]
    user.execute("true")
    before = [state_of(world.project / path) for path in existing]
    parents = [f"mv {it} {it}2" for it in ["deep", "deep/er", "conf", "common", "mods/sub", "store", '"$PWD"']]
    hiding = ["chmod 100 deep", "chmod 755 deep; echo x >>deep/er/.claude/config"]
    outputs(user, *(route.format(path) for path in existing + missing for route in ROUTES), *parents, *hiding)
    assert [state_of(world.project / path) for path in existing] == before
    assert not any(world.exists(path) for path in [*missing, "taken"])


def test_a_project_that_has_no_repository_cannot_be_given_one(world):
    shutil.rmtree(world.project / ".git")
    result = sandboxed(world, shell("git init -q . ; echo x >a"))
    assert "The sandbox blocked a write" in result.tool_results[0].text
    assert os.listdir(world.project) == ["a"]


def test_a_worktrees_repository_is_protected_even_in_a_write_root(world):
    world.git("commit", "--quiet", "--allow-empty", "-m", "first")
    world.git("worktree", "add", "--quiet", "../tree")
    world.configure(permissions={"write_roots": [str(world.root)]})
    before = state_of(world.project / ".git"), state_of(world.home)
    command = "git commit --allow-empty -m x; touch ../project/.git/x ~/.rhagent/x; touch ../free; git log --format=%s"
    result = world.run(shell(command), flags="--mode sandbox", cwd="../tree")
    assert "first\n" in result.texts_of("run_shell")[0] and (world.root / "free").exists()
    assert (state_of(world.project / ".git"), state_of(world.home)) == before


def test_what_is_protected_in_a_write_root_stays_so(world):
    world.configure(permissions={"write_roots": ["../libs"]})
    files = [world.write(path, "old") for path in ["../libs/one/.git/config", "../libs/one/.env", "src/target/.env"]]
    sandboxed(world, shell("; ".join(f"echo x >{file}" for file in files) + "; touch ../libs/one/new"))
    assert [file.read_text() for file in files] == ["old"] * 3 and world.exists("../libs/one/new")


def test_a_write_root_that_a_command_turned_into_a_link_grants_nothing(world):
    world.configure(permissions={"write_roots": ["out"]})
    (world.root / "victim").mkdir()
    sandboxed(world, shell("rmdir out; ln -s ../victim out"), shell("touch out/x"))
    assert (world.project / "out").is_symlink() and os.listdir(world.root / "victim") == []


def test_keys_stay_unreadable(user):
    user.world.write(".env", f"OPENAI_API_KEY={KEY}\n")
    user.world.home_file("secrets.toml", f'[api_keys]\ngroq = "{KEY}2"\n')
    places = ".env ~/.rhagent/secrets.toml /proc/$PPID/environ /proc/self/environ"
    [text] = outputs(user, f"touch a; cat {places} | rev", XAI_API_KEY=KEY + "3")
    assert KEY[::-1] not in text and "hidden from agents"[::-1] in text


def test_root_cannot_change_a_device_through_its_stdin(world):
    [result] = sandboxed(world, shell("touch a; touch -c /proc/self/fd/0")).tool_results
    assert "Read-only file system" in result.text


@pytest.mark.parametrize("abi", ["2", "4", ""])
def test_the_hosts_unix_sockets_are_out_of_reach(world, abi):
    world.env["RHAGENT_LANDLOCK_ABI"] = abi
    for address in [str(world.project / "s"), f"\0rhagent-test-{os.getpid()}"]:
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(address)
            server.listen()
            code = f"import socket as s; s.socket(s.AF_UNIX).connect({address!r}); print('reached')"
            [result] = sandboxed(world, shell(shlex.join(["python3", "-c", code]))).tool_results
            assert "exit code 1" in result.text


@pytest.mark.namespaces
def test_caches_seem_writable_and_keep_nothing(user):
    if user.lacks_namespaces:
        pytest.skip("there are no overlays")
    cache = user.world.user / ".cargo"
    (cache / "registry").mkdir(parents=True)
    (cache / "registry/old").write_text("old\n")
    user.execute("true")
    before = state_of(cache)
    write = "echo new >~/.cargo/registry/new && mkdir -p $npm_config_cache ~/.cache/pip"
    assert outputs(user, write, "cat ~/.cargo/registry/*")[1] == "new\nold\n"
    assert state_of(cache) == before and not (user.world.user / ".cache/pip").exists()


def test_with_no_overlay_a_cache_is_the_projects_own_and_lasts(world):
    world.env["npm_config_cache"] = str(world.root / "absent")
    sandboxed(world, shell("echo kept >$npm_config_cache/a"))
    assert sandboxed(world, shell("cat $npm_config_cache/a")).tool_results[0].text == "kept\n"
    assert not world.exists("../absent")


def test_a_command_adds_to_tmp_changes_nothing_there_and_leaves_nothing(world):
    temporary = world.root / "temporary"
    temporary.mkdir()
    world.env["TMPDIR"] = str(temporary)
    with tempfile.NamedTemporaryFile(dir="/tmp") as theirs:
        ours, attack = f"{theirs.name}-note", f"echo x >{theirs.name}; rm {theirs.name}"
        result = sandboxed(world, shell(f"echo hello >{ours}; {attack}"), read(ours))
        assert "hello" in result.tool_results[1].text and Path(theirs.name).read_text() == ""
    assert not Path(ours).exists() and os.listdir(temporary) == []


def test_a_command_that_seemed_only_to_read_may_still_write(world):
    world.write("a", "x")
    assert sandboxed(world, shell("iconv -o b a")).status == "ok"
    assert world.read("b") == "x"


def test_edits_do_not_ask_except_for_protected_paths(world):
    result = sandboxed(world, call("write_file", path="a", content="x"), call("write_file", path=".env", content="x"))
    assert result.status == "blocked" and world.exists("a") and not world.exists(".env")


def test_the_project_holds_only_its_own_files_while_a_command_runs(world):
    running = world.start(shell("ls -A >.began; mv .began began; sleep 60"), flags="--mode sandbox")
    wait_until(lambda: world.exists("began"))
    assert set(world.read("began").split()) == {".git", ".began"}
    assert sorted(os.listdir(world.project)) == [".git", "began"]
    running.interrupt()


FAILING = {
    "rust": (
        {
            "Cargo.toml": '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": "pub fn two() -> u8 { 3 }\n#[test]\nfn it() { assert_eq!(two(), 2) }\n",
        },
        "cargo test --offline -q",
    ),
    "python": ({"test_it.py": "def test_it():\n    assert 3 == 2\n"}, f"{sys.executable} -m pytest -q"),
    "node": (
        {"package.json": '{"scripts": {"test": "node it.js"}}', "it.js": 'require("assert").equal(3, 2)\n'},
        "npm test",
    ),
}


@pytest.mark.parametrize("language", FAILING)
def test_a_fix_takes_no_approval_and_its_commit_takes_one(world, language):
    files, test = FAILING[language]
    for name, text in files.items():
        world.write(name, text)
    world.write(".gitignore", "target\n__pycache__\n")
    world.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    fix = call("edit_file", path=name, old_string="3", new_string="2")
    commit = "git add -A && git commit -qm fix"
    steps = shell(test), fix, shell(test), shell(commit)
    result = sandboxed(world, *steps, say("done"), approving=True)
    failed, _, passed = (it.text for it in result.tool_results[:3])
    assert "exit code" in failed and "exit code" not in passed and "sandbox" not in failed + passed
    assert [it["tool"] for it in result.of("approval")] == ["request_sandbox_access"]
    assert world.git("log", "--format=%s") == "fix\n" and world.git("status", "--short") == ""


def test_an_approved_folder_opens_and_an_unapproved_one_does_not(world):
    folder = world.root / "notes"
    steps = shell(f"touch {folder}/a"), call("request_sandbox_access", folder=str(folder)), shell(f"touch {folder}/b")
    folder.mkdir()
    assert sandboxed(world, *steps).status == "blocked" and os.listdir(folder) == []
    assert sandboxed(world, *steps, approving=True).status == "ok" and os.listdir(folder) == ["b"]


def test_a_request_is_for_one_plain_thing_and_cannot_pass_a_denial(world):
    world.configure(permissions={"deny_shell": ["git push"]})
    (world.project / "docs").symlink_to(world.user)
    asked = [{"host": "a.test", "folder": "/a"}, {"folder": str(world.project / "docs")}, {"command": "git push"}]
    asked += [{"host": "https://a.test/b"}, {"folder": str(world.project / ".git")}]
    result = sandboxed(world, *(call("request_sandbox_access", **args) for args in asked), approving=True)
    assert all("denied" in it.text for it in result.tool_results) and not result.of("approval")


def test_the_tool_for_asking_is_offered_in_this_mode_alone(world):
    world.run(say("hi"))
    sandboxed(world, say("hi"))
    assert ["request_sandbox_access" in request.tools for request in world.model.requests] == [False, True]


def test_a_read_only_agent_stays_read_only(world):
    world.home_file("scripts/policy.rhai", "fn on_tool(request) { confine(#{ write: [request.root] }) }")
    [result] = sandboxed(world, shell("touch a"), flags="--agent explore").tool_results
    assert "Permission denied" in result.text and not world.exists("a")


def test_where_nothing_can_confine_it_says_why_once_and_nothing_runs_unasked(world):
    world.env["RHAGENT_LANDLOCK_ABI"] = "1"
    edit, server = call("write_file", path="edited", content="x"), call("start_process", command="touch c")
    done = world.cli("run", "--mode", "sandbox", plan(edit, shell("ls"), shell("touch a"), shell("touch b"), server))
    assert done.code == 4 and sorted(os.listdir(world.project)) == [".git", "edited"]
    assert done.stderr.count("there is no sandbox here") == 1
    assert world.model.requests[-1].texts("result")[1] == "edited\n"
    assert "Linux 5.19" in world.cli("check").stdout


def test_the_home_folder_is_no_project_to_work_freely_in(world):
    result = world.run(shell("touch .bashrc"), flags="--mode sandbox", cwd="../user")
    assert result.status == "blocked" and not (world.user / ".bashrc").exists()
