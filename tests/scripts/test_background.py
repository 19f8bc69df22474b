"""Scripts that live in time: jobs, messages that wake the agent, `on_open`, and children that last."""

import json

import pytest

from harness import ECHO, call, is_running, plan, read, say, shell, wait_until
from harness.editor import Editor
from harness.terminal import ESC

UNTIL_GO = 'while !exists("go") { sleep(0.02); }'
WAIT_FOR_GO = shell("until [ -e go ]; do sleep 0.02; done")
# A job that holds a child, so that a test can see when it has ended.
HOLD = 'background("hold", || exec(["sh", "-c", "echo $$ > pid.new; mv pid.new pid; exec sleep 600"]));'


def value(world, code):
    result = world.cli("script", "eval", "--json", code)
    assert result.code == 0, result
    return json.loads(result.stdout)


def heard(world):
    """What the model has been told by extensions, in its last request."""
    return [text.partition("\n")[2] for text in world.model.requests[-1].texts("user") if text.startswith("[From")]


def held_child(world):
    wait_until(lambda: world.exists("pid"))
    pid = int(world.read("pid"))
    (world.project / "pid").unlink()
    return pid


def test_a_job_gets_a_deep_copy_and_keeps_its_imports_and_constants(world):
    code = """
        import "std/text" as text;
        const LAST = 1;
        fn end_of(lines) { text::tail(lines.join("\\n"), global::LAST) }
        let data = #{ lines: ["a", "b"] };
        let inner = || data.lines;
        background("it", || { sleep(0.1); data.lines.push("c"); end_of(inner.call()) });
        data.lines.clear();
        [background("it").data, data.lines, background("other")]"""
    assert value(world, code) == ["[1 earlier lines left out]\nb", [], None]


def test_a_job_takes_the_place_of_one_of_its_name_and_their_number_is_capped(world):
    world.configure(limits={"background_jobs": 2})
    code = """
        background("a", || sleep(600));
        let first = background("a");
        background("a", || sleep(600));
        background("b", || sleep(600));
        let refusal = "";
        try { background("c", || 1); } catch (error) { refusal = error; }
        [first.status, background().len(), refusal]"""
    status, running, refusal = value(world, code)
    assert (status, running) == ("interrupted", 2) and "background_jobs" in refusal


@pytest.mark.parametrize(
    ("code", "what"),
    [
        ('fn on_start(run) { background("a", || run.task); }', "a hook's argument"),
        ('fn on_start(run) { let all = [#{ it: run }]; background("a", || all); }', "a hook's argument"),
        ('fn on_start(run) { background("a", || run_state.get("x")); }', "run_state"),
        ('fn on_start(run) { background("a", || 1); let a = background("a"); background("b", || a); }', "another job"),
    ],
)
def test_what_belongs_to_the_moment_cannot_be_captured(world, code, what):
    world.extension("bad", code)
    assert what in world.run().final["error"]


def test_a_message_begins_a_turn_as_data_and_everyone_is_told_its_source(world, repl):
    world.extension("ci", f'fn on_open(it) {{ background("a", || {{ {UNTIL_GO} wake("!touch ran"); }}); }}')
    terminal = repl().ready()
    terminal.press("half a li")
    terminal.expect("half a li")
    world.write("go", "")
    terminal.expect("↳ ci  !touch ran")
    terminal.until(lambda: "done" in terminal.text and "❯ half a li" in terminal.ready().lines[-2])
    assert 'extension "ci"' in world.model.requests[0].texts("user")[0] and not world.exists("ran")
    [transcript] = world.user.rglob("conversations/**/*.jsonl")
    assert 'extension \\"ci\\"' in transcript.read_text()


def test_a_message_begins_a_turn_on_a_dumb_terminal(world, repl):
    world.env["TERM"] = "dumb"
    world.extension("ci", f'fn on_open(it) {{ background("a", || {{ {UNTIL_GO} wake("red"); }}); }}')
    terminal = repl()
    terminal.expect("❯")
    world.write("go", "")
    terminal.expect("done")
    terminal.press("= 6 * 7\r")
    terminal.expect("42")


def test_headless_messages_join_the_turn_and_equal_ones_merge(world):
    job = 'wake("red"); wake("red"); wake("blue"); write_text("go", ""); sleep(600); wake("late")'
    world.extension("ci", f'fn on_call(request) {{ background("a", || {{ {job} }}); }}')
    result = world.run(WAIT_FOR_GO, flags="--yes")
    assert [(it["source"], it["text"]) for it in result.of("wake")] == [("ci", "red"), ("ci", "blue")]
    assert heard(world) == ["red", "blue"] and len(world.model.requests) == 2 and result.status == "ok"


def test_headless_a_message_after_the_end_begins_nothing(world):
    world.extension("ci", 'fn on_end(run) { wake("late"); }')
    assert world.run().of("wake") == [] and len(world.model.requests) == 1


