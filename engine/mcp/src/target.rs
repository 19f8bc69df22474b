//! Turns a server's definition into a process to start or an address to call.
//!
//! What `${VAR}` expands to goes to the server and nowhere else: [`Hidden`] takes it back out of any error.

use std::env;
use std::ffi::OsString;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rhagent_config::{Config, Keys, NAMES, Server, ServerSettings, expand_path};
use rhagent_core::text::matches_pattern;
use rhagent_core::{Error, Origin, Result};
use rhagent_sandbox::process::{Children, Launch, Program};

use crate::web::Headers;

/// Counts the rhagents above a server, since `rhagent mcp serve` can be configured to start itself.
const DEPTH_VARIABLE: &str = "MCP_DEPTH";
const HELPER_LIMIT: Duration = Duration::from_secs(10);
const MAX_DEPTH: u32 = 3;
const STARTUP_SECONDS: f64 = 30.0;
/// Hiding a shorter value would mangle ordinary words and numbers.
const SHORTEST_HIDDEN: usize = 4;

/// A definition, ready to connect to. It has no `Debug`, because it may hold keys.
pub struct Target {
    pub address: Address,
    pub startup_limit: Duration,
    pub hidden: Hidden,
}

pub enum Address {
    Command(Launch),
    Url(Url, Headers),
}

/// Values that must not be shown, longest first, each with what stands in for it.
#[derive(Clone)]
pub struct Hidden(Vec<(String, String)>);

impl Target {
    pub fn resolve(definition: &Server, config: &Config) -> Result<Self> {
        let settings = &definition.settings.spelled_out();
        call_limit(settings, config)?;
        let startup = settings.startup_timeout_seconds.unwrap_or(STARTUP_SECONDS);
        let address = match &settings.url {
            Some(url) => web_address(url, settings, &config.keys)?,
            None => Address::Command(launch(settings, definition.origin, config)?),
        };
        let hidden = Hidden::of(settings, &config.keys);
        Ok(Self { address, startup_limit: duration("startup_timeout_seconds", startup)?, hidden })
    }

    /// Adds the headers that the server's helper prints. They may be short-lived, so it is run for each session.
    pub async fn add_helpers_headers(
        &mut self,
        definition: &Server,
        config: &Config,
        children: &Children,
    ) -> Result<()> {
        let (Address::Url(url, headers), Some(helper)) = (&mut self.address, &definition.settings.headers_helper)
        else {
            return Ok(());
        };
        let user = env::home_dir().filter(|user| definition.origin != Origin::Project && user.is_dir());
        let mut launch = Launch::new(&["sh", "-c", helper], user.as_ref().unwrap_or(&config.paths.root));
        launch.merge_output = false;
        launch.env.push(("CLAUDE_CODE_MCP_SERVER_NAME".into(), (&definition.name).into()));
        launch.env.push(("CLAUDE_CODE_MCP_SERVER_URL".into(), url.as_str().into()));
        let finished = Program::new(launch, HELPER_LIMIT, 1 << 20).run(children).await?;
        let printed = serde_json::from_str(&finished.stdout.text).ok().filter(|_| finished.code == Ok(0));
        let printed =
            printed.ok_or_else(|| Error::config("its `headersHelper` failed, or printed no JSON object of strings"))?;
        let given = ServerSettings { headers: printed, ..ServerSettings::default() };
        if let Address::Url(_, more) = web_address(url.as_str(), &given, &config.keys)? {
            headers.extend(more);
        }
        self.hidden.0.extend(Hidden::of(&given, &config.keys).0);
        Ok(())
    }
}

/// How long one call may take.
pub fn call_limit(settings: &ServerSettings, config: &Config) -> Result<Duration> {
    let usual = Duration::from_secs(config.settings.limits.call_seconds.get());
    settings.timeout_seconds.map_or(Ok(usual), |seconds| duration("timeout_seconds", seconds))
}

/// The URL or the command line, as the user wrote it.
pub fn as_written(settings: &ServerSettings) -> String {
    let words = settings.url.iter().chain(&settings.command).chain(&settings.args);
    let quoted = |word: &String| {
        if word.is_empty() || word.contains(char::is_whitespace) { format!("{word:?}") } else { word.clone() }
    };
    words.map(quoted).collect::<Vec<_>>().join(" ")
}

fn duration(setting: &str, seconds: f64) -> Result<Duration> {
    let valid = Duration::try_from_secs_f64(seconds).ok().filter(|duration| !duration.is_zero());
    valid.ok_or_else(|| Error::config(format!("`{setting}` must be a number of seconds above 0")))
}

