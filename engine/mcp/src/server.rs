//! One server through the life of the program: its tools, and its session when it has one.
//!
//! A task of its own owns each session, so however many runs wait for a server or give up on it, it starts once.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::RwLock;
use rhagent_config::Config;
use rhagent_core::text::{escape_controls, shorten};
use rhagent_core::{Arguments, Contract, Effects, Error, Loaded, Output, Place, Result, Tool, ToolContext};
use rhagent_http::Http;
use rhagent_sandbox::process::Children;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::content;
use crate::faults::presentable;
use crate::listing::{self, Offer, Offered};
use crate::oauth::Account;
use crate::process::Process;
use crate::session::{Dialer, Handler, Session};
use crate::target::{self, Address, Target};

const LONGEST_INSTRUCTIONS: usize = 4000;
/// How long after a failure a run tries again, in the background.
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// The least time between two listings, for a server that announces a change whenever it is asked.
const LISTING_PAUSE: Duration = Duration::from_millis(200);

/// A handle on a server. The session ends when the handle, and every tool made from it, is dropped.
pub struct Server(Arc<Shared>);

struct Shared {
    definition: rhagent_config::Server,
    prefix: String,
    cache: Cache,
    config: RwLock<Arc<Config>>,
    http: Arc<Http>,
    children: Children,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// Present while a task runs. Cancelling it ends the task.
    task: Option<CancellationToken>,
    session: Option<Arc<Session>>,
    tools: Option<Arc<[Offered]>>,
    /// What `tools` was made from.
    offer: Arc<Offer>,
    /// Why the last start failed, and when. Cleared by one that succeeds.
    failure: Option<(Error, Instant)>,
    /// How many changes of its tools the server has announced, and how many of those `tools` reflects.
    announced: u64,
    listed: u64,
}

impl Server {
    pub fn new(
        definition: &rhagent_config::Server,
        prefix: String,
        config: &Arc<Config>,
        http: &Arc<Http>,
        children: &Children,
    ) -> Self {
        Self(Arc::new(Shared {
            definition: definition.clone(),
            prefix,
            cache: Cache::new(&definition.settings, &config.paths),
            config: RwLock::new(config.clone()),
            http: http.clone(),
            children: children.clone(),
            state: watch::Sender::default(),
        }))
    }

    pub fn prefix(&self) -> &str {
        &self.0.prefix
    }

    pub fn is_wanted(&self, wanted: &dyn Fn(&str) -> bool) -> bool {
        wanted(&self.0.prefix) || wanted(&self.0.definition.other_prefix())
    }

    /// Whether this is `definition`, unchanged and started. One that is not started is better made afresh.
    pub fn serves(&self, definition: &rhagent_config::Server, prefix: &str, config: &Config) -> bool {
        self.0.definition == *definition
            && self.0.prefix == prefix
            && self.0.cache == Cache::new(&definition.settings, &config.paths)
            && self.0.state.borrow().task.is_some()
    }

    /// Moves to a reloaded config.
    pub fn adopt(&self, config: &Arc<Config>) {
        *self.0.config.write() = config.clone();
        // Resolving teaches the new config which values to mask.
        let _ = self.0.target();
    }

    /// Finds out what its tools are, unless that is known: from the cache, or else by starting it.
    pub fn learn_tools(&self) {
        let is_due = |state: &State| {
            let failed_lately = state.failure.as_ref().is_some_and(|(_, when)| when.elapsed() < RETRY_AFTER);
            state.tools.is_none() && state.task.is_none() && !failed_lately
        };
        if !is_due(&self.0.state.borrow()) {
            return;
        }
        match self.0.target().map(|_| self.0.cache.read()) {
            Ok(Some(cached)) => self.0.state.send_modify(|state| {
                if state.tools.is_none() {
                    (state.tools, state.offer) = (Some(self.0.contracts(&cached)), cached.into());
                }
            }),
            Ok(None) => self.start_if(is_due),
            Err(error) => self.0.fail(error),
        }
    }

