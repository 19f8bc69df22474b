//! One try at a reply from one provider's model, with whatever changes the provider turns out to need.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use reqwest::header::HeaderMap;
use rhagent_config::providers::{self, Api, Quirk};
use rhagent_config::{Config, KeyValue};
use rhagent_core::text::shorten;
use rhagent_core::{Arguments, Contract, Error, ErrorKind, ModelError, Reply, Request, Result};
use rhagent_http::Http;
use serde_json::{Value, json};

use crate::anthropic::Anthropic;
use crate::body::{Body, Form};
use crate::chat::Chat;
use crate::effort::{self, Effort};
use crate::endpoint::{Endpoint, RenewedKeys};
use crate::facts::Facts;
use crate::failure::{Failure, PHRASES, Refusal};
use crate::gemini::Gemini;
use crate::images::Images;
use crate::incoming::{Finish, Incoming};
use crate::local::{Local, Question};
use crate::output_limit::OutputLimit;
use crate::progress::{Progress, Report, report_spent};
use crate::protocol::{Options, Protocol};
use crate::responses::Responses;
use crate::sendable::{Ids, Rules};
use crate::tool_schema::Declarations;
use crate::transport::Transport;
use crate::verdict;
use crate::workaround::{self, Changes, Sent, Workaround};

/// How many requests Gemini may take for one reply.
const MAX_CONTINUATIONS: u32 = 16;

pub struct Provider {
    name: String,
    id: String,
    config: Arc<Config>,
    endpoint: Endpoint,
    renewed: Arc<dyn RenewedKeys>,
    /// Fields that it must not be sent.
    omitted: Vec<String>,
    protocol: &'static dyn Protocol,
    quirks: Vec<Quirk>,
    overrides: Arc<Arguments>,
    facts: Facts,
    local: Option<Local>,
    transport: Transport,
    declarations: Declarations,
    images: Images,
}

impl Provider {
    pub fn new(
        config: &Arc<Config>,
        http: &Arc<Http>,
        renewed: &Arc<dyn RenewedKeys>,
        name: &str,
        id: &str,
        facts: Facts,
    ) -> Result<Self> {
        let (settings, endpoint) = (&config.settings.providers[name], Endpoint::of(config, name)?);
        let protocol: &dyn Protocol = match endpoint.api {
            Api::OpenaiChat => &Chat,
            Api::OpenaiResponses => &Responses,
            Api::Anthropic => &Anthropic,
            Api::Gemini => &Gemini,
        };
        let (mut quirks, mut omitted) = (settings.quirks.clone(), settings.omit.clone());
        quirks.extend(endpoint.base.host_str().and_then(|host| PHRASES.hosts.get(host)).into_iter().flatten());
        if endpoint.key.as_ref().is_some_and(|key| key.value == KeyValue::SignIn) {
            quirks.push(Quirk::ToolNamespace);
            omitted.extend_from_slice(&settings.sign_in.omit);
        }
        let id = if id.contains(&settings.model_prefix) { id.into() } else { format!("{}{id}", settings.model_prefix) };
        let route = settings.route.as_ref().map_or_else(|| protocol.route(&id), |route| route.replace("{model}", &id));
        let silence = Duration::from_secs(config.settings.limits.silence_seconds.get());
        Ok(Self {
            name: name.into(),
            id,
            config: config.clone(),
            transport: Transport::new(http.clone(), endpoint.url(&route), silence),
            endpoint,
            renewed: renewed.clone(),
            omitted,
            protocol,
            quirks,
            overrides: Arc::new(settings.body.clone()),
            local: settings.server.filter(|_| facts.configured.context_window.is_none()).map(Local::new),
            facts,
            declarations: Declarations::default(),
            images: Images::default(),
        })
    }

    /// How it is reached, in terms that hold no secret.
    pub fn describe(&self) -> Value {
        let Endpoint { api, base, key, variable, .. } = &self.endpoint;
        let (address, key_from) = (base.origin().ascii_serialization(), key.as_ref().map(|key| &key.source));
        json!({ "address": address, "address_from": variable, "api": api, "key_from": key_from, "quirks": self.quirks })
    }

