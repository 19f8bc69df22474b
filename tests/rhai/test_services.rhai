import "std/lsp" as lsp;
import "std/otlp" as otlp;

fn test_a_span_is_posted_to_the_collector() {
    http_replies(["{}"]);
    otlp::send_spans([#{ name: "work", attributes: #{}, start: 1.0, end: 2.0, trace: "t", id: "s" }], "http://collector.example");
    let sent = http_requests()[0];
    assert_eq(sent.url, "http://collector.example/v1/traces");
    assert_eq(sent.json.resourceSpans[0].scopeSpans[0].spans[0].name, "work");
}

fn test_a_language_server_judges_each_text() {
    write_text("a.py", "");
    let found = with_process("ruff", ["ruff", "server"], |server| {
        lsp::initialize(server, (), 30);
        lsp::files_changed(server, ["a.py"]);
        lsp::diagnose(server, "a.py", ["x = 1\n", "print(y)\n"], 30)
    });
    assert_eq(found.map(|all| all.map(|it| it.code)), [[], ["F821"]]);
}
