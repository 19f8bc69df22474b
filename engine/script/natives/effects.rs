//! Writing files and telling the user: effects that need no waiting.

use std::io::Write;

use rhai::NativeCallContext;

use crate::config::disk::{self, Access};
use crate::config::expand_path;
use crate::script::invocation::Invocation;
use crate::script::package::Registrar;
use crate::script::value::Fallible;
use crate::types::Error;

pub fn register(add: &mut Registrar) {
    add.describe(
        "write_text(path, text)",
        "Replace a file in one step, making its folders.
         @param path: string
         @param text: string",
    );
    add.function("write_text", |context: NativeCallContext, path: &str, text: &str| {
        let written = disk::write_atomic(
            &expand_path(path, &Invocation::of(&context)?.cwd()),
            text.as_bytes(),
            Access::Unchanged,
        );
        Ok(written.map_err(|error| Error::failed(format!("cannot write {path}: {error}")))?)
    });
    add.describe(
        "append_text(path, text)",
        "Add to the end of a file in one write, making it and its folders.
         @param path: string
         @param text: string",
    );
    add.function("append_text", |context: NativeCallContext, path: &str, text: &str| {
        let file = expand_path(path, &Invocation::of(&context)?.cwd());
        let written = file
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::File::options().append(true).create(true).open(&file)?.write_all(text.as_bytes()));
        Ok(written.map_err(|error| Error::failed(format!("cannot write {path}: {error}")))?)
    });
    add.describe(
        "log(level, text)",
        "Tell the user something, apart from the script's output. `log(text)` has the level `info`.
         @param level: string `debug`, `info`, `warning` or `error`.
         @param text: string",
    );
    add.function("log", |context: NativeCallContext, text: &str| log(&context, "info", text));
    add.function("log", |context: NativeCallContext, level: &str, text: &str| log(&context, level, text));
    add.describe(
        "notify(text)",
        "Call the user back to the screen. The REPL rings the terminal's bell when it next waits for them.
         @param text: string For terminals that show a notification.",
    );
    add.function("notify", |context: NativeCallContext, text: &str| log(&context, "attention", text));
}

fn log(context: &NativeCallContext, level: &str, text: &str) -> Fallible<()> {
    Invocation::of(context).map(|invocation| invocation.log(level, text))
}
