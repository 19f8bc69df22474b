"""What is known of a model, where that comes from, and what `models` and `check --model` say."""

import json

import pytest

from harness import REPOSITORY, Turn, failure, read, say, stream
from provider_support import answer, ending, use, with_usage

FACTS = {"input_price": 2, "output_price": 10, "cached_price": 0.5, "cache_write_price": 3}


def listed(world, *word):
    return {model["name"]: model for model in json.loads(world.cli("models", "--json", *word).stdout)}


def trial(world, model="test:scripted"):
    """The exit code and the report of `check --model`."""
    result = world.cli("check", "--json", "--model", model)
    return result.code, json.loads(result.stdout)["trial"]


def outcomes(report):
    return [check["outcome"] for check in report["checks"]]


def cost_of(world, reply, model="test:scripted"):
    """What one request costs: a reply that is cut ends the trial at its first."""
    world.model.queue(reply)
    return trial(world, model)[1]["cost"]


def cut(prompt_tokens, completion_tokens=0, **fields):
    return with_usage(
        {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens} | fields, finish="length"
    )


def test_each_shipped_providers_default_model_is_in_the_catalogue_with_a_price(world):
    providers = json.loads(world.cli("script", "eval", "--json", "config().providers").stdout)
    defaults = [f"{name}:{it['default_model']}" for name, it in providers.items() if it["default_model"]]
    models = listed(world)
    assert len(defaults) == 13 and all(models[name]["input_price"] > 0 for name in defaults)


def test_every_row_of_the_catalogue_can_be_read(world):
    lines = (REPOSITORY / "scripts/models.tsv").read_text().splitlines()
    rows, models = [line.split("\t") for line in lines if not line.startswith("#")], listed(world)
    assert len(rows) > 100
    for name, window, output, _, reasoning, *rest in rows:
        model = models[name]
        assert (model["context_window"], model["max_output_tokens"]) == (int(window), int(output))
        assert model["reasoning"] == reasoning and (model["long_context"] is not None) == (len(rest) == 4)


def test_models_lists_those_whose_name_holds_a_word(world):
    heading, *rows = world.cli("models", "Anthropic:claude-HAIKU-4").stdout.splitlines()
    assert heading.split()[:3] == ["model", "window", "output"]
    assert rows[0].split() == ["anthropic:claude-haiku-4-5", "200k", "64k", "1", "0.1", "5", "images,", "reasons"]
    nothing = world.cli("models", "no-such")
    assert (nothing.code, nothing.stdout) == (0, "") and "PROVIDER:ID" in nothing.stderr


def test_providers_with_a_key_are_listed_first(world):
    world.env["XAI_API_KEY"] = "key"
    assert next(iter(listed(world))).startswith("xai:")


def test_the_config_overrides_single_facts_and_a_price_takes_its_other_rates_along(world):
    world.configure(models={"openai:gpt-6.2-sol": {"input_price": 1, "images": False}})
    world.configure(providers={"openai": {"context_window": 5000}})
    model = listed(world, "openai:gpt-6.2-sol")["openai:gpt-6.2-sol"]
    assert (model["context_window"], model["max_output_tokens"], model["images"]) == (5000, 128_000, False)
    assert (model["input_price"], model["cached_price"], model["long_context"]) == (1, None, None)


def test_a_provider_may_borrow_anothers_catalogue(world):
    world.provider(catalogue="anthropic")
    assert listed(world, "test:")["test:claude-haiku-4-5"]["context_window"] == 200_000


@pytest.mark.parametrize(("model", "window"), [("test:new", 128_000), ("anthropic:claude-new", 200_000)])
def test_an_unknown_model_works_with_a_default_window_and_no_cost(world, model, window):
    use(world, model)
    report = trial(world, model)[1]
    assert (outcomes(report)[0], report["cost"]) == ("ok", None)
    assert (report["context_window"], report["window_from"]) == (window, "default")


def test_each_kind_of_token_has_its_price(world):
    world.configure(models={"test:scripted": FACTS})
    details = {"cached_tokens": 600, "cache_write_tokens": 300}
    assert cost_of(world, cut(1000, 50, prompt_tokens_details=details)) == pytest.approx(1900e-6)


def test_anthropics_writes_to_the_cache_cost_more(world):
    world.provider(api="anthropic")
    world.configure(models={"test:scripted": FACTS})
    events = ending("anthropic", Turn("Cut"), "max_tokens")
    events[0]["message"]["usage"]["cache_creation_input_tokens"] = 100
    assert cost_of(world, stream(*events)) == pytest.approx((6 * 2 + 4 * 0.5 + 100 * 3 + 5 * 10) / 1e6)


