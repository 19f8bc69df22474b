"""Restrictions bind from any layer with no approval, and rules on commands cover what people really write."""

import os
import signal

import pytest

from harness import call, read, shell, wait_until
from harness.world import is_running

KEY = "sk-test-0123456789"


def restrict(world, **rules):
    lines = "".join(f"{name} = {values!r}\n" for name, values in rules.items())
    world.write(".rhagent/config.toml", f"[permissions]\n{lines}")


def write(path):
    return call("write_file", path=path, content="new\n")


@pytest.fixture
def secrets(world):
    for path in ["vault/a", "deep/b.pem", "node_modules/c.pem"]:
        world.write(path, "classified\n")
    world.write("open", "public\n")
    (world.user / "diary").write_text("classified\n")
    (world.project / "alias").symlink_to("vault")
    restrict(world, deny_read=["Read(./vault/**)", "*.pem", "~/diary"])
    return ["vault/a", "alias/a", "deep/b.pem", "deep/../deep/b.pem", "node_modules/c.pem", "~/diary"]


def test_a_projects_denials_need_no_approval_and_its_grants_still_do(world):
    restrict(world, deny_shell=["touch a"], deny_tools=["web_*"])
    assert world.cli("trust", "--json").stdout.strip() == "[]"
    restrict(world, deny_shell=["touch a"], deny_tools=["web_*"], allow_shell=["touch"])
    result = world.run(shell("touch a"), shell("touch b"))
    assert "deny_shell forbids" in result.tool_results[0].text and not world.exists("b")
    assert "web_fetch" not in world.model.requests[0].tools
    denied = world.cli("--yes", "script", "eval", 'tool("web_fetch").run(#{ url: "http://127.0.0.1:1" })')
    assert "deny_tools forbids" in denied.stderr


def test_a_denial_that_fits_no_tool_is_reported(world):
    restrict(world, deny_tools=["webfetch"])
    assert "did you mean `web_fetch`" in world.cli("check").stdout


def test_a_new_denial_leaves_an_approval_standing(world):
    restrict(world, allow_shell=["touch"], deny_shell=["touch a"])
    world.cli("trust", "--all")
    restrict(world, allow_shell=["touch"], deny_shell=["touch a", "touch b"])
    world.run(shell("touch a"), shell("touch b"), shell("touch c"))
    assert [world.exists(name) for name in "abc"] == [False, False, True]


def test_deny_read_holds_for_the_file_tools(world, secrets):
    searches = [call("search", pattern="classif.ed|public", path=it, ignored=True) for it in [".", "alias", "~"]]
    edit = call("edit_file", path="deep/b.pem", old_string="classifie", new_string="x")
    result = world.run(*searches, edit, *map(read, secrets), flags="--yes")
    assert "public" in result.tool_results[0].text
    assert not any("classified" in it.text for it in result.tool_results)
    assert all("deny_read" in it.text for it in result.tool_results)


@pytest.mark.parametrize("flags", ["", "--agent explore", pytest.param("--mode sandbox", marks=pytest.mark.namespaces)])
def test_deny_read_holds_for_every_confined_command(world, secrets, flags):
    result = world.run(shell(f"cat open {' '.join(secrets)}"), shell("grep -r . . --exclude-dir=.git"), flags=flags)
    assert result.status == "ok", "what is hidden on purpose is no reason to run unconfined"
    assert all("public" in it.text and "classified" not in it.text for it in result.tool_results)


def test_deny_read_holds_for_mentions(world, secrets, repl):
    assert "hidden from agents by `deny_read`" in repl().enter("see @alias/a")
    assert world.model.requests == []


def test_deny_write_holds_for_the_file_tools_in_any_mode(world):
    restrict(world, deny_write=["migrations/**", "*.lock"])
    world.write("migrations/1.sql", "old\n")
    (world.project / "m").symlink_to("migrations")
    patch = call("apply_patch", input="*** Begin Patch\n*** Delete File: migrations/1.sql\n*** End Patch")
    result = world.run(*map(write, ["migrations/2.sql", "m/1.sql", "a/b.lock"]), patch, flags="--yes")
    assert all("`deny_write` covers it" in it.text for it in result.tool_results)


