"""An MCP server behind OAuth, as strict as hosted ones are: a refresh token that is used twice ends the login."""

from __future__ import annotations

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from harness import Json


class Guarded(ThreadingHTTPServer):
    """Its tool `whoami` gives the request's token back, and `admin` needs a scope of that name."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.access: set[str] = set()
        self.refresh = ""
        self.authorizations: list[Json] = []
        self.grants: list[Json] = []
        self.bearers: list[str] = []
        self.metadata: Json = {}
        self.quirks: Json = {}
        self.lifetime, self.token_status, self.token_delay, self.agrees = 3600, 200, 0.0, True
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def issue(self, form: Json) -> tuple[int, Json]:
        """Answer the token endpoint."""
        self.grants.append(form)
        if self.token_status != 200:
            return self.token_status, {}
        if form.get("client_secret") != self.quirks.get("secret"):
            return 401, {"error": "invalid_client"}
        if form["grant_type"] == "authorization_code":
            digest = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            assert digest.decode().rstrip("=") == self.authorizations[-1]["code_challenge"]
        elif form["grant_type"] == "refresh_token" and form["refresh_token"] != self.refresh:
            self.access, self.refresh = set(), ""
            return 400, {"error": "invalid_grant"}
        token, self.refresh = f"access-{secrets.token_hex(8)}", f"refresh-{secrets.token_hex(8)}"
        self.access.add(token)
        time.sleep(self.token_delay)
        return 200, {
            "access_token": token,
            "refresh_token": self.refresh,
            "token_type": "Bearer",
            "expires_in": self.lifetime,
        } | self.quirks.get("token", {})


class Handler(BaseHTTPRequestHandler):
    """One request."""

    server: Guarded

    def log_message(self, *_: object) -> None:
        """Stay quiet."""

    def reply(self, status: int, body: object = None, **headers: str) -> None:
        """Send JSON."""
        payload = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content_type": "application/json", "content_length": str(len(payload)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(payload)

    def do_GET(self) -> None:
        """Discovery, and the login page."""
        server, address = self.server, urlsplit(self.path)
        if "oauth-protected-resource" in address.path:
            self.reply(
                200,
                {
                    "resource": server.url + server.quirks.get("slash", ""),
                    "authorization_servers": [server.origin],
                    "scopes_supported": ["read"],
                },
            )
        elif "oauth-authorization-server" in address.path:
            paths = {"authorization": "authorize", "token": "token", "registration": "register"}
            endpoints = {f"{name}_endpoint": f"{server.origin}/{path}" for name, path in paths.items()}
            self.reply(200, {"issuer": server.origin, **endpoints, **server.metadata})
        elif address.path == "/authorize":
            server.authorizations.append(query := dict(parse_qsl(address.query)))
            answer = (
                {"code": "a-code", **server.quirks.get("redirect", {})} if server.agrees else {"error": "access_denied"}
            )
            self.reply(302, location=f"{query['redirect_uri']}?{urlencode(answer | {'state': query['state']})}")
        else:
            self.reply(405)

    def do_POST(self) -> None:
        """Registration, tokens and MCP."""
        server, body = self.server, self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/register":
            return self.reply(
                201,
                {
                    "client_id": "registered",
                    "client_secret": server.quirks.get("secret"),
                    "redirect_uris": json.loads(body)["redirect_uris"],
                },
            )
        if self.path == "/token":
            return self.reply(*server.issue(dict(parse_qsl(body))))
        server.bearers.append(token := self.headers.get("authorization", "").removeprefix("Bearer "))
        if token not in server.access:
            metadata = f"{server.origin}/.well-known/oauth-protected-resource"
            return self.reply(401, www_authenticate=f'Bearer resource_metadata="{metadata}"')
        message = json.loads(body)
        if message.get("params", {}).get("name") == "admin" and "admin" not in server.authorizations[-1]["scope"]:
            return self.reply(403, www_authenticate='Bearer error="insufficient_scope", scope="admin"')
        result = {
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "g", "version": "1"},
            },
            "tools/list": {
                "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("whoami", "admin")]
            },
            "tools/call": {"content": [{"type": "text", "text": f"you are {token}"}]},
        }.get(message["method"])
        return self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": result}) if result else self.reply(202)
