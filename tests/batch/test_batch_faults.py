"""A batch whose provider refuses rows, limits its rate, or goes down."""

import pytest

from harness import HANG_UP, Reply, failure
from harness.batch import row


def test_one_refused_request_fails_its_row_alone(world, batch):
    world.model.queue(None, failure(400, "unsuitable"))
    batch.rows(row(n) for n in range(3))
    result = batch.run("--jobs 1")
    assert batch.field("status") == {0: "ok", 1: "failed", 2: "ok"}
    assert result.code == 1 and "row 1 failed: " in result.stderr and "--retry-failed" in result.stderr


@pytest.mark.parametrize("flagged", [0, 1, 2])
def test_a_prompt_that_is_forbidden_as_a_bad_key_would_be_fails_alone(world, batch, flagged):
    world.model.queue(*[None] * flagged, failure(403, "flagged by moderation"))
    batch.rows(row(n) for n in range(3))
    batch.run("--jobs 1")
    assert batch.field("status") == {n: "failed" if n == flagged else "ok" for n in range(3)}


@pytest.mark.parametrize("task", ["", "--script ask.rhai"])
@pytest.mark.parametrize(
    "refusal",
    [failure(401, "bad key"), failure(402, "no credit"), failure(429, "insufficient_quota")],
    ids=["key", "credit", "quota"],
)
def test_a_bad_key_stops_the_batch_early_and_spoils_no_row(world, batch, task, refusal):
    world.write("ask.rhai", 'fn main(row) { agent("main").run(row.prompt).text }')
    world.model.queue(None, None, *[refusal] * 5)
    batch.rows(row(n) for n in range(30))
    result = batch.run(f"--jobs 1 {task}")
    assert result.code == 1 and "the batch stopped" in result.stderr
    assert len(world.model.requests) == 7 and batch.field("status") == {0: "ok", 1: "ok"}
    assert batch.run(task).code == 0 and len(batch.field("id")) == 30


def test_a_bad_key_leaves_no_result_even_in_a_short_batch(world, batch):
    world.model.queue(*[failure(401, "bad key")] * 2)
    batch.rows([row(1), row(2)])
    assert "bad key" in batch.run().stderr and batch.lines == []


def limit_concurrency(model, most):
    """Makes the model answer 429 while `most` requests are under way. Returns the list of refused requests."""
    answer, under_way, refused = model.reply, [], []

    async def reply(request):
        if len(under_way) >= most:
            refused.append(request)
            return failure(429, "slow down")
        under_way.append(None)
        try:
            return await answer(request)
        finally:
            under_way.pop()

    model.reply = reply
    return refused


def test_429s_slow_the_whole_batch_and_fail_no_row(world, batch):
    world.configure(limits={"retry_base_ms": 20})
    refused = limit_concurrency(world.model, 4)
    batch.rows(row(n, {"delay": 0.05}) for n in range(150))
    assert batch.run("--jobs 50").code == 0 and len(batch.field("id")) == 150
    assert 0 < len(refused) < 150


def test_a_429_holds_back_other_rows_too_and_then_the_batch_recovers(world, batch):
    world.model.queue(failure(429, "slow down", {"retry-after": "1"}))
    batch.rows(row(n, {"delay": 0.15}) for n in range(60))
    result = batch.run("--jobs 6")
    requests = world.model.requests
    assert result.code == 0 and "retrying in 1.0 s" in result.stderr
    assert requests[6].received >= requests[0].answered + 1
    assert max(sum(it.received <= at.received < it.answered for it in requests) for at in requests[30:]) == 6


MAINTENANCE = Reply("<h1>Back soon</h1>", headers={"content-type": "text/html"})


@pytest.mark.parametrize("down", [failure(503), HANG_UP, MAINTENANCE], ids=["503", "hang-up", "page"])
def test_an_outage_longer_than_the_retries_fails_no_row(world, batch, down):
    world.model.queue(*[None] * 4, *[down] * 28)
    batch.rows(row(n) for n in range(20))
    assert batch.run("--jobs 4").code == 0 and set(batch.field("status").values()) == {"ok"}


def test_an_outage_past_the_limit_stops_the_batch_and_what_is_done_is_exported(world, batch):
    world.configure(limits={"outage_seconds": 0, "retries": 0})
    world.model.queue(None, *[failure(503, "gone")] * 10)
    batch.rows(row(n) for n in range(20))
    result = batch.run("--jobs 1 --csv out.csv")
    assert result.code == 1 and "gone" in result.stderr and batch.field("status") == {0: "ok"}
    assert world.read("out.csv").count("ok,done") == 1
    assert batch.run().code == 0 and len(batch.field("id")) == 20


def test_a_provider_that_has_never_answered_is_not_waited_for(world, batch):
    world.model.queue(*[failure(503)] * 100)
    batch.rows(row(n) for n in range(20))
    assert batch.run("--jobs 1").code == 1 and batch.lines == []


@pytest.mark.parametrize("status", [403, 500])
def test_rows_that_the_provider_always_refuses_fail_alone_however_many_come_together(world, batch, status):
    answer = world.model.reply

    async def reply(request):
        return failure(status) if "row bad" in request.texts("user")[0] else await answer(request)

    world.model.reply = reply
    batch.rows([*(row(f"bad{n}") for n in range(8)), row("good")])
    batch.run("--jobs 1")
    assert batch.field("status") == {**{f"bad{n}": "failed" for n in range(8)}, "good": "ok"}


def test_a_key_that_expires_near_the_end_leaves_the_last_rows_for_the_next_run(world, batch):
    world.model.queue(None, failure(401), failure(401))
    batch.rows(row(n) for n in range(3))
    assert batch.run("--jobs 1").code == 1 and batch.field("status") == {0: "ok"}


def test_an_outage_does_not_use_up_a_rows_time(world, batch):
    world.configure(limits={"retry_base_ms": 400, "retries": 0})
    world.model.queue(None, *[failure(503)] * 4)
    batch.rows(row(n) for n in range(3))
    assert batch.run("--jobs 1 --timeout 2").code == 0


def test_a_long_retry_after_is_waited_for(world, batch):
    world.model.queue(failure(429, "slow down", {"retry-after": "1800"}))
    batch.rows([row(1)])
    assert b"retrying in 1800.0 s" in batch.start().process.stderr.readline()
