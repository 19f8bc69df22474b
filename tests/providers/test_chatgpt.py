"""Sign in with ChatGPT, against a service that enforces what OpenAI documents for open-source clients."""

import base64
import hashlib
import json
import re
import sys
import time
from functools import cache
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness import ECHO, Reply, failure, read, shell
from mcp_peers import BROWSER
from provider_support import enforce, error

PLAN = "chatgpt.tokens.use.direct"
SCOPES = {"openid", "profile", "email", "offline_access", "resource.invoke", PLAN}
UUID = r"urn:uuid:[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"


@cache
def private_key(name):
    return rsa.generate_private_key(65537, 2048)


def encode(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def as_json(value, status=200):
    return Reply(json.dumps(value), status, {"content-type": "application/json"})


class Service:
    """The sign-in pages and the Responses API. `broken` lists each rule that a request broke."""

    def __init__(self, world):
        self.issuer, self.resource = world.model.url.removesuffix("/v1"), world.model.url
        self.claims, self.signer, self.scopes, self.lifetime = {}, "own", SCOPES, 3600
        self.pages, self.broken, self.issued, self.valid, self.refresh_token = [], [], 0, None, None
        provider = {"base_url": world.model.url, "sign_in": {"issuer": self.issuer}, "max_output_tokens": 900}
        world.configure(model=None, providers={"openai": provider})
        world.env["BROWSER"] = f"{sys.executable} {BROWSER}"
        enforce(world, self.reply)

    def require(self, **rules):
        self.broken += [name for name, holds in rules.items() if not holds]

    def reply(self, request):
        address = urlsplit(request.path)
        if address.path == "/v1/responses":
            return self.respond(request)
        fields = dict(parse_qsl(address.query or request.raw.decode()))
        return getattr(self, address.path.split("/")[-1].replace("-", "_"))(fields)

    def openid_configuration(self, _):
        return as_json({"jwks_uri": f"{self.issuer}/jwks", "revocation_endpoint": f"{self.issuer}/revoke"})

    def jwks(self, _):
        modulus = private_key("own").public_key().public_numbers().n.to_bytes(256, "big")
        return as_json({"keys": [{"kty": "RSA", "n": encode(modulus), "e": "AQAB"}]})

    def authorize(self, page):
        self.pages.append(page)
        is_new = page["client_id"] == "dynamic_agent_client"
        self.require(
            name_only_at_first=page.get("agent_name_hint") == ("rhagent" if is_new else None),
            one_host_id=re.fullmatch(UUID, page["ext_agent_host_id"])
            and page["ext_agent_host_id"] == self.pages[0]["ext_agent_host_id"],
            callback=re.fullmatch(r"http://127\.0\.0\.1:\d+/auth/callback", page["redirect_uri"]),
            scopes=set(page["scope"].split()) == SCOPES,
            resource=page["resource"] == self.resource,
            flow=(page["response_type"], page["code_challenge_method"]) == ("code", "S256"),
            fresh=all(page[key] != old[key] for old in self.pages[:-1] for key in ("state", "nonce")),
        )
        answer = {"code": "c", "state": page["state"]} | ({"client_id": "oaiapp_1"} if is_new else {})
        return Reply("", 302, {"location": f"{page['redirect_uri']}?{urlencode(answer)}"})

    def token(self, form):
        page = self.pages[-1]
        self.require(client=form["client_id"] == "oaiapp_1", resource=form["resource"] == self.resource)
        if form["grant_type"] == "authorization_code":
            challenge = encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            self.require(pkce=challenge == page["code_challenge"], same=form["redirect_uri"] == page["redirect_uri"])
        elif form["refresh_token"] != self.refresh_token:
            return as_json({"error": {"code": "refresh_token_reused"}}, 401)
        self.require(keeps_the_grant="scope" not in form)
        self.issued += 1
        self.valid, self.refresh_token = f"access-token-{self.issued}", f"refresh-token-{self.issued}"
        claims = {"iss": self.issuer, "aud": ["oaiapp_1"], "exp": int(time.time()) + 60, "nonce": page["nonce"]}
        claims |= {"sub": "u1", "email": "user@example.invalid"} | self.claims
        text = ".".join(encode(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
        signature = private_key(self.signer).sign(text.encode(), padding.PKCS1v15(), hashes.SHA256())
        tokens = {"access_token": self.valid, "refresh_token": self.refresh_token, "expires_in": self.lifetime}
        return as_json(tokens | {"id_token": f"{text}.{encode(signature)}", "scope": " ".join(self.scopes)})

    def revoke(self, form):
        self.require(
            form=form == {"token": self.refresh_token, "token_type_hint": "refresh_token", "client_id": "oaiapp_1"}
        )
        self.valid = self.refresh_token = None
        return Reply()

    def respond(self, request):
        if request.headers["authorization"] != f"Bearer {self.valid}":
            return failure(401)
        body = request.body
        self.require(
            stateless=(body["store"], body["stream"]) == (False, True),
            unsupported=not {"max_output_tokens", "temperature", "previous_response_id"} & set(body),
            grouped=all(tool["type"] == "namespace" for tool in body.get("tools", [])),
            calls=all(it.get("namespace") == body["tools"][0]["name"] for it in body["input"] if "arguments" in it),
        )


@pytest.fixture
def service(world):
    service = Service(world)
    yield service
    assert service.broken == []


def sign_in(world):
    return world.cli("login", "openai", "--chatgpt")


def test_the_plan_pays_after_a_sign_in_even_beside_a_key(world, service):
    assert "using your ChatGPT plan" in sign_in(world).stdout
    world.env["OPENAI_API_KEY"] = "sk-would-be-billed"
    world.write("a.txt", "teal")
    assert "teal" in world.run(read("a.txt"), ECHO).text
    stored = world.user / ".local/state/rhagent/mcp-logins.json"
    assert stored.stat().st_mode & 0o077 == 0
    assert "-token-" not in world.run(shell(f"cat {stored}"), flags="--yes").stdout


@pytest.mark.xdist_group("request-types")
def test_a_request_on_the_plan_fits_openais_types(world, service):
    from test_request_types import assert_all_fit

    sign_in(world)
    world.run(read("a.txt"))
    assert_all_fit([request for request in world.model.requests if request.api])


def test_a_refused_token_is_renewed_and_a_spent_one_asks_for_a_sign_in(world, service):
    sign_in(world)
    for issued in (2, 3):
        service.valid = None
        assert world.run().status == "ok" and service.issued == issued
    service.valid = service.refresh_token = None
    assert "rhagent login openai --chatgpt" in world.run().final["error"]


def test_signing_out_revokes_the_token_and_keeps_the_client(world, service):
    sign_in(world)
    assert world.cli("login", "openai", "--sign-out").code == 0 and service.refresh_token is None
    assert "no provider has a key" in world.cli("run", "hi").stderr
    assert sign_in(world).code == 0 and service.pages[1]["client_id"] == "oaiapp_1"


@pytest.mark.parametrize("flaw", [{"iss": "other"}, {"aud": "other"}, {"exp": 1}, {"nonce": "old"}, {"sub": ""}, None])
def test_an_id_token_with_a_flaw_signs_nobody_in(world, service, flaw):
    service.claims, service.signer = flaw or {}, "own" if flaw else "other"
    assert "ID token is not valid" in sign_in(world).stderr
    assert "no provider has a key" in world.cli("run", "hi").stderr


def test_without_consent_to_use_the_plan_nothing_is_sent_and_the_next_sign_in_asks_again(world, service):
    service.scopes = SCOPES - {PLAN}
    assert "was not allowed" in sign_in(world).stderr and world.cli("run", "hi").code == 2
    service.scopes = SCOPES
    assert sign_in(world).code == 0 and [page.get("prompt") for page in service.pages] == [None, "consent"]


def test_another_account_needs_a_name_of_its_own(world, service):
    sign_in(world)
    service.claims = {"sub": "u2"}
    assert "sign_in.account" in sign_in(world).stderr
    world.configure(providers={"openai": {"sign_in": {"account": "work"}}})
    assert sign_in(world).code == 0 and service.pages[-1]["client_id"] == "dynamic_agent_client"


def test_the_token_goes_to_no_other_address(world, service):
    sign_in(world)
    world.configure(model="openai", providers={"openai": {"base_url": world.model.url + "/gateway"}})
    assert "has no key" in world.cli("run", "hi").stderr


def test_the_plans_limit_is_final_and_links_to_its_page(world, service):
    sign_in(world)
    world.model.queue(error(429, message="Limit reached.", code="subscription_sharing_usage_limit_exceeded"))
    result = world.run()
    assert "chatgpt.com/settings/usage" in result.final["error"] and not result.of("retry")


def test_a_provider_with_no_sign_in_says_so(world):
    assert "has no sign-in" in world.cli("login", "anthropic", "--chatgpt").stderr
