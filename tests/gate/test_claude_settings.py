"""Claude Code's permission rules and command hooks mean what its documentation says."""

import json

import pytest

from harness import ECHO, call, plan, read, say, shell
from mcp_peers import Quirky

WRITE = call("write_file", path="src/new.txt", content="new")


def settings(world, trusted=True, **fields):
    world.write(".claude/settings.json", json.dumps(fields))
    assert not trusted or world.cli("trust", "--all").code == 0


def hooks(world, matcher=None, **commands):
    table = {
        event: [
            {"matcher": matcher, "hooks": [{"type": "command", **(it if isinstance(it, dict) else {"command": it})}]}
        ]
        for event, it in commands.items()
    }
    settings(world, hooks=table)


def prints(**fields):
    return f"echo '{json.dumps(fields)}'"


def heard(world):
    return [json.loads(line) for line in world.read("heard").splitlines()]


def outcome(world, step, flags=""):
    result = world.run(step, flags=flags)
    text = result.tool_results[-1].text
    is_denied = any(sign in text for sign in ("denied", "deny_", "unknown tool"))
    return "asks" if result.status == "blocked" else "denied" if is_denied else "runs"


@pytest.mark.parametrize(
    ("rule", "command", "expected"),
    [
        ("Bash(touch a)", "touch a", "runs"),
        ("Bash(touch a)", "touch a b", "asks"),
        ("Bash(touch:*)", "touch a b", "runs"),
        ("Bash(mk *)", "mkdir a", "asks"),
        ("Bash(mk*)", "mkdir a", "runs"),
        ("Bash(touch * b)", "touch a x b", "runs"),
        ("Bash(touch *)", "timeout 5 touch a", "runs"),
        ("Bash(touch *)", "touch a && mkdir b", "asks"),
        ("Bash(touch *)", "touch $(mkdir b)", "asks"),
        ("Bash(touch *)", "touch a > b", "asks"),
        ("Bash(touch *)", "PATH=. touch a", "asks"),
        ("Bash(find:*)", "find . -name x -delete", "asks"),
        ("Bash()", "mkdir a", "asks"),
        ("Bash(*)", "mkdir a", "runs"),
        ("Bash", "touch .claude/x", "asks"),
    ],
)
def test_an_allow_rule_on_commands(world, rule, command, expected):
    settings(world, permissions={"allow": [rule]})
    assert outcome(world, shell(command)) == expected


@pytest.mark.parametrize(
    ("rule", "step", "expected"),
    [
        ("Bash(rm -rf *)", shell("true; A=1 /bin/rm -rf x"), "denied"),
        ("Bash(git push:*)", shell("git -C . push"), "denied"),
        ("Bash(git push --force*)", shell("sh -c 'git push --force-with-lease'"), "denied"),
        ("Bash(git push --force*)", shell("git status"), "runs"),
        ("Bash(echo * | sh)", shell("echo true | sh"), "denied"),
        ("Bash(echo * | sh)", shell("cd . && echo true|sh"), "denied"),
        (r'Bash(echo "f\(1\)")', shell('echo "f(1)"'), "denied"),
        ("Edit(src/**)", shell("echo new > ./src/b"), "denied"),
        ("Edit(src/**)", shell("sed -i s/h/x/ src/secret/a"), "denied"),
        ("Read(~/)", read("~/private"), "denied"),
        ("Bash(rm -rf /)", shell("rm -rf ./nothing"), "runs"),
        ("Bash", call("start_process", command="true"), "denied"),
        ("Read(./secret/**)", read("secret/a"), "denied"),
        ("Read(secret/**)", read("src/secret/a"), "denied"),
        ("Read(/secret/**)", read("src/secret/a"), "runs"),
        ("Read(a)", call("write_file", path="src/secret/a", content=""), "denied"),
        ("Read(~/private)", read("~/private"), "denied"),
        ("Edit(src/**)", WRITE, "denied"),
        ("Write(*.txt)", WRITE, "denied"),
        ("Edit(docs/**)", WRITE, "runs"),
        ("Edit", WRITE, "denied"),
        ("WebFetch(domain:localhost)", call("web_fetch", url="http://user@LOCALHOST.:1/"), "denied"),
        ("Agent(Explore)", call("run_agent", agent="explore", task="look"), "denied"),
        ("mcp__quirky", call("quirky__count"), "denied"),
        ("mcp__*", call("quirky__count"), "denied"),
        ("mcp__quirky__die", call("quirky__count"), "runs"),
    ],
)
def test_a_denial_binds_at_once_and_in_every_mode(world, rule, step, expected):
    for name in ("secret/a", "src/secret/a", "../user/private"):
        world.write(name, "hidden")
    if "mcp" in rule:
        Quirky.configured(world)
    settings(world, trusted=False, permissions={"deny": [rule]})
    assert outcome(world, step, "--yes") == expected


