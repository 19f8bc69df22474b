//! `rhagent agents` and `rhagent skills`.

use std::path::{Path, PathBuf};

use rhagent_config::disk::{self, Access};
use rhagent_core::text::{escape_controls, plain};
use rhagent_core::{Error, Origin, Result};
use rhagent_host::catalog::Registry;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Exit, Session};
use crate::console;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List them, with where each is from and whether it is approved
    List,
    /// Show one whole
    Show { name: String },
    /// Write a file to start from
    Create {
        name: String,
        /// When it should be used
        #[arg(long)]
        description: Option<String>,
        /// Put it in the project, not in the home
        #[arg(long)]
        project: bool,
    },
    /// Delete its file
    Remove {
        name: String,
        /// Delete the project's, where the home has one too
        #[arg(long)]
        project: bool,
    },
}

/// What differs between agents and skills.
struct Kind {
    noun: &'static str,
    folder: &'static str,
    /// The file of a new one, from its folder.
    file: fn(&str) -> String,
    /// What follows the description in a new file.
    template: &'static str,
    /// The field that holds its text.
    text: &'static str,
}

pub fn agents(command: Command, session: &Session) -> Result<Exit> {
    let template = "tools: read-only  # or full, or a list such as [read_file, search, run_shell]\n---\n\
                    Say here who this agent is, how it should work, and what its answer should hold.\n";
    let kind = Kind { noun: "agent", folder: "agents", file: |name| format!("{name}.md"), template, text: "prompt" };
    let catalog = session.engine()?.runtime().catalog.clone();
    if let Command::Create { name, project, .. } = &command
        && catalog.agents.all.iter().any(|it| it.item.name == *name && it.item.origin == Origin::BuiltIn)
    {
        let file = kind.own_folder(session, *project)?.join(format!("{name}.md"));
        let taken = Error::config(format!("`{name}` is a built-in agent"));
        return Err(
            taken.help(format!("choose another name, or to override it on purpose write {} by hand", file.display()))
        );
    }
    kind.run(command, rows(&catalog.agents), session)
}

pub fn skills(command: Command, session: &Session) -> Result<Exit> {
    let template = "---\nWrite the steps here. A file in this folder can be read once these steps name it.\n";
    let kind =
        Kind { noun: "skill", folder: "skills", file: |name| format!("{name}/SKILL.md"), template, text: "body" };
    kind.run(command, rows(&session.engine()?.runtime().catalog.skills), session)
}

fn rows<T: Serialize>(registry: &Registry<T>) -> Vec<Value> {
    registry.all.iter().filter_map(|listed| serde_json::to_value(listed).ok()).collect()
}

impl Kind {
    fn run(&self, command: Command, rows: Vec<Value>, session: &Session) -> Result<Exit> {
        let problems = session.engine()?.runtime().catalog.problems.len();
        if problems > 0 && !matches!(command, Command::Create { .. }) {
            let problems = console::counted(problems, "problem");
            console::note(format_args!("warning: {problems} in agent and skill files; `rhagent check` lists them"));
        }
        match command {
            Command::List => self.list(rows, session),
            Command::Show { name } => self.show(self.named(&rows, &name)?, session.flags.json),
            Command::Create { name, description, project } => {
                self.create(&self.own_folder(session, project)?, &name, description, project)?
            }
            Command::Remove { name, project } => self.remove(&self.named(&rows, &name)?, project, session)?,
        }
        Ok(Exit::OK)
    }

    fn own_folder(&self, session: &Session, in_project: bool) -> Result<PathBuf> {
        let paths = session.paths()?;
        let base = if in_project { paths.project_dir } else { paths.home };
        Ok(base.ok_or_else(|| Error::config("this folder is not a project"))?.join(self.folder))
    }

