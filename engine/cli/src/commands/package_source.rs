//! Fetches packages from a folder, a git repository or a marketplace in one. Nothing of a package is run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rhagent_config::{inside, read_json};
use rhagent_core::text::plain;
use rhagent_core::{Error, Result};
use rhagent_sandbox::Scratch;
use rhagent_sandbox::process::{Children, Launch, Program};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MARKETPLACE: &str = ".claude-plugin/marketplace.json";
const NOT_COPIED: [&str; 6] = [".git", ".env", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"];

/// The file in which an installed package has its [`Source`].
pub const SOURCE_FILE: &str = ".source.json";

/// Where a package was installed from.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub version: u32,
    /// As `extension install` takes it.
    pub from: String,
    /// Its name in the marketplace there.
    pub plugin: Option<String>,
    pub commit: Option<String>,
    /// What the marketplace says of it, which can stand in for a manifest.
    pub entry: Value,
}

/// A folder, with the checkout that it lies in.
pub struct Fetched {
    pub folder: PathBuf,
    /// As [`Source::from`].
    pub from: String,
    pub commit: Option<String>,
    checkout: Option<Scratch>,
}

/// `from` is a path, or `URL#REF:FOLDER` with or without its last two parts.
pub async fn fetch(from: &str, children: &Children) -> Result<Fetched> {
    let is_url = from.contains("://") || from.split_once(':').is_some_and(|(start, _)| start.contains('@'));
    if !is_url {
        let folder = Path::new(from).canonicalize().map_err(|error| Error::config(error).in_file(from))?;
        return Ok(Fetched { from: folder.to_string_lossy().into(), folder, commit: None, checkout: None });
    }
    let (url, rest) = from.split_once('#').unwrap_or((from, ""));
    let (reference, path) = rest.split_once(':').unwrap_or((rest, ""));
    Ok(Fetched { from: without_login(from), ..clone(url, reference, path, children).await? })
}

/// A token in an address is neither shown nor stored.
fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| scheme.starts_with("http")) else {
        return url.into();
    };
    let host_ends = rest.find('/').unwrap_or(rest.len());
    format!("{scheme}://{}", &rest[rest[..host_ends].rfind('@').map_or(0, |at| at + 1)..])
}

async fn clone(url: &str, reference: &str, path: &str, children: &Children) -> Result<Fetched> {
    if reference.starts_with('-') {
        return Err(Error::config(format!("`{reference}` is not a branch, a tag or a commit")));
    }
    let checkout = Scratch::lasting()?;
    let git = async |args: &[&str]| {
        let options = ["git", "-c", "core.hooksPath=/dev/null", "-c", "protocol.ext.allow=never"];
        let mut launch = Launch::new(&[&options, args].concat(), checkout.path());
        launch.env.retain(|(name, _)| !["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"].iter().any(|it| name == it));
        launch.env.push(("GIT_TERMINAL_PROMPT".into(), "0".into()));
        let finished = Program::new(launch, Duration::from_secs(600), 2000).run(children).await?;
        let said = finished.stdout.text.trim().to_owned();
        if finished.code == Ok(0) {
            Ok(said)
        } else {
            Err(Error::failed(format!("cannot fetch {}:\n{said}", without_login(url))))
        }
    };
    git(&["init", "--quiet"]).await?;
    let wanted = if reference.is_empty() { "HEAD" } else { reference };
    let fetched = match git(&["fetch", "--quiet", "--depth=1", "--", url, wanted]).await {
        // A server hands out a commit by its whole name at most.
        Err(_) if wanted.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            git(&["fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/all/*"]).await.map(|_| wanted)?
        }
        other => other.map(|_| "FETCH_HEAD")?,
    };
    git(&["checkout", "--quiet", "--detach", fetched]).await?;
    let (commit, folder) = (git(&["rev-parse", "HEAD"]).await?, folder_in(checkout.path(), path)?);
    Ok(Fetched { folder, from: url.into(), commit: Some(commit), checkout: Some(checkout) })
}

fn folder_in(top: &Path, path: &str) -> Result<PathBuf> {
    inside(top, path).filter(|it| it.is_dir()).ok_or_else(|| Error::config(format!("it has no folder `{path}`")))
}

impl Fetched {
    /// The plugins that it lists, if it is a marketplace.
    pub fn plugins(&self) -> Result<Vec<Value>> {
        let mut listing: Value = read_json(&self.folder.join(MARKETPLACE))?;
        let base = plain(&listing["metadata"]["pluginRoot"]);
        let mut plugins =
            listing.get_mut("plugins").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
        plugins.retain(|plugin| plugin["name"].is_string());
        for plugin in &mut plugins {
            if let Some(path) = plugin["source"].as_str().filter(|path| !path.starts_with('.')) {
                plugin["source"] = Path::new(&base).join(path).to_string_lossy().into();
            }
        }
        Ok(plugins)
    }

    /// Copies the package, or one of the plugins listed, to `to`. Gives where that is from.
    pub async fn copy(&self, plugin: Option<&Value>, to: &Path, children: &Children) -> Result<Source> {
        let entry = plugin.cloned().unwrap_or_default();
        let (place, mut commit) = (&entry["source"], self.commit.clone());
        if place.is_object() {
            let url = match (plain(&place["source"]).as_str(), plain(place.get("repo").unwrap_or(&place["url"]))) {
                ("github" | "git-subdir", short) if !short.contains(':') => format!("https://github.com/{short}.git"),
                ("url" | "git" | "git-subdir", url) => url,
                (other, _) => return Err(Error::config(format!("its source is of the kind `{other}`, and not git"))),
            };
            let is_remote = |url: &str| url.contains(':') && !url.starts_with("file:") && !url.starts_with(['/', '.']);
            if is_remote(&self.from) && !is_remote(&url) {
                return Err(Error::config("a remote marketplace cannot name a repository on this machine"));
            }
            let reference = plain(place.get("sha").unwrap_or(&place["ref"]));
            let other = clone(&url, &reference, &plain(&place["path"]), children).await?;
            other.copy_folder(&other.folder, to)?;
            commit = other.commit;
        } else {
            self.copy_folder(&folder_in(&self.folder, &plain(place))?, to)?;
        }
        Ok(Source {
            version: 1,
            from: self.from.clone(),
            plugin: entry["name"].as_str().map(String::from),
            commit,
            entry,
        })
    }

    fn copy_folder(&self, from: &Path, to: &Path) -> Result<()> {
        let top = self.checkout.as_ref().map(|checkout| checkout.path().canonicalize()).transpose()?;
        let mut walk = ignore::WalkBuilder::new(from);
        walk.standard_filters(false).follow_links(true).filter_entry(|entry| {
            NOT_COPIED.iter().all(|name| entry.file_name() != *name) && !entry.path().join("pyvenv.cfg").exists()
        });
        for entry in walk.build() {
            let path = match entry {
                // A link to nothing.
                Err(error) if error.io_error().is_some_and(|it| it.kind() == std::io::ErrorKind::NotFound) => continue,
                entry => entry.map_err(Error::failed)?.into_path(),
            };
            let name = path.strip_prefix(from).unwrap_or(&path);
            if top.as_ref().is_some_and(|top| !path.canonicalize().is_ok_and(|real| real.starts_with(top))) {
                return Err(Error::config(format!("{} is a link that leads out of the repository", name.display())));
            } else if path.is_dir() {
                std::fs::create_dir_all(to.join(name))?;
            } else if path.is_file() {
                std::fs::copy(&path, to.join(name))?;
            }
        }
        Ok(())
    }
}
