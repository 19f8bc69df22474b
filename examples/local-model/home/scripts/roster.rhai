/// Replaces the shipped roster with one agent that a tiny model can play: a short prompt, and two tools that only read.
fn roster() {
    #{
        main: #{
            description: "Answers questions about files.",
            tools: ["read_file", "list_files"],
            prompt: "You answer questions about files. Call a function to look first.",
        },
    }
}
