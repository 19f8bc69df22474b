//! Text for prompts and reports.

/// Fill a template. Its common indentation and the blank lines around it are dropped, so it can be written in place.
/// A placeholder with no value throws, and values are never expanded in turn.
/// @param template: string Text with `$name` placeholders. `$$` is a dollar sign.
/// @param values: map A value for each name.
/// @returns string The filled text.
fn fill(template, values) {
    let pieces = without_indentation(template).split("$$");
    for piece in pieces {
        for name in piece.find_all("\\$([\\p{L}_][\\p{L}\\p{N}_]*)") {
            if name !in values { throw `the template has no value for $${name}`; }
        }
    }
    pieces.map(|piece| substitute(piece, values)).join("$")
}

/// Text in a Markdown code fence that nothing in it can close.
/// @param text: string
/// @returns string The fenced text.
fn fence(text) {
    let mark = "```";
    while mark in text { mark += "`"; }
    let line_end = if text == "" || text.ends_with("\n") { "" } else { "\n" };
    mark + "\n" + text + line_end + mark
}

/// The end of a text, such as a long log.
/// @param text: string
/// @param count: int How many lines to keep.
/// @returns string Those lines, after a note of how many were left out.
fn tail(text, count) {
    let lines = text.split("\n");
    if lines[-1] == "" { lines.pop(); }
    let dropped = lines.len() - count;
    if dropped <= 0 { return lines.join("\n"); }
    ([`[${dropped} earlier lines left out]`] + lines.extract(dropped)).join("\n")
}

private fn without_indentation(text) {
    let indents = text.find_all("(?m)^([ \\t]*)\\S").map(|indent| indent.len());
    let common = indents.reduce(|least, indent| min(least, indent), text.len());
    let text = text.split("\n").map(|line| line.sub_string(common)).join("\n");
    text.find_all("(?s)^(?:[ \\t]*\\n)*(.*?)\\s*$")[0]
}
