"""Running a batch: results, flags, scripts, limits, shards, export and progress."""

import csv
import fcntl
import io
import json
import os
import pty
import re
import struct
import subprocess
import termios

import pytest

from harness import ECHO, call, failure, is_running, plan, read, say, shell, stream, wait_until
from harness.batch import row

SCHEMA = {"type": "object", "properties": {"kind": {"type": "string"}}, "required": ["kind"]}


def test_each_result_is_a_line_and_a_summary_ends_the_run(world, batch, api):
    world.write("notes.txt", "teal")
    batch.rows([row(7, read("notes.txt"), ECHO)])
    result = batch.run()
    [line] = batch.lines
    assert (line["id"], line["status"], line["data"], line["error"]) == (7, "ok", None, None)
    assert "teal" in line["text"]
    assert line["usage"] == {"input_tokens": 20, "output_tokens": 10, "cached_tokens": 8}
    assert result.stdout == "" and result.stderr.startswith("1 row: 1 ok, 0 failed. 30 tokens in ")


def test_a_result_is_appended_while_other_rows_still_run(batch):
    batch.rows([row("slow", {"delay": 600}), row("quick")])
    batch.start()
    wait_until(lambda: batch.lines)
    assert list(batch.field("id")) == ["quick"]


def test_jobs_is_how_many_rows_run_at_once(world, batch):
    batch.rows(row(n, {"delay": 0.3}) for n in range(9))
    batch.run("--jobs 3")
    requests = world.model.requests
    assert max(sum(it.received <= at.received < it.answered for it in requests) for at in requests) == 3


def test_it_takes_the_flags_of_a_run(world, batch):
    world.write("schema.json", json.dumps(SCHEMA))
    batch.rows([row(1, say('{"kind": "bug"}'))])
    batch.run("--agent explore --model test:other --tools read_file --schema schema.json")
    [request] = world.model.requests
    assert request.body["model"] == "other" and list(request.tools) == ["read_file"] and "explore" in request.system
    assert batch.field("data") == {1: {"kind": "bug"}}


@pytest.mark.parametrize(
    "flags",
    [
        "--agent nobody",
        "--tools serch",
        "--model nowhere:x",
        "--jobs 0",
        "--shard 3/2",
        "--script ask.rhai --model nowhere:x",
        "--script ask.rhai --csv ask.rhai",
        "--csv rows.jsonl/out.csv",
        "--csv .",
    ],
)
def test_a_bad_flag_is_refused_before_anything_is_written(world, batch, flags):
    world.write("ask.rhai", "fn main(row) {}")
    batch.rows([row(1)])
    assert batch.run(flags).code == 2 and not world.exists("out.jsonl")


def test_a_call_with_no_approval_blocks_its_row_and_yes_lets_it_through(world, batch):
    batch.rows([row(1, call("write_file", path="a.txt", content="x")), row(2)])
    assert batch.run().code == 4 and batch.field("status") == {1: "blocked", 2: "ok"}
    assert "pass --yes" in batch.field("error")[1]
    assert batch.run("--yes --retry-failed").code == 0 and world.read("a.txt") == "x"


def test_the_step_limit_is_for_each_row(batch):
    batch.rows([row(1, read("rows.jsonl") | {"times": 5}), row(2, read("rows.jsonl"))])
    assert batch.run("--max-steps 2").code == 3 and batch.field("status") == {1: "limit", 2: "ok"}


def test_a_row_that_outlasts_the_timeout_is_at_a_limit(batch):
    batch.rows([row(1, {"delay": 600})])
    assert batch.run("--timeout 1").code == 3 and batch.field("error") == {1: "it timed out"}


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_an_answer_that_the_provider_cut_short_is_not_ok(world, batch, reason):
    world.model.queue(stream({"choices": [{"delta": {"content": "Half a"}, "finish_reason": reason}]}, "[DONE]"))
    batch.rows([row(1)])
    assert batch.run().code == 3 and (batch.field("status"), batch.field("text")) == ({1: "limit"}, {1: "Half a"})


def test_a_failed_run_that_a_script_passes_over_shows_in_its_row(world, batch):
    world.write("ask.rhai", 'fn main(row) { agent("main").run(row.prompt).text }')
    world.model.queue(failure(400, "unsuitable"))
    batch.rows([row(1)])
    assert "unsuitable" in batch.run("--script ask.rhai").stderr and "unsuitable" in batch.field("error")[1]


def test_a_rows_background_process_ends_with_the_row(world, batch):
    server = call("start_process", command="echo $$ > pid.new; mv pid.new pid; exec sleep 600")
    batch.rows([row(1, server, shell("until [ -e pid ]; do sleep 0.05; done")), row(2, {"delay": 600})])
    running = batch.start("--yes")
    wait_until(lambda: batch.lines and not is_running(int(world.read("pid"))))
    assert running.process.poll() is None


@pytest.mark.parametrize("task", ["", "--script ask.rhai"])
def test_max_tokens_is_a_budget_for_the_whole_batch(world, batch, task):
    world.write("ask.rhai", 'fn main(row) { agent("main").run(row.prompt).text }')
    batch.rows(row(n, read("rows.jsonl")) for n in range(5))
    result = batch.run(f"--jobs 1 --max-tokens 70 {task}")
    assert result.code == 3 and "3 not run" in result.stderr and "budget" in result.stderr
    assert len(world.model.requests) == 5 and batch.field("status") == {0: "ok", 1: "ok"}
    assert batch.run(task).code == 0 and len(batch.field("id")) == 5


