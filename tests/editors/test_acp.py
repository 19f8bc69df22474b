"""`rhagent acp`, message by message."""

import base64
import json

import pytest

from harness import ECHO, SILENCE, call, failure, is_running, plan, read, say, shell, stream, together, wait_until
from harness.editor import Editor, choose
from mcp_peers import EVERYTHING, Quirky

PERMISSION = "session/request_permission"
WRITE = call("write_file", path="made.txt", content="text\n")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


@pytest.fixture
def editor(world):
    return Editor(world)


def test_a_turn_streams_thoughts_calls_and_text(world, editor):
    world.write("notes.txt", "teal\n")
    assert editor.turn(call("read_file", path="notes.txt", offset=1) | {"think": "Hmm."}, say("Teal.")) == "end_turn"
    [made] = editor.calls
    assert (made["title"], made["kind"], made["status"]) == ("Read notes.txt", "read", "completed")
    assert made["locations"] == [{"path": str(world.project / "notes.txt"), "line": 1}] and "teal" in str(
        made["content"]
    )
    assert (editor.text("agent_thought_chunk"), editor.text()) == ("Hmm.", "Teal.")


def test_a_command_shows_its_output_while_it_runs(world):
    editor = Editor(world, "--yes")
    turn = editor.start(plan(shell("echo ear''ly; until [ -e go ]; do sleep 0.05; done")))
    editor.until(lambda: editor.calls and "early" in str(editor.calls[0].get("content")))
    assert (editor.calls[0]["kind"], editor.calls[0]["status"]) == ("execute", "in_progress")
    world.write("go", "")
    assert editor.answer(turn)["result"] == {"stopReason": "end_turn"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a\nb\n", "a\nc\n"),
        ("a\nb", "a\nc"),
        ("a\n", "a"),
        ("-- x\n+y\n", "-- z\n+y\n"),
        ("@@ a\n\n b\n", "@@ c\n\n b\n"),
    ],
)
def test_an_edit_is_a_diff_in_the_request_and_in_the_result(world, editor, old, new):
    path = str(world.write("a.txt", old))
    editor.handlers[PERMISSION] = choose("once")
    editor.turn(call("write_file", path="a.txt", content=new))
    diff = {"type": "diff", "path": path, "oldText": old, "newText": new}
    assert editor.asked()[0]["toolCall"]["content"] == editor.calls[0]["content"] == [diff]
    assert world.read("a.txt") == new


def test_the_todo_list_is_the_plan(editor):
    editor.turn(call("todo", items=["[x] read", "[>] fix", "[ ] test"]))
    entries = [(it["content"], it["status"]) for it in editor.updates("plan")[-1]["entries"]]
    assert entries == [("read", "completed"), ("fix", "in_progress"), ("test", "pending")]


def making(names):
    return [call("write_file", path=name, content="x") for name in names]


def test_once_asks_again_and_always_does_not(world, editor):
    editor.handlers[PERMISSION] = choose("once")
    editor.turn(*making("ab"))
    assert [it["kind"] for it in editor.asked()[0]["options"]] == ["allow_once", *["allow_always"] * 2, "reject_once"]
    editor.handlers[PERMISSION] = choose("always")
    editor.turn(*making("cd"))
    assert len(editor.asked()) == 3 and all(map(world.exists, "abcd"))
    editor.open()
    editor.handlers[PERMISSION] = choose("project")
    editor.turn(*making("e"))
    assert Editor(world).turn(*making("f")) == "end_turn" and world.exists("f") and len(editor.asked()) == 4


@pytest.mark.parametrize(
    "handler",
    [
        choose("reject"),
        choose("made-up"),
        lambda _: {"outcome": {"outcome": "cancelled"}},
        lambda _: {},
        lambda _: 7,
        None,
    ],
    ids=["rejected", "unknown option", "cancelled", "empty", "malformed", "error"],
)
def test_anything_but_an_allowance_is_a_denial(world, editor, handler):
    editor.handlers |= {PERMISSION: handler} if handler else {}
    assert editor.turn(WRITE, ECHO) == "end_turn" and "declined" in editor.text()
    assert not world.exists("made.txt") and editor.calls[0]["status"] == "failed"


def test_a_subagents_request_is_for_a_call_that_the_editor_knows(world, editor):
    editor.handlers[PERMISSION] = choose("once")
    editor.turn(together(*[call("run_agent", agent="general", task=plan(shell(f"mkdir {it}"))) for it in "ab"]))
    known = {it["toolCallId"]: it["title"] for it in editor.calls}
    assert sorted(known[it["toolCall"]["toolCallId"]] for it in editor.asked()) == [
        f"[general] Run mkdir {it}" for it in "ab"
    ]
    assert world.exists("a") and world.exists("b") and {it["status"] for it in editor.calls} == {"completed"}


