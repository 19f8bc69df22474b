//! Finds and parses agents, skills and extension packages. Running them is someone else's job.
//!
//! A broken file is a problem to report, and the rest load.

use rhagent_config::GUARD;
use rhagent_core::{Named, Registry};

mod agent;
mod frontmatter;
mod instructions;
mod skill;
mod walk;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhagent_tools::python::Extension;

pub use agent::{agent_from_fields, tool_set};
pub use instructions::{Instructions, Text};
pub use skill::Skill;
pub use walk::is_reserved;

use frontmatter::Frontmatter;
use rhagent_config::Config;
use rhagent_config::Definition;
use rhagent_config::disk;
use rhagent_config::setups::FAMILIES;
use rhagent_config::setups::Kind;
use rhagent_config::setups::Setup;
use rhagent_core::Agent;
use rhagent_core::Error;
use rhagent_core::Origin;
use rhagent_core::Problem;
use rhagent_core::Result;
use rhagent_core::ToolSet;
use rhagent_core::shipped;

impl Named for Skill {
    fn name(&mut self) -> &mut String {
        &mut self.name
    }
}

/// The files of one kind that a set-up brings.
pub fn definition_files(setup: &Setup, kind: Kind) -> Vec<(PathBuf, Origin)> {
    let folders = folders_of(std::slice::from_ref(setup), &[kind]);
    if kind == Kind::Skills { walk::skill_files(folders, &[]) } else { walk::agent_files(folders) }
}

fn folders_of(setups: &[Setup], kinds: &[Kind]) -> Vec<(PathBuf, Origin)> {
    let all = setups.iter().flat_map(|setup| &setup.folders).filter(|(kind, ..)| kinds.contains(kind));
    all.map(|(_, folder, origin)| (folder.clone(), *origin)).collect()
}

/// A definition's file, with the set-up and the folder of that which it lies in.
struct Found<'a> {
    file: PathBuf,
    origin: Origin,
    setup: Option<(&'a Setup, Kind, &'a Path)>,
}

impl Found<'_> {
    fn text(&self) -> Result<String> {
        let text = disk::read_text(&self.file)?;
        let package = self.setup.and_then(|(setup, ..)| setup.package.as_ref());
        Ok(package.into_iter().fold(text, |text, it| text.replace("${CLAUDE_PLUGIN_ROOT}", &it.to_string_lossy())))
    }

    /// The folder of commands that it lies in, at whatever depth.
    fn commands(&self) -> Option<&Path> {
        if walk::is_skill_file(&self.file) {
            return None;
        }
        let own = self.setup.filter(|(_, kind, _)| *kind == Kind::Commands).map(|(.., folder)| folder);
        own.or_else(|| walk::claude_commands(&self.file))
    }

    /// What tells it from another of its name: its package, and its folders among the commands.
    fn source(&self) -> Option<String> {
        let package = self.setup.filter(|(setup, ..)| setup.package.is_some()).map(|(setup, ..)| setup.name.as_str());
        let below = self.commands().and_then(|top| self.file.parent()?.strip_prefix(top).ok());
        let parts = package.into_iter().chain(below.into_iter().flatten().filter_map(|part| part.to_str()));
        Some(parts.collect::<Vec<_>>().join(":")).filter(|source| !source.is_empty())
    }
}

