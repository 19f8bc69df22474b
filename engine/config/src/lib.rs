//! Paths, layered settings, keys and trust.
//!
//! A project is untrusted: whatever it supplies passes [`Trust`] before it has any effect.

mod brand;
pub mod disk;
mod globs;
pub mod hosts;
mod json;
mod keys;
mod layer;
mod layout;
mod links;
mod login;
pub mod logins;
mod path_rules;
mod paths;
pub mod providers;
mod relocation;
mod rules;
mod servers;
mod settings;
pub mod setups;
mod store;
mod tool_names;
mod trust;

use std::path::PathBuf;
use std::sync::Arc;

pub use brand::NAMES;
pub use globs::glob_set;
pub use json::read_json;
pub use keys::{Key, KeyValue, Keys};
pub use links::{git_data, git_folders, inside, rebase, resolve, trail};
pub use path_rules::PathRules;
pub use paths::{Paths, Roots, expand as expand_path};
pub use providers::{Api, ModelFacts};
pub use relocation::Relocation;
pub use rules::Rule;
pub use servers::Server;
pub use settings::{Grant, IdentityProvider, OAuthSettings, ServerSettings, Settings, Tool};
pub use store::Store;
pub use tool_names::our_name;
pub use trust::{Definition, GUARD, Grants, Trust};

use layer::Layer;
pub use layer::{merge, parse_toml};
use rhagent_core::Error;
use rhagent_core::Origin;
use rhagent_core::Problem;
use rhagent_core::Result;

/// The settings that are no part of the approval of a project's settings. Its model has one of its own.
const FREE_PROJECT_SETTINGS: [&str; 2] = ["model", "theme"];
/// These only restrict, so a project's bind without approval, and no layer lifts another's.
const DENIALS: [&str; 4] = ["deny_shell", "deny_read", "deny_write", "deny_tools"];

/// Everything configured, as of one moment.
pub struct Config {
    pub paths: Paths,
    pub settings: Settings,
    pub keys: Keys,
    pub deny_read: PathRules,
    pub deny_write: PathRules,
    pub trust: Trust,
    /// Every configured server, unapproved and shadowed ones too.
    pub servers: Vec<Server>,
    /// The `extra_dirs` for agents, each with the origin of the config that named it.
    pub agent_dirs: Vec<(PathBuf, Origin)>,
    pub skill_dirs: Vec<(PathBuf, Origin)>,
    /// What packages and other agents' files bring.
    pub setups: Vec<setups::Setup>,
    pub problems: Vec<Problem>,
}

