"""Runs the binary as this user or, for root, as an ordinary one."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from harness.steps import Json, plan
from harness.world import Result, World

NOBODY = 65534
USERS = ["this user", "an ordinary user"]
SYSTEMS = [*USERS, "an ordinary user with no namespaces"]
# Makes user namespaces fail from here on, as they do in most containers.
NO_NAMESPACES = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'


class User:
    """A world that belongs to one user."""

    def __init__(self, root: Path, ordinary: bool, lacks_namespaces: bool = False) -> None:
        self.world = World(root)
        self.lacks_namespaces = lacks_namespaces
        self.ordinary = ordinary
        self.binary: Path | str = self.world.binary
        if ordinary:
            self.world.env["PATH"] = "/usr/local/bin:/usr/bin:/bin"  # root's own programs may be out of reach
            self.binary = self.world.copy_program()

    def execute(self, *argv: Path | str, **env: str) -> Result:
        """Run a program in the project, once all that the test has written is this user's."""
        ids: dict[str, Any] = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if self.ordinary else {}
        if self.ordinary:
            strangers = ["find", str(self.world.root), "!", "-uid", str(NOBODY)]
            subprocess.run([*strangers, "-exec", "chown", "-h", f"{NOBODY}:{NOBODY}", "{}", "+"], check=True)
        how: dict[str, Any] = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 300}
        if self.lacks_namespaces and has_namespaces():
            # The one namespace that is allowed is used up to become an ordinary user again.
            again = ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]
            argv = ("unshare", "--map-root-user", "sh", "-c", NO_NAMESPACES.replace("0", "1"), "sh", *again, *argv)
        done = subprocess.run(argv, cwd=self.world.project, env=self.world.env | env, **how, **ids)
        assert "panicked at" not in done.stderr, done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    def sandboxed(self, *steps: Json, **env: str) -> Result:
        """Follow `steps` in the mode `sandbox`, with nobody to approve anything."""
        return self.execute(self.binary, "run", "--json", "--mode", "sandbox", plan(*steps), **env)


def each_user(name: str) -> Iterator[User]:
    """The body of a fixture whose parameters are `USERS` or `SYSTEMS`."""
    if name != USERS[0] and os.geteuid() != 0:
        pytest.skip("this user is an ordinary one")
    with tempfile.TemporaryDirectory() as root:  # pytest's own folder is closed to other users
        user = User(Path(root), name != USERS[0], name not in USERS)
        yield user
        user.world.close()


@cache
def has_namespaces() -> bool:
    """Whether this machine lets a user make them."""
    trial = ["unshare", "--map-root-user", "--mount", "--net", "true"]
    return sys.platform == "linux" and subprocess.run(trial, capture_output=True).returncode == 0


def without_namespaces() -> list[str]:
    """What to put before a command so that it can make none."""
    return ["unshare", "--map-root-user", "sh", "-c", NO_NAMESPACES, "sh"]


def state_of(folder: Path) -> dict[str, object]:
    """All that a command could change at and below `folder`."""

    def facts(path: Path) -> object:
        stat = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        attributes = os.listxattr(path, follow_symlinks=False)
        return stat.st_mode, stat.st_uid, stat.st_mtime_ns, stat.st_ctime_ns, content, attributes

    return {str(path): facts(path) for path in [folder, *folder.rglob("*")]}