    /// A failure names the provider and holds no key. It is never a bare `Refusal`.
    pub async fn ask(&self, request: Request<'_>, report: Report<'_>) -> Result<Reply, Failure> {
        let mut error = match self.ask_with_key(request, report).await {
            Ok(reply) => return Ok(reply),
            Err(Failure::BadReply { reason, advice }) => {
                return Err(Failure::BadReply { reason: self.in_words(&reason), advice });
            }
            Err(Failure::Refusal(refusal)) => return Err(self.refused(refusal, &request).await.into()),
            Err(Failure::Error(error)) => error,
        };
        *error.message_mut() = self.in_words(error.message_mut());
        self.doubt_the_server().await;
        Err(error.into())
    }

    /// A key that is refused is renewed once, if it is of a kind that can be.
    async fn ask_with_key(&self, request: Request<'_>, report: Report<'_>) -> Result<Reply, Failure> {
        let key = self.key(None).await?;
        let outcome = self.ask_with_workarounds(key.as_deref(), request, report).await;
        if matches!(&outcome, Err(Failure::Refusal(refusal)) if refusal.is_of_the_key()) {
            let renewed = self.key(key.as_deref()).await?;
            if renewed != key {
                return Box::pin(self.ask_with_workarounds(renewed.as_deref(), request, report)).await;
            }
        }
        outcome
    }

    async fn key(&self, refused: Option<&str>) -> Result<Option<String>, ModelError> {
        match self.endpoint.key.as_ref().map(|key| &key.value) {
            None => Ok(None),
            Some(KeyValue::Fixed(key)) => Ok(Some(key.clone())),
            Some(_) => self.renewed.key(&self.name, refused).await.map(Some).map_err(without_key),
        }
    }

    async fn ask_with_workarounds(
        &self,
        key: Option<&str>,
        request: Request<'_>,
        report: Report<'_>,
    ) -> Result<Reply, Failure> {
        let headers = &self.endpoint.headers_with(key).map_err(without_key)?;
        if let Some(local) = &self.local {
            let Self { transport: Transport { http, silence, .. }, endpoint, id, .. } = self;
            local.ask(Question { http, endpoint, headers, id, load_time: *silence }, &self.facts).await;
        }
        let model = format!("{}:{}", self.name, self.id);
        let (mut changes, mut added) = (Changes::recorded(request.messages, &model), Vec::new());
        loop {
            let mut tools = Cow::Borrowed(request.tools);
            if changes.leaves_out_tools() {
                tools.to_mut().retain(|tool| !changes.has(&Workaround::Tool(tool.model_name())));
            }
            let form = self.form(&tools, &changes);
            let declared = form.tools.clone();
            let mut body = Body::of(&request, form, &self.images).await;
            let limit = self.output_limit(&mut body, &changes);
            let options = self.options(&Request { tools: &tools, ..request }, limit, &changes);
            let outcome = self.exchange(headers, &request, &mut body, &options, limit, report).await;
            body.keep(request.memory);
            let refusal = match outcome {
                Ok(mut reply) => {
                    reply.calls.iter_mut().for_each(|call| declared.use_real_names(call));
                    workaround::record(&mut reply, &model, &added);
                    return Ok(reply);
                }
                Err(Failure::Refusal(refusal)) if refusal.is_of_a_call() => {
                    return Err(verdict::bad_call(&refusal.message, &request));
                }
                Err(Failure::Refusal(refusal)) => refusal,
                Err(failure) => return Err(failure),
            };
            let has_own_limit = limit.is_our_choice();
            let sent = Sent { messages: request.messages, tools: &tools, options: &options, has_own_limit };
            let Some(next) = changes.next(&refusal, &sent) else { return Err(Failure::Refusal(refusal)) };
            let reason = format!("{}; asking again {next}", self.in_words(&refusal.message));
            report(Progress::Retry { attempt: 0, wait: Duration::ZERO, reason });
            changes.add(next.clone(), request.messages);
            added.push(next);
        }
    }

