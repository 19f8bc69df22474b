"""A rule binds by every way to what it names."""

import json

import pytest

from harness import ECHO, call, read, shell
from harness.editor import Editor

PYTHON_TOOL = """
from pathlib import Path
from rhagent.toolkit import make_cli_tool

def scribble() -> str:
    \"""Write a file.\"""
    Path("made").touch()
    return "written"

TOOLS = [make_cli_tool(scribble, gate=None)]
"""


def test_a_policy_that_allows_everything_cannot_drop_deny_shell(world):
    world.configure(permissions={"deny_shell": ["touch"]})
    world.home_file("scripts/policy.rhai", "fn on_tool(request) { allow() }")
    assert "deny_shell" in world.run(shell("touch made"), ECHO).text and not world.exists("made")


@pytest.mark.parametrize(
    ("rule", "path"),
    [
        ("site/[id]/private.txt", "site/[id]/private.txt"),
        ("site/[user-id]/*.txt", "site/[user-id]/private.txt"),
        ("{{name}}", "{{name}}/private.txt"),
        ("site/[ab]/private.txt", "site/a/private.txt"),
    ],
)
def test_brackets_in_a_rule_also_match_themselves(world, rule, path):
    world.write(path, "teal")
    assert "teal" in world.call("search", pattern="teal", glob=f"{rule}*" if "/" in rule else f"{rule}/*").text
    world.configure(permissions={"deny_read": [rule]})
    assert "deny_read" in world.run(read(path), ECHO).text
    assert "teal" not in world.call("search", pattern="teal").text


def test_an_allow_rule_for_a_real_folder_is_not_read_as_a_pattern(world):
    world.write("site/[id]/page.txt", "")
    world.configure(permissions={"allow_write": ["site/[id]/**"]})
    assert world.run(call("write_file", path="site/[id]/new.txt", content="x"), ECHO).status == "ok"
    assert world.run(call("write_file", path="site/i/new.txt", content="x"), ECHO).status == "blocked"


@pytest.mark.parametrize("language", ["rhai", "python"])
def test_a_tool_with_no_tag_may_write_so_plan_refuses_it(world, language):
    if language == "rhai":
        world.extension("scribble", '/// Write.\n/// @tool\n/// @gate none\nfn scribble() { exec(["touch", "made"]); }')
    else:
        world.home_file("tools/scribble.py", PYTHON_TOOL)
    assert "plan mode" in world.run(call("scribble"), ECHO, flags="--mode plan").tool_results[0].text
    assert not world.exists("made")
    world.run(call("scribble"), ECHO)
    assert world.exists("made")


def test_a_search_passes_over_what_a_rule_asks_about(world):
    world.write("private/notes.txt", "teal")
    world.write(".claude/settings.json", json.dumps({"permissions": {"ask": ["Read(./private/**)"]}}))
    found = world.run(call("search", pattern="tea."), ECHO).text
    assert "teal" not in found and "approval" in found and "private/notes.txt" in found
    assert world.run(call("search", pattern="tea.", path="private/notes.txt"), ECHO).status == "blocked"
    assert "teal" in world.call("search", pattern="tea.", path="private/notes.txt").text


def test_text_that_an_editor_embeds_from_a_hidden_file_is_dropped(world):
    world.configure(permissions={"deny_read": ["private.txt"]})
    files = [world.write(name, "") for name in ["private.txt", "public.txt"]]
    blocks = [{"type": "resource", "resource": {"uri": f"{it.as_uri()}#L1", "text": f"in {it.stem}"}} for it in files]
    editor = Editor(world)
    assert editor.prompt("Look.", *blocks) == "end_turn"
    (sent,) = world.model.requests[-1].texts("user")
    assert "in public" in sent and "in private" not in sent and "deny_read" in editor.text()
