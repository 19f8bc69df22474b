//! Loads settings, scripts, extensions, agents and tools, and wires them together.

use rhagent_config::disk;
use rhagent_core::shipped;
use serde_json::Value;
use std::path::PathBuf;
use std::sync::Arc;

use rhagent_config::{Config, Grants, Paths};
use rhagent_core::script::extension::name_of;
use rhagent_core::script::{self, Extensions, Library};
use rhagent_core::{Agent, Closings, Controls, CoreConfig, Entry, Error, Loaded, Origin, Result, Runtime};
use rhagent_http::Http;
use rhagent_mcp::Servers;
use rhagent_providers::Models;
use rhagent_sandbox::process::Children;
use rhagent_tools::{Environment, Processes};
use serde_json::json;

use super::builder::Builder;
use crate::catalog::{Catalog, agent_from_fields};
use crate::hosted::HostedLibrary;
use crate::keys::KeySources;
use crate::parts::Parts;
use crate::project::Files;
use crate::script::{ScriptedHttp, all_ids, condition_of, find_files, shadowing};
use crate::toolbox::{self, Toolbox};

/// The default mode where a person is watching, and the extension that defines it.
const ATTENDED_MODE: &str = "sandbox";

/// What a reload leaves as it is.
pub struct Services {
    builder: Builder,
    grants: Arc<Grants>,
    http: Arc<Http>,
    pub children: Children,
    pub processes: Arc<Processes>,
    pub controls: Controls,
    closings: Closings,
    scripted_http: Arc<ScriptedHttp>,
    pub folders: parking_lot::Mutex<Vec<PathBuf>>,
}

/// What a reload replaces.
#[derive(Clone)]
pub struct Snapshot {
    pub runtime: Arc<Runtime>,
    pub extensions: Arc<Extensions>,
}

impl Services {
    pub fn new(builder: Builder) -> Result<Self> {
        rhagent_core::shipped::check()?;
        // Going on without it would drop its policy and rules unnoticed.
        if let Some(home) = builder.roots.home.as_ref().filter(|home| !home.is_dir()) {
            return Err(Error::config("no such folder").in_file(home));
        }
        let (grants, controls) = (Arc::new(Grants::new(builder.trust_project)), Controls::default());
        *controls.own.write() = builder.controls.clone();
        let (http, children, processes, closings, scripted_http) = Default::default();
        let folders = builder.folders.clone().into();
        Ok(Self { builder, grants, http, children, processes, controls, closings, scripted_http, folders })
    }

    pub fn load(&self, previous: Option<&Parts>) -> Result<Snapshot> {
        let builder = &self.builder;
        let mut config = Config::load(Paths::find(&builder.roots)?, self.grants.clone(), builder.config.as_deref())?;
        builder.relocation.iter().try_for_each(|to| config.relocate(to))?;
        config.settings.permissions.write_roots.extend(self.folders.lock().iter().map(|it| it.display().to_string()));
        let config = Arc::new(config);
        let mut environment = Environment::new(config.clone(), self.children.clone());
        environment.buffers.clone_from(&builder.buffers);
        let environment = Arc::new(environment);
        let library = Arc::new(self.library(environment)?);
        // Compiling scripts is most of the start, and these two halves share nothing.
        let (definitions, extensions) = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(script::STACK);
            let extensions =
                thread.spawn_scoped(scope, || Extensions::load(library.clone(), &self.switched_on(&library, &config)));
            let definitions = check_overrides(&library).and_then(|()| {
                let catalog = Catalog::load(&config, roster(&library)?, &builder.agents);
                library.script("context").map(|_| Arc::new(catalog))
            });
            (definitions, extensions.map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
        });
        let (catalog, extensions) = (definitions?, Arc::new(extensions??));
        library.instructions().get_or_init(|| catalog.instructions.clone());
        self.grants.seal();

        let mut items = vec![
            Entry::built_in(toolbox::agents::tool(&catalog)),
            Entry::built_in(toolbox::run_script::tool(library.clone())),
        ];
        items.extend(builder.tools.iter().map(|tool| Entry { tool: tool.clone(), source: "program".into() }));
        let mut others = Loaded { items, problems: Vec::new() };
        others.extend(script::rhai_tools::load(&library));
        let servers = Servers::new(&config, &self.http, &self.children, previous.map(|parts| &parts.toolbox.servers));
        let toolbox = Toolbox::new(library.clone(), &catalog, &self.http, &self.processes, servers, others).extended(
            |built_in| {
                let tools = extensions.named().iter().map(|extension| extension.tools(&library, built_in));
                Ok(tools.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
            },
        )?;
        let (http, children) = (self.http.clone(), self.children.clone());
        let keys = Arc::new(KeySources { config: config.clone(), http, children, printed: Default::default() });
        let mut models =
            Models::new(config.clone(), self.http.clone(), keys.clone(), builder.custom_model.clone(), builder.offline);
        models.of_scripts = crate::script::providers_of(&extensions, keys);
        let parts = Parts { config: config.clone(), catalog, models: models.into(), toolbox: toolbox.into() };
        let runtime = Runtime {
            config: library.config.clone(),
            agents: parts.catalog.agents.clone(),
            models: parts.models.clone(),
            toolbox: parts.toolbox.clone(),
            project: Some(Arc::new(Files(config.clone()))),
            hooks: extensions.clone(),
            parts: Arc::new(parts),
            memory: Default::default(),
            controls: self.controls.clone(),
            budget: builder.budget.clone(),
            closings: self.closings.clone(),
        };
        runtime.check_mode(&runtime.config.mode).map_err(|fault| config.at_setting("permissions.mode", fault))?;
        runtime.check_mode(&runtime.mode(&runtime.controls))?;
        Ok(Snapshot { runtime: Arc::new(runtime), extensions })
    }