def test_a_script_returns_text_data_or_a_result_and_a_throw_fails_its_row(world, batch):
    script = """
        import "std/text" as text;
        fn main(row) {
            switch row.id {
                "text" => text::fill("<$id>", row),
                "data" => #{ words: [agent("explore").run("a").text, agent("explore").run("b").text] },
                "result" => agent("explore").run("a", #{ max_tokens: 0 }),
                "exit" => exit(0),
                _ => throw "no such kind",
            }
        }"""
    world.write("task.rhai", script)
    batch.rows({"id": kind} for kind in ["text", "data", "result", "exit", "other"])
    batch.run("--script task.rhai")
    assert batch.field("status") == {"text": "ok", "data": "ok", "result": "limit", "exit": "failed", "other": "failed"}
    assert batch.field("text")["text"] == "<text>"
    assert batch.field("data")["data"] == {"words": ["done", "done"]}
    assert batch.field("usage")["data"]["output_tokens"] == 10
    assert "task.rhai:9: no such kind" in batch.field("error")["other"]


def test_a_rows_usage_counts_a_chat_whose_events_the_script_reads(world, batch):
    world.write("task.rhai", 'fn main(row) { for event in agent("main").chat().send("a") {} }')
    batch.rows([row(1)])
    batch.run("--script task.rhai")
    assert batch.field("usage")[1]["output_tokens"] == 5


@pytest.mark.parametrize(("script", "cause"), [("fn main(row) {", "task.rhai:1"), ("1", "define `fn main(row)`")])
def test_a_broken_script_is_refused_before_any_row(world, batch, script, cause):
    world.write("task.rhai", script)
    batch.rows([row(1)])
    result = batch.run("--script task.rhai")
    assert result.code != 0 and cause in result.stderr and not world.exists("out.jsonl")


def test_no_key_reaches_the_results(world, batch):
    key = world.env["TEST_KEY"] = "sk-test-0123456789abcdef"
    world.provider(api_key_env="TEST_KEY")
    batch.rows([row(1, shell("echo $TEST_KEY"), ECHO), row(2, say(key))])
    batch.run("--yes")
    assert key not in world.read("out.jsonl") and world.read("out.jsonl").count("[key hidden]") == 2


@pytest.mark.parametrize("first", [0, 1])
def test_shards_split_the_rows_stably_and_their_results_join_up(world, batch, first):
    def ids(shard, out):
        world.cli("batch", "rows.jsonl", "--shard", f"{shard}/3", "--out", out)
        return {json.loads(line)["id"] for line in world.read(out).splitlines()}

    batch.rows(row(n) for n in range(30))
    parts = [ids(first + n, f"part{n}.jsonl") for n in range(3)]
    assert all(parts) and sorted(name for part in parts for name in part) == list(range(30))

    world.write("out.jsonl", "".join(world.read(f"part{n}.jsonl") for n in range(3)))
    assert batch.run().code == 0 and len(world.model.requests) == 30

    batch.rows(row(n) for n in reversed(range(40)))
    assert ids(first, "again.jsonl") & set(range(30)) == parts[0]


def test_the_export_is_in_input_order_beside_the_inputs_columns(world, batch):
    world.write("schema.json", json.dumps(SCHEMA))
    slow, quick = plan(say('{"kind": "=1+1"}') | {"delay": 0.3}), plan(say('{"kind": "語, \\"x\\""}'))
    batch.rows([{"status": "@open", "n": -5, "prompt": slow}, {"status": "shut", "prompt": quick}])
    batch.run("--schema schema.json --csv out.csv")
    assert world.read("out.csv").startswith("\ufeffstatus,n,prompt,result.status,text,error,data.kind")
    rows = list(csv.DictReader(io.StringIO(world.read("out.csv")[1:])))
    cells = [(it["status"], it["n"], it["result.status"], it["data.kind"]) for it in rows]
    assert cells == [("'@open", "-5", "ok", "'=1+1"), ("shut", "", "ok", '語, "x"')]


def test_finished_results_can_be_exported_with_no_request(world, batch):
    batch.rows([row(1)])
    batch.run()
    batch.run("--csv reports/out.csv")
    assert len(world.model.requests) == 1 and "ok,done" in world.read("reports/out.csv")


@pytest.mark.parametrize("flags", ["--out rows.jsonl", "--out o.jsonl --csv ./rows.jsonl", "--out results.csv"])
def test_the_input_is_never_overwritten(world, batch, flags):
    batch.rows([row(1)])
    before = world.read("rows.jsonl")
    assert world.cli("batch", "rows.jsonl", *flags.split()).code == 2 and world.read("rows.jsonl") == before


def test_json_prints_the_summary(batch):
    batch.rows([row(1), row(2)])
    summary = json.loads(batch.run("--json").stdout)
    assert (summary["total"], summary["ok"], summary["usage"]["output_tokens"]) == (2, 2, 10)


def test_on_a_terminal_a_bar_shows_rate_time_left_failures_and_tokens(world, batch):
    world.model.queue(failure(400))
    batch.rows([row(1), row(2), row(3, {"delay": 600})])
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command, seen = [world.binary, "batch", "rows.jsonl", "-o", "out.jsonl", "-j1"], b""
    with subprocess.Popen(command, cwd=world.project, env=world.env | {"TERM": "xterm"}, stderr=terminal) as process:
        try:
            while not re.search(rb"2/3, [\d.]+/s, \w+ left, 1 failed, 15 tokens", seen):
                seen += os.read(screen, 4096)
        finally:
            process.terminate()
    os.close(screen)
    os.close(terminal)
    assert "█" in seen.decode(errors="replace")


def test_off_a_terminal_progress_is_an_occasional_plain_line(batch):
    batch.rows([*(row(n) for n in range(50)), row("late", {"delay": 10.1})])
    lines = batch.run().stderr.splitlines()
    assert 2 <= len(lines) < 6 and re.fullmatch(r"\d+/51, [\d.]+/s, \w+ left, 0 failed, \d+ tokens", lines[0])
