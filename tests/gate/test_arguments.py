"""Arguments are converted by the schema, and other agents' names are understood, before the policy sees them."""

import json

import pytest

from harness import call
from mcp_peers import Quirky

DENY_WITH_ARGUMENTS = "fn on_tool(request) { deny(to_json(request.args)) }"
EDIT = {"old_string": "a", "new_string": "b"}


def as_the_policy_sees(world, calls):
    world.home_file("scripts/policy.rhai", DENY_WITH_ARGUMENTS)
    results = world.run(*(call(tool, **args) for tool, args in calls)).tool_results
    return [json.loads(result.text.removeprefix("ERROR: denied: ")) for result in results]


def test_the_built_in_tools_understand_other_types_and_names(world):
    cases = [
        ("read_file", {"file_path": "a", "offset": "2", "limit": 5.0}, {"path": "a", "offset": 2, "limit": 5}),
        ("read_file", {"filePath": "a", "path": "a"}, {"path": "a"}),
        ("write_file", {"file_path": "a", "file_text": 7}, {"path": "a", "content": "7"}),
        ("write_file", {"path": "a", "content": "[1]"}, {"path": "a", "content": "[1]"}),
        ("edit_file", {"path": "a", **EDIT, "replace_all": "true"}, {"path": "a", **EDIT, "replace_all": True}),
        ("edit_file", {"path": "a", "edits": '[{"oldText": "a", "newText": "b"}]'}, {"path": "a", **EDIT}),
        ("edit_file", {"path": "a", "edits": EDIT}, {"path": "a", **EDIT}),
        ("check_process", {"process_id": 4, "timeout": 5000}, {"process_id": "4", "wait_seconds": 5}),
        ("run_shell", {"cmd": "ls", "description": "List", "workdir": "."}, {"command": "ls"}),
        ("run_shell", {"command": "ls", "timeout": 120000}, {"command": "ls", "timeout_seconds": 120}),
        ("run_shell", {"command": "ls", "timeout": "1800"}, {"command": "ls", "timeout_seconds": 1800}),
        ("run_shell", {"command": "ls", "timeout_ms": 500}, {"command": "ls", "timeout_seconds": 0.5}),
        ("run_shell", {"command": ["bash", "-lc", "ls"], "workdir": "a b"}, {"command": "cd 'a b' && ls"}),
        ("run_shell", {"command": ["echo", "it's $HOME"]}, {"command": "echo 'it'\\''s $HOME'"}),
        (
            "search",
            {"query": "a", "-i": True, "-A": "2", "-B": 1, "include": "*.rs", "output_mode": "files_with_matches"},
            {"pattern": "a", "ignore_case": True, "context": 2, "glob": "*.rs", "output": "files"},
        ),
    ]
    assert as_the_policy_sees(world, [case[:2] for case in cases]) == [case[2] for case in cases]


def test_a_command_runs_in_its_workdir_or_not_at_all(world):
    world.write("a b/here.txt", "")
    assert world.call("run_shell", command="true; ls # a comment", workdir="a b").text == "here.txt\n"
    assert "exit code" in world.call("run_shell", command="true; touch stray", workdir="missing").text
    assert not world.exists("stray")


def test_deny_shell_binds_a_command_under_any_name(world):
    world.configure(permissions={"deny_shell": ["touch"]})
    result = world.call("run_shell", cmd=["bash", "-c", "true; touch a"], workdir=str(world.project))
    assert "deny_shell" in result.text and not world.exists("a")


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ({"path": "a", "file_path": "b"}, "unknown parameter `file_path`"),
        ({"path": "a", "offset": "two"}, "`offset` must be int"),
        ({"path": "a", "offset": 1.5}, "`offset` must be int"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_still_refused(world, args, complaint):
    assert complaint in world.call("read_file", **args).text


def test_rhai_and_python_tools_get_converted_arguments(world):
    world.home_file(
        "tools/a.rhai", "/// Adds.\n/// @param path: string\n/// @param counts: [int]\nfn add(path, counts) {}"
    )
    python = 'def scale(by: float, loud: bool = False) -> None:\n    """Scales."""\n'
    world.home_file("tools/b.py", f"from rhagent.toolkit import make_cli_tool\n{python}TOOLS = [make_cli_tool(scale)]")
    calls = [("add", {"file_path": "a", "counts": '["1", 2]'}), ("scale", {"by": "1.5", "loud": "False"})]
    assert as_the_policy_sees(world, calls) == [{"path": "a", "counts": [1, 2]}, {"by": 1.5, "loud": False}]


def test_a_servers_tool_gets_arguments_converted_by_its_own_schema(world):
    schema = {
        "type": "object",
        "$defs": {
            "Node": {"type": "object", "properties": {"n": {"type": "integer"}, "next": {"$ref": "#/$defs/Node"}}}
        },
        "properties": {
            "path": {"type": "string"},
            "node": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]},
            "id": {"type": ["string", "integer"]},
            "level": {"enum": [1, 2]},
            "limit": {"type": "integer"},
        },
        "required": ["path"],
    }
    Quirky.configured(world, "--tools", json.dumps([{"name": "take", "inputSchema": schema}]))
    given = {
        "file_path": "a",
        "node": '{"next": {"n": "1"}}',
        "id": "7",
        "level": "2",
        "limit": None,
        "description": "x",
    }
    received = json.loads(world.call("quirky__take", **given).text.split(" with ")[1])
    assert received == {"path": "a", "node": {"next": {"n": 1}}, "id": "7", "level": 2, "description": "x"}
