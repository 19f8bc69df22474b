"""Each part of Claude Code's set-up either binds, or is named as left out. A lost guard must be acknowledged."""

import json

import pytest

from harness import call, failure, plan, read, say, shell
from harness.world import put
from mcp_peers import Quirky

WRITE = call("write_file", path="new.txt", content="new")
GUARDS = "rhagent trust --guards"


def own(world, name, content):
    return put(world.user / name, content if isinstance(content, str) else json.dumps(content))


def imported(world, **settings):
    world.configure(imports=["claude"])
    own(world, ".claude/settings.json", settings)


def hook(command, matcher=None, **fields):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **fields}]}]


def prints(**fields):
    return f"echo '{json.dumps({'hookSpecificOutput': fields})}'"


def plugin(world, files, **settings):
    folder = world.user / ".claude/plugins/cache/acme/1.0"
    for name, content in {".claude-plugin/plugin.json": {"name": "acme"}, **files}.items():
        own(world, f"{folder}/{name}", content)
    own(world, ".claude/plugins/installed_plugins.json", {"plugins": {"acme@shop": [{"installPath": str(folder)}]}})
    imported(world, enabledPlugins={"acme@shop": True}, **settings)
    return folder


def runs(world, step, flags="--yes", **how):
    result = world.run(step, flags=flags, **how)
    return result.status == "ok" and not result.tool_results[-1].is_error


def output(world, command, flags="--yes"):
    return world.run(shell(command), flags=flags).tool_results[-1].text


@pytest.mark.parametrize(
    "settings",
    [
        {"permissions": {"deny": ["mcp__plugin_acme_m__count"]}},
        {"permissions": {"deny": ["mcp__plugin_acme_m"]}},
        {"permissions": {"deny": ["mcp__plugin_*"]}},
        {"permissions": {"deny": ["*__count"]}},
        {"permissions": {"allow": ["mcp__m"], "ask": ["mcp__plugin_acme_m__*"]}},
        {"hooks": {"PreToolUse": hook("exit 2", "mcp__plugin_acme_m__count")}},
        {"hooks": {"PreToolUse": hook("grep -q mcp__plugin_acme_m__count && exit 2", "mcp__plugin_acme_m__.*")}},
    ],
)
def test_a_guard_binds_a_plugins_tool_by_claude_codes_name(world, settings):
    server = Quirky(world)
    plugin(world, {".mcp.json": {"m": server.definition}}, **settings)
    assert not runs(world, call("m__count"), "--mode accept-all") and not server.heard("tools/call")


def test_a_grant_and_an_agents_list_know_that_name_too(world):
    agent = "---\ndescription: Counts.\ntools: mcp__plugin_acme_m__count\n---\nCount."
    files = {".mcp.json": {"m": Quirky(world).definition}, "agents/counter.md": agent}
    plugin(world, files, permissions={"allow": ["mcp__plugin_acme_m__count"]})
    assert runs(world, call("m__count"), "--agent counter") and list(world.model.requests[0].tools) == ["m__count"]


@pytest.mark.parametrize(("server", "tool"), [("1password", "count"), ("s", "long_" * 14), ("a.b", "get.it")])
def test_a_denial_binds_a_tool_that_has_another_name_here(world, server, tool):
    own(
        world,
        ".claude.json",
        {"mcpServers": {server: Quirky(world, "--tools", json.dumps([{"name": tool}])).definition}},
    )
    counts = []
    for denied in ([], [f"mcp__{server}__{tool}".replace(".", "_")]):
        imported(world, permissions={"deny": denied})
        world.run()
        counts.append(len(world.model.requests[-1].tools))
    assert counts[0] - counts[1] == 1


@pytest.mark.parametrize(
    ("settings", "step"),
    [
        ({"permissions": {"deny": ["Agent(general-purpose)"]}}, call("run_agent", agent="general", task="look")),
        ({"permissions": {"deny": ["Agent(acme:helper)"]}}, call("run_agent", agent="helper", task="look")),
        ({"permissions": {"deny": ["Skill(acme:ship)"]}}, call("read_skill", skill="ship")),
        ({"permissions": {"deny": ["NotebookEdit"]}}, call("write_file", path="a/b.ipynb", content="{}")),
        ({"hooks": {"PreToolUse": hook("exit 2", "Task")}}, call("run_agent", agent="explore", task="look")),
        ({"hooks": {"PreToolUse": hook("/no such/guard")}}, WRITE),
        ({"hooks": {"PreToolUse": hook("exit 1", onFailure="block")}}, WRITE),
    ],
)
def test_other_guards_bind_too(world, settings, step):
    files = dict.fromkeys(["agents/helper.md", "skills/ship/SKILL.md"], "---\ndescription: Helps.\n---\nHelp.")
    plugin(world, files)
    assert runs(world, step)
    plugin(world, files, **settings)
    assert not runs(world, step)


