"""The built-in tools, on files and commands as people really have them."""

import os

import pytest

from harness import is_running, plan, say, shell, together, wait_until

BOM = b"\xef\xbb\xbf"
ROOM_FOR_NOTES = 500  # bytes that a capped result may spend on saying so


def numbered_lines(result):
    return [line for line in result.text.splitlines() if "\t" in line]


def test_read_file_numbers_lines(world):
    world.write("a.txt", "one\n\nthree\n")
    assert world.call("read_file", path="a.txt").text.splitlines() == ["1\tone", "2\t", "3\tthree"]


def test_read_file_pages_and_says_how_to_go_on(world):
    world.write("a.txt", "".join(f"line {n}\n" for n in range(1, 10)))
    result = world.call("read_file", path="a.txt", offset=3, limit=2)
    assert numbered_lines(result) == ["3\tline 3", "4\tline 4"]
    assert "offset" in result.text


def test_read_file_gives_a_long_file_one_unbroken_page_at_a_time(world):
    world.write("a.txt", "x\n" * 5000)
    result = world.call("read_file", path="a.txt")
    lines = numbered_lines(result)
    assert 100 <= len(lines) <= 1000 and "offset" in result.text
    assert lines == [f"{n}\tx" for n in range(1, len(lines) + 1)]


def test_read_file_hides_a_bom_and_carriage_returns(world):
    world.write("a.txt", BOM + b"one\r\ntwo\r\n")
    assert world.call("read_file", path="a.txt").text.rstrip("\n") == "1\tone\n2\ttwo"