#[derive(Default)]
pub struct Catalog {
    pub agents: Registry<Agent>,
    pub skills: Registry<Skill>,
    pub extensions: Vec<Extension>,
    pub instructions: Arc<Instructions>,
    pub problems: Vec<Problem>,
    /// What other agents would read in these files, and we do not.
    pub left_out: Vec<Problem>,
    /// The lines of each agent file's fields, for faults that show only once tools and models are known.
    pub field_lines: HashMap<(PathBuf, &'static str), usize>,
}

impl Catalog {
    /// Lays the home's, the project's and the program's definitions over the roster, in that order.
    pub fn load(config: &Config, roster: Vec<Agent>, program_agents: &[Agent]) -> Self {
        let mut catalog = Self::default();
        let paths = &config.paths;
        catalog.instructions = Instructions::find(config, &mut catalog.problems).into();
        for folder in
            paths.home.iter().flat_map(|home| disk::entries(&home.join("extensions"))).filter(|it| it.is_dir())
        {
            if !folder.join("extension.py").exists() {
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
        let setups = config.setups.iter().flat_map(|setup| setup.folders.iter().map(move |it| (setup, it)));
        let setups: HashMap<&Path, _> =
            setups.map(|(setup, (kind, folder, _))| (&**folder, (setup, *kind, &**folder))).collect();
        let found = |(file, origin): (PathBuf, Origin)| {
            let setup = file.ancestors().filter(|_| !setups.is_empty()).find_map(|folder| setups.get(folder)).copied();
            Found { file, origin, setup }
        };
        for (file, fields) in config.setups.iter().flat_map(|setup| &setup.agents) {
            match agent_from_fields("", fields, Origin::Home) {
                Ok(agent) => catalog.add_agent(Agent { path: Some(file.clone()), ..agent }, true),
                Err(error) => catalog.problems.push(error.in_file(file).into()),
            }
        }
        let folders = [folders_of(&config.setups, &[Kind::Agents]), config.agent_dirs.clone(), own("agents")];
        for found in walk::agent_files(folders.concat()).into_iter().map(found) {
            let loaded = catalog.load_agent(config, &found);
            catalog.report(loaded, &found);
        }
        program_agents.iter().for_each(|agent| catalog.add_agent(agent.clone(), true));
        catalog.load_shipped_skills(config);
        let brought = folders_of(&config.setups, &[Kind::Commands, Kind::Skills]);
        let folders = [brought, shared, config.skill_dirs.clone(), own("skills")].concat();
        for found in walk::skill_files(folders, &folders_of(&config.setups, &[Kind::Commands])).into_iter().map(found) {
            let loaded = catalog.load_skill(config, &found);
            catalog.report(loaded, &found);
        }
        catalog
    }

    /// One broken file does not make a whole plugin of no use.
    fn report(&mut self, loaded: Result<()>, found: &Found) {
        let is_plugins = found.setup.is_some_and(|(setup, ..)| setup.package.is_some() && setup.is_permissive);
        self.problems.extend(loaded.err().map(|error| if is_plugins { error.warning() } else { error.into() }));
    }

    fn add_agent(&mut self, agent: Agent, approved: bool) {
        self.agents.add(agent.clone(), agent.path.as_deref(), approved, None);
    }

    /// A file with none is passed over, with a warning. Only a SKILL.md must have it.
    fn frontmatter_of<'a>(&mut self, found: &Found, text: &'a str, what: &str) -> Result<Option<Frontmatter<'a>>> {
        let (file, may_be_bare) = (&found.file, || found.commands().is_some() || walk::is_bare_agent(&found.file));
        let front = frontmatter::parse(text).map_err(|error| error.in_file(file))?;
        let front = front.or_else(|| may_be_bare().then(|| Frontmatter::absent(text)));
        if front.is_none() && !walk::is_usual_document(file) {
            let fault = Error::config(format!("it has no frontmatter, so it is not {what}")).in_file(file).at_line(1);
            let fault = fault.help("begin it with `---`, `description: …` and `---`");
            if walk::is_skill_file(file) {
                return Err(fault);
            }
            self.problems.push(fault.warning());
        }
        Ok(front)
    }

