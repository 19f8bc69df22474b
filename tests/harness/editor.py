"""A stand-in for an editor. It checks each message of `rhagent acp` against the protocol's official schema."""

from __future__ import annotations

import json
import queue
import subprocess
import threading
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

import jsonschema

from harness.steps import Json, plan
from harness.world import CACHE, PATIENCE_SECONDS, World

SCHEMA = CACHE / "npm/node_modules/@agentclientprotocol/sdk/schema/schema.json"
Handler = Callable[[Json], Json | None]


@cache
def validator(method: str, is_answer: bool) -> Any:
    """The checker of a method's parameters, or of its result."""
    definitions = json.loads(SCHEMA.read_text())["$defs"]
    [name] = [
        k for k, it in definitions.items() if it.get("x-method") == method and k.endswith("Response") == is_answer
    ]
    return jsonschema.Draft202012Validator({"$defs": definitions, "$ref": f"#/$defs/{name}"})


def choose(option: str) -> Handler:
    """Answers a request for permission with the option that has this id."""
    return lambda _: {"outcome": {"outcome": "selected", "optionId": option}}


class Editor:
    """`rhagent acp FLAGS`, initialized. `handlers` answer its requests, and one that gives None leaves it waiting."""

    def __init__(self, world: World, *flags: str, **capabilities: object) -> None:
        world.ask_by_default()
        self.world, self.session = world, ""
        self.running = world.spawn("acp", *flags, stdin=subprocess.PIPE)
        self.handlers: dict[str, Handler] = {}
        self.heard: list[Json] = []
        self._ids, self._methods = count(1), dict[int, str]()
        self._lines: queue.Queue[bytes] = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.greeting = self.result("initialize", protocolVersion=1, clientCapabilities=capabilities)

    def _read(self) -> None:
        for line in [] if self.running.process.stdout is None else self.running.process.stdout:
            self._lines.put(line)
        self._lines.put(b"")

    def write(self, line: bytes) -> None:
        """Send one line as it is."""
        assert self.running.process.stdin
        self.running.process.stdin.write(line + b"\n")
        self.running.process.stdin.flush()

    def notify(self, method: str, **params: object) -> None:
        """Send a notification."""
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def send(self, method: str, **params: object) -> int:
        """Send a request, and give its id."""
        self._methods[number := next(self._ids)] = method
        self.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode())
        return number

    def until(self, condition: Callable[[], Any]) -> Any:
        """Take messages until `condition` gives something."""
        while not (found := condition()):
            line = self._lines.get(timeout=PATIENCE_SECONDS)
            print(line[:1000].decode(errors="replace").rstrip())
            assert line, "rhagent has ended"
            self.heard.append(message := json.loads(line))
            if "result" in message:
                validator(self._methods[message["id"]], True).validate(message["result"])
            elif "method" in message:
                validator(message["method"], False).validate(message["params"])
                if "id" in message:
                    self._serve(message)
        return found

    def _serve(self, request: Json) -> None:
        try:
            answer: Json = {"result": self.handlers[request["method"]](request["params"])}
        except (KeyError, OSError) as error:
            answer = {"error": {"code": -32603, "message": str(error)}}
        if answer != {"result": None}:
            self.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode())

    def answer(self, number: int | None) -> Json:
        """Wait for the answer to a request."""
        return dict(self.until(lambda: [it for it in self.heard if "method" not in it and it["id"] == number])[-1])

    def result(self, method: str, **params: object) -> Json:
        """Make a request that must succeed."""
        answer = self.answer(self.send(method, **params))
        assert "result" in answer, answer
        return dict(answer["result"])

    def open(self, method: str = "session/new", **params: object) -> Json:
        """Open a session in the project, and make it the one that prompts go to."""
        result = self.result(method, **({"cwd": str(self.world.project), "mcpServers": []} | params))
        self.session = result.get("sessionId") or str(params["sessionId"])
        return result

    def start(self, text: str, *blocks: Json) -> int:
        """Send a prompt, in a new session if there is none."""
        if not self.session:
            self.open()
        return self.send("session/prompt", sessionId=self.session, prompt=[{"type": "text", "text": text}, *blocks])

    def prompt(self, text: str, *blocks: Json) -> str:
        """The stop reason of a prompt, or its error's message."""
        answer = self.answer(self.start(text, *blocks))
        return str(answer["result"]["stopReason"] if "result" in answer else answer["error"]["message"])

    def turn(self, *steps: Json) -> str:
        """Like `prompt`, with a model that follows `steps`."""
        return self.prompt(plan(*steps))

    def asked(self, method: str = "session/request_permission") -> list[Json]:
        """The parameters of each request or notification of one method."""
        return [it["params"] for it in self.heard if it.get("method") == method]

    def updates(self, kind: str) -> list[Json]:
        """The current session's updates of one kind."""
        own = [it["update"] for it in self.asked("session/update") if it["sessionId"] == self.session]
        return [update for update in own if update["sessionUpdate"] == kind]

    def text(self, kind: str = "agent_message_chunk") -> str:
        """The words of the chunks of one kind."""
        return "".join(it["content"].get("text", "") for it in self.updates(kind))

    @property
    def calls(self) -> list[Json]:
        """Each tool call, as it stands after its updates."""
        calls = {it["toolCallId"]: it for it in self.updates("tool_call")}
        for update in self.updates("tool_call_update"):
            calls[update["toolCallId"]] = calls[update["toolCallId"]] | update
        return list(calls.values())

    def leave(self) -> int:
        """Close stdin, as an editor that quits does, and give the exit code."""
        assert self.running.process.stdin
        self.running.process.stdin.close()
        code = self.running.process.wait(PATIENCE_SECONDS)
        self._reader.join()
        return code
