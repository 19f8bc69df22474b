//! CSV and TSV files, as spreadsheets save and open them.

/// The rows of a table, read as `rhagent batch` reads them. An error names the file and the line.
/// @param path: string
/// @returns [map] Each row's cells as text, by column.
fn read(path) {
    let text = read_text(path);
    if "\uFFFD" in text { throw `${path}: this is not UTF-8 text; save the file as "CSV UTF-8"`; }
    try { return parse_csv(text); } catch (error) { throw path + error.sub_string("CSV".len()); }
}

/// Replace a file with rows as CSV. Text that looks like a formula stays text.
/// @param path: string
/// @param rows: [map]
/// @param columns: [string] Which fields, in order.
fn write(path, rows, columns) {
    // Without the mark, Excel would not read it as UTF-8.
    write_text(path, "\uFEFF" + to_csv(rows, columns));
}
