"""What 0.2.0 stored opens whole: its turns can be taken back, and its "always in this project" still holds."""

import hashlib
import json
import shutil

import pytest

from harness import REPOSITORY, call, shell
from harness.editor import Editor

SAMPLES = REPOSITORY / "tests/formats"
# The project as each conversation left it.
FILES = {
    "edits": {"notes.txt": "blue\n", "docs/new.txt": "new\n"},
    "commands": {"notes.txt": "red\n", "made.txt": "made\n", "run.sh": "true\n"},
    "rewound": {"notes.txt": "red\n"},
}
GRANTED = [shell("git add -A"), shell("echo hi >b"), call("write_file", path="d", content="d"), call("stamp")]


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def state(world):
    """The state folder, and the name of the world's project there."""
    return world.user / ".local/state/rhagent", sha256(str(world.project))[:32]


def restore(world, name, with_snapshots=True):
    """Makes the world the one in which a sample was stored, and gives the conversation's file."""
    folder, project = state(world)
    for path, text in FILES[name].items():
        world.write(path, text).chmod(0o755 if path == "run.sh" else 0o644)
    if with_snapshots:
        # Not copy2: the sample's own file times would make its contents look expired.
        objects = folder / "snapshots" / project / "objects"
        shutil.copytree(SAMPLES / f"0.2-{name}/objects", objects, copy_function=shutil.copyfile)
    text = (SAMPLES / f"0.2-{name}/conversation.jsonl").read_text().replace("/project", str(world.project))
    return world.write(str(folder / "conversations" / project / "20260101-000000-abcdef.jsonl"), text)


def on_chat(world, code):
    result = world.cli("script", "eval", "--json", f'let chat = agent("main").chat(#{{ resume: true }}); chat.{code}')
    assert (result.code, result.stderr) == (0, "")
    return json.loads(result.stdout)


def files(world):
    found = [path for path in world.project.rglob("*") if path.is_file() and ".git" not in path.parts]
    return {str(path.relative_to(world.project)): path.read_text() for path in found}


@pytest.mark.parametrize(
    ("name", "prompts", "calls"),
    [
        ("edits", ["Make it red.", "Make it blue."], 4),
        ("commands", ["Tidy up.", "Make it red."], 3),
        ("rewound", ["Make it red."], 1),
    ],
)
def test_a_conversation_opens_whole_and_goes_on(world, name, prompts, calls):
    file = restore(world, name)
    stored = file.read_text()
    assert on_chat(world, "prompts") == prompts
    assert world.run(flags="--continue").status == "ok"
    request = world.model.requests[0]
    assert [text.splitlines()[0] for text in request.texts("user")[:-1]] == prompts
    assert len(request.texts("result")) == calls
    assert file.read_text().startswith(stored) and files(world) == FILES[name]


@pytest.mark.parametrize("take_back", ["undo()", "rewind(1)"])
def test_edits_are_taken_back_turn_by_turn(world, take_back):
    restore(world, "edits")
    on_chat(world, take_back)
    assert files(world) == {"notes.txt": "red\n"}
    on_chat(world, take_back)
    assert files(world) == {"notes.txt": "teal\n"} and on_chat(world, "prompts") == []


def test_an_edit_is_undone_after_its_snapshots_have_expired(world):
    restore(world, "edits", with_snapshots=False)
    assert on_chat(world, "undo().prompt") == "Make it blue."
    assert files(world) == {"notes.txt": "red\n"}


def test_undo_refuses_when_a_file_has_changed_since(world):
    restore(world, "edits")
    world.write("notes.txt", "mine\n")
    assert world.cli("script", "eval", 'agent("main").chat(#{ resume: true }).undo()').code != 0
    assert files(world) == FILES["edits"] | {"notes.txt": "mine\n"}


def test_what_commands_changed_is_shown_rewound_and_redone(world):
    restore(world, "commands")
    assert {"-gone", "+made", "-teal", "+red"} <= set(on_chat(world, "diff(2)").splitlines())
    on_chat(world, "rewind(2)")
    assert files(world) == {"notes.txt": "teal\n", "gone.txt": "gone\n", "run.sh": "true\n"}
    assert (world.project / "run.sh").stat().st_mode & 0o777 == 0o644
    on_chat(world, "redo()")
    assert files(world) == FILES["commands"]


def test_undo_takes_back_the_edit_and_leaves_what_a_command_made(world):
    restore(world, "commands")
    on_chat(world, "undo()")
    assert files(world) == FILES["commands"] | {"notes.txt": "teal\n"}


def test_a_stored_rewind_can_be_redone(world):
    restore(world, "rewound")
    on_chat(world, "redo()")
    assert files(world) == {"notes.txt": "blue\n"} and on_chat(world, "prompts") == ["Make it red.", "Make it blue."]


@pytest.mark.parametrize("take_back", ["undo()", "rewind(1)"])
def test_the_turn_before_a_stored_rewind_is_taken_back(world, take_back):
    restore(world, "rewound")
    on_chat(world, take_back)
    assert files(world) == {"notes.txt": "teal\n"}


@pytest.fixture
def grants(world):
    folder, project = state(world)
    name = f"repl_in_{project}-{sha256(f'repl in {project}')[:8]}.json"
    world.write(str(folder / "state" / name), (SAMPLES / "0.2-grants.json").read_text())
    world.home_file("tools/mine.rhai", '/// Stamps.\nfn stamp() { "stamped" }')


def test_saved_grants_hold_in_the_repl_and_can_be_removed(world, grants, repl):
    terminal = repl()
    terminal.turn(*GRANTED)
    assert files(world) == {"b": "hi\n", "d": "d"} and world.model.requests[-1].texts("result")[-1] == "stamped"
    assert "git add" in terminal.enter("/permissions")
    terminal.enter("/permissions clear")
    assert terminal.quit() == 0
    terminal = repl()
    terminal.start(GRANTED[0])
    terminal.expect("enter to choose")


def test_saved_grants_hold_in_an_editor_and_cover_no_more_than_they_did(world, grants):
    editor = Editor(world)
    editor.handlers["session/request_permission"] = lambda _: {"outcome": {"outcome": "cancelled"}}
    editor.turn(*GRANTED)
    assert editor.asked() == [] and files(world) == {"b": "hi\n", "d": "d"}
    editor.turn(shell("echo hi >c"))
    assert len(editor.asked()) == 1 and not world.exists("c")


def test_a_headless_run_goes_by_the_config_alone(world, grants):
    assert len(world.run(*GRANTED).of("approval")) == len(GRANTED) and files(world) == {}
