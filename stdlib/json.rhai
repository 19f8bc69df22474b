//! JSON files. For JSON in a string, use `parse_json` and `to_json`.

/// The value in a JSON file. An error names the file and the line.
/// @param path: string
/// @returns any The value.
fn read(path) {
    let text = read_text(path);
    try { return parse_json(text); } catch (error) { throw `${path}: ${error}`; }
}

/// Replace a file with a value as indented JSON.
/// @param path: string
/// @param value: any
fn write(path, value) {
    write_text(path, to_pretty_json(value) + "\n");
}
