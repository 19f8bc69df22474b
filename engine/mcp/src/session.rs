//! One conversation with one server, from its opening to its end.
//!
//! A call is sent once. If the server is lost meanwhile the call fails, since it may have done its work.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rhagent_core::text::{MESSAGE_LIMIT, escape_controls};
use rhagent_core::{Arguments, Caller, Error, Output, Result};
use rhagent_http::Http;
use rhagent_sandbox::process::Children;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationCapability, ErrorData,
    FormElicitationCapability, Implementation, ProgressNotificationParam, ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, RequestContext, RunningService,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use serde_json::json;
use tokio::sync::{Notify, RwLock, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::elicitation::{self, Form};
use crate::faults::{self, presentable};
use crate::listing::{self, Offer};
use crate::oauth::Account;
use crate::process::Process;
use crate::sse::Sse;
use crate::target::{Address, Hidden, Target};
use crate::{output, web};

/// How long a cancellation may need to reach the server.
const CANCELLATION_TIME: Duration = Duration::from_millis(100);
/// A call that keeps reporting progress may take this many times its limit.
const MAX_LIMITS: u32 = 30;
const CLOSING_TIME: Duration = Duration::from_secs(1);

type Client = RunningService<RoleClient, Handler>;
type Asked = (Form, oneshot::Sender<ElicitResult>);

pub struct Session {
    name: String,
    /// Calls share it, and closing needs it alone.
    client: RwLock<Client>,
    peer: Peer<RoleClient>,
    handler: Handler,
    hidden: Hidden,
    over_http: bool,
    last_abandoned: Mutex<Option<Instant>>,
    /// Cancelled when the server turns out to be gone.
    pub lost: CancellationToken,
    /// Cancelled once the session has been closed and `last_words` is set.
    closed: CancellationToken,
    last_words: OnceLock<String>,
}

/// Hears what a server says of its own accord.
#[derive(Clone)]
pub struct Handler {
    on_change: Arc<dyn Fn() + Send + Sync>,
    calls: Arc<Mutex<Vec<OpenCall>>>,
    progress: Arc<Notify>,
}

struct OpenCall {
    caller: Arc<dyn Caller>,
    forms: mpsc::Sender<Asked>,
}

/// What it takes to reach a server.
pub struct Dialer<'a> {
    pub name: &'a str,
    pub target: &'a Target,
    pub http: &'a Http,
    pub children: &'a Children,
    pub account: Option<Arc<Account>>,
    pub handler: Handler,
}

impl Dialer<'_> {
    /// Opens a session, leaving its process in `process` whether or not that succeeds.
    ///
    /// The handshake goes first, because older servers ignore, or exit on, any other first message.
    pub async fn open(&self, process: &mut Option<Process>) -> Result<Session> {
        let client = match self.attempt(ClientLifecycleMode::Initialize, process).await? {
            Err(refusal) if faults::may_want_no_handshake(&refusal) => {
                let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                self.attempt(discover, process).await?.map_err(|second| match second {
                    ClientInitializeError::NoCompatibleProtocolVersion { .. } => second,
                    _ => refusal,
                })
            }
            other => other,
        };
        let client = match client {
            Err(refusal) if faults::may_want_no_handshake(&refusal) => {
                self.attempt_sse().await?.unwrap_or(Err(refusal))
            }
            other => other,
        };
        let client = client.map_err(|error| Error::failed(faults::of_opening(error)))?;
        Ok(Session {
            name: self.name.to_owned(),
            peer: client.peer().clone(),
            client: RwLock::new(client),
            handler: self.handler.clone(),
            hidden: self.target.hidden.clone(),
            over_http: matches!(self.target.address, Address::Url(..)),
            last_abandoned: Mutex::default(),
            lost: CancellationToken::new(),
            closed: CancellationToken::new(),
            last_words: OnceLock::new(),
        })
    }

    async fn attempt(
        &self,
        lifecycle: ClientLifecycleMode,
        process: &mut Option<Process>,
    ) -> Result<Result<Client, ClientInitializeError>> {
        let handler = self.handler.clone();
        match &self.target.address {
            Address::Command(launch) => {
                *process = None;
                let (started, (output, input)) = Process::start(launch, self.children)?;
                *process = Some(started);
                let transport = AsyncRwTransport::new(output, input).with_max_line_length(MESSAGE_LIMIT);
                Ok(handler.serve_with_lifecycle(transport, lifecycle).await)
            }
            Address::Url(url, headers) => {
                let transport = web::transport(self.web_client(url)?, url, headers);
                Ok(handler.serve_with_lifecycle(transport, lifecycle).await)
            }
        }
    }

    async fn attempt_sse(&self) -> Result<Option<Result<Client, ClientInitializeError>>> {
        let Address::Url(url, headers) = &self.target.address else { return Ok(None) };
        let connected = Sse::connect(self.web_client(url)?, url, headers).await;
        let Some(transport) = connected.map_err(|error| Error::failed(faults::of_http(&error)))? else {
            return Ok(None);
        };
        Ok(Some(self.handler.clone().serve_with_lifecycle(transport, ClientLifecycleMode::Initialize).await))
    }

    fn web_client(&self, url: &reqwest::Url) -> Result<web::Client> {
        Ok(web::Client {
            http: self.http.client(url)?,
            account: self.account.clone(),
            stream_settled: Default::default(),
        })
    }
}

