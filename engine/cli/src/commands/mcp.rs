//! `rhagent mcp`: adds, lists and removes servers, and runs rhagent as one.
//!
//! `${VAR}` is stored and shown as it was typed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rhagent_config::{Paths, ServerSettings};
use rhagent_core::text::{plain, wire_safe};
use rhagent_core::{Error, Origin, Result};
use rhagent_host::catalog;
use rhagent_mcp::ServerStatus;
use serde_json::json;

use super::{Exit, Session, mcp_edit, mcp_login, mcp_serve};
use crate::console::{self, counted};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a server: a command after `--`, or a --url
    Add(Addition),
    /// Start each server, and show how it is doing
    List {
        /// Start none, and show only what is already known
        #[arg(long)]
        no_connect: bool,
    },
    /// Log in to a server with OAuth, or grant it more scopes
    Login(mcp_login::Args),
    /// Forget a server's login
    Logout { name: String },
    /// Take a server out of its config
    Remove {
        name: String,
        /// Remove the project's, where the home has one too
        #[arg(long)]
        project: bool,
    },
    /// Offer tools and agents to an MCP client, over stdio
    Serve {
        /// What to offer: read-only, full, or names and patterns with commas between
        #[arg(long, value_name = "LIST", default_value = "read-only")]
        tools: String,
    },
}

#[derive(clap::Args)]
pub struct Addition {
    /// Its tools will be called NAME__TOOL
    name: String,
    /// The address of a server on the web
    #[arg(long, required_unless_present = "command", conflicts_with = "command")]
    url: Option<String>,
    /// A header to send; write a secret as ${VAR}, in single quotes
    #[arg(long, short = 'H', value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// A variable for the command; write a secret as ${VAR}, in single quotes
    #[arg(long, short, value_name = "NAME=VALUE", conflicts_with = "url")]
    env: Vec<String>,
    /// Put it in the project's config, not in the home's
    #[arg(long)]
    project: bool,
    /// The program to start, and its arguments
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn run(command: Command, session: &Session) -> Result<Exit> {
    match command {
        Command::Add(addition) => add(&addition, session)?,
        Command::List { no_connect } => list(!no_connect, session).await?,
        Command::Login(args) => mcp_login::login(&args, session).await?,
        Command::Logout { name } => mcp_login::logout(&name, session).await?,
        Command::Remove { name, project } => remove(&name, project, session)?,
        Command::Serve { tools } => {
            let tools = catalog::tool_set(&tools.into())?;
            let asking = (!session.flags.yes).then(|| session.builder());
            mcp_serve::serve(session.started().await?.clone(), asking, tools).await?;
        }
    }
    Ok(Exit::OK)
}

fn add(addition: &Addition, session: &Session) -> Result<()> {
    let Addition { name, project, .. } = addition;
    if name.is_empty() || wire_safe(name) != *name {
        return Err(Error::config(format!("{name:?} cannot name a server")).help("use letters, digits, - and _"));
    }
    let (settings, file) = (addition.settings()?, config_file(&session.paths()?, *project)?);
    mcp_edit::add(&file, name, &settings)?;
    if *project {
        // Typing the definition is its approval, and that of nothing else in the file.
        let config = session.config()?;
        let is_as_typed =
            config.servers.iter().any(|it| it.name == *name && it.file == file && it.settings == settings);
        let mut pending = config.trust.pending();
        pending.retain(|it| is_as_typed && it.kind == "server" && it.name == *name && it.path == file);
        config.trust.approve(&pending)?;
    }
    console::out(format_args!("Added `{name}` to {}. `rhagent mcp list` tries it.", file.display()));
    Ok(())
}

impl Addition {
    fn settings(&self) -> Result<ServerSettings> {
        let is_address = |url: &String| ["http://", "https://", "${"].iter().any(|start| url.starts_with(start));
        if !self.url.iter().all(is_address) {
            return Err(Error::config("--url must start with http:// or https://"));
        }
        Ok(ServerSettings {
            command: self.command.first().cloned(),
            args: self.command.iter().skip(1).cloned().collect(),
            url: self.url.clone(),
            env: pairs(&self.env, &['='], "--env NAME=VALUE")?,
            headers: pairs(&self.header, &[':', '='], "--header 'NAME: VALUE'")?
                .into_iter()
                .map(|(name, value)| (name, value.trim().to_owned()))
                .collect(),
            ..ServerSettings::default()
        })
    }
}

/// A malformed pair is not quoted in the error, since it may be a bare key.
fn pairs(given: &[String], separators: &[char], usage: &str) -> Result<BTreeMap<String, String>> {
    let split = |pair: &String| {
        let parts = pair.split_once(separators).map(|(name, value)| (name.trim().to_owned(), value.to_owned()));
        let is_name = |name: &str| !name.is_empty() && !name.contains(char::is_whitespace);
        parts.filter(|(name, _)| is_name(name)).ok_or_else(|| Error::config(format!("write it as {usage}")))
    };
    given.iter().map(split).collect()
}

fn config_file(paths: &Paths, in_project: bool) -> Result<PathBuf> {
    let folder = if in_project { &paths.project_dir } else { &paths.home };
    let file = folder.as_ref().ok_or_else(|| Error::config("this folder is not a project"))?.join("config.toml");
    let nearest = file.ancestors().find(|path| path.symlink_metadata().is_ok());
    if in_project && !nearest.is_some_and(|path| paths.contains(path)) {
        return Err(Error::config("a link leads out of the project, so it is not written").in_file(file));
    }
    Ok(file)
}

fn remove(name: &str, only_project: bool, session: &Session) -> Result<()> {
    let config = session.config()?;
    let candidates = || config.servers.iter().filter(|it| !only_project || it.origin == Origin::Project);
    let server = candidates().find(|it| it.name == name);
    if let Some(server) = server.filter(|it| it.file.ends_with(".mcp.json")) {
        let shared = Error::config(format!("`{name}` is in a file that other programs share")).in_file(&server.file);
        return Err(shared.help("delete its entry by hand"));
    }
    // A definition too faulty to load is in no list, and must still be removable.
    let file = config_file(&config.paths, server.map_or(only_project, |it| it.origin == Origin::Project))?;
    if server.is_none() && !mcp_edit::defines(&file, name) {
        return Err(Error::unknown("server", name, candidates().map(|it| it.name.as_str())));
    }
    mcp_edit::remove(&file, name)?;
    console::out(format_args!("Removed `{name}` from {}.", file.display()));
    Ok(())
}

async fn list(connect: bool, session: &Session) -> Result<()> {
    let parts = session.engine()?.parts();
    parts.config.problems.iter().for_each(console::note);
    let servers = parts.toolbox.servers.statuses(connect).await;
    if session.flags.json {
        console::out_json(&servers);
        return Ok(());
    }
    let row = |it: &ServerStatus| {
        let tools = it.tools.map(|count| counted(count, "tool")).unwrap_or_default();
        [it.name.clone(), plain(&json!(it.source)), it.status.into(), tools, it.target.clone()]
    };
    console::table(servers.iter().map(row));
    servers.iter().filter_map(|it| it.error.as_ref()).for_each(|error| console::out(format_args!("\n{error}")));
    if servers.is_empty() {
        console::note("There are no servers. `rhagent mcp add NAME -- COMMAND` adds one.");
    } else if servers.iter().any(|it| !it.approved) {
        console::note("note: review the project's servers with `rhagent trust`");
    }
    Ok(())
}
