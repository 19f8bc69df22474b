"""One task over many rows. A row is read only when there is room to run it, so the input may be endless."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from rhagent._bridge import encode
from rhagent._errors import ConfigError, LimitError
from rhagent._inbox import AsyncInbox, Inbox, Recipient
from rhagent._records import Row
from rhagent._stream import json_schema

if TYPE_CHECKING:
    from rhagent._engine import Engine


class Batch:
    """Result rows in the order they finish, for one `for` or `async for`. Leaving the loop cancels the running rows."""

    def __init__(
        self,
        engine: Engine,
        rows: Iterable[object] | AsyncIterable[object],
        prompt: str | None,
        script: str | None,
        jobs: int,
        schema: object,
        options: Mapping[str, object],
    ) -> None:
        check_task(prompt, script, jobs)
        if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable | AsyncIterable):
            raise TypeError(f"rows is an iterable of dicts or strings, not {type(rows).__name__}")
        self._engine, self._rows, self._jobs = engine, rows, jobs
        self._work = engine._bridge.native.work(encode([prompt, script, {**options, "schema": json_schema(schema)}]))
        self._started = 0
        self._was_read = self._is_out_of_tokens = False

    def __iter__(self) -> Generator[Row, None, None]:
        self._open()
        with Inbox(self._engine._bridge) as inbox:
            for row in cast(Iterable[object], self._rows):
                self._start(inbox, row)
                if len(inbox.jobs) >= self._jobs:
                    yield from self._finished(inbox.take()[1])
                if self._is_out_of_tokens:
                    break
            while inbox.jobs:
                yield from self._finished(inbox.take()[1])
        self._close()

    async def __aiter__(self) -> AsyncGenerator[Row, None]:
        self._open()
        async with AsyncInbox(self._engine._bridge) as inbox:
            async for row in _each(self._rows):
                self._start(inbox, row)
                if len(inbox.jobs) >= self._jobs:
                    for result in self._finished((await inbox.take())[1]):
                        yield result
                if self._is_out_of_tokens:
                    break
            while inbox.jobs:
                for result in self._finished((await inbox.take())[1]):
                    yield result
        self._close()

    def _open(self) -> None:
        if self._was_read:
            raise RuntimeError("a batch can be read only once")
        self._was_read = True

    def _start(self, inbox: Recipient, row: object) -> None:
        self._started += 1
        fields = encode({"line": row} if isinstance(row, str) else row)
        inbox.start(lambda job: inbox.bridge.native.perform(job, self._work, self._started, fields))

    def _finished(self, result: Any) -> list[Row]:
        """A row that the batch's token limit cut off has no result."""
        self._is_out_of_tokens |= result is None
        return [] if result is None else [result]

    def _close(self) -> None:
        if self._is_out_of_tokens:
            raise LimitError("the batch stopped, since it has spent `max_tokens`")


def check_task(prompt: str | None, script: str | None, jobs: int) -> None:
    """Raise a ConfigError for a batch that makes no sense."""
    if prompt is not None and script is not None:
        raise ConfigError("give a batch a prompt or a script, not both")
    if type(jobs) is not int or jobs < 1:
        raise ConfigError(f"jobs is a whole number above 0, not {jobs!r}")


async def _each(rows: Iterable[object] | AsyncIterable[object]) -> AsyncGenerator[object, None]:
    if isinstance(rows, AsyncIterable):
        async for row in rows:
            yield row
    else:
        for row in rows:
            yield row
