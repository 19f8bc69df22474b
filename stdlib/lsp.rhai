//! Speaks the Language Server Protocol to a process from `with_process`. A server that stays silent is an error.

/// Open the session, with the working folder as its root.
/// @param server: Process One that is `fresh`.
/// @param options: map? Its `initializationOptions`.
/// @param seconds: float How long to wait.
fn initialize(server, options, seconds) {
    let root = uri_of(".");
    post(server, #{ id: 0, method: "initialize", params: #{
        processId: (), rootUri: root, workspaceFolders: [#{ uri: root, name: "project" }], initializationOptions: options,
        capabilities: #{ textDocument: #{ diagnostic: #{}, publishDiagnostics: #{ versionSupport: true } } },
    } });
    let deadline = clock() + seconds;
    loop {
        let message = next_message(server, deadline) ?? throw `it did not start within ${seconds} s`;
        if message.id != 0 { continue; }
        if message.error != () { throw message.error.message; }
        return post(server, #{ method: "initialized", params: #{} });
    }
}

/// Tell a server that files were made or changed on disk.
/// @param server: Process
/// @param paths: [string]
fn files_changed(server, paths) {
    let changes = [];
    for path in paths { for kind in [1, 2] { changes.push(#{ uri: uri_of(path), type: kind }); } }
    if !changes.is_empty() { post(server, #{ method: "workspace/didChangeWatchedFiles", params: #{ changes: changes } }); }
}

/// What a server finds in a file, if it held each of some texts in turn.
/// @param server: Process
/// @param path: string
/// @param texts: [string]
/// @param seconds: float How long to wait for each.
/// @returns [array] The protocol's diagnostics, for each text.
fn diagnose(server, path, texts, seconds) {
    // What is left unread is about earlier texts.
    while next_message(server, clock()) != () {}
    let file = #{ uri: uri_of(path), version: (clock() * 1000.0).to_int() % 1000000000 * 2 + 1 };
    let found = [];
    for text in texts {
        post(server, if found.is_empty() {
            #{ method: "textDocument/didOpen", params: #{ textDocument: file + #{ languageId: language_of(path), text: text } } }
        } else {
            #{ method: "textDocument/didChange", params: #{ textDocument: file, contentChanges: [#{ text: text }] } }
        });
        found.push(diagnostics_of(server, file, seconds) ?? throw `it gave no diagnostics within ${seconds} s`);
        file.version += 1;
    }
    post(server, #{ method: "textDocument/didClose", params: #{ textDocument: #{ uri: file.uri } } });
    found
}

/// Asks for them. A server that cannot be asked publishes them, perhaps in several goes.
private fn diagnostics_of(server, file, seconds) {
    post(server, #{ id: file.version, method: "textDocument/diagnostic", params: #{ textDocument: #{ uri: file.uri } } });
    let deadline = clock() + seconds;
    let is_asked = true;
    let published = ();
    loop {
        let message = next_message(server, if is_asked || published == () { deadline } else { min(deadline, clock() + 0.5) });
        if message == () { return published; }
        if message.id == file.version {
            if message.result?.items != () { return message.result.items; }
            is_asked = false;
        } else if message.method == "textDocument/publishDiagnostics" {
            let about = message.params;
            if about.uri == file.uri && (about.version ?? file.version) == file.version { published = about.diagnostics; }
        }
    }
}

private fn post(server, message) {
    let body = to_json(message + #{ jsonrpc: "2.0" });
    server.send(`Content-Length: ${body.bytes}` + "\r\n\r\n" + body);
}

/// The next answer or notification, or `()` at the deadline. The server's own requests are answered with nothing.
private fn next_message(server, deadline) {
    loop {
        let head = server.read_until("\r\n\r\n", max(deadline - clock(), 0.0));
        if head == () { return; }
        let length = head.find_all(`(?i)content-length: *(\d+)`).pop() ?? throw "this is no language server: " + head.shorten(80);
        let message = parse_json(server.read_bytes(parse_int(length), 10) ?? throw "its message broke off");
        if message.method == () || message.id == () { return message; }
        post(server, #{ id: message.id, result: if message.method == "workspace/configuration" { message.params.items.map(|it| ()) } });
    }
}

private fn uri_of(path) {
    let uri = "file://";
    for letter in real_path(path) ?? `${cwd()}/${path}` {
        if letter in "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._~-" { uri += letter; continue; }
        for byte in `${letter}`.to_blob() { uri += "%" + (byte.to_int() + 256).to_hex().sub_string(1).to_upper(); }
    }
    uri
}

private fn language_of(path) {
    let ending = path.split(".").pop();
    #{
        py: "python", pyi: "python", rs: "rust", rb: "ruby", sh: "shellscript", cs: "csharp", kt: "kotlin", h: "c", cc: "cpp",
        js: "javascript", jsx: "javascriptreact", ts: "typescript", tsx: "typescriptreact", md: "markdown", yml: "yaml",
    }[ending] ?? ending
}
