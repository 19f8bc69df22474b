//! Installs and updates packages. Each is copied aside and shown first, and one that does not load leaves no trace.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rhagent_config::setups::{Converter, Setup};
use rhagent_config::{disk, read_json};
use rhagent_core::text::{cap, escape_controls, plain, wire_safe};
use rhagent_core::{Error, Result, Severity, shipped};
use rhagent_sandbox::process::Children;
use rhagent_tools::python::Extension;
use serde_json::{Value, json};

use super::package_source::{Fetched, SOURCE_FILE, Source, fetch};
use super::staging::{self, Staging};
use super::{Exit, Session, brought, packages};
use crate::console;

#[derive(clap::Args)]
pub struct Args {
    /// A folder, or a git repository as URL, URL#REF or URL#REF:FOLDER
    source: String,
    /// Which plugins to take from a marketplace
    plugins: Vec<String>,
    /// Take every plugin of a marketplace
    #[arg(long, conflicts_with = "plugins")]
    all: bool,
}

pub async fn install(args: &Args, session: &Session) -> Result<Exit> {
    let children = Children::default();
    let fetched = interruptible(session, fetch(&args.source, &children)).await?;
    let listed = fetched.plugins()?;
    let names = || listed.iter().filter_map(|plugin| plugin["name"].as_str());
    let chosen: Vec<Option<&Value>> = match (&args.plugins[..], listed.len()) {
        ([], 0) => vec![None],
        ([], count) if count == 1 || args.all => listed.iter().map(Some).collect(),
        ([], _) => {
            let all = escape_controls(&names().collect::<Vec<_>>().join(", ")).into_owned();
            return Err(Error::config(format!("this is a marketplace, with the plugins {all}"))
                .help("name those that you want after its address, or pass --all"));
        }
        (wanted, _) => wanted.iter().map(|name| plugin_named(name, &listed).map(Some)).collect::<Result<_>>()?,
    };
    let (_alone, mut exit) = (lock(session).await?, Exit::OK);
    for plugin in &chosen {
        let installed = install_one(&fetched, *plugin, None, &children, session).await;
        exit = one_of_many(installed, &plugin.map(|it| plain(&it["name"])).unwrap_or_default(), chosen.len(), exit)?;
    }
    Ok(exit)
}

/// With no name, it updates every package whose source is known.
pub async fn update(name: Option<&str>, session: &Session) -> Result<Exit> {
    let _alone = lock(session).await?;
    let mut folders = disk::entries(&packages::folder(session)?);
    folders.retain(|folder| folder.join(SOURCE_FILE).exists());
    if let Some(name) = name {
        let known: Vec<String> = folders.iter().map(|folder| name_of(folder)).collect();
        folders.retain(|folder| name_of(folder) == name);
        folders.first().ok_or_else(|| Error::unknown("package", name, known.iter().map(String::as_str)))?;
    }
    let (children, mut sources, mut exit) = (Children::default(), Vec::<Fetched>::new(), Exit::OK);
    for folder in &folders {
        let updated = async {
            let source: Source = read_json(&folder.join(SOURCE_FILE))?;
            if source.version > 1 {
                return Err(Error::config("a newer rhagent installed it").in_file(folder).help("upgrade rhagent"));
            }
            let at = sources.iter().position(|known| known.from == source.from).unwrap_or(sources.len());
            if at == sources.len() {
                sources.push(interruptible(session, fetch(&source.from, &children)).await?);
            }
            let listed = sources[at].plugins()?;
            let plugin = source.plugin.map(|name| plugin_named(&name, &listed)).transpose()?;
            install_one(&sources[at], plugin, Some(folder), &children, session).await
        };
        exit = one_of_many(updated.await, &name_of(folder), folders.len(), exit)?;
    }
    if folders.is_empty() {
        console::out("No package is installed.");
    }
    Ok(exit)
}

fn plugin_named<'a>(name: &str, listed: &'a [Value]) -> Result<&'a Value> {
    let unknown = || Error::unknown("plugin", name, listed.iter().filter_map(|plugin| plugin["name"].as_str()));
    listed.iter().find(|plugin| plugin["name"] == name).ok_or_else(unknown)
}

/// One package's failure does not stop the others.
fn one_of_many(outcome: Result<Exit>, name: &str, count: usize, so_far: Exit) -> Result<Exit> {
    match outcome {
        Err(error) if count > 1 && error.kind() != rhagent_core::ErrorKind::Interrupted => {
            console::note(escape_controls(&format!("error: {name}: {error}")));
            Ok(Exit::FAILED)
        }
        other => other.map(|exit| if exit == Exit::OK { so_far } else { exit }),
    }
}

