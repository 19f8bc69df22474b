//! How `doc` words an entry.

/// The whole description of a tool, object, agent, skill or function.
/// @param kind: string One of those five words.
/// @param entry: map What `rhagent doc NAME --json` prints.
/// @returns string
fn describe(kind, entry) {
    let lines = switch kind {
        "agent" => {
            let tools = if type_of(entry.tools) == "string" { entry.tools } else { to_json(entry.tools) };
            let settings = [`tools: ${tools}`, `model: ${entry.model ?? "inherit"}`];
            [`agent ${entry.name}`, "", entry.description, ""] + settings + ["", entry.prompt]
        }
        "skill" => {
            let args = entry.args ?? #{};
            let args = zip(args.keys(), args.values(), |name, meaning| "  $" + `${name}  ${meaning}`);
            [`skill ${entry.name}`, "", entry.description] + args + ["", entry.body]
        }
        "object" => [entry.name, ""] + entry.members.map(|it| `  ${it.name}(${it.signature})  ${first_line(it.description)}`),
        _ => return of_contract(kind, entry).join("\n").replace_all("(?m)[^\\S\\n]+$", ""),
    };
    lines.join("\n")
}

/// A function's name, parameters and result on one line.
/// @param contract: map
/// @returns string
fn heading(contract) {
    let returns = if contract.returns.kind == "any" { "" } else { " -> " + type_name(contract.returns) };
    `${contract.name}(${contract.signature})${returns}`
}

/// A parameter's name and type.
/// @param parameter: map
/// @returns string
fn typed(parameter) {
    `${parameter.name}: ${type_name(parameter["type"])}${if parameter.required { "" } else { " (optional)" }}`
}

private fn of_contract(kind, contract) {
    let lines = [heading(contract), "", contract.description, ""] + fields(contract.parameters, "  ");
    lines.push(`  returns ${type_name(contract.returns)}  ${contract.returns.description}`);
    lines += records(contract.returns, "    ");
    if kind == "tool" { lines += ["", `gate: ${contract.gate}, tag: ${contract["tag"]}`]; }
    lines
}

private fn fields(parameters, indent) {
    let lines = [];
    for parameter in parameters {
        let meaning = parameter.description ?? parameter["type"].description ?? "";
        lines.push(`${indent}${typed(parameter)}  ${meaning.replace("\n", " ")}`);
        lines += records(parameter["type"], indent + "  ");
    }
    lines
}

/// The fields of the records that a type is made of.
private fn records(shape, indent) {
    let lines = fields(shape.fields ?? [], indent);
    for inner in shape.arguments ?? [] { lines += records(inner, indent); }
    lines
}

private fn type_name(shape) {
    let inner = (shape.arguments ?? []).map(|it| type_name(it)) + (shape["values"] ?? []).map(|it| to_json(it));
    if shape.kind == "union" { return inner.join(" | "); }
    if inner.is_empty() { shape.name } else { `${shape.name}[${inner.join(", ")}]` }
}

private fn first_line(text) { text.find_all("\\S(?:.*\\S)?").get(0) ?? "" }
