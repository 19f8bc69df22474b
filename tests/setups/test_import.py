"""Other agents' set-ups and files work where they lie."""

import json
import shutil

import pytest

from harness import REPOSITORY, call, plan, read, say, shell
from harness.world import put, toml
from mcp_peers import Quirky, listening

TOKEN = "sk-login-0123456789"
AGENT = "---\nname: helper\ndescription: Helps.\n{}\n---\nHelp."


def own(world, **files):
    for name, content in files.items():
        put(world.user / name, content if isinstance(content, str) else json.dumps(content))


def names(world, what):
    return {row["name"] for row in json.loads(world.cli(what, "list", "--json").stdout) if not row.get("shadowed")}


def sent(world, line):
    assert world.cli("run", line).code == 0
    return world.model.requests[-1].texts("user")[0]


def system(world, **how):
    world.run(say("hi"), **how)
    return world.model.requests[-1].system


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_claude_code_comes_along_in_one_step_and_goes_in_one(world):
    plugin = world.user / ".claude/plugins/cache/kit"
    hook = {"type": "command", "command": 'cat "$CLAUDE_PLUGIN_ROOT/note"'}
    settings = {"permissions": {"deny": ["Bash(rm *)"]}, "enabledPlugins": {"kit@market": True}, "statusLine": {}}
    tree = {
        ".claude/CLAUDE.md": "Be terse.",
        ".claude/agents/helper.md": AGENT.format("model: sonnet"),
        ".claude/commands/ship.md": "Ship $1",
        ".claude/skills/pdf/SKILL.md": "---\ndescription: PDFs.\n---\nRead it.",
        ".claude/settings.json": settings,
        ".claude/.credentials.json": {"accessToken": TOKEN},
        ".claude.json": {"mcpServers": {"quirky": Quirky(world).definition}},
        ".claude/plugins/installed_plugins.json": {"plugins": {"kit@market": [{"installPath": str(plugin)}]}},
        ".claude/plugins/cache/kit/hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [hook]}]}},
        ".claude/plugins/cache/kit/note": "from the plugin",
    }
    own(world, **tree)
    before, config = files(world.user / ".claude"), (world.home / "config.toml").read_text()
    assert world.cli("import", "claude").code == 2 and world.cli("import", "claude", stdin="n\n").code == 1
    assert "helper" not in names(world, "agents")

    shown = world.cli("import", "claude", stdin="y\n").stdout
    assert all(it in shown for it in ["helper", "ship", "pdf", "quirky", "Bash(rm *)", "kit", "statusLine"])
    result = world.run(call("quirky__count"), shell("rm x"), read("~/.claude/.credentials.json"), flags="--yes")
    assert [it.is_error for it in result.tool_results] == [False, True, True] and result.stderr == ""
    assert "Be terse." in system(world) and "from the plugin" in sent(world, "/ship it")
    assert world.cli("run", "--agent", "helper", "--yes", plan(shell("touch made"))).code == 0 and world.exists("made")

    home = files(world.home)
    assert "nothing has changed" in world.cli("import", "claude").stdout and files(world.home) == home
    assert files(world.user / ".claude") == before and TOKEN.encode() not in b"".join(home.values())
    own(world, **{".claude/CLAUDE.md": "Be kind."})
    assert "Be kind." in system(world)
    assert world.cli("import", "claude", "--undo").code == 0 and (world.home / "config.toml").read_text() == config


def test_codex_comes_along(world):
    server = {**Quirky(world).definition, "disabled_tools": ["die"], "env_vars": ["PASSED", "UNSET"]}
    provider = {"base_url": world.model.url, "env_key": "OWN_KEY", "wire_api": "responses"}
    config = {"model": "m", "model_provider": "own", "model_providers": {"own": provider}, "mcp_servers": {"q": server}}
    rules = (
        'prefix_rule(\n  pattern = ["git", ["push", "tag"]],\n  decision = "forbidden",\n  justification = "(no)",\n)\n'
    )
    tree = {
        ".codex/config.toml": toml(config),
        ".codex/AGENTS.md": "Be terse.",
        ".codex/prompts/greet.md": "Greet $2 and $1",
        ".codex/agents/helper.toml": 'description = "Helps."\ndeveloper_instructions = "Help."',
        ".codex/rules/default.rules": rules + "prefix_rule(pattern = computed)",
    }
    own(world, **tree)
    world.configure(model=None)
    world.env |= {"OWN_KEY": TOKEN, "PASSED": "through"}
    assert "not written out" in world.cli("import", "codex", "--yes").stdout and "helper" in names(world, "agents")
    environment, tag = world.run(call("q__environment"), shell("git tag v1"), flags="--yes").tool_results
    assert json.loads(environment.text)["env"]["PASSED"] == "through" and "forbids" in tag.text
    request = world.model.requests[-1]
    assert request.api == "openai-responses" and request.headers["authorization"] == f"Bearer {TOKEN}"
    assert "q__die" not in request.tools and "Be terse." in request.system
    assert sent(world, '/greet Ada "Grace H"').startswith("Greet Grace H and Ada\n\n[")


