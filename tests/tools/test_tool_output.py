"""Output is never lost, and seldom large."""

import os
import re
import time
from pathlib import Path

import pytest

from harness import call, read, shell
from mcp_peers import Quirky

KEY = "sk-test-0123456789abcdef"
NOISY = """
for n in range(1, 5001):
    print(f"tests/test_module_{n % 40}.py::test_error_case_{n} ... ok in 0.0{n % 10} s")
    if n % 9 == 0:
        print(f"ERROR retrying connection {n}")
    if n == 2500:
        print("FAIL test_rounding\\n  expected 3, got 4")
"""


def saved(result):
    """The file that a result names."""
    return Path(re.search(r"search or read (\S+)", result.text)[1])


def size(*results):
    return sum(len(result.text.encode()) for result in results)


def test_one_failure_in_a_noisy_run_is_shown_and_can_be_searched_for_cheaply(world):
    world.write("noisy.py", NOISY)
    ran = world.call("run_shell", command="python3 noisy.py")
    assert "FAIL test_rounding" in ran.text and "expected 3, got 4" in ran.text
    assert ran.text.count("ERROR retrying") < 10 and re.search(
        r"\[errors in the part that was cut, \d+ of 5\d\d", ran.text
    )
    found = world.call("search", pattern="FAIL", path=str(saved(ran)), context=2)
    assert "expected 3, got 4" in found.text and size(ran, found) < 6000


def test_a_read_only_agent_reaches_all_of_a_cut_result_with_no_approval(world):
    [ran] = world.run(shell("seq 300000"), flags="--agent explore").tool_results
    file = saved(ran)
    assert file.is_absolute() and file.read_text() == "".join(f"{n}\n" for n in range(1, 300001))
    first, last = map(int, re.search(r"lines (\d+)-(\d+) omitted", ran.text).groups())
    assert [int(line) for line in ran.text.split("\n") if line.isdigit()] == [
        *range(1, first),
        *range(last + 1, 300001),
    ]
    looks = call("read_file", path=str(file), offset=150000, limit=1), call("search", pattern="^77777$", path=str(file))
    result = world.run(*looks, flags="--agent explore")
    assert result.status == "ok" and not result.of("approval")
    assert [it.text.split("\n")[0] for it in result.tool_results] == ["150000\t150000", "77777:77777"]


@pytest.mark.parametrize("tool", ["long", "fails", "quirky__reply"])
def test_what_is_cut_from_a_script_an_error_or_a_server_is_saved_too(world, tool):
    text = "".join(f"row {n}\n" for n in range(3000))
    world.write("rows.txt", text)
    rows = 'exec(["cat", "rows.txt"]).stdout'
    world.home_file("tools/rows.rhai", f"/// Rows.\nfn long() {{ {rows} }}\n/// Rows.\nfn fails() {{ throw {rows} }}")
    Quirky.configured(world)
    args = {"result": {"content": [{"type": "text", "text": text}]}} if "__" in tool else {}
    result = world.call(tool, **args)
    assert "row 1500\n" not in result.text and text.strip() in saved(result).read_text()


def test_a_full_page_that_a_hook_adds_to_stays_nearly_whole(world):
    world.home_file("scripts/policy.rhai", 'fn on_result(request, output) { output + "\\n1\\n2\\nadded" }')
    world.write("a.txt", f"{'x' * 40}\n" * 2000)
    text = world.call("read_file", path="a.txt").text
    assert text.count("x" * 40) > 950 and "truncated" in text and text.endswith("added")


def test_a_command_that_times_out_has_its_output_saved(world):
    result = world.call("run_shell", command="seq 5000; sleep 60", timeout_seconds=1)
    assert result.is_error and "\n2500\n" in saved(result).read_text()


def test_saved_output_is_private_and_holds_no_key_even_one_that_colour_splits(world):
    world.home_file("secrets.toml", f'[api_keys]\ntest = "{KEY}"\n')
    world.write("copy.txt", f"{KEY}\n{KEY[:9]}\x1b[31m{KEY[9:]}\x1b[0m\n")
    file = saved(world.call("run_shell", command="seq 2000; cat copy.txt; seq 2000"))
    assert file.read_text().count("[key hidden]") == 2 and KEY[9:] not in file.read_text()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_saved_output_with_a_nul_in_it_can_still_be_searched(world):
    file = saved(world.call("run_shell", command=r"printf 'a\0b\n'; seq 2000"))
    assert world.call("search", pattern="^999$", path=str(file)).text == "1000:999"


