"""Reading and searching find what is there, and say what they left out."""

import base64
import json
import os
import re
import shutil
import struct
import zlib

import pytest

from harness import call, read, shell

KEY = "sk-test-0123456789abcdef"


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + b"\x80" * width) * height))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def search(world, pattern="needle", **args):
    return world.call("search", pattern=pattern, **args).text


def test_an_image_is_shown_to_the_model_whatever_its_name(world, api):
    world.write("shot.jpg", png(3, 2))
    assert world.call("read_file", path="shot.jpg").text == "[image/png, 3x2]"
    assert base64.b64encode(png(3, 2)).decode() in json.dumps(world.model.requests[-1].body)


def test_a_damaged_image_is_not_sent_and_text_that_begins_like_one_is_text(world):
    world.write("cut.png", png(300, 200)[:-40])
    world.write("notes.txt", "GIF89a is a format")
    damaged, text = world.run(read("cut.png"), read("notes.txt")).tool_results
    assert damaged.is_error and text.text == "1\tGIF89a is a format"
    assert "base64" not in json.dumps(world.model.requests[-1].body)


def test_a_very_long_line_can_be_read_to_its_end_and_no_page_splits_a_key(world):
    world.home_file("secrets.toml", f'[api_keys]\ntest = "{KEY}"\n')
    line = "".join(f"語{n} {KEY} " for n in range(5000))
    world.write("a.min.js", f"first\n{line}\nlast\n")
    pieces, place = [], {"offset": 2}
    while place:
        page, *rest = world.call("read_file", path="a.min.js", **place).text.split("\n")
        pieces.append(page.removeprefix("2\t"))
        place = {name: int(value) for name, value in re.findall(r"(offset|column)=(\d+)", rest[0])}
    assert "".join(pieces) == line.replace(KEY, "[key hidden]") and rest == ["3\tlast"] and len(pieces) == 3


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("read_file", {"path": "src/utlis.py"}),
        ("read_file", {"path": "utils.py"}),
        ("read_file", {"path": "scr/Utils.ts"}),
        ("edit_file", {"path": "lib/utils.py", "old_string": "a", "new_string": "b"}),
        ("search", {"path": "src/util.py", "pattern": "a"}),
    ],
)
def test_a_path_that_is_nearly_right_gets_the_nearest_names(world, tool, args):
    for path in ("src/utils.py", "src/main.py"):
        world.write(path, "a")
    assert world.call(tool, **args).text.endswith("did you mean src/utils.py?")


def test_search_gives_context_lines(world):
    world.write("a.txt", "1\n2\nneedle\n4\n5\n6\nneedle\n")
    assert search(world, context=1) == "a.txt\n2-2\n3:needle\n4-4\n--\n6-6\n7:needle"


def test_search_has_a_files_form_a_count_form_and_a_limit(world):
    world.write("a.txt", "needle\nneedle\n")
    world.write("b.txt", "needle\n")
    assert search(world, output="files") == "a.txt\nb.txt"
    assert search(world, output="count") == "a.txt:2\nb.txt:1"
    assert search(world, glob="!a.*") == "b.txt\n1:needle"
    assert search(world, limit=1) == "a.txt\n1:needle\n[stopped at `limit`; 3 matching lines in all, in 2 files]"


def test_search_can_be_literal_and_ignore_case(world):
    world.write("a.txt", "Total(É)\n")
    assert search(world, "total(é", literal=True, ignore_case=True) == "a.txt\n1:Total(É)"
    assert search(world, "total(é", literal=True) == "[no matches]"
    assert "set literal" in search(world, "total(é")


def test_a_long_answer_gives_its_start_its_total_and_a_file_with_the_rest(world):
    world.write("a.txt", "needle\n" * 3000)
    text = search(world)
    assert len(text) < 6000 and text.startswith("a.txt\n1:") and "3000 matching lines in all, in 1 file" in text
    with open(re.search(r"search or read (\S+)", text)[1]) as saved:
        assert len(saved.readlines()) == 3001


def test_the_excerpt_of_a_minified_line_is_around_the_match(world):
    world.write("a.min.js", "語;" * 20_000 + "before needle after" + ";語" * 20_000)
    text = search(world)
    assert "before needle after" in text and len(text) < 500