    /// Waits for a first start, or for the listing that follows an announced change. Never waits for a retry.
    pub async fn wait_for_tools(&self) {
        let mut states = self.0.state.subscribe();
        let is_known = |state: &State| state.tools.is_some() || state.failure.is_some() || state.task.is_none();
        let Ok(announced) = states.wait_for(is_known).await.map(|state| state.announced) else { return };
        let _ = states.wait_for(|state| state.session.is_none() || state.listed >= announced).await;
    }

    /// The tools known now, or the reason that there are none.
    pub fn tools(self: &Arc<Self>) -> Loaded<Arc<dyn Tool>> {
        let tool = |offered: &Offered| Arc::new(Remote { server: self.clone(), offered: offered.clone() }) as _;
        match &*self.0.state.borrow() {
            State { tools: Some(tools), .. } => Loaded { items: tools.iter().map(tool).collect(), problems: vec![] },
            State { failure: Some((error, _)), .. } => Loaded { items: vec![], problems: vec![error.clone().into()] },
            _ => Loaded::default(),
        }
    }

    /// Its name and its instructions, if it has given any.
    pub fn instructions(&self) -> Option<(String, String)> {
        let text = Some(self.0.state.borrow().offer.instructions.clone()).filter(|text| !text.is_empty())?;
        Some((self.0.definition.name.clone(), text))
    }

    /// Its state in a word, the number of its tools, and why it failed.
    pub fn status(&self) -> (&'static str, Option<usize>, Option<Error>) {
        let state = self.0.state.borrow();
        let count = state
            .tools
            .as_ref()
            .map(|tools| tools.len())
            .or_else(|| Some(self.0.contracts(&self.0.cache.read()?).len()));
        match &*state {
            State { session: Some(session), .. } if session.is_alive() => ("connected", count, None),
            State { session: None, task: Some(_), .. } => ("starting", count, None),
            State { failure: Some((error, _)), .. } => ("failed", count, Some(error.clone())),
            _ => ("idle", count, None),
        }
    }

    /// What it is known to have, without starting it.
    pub fn offer(&self) -> Arc<Offer> {
        let state = self.0.state.borrow();
        if state.tools.is_some() { state.offer.clone() } else { self.0.cache.read().unwrap_or_default().into() }
    }

    pub async fn prompt(&self, name: &str, args: Arguments) -> Result<Output> {
        self.session().await?.ask(self.0.call_limit()?, |peer| content::prompt(peer, name, args)).await
    }

    /// One resource, or with no URI the list of them.
    pub async fn resource(&self, uri: &str) -> Result<Output> {
        let read = async |peer| {
            if uri.is_empty() { content::resources(peer).await } else { content::resource(peer, uri).await }
        };
        self.session().await?.ask(self.0.call_limit()?, read).await
    }

    /// The user's standing with it, if it is one that could be logged in to.
    pub fn account(&self) -> Result<Option<Arc<Account>>> {
        self.0.account(&self.0.target()?)
    }

    /// The live session, which is opened if there is none.
    pub async fn session(&self) -> Result<Arc<Session>> {
        let mut states = self.0.state.subscribe();
        // A lost session is cleared away first, so that two copies of the server never run together.
        let _ = states.wait_for(|state| state.session.as_ref().is_none_or(|session| session.is_alive())).await;
        self.start_if(|state| state.task.is_none());
        let state = states.wait_for(|state| state.session.is_some() || state.task.is_none()).await;
        match &*state.map_err(Error::failed)? {
            State { session: Some(session), .. } => Ok(session.clone()),
            State { failure: Some((error, _)), .. } => Err(error.clone()),
            _ => Err(Error::failed(format!("MCP server `{}` stopped as soon as it started", self.0.definition.name))),
        }
    }

