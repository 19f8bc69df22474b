"""Times, digests, files and other folders in scripts, and mistakes that must not pass in silence."""

import hashlib
import json
import time

import pytest

from harness import call, plan, read


def evaluate(world, code, *flags):
    return world.cli("script", "eval", "--json", *flags, code)


def test_clock_and_sha256(world):
    before = time.time()
    now, then, digest = json.loads(
        evaluate(world, '[clock(), clock("1970-01-01T02:00:01.5+01:00"), sha256("é")]').stdout
    )
    assert before <= now <= time.time() and then == 3601.5 and digest == hashlib.sha256("é".encode()).hexdigest()
    assert "no RFC 3339 time" in evaluate(world, 'clock("noon")').stderr


def test_update_text_loses_nothing_that_another_process_writes(world):
    code = 'for n in 0..40 { update_text("count", |text| text + "x"); }'
    assert [it.finish().code for it in [world.spawn("script", "eval", code) for _ in range(3)]] == [0] * 3
    assert world.read("count") == "x" * 120


def test_a_workspace_of_another_folder(world):
    world.write("own.txt", "")
    task = world.write("../task/a.txt", "one\n").parent
    steps = json.dumps(plan(read("a.txt"), call("write_file", path="a.txt", content="two\n")))
    world.write(
        "go.rhai",
        f"""let copy = workspace("../task");
        agent("main").run({steps}, #{{ workspace: copy }});
        print(copy.exec(["ls"]).stdout + read_text("../task/a.txt") + copy.diff());
        copy.apply();""",
    )
    result = world.cli("script", "run", "--yes", "go.rhai")
    assert result.stdout.startswith("a.txt\none\ndiff --git a/a.txt") and "+two" in result.stdout
    assert (task / "a.txt").read_text() == "two\n" and not world.exists("a.txt")
    assert "no such folder" in evaluate(world, 'workspace("nowhere")').stderr


@pytest.mark.parametrize("function", ["filter(rows)", "wait(s)", "len()"])
def test_a_function_that_the_library_would_call_by_mistake_is_refused(world, function):
    world.write(
        "go.rhai",
        f'import "std/flow" as flow;\nprivate fn {function} {{ 1 }}\n'
        'print("ran"); flow::vote(flow::parallel([], 1, ()));',
    )
    result = world.cli("script", "run", "go.rhai")
    assert result.code != 0 and "go.rhai:2" in result.stderr and "another name" in result.stderr and not result.stdout


def test_such_a_name_is_free_where_it_does_no_harm(world):
    code = 'import "std/flow" as flow; fn wait(a) { a + 2 } fn retry(n) { n } flow::retry(1, || wait(retry(1)))'
    assert evaluate(world, code).stdout == "3\n"
    assert evaluate(world, "fn filter(rows) { 7 } filter([])").stdout == "7\n"


def test_a_test_can_import_the_file_beside_it(world):
    world.write("checks/sums.rhai", "fn twice(n) { n * 2 }")
    world.write("checks/test_sums.rhai", 'import "./sums" as sums;\nfn test_it() { assert_eq(sums::twice(2), 4); }')
    assert world.cli("script", "test", "checks").code == 0


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ('state.set("t", timestamp())', "cannot be turned into JSON"),
        ('state.set("t", #{ at: [timestamp()] })', "cannot be turned into JSON"),
        ('#{ until: "ready" }', 'quote it: `#{ "until"'),
        ("#{ a: 1, default: 2 }", 'quote it: `#{ "default"'),
        ("let map = #{}; map.new", 'quote it: `map["new"]`'),
        ('state.update("n", |n| { state.set("n", (n ?? 0) + 1); 0 })', "must return the new value"),
        ('state.update("n", |n| { state.update("n", |m| (m ?? 0) + 1); 0 })', "must return the new value"),
        ('update_text("a", |text| { append_text("a", "x"); text })', "changes every time"),
    ],
)
def test_a_mistake_is_named(world, code, complaint):
    result = evaluate(world, code)
    assert result.code != 0 and complaint in result.stderr


def test_a_listener_that_spins_is_stopped_once(world):
    world.configure(limits={"hook_seconds": 1})
    world.extension("spin", 'fn on_event(event) { append_text("calls", "x"); loop { sleep(1); } }')
    result = world.run(read("a.txt") | {"times": 3})
    [warning] = result.of("notice")
    assert result.status == "ok" and "no more events" in warning["text"] and world.read("calls") == "x"


def test_the_terminals_own_colours_have_their_names(repl):
    terminal = repl()
    terminal.enter('= paint("le" + "af", "bold green")')
    assert terminal.cell("leaf").fg in ("green", "00cd00")
