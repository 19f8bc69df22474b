"""The stream on which an HTTP server speaks first. The official SDK drops what it has to say while none is open."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Slow(BaseHTTPRequestHandler):
    """Takes `server.delay` to open the stream, and has a tool that says whether it is open."""

    def do_GET(self):
        if not self.server.ended.wait(self.server.delay):
            self.server.is_open = True
            self.start(200, "text/event-stream")
            self.server.ended.wait()

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "id" not in message:
            return self.start(202, "text/plain")
        about = {"name": "slow", "version": "1"}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
            "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "open" if self.server.is_open else "closed"}]},
        }.get(message["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        self.start(200, "application/json")
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}).encode())

    def start(self, status, kind):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("mcp-session-id", "one")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(("delay", "found"), [(0.3, "open"), (None, "closed")])
def test_a_call_waits_for_the_stream_but_not_for_ever(world, delay, found):
    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server:
        server.delay, server.is_open, server.ended = delay, False, threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        world.configure(mcp_servers={"slow": {"url": f"http://127.0.0.1:{server.server_port}/mcp"}})
        result = world.cli("tools", "call", "slow__look", "{}")
        server.ended.set()
        server.shutdown()
    assert result.stdout.strip() == found
