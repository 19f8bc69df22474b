//! What a hook works with: requests, jobs, decisions and the settings. None of it waits.
//!
//! These are types of their own, so a mistyped property throws and a stray `true` is no decision.

use std::sync::atomic::Ordering::Relaxed;

use rhagent_config::hosts::HostRule;
use rhagent_config::{disk, expand_path};
use rhagent_core::text::plain;
use rhagent_core::{Confinement, Decision, Dispatch, Error, Grant, ToolRequest};
use rhagent_tools::bash::parse_command;
use rhai::{Dynamic, NativeCallContext};
use serde_json::json;

use crate::script::invocation::Invocation;
use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, to_json};
use crate::table::Table;

const LARGEST_READ: u64 = 64 << 20;

pub fn register(add: &mut Registrar) {
    add.value::<Decision>("Decision", Decision::to_string);
    add.json_form("Decision", |it| it.read_lock::<Decision>().map(|decision| json!(decision.to_string())));
    add.function("allow", || Ok(Decision::Allow));
    add.function("confirm", || Ok(Decision::Confirm));
    add.function("confine", || Ok(Decision::Confine(Confinement::ReadOnly)));
    add.function("confine", |grant: rhai::Map| -> Fallible<Decision> {
        let bad = |error| Error::config(format!("bad grant: {error}"));
        let grant: Grant = serde_json::from_value(to_json(&grant.into())?).map_err(|error| bad(error.to_string()))?;
        grant.hosts.iter().try_for_each(|host| HostRule::parse(host).map(drop).map_err(bad))?;
        Ok(Decision::Confine(Confinement::Sandbox(grant.into())))
    });
    add.function("sandbox_problem", |context: NativeCallContext| {
        Ok(from_json(&json!(rhagent_tools::sandbox_problem(&Invocation::of(&context)?.config().paths.root))))
    });
    add.function("deny", |reason: &str| Ok(Decision::Deny(reason.into())));
    add.function("==", |a: Decision, b: Decision| Ok(a == b));
    add.function("!=", |a: Decision, b: Decision| Ok(a != b));
    for comparison in ["==", "!="] {
        let no_text =
            || -> Fallible<bool> { Err("a decision is no text; compare it with one such as `allow()`".into()) };
        add.function(comparison, move |_: Decision, _: &str| no_text());
        add.function(comparison, move |_: &str, _: Decision| no_text());
    }

    add.value::<ToolRequest>("Request", |request| json!(request).to_string());
    macro_rules! readable {
        ($owner:ty: $($field:ident)*) => {$(
            add.property(stringify!($field), |it: &mut $owner| Ok(from_json(&json!(it.$field))));
        )*};
    }
    readable!(ToolRequest: tool args gate tag agent mode interactive read_only blocked path aliases subagent root cwd usage cost);
    add.json_form("Request", |it| it.read_lock::<ToolRequest>().map(|request| json!(*request)));
    add.function("set$args", |request: &mut ToolRequest, args: Dynamic| {
        // Rhai also comes here after a method that may change its text, and `trim` is common in a policy.
        let trimmed = |args: &serde_json::Value| -> Vec<_> {
            args.as_object()
                .into_iter()
                .flatten()
                .map(|(name, it)| (name.clone(), plain(it).trim().to_owned()))
                .collect()
        };
        let (new, old) = (trimmed(&to_json(&args)?), trimmed(&json!(request.args)));
        request.was_assigned.fetch_or(new.len() != old.len() || new.iter().any(|it| !old.contains(it)), Relaxed);
        Ok(())
    });
    add.value::<Dispatch>("Dispatch", |job| format!("{job:?}"));
    readable!(Dispatch: agent task model max_steps);
    macro_rules! writable {
        ($($field:ident)*) => {$(
            add.function(concat!("set$", stringify!($field)), |job: &mut Dispatch, value: Dynamic| {
                let bad = |error| Error::config(format!("bad `{}`: {error}", stringify!($field)));
                job.$field = serde_json::from_value(to_json(&value)?).map_err(bad)?;
                Ok(())
            });
        )*};
    }
    writable!(agent task model max_steps);

    add.function("parse_shell", |command: &str| Ok(from_json(&json!(parse_command(command)))));
    add.function("config", |context: NativeCallContext| {
        Ok(from_json(&json!(Invocation::of(&context)?.config().settings)))
    });
    add.function("permissions", |context: NativeCallContext| {
        Ok(from_json(&json!(Invocation::of(&context)?.config().settings.permissions)))
    });
    add.function("guarded_names", || Ok(from_json(&json!(rhagent_config::NAMES.protected()))));
    add.function("url_host", |url: &str| {
        let url = reqwest::Url::parse(url).ok();
        Ok(from_json(&json!(url.as_ref().and_then(|url| Some(url.host_str()?.trim_end_matches('.'))))))
    });
    add.function("instructions_for", |context: NativeCallContext, path: &str| {
        let invocation = Invocation::of(&context)?;
        let (library, place) = (&invocation.library, invocation.place());
        let root = place.map_or(&library.config.paths.root, |place| &place.root);
        let file = expand_path(path, &invocation.cwd()).canonicalize().unwrap_or_default();
        let (texts, problems) =
            library.instructions.get().map(|it| it.for_file(&library.config, root, &file)).unwrap_or_default();
        let faults = problems.iter().map(|it| json!({ "path": it.error.place(), "error": it.error.to_string() }));
        Ok(from_json(&texts.iter().map(|text| json!(text)).chain(faults).collect()))
    });
    add.function("env", |name: &str| Ok(std::env::var(name).map_or(Dynamic::UNIT, Dynamic::from)));
    add.function("cwd", |context: NativeCallContext| {
        Ok(Invocation::of(&context)?.cwd().to_string_lossy().into_owned())
    });
    add.function("project_root", |context: NativeCallContext| {
        Ok(Invocation::of(&context)?.config().paths.root.to_string_lossy().into_owned())
    });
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
    add.function("home", |context: NativeCallContext| {
        Ok(from_json(&json!(
            Invocation::of(&context)?.library.config.paths.home.as_ref().map(|it| it.to_string_lossy())
        )))
    });
    add.function("now", || Ok(jiff::ZonedDateTime::now().strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()));
}
