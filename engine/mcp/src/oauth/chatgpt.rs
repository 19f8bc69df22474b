//! What Sign in with ChatGPT adds to a login, as OpenAI documents it for open-source clients.
//!
//! The first sign-in registers a client for this user, which later ones use again.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::Url;
use rhagent_config::Store;
use rhagent_config::logins::Login;
use rhagent_core::json::one_or_many;
use rhagent_core::text::plain;
use rhagent_core::{Error, Result};
use ring::rand::SystemRandom;
use serde_json::Value;

use super::account::Account;
use super::{discovery, grants, jwt};

pub const CALLBACK: &str = "/auth/callback";
const NEW_CLIENT: &str = "dynamic_agent_client";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const OTHER_SCOPES: &str = "openid profile email offline_access resource.invoke";

/// The page on which the user signs in, the PKCE verifier, and the login so far.
pub fn begin(account: &Account, issuer: &str, redirect: &str) -> Result<(Url, String, Login)> {
    let random = || Ok::<_, Error>(BASE64_URL_SAFE_NO_PAD.encode(random_bytes()?));
    let (old, verifier) = (account.stored()?.unwrap_or_default(), random()?);
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, verifier.as_bytes()));
    let is_new = old.client_id.is_empty();
    let fields = [
        ("client_id", if is_new { NEW_CLIENT } else { &old.client_id }),
        ("agent_name_hint", if is_new { "rhagent" } else { "" }),
        ("ext_agent_host_id", &host_id(account)?),
        // The page is printed, so it gets no ID token as a hint.
        ("login_hint", &old.email),
        ("prompt", if old.wanted_scopes.is_empty() { "" } else { "consent" }),
        ("response_type", "code"),
        ("redirect_uri", redirect),
        ("scope", &format!("{OTHER_SCOPES} {PLAN_SCOPE}")),
        ("resource", account.url.as_str()),
        ("state", &random()?),
        ("nonce", &random()?),
        ("code_challenge_method", "S256"),
        ("code_challenge", &challenge),
    ];
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let page = Url::parse_with_params(&format!("{issuer}/api/accounts/authorize"), given).ok();
    let page =
        page.filter(discovery::is_secure).ok_or_else(|| Error::config("its `sign_in.issuer` is not on https"))?;
    let (token_url, resource) = (format!("{issuer}/api/accounts/oauth/token"), account.url.to_string());
    Ok((page, verifier, Login { token_url, resource, ..old }))
}

/// Keeps the client that a first sign-in was issued, so that a second try registers no other.
pub fn take_client(account: &Account, login: &mut Login, issued: Option<String>) -> Result<()> {
    match issued.filter(|id| id != NEW_CLIENT) {
        None if login.client_id.is_empty() => Err(Error::failed("no client was registered")),
        Some(id) if login.client_id.is_empty() => {
            login.client_id = id;
            account.store(login.clone())
        }
        Some(id) if id != login.client_id => Err(Error::failed("the answer is for another client")),
        _ => Ok(()),
    }
}

/// The login with its user, once the token endpoint's `answer` proves who that is and lets their plan be used.
pub async fn verified(account: &Account, issuer: &str, login: Login, answer: &Value, nonce: &str) -> Result<Login> {
    let token = plain(&answer["id_token"]);
    let (claims, key_set) =
        (jwt::claims(&token), account.web.json(&endpoint(account, issuer, "jwks_uri").await?).await?);
    let subject = plain(&claims["sub"]);
    let is_valid = jwt::is_signed_by(&token, &key_set)
        && claims["iss"] == issuer
        && one_or_many(&claims["aud"]).contains(&login.client_id.as_str().into())
        && claims["exp"].as_i64().is_some_and(|end| end > jiff::Timestamp::now().as_second())
        && claims["nonce"] == nonce
        && !subject.is_empty();
    if !is_valid {
        return Err(Error::failed("its ID token is not valid"));
    } else if !login.subject.is_empty() && login.subject != subject {
        let help = "to add an account, first name it with `sign_in.account` in the provider's table";
        return Err(Error::failed(format!("that is not the account of {}", login.email)).help(help));
    }
    let scopes: Vec<String> = plain(&answer["scope"]).split_whitespace().map(String::from).collect();
    let login = Login { subject, email: plain(&claims["email"]), scopes, wanted_scopes: Vec::new(), ..login };
    if !login.scopes.iter().any(|scope| scope == PLAN_SCOPE) {
        account.store(Login { wanted_scopes: vec![PLAN_SCOPE.into()], ..without_tokens(login) })?;
        let declined = Error::failed("the use of your ChatGPT plan was not allowed");
        return Err(declined.help("sign in again to allow it, or give an API key"));
    }
    Ok(login)
}

/// Forgets the tokens and keeps the client. It fails, after that, if the service did not confirm their end.
pub async fn sign_out(account: &Account) -> Result<()> {
    let _lock = account.lock().await?;
    let (Some(issuer), Some(login)) = (&account.issuer, account.stored()?) else { return Ok(()) };
    let revoke = async {
        let Some(token) = &login.refresh_token else { return Ok(()) };
        let client = Login { token_url: endpoint(account, issuer, "revocation_endpoint").await?, ..login.clone() };
        grants::request(&account.web, &client, &[("token", token), ("token_type_hint", "refresh_token")]).await?;
        Ok(())
    };
    let revoked: Result<()> = revoke.await;
    account.store(without_tokens(login))?;
    revoked.map_err(|cause| {
        Error::failed(format!("signed out here, but ChatGPT did not confirm it: {}", cause.message()))
            .help("disconnect rhagent in ChatGPT's settings")
    })
}

fn without_tokens(login: Login) -> Login {
    Login { access_token: String::new(), refresh_token: None, renew_at: None, ..login }
}

async fn endpoint(account: &Account, issuer: &str, name: &str) -> Result<String> {
    Ok(plain(&account.web.json(&format!("{issuer}/.well-known/openid-configuration")).await?[name]))
}

/// A random UUID that stands for this machine, from its first sign-in on.
fn host_id(account: &Account) -> Result<String> {
    let store = Store::new(&account.config.paths, "sign-in");
    if let Some(id) = store.values()?.get("host") {
        return Ok(plain(id));
    }
    let hex = rhagent_core::text::sha256(random_bytes()?);
    let id = format!("urn:uuid:{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30]);
    store.set("host", Some(id.as_str().into())).map(|()| id)
}

fn random_bytes() -> Result<[u8; 32]> {
    Ok(ring::rand::generate(&SystemRandom::new()).map_err(|_| Error::failed("no random bytes can be had"))?.expose())
}
