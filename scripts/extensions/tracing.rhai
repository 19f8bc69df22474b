//! Sends OpenTelemetry spans for runs, model requests and tool calls, by the GenAI conventions.
//! @when script.tracing
//!
//! It needs a collector that takes OTLP as JSON over HTTP. It reads OTEL_EXPORTER_OTLP_ENDPOINT,
//! OTEL_EXPORTER_OTLP_HEADERS and OTEL_SERVICE_NAME, or config.toml:
//!
//!     [script.tracing]
//!     endpoint = "http://localhost:4318"
//!     content = false    # true adds prompts, answers, arguments, results and error messages

import "std/otlp" as otlp;

/// @events start step tool_call tool_result result
fn on_event(event) {
    switch event.type {
        "start" => run_state.set("run", event),
        "tool_call" => run_state.set(`call ${event.id}`, event),
        "step" => keep(event, request_span(event)),
        "tool_result" => keep(event, call_span(event)),
        "result" => keep(event, run_span(event)),
    }
}

private fn run_span(event) {
    let start = run_state.get("run") ?? event;
    let attributes = of_model("invoke_agent", event.model ?? start.model, event) + #{ "gen_ai.agent.name": event.agent };
    if wants_content() {
        attributes["gen_ai.input.messages"] = to_json([message("user", start.task)]);
        attributes["gen_ai.output.messages"] = to_json([message("assistant", event.text) + #{ finish_reason: if event.status == "ok" { "stop" } else { "error" } }]);
    }
    // A subagent's span lies within the call that started it.
    let parent = if event["call"] != () { `${event.parent} ${event["call"]}` } else { event.parent };
    let error = if event.status != "ok" { #{ type: event.stop_reason ?? event.status, message: if wants_content() { event.error } } };
    #{ name: `invoke_agent ${event.agent}`, id: event.run, parent: parent, start: clock(start.time), attributes: attributes, error: error }
}

private fn request_span(event) {
    let attributes = of_model("chat", event.model, event);
    let id = `${event.run} step ${run_state.get("spans")}`;
    #{ name: `chat ${attributes["gen_ai.request.model"]}`, id: id, parent: event.run, start: clock(event.time) - event.ms / 1000.0, attributes: attributes, is_client: true }
}

private fn call_span(event) {
    let made = run_state.get(`call ${event.id}`) ?? event;
    run_state.remove(`call ${event.id}`);
    let attributes = #{ "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": event.tool, "gen_ai.tool.call.id": event.id, "gen_ai.tool.type": "function" };
    if wants_content() { attributes += #{ "gen_ai.tool.call.arguments": to_json(made.args), "gen_ai.tool.call.result": event.text }; }
    let error = if event.is_error { #{ type: "tool_error" } };
    // A script's own call belongs to no run of an agent.
    let parent = if run_state.get("run") != () { event.run } else { event.parent };
    #{ name: `execute_tool ${event.tool}`, id: `${event.run} ${event.id}`, parent: parent, start: clock(made.time), attributes: attributes, error: error }
}

private fn of_model(operation, model, event) {
    let name = `${model}`.split(":", 2);
    #{
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": #{ gemini: "gcp.gemini", mistral: "mistral_ai", xai: "x_ai" }[name[0]] ?? name[0],
        "gen_ai.request.model": name[-1],
        "gen_ai.conversation.id": event.conversation,
        "gen_ai.usage.input_tokens": event.usage.input_tokens,
        "gen_ai.usage.output_tokens": event.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": event.usage.cached_tokens,
    }
}

private fn message(role, text) { #{ role: role, parts: [#{ type: "text", content: text }] } }

private fn wants_content() { config().script.tracing.content == true }

/// Spans go out when their run ends, and fifty at a time during a long one.
private fn keep(event, span) {
    let waiting = (run_state.get("waiting") ?? []) + [span + #{ trace: event.parent ?? event.run, end: clock(event.time) }];
    let goes_on = event.type != "result" && run_state.get("run") != () && waiting.len() < 50;
    run_state.set("spans", (run_state.get("spans") ?? 0) + 1);
    run_state.set("waiting", if goes_on { waiting });
    if !goes_on { otlp::send_spans(waiting, config().script.tracing.endpoint); }
}