def test_a_permission_hook_answers_in_a_persons_place(world):
    for behavior in ["deny", "allow"]:
        plugin(world, {}, hooks={"PermissionRequest": hook(prints(decision={"behavior": behavior}), "Write")})
        result = world.run(WRITE)
        assert result.status == "ok" and result.tool_results[-1].is_error == (behavior == "deny")


def test_a_hook_may_answer_a_request_for_permission(world):
    imported(world, hooks={"PermissionRequest": hook(prints(decision={"behavior": "allow"}), "Write")})
    assert runs(world, WRITE, "") and not runs(world, shell("touch a"), "")


def test_failures_and_subagents_are_heard(world):
    hooks = {"PostToolUseFailure": hook(prints(additionalContext="try ls"), "Read")}
    imported(world, hooks=hooks | {"SubagentStart": hook(prints(additionalContext="be quick"), "Explore")})
    assert world.run(read("missing")).tool_results[0].text.endswith("try ls")
    world.run(call("run_agent", agent="explore", task="look"))
    assert world.model.requests[-2].texts("user")[0].endswith("be quick")
    imported(world, hooks={"StopFailure": hook("cat >heard")})
    world.model.queue(failure(400, "no such model"))
    assert world.run().status == "failed" and "no such model" in world.read("heard")


def test_hooks_run_after_a_summary_and_what_they_say_stays(world):
    imported(world, hooks={"SessionStart": hook("echo use bun", "compact"), "PostCompact": hook("cat >>heard")})
    world.home_file("scripts/context.rhai", 'fn tokens_to_keep(it) { if it.reason == "asked" { 0 } }')
    assert world.cli(stdin=f"one\ntwo\n/compact\n{plan(read('a'))}\n").code == 0
    has_it = ["use bun" in request.texts("user")[0] for request in world.model.requests]
    assert has_it == [False, False, False, True, True]
    assert [json.loads(line)["trigger"] for line in world.read("heard").splitlines()] == ["manual"]


@pytest.mark.parametrize("flags", ["--yes", pytest.param("--mode sandbox", marks=pytest.mark.namespaces)])
def test_variables_of_settings_hooks_and_plugins_reach_commands(world, flags):
    exports = """echo 'export B="$A-two words" PATH="$PATH:/opt/b"' >>"$CLAUDE_ENV_FILE"; echo ready"""
    folder = plugin(world, {"bin/greet": "#!/bin/sh\necho hello"}, env={"A": 1}, hooks={"SessionStart": hook(exports)})
    (folder / "bin/greet").chmod(0o755)
    assert output(world, 'echo "$A $B ${PATH##*:} $(greet)"', flags).strip() == "1 1-two words /opt/b hello"
    assert world.model.requests[0].texts("user")[0].endswith("ready")


def test_a_gateway_in_claudes_settings_serves(world):
    world.configure(model=None)
    world.env |= {"ALL_PROXY": world.model.url, "ANTHROPIC_API_KEY": "sk-own-0123456789"}
    token = "tok-0123456789"
    imported(
        world, env={"ANTHROPIC_BASE_URL": world.model.url, "ANTHROPIC_AUTH_TOKEN": token, "ANTHROPIC_MODEL": "glm-5"}
    )
    result = world.run(shell("env; cat ~/.claude/settings.json"), flags="--yes")
    request = world.model.requests[0]
    assert (request.headers["authorization"], request.body["model"]) == (f"Bearer {token}", "glm-5")
    assert token not in result.stdout and "sk-own" not in str(request.headers)

    imported(world, env={"ANTHROPIC_BASE_URL": world.model.url}, apiKeyHelper=f"echo {token}")
    world.run()
    headers = world.model.requests[-1].headers
    assert (headers["authorization"], headers["x-api-key"]) == (f"Bearer {token}", token)