    /// Ends its session, and waits until its processes are gone.
    pub async fn stop(&self) {
        self.ask_to_stop();
        let mut states = self.0.state.subscribe();
        let _ = states.wait_for(|state| state.task.as_ref().is_none_or(|task| !task.is_cancelled())).await;
    }

    fn ask_to_stop(&self) {
        self.0.state.borrow().task.iter().for_each(CancellationToken::cancel);
    }

    fn start_if(&self, condition: impl Fn(&State) -> bool) {
        let mut started = None;
        self.0.state.send_if_modified(|state| {
            started = condition(state).then(|| state.task.insert(CancellationToken::new()).clone());
            started.is_some()
        });
        if let Some(stop) = started {
            tokio::spawn(Task(self.0.clone()).run(stop));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.ask_to_stop();
    }
}

impl Shared {
    fn target(&self) -> Result<Target> {
        Target::resolve(&self.definition, &self.config.read())
    }

    fn fail(&self, cause: Error) {
        let rhagent_config::Server { name, file, .. } = &self.definition;
        let message = format!("MCP server `{name}` did not start: {}", cause.message());
        let message = escape_controls(&self.config.read().keys.mask(&message)).into_owned();
        tracing::warn!("{message}");
        let error = cause.with_message(message).in_file(file);
        self.state.send_modify(|state| state.failure = Some((error, Instant::now())));
    }

    fn call_limit(&self) -> Result<Duration> {
        target::call_limit(&self.definition.settings, &self.config.read())
    }

    fn account(&self, target: &Target) -> Result<Option<Arc<Account>>> {
        let (rhagent_config::Server { name, settings, .. }, config) = (&self.definition, self.config.read());
        match &target.address {
            Address::Url(url, headers) if !headers.contains_key(&http::header::AUTHORIZATION) => {
                let oauth = settings.oauth.clone().unwrap_or_default();
                Ok(Some(Account::new(name, url, &oauth, &config, &self.http)?.into()))
            }
            _ => Ok(None),
        }
    }

    fn contracts(&self, offer: &Offer) -> Arc<[Offered]> {
        listing::contracts(&self.prefix, &self.definition.other_prefix(), offer, |tool| {
            self.definition.settings.offers(tool)
        })
    }

    fn publish(&self, mut offer: Offer) {
        let keys = &self.config.read().clone().keys;
        for tool in &mut offer.tools {
            keys.mask_in_place(&mut tool.description);
            keys.mask_value(&mut tool.schema);
        }
        offer.prompts.iter_mut().for_each(|prompt| keys.mask_value(prompt));
        offer.resources.iter_mut().for_each(|uri| keys.mask_in_place(uri));
        offer.instructions = shorten(keys.mask(&offer.instructions).trim(), LONGEST_INSTRUCTIONS);
        self.cache.write(&offer);
        let tools = self.contracts(&offer);
        self.state.send_modify(|state| (state.tools, state.offer) = (Some(tools), offer.into()));
    }
}

/// The owner of one session. However it ends, even with its runtime, the server can then start again.
struct Task(Arc<Shared>);

impl Task {
    async fn run(self, stop: CancellationToken) {
        let config = self.0.config.read().clone();
        let resolve = async {
            let mut target = self.0.target()?;
            target.add_helpers_headers(&self.0.definition, &config, &self.0.children).await?;
            self.0.account(&target).map(|account| (target, account))
        };
        match stop.run_until_cancelled(resolve).await {
            Some(Ok((target, account))) => {
                self.serve(&target, account.clone(), &stop).await;
                if let Some(account) = account {
                    account.settle().await;
                }
            }
            Some(Err(error)) => self.0.fail(error),
            None => {}
        }
    }

