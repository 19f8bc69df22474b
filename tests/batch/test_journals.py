"""Under a journal, a workflow goes on where it stopped, and never pays for finished work again."""

import asyncio
import json
import random
import resource
import subprocess
import time

import pytest

from harness import ECHO, REPOSITORY, call, failure, plan, read, say, shell, wait_until
from harness.terminal import Terminal

KEY = "sk-test-0123456789"
COMMAND = "--yes", "script", "run", "--journal", "../journal"


def flow(world, code):
    return str(world.write("../flow.rhai", 'import "std/flow" as flow;\n' + code))


def run(world, code, *flags):
    return world.cli(*COMMAND, *flags, flow(world, code))


def ask(*steps, agent="main", options=""):
    return f'agent("{agent}").run({json.dumps(plan(*steps))}, #{{ {options} }})'


def journal(world):
    return world.root / "journal"


def slow_model(world, seconds):
    answer = world.model.reply

    async def reply(request):
        answered = await answer(request)
        await asyncio.sleep(seconds)
        return answered

    world.model.reply = reply


def killed_until_done(world, code, kills, seed=1):
    """Kills the workflow a moment after it has made a few more requests, and gives what its last run printed."""
    dice, requests = random.Random(seed), world.model.requests
    for _ in range(kills):
        goal, running = len(requests) + dice.randint(1, 5), world.spawn(*COMMAND, flow(world, code))
        wait_until(lambda goal=goal, running=running: len(requests) >= goal or running.process.poll() is not None)
        time.sleep(dice.random() / 50)
        running.process.kill()
        running.finish()
    return run(world, code).stdout


def test_the_same_command_again_gives_the_same_with_no_request(world):
    world.configure(models={"test:scripted": {"input_price": 1000, "output_price": 1000}})
    code = f"for at in 0..2 {{ print({ask(shell('echo $$'), ECHO)}); }}"
    first, again = run(world, code), run(world, code)
    assert again.stdout == first.stdout and len(set(first.stdout.splitlines())) == 2 and len(world.model.requests) == 4
    assert "0 runs reused (0 tokens), 2 paid for (60 tokens, $0.0600)" in first.stderr
    assert "2 runs reused (60 tokens, $0.0600), 0 paid for (0 tokens)" in again.stderr


@pytest.mark.parametrize("kills", [5, 20])
def test_a_kill_costs_only_the_requests_in_flight_and_changes_nothing_printed(world, kills):
    for number in range(60):
        world.write(str(number), f"text {number}")
    task = plan(read("@"), ECHO)
    code = f"""let tasks = []; for at in 0..60 {{ tasks.push({json.dumps(task)}.replace("@", `${{at}}`)); }}
        for result in flow::parallel(tasks, 4, |task| agent("main").start(task)) {{ print(result); }}"""
    unbroken = world.cli("script", "run", flow(world, code)).stdout
    world.model.requests.clear()
    slow_model(world, 0.02)
    assert killed_until_done(world, code, kills) == unbroken and "text 59" in unbroken
    assert len(world.model.requests) <= 120 + 4 * kills


def test_a_workflow_with_workspaces_survives_kills(world):
    steps = [call("write_file", path=f"@-{step}", content="x\n") for step in range(2)]
    code = f"""for at in 0..6 {{
        let copy = workspace();
        agent("main").run({json.dumps(plan(*steps, read("@-0")))}.replace("@", `${{at}}`), #{{ workspace: copy }});
        print(copy.exec(["sh", "-c", "ls | wc -l"]).stdout + copy.diff());
        print(copy.apply().len());
    }}"""
    slow_model(world, 0.05)
    printed = killed_until_done(world, code, 6)
    assert printed.count("diff --git") == len(list(world.project.glob("*-*"))) == 12
    assert run(world, code).stdout == printed and len(world.model.requests) <= 24 + 6
    assert list((world.user / ".local/state/rhagent/workspaces").iterdir()) == []


def test_a_step_that_is_added_later_finds_the_workspace_as_it_was_left(world):
    code = f"let copy = workspace(); {ask(shell('echo made >a'), options='workspace: copy')};"
    run(world, code)
    assert run(world, code + "copy.apply();").code == 0
    assert world.read("a") == "made\n" and len(world.model.requests) == 2


def test_a_call_that_was_running_is_not_made_again_and_the_model_is_told(world):
    code = f"print({ask(shell('echo x >>calls; sleep 60'), ECHO)}.text);"
    running = world.spawn(*COMMAND, flow(world, code))
    wait_until(lambda: world.exists("calls"))
    assert "another rhagent is writing" in run(world, code).stderr
    running.process.kill()
    running.finish()
    assert "its outcome is unknown" in run(world, code).stdout and world.read("calls") == "x\n"