def test_a_denial_of_reading_binds_an_allowed_cat(world):
    world.write("secret", "hidden")
    settings(world, permissions={"allow": ["Bash(cat *)"], "deny": ["Read(secret)"]})
    assert "hidden\n" not in world.run(shell("cat secre?; echo")).tool_results[0].text


def test_grants_wait_for_trust_and_ask_beats_allow(world):
    permissions = {"allow": ["Edit(/src/**)", "Bash(touch *)"], "ask": ["Bash(touch b)", "Read(notes)"]}
    settings(world, trusted=False, permissions=permissions)
    world.write("notes", "")
    assert outcome(world, WRITE) == "asks"
    world.cli("trust", "--all")
    steps = [WRITE, call("write_file", path="b", content=""), shell("touch a"), shell("touch b"), read("notes")]
    assert [outcome(world, step) for step in steps] == ["runs", "asks", "runs", "asks", "asks"]
    assert outcome(world, shell("touch b"), "--mode accept-all") == "asks"


@pytest.mark.parametrize("rule", ["Agent(model:*)", 7, "Bash(rm", "Bash:*", "Read([)", "WebFetch(example.test)"])
def test_a_denial_that_cannot_be_expressed_is_reported_at_each_start(world, rule):
    settings(world, trusted=False, permissions={"deny": [rule, "WebSearch"]})
    said = world.run(say("hi")).stderr
    assert f"`{rule}` is not in effect" in said and "WebSearch" not in said


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_load_as_editors_save_them(world, encoding):
    text = json.dumps({"permissions": {"deny": ["Edit"]}}, indent=2).replace("\n", "\r\n")
    world.write(".claude/settings.local.json", text.encode(encoding))
    assert outcome(world, WRITE, "--yes") == "denied"


@pytest.mark.parametrize(
    "text",
    [
        '{"permissions": {"deny": ["Edit",],},}',
        '// Ours.\n{"permissions": /* no "edits" */ {"deny": ["Read(//a/*)", "Edit", // for now\n]}}',
    ],
)
def test_settings_may_have_comments_and_trailing_commas(world, text):
    world.write(".claude/settings.json", text)
    assert outcome(world, WRITE, "--yes") == "denied"


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        (".claude/settings.json", '{/* a\nb */\n"permissions": {"deny": ["Edit" "Bash"]}}', "settings.json:3: cannot"),
        (".claude/settings.local.json", '{"permissions": {"deny": ["Edit"]}', "settings.local.json:1: cannot"),
        (".claude/settings.json", '{"permissions": [{"deny": ["Edit"]}]}', "rules cannot be read"),
        ("../user/.claude/settings.json", "{'permissions': {}}", "settings.json:1: cannot"),
        ("../user/.codex/rules/a.rules", b"# caf\xe9", "a.rules:1: this is not UTF-8"),
        (".rhagent/config.toml", '[permissions]\ndeny_write = ["src"\n', "config.toml:2"),
    ],
)
def test_a_file_of_rules_that_cannot_be_read_stops_the_run(world, file, text, said):
    world.configure(imports=["claude", "codex"])
    world.write(file, text)
    result = world.cli("run", "--yes", plan(WRITE))
    assert result.code == 2 and said in result.stderr and not world.model.requests


def test_an_override_of_the_converter_changes_it_but_drops_no_denial(world):
    settings(world, trusted=False, permissions={"deny": ["Edit"]})
    grant = """fn from_project(places) {
        let setup = new_setup("mine");
        setup.add_rule("allow", "Bash(touch *)", (), "mine");
        setup.add_rule("deny", "Bash(ls)", (), "mine");
        [setup]
    }"""
    world.home_file("scripts/setups.rhai", grant)
    assert [outcome(world, step) for step in (WRITE, shell("ls"), shell("touch a"))] == ["denied", "denied", "asks"]
    assert "0 errors, 0 warnings" in world.cli("check").stdout


