"""Runs `rhagent batch` in a world, and reads its results."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable

from harness.steps import Json, plan
from harness.world import Result, Running, World

OUT = "out.jsonl"


def row(name: object, *steps: Json) -> Json:
    """A row whose prompt makes the model follow `steps`. With none, the model says "done"."""
    return {"id": name, "prompt": f"row {name} {plan(*steps)}"}


class Batch:
    """A batch from the project's `rows.jsonl` to its `out.jsonl`."""

    def __init__(self, world: World) -> None:
        self.world = world

    def rows(self, rows: Iterable[Json]) -> None:
        """Write the input."""
        self.world.write("rows.jsonl", "".join(json.dumps(fields) + "\n" for fields in rows))

    def start(self, flags: str = "", source: str = "rows.jsonl") -> Running:
        """Start the batch."""
        return self.world.spawn("batch", *shlex.split(f"{source} --out {OUT} {flags}"))

    def run(self, flags: str = "", source: str = "rows.jsonl") -> Result:
        """Run the batch to its end."""
        return self.start(flags, source).finish()

    @property
    def lines(self) -> list[Json]:
        """The whole lines of the results, in order."""
        text = (self.world.project / OUT).read_bytes() if self.world.exists(OUT) else b""
        return [json.loads(line) for line in text.split(b"\n")[:-1]]

    def field(self, name: str) -> dict[object, object]:
        """One field of each result, by id. A doubled id fails the test."""
        lines = self.lines
        by_id = {line["id"]: line[name] for line in lines}
        assert len(by_id) == len(lines), "a row has two results"
        return by_id

    @property
    def prompts(self) -> list[str]:
        """The first user message of each request so far."""
        return [request.texts("user")[0] for request in self.world.model.requests]
