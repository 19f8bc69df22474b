"""What goes over the wire for each protocol, and how a provider and a model are chosen."""

import socket
import threading

import pytest

from harness import ECHO, Turn, failure, read, say, together
from harness.wire import SIGNATURE
from provider_support import answer, use

# The shipped providers that need a key, in order of preference.
HOSTED = {
    "anthropic": ("ANTHROPIC_API_KEY", "anthropic"),
    "openai": ("OPENAI_API_KEY", "openai-responses"),
    "gemini": ("GEMINI_API_KEY", "gemini"),
    "openrouter": ("OPENROUTER_API_KEY", "openai-chat"),
    "groq": ("GROQ_API_KEY", "openai-chat"),
    "together": ("TOGETHER_API_KEY", "openai-chat"),
    "deepseek": ("DEEPSEEK_API_KEY", "openai-chat"),
    "xai": ("XAI_API_KEY", "openai-chat"),  # at an address of the user's
    "mistral": ("MISTRAL_API_KEY", "openai-chat"),
    "cerebras": ("CEREBRAS_API_KEY", "openai-chat"),
    "fireworks": ("FIREWORKS_API_KEY", "openai-chat"),
    "moonshot": ("MOONSHOT_API_KEY", "openai-chat"),
    "zai": ("ZAI_API_KEY", "openai-chat"),
}
LOCAL = ["ollama", "llamacpp", "lmstudio", "vllm"]
KEY_HEADERS = {
    "openai-chat": ("authorization", "Bearer {}"),
    "openai-responses": ("authorization", "Bearer {}"),
    "anthropic": ("x-api-key", "{}"),
    "gemini": ("x-goog-api-key", "{}"),
}


@pytest.fixture
def shipped(world):
    """A world with no model configured, where each shipped provider is the scripted model under a path of its name."""
    names = [*HOSTED, *LOCAL]
    world.configure(model=None, providers={name: {"base_url": f"{world.model.url}/{name}"} for name in names})
    return world


def dig(body, path):
    for key in path.split("."):
        body = body[key]
    return body


def test_each_protocol_is_called_at_its_own_path(world, api):
    world.run()
    paths = {
        "openai-chat": "/v1/chat/completions",
        "openai-responses": "/v1/responses",
        "anthropic": "/v1/messages",
        "gemini": "/v1/models/scripted:streamGenerateContent?alt=sse",
    }
    assert world.model.requests[0].path == paths[api]


def test_a_base_url_may_end_with_a_slash(world):
    world.provider(base_url=world.model.url + "/")
    world.run()
    assert world.model.requests[0].path == "/v1/chat/completions"


def test_text_is_streamed_in_pieces(world, api):
    result = world.run(say("Grüße, 世界!"))
    assert [event["text"] for event in result.of("text")] == ["Grüße", ", 世界!"]
    assert result.text == "Grüße, 世界!"


def test_several_calls_in_one_turn_each_get_their_result(world, api):
    world.write("a.txt", "alpha")
    world.write("b.txt", "beta")
    result = world.run(together(read("a.txt"), read("b.txt")) | say("Let me look."), ECHO)
    assert result.text.split() == ["1", "alpha", "1", "beta"]
    assert "Let me look." in world.model.requests[1].texts("model")


def test_reasoning_is_reported_apart_from_the_answer(world, api):
    result = world.run(say("Four.") | {"think": "Two and two."})
    assert "".join(event["text"] for event in result.of("reasoning")).strip() == "Two and two."
    assert result.text == "Four."


def test_usage_adds_up_over_turns_and_input_includes_cached_tokens(world, api):
    usage = world.run(read("a.txt")).final["usage"]
    assert (usage["input_tokens"], usage["cached_tokens"], usage["output_tokens"]) == (20, 8, 10)


def test_the_key_goes_in_the_protocols_header_and_nowhere_else(world, api):
    world.provider(api_key_env="TEST_API_KEY")
    world.env["TEST_API_KEY"] = key = "sk-test-0123456789"
    result = world.run()
    request, (header, form) = world.model.requests[0], KEY_HEADERS[api]
    assert request.headers[header] == form.format(key)
    assert key not in request.path + request.raw.decode() + result.stdout + result.stderr


def test_a_provider_that_names_no_key_is_sent_none(world, api):
    world.env |= {variable: "sk-for-another-provider" for variable, _ in HOSTED.values()}
    assert world.run().status == "ok"
    assert "sk-for-another-provider" not in str(world.model.requests[0].headers)


def test_a_providers_own_headers_and_body_are_sent(world, api):
    world.provider(headers={"X-Team": "compilers"}, body={"temperature": 0})
    world.run()
    request = world.model.requests[0]
    assert (request.headers["x-team"], request.body["temperature"]) == ("compilers", 0)


