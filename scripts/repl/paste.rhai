//! Pastes: long ones fold to a line, a dropped file becomes an @mention, and so does the clipboard's image.

import "repl/look" as look;

fn folded(repl, text, before) {
    let file = if before.get(0) !in ['!', '=', '/'] { dropped(text) };
    if file != () { return mention(before, file); }
    let lines = text.find_all("(?m)^.*\\S").len();
    if lines <= 10 && text.len() <= 1000 { return text; }
    let pastes = repl.pastes ?? #{};
    let size = if lines > 1 { `${lines} lines` } else { `${text.len()} characters` };
    let label = `[Paste ${pastes.len() + 1}: ${size}]`;
    pastes[label] = text;
    repl.pastes = pastes;
    label
}

fn unfolded(repl, line) {
    let pastes = repl.pastes ?? #{};
    let whole = "";
    for label in line.find_all(`\[Paste \d+: \d+ \w+\]`) {
        let parts = line.split(label, 2);
        whole += parts[0] + (pastes[label] ?? label);
        line = parts[1];
    }
    whole + line
}

/// Saves the clipboard's image, and mentions it in the draft.
fn image(repl) {
    let ran = exec(["sh", "-c", clipboard_to_file()], #{ timeout_seconds: 5, confine: false });
    if ran.code != 0 { return look::note("The clipboard has no image, or wl-paste, xclip or osascript cannot reach it."); }
    repl.draft += mention(repl.draft, trim(ran.stdout));
}

/// A shell script that writes the image to a new file, and prints its name.
fn clipboard_to_file() {
    `folder=$(mktemp -d) && file=$folder/clipboard.png || exit
    wl-paste --type image/png >"$file" || xclip -selection clipboard -target image/png -out >"$file" ||
        osascript -e 'on run {f}' -e 'write (the clipboard as «class PNGf») to (open for access POSIX file f with write permission)' -e end "$file"
    if [ "$(head -c 4 "$file" | tail -c 3)" = PNG ]; then echo "$file"; else rm -r "$folder"; exit 1; fi`
}

// Terminals paste a dropped file as its absolute path: quoted, with backslashes, or as a URL.
private fn dropped(text) {
    let given = trim(text);
    if given.len() > 1000 || "\n" in given { return; }
    let path = given.find_all(`^['"](/.*)['"]$`).get(0)?.replace_all(`'\\''`, "'") ?? given.replace_all(`\\(.)`, "$1");
    if path.starts_with("file:///") { path = percent_decoded(path.sub_string(7)); }
    if path.starts_with("/") && "\"" !in path && "." in path.split("/")[-1] && exists(path) { path }
}

private fn percent_decoded(url) {
    let bytes = blob();
    for piece in url.find_all("%[0-9A-Fa-f]{2}|.") {
        bytes += if piece.len() == 3 { blob(1, parse_int(piece.sub_string(1), 16)) } else { piece.to_blob() };
    }
    bytes.as_string()
}

private fn mention(before, path) {
    let gap = if before == "" || before[-1] in [' ', '\n'] { "" } else { " " };
    gap + if " " in path { `@"${path}" ` } else { `@${path} ` }
}
