//! Lets the agent put a choice to you in the middle of a turn.

/// Ask the user to choose, when the task can go several ways and you cannot tell which they want.
/// @tool
/// @interactive
/// @gate self
/// @tag observation
/// @param question: string
/// @param choices: [string] Two to five short ones.
fn ask_user(question, choices) {
    let choice = ask(question, choices + ["Something else"]);
    if choice == "Something else" { choice = ask("What instead?"); }
    choice ?? "The user did not answer. Use your own judgement."
}
