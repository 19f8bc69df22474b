"""Run agents from Python with `rhagent.Engine`, or write tools with `rhagent.toolkit` and `rhagent.extension`.

The engine is imported at its first use, so that tools load quickly and need no native module.
"""

TYPE_CHECKING = False  # importing `typing` for this would slow every import of the package

__all__ = [
    "ApprovalRequest",
    "Batch",
    "BlockedError",
    "ConfigError",
    "Conversation",
    "Engine",
    "Error",
    "Event",
    "LimitError",
    "Options",
    "Result",
    "Row",
    "RunError",
    "ScriptError",
    "Stream",
    "Usage",
    "Workspace",
]

if TYPE_CHECKING:
    from rhagent._batch import Batch
    from rhagent._conversation import Conversation
    from rhagent._engine import Engine
    from rhagent._errors import BlockedError, ConfigError, Error, LimitError, RunError, ScriptError
    from rhagent._records import ApprovalRequest, Event, Options, Result, Row, Usage
    from rhagent._stream import Stream
    from rhagent._workspace import Workspace
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module in ("_errors", "_records", "_engine") if name in __all__ else ():
            if found := getattr(import_module(f"rhagent.{module}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'rhagent' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
