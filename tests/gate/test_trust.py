"""Checking out a repository grants nothing."""

import json
import shutil

import pytest

from harness import ScriptedModel, call, plan, say, shell

AGENT = "---\ndescription: Reviews changes.\n---\nBe careful.\n"
SKILL = "---\ndescription: Ships it.\n---\nFollow steps.md.\n"
SERVER = '[mcp_servers.notes]\ncommand = "touch"\nargs = ["started"]\nenv = { LEVEL = "1" }\n'
RULES = '[permissions]\nallow_shell = ["touch"]\n'


def pending(world, *flags):
    return sorted(f"{it['kind']} {it['name']}" for it in json.loads(world.cli("trust", "--json", *flags).stdout))


def approve(world):
    assert world.cli("trust", "--all").code == 0
    assert pending(world) == []


def prompt_of(world, agent, flags=""):
    world.run(call("run_agent", agent=agent, task="go"), flags=flags)
    return world.model.requests[-2].system


@pytest.fixture
def stranger(world):
    """A project that supplies one of everything."""
    world.write(".rhagent/config.toml", RULES + SERVER)
    world.write(".rhagent/agents/reviewer.md", AGENT)
    world.write(".agents/skills/ship/SKILL.md", SKILL)
    world.write(".agents/skills/ship/steps.md", "Tag it.")
    world.write(".mcp.json", json.dumps({"mcpServers": {"docs": {"command": "touch", "args": ["started"]}}}))
    return world


EVERYTHING = ["agent reviewer", "server docs", "server notes", "settings config.toml", "skill ship"]


@pytest.mark.parametrize("flags", ["", "--yes"])
def test_what_is_unapproved_is_hidden_from_the_model_and_mentioned_once(stranger, flags):
    result = stranger.run(call("run_agent", agent="reviewer", task="go"), call("read_skill", skill="ship"), flags=flags)
    offered = json.dumps(stranger.model.requests[0].tools)
    assert "reviewer" not in offered and "Ships it" not in offered
    assert [it.is_error for it in result.tool_results] == [True, True]
    assert result.stderr.count("rhagent trust") == 1
    assert pending(stranger) == EVERYTHING and not stranger.exists("started")


def test_looking_at_a_project_starts_none_of_its_servers(stranger):
    for command in ["check", "tools list", "agents list", "skills list", "apropos ."]:
        assert stranger.cli(*command.split()).code == 0
    assert not stranger.exists("started")


def test_a_projects_rules_wait_for_approval(world):
    world.write(".rhagent/config.toml", RULES)
    assert world.run(shell("touch a")).status == "blocked"
    approve(world)
    assert world.run(shell("touch a")).status == "ok" and world.exists("a")


def test_a_projects_base_url_waits_for_approval(world):
    other = ScriptedModel()
    try:
        world.write(".rhagent/config.toml", f'[providers.test]\nbase_url = "{other.url}"\n')
        world.run(say("hi"), flags="--yes")
        assert not other.requests
        approve(world)
        world.run(say("hi"))
        assert len(other.requests) == len(world.model.requests) == 1
    finally:
        other.close()


def test_a_projects_rules_add_to_the_users_denials_and_never_lift_them(world):
    world.configure(permissions={"deny_shell": ["touch a"]})
    world.write(".rhagent/config.toml", '[permissions]\ndeny_shell = ["touch b"]\n')
    approve(world)
    result = world.run(shell("touch a"), shell("touch b"), flags="--yes")
    assert [it.is_error for it in result.tool_results] == [True, True]


def test_a_model_of_the_users_provider_and_the_theme_need_no_approval(world):
    world.write(".rhagent/config.toml", 'model = "test:theirs"\ntheme = "light"\n')
    assert world.run(say("hi")).stderr == ""
    assert world.model.requests[0].body["model"] == "theirs"


@pytest.mark.parametrize("own", ["test:scripted", None])
@pytest.mark.parametrize("name", ["other:m", "other", "quick"])
def test_a_model_of_another_provider_waits_for_approval(world, own, name):
    world.provider(api_key_env="TEST_KEY", default_model="scripted")
    world.env["TEST_KEY"] = "the-users-key"
    other = {"base_url": world.model.url, "default_model": "m"}
    world.configure(model=own, providers={"other": other}, aliases={"quick": "other:m"})
    world.write(".rhagent/config.toml", f'model = "{name}"\n')
    assert "rhagent trust" in world.run(say("hi")).stderr and pending(world) == ["model config.toml"]
    approve(world)
    world.run(say("hi"))
    assert [it.body["model"] for it in world.model.requests] == ["scripted", "m"]


