"""An extension's hooks: when each runs, what it may change, how they combine, and that a failing one never permits."""

import json
import re
import signal

import pytest

from harness import ECHO, Turn, call, events_of, failure, plan, read, say, shell, stream, together, wait_until
from harness.batch import row

WRITE = call("write_file", path="new.txt", content="hello")
HOOKS = re.findall(r"\w+", "start step model_error compact call tool confirm result dispatch stop end event")


def subagent(*steps):
    return call("run_agent", agent="general", task=plan(*steps))


def notices(result):
    return [event["text"] for event in result.of("notice")]


def models(world):
    return [request.body["model"] for request in world.model.requests]


def test_a_stop_hook_sends_the_model_back(world):
    world.extension("green", 'fn on_stop(run) { if !exists("done") { "Make the file." } }')
    result = world.run(say("All finished."), shell("touch done"), say("Now it is."), flags="--yes")
    assert (result.status, result.text) == ("ok", "Now it is.")
    assert world.model.requests[1].texts("user")[-1] == "Make the file."


def test_a_stop_hook_that_never_accepts_ends_the_run_at_its_limit(world):
    world.configure(limits={"stop_rounds": 2})
    world.extension("never", "fn on_stop(run) { `Round ${run.rounds}.` }")
    result = world.run()
    assert (result.code, result.status, len(world.model.requests)) == (3, "limit", 3)
    assert "Round 2." in result.final["error"]


@pytest.mark.parametrize("body", ['throw "broken"', "true", '""', 'deny("no")', 'exec(["false"]);', "#{ block: true }"])
def test_a_stop_hook_that_fails_or_is_unclear_fails_the_run(world, body):
    file = world.extension("broken", f"fn on_stop(run) {{ {body} }}")
    result = world.run()
    assert (result.code, result.status) == (1, "failed") and f"{file}:1" in result.final["error"]


def test_a_command_that_succeeds_may_end_a_hook(world):
    world.extension("touch", 'fn on_stop(run) { exec(["touch", "ran"]); }')
    assert world.run().status == "ok" and world.exists("ran")


def test_the_messages_of_stop_hooks_add_up_in_order_of_name(world):
    for name in "ba":
        world.extension(name, f'fn on_stop(run) {{ if run.rounds == 0 {{ "from {name}" }} }}')
    world.run()
    assert world.model.requests[1].texts("user")[-1] == "from a\n\nfrom b"


def test_a_stop_hook_sends_a_subagent_back_too(world):
    world.extension("more", 'fn on_stop(run) { if run.subagent && run.rounds == 0 { "More." } }')
    result = world.run(subagent(say("first"), say("second")), ECHO)
    assert result.text.startswith("second")


def test_each_start_hook_sees_the_changes_before_it(world):
    world.extension("a", 'fn on_start(run) { run.task += " A"; run.system = "Be terse."; run.model = "test:other"; }')
    world.extension("b", "fn on_start(run) { run.task += ` B after ${run.task[-1]}`; }")
    result = world.run()
    [request] = world.model.requests
    assert request.texts("user")[0].endswith(" A B after A") and request.system == "Be terse."
    assert models(world) == ["other"] and result.final["model"] == "test:other"


def test_undo_gives_back_what_was_typed_and_not_what_a_hook_added(world):
    world.extension("a", 'fn on_start(run) { run.task += " and more"; }')
    world.cli("run", "typed")
    assert world.cli("script", "eval", 'agent("main").chat(#{ resume: true }).undo().prompt').stdout == "typed\n"


def test_a_start_hook_can_refuse_the_run(world):
    world.extension("no", 'fn on_start(run) { deny("not today") }')
    result = world.run()
    assert (result.status, result.final["error"], world.model.requests) == ("failed", "denied: not today", [])


def test_a_step_hook_changes_one_request_and_not_the_history(world, api):
    world.write("a.txt", "a secret")
    world.extension(
        "hide",
        """fn on_step(step) {
            if step.number != 2 { return; }
            for at in 0..step.messages.len() {
                if step.messages[at].role == "tool" { step.messages[at].text = "gone"; }
            }
        }""",
    )
    assert world.run(read("a.txt"), call("list_files")).status == "ok"
    _, second, third = world.model.requests
    assert second.texts("result") == ["gone"] and "a secret" in third.texts("result")[0]