@pytest.mark.parametrize(("tokens", "cost"), [(1000, 0.002), (1001, 0.004004)])
def test_past_the_price_step_the_whole_request_costs_more(world, tokens, cost):
    step = {"above": 1000, "input_price": 4, "output_price": 15}
    world.configure(models={"test:scripted": FACTS | {"long_context": step}})
    assert cost_of(world, cut(tokens)) == pytest.approx(cost)


def test_openrouters_own_bill_is_the_cost(world):
    use(world, "openrouter")
    assert cost_of(world, cut(1000, cost=0.0123, is_byok=False), "openrouter") == pytest.approx(0.0123)


@pytest.mark.parametrize(("window", "summarised"), [(None, True), (900_000, False)])
def test_a_conversation_is_summarised_before_the_price_step_unless_the_window_is_set(world, window, summarised):
    use(world, "openai", api="openai-chat", context_window=window)
    world.write("a.txt", "word " * 9000)
    world.home_file("scripts/context.rhai", "fn tokens_to_keep(it) { if it.tokens > it.window * 85 / 100 { 0 } }")
    world.model.queue(None, with_usage({"prompt_tokens": 250_000, "completion_tokens": 5}))
    world.run(read("a.txt"))
    world.run(flags="--continue")
    assert ("summarised" in world.model.requests[-1].texts("user")[0]) == summarised


ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("model", "effort", "thinking", "level"),
    [
        ("claude-sonnet-5-5", None, ADAPTIVE, None),
        ("claude-sonnet-5-5", "none", {"type": "between_tools"}, None),
        ("claude-sonnet-5-5", "5000", ADAPTIVE, "medium"),
        ("claude-opus-5-5", "none", ADAPTIVE, "low"),
        ("claude-haiku-5-5", "none", {"type": "disabled"}, None),
        ("claude-opus-4-6", None, None, None),
        ("claude-opus-4-6", "xhigh", ADAPTIVE, "max"),
        ("claude-haiku-4-5", "none", None, None),
        ("claude-haiku-4-5", "high", {"type": "enabled", "budget_tokens": 16_384}, None),
        ("claude-haiku-4-5", "99999", {"type": "enabled", "budget_tokens": 62_976}, None),
    ],
)
def test_each_claude_is_told_to_think_in_the_way_that_it_takes(world, model, effort, thinking, level):
    use(world, f"anthropic:{model}")
    world.configure(reasoning_effort=effort)
    world.run()
    body = world.model.requests[0].body
    assert (body.get("thinking"), body.get("output_config", {}).get("effort")) == (thinking, level)


@pytest.mark.parametrize(
    ("model", "effort", "sent"),
    [
        ("openai:gpt-6.2-sol", "none", '"effort":"low"'),
        ("openai:gpt-6-sol", "none", '"reasoning":{"effort":"none"}'),
        ("openai:gpt-5", "max", '"effort":"high"'),
        ("gemini:gemini-4-hydrogen", "none", '"thinkingLevel":"LOW"'),
        ("gemini:gemini-2.5-flash", "medium", '"thinkingBudget":8192'),
        ("gemini:gemini-2.5-pro", "none", '"thinkingBudget":1024'),
        ("deepseek", "none", '"thinking":{"type":"disabled"}'),
        ("zai", "medium", '"reasoning_effort":"high"'),
        ("groq", "default", '"reasoning_effort":"default"'),
    ],
)
def test_other_models_get_the_nearest_effort_that_they_take(world, model, effort, sent):
    use(world, model)
    world.run(flags=f"--effort {effort}")
    assert sent.encode() in world.model.requests[0].raw


def test_a_model_that_does_not_reason_is_not_asked_to(world):
    use(world, "openai:gpt-4.1")
    world.run(flags="--effort high")
    assert not {"reasoning", "include"} & set(world.model.requests[0].body)


@pytest.mark.parametrize(
    "model", ["groq:openai/gpt-oss-120b", "together:zai-org/GLM-5.3", "anthropic:claude-haiku-4-5"]
)
def test_a_provider_with_a_low_default_gets_the_models_own_limit_on_output(world, model):
    use(world, model)
    world.run()
    assert world.model.requests[0].body["max_tokens"] == listed(world, model)[model]["max_output_tokens"]


def test_that_limit_leaves_room_for_the_input(world):
    use(world, "groq")
    world.cli("run", stdin="word " * 60_000)
    assert 4096 < world.model.requests[0].body["max_tokens"] < 131_072 - 75_000