    async fn serve(&self, target: &Target, account: Option<Arc<Account>>, stop: &CancellationToken) {
        tracing::debug!(server = %self.0.definition.name, "connecting");
        let mut process = None;
        let opening = timeout(target.startup_limit, self.open(target, account, &mut process));
        let opened = stop.run_until_cancelled(opening).await;
        let error = match opened {
            Some(Ok(Ok(session))) => return self.keep(session, process, target, stop).await,
            Some(Ok(Err(error))) => error,
            Some(Err(_)) => Error::failed(format!("it gave no answer in {} s", target.startup_limit.as_secs_f64()))
                .help("if it needs longer, raise its `startup_timeout_seconds`"),
            None => return,
        };
        let mut cause = presentable(error.message(), &target.hidden);
        if let Some(process) = process {
            cause += &process.stop(&target.hidden).await;
        }
        self.0.fail(error.with_message(cause));
    }

    async fn open(
        &self,
        target: &Target,
        account: Option<Arc<Account>>,
        process: &mut Option<Process>,
    ) -> Result<Arc<Session>> {
        let Shared { definition, http, children, state, .. } = &*self.0;
        let announcer = state.clone();
        let handler = Handler::new(move || announcer.send_modify(|state| state.announced += 1));
        let session = Dialer { name: &definition.name, target, http, children, account, handler }.open(process).await?;
        let (session, announced) = (Arc::new(session), state.borrow().announced);
        self.0.publish(session.list().await?);
        state.send_modify(|state| {
            (state.session, state.failure, state.listed) = (Some(session.clone()), None, announced);
        });
        Ok(session)
    }

    async fn keep(
        &self,
        session: Arc<Session>,
        mut process: Option<Process>,
        target: &Target,
        stop: &CancellationToken,
    ) {
        let crashed = async {
            match &mut process {
                Some(process) => process.crashed().await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = stop.cancelled() => {}
            () = session.lost.cancelled() => {}
            () = crashed => {}
            () = session.subscribe() => {}
            () = self.follow_changes(&session, target.startup_limit) => {}
        }
        tracing::debug!(server = %self.0.definition.name, was_asked = stop.is_cancelled(), "disconnecting");
        session.close(process).await;
    }

    async fn follow_changes(&self, session: &Session, limit: Duration) {
        let mut states = self.0.state.subscribe();
        let is_behind = |state: &State| state.announced > state.listed;
        while let Ok(announced) = states.wait_for(is_behind).await.map(|state| state.announced) {
            // If the listing fails, the old list still serves.
            if let Ok(Ok(offer)) = timeout(limit, session.list()).await {
                self.0.publish(offer);
            }
            self.0.state.send_modify(|state| state.listed = announced);
            tokio::time::sleep(LISTING_PAUSE).await;
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| (state.task, state.session) = (None, None));
    }
}

/// One of a server's tools.
struct Remote {
    server: Arc<Server>,
    offered: Offered,
}

#[async_trait]
impl Tool for Remote {
    fn contract(&self) -> &Arc<Contract> {
        &self.offered.contract
    }

    fn effects(&self, _: &Arguments, _: &Place) -> Result<Effects> {
        Ok(Effects { alias: self.offered.contract.alias.clone(), ..Effects::default() })
    }

    async fn call(&self, args: Arguments, context: &ToolContext) -> Result<Output> {
        let Some(name) = &self.offered.remote_name else {
            if let Some(unknown) = args.keys().find(|name| *name != "uri") {
                return Err(Error::unknown("argument", unknown, ["uri"]));
            }
            // An attachment is named SERVER:URI.
            let uri = args.get("uri").and_then(|uri| uri.as_str()).unwrap_or_default();
            let named =
                uri.strip_prefix(&format!("{}:", self.server.0.definition.name)).filter(|it| !it.starts_with("//"));
            let read = self.server.resource(named.unwrap_or(uri)).await;
            return read
                .map_err(|error| if uri.is_empty() { error } else { error.help("with no `uri`, this lists them") });
        };
        self.server.session().await?.call(name, args, &context.caller, self.server.0.call_limit()?).await
    }
}