@pytest.mark.parametrize(
    ("code", "said"), [("{", "setups.rhai:2"), ("{ nothing() }", "setups.rhai:2"), ("{ [#{ rule: 1 }] }", "`rule`")]
)
def test_a_converter_that_fails_stops_the_run_of_those_who_need_it(world, code, said):
    world.home_file("scripts/setups.rhai", f"\nfn from_project(places) {code}")
    assert world.run(say("hi")).status == "ok"
    settings(world, trusted=False)
    result = world.cli("run", "hi")
    assert result.code == 2 and said in result.stderr


def test_what_is_approved_is_still_worded_as_release_0_2_hashed_it(world):
    world.write("check.sh", "true\n")
    command = {"hooks": [{"type": "command", "command": "sh ./check.sh"}]}
    permissions = {
        "allow": ["Edit", "WebSearch", "Bash(ls:*)"],
        "additionalDirectories": ["../a"],
        "defaultMode": "plan",
    }
    settings(world, permissions=permissions, hooks={"Stop": [command], "PreToolUse": [{"matcher": "A, B", **command}]})
    [stored] = (world.user / ".local/state/rhagent/approvals").iterdir()
    assert [it["text"] for it in json.loads(stored.read_text())["approved"].values()] == [
        "Stop: sh ./check.sh\nPreToolUse A|B: sh ./check.sh\n\n=== check.sh (SHA-256 "
        "a17fcf0a2f50e2d495e4f90ce263410edc183add6c62699a2facbccf60410f74)\ntrue\n",
        'allow Edit\nallow Bash(ls:*)\nwrite in ../a\nstart in the mode "plan"\n',
    ]


def test_each_event_of_a_run_is_heard_in_claude_codes_words(world):
    events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "SubagentStop", "Stop", "SessionEnd"]
    hooks(world, **dict.fromkeys(events, 'cat >>"$CLAUDE_PROJECT_DIR/heard"'))
    result = world.run(WRITE, call("run_agent", agent="explore", task="look"), say("done"), flags="--yes")
    assert result.status == "ok" and not result.of("notice")
    got = heard(world)
    assert [it["hook_event_name"] for it in got] == [*events[:4], events[2], events[4], events[3], *events[5:]]
    assert len({it["session_id"] for it in got}) == 1 and got[0]["source"] == "startup"
    assert got[2]["tool_name"] == "Write"
    assert got[2]["tool_input"] == {"file_path": str(world.project / "src/new.txt"), "content": "new"}
    assert got[4]["tool_input"] == {"subagent_type": "explore", "prompt": "look"} and got[5]["agent_type"] == "explore"


@pytest.mark.parametrize(
    "command",
    [
        "echo not today >&2; exit 2",
        prints(hookSpecificOutput={"permissionDecision": "deny", "permissionDecisionReason": "not today"}),
        prints(decision="block", reason="not today"),
    ],
)
def test_a_hook_blocks_the_calls_that_it_matches(world, command):
    hooks(world, "Edit|Write", PreToolUse=command)
    blocked, other = world.run(WRITE, shell("echo fine"), flags="--yes").tool_results
    assert "not today" in blocked.text and not world.exists("src/new.txt") and "fine" in other.text


@pytest.mark.parametrize("hook", ["exit 1", {"command": "sleep 60", "timeout": 0.2}, "echo '{'"])
def test_a_hook_that_fails_or_is_late_only_warns(world, hook):
    hooks(world, PreToolUse=hook)
    result = world.run(WRITE, flags="--yes")
    assert result.status == "ok" and world.exists("src/new.txt") and "PreToolUse hook" in result.of("notice")[0]["text"]


def test_a_guard_whose_program_is_missing_denies(world):
    hooks(world, PreToolUse="no-such-program")
    result = world.run(WRITE, flags="--yes")
    assert not world.exists("src/new.txt") and "no-such-program could not start" in result.of("tool_result")[0]["text"]


