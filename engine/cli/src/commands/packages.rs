//! Removes packages, installs their Python dependencies, and runs `rhagent python` beside them.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use rhagent_core::{Error, Result};
use rhagent_host::HostedLibrary;
use rhagent_sandbox::process::{Launch, Program};
use rhagent_tools::python::{Extension, site_folder, unpack_sdk};

use super::{Exit, Session};
use crate::console;

pub fn folder(session: &Session) -> Result<PathBuf> {
    Ok(session.paths()?.home.unwrap_or_default().join("extensions"))
}

pub async fn install_dependencies(requirements: &[String], session: &Session) -> Result<()> {
    if requirements.is_empty() {
        return Ok(());
    }
    console::note(format_args!("Installing {}", requirements.join(", ")));
    let environment = session.engine()?.library().environment().clone();
    let (python, site) = (environment.config.python_interpreter(), site_folder(&environment.config.paths));
    rhagent_config::disk::create_private_dir(&site)?;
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
    let mut folders = rhagent_config::disk::entries(&folder(session)?);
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