def test_saved_output_is_cleared_with_age_and_bounded_in_all(world):
    old = saved(world.call("run_shell", command="seq 2000"))
    days = [8, 3, 2, 1]
    files = [old, *(old.with_name(f"{n}.txt") for n in range(3))]
    for file, age in zip(files, days, strict=True):
        if file != old:
            file.touch()
            os.truncate(file, 100 << 20)
        os.utime(file, (time.time() - age * 86400,) * 2)
    world.call("run_shell", command="seq 2001")
    assert [file.exists() for file in files] == [False, False, True, True]
    assert "cleared with age" in world.call("read_file", path=str(old)).text


def test_with_nowhere_to_save_the_result_says_so(world):
    world.env["XDG_CACHE_HOME"] = str(world.write("../not-a-folder", ""))
    result = world.call("run_shell", command="seq 2000")
    assert not result.is_error and "could not be saved" in result.text and result.text.endswith("\n2000\n")


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("".join(f"\r\x1b[32m{n} of 2000\x1b[0m" for n in range(2001)) + "\n", "2000 of 2000\n"),
        ("Downloading 99%\rDone\r\nnext\r\n", "Done\nnext\n"),
        ("50%\r\x1b[K\x1b[1mok\x1b[m\tyes\n", "ok\tyes\n"),
        ("a: 1%\nb: 1%\n\x1b[2Aa: done\nb: done\n", "a: done\nb: done\n"),
        ("a: 1%\nb: 1%\n\x1b[2A\x1b[2Ka: done\r\x1b[2Bend\n", "a: done\nb: 1%\nend\n"),
        ("wait |\b/\b-\bé\n", "wait é\n"),
        ("\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\\n", "link\n"),
        ("\x1b]0;a title that never ends\nkept\n", "\nkept\n"),
        ("first run\n\x1b[2J\x1b[Hsecond run\n", "first run\nsecond run\n"),
    ],
    ids=range(9),
)
def test_colours_and_redraws_are_resolved(world, printed, shown):
    world.write("printed", printed)
    assert world.call("run_shell", command="cat printed").text == shown


def test_a_scripts_colours_are_resolved_but_a_file_is_quoted_as_it_is(world):
    world.write("a.txt", "\x1b[31mred\x1b[0m\n")
    world.home_file("tools/show.rhai", '/// Shows.\nfn show() { exec(["cat", "a.txt"]).stdout }')
    shown, quoted = world.run(call("show"), read("a.txt"), flags="--yes").tool_results
    assert (shown.text, quoted.text) == ("red\n", "1\t\x1b[31mred\x1b[0m")


def test_a_script_gets_a_commands_output_as_it_was_printed(world):
    code = r"""let it = tool("run_shell").run(#{ command: "printf 'a\\r\\n'; seq 50000" }).output; [it[1], it.len()]"""
    assert world.cli("script", "eval", "--json", "--yes", code).stdout.replace(" ", "") == '["\\r",288897]\n'


@pytest.mark.parametrize("word", ["placeholder", "not-needed", "lm-studio", "sk-no-key-required", "YOUR_API_KEY"])
def test_a_key_that_is_an_ordinary_word_is_not_masked(world, word):
    world.configure(api_keys={"test": word})
    world.write("a.txt", word)
    assert world.call("read_file", path="a.txt").text == f"1\t{word}"


@pytest.mark.parametrize(
    ("variable", "is_masked"),
    [("GIT_AUTHOR_NAME", False), ("AUTH_USER", False), ("BYPASS_LIST", False), ("X_AUTH", True), ("PGPASSWORD", True)],
)
def test_a_variable_that_a_server_is_given_is_masked_only_if_its_name_says_secret(world, variable, is_masked):
    world.env[variable] = "value-1234"
    Quirky.configured(world, env={"GIVEN": f"${{{variable}}}"})
    world.write("a.txt", "value-1234")
    _, page = world.run(call("quirky__count"), read("a.txt"), flags="--yes").tool_results
    assert page.text == ("1\t[key hidden]" if is_masked else "1\tvalue-1234")