def test_search_names_what_it_skipped_and_why(world):
    world.write(".gitignore", "build/\n*.log\n")
    for path in ("build/a.txt", "src/deep/run.log"):
        world.write(path, "needle")
    world.write("a.bin", b"\0needle")
    (world.project / "link").symlink_to("build")
    os.mkfifo(world.project / "pipe")
    notes = [note.strip("[]").split(": ") for note in search(world).split("\n")[1:]]
    assert {reason.split(" (")[0]: names for reason, names in notes} == {
        "skipped, binary": "a.bin",
        "skipped, ignored by git": "build/, src/deep/run.log",
        "skipped, links": "link/",
        "skipped, not regular files": "pipe",
    }
    assert search(world, output="files", ignored=True).startswith("build/a.txt\nsrc/deep/run.log\n")
    assert search(world, path="link").startswith("link/a.txt\n1:needle")


@pytest.mark.parametrize("is_repository", [True, False])
def test_a_gitignore_above_the_project_hides_nothing_and_its_own_still_counts(world, is_repository):
    if not is_repository:
        shutil.rmtree(world.project / ".git")
    world.write("../.gitignore", "*\n")
    world.write(".gitignore", "*.log\n")
    for path in ("src/a.txt", "src/a.log"):
        world.write(path, "needle")
    assert [search(world, **where).split("\n[")[0] for where in ({}, {"path": "src"})] == ["src/a.txt\n1:needle"] * 2
    assert "src/a.txt" in world.call("list_files").text
    assert json.loads(world.cli("script", "eval", "--json", 'glob("src/*")').stdout) == ["src/a.txt"]


def test_when_the_working_directory_is_renamed_the_tools_fall_back_to_the_top_and_say_so(world):
    world.write("old/a.txt", "text")
    steps = shell("mv ../old ../new"), shell("ls"), read("new/a.txt"), call("start_process", command="true")
    _, *results = world.run(*steps, flags="--yes", cwd="old").tool_results
    assert [it.text.split("\n")[0] for it in results] == ["new", "1\ttext", "Started with process_id p1"]
    assert all(it.text.endswith(f"is gone, so the working directory is now {world.project}]") for it in results)


def test_each_built_in_tool_states_the_value_that_a_script_gets(world):
    def fits(shape, value):
        if shape["kind"] == "union":
            return any(fits(choice, value) for choice in shape["arguments"])
        if shape["kind"] == "generic":
            return isinstance(value, list) and value and all(fits(shape["arguments"][0], item) for item in value)
        if shape["kind"] == "record":
            fields = {field["name"]: field for field in shape["fields"]}
            given = {name for name in value if value[name] is not None} if isinstance(value, dict) else None
            required = {name for name in fields if fields[name]["required"]}
            return (
                given and required <= given <= set(fields) and all(fits(fields[it]["type"], value[it]) for it in given)
            )
        return type(value).__name__ == shape["name"]

    calls = [
        ("write_file", {"path": "a.txt", "content": "a\nb\n"}),
        ("edit_file", {"path": "a.txt", "old_string": "b", "new_string": "c"}),
        ("read_file", {"path": "a.txt"}),
        ("list_files", {}),
        *(("search", {"pattern": "a", "context": 1, "output": form}) for form in ("content", "files", "count")),
        ("run_shell", {"command": "true"}),
        ("start_process", {"command": "cat", "stdin": True}),
        ("send_input", {"process_id": "p1", "text": "a\n"}),
        ("check_process", {"process_id": "p1", "until": "a", "wait_seconds": 0}),
        ("stop_process", {"process_id": "p1"}),
    ]
    world.write("../calls.json", json.dumps(calls))
    code = 'parse_json(read_text("../calls.json")).map(|it| [tool(it[0]).contract.returns, tool(it[0]).run(it[1])])'
    outcomes = json.loads(world.cli("script", "eval", "--json", "--yes", code).stdout)
    assert [made for made, (shape, value) in zip(calls, outcomes, strict=True) if not fits(shape, value)] == []
    assert "line: int" in world.cli("doc", "search").stdout
