//! Makes a provider of each `fn provider_NAME(request)` in an extension. Retries, costs and masking stay the engine's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rhagent_config::KeyValue;
use rhagent_core::script::{Extensions, Invocation, Library, Privileges, Registrar, from_json, to_json};
use rhagent_core::text::plain;
use rhagent_core::{Delta, Error, Model, ModelError, Reply, Request, ToolCall, Usage};
use rhagent_providers::{MakeModel, RenewedKeys};
use rhai::{CallFnOptions, Dynamic, EvalAltResult, Map, Scope};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::hosted::HostedLibrary;

const KINDS: [&str; 6] = ["down", "rate_limited", "overflow", "unusable", "rejected", "refused"];

#[derive(Clone)]
struct RhaiModel {
    library: Arc<Library>,
    extension: Arc<str>,
    function: String,
    provider: String,
    id: String,
    keys: Arc<dyn RenewedKeys>,
}

/// What the function returns.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Returned {
    text: Option<String>,
    calls: Option<Vec<ReturnedCall>>,
    usage: Option<Usage>,
    cut_short: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReturnedCall {
    id: Option<String>,
    name: String,
    #[serde(default)]
    args: Value,
}

pub fn providers_of(extensions: &Extensions, keys: Arc<dyn RenewedKeys>) -> HashMap<String, MakeModel> {
    let mut providers = HashMap::<String, MakeModel>::new();
    for extension in extensions.named() {
        for (name, function) in extension.named("provider_").filter(|(_, it)| it.params.len() == 1) {
            for provider in [name.to_owned(), name.replace('_', "-")] {
                let (library, extension, function) =
                    (extensions.library.clone(), extension.id.clone(), function.name.clone());
                let model = RhaiModel {
                    library,
                    extension,
                    function,
                    provider: provider.clone(),
                    id: String::new(),
                    keys: keys.clone(),
                };
                providers.insert(provider, Arc::new(move |id| Arc::new(RhaiModel { id: id.into(), ..model.clone() })));
            }
        }
    }
    providers
}

#[async_trait]
impl Model for RhaiModel {
    async fn respond(
        &self,
        request: Request<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Reply, ModelError> {
        let invocation =
            Arc::new(Invocation::new(self.library.clone(), Privileges::Provider, CancellationToken::new()));
        invocation.set_owner(self.extension.clone());
        *invocation.background.lock() = request.background.cloned();
        let argument = self.argument(&request).await.map_err(|error| ModelError::Unusable(error.to_string()))?;
        let (model, (emit, mut pieces)) = (self.clone(), unbounded_channel());
        let mut answer = std::pin::pin!(invocation.on_thread(move |it| Ok(model.call(it, &argument, emit))));
        let silence = self.library.config.limits.silence_seconds.get();
        let mut outcome = loop {
            tokio::select! {
                biased;
                Some(piece) = pieces.recv() => on_delta(Delta::Text(piece)),
                ended = &mut answer => break ended.unwrap_or_else(|error| Err(ModelError::Rejected(error.to_string()))),
                () = tokio::time::sleep(Duration::from_secs(silence)) => {
                    break Err(ModelError::Transient(format!("{} was silent for {silence} s", self.provider), None));
                }
            }
        };
        std::iter::from_fn(|| pieces.try_recv().ok()).for_each(|piece| on_delta(Delta::Text(piece)));
        if let Err(error) = &mut outcome {
            self.library.config.keys.mask_in_place(error.message_mut());
        }
        outcome
    }
}

impl RhaiModel {
    async fn argument(&self, request: &Request<'_>) -> Result<Value, Error> {
        let config = &self.library.environment().config;
        let key = match config.keys.get(&self.provider).map(|key| &key.value) {
            Some(KeyValue::Fixed(key)) => Some(key.clone()),
            Some(_) => Some(self.keys.key(&self.provider, None).await?),
            None => None,
        };
        let tools = request.tools.iter().filter(|_| request.may_call_tools);
        let tools =
            tools.map(|it| json!({ "name": it.model_name(), "description": it.description, "schema": it.schema() }));
        Ok(json!({
            "model": self.id, "system": request.system, "messages": request.messages, "effort": request.effort,
            "tools": tools.collect::<Value>(),
            "base_url": config.settings.providers.get(&self.provider).and_then(|it| it.base_url.as_ref()),
            "key": key,
        }))
    }

    fn call(
        &self,
        invocation: &Arc<Invocation>,
        argument: &Value,
        emit: UnboundedSender<String>,
    ) -> Result<Reply, ModelError> {
        let unusable =
            |fault| ModelError::Unusable(self.library.blame(&self.extension, &self.function, 1, fault).to_string());
        let script = self.library.script(&self.extension).map_err(unusable)?;
        let (ast, mut engine) = (script.defining(&self.function, 1), invocation.engine());
        engine.register_global_module(Registrar::fill(|add| {
            add.function("emit", move |_: &mut Map, piece: &str| {
                let _ = emit.send(piece.into());
                Ok(())
            });
        }));
        let called = engine.call_fn_with_options::<Dynamic>(
            CallFnOptions::new(),
            &mut Scope::new(),
            ast,
            &self.function,
            [from_json(argument)],
        );
        let returned = called.map_err(|error| self.failure(invocation, &error, ast.source().unwrap_or_default()))?;
        let read = to_json(&returned.flatten()).map_err(|it| it.to_string());
        let read = read.and_then(|it| Returned::deserialize(it).map_err(|it| it.to_string()));
        let wrong =
            |why| Error::config(format!("bad reply: {why}")).help("return #{ text, calls: [#{ name, args }], usage }");
        let Returned { text, calls, usage, cut_short } = read.map_err(|why| unusable(wrong(why)))?;
        let cut_short = cut_short == Some(true);
        let call = |ReturnedCall { id, name, args }| {
            let mut call = ToolCall::from_text(id.unwrap_or_default(), name, &plain(&args));
            call.malformed = call.malformed.or(cut_short.then(|| "the reply reached its limit on output".into()));
            call
        };
        let calls = calls.into_iter().flatten().map(call).collect();
        Ok(Reply { calls, usage: usage.unwrap_or_default(), cut_short, ..Reply::answer(text.unwrap_or_default()) })
    }

    fn failure(&self, invocation: &Invocation, error: &EvalAltResult, source: &str) -> ModelError {
        let explained = self.library.explain(error, source);
        let thrown = match error.unwrap_inner() {
            EvalAltResult::ErrorRuntime(thrown, _) => to_json(thrown).unwrap_or_default(),
            _ => Value::Null,
        };
        let message = format!("{}: {}", self.provider, plain(&thrown["message"]));
        let wait = thrown["retry_after_seconds"].as_f64().and_then(|it| Duration::try_from_secs_f64(it).ok());
        // A request or a program that gave no answer may give one next time. A mistake in the script stays.
        let got_no_answer = invocation.thrown.lock().as_ref().is_some_and(|it| thrown == it.to_string());
        match thrown["kind"].as_str() {
            Some("down") => ModelError::Transient(message, wait),
            Some("rate_limited") => ModelError::RateLimited(message, wait),
            Some("overflow") => ModelError::Overflow(message),
            Some("unusable") => ModelError::Unusable(message),
            Some("rejected") => ModelError::Rejected(message),
            Some("refused") => ModelError::Refused(message),
            Some(other) => ModelError::Rejected(format!("{message} ({})", Error::unknown("kind", other, KINDS))),
            None if got_no_answer => ModelError::Transient(explained.message().into(), None),
            None => ModelError::Rejected(explained.to_string()),
        }
    }
}