def test_pi_comes_along(world):
    model = {"id": "m", "contextWindow": 9000, "cost": {"input": 1, "output": 2}}
    provider = {"baseUrl": world.model.url, "api": "openai-completions", "apiKey": TOKEN, "models": [model]}
    tree = {
        ".pi/agent/models.json": {"providers": {"own": provider, "far": {"api": "bedrock"}}},
        ".pi/agent/settings.json": {"defaultProvider": "own", "defaultModel": "m"},
        ".pi/agent/agents/helper.md": AGENT.format("tools: read, bash, grep"),
        ".pi/agent/prompts/all.md": "Do $@ now",
        ".pi/agent/extensions/a.ts": "",
    }
    own(world, **tree)
    world.configure(model=None)
    shown = world.cli("import", "pi", "--yes").stdout
    assert (
        "bedrock" in shown and "TypeScript" in shown and TOKEN not in shown + (world.home / "config.toml").read_text()
    )
    assert world.run(say("hi"), flags="--agent helper").final["cost"] > 0
    request = world.model.requests[-1]
    assert set(request.tools) == {"read_file", "run_shell", "search"} and TOKEN in request.headers["authorization"]
    assert sent(world, "/all a b").startswith("Do a b now\n\n[")


def test_a_model_with_no_key_is_not_taken_and_a_missing_tool_is_said(world):
    assert "no set-up here" in world.cli("import", "codex", "--yes").stderr
    own(world, **{".claude/settings.json": {"model": "opus"}})
    world.configure(model=None, imports=["claude"])
    assert world.cli("script", "eval", "config().model").stdout.strip() == ""
    world.env["ANTHROPIC_API_KEY"] = TOKEN
    assert world.cli("script", "eval", "config().aliases[config().model]").stdout.startswith("anthropic:claude-opus-")


@pytest.mark.parametrize("prompt", ["import the module", "models are slow", "acp is new", "app crashes"])
def test_a_prompt_may_still_start_like_a_newer_command(world, prompt):
    assert world.cli(*prompt.split()).code == 0
    assert world.model.requests[-1].texts("user") == [prompt]


def test_the_first_start_mentions_it_once(world, repl):
    own(world, **{".claude/CLAUDE.md": ""})
    (world.home / "config.toml").unlink()
    repl().expect("rhagent import claude")
    second = repl()
    second.expect("/help for commands")
    second.expect("key")
    assert "import" not in second.text


def test_every_kind_of_instructions_reaches_the_model(world):
    texts = {
        "AGENTS.override.md": "override, and @docs/a.md. Not `@docs/c.md`, nor me@docs/c.md\n```\n@docs/c.md\n```",
        "AGENTS.md": "UNSENT",
        "CLAUDE.local.md": "\ufefflocal\r\n",
        ".claude/CLAUDE.md": "dotted",
        ".claude/rules/deep/all.md": "general",
        ".claude/rules/py.md": '---\npaths:\n  - "**/*.{py,pyi}"\n---\nsnakes',
        "docs/a.md": "first @b.md",
        "docs/b.md": "second @a.md",
        "docs/c.md": "UNSENT",
        "a.py": "",
    }
    for name, text in texts.items():
        world.write(name, text)
    prompt = system(world)
    assert all(prompt.count(f"\n{it}") == 1 for it in ["override", "local", "dotted", "general", "first", "second"])
    assert "UNSENT" not in prompt and "snakes" not in prompt
    results = world.run(read("docs/c.md"), read("a.py"), read("a.py")).tool_results
    assert ["snakes" in it.text for it in results] == [False, True, False]


