//! A streaming provider with a wire format of its own: `rhagent --model acme:MODEL`.
//!
//! The server answers POST /generate with a line of JSON for each piece: {"say"}, {"use", "input"}, and last {"done"}.
//!
//!     [providers.acme]
//!     base_url = "http://localhost:9000"
//!     api_key_env = "ACME_API_KEY"

fn provider_acme(request) {
    let reply = #{ text: "", calls: [] };
    let answer = http(request.base_url + "/generate", #{
        headers: #{ "X-Acme-Key": request.key },
        json: #{ engine: request.model, preamble: request.system, turns: request.messages.map(|it| turn(it)), tools: request.tools },
        each_line: |line| {
            if line == "" { return; }
            let piece = parse_json(line);
            if "say" in piece { reply.text += piece.say; request.emit(piece.say); }
            if "use" in piece { reply.calls.push(#{ name: piece["use"], args: piece.input }); }
            if "done" in piece { reply.usage = #{ input_tokens: piece.done.read, output_tokens: piece.done.written }; }
        },
    });
    if answer.status != 200 { throw #{ kind: kind_of(answer.status), message: `${answer.status} ${answer.text}` }; }
    if reply.usage == () { throw #{ kind: "down", message: "the reply broke off" }; }
    reply
}

private fn turn(message) {
    #{ from: message.role, say: message.text, uses: (message.calls ?? []).map(|it| #{ "use": it.name, input: it.args }) }
}

/// The kind tells rhagent whether to try again, summarise or give up.
private fn kind_of(status) {
    switch status { 401 => "unusable", 413 => "overflow", 429 => "rate_limited", 500..600 => "down", _ => "rejected" }
}