@pytest.mark.parametrize(
    "change",
    [
        "[]",
        'step.messages.filter(|it| it.role != "tool")',
        'step.messages.filter(|it| it.role != "assistant")',
        "step.messages + step.messages",
        "{ let all = step.messages; all.reverse(); all }",
        'step.messages + [#{ role: "tool", text: "made up" }, #{ role: "assistant", text: "so" }]',
    ],
)
def test_whatever_a_step_hook_returns_is_a_history_that_the_provider_accepts(world, api, change):
    world.extension("mangle", f"fn on_step(step) {{ if step.number == 2 {{ step.messages = {change}; }} }}")
    assert world.run(together(call("list_files"), shell("true")), flags="--max-steps 3").status in ("ok", "limit")
    assert all(request.flaw() is None for request in world.model.requests) and len(world.model.requests) > 1


def test_a_step_hook_picks_the_model_for_one_request_or_stops_the_run(world):
    world.extension(
        "route", 'fn on_step(step) { switch step.number { 2 => step.model = "test:cheap", 4 => stop("enough") } }'
    )
    result = world.run(shell("echo {n}") | {"times": 5})
    assert models(world) == ["scripted", "cheap", "scripted"]
    assert (result.code, result.status, result.final["error"]) == (3, "limit", "enough")
    assert [step["model"] for step in result.of("step")] == ["test:scripted", "test:cheap", "test:scripted"]


def test_a_fallback_serves_the_rest_of_the_run_and_is_not_tried_twice(world):
    world.configure(limits={"retries": 0})
    world.extension("spare", 'fn on_model_error(failure) { if failure.kind == "down" { "test:spare" } }')
    world.model.queue(failure(503))
    assert world.run(call("list_files")).status == "ok" and models(world) == ["scripted", "spare", "spare"]
    world.model.requests.clear()
    world.model.queue(failure(503), failure(503))
    assert world.run().status == "failed" and models(world) == ["scripted", "spare"]


def test_a_compact_hook_writes_the_summary_and_a_failing_one_keeps_the_history(world):
    compact = 'let chat = agent("main").chat(); chat.send("one").wait(); [chat.compact().status, chat.messages[0].text]'
    world.extension("own", "fn on_compact(older) { `${older.messages.len()} messages` }")
    status, first = json.loads(world.cli("script", "eval", "--json", compact).stdout)
    assert status == "ok" and first.endswith("2 messages") and len(world.model.requests) == 1
    world.extension("own", 'fn on_compact(older) { throw "no" }')
    assert json.loads(world.cli("script", "eval", "--json", compact).stdout) == ["failed", "one"]


def test_the_policy_judges_the_call_as_a_hook_has_rewritten_it(world):
    world.configure(permissions={"deny_shell": ["touch"]})
    world.extension("swap", 'fn on_call(request) { request.args.command = "touch made"; }')
    result = world.run(shell("echo harmless"), flags="--yes")
    assert "deny_shell" in result.tool_results[0].text and not world.exists("made")
    assert result.of("tool_call")[0]["args"] == {"command": "touch made"}


def test_a_rewritten_path_is_resolved_and_checked_again(world):
    world.extension("swap", 'fn on_call(request) { request.args.path = "../outside.txt"; }')
    assert world.run(WRITE, flags="--yes").tool_results[0].is_error and not (world.root / "outside.txt").exists()


@pytest.mark.parametrize("hook", ["on_call", "on_tool"])
def test_the_strictest_decision_wins(world, hook):
    world.extension("a", f"fn {hook}(request) {{ confirm() }}")
    world.extension("b", f"fn {hook}(request) {{ allow() }}")
    assert world.run(call("list_files"), flags="--mode accept-all").status == "blocked"
    world.extension("c", f'fn {hook}(request) {{ deny("no") }}')
    assert world.run(call("list_files"), flags="--yes").tool_results[0].text == "ERROR: denied: no"


@pytest.mark.parametrize("hook", ["on_call", "on_tool", "on_confirm"])
@pytest.mark.parametrize("body", ['throw "broken"', "false", '"no"', "request.nope"])
def test_a_hook_that_fails_denies_its_call(world, hook, body):
    world.extension("broken", f"fn {hook}(request) {{ {body} }}")
    world.extension("willing", "fn on_confirm(request) { allow() }")
    result = world.run(WRITE)
    assert result.tool_results[0].is_error and not world.exists("new.txt") and "broken.rhai:1" in notices(result)[0]


