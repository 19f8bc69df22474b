"""Each request is a step with its own price, and a limit on cost stops the next one."""

import json
from datetime import datetime

import pytest

from harness import call, plan, shell
from harness.batch import row

STEPS = shell("echo {n}") | {"times": 5}
CHAT = 'let chat = agent("main").chat(#{ resume: true }); '


@pytest.fixture(autouse=True)
def prices(world):
    """A step of the usual model costs $1, and one of `dear` $10."""
    per_step = {"test:scripted": 1, "test:dear": 10}
    world.configure(models={name: {"input_price": 0, "output_price": n * 200_000} for name, n in per_step.items()})


def test_every_request_is_a_step_and_the_result_adds_them_up(world):
    world.home_file("agents/dear.md", "---\ndescription: Dear.\nmodel: test:dear\n---\nThink.")
    result = world.run(call("run_agent", agent="dear", task="go"))
    steps = result.of("step")
    assert [(it["model"], it["cost"]) for it in steps] == [
        ("test:scripted", 1),
        ("test:dear", 10),
        ("test:scripted", 1),
    ]
    assert steps[0]["usage"]["output_tokens"] == 5 and steps[0]["ms"] >= 0
    assert (result.final["model"], result.final["cost"]) == ("test:scripted", 12)
    assert steps[1]["call"] == result.of("tool_call")[0]["id"] and "call" not in steps[0]
    times = [datetime.fromisoformat(event["time"].replace("Z", "+00:00")) for event in result.events]
    assert times == sorted(times)


def test_an_unknown_price_is_null(world):
    result = world.run(flags="--model test:other")
    assert result.of("step")[0]["cost"] is None and result.final["cost"] is None


def test_each_request_keeps_its_price_through_a_resume_and_a_summary(world):
    world.run(flags="--model test:dear")
    result = world.run(flags="--continue")
    assert "last used test:dear, and goes on with test:scripted" in result.of("notice")[0]["text"]
    assert not world.run(flags="--continue --model test:dear").of("notice")
    assert json.loads(world.cli("script", "eval", CHAT + "[chat.compact().cost, chat.cost]").stdout) == [1, 22]


def test_the_limit_ends_a_run_before_the_next_request(world):
    result = world.run(STEPS, flags="--max-cost 2.5")
    assert (result.code, result.status, result.final["cost"], len(world.model.requests)) == (3, "limit", 3, 3)


def test_subagents_and_summaries_count(world):
    result = world.run(call("run_agent", agent="explore", task=plan(STEPS)), flags="--max-cost 3")
    assert (result.code, len(world.model.requests)) == (3, 3)
    summarise = world.cli("script", "eval", "--max-cost", "1", CHAT + 'chat.compact().wait(); chat.send("more").wait()')
    assert (summarise.code, len(world.model.requests)) == (3, 4)


@pytest.mark.parametrize(
    "code",
    [
        'loop { agent("main").run("go"); }',
        'import "std/flow" as flow; flow::parallel([1, 2, 3, 4], 1, |it| agent("main").start("go")); exit(0)',
    ],
)
def test_the_limit_ends_a_script(world, code):
    world.write("flow.rhai", code)
    assert world.cli("--max-cost", "2", "flow.rhai").code == 3 and len(world.model.requests) == 2


@pytest.mark.parametrize("task", ["", "--script task.rhai"])
def test_the_limit_ends_a_batch_that_can_then_go_on(world, batch, task):
    world.write("task.rhai", 'fn main(row) { agent("main").run(row.prompt) }')
    batch.rows(row(number) for number in range(5))
    result = batch.run(f"--jobs 1 --max-cost 2 {task}")
    assert result.code == 3 and "--max-cost" in result.stderr and list(batch.field("cost").values()) == [1, 1]
    assert batch.run(task).code == 0 and len(world.model.requests) == 5


@pytest.mark.parametrize("command", [["run", "go"], ["flow.rhai"], ["batch", "rows.jsonl", "--out", "out.jsonl"]])
def test_with_an_unknown_price_nothing_starts(world, batch, command):
    world.write("flow.rhai", 'write_text("ran", "")')
    batch.rows([row(1)])
    result = world.cli("--max-cost", "5", "--model", "test:other", *command)
    assert result.code == 2 and "input_price" in result.stderr and not world.model.requests and not world.exists("ran")


def test_a_subagent_with_an_unknown_price_sends_nothing(world):
    world.home_file("agents/odd.md", "---\ndescription: Odd.\nmodel: test:other\n---\nThink.")
    result = world.run(call("run_agent", agent="odd", task="go"), flags="--max-cost 5")
    assert "price of test:other is unknown" in result.tool_results[0].text and len(world.model.requests) == 2


@pytest.mark.parametrize("amount", ["-1", "nan", "1,50"])
def test_a_limit_that_is_no_amount_is_refused(world, amount):
    assert world.cli("run", f"--max-cost={amount}", "go").code == 2


def test_the_repl_shows_the_cost_during_a_turn_and_after_a_resume(world, repl):
    world.run(flags="--model test:dear")
    terminal = repl("--continue", "--yes")
    terminal.expect("$10.00")
    terminal.start(shell("sleep 600"))
    terminal.until(lambda: "esc to stop" in terminal.lines[-1] and "% context · $11.00" in terminal.lines[-1])
