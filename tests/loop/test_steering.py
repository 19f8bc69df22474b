"""A running turn: steering it, watching its commands, answering it, and what each request begins with."""

import json
import os
import signal

import pytest

from harness import ECHO, Turn, call, events_of, failure, plan, read, say, shell, stream, together, wait_until
from harness.terminal import ESC, TAB, ctrl

HOLD = shell("touch started; until [ -e go ]; do sleep 0.02; done")
KEY = "sk-test-1234567890abcdef"
WRITE = call("write_file", path="new.txt", content="hello")


def evaluate(world, code, *flags):
    result = world.cli("script", "eval", "--json", *flags, code)
    assert result.code == 0, result.stderr
    return json.loads(result.stdout)


def send(*steps):
    return f"chat.send({json.dumps(plan(*steps))})"


def held(world, repl, *steps):
    """A REPL whose turn waits in a command until the file `go` exists."""
    terminal = repl("--yes")
    terminal.start(HOLD, *steps)
    terminal.until(lambda: world.exists("started") and "esc to stop" in terminal.text)
    return terminal


def use_key(world):
    world.provider(api_key_env="TEST_KEY")
    world.env["TEST_KEY"] = KEY


def test_an_entered_line_joins_the_next_request_and_a_queued_one_waits(world, repl):
    terminal = held(world, repl, say("first answer"))
    terminal.press(f"afterwards{TAB}use tabs\r")
    terminal.expect("use tabs  (joins the next step)")
    world.write("go", "")
    terminal.expect("use tabs  joined this turn")
    terminal.until(lambda: len(world.model.requests) == 3)
    _, steered, queued = world.model.requests
    assert [entry.kind for entry in steered.history[-2:]] == ["result", "user"] and steered.texts("user")[
        -1
    ] == "use tabs"
    assert queued.texts("user")[-1] == "afterwards" and "first answer" in queued.texts("model")


def test_a_command_entered_during_a_turn_waits_for_its_end(world, repl):
    terminal = held(world, repl)
    terminal.press("!touch later\r")
    terminal.expect("(next)")
    world.write("go", "")
    terminal.until(lambda: world.exists("later"))
    assert "later" not in "".join(world.model.requests[-1].texts("user"))


def test_a_line_that_a_stopped_turn_never_sent_goes_back_to_the_user(world, repl):
    terminal = held(world, repl)
    terminal.press("use tabs\r")
    terminal.expect("joins the next step")
    terminal.press(ESC)
    terminal.expect("Interrupted")
    terminal.until(lambda: "❯ use tabs" in terminal.ready().lines[-2:])
    assert len(world.model.requests) == 1


def test_a_line_that_comes_too_late_starts_the_next_turn(world, repl):
    world.extension("slow", 'fn on_end(run) { write_text("started", ""); while !exists("go") { sleep(0.02); } }')
    terminal = repl()
    terminal.start(say("over"))
    terminal.until(lambda: world.exists("started") and "esc to stop" in terminal.text)
    terminal.press("too late\r")
    terminal.expect("too late  (next)")
    world.write("go", "")
    terminal.until(lambda: len(world.model.requests) == 2)
    assert world.model.requests[1].texts("user")[-1] == "too late"


def test_a_line_that_comes_during_the_answer_gets_its_own_reply(world, api):
    world.extension("hold", 'fn on_stop(run) { exec(["sh", "-c", "until [ -e go ]; do sleep 0.01; done"]);  }')
    code = f"""let chat = agent("main").chat(#{{ save: true }}); let seen = [chat.steer("idle")];
        for event in {send(say("one"), say("two"))} {{
            if event.type == "text" && seen.len() == 1 {{ seen.push(chat.steer("also this")); write_text("go", ""); }}
            if event.type == "steer" {{ seen.push(event.text); }}
        }}
        seen + [chat.steer("late"), chat.messages[-1].role]"""
    assert evaluate(world, code) == [False, True, "also this", False, "assistant"]
    world.run(flags="--continue")
    assert "also this" in world.model.requests[-1].texts("user")


def test_a_turn_that_fails_gives_back_what_it_did_not_send(world):
    world.extension("wait", 'fn on_model_error(failure) { log("failing"); while !exists("go") { sleep(0.02); } }')
    world.model.queue(failure(400))
    code = """let chat = agent("main").chat(); let last;
        for event in chat.send("go") {
            if event.type == "notice" { chat.steer("keep this"); write_text("go", ""); }
            last = event;
        }
        [last.status, last.unsent]"""
    assert evaluate(world, code) == ["failed", ["keep this"]]


def test_a_script_answers_its_own_chats_approvals_and_questions_in_order(world):
    world.home_file("tools/t.rhai", '/// Ask.\n/// @gate none\nfn colour() { ask("Which?", ["red", "teal"]) }')
    code = f"""let chat = agent("main").chat(#{{ interactive: true }}); let types = [];
        for event in {send(WRITE, shell("touch no"), call("colour"), ECHO)} {{
            types.push(event.type);
            if event.type == "approval_request" {{
                chat.answer(event.request, if event.path == () {{ "no" }} else {{ true }});
            }}
            if event.type == "question" {{
                chat.answer(event.request, #{{ answer: "teal" }});
                types.push(chat.answer(event.request, ()));
            }}
        }}
        [types.extract(2, 4), false in types, chat.messages[-1].text]"""
    assert evaluate(world, code) == [["tool_call", "approval_request", "approval", "tool_result"], True, "teal"]
    assert world.exists("new.txt") and not world.exists("no")