def test_only_a_change_of_task_agent_model_or_options_repeats_a_run(world):
    run(world, ask(say("a")))
    run(world, f'print("new"); {ask(say("b"))}; {ask(say("a"))};')
    assert len(world.model.requests) == 2
    others = [
        ask(say("a"), agent="general"),
        *(ask(say("a"), options=it) for it in ['model: "test:b"', "max_steps: 3"]),
    ]
    run(world, ";".join(others))
    assert len(world.model.requests) == 5


def test_a_chat_gets_its_history_back(world):
    code = 'let chat = agent("main").chat(); chat.send("one").wait(); chat.send("two").wait();'
    run(world, code)
    run(world, code + 'chat.send("three").wait();')
    assert [it.texts("user") for it in world.model.requests[2:]] == [["one", "two", "three"]]


def test_a_failed_run_goes_on_from_its_last_step_and_a_blocked_one_starts_anew(world):
    code = f"print({ask(shell('echo x >>calls'), say('fine'))}.status);"
    assert world.cli(*COMMAND[1:], flow(world, code)).stdout == "blocked\n"
    world.model.queue(None, failure(400))
    assert run(world, code).stdout == "failed\n"
    assert run(world, code).stdout == "ok\n" and world.read("calls") == "x\n"


def test_refresh_repeats_only_a_read_only_run_whose_reads_differ(world):
    for name in "abc":
        world.write(name, "old\n")
    runs = [
        ask(read("a"), ECHO),
        ask(shell("cat b"), ECHO, agent="explore"),
        ask(shell("cat c"), ECHO, agent="explore"),
    ]
    code = "".join(f"print({it}.text.trim());" for it in [*runs, ask(shell("cat a; echo x >>effects"), ECHO)])
    first = run(world, code).stdout
    world.write("a", "new\n")
    world.write("b", "new\n")
    assert run(world, code).stdout == first
    refreshed = run(world, code, "--refresh")
    assert [line.split()[-1] for line in refreshed.stdout.splitlines()] == ["new", "new", "old", "old"]
    assert world.read("effects") == "x\n" and "2 runs reused" in refreshed.stderr


def test_once_covers_the_scripts_own_effects(world):
    code = 'for at in 0..2 { print(once("note", || { append_text("notes", "x"); #{ at: at } })); }'
    assert run(world, code).stdout == run(world, code).stdout == '#{"at": 0}\n#{"at": 1}\n'
    assert world.read("notes") == "xx"


def test_a_journal_cut_at_any_byte_resumes_to_the_same_output(world):
    world.write("a", "text")
    code = f'print({ask(read("a"), ECHO)}); print(once("key", || 1)); print({ask(say("é"))});'
    whole, written = run(world, code).stdout, journal(world).read_bytes()
    ends = [at + 1 for at, byte in enumerate(written) if byte == 10]
    for length in [3, *ends, *random.Random(1).sample(range(len(written)), 8)]:
        journal(world).write_bytes(written[:length])
        assert run(world, code).stdout == whole, length


def test_a_full_disk_stops_the_work_and_loses_none(world):
    code = f"for at in 0..20 {{ print({ask(say('x'))}.text); }}"

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    how = {"cwd": world.project, "env": world.env, "capture_output": True, "text": True, "preexec_fn": limit}
    done = subprocess.run([world.binary, *COMMAND, flow(world, code)], **how)
    assert done.returncode == 1 and "cannot write the journal" in done.stderr and len(world.model.requests) < 10
    assert run(world, code).stdout == "x\n" * 20 and len(world.model.requests) <= 21


def test_it_is_private_and_holds_no_key(world):
    world.env["OPENAI_API_KEY"] = KEY
    run(world, f'{ask(shell("printenv OPENAI_API_KEY"), ECHO)}; once("a", || env("OPENAI_API_KEY"));')
    assert KEY not in journal(world).read_text() and journal(world).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [("my notes", "not a journal"), ('{"id": 1}\n', "not a journal"), ('{"journal":"a","version":2}\n', "a newer")],
)
def test_another_file_is_refused_and_left_as_it_is(world, text, cause):
    journal(world).write_text(text)
    assert cause in run(world, "").stderr and journal(world).read_text() == text


def test_the_stored_sample_still_replays(world):
    journal(world).write_text((REPOSITORY / "tests/formats/journal-1.jsonl").read_text())
    code = 'print(agent(#{ prompt: "Be brief." }).run("Hello").text); print(once("answer", || 0));'
    assert run(world, code).stdout == "done\n42\n" and world.model.requests == []


def test_a_script_imports_the_files_beside_it(world):
    world.write("flows/lib/names.rhai", 'fn who() { "you" }')
    world.write("flows/steps.rhai", 'fn greet() { import "./lib/names" as names; `hello ${names::who()}` }')
    world.write("flows/main.rhai", 'import "./steps" as steps; print(steps::greet());')
    assert world.cli("flows/main.rhai").stdout == "hello you\n"
    assert "in a file of yours" in world.cli("script", "eval", 'import "./flows/steps" as steps;').stderr
    world.write("flows/lib/names.rhai", "fn who() {\n  missing }")
    assert "names.rhai:2" in world.cli("flows/main.rhai").stderr