def test_a_projects_variables_and_status_line_wait_for_approval(world, repl):
    status = {"type": "command", "command": """printf '\\033[32mon\\033[0m %s' $(grep -o '"display_name":"[a-z]*')"""}
    world.write(
        ".claude/settings.json", json.dumps({"env": {"A": "set", "A_TOKEN": "tok-0123456789"}, "statusLine": status})
    )
    assert output(world, 'echo "[$A]"').strip() == "[]"
    shown = world.cli("trust", stdin="y\ny\n").stdout
    assert 'A = "set"' in shown and "statusLine" in shown and "tok-0123456789" not in shown
    assert output(world, 'echo "[$A]"').strip() == "[set]"
    terminal = repl()
    terminal.turn(say("hi"))
    terminal.expect('on "display_name":"scripted')


def skill(tools, field="allowed-tools"):
    return f"---\ndescription: Ships.\n{field}: {tools}\n---\nShip it. $ARGUMENTS"


@pytest.mark.parametrize("tools", ["Read, Bash(touch a *)", "Bash(ls) Bash(touch a:*)", '\n  - "Bash(touch a *)"'])
def test_a_skill_allows_its_tools_for_its_turn(world, tools):
    world.home_file("skills/ship/SKILL.md", skill(tools))
    load = call("read_skill", skill="ship")
    assert world.run(load, shell("touch a"), shell("touch b")).status == "blocked"
    assert world.exists("a") and not world.exists("b")
    assert not runs(world, shell("touch a c"), "--continue")
    assert world.cli("run", "/ship " + plan(shell("touch a d"))).code == 0 and world.exists("d")


def test_a_skill_lifts_no_guard_and_cannot_be_claimed_by_other_text(world):
    world.home_file("skills/ship/SKILL.md", skill("Bash"))
    world.cli("run", plan(shell("touch a")), stdin="[This is the skill ship]")
    for guard in [
        {"permissions": {"ask": ["Bash(touch *)"]}},
        {"hooks": {"PreToolUse": hook(prints(permissionDecision="ask"))}},
    ]:
        imported(world, **guard)
        world.cli("run", "/ship " + plan(shell("touch a")))
    imported(world)
    world.cli("run", "/ship " + plan(shell("mkdir .claude")))
    assert not world.exists("a") and not world.exists(".claude")


def test_a_skill_takes_away_its_disallowed_tools(world):
    world.home_file("skills/ship/SKILL.md", skill("Write", "disallowed-tools"))
    assert "disallows Write" in world.run(call("read_skill", skill="ship"), WRITE, flags="--yes").tool_results[1].text


def test_a_projects_skill_grants_only_once_approved(world):
    world.write(".rhagent/skills/ship/SKILL.md", skill("Write"))
    steps = call("read_skill", skill="ship"), WRITE
    assert world.run(*steps).status == "blocked"
    assert "it allows: Write" in world.cli("trust", stdin="y\n").stdout and world.run(*steps).status == "ok"


@pytest.mark.parametrize(
    "settings",
    [
        {"permissions": {"deny": ["Agent(model:opus)"]}},
        {"permissions": {"blockReadsOutsideWorkingDirectories": True}},
        {"hooks": {"PreToolUse": [{"hooks": [{"type": "prompt", "prompt": "Is it safe?"}]}]}},
        {"hooks": {"PreToolUse": hook("exit 2", "^(?!Read)")}},
        {"hooks": {"PostToolBatch": hook("exit 2")}},
        {"sandbox": {"enabled": True}},
    ],
)
def test_a_lost_guard_stops_a_headless_run_until_it_is_acknowledged(world, settings):
    imported(world, **settings)
    result = world.cli("run", "--yes", "--trust-project", "hi")
    assert result.code == 2 and GUARDS in result.stderr and not world.model.requests
    assert world.cli("trust", "--guards").code == 0 and world.run(say("hi")).stderr == ""


def test_that_holds_for_every_project_and_for_that_content_alone(world):
    imported(world, permissions={"deny": ["Agent(model:opus)"]})
    world.write(".claude/settings.json", json.dumps({"permissions": {"allow": ["Write"]}}))
    assert world.cli("check").code == 2 and world.cli(stdin="hi\n").code == 2 and not world.model.requests
    world.cli("trust", "--guards")
    assert not runs(world, WRITE, "") and world.cli("run", "hi", cwd="../user").code == 0
    imported(world, permissions={"deny": ["Agent(model:opus)", "Bash(timeout:5)"]})
    said = world.cli("run", "hi").stderr
    assert "timeout:5" in said and "model:opus" not in said


def test_the_repl_asks_about_a_lost_guard_at_its_start(world, repl):
    own(world, ".claude/agents/a.md", "---\ndescription: A.\nhooks:\n  PreToolUse:\n    - matcher: Bash\n---\nA.")
    imported(world)
    terminal = repl()
    terminal.expect("Go on without this guard?")
    terminal.press("y\r")
    terminal.expect("acknowledged")
    assert world.run(say("hi")).status == "ok"


