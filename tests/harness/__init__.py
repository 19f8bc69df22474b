"""What the black-box tests stand on: a throw-away world, and a model that follows a plan. See tests/README.md."""

from harness.model import HANG_UP, SILENCE, Reply, ScriptedModel, failure, stream
from harness.request import Request
from harness.steps import ECHO, Json, call, plan, read, say, shell, together
from harness.wire import APIS, Turn, events_of
from harness.world import CACHE, REPOSITORY, Result, ToolResult, World, free_port, is_running, wait_until

__all__ = [
    "APIS",
    "CACHE",
    "ECHO",
    "HANG_UP",
    "REPOSITORY",
    "SILENCE",
    "Json",
    "Reply",
    "Request",
    "Result",
    "ScriptedModel",
    "ToolResult",
    "Turn",
    "World",
    "call",
    "events_of",
    "failure",
    "free_port",
    "is_running",
    "plan",
    "read",
    "say",
    "shell",
    "stream",
    "together",
    "wait_until",
]