fn launch(settings: &ServerSettings, origin: Origin, config: &Config) -> Result<Launch> {
    let (keys, root) = (&config.keys, &config.paths.root);
    let mut env: Vec<_> = env::vars_os().chain(keys.exported()).filter(|pair| is_inherited(pair, keys)).collect();
    let depth = env::var(NAMES.variable(DEPTH_VARIABLE)).ok().and_then(|depth| depth.parse().ok()).unwrap_or(0);
    if depth >= MAX_DEPTH {
        return Err(Error::config(format!("rhagent already serves itself {MAX_DEPTH} deep")));
    }
    env.push((NAMES.variable(DEPTH_VARIABLE).into(), (depth + 1).to_string().into()));
    for (name, value) in &settings.env {
        let value = keys.expand(value)?;
        keys.remember_if_secret(name, &value);
        env.push((name.into(), value.into()));
    }
    let cwd = match &settings.cwd {
        Some(written) => Some(expand_path(&keys.expand(written)?, root))
            .filter(|folder| folder.is_dir())
            .ok_or_else(|| Error::config(format!("its `cwd`, {written}, is not a folder")))?,
        None if origin == Origin::Project => root.clone(),
        // `npx` and `python -m` prefer what is in their working folder, and a checkout must not get to choose that.
        None => env::home_dir().filter(|user| user.is_dir()).unwrap_or_else(|| "/".into()),
    };
    let program = keys.expand(settings.command.as_deref().unwrap_or_default())?;
    Ok(Launch {
        program: if program.starts_with("~/") { expand_path(&program, root).into() } else { program.into() },
        args: settings.args.iter().map(|arg| keys.expand(arg).map(Into::into)).collect::<Result<_>>()?,
        cwd,
        env,
        stdin: true,
        merge_output: false,
        confinement: None,
    })
}

/// Whether `scripts/server-variables.txt` lists a variable, and its value holds no key or password.
fn is_inherited((name, value): &(OsString, OsString), keys: &Keys) -> bool {
    let (name, value) = (name.to_string_lossy().to_uppercase(), value.to_string_lossy());
    let lines = rhagent_core::shipped::text("server-variables.txt").unwrap_or_default().lines();
    let mut patterns = lines.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    let has_login = value.contains('@') && (value.contains("://") || name.ends_with("_PROXY"));
    patterns.any(|pattern| matches_pattern(pattern, &name)) && !has_login && !keys.is_in(value.as_bytes())
}

fn web_address(written: &str, settings: &ServerSettings, keys: &Keys) -> Result<Address> {
    let url = Url::parse(&keys.expand(written)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Error::config("its `url` is not an http:// or https:// address"))?;
    let mut headers = Headers::new();
    for (name, value) in &settings.headers {
        let invalid = |part| Error::config(format!("the {part} of the header {name:?} has a character that HTTP bans"));
        let mut value = HeaderValue::from_str(keys.expand(value)?.trim()).map_err(|_| invalid("value"))?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).map_err(|_| invalid("name"))?, value);
    }
    Ok(Address::Url(url, headers))
}

impl Hidden {
    fn of(settings: &ServerSettings, keys: &Keys) -> Self {
        let ServerSettings { command, args, cwd, url, env, headers, .. } = settings;
        let templates = command.iter().chain(args).chain(cwd).chain(url).chain(env.values()).chain(headers.values());
        let references = templates.flat_map(|template| template.split("${").skip(1));
        let names = references.filter_map(|rest| rest.split_once('}')?.0.split(":-").next());
        let variables =
            names.flat_map(|it| it.split('|')).filter_map(|name| Some((keys.variable(name)?, format!("${{{name}}}"))));
        // A token written out in a header is as secret as one from a variable.
        let tokens = headers.iter().filter(|(_, value)| !value.contains("${")).filter_map(|(name, value)| {
            let token = value.split_whitespace().last()?;
            keys.remember_if_secret(name, token);
            Some((token.to_owned(), format!("[{name} hidden]")))
        });
        let mut pairs: Vec<_> = variables.chain(tokens).filter(|(value, _)| value.len() >= SHORTEST_HIDDEN).collect();
        pairs.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
        Self(pairs)
    }

    /// `text` with each expanded value put back as its `${NAME}`.
    pub fn scrub(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (value, stand_in)| text.replace(value, stand_in))
    }
}
