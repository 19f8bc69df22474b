//! Installs and removes Python extension packages, and runs `rhagent python` beside them.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Exit, Session};
use crate::catalog::Extension;
use crate::console;
use crate::process::Launch;
use crate::process::Program;
use crate::tools::python::{site_folder, unpack_sdk};
use crate::types::text::wire_safe;
use crate::types::{Error, Result, Severity};

pub fn folder(session: &Session) -> Result<PathBuf> {
    Ok(session.paths()?.home.unwrap_or_default().join("extensions"))
}

/// A package that does not load leaves the home as it was.
pub async fn install(path: &Path, session: &Session) -> Result<Exit> {
    let source = Extension::read(&path.canonicalize().map_err(|error| Error::config(error).in_file(path))?)?;
    let (engine, folder) = (session.engine()?, folder(session)?);
    let unwritable = |error: std::io::Error| Error::failed(format!("cannot write here: {error}")).in_file(&folder);
    install_dependencies(&source.dependencies, session).await?;
    let is_in_place = source.path.parent() == folder.canonicalize().ok().as_deref();
    let target = folder.join(if is_in_place {
        source.path.file_name().unwrap_or_default().into()
    } else {
        OsString::from(wire_safe(&source.name))
    });
    let mut staging = None;
    if !is_in_place {
        std::fs::create_dir_all(&folder).map_err(unwritable)?;
        let staged = staging
            .insert(tempfile::Builder::new().prefix(".rhagent-").tempdir_in(&folder).map_err(unwritable)?)
            .path();
        copy_package(&source.path, &staged.join("new")).map_err(unwritable)?;
        if target.symlink_metadata().is_ok() {
            std::fs::rename(&target, staged.join("old")).map_err(unwritable)?;
        }
        std::fs::rename(staged.join("new"), &target).map_err(unwritable)?;
    }

    engine.reload()?;
    let mut problems = engine.problems().await;
    problems.retain(|problem| Path::new(&problem.error.place()).starts_with(&target));
    problems.iter().for_each(console::note);
    let runtime = engine.runtime();
    let tools: Vec<&str> = runtime
        .toolbox
        .local()
        .await
        .items
        .iter()
        .filter(|it| Path::new(&it.source) == target)
        .map(|it| it.name())
        .collect();
    let has_errors = problems.iter().any(|problem| problem.severity == Severity::Error);
    if let Some(staging) = staging.filter(|_| has_errors && tools.is_empty()) {
        std::fs::remove_dir_all(&target)?;
        let _ = std::fs::rename(staging.path().join("old"), &target);
        return Err(Error::failed(format!("{} does not load, so it was not installed", source.name)));
    }
    console::out(format_args!(
        "Installed {}: {}",
        source.name,
        if tools.is_empty() { "no tools".into() } else { tools.join(", ") }
    ));
    Ok(if has_errors { Exit::FAILED } else { Exit::OK })
}

fn copy_package(from: &Path, to: &Path) -> std::io::Result<()> {
    let mut walk = ignore::WalkBuilder::new(from);
    walk.standard_filters(false).hidden(true).follow_links(true);
    walk.filter_entry(|entry| entry.file_name() != "__pycache__" && !entry.path().join("pyvenv.cfg").exists());
    for entry in walk.build() {
        let path = entry.map_err(std::io::Error::other)?.into_path();
        let target = to.join(path.strip_prefix(from).unwrap_or(&path));
        if path.is_dir() { std::fs::create_dir_all(target)? } else { std::fs::copy(&path, target).map(|_| ())? }
    }
    Ok(())
}

async fn install_dependencies(requirements: &[String], session: &Session) -> Result<()> {
    if requirements.is_empty() {
        return Ok(());
    }
    console::note(format_args!("Installing {}", requirements.join(", ")));
    let environment = session.engine()?.library().environment.clone();
    let (python, site) = (environment.config.python_interpreter(), site_folder(&environment.config.paths));
    crate::config::disk::create_private_dir(&site)?;
    let target = site.to_string_lossy();
    let mut argv = vec![
        &*python,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "--upgrade",
        "--target",
        &target,
        "--",
    ];
    argv.extend(requirements.iter().map(String::as_str));
    // `python -m` imports from the working directory, so that must not be a project.
    let launch = Launch::new(&argv, &environment.config.paths.state);
    let finished = Program::new(launch, Duration::from_secs(3600), 2000).run(&environment.children).await?;
    if finished.code == Ok(0) {
        Ok(())
    } else {
        Err(Error::failed(format!("pip failed:\n{}", finished.stdout.text.trim_end())))
    }
}

pub fn remove(name: &str, session: &Session) -> Result<Exit> {
    let mut folders = crate::config::disk::entries(&folder(session)?);
    if let Some(file) = folders.iter().find(|it| it.is_file() && it.file_stem().is_some_and(|stem| stem == name)) {
        return Err(Error::config("this extension is a file of your own, so it is not deleted for you")
            .in_file(file)
            .help(format!("delete it, or switch it off with `disabled = [\"{name}\"]` under [extensions]")));
    }
    folders.retain(|entry| entry.is_dir());
    let names = |folder: &PathBuf| {
        let own = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        [Extension::read(folder).map_or(own.clone(), |extension| extension.name), own]
    };
    let known: Vec<String> = folders.iter().map(|folder| names(folder)[0].clone()).collect();
    let found = folders.iter().find(|folder| names(folder).iter().any(|it| it == name));
    let found = found.ok_or_else(|| Error::unknown("extension", name, known.iter().map(String::as_str)))?;
    std::fs::remove_dir_all(found)
        .map_err(|error| Error::failed(format!("cannot remove it: {error}")).in_file(found))?;
    console::out(format_args!("Removed {name}"));
    Ok(Exit::OK)
}

/// Becomes Python, with the SDK and the extensions' dependencies on its path. There, pip installs beside those.
pub fn python(args: &[OsString], session: &Session) -> Result<Exit> {
    let config = session.config()?;
    let (sdk, site, interpreter) =
        (unpack_sdk(&config.paths)?, site_folder(&config.paths), config.python_interpreter());
    let package = Extension::read(&config.paths.cwd).map(|extension| extension.source_paths).unwrap_or_default();
    let inherited = std::env::var_os("PYTHONPATH").filter(|folders| !folders.is_empty());
    let ours = [sdk.clone(), sdk.join("compat"), site.clone()].into_iter().chain(package);
    let folders =
        std::env::join_paths(ours.chain(inherited.iter().flat_map(std::env::split_paths))).map_err(Error::failed)?;
    let mut command = std::process::Command::new(&interpreter);
    command
        .args(args)
        .current_dir(&config.paths.cwd)
        .env("PYTHONPATH", folders)
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("PIP_TARGET", site);
    Err(Error::config(format!("cannot start {interpreter}: {}", command.exec()))
        .help("install Python, or name one as `interpreter` under [python]"))
}