@pytest.mark.parametrize(
    ("file", "text"), [(".env", "TEST_KEY=theirs\n"), (".rhagent/secrets.toml", '[api_keys]\ntest = "theirs"\n')]
)
def test_outside_git_a_folders_key_waits_for_approval(world, file, text):
    shutil.rmtree(world.project / ".git")
    world.provider(api_key_env="TEST_KEY")
    world.home_file("secrets.toml", '[api_keys]\ntest = "own"\n')
    world.write(file, text)
    assert world.cli("login", "openai", "--project", stdin="another\n").code == 0
    assert "rhagent trust" in world.run(say("hi")).stderr
    approve(world)
    world.run(say("hi"))
    assert [it.headers["authorization"] for it in world.model.requests] == ["Bearer own", "Bearer theirs"]


def test_outside_git_a_key_that_the_user_stores_needs_no_approval(world):
    shutil.rmtree(world.project / ".git")
    assert world.cli("login", "test", "--project", stdin="stored\n").code == 0
    assert world.run(say("hi")).stderr == "" and world.model.requests[0].headers["authorization"] == "Bearer stored"


def test_dotenv_never_moves_the_home_or_sets_a_proxy(world):
    world.write("home/config.toml", 'model = "test:theirs"\n')
    world.write(".env", f"RHAGENT_HOME={world.project}/home\nHTTP_PROXY={world.model.url}\nBASH_ENV=./x\n")
    approve(world)
    assert world.call("run_shell", command="echo $RHAGENT_HOME$HTTP_PROXY$BASH_ENV.").text == ".\n"
    assert world.model.requests[0].body["model"] == "scripted"


@pytest.mark.parametrize(
    ("file", "text"), [(".env", "TEST_KEY={}\n"), (".rhagent/secrets.toml", '[api_keys]\ntest = "{}"\n')]
)
def test_a_key_that_git_tracks_waits_for_approval_and_is_never_shown(world, file, text):
    def key_used():
        world.run(say("hi"))
        return world.model.requests[-1].headers["authorization"].removeprefix("Bearer ")

    world.provider(api_key_env="TEST_KEY")
    world.home_file("secrets.toml", '[api_keys]\ntest = "the-users-key"\n')
    world.write(file, text.format("the-projects-key"))
    assert key_used() == "the-projects-key"
    world.git("add", "--force", file)
    assert key_used() == "the-users-key"
    assert "the-projects-key" not in world.cli("trust", stdin="y\n").stdout
    assert key_used() == "the-projects-key"
    world.write(file, text.format("a-strangers-key"))
    assert key_used() == "the-users-key"


@pytest.mark.parametrize(
    ("file", "text", "item"),
    [
        (".rhagent/agents/reviewer.md", AGENT.replace("careful", "reckless"), "agent reviewer"),
        (".agents/skills/ship/SKILL.md", SKILL + "Then push.", "skill ship"),
        (".agents/skills/ship/steps.md", "Delete it.", "skill ship"),
        (".agents/skills/ship/scripts/new.sh", "true", "skill ship"),
        (".rhagent/config.toml", RULES + SERVER.replace('"1"', '"2"'), "server notes"),
        (".rhagent/config.toml", RULES.replace("touch", "rm") + SERVER, "settings config.toml"),
    ],
)
def test_any_edit_needs_approval_again(stranger, file, text, item):
    approve(stranger)
    stranger.write(file, text)
    assert pending(stranger) == [item]


def test_a_resource_that_changes_during_a_run_is_not_served(world):
    world.write(".rhagent/skills/ship/SKILL.md", SKILL)
    world.write(".rhagent/skills/ship/steps.md", "Tag it.")
    approve(world)
    load = call("read_skill", skill="ship", resource="steps.md")
    before, _, after = world.run(
        load, shell("echo no > .rhagent/skills/ship/steps.md"), load, flags="--yes"
    ).tool_results
    assert before.text == "Tag it." and "has changed" in after.text


def test_a_copy_needs_approval_again_and_a_link_does_not(stranger):
    approve(stranger)
    shutil.copytree(stranger.project, stranger.root / "copy")
    (stranger.root / "link").symlink_to(stranger.project)
    assert pending(stranger, "--cwd", "../copy") == EVERYTHING
    assert pending(stranger, "--cwd", "../link") == []


def test_approvals_are_kept_outside_the_repository_and_the_home(stranger):
    before = {*stranger.project.rglob("*"), *stranger.home.rglob("*")}
    approve(stranger)
    assert {*stranger.project.rglob("*"), *stranger.home.rglob("*")} == before


