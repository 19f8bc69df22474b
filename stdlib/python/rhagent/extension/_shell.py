"""Gives `shell`: starts a command, and returns a result that is also a handle on the process.

Its options and result keys are Vis's. The command is not confined and passes no gate of its own.
"""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any

from rhagent.extension._host import Refused

if TYPE_CHECKING:
    from rhagent.extension._process import Process

_SETTLE_SECONDS = 0.2
_NEVER_KNOWN = ("cpu_ms", "cpu_percent", "rss_bytes", "attach", "keys", "note")
_processes: dict[str, Process] = {}
_starting = threading.Lock()


class Shell(dict[str, Any]):
    """A command at one moment: `out`, `exit`, `status` and more. Each method gives a newer one."""

    def wait(self, seconds: float = 120) -> Shell:
        """Wait for the command to end, for at most `seconds`."""
        return shell({"op": "wait", "id": self["id"], "seconds": seconds})

    def logs(self, offset: int | None = None, limit: int | None = None) -> Shell:
        """Read up to `limit` bytes of output from byte `offset`. A negative offset reads that many last lines."""
        return shell({"op": "logs", "id": self["id"], "offset": offset, "limit": limit})

    def type(self, text: str, is_enter: bool = True) -> Shell:
        """Write to the command's input."""
        return shell({"op": "send", "id": self["id"], "text": text, "is_enter": is_enter})

    def stop(self) -> Shell:
        """End the command and its descendants."""
        return shell({"op": "stop", "id": self["id"]})


def shell(opts: dict[str, Any]) -> Shell:
    """Start `opts["command"]`, an argument list or a line for `/bin/sh`. Call `.wait()` on the result for its end.

    The other options are `cwd`, `env` (the whole environment), `timeout_secs`, and an `id` to find it by.
    """
    if not isinstance(opts, dict):
        raise TypeError('`shell` takes a dict of options, such as shell({"command": ["git", "status"]})')
    op = opts.get("op") or "run"
    if op in ("run", "background"):
        return _start(op, opts)
    if op not in ("logs", "wait", "send", "stop"):
        raise Refused(f"unknown shell op {op!r}; use run, background, logs, wait, send or stop")
    name = str(opts.get("id"))
    if (process := _processes.get(name)) is None:
        raise Refused(f"no command was started with the id {name!r}")
    if op == "wait":
        process.ended.wait(float(opts.get("seconds", 120)))
    elif op == "send":
        process.send(str(opts.get("text", "")) + ("\n" if opts.get("is_enter", True) else ""))
    elif op == "stop":
        process.stop("stopped")
    return _result(op, name, opts.get("offset"), opts.get("limit"))


def end_all() -> None:
    """End every command that this process started, and delete their logs."""
    for process in list(_processes.values()):
        process.discard()


def _start(op: str, opts: dict[str, Any]) -> Shell:
    import atexit

    from rhagent.extension._process import Process

    if not opts.get("command"):
        raise Refused("`shell` needs a `command`: an argument list, or a line for /bin/sh")
    name = str(opts.get("id") or f"sh-{os.urandom(6).hex()}")
    with _starting:
        earlier = _processes.get(name)
        if earlier and not earlier.ended.is_set():
            return Shell(_result(op, name), already_running=True)
        if earlier:
            earlier.discard()
        elif not _processes:
            atexit.register(end_all)
        process = Process(opts["command"], opts.get("cwd"), opts.get("env"), opts.get("timeout_secs"))
        _processes[name] = process
    process.ended.wait(_SETTLE_SECONDS)
    return _result(op, name)


def _result(stage: str, name: str, offset: int | None = None, limit: int | None = None) -> Shell:
    process = _processes[name]
    facts = process.facts()  # before the output, so that an ended command's output is whole
    output = process.read(int(offset or 0), None if limit is None else int(limit))
    return Shell(dict.fromkeys(_NEVER_KNOWN), stage=stage, id=name, already_running=False, **facts, **output)
