"""The values that go into an engine and come out of it. The dicts are the JSON that the command prints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar

if TYPE_CHECKING:
    from rhagent._workspace import Workspace

T = TypeVar("T")
Status = Literal["ok", "failed", "limit", "blocked", "interrupted"]


class Options(TypedDict, total=False):
    """The keyword arguments of a run, besides `schema`."""

    agent: str | None
    model: str | None
    effort: str | None
    tools: str | Sequence[str] | None
    max_steps: int | None
    max_tokens: int | None
    max_cost: float | None
    timeout_seconds: float | None
    images: Sequence[Mapping[str, str]] | None
    workspace: Workspace | None


class Usage(TypedDict):
    """Tokens spent, subagents included. The cached ones are part of the input."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int


@dataclass(frozen=True)
class Result(Generic[T]):
    """The end of a run. `data` is the answer in the form of the run's `schema`, and None without one."""

    status: Status
    text: str
    data: T
    usage: Usage
    steps: int
    conversation: str | None
    error: str | None
    model: str | None = None
    cost: float | None = None
    """In dollars, or None if a price is unknown."""
    unsent: list[str] = field(default_factory=list)
    """Steering messages that the run ended without sending."""


class _EveryEvent(TypedDict):
    type: Literal[
        "start",
        "text",
        "reasoning",
        "tool_call",
        "approval",
        "tool_result",
        "retry",
        "notice",
        "result",
        "step",
        "tool_output",
        "steer",
        "wake",
        "approval_request",
        "question",
    ]
    agent: str
    run: str
    time: str


class Event(_EveryEvent, total=False):
    """One line of `rhagent run --json`. Its `type` decides which of these keys it has."""

    parent: str
    call: str
    model: str
    task: str
    text: str
    id: str
    tool: str
    args: dict[str, Any]
    outcome: str
    is_error: bool
    diff: str
    attempt: int
    wait_ms: int
    reason: str
    level: str
    status: Status
    data: Any
    usage: Usage
    conversation: str | None
    error: str | None
    steps: int
    cost: float | None
    ms: int
    unsent: list[str]
    request: str
    path: str | None
    blocked: bool
    title: str
    description: str | None
    fields: list[dict[str, Any]]


class Row(TypedDict):
    """One line of the results of `rhagent batch`."""

    id: Any
    status: Status
    text: str
    data: Any
    usage: Usage
    cost: float | None
    error: str | None
    version: int
    fingerprint: str


class ApprovalRequest(TypedDict):
    """A call that waits for a yes or no. `blocked` says that the command ran read-only and was refused something."""

    id: str
    agent: str
    tool: str
    args: dict[str, Any]
    path: str | None
    diff: str | None
    blocked: bool