def test_that_limit_is_left_out_where_it_passes_the_accounts_tokens_a_minute(world):
    use(world, "groq")
    world.model.queue(failure(413, "Request too large for model on tokens per minute (TPM): Limit 8000"))
    assert world.run(read("a.txt")).status == "ok"
    assert ["max_tokens" in request.body for request in world.model.requests] == [True, False, False]


INSTANCES = [{"id": "coder", "config": {"context_length": 4096}}]
SERVERS = {
    "ollama": {"/api/ps": {"models": [{"name": "other"}, {"name": "coder:latest", "context_length": 4096}]}},
    "llamacpp": {"/props": {"default_generation_settings": {"n_ctx": 4096}}},
    "lmstudio": {"/api/v1/models": {"models": [{"max_context_length": 99_999, "loaded_instances": INSTANCES}]}},
    "vllm": {"/v1/models": {"data": [{"id": "coder", "max_model_len": 4096}]}},
}


@pytest.mark.parametrize("server", SERVERS)
def test_a_local_server_is_asked_once_for_its_window(world, server):
    use(world, server)
    world.model.pages = SERVERS[server]
    report = trial(world, f"{server}:coder")[1]
    assert (report["context_window"], report["window_from"]) == (4096, "server")
    assert world.model.visits == list(SERVERS[server])


def test_it_is_not_asked_if_the_config_gives_the_window(world):
    use(world, "ollama:coder", context_window=9000)
    assert world.run().status == "ok" and world.model.visits == []


def test_one_that_cannot_tell_still_works_and_is_soon_left_alone(world):
    use(world, "vllm:coder")
    assert world.run(read("a.txt") | {"times": 4}).status == "ok" and len(world.model.visits) == 2


def test_ollama_is_made_to_load_a_model_that_it_does_not_run_yet(world):
    use(world, "ollama:coder")
    world.model.pages = {"/api/ps": {"models": []}, "/api/generate": {"done": True}}
    world.run()
    assert world.model.visits == ["/api/ps", "/api/generate", "/api/ps"]


def test_a_prompt_that_ollama_would_cut_without_a_word_is_not_sent(world):
    use(world, "ollama:coder")
    world.model.pages = SERVERS["ollama"]
    world.write("AGENTS.md", "A rule. " * 3000)
    result = world.run(say("It would have seen only part."))
    assert (result.status, world.model.requests) == ("failed", []) and "OLLAMA_CONTEXT_LENGTH" in result.final["error"]


def play_along(world, api):
    """Makes the scripted model call the trial's tool and repeat its result."""
    usual = world.model.reply

    async def reply(request):
        if request.tools:
            results = request.texts("result")
            turn = Turn(results[0]) if results else Turn(calls=[("read_file", {"path": "code.txt"})], thought="Hm.")
            world.model.queue(answer(api, turn))
        return await usual(request)

    world.model.reply = reply


def test_check_tries_text_a_call_a_second_turn_and_the_cache_with_nothing_of_the_project(world, api):
    world.write("AGENTS.md", "A private rule.")
    play_along(world, api)
    result = world.cli("check", "--model", "test:scripted")
    assert result.code == 0 and "4 of 10 tokens were cached" in result.stdout
    assert all(f"{name:13}ok" in result.stdout for name in ("text", "tool call", "second turn", "cache"))
    assert len(world.model.requests) == 5 and not any(b"private" in it.raw for it in world.model.requests)


def test_check_fails_for_a_model_that_makes_no_call_and_warns_of_a_cache_that_misses(world):
    world.model.queue(*[None] * 3, with_usage({"prompt_tokens": 5000, "completion_tokens": 1}))
    code, report = trial(world)
    assert (code, outcomes(report)) == (1, ["ok", "failed", "skipped", "warning"])


def test_check_stops_at_a_refused_key(world):
    world.model.queue(failure(401, "Bad key."))
    code, report = trial(world)
    assert (code, outcomes(report)) == (1, ["failed", "skipped", "skipped", "skipped"])
    assert "Bad key." in report["checks"][0]["detail"] and len(world.model.requests) == 1


def test_check_alone_calls_no_model(world):
    assert world.cli("check").code == 0 and not world.model.requests


def test_check_of_a_model_with_no_key_still_reports_and_exits_with_2(world):
    world.configure(providers={"groq": {"base_url": world.model.url}})
    result = world.cli("check", "--json", "--model", "groq")
    assert result.code == 2 and "GROQ_API_KEY" in result.stderr and "trial" not in json.loads(result.stdout)


def test_the_repl_completes_a_model_from_the_catalogue(repl):
    terminal = repl().ready()
    terminal.press("/model cerebras:gpt-o\t")
    terminal.expect("/model cerebras:gpt-oss-120b")
