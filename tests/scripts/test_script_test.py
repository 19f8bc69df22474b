"""`rhagent script test`, and through it the standard library and the shipped scripts."""

import json
import re

import pytest

from harness import REPOSITORY

OWN_TESTS = REPOSITORY / "tests/rhai"
SHIPPED = [
    *sorted(REPOSITORY.glob("stdlib/*.rhai")),
    *sorted(REPOSITORY.glob("stdlib/*/mod.rhai")),
    *(REPOSITORY / f"scripts/{name}.rhai" for name in ["policy", "roster", "context"]),
]


def module_name(file):
    return file.parent.name if file.stem == "mod" else file.stem


def run_tests(world, code, *flags):
    world.write("checks/test_it.rhai", code)
    return world.cli("script", "test", "checks", *flags)


@pytest.mark.parametrize("file", sorted(OWN_TESTS.glob("*.rhai")), ids=lambda file: file.stem)
def test_our_own_scripts_pass_their_tests(world, file):
    result = world.cli("script", "test", str(file))
    assert result.code == 0 and result.stdout.endswith(f"{file.read_text().count('fn test_')} passed, 0 failed\n")


@pytest.mark.parametrize("script", SHIPPED, ids=module_name)
def test_every_public_function_has_a_test_and_a_description(world, script):
    names = [f"{module_name(script)}::{name}" for name in re.findall(r"(?m)^fn (\w+)", script.read_text())]
    # Only a command can use std/cli, so its tests go through the binary.
    tests = "".join(
        file.read_text() for file in [*OWN_TESTS.glob("*.rhai"), REPOSITORY / "tests/scripts/test_std_cli.py"]
    )
    described = [entry["name"] for entry in json.loads(world.cli("apropos", "--json", "::").stdout)]
    assert names and [name for name in names if f"{name}(" not in tests or name not in described] == []


def test_each_test_is_reported_and_a_failure_gives_its_place(world):
    result = run_tests(world, "fn test_a() { assert_eq(1 + 1, 3); }\nfn test_b() {}\nfn other() { throw 1; }")
    assert result.code == 1
    assert "FAIL  checks/test_it.rhai test_a\n      checks/test_it.rhai:1: expected 3, got 2" in result.stdout
    assert result.stdout.endswith("ok    checks/test_it.rhai test_b\n1 passed, 1 failed\n")


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("assert(false)", "the assertion failed"),
        ('assert(false, "my words")', "my words"),
        ("assert_eq(allow(), confirm())", "expected"),
        ('assert_eq(1, "1")', "expected"),
        ('assert_contains("abc", "x")', "to contain"),
        ("assert_contains([12], 1)", "to contain"),
        ('assert_throws(|| 1, "x")', "there was none"),
        ('assert_throws(|| { throw "a"; }, "x")', 'got "a"'),
        ("model_replies([1])", "a reply is"),
        ('tool_request(#{ tool: "run_shell", interactiv: false })', "interactiv"),
        ('tool_request(#{ tool: "run_shel" })', "run_shell"),
        ('tool_request(#{ tool: "run_shell", args: #{ cmd: "ls" } })', "cmd"),
        ('assert(allow() != "deny")', "no text"),
        ("1 == 2", "did you mean `assert`?"),
        ("exit(0)", "exit"),
    ],
)
def test_each_assertion_can_fail(world, body, complaint):
    result = run_tests(world, f"fn test_it() {{ {body} }}", "--json")
    assert result.code == 1 and complaint in json.loads(result.stdout)["error"]


def test_the_model_is_scripted_whichever_is_named_so_no_key_or_network_is_used(world):
    code = """fn test_it() {
        model_replies([[#{ tool: "list_files" }, #{ tool: "list_files" }], #{ data: [1] }]);
        assert_eq(agent("main").run("Go", #{ model: "test:real", schema: #{ type: "array" } }).data, [1]);
        assert_eq(model_requests()[1].messages.map(|it| it.role), ["user", "assistant", "tool", "tool"]);
        assert_contains(agent("main").run("Go", #{ model: "anthropic:any" }).error, "no reply left");
    }"""
    assert run_tests(world, code).code == 0 and not world.model.requests


def test_each_test_has_its_own_folder_state_and_model(world):
    body = """{
        assert(!exists("made") && !exists("checks") && state.get("n") == () && model_requests() == []);
        write_text("made", ""); state.set("n", 1); model_replies(["a"]); agent("main").run("Go");
    }"""
    assert run_tests(world, f"fn test_a() {body} fn test_b() {body}").code == 0
    assert not world.exists("made")


def test_cwd_lets_tests_see_a_real_folder(world):
    assert run_tests(world, 'fn test_it() { assert(exists("checks")); }', "--cwd", ".").code == 0


def test_the_scripts_and_settings_beside_the_tests_are_the_ones_in_effect(world):
    world.write("checks/roster.rhai", 'fn roster() { #{ main: #{ description: "d", prompt: config().script.words } } }')
    world.write("checks/config.toml", '[script]\nwords = "Ours."')
    assert run_tests(world, 'fn test_it() { assert_eq(agent("main").prompt, "Ours."); }').code == 0


def test_with_no_path_it_tests_the_homes_scripts(world):
    world.home_file("tools/ci.rhai", "/// Tests a crate.\nfn test_crate(name) { name }")
    world.home_file("scripts/maths.rhai", "fn twice(n) { n * 2 }")
    world.home_file(
        "scripts/test_maths.rhai", 'import "maths" as maths; fn test_it() { assert_eq(maths::twice(2), 4); }'
    )
    assert world.cli("script", "test").stdout.endswith("1 passed, 0 failed\n")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("fn tset_it() {}", "no tests"),
        ("fn test_it() {", "test_it.rhai:1"),
        ("fn test_a() {}\nfn test_b(x) {}", "test_it.rhai:2: `test_b` would never run"),
        ("fn test_a() {}\nfn testB() {}", "would never run"),
    ],
)
def test_no_tests_or_a_broken_file_is_never_a_pass(world, code, cause):
    result = run_tests(world, code)
    assert result.code != 0 and cause in result.stderr
