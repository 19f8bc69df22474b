//! Shows a search as the files that matched, each with its number of lines.

fn render_search(repl, made) {
    let paths = made.text.find_all(`(?m)^(.+?):\d+:`);
    if made.is_error || paths.is_empty() { return; }
    let counts = #{};
    for path in paths { counts[path] = (counts[path] ?? 0) + 1; }
    let shown = [paint("Search ", "bold"), made.args.pattern];
    for path in counts.keys().extract(0, 10) { shown += ["\n", paint(path, "green"), paint(` ×${counts[path]}`, "dim")]; }
    shown
}
