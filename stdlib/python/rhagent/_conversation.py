"""A conversation: the handle by which a program sends, steers and answers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, overload

from rhagent._bridge import Approver, encode, native
from rhagent._records import Options, Result, Usage
from rhagent._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from rhagent._engine import Engine

T = TypeVar("T")
JsonSchema = Mapping[str, Any] | None


class Conversation:
    """Runs that share a history, one turn at a time, with a mode, a model and an approver of their own.

    It comes from `Engine.conversation` or `Engine.resume`. Any thread or task may steer, answer or interrupt it.
    """

    def __init__(self, engine: Engine, handle: native.Conversation, approve: Approver | None = None) -> None:
        self._engine, self._handle, self._approve = engine, handle, approve

    @property
    def mode(self) -> str:
        """The approval mode. A change holds from the next call on."""
        return str(self._fact("mode"))

    @mode.setter
    def mode(self, name: str) -> None:
        self._handle.set_mode(name)

    @property
    def model(self) -> str | None:
        """The model that it has chosen, if any. A change holds from the next turn on."""
        return cast("str | None", self._fact("model"))

    @model.setter
    def model(self, name: str | None) -> None:
        self._handle.set_model(name)

    @property
    def usage(self) -> Usage:
        """The tokens of all its requests so far."""
        return cast("Usage", self._fact("usage"))

    @property
    def cost(self) -> float | None:
        """Their cost in dollars, each at the price it had then, or None if any price is unknown."""
        return cast("float | None", self._fact("cost"))

    @property
    def id(self) -> str | None:
        """The id to resume it by, if it is saved."""
        return self._handle.id()

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The history, each entry with a `role` and a `text`. It cannot be read during a turn."""
        return list(json.loads(self._handle.messages()))

    @overload
    def send(self, prompt: str, *, schema: type[T], **options: Unpack[Options]) -> Result[T]: ...
    @overload
    def send(self, prompt: str, *, schema: JsonSchema = None, **options: Unpack[Options]) -> Result[Any]: ...
    def send(self, prompt: str, *, schema: object = None, **options: Unpack[Options]) -> Result[Any]:
        """Take the next turn, as `Engine.run` would. Unless an agent is named, the last turn's takes it."""
        return Stream(self._engine, self, prompt, schema, options, with_events=False)._wait()

    @overload
    async def send_async(self, prompt: str, *, schema: type[T], **options: Unpack[Options]) -> Result[T]: ...
    @overload
    async def send_async(
        self, prompt: str, *, schema: JsonSchema = None, **options: Unpack[Options]
    ) -> Result[Any]: ...
    async def send_async(self, prompt: str, *, schema: object = None, **options: Unpack[Options]) -> Result[Any]:
        """Do what `send` does, on the running loop. Cancelling the task stops the run."""
        return await Stream(self._engine, self, prompt, schema, options, with_events=False)._wait_async()

    @overload
    def stream(self, prompt: str, *, schema: type[T], **options: Unpack[Options]) -> Stream[T]: ...
    @overload
    def stream(self, prompt: str, *, schema: JsonSchema = None, **options: Unpack[Options]) -> Stream[Any]: ...
    def stream(self, prompt: str, *, schema: object = None, **options: Unpack[Options]) -> Stream[Any]:
        """Give the events of the next turn, to `for` or `async for`."""
        return Stream(self._engine, self, prompt, schema, options)

    def steer(self, message: str) -> bool:
        """Add a message to the running turn's next request. With no turn to take it, this is False: send it instead."""
        return self._handle.steer(message)

    def answer(self, request: str, answer: bool | str | Mapping[str, Any] | None) -> bool:
        """Answer an `approval_request` or `question` event, by its `request`. It is False if that no longer waits.

        True approves a call, and False or a reason declines it.
        Values by field answer a question, and None dismisses it.
        """
        return self._handle.answer(request, encode(answer))

    def interrupt(self) -> None:
        """Stop the running turn and any that wait."""
        self._handle.interrupt()

    def compact(self) -> Result[Any]:
        """Summarise the older turns now."""
        return Stream(self._engine, self, "", None, {}, with_events=False, summarises=True)._wait()

    async def compact_async(self) -> Result[Any]:
        """Do what `compact` does, on the running loop."""
        return await Stream(self._engine, self, "", None, {}, with_events=False, summarises=True)._wait_async()

    def undo(self) -> dict[str, Any]:
        """Take back the last turn and the file tools' edits in it. Give its `prompt`, and the `files` restored."""
        return dict(json.loads(self._handle.undo()))

    @property
    def prompts(self) -> list[str]:
        """What the user said in each turn, oldest first."""
        return self._handle.prompts()

    def rewind(self, turns: int = 1, what: Literal["files", "conversation", "both"] = "both") -> dict[str, Any]:
        """Take back the last turns, whether tools or commands changed the files. What others saved since stays.

        Give the earliest turn's `prompt`, the `files` restored, the `clashes` left alone, and the files `left_out`.
        """
        return dict(json.loads(self._handle.rewind(max(turns, 0), what)))

    def redo(self) -> dict[str, Any]:
        """Take back the last rewind, if no turn has been sent since."""
        return dict(json.loads(self._handle.redo()))

    def diff(self, turns: int | None = None) -> str:
        """Give what the last turns changed, or all of them, as a unified diff."""
        return self._handle.diff(turns)

    def fork(self) -> Conversation:
        """Make a copy that goes its own way from here."""
        return Conversation(self._engine, self._handle.fork(), self._approve)

    def _fact(self, name: str) -> object:
        return json.loads(self._handle.facts())[name]
