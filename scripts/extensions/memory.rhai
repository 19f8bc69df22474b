//! Keeps facts for the project between conversations, in a Markdown file that you can read and edit.
//! @when script.memory
//!
//! It needs nothing more. /memory shows the facts and names their file, which is in the home's memory/ folder.
//! A conversation gets the first 8000 characters, unless config.toml says otherwise:
//!
//!     [script.memory]
//!     max_characters = 8000

/// Keep a lasting fact about this project or the user's wishes, for later conversations. Not what the code itself shows.
/// @tool
/// @gate none
/// @param fact: string One line.
fn remember(fact) {
    let line = "- " + fact.find_all(`\S+`).join(" ");
    if line == "- " || line.len() > 500 { throw "a fact is one line, of at most 500 characters"; }
    if "[key hidden]" in line { throw "a key is not kept"; }
    update_text(memory_file(), |text| {
        if line in text.find_all(`[^\r\n]+`) { return text; }
        if text.len() + line.len() > max_characters() { throw "the memory is full; forget what no longer holds"; }
        let line_end = if "\r\n" in text { "\r\n" } else { "\n" };
        text + if text == "" || text.ends_with("\n") { "" } else { line_end } + line + line_end
    });
    "remembered"
}

/// Drop a remembered fact that no longer holds.
/// @tool
/// @gate none
/// @param words: string Words that only that fact has.
fn forget(words) {
    update_text(memory_file(), |text| {
        let lines = text.split("\n");
        let count = lines.filter(|line| words != "" && words in line).len();
        if count != 1 { throw `${count} facts have those words, and it must be one`; }
        lines.filter(|line| words !in line).join("\n")
    });
    "forgotten"
}

/// Show what is remembered, or /memory add FACT, /memory forget WORDS, /memory edit
fn cmd_memory(repl, rest) {
    let action = rest.find_all(`^\S*`)[0];
    let words = trim(rest.sub_string(action.len()));
    switch action {
        "" => `${memory_file()}${"\n"}${if facts() == "" { "Nothing is remembered yet." } else { facts() }}`,
        "add" => remember(words),
        "forget" => forget(words),
        "edit" => {
            update_text(memory_file(), |text| text);
            run_shown("${VISUAL:-${EDITOR:-vi}} '" + memory_file().replace("'", `'\''`) + "'");
            return;
        }
        _ => throw "write /memory, /memory add FACT, /memory forget WORDS or /memory edit",
    }
}

/// The facts are read once for each opening, since a system prompt that changes makes the provider's cache miss.
fn on_open(conversation) { conversation_state.set("facts", if facts() != "" { facts().shorten(max_characters()) }); }

fn on_start(run) {
    let known = conversation_state.get("facts");
    if known != () { run.system += "\n\nRemembered from earlier conversations in this project. It may be out of date:\n" + known; }
}

/// The project's file. It is outside the project, so that no checkout can bring one.
fn memory_file() {
    if home() == () { throw "there is no home to keep a memory in"; }
    `${config().script.memory_folder ?? home() + "/memory"}/${project_root().split("/").pop()}-${sha256(project_root()).sub_string(0, 12)}.md`
}

private fn facts() { if home() != () && exists(memory_file()) { trim(read_text(memory_file())) } else { "" } }

private fn max_characters() { config().script.memory.max_characters ?? 8000 }
