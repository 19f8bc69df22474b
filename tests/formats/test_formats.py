"""Files that an earlier rhagent stored still open, and those of a newer one are refused unharmed."""

import hashlib
import json

import pytest

from harness import REPOSITORY, Turn, events_of, stream

KINDS = {"conversation", "turn", "message", "subagent", "summary", "edit", "spent", "undo"}
COUNTER = '/// Count calls.\nfn count() { state.set("calls", state.get("calls") + 1); state.get("calls") }'
BATCH = "--prompt 'Write $word as a digit.'"


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def sample(name):
    return (REPOSITORY / "tests/formats" / name).read_text()


def store(world, path, text):
    """Puts a file in the state folder, as if it had been written for this world's project."""
    file = world.user / ".local/state/rhagent" / path.replace("PROJECT", sha256(str(world.project))[:32])
    return world.write(str(file), text.replace("/project", str(world.project)))


def conversation(world):
    return store(world, "conversations/PROJECT/20260101-000000-abcdef.jsonl", sample("conversation-1.jsonl"))


def approvals(world):
    text = sample("approvals-1.json")
    [(key, approved)] = json.loads(text)["approved"].items()
    hashed = f"{key}\n{approved['text']}"
    world.write(".rhagent/agents/reviewer.md", approved["text"])
    moved = text.replace(sha256(hashed), sha256(hashed.replace("/project", str(world.project))))
    return store(world, "approvals/PROJECT.json", moved)


def tool_state(world):
    world.home_file("tools/counter.rhai", COUNTER)
    return store(world, "state/tools_counter_rhai-103bbb59.json", sample("state-1.json"))


def batch_results(world):
    world.write("rows.jsonl", '{"id": 1, "word": "one"}\n{"word": "two"}\n{"id": "c", "word": "three"}\n')
    return world.write("out.jsonl", sample("batch-results-1.jsonl"))


def test_the_sample_conversation_has_every_kind_of_record():
    assert {kind for line in sample("conversation-1.jsonl").splitlines() for kind in json.loads(line)} == KINDS


def test_a_conversation_continues(world, api):
    conversation(world)
    assert world.run(flags="--continue").status == "ok"
    request = world.model.requests[0]
    summary, prompt = request.texts("user")[0], "".join(request.texts("user"))
    assert "The colour is teal." in summary and "Make it red." in prompt and "Never mind." not in prompt
    assert request.texts("result") == ["Replaced notes.txt (4 bytes)"]


@pytest.mark.parametrize("take_back", ["undo()", "rewind(1)"])
def test_its_last_turn_can_be_undone(world, take_back):
    conversation(world)
    world.write("notes.txt", "red\n")
    result = world.cli("script", "eval", f'agent("main").chat(#{{ resume: true }}).{take_back}.prompt')
    assert result.stdout == "Make it red.\n" and world.read("notes.txt") == "teal\n"


def test_fields_and_kinds_of_record_that_were_added_later_are_skipped(world):
    file = conversation(world)
    file.write_text(file.read_text().replace('"role":', '"mood":1,"role":') + '{"bookmark":{"name":"x"}}\n')
    assert world.run(flags="--continue").status == "ok" and '{"bookmark"' in file.read_text()


def test_an_approval_still_holds(world):
    approvals(world)
    assert world.run(flags="--agent reviewer").status == "ok" and "Be careful." in world.model.requests[0].system


def test_a_tool_finds_its_state(world):
    tool_state(world)
    assert world.cli("tools", "call", "count").stdout == "3\n"


def test_a_batch_resumes(world, batch):
    batch_results(world)
    assert batch.run(f"{BATCH} --retry-failed").code == 0
    assert batch.prompts == ["Write three as a digit."] and list(batch.field("text").values()) == ["1", "2", "done"]


@pytest.mark.parametrize(
    ("lay", "command"),
    [
        (conversation, ["run", "--continue", "Go"]),
        (approvals, ["trust", "--all"]),
        (tool_state, ["tools", "call", "count"]),
        (batch_results, ["batch", "rows.jsonl", "--out", "out.jsonl", "--prompt", "Write $word as a digit."]),
    ],
)
def test_a_newer_version_is_refused_and_left_as_it_is(world, lay, command):
    file = lay(world)
    newer = file.read_text().replace('"version":1', '"version":2').replace('"version": 1', '"version": 2')
    file.write_text(newer)
    result = world.cli(*command)
    assert result.code != 0 and "a newer rhagent" in result.stderr + result.stdout and file.read_text() == newer


def test_a_conversation_keeps_its_cost_its_extensions_state_and_what_was_read(world):
    store(world, "conversations/PROJECT/20260101-000000-abcdef.jsonl", sample("conversation-1-with-state.jsonl"))
    world.extension("counter", 'fn on_start(run) { run.task += ` after ${conversation_state.get("turns")}`; }')
    world.write("notes.txt", "changed since\n")
    cost = json.loads(world.cli("script", "eval", "--json", 'agent("main").chat(#{ resume: true }).cost').stdout)
    assert cost == pytest.approx(2 * (10 * 3 + 5 * 15) / 1e6)
    world.model.queue(
        stream(*events_of("openai-chat", Turn(calls=[("write_file", {"path": "notes.txt", "content": ""})])))
    )
    assert world.run(flags="--continue --yes").tool_results[0].is_error and world.read("notes.txt") == "changed since\n"
    assert world.model.requests[0].texts("user")[-1].splitlines()[0].endswith(" after 1")


def test_a_package_is_updated_from_its_stored_source_unless_a_newer_rhagent_wrote_that(world):
    source = sample("package-source-1.json").replace("/project", str(world.project))
    world.write("kit/commands/ship.md", "new")
    command = world.home_file("extensions/kit/commands/ship.md", "old")
    world.home_file("extensions/kit/.source.json", source.replace('"version": 1', '"version": 2'))
    assert "newer" in world.cli("extension", "update", "--yes").stderr and command.read_text() == "old"
    world.home_file("extensions/kit/.source.json", source)
    assert world.cli("extension", "update", "--yes").code == 0 and command.read_text() == "new"
