"""The snippets of the pages on batches, workflows and conversations run as they are written."""

import json

from harness import REPOSITORY, Turn, events_of, stream
from harness.snippets import bash, blocks, save_named_blocks

BATCH, WORKFLOWS, CONVERSATIONS = (f"docs/{name}.md" for name in ["batch", "workflows", "conversations"])


def turn(text="", *calls):
    return stream(*events_of("openai-chat", Turn(text, calls)))


def test_the_commands_of_the_batch_page(world):
    save_named_blocks(world, BATCH)
    world.write("src/a.py", "x = 1\n")
    world.git("add", "--all")
    world.git("commit", "--quiet", "--message", "Begin")
    first, script, worktree, shards = blocks(BATCH, "sh")

    assert "Is this a bug? Add a dark theme" in bash(world, first).stdout
    assert world.read("answers.csv").count(",ok,done") == 2

    assert bash(world, script).code == 0
    assert json.loads(world.read("causes.jsonl").splitlines()[0])["data"] == {"cause": "done", "doubts": "done"}

    world.model.queue(turn("", ("write_file", {"path": "src/a.py", "content": "x: int = 1\n"})))
    assert bash(world, worktree).code == 0 and world.read("src/a.py") == "x: int = 1\n"

    world.model.requests.clear()
    assert bash(world, shards).code == 0
    assert world.read("labels.csv").count(",ok,done") == len(world.model.requests) == 2


def test_the_commands_of_the_workflows_page(world):
    save_named_blocks(world, WORKFLOWS)
    ask_all, structured, journal, tests = blocks(WORKFLOWS, "sh")
    world.write("src/a.py", "")
    assert bash(world, journal).stdout == "done\n" * 2 and world.read("reviews.log") == "1 reviewed\n"
    assert bash(world, ask_all).stdout == "done\n" * 3
    world.model.queue(turn('{"tests": 4}'))
    assert bash(world, structured).stdout == '{"tests":4}\n'
    assert bash(world, tests).stdout.endswith("2 passed, 0 failed\n")


def test_the_jobs_of_the_workflows_page(world):
    world.write("flow.rhai", blocks(WORKFLOWS, "rhai")[1])
    result = world.cli("flow.rhai")
    assert result.code == 0 and result.stdout.endswith("won: done\n")


def test_the_standard_library_is_named_in_full():
    page = (REPOSITORY / WORKFLOWS).read_text()
    assert [it.stem for it in REPOSITORY.glob("stdlib/*.rhai") if f'"std/{it.stem}"' not in page] == []


def test_the_snippets_of_the_conversations_page(world):
    save_named_blocks(world, CONVERSATIONS)
    assert bash(world, blocks(CONVERSATIONS, "sh")[0]).code == 0
    prompts = world.model.requests[-1].texts("user")
    assert world.cli("again.rhai").stdout == "done\n"
    assert len(prompts) == 3 and world.model.requests[-1].texts("user") == prompts

    world.home_file("scripts/context.rhai", world.read("scripts/context.rhai"))
    assert "summarising" in world.cli("run", "--continue", "x" * 90_000).stderr
