"""`rhagent mcp login`, and what becomes of its tokens."""

import base64
import http.client
import json
import socket
import subprocess
import time
from urllib.parse import urlsplit

import pytest

from harness import REPOSITORY, call, free_port, read, shell, together, wait_until
from mcp_peers import BROWSER
from mcp_peers.guarded import Guarded

WHOAMI = ("tools", "call", "vault__whoami")
ADVICE = "Run `rhagent mcp login vault`"


@pytest.fixture
def vault(world):
    with Guarded() as server:
        world.env["BROWSER"] = BROWSER
        world.configure(mcp_servers={"vault": {"url": server.url}})
        yield server
        server.shutdown()


@pytest.fixture
def logged_in(world, vault):
    assert world.cli("mcp", "login", "vault").stdout == "Logged in to `vault`, which has 2 tools.\n"
    return vault


def stored(world):
    return world.user / ".local/state/rhagent/mcp-logins.json"


def refreshes(vault):
    return [grant for grant in vault.grants if grant["grant_type"] == "refresh_token"]


def begin_without_browser(world):
    """A login that waits, and the address to which its page sends the browser."""
    running = world.spawn("mcp", "login", "vault", "--no-browser", stdin=subprocess.PIPE)
    page = urlsplit(next(line for line in running.process.stderr if b"http" in line).decode().strip())
    connection = http.client.HTTPConnection(page.netloc)
    connection.request("GET", f"{page.path}?{page.query}")
    return running, connection.getresponse().headers["location"]


def test_a_headless_run_says_which_command_to_run_and_opens_nothing(world, vault):
    result = world.run()
    assert result.status == "ok" and ADVICE in result.of("notice")[0]["text"] and not vault.authorizations


def test_a_login_lasts_until_the_logout(world, logged_in):
    assert world.cli(*WHOAMI).code == 0 and logged_in.grants[0]["resource"] == logged_in.url
    assert world.cli("mcp", "logout", "vault").stdout == "Logged out of `vault`.\n"
    assert ADVICE in world.cli(*WHOAMI).stdout and "access-" not in stored(world).read_text()


@pytest.mark.parametrize("pasted", ["{}", "  '{}'\r", "nonsense\nhttp://localhost/?code=old&state=old\n\n{}"])
def test_the_redirect_can_be_pasted(world, vault, pasted):
    running, redirect = begin_without_browser(world)
    assert running.finish(pasted.format(redirect.removeprefix("http://")) + "\n").code == 0
    assert world.cli(*WHOAMI).code == 0


def test_idle_connections_and_other_requests_do_not_end_a_login(world, vault):
    running, redirect = begin_without_browser(world)
    address = urlsplit(redirect)
    with socket.create_connection((address.hostname, address.port)):
        for path, status in [
            ("/favicon.ico", 404),
            ("/callback?code=a&state=forged", 404),
            (f"/callback?{address.query}", 200),
        ]:
            connection = http.client.HTTPConnection(address.netloc)
            connection.request("GET", path)
            assert connection.getresponse().status == status
        assert running.finish().code == 0


def test_a_refused_or_killed_login_keeps_the_old_one(world, logged_in):
    logged_in.agrees = False
    assert "access_denied" in world.cli("mcp", "login", "vault").stderr
    begin_without_browser(world)[0].process.kill()
    assert world.cli(*WHOAMI).code == 0


def test_tokens_are_hidden_as_keys_are(world, logged_in):
    file = stored(world)
    world.write("leak.txt", logged_in.refresh)
    result = world.run(call("vault__whoami"), read(str(file)), shell(f"cat {file}"), read("leak.txt"), flags="--yes")
    assert result.tool_results[0].text == "you are [key hidden]" and "may hold keys" in result.tool_results[1].text
    tokens, others = (
        [*logged_in.access, logged_in.refresh],
        [it for it in world.user.rglob("*") if it.is_file() and it != file],
    )
    seen = result.stdout + "".join(it.read_text(errors="replace") for it in others)
    assert not [it for it in tokens if it in seen + world.model.requests[-1].raw.decode()]
    assert file.stat().st_mode & 0o077 == 0


def test_a_token_goes_only_to_the_server_that_it_was_issued_for(world, logged_in):
    with Guarded() as other:
        for url in (other.url, logged_in.url + "/elsewhere"):
            logged_in.bearers.clear()
            world.configure(mcp_servers={"vault": {"url": url}})
            assert ADVICE in world.cli("mcp", "list").stdout and set(other.bearers + logged_in.bearers) == {""}
        other.shutdown()


def test_a_token_that_is_due_is_renewed_before_it_is_refused(world, vault):
    vault.lifetime = 1
    world.cli("mcp", "login", "vault")
    vault.lifetime, before = 3600, len(refreshes(vault))
    time.sleep(1.1)
    assert world.cli(*WHOAMI).code == 0 and len(refreshes(vault)) == before + 1
    assert refreshes(vault)[-1]["resource"] == vault.url


def test_many_processes_and_calls_that_are_refused_at_once_share_one_renewal(world, logged_in):
    logged_in.access, logged_in.token_delay = set(), 0.5
    runs = [world.start(together(*[call("vault__whoami")] * 3), flags="--yes") for _ in range(4)]
    assert [it.is_error for run in runs for it in run.finish().tool_results] == [False] * 12
    assert len(refreshes(logged_in)) == 1


def test_an_interrupt_during_a_renewal_does_not_lose_the_login(world, logged_in):
    logged_in.access, logged_in.token_delay = set(), 1
    running = world.spawn(*WHOAMI)
    wait_until(lambda: refreshes(logged_in))
    running.interrupt()
    assert world.cli(*WHOAMI).code == 0 and len(refreshes(logged_in)) == 1


