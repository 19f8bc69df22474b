//! Keeps the user's credentials from agents: the files and variables that `sandbox.toml` lists, and MCP servers' tokens.
//!
//! rhagent's own keys are `Keys`' business, and no grant opens those.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rhagent_config::{Config, ServerSettings, disk, expand_path, rebase, resolve};
use rhagent_core::text::{decode, matches_pattern};
use serde::Deserialize;

/// A shorter value could well stand in ordinary text, which masking would spoil.
const SHORTEST_SECRET: usize = 12;
/// Most formats take this for a comment.
pub const NOTICE: &str = "# This file is hidden from agents.\n";
/// What the state folder holds of every project.
const RECORDS: [&str; 5] = ["conversations", "snapshots", "undone", "history", "state"];

#[derive(Deserialize)]
pub struct Lists {
    files: Vec<String>,
    shown_without_secrets: Vec<String>,
    variables: Vec<String>,
    not_variables: Vec<String>,
    pub incidental: Vec<String>,
}

pub static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    let text = rhagent_core::shipped::text("sandbox.toml").unwrap_or_default();
    rhagent_config::parse_toml("sandbox.toml".as_ref(), text).expect("scripts/sandbox.toml has every list")
});

pub fn names_secret(name: &str) -> bool {
    let name = name.to_uppercase().replace('-', "_");
    let fits = |patterns: &[String]| patterns.iter().any(|pattern| matches_pattern(pattern, &name));
    fits(&LISTS.variables) && !fits(&LISTS.not_variables)
}

/// Has the secrets masked that are in the environment, the project's `.env` files and the servers' settings.
pub fn mask_all(config: &Config) {
    let text = |it: std::ffi::OsString| it.into_string().unwrap_or_default();
    let mut named: Vec<_> = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
    for name in [".env", ".env.local", ".env.development", ".env.production"] {
        let lines = read(&config.paths.root.join(name));
        named.extend(lines.lines().filter_map(assignment).map(|(name, value)| (name.into(), value.into())));
    }
    let secrets = named.iter().filter_map(|(name, value)| secret_in(name, value));
    for secret in secrets.chain(config.servers.iter().flat_map(|server| tokens_of(&server.settings))) {
        config.keys.also_mask(secret);
    }
}

/// Where credentials may lie, apart from `granted` and what the config allows. They need not exist.
pub fn places(config: &Config, granted: &[String]) -> Vec<PathBuf> {
    let root = &config.paths.root;
    let with_tokens = config.servers.iter().filter(|server| !tokens_of(&server.settings).is_empty());
    let mut places: Vec<PathBuf> = LISTS.files.iter().flat_map(|listed| expansions(listed, root)).collect();
    places.extend(RECORDS.map(|name| config.paths.state.join(name)));
    places.extend(with_tokens.map(|server| server.file.clone()).filter(|file| file.is_absolute()));
    places.retain(|place| !root.starts_with(place));
    let open = granted.iter().chain(&config.settings.permissions.allow_read).map(|path| expand_path(path, root));
    open.fold(places, |places, open| places.into_iter().flat_map(|place| without(place, &open)).collect())
}

/// What a command reads in place of a hidden file.
pub fn stand_in(config: &Config, path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !LISTS.shown_without_secrets.iter().any(|shown| *shown == name) {
        return NOTICE.into();
    }
    // The project's program needs its own secrets, which are masked if it prints them.
    let is_secret = |key: &str| config.keys.is_key_variable(key, "") || (name != ".env" && names_secret(key));
    let is_shown =
        |line: &&str| !config.keys.is_in(line.as_bytes()) && assignment(line).is_none_or(|it| !is_secret(it.0));
    read(path).split_inclusive(['\n', '\r']).filter(is_shown).collect()
}

fn read(file: &Path) -> String {
    decode(&disk::read_bytes(file, disk::DEFINITION_LIMIT).unwrap_or_default()).into()
}

/// The name and the value in a line such as `export NAME="value" # why`.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (before, value) = line.split_once('=')?;
    let value = value.trim();
    let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.split(quote).next());
    Some((before.trim_end().rsplit([' ', '\t', '#']).next()?, quoted.or(value.split(" #").next())?.trim()))
}

/// The whole value if its name says so, or else the password of a URL.
fn secret_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let password = || value.split_once("://")?.1.split('/').next()?.rsplit_once('@')?.0.rsplit(':').next();
    // Such a variable often names the file that holds the secret.
    let is_whole = names_secret(name) && !(value.starts_with(['/', '.']) && Path::new(value).exists());
    is_whole.then_some(value).or_else(password).filter(|it| it.len() >= SHORTEST_SECRET && !it.contains("${"))
}

/// What a server's settings hold under a secret's name, and what looks random there.
fn tokens_of(server: &ServerSettings) -> Vec<&str> {
    let mut named: Vec<(&str, &str)> = server.env.iter().chain(&server.headers).map(|(a, b)| (&**a, &**b)).collect();
    named.extend(server.args.windows(2).filter(|pair| pair[0].starts_with('-')).map(|pair| (&*pair[0], &*pair[1])));
    let texts = || server.args.iter().chain(&server.url).chain(server.headers.values()).chain(server.env.values());
    named.extend(texts().flat_map(|text| text.split(['?', '&'])).map(|it| it.split_once('=').unwrap_or(("", it))));
    // After these marks comes a version's digest.
    let is_path_or_digest = |text: &str| text.starts_with(['/', '.', '~']) || text.contains(['@', '#']);
    let words = texts().filter(|text| !is_path_or_digest(text)).flat_map(|it| it.split(['/', '?', '&', '=', ' ', ':']));
    let is_random = |run: &str| run.len() >= 16 && run.contains(char::is_numeric) && run.contains(char::is_alphabetic);
    let random = words.filter(|word| word.split(|c: char| !c.is_alphanumeric()).any(is_random));
    named.into_iter().filter_map(|(name, value)| secret_in(name, value)).chain(random).collect()
}

/// The paths that an entry of the list stands for.
fn expansions(listed: &str, root: &Path) -> Vec<PathBuf> {
    let below = |variable: &str, rest: &str| {
        let folder = PathBuf::from(std::env::var_os(variable)?);
        folder.is_absolute().then(|| folder.iter().chain(Path::new(rest)).collect())
    };
    if let Some(named) = listed.strip_prefix('$') {
        let (variable, rest) = named.split_once('/').unwrap_or((named, ""));
        return Vec::from_iter(below(variable, rest));
    }
    let moved = [("~/.config/", "XDG_CONFIG_HOME"), ("~/.local/share/", "XDG_DATA_HOME")];
    let moved = moved.iter().filter_map(|(usual, variable)| below(variable, listed.strip_prefix(usual)?));
    moved.chain([expand_path(listed, root)]).collect()
}

/// The pieces of `place` that are not in `open`. That is taken as it is written, so a link opens nothing else.
fn without(place: PathBuf, open: &Path) -> Vec<PathBuf> {
    let real = resolve(&place);
    if place.starts_with(open) || real.starts_with(open) {
        Vec::new()
    } else if open.starts_with(&place) || open.starts_with(&real) {
        let open = rebase(open, &real, &place);
        place.read_dir().into_iter().flatten().flatten().flat_map(|entry| without(entry.path(), &open)).collect()
    } else {
        vec![place]
    }
}
