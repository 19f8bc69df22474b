"""A small MCP server with a flag for each fault, which writes what it hears to a journal."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--journal", type=Path, required=True)
parser.add_argument("--tools", type=json.loads, default=[], help="more entries for the list, as JSON")
parser.add_argument("--paging", choices=["sound", "stuck", "endless"])
parser.add_argument("--noisy", action="store_true", help="log to stdout, and flood stderr")
parser.add_argument("--stubborn", action="store_true", help="ignore the end of input and SIGTERM")
parser.add_argument("--launcher", action="store_true", help="run the server as a child")
parser.add_argument("--wait-for", type=Path, help="answer nothing until this file exists")
parser.add_argument("--crash", help="say this on stderr and exit")
parser.add_argument("--token", help="over HTTP, refuse any other Authorization and quote it")
parser.add_argument("--instructions")
parser.add_argument("--events", action="store_true", help="over HTTP, answer with server-sent events")
options = parser.parse_args()

NAMES = ["count", "environment", "reply", "hang", "die", "grow", "huge"]
tools: list[Any] = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES] + options.tools
tools[2]["inputSchema"]["properties"] = {"result": {"type": "object"}}
counted = 0


def note(entry: Json) -> None:
    """Add a line to the journal."""
    with options.journal.open("a") as journal:
        journal.write(json.dumps(entry) + "\n")


def send(message: Json) -> None:
    """Write one message to stdout."""
    if options.noisy:
        print("INFO about to answer", json.dumps({"level": "info"}), sep="\n")
        sys.stderr.write("\x1b[31mflood\n" * 100_000)
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(words: str) -> Json:
    """A result of plain text."""
    return {"content": [{"type": "text", "text": words}]}


def page(cursor: str | None) -> Json:
    """One page of the tool list."""
    at = int(cursor or 0)
    if options.paging == "sound":
        return {"tools": tools[at : at + 2]} | ({"nextCursor": str(at + 2)} if at + 2 < len(tools) else {})
    if options.paging:
        return {"tools": tools, "nextCursor": "1" if options.paging == "stuck" else str(at + 1)}
    return {"tools": tools}


def run(name: str, args: Json) -> Json | None:
    """The result of a call, if it is to get one."""
    global counted
    match name:
        case "count":
            counted += 1
            return text(f"count {counted}")
        case "environment":
            return text(json.dumps({"cwd": os.getcwd(), "env": dict(os.environ)}))
        case "reply":
            return dict(args["result"])
        case "hang":
            return None
        case "die":
            print("out of cheese", file=sys.stderr, flush=True)
            os._exit(3)
        case "grow":
            tools.append({"name": "sprout", "inputSchema": {"type": "object"}})
            send({"method": "notifications/tools/list_changed"})
        case "cut":
            return text("cut \ud83d")
        case "huge":
            return text("x" * (17 << 20))
    return text(f"ran {name} with {json.dumps(args)}")


def answer(message: Json) -> Json | None:
    """The response to a message, if it has one."""
    note(message)
    params = message.get("params") or {}
    result: Json | None = None
    match message.get("method"):
        case "initialize":
            about = {"name": "quirky", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "serverInfo": about, "capabilities": {"tools": {}}}
            result |= {"instructions": options.instructions} if options.instructions else {}
        case "tools/list":
            result = page(params.get("cursor"))
        case "tools/call":
            for step in range(params.get("arguments", {}).get("progress", 0)):
                progress = {"progressToken": params["_meta"]["progressToken"], "progress": step}
                send({"method": "notifications/progress", "params": progress})
                time.sleep(0.02)
            result = run(params["name"], params.get("arguments", {}))
    return None if result is None else {"jsonrpc": "2.0", "id": message["id"], "result": result}


class Handler(BaseHTTPRequestHandler):
    """Streamable HTTP at its plainest: JSON answers, and no session."""

    def do_POST(self) -> None:
        """Answer one message."""
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        given = self.headers["authorization"]
        if options.token and given != options.token:
            status, body = 400, f"{given} is not valid for {self.path}"
        else:
            response = answer(message)
            status, body = (200, json.dumps(response)) if response else (202, "")
        kind = "application/json" if status == 200 else "text/plain"
        if options.events and status == 200:
            kind, body = "text/event-stream", f"data: {body}\n\n"
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


def main() -> None:
    """Serve until the input ends."""
    note({"method": "started", "pid": os.getpid()})
    if options.launcher:
        sys.exit(subprocess.call([sys.executable, *(word for word in sys.argv if word != "--launcher")]))
    if options.crash:
        sys.exit(options.crash)
    if options.stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while options.wait_for and not options.wait_for.exists():
        time.sleep(0.02)
    if "PORT" in os.environ:
        ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
    for line in sys.stdin:
        if response := answer(json.loads(line)):
            send(response)
    if options.stubborn:
        time.sleep(300)


main()
