//! Where a provider is, which protocol it speaks there, and the headers that it is sent.

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rhagent_config::providers::Provider;
use rhagent_config::{Api, Config};
use rhagent_core::{Error, Result};

pub struct Endpoint {
    pub api: Api,
    pub base: Url,
    /// The variable that gave the address, if one did.
    pub variable: Option<String>,
    pub headers: HeaderMap,
}

impl Endpoint {
    pub fn of(config: &Config, name: &str) -> Result<Self> {
        let settings = &config.settings.providers[name];
        // The process's environment alone: a project's `.env` could send the user's key to a stranger.
        let from_variable = settings.base_url_env.clone().and_then(|variable| {
            let value = std::env::var(&variable).ok().filter(|value| !value.trim().is_empty())?;
            Some((variable, value))
        });
        let is_own = (from_variable.is_some() || settings.yields) && has_own_address(settings, name);
        let (variable, base) = match from_variable.filter(|_| !is_own) {
            Some((variable, value)) => {
                let invalid = Error::config(format!("{variable} is not an http or https address"));
                let base = parse(value.trim()).ok_or(invalid.help("correct it, or unset it"))?;
                (Some(variable), with_suffix(base, &settings.base_url_suffix))
            }
            None => (None, settings.base_url.as_deref().and_then(parse).ok_or_else(|| no_address(settings, name))?),
        };
        let api = settings.api.or(settings.hosted_api.filter(|_| !is_own)).unwrap_or_default();
        let needs_key = !(is_own && settings.yields);
        Ok(Self { api, base, variable, headers: headers(config, name, api, needs_key)? })
    }

    /// The address of `route`, below the base.
    pub fn url(&self, route: &str) -> Url {
        let (route, query) = route.split_once('?').unwrap_or((route, ""));
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{route}", self.base.path().trim_end_matches('/')));
        if let Some((key, value)) = query.split_once('=') {
            url.query_pairs_mut().append_pair(key, value);
        }
        url
    }
}

/// Whether the `base_url` is the user's, and not the shipped one.
fn has_own_address(settings: &Provider, name: &str) -> bool {
    let shipped = || {
        let table: toml::Table = rhagent_core::shipped::text("providers.toml")?.parse().ok()?;
        Some(table.get("providers")?.get(name)?.get("base_url")?.as_str()?.to_owned())
    };
    settings.base_url.is_some() && settings.base_url != shipped()
}

fn parse(address: &str) -> Option<Url> {
    Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Users write these variables both with the suffix and without.
fn with_suffix(mut url: Url, suffix: &str) -> Url {
    let path = url.path().trim_end_matches('/');
    url.set_path(&format!("{}{suffix}", path.strip_suffix(suffix).unwrap_or(path)));
    url
}

fn no_address(settings: &Provider, name: &str) -> Error {
    let help = match (&settings.base_url, &settings.base_url_env) {
        (None, Some(variable)) => format!("export {variable}, or set `base_url` under [providers.{name}]"),
        _ => format!("set one such as \"http://127.0.0.1:8080/v1\" under [providers.{name}]"),
    };
    Error::config(format!("provider `{name}` has no valid `base_url`")).help(help)
}

fn headers(config: &Config, name: &str, api: Api, needs_key: bool) -> Result<HeaderMap> {
    let settings = &config.settings.providers[name];
    let mut wanted = vec![("content-type", "application/json".to_owned())];
    if api == Api::Anthropic {
        wanted.push(("anthropic-version", "2023-06-01".into()));
    }
    match (config.keys.get(name), settings.api_key_env.as_ref().filter(|_| needs_key), api) {
        (Some(key), _, Api::Anthropic) => wanted.push(("x-api-key", key.value.clone())),
        (Some(key), _, Api::Gemini) => wanted.push(("x-goog-api-key", key.value.clone())),
        (Some(key), _, _) => wanted.push(("authorization", format!("Bearer {}", key.value))),
        (None, Some(variable), _) => {
            let missing = Error::config(format!("provider `{name}` has no key"));
            return Err(missing.help(format!("run `rhagent login {name}`, or export {variable}")));
        }
        (None, None, _) => {}
    }
    for (header, template) in &settings.headers {
        wanted.push((header, config.keys.expand(template)?));
    }
    let mut headers = HeaderMap::new();
    for (header, value) in wanted {
        let pair = HeaderName::try_from(header).ok().zip(HeaderValue::try_from(value).ok());
        let (header, mut value) = pair.ok_or_else(|| {
            Error::config(format!("the `{header}` header of provider `{name}` holds a character that HTTP forbids"))
        })?;
        value.set_sensitive(true);
        headers.insert(header, value);
    }
    Ok(headers)
}
