from pathlib import Path

import pytest

from rhagent import extension
from rhagent.extension import Extension, Symbol, method
from rhagent.toolkit import make_cli_tool


def documented():
    """Do nothing."""


class Issues:
    def find(self):
        """Find issues."""

    @method(tag="mutation", gate="approve")
    def close(self):
        """Close one."""

    @method(is_hidden=True)
    @staticmethod
    def version():
        """Give the version."""


class Tracker:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def test_an_objects_methods_take_its_gate_unless_they_have_their_own():
    members = Symbol(Tracker(issues=Issues(), _token="x"), name="t", gate=None).contract["members"]
    assert [(tool["name"], tool["tag"], tool["gate"], tool.get("hidden")) for tool in members] == [
        ("t.issues.find", "observation", "none", None),
        ("t.issues.close", "mutation", "approve", None),
        ("t.issues.version", "observation", "none", True),
    ]


def test_the_gate_is_approve_unless_declared():
    assert Symbol(documented).contract["gate"] == make_cli_tool(documented).contract["gate"] == "approve"


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: make_cli_tool(documented, gate="aprove"), "unknown gate 'aprove'"),
        (lambda: make_cli_tool(documented, gate=False), "unknown gate False"),
        (lambda: make_cli_tool(documented, gate=""), "unknown gate ''"),
        (lambda: make_cli_tool(documented, cap=0), "positive number"),
        (lambda: make_cli_tool(lambda: 1), "pass name="),
        (lambda: make_cli_tool("documented"), "takes a function"),
        (lambda: Symbol(documented, gate="aprove"), "unknown gate"),
        (lambda: Symbol(documented, tag="read"), "unknown tag"),
        (lambda: method(gate="aprove"), "unknown gate"),
        (lambda: method("mutation"), "takes keywords"),
        (lambda: Symbol(lambda: 1, name="one"), "needs a docstring"),
        (lambda: Symbol(Issues()), "needs name="),
        (lambda: Symbol(Issues, name="issues"), "pass an instance"),
        (lambda: Symbol(Tracker(), name="t"), "no public method"),
        (lambda: Symbol(Tracker(root=Path()), name="t"), "rename it `_root`"),
        (lambda: Symbol(Tracker(a=(same := Issues()), b=same), name="t"), "same object"),
        (lambda: Extension(name=" ", description="d"), "needs a name"),
        (lambda: Extension(name="n", description="d", symbols=[documented]), "symbols are a list"),
    ],
)
def test_outside_the_engine_a_bad_declaration_raises(declare, message):
    with pytest.raises((TypeError, ValueError), match=message):
        declare()


def test_a_file_registers_once(module):
    once = "import rhagent.extension as r\nr.register(r.Extension(name='n', description='d'))\n"
    module(once)
    module(once)
    with pytest.raises(ValueError, match="only once"):
        module(once + once)


def test_operations_that_need_an_engine_are_refused():
    for operation in (extension.jailed_shell, extension.live, extension.fs.read):
        with pytest.raises(extension.Refused, match="needs the Vis engine"):
            operation({"command": "true"})
    assert not hasattr(extension, "no_such_name")
