//! The HTTP+SSE transport of 2024, which rmcp has dropped: answers come on one stream, whose first event says where to post.

use std::sync::Arc;

use futures::StreamExt;
use reqwest::Url;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::StreamableHttpClient;

use crate::web::{Client, Headers, HttpError};

pub struct Sse {
    client: Client,
    endpoint: Arc<str>,
    headers: Headers,
    events: BoxedSseResponse,
}

impl Sse {
    /// Gives `None` if the server does not speak this transport.
    pub async fn connect(client: Client, url: &Url, headers: &Headers) -> Result<Option<Self>, HttpError> {
        let mut events = match client.get_stream(url.as_str().into(), None, None, None, headers.clone()).await {
            Err(error @ (HttpError::Io(_) | HttpError::AuthRequired(_))) => return Err(error),
            Err(_) => return Ok(None),
            Ok(events) => events,
        };
        while let Some(Ok(event)) = events.next().await {
            let Some(data) = event.data else { continue };
            let endpoint = url.join(data.trim()).ok().filter(|_| event.event.as_deref() == Some("endpoint"));
            // The headers and the token are for this server alone.
            let endpoint = endpoint.filter(|it| it.origin() == url.origin());
            return Ok(endpoint.map(|it| Self {
                client,
                endpoint: it.as_str().into(),
                headers: headers.clone(),
                events,
            }));
        }
        Ok(None)
    }
}

impl Transport<RoleClient> for Sse {
    type Error = HttpError;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let (client, endpoint, headers) = (self.client.clone(), self.endpoint.clone(), self.headers.clone());
        async move {
            match client.post_message(endpoint, message, None, None, headers).await {
                // The body of a receipt means nothing here.
                Ok(_) | Err(HttpError::UnexpectedContentType(_)) => Ok(()),
                Err(error) => Err(error),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let Some(message) = event.data.and_then(|data| serde_json::from_str(&data).ok()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        Ok(())
    }
}
