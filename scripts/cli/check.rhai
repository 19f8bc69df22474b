//! Check a set-up
//! @mends

import "std/cli" as cli;
import "cli/shared/trial" as trial;

/// Load everything, and report each problem, the sandbox and the keys
/// @param --strict: bool Fail on warnings too
fn cli_check(strict) {
    let report = catalog("check");
    let errors = report.problems.filter(|it| it.severity == "error").len();
    if !flags().json { show_report(report, errors); }
    report.problems.for_each(|| this.remove("text"));

    let code = if errors > 0 || (strict && !report.problems.is_empty()) { 2 } else { 0 };
    if code == 0 && flags().model != () {
        let model = ();
        try { model = catalog("model"); } catch (error) { log("error", error); code = 2; }
        if model != () {
            if !flags().json { print("\n" + `Trying ${model.model} at ${model.address}`); }
            report.trial = trial::of(model);
            report.trial.report = trial::report(report.trial, report);
            if !flags().json { print("To report a fault, paste what follows. It holds no key.\n\n" + report.trial.report); }
            if report.trial.checks.some(|it| it.outcome == "failed") { code = 1; }
        }
    }
    if flags().json { print_json(report); }
    exit(code);
}

private fn show_report(report, errors) {
    let problems = report.remove("problems");
    let left_out = report.remove("left_out") ?? [];
    let first = ["version", "home", "project", "model", "keys", "agents", "skills", "extensions", "tools", "servers", "pending", "sandbox"];
    for name in first + report.keys() {
        if name !in report { continue; }
        let label = name;
        label.pad(12, ' ');
        print(label + in_words(report.remove(name)));
    }
    if !left_out.is_empty() { print("\nLeft out of other agents' set-ups:\n  " + left_out.join("\n  ")); }
    for problem in problems { print("\n" + problem.text); }
    print("\n" + cli::counted(errors, "error") + ", " + cli::counted(problems.len() - errors, "warning"));
}

private fn in_words(fact) {
    let words = switch type_of(fact) {
        "array" => fact,
        "map" => zip(fact.keys(), fact.values(), |name, it| `${name} (${it})`),
        "()" => [],
        _ => [fact],
    };
    if words.is_empty() { "none" } else { words.join(", ") }
}
