import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from sdk_support import SDK

from rhagent import extension as sdk
from rhagent.extension import Refused, ask, outside, shell, state

TARGET = sdk.select("target", ["staging", sdk.option("prod", "Production")])


def python(code, **streams):
    command = [sys.executable, "-c", f"from rhagent.extension import *\n{code}"]
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(SDK)}, capture_output=True, text=True, **streams)


def at_a_terminal(code, typed):
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    try:
        return python(code, stdin=theirs, start_new_session=True)
    finally:
        os.close(ours)
        os.close(theirs)


def test_state_is_a_mapping_that_outlives_the_process():
    state.update(a=[1, {"b": None}], gone=1, zero=0)
    state["gone"] = None
    assert python("print(dict(state))").stdout == "{'a': [1, {'b': None}], 'zero': 0}\n"
    assert (state.pop("zero"), len(state), "gone" in state) == (0, 1, False)
    with pytest.raises(KeyError):
        del state["gone"]


@pytest.mark.parametrize("value", [{1}, [{"a": {1}}], {1: 2}, float("nan"), 2**64, Path(), b"", "\ud800"])
def test_state_refuses_what_is_not_json(value):
    with pytest.raises((TypeError, ValueError)):
        state["key"] = value
    assert "key" not in state


@pytest.mark.parametrize("prefix", ["RHAGENT", "VIS"])
def test_a_damaged_state_file_is_named_and_kept(prefix, tmp_path, monkeypatch):
    monkeypatch.setenv(f"{prefix}_OUTSIDE_HOME", str(tmp_path))
    (tmp_path / "state.json").write_text("{oops")
    with pytest.raises(Refused, match="state.json"):
        state["a"] = 1
    assert (tmp_path / "state.json").read_text() == "{oops"


def test_logs_go_to_stderr(capsys):
    sdk.log("INFO", "one")
    sdk.notify("two", "warn")
    assert tuple(capsys.readouterr()) == ("", "[rhagent info] one\n[rhagent warn] two\n")


def test_primed_answers_fill_a_form_and_a_secret_stays_behind_a_handle():
    outside.answer_with({"target": "prod", "token": "hunter2", "share": 5, "sure": None})
    answer = ask(
        "Go", [sdk.heading("H"), sdk.row(TARGET, sdk.slider("share")), sdk.password("token"), sdk.checkbox("sure")]
    )
    assert (bool(answer), answer["target"], answer["share"], answer["sure"]) == (True, "prod", 5, False)
    assert "hunter2" not in f"{answer} {answer.values}"
    assert (answer.reveal("token"), sdk.forget(answer["token"]), answer.reveal("token")) == ("hunter2", True, None)


@pytest.mark.parametrize("prefix", ["RHAGENT", "VIS"])
def test_the_environment_supplies_answers(prefix, monkeypatch):
    monkeypatch.setenv(f"{prefix}_OUTSIDE_ANSWERS", '{"target": "staging"}')
    assert ask("Go", [TARGET]).values == {"target": "staging"}
    monkeypatch.setenv(f"{prefix}_OUTSIDE_ANSWERS", "staging")
    with pytest.raises(Refused, match="JSON object"):
        ask("Go", [TARGET])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (sdk.select("x", ["a"]), "b"),
        (sdk.multiselect("x", ["a"]), ["a", "b"]),
        (sdk.checkbox("x"), "no"),
        (sdk.slider("x"), 101),
        (sdk.plaintext("x"), 5),
    ],
)
def test_a_primed_answer_that_the_field_could_not_give_is_an_error(field, value):
    outside.answer_with({"x": value})
    with pytest.raises(Refused, match="primed answer for `x` must be"):
        ask("Go", [field])


