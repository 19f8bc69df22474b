import runpy
from pathlib import Path

import pytest
from greeter import Greeter, Greeting

from rhagent.extension import Symbol


@pytest.fixture
def greet(tmp_path, monkeypatch):
    monkeypatch.setenv("RHAGENT_OUTSIDE_HOME", str(tmp_path))
    return runpy.run_path(str(Path(__file__).parents[1] / "extension.py"))["Greet"]()


def test_a_person_is_greeted_in_their_language():
    assert Greeter().hello("Ada", language="fr") == Greeting("Bonjour, Ada!", "fr")


def test_a_blank_name_is_refused():
    with pytest.raises(ValueError, match="blank"):
        Greeter().hello(" ")


def test_guests_are_remembered_between_calls(greet):
    greet.remember("Grace")
    assert greet.remember("Ada") == ["Ada", "Grace"]


def test_the_contract_says_which_tool_changes_something(greet):
    members = Symbol(greet, name="greet").contract["members"]
    assert {tool["name"]: tool["tag"] for tool in members} == {
        "greet.hello": "observation",
        "greet.remember": "mutation",
    }
