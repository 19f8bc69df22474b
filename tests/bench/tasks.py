#!/usr/bin/env python3
"""Count what an agent program needs to finish five small tasks, with any model that speaks Chat Completions.

    steps     model requests
    calls     tool calls
    results   bytes of the tool results
    sent      bytes of all requests, each with the prompt, the tools and the history so far

Each task runs in a new project, with an empty home. The agent's commands run unconfined, with every call approved.
A server that wants a key gets the one in BENCH_API_KEY, which the program never sees.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from race import CONTENDERS
from small_tasks import TASKS, Task

from harness import Json
from harness.request import text_of
from harness.world import put


class Meter(ThreadingHTTPServer):
    """Passes each request on to the model, and keeps it."""

    def __init__(self, url: str, model: str) -> None:
        super().__init__(("127.0.0.1", 0), Forward)
        self.url, self.model = url, model
        self.requests: list[bytes] = []

    def figures(self) -> Json:
        """A subagent's calls and results count too."""
        results = []
        for raw in self.requests:
            messages = json.loads(raw)["messages"]
            spoke = max((at for at, it in enumerate(messages) if it["role"] == "assistant"), default=0)
            results += [text_of(it["content"]) for it in messages[spoke:] if it["role"] == "tool"]
        counts = {"steps": len(self.requests), "calls": len(results)}
        return counts | {"results": len("".join(results).encode()), "sent": sum(map(len, self.requests))}


class Forward(BaseHTTPRequestHandler):
    server: Meter

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append(raw)
        headers = {"content-type": "application/json", "authorization": f"Bearer {os.environ.get('BENCH_API_KEY')}"}
        body = json.dumps(json.loads(raw) | {"model": self.server.model}).encode()
        try:
            reply = urllib.request.urlopen(urllib.request.Request(f"{self.server.url}/chat/completions", body, headers))
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            self.send_response(reply.status)
            self.send_header("content-type", reply.headers["content-type"])
            self.end_headers()
            shutil.copyfileobj(reply, self.wfile)

    def log_message(self, *_: object) -> None:
        pass


def attempt(name: str, program: Path, task: Task, url: str, model: str) -> Json:
    """Run one program on one task."""
    with tempfile.TemporaryDirectory() as folder, Meter(url, model) as meter:
        threading.Thread(target=meter.serve_forever, daemon=True).start()
        home, project = Path(folder, "home"), Path(folder, "project")
        put(home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
        for path, text in task.files().items():
            put(project / path, text)
        args, env = CONTENDERS[name].launch(home, f"http://127.0.0.1:{meter.server_port}/v1", "open")
        env = {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"} | env
        subprocess.run("git init -q && git add . && git commit -qm Start", shell=True, cwd=project, env=env, check=True)
        argv = [str(program), *args, task.prompt]
        ran = subprocess.run(argv, cwd=project, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
        meter.shutdown()
        return {"passed": ran.returncode == 0 and task.check(project, ran.stdout)} | meter.figures()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", metavar="NAME=PATH", help="rhagent=… or pi=…")
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"default: {', '.join(TASKS)}")
    parser.add_argument("--url", required=True, help="the model's server, such as http://127.0.0.1:8080/v1")
    parser.add_argument("--model", default="default", help="its name on that server")
    options = parser.parse_args()

    name, _, path = options.program.partition("=")
    if name not in ("rhagent", "pi") or not Path(path).is_file():
        parser.error("give rhagent=PATH or pi=PATH, where PATH is the program; install-peers installs pi")
    if unknown := set(options.tasks) - set(TASKS):
        parser.error(f"no such task: {', '.join(unknown)}")
    for task in options.tasks or TASKS:
        figures = attempt(name, Path(path).absolute(), TASKS[task], options.url.rstrip("/"), options.model)
        print(json.dumps({"program": name, "task": task} | figures), flush=True)


if __name__ == "__main__":
    main()
