"""`std/cli`, which subcommands are written with."""

import pytest


def evaluate(world, code, *flags):
    return world.cli(*flags, "script", "eval", f'import "std/cli" as cli; {code}')


@pytest.mark.parametrize("code", ['cli::refuse("no good")', 'cli::or_refuse(|| { throw "no good"; })'])
def test_a_refusal_is_bad_usage(world, code):
    result = evaluate(world, code)
    assert (result.code, result.stderr) == (2, "error: no good\n")


def test_a_listing_is_a_table_or_json(world):
    code = 'cli::list([#{ a: 1 }, #{ a: [2] }], |row| [cli::plain(row.a), cli::counted(1, "row")]);'
    assert evaluate(world, code).stdout.split() == ["1", "1", "row", "[2]", "1", "row"]
    assert evaluate(world, code, "--json").events[0] == [{"a": 1}, {"a": [2]}]


def test_a_link_to_nowhere_takes_a_name(world):
    (world.project / "link").symlink_to("nowhere")
    assert evaluate(world, '`${cli::is_taken("link")} ${cli::is_taken("free")}`').stdout == "true false\n"


def test_notes_say_what_is_wrong_with_the_set_up(world):
    world.home_file("agents/broken.md", "---\ntools: [\n---\n")
    assert "broken.md" in evaluate(world, "cli::show_notes();").stderr
