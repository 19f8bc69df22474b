"""One command started by `shell`, with its output in a temporary file.

The command stays in this process's group and session, so whatever ends the worker's group ends it too.
"""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_MAX_READ = 8_000_000
_GRACE_SECONDS = 2


class Process:
    """A running or ended command."""

    def __init__(self, command: Any, cwd: Any, env: Mapping[str, str] | None, timeout: float | None) -> None:
        self.command = command
        self.cwd = os.path.abspath(os.path.expanduser(cwd or "."))
        self.timeout = timeout
        self.ended = threading.Event()
        self.ending = "exited"
        self.started_at = time.time()
        self.finished_at: float | None = None
        self.owner = os.getpid()
        deadline = threading.Timer(float(timeout), self.stop, ["timed_out"]) if timeout else None
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        log, self.log_path = tempfile.mkstemp(prefix="rhagent-shell-", suffix=".log")
        try:
            self.child = subprocess.Popen(argv, cwd=self.cwd, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log)
        except BaseException:
            os.unlink(self.log_path)
            raise
        finally:
            os.close(log)
        threading.Thread(target=self._watch, args=[deadline], daemon=True).start()

    def send(self, text: str) -> None:
        """Write to the command's input. A command that has ended takes nothing."""
        if self.child.stdin:
            with suppress(BrokenPipeError, ValueError):
                self.child.stdin.write(text.encode())
                self.child.stdin.flush()

    def stop(self, ending: str, grace: float = _GRACE_SECONDS) -> None:
        """Ask the command and its descendants to end, and kill those that are left after `grace` seconds."""
        if self.ended.is_set():
            return
        self.ending = ending
        family = _freeze([self.child.pid])
        _signal(family, signal.SIGTERM)
        _signal(family, signal.SIGCONT)
        self.ended.wait(grace)
        _signal(_freeze(family), signal.SIGKILL)
        self.ended.wait(_GRACE_SECONDS)

    def discard(self) -> None:
        """End the command at once and delete its log. A forked copy of this process leaves both alone."""
        if self.owner == os.getpid():
            self.stop("stopped", grace=0.05)
            with suppress(FileNotFoundError):
                os.unlink(self.log_path)

    def facts(self) -> dict[str, Any]:
        """Give the part of a result that describes the process."""
        now, finished_at = time.time(), self.finished_at
        return {
            "command": self.command,
            "cwd": self.cwd,
            "pid": self.child.pid,
            "status": self.ending if finished_at else "running",
            "exit": self.child.returncode if finished_at else None,
            "is_eof": finished_at is not None,
            "timed_out": self.ending == "timed_out",
            "timeout_secs": self.timeout,
            "started_at": int(self.started_at * 1000),
            "finished_at": int(finished_at * 1000) if finished_at else None,
            "duration_ms": int(((finished_at or now) - self.started_at) * 1000),
            "uptime_ms": int((now - self.started_at) * 1000),
            "log_path": self.log_path,
        }

    def read(self, offset: int, limit: int | None) -> dict[str, Any]:
        """Give the part of a result that holds output: bytes from `offset`, or the last `-offset` lines."""
        with open(self.log_path, "rb") as log:
            size = os.fstat(log.fileno()).st_size
            start = log.seek(max(0, size - _MAX_READ) if offset < 0 else min(offset, size))
            data = log.read(min(size - start, _MAX_READ if limit is None or offset < 0 else max(limit, 0)))
        end = start + len(data)
        if offset < 0:
            data = b"\n".join(data.splitlines()[offset:])
        omitted = size - len(data) if offset < 0 else size - end
        out = data.decode(errors="replace")
        return {"out": out, "offset": max(offset, 0), "next_offset": end, "out_omitted_chars": omitted}

    def _watch(self, deadline: threading.Timer | None) -> None:
        if deadline:
            deadline.daemon = True
            deadline.start()
        self.child.wait()
        self.finished_at = time.time()
        self.ended.set()
        if deadline:
            deadline.cancel()
        if self.child.stdin:
            with suppress(OSError):
                self.child.stdin.close()


def _freeze(roots: list[int]) -> list[int]:
    """Suspend `roots` and their descendants, and list them. Each stops before its children are sought."""
    family: list[int] = []
    found = [pid for pid in roots if _is_ours(pid)]
    while found:
        _signal(found, signal.SIGSTOP)
        family += found
        found = [child for child, parent in _parents().items() if parent in family and child not in family]
    return family


def _is_ours(pid: int) -> bool:
    # A command is in our session unless it has begun one of its own.
    try:
        return os.getsid(pid) in (os.getsid(0), pid)
    except OSError:
        return False


def _parents() -> dict[int, int]:
    parents = {}
    if os.path.exists("/proc/self/stat"):
        for entry in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError), open(f"/proc/{entry}/stat", "rb") as stat:
                parents[int(entry)] = int(stat.read().rpartition(b")")[2].split()[1])
        return parents
    with suppress(OSError):
        listing = subprocess.run(["/bin/ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True, check=False)
        parents = {int(pid): int(parent) for pid, parent in map(bytes.split, listing.stdout.splitlines())}
    return parents


def _signal(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
