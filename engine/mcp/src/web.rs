//! The streamable HTTP transport: rmcp's, set up so that a call to a lost server fails and does not hang.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rhagent_core::json::whole_characters;
use rhagent_core::text::{MESSAGE_LIMIT, wire_safe};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
    StreamableHttpResponseLimits,
};
use tokio_util::sync::CancellationToken;

use crate::oauth::Account;

/// Some servers hold back the start of their stream until they have something to say.
const WAIT_FOR_STREAM: Duration = Duration::from_secs(2);

pub type Headers = HashMap<HeaderName, HeaderValue>;
pub type HttpError = StreamableHttpError<reqwest::Error>;

pub fn transport(client: Client, url: &Url, headers: &Headers) -> StreamableHttpClientTransport<Client> {
    // By default rmcp tries to resume a cut stream for ever.
    let mut retries = ExponentialBackoff::default();
    (retries.max_times, retries.base_duration) = (Some(4), Duration::from_millis(250));
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    config.retry_config = Arc::new(retries);
    config.custom_headers = headers.clone();
    // The runs of a batch share one session.
    config.max_concurrent_requests = 256;
    StreamableHttpClientTransport::with_client(client, config)
}

/// Sends the account's token, and gives an error the id of the request that it answers. Servers often leave that out,
/// and rmcp then drops the error.
#[derive(Clone)]
pub struct Client {
    pub http: reqwest::Client,
    /// There is none if the definition has an `Authorization` header.
    pub account: Option<Arc<Account>>,
    /// Set once the stream on which the server speaks first is open, refused or given up on.
    pub stream_settled: CancellationToken,
}

impl Client {
    /// Sends a request, and once more if a better token can be had. A request that was refused has done no work.
    async fn authorized<T, F>(&self, send: impl Fn(Option<String>) -> F) -> Result<T, HttpError>
    where
        F: Future<Output = Result<T, HttpError>>,
    {
        let Some(account) = &self.account else { return send(None).await };
        // Only this kind of error reaches the user in our own words.
        let fault = |text: String| HttpError::Io(std::io::Error::other(text));
        let of_login = |error| fault(format!("its login failed: {error}"));
        let token = account.token().await.map_err(of_login)?;
        let mut outcome = send(token.clone()).await;
        let may_recover = match &outcome {
            Err(HttpError::InsufficientScope(lack)) => {
                account.want(lack.required_scope.as_deref().unwrap_or_default()) && account.is_unattended()
            }
            Err(error) => is_unauthorized(error),
            Ok(_) => false,
        };
        if may_recover && let Some(fresh) = account.renew(token).await.map_err(of_login)? {
            outcome = send(Some(fresh)).await;
        }
        outcome.map_err(|error| {
            let lack = match &error {
                HttpError::InsufficientScope(lack) => {
                    let scope = lack.required_scope.as_deref().map(|scope| format!(" (it wants the scope {scope})"));
                    format!("HTTP 403: its login does not allow this{}", scope.unwrap_or_default())
                }
                _ if is_unauthorized(&error) => "HTTP 401: it wants a login, or a token in its `headers`".into(),
                _ => return error,
            };
            // The user may paste this into a shell.
            let name = if wire_safe(&account.name) == account.name { account.name.as_str() } else { "NAME" };
            fault(if account.is_unattended() { lack } else { format!("{lack}. Run `rhagent mcp login {name}`") })
        })
    }
}

/// rmcp would drop an event with a broken character, and its call would wait in vain.
fn mended(events: BoxedSseResponse) -> BoxedSseResponse {
    Box::pin(events.map_ok(|mut event| {
        event.data = event.data.map(|data| whole_characters(&data).into_owned());
        event
    }))
}

/// rmcp has a kind for this only if the server says how to log in.
fn is_unauthorized(error: &HttpError) -> bool {
    match error {
        HttpError::AuthRequired(_) => true,
        HttpError::UnexpectedServerResponse(response) => response.starts_with("HTTP 401"),
        HttpError::Client(error) => error.status() == Some(reqwest::StatusCode::UNAUTHORIZED),
        _ => false,
    }
}

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let request = if let JsonRpcMessage::Request(request) = &message { Some(request) } else { None };
        let id = request.map(|request| request.id.clone());
        // A tool may ask the user something on that stream, and its question is lost if the call gets there first.
        if session.is_some() && request.is_some_and(|it| matches!(it.request, ClientRequest::CallToolRequest(_))) {
            let _ = tokio::time::timeout(WAIT_FOR_STREAM, self.stream_settled.cancelled()).await;
            self.stream_settled.cancel();
        }
        let mut limits = StreamableHttpResponseLimits::default();
        (limits.max_sse_event_size, limits.max_json_response_size) = (MESSAGE_LIMIT, MESSAGE_LIMIT);
        let post = |token| {
            let (uri, message, session, headers) = (uri.clone(), message.clone(), session.clone(), headers.clone());
            self.http.post_message_with_response_limits(uri, message, session, token, headers, limits)
        };
        let mut response = self.authorized(post).await?;
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), _) = &mut response {
            error.id = id;
        }
        Ok(match response {
            StreamableHttpPostResponse::Sse(events, session) => {
                StreamableHttpPostResponse::Sse(mended(events), session)
            }
            other => other,
        })
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let get = |token| {
            let (uri, session, last_event) = (uri.clone(), session.clone(), last_event.clone());
            self.http.get_stream_with_max_sse_event_size(
                uri,
                session,
                last_event,
                token,
                headers.clone(),
                MESSAGE_LIMIT,
            )
        };
        let _settled = self.stream_settled.drop_guard_ref();
        self.authorized(get).await.map(mended)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.authorized(|token| self.http.delete_session(uri.clone(), session.clone(), token, headers.clone())).await
    }
}
