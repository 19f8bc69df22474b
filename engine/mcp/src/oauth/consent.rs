//! A login that a person agrees to in a browser: the authorization code flow with PKCE.

use std::sync::Arc;

use indexmap::IndexSet;
use reqwest::Url;
use rhagent_config::logins::Login;
use rhagent_core::text::shorten;
use rhagent_core::{Error, Result};
use rmcp::transport::auth::{InMemoryStateStore, OAuthClientConfig, StateStore};
use serde_json::json;

use super::account::Account;
use super::{chatgpt, discovery, grants};

/// A login that waits for the user's agreement.
pub struct Consent {
    /// The page on which they give it.
    pub page: Url,
    account: Arc<Account>,
    verifier: String,
    /// Who must answer, and whether the answer must say so.
    issuer: (Option<String>, bool),
    login: Login,
}

impl Consent {
    /// The port that the browser must come back to, if the client was registered with one.
    pub fn port_for(account: &Account) -> Option<u16> {
        account.settings.callback_port
    }

    /// `origin` is where we listen for the browser.
    pub async fn begin(account: Arc<Account>, origin: &str, more_scopes: &[String]) -> Result<Self> {
        if let Some(issuer) = account.issuer.clone() {
            let (page, verifier, login) = chatgpt::begin(&account, &issuer, &format!("{origin}{}", chatgpt::CALLBACK))?;
            return Ok(Self { page, account, verifier, issuer: (Some(issuer), false), login });
        }
        let redirect = &format!("{origin}/callback");
        let (mut manager, metadata) = discovery::discover(&account.web, &account.url).await?;
        let mut scopes: IndexSet<String> = grants::configured_scopes(&account.settings).into_iter().collect();
        if scopes.is_empty() {
            scopes.extend(manager.select_initial_scopes(&[]).await);
        }
        let old = account.stored()?.unwrap_or_default();
        if !old.wanted_scopes.is_empty() || !more_scopes.is_empty() {
            scopes.extend([&old.scopes[..], &old.wanted_scopes, more_scopes].concat());
        }
        let asked: Vec<&str> = scopes.iter().map(String::as_str).collect();

        let settings = &account.settings;
        let takes_url = metadata.additional_fields.get("client_id_metadata_document_supported") == Some(&json!(true));
        let client = match settings.client_id.as_ref().or(settings.client_metadata_url.as_ref().filter(|_| takes_url)) {
            Some(id) => {
                let client = OAuthClientConfig::new(id, redirect);
                settings.client_secret.iter().fold(client, OAuthClientConfig::with_client_secret)
            }
            None => manager.register_client("rhagent", redirect, &asked).await.map_err(|error| {
                let remedy = "if its makers give you a client, set `oauth.client_id`; for a token, use `headers`";
                discovery::explain(error).help(remedy)
            })?,
        };
        let states = InMemoryStateStore::new();
        manager.set_state_store(states.clone());
        manager.configure_client(client.clone()).map_err(discovery::explain)?;
        let page = Url::parse(&manager.get_authorization_url(&asked).await.map_err(discovery::explain)?).ok();
        // The server chooses this address, and a program of the user's is about to open it.
        let page = page.filter(discovery::is_secure).ok_or_else(|| Error::failed("its login page is not on https"))?;
        let state = states.load(&parameter(&page, "state").unwrap_or_default()).await.ok().flatten();
        let state = state.ok_or_else(|| Error::failed("the address of its login page has a `state` of its own"))?;
        let login = Login {
            posts_secret: discovery::posts_secret(&metadata),
            token_url: metadata.token_endpoint,
            resource: parameter(&page, "resource").unwrap_or_default(),
            client_id: client.client_id,
            client_secret: client.client_secret,
            scopes: scopes.into_iter().collect(),
            ..Login::default()
        };
        Ok(Self {
            page,
            account,
            verifier: state.pkce_verifier,
            issuer: (state.expected_issuer, state.require_issuer),
            login,
        })
    }

    /// Whether the browser was sent to this address by this login, and not by an earlier one or by some other page.
    pub fn is_answered_by(&self, redirect: &Url) -> bool {
        parameter(redirect, "state").is_some_and(|state| Some(state) == parameter(&self.page, "state"))
    }

    pub async fn finish(mut self, redirect: &Url) -> Result<()> {
        let given = |name| parameter(redirect, name);
        let Some(code) = given("code") else {
            let why = given("error_description").or(given("error")).unwrap_or("no reason was given".into());
            return Err(Error::failed(format!("the login was refused: {}", shorten(&why, 300))));
        };
        // Otherwise one service could have the user's code for another sent to itself (RFC 9207).
        let (expected, is_required) = &self.issuer;
        if given("iss").map_or(*is_required, |issuer| expected.as_ref().is_some_and(|it| *it != issuer)) {
            return Err(Error::failed("the answer is not from the service that was asked"));
        }
        let (account, asked) = (&self.account, |name| parameter(&self.page, name).unwrap_or_default());
        if account.issuer.is_some() {
            chatgpt::take_client(account, &mut self.login, given("client_id"))?;
        }
        let (mut login, answer) =
            grants::redeem(&account.web, self.login, &code, &self.verifier, &asked("redirect_uri")).await?;
        if let Some(issuer) = &account.issuer {
            login = chatgpt::verified(account, issuer, login, &answer, &asked("nonce")).await?;
        }
        let _lock = self.account.lock().await?;
        self.account.store(login)
    }
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
