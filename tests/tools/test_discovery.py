"""One contract feeds `apropos`, `doc` and `.contract`, for every kind of tool."""

import json
import shutil

import jsonschema
import pytest

from harness import REPOSITORY

EXAMPLES = REPOSITORY / "examples"


@pytest.fixture
def stocked(world):
    for folder in ["agents", "skills", "tools", "extensions"]:
        shutil.copytree(EXAMPLES / folder, world.home / folder)
    return world


def as_json(world, *command):
    return json.loads(world.cli(*command, "--json").stdout)


def evaluate(world, code):
    return json.loads(world.cli("script", "eval", f"to_json({code})").stdout)


def test_apropos_covers_tools_agents_skills_and_the_rhai_api(stocked):
    pattern = "^(git_authors|common_words|greet.hello|read_file|reviewer|release-notes|exec|shell::only_reads)$"
    rows = as_json(stocked, "apropos", pattern)
    assert {row["name"]: row["kind"] for row in rows} == {
        **dict.fromkeys(["git_authors", "common_words", "greet.hello", "read_file"], "tool"),
        **dict.fromkeys(["exec", "shell::only_reads"], "function"),
        "reviewer": "agent",
        "release-notes": "skill",
    }
    assert evaluate(stocked, f'apropos("{pattern}")') == rows


def test_apropos_matches_first_lines_whatever_their_case(stocked):
    summary = "Who committed recently, with commit counts."
    assert as_json(stocked, "apropos", "WHO COMMITTED") == [{"name": "git_authors", "kind": "tool", "summary": summary}]


def test_doc_renders_the_whole_description(stocked):
    text = stocked.cli("doc", "greet.hello").stdout
    assert all(it in text for it in ["raises ValueError", "Who to greet.", '"fr"', "The whole sentence.", "gate: none"])
    assert stocked.cli("doc", "greet_hello").stdout == text
    assert evaluate(stocked, 'doc(apropos("^greet.hello")[0])') == evaluate(stocked, "doc(greet.hello)") == text[:-1]


def test_an_object_is_described_by_its_members(stocked):
    assert "greet.remember(" in stocked.cli("doc", "greet").stdout
    assert [it["name"] for it in evaluate(stocked, "greet.contract.members")] == ["greet.hello", "greet.remember"]


def test_a_row_tells_apart_two_things_of_one_name(world):
    world.home_file("skills/search.md", "---\ndescription: How we search.\n---\nUse the index.")
    tool, skill = evaluate(world, 'apropos("^search$").map(|row| doc(row))')
    assert "pattern" in tool and "Use the index." in skill


def test_every_contract_follows_the_published_schema(stocked):
    schema = json.loads((REPOSITORY / "docs/contract.schema.json").read_text())
    contracts = {it["name"]: it for it in evaluate(stocked, "tools().map(|it| it.contract)")}
    for contract in contracts.values():
        jsonschema.validate(contract, schema)
    for name in ["read_file", "git_authors", "common_words", "greet.hello"]:
        assert as_json(stocked, "doc", name) == contracts[name]


def test_the_engine_passes_on_a_python_contract_unchanged(world):
    cases = (REPOSITORY / "tests/sdk/cases/callables.py.txt").read_text()
    declare = """
import inspect, json
from rhagent.toolkit import make_cli_tool
own = [it for it in list(globals().values()) if inspect.isfunction(it) and it.__module__ == __name__ and it.__doc__]
TOOLS = [make_cli_tool(it) for it in own]
if __name__ == "__main__":
    print(json.dumps([tool.contract for tool in TOOLS]))
"""
    expected = json.loads(world.cli("python", str(world.home_file("tools/cases.py", cases + declare))).stdout)
    assert expected
    for it in expected:
        # Only the tag differs: a tool that declares none may write.
        assert as_json(world, "doc", it["name"]) == it | {"tag": "mutation"}


@pytest.mark.parametrize(("command", "hint"), [("doc serch", "`search`"), ("apropos (", "bad pattern")])
def test_a_slip_is_a_usage_error_with_a_hint(world, command, hint):
    result = world.cli(*command.split())
    assert result.code == 2 and hint in result.stderr


@pytest.mark.parametrize(
    ("page", "example"), [("agents.md", "agents/reviewer.md"), ("skills.md", "skills/release-notes/SKILL.md")]
)
def test_the_manual_quotes_the_example_exactly(page, example):
    assert (EXAMPLES / example).read_text() in (REPOSITORY / "docs" / page).read_text()
