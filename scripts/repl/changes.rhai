//! What /diff shows: a list of the files, and then each one's diff. A file that was moved counts as one.

import "repl/look" as look;
import "repl/calls" as calls;

fn show_all(diff) {
    let files = with_renames(calls::split_diff(diff));
    look::table(files.map(|file| [calls::diff_title(file), calls::diff_size(file)]));
    show("");
    for file in files.filter(|file| "\n@@" in file || "\n[" in file) {
        let hidden = calls::show_diff(file, (), 2000);
        if hidden > 0 { look::note(`${look::counted(hidden, "more line")} of this file are left out.`); }
    }
}

// A removed file and a new one are one file if they share over half of their lines.
private fn with_renames(files) {
    let removed = files.filter(|file| "\n+++ /dev/null\n" in file).extract(0, 200).map(|file| contents(file));
    let added = files.filter(|file| file.starts_with("--- /dev/null")).extract(0, 200).map(|file| contents(file));
    for old in removed {
        let at = added.index_of(|it| it.lines == old.lines && !old.lines.is_empty());
        if at < 0 && removed.len() * added.len() <= 400 { at = added.index_of(|it| are_alike(old, it)); }
        if at < 0 { continue; }
        let now = added.remove(at);
        let moved = diff_texts(old.lines.join(""), now.lines.join(""), old.name, now.name);
        files[files.index_of(now.diff)] = if moved == "" { `--- ${old.name}${"\n"}+++ ${now.name}${"\n"}` } else { moved };
        files.remove(files.index_of(old.diff));
    }
    files
}

private fn contents(diff) {
    let names = diff.find_all(`(?m)^(?:---|\+\+\+) (.*)`).extract(0, 2);
    #{ diff: diff, name: names.find(|name| name != "/dev/null"), lines: diff.find_all(`(?m)^[-+](.*\n)`).extract(2) }
}

private fn are_alike(old, now) {
    let known = #{};
    for line in old.lines { known[line] = true; }
    let common = 0;
    for line in now.lines { if line in known { common += 1; } }
    2 * common > max(old.lines.len(), now.lines.len())
}
