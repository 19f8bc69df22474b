"""`rhagent eval replay` and `eval export`, on saved conversations."""

import json

from harness import call, say, shell

STRICT = """
fn on_call(request) {
    append_text("log", "called");
    state.set("seen", true);
    if "rm " in (request.args.command ?? "") { deny("nothing is removed") } else if request.path == "a" { confirm() }
}
"""


def replay(world, *flags):
    result = world.cli("eval", "replay", "--json", *flags)
    assert result.code == 0
    return [(row["tool"], row["before"], row["now"]) for row in json.loads(result.stdout)]


def test_calls_that_would_be_decided_otherwise_are_listed_with_no_effect(world, evals):
    world.run(call("write_file", path="a", content=""), shell("rm a"), shell("touch b"), flags="--yes")
    (world.project / "b").unlink()
    asked = len(world.model.requests)

    changed = replay(world, "--compare", evals.variant("strict.rhai", STRICT))

    assert changed == [("write_file", "allow", "confirm"), ("run_shell", "allow", "deny")]
    assert world.git("status", "--porcelain") == "" and len(world.model.requests) == asked
    assert not (world.user / ".local/state/rhagent/state").exists()
    assert "nothing is removed" in world.cli("eval", "replay", "--compare", str(world.root / "strict.rhai")).stdout


def test_a_looser_policy_shows_what_it_lets_through(world, evals):
    world.run(call("write_file", path="a", content=""))
    policy = evals.variant("policy.rhai", "fn on_tool(request) { allow() }")

    assert replay(world, "--compare", policy) == [("write_file", "confirm", "allow")]


def test_with_nothing_to_compare_today_is_set_against_then(world):
    world.run(shell("touch a"), flags="--yes")
    assert replay(world) == []

    world.configure(permissions={"deny_shell": ["touch"]})

    assert replay(world) == [("run_shell", "allow", "deny")]


def test_a_hook_that_needs_a_program_does_not_get_to_run_it(world, evals):
    world.run(shell("touch a"), flags="--yes")
    hook = evals.variant("hook.rhai", 'fn on_call(request) { exec(["touch", "ran"], #{ confine: false }); }')

    assert replay(world, "--compare", hook) == [("run_shell", "allow", "error")]
    assert not world.exists("ran")


def test_a_conversation_exports_as_atif(world):
    world.run(shell("echo hello"), say("It said hello."), flags="--yes")

    trajectory = json.loads(world.cli("eval", "export").stdout)

    user, calling, answer = trajectory["steps"]
    assert (user["source"], answer["message"], answer["step_id"]) == ("user", "It said hello.", 3)
    (made,), (result,) = calling["tool_calls"], calling["observation"]["results"]
    assert result["source_call_id"] == made["tool_call_id"] and "hello" in result["content"]
    assert trajectory["final_metrics"]["total_prompt_tokens"] == 20
