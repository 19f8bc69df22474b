"""A model server on loopback that follows the plan in the prompt, unless a test has queued a reply of its own.

Like a real provider, it refuses a history in which calls and results do not pair up.
"""

from __future__ import annotations

import asyncio
import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Literal

from harness.request import Request
from harness.steps import Json, calls_of
from harness.wire import Event, Turn, events_of

Ending = Literal["finish", "close", "cut", "stall"]


@dataclass(frozen=True)
class Reply:
    """A raw HTTP reply. With no `status`, not a byte is sent.

    After the body the server can `finish` the reply and keep the connection, finish it and `close` the connection
    unannounced, `cut` the connection with the reply unfinished, or `stall` until the client leaves.
    """

    body: str = ""
    status: int | None = 200
    headers: dict[str, str] = field(default_factory=dict)
    then: Ending = "finish"

    def encode(self) -> bytes:
        """The bytes to send."""
        if self.status is None:
            return b""
        headers = {"content-type": "text/event-stream", "transfer-encoding": "chunked"} | self.headers
        head = f"HTTP/1.1 {self.status} Scripted\r\n" + "".join(f"{k}: {v}\r\n" for k, v in headers.items()) + "\r\n"
        body = self.body.encode()
        chunk = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
        return head.encode() + chunk + (b"0\r\n\r\n" if self.then in ("finish", "close") else b"")


HANG_UP = Reply(status=None, then="cut")
"""Close the connection instead of answering."""
SILENCE = Reply(status=None, then="stall")
"""Never answer."""


def stream(*events: Event, then: Ending = "finish") -> Reply:
    """A reply of server-sent events. A string is sent as it is, as `[DONE]` must be."""
    body = ""
    for event in events:
        if isinstance(event, dict) and "type" in event:
            body += f"event: {event['type']}\n"
        body += f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
    return Reply(body, then=then)


def failure(status: int, message: str = "scripted failure", headers: dict[str, str] | None = None) -> Reply:
    """An HTTP error, with the message where all four protocols put it."""
    body = json.dumps({"error": {"message": message}})
    return Reply(body, status, {"content-type": "application/json"} | (headers or {}))


class ScriptedModel:
    """The server, on a thread of its own. `requests` lists the model requests that it has had.

    `pages` holds the JSON that it serves at other paths, and `visits` lists the other paths that were asked for.
    """

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.pages: dict[str, Json] = {}
        self.visits: list[str] = []
        self._queued: deque[Reply | None] = deque()
        self._tags = count(1)
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=4096))
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def queue(self, *replies: Reply | None) -> None:
        """Answer the next requests with `replies`. For a None, and after the last, the plan is followed."""
        self._queued.extend(replies)

    def close(self) -> None:
        """Stop serving and drop every connection."""
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def reply(self, request: Request) -> Reply:
        """Decide what `request` gets."""
        if request.api is None:
            self.visits.append(path := request.path.partition("?")[0])
            if path in self.pages:
                return Reply(json.dumps(self.pages[path]), headers={"content-type": "application/json"})
            return failure(404, f"no such route: {request.path}")
        self.requests.append(request)
        if flaw := request.flaw():
            return failure(400, flaw)
        if self._queued and (queued := self._queued.popleft()):
            return queued
        step, number = request.step or ({}, 0)
        await asyncio.sleep(step.get("delay", 0))
        calls = calls_of(step, number, request.tools) if request.tools else []
        text = newest_results(request) if "echo" in step else step.get("say", "" if calls else "done")
        return stream(*events_of(request.api, Turn(text, calls, step.get("think", ""), str(next(self._tags)))))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                request = await read_request(reader)
                reply = await self.reply(request)
                payload = reply.encode()
                request.answered = time.monotonic()
                writer.write(payload)
                await writer.drain()
                if reply.then == "stall":
                    await reader.read()
                if reply.then != "finish":
                    return
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass  # the client has left, or the server is stopping
        finally:
            writer.close()

    async def _stop(self) -> None:
        self._server.close()
        connections = asyncio.all_tasks() - {asyncio.current_task()}
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


def newest_results(request: Request) -> str:
    """The tool results since the model last spoke."""
    since = takewhile(lambda entry: entry.kind not in ("model", "call"), reversed(request.history))
    return "\n".join(reversed([entry.text for entry in since if entry.kind == "result"])) or "(empty)"


async def read_request(reader: asyncio.StreamReader) -> Request:
    """The next HTTP request on a connection."""
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    if headers.get("transfer-encoding") == "chunked":
        while size := int(await reader.readuntil(b"\r\n"), 16):
            body += (await reader.readexactly(size + 2))[:-2]
        await reader.readline()
    return Request(first.split()[1], headers, body, time.monotonic())
