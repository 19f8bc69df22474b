"""`rhagent.ray` on a real local Ray, which each test starts in a program of its own."""

import json
import os
import signal
from collections import Counter

import pyarrow.parquet
import pytest

from harness import ECHO, REPOSITORY, call, failure, plan, say, wait_until
from harness.wheel import keep_ray_local, start_python

pytestmark = [pytest.mark.xdist_group("ray"), pytest.mark.timeout(400)]
PATIENCE_SECONDS = 300

START = """
import json, os, pathlib, time, ray, rhagent, rhagent.ray
from rhagent.toolkit import make_cli_tool
ray.init(include_dashboard=False, num_cpus=4, object_store_memory=100 << 20)
def save(name, dataset):
    pathlib.Path(name).write_text(json.dumps(dataset.take_all()))
"""

HELD_UNTIL_RELEASED = """
def work(n: int) -> int:
    with open("calls", "a") as calls:
        calls.write(f"{os.getpid()} {n}\\n")
    while not os.path.exists("released"):
        time.sleep(0.05)
    return 2 * n

rows = ray.data.from_items(json.loads(pathlib.Path("rows.json").read_text()), override_num_blocks=1)
engine = {"home": "~/.rhagent", "tools": [make_cli_tool(work, gate=None)]}
save("results.json", rhagent.ray.batch(rows, engine=engine, actors=2, jobs=4, block_rows=8))
"""

SAME_AS_THE_COMMAND = """
rows = ray.data.from_items([json.loads(line) for line in open("rows.jsonl")])
remote_args = {"runtime_env": {"env_vars": {"TEST_KEY": "key-of-the-worker"}}}
task = {"prompt": "Do $task", "agent": "clerk", "engine": {"home": "~/.rhagent"}}
save("results.json", rhagent.ray.batch(rows, **task, remote_args=remote_args))
try:
    rhagent.ray.batch(rows, **task).take_all()
except Exception as error:
    pathlib.Path("keyless.txt").write_text(str(error))
"""

KILLS_ITS_ACTOR = """
def work() -> int:
    with open("calls", "a") as calls:
        calls.write(f"{os.getpid()} 0\\n")
    os._exit(1)

engine = {"home": "~/.rhagent", "tools": [make_cli_tool(work, gate=None)]}
rhagent.ray.batch(ray.data.from_items(json.loads(pathlib.Path("rows.json").read_text())), engine=engine).take_all()
"""


@pytest.fixture(autouse=True)
def local_ray(world):
    with keep_ray_local(world):
        yield


def calls(world):
    """Each call of the tool `work` so far, as its process and its row."""
    lines = world.read("calls").splitlines() if world.exists("calls") else []
    return [tuple(map(int, line.split())) for line in lines]


def test_every_row_gets_one_result_though_an_actor_is_killed(world):
    world.write("rows.json", json.dumps([{"id": n, "prompt": plan(call("work", n=n), ECHO)} for n in range(64)]))
    program = start_python(world, "-c", START + HELD_UNTIL_RELEASED)
    wait_until(lambda: len(calls(world)) == 8 or program.process.poll() is not None, PATIENCE_SECONDS)
    assert sorted(Counter(pid for pid, _ in calls(world)).values()) == [4, 4], program.interrupt()

    victim = calls(world)[0][0]
    os.kill(victim, signal.SIGKILL)
    world.write("released", "")
    assert program.finish(seconds=PATIENCE_SECONDS).code == 0

    results = json.loads(world.read("results.json"))
    assert sorted((row["id"], row["status"], row["text"]) for row in results) == [
        (n, "ok", str(2 * n)) for n in range(64)
    ]
    ran_twice = {n for n, times in Counter(n for _, n in calls(world)).items() if times > 1}
    assert ran_twice == {n for pid, n in calls(world) if pid == victim}


def test_workers_get_the_homes_definitions_but_use_their_own_keys(world):
    world.provider(api_key_env="TEST_KEY")
    world.configure(api_keys={"test": "key-in-the-config"})
    world.home_file("secrets.toml", '[api_keys]\ntest = "key-in-the-secrets"\n')
    world.home_file("agents/clerk.md", "---\ndescription: Counts.\ntools: word_counts\n---\nCount.")
    plugin = (
        "from rhagent.toolkit import make_cli_tool\ndef word_counts(text: str):\n    return len(text.split())\n"
        "TOOLS = [make_cli_tool(word_counts, gate=None)]\n"
    )
    world.home_file("tools/count.py", plugin)
    rows = [{"id": "a", "task": plan(call("word_counts", text="one two"), ECHO)}, {"id": "b", "task": plan(say("hi"))}]
    world.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    assert start_python(world, "-c", START + SAME_AS_THE_COMMAND).finish(seconds=PATIENCE_SECONDS).code == 0
    assert {request.headers["authorization"] for request in world.model.requests} == {"Bearer key-of-the-worker"}
    assert "TEST_KEY" in world.read("keyless.txt")

    world.cli("batch", "rows.jsonl", "--prompt", "Do $task", "--agent", "clerk", "--out", "out.jsonl")
    written = sorted(map(json.loads, world.read("out.jsonl").splitlines()), key=str)
    assert [row["text"] for row in written] == ["2", "hi"]
    assert sorted(json.loads(world.read("results.json")), key=str) == written


def test_the_example_stores_answers_and_failures_together(world):
    cells = [plan(say('{"mood": "angry"}')), plan(say("no JSON"))]
    quoted = [cell.replace('"', '""') for cell in cells]
    world.write("reviews.csv", "id,review\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(quoted)))
    example = str(REPOSITORY / "examples/embedding/label_on_ray.py")
    assert start_python(world, example, "reviews.csv", "labels").finish(seconds=PATIENCE_SECONDS).code == 0
    rows = pyarrow.parquet.read_table(world.project / "labels").sort_by("id").to_pylist()
    assert [(row["status"], row["data"]) for row in rows] == [("ok", '{"mood": "angry"}'), ("failed", None)]


def test_an_actor_waits_out_an_outage_at_its_start_and_a_row_that_kills_it_is_tried_three_times(world):
    world.configure(limits={"retries": 0})
    world.model.queue(*[failure(503)] * 3)
    world.write("rows.json", json.dumps([{"prompt": plan(call("work"))}]))
    assert start_python(world, "-c", START + KILLS_ITS_ACTOR).finish(seconds=PATIENCE_SECONDS).code != 0
    assert len(calls(world)) == 3
