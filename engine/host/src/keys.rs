//! Gets the providers' keys that change: those that `api_key_command` prints, and the tokens of a sign-in.
//!
//! A command's output is never shown, since it may hold a key in any form.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rhagent_config::{Config, KeyValue};
use rhagent_core::text::shorten;
use rhagent_core::{Error, Result};
use rhagent_http::Http;
use rhagent_mcp::oauth::{Account, jwt};
use rhagent_providers::RenewedKeys;
use rhagent_sandbox::process::{Children, Launch, Program};
use tokio::sync::Mutex;

/// Long enough for someone to unlock a password manager.
const COMMAND_LIMIT: Duration = Duration::from_secs(120);
/// A token that says when it expires is renewed this long before.
const MARGIN_SECONDS: i64 = 30;

pub struct KeySources {
    pub config: Arc<Config>,
    pub http: Arc<Http>,
    pub children: Children,
    /// Each provider's key, and when it is due. The lock is held while a command runs, so many runs start only one.
    pub printed: Mutex<HashMap<String, (String, i64)>>,
}

#[async_trait]
impl RenewedKeys for KeySources {
    async fn key(&self, name: &str, refused: Option<&str>) -> Result<String> {
        if self.config.keys.get(name).is_some_and(|key| key.value == KeyValue::SignIn) {
            return self.token(name, refused).await;
        }
        let (mut printed, now) = (self.printed.lock().await, || jiff::Timestamp::now().as_second());
        if let Some((key, _)) = printed.get(name).filter(|(key, due)| now() < *due && Some(&**key) != refused) {
            return Ok(key.clone());
        }
        let provider = &self.config.settings.providers[name];
        let key = self.run(&provider.api_key_command).await?;
        let expiry = jwt::claims(&key)["exp"].as_i64().map(|end| end.saturating_sub(MARGIN_SECONDS));
        let due = provider.api_key_seconds.map(|seconds| now() + i64::from(seconds)).or(expiry);
        printed.insert(name.into(), (key.clone(), due.unwrap_or(i64::MAX)));
        Ok(key)
    }
}

impl KeySources {
    async fn token(&self, name: &str, refused: Option<&str>) -> Result<String> {
        let account = Account::of_provider(name, &self.config, &self.http)?;
        let token =
            if refused.is_some() { account.renew(refused.map(String::from)).await } else { account.token().await };
        token?.filter(|token| !token.is_empty()).ok_or_else(|| {
            Error::config("the sign-in with ChatGPT has ended").help(format!("run `rhagent login {name} --chatgpt`"))
        })
    }

    async fn run(&self, command: &str) -> Result<String> {
        // Not in the project, whose files an agent may have written.
        let folder = std::env::home_dir().filter(|user| user.is_dir()).unwrap_or_else(|| "/".into());
        let mut launch = Launch { merge_output: false, ..Launch::new(&["sh", "-c", command], &folder) };
        launch.env.extend(self.config.keys.exported());
        let finished = Program::new(launch, COMMAND_LIMIT, 1 << 16).run(&self.children).await?;
        // `pass` prints notes below the password.
        let key = finished.stdout.text.trim().lines().next().unwrap_or_default().trim();
        self.config.keys.remember(key);
        let fault = match finished.code {
            Ok(0) if !key.is_empty() && key.chars().all(|c| c.is_ascii_graphic()) => return Ok(key.into()),
            Ok(0) => "printed no key, which is one word on the first line".into(),
            Ok(code) => format!("failed with the code {code}"),
            Err(why) => why,
        };
        let said = shorten(self.config.keys.mask(&finished.stderr.text).trim(), 300);
        Err(Error::config(format!("its `api_key_command` {fault}{}{said}", if said.is_empty() { "" } else { ": " })))
    }
}