    /// Notes the fields of Claude Code's that have no effect here. A hook that guards calls must be acknowledged.
    fn name_unread(&mut self, config: &Config, found: &Found, front: &Frontmatter, is_in_use: bool, keys: &[&str]) {
        for (key, written) in keys.iter().filter_map(|key| Some((key, front.raw(key)?))) {
            let unread = Error::config(format!("its `{key}` field has no effect here")).in_file(&found.file);
            self.left_out.push(unread.at_line(front.line_of(key)).warning());
            if is_in_use && *key == "hooks" && ["PreToolUse", "PermissionRequest"].iter().any(|it| written.contains(it))
            {
                let text = format!("the hooks in its frontmatter do not run\n{}\n", config.keys.mask(written));
                config.trust.admits(Definition::new(GUARD, "hooks", &found.file, text));
            }
        }
    }

    fn load_agent(&mut self, config: &Config, found: &Found) -> Result<()> {
        let (file, origin, text) = (&*found.file, found.origin, found.text()?);
        let Some(front) = self.frontmatter_of(found, &text, "an agent")? else { return Ok(()) };
        for key in ["tools", "disallowedtools", "model"] {
            self.field_lines.extend(front.line_of(key).map(|line| ((file.to_owned(), key), line)));
        }
        let is_foreign = found.setup.is_some_and(|(setup, ..)| setup.is_permissive);
        let usual_tools = || {
            if is_foreign || agent::is_under_claude(file, &config.paths) { ToolSet::Full } else { ToolSet::ReadOnly }
        };
        let mut agent = agent::from_file(file, &front, origin, usual_tools, &mut self.problems)?;
        // With no key for Anthropic, the caller's model serves.
        agent.model.take_if(|it| is_foreign && FAMILIES.contains(&&**it) && !config.settings.aliases.contains_key(it));
        let approved =
            origin != Origin::Project || config.trust.admits(Definition::new("agent", &agent.name, file, text.clone()));
        self.name_unread(config, found, &front, approved, &["hooks", "skills", "mcpservers", "memory", "effort"]);
        let source = found.source();
        // A package must not take the place of the agents that everything else relies on.
        if let Some(source) =
            source.as_ref().filter(|_| self.agents.find(&agent.name).is_some_and(|it| it.path.is_none()))
        {
            agent.name = format!("{source}:{}", agent.name);
        }
        self.agents.add(agent, Some(file), approved, source.as_deref());
        Ok(())
    }

    /// A shipped skill belongs to the shipped extension of its name, and is switched off with it.
    fn load_shipped_skills(&mut self, config: &Config) {
        for name in shipped::names().into_iter().filter(|name| name.starts_with("skills/")) {
            let (path, text) = (Path::new("builtin").join(name), shipped::text(name).unwrap_or_default());
            let front = frontmatter::parse(text).ok().flatten();
            let skill = front.and_then(|front| Skill::parse(&path, &front, Origin::BuiltIn, &mut self.problems).ok());
            if let Some(skill) = skill.filter(|skill| !config.settings.extensions.disabled.contains(&skill.name)) {
                self.skills.add(skill, None, true, None);
            }
        }
    }

    fn load_skill(&mut self, config: &Config, found: &Found) -> Result<()> {
        let (file, origin, text) = (&*found.file, found.origin, found.text()?);
        let Some(front) = self.frontmatter_of(found, &text, "a skill")? else { return Ok(()) };
        // A command seldom has a description, and that is no fault.
        let problems =
            if found.setup.is_some() && found.commands().is_some() { &mut Vec::new() } else { &mut self.problems };
        let mut skill = Skill::parse(file, &front, origin, problems)?;
        skill.is_positional |= found.commands().is_some();
        let approved = origin != Origin::Project || {
            let resources = skill.pin_resources(&config.keys.files)?;
            let grants = skill.tools[0].as_ref().map(|tools| format!("\n=== In its turn, it allows: {tools}\n"));
            let whole = [&text, &*config.keys.mask(&resources), &grants.unwrap_or_default()].concat();
            config.trust.admits(Definition::new("skill", &skill.name, file, whole))
        };
        self.name_unread(config, found, &front, approved, &["hooks", "context", "model", "effort", "paths"]);
        self.skills.add(skill, Some(file), approved, found.source().as_deref());
        Ok(())
    }
}
