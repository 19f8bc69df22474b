"""The engine: the public face of the Python package."""

from __future__ import annotations

import os
import weakref
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from rhagent._batch import Batch
from rhagent._bridge import Approver, Bridge, native
from rhagent._conversation import Conversation, JsonSchema
from rhagent._errors import ConfigError
from rhagent._inbox import AsyncInbox, Inbox
from rhagent._records import Options, Result
from rhagent._stream import Stream
from rhagent._tool import Tool
from rhagent._workspace import Workspace
from rhagent.toolkit import make_cli_tool

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
Folder = str | os.PathLike[str] | None


class Engine:
    """Runs agents, batches and scripts. Any number of threads and tasks may share one.

    Args:
        model: The default model, as `PROVIDER:ID` or an alias.
        tools: Tools from `make_cli_tool`, which run in this process. A bare function needs approval for each call.
        agents: More agents by name, each with the fields of an agent's file and its `prompt`.
        scripts: Rhai text by name, such as `policy`, as if it were in the home's `scripts/`.
        extensions: The files of Rhai extensions to load, beside those of the home.
        approve: Answers the calls that need approval: True allows, and False or a reason declines. It may be async.
        mode: The approval mode, over the configured one.
        config: Settings in the form of `config.toml`, over any that are read.
        cwd: The folder to work in.
        home: A home whose config, keys, agents, skills, tools and scripts are read. Without it, none is.
        project: Whether to read the project's own files, as far as `rhagent trust` has approved them.
        state_dir: Where saved conversations and approvals are kept, in place of the user's state folder.
        on_print: Takes each line that a script prints. It must not wait for this engine.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        tools: Iterable[Callable[..., Any]] = (),
        agents: Mapping[str, Mapping[str, Any]] | None = None,
        scripts: Mapping[str, str] | None = None,
        extensions: Iterable[str | os.PathLike[str]] = (),
        approve: Approver | None = None,
        mode: str | None = None,
        config: str | None = None,
        cwd: Folder = None,
        home: Folder = None,
        project: bool = False,
        state_dir: Folder = None,
        on_print: Callable[[str], object] | None = None,
    ) -> None:
        if approve is not None and not callable(approve):
            raise TypeError('approve is a function; to allow every call, pass mode="accept-all"')
        by_name: dict[str, Tool] = {}
        for tool in (given if isinstance(given, Tool) else make_cli_tool(given) for given in tools):
            if by_name.setdefault(tool.name, tool) is not tool:
                raise ConfigError(f"two tools are called `{tool.name}`")
        folders = {"cwd": cwd, "home": home, "state_dir": state_dir}
        settings = {
            "model": model,
            "mode": mode,
            "config": config,
            **{name: os.path.expanduser(folder) for name, folder in folders.items() if folder is not None},
            "project": project,
            "tools": [tool._contract_for_engine for tool in by_name.values()],
            "agents": agents or {},
            "scripts": scripts or {},
            "extensions": [os.path.expanduser(file) for file in extensions],
            "approves": approve is not None,
            "prints": on_print is not None,
        }
        self._bridge = Bridge(settings, by_name, approve, on_print)
        weakref.finalize(self, self._bridge.close)

    @overload
    def run(self, prompt: str, *, schema: type[T], **options: Unpack[Options]) -> Result[T]: ...
    @overload
    def run(self, prompt: str, *, schema: JsonSchema = None, **options: Unpack[Options]) -> Result[Any]: ...
    def run(self, prompt: str, *, schema: object = None, **options: Unpack[Options]) -> Result[Any]:
        """Run an agent to its end. A status other than `ok` raises a `RunError`, and Ctrl-C stops the run."""
        return Stream(self, None, prompt, schema, options, with_events=False)._wait()

    @overload
    async def run_async(self, prompt: str, *, schema: type[T], **options: Unpack[Options]) -> Result[T]: ...
    @overload
    async def run_async(self, prompt: str, *, schema: JsonSchema = None, **options: Unpack[Options]) -> Result[Any]: ...
    async def run_async(self, prompt: str, *, schema: object = None, **options: Unpack[Options]) -> Result[Any]:
        """Do what `run` does, on the running loop. Cancelling the task stops the run."""
        return await Stream(self, None, prompt, schema, options, with_events=False)._wait_async()

    @overload
    def stream(self, prompt: str, *, schema: type[T], **options: Unpack[Options]) -> Stream[T]: ...
    @overload
    def stream(self, prompt: str, *, schema: JsonSchema = None, **options: Unpack[Options]) -> Stream[Any]: ...
    def stream(self, prompt: str, *, schema: object = None, **options: Unpack[Options]) -> Stream[Any]:
        """Give the events of a run, to `for` or `async for`. The last is its result."""
        return Stream(self, None, prompt, schema, options)

    def batch(
        self,
        rows: Iterable[object] | AsyncIterable[object],
        *,
        prompt: str | None = None,
        script: str | None = None,
        jobs: int = 8,
        schema: object = None,
        **options: Unpack[Options],
    ) -> Batch:
        """Give one result for each row, to `for` or `async for`, running `jobs` rows at once.

        `prompt` is a template with `$field` placeholders, and `script` is Rhai text, both as for `rhagent batch`.
        A row that fails has that status. A fault that no row could escape, such as a refused key, raises `RunError`.
        """
        return Batch(self, rows, prompt, script, jobs, schema, options)

    def conversation(
        self,
        *,
        save: bool = False,
        mode: str | None = None,
        model: str | None = None,
        approve: Approver | None = None,
        interactive: bool = False,
    ) -> Conversation:
        """Begin a conversation. A saved one is written to the state folder as it goes.

        `mode`, `model` and `approve` take the place of the engine's. With `interactive`, approvals and questions come
        as events of `stream` instead, and each waits for `Conversation.answer`.
        """
        return self._set_up(self._bridge.native.conversation(save), mode, model, approve, interactive)

    def resume(
        self,
        id: str | None = None,
        *,
        mode: str | None = None,
        model: str | None = None,
        approve: Approver | None = None,
        interactive: bool = False,
    ) -> Conversation:
        """Open a saved conversation, by default the project's latest. The rest is as for `conversation`."""
        return self._set_up(self._bridge.native.resume(id), mode, model, approve, interactive)

    def _set_up(
        self,
        handle: native.Conversation,
        mode: str | None,
        model: str | None,
        approve: Approver | None,
        interactive: bool,
    ) -> Conversation:
        if approve is not None and (interactive or not callable(approve)):
            raise TypeError("approve is a function, and an interactive conversation has none")
        if approve is not None or interactive:
            self._bridge.native.set_approver(handle, interactive)
        if mode is not None:
            handle.set_mode(mode)
        handle.set_model(model)
        return Conversation(self, handle, approve)

    def workspace(self) -> Workspace:
        """Make a private copy of the project as it is now."""
        return Workspace(self._bridge)

    def eval(self, code: str) -> Any:
        """Evaluate Rhai with the whole scripting API, and give its last value."""
        with Inbox(self._bridge) as inbox:
            inbox.start(lambda job: self._bridge.native.eval(job, code))
            return inbox.take()[1]

    async def eval_async(self, code: str) -> Any:
        """Do what `eval` does, on the running loop."""
        async with AsyncInbox(self._bridge) as inbox:
            inbox.start(lambda job: self._bridge.native.eval(job, code))
            return (await inbox.take())[1]

    def problems(self) -> list[str]:
        """Say what was wrong in the definitions, and so was left out or read with a doubt."""
        with Inbox(self._bridge) as inbox:
            inbox.start(self._bridge.native.problems)
            return list(inbox.take()[1])

    def close(self) -> None:
        """Stop every run and end every child. This also happens when the engine is collected, and at exit."""
        self._bridge.close()

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