async fn interruptible<T>(session: &Session, work: impl Future<Output = Result<T>>) -> Result<T> {
    session.interrupt.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::interrupted()))
}

async fn lock(session: &Session) -> Result<Option<fs::File>> {
    interruptible(session, async { Ok(staging::lock(&packages::folder(session)?).await?) }).await
}

fn name_of(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into()
}

async fn install_one(
    fetched: &Fetched,
    plugin: Option<&Value>,
    over: Option<&Path>,
    children: &Children,
    session: &Session,
) -> Result<Exit> {
    let (home, config) = (packages::folder(session)?, session.config()?);
    let unwritable = |error: std::io::Error| Error::failed(format!("cannot write here: {error}")).in_file(&home);
    let converter = Converter::new(&config.paths)?;
    let is_local = fetched.commit.is_none() && plugin.is_none();
    if is_local {
        first_fault(&fetched.folder, &converter)?;
    }
    let python_of = |folder: &Path| folder.join("extension.py").exists().then(|| Extension::read(folder)).transpose();
    if is_local && fetched.folder.parent() == home.canonicalize().ok().as_deref() {
        packages::install_dependencies(
            &python_of(&fetched.folder)?.map(|it| it.dependencies).unwrap_or_default(),
            session,
        )
        .await?;
        return load(&home.join(name_of(&fetched.folder)), session).await.map(|(exit, _)| exit);
    }
    let staging = Staging::new(&home).map_err(unwritable)?;
    let new = staging.package();
    let source = fetched.copy(plugin, &new, children).await?;
    disk::write_atomic(&new.join(SOURCE_FILE), format!("{:#}\n", json!(source)).as_bytes(), disk::Access::Unchanged)?;
    let in_source = |error: Error| {
        Error::config(
            error.to_string().replace(&*new.to_string_lossy(), source.plugin.as_ref().unwrap_or(&source.from)),
        )
    };
    let (mut setup, python) = (first_fault(&new, &converter).map_err(in_source)?, python_of(&new).map_err(in_source)?);
    let target = over.map_or_else(|| place_for(&source, &new, python.as_ref(), &home), |folder| Ok(folder.into()))?;
    setup.name = name_of(&target);

    let changes = target.exists().then(|| differences(&target, &new));
    if over.is_some() && changes.as_ref().is_some_and(String::is_empty) {
        console::out(format_args!("{} is up to date.", setup.name));
        return Ok(Exit::OK);
    }
    let dependencies = python.as_ref().map(|it| it.dependencies.clone()).unwrap_or_default();
    // A Python package in a folder has never needed an answer.
    if !is_local || python.is_none() || over.is_some() {
        let at = source.commit.as_ref().map(|commit| format!(" at {commit:.12}")).unwrap_or_default();
        console::out(escape_controls(&format!("{}, from {}{at}", setup.name, source.from)));
        let report: Vec<String> =
            converter.call("package_report", &[brought::described(&setup), json!(dependencies)])?;
        let staged = new.to_string_lossy();
        report.iter().for_each(|line| brought::show(&line.replace(&*staged, "."), &config));
        changes.iter().for_each(|diff| console::write_out(&escape_controls(diff)));
        if !brought::is_agreed(&format!("Its files are in {staged}. Install it?"), session).await? {
            return Ok(Exit::FAILED);
        }
    }
    packages::install_dependencies(&dependencies, session).await?;
    // Built before the change, so that a fault of the home's is not laid on the package.
    let (library, script) = (session.engine()?.library(), new.join("extension.rhai"));
    // A script that does not parse stops every start, so it is never put in place, not even to be tried.
    let parsed = if script.exists() { library.compile_file(&script).map(drop).map_err(in_source) } else { Ok(()) };
    let not_installed = |fault: Option<Error>| {
        fault.inspect(|fault| console::note(fault));
        Error::failed(format!("{} does not load, so it was not installed", setup.name))
    };
    parsed.map_err(|fault| not_installed(Some(fault)))?;
    let loaded = match staging.put_in_place(&target) {
        Ok(()) => load(&target, session).await,
        Err(error) => Err(unwritable(error)),
    };
    if let Ok((exit, true)) = loaded {
        return staging.keep().map(|()| exit).map_err(unwritable);
    }
    staging.take_back(&target);
    Err(not_installed(loaded.err()))
}

fn first_fault(folder: &Path, converter: &Converter) -> Result<Setup> {
    let setup = converter.package(folder)?;
    setup.problems.first().map(|problem| problem.error.clone()).map_or(Ok(setup), Err)
}