@pytest.mark.parametrize("moment", ["at once", "in a request", "in a command", "in a dialog"])
def test_a_cancelled_turn_says_so_and_the_next_one_works(world, moment):
    editor = Editor(world, *(["--yes"] if moment == "in a command" else []))
    editor.handlers[PERMISSION] = lambda _: None
    world.model.queue(*[SILENCE] if moment == "in a request" else [])
    turn, queued = editor.start(plan(shell("echo $$ > pid; exec sleep 100"))), editor.start("Later")
    if moment == "in a dialog":
        editor.until(editor.asked)
    elif moment != "at once":
        wait_until(
            lambda: world.model.requests if moment == "in a request" else world.exists("pid") and world.read("pid")
        )
    for _ in range(4):
        editor.notify("session/cancel", sessionId=editor.session)
    assert editor.answer(turn)["result"] == editor.answer(queued)["result"] == {"stopReason": "cancelled"}
    assert all(it["status"] == "failed" for it in editor.calls)
    assert editor.turn(say("Again.")) == "end_turn" and editor.text().endswith("Again.")
    assert not world.exists("pid") or not is_running(int(world.read("pid")))


def test_a_cancel_with_no_turn_harms_nothing(editor):
    editor.open()
    for _ in range(5):
        editor.notify("session/cancel", sessionId=editor.session)
    editor.result("session/set_mode", sessionId=editor.session, modeId="plan")
    assert editor.turn(say("Here.")) == "end_turn"


def ending(reason):
    return stream({"choices": [{"delta": {"content": "Par"}, "finish_reason": reason}]}, "[DONE]")


@pytest.mark.parametrize(
    ("replies", "reason"),
    [
        ([ending("length")] * 9, "max_tokens"),
        ([ending("content_filter")], "refusal"),
        ([failure(400, "no can")], "no can"),
    ],
)
def test_the_stop_reason_is_true(world, editor, replies, reason):
    world.model.queue(*replies)
    assert reason in editor.prompt("Go")


def test_a_limit_on_steps_is_its_own_stop_reason(world):
    world.home_file("agents/brief.md", "---\ndescription: Brief\nmax_steps: 1\n---\nBe brief.")
    assert Editor(world, "--agent", "brief").turn(read("a"), read("b"), read("c")) == "max_turn_requests"


def test_a_loaded_session_is_replayed_and_goes_on_and_the_repl_resumes_it(world, editor):
    world.write("notes.txt", "teal")
    editor.turn(read("notes.txt"), call("todo", items=["[ ] paint"]), say("It is teal."))
    assert editor.leave() == 0
    later = Editor(world)
    assert [it["sessionId"] for it in later.result("session/list", cwd=str(world.project))["sessions"]] == [
        editor.session
    ]
    later.open("session/load", sessionId=editor.session)
    assert later.text() == "It is teal." and later.text("user_message_chunk").startswith("PLAN")
    assert [it["status"] for it in later.calls] == ["completed"] * 2 and later.updates("plan")
    later.turn(say("Second."))
    later.result("session/close", sessionId=later.session)
    assert world.cli("--resume", later.session, stdin="Third\n").code == 0
    assert world.model.requests[-1].texts("model")[-1] == "Second."
    later.heard.clear()
    later.open("session/resume", sessionId=editor.session)
    assert later.text() == ""


def test_sessions_in_two_folders_run_at_once_with_their_own_modes(world, editor):
    other = world.root / "other"
    other.mkdir()
    first = editor.open()["sessionId"]
    editor.result("session/set_mode", sessionId=first, modeId="accept-all")
    waiting = editor.start(plan(shell("touch here; until [ -e ../other/there ]; do sleep 0.05; done")))
    assert editor.open(cwd=str(other))["modes"]["currentModeId"] == "normal"
    editor.handlers[PERMISSION] = choose("once")
    editor.turn(shell("touch there"))
    assert "result" in editor.answer(waiting) and world.exists("here") and len(editor.asked()) == 1


def test_the_mode_changes_in_the_middle_of_a_turn(world, editor):
    turn = editor.start(plan(shell("until test -e go; do sleep 0.05; done"), WRITE))
    editor.handlers[PERMISSION] = lambda params: choose("once" if "until" in str(params) else "reject")(params)
    editor.until(lambda: editor.calls)
    editor.result("session/set_mode", sessionId=editor.session, modeId="auto-edit")
    world.write("go", "")
    editor.answer(turn)
    assert world.exists("made.txt")


