//! Finds providers' keys, and keeps them out of everything else.
//!
//! Keys are held here as values. None is ever put in our environment, so no child inherits a stored one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use rhagent_core::text::sha256;
use rhagent_core::{Error, Problem, Result, Secrets};
use serde::Deserialize;

use crate::layer::parse_toml;
use crate::logins::{Login, Logins};
use crate::providers::Provider;
use crate::{Definition, Paths, Settings, Trust, disk};

type Named = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Key {
    pub value: KeyValue,
    /// Where it was found, in words.
    pub source: String,
    /// The header that its variable stands for, if that is not the provider's usual variable.
    pub header: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum KeyValue {
    Fixed(String),
    /// The provider's `api_key_command` prints it.
    Command,
    /// It is the token of a sign-in.
    SignIn,
}

#[derive(Clone, Default)]
pub struct Keys {
    by_provider: BTreeMap<String, Key>,
    /// The names of the variables that hold providers' keys.
    variables: Vec<String>,
    /// The setting `env`.
    env: Named,
    /// Every secret seen, also those that lost to another.
    pub secrets: Arc<Secrets>,
    /// The files that agents must not read.
    pub files: Vec<PathBuf>,
}

impl std::ops::Deref for Keys {
    type Target = Secrets;

    fn deref(&self) -> &Secrets {
        &self.secrets
    }
}

impl Keys {
    pub fn load(
        paths: &Paths,
        settings: &Settings,
        trust: &Trust,
        mut files: Vec<PathBuf>,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let variables: Named =
            settings.providers.iter().filter_map(|(name, it)| Some((name.clone(), it.api_key_env.clone()?))).collect();
        let by_variable = |value_of: &dyn Fn(&str) -> Option<String>| -> Named {
            variables.iter().filter_map(|(provider, variable)| Some((provider.clone(), value_of(variable)?))).collect()
        };
        let others = settings.providers.values().flat_map(|it| it.other_key_env.keys());
        let all = variables.values().chain(others).cloned().collect();
        let mut keys = Self { variables: all, env: settings.env.clone(), ..Self::default() };
        let mut faults = Vec::new();
        let dotenv = paths.reads_project.then(|| read_dotenv(&paths.root.join(".env"), &variables, &mut faults));
        let is_unreadable = !faults.is_empty();
        problems.extend(faults.into_iter().map(Error::warning));
        let mut reported =
            |found: Result<Named>| found.map_err(|error| problems.push(error.warning())).unwrap_or_default();

        // In order of precedence: the keys, where they are from, and whether they may be used.
        let mut sources = vec![(by_variable(&|name| keys.variable(name)), "the environment".to_owned(), true)];
        let mut from_project = |found: Named, file: &Path| {
            let usable = found.is_empty() || is_users_own(file, paths) || trust.admits(definition(file, &found));
            sources.push((found, file.display().to_string(), usable));
        };
        if let Some(values) = dotenv {
            let (file, values) = (paths.root.join(".env"), reported(values));
            let found = by_variable(&|name| values.get(name).filter(|value| !value.trim().is_empty()).cloned());
            files.extend((is_unreadable || !found.is_empty()).then(|| file.clone()));
            from_project(found, &file);
        }
        if let Some(file) = paths.project_dir.as_ref().map(|folder| folder.join("secrets.toml")) {
            from_project(reported(read_secrets(&file)), &file);
        }
        if let Some(file) = paths.home.as_ref().map(|home| home.join("secrets.toml")) {
            sources.push((reported(read_secrets(&file)), file.display().to_string(), true));
        }
        sources.push((settings.api_keys.clone(), "[api_keys] in the config".to_owned(), true));

        files.sort();
        files.dedup();
        keys.files = files;
        for (found, source, usable) in sources {
            for (provider, value) in found.into_iter().filter(|(_, value)| !value.trim().is_empty()) {
                let value = value.trim().to_owned();
                keys.remember(&value);
                if usable {
                    let key = Key { value: KeyValue::Fixed(value), source: source.clone(), header: None };
                    keys.by_provider.entry(provider).or_insert(key);
                }
            }
        }
        let logins = Logins::new(paths).all().map_err(|error| problems.push(error.warning())).unwrap_or_default();
        logins.values().flat_map(Login::secrets).for_each(|secret| keys.remember(secret));
        settings.env.iter().for_each(|(name, value)| keys.remember_if_secret(name, value));
        for (name, provider) in &settings.providers {
            let is_signed_in = logins.get(&provider.sign_in_key()).is_some_and(|it| !it.access_token.is_empty());
            if let Some(key) = keys.other_key(name, provider, is_signed_in) {
                keys.by_provider.insert(name.clone(), key);
            }
        }
        keys
    }

    /// A provider's key from a source other than the usual ones, if that is the one to use.
    fn other_key(&self, name: &str, provider: &Provider, is_signed_in: bool) -> Option<Key> {
        let is_set = |variable: &Option<String>| variable.as_ref().is_some_and(|it| self.variable(it).is_some());
        let is_redirected = is_set(&provider.base_url_env);
        let found = provider.other_key_env.iter().find_map(|(variable, header)| {
            let value = self.variable(variable).inspect(|value| self.remember(value))?;
            Some(Key { value: KeyValue::Fixed(value), source: variable.clone(), header: Some(header.clone()) })
        });
        let has_address = || provider.base_url.as_ref().is_some_and(|url| self.expand(url).is_ok());
        if !provider.api_key_command.is_empty() && (is_redirected || has_address()) {
            Some(Key { value: KeyValue::Command, source: "api_key_command".into(), header: None })
        } else if is_signed_in && !is_redirected {
            Some(Key { value: KeyValue::SignIn, source: "the sign-in with ChatGPT".into(), header: None })
        } else {
            // A token that is exported beside a gateway's address is for that gateway, and a stored key is not.
            found.filter(|_| self.get(name).is_none() || (is_redirected && !is_set(&provider.api_key_env)))
        }
    }

    /// A variable of the setting `env` or else of our environment, unless it is blank. A `.env` is never read here.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = self.env.get(name).cloned().or_else(|| std::env::var(name).ok())?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// What the setting `env` adds to a child's environment, which is all of it but providers' keys.
    pub fn exported(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let plain = self.env.iter().filter(|(name, _)| !self.variables.contains(name));
        plain.map(|(name, value)| (name.into(), value.into()))
    }

    pub fn get(&self, provider: &str) -> Option<&Key> {
        self.by_provider.get(provider)
    }

    /// Masks a variable's value from now on, if its name says that it is a secret.
    pub fn remember_if_secret(&self, name: &str, value: &str) {
        // Such a variable often names the file that holds the secret.
        if names_secret(name) && !(value.starts_with('/') && Path::new(value).exists()) {
            self.remember(value);
        }
    }

    /// Whether an environment variable carries a key, by its name or by its value.
    pub fn is_key_variable(&self, name: &str, value: &str) -> bool {
        self.variables.iter().any(|variable| variable == name) || matches!(self.mask(value), Cow::Owned(_))
    }

    /// Expands `${NAME}`, `${NAME|OTHER}` and `${NAME:-default}` from the environment. What looks secret is masked from then on.
    pub fn expand(&self, template: &str) -> Result<String> {
        let (mut expanded, mut rest) = (String::new(), template);
        while let Some((before, (inside, after))) =
            rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
        {
            let (names, default) =
                inside.split_once(":-").map_or((inside, None), |(names, default)| (names, Some(default)));
            let name = names.split('|').next().unwrap_or_default();
            let blank = || std::env::var(name).ok().filter(|_| default.is_none());
            let value = names.split('|').find_map(|name| self.variable(name)).or_else(blank);
            value.iter().for_each(|value| self.remember_if_secret(name, value));
            let unset = || {
                Error::config(format!("the variable {name} is not set"))
                    .help(format!("export it, or give a default with ${{{name}:-default}}"))
            };
            expanded.extend([before, value.as_deref().or(default).ok_or_else(unset)?]);
            rest = after;
        }
        Ok(expanded + rest)
    }
}

/// Whether a variable's name says that its value is a secret.
pub fn names_secret(name: &str) -> bool {
    const SIGNS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CRED"];
    const LOOKALIKES: [&str; 9] =
        ["AUTHOR", "AUTHORS", "AUTHORITY", "XAUTHORITY", "KEYBOARD", "KEYWORDS", "TOKENIZER", "BYPASS", "COMPASS"];
    const ABOUT_A_SECRET: [&str; 10] =
        ["NAME", "USER", "USERNAME", "EMAIL", "HOST", "DOMAIN", "FILE", "PATH", "DIR", "SOCK"];
    let name = name.to_uppercase();
    let is_sign = |word: &str| !LOOKALIKES.contains(&word) && SIGNS.iter().any(|sign| word.contains(sign));
    name.split('_').any(is_sign) && !name.rsplit('_').next().is_some_and(|last| ABOUT_A_SECRET.contains(&last))
}

/// Reads only the lines that set one of `variables`: the rest of a `.env` is the project's own business.
fn read_dotenv(file: &Path, variables: &Named, faults: &mut Vec<Error>) -> Result<Named> {
    let bytes = if file.is_file() { disk::read_bytes(file, disk::DEFINITION_LIMIT) } else { Ok(Vec::new()) };
    let bytes = bytes.map_err(|error| Error::config(format!("cannot read it: {error}")).in_file(file))?;
    // Keys are ASCII, so the encoding of the other lines does not matter.
    let text = rhagent_core::text::decode(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    let mut values = Named::new();
    for (index, line) in text.lines().enumerate() {
        let name = line.trim().trim_start_matches("export ").split('=').next().unwrap_or_default().trim();
        if variables.values().any(|variable| variable == name) {
            let fault = || Error::config(format!("cannot read {name}")).in_file(file).at_line(index + 1);
            match dotenvy::from_read_iter(with_literal_dollars(line).as_bytes()).next().and_then(|pair| pair.ok()) {
                Some(pair) => values.extend([pair]),
                None => faults.push(fault().help("write it as NAME=value or NAME=\"value\"")),
            }
        }
    }
    Ok(values)
}

/// A `$` in the middle of a key is part of it. `$NAME` as the whole value, and `${NAME}`, still stand for a variable.
fn with_literal_dollars(line: &str) -> Cow<'_, str> {
    let value = line.split_once('=').map_or("", |(_, value)| value.trim_start().trim_start_matches('"'));
    let stays = value.starts_with(['$', '\'']) || value.contains("${") || value.contains("\\$");
    if stays { line.into() } else { line.replace('$', "\\$").into() }
}

fn read_secrets(file: &Path) -> Result<Named> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Secrets {
        #[serde(default)]
        api_keys: Named,
    }
    disk::read_optional(file)?.map_or(Ok(Named::new()), |text| Ok(parse_toml::<Secrets>(file, &text)?.api_keys))
}

fn definition(file: &Path, keys: &Named) -> Definition {
    let lines = keys.iter().map(|(provider, key)| format!("a key for {provider}, with SHA-256 {}\n", sha256(key)));
    Definition::new("keys", &file.file_name().unwrap_or_default().to_string_lossy(), file, lines.collect())
}

/// Whether the user put this file there: it is no link, and did not come with the checkout. In doubt, it did.
fn is_users_own(file: &Path, paths: &Paths) -> bool {
    let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { return false };
    if file.canonicalize().ok().as_deref() != Some(file) || !paths.contains(file) {
        return false;
    }
    // Without git, nothing tells the user's file from one that came in an archive. Their own folder is no archive.
    if !folder.ancestors().any(|above| above.join(".git").exists()) {
        return paths.user.as_deref() == Some(folder);
    }
    // `icase`, since on some file systems a committed `.ENV` opens as `.env`.
    let listed = Command::new("git")
        .args(["-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit", "ls-files", "--"])
        .arg(format!(":(icase){}", name.display()))
        .current_dir(folder)
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE")
        .env_remove("GIT_LITERAL_PATHSPECS")
        .stdin(Stdio::null())
        .output();
    listed.is_ok_and(|output| output.status.success() && output.stdout.is_empty())
}
