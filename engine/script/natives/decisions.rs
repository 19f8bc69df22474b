//! What a hook works with: requests, jobs, decisions and the settings. None of it waits.
//!
//! These are types of their own, so a mistyped property throws and a stray `true` is no decision.

use std::sync::atomic::Ordering::Relaxed;

use rhai::{Dynamic, NativeCallContext};
use serde_json::json;

use crate::bash::parse_command;
use crate::config::hosts::HostRule;
use crate::config::{disk, expand_path};
use crate::script::invocation::Invocation;
use crate::script::package::Registrar;
use crate::script::value::{Fallible, from_json, to_json};
use crate::table::Table;
use crate::types::text::plain;
use crate::types::{Confinement, Decision, Dispatch, Error, Grant, ToolRequest};

const LARGEST_READ: u64 = 64 << 20;

pub fn register(add: &mut Registrar) {
    add.value::<Decision>("Decision", Decision::to_string);
    add.json_form("Decision", |it| it.read_lock::<Decision>().map(|decision| json!(decision.to_string())));
    add.describe(
        "allow()",
        "Let the call run.
         @returns Decision",
    );
    add.function("allow", || Ok(Decision::Allow));
    add.describe(
        "confirm()",
        "Ask the user. With nobody there, the call is refused and the run ends `blocked`.
         @returns Decision",
    );
    add.function("confirm", || Ok(Decision::Confirm));
    add.describe(
        "confine(grant)",
        "Run a `run_shell` call read-only, with no prompt. Where nothing can confine it, the user is asked.
         With a grant it runs in the sandbox, as `start_process` can too. Where there is none, it is judged as in `auto-edit`.
         @param grant: map? The folders that it may `write`, the `hosts` that it may reach, and `caches`: folders whose
         changes are thrown away, each by the environment variable that can name another.
         @returns Decision",
    );
    add.function("confine", || Ok(Decision::Confine(Confinement::ReadOnly)));
    add.function("confine", |grant: rhai::Map| -> Fallible<Decision> {
        let bad = |error| Error::config(format!("bad grant: {error}"));
        let grant: Grant = serde_json::from_value(to_json(&grant.into())?).map_err(|error| bad(error.to_string()))?;
        grant.hosts.iter().try_for_each(|host| HostRule::parse(host).map(drop).map_err(bad))?;
        Ok(Decision::Confine(Confinement::Sandbox(grant.into())))
    });
    add.describe(
        "sandbox_problem()",
        "Why `confine(grant)` cannot work here and what to do about it, or `()` if it can.
         @returns string",
    );
    add.function("sandbox_problem", |context: NativeCallContext| {
        Ok(from_json(&json!(crate::tools::sandbox_problem(&Invocation::of(&context)?.config().paths.root))))
    });
    add.describe(
        "deny(reason)",
        "Refuse. Nothing overrides this, `--yes` included.
         @param reason: string What the model is told.
         @returns Decision",
    );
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

    add.describe(
        "parse_shell(command)",
        "Take a bash command apart.
         @param command: string
         @returns map Its simple `commands`, its `writes` by redirection, and whether it was all `understood`.",
    );
    add.function("parse_shell", |command: &str| Ok(from_json(&json!(parse_command(command)))));
    add.describe(
        "config()",
        "The settings in effect, without keys, headers or servers. The table `[script]` is free for your own.
         @returns map",
    );
    add.function("config", |context: NativeCallContext| {
        Ok(from_json(&json!(Invocation::of(&context)?.config().settings)))
    });
    add.describe(
        "permissions()",
        "The settings under `[permissions]`.
         @returns map",
    );
    add.function("permissions", |context: NativeCallContext| {
        Ok(from_json(&json!(Invocation::of(&context)?.config().settings.permissions)))
    });
    add.describe(
        "guarded_names()",
        "The names of the files and folders that hold agents' definitions, settings and keys in this build.
         @returns [string]",
    );
    add.function("guarded_names", || Ok(from_json(&json!(crate::config::NAMES.protected()))));
    add.describe(
        "url_host(url)",
        "The host that a request for this address would go to, in lower case, or `()`.
         @param url: string
         @returns string",
    );
    add.function("url_host", |url: &str| {
        let url = reqwest::Url::parse(url).ok();
        Ok(from_json(&json!(url.as_ref().and_then(|url| Some(url.host_str()?.trim_end_matches('.'))))))
    });
    add.describe(
        "instructions_for(path)",
        "The instructions for a file that the system prompt lacks: those of its folders, and the rules whose `paths` fit.
         @param path: string
         @returns [map] Each has a `path`, and its `text` or an `error`.",
    );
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
    add.describe(
        "env(name)",
        "An environment variable, or `()`.
         @param name: string",
    );
    add.function("env", |name: &str| Ok(std::env::var(name).map_or(Dynamic::UNIT, Dynamic::from)));
    add.describe(
        "cwd()",
        "The folder that relative paths start from.
         @returns string",
    );
    add.function("cwd", |context: NativeCallContext| {
        Ok(Invocation::of(&context)?.cwd().to_string_lossy().into_owned())
    });
    add.describe(
        "project_root()",
        "The project's top folder, with links resolved.
         @returns string",
    );
    add.function("project_root", |context: NativeCallContext| {
        Ok(Invocation::of(&context)?.config().paths.root.to_string_lossy().into_owned())
    });
    add.describe(
        "exists(path)",
        "Whether a file or folder exists.
         @param path: string
         @returns bool",
    );
    add.function("exists", |context: NativeCallContext, path: &str| {
        Ok(expand_path(path, &Invocation::of(&context)?.cwd()).exists())
    });
    add.describe(
        "read_text(path)",
        "The text of a file of at most 64 MB.
         @param path: string
         @returns string",
    );
    add.function("read_text", |context: NativeCallContext, path: &str| -> Fallible<String> {
        let bytes = disk::read_bytes(&expand_path(path, &Invocation::of(&context)?.cwd()), LARGEST_READ);
        let bytes = bytes.map_err(|error| Error::failed(format!("cannot read {path}: {error}")))?;
        Ok(crate::types::text::decode(&bytes).into_owned())
    });
    add.describe(
        "read_csv(path)",
        "The rows of a CSV or TSV file, read as `rhagent batch` reads them. An error names the file and the line.
         @param path: string
         @returns [map] Each row's cells as text, by column.",
    );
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
    add.describe(
        "real_path(path)",
        "A path made absolute with its links resolved, or `()` if nothing is there.
         @param path: string
         @returns string",
    );
    add.function("real_path", |context: NativeCallContext, path: &str| {
        let real = expand_path(path, &Invocation::of(&context)?.cwd()).canonicalize();
        Ok(real.map_or(Dynamic::UNIT, |real| real.to_string_lossy().into_owned().into()))
    });
    add.describe(
        "home()",
        "The folder of your config, scripts and extensions, or `()` if the engine has none.
         @returns string",
    );
    add.function("home", |context: NativeCallContext| {
        Ok(from_json(&json!(
            Invocation::of(&context)?.library.config.paths.home.as_ref().map(|it| it.to_string_lossy())
        )))
    });
    add.describe(
        "now()",
        "The local date and time, such as `2030-01-31T09:30:00+01:00`.
         @returns string",
    );
    add.function("now", || Ok(jiff::ZonedDateTime::now().strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()));
}
