"""What a batch keeps of each row, how chosen rows are redone, and input that is easily misread."""

import json
import subprocess

import pytest

from harness import Turn, events_of, failure, say, shell, stream
from harness.batch import row


def prompts(world, name, text, template, *flags):
    world.write(name, text)
    result = world.cli("batch", name, "--prompt", template, "--dry-run", "--json", *flags)
    return [it["prompt"] for it in json.loads(result.stdout)["first"]] if result.code == 0 else result.stderr


def test_the_summary_has_this_runs_cost_and_that_of_all_results(world, batch):
    world.configure(models={"test:scripted": {"input_price": 1000, "output_price": 1000}})
    batch.rows(map(row, "ab"))
    batch.run()
    batch.rows(map(row, "abc"))
    result = batch.run("--json")
    summary = json.loads(result.stdout)
    assert (summary["cost"], summary["total_cost"]) == pytest.approx((0.015, 0.045)) and "$0.0450" in result.stderr


def test_only_redoes_the_chosen_rows_even_after_their_prompts_changed(world, batch):
    batch.rows([row(1, say("old")), row(2, say("old"))])
    batch.run()
    batch.rows([row(1, say("old")), row(2, say("new")), row(3)])
    assert batch.run("--only 2").code == 0 and batch.field("text") == {1: "old", 2: "new"}
    assert "no row has the id `9`" in batch.run("--only 9").stderr


def test_a_failed_rows_transcript_opens_in_the_repl(world, batch, repl):
    batch.rows([row("../a b", shell("echo seen"))])
    world.model.queue(None, failure(400))
    batch.run("--transcripts kept")
    [line] = batch.lines
    assert line["status"] == "failed" and line["transcript"].startswith("kept/___a_b-")
    repl("--resume", line["transcript"]).turn(say("again"))
    assert world.model.requests[-1].texts("result") == ["seen\n"]
    before = world.read("out.jsonl")
    assert "no saved conversation" in world.cli("run", "--resume", "out.jsonl", "hi").stderr
    assert world.read("out.jsonl") == before


@pytest.mark.parametrize("form", ["{}\n", "[{}]"])
def test_large_numbers_keep_their_digits_and_half_a_pair_is_replaced(world, form):
    text = r'{"n": -123456789012345678901234567890, "u": 18446744073709551615, "s": "\ud83d \ud83d\ude00 \\ud83d"}'
    expected = "-123456789012345678901234567890 18446744073709551615 \ufffd \U0001f600 \\ud83d"
    assert prompts(world, "rows.json", form.format(text), "$n $u $s") == [expected]


def test_half_a_pair_is_replaced_in_a_models_answer_and_in_a_script(world):
    world.model.queue(stream(*events_of("openai-chat", Turn(r'"a\udc00"'))))
    world.write("schema.json", "{}")
    assert world.run(flags="--schema schema.json").final["data"] == "a\ufffd"
    assert world.cli("script", "eval", r'parse_json(`{"a": "\ud83d"}`).a').stdout == "\ufffd\n"


def test_one_column_whose_cells_all_hold_a_separator_is_one_column(world):
    assert prompts(world, "a.csv", "command\nls; pwd\ncd; ls\n", "$command") == ["ls; pwd", "cd; ls"]
    tags = "tags\nred|blue\ngreen|red\n"
    assert "--format csv" in prompts(world, "a.csv", tags, "$tags")
    assert prompts(world, "a.csv", tags, "$tags", "--format", "csv") == ["red|blue", "green|red"]
    assert prompts(world, "a.csv", "Issues\nid;title\n1;a\n2;b\n", "$title") == ["a", "b"]
    written = world.cli("script", "eval", 'to_csv([#{ tags: "red|blue" }, #{ tags: "green|red" }], ["tags"])').stdout
    assert prompts(world, "a.csv", written, "$tags") == ["red|blue", "green|red"]


def test_an_export_keeps_every_column(world, batch):
    names = ",".join(f"c{number}" for number in range(32_000))
    world.write("wide.csv", f"{names}\n{names}\n")
    assert batch.run("--prompt '$c31999' --csv out.csv", "wide.csv").code == 0
    assert world.read("out.csv").splitlines()[1].startswith(names + ",ok")


def test_a_worktrees_patch_never_has_a_mask_for_a_key(world, batch):
    world.env["OPENAI_API_KEY"] = "sk-test-0123456789"
    world.git("commit", "--quiet", "--allow-empty", "-m", "first")
    batch.rows([row("a", shell("printenv OPENAI_API_KEY >a"))])
    batch.run("--worktree --yes")
    assert "would hold a key" in batch.field("error")["a"] and "patch" not in batch.lines[0]


@pytest.mark.namespaces
def test_a_row_whose_disk_filled_up_gets_no_result(world, batch):
    world.git("commit", "--quiet", "--allow-empty", "-m", "first")
    batch.rows([row("a", shell("seq 1000000 >a"))])
    small = ["unshare", "-Urm", "sh", "-c", 'mkdir ../small; mount -t tmpfs -o size=1m none ../small; exec "$@"', "sh"]
    argv = [*small, world.binary, "batch", "rows.jsonl", "--out", "out.jsonl", "--worktree", "--yes"]
    env = world.env | {"TMPDIR": str(world.root / "small")}
    done = subprocess.run(argv, cwd=world.project, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr and batch.lines == []
