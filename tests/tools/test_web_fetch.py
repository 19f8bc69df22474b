"""`web_fetch`, against a site on loopback."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import call


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Visit)
        self.pages, self.visits, self.closing = {}, [], threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def page(self, path, body=b"", status=200, **headers):
        """Serve `body`, which is bytes or an iterator of them, and give its URL."""
        self.pages[path] = status, {"content_type": "text/html"} | headers, [body] if isinstance(body, bytes) else body
        return f"http://127.0.0.1:{self.server_port}{path}"


class Visit(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits.append(self.headers)
        status, headers, chunks = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for chunk in chunks:
                self.wfile.write(chunk)


@pytest.fixture
def site():
    with Site() as site:
        yield site
        site.closing.set()
        site.shutdown()


other_site = site


def test_a_page_comes_back_as_markdown(world, site):
    html = b"<head><title>t</title></head><script>track()</script><h1>Guide</h1><p>See <a href='/api'>the API</a></p>"
    assert world.call("web_fetch", url=site.page("/", html)).text == "# Guide\n\nSee [the API](/api)"


def test_other_text_comes_back_as_it_is(world, site):
    url = site.page("/", b'{"a": "<b>"}', content_type="application/json")
    assert world.call("web_fetch", url=url).text == '{"a": "<b>"}'


@pytest.mark.parametrize(
    ("kind", "head"),
    [
        ("text/html; charset=ISO-8859-1", ""),
        ('text/html; charset="latin1"; level=1', ""),
    ],
)
def test_a_declared_charset_is_honoured(world, site, kind, head):
    url = site.page("/", f"{head}<p>café</p>".encode("latin-1"), content_type=kind)
    assert world.call("web_fetch", url=url).text == "café"


def test_a_fetch_needs_approval(world, site):
    assert world.run(call("web_fetch", url=site.page("/"))).status == "blocked"
    assert not site.visits


def test_a_redirect_within_the_host_is_followed(world, site):
    site.page("/new", b"moved here")
    assert world.call("web_fetch", url=site.page("/old", status=301, location="new")).text == "moved here"


def test_a_redirect_to_another_host_needs_a_new_call(world, site, other_site):
    elsewhere = other_site.page("/")
    result = world.call("web_fetch", url=site.page("/", status=302, location=elsewhere))
    assert result.is_error and elsewhere in result.text and not other_site.visits


def test_a_loop_of_redirects_ends(world, site):
    assert "more than 10 times" in world.call("web_fetch", url=site.page("/", status=302, location="/")).text


def test_a_page_with_no_end_is_cut(world, site):
    url = site.page("/", iter(lambda: b"line\n" * 10_000, None), content_type="text/plain")
    text = world.call("web_fetch", url=url).text
    assert len(text) <= 50_000 and "limit of 5 MB" in text


def test_a_page_that_stalls_is_given_up(world, site):
    world.configure(limits={"call_seconds": 1})
    assert "timed out after 1 s" in world.call("web_fetch", url=site.page("/", iter(site.closing.wait, True))).text


def test_deep_nesting_does_not_crash_the_program(world, site):
    assert "bottom" in world.call("web_fetch", url=site.page("/", b"<span>" * 5000 + b"bottom")).text


def test_failures_say_what_happened(world, site):
    missing, image = site.page("/a", b"No such page", 404), site.page("/b", b"\x89PNG\0", content_type="image/png")
    local = world.write("notes.txt", "private").as_uri()
    results = world.run(*(call("web_fetch", url=url) for url in [missing, image, local]), flags="--yes").tool_results
    for result, cause in zip(results, ["404 Not Found: No such page", "image/png", "http://"], strict=True):
        assert result.is_error and cause in result.text


def test_no_key_goes_with_a_fetch(world, site):
    world.provider(api_key_env="TEST_KEY")
    world.env["TEST_KEY"] = "sk-test-0123456789"
    world.call("web_fetch", url=site.page("/"))
    assert "sk-test" not in str(site.visits[0])
