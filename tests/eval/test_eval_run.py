"""`rhagent eval run`: trials, what they can see, and what is kept of them."""

import json
import signal

import pytest

from harness import call, plan, say, shell
from harness.model import SILENCE, failure
from harness.world import put, wait_until

SOLVE = shell("touch done")
NO_SHELL = 'fn on_call(request) { if request.tool == "run_shell" { deny("no") } }'


def test_a_planted_weakness_is_found_and_can_fail_ci(evals):
    for number in range(6):
        evals.task(f"task-{number}", SOLVE)
    weak = evals.variant("weak.rhai", NO_SHELL)
    same = evals.variant("same.toml", "\ufeff[limits]\r\nmax_steps = 50\r\n")

    result = evals.run("--compare", weak, "--compare", same, "--fail-on-loss")

    assert result.code == 5
    assert "weak against baseline, success: clearly lower, -100.0 points" in result.stdout
    assert "same against baseline, success: no clear difference" in result.stdout
    assert "[18/18, $" in result.stderr
    assert {"task", "variant", "trial", "reward", "status", "cost", "usage", "steps", "seconds"} <= set(evals.rows[0])
    assert "b/done" in evals.kept("task-0", "diff.patch")
    baseline = json.loads((evals.out / "summary.json").read_text())["variants"][0]
    assert baseline["cost_per_solved"] == pytest.approx(evals.rows[0]["cost"]) and baseline["solved"] == 6


def test_each_model_is_a_variant_and_each_trial_starts_afresh(evals, world):
    evals.task("a", shell("echo x >>count"), check='test "$(cat count)" = x')

    assert evals.run("--model", "test:one", "--model", "test:two", "--trials", "2").code == 0

    found = [(row["variant"], row["trial"], row["reward"]) for row in evals.rows]
    assert found == [("test:one", 1, 1), ("test:two", 1, 1), ("test:one", 2, 1), ("test:two", 2, 1)]
    assert {request.body["model"] for request in world.model.requests} == {"one", "two"}


def test_the_reward_is_what_the_check_writes_as_harbors_do(evals):
    evals.task("text", check="mkdir -p /logs/verifier\r\necho 0.5 > /logs/verifier/reward.txt\r\nexit 1\r")
    evals.task("json", check="""echo '{"reward": 0, "other": 1}' >/logs/verifier/reward.json""")
    put(evals.task("paths", check="cmp /tests/expected /app/README") / "tests/expected", "start\n")
    evals.task("exit", check="exit 7")
    evals.task("garbled", check="echo much >/logs/verifier/reward.txt")

    assert evals.run().code == 1
    assert evals.rewards == {"text": 0.5, "json": 0, "paths": 1, "exit": 0, "garbled": None}


def test_the_agent_cannot_see_the_answer(evals, world):
    world.write("solved.txt", "SECRET-project")
    world.git("add", ".")
    world.git("commit", "--quiet", "--message", "SECRET-history")
    evals.task("a", shell("echo SECRET-trial >done"))
    places = [
        evals.tasks / "b/tests/test.sh",
        evals.tasks / "b/solution/solve.sh",
        world.project / "solved.txt",
        world.project / ".git/COMMIT_EDITMSG",
        evals.out / "trials/a/baseline/1/diff.patch",
    ]
    steps = [step for place in places for step in (call("read_file", path=str(place)), shell(f"cat {place}; : >x"))]
    steps += [call("search", pattern="SECRET-", path=str(world.root)), shell(f"grep -rh 'SECRET[-]' {world.root}")]
    steps += [shell("git log --all; ln -s ../../.. up; grep -rh 'SECRET[-]' up/; git log --oneline | wc -l")]
    steps += [call("run_agent", agent="explore", task=plan(shell(f"cat {places[2]} {places[3]}"), {"echo": True}))]
    put(evals.task("b", *steps, check="true # SECRET-test") / "solution/solve.sh", "SECRET-solution")

    assert evals.run("--jobs", "1", "--yes").code == 0

    seen = evals.seen("b")
    assert len(seen) == len(steps)
    for kind in ("project", "history", "trial", "test", "solution"):
        assert f"SECRET-{kind}" not in "".join(seen)


