//! The sandbox of commands that may write: what they share, and what each one is granted.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rhagent_config::hosts::HostRule;
use rhagent_config::resolve;

use crate::layout::{Layout, Overlay, Setup, lies_in};
use crate::monitor::Monitor;
use crate::platform::{self, Mounts};
use crate::process::{Confinement, Launch, Sandbox};
use crate::proxy::{Permit, Proxy};
use crate::scratch::{Leftovers, Scratch};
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

/// What one conversation's commands share: a proxy, their servers, temporary files and caches.
pub struct Container {
    proxy: Arc<Proxy>,
    view: Option<Arc<View>>,
    /// Where the caches' overlays are mounted, if this machine allows that.
    mounts: OnceLock<Option<Mounts>>,
    /// For each cache that has an overlay, the paths in it that stay real.
    overlays: Mutex<BTreeMap<PathBuf, Option<Vec<PathBuf>>>>,
    leftovers: Arc<Leftovers>,
    folder: Scratch,
}

/// A process that writes and connects only where it is granted.
pub struct Contained {
    pub container: Arc<Container>,
    pub layout: Layout,
    pub hosts: Vec<HostRule>,
    /// Ports that it may not listen on, even while they are free.
    pub reserved_ports: Vec<u16>,
    pub caches: Vec<Cache>,
    pub monitor: Monitor,
}

/// A folder that tools fill as they work, and that a command must not really change.
pub struct Cache {
    pub folder: PathBuf,
    /// Where there are no overlays, this variable sends tools to `spare` instead.
    pub variable: String,
    pub spare: PathBuf,
}

/// Says why commands cannot be contained on this machine, and what to do about it.
pub fn container_status() -> Result<(), String> {
    static STATUS: OnceLock<Result<(), String>> = OnceLock::new();
    STATUS.get_or_init(platform::container_status).clone()
}

impl Container {
    /// Must be called inside a tokio runtime.
    pub fn new(view: Option<Arc<View>>) -> io::Result<Self> {
        let folder = Scratch::lasting()?;
        std::fs::create_dir(folder.path().join("tmp"))?;
        let (mounts, overlays, leftovers) = Default::default();
        Ok(Self { proxy: Proxy::start()?, view, mounts, overlays, leftovers, folder })
    }

    /// Puts an overlay on a cache, once, and gives the paths in it that stay real.
    fn overlay(&self, cache: &Path, layout: &Layout) -> Option<Vec<PathBuf>> {
        let mut overlays = self.overlays.lock();
        let place = self.folder.path().join(format!("cache-{}", overlays.len()));
        let mount = || {
            let outer = self.view.as_ref().map(|view| &view.mounts);
            let mounts = cache.is_dir().then(|| self.mounts.get_or_init(|| Mounts::within(outer).ok()))?.as_ref()?;
            // An overlay does not follow later changes below it, and these must be seen as they are.
            let lists = [&layout.protected, &layout.write];
            let mut kept: Vec<PathBuf> = lists.into_iter().flatten().map(|path| resolve(path)).collect();
            kept.retain(|path| path.starts_with(cache) && path != cache && path.exists());
            kept.sort();
            mounts.overlay(&Overlay { folder: cache.into(), place }, &kept).ok().map(|()| kept)
        };
        overlays.entry(cache.into()).or_insert_with(mount).clone()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.proxy.closed.cancel();
        self.leftovers.remove();
    }
}

impl Cache {
    fn make_spare(&self) -> io::Result<()> {
        rhagent_config::disk::create_private_dir(&self.spare)?;
        // Cargo keeps its settings with its cache.
        for name in ["config", "config.toml"].into_iter().filter(|name| self.folder.join(name).is_file()) {
            let _ = std::os::unix::fs::symlink(self.folder.join(name), self.spare.join(name));
        }
        Ok(())
    }
}

impl Contained {
    fn use_proxy(&self, launch: &mut Launch) {
        let mut set = |name: &str, value: &str| launch.env.push((name.into(), value.into()));
        PROXY_VARIABLES.iter().for_each(|name| set(name, &format!("http://127.0.0.1:{}", self.container.proxy.port)));
        set("NODE_USE_ENV_PROXY", "1");
        // These checks for a newer version would ask the user about a host that the task does not need.
        set("npm_config_update_notifier", "false");
        set("PIP_DISABLE_PIP_VERSION_CHECK", "1");
        // With every port of loopback listed, only the proxy can lead there on macOS.
        let is_open = self.hosts.iter().any(|rule| rule.loopback().is_some() && rule.port.is_none());
        let direct = if is_open && !cfg!(target_os = "linux") { "" } else { "localhost,127.0.0.1,::1,0.0.0.0" };
        ["no_proxy", "NO_PROXY", "npm_config_noproxy"].iter().for_each(|name| set(name, direct));
    }

    fn set_up(&self, launch: &mut Launch) -> io::Result<Arc<dyn Sandbox>> {
        let (container, mut layout) = (&self.container, self.layout.clone());
        self.use_proxy(launch);
        let temporary = container.folder.path().join("tmp");
        launch.env.push(("TMPDIR".into(), temporary.clone().into()));
        layout.protected.push(container.folder.path().into());
        layout.scratch.push(temporary);
        let granted: Vec<PathBuf> = layout.write.iter().map(|folder| resolve(folder)).collect();
        for cache in &self.caches {
            let folder = resolve(&cache.folder);
            if lies_in(&folder, &granted) {
                continue;
            } else if let Some(kept) = container.overlay(&folder, &self.layout) {
                layout.scratch.push(folder);
                layout.visible.extend(kept.into_iter().filter(|path| !lies_in(path, &layout.hidden)));
            } else {
                cache.make_spare()?;
                launch.env.push((cache.variable.clone().into(), cache.spare.clone().into()));
                layout.scratch.push(cache.spare.clone());
            }
        }
        let view = container.view.as_deref();
        let setup = Setup {
            cwd: view.map(|view| view.translate(launch)).unwrap_or_else(|| launch.cwd.clone()),
            substitute: view.map(|view| &view.substitute),
            proxy: &container.proxy,
            permit: container.proxy.admit(Permit::new(self.hosts.clone(), self.monitor.clone())),
            reserved_ports: &self.reserved_ports,
            leftovers: &container.leftovers,
        };
        let mounts = container.mounts.get().and_then(Option::as_ref).or(view.map(|view| &view.mounts));
        platform::contained(launch, &layout, &setup, mounts, Box::new((container.clone(), setup.permit.clone())))
    }
}

impl Confinement for Contained {
    fn prepare(&self, launch: &mut Launch) -> io::Result<Arc<dyn Sandbox>> {
        self.set_up(launch).map_err(|why| io::Error::other(format!("cannot set up the sandbox: {why}")))
    }
}
