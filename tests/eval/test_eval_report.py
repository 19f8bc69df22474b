"""The figures of an eval, and its page."""

import json
import random

import pytest
from scipy import stats

from harness import shell
from harness.browser import Browser


def summaries(world, runs):
    """The comparison of `b` with `a` for each run, which is a list of their rewards by task."""
    world.write("runs.json", json.dumps(runs))
    code = """
        import "cli/eval/summary" as summary;
        let found = [];
        for run in parse_json(read_text("runs.json")) {
            let rows = [];
            for (pair, task) in run {
                for at in 0..2 {
                    rows.push(#{ task: `${task}`, variant: ["a", "b"][at], reward: pair[at], cost: 1.0 });
                }
            }
            found.push(summary::of(rows, ["a", "b"]).variants[1].success);
        }
        found"""
    return json.loads(world.cli("script", "eval", "--json", code).stdout)


def test_the_intervals_are_scipys(world):
    dice = random.Random(1)
    runs = [[[dice.random(), dice.random()] for _ in range(tasks)] for tasks in (2, 3, 4, 5, 20, 51, 300)]

    for run, found in zip(runs, summaries(world, runs), strict=True):
        first, second = zip(*run, strict=True)
        expected = stats.ttest_rel(second, first).confidence_interval()
        assert (found["low"], found["high"]) == pytest.approx(tuple(expected), abs=1e-9)


def test_equal_variants_are_called_different_in_about_one_run_of_twenty(world):
    dice = random.Random(2)
    chances = [dice.uniform(0.1, 0.9) for _ in range(20)]
    runs = [[[float(dice.random() < chance) for _ in "ab"] for chance in chances] for _ in range(200)]

    different = sum(found["verdict"] != "unclear" for found in summaries(world, runs))

    assert 4 <= different <= 17  # 98% of binomial draws at 5%


def test_two_tasks_that_agree_by_chance_are_no_clear_difference(world):
    assert summaries(world, [[[1.0, 0.0]] * 2])[0]["verdict"] == "unclear"


def test_the_page_opens_each_diff_and_a_tasks_text_stays_text(evals):
    markup = "</pre><img src=x onerror=alert(1)><script>alert(2)</script>"
    evals.task("<b>a & b", shell(f"echo '{markup}' >done"), check=f"echo '{markup}'")
    assert evals.run("--compare", evals.variant("<i>.rhai", "")).code == 0

    with Browser(evals.out / "report.html", evals.world.root / "profile") as page:
        assert page.evaluate("document.querySelectorAll('img, script, b, i, link').length") == 0
        assert page.evaluate("document.querySelectorAll('svg circle').length") == 2
        assert "<b>a & b" in page.text() and markup not in page.text()
        page.evaluate("document.querySelector('td a').click()")
        assert f"+{markup}" in page.text()
