//! `rhagent script test`: runs `test_*` functions, each on a fresh engine whose model never leaves the process.

use super::test_repl;
use rhagent_core::script::Registrar;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhagent_config::disk;
use rhagent_core::script::Invocation;
use rhagent_core::{Error, ErrorKind, Result};
use rhagent_host::Builder;
use rhagent_host::script::{assertions, test_names};
use rhagent_providers::ScriptedModel;

use super::catalog::files_below;
use super::{Exit, Session};
use crate::console;

pub async fn run(path: Option<PathBuf>, session: &Session) -> Result<Exit> {
    let is_whole_home = path.is_none();
    let path = path.unwrap_or(session.paths()?.home.unwrap_or_default());
    let path = path.canonicalize().map_err(|error| Error::config(format!("cannot read it: {error}")).in_file(&path))?;
    let (mut passed, mut failed, mut told) = (0, 0, std::collections::HashSet::new());
    // A home's `tools/` may well have a function called `test_…`, which is no test.
    let places = if is_whole_home {
        ["scripts", "extensions", "tests"].map(|it| path.join(it)).into()
    } else {
        vec![path.clone()]
    };
    for file in places.iter().filter(|it| it.exists()).flat_map(|it| files_below(it)) {
        let shown = file.strip_prefix(std::env::current_dir()?).unwrap_or(&file).display().to_string();
        let text = disk::read_text(&file)?;
        if !text.contains("fn test") {
            continue;
        }
        let builder = builder_for(&file, session)?;
        let engine = builder.clone().build()?;
        let faults = engine.config().problems.iter().map(|it| it.to_string()).collect::<Vec<_>>();
        faults.into_iter().filter(|fault| told.insert(fault.clone())).for_each(console::note);
        for name in test_names(&engine.library().compile(&shown, &text)?, &text)? {
            let ended = run_one(builder.clone(), &shown, name.clone(), session).await;
            match &ended {
                Err(error) if error.kind() == ErrorKind::Interrupted && session.interrupt.is_cancelled() => {
                    return Err(error.clone());
                }
                _ if session.flags.json => {
                    let error = ended.as_ref().err().map(Error::to_string);
                    console::out_json(
                        &serde_json::json!({ "name": name, "file": shown, "passed": ended.is_ok(), "error": error }),
                    );
                }
                Ok(()) => console::out(format_args!("ok    {shown} {name}")),
                Err(error) => console::out(format_args!(
                    "FAIL  {shown} {name}\n      {}",
                    error.to_string().replace('\n', "\n      ")
                )),
            }
            *if ended.is_ok() { &mut passed } else { &mut failed } += 1;
        }
    }
    if passed + failed == 0 {
        return Err(Error::config("no tests were found")
            .in_file(path)
            .help("a test is a public function whose name starts with `test_`"));
    }
    let summary = format!("{passed} passed, {failed} failed");
    if session.flags.json {
        console::note(summary)
    } else {
        console::out(summary)
    }
    Ok(if failed == 0 { Exit::OK } else { Exit::FAILED })
}

/// The scripts and settings under test are those that the test file lies among: of the home around it, or else in its own folder.
fn builder_for(file: &Path, session: &Session) -> Result<Builder> {
    // A scripted model says what the test tells it to, so it is not stuck when it repeats itself.
    let mut builder = Builder { offline: true, without: &["repeats"], ..session.builder() };
    let is_home = |folder: &&Path| {
        let has_scripts = ["scripts/policy.rhai", "scripts/roster.rhai"].iter().any(|it| folder.join(it).is_file());
        has_scripts || (file.starts_with(folder.join("tests")) && folder.join("config.toml").is_file())
    };
    let home = file.ancestors().skip(1).take(3).find(is_home);
    builder = extension_under_test(file).into_iter().fold(builder, Builder::extension);
    if home != file.parent() {
        builder.config = disk::read_optional(&file.with_file_name("config.toml"))?;
    }
    if let Some(home) = home {
        return Ok(builder.home(home));
    }
    for name in ["policy", "roster", "context"] {
        if let Some(text) = disk::read_optional(&file.with_file_name(format!("{name}.rhai")))? {
            builder = builder.script(name, text);
        }
    }
    Ok(builder)
}

/// The extension that a test file is for: `NAME.rhai` or `extension.rhai` beside `NAME_test.rhai`, or the file itself.
fn extension_under_test(file: &Path) -> Option<PathBuf> {
    let stem = file.file_stem()?.to_str()?;
    let name = stem.strip_suffix("_test").or(stem.strip_prefix("test_")).unwrap_or(stem);
    let is_other_script = ["policy", "roster", "context", "repl"].contains(&name);
    let is_extension = |file: &PathBuf| {
        let marks = [
            "\nfn on_",
            "\nfn mode_",
            "\nfn cli_",
            "\nfn cmd_",
            "\nfn provider_",
            "\nfn render_",
            "@tool",
            "@replaces",
        ];
        disk::read_text(file).is_ok_and(|text| marks.iter().any(|mark| format!("\n{text}").contains(mark)))
    };
    let candidates = [format!("{name}.rhai"), "extension.rhai".into()].map(|it| file.with_file_name(it));
    candidates.into_iter().find(is_extension).filter(|_| !is_other_script)
}

/// Unless `--cwd` names one, a test works in an empty project, so that a call which should be refused harms nothing.
async fn run_one(mut builder: Builder, source: &str, name: String, session: &Session) -> Result<()> {
    let (model, state) = (Arc::new(ScriptedModel::default()), tempfile::tempdir()?);
    let project = tempfile::tempdir()?;
    std::fs::create_dir(project.path().join(&rhagent_config::NAMES.project_folder))?;
    builder.roots.cwd.get_or_insert_with(|| project.path().into());
    let tested = builder.extensions.last().and_then(|file| file.canonicalize().ok());
    let engine = Builder { custom_model: Some(model.clone()), ..builder.state_dir(state.path()) }.build()?;
    // Compiled by this engine, so that it can quote the line of a failure.
    let ast = engine.library().compile_file(source.as_ref())?;
    let invocation = Arc::new(engine.invocation(session.interrupt.child_token()));
    // So that a test can set up and look into the extension's `state`.
    let library = engine.library();
    library
        .extension_files
        .iter()
        .filter(|(_, file)| Some(*file) == tested.as_ref())
        .for_each(|(id, _)| invocation.set_owner(id.as_str()));
    let repl = Registrar::fill(|add| test_repl::register(add, Some(engine.clone())));
    let test = move |it: &Arc<Invocation>| {
        it.call(
            it.engine().register_global_module(assertions(model)).register_global_module(repl),
            &ast,
            &name,
            Vec::new(),
        )
    };
    let ended = invocation.on_thread(test).await;
    engine.shutdown().await;
    match ended {
        _ if invocation.exit_code().is_some() => Err(Error::failed("the test called exit()")),
        Ok(last) if last.as_bool() == Ok(false) => Err(Error::failed("it ended in `false`; did you mean `assert`?")),
        ended => ended.map(drop),
    }
}
