//! Reading and writing files.

use rhagent_core::ErrorKind;
use rhai::FnPtr;
use std::io::Write;

use rhagent_config::disk::{self, Access};
use rhagent_config::expand_path;
use rhagent_core::Error;
use rhagent_core::script::{Fallible, Invocation, Registrar, from_json};
use rhai::{Dynamic, NativeCallContext};
use serde_json::json;

use crate::table::Table;

const LARGEST_READ: u64 = 64 << 20;
const MAX_TRIES: usize = 200;

/// In a workspace, a path of the project stands for its copy.
fn locate(context: &NativeCallContext, path: &str) -> Fallible<std::path::PathBuf> {
    let invocation = Invocation::of(context)?;
    let path = expand_path(path, &invocation.cwd());
    let copy =
        invocation.place().and_then(rhagent_workspace::WorkingCopy::of).filter(|copy| !path.starts_with(&copy.root));
    Ok(copy.map(|copy| copy.real(&path)).unwrap_or(path))
}

pub fn register_reads(add: &mut Registrar) {
    add.function("exists", |context: NativeCallContext, path: &str| Ok(locate(&context, path)?.exists()));
    add.function("read_text", |context: NativeCallContext, path: &str| read_text(&locate(&context, path)?, path));
    add.function("list_folder", |context: NativeCallContext, path: &str| {
        let entries = locate(&context, path)?.read_dir().map_err(|error| format!("cannot list {path}: {error}"))?;
        let name = |it: std::fs::DirEntry| {
            format!("{}{}", it.file_name().display(), if it.path().is_dir() { "/" } else { "" })
        };
        Ok(from_json(&json!(entries.flatten().map(name).collect::<std::collections::BTreeSet<_>>())))
    });
    add.function("read_csv", |context: NativeCallContext, path: &str| {
        let file = disk::open_regular(&locate(&context, path)?);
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
        let real = locate(&context, path)?.canonicalize();
        Ok(real.map_or(Dynamic::UNIT, |real| real.to_string_lossy().into_owned().into()))
    });
}

fn read_text(file: &std::path::Path, shown: &str) -> Fallible<String> {
    let bytes = disk::read_bytes(file, LARGEST_READ);
    let bytes = bytes.map_err(|error| Error::failed(format!("cannot read {shown}: {error}")))?;
    Ok(rhagent_core::text::decode(&bytes).into_owned())
}

pub fn register_writes(add: &mut Registrar) {
    add.function("write_text", |context: NativeCallContext, path: &str, text: &str| {
        let written = disk::write_atomic(&locate(&context, path)?, text.as_bytes(), Access::Unchanged);
        Ok(written.map_err(|error| Error::failed(format!("cannot write {path}: {error}")))?)
    });
    add.function("update_text", |context: NativeCallContext, path: &str, change: FnPtr| {
        let file = locate(&context, path)?;
        // The closure runs with no lock held, so that it may write files too.
        for _ in 0..MAX_TRIES {
            let old = file.exists().then(|| read_text(&file, path)).transpose()?;
            let new: String = change.call_within_context(&context, (old.clone().unwrap_or_default(),))?;
            let written = disk::update(&file, Access::Unchanged, |now| match now == old {
                true => Ok(new),
                false => Err(Error::interrupted()),
            });
            if !written.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
                return Ok(written?);
            }
        }
        Err(format!("cannot update {path}: it changes every time that the closure runs").into())
    });
    add.function("append_text", |context: NativeCallContext, path: &str, text: &str| {
        let file = locate(&context, path)?;
        let written = file
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::File::options().append(true).create(true).open(&file)?.write_all(text.as_bytes()));
        Ok(written.map_err(|error| Error::failed(format!("cannot write {path}: {error}")))?)
    });
}