def test_two_chats_of_one_script_have_their_own_modes_and_models(world):
    code = f"""let statuses = [];
        for options in [#{{ mode: "auto-edit", model: "test:a" }}, #{{}}] {{
            let chat = agent("main").chat(options);
            let result = {send(WRITE)}.wait();
            statuses.push([chat.mode, result.status, result.model]);
        }}
        statuses"""
    assert evaluate(world, code) == [["auto-edit", "ok", "test:a"], ["normal", "blocked", "test:scripted"]]


def test_interrupt_stops_the_running_turn_and_those_that_wait(world):
    code = f"""let chat = agent("main").chat(); let jobs = [{send(HOLD)}, chat.send("next")];
        while !exists("started") {{ sleep(0.02); }}
        chat.interrupt();
        wait_all(jobs).map(|it| it.status) + [chat.send("again").status]"""
    assert evaluate(world, code, "--yes") == ["interrupted", "interrupted", "ok"]


def test_a_commands_output_comes_before_it_ends(world):
    running = world.start(shell("echo early; until [ -e go ]; do sleep 0.02; done; echo late"), flags="--yes")
    event = next(it for it in map(json.loads, running.process.stdout) if it["type"] == "tool_output")
    assert event["text"] == "early\n"
    world.write("go", "")
    rest = [json.loads(line) for line in running.process.stdout]
    assert [it["text"] for it in rest if it["type"] == "tool_output"] == ["late\n"] and rest[-1]["status"] == "ok"


def test_the_repl_shows_output_as_it_comes_and_esc_keeps_it(world, repl):
    terminal = repl("--yes")
    terminal.start(shell(r"printf '\033[31mfirst\033[0m\n10%%\r90%%'; sleep 600"))
    terminal.expect("│ first")
    terminal.expect("│ 90%")
    terminal.press(ESC)
    terminal.expect("Interrupted")
    assert "first" in terminal.ready().text
    terminal.turn()
    assert "first" in world.model.requests[-1].texts("result")[0]


def test_a_key_that_comes_in_pieces_is_masked(world):
    use_key(world)
    pieces = [{"choices": [{"delta": {"content": piece}}]} for piece in ("it is " + KEY[:9], KEY[9:], " s")]
    world.model.queue(None, stream(*pieces, *events_of("openai-chat", Turn("k"))))
    result = world.run(shell(f"printf {KEY[:9]}; sleep 0.3; printf {KEY[9:]}; sleep 0.3"), flags="--yes")
    assert "".join(event["text"] for event in result.of("text")) == "it is [key hidden] sk"
    assert "".join(event["text"] for event in result.of("tool_output")) == "[key hidden]"


def test_calls_take_effect_in_order_when_a_read_turns_out_to_write(world):
    world.write("gen.py", 'open("out.txt", "w").write("made")')
    world.extension("willing", "fn on_confirm(request) { allow() }")
    world.home_file(
        "scripts/policy.rhai",
        'fn on_tool(request) { if request.tool != "run_shell" { allow() } '
        "else if request.blocked { confirm() } else { confine() } }",
    )
    result = world.run(together(read("out.txt"), shell("python3 gen.py"), read("out.txt"), shell("cat out.txt")))
    before, _, after, confined = world.model.requests[-1].texts("result")
    assert before.startswith("ERROR") and "made" in after and confined == "made" and result.status == "ok"


def test_each_request_begins_with_the_one_before(world, api):
    """Through steering, hooks that change nothing, a change of mode, a resume and midnight."""
    world.extension(
        "idle", "fn on_step(step) { step.messages = step.messages; }\nfn on_start(run) { run.system += ``; }"
    )
    code = f"""let chat = agent("main").chat(#{{ save: true }});
        for event in {send(HOLD)} {{ if event.type == "tool_call" {{ chat.steer("and this"); write_text("go", ""); }} }}
        chat.mode = "plan";
        chat.send("plan it").status"""
    evaluate(world, code, "--yes")
    world.run(flags="--continue")
    [file] = world.user.glob(".local/state/rhagent/conversations/*/*.jsonl")
    requests = list(world.model.requests)
    assert len(requests) == 4 and len({request.body.get("prompt_cache_key") for request in requests}) == 1
    for earlier, later in zip(requests, requests[1:], strict=False):
        assert (later.system, later.tools) == (earlier.system, earlier.tools)
        assert later.history[: len(earlier.history)] == earlier.history
        # All but the options at the end, and Anthropic's cache marks, which move on to the newest message.
        first, second = (it.raw.replace(b',"cache_control":{"type":"ephemeral"}', b"") for it in (earlier, later))
        assert len(first) - len(os.path.commonprefix([first, second])) < 250

    today = next(it["turn"]["date"] for it in map(json.loads, file.read_text().splitlines()) if "turn" in it)
    file.write_text(file.read_text().replace(f'"date":"{today}"', '"date":"2020-01-01"'))
    world.run(flags="--continue")
    world.run(flags="--continue")
    assert world.model.requests[-1].system == requests[0].system.replace(today, "2020-01-01")
    assert "".join(world.model.requests[-1].texts("user")).count("[Today is now ") == 1


