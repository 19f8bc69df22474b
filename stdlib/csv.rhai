//! CSV and TSV files, as spreadsheets save and open them.

/// The rows of a table, read as `rhagent batch` reads them. An error names the file and the line.
/// @param path: string
/// @returns [map] Each row's cells as text, by column.
fn read(path) { read_csv(path) }

/// Replace a file with rows as CSV. Text that looks like a formula stays text.
/// @param path: string
/// @param rows: [map]
/// @param columns: [string] Which fields, in order.
fn write(path, rows, columns) {
    // Without the mark, Excel would not read it as UTF-8.
    write_text(path, "\uFEFF" + to_csv(rows, columns));
}
