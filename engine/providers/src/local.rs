//! Asks a local server for the window that it runs a model with, which is set when the model is loaded.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Method, Url};
use rhagent_config::providers::LocalServer;
use rhagent_http::Http;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::endpoint::Endpoint;
use crate::facts::{Facts, Served};

/// A server that loads a model on first use can tell only the second time.
const MAX_QUESTIONS: u8 = 2;
const PATIENCE: Duration = Duration::from_secs(5);

/// The server of one model, and how often it has been asked.
pub struct Local {
    server: LocalServer,
    asked: Mutex<u8>,
}

/// What it takes to put a question.
pub struct Question<'a> {
    pub http: &'a Http,
    pub endpoint: &'a Endpoint,
    pub headers: &'a HeaderMap,
    pub id: &'a str,
    /// How long loading the model may take.
    pub load_time: Duration,
}

impl Local {
    pub fn new(server: LocalServer) -> Self {
        Self { server, asked: Mutex::new(0) }
    }

    /// Fills in `facts`, unless that is done. A server that cannot tell is no error.
    pub async fn ask(&self, question: Question<'_>, facts: &Facts) {
        let mut asked = self.asked.lock().await;
        if *asked >= MAX_QUESTIONS {
            return;
        }
        let served = match self.server {
            LocalServer::Ollama => question.ollama().await,
            LocalServer::LlamaCpp => question.llama_cpp().await,
            LocalServer::LmStudio => question.lm_studio().await,
            LocalServer::Vllm => question.vllm().await,
        };
        *asked += 1;
        if let Some(served) = served.filter(|it| it.window > 0) {
            facts.learn(served);
            *asked = MAX_QUESTIONS;
        }
    }

    /// After a failure, since the server may come back with another window.
    pub async fn ask_again(&self) {
        *self.asked.lock().await = 0;
    }

    /// What to do about too small a window, for a server that drops part of a long prompt without a word.
    pub fn remedy_for_silent_cut(&self) -> Option<&'static str> {
        match self.server {
            LocalServer::Ollama => Some("start it with a larger OLLAMA_CONTEXT_LENGTH"),
            LocalServer::LmStudio => Some("load the model with a larger context length"),
            LocalServer::LlamaCpp | LocalServer::Vllm => None,
        }
    }
}

impl Question<'_> {
    async fn ollama(&self) -> Option<Served> {
        let tagged = if self.id.contains(':') { self.id.to_owned() } else { format!("{}:latest", self.id) };
        let window = |running: Value| entry(&running["models"], "name", &tagged)?["context_length"].as_u64();
        let mut found = window(self.get(self.at_root("api/ps")).await?);
        if found.is_none() {
            // With no prompt, this only loads the model, which the request would do next.
            self.send(Method::POST, self.at_root("api/generate"), json!({ "model": self.id }), self.load_time).await?;
            found = window(self.get(self.at_root("api/ps")).await?);
        }
        Some(Served { window: found?, images: None })
    }

    async fn llama_cpp(&self) -> Option<Served> {
        let mut url = self.at_root("props");
        url.query_pairs_mut().append_pair("model", self.id);
        let props = self.get(url).await?;
        let window = props["default_generation_settings"]["n_ctx"].as_u64()?;
        Some(Served { window, images: props["modalities"]["vision"].as_bool() })
    }

    async fn lm_studio(&self) -> Option<Served> {
        let listed = self.get(self.at_root("api/v1/models")).await?;
        listed["models"].as_array()?.iter().find_map(|model| {
            let instances = &model["loaded_instances"];
            let instance = entry(instances, "id", self.id).or(instances.get(0).filter(|_| model["key"] == self.id))?;
            let window = instance["config"]["context_length"].as_u64()?;
            Some(Served { window, images: model["capabilities"]["vision"].as_bool() })
        })
    }

    async fn vllm(&self) -> Option<Served> {
        let listed = self.get(self.endpoint.url("models")).await?;
        Some(Served { window: entry(&listed["data"], "id", self.id)?["max_model_len"].as_u64()?, images: None })
    }

    /// A server's own API lies beside the `/v1` of the one that it shares with OpenAI.
    fn at_root(&self, route: &str) -> Url {
        let mut url = self.endpoint.base.clone();
        let path = self.endpoint.base.path().trim_end_matches('/');
        url.set_path(&format!("{}/{route}", path.strip_suffix("/v1").unwrap_or(path)));
        url
    }

    async fn get(&self, url: Url) -> Option<Value> {
        self.send(Method::GET, url, Value::Null, PATIENCE).await
    }

    async fn send(&self, method: Method, url: Url, body: Value, patience: Duration) -> Option<Value> {
        let request = self.http.client(&url).ok()?.request(method, url).headers(self.headers.clone());
        let request = if body.is_null() { request } else { request.body(body.to_string()) };
        let response = request.timeout(patience).send().await.ok()?.error_for_status().ok()?;
        serde_json::from_slice(&response.bytes().await.ok()?).ok()
    }
}

fn entry<'a>(list: &'a Value, key: &str, name: &str) -> Option<&'a Value> {
    list.as_array()?.iter().find(|it| it[key].as_str().is_some_and(|it| it.eq_ignore_ascii_case(name)))
}
