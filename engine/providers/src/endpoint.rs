//! Where a provider is, which protocol it speaks there, and the headers that it is sent.

use async_trait::async_trait;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rhagent_config::providers::Provider;
use rhagent_config::{Api, Config, Key, KeyValue};
use rhagent_core::{Error, Result};

/// Gives the keys that change: those that a command prints, and the tokens of a sign-in.
#[async_trait]
pub trait RenewedKeys: Send + Sync {
    /// The provider's key. It is renewed if it has expired, or is the one that was `refused`.
    async fn key(&self, provider: &str, refused: Option<&str>) -> Result<String>;
}

pub struct Endpoint {
    pub api: Api,
    pub base: Url,
    /// The variable that gave the address, if one did.
    pub variable: Option<String>,
    pub key: Option<Key>,
    key_headers: Vec<String>,
    /// The other headers, which may replace the key's.
    headers: Vec<(String, String)>,
}

impl Endpoint {
    pub fn of(config: &Config, name: &str) -> Result<Self> {
        let (settings, keys) = (&config.settings.providers[name], &config.keys);
        let from_variable = settings.base_url_env.clone().and_then(|it| Some((keys.variable(&it)?, it)));
        let is_own = (from_variable.is_some() || settings.yields) && has_own_address(settings, name);
        let expand = |template: &str| keys.expand(template).map_err(|error| without_variable(&error, name));
        let (variable, mut base) = match from_variable.filter(|_| !is_own) {
            Some((value, variable)) => {
                let invalid = Error::config(format!("{variable} is not an http or https address"));
                let base = parse(&value).ok_or(invalid.help("correct it, or unset it"))?;
                (Some(variable), with_suffix(base, &expand(&settings.base_url_suffix)?))
            }
            None => {
                let address = expand(settings.base_url.as_deref().unwrap_or_default())?;
                (None, parse(&address).ok_or_else(|| no_address(settings, name))?)
            }
        };
        if let Some(host) = base.host_str().and_then(|host| settings.host_aliases.get(host)) {
            base.set_host(Some(host)).map_err(|_| no_address(settings, name))?;
        }
        let api = settings.api.or(settings.hosted_api.filter(|_| !is_own)).unwrap_or_default();
        let key = keys.get(name).cloned();
        if let Some(variable) = settings.api_key_env.as_ref().filter(|_| key.is_none() && !(is_own && settings.yields))
        {
            let missing = Error::config(format!("provider `{name}` has no key"));
            return Err(missing.help(format!("run `rhagent login {name}`, or export {variable}")));
        }
        let key_headers = match (key.as_ref().and_then(|key| key.header.clone()), api) {
            (Some(header), _) => vec![header],
            _ if !settings.api_key_headers.is_empty() => settings.api_key_headers.clone(),
            (_, Api::Anthropic) => vec!["x-api-key".into()],
            (_, Api::Gemini) => vec!["x-goog-api-key".into()],
            _ => vec!["authorization".into()],
        };
        let endpoint = Self { api, base, variable, key, key_headers, headers: other_headers(config, settings, api)? };
        let fixed = if let Some(Key { value: KeyValue::Fixed(key), .. }) = &endpoint.key { Some(&**key) } else { None };
        endpoint.headers_with(fixed)?;
        Ok(endpoint)
    }

    pub fn headers_with(&self, key: Option<&str>) -> Result<HeaderMap> {
        let with_key = |header: &String| {
            let scheme = if header.eq_ignore_ascii_case("authorization") { "Bearer " } else { "" };
            Some((header.clone(), format!("{scheme}{}", key?)))
        };
        let mut headers = HeaderMap::new();
        for (header, value) in self.key_headers.iter().filter_map(with_key).chain(self.headers.clone()) {
            let pair = HeaderName::try_from(&header).ok().zip(HeaderValue::try_from(value).ok());
            let forbidden = || Error::config(format!("the `{header}` header holds a character that HTTP forbids"));
            let (header, mut value) = pair.ok_or_else(forbidden)?;
            value.set_sensitive(true);
            headers.insert(header, value);
        }
        Ok(headers)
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

fn without_variable(error: &Error, name: &str) -> Error {
    Error::config(format!("provider `{name}` has no address: {}", error.message()))
        .help("export it, or set it under [env] in config.toml")
}

/// A header whose value comes to nothing is not sent.
fn other_headers(config: &Config, settings: &Provider, api: Api) -> Result<Vec<(String, String)>> {
    let mut headers = vec![("content-type".into(), "application/json".into())];
    if api == Api::Anthropic {
        headers.push(("anthropic-version".into(), "2023-06-01".into()));
    }
    let lines = settings.headers_env.as_ref().and_then(|variable| config.keys.variable(variable)).unwrap_or_default();
    let pairs = lines.lines().filter_map(|line| line.split_once(':'));
    headers.extend(pairs.map(|(header, value)| (header.trim().to_owned(), value.trim().to_owned())));
    for (header, template) in &settings.headers {
        headers.push((header.clone(), config.keys.expand(template)?));
    }
    headers.retain(|(_, value)| !value.is_empty());
    for (header, value) in &headers {
        config.keys.remember_if_secret(header, value.rsplit(' ').next().unwrap_or(value));
    }
    Ok(headers)
}