def test_turns_with_no_person_are_capped_until_one_speaks(world, repl):
    world.configure(limits={"unattended_turns": 2})
    world.extension("nag", 'fn on_end(run) { wake("again"); }')
    terminal = repl()
    assert "nag waits for you, after 2 turns" in terminal.enter("hello") and len(world.model.requests) == 3
    assert "waits  again" in terminal.enter("/ps") and len(world.model.requests) == 3
    terminal.enter("go on")
    assert len(world.model.requests) == 6
    assert "no background" in terminal.enter("/ps stop nag")


def test_headless_the_cap_also_ends_a_turn_that_messages_prolong(world):
    world.configure(limits={"unattended_turns": 2})
    world.extension("nag", 'fn on_stop(run) { wake("again"); }')
    assert world.run().status == "ok" and len(world.model.requests) == 3


def test_esc_spares_a_job_and_its_message_waits_for_the_user(world, repl):
    job = f'{UNTIL_GO} wake("!touch ran"); log("it has sp" + "oken");'
    world.extension("ci", f'fn on_open(it) {{ background("a", || {{ {job} }}); }}')
    terminal = repl()
    terminal.start(say("late") | {"delay": 600})
    terminal.until(lambda: world.model.requests)
    terminal.press(ESC)
    terminal.expect("Interrupted")
    world.write("go", "")
    terminal.expect("it has spoken")
    assert "waits  !touch ran" in terminal.enter("/ps") and len(world.model.requests) == 1
    terminal.turn(say("back"))
    assert heard(world) == ["!touch ran"] and not world.exists("ran")


def test_in_an_editor_a_message_waits_for_the_next_prompt(world):
    job = f'{UNTIL_GO} wake("red"); write_text("woke", ""); throw "lost the line";'
    world.extension("ci", f'fn on_open(it) {{ background("a", || {{ {job} }}); }}')
    editor = Editor(world)
    editor.open()
    world.write("go", "")
    wait_until(lambda: world.exists("woke"))
    assert world.model.requests == []
    editor.turn(say("hello") | {"delay": 0.2})
    assert (
        heard(world) == ["red"] and "From the extension ci: red" in editor.text() and "lost the line" in editor.text()
    )


def test_what_a_script_starts_is_listed_and_ends_with_its_conversation(world, repl):
    world.extension("keep", f'fn on_open(it) {{ append_text("opened", it.reason + " "); {HOLD} }}')
    terminal = repl("--mode", "normal")
    terminal.turn(say("hello"))
    for line in ["/reload", "/fork", "/clear"]:
        child = held_child(world)
        terminal.enter(line)
        wait_until(lambda child=child: not is_running(child))
    assert world.read("opened") == "new reloaded resumed new "

    child = held_child(world)
    world.extension("broken", "fn (")
    assert "Nothing was reloaded" in terminal.enter("/reload") and is_running(child)
    assert "keep:hold  running" in terminal.enter("/ps")
    terminal.enter("/ps stop keep:hold")
    wait_until(lambda: not is_running(child))
    assert "nothing called keep:hold" in terminal.enter("/ps stop keep:hold")


def test_each_row_of_a_batch_has_its_own_jobs(world, batch):
    job = 'let task = run.task; background("a", || { sleep(0.1); task });'
    world.extension(
        "row",
        f'fn on_start(run) {{ {job} }} fn on_stop(run) {{ if background("a").data != run.task {{ throw "mixed"; }} }}',
    )
    batch.rows({"id": n, "prompt": f"row {n}"} for n in range(4))
    batch.run()
    assert list(batch.field("status").values()) == ["ok"] * 4


def test_a_jobs_runs_count_toward_its_conversation(world, repl):
    world.configure(models={"test:scripted": {"input_price": 100_000, "output_price": 0}})
    job = 'loop { let ran = agent("explore").run("look"); if ran.status != "ok" { throw ran.error; } }'
    world.extension("spend", f'fn cmd_spend(repl, rest) {{ background("a", || {job}); }}')
    terminal = repl("--max-cost", "2.5")
    terminal.enter("/spend")
    terminal.expect("the job spend:a failed")
    assert "$2.5 is spent" in terminal.text and len(world.model.requests) == 3
    assert "3.0" in terminal.enter("= repl.chat.cost")


def test_a_tools_job_has_only_its_callers_tools(world):
    job = 'background("a", || tool("run_agent").run(#{ agent: "general", task: "x" })); background("a").error'
    world.extension("deep", f"/// Go.\n/// @tool\n/// @gate none\nfn go_deep() {{ {job} }}")
    result = world.run(call("run_agent", agent="general", task=plan(call("go_deep"), ECHO)), ECHO)
    assert "unknown tool `run_agent`" in result.text


def test_a_job_outlives_the_time_limit_of_its_hook_and_its_error_is_shown(world):
    world.configure(limits={"hook_seconds": 1})
    job = 'sleep(1.3); background("b", || { sleep(0.2); write_text("go", ""); }); missing()'
    world.extension("slow", f'fn on_open(it) {{ background("a", || {{\n{job} }}); sleep(600); }}')
    late, failed = (it["text"] for it in world.run(WAIT_FOR_GO, flags="--yes").of("notice"))
    assert "`on_open` did not end" in late and "the job slow:a failed" in failed and "slow.rhai:2" in failed


