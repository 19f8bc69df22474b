//! The theme, the banner, the footer, and the small shapes that every command prints in.

/// Applies the configured keys, and the theme that was last chosen, or else the configured one in the terminal's shade.
fn restore_theme(repl) {
    let hinted = if (env("COLORFGBG") ?? "").split(";").pop() in ["7", "15"] { "light" } else { "dark" };
    repl.shade = state.get("shade") ?? repl.shade ?? repl.background ?? hinted;
    let settings = config();
    repl.vi_keys = settings.script.vi_keys;
    repl.palette = state.get("palette") ?? settings.theme ?? "default";
    try { set_theme(repl.palette, repl.shade); } catch (error) {
        repl.palette = "default";
        warn(error);
    }
}

/// Changes the palette, the shade or both, and remembers it. `()` leaves one as it is.
fn choose_theme(repl, palette, shade) {
    set_theme(palette ?? repl.palette ?? "default", shade ?? repl.shade ?? "dark");
    if palette != () { repl.palette = palette; state.set("palette", palette); }
    if shade != () { repl.shade = shade; state.set("shade", shade); }
}

fn banner(repl) {
    let brand = listing("brand");
    let beside = [
        [paint(brand.name, "bold"), paint(` ${brand.version}`, "dim")],
        paint(short_path(cwd()), "dim"),
        paint(brand.greeting, "dim"),
    ];
    let logo = brand.logo.split("\n").filter(|row| row != "");
    let room = logo.reduce(|widest, row| max(widest, width(row) + 3), 0);
    if room + width(brand.greeting) > repl.columns { logo = []; room = 0; }
    for at in 0..max(logo.len(), beside.len()) {
        let row = paint(padded(logo.get(at) ?? "", room), if at * 2 < logo.len() { "accent" } else { "second" });
        show(beside.get(at), #{ lead: row, fit: if at == 1 { "clip" } else { "words" } });
    }
}

/// The model, the mode, what the conversation has used, what is running, and where. A narrow window gets two lines.
fn footer(repl, line) {
    if line.starts_with("!") { return paint("  shell: the model sees the output with your next message", "dim"); }
    if line.starts_with("=") { return paint("  Rhai: variables are kept", "dim"); }
    if "[Paste " in line { return paint("  ctrl+o opens the paste", "dim"); }
    if repl.chat == () { return; }
    let model = model_now(repl);
    let who = [paint(model?.name ?? "no model: /login", if model == () { "warning" } else { "dim" })];
    if repl.effort != () { who[0] = [who[0], paint(` ${repl.effort}`, "dim")]; }
    if repl.agent != "main" { who.insert(0, paint(repl.agent, "second")); }
    who.push(mode(repl));

    let used = usage(repl, model?.name);
    used.insert(1, paint(`${amount(repl.tokens)} tokens`, "dim"));
    let running = running().len() + background().len();
    if running > 0 { used.push(paint(`${running} running: /ps`, "ok")); }
    used.push(paint(place(), "dim"));
    let whole = ["  ", dotted(who + used)];
    let lines = if width(whole) < repl.columns { [whole] } else { [["  ", dotted(who)], ["  ", dotted(used)]] };
    lines + status_lines().map(|line| ["  ", line])
}

/// The background processes that have not ended.
fn running() { listing("processes").filter(|it| it.running) }

/// The working folder's name, and its branch.
fn place() {
    import "std/git" as git;
    let branch = git::branch();
    cwd().split("/").pop() + if branch == () { "" } else { ` (${branch})` }
}

/// How full a model's window is, and what the conversation has cost.
fn usage(repl, model) {
    let percent = 0;
    try { percent = repl.context_tokens * 100 / find_model(model).context_window; } catch {}
    let facts = [paint(`${percent}% context`, if percent >= 70 { "warning" } else { "dim" })];
    if (repl.cost ?? 0.0) > 0.0 { facts.push(paint(dollars(repl.cost), "dim")); }
    facts
}

fn mode(repl) { paint(repl.mode, #{ "normal": "dim", "auto-edit": "ok", "sandbox": "ok", "plan": "second" }[repl.mode] ?? "bold warning") }

/// The `name` and `context_window` of the model that takes the next turn, or `()` if none can.
fn model_now(repl) {
    try { return find_model(repl.model ?? agent(repl.agent).model); } catch {}
    try { if repl.model == () { return find_model(()); } } catch {}
}

/// Text as a block of code in Markdown.
fn fenced(text) {
    let fence = "```";
    while fence in text { fence += "`"; }
    [fence, text, fence].join("\n")
}

fn note(text) { show(paint(text, "dim"), #{ indent: "  " }); }

fn done(text) { show(text, #{ lead: paint("✓ ", "ok") }); }

fn warn(text) { show(text, #{ lead: paint("! ", "bold warning") }); }

/// Rows of a name and a description, in two columns.
fn table(rows) {
    let widths = rows.map(|row| min(width(row[0]), 24));
    widths.sort();
    // In a long list, one long name does not push all the rest aside.
    if widths.len() > 20 && widths[-1] > widths[-2] + 2 { widths.pop(); }
    let room = (widths.get(-1) ?? 0) + 2;
    for row in rows {
        show(row[1], #{ lead: ["  ", paint(padded([row[0], "  "], room), "accent")], fit: "clip" });
    }
}

fn dotted(parts) {
    let joined = [];
    for part in parts { joined += [paint(" · ", "border"), part]; }
    joined.extract(1)
}

fn padded(text, room) {
    let spaces = "";
    spaces.pad(room - width(text), ' ');
    [text, spaces]
}

fn short_path(path) {
    let home = env("HOME") ?? "/";
    if (path + "/").starts_with(home + "/") { "~" + path.sub_string(home.len()) } else { path }
}

fn words(text) { text.find_all("\\S+") }

fn first_line(text) { text.find_all("\\S[^\\n]*").get(0) ?? "" }

fn counted(count, noun) { `${count} ${noun}${if count == 1 { "" } else { "s" }}` }

fn amount(count) {
    if count < 1000 { return `${count}`; }
    if count < 1000000 { return `${count / 1000}.${count / 100 % 10}k`; }
    `${count / 1000000}.${count / 100000 % 10}M`
}

fn dollars(cost) {
    let cents = (cost * 100.0).round().to_int();
    if cents == 0 { "<$0.01" } else { "$" + `${cents / 100}.${cents % 100 / 10}${cents % 10}` }
}

fn duration(seconds) {
    let seconds = seconds.to_int();
    if seconds < 60 { return `${seconds}s`; }
    if seconds < 3600 { return `${seconds / 60}m ${seconds % 60}s`; }
    if seconds < 172800 { `${seconds / 3600}h ${seconds % 3600 / 60}m` } else { `${seconds / 86400}d` }
}
