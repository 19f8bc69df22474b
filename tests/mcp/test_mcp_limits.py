"""Servers that cut their text, take their time or sit behind a company's proxy."""

import json

from mcp_peers import Quirky, listening


def test_half_a_surrogate_pair_is_replaced(world):
    Quirky.configured(world, "--tools", '[{"name": "cut"}]')
    assert world.call("quirky__cut").text == "cut \ufffd"


def test_it_is_replaced_in_an_event_stream_too(world):
    with listening(world, Quirky(world, "--tools", '[{"name": "cut"}]', "--events").command) as url:
        world.configure(mcp_servers={"quirky": {"url": url}})
        assert world.call("quirky__cut").text == "cut \ufffd"


def test_a_server_gets_the_machines_proxy_and_certificates_but_no_password(world):
    shared = {"https_proxy": "http://proxy.invalid:3128", "NO_PROXY": ".corp", "NODE_EXTRA_CA_CERTS": "/etc/ca.pem"}
    secret = {"HTTP_PROXY": "me:hunter2@proxy.invalid", "PIP_INDEX_URL": "https://a:b@pypi.invalid", "NPM_TOKEN": "t"}
    world.env |= shared | secret
    Quirky.configured(world)
    given = json.loads(world.call("quirky__environment").text)["env"]
    assert shared.items() <= given.items() and not set(secret) & set(given)


def test_the_limit_is_on_silence(world):
    Quirky.configured(world, timeout_seconds=1)
    assert world.call("quirky__count", progress=100).text == "count 1"


def test_progress_without_end_is_stopped_too(world):
    Quirky.configured(world, timeout_seconds=0.1)
    assert "gave no result" in world.call("quirky__count", progress=10_000).text