impl Config {
    /// Reads the layers: shipped, home, project, then `extra`, the embedding program's TOML.
    pub fn load(paths: Paths, grants: Arc<Grants>, extra: Option<&str>) -> Result<Self> {
        let trust = Trust::open(&paths, grants)?;
        let mut problems = Vec::new();
        let home = paths.home.as_ref().map(|home| home.join("config.toml"));
        let home = home.map(|file| Layer::read(&file, &mut problems)).transpose()?.unwrap_or_default();
        if let Some(home) = &paths.home {
            problems.extend(layout::problems(home));
        }
        problems.extend(
            paths.home.iter().chain(&paths.project_dir).filter_map(|folder| layout::shadowed_visvoai_folder(folder)),
        );
        if let Some(home) = paths.home.as_ref().filter(|home| paths.home_is_named && !home.is_dir()) {
            let missing = Error::config("the home does not exist").in_file(home);
            problems.push(missing.help(format!("check {}", NAMES.variable("HOME"))).warning());
        }
        let extra = extra.map(|text| Layer::parse("config".as_ref(), text, &mut problems)).transpose()?;
        let extra = extra.unwrap_or_default();
        let mut project = read_project(&paths, &mut problems)?;

        let imports = [&extra, &home].iter().find_map(|layer| layer.table.get("imports")?.clone().try_into().ok());
        let imports: Vec<Tool> = imports.unwrap_or_default();
        let setups = setups::load(&paths, &trust, &imports)?;
        problems.extend(setups.iter().flat_map(|setup| setup.problems.clone()));
        let servers = servers::collect(&paths, &trust, &setups, [&home, &project, &extra], &mut problems);
        let mut files_with_keys: Vec<_> = [&home, &project].into_iter().filter_map(Layer::file_if_secret).collect();
        let [deny_shell, deny_read, deny_write, deny_tools] = DENIALS.map(|key| -> Vec<String> {
            [&home, &project, &extra]
                .iter()
                .flat_map(|layer| layer.list("permissions", key))
                .map(String::from)
                .collect()
        });
        restrict_project(&mut project, &paths, &trust, &mut problems);
        let project_model = project.table.remove("model").filter(|_| !extra.table.contains_key("model"));

        let folders = |section: &str| {
            let home_base = paths.home.as_deref().unwrap_or(&paths.root);
            let layers = [
                (&home, home_base, Origin::Home),
                (&project, &paths.root, Origin::Project),
                (&extra, &paths.cwd, Origin::Program),
            ];
            let named = layers.into_iter().flat_map(|(layer, base, origin)| {
                layer.list(section, "extra_dirs").map(move |dir| (paths::expand(dir, base), origin))
            });
            named.collect()
        };
        let (agent_dirs, skill_dirs) = (folders("agents"), folders("skills"));

        let shipped = rhagent_core::shipped::text("providers.toml").unwrap_or_default();
        let mut merged = shipped.parse().map_err(Error::config)?;
        let beneath = setups.iter().flat_map(|setup| setup.settings.clone());
        beneath.chain([home.table, project.table, extra.table]).for_each(|table| layer::merge(&mut merged, table));
        let mut settings: Settings = merged.try_into().map_err(Error::config)?;
        settings.imports = imports;
        settings.permissions =
            settings::Permissions { deny_shell, deny_read, deny_write, deny_tools, ..settings.permissions };
        setups::add_permissions(&mut settings, &setups, servers.iter().any(|server| server.name == "mcp"));
        let rules = |rules: &[String]| PathRules::new(rules, &paths.root).map_err(Error::config);
        let (read_rules, write_rules) =
            (rules(&settings.permissions.deny_read)?, rules(&settings.permissions.deny_write)?);
        files_with_keys.extend(paths.other_secrets().chain(setups.iter().flat_map(|setup| setup.secrets.clone())));
        let oauth = servers.iter().filter(|it| it.approved).filter_map(|it| it.settings.oauth.as_ref());
        files_with_keys.extend(oauth.filter_map(|it| Some(paths::expand(it.private_key_file.as_ref()?, &paths.root))));
        let keys = Keys::load(&paths, &settings, &trust, files_with_keys, &mut problems);
        setups::add_models(&mut settings, &setups, &keys);
        if let Some(toml::Value::String(model)) = project_model {
            // Another provider would be sent the user's work.
            let usual = settings.model.as_deref().or_else(|| first_with_key(&settings, &keys));
            let is_usual = usual.is_some_and(|usual| settings.provider_of(usual) == settings.provider_of(&model));
            if is_usual || trust.admits(Definition::new("model", "config.toml", &project.file, format!("{model}\n"))) {
                settings.model = Some(model);
            }
        }
        Ok(Self {
            paths,
            settings,
            keys,
            deny_read: read_rules,
            deny_write: write_rules,
            trust,
            servers,
            agent_dirs,
            skill_dirs,
            setups,
            problems,
        })
    }

    /// The user's settings with another folder as the project. Nothing in it is read, and today's denials bind there.
    pub fn for_folder(&self, folder: &std::path::Path) -> Result<Self> {
        let root = folder.canonicalize().ok().filter(|it| it.is_dir());
        let root = root.ok_or_else(|| Error::config("no such folder").in_file(folder))?;
        let rules = |rules: &[String]| PathRules::new(rules, &root).map_err(Error::config);
        let permissions = &self.settings.permissions;
        let (deny_read, deny_write) = (rules(&permissions.deny_read)?, rules(&permissions.deny_write)?);
        let paths = Paths { cwd: root.clone(), root, project_dir: None, reads_project: false, ..self.paths.clone() };
        Ok(Self {
            deny_read,
            deny_write,
            keys: self.keys.clone(),
            ..Self::load(paths, Grants::new(false).into(), None)?
        })
    }