def test_the_model_is_chosen_from_a_list(world):
    world.configure(models={"test:other": {"context_window": 50000}})
    editor = Editor(world)
    [models] = [it for it in editor.open()["configOptions"] if it["category"] == "model"]
    assert [it["value"] for it in models["options"]][:2] == ["test:scripted", "test:other"]
    editor.result("session/set_config_option", sessionId=editor.session, configId="model", value="test:other")
    editor.turn(say("Hi"))
    assert world.model.requests[-1].body["model"] == "other" and editor.updates("usage_update")[0]["size"] == 50000


def test_an_accepted_plan_changes_the_mode_that_the_editor_shows(world):
    editor = Editor(world, "--mode", "plan")
    editor.handlers[PERMISSION] = lambda it: choose(
        next(o["optionId"] for o in it["options"] if "without" in o["name"])
    )(it)
    assert editor.turn(say("1. Do it.")) == "end_turn"
    assert editor.asked()[0]["toolCall"]["title"] == "Carry out this plan?"
    assert [it["currentModeId"] for it in editor.updates("current_mode_update")] == ["auto-edit"]


def test_skills_and_extensions_are_slash_commands(world):
    world.home_file("skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets\n---\nGreet $ARGUMENTS warmly.")
    world.extension("shout", '/// Shouts\nfn cmd_shout(repl, rest) { print("ahem"); rest.to_upper() }')
    editor = Editor(world)
    editor.open()
    offered = {
        it["name"]: it
        for it in editor.until(lambda: editor.updates("available_commands_update"))[0]["availableCommands"]
    }
    assert (
        offered["shout"]["description"] == "Shouts"
        and {"greet", "undo", "compact"} <= set(offered)
        and "quit" not in offered
    )
    assert editor.prompt("/shout hey") == "end_turn" and "ahem\nHEY" in editor.text()
    assert editor.prompt("/greet Ada") == "end_turn" and "Greet Ada warmly" in world.model.requests[0].texts("user")[0]
    assert "only in the terminal" in editor.prompt("/exit") and "no command /nope" in editor.prompt("/nope")


def test_undo_works_from_the_editor(world):
    editor = Editor(world, "--yes")
    editor.turn(WRITE)
    assert editor.prompt("/undo") == "end_turn" and not world.exists("made.txt")


def test_a_prompt_never_runs_as_shell_or_script(world, editor):
    editor.prompt("!touch made")
    editor.prompt('= write_text("made", "")')
    assert not world.exists("made") and len(world.model.requests) == 2


def test_a_prompt_holds_images_and_files(world, editor):
    linked, secret = world.write("my notes é.txt", "linked words"), world.home_file("secrets.toml", "# hush-hush")
    editor.prompt(
        "Compare",
        {"type": "image", "mimeType": "image/jpeg", "data": PIXEL},
        {"type": "resource", "resource": {"uri": "file:///a.py#L1:2", "text": "embedded words"}},
        *[
            {"type": "resource_link", "uri": it, "name": "it"}
            for it in (linked.as_uri(), secret.as_uri(), "https://a.invalid/")
        ],
    )
    sent = world.model.requests[0].raw.decode()
    assert all(
        it in sent for it in (f"image/png;base64,{PIXEL}", "embedded words", "/a.py#L1:2", "linked words", "a.invalid")
    )
    assert "hush-hush" not in sent and "may hold keys" in editor.text()
    assert "must be PNG" in editor.prompt(
        "", {"type": "image", "mimeType": "image/png", "data": base64.b64encode(b"x").decode()}
    )


def test_the_editors_servers_are_used(world):
    command, editor = Quirky(world).command, Editor(world, "--yes")
    editor.open(
        mcpServers=[
            {"name": "my kit", "command": command[0], "args": command[1:], "env": [{"name": "A", "value": "b"}]}
        ]
    )
    editor.turn(call("my_kit__environment"), ECHO)
    assert json.loads(editor.text())["env"]["A"] == "b"


def test_a_servers_form_goes_to_an_editor_that_has_forms(world):
    world.configure(mcp_servers={"all": {"command": "node", "args": [EVERYTHING, "stdio"]}})
    editor = Editor(world, "--yes", elicitation={"form": {}})
    editor.handlers["elicitation/create"] = lambda _: {"action": "accept", "content": {"name": "Teal"}}
    editor.turn(call("all__trigger-elicitation-request"), ECHO)
    assert "Teal" in editor.text() and "42" in editor.text()


