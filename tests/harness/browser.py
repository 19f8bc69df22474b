"""A page in headless Chromium, driven over the DevTools pipe."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from itertools import count
from pathlib import Path

from harness.needs import cannot_run
from harness.steps import Json
from harness.world import wait_until

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --disable-sync"
    " --disable-background-networking --disable-component-update"
)


class Browser:
    """Opens `file`, with a throw-away profile."""

    def __init__(self, file: Path, profile: Path) -> None:
        program = next(filter(None, map(shutil.which, NAMES)), None) or cannot_run("it needs Chromium on PATH")
        flags = [*FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        # Chromium reads commands from descriptor 3, and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", program, *flags],
            env={"PATH": os.environ["PATH"], "HOME": str(profile)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._ids = count(1)
        self._session: Json = {}
        target = self._ask("Target.createTarget", url=file.as_uri())
        self._session = self._ask("Target.attachToTarget", flatten=True, **target)
        wait_until(lambda: self.evaluate("location.protocol + document.readyState") == "file:complete")

    def __enter__(self) -> Browser:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.communicate()

    def evaluate(self, expression: str) -> object:
        """The value of some JavaScript."""
        return self._ask("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def text(self) -> str:
        """What a reader sees."""
        return str(self.evaluate("document.body.innerText"))

    def _ask(self, method: str, **params: object) -> Json:
        commands, answers, number = self._process.stdin, self._process.stdout, next(self._ids)
        assert commands and answers
        commands.write(json.dumps({"id": number, "method": method, "params": params, **self._session}).encode() + b"\0")
        commands.flush()
        while True:
            text = b""
            while (byte := answers.read(1)) != b"\0":
                assert byte, "the browser has ended"
                text += byte
            if (message := json.loads(text)).get("id") == number:
                return dict(message["result"])