    async fn exchange(
        &self,
        headers: &HeaderMap,
        request: &Request<'_>,
        body: &mut Body,
        options: &Value,
        limit: OutputLimit,
        report: Report<'_>,
    ) -> Result<Reply, Failure> {
        self.check_size(body)?;
        let stamp = body.stamp();
        let (mut decoder, mut incoming) = (self.protocol.decoder(), Incoming::new(report));
        let mut outcome =
            self.transport.exchange(headers, body.with_options(options), &mut *decoder, &mut incoming).await;
        for _ in 0..MAX_CONTINUATIONS {
            let (Ok(()), Some(Finish::Continued(token))) = (&outcome, &incoming.finish) else { break };
            let mut options = options.clone();
            options["continuationToken"] = token.as_str().into();
            incoming.finish = None;
            report_spent(report, std::mem::take(&mut incoming.reply.usage));
            outcome = self.transport.exchange(headers, body.with_options(&options), &mut *decoder, &mut incoming).await;
        }
        decoder.finish(&mut incoming);
        let finish = incoming.finish.take();
        let mut reply = Reply { provider: stamp, ..incoming.into_reply() };
        let room = limit.room(self.facts.window(), reply.usage.input_tokens);
        let finish = finish.unwrap_or_else(|| Finish::Unknown("no reason was given".into()));
        let judged = outcome.and_then(|()| verdict::of_finish(&mut reply, finish, &room, request));
        if judged.is_err() {
            report_spent(report, reply.usage);
        }
        judged.map(|()| reply)
    }

    fn form(&self, tools: &[Arc<Contract>], changes: &Changes) -> Form {
        let api = self.endpoint.api;
        let is_strict = self.quirks.contains(&Quirk::StrictTurns) || changes.has(&Workaround::StrictTurns);
        let is_claude = api == Api::Anthropic || self.id.contains("claude");
        let rules = Rules {
            provider: self.name.clone(),
            ids: match () {
                () if is_strict => Ids::Strict,
                () if is_claude => Ids::Plain,
                () => Ids::PlainOrOwn,
            },
            alternates: is_strict,
            has_images_in_results: self.protocol.has_images_in_results(),
            takes_documents: self.protocol.takes_documents(),
            images_from: if self.facts.sees_images() { changes.images_from } else { usize::MAX },
            reasoning_from: changes.reasoning_from,
        };
        Form {
            protocol: self.protocol,
            id: self.id.clone(),
            tools: self.declarations.of(tools, self.protocol, &self.quirks),
            quirks: changes.quirks(&self.quirks),
            rules,
            binds_reasoning: is_claude,
            overrides: self.overrides.clone(),
        }
    }

    fn output_limit(&self, body: &mut Body, changes: &Changes) -> OutputLimit {
        if let Some(most) = self.facts.configured.max_output_tokens {
            return OutputLimit::Configured(most);
        }
        let in_body = ["max_tokens", "max_completion_tokens"].iter().find_map(|key| self.overrides.get(*key));
        // Anthropic's budget for thinking must stay under it.
        if let Some(most) = in_body.and_then(Value::as_u64).filter(|_| self.endpoint.api == Api::Anthropic) {
            return OutputLimit::Configured(most);
        }
        let is_needed = self.endpoint.api == Api::Anthropic || self.quirks.contains(&Quirk::OutputLimit);
        let is_sent = is_needed && in_body.is_none() && !changes.has(&Workaround::OutputLimit);
        let bounds = [self.facts.known.max_output_tokens, self.settings().usual_output_tokens];
        let most = bounds.into_iter().flatten().min().filter(|_| is_sent);
        // Three bytes a token errs on the high side.
        most.map_or(OutputLimit::None, |most| OutputLimit::within(most, self.facts.window(), body.tokens(3)))
    }