@pytest.mark.namespaces
def test_deny_write_holds_in_the_sandbox(world):
    restrict(world, deny_write=["db/migrations", "*.lock", "/prod/keys"])
    for path in ["db/migrations/1.sql", "a/b.lock"]:
        world.write(path, "old\n")
    attempts = "echo x >a/b.lock; rm -r db; mv a c; mv db d; mkdir -p prod/keys; touch db/free"
    world.run(shell(attempts), flags="--mode sandbox")
    assert world.read("a/b.lock") == world.read("db/migrations/1.sql") == "old\n"
    assert world.exists("db/free") and not world.exists("prod/keys")


@pytest.mark.parametrize("link", [".mcp.json", ".env", ".claude", ".claude/settings.json"])
def test_a_protected_thing_is_protected_wherever_it_really_lies(world, link):
    (world.project / link).parent.mkdir(exist_ok=True)
    (world.project / link).symlink_to(world.project / "elsewhere")
    real = "elsewhere/settings.json" if link == ".claude" else "elsewhere"
    assert world.run(write(real), flags="--mode auto-edit").status == "blocked"
    assert not world.exists("elsewhere")


def test_the_file_tools_leave_a_repository_that_lies_in_the_project_alone(world):
    world.git("init", "--quiet", "--separate-git-dir", "store")
    assert "inside .git" in world.run(write("store/hooks/pre-commit"), flags="--yes").tool_results[0].text


def test_cd_and_plain_filters_may_stand_beside_an_allowed_command(world):
    world.configure(permissions={"allow_shell": ["touch"]})
    world.write("sub/keep", "")
    world.run(shell(f"cd {world.project}/sub && touch a 2>&1 | grep -v x | tail -3"))
    assert world.exists("sub/a")
    assert world.run(shell("touch b; tail -3 <sub/keep")).status == "blocked"
    for other in ["cd ..", "tail ../user/.gitconfig", "grep -r x", "sort -o out", "rm -f x"]:
        [result] = world.run(shell(f"{other}; touch b")).tool_results
        assert f"`{other}` matches nothing in allow_shell" in result.text and not world.exists("b")


@pytest.mark.parametrize("command", ["bash <<< 'touch x'", "sh <<END\ntouch x\nEND", "echo touch x | bash -s"])
def test_deny_shell_sees_what_a_shell_is_fed(world, command):
    world.configure(permissions={"deny_shell": ["touch"]})
    assert "deny_shell forbids" in world.call("run_shell", command=command).text


@pytest.mark.parametrize(
    "command", ["""awk '$1 > "a"' f""", "grep -rn socket f | awk '{print $1}'", "git clean -n", "pip list", "tail f"]
)
def test_a_reader_runs_confined_with_no_prompt(world, command):
    world.write("f", "socket\nPermissionError: [Errno 13] Permission denied\nerror: Permission denied\n")
    result = world.run(shell(command))
    assert result.code == 0 and not result.of("approval") and "read-only" not in result.tool_results[0].text


def test_a_refusal_is_in_english_whatever_the_users_language(world):
    world.env["LANGUAGE"] = "de"
    assert world.run(shell("echo $LANGUAGE")).tool_results[0].text == "C\n"


@pytest.mark.parametrize("key", [KEY, "sk-abc$def-0123456"])
def test_a_key_in_dotenv_is_used_whole_and_hidden_beside_a_bad_line(world, key):
    world.provider(api_key_env="TEST_KEY")
    world.write(".env", f"OPENAI_API_KEY=<your key here>\nTEST_KEY={key}\n")
    result = world.run(read(".env"))
    assert world.model.requests[0].headers["authorization"] == f"Bearer {key}"
    assert "hidden from agents" in result.tool_results[0].text
    assert ".env:1" in world.cli("check").stdout


def test_a_key_written_under_a_provider_is_hidden(world):
    world.provider(api_key=KEY)
    assert "hidden from agents" in world.run(read("~/.rhagent/config.toml")).tool_results[0].text


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="it rests on F_SETSIG")
def test_a_command_and_its_jobs_end_when_rhagent_is_killed(world):
    running = world.start(shell("sleep 60 & echo $$ $! >pids.new; mv pids.new pids; wait"), flags="--yes")
    wait_until(lambda: world.exists("pids"))
    running.process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(is_running(int(pid)) for pid in world.read("pids").split()), 20)
