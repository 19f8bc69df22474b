//! Gives each request its token, and renews that when it is due or refused.
//!
//! Many servers revoke a login when one refresh token is used twice. So a renewal holds a lock across processes,
//! reads the file again under it, and is finished even if the request that began it is dropped.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use rhagent_config::logins::{Login, Logins};
use rhagent_config::{Config, Grant, OAuthSettings, disk, expand_path};
use rhagent_core::text::sha256;
use rhagent_core::{Error, Result};
use rhagent_http::Http;

use super::discovery::Web;
use super::grants::{self, Refusal};

const LAST_RENEWAL: Duration = Duration::from_secs(10);

/// The user's standing with one server.
pub struct Account {
    pub name: String,
    pub(super) url: Url,
    /// With `${VAR}` expanded.
    pub(super) settings: OAuthSettings,
    pub(super) web: Web,
    /// For a sign-in with ChatGPT, who gives it.
    pub(super) issuer: Option<String>,
    /// What its login is filed under.
    key: String,
    logins: Logins,
    pub(super) config: Arc<Config>,
    renewing: Arc<tokio::sync::Mutex<()>>,
}

impl Account {
    pub fn new(name: &str, url: &Url, written: &OAuthSettings, config: &Arc<Config>, http: &Arc<Http>) -> Result<Self> {
        let (mut settings, keys) = (written.clone(), &config.keys);
        let of_provider = settings.identity_provider.iter_mut();
        let secrets = of_provider.flat_map(|it| it.client_secret.iter_mut().chain([&mut it.id_token]));
        for secret in secrets.chain(&mut settings.client_secret) {
            *secret = keys.expand(secret)?;
            keys.remember(secret);
        }
        settings.client_id = settings.client_id.map(|id| keys.expand(&id)).transpose()?;
        if let Some(file) = &mut settings.private_key_file {
            *file = expand_path(file, &config.paths.root).to_string_lossy().into();
        }
        let (logins, web) = (Logins::new(&config.paths), Web(http.clone()));
        let (name, url, config) = (name.into(), url.clone(), config.clone());
        let key = url.to_string();
        let mut account =
            Self { name, url, settings, web, issuer: None, key, logins, config, renewing: Arc::default() };
        // A service account and a person may use one server.
        if let Some(client) = account.settings.client_id.as_ref().filter(|_| account.is_unattended()) {
            account.key += &format!(" as {client}");
        }
        Ok(account)
    }

    /// The user's sign-in with ChatGPT at a provider.
    pub fn of_provider(name: &str, config: &Arc<Config>, http: &Arc<Http>) -> Result<Arc<Self>> {
        let provider = &config.settings.providers[name];
        let found =
            provider.base_url.as_ref().and_then(|url| Url::parse(url).ok()).zip(provider.sign_in.issuer.clone());
        let (url, issuer) = found.ok_or_else(|| Error::config(format!("`{name}` has no sign-in, and takes a key")))?;
        let account = Self::new(name, &url, &OAuthSettings::default(), config, http)?;
        Ok(Arc::new(Self { issuer: Some(issuer), key: provider.sign_in_key(), ..account }))
    }

    /// Whether it logs in with nobody there.
    pub fn is_unattended(&self) -> bool {
        self.settings.grant == Grant::ClientCredentials || self.settings.identity_provider.is_some()
    }

    /// Read each time, since another process may have logged in, logged out or renewed.
    pub fn stored(&self) -> Result<Option<Login>> {
        let login = self.logins.all()?.remove(&self.key);
        login.iter().flat_map(Login::secrets).for_each(|secret| self.config.keys.remember(secret));
        Ok(login)
    }

    pub(super) fn store(&self, login: Login) -> Result<()> {
        login.secrets().for_each(|secret| self.config.keys.remember(secret));
        self.logins.update(&self.key, |_| Some(login))
    }

    /// Forgets the login, and says whether there was one.
    pub async fn log_out(&self) -> Result<bool> {
        let (_lock, had_one) = (self.lock().await?, self.stored()?.is_some());
        self.logins.update(&self.key, |_| None).map(|()| had_one)
    }

    /// The token to send, if there is one.
    pub async fn token(self: &Arc<Self>) -> Result<Option<String>> {
        let Some(login) = self.stored()? else { return Ok(None) };
        if login.renew_at.is_none_or(|due| jiff::Timestamp::now().as_second() < due) {
            return Ok(Some(login.access_token));
        }
        // The old one may have a little time left, and if not the server says so.
        Ok(self.renew(Some(login.access_token.clone())).await.ok().flatten().or(Some(login.access_token)))
    }

    /// A token in place of `stale`, or `None` if that takes a person.
    pub async fn renew(self: &Arc<Self>, stale: Option<String>) -> Result<Option<String>> {
        if !self.is_unattended() && self.stored()?.is_none() {
            return Ok(None);
        }
        let (account, renewing) = (self.clone(), self.renewing.clone().lock_owned().await);
        let renewal = async move {
            let (_renewing, _lock) = (renewing, account.lock().await?);
            account.renew_under_lock(stale).await
        };
        tokio::spawn(renewal).await.map_err(Error::failed)?
    }

    async fn renew_under_lock(&self, stale: Option<String>) -> Result<Option<String>> {
        let login = match self.stored()? {
            Some(login) if Some(&login.access_token) != stale.as_ref() => login,
            old if self.is_unattended() => {
                let wanted = old.map(|old| old.wanted_scopes).unwrap_or_default();
                let new = grants::unattended(&self.web, &self.url, &self.settings, &wanted).await?;
                Login { wanted_scopes: wanted, client_secret: None, ..new }
            }
            Some(ref old @ Login { refresh_token: Some(ref token), .. }) => {
                // On a full disk this fails while the refresh token is still unspent.
                self.store(old.clone())?;
                match grants::refresh(&self.web, old, token).await {
                    Err(Refusal::Revoked(_)) => {
                        return self.store(Login { refresh_token: None, ..old.clone() }).map(|()| None);
                    }
                    renewed => renewed?,
                }
            }
            _ => return Ok(None),
        };
        self.store(login.clone()).map(|()| Some(login.access_token))
    }

    /// Notes scopes that the server has found missing, and says whether any had not been asked for.
    pub fn want(&self, scopes: &str) -> bool {
        let mut is_new = false;
        let _ = self.logins.update(&self.key, |login| {
            let mut login = login?;
            for scope in scopes.split_whitespace().map(String::from) {
                if !login.scopes.contains(&scope) && !login.wanted_scopes.contains(&scope) {
                    login.wanted_scopes.push(scope);
                    is_new = true;
                }
            }
            Some(login)
        });
        is_new
    }

    /// Waits for a renewal that is under way, whose new refresh token would otherwise be lost with the program.
    pub async fn settle(&self) {
        let _ = tokio::time::timeout(LAST_RENEWAL, self.renewing.lock()).await;
    }

    pub(super) async fn lock(&self) -> Result<File> {
        let folder = self.config.paths.state.join("locks");
        disk::create_private_dir(&folder)?;
        let lock = File::create(folder.join(format!("login-{:.16}", sha256(&self.key))))?;
        disk::wait_for_lock(&lock).await?;
        Ok(lock)
    }
}