def test_a_missing_key_is_explained_and_one_stored_later_is_found(world):
    world.provider(api_key_env="TEST_KEY")
    editor = Editor(world)
    assert "rhagent login" in editor.prompt("Hi")
    world.home_file("secrets.toml", '[api_keys]\ntest = "made-up-key-123"')
    assert editor.prompt("Hi") == "end_turn"


def test_an_untrusted_project_is_mentioned_once_and_can_be_approved(world):
    world.write(".rhagent/agents/helper.md", "---\ndescription: Helps\n---\nHelp with teal.")
    editor = Editor(world)
    editor.turn(say("a"))
    editor.turn(say("b"))
    assert editor.text().count("not approved") == 1
    editor.handlers[PERMISSION] = choose("0")
    editor.prompt("/trust")
    assert "Help with teal." in str(editor.asked()[0]) and "now in use" in editor.text()


def test_broken_settings_are_an_error_that_names_the_file(world):
    world.home_file("config.toml", "model = ")
    editor = Editor(world)
    assert "config.toml:1" in editor.answer(editor.send("session/new", cwd=str(world.project)))["error"]["message"]


def test_a_home_script_changes_what_the_editor_is_asked(world):
    world.home_file("scripts/editor.rhai", 'fn on_approval(repl, request) { "not on Fridays" }')
    editor = Editor(world)
    editor.turn(WRITE, ECHO)
    assert "not on Fridays" in editor.text() and world.cli("check", "--strict").code == 0


def test_each_malformed_message_gets_an_error_and_the_next_is_served(world, editor):
    for line, code in [
        (b"{", -32700),
        (b"\xff\xfe", -32700),
        (b"[]", -32600),
        (b"7", -32600),
        (b"x" * (17 << 20), -32600),
    ]:
        editor.heard.clear()
        editor.write(line)
        assert editor.answer(None)["error"]["code"] == code
    editor.write(b"\r")
    editor.write(b'{"jsonrpc": "2.0", "id": 999, "result": {}}')
    editor.notify("unknown/notification")
    session, cwd = editor.open()["sessionId"], str(world.project)
    for method, params, code in [
        ("session/teleport", {}, -32601),
        ("initialize", {}, -32602),
        ("session/new", {"cwd": "relative"}, -32602),
        ("session/load", {"cwd": cwd, "sessionId": "absent"}, -32002),
        ("session/prompt", {"sessionId": "absent", "prompt": []}, -32002),
        ("session/prompt", {"sessionId": session, "prompt": "text"}, -32602),
        ("session/prompt", {"sessionId": session, "prompt": []}, -32603),
        ("session/set_mode", {"sessionId": session, "modeId": "turbo"}, -32602),
        ("session/set_config_option", {"sessionId": session, "configId": "model", "value": 3}, -32602),
    ]:
        assert editor.answer(editor.send(method, **params))["error"]["code"] == code, method
    assert editor.turn(say("Fine.")) == "end_turn"


@pytest.mark.parametrize("how", ["closes stdin", "sends SIGTERM", "closes the session"])
def test_children_end_when_the_editor_goes(world, how):
    server, editor = Quirky.configured(world), Editor(world, "--yes")
    editor.start(
        plan(call("start_process", command="echo $$ > one; exec sleep 100"), shell("echo $$ > two; exec sleep 100"))
    )
    wait_until(lambda: world.exists("two") and world.read("two"))
    if how == "closes the session":
        editor.result("session/close", sessionId=editor.session)
    else:
        if how == "sends SIGTERM":
            editor.running.process.terminate()
        editor.leave()
    wait_until(lambda: not any(map(is_running, [int(world.read("one")), int(world.read("two")), *server.pids])))
    assert world.run(flags="--continue").status == "ok"


def test_a_request_shows_every_argument_and_every_file(world, editor):
    Quirky.configured(world)
    world.write("empty", "")
    world.write("picture", b"\x89PNG\0\0\n")
    editor.handlers[PERMISSION] = choose("reject")
    patch = "*** Begin Patch\n*** Delete File: empty\n*** Delete File: picture\n*** End Patch"
    assert (
        editor.turn(call("quirky__count", command=7, target="production"), call("apply_patch", patch=patch))
        == "end_turn"
    )
    tool, files = [str(it["toolCall"]["content"]) for it in editor.asked()]
    assert "production" in tool and "Delete File: empty" in files and "Delete File: picture" in files


def test_the_values_of_an_editors_server_are_literal_and_its_secrets_are_masked(world):
    command, editor = Quirky(world).command, Editor(world, "--yes")
    env = [{"name": "WORD", "value": "a${b}c"}, {"name": "KIT_TOKEN", "value": "made-up-token-123"}]
    editor.open(mcpServers=[{"name": "kit", "command": command[0], "args": command[1:], "env": env}])
    editor.turn(call("kit__environment"), ECHO)
    assert [json.loads(editor.text())["env"][it["name"]] for it in env] == ["a${b}c", "[key hidden]"]


