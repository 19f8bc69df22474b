//! Turns a decision on a command into the way that it starts. A confined one gets no key and no credential.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rhagent_config::hosts::HostRule;
use rhagent_config::{Config, expand_path, git_folders, resolve};
use rhagent_core::{Confinement, Error, GitAccess, Grant, Memory, Output, Place, Result, ToolContext};
use rhagent_sandbox::process::Launch;
use rhagent_sandbox::{Cache, Contained, Container, Layout, Monitor, ReadOnly, can_hide_in, container_status};
use rhagent_workspace::WorkingCopy;

use crate::guarded::{Names, repository_of};
use crate::{Environment, credentials};

/// The tool through which a command asks for more. It passes the gate like any other.
const ASKING_TOOL: &str = "request_sandbox_access";

/// A conversation's container, which is made for its first sandboxed command.
#[derive(Default)]
struct Shared(Mutex<Option<Arc<Container>>>);

/// What a confined command has been kept from.
#[derive(Default)]
pub struct Confined {
    pub(crate) monitor: Monitor,
    pub(crate) is_in_sandbox: bool,
    /// The secret variables that it lacks, and that could be granted.
    pub(crate) withheld: Vec<String>,
    /// It was granted something on the way, so its grant is no longer what was decided.
    pub(crate) was_widened: AtomicBool,
}

/// Why commands cannot run in the sandbox for the project at `root`, with the remedy.
pub fn sandbox_problem(root: &Path) -> Option<String> {
    if std::env::home_dir().is_some_and(|home| resolve(&home).starts_with(root)) {
        return Some("the project is your home folder, or holds it; start in a project's own folder".into());
    }
    container_status().err()
}

/// Where a file that commands know as `path` can be read, which may be behind a workspace's overlay.
pub fn as_commands_see_it(context: &ToolContext, path: PathBuf) -> PathBuf {
    WorkingCopy::of(context.caller.place()).and_then(|copy| copy.behind_overlay(&path)).unwrap_or(path)
}

pub fn has_asking_tool(context: &ToolContext) -> bool {
    context.caller.tools().iter().any(|tool| tool.name == ASKING_TOOL)
}

/// Asks for one thing. `None` if nobody is there to answer.
async fn request(context: &ToolContext, kind: &str, value: &str) -> Option<Result<Output>> {
    let args = [(kind.to_owned(), value.into())].into_iter().collect();
    if !has_asking_tool(context) {
        return None;
    }
    let answer = ToolContext { is_optional: true, ..context.clone() }.call(ASKING_TOOL, args).await;
    Some(answer).filter(|it| !it.as_ref().is_err_and(|error| error.kind() == rhagent_core::ErrorKind::Blocked))
}

impl Confined {
    /// Runs `work`. Meanwhile, a connection to a new host waits while the user is asked.
    pub(crate) async fn asking<T>(&self, context: &ToolContext, work: impl Future<Output = T>) -> T {
        let answer = |host: String| async move {
            let Some(Ok(output)) = request(context, "host", &host).await else { return Vec::new() };
            self.was_widened.store(true, Relaxed);
            serde_json::from_value(output.into_value()["granted"].take()).unwrap_or_else(|_| vec![host])
        };
        self.monitor.answering(answer, work).await
    }
}

impl Environment {
    /// How to start a bash command for a call.
    pub(crate) async fn launch_command(
        self: &Arc<Self>,
        command: &str,
        cwd: &Path,
        context: &ToolContext,
    ) -> Result<(Launch, Confined)> {
        let (mut launch, place) = (Launch::new(&["bash"], cwd), context.caller.place());
        let of_scripts = context.caller.shared_memory().get::<crate::CommandVariables>().0.lock().clone();
        launch.env.extend(self.config.keys.exported());
        launch.env.extend(of_scripts.iter().map(|(name, value)| (name.into(), value.into())));
        WorkingCopy::of(place).inspect(|copy| copy.enter(&mut launch));
        let (mut confinement, mut was_widened) = (context.confinement.clone(), false);
        if let Some(Confinement::Sandbox(grant)) = &mut confinement
            && grant.git == GitAccess::Ask
            && request(context, "git", command).await.transpose()?.is_some()
        {
            (Arc::make_mut(grant).git, was_widened) = (GitAccess::Write, true);
        }
        let confined = self.confine(&mut launch, confinement.as_ref(), place, context.caller.shared_memory()).await?;
        hand_over(command, &mut launch);
        Ok((launch, Confined { was_widened: was_widened.into(), ..confined }))
    }