impl Session {
    pub async fn list(&self) -> Result<Offer> {
        listing::fetch(&self.peer).await.map_err(|error| Error::failed(faults::of_request(&error)))
    }

    /// Makes a request that has no effects, such as for a prompt or a resource.
    pub async fn ask<F>(&self, limit: Duration, request: impl FnOnce(Peer<RoleClient>) -> F) -> Result<Output>
    where
        F: Future<Output = Result<Output, ServiceError>>,
    {
        match timeout(limit, request(self.peer.clone())).await.map_err(|_| self.late(limit))? {
            Ok(output) => Ok(output),
            Err(error) => Err(self.explain(&error).await),
        }
    }

    fn late(&self, limit: Duration) -> Error {
        Error::failed(format!("MCP server `{}` gave no result in {} s", self.name, limit.as_secs_f64()))
            .help("if it needs longer, raise its `timeout_seconds`")
    }

    /// Without a handshake, a server tells of changed tools only those who subscribe. Never ends.
    pub async fn subscribe(&self) {
        let must_ask = self.peer.peer_info().is_some_and(|server| {
            let tools = server.capabilities.tools.as_ref();
            !server.protocol_version.has_initialize() && tools.is_some_and(|tools| tools.list_changed == Some(true))
        });
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        while must_ask && let Ok(mut subscription) = self.peer.listen(filter.clone()).await {
            while let Ok(Some(_)) = subscription.next().await {
                (self.handler.on_change)();
            }
            // Proxies cut idle streams, and a change may be missed in the gap.
            sleep(Duration::from_secs(5)).await;
            (self.handler.on_change)();
        }
        std::future::pending().await
    }

    pub fn is_alive(&self) -> bool {
        if self.peer.is_transport_closed() {
            self.lost.cancel();
        }
        !self.lost.is_cancelled()
    }

    /// Calls a tool. Dropping the future tells the server to stop. `limit` starts again after each form, and
    /// whenever the server reports progress.
    pub async fn call(&self, tool: &str, args: Arguments, caller: &Arc<dyn Caller>, limit: Duration) -> Result<Output> {
        let (sender, mut forms) = mpsc::channel(1);
        let mut registration = Registration::new(self, OpenCall { caller: caller.clone(), forms: sender });
        let outcome = {
            let params = CallToolRequestParams::new(tool.to_owned()).with_arguments(args);
            let mut call = std::pin::pin!(async { self.client.read().await.call_tool(params).await });
            let began = Instant::now();
            loop {
                tokio::select! {
                    outcome = &mut call => break outcome,
                    Some((form, reply)) = forms.recv() => drop(reply.send(form.put_to(&**caller, &self.name).await)),
                    () = self.handler.progress.notified() => if began.elapsed() / MAX_LIMITS > limit {
                        return Err(self.late(limit * MAX_LIMITS));
                    },
                    () = sleep(limit) => return Err(self.late(limit)),
                }
            }
        };
        registration.answered = true;
        match outcome {
            Ok(result) if result.is_error == Some(true) => {
                let cause = self.hidden.scrub(&output::convert(result).text);
                Err(Error::failed(if cause.is_empty() { "the tool failed, and gave no reason" } else { &cause }))
            }
            Ok(result) => Ok(output::convert(result)),
            Err(error) => Err(self.explain(&error).await),
        }
    }

