//! Summarises with no model: it keeps your messages word for word, and names the files that were touched.

fn on_compact(older) {
    let asked = older.messages.filter(|it| it.role == "user").map(|it| "- " + it.text);
    let files = [];
    for message in older.messages {
        for made in message.calls ?? [] {
            if made.args.path != () && made.args.path !in files { files.push(made.args.path); }
        }
    }
    "The user said:\n" + asked.join("\n") + "\n\nFiles read or changed: " + files.join(", ")
}
