//! A Jupyter notebook as text: each cell under a line such as `# %% code 3`, with its outputs after `#>`.

/// A notebook's cells as text.
/// @param json: string The file's text.
/// @returns string Or `()` if it is no notebook.
fn as_cells(json) {
    parsed(json)?.cells?.map(|cell, at| [`# %% ${cell.cell_type} ${at + 1}`, whole(cell.source)] + outputs(cell))
        ?.map(|lines| lines.join("\n"))?.join("\n")
}

/// The file's text after an edit of `as_cells`. A cell whose source changes loses its outputs.
/// @param json: string The file's text.
/// @param edit: map The arguments of `edit_file`.
/// @returns string Or `()` if the edit does not fit the cells exactly once.
fn edited(json, edit) {
    let text = as_cells(json);
    if text == () { return; }
    for change in edit.edits ?? [edit] {
        let times = if (change.old_string ?? "") == "" { 0 } else { text.split(change.old_string).len() - 1 };
        if times == 0 || (times > 1 && change.replace_all != true) { return; }
        text = text.split(change.old_string).join(change.new_string);
    }
    let notebook = parsed(json);
    let before = notebook.cells;
    notebook.cells = [];
    let blocks = text.replace_all(`(?m)\n?^# %% (code|markdown|raw)\b`, "\x00$1").split("\x00");
    if trim(blocks[0]) != "" { blocks[0] = "code\n" + blocks[0]; } else { blocks.remove(0); }
    for block in blocks {
        let parts = block.split("\n", 2);
        let heading = parts[0].split();
        let at = parse_int(heading.get(1)?.find_all(`^\d{1,6}$`)?.get(0) ?? "0") - 1;
        let old = if at >= 0 { before.get(at) };
        if old != () { before[at] = (); }
        notebook.cells.push(cell(notebook, old, heading[0], parts.get(1) ?? ""));
    }
    // Jupyter indents by one space, and Colab by two.
    let indent = json.find_all(`^\{\r?\n([ \t]*)`).get(0) ?? " ";
    let lines = to_pretty_json(notebook).split("\n").map(|line| {
        let depth = line.find_all("^ *")[0].len();
        let margin = "";
        for level in 0..depth / 2 { margin += indent; }
        margin + line.sub_string(depth)
    });
    lines.join(if "\r\n" in json { "\r\n" } else { "\n" }) + json.find_all(`\s*$`)[0]
}

private fn cell(notebook, old, kind, text) {
    let shown = if old == () { [] } else { outputs(old) };
    let source = if shown.is_empty() { text } else { text.replace_all(`(?m)\n^#> .*$`, "") };
    if old != () && old.cell_type == kind && source == whole(old.source) { return old; }
    let cell = old ?? #{ metadata: #{} };
    if old == () && (notebook.nbformat_minor ?? 0) >= 5 { cell.id = fingerprint([notebook.cells.len(), source, now()]).sub_string(0, 8); }
    cell += #{ cell_type: kind, source: source.find_all(`.*\n|.+`), outputs: [], execution_count: () };
    if kind != "code" { cell.remove("outputs"); cell.remove("execution_count"); }
    cell
}

private fn outputs(cell) {
    let lines = [];
    for output in cell.outputs ?? [] {
        let data = output.data ?? #{};
        let text = if output.ename != () { `${output.ename}: ${output.evalue}` } else { whole(output.text ?? data["text/plain"] ?? "") };
        lines += text.find_all(".+") + data.keys().filter(|it| it.starts_with("image/")).map(|it| `[${it}]`);
    }
    let shown = lines.extract(0, 20).map(|line| "#> " + line.shorten(200));
    if lines.len() > 20 { shown.push(`#> [${lines.len() - 20} more lines]`); }
    shown
}

private fn whole(text) { if type_of(text) == "array" { text.join("") } else { text ?? "" } }

private fn parsed(json) {
    try {
        let notebook = parse_json(json);
        if type_of(notebook.cells) == "array" { return notebook; }
    } catch { }
    return;
}