def test_a_load_straight_after_a_close_waits_for_it(world, editor):
    editor.turn(say("Hi"))
    editor.send("session/close", sessionId=editor.session)
    loads = [editor.send("session/load", sessionId=editor.session, cwd=str(world.project)) for _ in range(2)]
    assert all("result" in editor.answer(it) for it in loads)


def test_the_mode_changes_while_a_dialog_is_open(editor):
    editor.handlers[PERMISSION] = lambda _: None
    editor.start(plan(WRITE))
    editor.until(editor.asked)
    assert editor.result("session/set_mode", sessionId=editor.session, modeId="plan") == {}


def test_a_prompts_words_arrive_as_they_were_written_or_are_refused_under_its_id(world, editor):
    editor.prompt("make \\\n  all", {"type": "text", "text": "half \ud83d"})
    assert world.model.requests[0].texts("user") == ["make \\\n  all\nhalf \ufffd"]
    assert "16 MB" in editor.prompt("x" * (17 << 20))


def test_a_command_that_leaves_the_sandbox_is_asked_about_once(world):
    world.write(".claude/settings.json", json.dumps({"permissions": {"ask": ["Bash(touch:*)"]}}))
    editor = Editor(world, "--mode", "sandbox")
    editor.handlers[PERMISSION] = choose("once")
    editor.turn(call("request_sandbox_access", command="touch .git/a"), shell("touch .git/a"))
    assert [it["toolCall"]["title"].split()[0] for it in editor.asked()] == ["Run", "Run"]
    assert world.exists(".git/a")


def test_a_line_that_a_command_queues_is_sent_within_the_same_prompt(world):
    world.extension("later", "fn cmd_later(repl, rest) { queue(rest); }")
    assert Editor(world).prompt("/later !echo no shell") == "end_turn"
    assert world.model.requests[-1].texts("user") == ["!echo no shell"]


def test_what_the_schema_requires_and_editors_leave_out_is_not_missed(world):
    notes, editor = world.write("notes.txt", "teal\n"), Editor(world)
    servers = [{"name": "local", "command": "false"}, {"name": "remote", "url": world.model.url + "/absent"}]
    editor.open(mcpServers=servers[:1])
    assert "result" in editor.answer(editor.send("session/new", cwd=str(world.project), mcpServers=servers))
    blocks = [{"type": "image", "data": PIXEL}, {"type": "resource_link", "uri": notes.as_uri()}]
    assert editor.prompt("Look.", *blocks) == "end_turn"
    sent = json.dumps(world.model.requests[-1].body)
    assert "teal" in sent and PIXEL in sent
    assert "only text, images" in editor.prompt("", {"type": "audio", "data": "", "mimeType": "audio/wav"})


def test_with_no_key_the_editor_is_told_to_authenticate_and_how(world):
    world.configure(model=None, providers={"anthropic": {"base_url": world.model.url}})
    assert [it.get("type") for it in Editor(world).greeting["authMethods"]] == [None]
    editor = Editor(world, auth={"terminal": True})
    stored, login, *_ = editor.greeting["authMethods"]
    for request in (editor.start("Hi"), editor.send("authenticate", methodId=stored["id"])):
        assert editor.answer(request)["error"]["code"] == -32000
    assert world.cli("acp", *login["args"], stdin="made-up-key-123").code == 0
    assert editor.result("authenticate", methodId=stored["id"]) == {} and editor.prompt("Hi") == "end_turn"


def test_a_long_list_of_sessions_comes_in_pages(world):
    world.cli("script", "eval", 'for n in 0..203 { agent("main").chat(#{ save: true }).send(`${n}`).wait(); }')
    editor = Editor(world)
    first = editor.result("session/list", cwd=str(world.project))
    second = editor.result("session/list", cwd=str(world.project), cursor=first["nextCursor"])
    assert len({it["sessionId"] for it in first["sessions"] + second["sessions"]}) == 203 and not second["nextCursor"]
    assert "error" in editor.answer(editor.send("session/list", cursor="made up"))


def test_an_editors_server_starts_in_the_sessions_folder(world):
    editor = Editor(world, "--yes")
    editor.open(mcpServers=[{"name": "q", "env": [], **Quirky(world).definition}])
    editor.turn(call("q__environment"), ECHO)
    assert json.loads(editor.text())["cwd"] == str(world.project)