    /// The Python to run: a name to look up, or a path, which starts from the home and so never from a project.
    pub fn python_interpreter(&self) -> String {
        let (named, base) = (&self.settings.python.interpreter, self.paths.home.as_ref().unwrap_or(&self.paths.cwd));
        if named.contains('/') { paths::expand(named, base).to_string_lossy().into() } else { named.clone() }
    }

    /// Places a fault at the line that gives a setting, such as `permissions.mode`.
    pub fn at_setting(&self, key: &str, fault: Error) -> Error {
        let keys: Vec<String> = key.split('.').map(String::from).collect();
        let files = self.paths.project_dir.iter().chain(&self.paths.home).map(|folder| folder.join("config.toml"));
        let mut places = files.filter_map(|file| Some((layer::line_of(&keys, &disk::read_text(&file).ok()?)?, file)));
        places.next().into_iter().fold(fault, |fault, (line, file)| fault.in_file(file).at_line(line))
    }

    /// The folders besides the project that the file tools may write in.
    pub fn write_roots(&self) -> impl Iterator<Item = PathBuf> {
        self.settings.permissions.write_roots.iter().map(|root| paths::expand(root, &self.paths.root))
    }
}

/// The provider that serves when no model is named.
pub fn first_with_key<'a>(settings: &'a Settings, keys: &Keys) -> Option<&'a str> {
    let ready = settings.providers.iter().filter(|(name, it)| it.default_model.is_some() && keys.get(name).is_some());
    // A variable such as GOOGLE_API_KEY may have been exported for something else.
    let is_doubtful = |name| keys.get(name).is_some_and(|key| key.header.is_some());
    ready.min_by_key(|(name, it)| (is_doubtful(name), it.yields)).map(|(name, _)| name.as_str())
}

/// A project's broken config stops the user's work only if it may hold denials, which would otherwise lapse.
fn read_project(paths: &Paths, problems: &mut Vec<Problem>) -> Result<Layer> {
    let Some(file) = paths.project_dir.as_ref().map(|dir| dir.join("config.toml")) else { return Ok(Layer::default()) };
    Layer::read(&file, problems).or_else(|error| {
        let bytes = disk::read_bytes(&file, disk::DEFINITION_LIMIT);
        if bytes.map_or(file.is_file(), |bytes| rhagent_core::text::decode(&bytes).contains("deny_")) {
            return Err(error);
        }
        problems.push(error.into());
        Ok(Layer::default())
    })
}

/// Takes out of a project's layer whatever the user has not approved.
fn restrict_project(project: &mut Layer, paths: &Paths, trust: &Trust, problems: &mut Vec<Problem>) {
    project.table.remove("mcp_servers");
    if project.table.remove("api_keys").is_some() {
        let ignored = Error::config("a project's config cannot hold `api_keys`").in_file(&project.file);
        problems.push(ignored.help("move them to secrets.toml beside it, with `rhagent login --project`").warning());
    }
    if project.table.is_empty() {
        return;
    }
    let stays_inside = paths.contains(&project.file);
    let is_free = |key: &str| stays_inside && FREE_PROJECT_SETTINGS.contains(&key);
    let mut guarded = project.table.clone();
    guarded.retain(|key, _| !is_free(key));
    let definition = |table: &toml::Table| Definition::new("settings", "config.toml", &project.file, table.to_string());
    // The first release's approvals cover the denials too.
    if trust.has_approved(&definition(&guarded)) {
        return;
    }
    if let Some(permissions) = guarded.get_mut("permissions").and_then(toml::Value::as_table_mut) {
        permissions.retain(|key, _| !DENIALS.contains(&key));
        if permissions.is_empty() {
            guarded.remove("permissions");
        }
    }
    if !guarded.is_empty() && !trust.admits(definition(&guarded)) {
        project.table.retain(|key, _| is_free(key));
    }
}