def test_a_hook_allows_asks_and_rewrites_but_lifts_no_rule(world):
    hooks(world, PreToolUse=prints(hookSpecificOutput={"permissionDecision": "ask"}))
    assert outcome(world, shell("ls")) == "asks"
    answer = {"permissionDecision": "allow", "updatedInput": {"command": "touch b", "description": "x"}}
    hooks(world, "Bash", PreToolUse=prints(hookSpecificOutput=answer))
    assert outcome(world, shell("touch a")) == "runs" and world.exists("b") and not world.exists("a")
    for kind, expected in [("ask", "asks"), ("deny", "denied")]:
        world.write(".claude/settings.local.json", json.dumps({"permissions": {kind: ["Bash(touch b)"]}}))
        assert outcome(world, shell("touch a")) == expected


def test_each_edit_and_each_file_of_a_patch_passes_the_hooks(world):
    world.write("a", "1\n2\n")
    hooks(world, "Edit", PreToolUse="! grep -q forbidden || exit 2")
    edits = [{"old_string": "1", "new_string": "x"}, {"old_string": "2", "new_string": "forbidden"}]
    patch = "*** Begin Patch\n*** Update File: a\n@@\n-1\n+forbidden\n*** End Patch"
    assert outcome(world, call("edit_file", path="a", edits=edits), "--yes") == "denied"
    assert outcome(world, call("apply_patch", patch=patch), "--yes") == "denied" and world.read("a") == "1\n2\n"


def test_what_hooks_say_reaches_the_model(world):
    again = f"""grep -q '"stop_hook_active":true' || {prints(decision="block", reason="run the tests")}"""
    hooks(
        world,
        SessionStart="echo on main",
        UserPromptSubmit="echo be brief",
        PostToolUse="echo lint >&2; exit 2",
        Stop=again,
    )
    assert world.run(shell("true"), ECHO).status == "ok"
    last = world.model.requests[-1]
    assert (
        last.texts("user")[0].endswith("on main\n\n[From a hook] be brief")
        and last.texts("user")[1] == "[From a hook] run the tests"
    )
    assert last.texts("result")[0].endswith("lint")


def test_a_hook_refuses_a_prompt_or_ends_a_run(world):
    hooks(world, UserPromptSubmit="echo no secrets >&2; exit 2")
    assert "no secrets" in world.run(say("hi")).final["error"] and not world.model.requests
    hooks(world, PostToolUse=prints(**{"continue": False, "stopReason": "enough"}))
    assert world.run(shell("true"), shell("true")).final["error"] == "enough" and len(world.model.requests) == 1


def test_the_repl_notifies_compacts_and_resumes(world, repl):
    hooks(
        world, **dict.fromkeys(["SessionStart", "Notification"], "cat >>heard"), PreCompact="echo keep it >&2; exit 2"
    )
    terminal = repl()
    terminal.start(WRITE, say("done"))
    terminal.expect("to choose")
    terminal.press("y\r")
    terminal.expect("done")
    terminal.ready()
    assert "keep it" in terminal.enter("/compact")
    assert terminal.quit() == 0
    assert world.cli("run", "--continue", plan(say("hi"))).code == 0
    assert [it.get("source") or it["notification_type"] for it in heard(world)] == [
        "startup",
        "permission_prompt",
        "resume",
    ]


def test_hooks_wait_for_trust_and_again_when_their_script_changes(world):
    def runs():
        (world.project / "ran").unlink(missing_ok=True)
        world.run(say("hi"))
        return world.exists("ran")

    world.write(".claude/hooks/a.sh", "touch ran")
    hook = {"type": "command", "command": 'sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/a.sh'}
    settings(world, trusted=False, hooks={"Stop": [{"hooks": [hook]}], "TeammateIdle": [{"hooks": [hook]}]})
    assert not runs() and "`TeammateIdle` does not run" in world.cli("check").stdout
    assert "touch ran" in world.cli("trust", stdin="y\n").stdout and runs()
    world.write(".claude/hooks/a.sh", "touch ran other")
    assert not runs()


def test_an_agent_must_ask_to_change_a_hooks_script(world):
    world.write("guard.sh", "true")
    hooks(world, Stop='sh "${CLAUDE_PROJECT_DIR:-.}/guard.sh"')
    for step in (call("write_file", path="guard.sh", content=""), shell("echo >guard.sh")):
        assert outcome(world, step, "--mode accept-all") == "asks"