@pytest.mark.parametrize(
    ("field", "value", "complaint"),
    [
        (sdk.checkbox("x", is_required=True), False, "is required"),
        (sdk.plaintext("x", validate=str.isdigit), "a", "is not valid"),
        (sdk.plaintext("x", validate=[lambda value, values: f"has {values}"]), "a", "has {'x': 'a'}"),
        (sdk.password("x", validate=lambda value: int(value)), "a", "could not be validated: ValueError\n"),
        (sdk.otp("x"), "123", "must have at least 6"),
        (sdk.slider("x", step=5), 7, "must go in steps of 5"),
    ],
)
def test_a_primed_answer_that_fails_a_check_cancels(field, value, complaint, capsys):
    outside.answer_with({"x": value})
    answer = ask("Go", [field])
    assert (bool(answer), answer.reason, answer.values) == (False, "cancelled", {})
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    "fields",
    [
        [],
        [{"label": "No name"}],
        [{"name": "x", "isRequired": True}],
        [{"name": "x", "type": "dropdown"}],
        [sdk.select("x", [])],
        [sdk.select("x", ["a"], default="b")],
        [TARGET, sdk.column(TARGET)],
        [sdk.paragraph("Only prose")],
        [sdk.plaintext("x", validate=lambda: None)],
    ],
)
def test_a_malformed_form_raises(fields):
    with pytest.raises((Refused, TypeError)):
        ask("Go", fields)


def test_a_person_at_a_terminal_is_asked_until_the_answers_fit():
    fields = """[select('a', ['x', option('y', 'Why')]), multiselect('b', ['p', 'q']), checkbox('c'),
        multiline('d'), plaintext('e', default='same'), slider('f', max=10)]"""
    done = at_a_terminal(f"print(ask('Go\\x1b[2J', {fields}).values)", "9\n2\n1, q\ny\none\ntwo\n.\n\n11\n3\n")
    assert done.stdout == "{'a': 'y', 'b': ['p', 'q'], 'c': True, 'd': 'one\\ntwo', 'e': 'same', 'f': 3}\n"
    assert "must be a number from 0 to 10" in done.stderr
    assert "\x1b" not in done.stderr


def test_a_question_is_cancelled_by_ctrl_d_and_undeliverable_with_nobody_there(monkeypatch):
    code = "print(ask('Go', [plaintext('a')]).reason)"
    assert at_a_terminal(code, "\x04").stdout == "cancelled\n"
    assert python(code, input="piped\n").stdout == "undeliverable\n"
    monkeypatch.setenv("RHAGENT_OUTSIDE_NONINTERACTIVE", "1")
    assert at_a_terminal(code, "typed\n").stdout == "undeliverable\n"


def test_shell_gives_output_and_exit_status(tmp_path):
    done = shell({"command": "echo $WORD; echo err >&2; exit 3", "env": {"WORD": "out"}}).wait()
    assert (done["out"], done["exit"], done["status"]) == ("out\nerr\n", 3, "exited")
    assert (done.logs(-1)["out"], done.logs(1, 2)["out"], done.logs(1, 2)["next_offset"]) == ("err", "ut", 3)
    assert shell({"command": ["echo", "$HOME; x"]}).wait()["out"] == "$HOME; x\n"
    assert shell({"command": ["pwd", "-P"], "cwd": tmp_path}).wait()["out"] == f"{tmp_path.resolve()}\n"


def test_a_running_command_is_found_by_its_id_and_typed_to():
    options = {"op": "background", "id": "reader", "command": "read line; echo got $line"}
    first, second = shell(options), shell(options)
    assert (first["status"], second["already_running"], second["pid"]) == ("running", True, first["pid"])
    assert first.type("this").wait()["out"] == "got this\n"


def test_stopping_a_command_ends_its_descendants(tmp_path):
    os.mkfifo(tmp_path / "held")
    running = shell({"command": "sleep 600 > held & wait", "cwd": tmp_path})
    with open(tmp_path / "held") as held:
        assert running.stop()["status"] == "stopped"
        assert held.read() == ""


def test_a_command_ends_at_its_timeout():
    done = shell({"command": "sleep 600", "timeout_secs": 0.1}).wait()
    assert (done["status"], done["timed_out"]) == ("timed_out", True)


@pytest.mark.parametrize("options", ["ls", {}, {"op": "launch"}, {"op": "logs", "id": "nobody"}])
def test_a_malformed_shell_request_raises(options):
    with pytest.raises((Refused, TypeError)):
        shell(options)