def test_read_file_says_when_a_file_is_binary(world):
    world.write("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    text = world.call("read_file", path="a.png").text
    assert "binary" in text and "IHDR" not in text


@pytest.mark.parametrize("path", ["missing.txt", "folder", "pipe"])
def test_read_file_names_what_it_cannot_read(world, path):
    world.write("folder/a.txt", "text")
    os.mkfifo(world.project / "pipe")
    result = world.call("read_file", path=path)
    assert result.is_error and path in result.text


def test_list_files_honours_gitignore_and_leaves_out_git(world):
    world.write(".gitignore", "build/\n")
    world.write("src/kept.rs", "")
    world.write("build/ignored.o", "")
    text = world.call("list_files", depth=5).text
    assert "kept.rs" in text and "ignored.o" not in text and "HEAD" not in text


def test_list_files_narrows_by_depth_and_glob(world):
    for path in ("top.rs", "top.md", "a/b/deep.rs"):
        world.write(path, "")
    shallow, rust = world.call("list_files", depth=1).text, world.call("list_files", depth=5, glob="*.rs").text
    assert "top.md" in shallow and "deep.rs" not in shallow
    assert "deep.rs" in rust and "top.md" not in rust


def test_search_gives_file_line_and_text_and_honours_gitignore(world):
    world.write(".gitignore", "build/\n")
    world.write("src/a.rs", "// start\nfn parse_all() {}\n")
    world.write("build/a.rs", "fn parse_ignored() {}\n")
    text = world.call("search", pattern=r"fn parse_\w+").text
    assert "src/a.rs\n2:" in text and "fn parse_all() {}" in text and "parse_ignored" not in text


def test_search_narrows_by_path_and_glob(world):
    for path in ("src/a.rs", "src/b.md", "docs/c.rs"):
        world.write(path, "needle\n")
    text = world.call("search", pattern="needle", path="src", glob="*.rs").text
    assert "a.rs" in text and "b.md" not in text and "c.rs" not in text


def test_a_bad_pattern_is_an_error_and_no_match_is_not(world):
    assert world.call("search", pattern="(unclosed").is_error
    nothing = world.call("search", pattern="absent")
    assert not nothing.is_error and nothing.text


def test_write_file_makes_folders(world):
    world.call("write_file", path="a/b/c.txt", content="Grüße\n")
    assert world.read("a/b/c.txt") == "Grüße\n"


def test_an_edit_keeps_the_bom_line_ends_and_mode(world):
    file = world.write("a.txt", BOM + b"a\r\nb\r\nc\r\n")
    file.chmod(0o754)
    assert not world.call("edit_file", path="a.txt", old_string="a\nb", new_string="x\ny\nz").is_error
    assert file.read_bytes() == BOM + b"x\r\ny\r\nz\r\nc\r\n"
    assert file.stat().st_mode & 0o777 == 0o754


def test_an_edit_leaves_the_line_ends_of_other_lines_alone(world):
    file = world.write("a.txt", b"one\r\ntwo\nthree\r\n")
    world.call("edit_file", path="a.txt", old_string="two", new_string="2")
    assert file.read_bytes() == b"one\r\n2\nthree\r\n"


def test_an_edit_of_a_latin_1_file_keeps_the_other_bytes_or_says_why_not(world):
    file = world.write("a.txt", b"caf\xe9\nsize = 1\n")
    result = world.call("edit_file", path="a.txt", old_string="size = 1", new_string="size = 2")
    if result.is_error:
        assert "UTF-8" in result.text and file.read_bytes() == b"caf\xe9\nsize = 1\n"
    else:
        assert file.read_bytes() == b"caf\xe9\nsize = 2\n"


def test_an_edit_replaces_the_file_in_one_step_and_leaves_nothing_behind(world):
    with world.write("a.txt", "old").open() as opened_before:
        world.call("edit_file", path="a.txt", old_string="old", new_string="new")
        assert (opened_before.read(), world.read("a.txt")) == ("old", "new")
    assert sorted(os.listdir(world.project)) == [".git", "a.txt"]


def test_an_edit_through_a_link_keeps_the_link(world):
    link = world.project / "link.txt"
    link.symlink_to(world.write("a.txt", "old"))
    world.call("edit_file", path="link.txt", old_string="old", new_string="new")
    assert link.is_symlink() and world.read("a.txt") == "new"


def test_an_edit_that_misses_shows_the_closest_text(world):
    world.write("a.py", "import os\n\n\ndef total(prices):\n    return sum(prices)\n")
    result = world.call("edit_file", path="a.py", old_string="def total(price):", new_string="def add(price):")
    assert result.is_error and "def total(prices):" in result.text


def test_an_edit_that_matches_twice_needs_replace_all(world):
    world.write("a.txt", "x x")
    refused = world.call("edit_file", path="a.txt", old_string="x", new_string="y")
    assert refused.is_error and "replace_all" in refused.text and world.read("a.txt") == "x x"
    world.call("edit_file", path="a.txt", old_string="x", new_string="y", replace_all=True)
    assert world.read("a.txt") == "y y"


def test_an_edit_of_nothing_is_refused(world):
    world.write("a.txt", "text")
    result = world.call("edit_file", path="a.txt", old_string="", new_string="y", replace_all=True)
    assert result.is_error and world.read("a.txt") == "text"


def test_the_shell_reports_both_streams_and_the_exit_code(world):
    text = world.call("run_shell", command="echo to-out; echo to-err >&2; exit 37").text
    assert "to-out" in text and "to-err" in text and "37" in text


def test_a_background_job_does_not_hold_up_the_call_or_outlive_the_program(world):
    result = world.call("run_shell", command="sleep 600 & echo $! > pid; echo ok")
    assert not result.is_error and "ok" in result.text
    wait_until(lambda: not is_running(int(world.read("pid"))))


@pytest.fixture
def silent_pipe():
    """The reading end of a pipe that stays open and never carries a byte."""
    reading, writing = os.pipe()
    yield reading
    os.close(reading)
    os.close(writing)


def test_a_command_does_not_wait_for_input(world, silent_pipe):
    result = world.spawn("run", "--json", "--yes", plan(shell("cat; echo over")), stdin=silent_pipe).finish()
    assert "over" in result.tool_results[0].text


def test_git_commit_does_not_wait_for_an_editor(world):
    world.env |= dict.fromkeys(["EDITOR", "VISUAL", "GIT_EDITOR"], "sleep 600 #")
    world.write("a.txt", "text")
    world.git("add", "a.txt")
    assert "message" in world.call("run_shell", command="git commit").text
    assert world.git("rev-list", "--all") == ""


def test_a_silent_stdin_pipe_does_not_hold_up_a_run(world, silent_pipe):
    result = world.spawn("run", plan(say("Started.")), stdin=silent_pipe).finish()
    assert result.stdout == "Started.\n"


def test_one_huge_line_is_capped_on_a_character_boundary_with_its_tail_kept(world):
    world.write("big.txt", "HEAD" + "語" * 1_700_000 + "TAIL")
    text = world.call("run_shell", command="cat big.txt").text
    assert len(text.encode()) <= 50 * 1024 + ROOM_FOR_NOTES
    assert "HEAD語" in text and "語TAIL" in text and "\ufffd" not in text


def test_read_file_caps_one_huge_line_too(world):
    world.write("big.txt", "語" * 1_700_000)
    text = world.call("read_file", path="big.txt").text
    assert len(text.encode()) <= 50 * 1024 + ROOM_FOR_NOTES
    assert "語" in text and "\ufffd" not in text


def test_many_lines_are_capped_with_head_and_tail_kept(world):
    lines = world.call("run_shell", command="seq 1500").text.splitlines()
    numbers = [int(line) for line in lines if line.isdigit()]
    assert (numbers[0], numbers[-1]) == (1, 1500)
    assert len(numbers) <= 1000 and len(lines) > len(numbers)


@pytest.mark.parametrize("limit", [{"result_lines": 20}, {"result_bytes": 500}], ids=str)
def test_the_caps_are_settings(world, limit):
    world.configure(limits=limit)
    text = world.call("run_shell", command="seq 900").text
    assert len(text) <= 500 + ROOM_FOR_NOTES and "900" in text.splitlines()


def test_output_with_no_end_is_capped_and_stopped(world):
    result = world.call("run_shell", command="yes again", timeout_seconds=1)
    assert result.is_error and "again" in result.text
    assert len(result.text.encode()) <= 50 * 1024 + ROOM_FOR_NOTES


def test_a_command_past_its_time_is_ended_with_its_children_and_its_output_is_kept(world):
    world.configure(limits={"shell_seconds": 2})
    result = world.call("run_shell", command="sleep 600 & echo $! > pid; echo so far; wait")
    assert result.is_error and "so far" in result.text
    wait_until(lambda: not is_running(int(world.read("pid"))))


def test_bytes_that_are_not_text_are_replaced_with_a_note(world):
    text = world.call("run_shell", command=r"printf 'a\377b'").text
    assert "a\ufffdb" in text and "replaced" in text


def test_ctrl_c_during_the_first_of_two_calls_gives_both_an_error_result(world):
    first, second = shell("echo $$ > new; mv new pid; exec sleep 600"), shell("touch second")
    running = world.start(together(first, second), flags="--yes")
    wait_until(lambda: world.exists("pid"))
    result = running.interrupt()
    assert (result.code, result.status) == (130, "interrupted")
    assert [made.is_error for made in result.tool_results] == [True, True]
    assert not world.exists("second")
    wait_until(lambda: not is_running(int(world.read("pid"))))
