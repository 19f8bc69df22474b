//! Shows the model a Jupyter notebook as its cells, and turns its edits of those into edits of the file.

fn on_call(request) {
    if request.tool != "edit_file" || !request.path.to_lower().ends_with(".ipynb") { return; }
    import "std/notebook" as notebook;
    let file = if request.path.starts_with("/") { request.path } else { `${request.root}/${request.path}` };
    if !exists(file) { return; }
    let before = read_text(file);
    let after = notebook::edited(before, request.args);
    if after != () { request.args = #{ path: request.args.path, old_string: before, new_string: after }; }
}

fn on_result(request, output) {
    if request.tool != "read_file" || request.is_error || !request.args.path.to_lower().ends_with(".ipynb") { return; }
    import "std/notebook" as notebook;
    let path = request.args.path;
    let cells = notebook::as_cells(read_text(if path[0] in ['/', '~'] { path } else { `${request.cwd}/${path}` }));
    if cells == () { return; }
    let lines = cells.split("\n").map(|line, at| `${at + 1}${"\t"}${line}`);
    let page = lines.extract(max(request.args.offset ?? 1, 1) - 1, request.args.limit ?? lines.len());
    page.join("\n") + `${"\n"}[A notebook of ${lines.len()} lines, as cells. Edit this text with edit_file. ` +
        "A new `# %% code` or `# %% markdown` line begins a cell, and `#>` lines are outputs.]"
}
