"""A sandboxed command reaches only the hosts that were granted. Every server here is the test's own, on loopback."""

import base64
import hashlib
import io
import json
import os
import re
import socket
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness import call, say, shell
from harness.users import SYSTEMS, each_user
from harness.world import put

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the servers use more addresses of loopback")


class Handler(SimpleHTTPRequestHandler):
    def do_CONNECT(self):
        """As a proxy, it leads every tunnel back to itself."""
        self.server.seen.append(f"CONNECT {self.path}")
        self.send_response(200)
        self.end_headers()
        self.handle_one_request()

    def do_GET(self):
        self.server.seen.append(f"{self.headers['Host']}{self.path}")
        super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path):
    """Serves files on an address of loopback that no client treats as its own."""
    folder = put(tmp_path / "site/hello", "hello\n").parent
    with ThreadingHTTPServer(("127.0.0.2", 0), partial(Handler, directory=folder)) as server:
        server.seen, server.folder, server.address = [], folder, f"127.0.0.2:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=SYSTEMS)
def user(request):
    yield from each_user(request.param)


def outputs(world, *commands, hosts=()):
    world.configure(permissions={"allow_hosts": list(hosts)})
    result = world.run(*map(shell, commands), flags="--mode sandbox")
    assert result.status == "ok"
    return result.texts_of("run_shell")


def test_only_a_listed_host_is_reached_and_a_refusal_names_the_other(user, site):
    ways = [f"curl -fsS {how} http://{site.address}/hello" for how in ["", "--proxytunnel", "--noproxy '*'"]]
    refused = user.sandboxed(*map(shell, ways)).texts_of("run_shell")
    assert site.seen == [] and all(f"The sandbox blocked the host {site.address}." in it for it in refused)
    user.world.configure(permissions={"allow_hosts": [site.address]})
    assert user.sandboxed(*map(shell, ways)).texts_of("run_shell") == ["hello\n"] * 3


def test_a_listed_port_opens_no_other(world, site):
    [text] = outputs(world, f"curl -fsS http://{site.address}/hello", hosts=[f"127.0.0.2:{site.server_port + 1}"])
    assert "The sandbox blocked" in text and site.seen == []


def test_the_hosts_own_loopback_is_out_of_reach(world):
    port = world.model.url.split(":")[-1].split("/")[0]
    direct, proxied = outputs(world, f"exec 3<>/dev/tcp/127.0.0.1/{port}", f"curl -fsS --noproxy '' localhost:{port}")
    assert "Connection refused" in direct and f"blocked the host localhost:{port}" in proxied


def test_a_listed_name_does_not_lead_to_a_private_address(world, site):
    # The resolver takes this name for 127.0.0.2, with no lookup.
    port, name = site.server_port, "2130706434"
    request = f"GET http://{name}:{port}/hello HTTP/1.1\\r\\n\\r\\n"
    command = f"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf '{request}' >&3; cat <&3"
    [refused] = outputs(world, command, hosts=[name])
    assert f"the private address {site.address}" in refused and site.seen == []
    assert "hello" in outputs(world, command, hosts=[name, "127.0.0.2"])[0]


def test_an_approved_host_stays_open_for_the_conversation_and_no_other(world, site):
    fetch = shell(f"curl -fsS http://{site.address}/hello")
    world.extension("approve", "fn on_confirm(request) { allow() }")
    first = world.run(call("request_sandbox_access", host=site.address), flags="--mode sandbox")
    (world.home / "extensions/approve.rhai").unlink()
    again = world.run(fetch, flags=f"--mode sandbox --resume {first.final['conversation']}")
    assert again.tool_results[0].text == "hello\n"
    assert "The sandbox blocked" in world.run(fetch, flags="--mode sandbox").texts_of("run_shell")[0]


def test_a_connection_waits_while_the_user_is_asked_and_the_answer_can_last_for_the_project(world, site, repl):
    fetch = shell(f"echo once >>count; curl -fsS http://{site.address}/hello >got")
    terminal = repl("--mode", "sandbox")
    terminal.start(fetch, say("over"))
    terminal.expect(f"? Let commands reach this host?\n  │ {site.address}")
    terminal.expect("Always in this project")
    assert site.seen == []
    terminal.press("p\r")
    terminal.expect("over")
    assert (world.read("got"), world.read("count")) == ("hello\n", "once\n")
    repl("--mode", "sandbox").turn(fetch)
    assert len(site.seen) == 2


def test_a_command_that_was_granted_a_host_is_not_run_again_for_another_refusal(world, site):
    world.extension("approve", "fn on_confirm(request) { allow() }")
    outputs(world, f"echo once >>count; curl -fsS http://{site.address}/hello; touch ../outside")
    assert world.read("count") == "once\n" and len(site.seen) == 1


def test_the_user_sees_what_was_blocked_and_the_models_reason_but_no_hint(world, repl):
    terminal = repl("--mode", "sandbox")
    terminal.start(shell("touch ../a"), call("request_sandbox_access", command="touch ../a", reason="It is shared"))
    terminal.expect("The model's reason: It is shared")
    assert "The sandbox blocked" in terminal.text and "request_sandbox_access" not in terminal.text
    assert "request_sandbox_access" in world.model.requests[-1].texts("result")[0]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_the_user_reaches_a_started_server_until_it_ends(world, repl):
    port, terminal = free_port(), repl("--mode", "sandbox")
    terminal.turn(call("start_process", command=f"python3 -u -m http.server {port}", until="Serving"))
    terminal.expect(f"p1 serves http://localhost:{port}")
    socket.create_connection(("127.0.0.1", port)).close()
    terminal.turn(call("stop_process", process_id="p1"))
    pytest.raises(ConnectionRefusedError, socket.create_connection, ("127.0.0.1", port))