def test_tools_in_a_providers_body_replace_ours(world):
    world.provider(body={"tools": []})
    world.run()
    request = world.model.requests[0]
    assert request.body["tools"] == [] and request.raw.count(b'"tools"') == 1


EFFORT_FIELDS = {
    "openai-chat": "reasoning_effort",
    "openai-responses": "reasoning.effort",
    "anthropic": "output_config.effort",
    "gemini": "generationConfig.thinkingConfig.thinkingLevel",
}


def test_reasoning_effort_is_sent_only_when_set_and_the_flag_wins(world, api):
    world.run()
    world.configure(reasoning_effort="high")
    world.run()
    world.run(flags="--effort low")
    unset, configured, flagged = (request.body for request in world.model.requests)
    with pytest.raises(KeyError):
        dig(unset, EFFORT_FIELDS[api])
    assert dig(configured, EFFORT_FIELDS[api]).lower() == "high"
    assert dig(flagged, EFFORT_FIELDS[api]).lower() == "low"


def test_the_output_limit_is_sent(world, api):
    world.provider(max_output_tokens=1234)
    world.run()
    field = {"openai-responses": "max_output_tokens", "gemini": "generationConfig.maxOutputTokens"}
    assert dig(world.model.requests[0].body, field.get(api, "max_tokens")) == 1234


def test_chat_completions_asks_for_usage(world):
    world.run()
    body = world.model.requests[0].body
    assert (body["stream"], body["stream_options"]) == (True, {"include_usage": True})


def test_anthropic_gets_its_version_an_output_limit_and_a_cache_marker_at_the_end(world):
    world.provider(api="anthropic")
    world.run(read("a.txt") | {"times": 5})
    request = world.model.requests[-1]
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert request.body["max_tokens"] > 0
    assert "cache_control" in request.body or "cache_control" in request.body["messages"][-1]["content"][-1]
    assert request.raw.count(b'"cache_control"') <= 4


def test_anthropic_is_told_which_results_are_errors(world):
    world.provider(api="anthropic")
    world.run(read("missing.txt"))
    assert world.model.requests[1].body["messages"][-1]["content"][0]["is_error"] is True


def test_anthropic_keeps_its_tools_on_the_last_turn_because_thinking_is_bound_to_them(world):
    world.provider(api="anthropic")
    world.run(read("a.txt") | {"think": "Look.", "times": 3}, flags="--max-steps 1")
    first, last = (request.body for request in world.model.requests)
    assert (last["tools"], last["tool_choice"]) == (first["tools"], {"type": "none"})


def test_responses_stores_nothing_and_carries_reasoning_itself(world):
    world.provider(api="openai-responses")
    world.run(read("a.txt") | {"think": "Look."}, flags="--effort high")
    body = world.model.requests[1].body
    assert body["store"] is False and "reasoning.encrypted_content" in body["include"]
    assert [item["encrypted_content"] for item in body["input"] if item.get("type") == "reasoning"] == [SIGNATURE]


def test_gemini_gets_tools_as_json_schema(world):
    world.provider(api="gemini")
    world.run()
    assert world.model.requests[0].tools["read_file"]["parametersJsonSchema"]["required"] == ["path"]


@pytest.mark.parametrize("name", HOSTED)
def test_with_no_model_the_first_provider_with_a_key_serves(shipped, name):
    names = list(HOSTED)
    shipped.env |= {HOSTED[later][0]: f"key-for-{later}" for later in names[names.index(name) :]}
    assert shipped.run().status == "ok"
    request = shipped.model.requests[0]
    assert request.path.startswith(f"/v1/{name}/") and request.api == HOSTED[name][1]
    assert f"key-for-{name}" in request.headers[KEY_HEADERS[request.api][0]]


@pytest.mark.parametrize("name", LOCAL)
def test_a_local_provider_needs_no_key_and_its_model_id_may_hold_colons(shipped, name):
    assert shipped.run(flags=f"--model {name}:gpt-oss:20b").status == "ok"
    assert shipped.model.requests[0].body["model"] == "gpt-oss:20b"


def test_with_no_key_at_all_the_three_ways_to_get_going_are_printed(shipped):
    result = shipped.cli("run", "Say hello")
    assert (result.code, result.stdout) == (2, "")
    for way in ("rhagent login", "ollama", "examples/local-model/run"):
        assert way in result.stderr.lower()


def test_a_missing_key_is_named(shipped):
    result = shipped.cli("run", "--model", "groq:some-model", "Say hello")
    assert result.code == 2 and "GROQ_API_KEY" in result.stderr
    assert not shipped.model.requests