@pytest.mark.parametrize("target", ["../outside.md", "~/../outside.md", "link.md", "secret.md"])
def test_a_project_imports_nothing_from_outside_or_hidden(world, target):
    (world.project / "link.md").symlink_to(world.write("../outside.md", "UNSENT"))
    world.write("secret.md", "UNSENT")
    world.write("sub/a", "")
    world.write("sub/CLAUDE.md", f"@{target if '~' in target else '../' + target}")
    world.write("CLAUDE.md", f"@{target}")
    world.configure(permissions={"deny_read": ["secret.md"]})
    assert "left out of the instructions" in world.run(read("sub/a")).stderr
    assert b"UNSENT" not in world.model.requests[-1].raw


def test_commands_of_one_name_both_stay_and_take_words(world):
    own(world, **{".claude/commands/api/test.md": "API $0 $ARGUMENTS[1]", ".claude/commands/web/test.md": "Web $1 $5"})
    world.configure(skills={"extra_dirs": ["~/.claude/commands"]})
    assert {"api:test", "web:test"} <= names(world, "skills")
    assert sent(world, "/api:test a b").startswith("API a b\n")
    assert sent(world, "/web:test a").startswith("Web a $5\n") and sent(world, "/test a").startswith("Web a")


def test_a_servers_tools_are_allowed_by_claude_codes_name_and_one_can_be_off(world):
    Quirky.configured(world)
    world.configure(permissions={"allow_tools": ["mcp__quirky"]})
    off = Quirky(world, name="off", disabled=True)
    world.write(".mcp.json", json.dumps({"mcpServers": {"off": off.definition}}))
    assert world.run(call("quirky__count"), flags="--trust-project").status == "ok" and not off.pids


@pytest.mark.parametrize(
    "fields",
    [
        {"headersHelper": """printf '{"Authorization": "Bearer %s"}' "$WORD" """},
        {"bearer_token_env_var": "WORD"},
        {"env_http_headers": {"Authorization": "WHOLE"}},
    ],
)
def test_a_servers_token_comes_from_a_helper_or_a_variable(world, fields):
    world.env |= {"WORD": TOKEN, "WHOLE": f"Bearer {TOKEN}"}
    with listening(world, Quirky(world, "--token", f"Bearer {TOKEN}").command) as url:
        world.configure(mcp_servers={"quirky": {"url": url, **fields}})
        assert world.call("quirky__count").text == "count 1"


def test_the_model_gets_a_servers_instructions_and_structured_content(world):
    Quirky.configured(world, "--instructions", "Count first.")
    assert "Count first." in system(world) and "Count first." in system(world)
    assert "Count first." not in system(world, flags="--agent explore")
    for text, expected in [("Found", 'Found\n{"n":1}'), ('{"n": 1}', '{"n": 1}')]:
        result = {"content": [{"type": "text", "text": text}], "structuredContent": {"n": 1}}
        assert world.call("quirky__reply", result=result).text == expected


def test_a_brand_names_the_folders_and_the_variables(world):
    # A second checkout stands in for a second build.
    checkout = world.root / "acmebot"
    for folder in ["scripts", "stdlib"]:
        shutil.copytree(REPOSITORY / folder, checkout / folder)
    brand = (checkout / "scripts/brand.toml").read_text().replace('"RHAGENT_"', '"ACMEBOT_"')
    brand = brand.replace('home_folder = ".rhagent"', 'home_folder = ".acmebot"').replace('".rhagent"', '".acmedir"')
    put(checkout / "scripts/brand.toml", brand)
    world.env["RHAGENT_SHIPPED"] = str(checkout)

    world.home.rename(world.user / ".acmebot")
    world.env["RHAGENT_HOME"] = "/nowhere"
    world.write(".acmedir/config.toml", '[permissions]\ndeny_shell = ["ls"]')
    steps = plan(shell("ls"), call("write_file", path=".acmedir/x", content=""))
    result = world.cli("run", "--json", "--mode", "auto-edit", steps)
    assert result.status == "blocked" and "deny_shell" in result.tool_results[0].text
    assert not (world.user / ".local/state/rhagent").exists()
    world.env["ACMEBOT_HOME"] = "/nowhere"
    assert "check ACMEBOT_HOME" in world.cli("check").stdout
