"""A script's `http`, against servers on loopback."""

import json
import threading

import pytest

from harness import ECHO, call, free_port, wait_until

SECRET = "tok-5f1c0a9e77b3"


def value(world, code):
    result = world.cli("script", "eval", "--json", code)
    assert result.code == 0, result
    return json.loads(result.stdout)


def test_a_request_has_its_query_headers_and_json(world, site):
    url = site.serve("/a", {"colour": "teal"}, 201, X_Left="9")
    options = '#{ query: #{ q: "a&b é", none: () }, headers: #{ "X-Who": "me" }, json: #{ n: 1 } }'
    answer = value(world, f'http("{url}?x=1", {options})')
    assert (answer["status"], answer["json"], answer["headers"]["x-left"]) == (201, {"colour": "teal"}, "9")
    [visit] = site.visits
    assert (visit.method, visit.path, visit.json) == ("POST", "/a?x=1&q=a%26b+%C3%A9", {"n": 1})
    assert (visit.headers["x-who"], visit.headers["content-type"]) == ("me", "application/json")


def test_an_error_status_is_an_answer(world, site):
    answer = value(world, f'http("{site.serve("/a", "no", 500)}", #{{ method: "put", body: "x" }})')
    assert (answer["status"], answer["text"], answer["json"], site.visits[0].method) == (500, "no", None, "PUT")


def test_a_redirect_is_followed_only_within_the_origin(world, site, other_site):
    site.serve("/kept", "", 307, location="/seen")
    site.serve("/seen", "", 303, location="/away")
    site.serve("/away", "", 302, location=other_site.serve("/b"))
    assert value(world, f'http("{site.url}/kept", #{{ body: "x" }}).status') == 302
    assert [(it.method, it.body) for it in site.visits] == [("POST", b"x"), ("POST", b"x"), ("GET", b"")]
    assert other_site.visits == []
    loop = site.serve("/loop", "", 302, location="/loop")
    assert "redirects without end" in world.cli("script", "eval", f'http("{loop}")').stderr


def test_lines_come_as_they_arrive(world, site):
    def pieces():
        yield "one\r\ntwé".encode()[:-1]
        wait_until(lambda: world.exists("seen"))
        yield "é".encode()[1:] + b"\n\nlast"

    site.pages["/a"] = lambda _: (200, {}, pieces())
    each = '|line| { lines.push(line); write_text("seen", ""); }'
    code = f'let lines = []; http("{site.url}/a", #{{ each_line: {each} }}); lines'
    assert value(world, code) == ["one", "twé", "", "last"]


def test_a_failure_names_the_origin_and_no_secret(world):
    origin = f"127.0.0.1:{free_port()}"
    url = f"http://me:{SECRET}@{origin}/{SECRET}?k={SECRET}"
    world.write("go.json", json.dumps({"url": url, "secret": SECRET}))
    for header, complaint in [("it.secret", f"request to http://{origin} failed"), ('it.secret + "\\n"', '"X-A"')]:
        code = f'let it = parse_json(read_text("go.json")); http(it.url, #{{ headers: #{{ "X-A": {header} }} }})'
        result = world.cli("script", "eval", code)
        assert result.code == 1 and complaint in result.stderr and SECRET not in result.stderr


def test_a_key_sent_in_a_header_is_masked_from_then_on(world, site):
    url = site.serve("/a", f"bad token {SECRET}")
    code = f'http("{url}", #{{ headers: #{{ Authorization: "Bearer {SECRET}" }} }}).text'
    world.extension("get", f"/// Get.\n/// @tool\n/// @gate none\nfn get_it() {{ {code} }}")
    assert world.run(call("get_it"), ECHO).text == "bad token [key hidden]"


def test_silence_and_size_are_limited(world, site):
    over = threading.Event()
    site.pages["/slow"] = lambda _: (200, {}, (b"" for _ in iter(over.wait, True)))
    site.pages["/huge"] = lambda _: (200, {}, [b"x" * (1 << 20)] * 17)
    slow = world.cli("script", "eval", f'http("{site.url}/slow", #{{ timeout_seconds: 0.1 }})')
    over.set()
    assert "no answer within 0.1 s" in slow.stderr
    assert "larger than 16 MB" in world.cli("script", "eval", f'http("{site.url}/huge")').stderr


def test_the_proxy_settings_are_obeyed(world, site):
    world.env["HTTP_PROXY"] = site.url
    site.serve("http://builds.invalid/7", "through the proxy")
    assert value(world, 'http("http://builds.invalid/7").text') == "through the proxy"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ('"file:///a.txt"', "starts with http://"),
        ('"URL", #{ header: #{} }', "did you mean `headers`"),
        ('"URL", #{ json: 1, body: "x" }', "not both"),
        ('"URL", #{ query: "a=1" }', "`query` takes a map"),
    ],
)
def test_a_bad_request_is_not_sent(world, site, arguments, complaint):
    assert complaint in world.cli("script", "eval", f"http({arguments.replace('URL', site.url)})").stderr
    assert site.visits == []


def test_under_script_test_nothing_is_sent(world, site):
    world.write(
        "test_it.rhai",
        """fn test_it() {
            http_replies(["plain", #{ status: 404, json: #{ a: 1 } }, #{ error: "reset" }]);
            assert_eq(http("URL", #{ query: #{ q: 1 } }).text, "plain");
            assert_eq(http("URL", #{ json: [2] }).json.a, 1);
            assert_throws(|| http("URL"), "reset");
            assert_throws(|| http("URL"), "no reply left");
            assert_eq([http_requests()[0].query.q, http_requests()[1].json], ["1", [2]]);
        }""".replace("URL", site.url),
    )
    assert world.cli("script", "test", "test_it.rhai").code == 0 and site.visits == []