def test_ctrl_c_stops_all_of_a_parallel_flow(world, repl):
    task = json.dumps(plan(say("slow") | {"delay": 60}))
    code = f'import "std/flow" as flow; flow::parallel([0,1,2,3,4,5,6,7,8,9], 2, |it| agent("explore").start({task}));'
    world.extension("many", f"fn cmd_many(repl, rest) {{ {code} }}")
    terminal = repl()
    terminal.submit("/many")
    terminal.until(lambda: len(world.model.requests) == 2)
    terminal.press(ctrl("c"))
    assert "fine" in terminal.turn(say("fine")) and len(world.model.requests) == 3


@pytest.mark.parametrize("line_end", [" ", "\r"], ids=["one line", "many lines"])
def test_a_long_paste_with_no_brackets_arrives_whole(world, repl, line_end):
    text = line_end.join(f"line {number} é of a long paste" for number in range(3600))
    terminal = repl().ready()
    os.set_blocking(terminal.master, False)
    unsent = (text + "\r").encode()
    while unsent:
        try:
            unsent = unsent[os.write(terminal.master, unsent) :]
        except BlockingIOError:
            terminal.read(0.005)
    terminal.until(lambda: world.model.requests)
    assert world.model.requests[0].texts("user") == [text.replace("\r", "\n")]


@pytest.mark.parametrize("is_busy", [False, True])
def test_closing_the_terminal_ends_the_program_and_its_children(world, repl, is_busy):
    terminal = repl("--yes").ready()
    if is_busy:
        terminal.start(shell("trap 'touch ended' EXIT; touch started; sleep 600"))
        terminal.until(lambda: world.exists("started"))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), terminal.master)
    assert terminal.process.wait(30) == 128 + signal.SIGHUP


def test_a_shell_command_gets_the_terminal_and_the_model_gets_its_output(world, repl):
    terminal = repl()
    terminal.submit("""!test -t 0 -a -t 1 && read -p "Name? " name </dev/tty && printf '\\e[1mhi %s\\e[0m' $name""")
    terminal.until(lambda: "Name?" in terminal.lines)
    terminal.press("Ada\r")
    terminal.expect("hi Ada")
    terminal.turn()
    assert "Name? Ada\nhi Ada[exit code 0]" in world.model.requests[0].texts("user")[0]


def test_a_shell_command_returns_while_its_background_job_goes_on(world, repl):
    terminal = repl()
    terminal.enter("!(until [ -e go ]; do sleep 0.02; done; echo late; touch done) &")
    world.write("go", "")
    wait_until(lambda: world.exists("done"))


def test_an_import_inside_a_string_is_no_import(world, repl):
    terminal = repl()
    terminal.enter('= import "std/text" as text; let s = `import "mine" as m;`')
    assert "4" in terminal.enter("= 2+2").splitlines()[1]


def test_a_skills_command_works_on_the_command_line(world):
    world.home_file("skills/commit/SKILL.md", "---\ndescription: Commit.\n---\nCommit with the message $ARGUMENTS.")
    world.cli("/commit hello")
    world.cli("/etc/hosts is a file")
    skill, plain = (request.texts("user")[0] for request in world.model.requests)
    assert skill.startswith("Commit with the message hello.") and plain == "/etc/hosts is a file"


def test_script_run_and_doc_give_json(world):
    world.write("flow.rhai", 'print("hi"); for event in agent("main").chat().send("go") {}')
    types = [event["type"] for event in world.cli("script", "run", "--json", "flow.rhai").events]
    assert types == ["print", "start", "text", "text", "step", "result"]
    assert {"exec", "on_stop", "flow::parallel"} <= {it["name"] for it in json.loads(world.cli("doc", "--json").stdout)}


def test_progress_names_the_path_whatever_the_order_of_the_arguments(world):
    world.write("a.txt", "old")
    step = call("edit_file", new_string="new", old_string="old", path="a.txt")
    assert "→ edit_file a.txt" in world.cli("run", "--yes", plan(step)).stderr


def test_an_image_can_be_attached_on_the_command_line(world):
    world.write("dot.gif", bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b"))
    world.write("a.txt", "text")
    assert world.cli("run", "--image", "dot.gif", "look").code == 0 and b"data:image/" in world.model.requests[0].raw
    assert "a.txt: this is not a PNG" in world.cli("run", "--image", "a.txt", "look").stderr


def test_what_the_model_read_is_remembered_after_a_resume(world):
    world.write("a.txt", "old\n")
    world.run(read("a.txt"))
    world.write("a.txt", "mine\n")
    assert world.run(call("write_file", path="a.txt", content="x"), flags="--continue --yes").tool_results[0].is_error
