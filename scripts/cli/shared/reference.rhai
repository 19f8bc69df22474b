//! The Rhai API as a Markdown page, and as the definition files that editors read.

/// The page, without its last line break.
fn page() {
    let blocks = ["# Rhai reference", "`rhagent doc` generates this page, and `rhagent doc NAME` shows one entry."];
    let section = ();
    for entry in catalog("functions") {
        if entry.section != section { blocks.push("## " + entry.section); }
        section = entry.section;
        let returns = if entry.returns.kind == "any" { "" } else { " -> " + type_name(entry.returns) };
        blocks.push("**`" + `${entry.name}(${entry.signature})${returns}` + "`**  \n" + entry.description);
        let details = meanings(entry);
        if !details.is_empty() { blocks.push(details.join("\n")); }
    }
    blocks.join("\n\n")
}

/// The text of each file by its name: one for the native functions, and one for each module.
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
        let shape = parameter["type"];
        let typed = `${parameter.name}: ${type_name(shape)}${if parameter.required { "" } else { " (optional)" }}`;
        if shape.description != () { lines.push("- `" + typed + "`: " + shape.description); }
    }
    if entry.returns.description != () { lines.push("- `returns`: " + entry.returns.description); }
    lines
}

private fn type_name(shape) {
    let inner = (shape.arguments ?? []).map(|it| type_name(it));
    if inner.is_empty() { shape.name } else { `${shape.name}[${inner.join(", ")}]` }
}

private fn declared_type(shape) { if shape.kind == "any" { "?" } else { shape.name } }
