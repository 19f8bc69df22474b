//! Commands that people bring from other agents. They are in an extension so that your own of the same name win.

/// Copy the last answer to the clipboard
fn cmd_copy(repl, rest) { import "repl/conversation" as conversation; conversation::copy_answer(repl); }

/// Show what fills the context window
fn cmd_context(repl, rest) { import "repl/usage" as usage; usage::context(repl); }

/// Show the conversation's tokens and cost
fn cmd_cost(repl, rest) { import "repl/usage" as usage; usage::cost(repl); }

/// Name this conversation, for /resume: /rename NAME
fn cmd_rename(repl, rest) { import "repl/conversation" as conversation; conversation::rename(repl, rest); }

/// Choose how hard the model reasons: /effort LEVEL
fn cmd_effort(repl, rest) { import "repl/settings" as settings; settings::effort(repl, rest); }

/// Let the agent write in another folder too: /add-dir FOLDER
fn cmd_add_dir(repl, rest) { import "repl/settings" as settings; settings::add_dir(rest); }

/// Have the uncommitted changes reviewed, or /review BRANCH, or /review WHAT
fn cmd_review(repl, rest) {
    import "repl/input" as input;
    let subject = if rest == "" { "the uncommitted changes, new files included" } else { rest };
    input::message(repl, `Review ${subject}. For a branch or a commit, review what has changed since it. Change nothing. ` +
        "Look for bugs, security holes and missing tests, and read the code around each change. " +
        "List what you find, the worst first, each with its path:line and how it fails. If you find nothing, say so.");
}
