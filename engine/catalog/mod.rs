//! Finds and parses agents, skills and extension packages. Running them is someone else's job.
//!
//! A broken file is a problem to report, and the rest load.

mod agent;
mod extension;
mod frontmatter;
mod instructions;
mod skill;
mod walk;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

pub(crate) use agent::{agent_from_fields, tool_set};
pub(crate) use extension::Extension;
pub(crate) use skill::Skill;
pub(crate) use walk::is_reserved;

use crate::config::{Config, Definition, SHIPPED, disk};
use crate::types::{Agent, Error, Origin, Problem, Result};
use frontmatter::Frontmatter;

/// A definition that was found, whether or not it is in effect.
#[derive(Debug, Serialize)]
pub(crate) struct Listed<T> {
    #[serde(flatten)]
    pub item: Arc<T>,
    pub approved: bool,
    /// A later, approved definition has its name.
    pub shadowed: bool,
    /// Where the definitions that it replaces are from.
    pub shadows: Vec<String>,
}

impl<T> Listed<T> {
    pub fn in_effect(&self) -> Option<&Arc<T>> {
        (self.approved && !self.shadowed).then_some(&self.item)
    }
}

/// Definitions in the order they were found, of which the last approved one of each name is in effect.
pub(crate) struct Registry<T> {
    pub all: Vec<Listed<T>>,
    /// For each name, its place in `all` and where it is from.
    current: HashMap<String, (usize, String)>,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { all: Vec::new(), current: HashMap::new() }
    }
}

impl<T> Registry<T> {
    fn add(&mut self, name: String, path: Option<&Path>, item: T, approved: bool) {
        let mut shadows = Vec::new();
        let place = path.map_or("built-in".into(), |path| path.display().to_string());
        if approved && let Some((old, old_place)) = self.current.insert(name, (self.all.len(), place)) {
            self.all[old].shadowed = true;
            shadows = [self.all[old].shadows.clone(), vec![old_place]].concat();
        }
        self.all.push(Listed { item: Arc::new(item), approved, shadowed: false, shadows });
    }

    pub fn in_effect(&self) -> impl Iterator<Item = &Arc<T>> {
        self.all.iter().filter_map(Listed::in_effect)
    }

