//! Lets the agent ask you to choose among options, in the middle of a turn.

/// Ask the user to choose, when only they can know which way to go.
/// @tool
/// @interactive
/// @gate self
/// @tag observation
/// @param question: string
/// @param choices: [string]
/// @param several: bool?
fn ask_user(question, choices, several) {
    if choices.is_empty() { throw "give at least one choice; ask an open question in your answer"; }
    const OTHER = "Something else";
    let field = #{ name: "answer", kind: if several == true { "multiselect" } else { "select" }, options: choices + [OTHER] };
    let answer = ask(#{ title: question, fields: [field] }).values?.answer;
    if answer == () { return "The user gave no answer. Do not ask again: go the safest way, or stop and say what you need."; }

    let chosen = if type_of(answer) == "array" { answer } else { [answer] };
    if OTHER in chosen {
        chosen = chosen.filter(|it| it != OTHER) + [ask("What instead?") ?? "something else; stop, and let them say what"];
    }
    if chosen.is_empty() { "The user chose none of them." } else { "The user chose: " + chosen.join("; ") }
}

fn render_ask_user(repl, made) { if !made.is_error { paint(made.text, "dim") } }
