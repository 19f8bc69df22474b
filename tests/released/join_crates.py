"""Prints rustdoc's JSON for the workspace as if it were one crate. Usage: join_crates.py FOLDER

cargo-semver-checks reads one crate, and takes whatever that re-exports from another to be missing.
"""

import json
import sys
from pathlib import Path
from typing import Any

# The keys under which rustdoc puts the id of an item, or a list of them.
ID_KEYS = {"id", "items", "impls", "implementations", "variants", "fields", "tuple"}
# Ids are numbers within one crate, so each crate gets a range of its own.
RANGE = 1_000_000

Json = dict[str, Any]


def renumbered(value: Any, ids: dict[int, int], holds_ids: bool = False) -> Any:
    """A copy of `value` with its ids replaced."""
    if isinstance(value, dict):
        return {key: renumbered(inner, ids, key in ID_KEYS) for key, inner in value.items()}
    if isinstance(value, list):
        return [renumbered(inner, ids, holds_ids) for inner in value]
    return ids[value] if holds_ids and type(value) is int else value


def join(crates: list[Json]) -> Json:
    """The first crate, with the items of all."""

    def name(entry: Json) -> tuple[str, ...]:
        return (entry["kind"], *entry["path"])

    defined = {
        name(entry): number * RANGE + int(own)
        for number, crate in enumerate(crates)
        for own, entry in crate["paths"].items()
        if entry["crate_id"] == 0
    }
    index: Json = {}
    paths: Json = {}
    external: Json = {}
    for number, crate in enumerate(crates):
        start = number * RANGE
        moved = {int(own): defined[name(it)] for own, it in crate["paths"].items() if name(it) in defined}
        ids = {own: start + own for own in range(RANGE)} | moved
        external |= {str(start + int(own)): entry for own, entry in crate["external_crates"].items()}
        for joined, part in [(index, "index"), (paths, "paths")]:
            for own, item in crate[part].items():
                if ids[int(own)] // RANGE == number:
                    origin = item["crate_id"] and start + item["crate_id"]
                    joined[str(ids[int(own)])] = renumbered(item, ids) | {"crate_id": origin}
    for item in index.values():
        item["links"] = {}
    return crates[0] | {"index": index, "paths": paths, "external_crates": external}


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).glob("rhagent*.json"))  # rhagent.json sorts before rhagent_*.json
    json.dump(join([json.loads(file.read_text()) for file in files]), sys.stdout)
