//! Reading and writing files.

use std::io::Write;

use rhagent_config::disk::{self, Access};
use rhagent_config::expand_path;
use rhagent_core::Error;
use rhagent_core::script::{Fallible, Invocation, Registrar, from_json};
use rhai::{Dynamic, NativeCallContext};
use serde_json::json;

use crate::table::Table;

const LARGEST_READ: u64 = 64 << 20;

pub fn register_reads(add: &mut Registrar) {
    add.function("exists", |context: NativeCallContext, path: &str| {
        Ok(expand_path(path, &Invocation::of(&context)?.cwd()).exists())
    });
    add.function("read_text", |context: NativeCallContext, path: &str| -> Fallible<String> {
        let bytes = disk::read_bytes(&expand_path(path, &Invocation::of(&context)?.cwd()), LARGEST_READ);
        let bytes = bytes.map_err(|error| Error::failed(format!("cannot read {path}: {error}")))?;
        Ok(rhagent_core::text::decode(&bytes).into_owned())
    });
    add.function("read_csv", |context: NativeCallContext, path: &str| {
        let file = disk::open_regular(&expand_path(path, &Invocation::of(&context)?.cwd()));
        let text = file.and_then(|file| match file.metadata()?.len() {
            ..=LARGEST_READ => disk::text_reader(file),
            _ => Err(std::io::Error::other("it is larger than 64 MB")),
        });
        let text = text.map_err(|error| Error::failed(format!("cannot read {path}: {error}")))?;
        let rows =
            Table::open(text, None).and_then(|table| table.map(|(_, row)| row).collect::<Result<Vec<_>, Error>>());
        Ok(from_json(&json!(rows.map_err(|error| error.in_file(path))?)))
    });
    add.function("real_path", |context: NativeCallContext, path: &str| {
        let real = expand_path(path, &Invocation::of(&context)?.cwd()).canonicalize();
        Ok(real.map_or(Dynamic::UNIT, |real| real.to_string_lossy().into_owned().into()))
    });
}

pub fn register_writes(add: &mut Registrar) {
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
}