    /// Holds a program to `confinement`, if there is one. Those with one `memory` share their servers, temporary files and caches.
    pub async fn confine(
        self: &Arc<Self>,
        launch: &mut Launch,
        confinement: Option<&Confinement>,
        place: &Place,
        memory: &Memory,
    ) -> Result<Confined> {
        let Some(confinement) = confinement else { return Ok(Confined::default()) };
        let (copy, is_read_only) = (WorkingCopy::of(place), *confinement == Confinement::ReadOnly);
        let grant = if let Confinement::Sandbox(grant) = confinement { grant.clone() } else { Arc::default() };
        let (monitor, withheld) = (Monitor::new(memory.get()), self.withhold(launch, &grant));
        let confined = Confined { monitor, withheld, is_in_sandbox: !is_read_only, ..Confined::default() };
        let view = copy.and_then(|copy| copy.view.clone().ok());
        // Landlock alone knows nothing of a view, and cannot hide a file on every file system.
        let needs_broker = !is_read_only || view.is_some() || (!can_hide_in(&place.root) && container_status().is_ok());
        let (environment, own_place, own_grant) = (self.clone(), place.clone(), grant.clone());
        let lay_out = move || environment.layout(&own_place, &own_grant, needs_broker);
        let mut layout = tokio::task::spawn_blocking(lay_out).await.map_err(Error::failed)??;
        if is_read_only {
            // A refusal is known by its English words. This changes messages only, and no other part of the locale.
            launch.env.push(("LANGUAGE".into(), "C".into()));
        }
        if !needs_broker {
            layout.hidden.retain(|path| path.exists() || path.ancestors().all(can_hide_in));
            launch.confinement = Some(Arc::new(ReadOnly { hidden: layout.hidden }));
            return Ok(confined);
        }
        // In a container of its own, a read-only command can reach no other.
        let shared: Arc<Shared> =
            if is_read_only { Arc::default() } else { copy.map_or(memory, |it| &it.memory).get() };
        let failure = |why| Error::failed(format!("cannot set up the sandbox: {why}"));
        let container = match &mut *shared.0.lock() {
            Some(container) => container.clone(),
            none => none.insert(Container::new(view).map_err(failure)?.into()).clone(),
        };
        if !is_read_only {
            layout.scratch.extend(self.storage.make_scratch().filter(|it| !it.is_symlink()).map(PathBuf::from));
        }
        if grant.git == GitAccess::Write {
            // Git's upkeep goes on in the background, where the command's end would cut it short.
            launch.env.push(("GIT_CONFIG_PARAMETERS".into(), "'maintenance.auto=false' 'gc.auto=0'".into()));
        }
        let hosts = grant.hosts.iter().map(|host| HostRule::parse(host).map_err(Error::failed));
        let (hosts, monitor) = (hosts.collect::<Result<Vec<_>>>()?, confined.monitor.clone());
        let (reserved_ports, caches) = (reserved_ports(&self.config, &hosts), self.caches(&grant, &place.root));
        launch.confinement = Some(Arc::new(Contained { container, layout, hosts, reserved_ports, caches, monitor }));
        Ok(confined)
    }

    /// Takes the secrets out of a command's environment, and names those that could be granted.
    fn withhold(&self, launch: &mut Launch, grant: &Grant) -> Vec<String> {
        let (keys, allowed, mut withheld) =
            (&self.config.keys, &self.config.settings.permissions.allow_env, Vec::new());
        launch.env.retain(|(name, value)| {
            let (name, value) = (name.to_string_lossy().into_owned(), value.to_string_lossy());
            if keys.is_key_variable(&name, "") {
                return false;
            }
            let is_secret = credentials::names_secret(&name) || keys.is_key_variable(&name, &value);
            let stays = !is_secret || grant.env.contains(&name) || allowed.contains(&name);
            withheld.extend((!stays).then_some(name));
            stays
        });
        withheld
    }