    fn named<'a>(&self, rows: &'a [Value], name: &str) -> Result<Vec<&'a Value>> {
        let found: Vec<&Value> = rows.iter().filter(|row| row["name"] == name).collect();
        if found.is_empty() {
            Err(Error::unknown(self.noun, name, rows.iter().filter_map(|row| row["name"].as_str())))
        } else {
            Ok(found)
        }
    }

    fn list(&self, mut rows: Vec<Value>, session: &Session) {
        rows.retain(|row| row["shadowed"] == false);
        rows.iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|row| row.retain(|field, _| field != self.text && field != "shadowed"));
        if session.flags.json {
            console::out_json(&rows);
        } else if rows.is_empty() {
            console::note(format_args!("There are no {0}. `rhagent {0} create NAME` starts one.", self.folder));
        } else {
            console::table(
                rows.iter()
                    .map(|row| [plain(&row["name"]), plain(&row["source"]), standing(row), plain(&row["description"])]),
            );
        }
    }

    /// Shows the one in effect, or failing that the one that waits for approval.
    fn show(&self, found: Vec<&Value>, as_json: bool) {
        let Some(row) = found.iter().rfind(|row| row["approved"] == true).or(found.last()) else { return };
        if as_json {
            return console::out(row);
        }
        let is_worth_showing = |(field, value): &(&String, &Value)| {
            *field != self.text && *field != "shadowed" && !["", "[]", "{}"].contains(&plain(value).as_str())
        };
        let fields = row
            .as_object()
            .into_iter()
            .flatten()
            .filter(is_worth_showing)
            .map(|(field, value)| format!("{field}: {}\n", plain(value)));
        console::out(escape_controls(&format!("{}\n{}", fields.collect::<String>(), plain(&row[self.text]))));
    }

    fn create(&self, folder: &Path, name: &str, description: Option<String>, in_project: bool) -> Result<()> {
        if !name.starts_with(char::is_alphanumeric)
            || name.len() > 64
            || rhagent_host::catalog::is_reserved(name)
            || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
        {
            return Err(Error::config(format!("`{name}` cannot be a name"))
                .help("use at most 64 letters, digits, `-` and `_`, and neither `readme` nor `skill`"));
        }
        let file = folder.join((self.file)(name));
        if let Some(taken) =
            [&file, &folder.join(format!("{name}.md"))].into_iter().find(|path| path.symlink_metadata().is_ok())
        {
            return Err(Error::config("it already exists").in_file(taken).help("edit it, or choose another name"));
        }
        let description = description.unwrap_or_else(|| format!("Say here when this {} should be used.", self.noun));
        let text = format!("---\nname: {name}\ndescription: {}\n{}", json!(description), self.template);
        disk::write_atomic(&file, text.as_bytes(), Access::Unchanged)
            .map_err(|error| Error::failed(format!("cannot write it: {error}")).in_file(&file))?;
        console::out(file.display());
        if in_project {
            console::note("Once you have edited it, approve it with `rhagent trust`.");
        }
        Ok(())
    }

    /// Only a file in our own folders is deleted. One in another tool's folder is that tool's too.
    fn remove(&self, found: &[&Value], in_project: bool, session: &Session) -> Result<()> {
        let files: Vec<&Path> = found.iter().filter_map(|row| row["path"].as_str()).map(Path::new).collect();
        let folders = [false, true]
            .into_iter()
            .filter(|project| *project || !in_project)
            .filter_map(|project| self.own_folder(session, project).ok());
        let Some((folder, file)) = folders
            .filter_map(|folder| Some((folder.clone(), *files.iter().find(|it| it.starts_with(&folder))?)))
            .next()
        else {
            let place =
                files.last().map_or("it is built in".into(), |file| format!("it is defined in {}", file.display()));
            return Err(Error::config(format!("this {} cannot be removed here: {place}", self.noun)));
        };
        let is_skill_folder =
            self.noun == "skill" && file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("skill"));
        let target = file.parent().filter(|parent| is_skill_folder && *parent != folder).unwrap_or(file);
        let removed = if target.symlink_metadata()?.is_dir() {
            std::fs::remove_dir_all(target)
        } else {
            std::fs::remove_file(target)
        };
        removed.map_err(|error| Error::failed(format!("cannot remove it: {error}")).in_file(target))?;
        console::out(format_args!("Removed {}", target.display()));
        Ok(())
    }
}

fn standing(row: &Value) -> String {
    match (row["approved"] == true, row["shadows"].as_array().and_then(|shadows| shadows.last())) {
        (false, _) => "not approved".into(),
        (true, Some(other)) => format!("shadows {}", plain(other)),
        (true, None) if row["source"] == "project" => "approved".into(),
        (true, None) => String::new(),
    }
}
