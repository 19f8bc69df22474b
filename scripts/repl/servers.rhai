//! The prompts of MCP servers, as the commands /SERVER:PROMPT, and their resources, as the mentions @SERVER:URI.

/// The prompts that are known without starting anything, each with its `server` and `command`.
fn prompts() {
    let all = [];
    for server in listing("servers") {
        for prompt in server.prompts {
            prompt.description = trim(`${prompt.arguments.map(|it| it.name + "= ").join("")}${prompt.description}`);
            all.push(prompt + #{ server: server.name, command: `/${server.name}:${prompt.name}`.replace_all(`\s+`, "-") });
        }
    }
    all
}

/// Makes sure that a server's prompts are known, if there is such a server.
fn learn(name) {
    if listing("servers").some(|it| it.name == name && it.tools == ()) { tools(); }
}

/// A prompt's `text` and `images`. Arguments are given as name=value or in order, and the last takes what is left.
fn fill(prompt, rest) {
    let names = prompt.arguments.map(|it| it.name);
    let args = #{};
    let unnamed = [];
    for word in rest.find_all(`(?:[^\s"]|"[^"]*"|")+`) {
        let parts = word.split("=", 2);
        if parts.len() == 2 && parts[0] !in names && !names.is_empty() && !parts[0].find_all(`^[a-z_]+$`).is_empty() {
            throw `${prompt.command} has no argument ${parts[0]}, only ${names.join(", ")}; put quotes around a value with an =`;
        }
        if parts.len() == 2 && parts[0] in names { args[parts[0]] = unquoted(parts[1]); } else { unnamed.push(unquoted(word)); }
    }
    let open = names.filter(|name| name !in args);
    for (name, at) in open.extract(0, unnamed.len()) {
        args[name] = if at == open.len() - 1 { unnamed.extract(at).join(" ") } else { unnamed[at] };
    }
    let missing = prompt.arguments.filter(|it| it.required == true && it.name !in args);
    if !missing.is_empty() { throw `${prompt.command} needs ${missing.map(|it| it.name + "=").join(" and ")}`; }
    let filled = read_prompt(prompt.server, prompt.name, args);
    if open.is_empty() && !unnamed.is_empty() { filled.text += "\n\n" + unnamed.join(" "); }
    filled
}

/// The known resources that a mention could go on to name.
fn resources(start) {
    let all = [];
    for server in listing("servers") { for uri in server.resources { all.push(`${server.name}:${uri}`); } }
    all.filter(|it| it.starts_with(start)).extract(0, 50)
}

/// The text and the images of the resource that a mention names. There are none if it names no server.
fn attachments(mention) {
    let parts = mention.split(":", 2);
    if parts.len() < 2 || !listing("servers").some(|it| it.name == parts[0]) { return []; }
    let resource = read_resource(parts[0], parts[1]);
    [#{ name: mention, text: resource.text }] + resource.images.map(|it| #{ image: it })
}

private fn unquoted(word) { word.find_all(`^"(.*)"$`).get(0) ?? word }
