//! What /best does: the tries, the project's check in each, and the choice.

import "repl/look" as look;
import "repl/calls" as calls;
import "repl/dialog" as dialog;

fn attempt(repl, rest) {
    let count = rest.find_all(`^([1-9]|1[0-6])\s+\S`).get(0);
    if count == () { throw "write /best N TASK, with N from 1 to 16"; }
    let task = rest.sub_string(count.len()).trim();
    let check = known_check();
    // Each try is a private copy, so its edits need not be approved one by one. Its diff is.
    let is_asking = repl.mode in ["normal", "auto-edit"];
    let mode = if !is_asking { repl.mode } else if modes().some(|it| it.name == "sandbox") { "sandbox" } else { "auto-edit" };
    let tries = [];
    for number in 0..parse_int(count) {
        let copy = workspace();
        tries.push(#{ copy: copy, job: agent("general").chat(#{ workspace: copy, mode: mode, model: repl.model }).send(task) });
    }
    let options = [];
    for (result, at) in wait_all(tries.map(|it| it.job)) {
        if result.status == "interrupted" { return look::warn("Interrupted. Nothing was applied."); }
        options.push(#{ key: `${at + 1}`, label: `Try ${at + 1}`, help: report(at + 1, tries[at].copy, result, check) });
    }
    dialog::heading("Apply which?", ());
    let passing = options.index_of(|it| it.help.starts_with("passes"));
    loop {
        let picked = dialog::choose(repl, options + [#{ key: "n", label: "None" }], if passing < 0 { options.len() } else { passing });
        if picked in [(), options.len()] { return look::note("Nothing was applied."); }
        try {
            let files = tries[picked].copy.apply(repl.chat, task);
            return look::done(`Applied try ${picked + 1} to ${look::counted(files.len(), "file")}.`);
        } catch (error) {
            look::warn(`${error}`);
        }
    }
}

/// The command that judges a try: `check` under [script] in the config, or else the project's usual one.
fn check_command() {
    if config().script.check != () { return config().script.check; }
    // A plain copy lacks the virtualenv, whose editable install would also import the real project.
    let own = [".venv", "venv"].map(|name| `${project_root()}/${name}/bin/python`).find(|path| exists(path));
    let pytest = if own == () { "python3 -m pytest" } else { `PYTHONPATH=src '${own.replace("'", `'\''`)}' -m pytest` };
    let usual = [["Cargo.toml", "cargo test"], ["package.json", "npm test"], ["go.mod", "go test ./..."],
                 ["pyproject.toml", pytest], ["pytest.ini", pytest], ["Makefile", "make test"]];
    usual.find(|pair| exists(pair[0]))?.get(1)
}

private fn known_check() {
    let check = check_command();
    if check == () { return look::note("No check is known for this project; set `check` under [script] in config.toml."); }
    check
}

// Shows one try, and gives its verdict in a few words.
private fn report(number, copy, result, check) {
    let diff = "";
    try { diff = copy.describe(); } catch (error) { look::warn(`${error}`); }
    let output = [];
    let verdict = if result.status != "ok" { result.status } else if diff == "" { "no change" } else { "not checked" };
    if check != () && diff != "" {
        let limit = config().limits.max_shell_seconds;
        try {
            let ran = copy.exec(["bash", "-c", "exec 2>&1\n" + check], #{ timeout_seconds: limit });
            verdict = if ran.code == 0 { "passes" } else { "fails" };
            if ran.code != 0 { output = trim(ran.stdout).split("\n").extract(-8); }
        } catch (error) { verdict = if "timed out" in `${error}` { "times out in" } else { look::warn(`${error}`); "cannot run" }; }
        verdict += ` ${check}`;
        // What the check wrote would be applied too.
        try { diff = copy.describe(); } catch (error) { look::warn(`${error}`); }
    }
    let size = calls::diff_size(diff);
    show("");
    show([paint(`Try ${number}`, "bold"), "  ", paint(verdict, if verdict.starts_with("passes") { "ok" } else { "warning" })]);
    look::note((result.error ?? result.text).shorten(400));
    for line in output { show(paint(line, "dim"), #{ indent: paint("  │ ", "border"), fit: "clip" }); }
    if diff != "" { calls::show_diff(diff, (), 60); }
    `${verdict} · ${size}`
}
