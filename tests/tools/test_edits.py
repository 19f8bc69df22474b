"""Edits land the first time, and lose nothing."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import World, call, plan, read, say, shell
from harness.needs import cannot_run

KEY = "sk-test-0123456789abcdef"
NOBODY = 65534
USER_SAVES = shell("echo mine >> a.txt")


def edit(old, new, **more):
    return call("edit_file", path="a.txt", old_string=old, new_string=new, **more)


def edits(*pairs):
    return call("edit_file", path="a.txt", edits=[{"old_string": old, "new_string": new} for old, new in pairs])


def write(content, path="a.txt"):
    return call("write_file", path=path, content=content)


def results(world, *steps):
    return world.run(*steps, flags="--yes").tool_results


def test_a_path_that_names_a_folder_is_not_made_a_file(world):
    [result] = results(world, write("", "docs/"))
    assert result.is_error and not world.exists("docs")


def test_several_edits_are_made_in_order(world):
    world.write("a.txt", "one two three\n")
    [result] = results(world, edits(("one", "1"), ("three", "3"), ("1 two", "1 2")))
    assert world.read("a.txt") == "1 2 3\n" and "3 replaced" in result.text


def test_if_one_of_several_edits_fails_none_is_made(world):
    world.write("a.txt", "one\ntwo\n")
    [result] = results(world, edits(("one", "1"), ("twoo", "2")))
    assert result.is_error and "edit 2 of 2" in result.text and "2\ttwo" in result.text
    assert world.read("a.txt") == "one\ntwo\n"


@pytest.mark.parametrize("pairs", [[("one", "eval")], [("one", "1"), ("two", "eval")]], ids=["one", "two"])
def test_a_policy_that_reads_new_string_binds_a_list_of_edits(world, pairs):
    rule = 'if request.args.new_string == "eval" { deny("no eval") } else { allow() }'
    world.home_file("scripts/policy.rhai", f"fn on_tool(request) {{ {rule} }}")
    world.write("a.txt", "one two")
    [result] = results(world, edits(*pairs))
    assert "no eval" in result.text and world.read("a.txt") == "one two"


@pytest.mark.parametrize(
    ("file", "old", "new", "wanted"),
    [
        ("a = 1  \nb = 2  \nc = 3  \n", "a = 1\nb = 2", "a = 1\nb = 9", "a = 1  \nb = 9  \nc = 3  \n"),
        ("a = 1\nb = 2\n", "a = 1 ", "a = 9 ", "a = 9\nb = 2\n"),
        ("if a:\n\tb()\n", "if a:\n    b()", "if a:\n    if c:\n        b()", "if a:\n\tif c:\n\t\tb()\n"),
        ("f:\n    if a:\n        b\n", "if a:\n    b", "if a:\n    c\nd", "f:\n    if a:\n        c\n    d\n"),
        (
            "f:\n    if a: \n        b\n",
            "if a:\n        b",
            "if a:\n        b\n    d",
            "f:\n    if a: \n        b\n    d\n",
        ),
        ("if a:\n  b()\n  c()\n", "    b()\n", "    z()\n", "if a:\n  z()\n  c()\n"),
        ("if a:\n  b()\n  c()\n", "    b()\n", "", "if a:\n  c()\n"),
        ("Say “yes” now.\n", 'Say "yes"', 'Say "no" or "maybe"', "Say “no” or “maybe” now.\n"),
        ('print("it’s")\n', 'print("it\'s")', 'log("it\'s", "x")', 'log("it’s", "x")\n'),
        ('say("hi")\n', "say(“hi”)", "say(“bye”, “now”)", 'say("bye", "now")\n'),
        ("a – b\u00a0c\n", "a - b c", "a - b d", "a – b\u00a0d\n"),
        ("x  =  1  # “kept” \n", "x = 1", "x = $1", "x  =  $1  # “kept” \n"),
        ("a \r\nb\r\nc\r\n", "a\nb\n", "a\nx\ny\n", "a \r\nx\r\ny\r\nc\r\n"),
    ],
    ids=range(13),
)
def test_a_near_miss_applies_in_the_files_own_style_and_says_so(world, file, old, new, wanted):
    world.write("a.txt", file)
    [result] = results(world, edit(old, new))
    assert world.read("a.txt") == wanted and "whitespace or quotes" in result.text


@pytest.mark.parametrize("more", [{}, {"replace_all": True}])
def test_a_near_miss_that_fits_two_places_changes_neither(world, more):
    world.write("a.txt", "x  = 1\ny\nx =  1\n")
    [result] = results(world, edit("x = 1", "x = 2", **more))
    assert result.is_error and "lines 1, 3" in result.text and world.read("a.txt") == "x  = 1\ny\nx =  1\n"


@pytest.mark.parametrize("file", ["max = 1\n", "x = 10\n"])
def test_a_near_miss_never_splits_a_word(world, file):
    world.write("a.txt", file)
    [result] = results(world, edit("x  = 1", "y = 2"))
    assert result.is_error and world.read("a.txt") == file


def test_a_real_miss_deep_in_a_large_file_shows_the_closest_text(world):
    world.write("a.txt", "filler line\n" * 200_000 + "def total(prices):\n")
    [result] = results(world, edit("def total(price):", "x"))
    assert "200001\tdef total(prices):" in result.text


def test_a_file_that_changed_since_it_was_read_is_not_overwritten_until_it_is_read_again(world):
    world.write("a.txt", "old\n")
    *_, refused, kept, _, written = results(
        world, read("a.txt"), USER_SAVES, write("new\n"), shell("cat a.txt"), read("./a.txt"), write("new\nmine\n")
    )
    assert refused.is_error and "read it again" in refused.text and kept.text == "old\nmine\n"
    assert not written.is_error


def test_an_edit_keeps_a_change_made_since_the_read_and_does_not_count_as_seeing_it(world):
    world.write("a.txt", "old\n")
    *_, edited, refused = results(world, read("a.txt"), USER_SAVES, edit("old", "new"), write("newer\n"))
    assert "had changed" in edited.text and refused.is_error and world.read("a.txt") == "new\nmine\n"


def test_a_change_to_a_file_that_the_model_wrote_is_kept_too(world):
    *_, refused = results(world, write("old\n"), USER_SAVES, write("new\n"))
    assert refused.is_error and world.read("a.txt") == "old\nmine\n"


def test_neither_a_touch_nor_the_models_own_edits_count_as_a_change(world):
    world.write("a.txt", "one\n")
    steps = read("a.txt"), shell("touch -d tomorrow a.txt"), edit("one", "two"), write("three"), write("four")
    assert not any(result.is_error for result in results(world, *steps)) and world.read("a.txt") == "four"


@pytest.mark.parametrize("path", ["a.txt", "copy.txt"])
def test_no_mask_is_written_in_a_keys_place(world, path):
    world.home_file("secrets.toml", f'[api_keys]\ntest = "{KEY}"\n')
    world.write("a.txt", f"key = {KEY}\nsize = 1\n")
    _, written, edited = results(world, read("a.txt"), write("key = [key hidden]\n", path), edit("= 1", "= 2"))
    assert written.is_error and "edit around it" in written.text and not edited.is_error
    assert world.read("a.txt") == f"key = {KEY}\nsize = 2\n" and not world.exists("copy.txt")


@pytest.mark.parametrize("step", [write("é\nnew\n"), edit("é\nold", "é\nnew")], ids=["write", "edit"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_keeps_its_encoding_mark_and_line_ends(world, step, encoding):
    file = world.write("a.txt", "\ufeffé\r\nold\r\n".encode(encoding))
    results(world, step)
    assert file.read_bytes() == "\ufeffé\r\nnew\r\n".encode(encoding)


def test_writing_back_a_file_in_an_older_encoding_is_refused_and_not_garbled(world):
    file = world.write("a.txt", b"caf\xe9\n")
    [result] = results(world, write("caf\ufffd\nmore\n"))
    assert result.is_error and "not UTF-8" in result.text and file.read_bytes() == b"caf\xe9\n"


@pytest.mark.parametrize("new", ["x", "something longer"])
def test_an_edit_and_its_undo_keep_a_hard_link(world, new):
    os.link(world.write("a.txt", "old\n"), world.project / "b.txt")
    [result] = results(world, edit("old", new))
    assert world.read("b.txt") == f"{new}\n" and "hard links" in result.text
    undo(world)
    assert world.read("b.txt") == "old\n" and (world.project / "a.txt").stat().st_nlink == 2


@pytest.mark.skipif(sys.platform != "linux", reason="extended attributes are kept on Linux")
def test_an_edit_keeps_extended_attributes(world):
    file = world.write("a.txt", "old")
    try:
        os.setxattr(file, "user.colour", b"teal")
    except OSError as error:
        cannot_run(f"this file system has no extended attributes: {error}")
    results(world, edit("old", "new"))
    assert (world.read("a.txt"), os.getxattr(file, "user.colour")) == ("new", b"teal")


@pytest.fixture
def ordinary():
    """A world that an ordinary user owns, and a function that runs steps as that user."""
    if os.geteuid() != 0:
        pytest.skip("only root can make files that belong to two users")
    with tempfile.TemporaryDirectory() as root:  # pytest's own folder is closed to other users
        world = World(Path(root))
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", root], check=True)
        binary = world.copy_program()

        def run(*steps):
            argv = [binary, "run", "--yes", plan(*steps)]
            subprocess.run(argv, cwd=world.project, env=world.env, user=NOBODY, group=NOBODY, extra_groups=[])
            return world.model.requests[-1].texts("result")

        yield world, run
        world.close()


def test_someone_elses_file_keeps_its_owner_and_is_never_replaced_without_the_right_to_write(ordinary):
    world, run = ordinary
    theirs, shared = world.write("theirs.txt", "old"), world.write("shared.txt", "old")
    shared.chmod(0o666)
    refused, _ = run(write("new", "theirs.txt"), write("new", "shared.txt"))
    assert "Permission denied" in refused and (theirs.read_text(), shared.read_text()) == ("old", "new")
    assert (shared.stat().st_uid, shared.stat().st_mode & 0o777) == (0, 0o666)


def test_a_patch_that_cannot_write_its_last_file_takes_back_the_others(ordinary):
    world, run = ordinary
    world.write("theirs.txt", "old\n")
    patch = "*** Begin Patch\n*** Add File: new.txt\n+a\n*** Update File: theirs.txt\n-old\n+new\n*** End Patch"
    [refused] = run(call("apply_patch", patch=patch))
    assert "cannot write theirs.txt" in refused and not world.exists("new.txt")


def test_what_cannot_be_read_is_named_by_search_and_list_files(ordinary):
    world, run = ordinary
    world.write("closed/a.txt", "needle").parent.chmod(0o700)
    world.write("private.txt", "needle").chmod(0o600)
    searched, inside, listed = run(
        call("search", pattern="needle"), call("search", pattern="needle", path="closed"), call("list_files")
    )
    assert "[skipped, permission denied: closed/, private.txt]" in searched
    assert all("permission denied: closed/" in text for text in (inside, listed))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_a_small_edit_of_a_large_file_takes_a_few_times_its_size_in_memory(world):
    half = "a line of text\n" * 700_000
    world.write("a.txt", half + "old\n" + half)
    result = world.run(edit("old", "new"), shell("grep VmHWM /proc/$PPID/status"), flags="--mode accept-all")
    assert int(result.tool_results[1].text.split()[1]) * 1024 < 4 * 2 * len(half) + (60 << 20)
    assert "@@ -699998,7 +699998,7 @@" in result.of("tool_result")[0]["diff"]


def undo(world):
    return world.cli("script", "eval", 'agent("main").chat(#{ resume: true }).undo(); ()')


def test_many_edits_of_a_large_file_store_only_the_changes_and_can_be_undone(world):
    original = f"{KEY}\n" + "".join(f"line {n};\n" for n in range(20_000))
    world.home_file("secrets.toml", f'[api_keys]\ntest = "{KEY}"\n')
    world.write("a.txt", original)
    results(world, *(edit(f"line {n};", "changed") for n in range(0, 20_000, 2000)))
    [conversation] = world.user.rglob("conversations/*/*.jsonl")
    assert world.read("a.txt").count("changed") == 10 and conversation.stat().st_size < 20_000
    assert undo(world).code == 0 and world.read("a.txt") == original


def scratch_folder(world):
    world.run(say("hi"))
    return Path(world.model.requests[-1].system.split("no approval in ")[1].split()[0])


def test_the_scratch_folder_is_private_outside_the_project_and_needs_no_approval(world):
    scratch = scratch_folder(world)
    assert not scratch.is_relative_to(world.project) and scratch.stat().st_mode & 0o777 == 0o700
    result = world.run(write("notes", str(scratch / "a/b.txt")), flags="--continue")
    assert result.status == "ok" and (scratch / "a/b.txt").read_text() == "notes"
    assert len({request.system for request in world.model.requests}) == 1


def test_a_link_in_the_scratch_folder_grants_nothing(world):
    scratch = scratch_folder(world)
    (scratch / "project").symlink_to(world.project)
    (scratch / "user").symlink_to(world.user)
    paths = ["project/a.txt", "user/a.txt", "../a.txt", "../../output/a.txt"]
    result = world.run(*(write("x", str(scratch / path)) for path in paths))
    assert all(it.is_error for it in result.tool_results) and not list(world.root.rglob("a.txt"))


def test_old_scratch_files_are_cleared(world):
    scratch = scratch_folder(world)
    for name in ("old.txt", "recent.txt"):
        (scratch / name).touch()
    (scratch / "in use").mkdir()
    (scratch / "in use/recent.txt").touch()
    for name in ("old.txt", "in use"):
        os.utime(scratch / name, (0, 0))
    results(world, write("x", str(scratch / "new.txt")))
    assert sorted(os.listdir(scratch)) == ["in use", "new.txt", "recent.txt"]


def test_the_first_request_tells_the_limits_and_stays_small(world):
    world.configure(limits={"shell_seconds": 77})
    world.cli("run", "hi")
    [request] = world.model.requests
    assert all(it in request.system for it in ["77 s", "together", "Verify", "uncommitted", "do not commit"])
    assert len(request.raw) <= 6000 and len(json.dumps(request.body["tools"], separators=(",", ":"))) < 4200