    fn options(&self, request: &Request, limit: OutputLimit, changes: &Changes) -> Value {
        let effort = effort::fit(request.effort, &self.facts.known);
        let switch = Some(&self.settings().no_reasoning).filter(|switch| effort == Effort::Off && !switch.is_empty());
        let mut options = self.protocol.options(&Options {
            id: &self.id,
            quirks: &changes.quirks(&self.quirks),
            reasoning: self.facts.known.reasoning,
            effort: if switch.is_some() { Effort::Unset } else { effort },
            max_output_tokens: limit.tokens(),
            cache_key: Some(request.cache_key).filter(|key| !key.is_empty() && self.quirks.contains(&Quirk::CacheKey)),
            forbids_calls: !request.may_call_tools && !request.tools.is_empty(),
        });
        switch.into_iter().chain([&*self.overrides]).for_each(|fields| merge(&mut options, fields));
        changes.remove_fields(&mut options);
        options.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| !self.omitted.contains(key)));
        options
    }

    /// Stops a request that a local server would cut without a word.
    fn check_size(&self, body: &mut Body) -> Result<(), ModelError> {
        let remedy = self.local.as_ref().and_then(Local::remedy_for_silent_cut);
        let (Some(remedy), Some(served)) = (remedy, self.facts.served()) else { return Ok(()) };
        match body.tokens(4) {
            tokens if tokens > served.window => Err(ModelError::Overflow(format!(
                "the request has about {tokens} tokens, and the server's window is {}; {remedy}",
                served.window
            ))),
            _ => Ok(()),
        }
    }

    async fn refused(&self, mut refusal: Refusal, request: &Request<'_>) -> ModelError {
        let name = &self.name;
        refusal.message = self.in_words(&refusal.message);
        let advice = PHRASES.advice.iter().filter(|(_, words)| refusal.mentions(words));
        let advice: String = advice.map(|(advice, _)| format!(" ({advice})")).collect();
        refusal.message += &advice.replace("{tools}", &tools_by_server(request.tools));
        if let (401, Some(key)) = (refusal.status, &self.endpoint.key) {
            let remedy = if key.value == KeyValue::Command { "correct that command" } else { "run `rhagent login {}`" };
            refusal.message += &format!(" (the key is from {}; {})", key.source, remedy.replace("{}", name));
        }
        if let (404 | 405, Some(variable)) = (refusal.status, &self.endpoint.variable) {
            refusal.message += &format!(
                " (the address is from {variable}; for a server that speaks only Chat Completions, set \
                 api = \"openai-chat\" under [providers.{name}])"
            );
        }
        self.doubt_the_server().await;
        refusal.into_error(&self.settings().overflow_phrases)
    }

    async fn doubt_the_server(&self) {
        if let Some(local) = &self.local {
            local.ask_again().await;
        }
    }

    /// A message on one line, of a length to read. Some providers quote the key that they refuse.
    fn in_words(&self, message: &str) -> String {
        let masked = self.config.keys.mask(message);
        format!("{}: {}", self.name, shorten(&masked.split_whitespace().collect::<Vec<_>>().join(" "), 500))
    }

    fn settings(&self) -> &providers::Provider {
        &self.config.settings.providers[&self.name]
    }
}

/// Only a fault of the set-up is final. A token's service may be down for a moment.
fn without_key(error: Error) -> ModelError {
    match error.kind() {
        ErrorKind::Config => ModelError::Unusable(error.to_string()),
        _ => ModelError::Transient(error.to_string(), None),
    }
}

/// Such as "140 tools, 90 of `github__*`, 38 of `jira__*`".
fn tools_by_server(tools: &[Arc<Contract>]) -> String {
    let mut counts = IndexMap::<&str, usize>::new();
    for (server, _) in tools.iter().filter_map(|tool| tool.name.split_once("__")) {
        *counts.entry(server).or_default() += 1;
    }
    counts.sort_by(|_, one, _, other| other.cmp(one));
    let largest: String = counts.iter().take(5).map(|(server, count)| format!(", {count} of `{server}__*`")).collect();
    format!("{} tools{largest}", tools.len())
}

fn merge(body: &mut Value, over: &Arguments) {
    for (key, value) in over {
        match (&mut body[key], value) {
            (below @ Value::Object(_), Value::Object(above)) => merge(below, above),
            (slot, _) => *slot = value.clone(),
        }
    }
}