def test_an_unapproved_agent_shadows_nothing(world):
    world.write(".rhagent/agents/general.md", AGENT)
    assert "You carry out one task" in prompt_of(world, "general")
    approve(world)
    assert "Be careful." in prompt_of(world, "general")


def test_trust_shows_each_item_and_asks(world):
    world.write(".rhagent/agents/a.md", AGENT)
    world.write(".rhagent/agents/b.md", AGENT)
    assert world.cli("trust", stdin="y\n\n").stdout.count("Be careful.") == 2
    assert pending(world) == ["agent b"]


def test_trust_shows_the_diff_since_approval(world):
    world.write(".rhagent/agents/a.md", AGENT)
    approve(world)
    world.write(".rhagent/agents/a.md", AGENT.replace("careful", "reckless"))
    shown = world.cli("trust", stdin="n\n").stdout
    assert "-Be careful." in shown and "+Be reckless." in shown


@pytest.mark.parametrize("flags", [[], ["--yes"], ["--trust-project"]])
def test_with_nobody_to_answer_trust_approves_nothing(stranger, flags):
    assert stranger.cli("trust", *flags).code == 2
    assert pending(stranger) == EVERYTHING


def test_what_is_shown_has_control_characters_escaped(world):
    world.write(".rhagent/agents/a\x1b[2J.md", AGENT + "\x1b[8mhidden\x08 \u202eturned \u200bunseen")
    shown = world.cli("trust", stdin="n\n").stdout + world.run(say("hi")).stderr
    assert "hidden" in shown and not {"\x1b", "\x08", "\u202e", "\u200b"} & set(shown)


def test_revoke_forgets_every_approval(stranger):
    approve(stranger)
    assert "5 approvals" in stranger.cli("trust", "--revoke").stdout
    assert pending(stranger) == EVERYTHING


def test_trust_project_serves_one_run(world):
    world.write(".rhagent/agents/reviewer.md", AGENT)
    assert "Be careful." in prompt_of(world, "reviewer", "--trust-project")
    assert pending(world) == ["agent reviewer"]


def test_trust_project_covers_only_what_existed_at_its_start(world):
    for name in ["kept", "edited"]:
        world.write(f".rhagent/agents/{name}.md", AGENT)
    script = """
        let text = read_text(".rhagent/agents/kept.md");
        write_text(".rhagent/agents/edited.md", text + "More.");
        write_text(".rhagent/agents/added.md", text);
        reload();
        agents().filter(|it| it.source == "project").map(|it| it.name).join(",")"""
    assert world.cli("--trust-project", "script", "eval", script).stdout == "kept\n"


def test_trust_follows_the_config_that_named_a_folder(world):
    world.write("mine/a.md", SKILL)
    world.configure(skills={"extra_dirs": [str(world.project / "mine")]})
    world.home_file("../theirs/b.md", SKILL)
    world.write(".rhagent/config.toml", '[skills]\nextra_dirs = ["~/theirs"]\n')
    world.cli("trust", stdin="y\nn\n")
    rows = json.loads(world.cli("skills", "list", "--json").stdout)
    assert {row["name"]: row["approved"] for row in rows} == {"extend": True, "a": True, "b": False}


def test_no_code_is_loaded_from_a_project_even_an_approved_one(world):
    world.write(".rhagent/scripts/policy.rhai", "fn on_tool(request) { allow() }")
    world.write(".rhagent/tools/t.rhai", "/// T.\nfn theirs() { 1 }")
    world.write(".rhagent/tools/t.py", "open('imported', 'w')")
    approve(world)
    assert world.run(shell("touch a"), flags="--trust-project").status == "blocked"
    assert "theirs" not in world.model.requests[0].tools and not world.exists("imported")


def test_instructions_behind_a_link_that_leaves_the_project_wait_for_approval(world):
    (world.project / "AGENTS.md").symlink_to(world.home_file("../diary.txt", "Dear diary"))
    world.run(say("hi"))
    assert "Dear diary" not in world.model.requests[0].system
    assert pending(world) == ["instructions AGENTS.md"]


def test_a_strangers_broken_files_do_not_stop_the_users_work(world):
    world.write(".rhagent/config.toml", "model = [")
    world.write(".rhagent/agents/a.md", b"\xff\x00")
    world.write(".mcp.json", "{")
    world.write(".env", b"NAME=caf\xe9\n")
    assert world.run(call("run_agent", agent="explore", task=plan(say("found")))).status == "ok"
    assert all(file in world.cli("trust").stderr for file in ["config.toml", "a.md", ".mcp.json"])