def test_an_outage_keeps_the_login_and_a_revocation_asks_for_another(world, logged_in):
    logged_in.access, logged_in.token_status = set(), 503
    assert "HTTP 503" in (error := world.cli(*WHOAMI).stdout) and ADVICE not in error
    logged_in.token_status = 200
    assert world.cli(*WHOAMI).code == 0
    logged_in.access, logged_in.refresh = set(), "revoked"
    assert ADVICE in world.cli(*WHOAMI).stdout


def test_a_full_disk_does_not_spend_the_refresh_token(world, logged_in):
    logged_in.access = set()
    limited = subprocess.run(
        ["bash", "-c", 'ulimit -f 0; exec "$@"', "-", world.binary, *WHOAMI],
        env=world.env,
        cwd=world.project,
        capture_output=True,
    )
    assert b"cannot write" in limited.stdout and not refreshes(logged_in) and world.cli(*WHOAMI).code == 0


def test_the_next_login_asks_for_a_scope_that_was_missing(world, logged_in):
    error = world.cli("tools", "call", "vault__admin").stdout
    assert "the scope admin" in error and ADVICE in error
    world.cli("mcp", "login", "vault", "--scope", "extra")
    assert (
        logged_in.authorizations[-1]["scope"] == "read admin extra"
        and world.cli("tools", "call", "vault__admin").code == 0
    )


def test_a_preset_client_is_read_as_claude_code_writes_it(world, vault):
    oauth = {"clientId": "preset", "callbackPort": (port := free_port()), "scopes": "a b"}
    world.write(".mcp.json", json.dumps({"mcpServers": {"mine": {"type": "http", "url": vault.url, "oauth": oauth}}}))
    assert "rhagent trust" in world.cli("mcp", "login", "mine").stderr and not vault.authorizations
    assert world.cli("mcp", "login", "mine", "--trust-project").code == 0
    asked = vault.authorizations[0]
    assert (asked["client_id"], asked["redirect_uri"], asked["scope"]) == (
        "preset",
        f"http://localhost:{port}/callback",
        "a b",
    )


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"registration_endpoint": None}, "oauth.client_id"),
        ({"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ({"authorization_endpoint": "file:///etc/passwd"}, "cannot log in"),
    ],
)
def test_a_login_that_cannot_work_says_why(world, vault, metadata, cause):
    vault.metadata = metadata
    result = world.cli("mcp", "login", "vault")
    assert result.code == 1 and cause in result.stderr and "Open this" not in result.stderr


def test_a_client_with_an_rsa_key_logs_in_by_itself(world, vault):
    key = world.root / "key.pem"
    subprocess.run(["openssl", "genpkey", "-quiet", "-algorithm", "RSA", "-out", key], check=True)
    oauth = {"grant": "client_credentials", "client_id": "robot", "private_key_file": str(key)}
    world.configure(mcp_servers={"vault": {"oauth": oauth}})
    assert world.cli(*WHOAMI).code == 0 and not vault.authorizations
    signed, _, signature = vault.grants[0]["client_assertion"].rpartition(".")
    (world.root / "signature").write_bytes(base64.urlsafe_b64decode(signature + "=="))
    verify = ["openssl", "dgst", "-sha256", "-prverify", key, "-signature", world.root / "signature"]
    subprocess.run(verify, input=signed.encode(), check=True)
    assert "may hold keys" in world.call("read_file", path=str(key)).text


def test_the_stored_sample_opens_and_a_newer_one_is_left_alone(world, vault):
    sample = (REPOSITORY / "tests/formats/mcp-logins-1.json").read_text().replace("http://127.0.0.1:8000", vault.origin)
    world.write(str(stored(world)), newer := sample.replace('"version":1', '"version":2'))
    assert "a newer rhagent" in world.cli("mcp", "login", "vault").stderr and stored(world).read_text() == newer
    world.write(str(stored(world)), sample)
    vault.refresh = json.loads(sample)["servers"][vault.url]["refresh_token"]
    assert world.cli(*WHOAMI).code == 0


@pytest.mark.parametrize(
    "quirks",
    [
        {"token": {"expires_in": "3600", "token_type": None, "scope": ["read"]}},
        {"slash": "/"},
        {"secret": "only-in-the-form"},
    ],
    ids=["loose token", "trailing slash", "secret in the form"],
)
def test_a_service_that_bends_the_standard_logs_in_and_renews(world, vault, quirks):
    vault.quirks = quirks
    assert world.cli("mcp", "login", "vault").code == 0
    vault.access = set()
    assert world.cli(*WHOAMI).code == 0


@pytest.mark.parametrize("redirect", [{"iss": "http://127.0.0.1:1"}, {}])
def test_an_answer_from_another_issuer_is_refused(world, vault, redirect):
    vault.quirks, vault.metadata = {"redirect": redirect}, {"authorization_response_iss_parameter_supported": True}
    assert "not from the service" in world.cli("mcp", "login", "vault").stderr and not vault.grants


def test_a_service_account_never_uses_a_persons_login(world, logged_in):
    [persons] = logged_in.access
    oauth = {"grant": "client_credentials", "client_id": "robot"}
    world.configure(mcp_servers={"robot": {"url": logged_in.url, "oauth": oauth}})
    assert world.cli("tools", "call", "robot__whoami").code == 0 and logged_in.bearers[-1] != persons
    assert world.cli(*WHOAMI).code == 0 and logged_in.bearers[-1] == persons