    /// The definition in effect under `name`. `what` names its sort in the error.
    pub fn get(&self, what: &str, name: &str) -> Result<&Arc<T>> {
        let mut names: Vec<&str> = self.current.keys().map(String::as_str).collect();
        self.current.get(name).map(|(at, _)| &self.all[*at].item).ok_or_else(|| {
            names.sort_unstable();
            Error::unknown(what, name, names)
        })
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub agents: Registry<Agent>,
    pub skills: Registry<Skill>,
    pub extensions: Vec<Extension>,
    pub instructions: Vec<instructions::Instructions>,
    pub problems: Vec<Problem>,
    /// The lines of each agent file's fields, for faults that show only once tools and models are known.
    pub field_lines: HashMap<(PathBuf, &'static str), usize>,
}

impl Catalog {
    /// Lays the home's, the project's and the program's definitions over the roster, in that order.
    pub fn load(config: &Config, roster: Vec<Agent>, program_agents: &[Agent]) -> Self {
        let mut catalog = Self::default();
        let paths = &config.paths;
        catalog.instructions = instructions::find(config, &mut catalog.problems);
        for folder in
            paths.home.iter().flat_map(|home| disk::entries(&home.join("extensions"))).filter(|it| it.is_dir())
        {
            if folder.join("extension.rhai").exists() && !folder.join("extension.py").exists() {
                continue;
            }
            match Extension::read(&folder) {
                Ok(extension) => catalog.extensions.push(extension),
                Err(error) => catalog.problems.push(error.into()),
            }
        }

        let own = |name: &str| {
            let home = paths.home.iter().map(|home| (home.join(name), Origin::Home));
            home.chain(paths.project_dir.iter().map(|project| (project.join(name), Origin::Project))).collect()
        };
        let mut shared: Vec<_> = paths.user.iter().map(|user| (user.join(".agents/skills"), Origin::Home)).collect();
        shared.extend(paths.reads_project.then(|| (paths.root.join(".agents/skills"), Origin::Project)));
        shared.extend(catalog.extensions.iter().flat_map(|it| &it.skills).map(|folder| (folder.clone(), Origin::Home)));
        for (missing, _) in config.agent_dirs.iter().chain(&config.skill_dirs).filter(|(folder, _)| !folder.is_dir()) {
            catalog
                .problems
                .push(Error::config("`extra_dirs` names this folder, which does not exist").in_file(missing).warning());
        }

        roster.into_iter().for_each(|agent| catalog.add_agent(agent, true));
        for (file, origin) in walk::agent_files([config.agent_dirs.clone(), own("agents")].concat()) {
            let loaded = catalog.load_agent(config, &file, origin);
            catalog.problems.extend(loaded.err().map(Problem::from));
        }
        program_agents.iter().for_each(|agent| catalog.add_agent(agent.clone(), true));
        catalog.load_shipped_skills(config);
        for (file, origin) in walk::skill_files([shared, config.skill_dirs.clone(), own("skills")].concat()) {
            let loaded = catalog.load_skill(config, &file, origin);
            catalog.problems.extend(loaded.err().map(Problem::from));
        }
        catalog
    }

    fn add_agent(&mut self, agent: Agent, approved: bool) {
        self.agents.add(agent.name.clone(), agent.path.clone().as_deref(), agent, approved);
    }

    /// A file with none is passed over, with a warning. Only a SKILL.md must have it.
    fn frontmatter_of<'a>(&mut self, file: &Path, text: &'a str, what: &str) -> Result<Option<Frontmatter<'a>>> {
        let front = frontmatter::parse(text).map_err(|error| error.in_file(file))?;
        let front = front.or_else(|| walk::needs_no_frontmatter(file).then(|| Frontmatter::absent(text)));
        if front.is_none() && !walk::is_usual_document(file) {
            let fault = Error::config(format!("it has no frontmatter, so it is not {what}")).in_file(file).at_line(1);
            let fault = fault.help("begin it with `---`, `description: …` and `---`");
            self.problems.push(if walk::is_skill_file(file) { fault.into() } else { fault.warning() });
        }
        Ok(front)
    }

    fn load_agent(&mut self, config: &Config, file: &Path, origin: Origin) -> Result<()> {
        let text = disk::read_text(file)?;
        let Some(front) = self.frontmatter_of(file, &text, "an agent")? else { return Ok(()) };
        for key in ["tools", "disallowedtools", "model"] {
            self.field_lines.extend(front.line_of(key).map(|line| ((file.to_owned(), key), line)));
        }
        let agent = agent::from_file(file, &front, origin, &config.paths, &mut self.problems)?;
        let approved =
            origin != Origin::Project || config.trust.admits(Definition::new("agent", &agent.name, file, text));
        self.add_agent(agent, approved);
        Ok(())
    }

    /// A shipped skill belongs to the shipped extension of its name, and is switched off with it.
    fn load_shipped_skills(&mut self, config: &Config) {
        for file in SHIPPED.get_dir("skills").into_iter().flat_map(|folder| folder.files()) {
            let (path, text) = (Path::new("builtin").join(file.path()), file.contents_utf8().unwrap_or_default());
            let front = frontmatter::parse(text).ok().flatten();
            let skill = front.and_then(|front| Skill::parse(&path, &front, Origin::BuiltIn, &mut self.problems).ok());
            if let Some(skill) = skill.filter(|skill| !config.settings.extensions.disabled.contains(&skill.name)) {
                self.skills.add(skill.name.clone(), None, skill, true);
            }
        }
    }

    fn load_skill(&mut self, config: &Config, file: &Path, origin: Origin) -> Result<()> {
        let text = disk::read_text(file)?;
        let Some(front) = self.frontmatter_of(file, &text, "a skill")? else { return Ok(()) };
        let mut skill = Skill::parse(file, &front, origin, &mut self.problems)?;
        let approved = origin != Origin::Project || {
            let resources = skill.pin_resources(&config.keys.files)?;
            config.trust.admits(Definition::new("skill", &skill.name, file, text + &*config.keys.mask(&resources)))
        };
        self.skills.add(skill.name.clone(), Some(file), skill, approved);
        Ok(())
    }
}
