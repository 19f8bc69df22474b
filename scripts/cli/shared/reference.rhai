//! The Rhai API as a Markdown page, and as the definition files that editors read.

import "std/docs" as docs;

// The page leaves out the shipped scripts' insides, which `rhagent doc NAME` still finds.
private fn is_listed(entry) {
    let script = entry.section.find_all(`^.import "(.*)"`).pop();
    if script == () { return entry.name !in inner_natives(); }
    script in ["context", "policy", "repl", "roster"]
        || script.sub_string("std/".len()) in ["csv", "files", "flow", "git", "json", "text", "toml"]
}

private fn inner_natives() {
    [
        "approve_pending", "ask_editor", "ask_model", "check_extension", "denied_prefix", "diff_texts", "doc_data",
        "evaluate", "find_model", "find_paths", "guarded_names", "instructions_for", "is_link", "listing", "parse_csv",
        "parse_toml", "read_attachment", "read_prompt", "read_resource", "remove_path", "restricts", "run_shown",
        "set_theme", "shipped_text", "status_lines", "store_key", "substitute", "take_shown", "tell_editor", "to_csv",
        "to_toml", "unknown_name", "url_host",
    ]
}

/// The page, without its last line break.
fn page() {
    let about = "`rhagent doc` generates this page, and `rhagent doc NAME` shows one entry. That also finds the functions\n"
        + "inside the shipped scripts, such as `shell::readers`, and `rhagent apropos REGEX` searches them.";
    let blocks = ["# Rhai reference", about];
    let section = ();
    for entry in catalog("functions").filter(|it| is_listed(it)) {
        if entry.section != section { blocks.push("## " + entry.section); }
        section = entry.section;
        blocks.push("**`" + docs::heading(entry) + "`**  \n" + entry.description);
        let details = meanings(entry);
        if !details.is_empty() { blocks.push(details.join("\n")); }
    }
    blocks.join("\n\n")
}

/// The text of each file by its name: one for the native functions, and one for each script.
fn definition_files() {
    let stores = ["state", "project_state", "conversation_state", "run_state"].map(|it| "\nlet " + it + ": State;\n");
    let files = #{ "rhagent.d.rhai": "module static;\n" + stores.join("") };
    for entry in catalog("functions").filter(|it| it.section != "The hooks of an extension") {
        let path = entry.section.split('"').get(1);
        let name = (path ?? "rhagent").split("/").join("-") + ".d.rhai";
        files[name] = (files[name] ?? "module \"" + path + "\";\n") + declarations(entry);
    }
    files
}

/// One declaration for each number of arguments that the function takes.
private fn declarations(entry) {
    let parts = entry.name.split("::")[-1].split(".");
    let name = parts.pop();
    let receiver = parts.map(|owner| if owner == "state" { "_: State" } else { "_: " + owner });
    let parameters = entry.parameters.map(|it| `${it.name}: ${declared_type(it["type"])}`);
    let comment = "\n/// " + entry.description.split("\n").join("\n/// ") + "\n";
    let text = "";
    for count in entry.parameters.filter(|it| it.required).len()..=parameters.len() {
        let given = receiver + parameters.extract(0, count);
        text += comment + `fn ${name}(${given.join(", ")}) -> ${declared_type(entry.returns)};` + "\n";
    }
    text
}

private fn meanings(entry) {
    let lines = [];
    for parameter in entry.parameters {
        let meaning = parameter["type"].description;
        if meaning != () { lines.push("- `" + docs::typed(parameter) + "`: " + meaning); }
    }
    if entry.returns.description != () { lines.push("- `returns`: " + entry.returns.description); }
    lines
}

private fn declared_type(shape) { if shape.kind == "any" { "?" } else { shape.name } }