/// The folder of the package's name, or with a number if something from elsewhere has that.
fn place_for(source: &Source, staged: &Path, python: Option<&Extension>, home: &Path) -> Result<PathBuf> {
    let manifest: Value = read_json(&staged.join(".claude-plugin/plugin.json"))?;
    let (url, rest) = source.from.split_once('#').unwrap_or((&source.from, ""));
    let path = rest.split_once(':').map(|(_, path)| path).filter(|path| !path.is_empty()).unwrap_or(url);
    let last = path.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next().unwrap_or_default();
    let declared = python.map(|it| it.name.as_str()).filter(|name| *name != name_of(staged));
    let name = wire_safe(source.plugin.as_deref().or(declared).or(manifest["name"].as_str()).unwrap_or(last));
    let identity = |it: &Source| {
        let (url, rest) = it.from.split_once('#').unwrap_or((&it.from, ""));
        let place = (url.to_owned(), rest.split_once(':').unwrap_or_default().1.to_owned());
        // A package from a folder replaces one from any other folder.
        (it.commit.is_some() || it.plugin.is_some()).then(|| (place, it.plugin.clone()))
    };
    let is_free = |folder: &PathBuf| {
        let is_script = folder.with_extension("rhai").exists()
            || shipped::text(&format!("extensions/{}.rhai", name_of(folder))).is_some();
        let is_same = || read_json(&folder.join(SOURCE_FILE)).is_ok_and(|other| identity(&other) == identity(source));
        !(is_script && staged.join("extension.rhai").exists()) && (!folder.exists() || is_same())
    };
    let numbered = (2..1000).map(|number| format!("{name}-{number}"));
    let free = [name.clone()].into_iter().chain(numbered).map(|name| home.join(name)).find(is_free);
    free.filter(|_| !name.is_empty()).ok_or_else(|| Error::config(format!("`{name}` cannot name a package")))
}

/// Loads everything anew, and reports on the package. Gives the exit code, and whether any of it is of use.
async fn load(target: &Path, session: &Session) -> Result<(Exit, bool)> {
    let engine = session.engine()?;
    engine.reload()?;
    let mut problems = engine.problems().await;
    let is_python = target.join("extension.py").exists();
    // Other agents' names for tools and models would fill the screen, and `check` lists them.
    problems
        .retain(|it| Path::new(&it.error.place()).starts_with(target) && (is_python || it.severity == Severity::Error));
    problems.iter().for_each(console::note);
    let parts = engine.parts();
    let tools = parts.toolbox.local().await.items.iter().filter(|it| Path::new(&it.source).starts_with(target));
    let tools: Vec<&str> = tools.map(|it| it.name()).collect();
    let has_errors = problems.iter().any(|problem| problem.severity == Severity::Error);
    if has_errors && tools.is_empty() {
        return Ok((Exit::FAILED, false));
    }
    let name = Extension::read(target).map_or_else(|_| name_of(target), |package| package.name);
    console::out(match (tools.is_empty(), is_python) {
        (false, _) => format!("Installed {name}: {}", tools.join(", ")),
        (true, true) => format!("Installed {name}: no tools"),
        (true, false) => format!("Installed {name}"),
    });
    Ok((if has_errors { Exit::FAILED } else { Exit::OK }, true))
}

/// How the files of `new` differ from those of `old`. Each file's diff is cut to 200 lines.
fn differences(old: &Path, new: &Path) -> String {
    let files = |top: &'_ Path| {
        let mut walk = ignore::WalkBuilder::new(top);
        let all = walk.standard_filters(false).filter_entry(|it| it.file_name() != "__pycache__").build().flatten();
        let files = all.filter(|entry| entry.path().is_file());
        files.filter_map(|entry| Some(entry.path().strip_prefix(top).ok()?.to_owned())).collect::<Vec<_>>()
    };
    let mut text = String::new();
    for name in files(old).into_iter().chain(files(new)).collect::<BTreeSet<_>>() {
        let [before, after] = [old, new].map(|top| match fs::read(top.join(&name)) {
            // The commit moves with every other plugin of a marketplace.
            Ok(_) if name == Path::new(SOURCE_FILE) => {
                read_json::<Source>(&top.join(&name)).ok().map(|it| format!("{:#}\n", it.entry).into_bytes())
            }
            other => other.ok(),
        });
        if before != after {
            let [before, after] = [before, after].map(Option::unwrap_or_default);
            text += &match before.contains(&0) || after.contains(&0) {
                true => format!("{} is binary, and has changed\n", name.display()),
                false => {
                    cap(&rhagent_workspace::unified(&name.to_string_lossy(), &before, &after), 200, 20_000, 0).into()
                }
            };
        }
    }
    text
}
