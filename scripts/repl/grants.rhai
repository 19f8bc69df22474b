//! /permissions: lists what "always" allows, and takes it back.

import "extensions/sandbox" as sandbox;
import "repl/look" as look;

/// Lists the grants, or with `remove N` or `clear` takes them back.
fn manage(repl, rest) {
    let words = look::words(rest);
    let rows = grants().map(|grant| grant + #{ place: `this ${grant.lasts}` });
    if modes().some(|mode| mode.name == "sandbox") {
        for key in sandbox::granted() { rows.push(#{ key: key, place: "the sandbox" }); }
    }
    if words.is_empty() { return list(rows); }
    let removed = if words == ["clear"] { rows } else { rows.filter(|row, at| words[0] == "remove" && `${at + 1}` in words) };
    if removed.is_empty() && words != ["clear"] { throw "write /permissions remove N, with a number from /permissions"; }
    for row in removed {
        if row.lasts == () { sandbox::revoke(row.key[0], row.key[1]); } else { revoke(row); }
    }
    look::done(`Removed ${look::counted(removed.len(), "permission")}.`);
}

private fn list(rows) {
    if rows.is_empty() { look::note(`Nothing is allowed by "always".`); }
    let lines = [];
    for (row, at) in rows {
        lines.push([`${at + 1} ${row.key[0]}`, [look::first_line(`${row.key[-1]}`), paint(`  for ${row.place}`, "dim")]]);
    }
    look::table(lines);
    let settings = permissions();
    for name in settings.keys() {
        if name != "mode" && !settings[name].is_empty() { look::note(`config.toml has ${name}: ${settings[name].join(", ")}`); }
    }
    if !rows.is_empty() { look::note("/permissions remove N takes one back, and /permissions clear all of them."); }
}