    fn library(&self, environment: Arc<Environment>) -> Result<Library> {
        let builder = &self.builder;
        let printer = builder.printer.clone().unwrap_or_else(|| Arc::new(|_, _| {}));
        let own = script::natives::PACKAGES.iter().chain(&crate::script::natives::PACKAGES);
        let mut packages: Vec<_> = own.chain(builder.packages.iter().copied()).collect();
        if builder.is_dry_run {
            packages.retain(|package| package.level <= script::Level::Decisions);
            packages.push(&crate::script::natives::NO_EFFECTS);
        }
        let (mut config, settings) = (for_core(&environment.config), &environment.config.settings);
        let has_sandbox_mode = settings.extensions.disabled.iter().all(|name| name != ATTENDED_MODE);
        if builder.is_attended && settings.permissions.mode.is_default && has_sandbox_mode {
            config.mode = ATTENDED_MODE.into();
        }
        let mut library = Library::new(Arc::new(config), packages, printer);
        (library.given, library.functions) = (builder.scripts.clone(), builder.functions.clone());
        (library.check, library.sources.hints) = (shadowing::check, Some(crate::script::hints::HINTS));
        library.extension_files = find_files(&library.config, &builder.extensions)?;
        let is_off =
            |id: &String| shipped::text(&format!("{id}.rhai")).is_some_and(|it| !is_set_up(it, &environment.config));
        library.switched_off = all_ids(&library).into_iter().filter(is_off).collect();
        library.memory.get::<std::sync::OnceLock<_>>().get_or_init(|| environment);
        if builder.offline {
            library.memory.get::<std::sync::OnceLock<_>>().get_or_init(|| self.scripted_http.clone());
        }
        Ok(library)
    }

    /// The extensions to load, by their names as scripts.
    fn switched_on(&self, library: &Library, config: &Config) -> Vec<String> {
        let mut ids = all_ids(library);
        ids.retain(|id| config.settings.extensions.disabled.iter().all(|name| name != name_of(id)));
        ids.retain(|id| !self.builder.without.contains(&name_of(id)) || library.extension_files.contains_key(id));
        ids.retain(|id| match library.extension_files.get(id) {
            Some(own) => disk::read_text(own).ok().is_none_or(|text| is_set_up(&text, config)),
            None => library.given.contains_key(id) || !library.switched_off.contains(id),
        });
        ids
    }
}

/// Whether the setting is given that an extension's text waits for, if it waits for one.
fn is_set_up(text: &str, config: &Config) -> bool {
    let is_in = |settings: Value, key: &str| {
        settings.pointer(&format!("/{}", key.replace('.', "/"))).is_some_and(|it| !it.is_null())
    };
    condition_of(text).is_none_or(|key| match key.strip_prefix("script.") {
        // This runs for each extension at every start, and the other settings are far larger.
        Some(key) => is_in(json!(config.settings.script), key),
        None => is_in(json!(config.settings), &key),
    })
}

fn for_core(config: &Config) -> CoreConfig {
    let (paths, settings) = (config.paths.clone(), &config.settings);
    CoreConfig {
        root: paths.root.clone(),
        cwd: paths.cwd.clone(),
        home: paths.home.clone(),
        state: paths.state.clone(),
        limits: settings.limits.clone(),
        keys: config.keys.secrets.clone(),
        mode: settings.permissions.mode.name.clone(),
        effort: settings.reasoning_effort.clone(),
        traces_hooks: settings.extensions.trace,
        open_store: Arc::new(move |owner| Arc::new(rhagent_config::Store::new(&paths, owner))),
        resident_bytes: rhagent_sandbox::process::resident_bytes,
    }
}

/// The agents of `roster.rhai`. Those that the user's version adds or changes count as the home's.
fn roster(library: &Arc<Library>) -> Result<Vec<Agent>> {
    let read = |script: &str| -> Result<Vec<Agent>> {
        let blame = |fault| library.blame(script, "roster", 0, fault);
        let roster: indexmap::IndexMap<String, _> = serde_json::from_value(library.ask(script, "roster", &[])?)
            .map_err(|_| blame(Error::config("it must return a map of agents, each a map of fields")))?;
        roster.iter().map(|(name, fields)| agent_from_fields(name, fields, Origin::BuiltIn).map_err(blame)).collect()
    };
    let mut agents = read("roster")?;
    if !library.script("roster")?.own_functions.is_empty() {
        let shipped = read("builtin/roster")?;
        for agent in agents.iter_mut().filter(|agent| shipped.iter().all(|it| json!(it) != json!(agent))) {
            (agent.origin, agent.path) = (Origin::Home, library.home_file("roster"));
        }
    }
    Ok(agents)
}

/// Loads the user's versions now, so that a broken one stops the run. The shipped ones wait until they are needed.
fn check_overrides(library: &Arc<Library>) -> Result<()> {
    if !library.has_overrides() {
        return Ok(());
    }
    let folder = library.config.home.as_ref().map(|home| home.join("scripts"));
    if let Some(link) = folder.filter(|folder| folder.is_symlink() && !folder.exists()) {
        let dangling = Error::config("this link leads nowhere, so the policy cannot be read").in_file(link);
        return Err(dangling.help("fix the link, or remove it"));
    }
    let invocation = library.choosing();
    for name in ["policy", "context"] {
        for ast in library.script(name)?.files() {
            let _ = invocation.evaluate(&invocation.engine(), &mut rhai::Scope::new(), ast)?;
        }
    }
    Ok(())
}