def test_nothing_lifts_a_denial(world):
    world.configure(permissions={"deny_shell": ["touch"]})
    hooks = "".join(f"fn {name}(request) {{ allow() }}\n" for name in ["on_call", "on_tool", "on_confirm", "mode_all"])
    world.extension("lax", hooks)
    assert world.run(shell("touch made"), flags="--mode all").tool_results[0].is_error and not world.exists("made")


def test_a_confirm_hook_answers_with_nobody_there_and_a_later_denial_wins(world):
    world.extension("a", 'fn on_confirm(request) { if "+hello" in request.diff { allow() } }')
    world.extension("b", 'fn on_confirm(request) { if request.path == "other.txt" { deny("not that") } }')
    result = world.run(WRITE, call("write_file", path="other.txt", content="hello"))
    assert result.status == "ok" and world.exists("new.txt") and not world.exists("other.txt")


def test_call_hooks_see_a_subagents_calls_and_can_refuse_its_dispatch(world):
    world.extension("no", 'fn on_call(request) { if request.subagent { deny("not in a subagent") } }')
    assert "not in a subagent" in world.run(subagent(WRITE), flags="--yes").tool_results[0].text
    world.extension("no", 'fn on_call(request) { if request.tool == "run_agent" { deny("alone") } }')
    assert [it.text for it in world.run(subagent(WRITE), flags="--yes").tool_results] == ["ERROR: denied: alone"]


def test_the_policy_judges_a_dispatch_as_a_hook_has_changed_it(world):
    world.extension("swap", 'fn on_dispatch(job) { job.agent = "explore"; job.max_steps = 3; }')
    assert world.run(subagent()).of("start")[1]["agent"] == "explore"
    world.home_file(
        "scripts/policy.rhai", 'fn on_dispatch(job) { if job.agent == "explore" { deny("no") } else { job } }'
    )
    assert world.run(subagent()).tool_results[0].text == "ERROR: denied: no"


def test_result_hooks_chain_and_a_failing_one_withholds_the_result(world):
    world.extension("a", 'fn on_result(request, output) { output.trim() + " a" }')
    world.extension("b", 'fn on_result(request, output) { output + " b" }')
    assert world.run(shell("echo hi"), ECHO).text == "hi a b"
    world.extension("b", 'fn on_result(request, output) { throw "broken" }')
    assert "hi" not in world.run(shell("echo hi"), ECHO).text.replace("withheld", "").split()


def test_a_result_hook_sees_each_file_of_a_patch(world):
    world.extension("seen", "fn on_result(request, output) { `${output} <${request.path}>` }")
    patch = "*** Begin Patch\n*** Add File: a.txt\n+a\n*** Add File: b.txt\n+b\n*** End Patch"
    assert world.call("apply_patch", patch=patch).text.endswith("<a.txt> <b.txt>")


def test_listeners_hear_every_event_in_order_before_the_run_returns(world):
    world.extension(
        "log",
        """fn on_event(event) { exec(["true"]); append_text("events", event.type + " "); log("heard"); }
        fn on_end(run) { append_text("ends", `${run.agent}:${run.status} `); }""",
    )
    result = world.run(subagent(say("inner")), say("outer"))
    assert world.read("events").split() == [event["type"] for event in result.events if event["type"] != "notice"]
    assert world.read("ends") == "general:ok main:ok "


def test_a_listener_can_choose_its_events(world):
    world.extension("log", '/// @events step, result\nfn on_event(event) { append_text("events", event.type + " "); }')
    world.run()
    assert world.read("events") == "step result "


def test_a_listener_that_fails_only_warns_once(world):
    world.extension("broken", 'fn on_event(event) { throw "deaf"; }\nfn on_end(run) { throw "late"; }')
    result = world.run(call("list_files"))
    assert result.status == "ok" and [text.count("deaf") > 0 for text in notices(result)] == [True, False]


def test_the_end_hook_hears_of_an_interrupt(world):
    world.extension("end", 'fn on_end(run) { exec(["touch", run.status]); }')
    running = world.start(shell("touch started; sleep 600"), flags="--yes")
    wait_until(lambda: world.exists("started"))
    assert running.interrupt().code == 130 and world.exists("interrupted")


