"""`fn cli_NAME` in an extension is `rhagent NAME`."""

import json

import pytest

from harness.snippets import blocks

ECHO = """
/// Print the arguments.
/// @param first: string The first word.
/// @param rest: [int]? Some numbers.
/// @param --dry-run: bool Change nothing.
/// @param --ratio: float?
/// @param --tag: [string]?
fn cli_echo_back(first, rest, dry_run, ratio, tag) { print_json([first, rest, dry_run, ratio, tag]); }
"""


def test_the_example_in_the_manual_does_what_it_shows(world):
    world.extension("todos", next(it for it in blocks("docs/extensions.md", "rhai") if "cli_todos" in it))
    world.write("src/main.rs", "// TODO: read the config\n// TODO: test it\n")
    assert world.cli("todos", "src/**", "--limit", "1").stdout == "src/main.rs  read the config\n"
    assert len(json.loads(world.cli("todos", "src/**", "--json").stdout)) == 2
    assert world.cli("todos", "src/**", "--fix").code == 0 and len(world.model.requests) == 2


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("a", ["a", [], False, None, []]),
        ("a 1 -2 --dry-run --ratio -1 --tag x --tag=y", ["a", [1, -2], True, -1.0, ["x", "y"]]),
        ("--verbose run", ["run", [], False, None, []]),
        ("flow.rhai", ["flow.rhai", [], False, None, []]),
        ("-- --json", ["--json", [], False, None, []]),
    ],
)
def test_parameters_become_arguments_and_flags(world, typed, values):
    world.extension("echo", ECHO)
    assert json.loads(world.cli("echo-back", *typed.split()).stdout) == values


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("echo-back", "<FIRST>"),
        ("echo-back a x", "whole number"),
        ("echo-back a --ratio nan", "write a number"),
        ("echo-back a --dry", "--dry-run"),
        ("echo-bakc a", "did you mean `echo-back`"),
        ("--agent explore echo-back a", "after the command"),
    ],
)
def test_bad_usage_exits_with_2_and_sends_nothing(world, typed, said):
    world.extension("echo", ECHO)
    result = world.cli(*typed.split())
    assert result.code == 2 and said in result.stderr and not world.model.requests


@pytest.mark.parametrize("words", [["echo-back the file"], ["run", "echo-back"], ["please", "echo-back"]])
def test_a_prompt_may_hold_the_name(world, words):
    world.extension("echo", ECHO)
    assert world.cli(*words).code == 0 and len(world.model.requests) == 1


def test_help_and_completions_come_from_the_comment(world):
    world.extension("echo", ECHO)
    assert all(it in world.cli("--help").stdout for it in ["echo-back", "Print the arguments", "agents", "batch"])
    assert all(it in world.cli("echo-back", "--help").stdout for it in ["The first word", "--dry-run", "--model"])
    assert "dry-run" in world.cli("completions", "fish").stdout
    assert "rhagent echo-back" in world.cli("extension", "list").stdout


def test_two_underscores_nest(world):
    code = '//! Keep notes\nfn cli_notes__add(text) { state.set("note", text); }\n'
    world.extension(
        "notes", code + 'fn cli_notes__show() { print(state.get("note")); }\nfn cli_mcp__hi() { print(1); }'
    )
    assert world.cli("notes", "add", "teal").code == 0 and world.cli("notes", "show").stdout == "teal\n"
    alone = world.cli("notes")
    assert alone.code == 2 and "Keep notes" in alone.stderr
    assert world.cli("mcp", "hi").stdout == "1\n" and world.cli("mcp", "list").code == 0


def test_a_subcommand_can_be_a_group_too(world):
    world.extension("eval", 'fn cli_try(task) { print(task); }\nfn cli_try__mine() { print("mined"); }')
    assert [world.cli("try", word).stdout for word in ["x", "mine"]] == ["x\n", "mined\n"]


@pytest.mark.parametrize(
    ("body", "code", "said"),
    [
        ("exit(7);", 7, ""),
        ('throw "no good";', 1, "go.rhai:1: no good"),
        ('agent("main").run("Hi"); prnt(1);', 1, "prnt"),
        ('tool("write_file").run(#{ path: "a", content: "" });', 4, "approval"),
    ],
)
def test_it_ends_as_a_workflow_does(world, body, code, said):
    world.extension("go", f"fn cli_go() {{ {body} }}")
    result = world.cli("go")
    assert result.code == code and said in result.stderr and not world.model.requests


