"""`rhagent acp` with an editor that reads and writes files for it."""

import pytest

from harness import ECHO, call, read, shell
from harness.editor import Editor

WRITE = call("write_file", path="made.txt", content="text\n")


def with_buffers(world, buffers, *flags):
    """An editor that holds `buffers` unsaved, and saves what it is asked to write."""
    editor = Editor(world, *flags, fs={"readTextFile": True, "writeTextFile": True})

    def save(params):
        buffers.pop(params["path"].removeprefix(f"{world.project}/"), None)
        world.write(params["path"], params["content"])
        return {}

    def held(params):
        name = params["path"].removeprefix(f"{world.project}/")
        return {"content": buffers.get(name) or (world.project / name).read_text(encoding="utf-8-sig")}

    editor.handlers |= {"fs/read_text_file": held, "fs/write_text_file": save}
    return editor


def test_reads_and_edits_see_unsaved_buffers_and_writes_go_through_the_editor(world):
    world.write("a.txt", "one\n")
    editor = with_buffers(world, {"a.txt": "one\nunsaved\n"}, "--yes")
    editor.turn(
        read("a.txt"),
        call("edit_file", path="a.txt", old_string="one", new_string="two"),
        call("write_file", path="b/c", content=""),
    )
    assert "unsaved" in str(editor.calls[0]["content"]) and world.read("a.txt") == "two\nunsaved\n"
    assert [it["path"] for it in editor.asked("fs/write_text_file")] == [
        str(world.project / it) for it in ("a.txt", "b/c")
    ]
    editor.prompt("/undo")
    assert world.read("a.txt") == "one\nunsaved\n"


def test_what_is_typed_after_a_read_is_not_written_over(world):
    world.write("a.txt", "one\n")
    editor = with_buffers(world, buffers := {}, "--yes")
    editor.turn(read("a.txt"))
    buffers["a.txt"] = "one\ntyped\n"
    editor.turn(call("write_file", path="a.txt", content="new\n"), ECHO)
    assert "has changed since you read it" in editor.text() and not editor.asked("fs/write_text_file")


@pytest.mark.parametrize("buffers", [{}, {"a.txt": "one\nend\nmore\n"}], ids=["saved", "unsaved"])
def test_a_file_keeps_its_line_ends_and_its_mark(world, buffers):
    world.write("a.txt", "\ufeffone\r\nend\r\n")
    expected = "\ufefftwo\r\nend\r\n" + ("more\r\n" if buffers else "")
    with_buffers(world, dict(buffers), "--yes").turn(
        call("edit_file", path="a.txt", old_string="one", new_string="two")
    )
    assert world.read("a.txt") == expected


def test_our_own_checks_come_before_the_editor(world):
    world.configure(permissions={"deny_read": ["private.txt"]})
    world.write("private.txt", "hush")
    editor = with_buffers(world, {}, "--yes")
    editor.turn(
        read("private.txt"), *[call("write_file", path=it, content="x") for it in (".git/config", "../outside")]
    )
    assert [it["status"] for it in editor.calls] == ["failed"] * 3
    assert not editor.asked("fs/read_text_file") + editor.asked("fs/write_text_file")


def test_an_editor_that_cannot_read_is_passed_over_and_one_that_will_not_write_is_not(world):
    world.write("a.txt", "teal")
    editor = Editor(world, "--yes", fs={"readTextFile": True, "writeTextFile": True})
    editor.turn(read("a.txt"), WRITE, ECHO)
    assert (
        "teal" in str(editor.calls[0])
        and "the editor did not write it" in editor.text()
        and not world.exists("made.txt")
    )


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        ("one\nmid\nend\n", "two\nmid\nend\nadded\n"),
        ("one\ntyped\nmid\nend\n", "two\ntyped\nmid\nend\nadded\n"),
        ("one\nmid\nend\nclash\n", None),
    ],
    ids=["stale", "stale and unsaved", "conflict"],
)
def test_a_buffer_that_has_not_been_read_again_loses_nothing_that_was_saved(world, held, expected):
    world.write("a.txt", "one\nmid\nend\n")
    editor = with_buffers(world, buffers := {}, "--yes")
    editor.turn(read("a.txt"), shell("echo added >> a.txt"))
    buffers["a.txt"] = held
    editor.turn(call("edit_file", path="a.txt", old_string="one", new_string="two"), ECHO)
    assert world.read("a.txt") == (expected or "one\nmid\nend\nadded\n")
    assert expected or "save or reload" in editor.text()


def test_an_editor_may_drop_the_last_line_end_and_give_a_failure_as_its_result(world):
    world.write("a.txt", "one\nend\n")
    editor = with_buffers(world, {"a.txt": "one\nend"}, "--yes")
    editor.turn(call("edit_file", path="a.txt", old_string="one", new_string="two"))
    assert world.read("a.txt") == "two\nend\n"
    editor.handlers["fs/write_text_file"] = lambda _: "Failed to write"
    editor.turn(WRITE, ECHO)
    assert "did not write it: Failed to write" in editor.text()


def test_the_editor_gets_paths_as_it_spells_them_and_only_in_its_folder(world):
    world.write("above.txt", "a")
    world.write("sub/inside.txt", "b")
    (link := world.root / "link").symlink_to(world.project / "sub")
    editor = with_buffers(world, {}, "--yes")
    editor.open(cwd=str(link))
    editor.turn(read("inside.txt"), read("../above.txt"))
    assert [it["path"] for it in editor.asked("fs/read_text_file")] == [str(link / "inside.txt")]
