//! Shows a search as the files that matched, each with its number of lines.

fn render_search(repl, made) {
    // A file's name stands on a line of its own, and its matches follow as NUMBER:TEXT.
    let counts = #{};
    let file = "";
    for line in made.text.split("\n") {
        if !line.find_all(`^\d+:`).is_empty() {
            counts[file] = (counts[file] ?? 0) + 1;
        } else if line.find_all(`^(\d+-|--$)`).is_empty() {
            file = line;
        }
    }
    if made.is_error || counts.is_empty() { return; }
    let shown = [paint("Search ", "bold"), made.args.pattern];
    for path in counts.keys().extract(0, 10) { shown += ["\n", paint(path, "green"), paint(` ×${counts[path]}`, "dim")]; }
    shown
}