    fn layout(&self, place: &Place, grant: &Grant, has_broker: bool) -> Result<Layout> {
        let (config, copy, root) = (&self.config, WorkingCopy::of(place), &place.root);
        let places = credentials::places(config, &grant.read).into_iter();
        let (mut hidden, absent): (Vec<_>, Vec<_>) = places.partition(|path| path.exists());
        hidden.extend_from_slice(&config.keys.files);
        if !has_broker && config.deny_read.is_empty() {
            return Ok(Layout { hidden, ..Layout::default() });
        }
        let folder_named = |path: &String| match copy {
            Some(copy) => copy.real(&expand_path(path, &copy.store.root)),
            None => expand_path(path, root),
        };
        let write: Vec<PathBuf> = grant.write.iter().map(folder_named).collect();
        let guarded = self.finder.find(config, root, &write)?;
        hidden.extend(guarded.hidden);
        // What lies in an overlay is not in the copy's own folder.
        if copy.is_some() && !config.deny_read.is_empty() {
            hidden.extend(self.finder.find(config, &config.paths.root, &[])?.hidden);
        }
        let repository = if copy.is_some() { Some(root.join(".git")) } else { repository_of(root) };
        let git = repository.filter(|_| grant.git == GitAccess::Write).map(|it| git_folders(&it)).unwrap_or_default();
        let visible = vec![config.paths.state.join("conversations").join(config.paths.project_key())];
        let rules = Arc::new(Names { config: config.clone(), root: root.clone(), absent });
        Ok(Layout { write, protected: guarded.protected, hidden, scratch: Vec::new(), visible, git, rules })
    }

    fn caches(&self, grant: &Grant, root: &Path) -> Vec<Cache> {
        let spares = self.config.paths.cache.join("sandbox").join(self.config.paths.project_key());
        let cache = |(variable, usual): (&String, &String)| {
            let named = std::env::var(variable).ok().filter(|folder| folder.starts_with('/'));
            let folder = expand_path(named.as_ref().unwrap_or(usual), root);
            Cache { folder, variable: variable.clone(), spare: spares.join(variable) }
        };
        grant.caches.iter().map(cache).collect()
    }
}

/// Gives bash a command in variables. An argument holds only 128 kB, and `pkill -f` would find the shell by it.
fn hand_over(command: &str, launch: &mut Launch) {
    let name = |number| format!("RHAGENT_COMMAND_{number}");
    let pieces = command.as_bytes().chunks(100_000).map(|piece| OsStr::from_bytes(piece).into());
    launch.env.extend(pieces.zip(0..).map(|(piece, number)| (name(number).into(), piece)));
    let names: Vec<String> = (0..=command.len() / 100_000).map(name).collect();
    launch.args = vec!["-c".into(), format!("export -n {}; eval -- \"${}\"", names.join(" "), names.join("$")).into()];
}

/// The local ports where rhagent or the user expects another program. A server there would get what is meant for that.
fn reserved_ports(config: &Config, hosts: &[HostRule]) -> Vec<u16> {
    let (settings, shipped) = (&config.settings, rhagent_core::shipped::text("providers.toml").unwrap_or_default());
    let chosen = settings.model.as_deref().map(|model| settings.provider_of(model));
    // The presets for local models name ports that development servers use too.
    let providers = settings.providers.iter().filter_map(|(name, provider)| {
        provider.base_url.as_ref().filter(|url| Some(&**name) == chosen || !shipped.contains(*url))
    });
    let servers = || config.servers.iter().filter(|server| server.is_active()).map(|server| &server.settings);
    let urls = providers.chain(servers().filter_map(|server| server.url.as_ref()));
    let services = urls.filter_map(|url| HostRule::parse(url.split('/').nth(2)?).ok());
    // On macOS, a server inside is reached only by listing its port.
    let listed = hosts.iter().filter(|_| cfg!(target_os = "linux")).cloned();
    let ports = services.chain(listed).filter_map(|rule| rule.loopback().and(rule.port));
    ports.chain(servers().filter_map(|server| server.oauth.as_ref()?.callback_port)).collect()
}