def test_the_usual_flags_apply(world):
    file = world.write(
        "mine.rhai", 'fn cli_go() { tool("write_file").run(#{ path: "a", content: stdin() }); print(1); }'
    )
    result = world.cli("go", "--yes", "--json", f"--extension={file}", stdin="teal")
    assert world.read("a") == "teal" and result.events[-1] == {"type": "print", "text": "1"}


def test_a_built_in_wins_and_check_says_so(world):
    world.extension("mine", 'fn cli_trust() { print("mine"); }\nfn cli_script__eval(code) { print("mine"); }')
    assert "mine" not in world.cli("trust").stdout and world.cli("script", "eval", "1").stdout == "1\n"
    report = world.cli("check").stdout
    assert "mine.rhai:1: `trust` is built in" in report and "mine.rhai:2: `script eval` is built in" in report


def test_a_users_wins_over_a_shipped_one_unless_it_is_switched_off(world):
    world.extension("mine", 'fn cli_agents__list() { print("mine"); }\nfn cli_hello() {}')
    assert world.cli("agents", "list").stdout == "mine\n" and world.cli("agents", "show", "main").code == 0
    world.configure(extensions={"disabled": ["mine"]})
    assert "explore" in world.cli("agents", "list").stdout and world.cli("hello").stdout == "done\n"


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ("/// @param --json: bool\nfn cli_go(json)", "has `--json` already"),
        ("/// @param a: string?\nfn cli_go(a, b)", "cannot be told apart"),
        ("/// @param a: [string]\nfn cli_go(a, b)", "cannot be told apart"),
        ("/// @param a: map\nfn cli_go(a)", "cannot have this type"),
        ("/// @param --b: int\nfn cli_go(a)", "disagrees"),
        ("/// @param _a: bool\nfn cli_go(_a)", "cannot name a flag"),
    ],
)
def test_a_faulty_declaration_is_reported_and_harms_nothing_else(world, params, said):
    world.extension("go", params + " {}")
    result, checked = world.cli("go", "x"), world.cli("check")
    assert result.code == checked.code == 2 and said in result.stderr and said in checked.stdout
    assert "go.rhai:2" in result.stderr and world.cli("completions", "bash").code == 0


def test_a_broken_extension_is_reported_and_never_taken_for_a_prompt(world):
    world.extension("go", "fn cli_go(fast) { let }")
    result = world.cli("go", "--fast")
    assert result.code == 2 and "go.rhai:1" in result.stderr


def test_the_commands_that_mend_a_set_up_work_while_it_is_broken(world):
    world.home_file("scripts/policy.rhai", "fn (")
    assert "+fn (" in world.cli("script", "diff").stdout and "overridden" in world.cli("script", "list").stdout
    assert world.cli("script", "eject", "roster").code == world.cli("extension", "new", "green").code == 0
    assert [world.cli(*it.split()).code for it in ["check", "agents list", "extension list"]] == [2, 2, 2]


def test_a_plain_run_compiles_no_shipped_subcommand(world):
    world.home_file("scripts/cli/models.rhai", "fn (")
    assert world.cli("hello").code == 0 and "models.rhai:1" in world.cli("models").stderr


def test_a_table_spells_out_control_characters(world):
    world.extension("go", r'fn cli_go() { print_table([["a\x1b[2J", 1], ["b"], []]); }')
    assert world.cli("go").stdout == "a\\u{1b}[2J  1\nb\n\n"


def test_a_flag_may_have_the_name_of_one_that_only_a_run_has(world):
    flags = "/// @param --version: string\n/// @param --agent: string\n"
    world.extension("go", flags + "fn cli_go(version, agent) { print(version + agent); }")
    assert world.cli("go", "--version", "1", "--agent", "2").stdout == "12\n"


def test_the_reference_leaves_out_the_insides_and_doc_still_finds_them(world):
    page = world.cli("doc").stdout
    assert all(f"**`{name}(" in page for name in ["exec", "on_stop", "policy::on_tool", "flow::parallel"])
    for name in ["shell::wrappers", "shipped_text"]:
        assert f"**`{name}(" not in page and world.cli("doc", name).stdout.startswith(name)
