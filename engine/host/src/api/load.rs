//! Loads settings, scripts, extensions, agents and tools, and wires them together.

use std::sync::Arc;

use rhagent_config::{Config, Grants, Paths};
use rhagent_core::{Error, Loaded, Result};
use rhagent_http::Http;
use rhagent_mcp::Servers;
use rhagent_providers::Models;
use rhagent_sandbox::process::Children;
use rhagent_tools::{Entry, Environment, Processes};

use super::builder::Builder;
use crate::agent::{self, Controls, Runtime};
use crate::catalog::Catalog;
use crate::script::natives::{AGENTS, DATA, DECISIONS, EFFECTS, STORES, SYSTEM, TOOLS};
use crate::script::{self, Extensions, Library, ScriptPolicy};
use crate::toolbox::Toolbox;

/// What a reload leaves as it is.
pub struct Services {
    builder: Builder,
    grants: Arc<Grants>,
    http: Arc<Http>,
    pub children: Children,
    pub processes: Arc<Processes>,
    pub controls: Controls,
    closings: agent::Closings,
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
        let (http, children, processes, closings) = Default::default();
        Ok(Self { builder, grants, http, children, processes, controls, closings })
    }

    pub fn load(&self, previous: Option<&Runtime>) -> Result<Snapshot> {
        let builder = &self.builder;
        let config =
            Arc::new(Config::load(Paths::find(&builder.roots)?, self.grants.clone(), builder.config.as_deref())?);
        let mut environment = Environment::new(config.clone(), self.children.clone());
        environment.buffers.clone_from(&builder.buffers);
        let environment = Arc::new(environment);
        let library = Arc::new(self.library(environment.clone())?);
        // Compiling scripts is most of the start, and these two halves share nothing.
        let (definitions, extensions) = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(script::STACK);
            let extensions = thread.spawn_scoped(scope, || Extensions::load(library.clone(), builder.without));
            let definitions = ScriptPolicy::load(library.clone()).and_then(|policy| {
                let catalog = Catalog::load(&config, policy.roster()?, &builder.agents);
                library.script("context").map(|_| (Arc::new(policy), Arc::new(catalog)))
            });
            (definitions, extensions.map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
        });
        let ((policy, catalog), extensions) = (definitions?, Arc::new(extensions??));
        library.instructions.get_or_init(|| catalog.instructions.clone());
        self.grants.seal();

        let mut items = vec![
            Entry::built_in(agent::run_agent_tool(&catalog)),
            Entry::built_in(script::run_script_tool(library.clone())),
        ];
        items.extend(builder.tools.iter().map(|tool| Entry { tool: tool.clone(), source: "program".into() }));
        let mut others = Loaded { items, problems: Vec::new() };
        others.extend(script::load_rhai_tools(&library));
        let servers =
            Servers::new(&config, &self.http, &self.children, previous.map(|runtime| &runtime.toolbox.servers));
        let toolbox =
            Toolbox::new(environment, &catalog, &self.http, &self.processes, servers, others).extended(|built_in| {
                let tools = extensions.all.iter().map(|extension| extension.tools(&library, built_in));
                Ok(tools.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
            })?;
        let models = Models::new(config.clone(), self.http.clone(), builder.custom_model.clone(), builder.offline);
        let (hooks, controls, budget) = (extensions.clone(), self.controls.clone(), builder.budget.clone());
        let runtime = Runtime {
            config,
            catalog,
            models,
            toolbox,
            policy,
            hooks,
            controls,
            budget,
            closings: self.closings.clone(),
        };
        let configured = &runtime.config.settings.permissions.mode.0;
        runtime.check_mode(configured).map_err(|fault| runtime.config.at_setting("permissions.mode", fault))?;
        runtime.check_mode(&runtime.mode(&runtime.controls))?;
        Ok(Snapshot { runtime: Arc::new(runtime), extensions })
    }

    fn library(&self, environment: Arc<Environment>) -> Result<Library> {
        let builder = &self.builder;
        let printer = builder.printer.clone().unwrap_or_else(|| Arc::new(|_, _| {}));
        let mut library = Library::new(environment, builder.scripts.clone(), builder.functions.clone(), printer);
        library.packages =
            [&[&AGENTS, &TOOLS, &DECISIONS, &STORES, &EFFECTS, &SYSTEM, &DATA], &builder.packages[..]].concat();
        library.check_extension = script::lint::faults_of_draft;
        library.extension_files = script::extension::find_files(&library.config, &builder.extensions)?;
        Ok(library)
    }
}
