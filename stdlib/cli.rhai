//! What subcommands have in common.

/// End the command as bad usage, with exit code 2.
/// @param message: string
fn refuse(message) {
    log("error", message);
    exit(2);
}

/// Call a closure, and `refuse` with whatever it throws.
/// @param work: Fn
/// @returns any Its value.
fn or_refuse(work) {
    try { return work.call(); } catch (error) { refuse(if type_of(error) == "map" { error.message } else { error }); }
}

/// Print a listing: one array under `--json`, and otherwise a table.
/// @param rows: array
/// @param cells: Fn Takes a row, and gives its cells.
fn list(rows, cells) {
    if flags().json { return print_json(rows); }
    let table = [];
    for row in rows { table.push(cells.call(row)); }
    print_table(table);
}

/// Say briefly what is wrong with the set-up, as a run does when it starts.
fn show_notes() {
    for note in or_refuse(|| catalog("notes")) { log(note); }
}

/// Whether writing a file would replace something. Unlike `exists`, it counts a link that leads nowhere.
/// @param path: string
/// @returns bool
fn is_taken(path) { exists(path) || is_link(path) }

/// A count with its noun, such as `2 errors`.
/// @param count: int
/// @param noun: string
/// @returns string
fn counted(count, noun) { `${count} ${noun}${if count == 1 { "" } else { "s" }}` }

/// A value as it reads in a sentence: text as it is, nothing for `()`, and anything else as JSON.
/// @param value: any
/// @returns string
fn plain(value) { if type_of(value) in ["string", "()"] { `${value}` } else { to_json(value) } }
