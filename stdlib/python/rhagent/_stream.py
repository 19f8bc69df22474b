"""One run, as a stream of events or as a result. The sync and async forms differ only in how they wait."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import AsyncGenerator, Generator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from rhagent._binding import from_json
from rhagent._bridge import encode, native
from rhagent._contract import describe_type
from rhagent._errors import ConfigError, of_fault
from rhagent._hints import is_model
from rhagent._inbox import AsyncInbox, Inbox
from rhagent._records import Event, Result
from rhagent._results import error_text
from rhagent._workspace import Workspace

if TYPE_CHECKING:
    from rhagent._conversation import Conversation
    from rhagent._engine import Engine

T = TypeVar("T")


def json_schema(schema: Any) -> object:
    """Give the JSON Schema of a dataclass or another type. A JSON Schema, or None, stays as it is."""
    if schema is None or isinstance(schema, Mapping):
        return schema
    if isinstance(schema, type) and is_model(schema):
        return schema.model_json_schema()  # type: ignore[attr-defined]
    found = json.loads(native.json_schema(encode(describe_type(schema))))
    if not found or isinstance(schema, str):
        raise ConfigError(f"schema is a dataclass or a JSON Schema as a dict, not {schema!r:.80}")
    return found


class Stream(Generic[T]):
    """A run's events, for one `for` or `async for`. The run starts with the loop, and leaving the loop cancels it."""

    def __init__(
        self,
        engine: Engine,
        within: Conversation | None,
        prompt: str,
        schema: Any,
        options: Mapping[str, object],
        with_events: bool = True,
        summarises: bool = False,
    ) -> None:
        if not isinstance(prompt, str):
            raise TypeError(f"the prompt is a str, not {type(prompt).__name__}")
        self._engine, self._within, self._schema = engine, within, schema
        options = dict(options)
        self._workspace: Any = options.pop("workspace", None)
        if self._workspace is not None and not isinstance(self._workspace, Workspace):
            raise TypeError("workspace is what `Engine.workspace` gives")
        self._request: bytes | None = encode(
            [None if summarises else prompt, {**options, "schema": json_schema(schema)}, with_events]
        )
        self._ending: dict[str, Any] | None = None

    def __iter__(self) -> Generator[Event, None, None]:
        with Inbox(self._engine._bridge) as inbox:
            inbox.approve = self._within._approve if self._within else None
            inbox.start(self._begin)
            while inbox.jobs:
                if event := self._read(*inbox.take()):
                    yield event

    async def __aiter__(self) -> AsyncGenerator[Event, None]:
        async with AsyncInbox(self._engine._bridge) as inbox:
            inbox.approve = self._within._approve if self._within else None
            inbox.start(self._begin)
            while inbox.jobs:
                if event := self._read(*await inbox.take()):
                    yield event

    @property
    def result(self) -> Result[T]:
        """After the last event, what `run` would have returned or raised."""
        if self._ending is None:
            raise RuntimeError("the run has not ended; read its events first")
        names = [field.name for field in dataclasses.fields(Result) if field.name in self._ending]
        result: Result[Any] = Result(**{name: self._ending[name] for name in names})
        if result.status == "ok":
            if self._schema is None or isinstance(self._schema, Mapping):
                return result
            try:
                return dataclasses.replace(result, data=from_json(self._schema, result.data))
            except (TypeError, ValueError) as misfit:
                message = f"the answer does not fit the schema's type: {error_text(misfit)}"
        else:
            message = result.error or _UNEXPLAINED.get(result.status, f"the run ended as `{result.status}`")
        error = of_fault({"kind": result.status, "message": message})
        error.result = result
        raise error

    def _wait(self) -> Result[T]:
        for _ in self:
            pass
        return self.result

    async def _wait_async(self) -> Result[T]:
        async for _ in self:
            pass
        return self.result

    def _begin(self, job: int) -> None:
        request, self._request = self._request, None
        if request is None:
            raise RuntimeError("a stream can be read only once")
        within = self._within._handle if self._within else None
        workspace = self._workspace._handle if self._workspace else None
        self._engine._bridge.native.run(job, request, within, workspace)

    def _read(self, kind: str, body: Any) -> Event | None:
        if kind == "done" or (body["type"] == "result" and "parent" not in body):
            self._ending = body
        return body if kind == "event" else None


_UNEXPLAINED = {"blocked": "a call needed approval; give the engine an `approve` callback"}
