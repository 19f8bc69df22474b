import "std/notebook" as notebook;

fn test_an_edited_cell_loses_its_outputs_and_the_others_keep_theirs() {
    let cell = |source| #{ cell_type: "code", metadata: #{}, source: [source], execution_count: 1, outputs: [#{ output_type: "stream", text: ["out"] }] };
    let json = to_json(#{ nbformat: 4, cells: [cell.call("a = 1"), cell.call("b = 2")] });
    assert_contains(notebook::as_cells(json), "# %% code 2\nb = 2");
    let cells = parse_json(notebook::edited(json, #{ old_string: "b = 2", new_string: "b = 3" })).cells;
    assert_eq(cells.map(|it| [it.source, it.outputs.len()]), [[["a = 1"], 1], [["b = 3"], 0]]);
    assert_eq(notebook::as_cells("[]"), ());
}