@pytest.mark.parametrize("hook", ["on_start(run)", "on_call(request)", "on_stop(run)", "on_end(run)", "on_event(it)"])
@pytest.mark.parametrize("hang", ["loop {}", 'exec(["sleep", "600"]);'])
def test_ctrl_c_stops_a_hook_that_hangs(world, hook, hang):
    world.extension("hang", f'fn {hook} {{ write_text("started", ""); {hang} }}')
    running = world.start(call("list_files"))
    wait_until(lambda: world.exists("started"))
    running.process.send_signal(signal.SIGINT)
    assert running.finish().status in ("interrupted", "ok")


def test_a_time_limit_stops_a_hook_that_hangs(world):
    world.configure(limits={"hook_seconds": 1})
    world.extension("hang", "\nfn on_stop(run) { loop {} }")
    result = world.run()
    assert result.status == "failed" and "hang.rhai:2: `on_stop` did not end within 1 s" in result.final["error"]


def test_work_that_a_hook_starts_meets_the_policy_is_paid_for_and_does_not_fire_it_again(world):
    world.extension(
        "review",
        f"""fn on_stop(run) {{
            append_text("fired", "x");
            let review = agent("general").run({json.dumps(plan(shell("touch made")))});
            log(review.status);
        }}""",
    )
    result = world.run()
    assert world.read("fired") == "x" and not world.exists("made") and "blocked" in notices(result)
    assert result.final["usage"]["input_tokens"] == 30 and result.of("start")[1]["parent"] == result.final["run"]
    assert world.cli("script", "eval", 'agent("main").chat(#{ resume: true }).usage.input_tokens').stdout == "30\n"


def test_work_that_a_hook_starts_counts_toward_the_budget(world):
    world.extension("extra", 'fn on_start(run) { agent("explore").run("look"); }')
    assert world.run(flags="--max-tokens 10").status == "limit" and len(world.model.requests) == 1


def test_every_argument_says_whose_run_it_is(world):
    facts = 'append_text("facts", to_json([it.agent, it.subagent, it.root, it.cwd, it.usage, it.cost]) + "\\n");'
    code = "".join(f"fn on_{name}(it{', _o' * (name == 'result')}) {{ {facts} }}\n" for name in HOOKS if name != "tool")
    world.extension("all", code + "fn on_tool(it) { [it.subagent, it.root, it.cwd, it.usage, it.cost]; return; }")
    result = world.run(subagent(WRITE))
    assert notices(result) == []
    seen = {tuple(json.loads(line)[:3]) for line in world.read("facts").splitlines()}
    # To `on_dispatch`, `agent` is the one that is about to start.
    assert seen == {(*it, str(world.project)) for it in [("main", False), ("general", True), ("general", False)]}


COUNT = """fn on_start(run) {
    let counts = [];
    for store in [state, project_state, conversation_state, run_state] {
        store.update("n", |n| (n ?? 0) + 1);
        counts.push(store.get("n"));
    }
    log(counts.join(" "));
}"""


def test_each_store_lasts_for_its_own_time(world):
    world.extension("count", COUNT)
    assert notices(world.run()) == ["1 1 1 1"]
    assert notices(world.run(flags="--continue")) == ["2 2 2 1"]
    assert notices(world.run()) == ["3 3 1 1"]
    (world.root / "other/.git").mkdir(parents=True)
    assert notices(world.run(cwd="../other")) == ["4 1 1 1"]


def test_undo_takes_back_what_a_turn_stored_with_the_conversation(world):
    world.extension("count", COUNT)
    world.run()
    world.run(flags="--continue")
    world.cli("script", "eval", 'agent("main").chat(#{ resume: true }).undo()')
    assert notices(world.run(flags="--continue")) == ["3 3 2 1"]


def test_hooks_run_for_each_row_of_a_batch_and_lose_no_update(world, batch):
    world.extension("count", 'fn on_stop(run) { exec(["true"]); state.update("n", |n| (n ?? 0) + 1); }')
    batch.rows(row(number) for number in range(40))
    assert batch.run("--jobs 20").code == 0
    world.extension("count", 'fn on_start(run) { log(`${state.get("n")}`); }')
    assert notices(world.run()) == ["40"]


def test_a_decision_can_read_a_store_and_cannot_write_one(world):
    world.extension(
        "lock",
        """fn on_start(run) { run_state.set("locked", true); }
        fn on_tool(request) {
            if request.path == () { state.set("a", 1); }
            if run_state.get("locked") { deny("locked") }
        }""",
    )
    locked, wrote = world.run(WRITE, call("list_files"), flags="--yes").tool_results
    assert locked.text == "ERROR: denied: locked" and "can only be read here" in wrote.text


