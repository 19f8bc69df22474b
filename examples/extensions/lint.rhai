//! Runs a linter after each edit, and shows the model what it says.

fn linters() { #{ py: ["ruff", "check"], sh: ["shellcheck"] } }

fn on_result(request, output) {
    if request.path == () || request.is_error { return; }
    let linter = linters()[request.path.split(".").pop()];
    if linter == () || !exists(request.path) { return; }
    let linted = exec(linter + ["--", request.path]);
    if linted.code != 0 { `${output}${"\n\n"}${linter[0]} says:${"\n"}${linted.stdout}` }
}