def test_a_terminal_shows_the_jobs_and_the_cost_so_far(world):
    world.configure(models={"test:scripted": {"input_price": 1000, "output_price": 1000}})
    world.model.queue(failure(400))
    code = f"{ask(say('a'))}; print({ask(say('b'))}.text); {ask(shell('sleep 60'))};"
    terminal = Terminal(world, "--yes", flow(world, code))
    terminal.expect("1 running, 1 finished, 1 failed · 30 tokens, $0.0300")
    terminal.close()


def test_a_run_that_met_a_limit_is_not_redone_for_the_steps_that_follow_it(world):
    limited = ask({**shell("echo x >>a"), "times": 3}, options="workspace: copy, max_steps: 1")
    code = f"let copy = workspace(); print({limited}.status); copy.diff(); copy.apply();"
    assert run(world, code).stdout == run(world, code).stdout == "limit\n"
    assert world.read("a") == "x\n" and len(world.model.requests) == 2


@pytest.mark.parametrize("first", ["copy.path", "copy.keep()"])
def test_a_workspace_whose_folder_is_asked_for_first_still_gets_its_work(world, first):
    code = f"let copy = workspace(); print({first}); {ask(shell('echo made >a'), options='workspace: copy')};"
    assert run(world, code).stdout == run(world, code + "copy.apply();").stdout
    assert world.read("a") == "made\n" and len(world.model.requests) == 2


def test_two_runs_at_once_in_one_workspace_are_both_given_again(world):
    slow = json.dumps(plan(shell("until [ -e fast ]; do sleep 0.05; done; sleep 0.5; touch slow")))
    code = f"""let copy = workspace(); let job = agent("main").start({slow}, #{{ workspace: copy }});
        {ask(shell("touch fast"), options="workspace: copy")}; job.wait();"""
    run(world, code)
    assert run(world, code + "copy.apply();").code == 0 and world.exists("slow") and world.exists("fast")


def test_work_inside_once_is_counted_apart_and_an_outer_workspace_is_refused_there(world):
    code = 'for at in 0..@ { print(once(`${at}`, || workspace().exec(["sh", "-c", "echo $$"]).stdout)); }'
    run(world, code.replace("@", "1"))
    assert len(set(run(world, code.replace("@", "2")).stdout.split())) == 2
    assert "out of `once`" in run(world, 'let copy = workspace(); once("x", || copy.exec(["true"]));').stderr


def test_a_conflict_that_the_user_has_settled_is_not_given_again(world):
    world.write("a", "base\n")
    code = """let copy = workspace(); copy.exec(["sh", "-c", "echo ours >a"]);
        once("user", || write_text("a", "theirs")); copy.apply();"""
    assert "conflict in a" in run(world, code).stderr
    world.write("a", "base\n")
    assert run(world, code).code == 0 and world.read("a") == "ours\n"


RACE = """
let tries = [workspace(), workspace()];
let jobs = tries.map(|it, at| agent("general").start(TASKS[at], #{ workspace: it }));
for first in as_finished(jobs) { tries[first.index].apply(); print(first.index); break; }
wait_all(jobs);
flow::retry(3, |earlier| agent("explore").run("Look"));
once("log", || append_text("../log", "ended\\n"));
"""


@pytest.mark.parametrize("seed", range(4))
def test_a_race_that_is_killed_at_random_applies_one_winner(world, seed):
    slow_model(world, 0.01)
    # A command that a kill cuts off is not run again, so there is one more than there are kills.
    tasks = [plan(shell(f"echo {{n}} >try-{at}") | {"times": 4}, say("made")) for at in range(2)]
    code = f"let TASKS = {json.dumps(tasks)};{RACE}"
    winner = killed_until_done(world, code, kills=3, seed=seed).strip()
    assert [it.name for it in world.project.glob("try-*")] == [f"try-{winner}"]
    assert run(world, code).stdout.strip() == winner and len(list(world.project.glob("try-*"))) == 1


def test_a_failure_that_later_work_rests_on_is_replayed(world):
    world.model.queue(failure(400))
    code = f'if {ask(say("first"))}.status != "ok" {{ print({ask(say("second"))}.text); }}'
    assert run(world, code).stdout == "second\n"
    asked = len(world.model.requests)
    assert run(world, code).stdout == "second\n" and len(world.model.requests) == asked
    assert run(world, code, "--retry-failed").stdout == ""


def test_another_project_or_a_changed_line_is_refused(world):
    code = f"print({ask(say('total 41'))}.text);"
    run(world, code)
    world.write("../other/.git/HEAD", "")
    elsewhere = world.cli(*COMMAND[:-1], str(journal(world)), flow(world, code), cwd="../other")
    assert elsewhere.code == 2 and "project" in elsewhere.stderr
    journal(world).write_text(journal(world).read_text().replace("total 41", "total 42"))
    assert "total 42" not in run(world, code).stdout