    async fn explain(&self, error: &ServiceError) -> Error {
        let cause =
            format!("MCP server `{}` failed: {}", self.name, presentable(&faults::of_request(error), &self.hidden));
        // Over HTTP each call has a stream of its own, and a proxy may cut one of them.
        let only_this_stream = self.over_http && matches!(error, ServiceError::TransportClosed) && self.is_alive();
        if only_this_stream || !faults::ends_the_session(error) {
            return Error::failed(cause);
        }
        self.lost.cancel();
        let _ = timeout(CLOSING_TIME * 3, self.closed.cancelled()).await;
        let last_words = escape_controls(self.last_words.get().map_or("", String::as_str));
        Error::failed(format!("{cause}{last_words}"))
            .help("the next call reconnects, and the server's state may be lost")
    }

    /// Ends the session, then its process. Calls that are still open fail.
    pub async fn close(&self, process: Option<Process>) {
        let since_abandoned = self.last_abandoned.lock().map(|when| when.elapsed());
        if let Some(rest) = since_abandoned.and_then(|since| CANCELLATION_TIME.checked_sub(since)) {
            sleep(rest).await;
        }
        self.lost.cancel();
        self.client.read().await.cancellation_token().cancel();
        let _ = timeout(CLOSING_TIME, async { self.client.write().await.close().await }).await;
        if let Some(process) = process {
            let _ = self.last_words.set(process.stop(&self.hidden).await);
        }
        self.closed.cancel();
    }
}

/// Lists a call as open for as long as it lives.
struct Registration<'a> {
    session: &'a Session,
    forms: mpsc::Sender<Asked>,
    answered: bool,
}

impl<'a> Registration<'a> {
    fn new(session: &'a Session, call: OpenCall) -> Self {
        let forms = call.forms.clone();
        session.handler.calls.lock().push(call);
        Self { session, forms, answered: false }
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.session.handler.calls.lock().retain(|call| !call.forms.same_channel(&self.forms));
        if !self.answered {
            *self.session.last_abandoned.lock() = Some(Instant::now());
        }
    }
}

impl Handler {
    pub fn new(on_change: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_change: Arc::new(on_change), calls: Arc::default(), progress: Arc::default() }
    }

    /// A form does not say which call it is for, so it has an addressee only while all calls are one run's.
    async fn deliver(&self, form: Form) -> Option<ElicitResult> {
        let forms = {
            let calls = self.calls.lock();
            let newest = calls.last()?;
            calls.iter().all(|call| Arc::ptr_eq(&call.caller, &newest.caller)).then(|| newest.forms.clone())?
        };
        let (reply, answer) = oneshot::channel();
        forms.send((form, reply)).await.ok()?;
        answer.await.ok()
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info.client_info = Implementation::new("rhagent", env!("CARGO_PKG_VERSION"));
        info.capabilities.elicitation = Some(ElicitationCapability::new().with_form(FormElicitationCapability::new()));
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        (self.on_change)();
    }

    async fn on_progress(&self, _: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.progress.notify_waiters();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        (self.on_change)();
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } = request else {
            return Err(ErrorData::invalid_params("only forms are supported", None));
        };
        let answer = self.deliver(Form { message, schema: json!(requested_schema) }).await;
        Ok(answer.unwrap_or_else(elicitation::cancelled))
    }
}