def test_a_trial_cannot_see_one_that_starts_later(evals):
    look = "for i in $(seq 100); do [ $(ls -d ../../*/files/done 2>/dev/null | wc -l) = 1 ] && break; sleep .02; done"
    evals.task("a", shell(f"{look}; cat ../../*/files/done; touch tried"), check="test -f tried")
    evals.task("b", {"delay": 0.3} | shell("echo SECRET >done; sleep 2"))

    assert evals.run().code == 0
    assert "SECRET" not in evals.seen("a")[0]
    assert evals.rewards == {"a": 1, "b": 1}


def test_the_users_files_and_stores_are_left_alone(evals, world):
    shared = world.root / "shared"
    shared.mkdir()
    world.configure(permissions={"write_roots": [str(shared)], "allow_unconfined": ["touch"]}, script={"memory": {}})
    world.extension("count", 'fn on_start(run) { state.update("runs", |n| (n ?? 0) + 1); }')
    leave = call("request_sandbox_access", command=f"touch {shared}/b")
    evals.task("a", shell(f"touch {shared}/a"), leave, call("remember", fact="it"), check=f"touch {shared}/c")
    before = {path for path in world.root.rglob("*") if path.is_file()}

    assert evals.run("--yes").code == 0

    new = {path for path in world.root.rglob("*") if path.is_file()} - before
    assert {path for path in new if evals.out not in path.parents} == set()


def test_a_kill_costs_only_the_request_in_flight(evals, world):
    evals.task("a", shell("echo x >>count"), say("Done."), check='test "$(cat count)" = x')
    evals.task("b", shell("echo x >>count"), say("Done."), check='test "$(cat count)" = x')
    world.model.queue(None, None, None, SILENCE)
    running = evals.start("--jobs", "1")
    wait_until(lambda: len(world.model.requests) == 4)
    running.process.send_signal(signal.SIGKILL)
    running.finish()

    assert evals.run().code == 0
    assert evals.rewards == {"a": 1, "b": 1}
    assert len(world.model.requests) == 5
    assert evals.run().code == 0 and len(world.model.requests) == 5


def test_an_outage_is_an_error_to_retry_and_no_failed_task(evals, world):
    world.configure(limits={"retries": 0})
    evals.task("a", SOLVE)
    world.model.queue(None, failure(503), failure(503))

    assert evals.run().code == 1
    assert (evals.rows[0]["status"], evals.rows[0]["reward"]) == ("error", None)
    assert evals.run().code == 0
    assert evals.rewards == {"a": 1}


def test_trials_that_the_budget_stops_count_for_nothing(evals):
    for name in "abc":
        evals.task(name, SOLVE)

    assert evals.run("--jobs", "1", "--max-cost", "0.04").code == 3
    assert evals.rewards == {"a": 1}
    assert evals.run().code == 0
    assert evals.rewards == {"a": 1, "b": 1, "c": 1}


def test_results_of_a_variant_that_has_changed_are_not_mixed(evals):
    evals.task("a", SOLVE)
    assert evals.run("--compare", evals.variant("lint.rhai", NO_SHELL)).code == 0

    result = evals.run("--compare", evals.variant("lint.rhai", "fn on_end(run) {}"))

    assert result.code == 2 and "lint has changed" in result.stderr


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("environment/Dockerfile", "FROM scratch", "Harbor"),
        ("task.toml", '[environment]\ndocker_image = "x"', "needs Docker"),
        ("task.toml", "\n[agent", "task.toml:2"),
        ("task.toml", '[agent]\ntimeout_sec = "long"', "timeout_sec"),
        ("instruction.md", "\n", "it is empty"),
    ],
)
def test_a_task_that_cannot_run_is_refused_before_anything_is_paid(evals, world, file, text, said):
    evals.task("a", SOLVE)
    put(evals.task("b", SOLVE) / file, text)

    result = evals.run()

    assert result.code == 2 and said in result.stderr
    assert not world.model.requests


def test_a_broken_variant_is_refused_before_anything_is_paid(evals, world):
    evals.task("a", SOLVE)

    result = evals.run("--compare", evals.variant("broken.rhai", "fn on_call( {"))

    assert result.code == 2 and "broken.rhai:1" in result.stderr
    assert not world.model.requests