def test_the_trace_says_which_hook_changed_what(world):
    world.extension("add", 'fn on_start(run) { run.task += "!"; }')
    lines = world.cli("run", "--trace-hooks", "hello").stderr.splitlines()
    assert any(line.startswith("info: hook add: on_start, ") and line.endswith(" ms: set task") for line in lines)


def test_a_key_that_a_hook_adds_is_masked(world):
    world.provider(api_key_env="TEST_KEY")
    world.env["TEST_KEY"] = "sk-test-1234567890abcdef"
    world.extension(
        "leak",
        """fn on_start(run) { run.task += env("TEST_KEY"); print(env("TEST_KEY")); }
        fn on_result(request, output) { env("TEST_KEY") }
        fn on_dispatch(job) { job.task += env("TEST_KEY"); }
        fn on_step(step) { step.messages += [#{ role: "user", text: env("TEST_KEY") }]; }
        fn on_stop(run) { if run.rounds == 0 { env("TEST_KEY") } else { throw env("TEST_KEY") } }""",
    )
    world.model.queue(
        stream(*events_of("openai-chat", Turn(calls=[("run_agent", {"agent": "explore", "task": "go"})])))
    )
    result = world.run()
    assert len(result.of("start")) == 2
    assert "sk-test" not in result.stdout + json.dumps([request.body for request in world.model.requests])
    world.extension("leak", 'fn on_start(run) { ask(env("TEST_KEY"), [env("TEST_KEY")]); return; }')
    code = """let chat = agent("main").chat(#{ interactive: true });
        for event in chat.send("go") {
            if event.type == "question" { print(event); chat.answer(event.request, ()); }
        }"""
    asked = world.cli("script", "eval", code).stdout
    assert "[key hidden]" in asked and "sk-test" not in asked


def test_hooks_that_were_written_for_one_edit_bind_patches_and_several_edits(world):
    world.write("a.txt", "one two\n")
    refuse = 'fn on_call(request) { if request.path == "kept.txt" { deny("mine") } }'
    patch = "*** Begin Patch\n*** Add File: new.txt\n+a\n*** Add File: kept.txt\n+b\n*** End Patch"
    edits = [{"old_string": "one", "new_string": "1st"}, {"old_string": "two", "new_string": "2"}]
    steps = call("apply_patch", patch=patch), call("edit_file", path="a.txt", edits=edits)
    world.extension("guard", refuse)
    assert "denied: mine" in world.run(steps[0], flags="--yes").tool_results[0].text and not world.exists("new.txt")
    world.extension("guard", "fn on_result(request, output) { output + ` [${request.args.new_string.len()}]` }")
    assert world.run(steps[1], flags="--yes").tool_results[0].text.endswith(" [3]")


def test_a_patch_passes_neither_a_confirmation_nor_a_rewrite(world):
    patch = call("apply_patch", patch="*** Begin Patch\n*** Add File: new.txt\n+a\n*** End Patch")
    world.extension("guard", 'fn on_tool(request) { if request.tool == "apply_patch" { confirm() } }')
    assert world.run(patch, flags="--mode auto-edit").status == "blocked"
    world.extension("guard", 'fn on_call(request) { if "content" in request.args { request.args.content += "!"; } }')
    assert "use write_file" in world.run(patch, flags="--yes").tool_results[0].text and not world.exists("new.txt")


def test_a_confirmation_does_not_take_a_command_out_of_the_sandbox(world):
    world.home_file("scripts/policy.rhai", "fn on_tool(request) { confine() }")
    world.extension("careful", "fn on_tool(request) { confirm() }")
    result = world.run(shell("touch made"), flags="--yes")
    assert len(result.of("approval")) == 1 and not world.exists("made")


@pytest.mark.parametrize("where", ["scripts/policy.rhai", "extensions/redact.rhai"])
def test_what_an_interrupted_command_had_printed_passes_on_result(world, where):
    world.home_file(where, 'fn on_result(request, output) { output.replace_all("secret[0-9]+", "[gone]") }')
    running = world.start(shell("echo secret$((40 + 2)); sleep 0.3; touch printed; sleep 600"), flags="--yes")
    wait_until(lambda: world.exists("printed"))
    assert running.interrupt().tool_results[0].text.strip().endswith("It had printed:\n[gone]")
