//! Lists the project's rule files in the system prompt, so that the model reads the ones that it needs.

fn on_start(run) {
    let files = glob("docs/rules/*.md");
    if files.is_empty() { return; }
    run.system += "\n\nRead the rules that fit your task before you begin:\n- " + files.join("\n- ");
}
