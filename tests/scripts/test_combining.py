"""What used to need the home's one `repl.rhai` or `context.rhai`, or Rust: keys, renderers, summaries and providers."""

import json

import pytest

from harness import ECHO, REPOSITORY, call, free_port, read, wait_until
from harness.terminal import ctrl

EXAMPLES = REPOSITORY / "examples/extensions"
KEY = "acme-9d41c7e20b5a"


def example(world, name):
    world.extension(name, (EXAMPLES / f"{name}.rhai").read_text())


def lines(*pieces):
    return "".join(json.dumps(piece) + "\n" for piece in pieces).encode()


@pytest.fixture
def acme(world, site):
    example(world, "acme")
    world.env["ACME_API_KEY"] = KEY
    provider = {"base_url": site.url, "api_key_env": "ACME_API_KEY"}
    world.configure(model="acme:one", providers={"acme": provider}, models={"acme:one": {"input_price": 1e6}})

    def answer(*replies):
        left = list(replies)
        site.pages["/generate"] = lambda _: left.pop(0)

    return answer


DONE = {"done": {"read": 3, "written": 1}}


def test_the_keys_of_several_extensions_join_the_usual_ones(world, repl):
    example(world, "keys")
    world.extension(
        "more", 'fn key_bindings(repl) { #{ "ctrl+b": "/beep" } }\nfn cmd_beep(repl, rest) { "be" + "eped" }'
    )
    terminal = repl()
    terminal.ready().press(ctrl("b"))
    terminal.expect("beeped")
    terminal.ready().press(ctrl("y"))
    terminal.expect("done")
    shown = terminal.enter("/help")
    assert "ctrl+b" in shown and "ctrl+o" in shown and "last change" in world.model.requests[0].texts("user")[0]


def test_renderers_combine_and_a_broken_one_leaves_the_usual_lines(world, repl):
    example(world, "matches")
    world.extension(
        "quiet", "fn render_search(repl, made) { }\nfn render_read_file(repl, made) { made.text.nothing() }"
    )
    world.write("a.txt", "teal\nteal\n")
    shown = repl().turn(call("search", pattern="teal"), read("a.txt"))
    assert "a.txt ×2" in shown and "quiet.rhai:2" in shown and "Read a.txt" in shown


def test_the_extension_that_keeps_least_decides_on_a_summary(world):
    world.extension("idle", "fn tokens_to_keep(context) { }")
    assert world.run(read("a")).of("notice") == []
    for name, keep in [("lax", 10**6), ("strict", 0), ("tame", 10**6)]:
        world.extension(name, f"fn tokens_to_keep(context) {{ if context.tokens > 1000 {{ {keep} }} }}")
    world.write("long", "word\n" * 900)
    assert "summarising 5" in world.run(read("a"), read("long")).of("notice")[0]["text"]


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("/// Go.\n/// @tools\nfn go_on() { 1 }", "did you mean `@tool`"),
        ("/// Go.\n/// @gate none\nfn go_on() { 1 }", "only on a function with `@tool`"),
        ("/// @event step\nfn on_event(event) { }", "did you mean `@events`"),
        ("fn key_bindings() { #{} }", "write `fn key_bindings(repl)`"),
        ("fn render_search(made) { 1 }", "write `fn render_search(repl, call)`"),
        ("fn provider_x(a, b) { 1 }", "write `fn provider_x(request)`"),
        ("fn system_prompt(run) { 1 }", "scripts/context.rhai"),
        ('fn provider_x(request) { agent("main") }', "`agent` cannot be used here"),
    ],
)
def test_what_would_have_no_effect_is_reported(world, code, advice):
    world.extension("mine", code)
    result = world.cli("check", "--strict")
    assert result.code != 0 and advice in result.stdout and "mine.rhai:" in result.stdout


