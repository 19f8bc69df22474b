//! Lets the agent write an extension, which is checked and which you approve. The skill `extend` teaches it how.

/// Check an extension of rhagent itself, and save it if the user agrees. Read the skill `extend` first.
/// @tool
/// @interactive
/// @gate self
/// @param name: string Lower-case letters, digits, - and _.
/// @param code: string The whole Rhai file.
fn save_extension(name, code) {
    if name.find_all("^[a-z0-9_-]+$").is_empty() || name.starts_with("test_") || name.ends_with("_test") {
        throw "the name must be lower-case letters, digits, - and _, and not that of a test";
    }
    if home() == () { throw "there is no home to save it in"; }
    let faults = check_extension(code);
    if !faults.is_empty() { throw "it was not saved. Fix this, and call again:\n" + faults.join("\n"); }

    // A question, and not an approval: no mode and no rule may let the agent change its own loop unseen.
    let file = `${home()}/extensions/${name}.rhai`;
    let answer = ask(#{
        title: `${if exists(file) { "Replace" } else { "Save" }} ${file}? It will run with your rights, in every project.`,
        description: code,
        fields: [#{ name: "answer", kind: "confirm" }],
    });
    if answer.values?.answer != true { throw "the user did not agree, so it was not saved"; }
    write_text(file, code);
    `Saved as ${file}. Its syntax, hooks and names are checked, but it has not run. It takes effect when the user types /reload.`
}
