//! Sends spans to an OpenTelemetry collector, as OTLP in JSON over HTTP.

/// Send spans, with the headers of OTEL_EXPORTER_OTLP_HEADERS. It throws unless the collector takes them within 3 s.
/// @param spans: [map] Each has a `name`, `attributes`, its `start` and `end` as `clock` counts, and any texts that
/// stand for its `trace`, its `id` and its `parent`. It may have `is_client`, and an `error` with `type` and `message`.
/// @param endpoint: string? By default OTEL_EXPORTER_OTLP_ENDPOINT, or else http://localhost:4318.
fn send_spans(spans, endpoint) {
    let base = endpoint ?? env("OTEL_EXPORTER_OTLP_ENDPOINT") ?? "http://localhost:4318";
    let own = if endpoint == () { env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") };
    let resource = #{ attributes: key_values(#{ "service.name": env("OTEL_SERVICE_NAME") ?? "rhagent" }) };
    let scoped = #{ scope: #{ name: "rhagent" }, spans: spans.map(|span| encoded(span)) };
    let answer = http(own ?? base.replace_all("(/v1/traces)?/*$", "") + "/v1/traces", #{
        json: #{ resourceSpans: [#{ resource: resource, scopeSpans: [scoped] }] },
        headers: headers_in(env("OTEL_EXPORTER_OTLP_TRACES_HEADERS") ?? env("OTEL_EXPORTER_OTLP_HEADERS") ?? ""),
        timeout_seconds: 3,
    });
    if answer.status >= 300 { throw `the collector refused the spans with ${answer.status}: ${answer.text.shorten(200)}`; }
}

private fn encoded(span) {
    #{
        traceId: sha256(`trace ${span.trace}`).sub_string(0, 32),
        spanId: sha256(span.id).sub_string(0, 16),
        parentSpanId: if span.parent == () { "" } else { sha256(span.parent).sub_string(0, 16) },
        name: span.name,
        kind: if span.is_client == true { 3 } else { 1 },
        startTimeUnixNano: nanoseconds(span.start),
        endTimeUnixNano: nanoseconds(span.end),
        attributes: key_values(span.attributes + #{ "error.type": span.error?.type }),
        status: if span.error == () { #{} } else { #{ code: 2, message: span.error.message ?? "" } },
    }
}

private fn nanoseconds(seconds) { `${(seconds * 1000.0).round().to_int()}000000` }

private fn key_values(attributes) {
    let pairs = [];
    for key in attributes.keys() {
        let value = attributes[key];
        let typed = switch type_of(value) {
            "i64" => #{ intValue: `${value}` },
            "f64" => #{ doubleValue: value },
            "bool" => #{ boolValue: value },
            _ => #{ stringValue: `${value}` },
        };
        if value != () { pairs.push(#{ key: key, value: typed }); }
    }
    pairs
}

/// Reads `name=value,name=value`, in which a value may be percent-encoded.
private fn headers_in(text) {
    let headers = #{};
    for pair in text.split(",").filter(|it| "=" in it).map(|it| it.split("=", 2)) {
        let bytes = blob();
        for piece in trim(pair[1]).find_all(`%[0-9A-Fa-f]{2}|.`) {
            if piece.len() == 3 { bytes.push(parse_int(piece.sub_string(1), 16)); } else { bytes += piece.to_blob(); }
        }
        headers[trim(pair[0])] = bytes.as_string();
    }
    headers
}
