//! The sandbox of commands that may write: what they share, and what each one is granted.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rhagent_config::hosts::HostRule;
use rhagent_config::resolve;

use crate::layout::{Layout, Overlay, Shared};
use crate::platform::Isolation;
use crate::process::{Confinement, Launch, Sandbox};
use crate::proxy::{Permit, Proxy, Refusals};
use crate::scratch::Scratch;
use crate::view::View;

/// The names under which curl, pip, cargo, npm, git and others look for a proxy.
const PROXY_VARIABLES: [&str; 9] = [
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "CARGO_HTTP_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
];

/// What one conversation's commands share: a network with its proxy, a temporary folder and caches.
pub struct Container {
    isolation: Isolation,
    proxy: Arc<Proxy>,
    proxy_port: u16,
    /// The ports of the host's loopback that are passed through.
    forwarded: Mutex<HashSet<u16>>,
    /// Where each cache's private view is, if it has one.
    caches: Mutex<BTreeMap<PathBuf, Option<PathBuf>>>,
    view: Option<Arc<View>>,
    folder: Scratch,
}

/// A process that writes and connects only where it is granted.
pub struct Contained {
    pub container: Arc<Container>,
    pub layout: Layout,
    pub hosts: Vec<HostRule>,
    /// Folders that seem writable and keep no change, each by the variable that can name another.
    pub caches: Vec<(String, PathBuf)>,
    pub refusals: Refusals,
}

/// Keeps the container and the command's hosts for as long as the command runs.
struct Running {
    sandbox: Arc<dyn Sandbox>,
    _permit: Arc<Permit>,
    _container: Arc<Container>,
}

/// Says why commands cannot be contained on this machine, and what to do about it.
pub fn container_status() -> Result<(), String> {
    static STATUS: OnceLock<Result<(), String>> = OnceLock::new();
    STATUS.get_or_init(Isolation::status).clone()
}

impl Container {
    /// Must be called inside a tokio runtime.
    pub fn new(view: Option<Arc<View>>) -> io::Result<Self> {
        let (folder, isolation, proxy) =
            (Scratch::lasting()?, Isolation::new(view.as_ref().map(|view| &view.mounts))?, Arc::<Proxy>::default());
        std::fs::create_dir(folder.path().join("tmp"))?;
        let socket = isolation.socket()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let proxy_port = socket.local_addr()?.port();
        proxy.serve(socket.listen(1024)?, None);
        Ok(Self { isolation, proxy, proxy_port, forwarded: Mutex::default(), caches: Mutex::default(), view, folder })
    }

    /// Where its commands' temporary files really are.
    pub fn temporary(&self) -> PathBuf {
        self.folder.path().join("tmp")
    }

    /// Makes a listed port of the host's loopback answer inside, for clients that know no proxy.
    fn forward(&self, host: &str, port: u16) -> io::Result<()> {
        let mut forwarded = self.forwarded.lock();
        if Isolation::HAS_OWN_NETWORK && !forwarded.contains(&port) {
            let socket = self.isolation.socket()?;
            socket.set_reuseaddr(true)?;
            socket.bind(SocketAddr::new(host.parse().unwrap_or(Ipv4Addr::LOCALHOST).into(), port))?;
            self.proxy.serve(socket.listen(1024)?, Some((host.into(), port)));
            forwarded.insert(port);
        }
        Ok(())
    }

    fn view_of(&self, cache: &Path) -> Option<PathBuf> {
        let mut caches = self.caches.lock();
        let overlay =
            Overlay { folder: cache.into(), place: self.folder.path().join(format!("cache-{}", caches.len())) };
        let target = overlay.place.join("view");
        let mount = || self.isolation.overlay(&overlay, &target).ok().map(|()| target.clone());
        caches.entry(cache.into()).or_insert_with(mount).clone()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.proxy.closed.cancel();
    }
}

impl Contained {
    fn use_proxy(&self, launch: &mut Launch) {
        let mut set = |name: &str, value: &str| launch.env.push((name.into(), value.into()));
        PROXY_VARIABLES.iter().for_each(|name| set(name, &format!("http://127.0.0.1:{}", self.container.proxy_port)));
        set("NODE_USE_ENV_PROXY", "1");
        // These checks for a newer version would be refused, and the model would take that for the cause of a failure.
        set("npm_config_update_notifier", "false");
        set("PIP_DISABLE_PIP_VERSION_CHECK", "1");
        // With every port of the host's loopback listed, only the proxy can lead there.
        let is_open = self.hosts.iter().any(|rule| rule.loopback().is_some() && rule.port.is_none());
        let direct = if is_open { "" } else { "localhost,127.0.0.1,::1,0.0.0.0" };
        ["no_proxy", "NO_PROXY", "npm_config_noproxy"].iter().for_each(|name| set(name, direct));
    }

    fn set_up(&self, launch: &mut Launch) -> io::Result<Arc<dyn Sandbox>> {
        let container = &self.container;
        self.use_proxy(launch);
        launch.env.push(("TMPDIR".into(), container.temporary().into()));
        let mut ports = vec![container.proxy_port];
        for (host, port) in self.hosts.iter().filter_map(|rule| rule.loopback().zip(rule.port)) {
            // This fails if a server inside has the port, and then that one answers.
            let _ = container.forward(host, port);
            ports.push(port);
        }
        let mut views = Vec::new();
        for (variable, cache) in &self.caches {
            let cache = resolve(cache);
            match container.view_of(&cache) {
                Some(view) => views.push((view, cache)),
                None => launch.env.push((variable.into(), container.temporary().join(format!(".{variable}")).into())),
            }
        }
        let mut layout = self.layout.clone();
        layout.protected.push(container.folder.path().into());
        layout.scratch.push(container.temporary());
        container.view.iter().for_each(|view| drop(view.translate(launch)));
        let substitute = container.view.as_ref().map(|view| &view.substitute);
        let shared = Shared { folder: container.folder.path(), views, ports, substitute };
        let sandbox = container.isolation.prepare(launch, &layout, &shared)?;
        let permit = Arc::new(Permit { hosts: self.hosts.clone(), refusals: self.refusals.clone() });
        container.proxy.admit(&permit);
        Ok(Arc::new(Running { sandbox, _permit: permit, _container: container.clone() }))
    }
}

impl Confinement for Contained {
    fn prepare(&self, launch: &mut Launch) -> io::Result<Arc<dyn Sandbox>> {
        self.set_up(launch).map_err(|why| io::Error::other(format!("cannot set up the sandbox: {why}")))
    }
}

impl Sandbox for Running {
    fn enter(&self) -> Result<(), &'static str> {
        self.sandbox.enter()
    }
}