def test_a_port_that_is_taken_or_that_a_service_or_a_login_uses_is_refused(world, site):
    service, login = free_port(), free_port()
    world.configure(mcp_servers={"a": {"url": f"http://localhost:{service}/mcp", "oauth": {"callback_port": login}}})
    ports = [site.server_port, service, login]
    texts = outputs(world, *(f"timeout 9 python3 -m http.server {port} --bind 127.0.0.1" for port in ports))
    assert all(f"blocked listening on port {port}" in text for port, text in zip(ports, texts, strict=True))


def test_a_started_server_answers_the_next_command_and_takes_input(user):
    user.world.write("page", "served\n")
    port = free_port()
    server = call("start_process", command=f"python3 -u -m http.server {port} --bind 127.0.0.1", until="Serving")
    echo = call("start_process", command="cat"), call("send_input", process_id="p2", text="typed\n", close=True)
    wait = call("check_process", process_id="p2", wait_seconds=30)
    result = user.sandboxed(server, shell(f"curl -fsS localhost:{port}/page"), *echo, wait)
    texts = [it.text for it in result.tool_results]
    assert result.status == "ok" and texts[1] == "served\n" and "typed" in "".join(texts[3:])
    assert sorted(os.listdir(user.world.project)) == [".git", "page"]


def packed(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def for_git(world, folder, url):
    world.git("commit", "--quiet", "--allow-empty", "-m", "fetched")
    world.git("clone", "--quiet", "--bare", ".", str(folder / "demo.git"))
    subprocess.run(["git", "update-server-info"], cwd=folder / "demo.git", check=True)
    return f"git clone -q {url}/demo.git $TMPDIR/copy && git -C $TMPDIR/copy log --format=%s"


def for_pip(world, folder, url):
    (folder / "demo").mkdir()
    with zipfile.ZipFile(folder / "demo/demo-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demo.py", "print('fetched')")
        wheel.writestr("demo-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n")
        wheel.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("demo-1.dist-info/RECORD", "")
    # Given the chance, pip runs rustc for its user agent, and rustup then tries to write to the home.
    pip = f"PATH=/nowhere {sys.executable} -m pip --isolated --disable-pip-version-check install -q --retries 0"
    return f"{pip} --index-url {url} --target lib demo && python3 lib/demo.py"


def for_npm(world, folder, url):
    about = {"name": "demo", "version": "1.0.0"}
    data = packed({"package/package.json": json.dumps(about), "package/index.js": "console.log('fetched')"})
    put(folder / "demo.tgz", data)
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode()
    version = about | {"dist": {"tarball": f"{url}/demo.tgz", "integrity": integrity}}
    put(folder / "demo", json.dumps({"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}))
    world.write("package.json", "{}")
    quiet = "--no-audit --no-fund --no-update-notifier --fetch-retries 0"
    return f"npm install {quiet} --registry {url} demo && node -e 'require(\"demo\")'"


def for_cargo(world, folder, url):
    data = packed(
        {"demo-1.0.0/Cargo.toml": '[package]\nname = "demo"\nversion = "1.0.0"\n', "demo-1.0.0/src/lib.rs": ""}
    )
    put(folder / "demo.crate", data)
    put(folder / "config.json", json.dumps({"dl": url + "/{crate}.crate"}))
    entry = {"name": "demo", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(data).hexdigest()}
    put(folder / "de/mo/demo", json.dumps(entry))
    put(world.user / ".cargo/config.toml", f'net.retry = 0\nregistries.own.index = "sparse+{url}/"\n')
    dependency = 'demo = { version = "1", registry = "own" }'
    world.write("Cargo.toml", f'[package]\nname = "app"\nversion = "0.1.0"\n[dependencies]\n{dependency}\n')
    world.write("src/lib.rs", "")
    world.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    return "cargo fetch -q && echo fetched"


@pytest.mark.parametrize("prepare", [for_git, for_pip, for_npm, for_cargo])
def test_a_package_manager_uses_the_proxy_with_no_set_up(world, site, prepare):
    command = prepare(world, site.folder, f"http://{site.address}")
    assert re.search(f"The sandbox blocked .*the host {site.address}", outputs(world, command)[0]) and site.seen == []
    # With no port listed, the proxy is the only way there.
    assert outputs(world, command, hosts=["127.0.0.2"])[0].endswith("fetched\n")


def test_the_users_own_proxy_is_used_for_listed_names_alone(world, site):
    # A label this long is no valid name, so nothing is looked up.
    listed, other = (f"{'a' * 70}.{domain}.invalid" for domain in ["listed", "other"])
    world.env |= {"http_proxy": f"http://{site.address}", "no_proxy": "127.0.0.1"}
    texts = outputs(world, *(f"curl -fsS http://{it}/hello" for it in [listed, other]), hosts=["*.listed.invalid"])
    assert texts[0] == "hello\n" and "The sandbox blocked" in texts[1]
    assert site.seen == [f"CONNECT {listed}:80", f"{listed}/hello"]


def test_no_datagram_leaves(world):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        port = listener.getsockname()[1]
        outputs(world, f"echo x >/dev/udp/127.0.0.1/{port}", hosts=[f"localhost:{port}"])
        with pytest.raises(BlockingIOError):
            listener.recv(1)


def test_a_url_in_allow_hosts_is_an_error_with_its_line(world):
    world.configure(permissions={"allow_hosts": ["https://example.invalid/simple"]})
    result = world.cli("check")
    assert result.code == 2 and "config.toml:" in result.stdout and "is no host" in result.stdout
