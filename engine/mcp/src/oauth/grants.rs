//! The ways to get a token with nobody there: a refresh token, a client's own credentials, or a company's ID token.

use base64::prelude::{BASE64_STANDARD, Engine};
use rhagent_config::logins::Login;
use rhagent_config::{IdentityProvider, OAuthSettings};
use rhagent_core::json::one_or_many;
use rhagent_core::text::shorten;
use rhagent_core::{Error, Result};
use serde_json::Value;
use url::form_urlencoded;

use super::assertion;
use super::discovery::{self, Web};

/// A token is renewed this long before it expires, or half way if that is later.
const MARGIN_SECONDS: i64 = 30;

pub enum Refusal {
    /// The grant is gone for good, so only a new login helps.
    Revoked(Error),
    /// It may work next time, so the login is kept.
    Passing(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Passing(error)
    }
}

impl From<Refusal> for Error {
    fn from((Refusal::Revoked(error) | Refusal::Passing(error)): Refusal) -> Self {
        error
    }
}

pub fn configured_scopes(settings: &OAuthSettings) -> Vec<String> {
    let written = settings.scopes.iter().flat_map(one_or_many).filter_map(Value::as_str);
    written.flat_map(str::split_whitespace).map(String::from).collect()
}

/// `login`, with the tokens of an endpoint's answer. A refresh token that is not replaced stays good.
fn with_tokens(login: Login, answer: &Value) -> Result<Login> {
    let text = |name: &str| answer[name].as_str().filter(|it| !it.is_empty()).map(String::from);
    let lifetime = answer["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok()).map(|it| it as i64);
    let now = jiff::Timestamp::now().as_second();
    Ok(Login {
        access_token: text("access_token").ok_or_else(|| Error::failed("the token endpoint gave no access token"))?,
        refresh_token: text("refresh_token").or(login.refresh_token),
        renew_at: lifetime.filter(|it| *it > 0).map(|it| now.saturating_add(it - MARGIN_SECONDS.min(it / 2))),
        ..login
    })
}

pub async fn refresh(web: &Web, login: &Login, token: &str) -> Result<Login, Refusal> {
    let form = [("grant_type", "refresh_token"), ("refresh_token", token), ("resource", &login.resource)];
    Ok(with_tokens(login.clone(), &request(web, login, &form).await?)?)
}

/// Exchanges the code that the browser brought for tokens. Gives the whole answer too.
pub async fn redeem(web: &Web, mut login: Login, code: &str, verifier: &str, redirect: &str) -> Result<(Login, Value)> {
    let resource = login.resource.clone();
    let form = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("code_verifier", verifier),
        ("redirect_uri", redirect),
        ("resource", &resource),
    ];
    let answer = match request(web, &login, &form).await {
        // A service may register a client for one way of sending its secret, and list both.
        Err(Refusal::Revoked(_)) if login.client_secret.is_some() => {
            login.posts_secret = !login.posts_secret;
            request(web, &login, &form).await
        }
        answer => answer,
    }?;
    Ok((with_tokens(login, &answer)?, answer))
}

/// Logs in as the client itself, or as the user whom its identity provider vouches for.
pub async fn unattended(web: &Web, url: &url::Url, settings: &OAuthSettings, wanted: &[String]) -> Result<Login> {
    let client_id = settings.client_id.clone().ok_or_else(|| Error::config("its `oauth` needs a `client_id`"))?;
    let (manager, metadata) = discovery::discover(web, url).await?;
    let mut scopes = configured_scopes(settings);
    if scopes.is_empty() {
        scopes = manager.select_initial_scopes(&[]).await;
        scopes.retain(|scope| scope != "offline_access");
    }
    scopes.extend(wanted.iter().filter(|scope| !scopes.contains(scope)).cloned().collect::<Vec<_>>());
    let login = Login {
        token_url: metadata.token_endpoint.clone(),
        resource: url.to_string(),
        client_id,
        client_secret: settings.client_secret.clone(),
        posts_secret: discovery::posts_secret(&metadata),
        scopes,
        ..Login::default()
    };
    let (audience, scope) = (metadata.issuer.as_ref().unwrap_or(&login.token_url), login.scopes.join(" "));
    let vouched = match &settings.identity_provider {
        Some(provider) => vouch(web, provider, audience, &login.resource, &scope).await?,
        None => String::new(),
    };
    let grant = if vouched.is_empty() { "client_credentials" } else { "urn:ietf:params:oauth:grant-type:jwt-bearer" };
    let mut form =
        vec![("grant_type", grant), ("assertion", &vouched), ("resource", &login.resource), ("scope", &scope)];
    let signed = settings.private_key_file.as_ref().map(|file| assertion::sign(file, &login.client_id, audience));
    let signed = signed.transpose()?;
    if let Some(signed) = &signed {
        form.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"));
        form.push(("client_assertion", signed));
    }
    let answer = request(web, &login, &form).await?;
    with_tokens(login, &answer)
}

/// Exchanges the user's ID token for an assertion that one authorization server accepts (RFC 8693).
async fn vouch(web: &Web, provider: &IdentityProvider, audience: &str, resource: &str, scope: &str) -> Result<String> {
    let IdentityProvider { token_url, client_id, client_secret, id_token } = provider.clone();
    let form = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:id-jag"),
        ("subject_token_type", "urn:ietf:params:oauth:token-type:id_token"),
        ("subject_token", &id_token),
        ("audience", audience),
        ("resource", resource),
        ("scope", scope),
    ];
    let client = Login { token_url, client_id, client_secret, ..Login::default() };
    let answer = request(web, &client, &form).await?;
    Ok(with_tokens(client, &answer)?.access_token)
}

/// Posts the fields that are not empty to the client's token endpoint.
pub async fn request(web: &Web, client: &Login, fields: &[(&str, &str)]) -> Result<Value, Refusal> {
    let mut request = http::Request::post(&client.token_url)
        .header("content-type", "application/x-www-form-urlencoded")
        .header("accept", "application/json");
    let mut fields: Vec<_> = fields.iter().copied().filter(|(_, value)| !value.is_empty()).collect();
    match &client.client_secret {
        Some(secret) if client.posts_secret => {
            fields.extend([("client_id", client.client_id.as_str()), ("client_secret", secret)]);
        }
        Some(secret) => {
            let encoded = [&client.client_id, secret].map(|it| form_urlencoded::byte_serialize(it.as_bytes()));
            let pair = encoded.map(String::from_iter).join(":");
            request = request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(pair)));
        }
        None => fields.push(("client_id", &client.client_id)),
    }
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let response = web.send(request.body(form.into()).map_err(Error::failed)?).await?;
    let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    // GitHub refuses with the status 200.
    if response.status().is_success() && answer["error"].is_null() {
        return Ok(answer);
    }
    let code = answer["error"].get("code").unwrap_or(&answer["error"]);
    let said = [code, &answer["error_description"]].into_iter().filter_map(Value::as_str);
    let cause = said.fold(format!("HTTP {}", response.status().as_u16()), |cause, part| format!("{cause}: {part}"));
    let error = Error::failed(format!("no token was given ({})", shorten(&cause, 300)));
    // Services have many codes for a spent refresh token, such as `bad_refresh_token` and `refresh_token_reused`.
    let signs = ["invalid_grant", "invalid_client", "unauthorized_client", "token_expired", "refresh_token"];
    let is_final = code.as_str().is_some_and(|code| signs.iter().any(|sign| code.contains(sign)));
    Err(if is_final { Refusal::Revoked(error) } else { error.into() })
}