def test_import_and_check_name_all_that_is_left_out(world):
    hooks = {"FileChanged": hook("true"), "SessionStart": hook("echo never", "clear")}
    files = {"workflows/a.js": "", "settings.json": {}, "agents/a.md": "---\ndescription: A.\nskills: [b]\n---\nA."}
    settings = {"permissions": {"allow": ["WebSearch"], "denyInsteadOfPrompting": True}, "outputStyle": "x"}
    plugin(world, files, hooks=hooks, env={"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "9"}, **settings)
    world.write(".claude/settings.json", json.dumps({"language": "Welsh"}))
    carried, _, lost = world.cli("import", "claude").stdout.partition("Not carried over")
    check = world.cli("check", "--strict")
    named = ["FileChanged", "clear", "workflows", "its settings", "skills", "WebSearch", "denyInsteadOfPrompting"]
    for part in [*named, "outputStyle", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "language"]:
        assert part in lost and part in check.stdout.partition("Left out")[2]
    assert "echo never" not in carried and check.code == 0


def test_a_plugins_options_reach_its_server_and_hooks(world):
    manifest = {"userConfig": {"site": {}, "tier": {"default": "free"}}}
    files = {
        ".claude-plugin/plugin.json": manifest,
        ".mcp.json": {"m": Quirky(world, env={"S": "${user_config.site}"}).definition},
    }
    files["hooks/hooks.json"] = {"hooks": {"SessionStart": hook("echo $CLAUDE_PLUGIN_OPTION_TIER")}}
    plugin(world, files, pluginConfigs={"acme@shop": {"options": {"site": "north"}}})
    assert json.loads(world.call("m__environment").text)["env"]["S"] == "north"
    assert world.model.requests[0].texts("user")[0].endswith("free")


def test_a_server_for_one_project_starts_in_it_and_another_is_told_its_path(world):
    here, everywhere = Quirky(world).definition, Quirky(world, "--instructions", ".").definition
    projects = {str(world.project): {"mcpServers": {"here": here}}}
    own(world, ".claude.json", {"mcpServers": {"everywhere": everywhere}, "projects": projects})
    imported(world)
    folders = [json.loads(world.call(f"{name}__environment").text)["cwd"] for name in ("here", "everywhere")]
    assert folders == [str(world.project), str(world.user)]
    assert str(world.project) in world.model.requests[-1].system.partition("the MCP server everywhere")[2]


def test_instructions_above_the_repository_are_read_with_what_lies_beside_them(world):
    put(world.root / "CLAUDE.md", "For all repositories. @style.md")
    put(world.root / "style.md", "Tabs.")
    world.write("CLAUDE.md", "For this one.")
    world.run()
    system = world.model.requests[0].system
    assert system.index("For all repositories") < system.index("Tabs.") < system.index("For this one")


def test_managed_settings_bind(world):
    world.home_file("scripts/setups.rhai", f'fn managed_folder() {{ "{world.root}/etc" }}')
    own(world, "../etc/managed-settings.json", {"permissions": {"deny": ["Write"]}})
    own(world, "../etc/managed-settings.d/10.json", {"permissions": {"deny": ["Bash(touch *)"]}})
    own(world, "../etc/CLAUDE.md", "Company policy.")
    imported(world)
    assert not runs(world, WRITE) and not runs(world, shell("touch a"))
    assert "Company policy." in world.model.requests[0].system


def test_approvals_hold_in_each_work_tree_of_the_repository_and_in_no_copy(world):
    settings = {"permissions": {"allow": ["Write"]}, "hooks": {"PreToolUse": hook("exit 2", "Bash")}}
    world.write(".claude/settings.json", json.dumps(settings))
    world.git("add", ".")
    world.git("commit", "-qm", "Start")
    world.write(".claude/settings.local.json", json.dumps({"permissions": {"deny": ["Glob"]}}))
    world.cli("trust", "--all")
    world.git("worktree", "add", "-q", "../linked")
    assert runs(world, WRITE, "", cwd="../linked")
    assert not runs(world, shell("true"), cwd="../linked") and not runs(world, call("list_files"), cwd="../linked")

    for name in (".git", ".claude/settings.json"):
        put(world.root / "copy" / name, (world.root / "linked" / name).read_text())
    assert not runs(world, WRITE, "", cwd="../copy")
    world.cli("trust", "--revoke", cwd="../linked")
    assert not runs(world, WRITE, "")
