"""A web server on loopback, for scripts that make HTTP requests."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Answer = tuple[int, dict[str, str], Iterable[bytes]]


@dataclass(frozen=True)
class Visit:
    """One request. Header names are in lower case."""

    method: str
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        """The parsed body."""
        return json.loads(self.body)


class Site(ThreadingHTTPServer):
    """Answers each path as `serve` has set, and lists its `visits`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages: dict[str, Callable[[Visit], Answer]] = {}
        self.visits: list[Visit] = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def serve(self, path: str, body: object = "", status: int = 200, **headers: str) -> str:
        """Answer with a text, or with any other value as JSON. Gives the page's URL."""
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.pages[path] = lambda _: (status, headers, [content])
        return self.url + path


class Handler(BaseHTTPRequestHandler):
    """Serves one request of a `Site`."""

    server: Site

    def answer(self) -> None:
        """Note the visit, and send its page."""
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        visit = Visit(self.command, self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.visits.append(visit)
        status, headers, chunks = self.server.pages.get(self.path.partition("?")[0], lambda _: (404, {}, []))(visit)
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_: object) -> None:
        """Say nothing."""