def test_an_alias_names_a_model(world):
    world.configure(aliases={"fast": "test:small"})
    world.run(flags="--model fast")
    assert world.model.requests[0].body["model"] == "small"


def test_an_unknown_provider_gets_a_suggestion(shipped):
    result = shipped.cli("run", "--model", "antropic:some-model", "Say hello")
    assert result.code == 2 and "antropic" in result.stderr and "anthropic" in result.stderr


@pytest.mark.parametrize(
    ("model", "variable", "given", "path"),
    [
        ("openai", "OPENAI_BASE_URL", "/gateway/v1/", "/gateway/v1/responses"),
        ("anthropic", "ANTHROPIC_BASE_URL", "/gateway/", "/gateway/v1/messages"),
        ("anthropic", "ANTHROPIC_BASE_URL", "/v1", "/v1/messages"),
        ("gemini:m", "GOOGLE_GEMINI_BASE_URL", "", "/v1beta/models/m:streamGenerateContent?alt=sse"),
        ("azure:deployment", "AZURE_OPENAI_ENDPOINT", "/", "/openai/v1/responses"),
    ],
)
def test_the_address_may_come_from_the_variable_that_the_makers_sdk_reads(world, model, variable, given, path):
    world.configure(model=model, api_keys={model.partition(":")[0]: "key"})
    world.env[variable] = world.model.url.removesuffix("/v1") + given
    # Should the variable be passed over, the request still goes no further than this machine.
    world.env["ALL_PROXY"] = world.model.url
    assert world.run().status == "ok" and world.model.requests[0].path == path


def test_a_base_url_in_the_config_beats_the_variable(world):
    use(world, "openai")
    world.env["OPENAI_BASE_URL"] = world.model.url + "/elsewhere"
    world.run()
    assert world.model.requests[0].path == "/v1/responses"


def test_a_projects_dotenv_cannot_give_the_address(world):
    world.write(".env", f"AZURE_OPENAI_API_KEY=key\nAZURE_OPENAI_ENDPOINT={world.model.url}\n")
    result = world.cli("run", "--trust-project", "--model", "azure:deployment", "Say hello")
    assert (result.code, world.model.requests) == (2, []) and "export AZURE_OPENAI_ENDPOINT" in result.stderr


def test_a_variable_that_leads_nowhere_is_named(world):
    world.configure(model="openai", api_keys={"openai": "key"})
    world.env |= {"OPENAI_BASE_URL": "localhost:1", "ALL_PROXY": world.model.url}
    assert "OPENAI_BASE_URL is not" in world.cli("run", "Say hello").stderr
    world.env["OPENAI_BASE_URL"] = world.model.url
    world.model.queue(failure(404, "Not found."))
    assert 'OPENAI_BASE_URL; for a server that speaks only Chat Completions, set api = "' in world.run().final["error"]


@pytest.mark.parametrize("name", ["xai", "azure", "mistral"])
def test_a_users_own_provider_of_a_shipped_name_speaks_chat_completions_and_needs_no_key(world, name):
    world.configure(model=f"{name}:own", providers={name: {"base_url": world.model.url}})
    assert world.run().status == "ok" and world.model.requests[0].api == "openai-chat"


def test_a_users_own_provider_is_picked_before_one_that_yields(shipped):
    shipped.provider(api_key_env="TEST_API_KEY", default_model="own")
    shipped.env |= {"TEST_API_KEY": "key", "XAI_API_KEY": "key"}
    shipped.run()
    assert shipped.model.requests[0].body["model"] == "own"


def test_openai_gets_one_cache_key_for_each_conversation_and_an_unknown_server_gets_none(world):
    world.run()
    use(world, "openai")
    world.run(read("a.txt"))
    world.run()
    unknown, first, second, other = (request.body.get("prompt_cache_key") for request in world.model.requests)
    assert unknown is None and first and first == second != other


def test_a_socks_proxy_is_used_and_resolves_the_name(world):
    asked = []

    def serve(listener):
        with listener.accept()[0] as client:
            client.recv(99)
            client.sendall(b"\5\0")
            asked.append(client.recv(99))
            client.sendall(b"\5\0\0\1" + bytes(6))
            client.recv(1)
            client.sendall(answer("openai-chat", Turn("Through the proxy.")).encode())
            while client.recv(1 << 16):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        world.env["ALL_PROXY"] = f"socks5h://127.0.0.1:{listener.getsockname()[1]}"
        world.provider(base_url="http://provider.invalid/v1")
        assert world.run().text == "Through the proxy." and b"provider.invalid" in asked[0]
