//! Writing files and telling the user: effects that need no waiting.

use std::io::Write;

use rhagent_config::disk::{self, Access};
use rhagent_config::expand_path;
use rhagent_core::Error;
use rhai::NativeCallContext;

use crate::script::invocation::Invocation;
use crate::script::package::Registrar;
use crate::script::value::Fallible;

pub fn register(add: &mut Registrar) {
    add.function("write_text", |context: NativeCallContext, path: &str, text: &str| {
        let written = disk::write_atomic(
            &expand_path(path, &Invocation::of(&context)?.cwd()),
            text.as_bytes(),
            Access::Unchanged,
        );
        Ok(written.map_err(|error| Error::failed(format!("cannot write {path}: {error}")))?)
    });
    add.function("append_text", |context: NativeCallContext, path: &str, text: &str| {
        let file = expand_path(path, &Invocation::of(&context)?.cwd());
        let written = file
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::File::options().append(true).create(true).open(&file)?.write_all(text.as_bytes()));
        Ok(written.map_err(|error| Error::failed(format!("cannot write {path}: {error}")))?)
    });
    add.function("log", |context: NativeCallContext, text: &str| log(&context, "info", text));
    add.function("log", |context: NativeCallContext, level: &str, text: &str| log(&context, level, text));
    add.function("notify", |context: NativeCallContext, text: &str| log(&context, "attention", text));
}

fn log(context: &NativeCallContext, level: &str, text: &str) -> Fallible<()> {
    Invocation::of(context).map(|invocation| invocation.log(level, text))
}