@pytest.mark.parametrize(
    "use", ['wake("x")', 'http("http://localhost:1")', 'background("a", || 1)', 'with_process("a", ["cat"], |it| 1)']
)
def test_what_decides_or_draws_cannot_start_or_send_anything(world, use):
    name = use.partition("(")[0]
    world.extension(
        "bad", f"fn on_tool(request) {{ {use}; }}\nfn mode_x(request) {{ {use}; }}\nfn status_line(repl) {{ {use} }}"
    )
    found = world.cli("check").stdout
    assert all(f"bad.rhai:{line}: `{name}` cannot be used" in found for line in (1, 2, 3))
    assert world.run(read("a.txt")).tool_results[0].is_error
    assert "cannot be used while the screen is drawn" in world.cli("--yes", stdin="= status_lines()\n").stdout
    (world.home / "extensions/bad.rhai").unlink()
    assert f"not found: {name}" in world.cli("tools", "call", "run_script", json.dumps({"code": use})).stdout


COUNTER = """["sh", "-c", "n=0; while read line; do n=$((n + 1)); echo \\"$n $line\\"; done"]"""


def test_a_child_lasts_and_serves_one_closure_at_a_time(world):
    code = f"""
        fn say(word) {{
            with_process("n", {COUNTER}, |it| {{ it.send(word + "\\n"); sleep(0.02); it.read_until("\\n", 60) }})
        }}
        for word in ["a", "b", "c"] {{ background(word, || say(word)); }}
        ["a", "b", "c"].map(|word| background(word).data)"""
    said = [line.split() for line in value(world, code)]
    assert [word for _, word in said] == ["a", "b", "c"] and sorted(n for n, _ in said) == ["1", "2", "3"]


def test_a_child_starts_anew_after_a_throw_its_death_or_a_stop(world):
    code = f"""
        fn is_fresh() {{ with_process("n", {COUNTER}, |it| it.fresh) }}
        let seen = [is_fresh(), is_fresh()];
        try {{ with_process("n", {COUNTER}, |it| {{ throw "halfway"; }}); }} catch {{}}
        seen += [is_fresh(), stop_background(background()[0].id), is_fresh()];
        for again in 0..2 {{
            try {{ with_process("n", ["sh", "-c", "echo why >&2"], |it| it.read_bytes(1, 60)); }}
        catch (error) {{ seen.push(error); }}
        }}
        seen"""
    assert value(world, code) == [True, False, True, True, True, *["the process has ended\nwhy"] * 2]


def test_a_read_that_is_out_of_time_loses_nothing_and_a_large_send_does_not_block(world):
    code = """with_process("cat", ["cat"], |it| {
        it.send("é-");
        let early = it.read_until("\\n", 0.05);
        let large = ""; large.pad(1000000, 'x');
        it.send("\\n" + large);
        [early, it.read_bytes(2, 60), it.read_until("\\n", 60), it.read_bytes(1000000, 60) == large]
    })"""
    assert value(world, code) == [None, "é", "-", True]


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ('with_process("a", ["cat"], |it| it).send("x")', "only in its closure"),
        ('with_process("a", ["cat"], |it| with_process("a", ["cat"], |inner| 1))', "has the process `a` already"),
        ('with_process("a", ["no-such-program"], |it| 1)', "cannot start no-such-program"),
        ('with_process("a", ["cat"], #{ stdin: "x" }, |it| 1)', "unknown option `stdin`"),
        ('wake(" ")', "empty"),
        ("for n in 0..101 { wake(`${n}`); }", "100 messages wait"),
    ],
)
def test_a_misuse_is_named(world, code, complaint):
    assert complaint in world.cli("script", "eval", code).stderr


def test_a_child_is_shared_by_hooks_and_ends_when_the_conversation_is_left(world, repl):
    start = '["sh", "-c", "echo $$; exec cat"]'
    use = 'if it.fresh { write_text("pid", it.read_until("\\n", 60)); }'
    world.extension("lsp", f'fn on_start(run) {{ with_process("a", {start}, |it| {{ {use} }}); }}')
    terminal = repl("--mode", "normal")
    terminal.enter("one")
    child = held_child(world)
    terminal.enter("two")
    assert not world.exists("pid") and "lsp:a  running" in terminal.enter("/ps")
    terminal.enter("/clear")
    wait_until(lambda: not is_running(child))


def test_a_test_can_take_a_message_without_a_repl(world):
    world.write("ping.rhai", '/// Go.\n/// @tool\n/// @gate none\nfn ping() { background("a", || wake("pong")); }')
    world.write(
        "ping_test.rhai",
        'fn test_it() { tool("ping").run(); assert_eq(next_wake(60), "pong"); assert_eq(next_wake(0), ()); }',
    )
    assert world.cli("script", "test", "ping_test.rhai").code == 0
