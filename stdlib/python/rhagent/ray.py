"""Runs a batch as a stage of Ray Data, with one engine in each actor. It needs `pip install 'rhagent[ray]'`.

Ray schedules, retries and stores. The home's definitions travel to the workers, and its keys never do.
"""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rhagent._batch import check_task
from rhagent._bridge import native
from rhagent._engine import Engine
from rhagent._errors import ConfigError
from rhagent._records import Options, Usage
from rhagent._stream import json_schema

try:
    import pyarrow as arrow
    from ray.data import ActorPoolStrategy, Dataset
except ModuleNotFoundError as missing:
    raise ImportError("rhagent.ray needs Ray: pip install 'rhagent[ray]'") from missing

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["batch"]

_DEFINITIONS = ("config.toml", "AGENTS.md", "agents", "skills", "tools", "extensions", "scripts")
_LEFT_BEHIND = ("secrets.toml", "__pycache__")
_MOST_HOME_BYTES = 64 << 20
# Slots stand idle while a block's last rows finish, and a dead actor's block runs again. This is between the two.
_BLOCK_ROUNDS = 16
# Ray would retry without end, and a row that kills its actor would have its block paid for each time.
_BLOCK_RETRIES = 2

_Files = dict[str, tuple[bytes, int]]


def batch(
    dataset: Dataset,
    *,
    prompt: str | None = None,
    script: str | None = None,
    engine: Mapping[str, Any] | None = None,
    actors: int | tuple[int, int] = 1,
    jobs: int = 64,
    block_rows: int | None = None,
    remote_args: Mapping[str, Any] | None = None,
    schema: object = None,
    **options: Unpack[Options],
) -> Dataset:
    """Give a dataset with one result row for each row of `dataset`. Nothing runs until it is consumed.

    Args:
        dataset: The input. Results carry its `id` column.
        prompt: A template with `$field` placeholders.
        script: Rhai text, in place of a prompt.
        engine: The arguments of each actor's `Engine`. Its `home` is read here and sent along.
        actors: How many actors, or the least and the most.
        jobs: How many rows each actor runs at once.
        block_rows: How many rows an actor takes at a time. The default is 16 times `jobs`.
        remote_args: More arguments for Ray's `map_batches`, such as `num_cpus`.
        schema: The shape of each answer, as a dataclass or a JSON Schema.
        options: As for `Engine.run`.
    """
    check_task(prompt, script, jobs)
    if options.get("max_tokens") is not None:
        raise ConfigError("actors cannot share a `max_tokens`; bound each row with `max_steps` instead")
    arguments = dict(engine or {})
    home = arguments.pop("home", None)
    files = None if home is None else _read_home(Path(home).expanduser())
    task = {"prompt": prompt, "script": script, "jobs": jobs, "schema": json_schema(schema), **options}
    # An actor may start in the middle of an outage, and cannot know that others have had answers.
    task["_waits_from_the_start"] = True
    least, most = (actors, actors) if isinstance(actors, int) else actors
    block_rows = block_rows or _BLOCK_ROUNDS * jobs
    return dataset.repartition(target_num_rows_per_block=block_rows).map_batches(
        RunRows,
        fn_constructor_args=(arguments, files, task),
        compute=ActorPoolStrategy(min_size=least, max_size=most),
        batch_size=block_rows,
        batch_format="pyarrow",
        **{"max_task_retries": _BLOCK_RETRIES, **(remote_args or {})},
    )


class RunRows:
    """An actor's engine, which turns a block of rows into a block of results. Ray names the stage after it."""

    def __init__(self, arguments: dict[str, Any], files: _Files | None, task: dict[str, Any]) -> None:
        if files is not None:
            self._home = tempfile.TemporaryDirectory(prefix="rhagent-home-")
            for name, (content, mode) in files.items():
                path = Path(self._home.name, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                path.chmod(mode)
            arguments = {**arguments, "home": self._home.name}
        self._engine, self._task = Engine(**arguments), task

    def __call__(self, block: Any) -> Any:
        ids = next((field.type for field in block.schema if field.name.lower() == "id"), arrow.string())
        has_numbers = arrow.types.is_integer(ids)
        rows = []
        for result in self._engine.batch(block.to_pylist(), **self._task):
            id, data = result["id"], result["data"]
            id = (id if isinstance(id, int) else None) if has_numbers else str(id)
            rows.append({**result, "id": id, "data": None if data is None else json.dumps(data, ensure_ascii=False)})
        return arrow.Table.from_pylist(rows, _columns(ids if has_numbers else arrow.string()))


def _columns(ids: Any) -> Any:
    """The types are fixed, since blocks whose types were guessed from their answers could not be stored together."""
    text, number = arrow.string(), arrow.int64()
    usage = arrow.struct([(name, number) for name in Usage.__annotations__])
    columns = {"id": ids, "status": text, "text": text, "data": text, "usage": usage, "cost": arrow.float64()}
    return arrow.schema({**columns, "error": text, "version": number, "fingerprint": text})


def _read_home(home: Path) -> _Files:
    if not home.is_dir():
        raise ConfigError(f"{home}: no such folder")
    files: _Files = {}
    size = 0

    def add(path: Path, ancestors: frozenset[Path]) -> None:
        nonlocal size
        real = Path(os.path.realpath(path))
        if real in ancestors or path.name.startswith(".") or real.name in _LEFT_BEHIND:
            return
        if real.is_dir():
            for entry in path.iterdir():
                add(entry, ancestors | {real})
        elif real.is_file() and path.name not in _LEFT_BEHIND:
            size += real.stat().st_size
            if size > _MOST_HOME_BYTES:
                raise ConfigError(f"{path}: the home is over 64 MB, too much to send; keep its data elsewhere")
            files[str(path.relative_to(home))] = (real.read_bytes(), real.stat().st_mode & 0o777)

    for name in _DEFINITIONS:
        add(home / name, frozenset())
    if config := files.get("config.toml"):
        files["config.toml"] = (native.without_keys(config[0].decode("utf-8-sig")).encode(), 0o600)
    return files