def test_a_provider_streams_calls_tools_and_is_retried_priced_and_masked(world, site, acme):
    def streamed():
        yield lines({"say": "It is teal. "})
        wait_until(lambda: world.exists("shown"))
        yield lines({"say": KEY[:8]}, {"say": KEY[8:]}, DONE)

    world.write("a.txt", "teal")
    world.extension("seen", '/// @events text\nfn on_event(event) { write_text("shown", ""); }')
    use = lines({"use": "read_file", "input": {"path": "a.txt"}}, DONE)
    acme((429, {}, [f"slow down, {KEY}".encode()]), (200, {}, []), (200, {}, [use]), (200, {}, streamed()))
    result = world.run()
    assert (result.text, result.final["cost"], len(result.of("retry"))) == ("It is teal. [key hidden]", 6, 2)
    assert "".join(it["text"] for it in result.of("text")) == result.text and KEY not in result.stdout
    last = site.visits[-1]
    assert (last.headers["x-acme-key"], last.json["engine"]) == (KEY, "one") and "teal" in last.json["turns"][-1]["say"]
    assert "path" in next(it for it in last.json["tools"] if it["name"] == "read_file")["schema"]["properties"]


def test_a_refused_key_is_not_retried_and_a_server_that_is_down_is(world, site, acme):
    acme((401, {}, [b"who are you"]))
    assert "acme: 401 who are you" in world.run().final["error"] and len(site.visits) == 1
    world.configure(providers={"acme": {"base_url": f"http://127.0.0.1:{free_port()}"}}, limits={"retries": 2})
    assert len(world.run().of("retry")) == 2


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("#{ txt: 1 }", "unknown field `txt`"),
        ("missing()", "missing"),
        ('throw #{ kind: "dwn", message: "x" }', "`down`"),
    ],
)
def test_a_mistake_in_a_provider_fails_the_run_at_once(world, body, complaint):
    world.extension("mine", f"fn provider_mine(request) {{ {body} }}")
    result = world.run(flags="--model mine:any")
    assert result.status == "failed" and complaint in result.final["error"] and not result.of("retry")


def test_a_provider_needs_no_settings_and_can_keep_a_child(world):
    child = 'with_process("a", ["cat"], |it| it.fresh)'
    reply = f'if {child} {{ #{{ calls: [#{{ name: "list_files" }}] }} }} else {{ #{{ text: request.model }} }}'
    world.extension("mine", f"fn provider_my_own(request) {{ {reply} }}")
    assert world.run(ECHO, flags="--model my-own:small").text == "small"


def test_a_provider_can_be_tested_with_scripted_http(world):
    world.write("acme.rhai", 'fn provider_acme(request) { #{ text: http("https://acme.example").text } }')
    run = 'agent("main").run("hi", #{ model: "acme:one" }).text'
    world.write("acme_test.rhai", f'fn test_it() {{ http_replies(["hello"]); assert_eq({run}, "hello"); }}')
    assert world.cli("script", "test", "acme_test.rhai").code == 0


def test_the_rate_limit_spaces_the_requests_of_two_processes(world):
    example(world, "throttle")
    world.configure(script={"requests_a_minute": 120})
    world.extension("when", 'fn on_step(step) { append_text("times", `${clock()} `); }')
    world.extension("begun", 'fn on_start(run) { append_text("times", `${clock()} `); }')
    assert [it.finish().code for it in [world.start(read("a")), world.start(read("a"))]] == [0, 0]
    times = sorted(map(float, world.read("times").split()))
    assert times[-1] - times[0] >= 3 * 0.5


def test_two_agents_message_each_other_and_wake_the_main_one(world):
    example(world, "debate")
    world.write(
        "test_it.rhai",
        """fn test_it() {
            model_replies(["Tabs.", "Too wide.", "Narrow tabs.", "AGREED", "Noted."]);
            enter("/debate Tabs or spaces?");
            let shown = next_wake(60);
            assert_contains(shown, "critic: Too wide.");
            assert_contains(model_requests()[2].messages[-1].text, "The critic says: Too wide.");
            assert_contains(model_requests()[4].messages[0].text, `agree about "Tabs or spaces?": Narrow tabs.`);
        }""",
    )
    assert world.cli("script", "test", "test_it.rhai", f"--extension={EXAMPLES / 'debate.rhai'}").code == 0
