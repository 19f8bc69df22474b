//! The streamable HTTP transport: rmcp's, set up so that a call to a lost server fails and does not hang.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
    StreamableHttpResponseLimits,
};

use crate::types::text::MESSAGE_LIMIT;

pub type Headers = HashMap<HeaderName, HeaderValue>;
pub type HttpError = StreamableHttpError<reqwest::Error>;

pub fn transport(client: reqwest::Client, url: &Url, headers: &Headers) -> StreamableHttpClientTransport<Client> {
    // By default rmcp tries to resume a cut stream for ever.
    let mut retries = ExponentialBackoff::default();
    (retries.max_times, retries.base_duration) = (Some(4), Duration::from_millis(250));
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    config.retry_config = Arc::new(retries);
    config.custom_headers = headers.clone();
    // The runs of a batch share one session.
    config.max_concurrent_requests = 256;
    StreamableHttpClientTransport::with_client(Client(client), config)
}

/// Gives an error the id of the request that it answers. Servers often leave it out, and rmcp then drops the error.
#[derive(Clone)]
pub struct Client(reqwest::Client);

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let id = if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        let mut limits = StreamableHttpResponseLimits::default();
        (limits.max_sse_event_size, limits.max_json_response_size) = (MESSAGE_LIMIT, MESSAGE_LIMIT);
        let mut response =
            self.0.post_message_with_response_limits(uri, message, session, auth, headers, limits).await?;
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), _) = &mut response {
            error.id = id;
        }
        Ok(response)
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        self.0.get_stream_with_max_sse_event_size(uri, session, last_event, auth, headers, MESSAGE_LIMIT).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0.delete_session(uri, session, auth, headers).await
    }
}
