"""Tasks and results for the tests of `rhagent eval`."""

import json

import pytest

from harness import plan
from harness.world import put


class Eval:
    def __init__(self, world):
        self.world = world
        self.tasks = world.root / "tasks"
        self.out = world.root / "results"
        world.configure(models={"test:scripted": {"input_price": 1000.0, "output_price": 1000.0}})

    def task(self, name, *steps, check="test -f done", files=None):
        """A task whose instruction makes the model follow `steps`."""
        put(self.tasks / name / "instruction.md", plan(*steps))
        put(self.tasks / name / "task.toml", 'version = "1.0"\n')
        put(self.tasks / name / "tests/test.sh", check + "\n")
        for path, text in (files or {"README": "start\n"}).items():
            put(self.tasks / name / "environment" / path, text)
        return self.tasks / name

    def variant(self, name, text):
        return str(put(self.world.root / name, text))

    def start(self, *flags):
        return self.world.spawn("eval", "run", str(self.tasks), "--out", str(self.out), *flags)

    def run(self, *flags):
        return self.start(*flags).finish()

    @property
    def rows(self):
        return [json.loads(line) for line in (self.out / "trials.jsonl").read_text().splitlines()]

    @property
    def rewards(self):
        return {row["task"]: row["reward"] for row in self.rows}

    def kept(self, task, name, variant="baseline"):
        return (self.out / "trials" / task / variant / "1" / name).read_text()

    def seen(self, task):
        """All that the tools told the model in a task's trial."""
        steps = json.loads(self.kept(task, "trajectory.json"))["steps"]
        return [result["content"] for step in steps for result in step.get("observation", {}).get("results", [])]


@pytest.fixture
def evals(world):
    return Eval(world)
