//! Sends one request and reads its event stream. What the events mean is each protocol's job.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use rhagent_core::ModelError;
use rhagent_core::text::MESSAGE_LIMIT;
use rhagent_http::{Http, describe_error};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::bytes::Bytes;

use crate::failure::{Failure, Refusal};
use crate::incoming::{Decoder, Incoming};

/// Once the reply is whole, only usage may follow. Reading to the end lets the connection be used again.
const TRAILER_WAIT: Duration = Duration::from_secs(2);
const CLOSE_WAIT: Duration = Duration::from_millis(50);

pub struct Transport {
    pub http: Arc<Http>,
    url: Url,
    /// How long a provider may send nothing at all.
    pub silence: Duration,
    has_streamed: AtomicBool,
}

impl Transport {
    pub fn new(http: Arc<Http>, url: Url, silence: Duration) -> Self {
        // A longer time cannot be added to the clock.
        let silence = silence.min(Duration::from_secs(u32::MAX.into()));
        Self { http, url, silence, has_streamed: false.into() }
    }

    /// It succeeds once `incoming` has a finish and the stream has no more to say.
    pub async fn exchange(
        &self,
        headers: &HeaderMap,
        body: Bytes,
        decoder: &mut dyn Decoder,
        incoming: &mut Incoming<'_>,
    ) -> Result<(), Failure> {
        let response = self.send(headers, body).await?;
        self.read_events(response, decoder, incoming).await
    }

    async fn send(&self, headers: &HeaderMap, body: Bytes) -> Result<reqwest::Response, Failure> {
        let client = self.http.client(&self.url).map_err(|error| ModelError::Unusable(error.to_string()))?;
        tracing::debug!(origin = %self.url.origin().ascii_serialization(), bytes = body.len(), "asking the provider");
        let sending = client.post(self.url.clone()).headers(headers.clone()).body(body).send();
        let response = timeout(self.silence, sending).await.map_err(|_| self.went_silent())?.map_err(|error| {
            let origin = self.url.origin().ascii_serialization();
            ModelError::Transient(format!("cannot reach {origin}: {}", describe_error(&error)), None)
        })?;
        tracing::debug!(origin = %self.url.origin().ascii_serialization(), status = response.status().as_u16(), "the provider answers");
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if !response.status().is_success() || kind.starts_with("application/json") || kind.starts_with("text/html") {
            return Err(Refusal::of_response(response, self.has_streamed.load(Relaxed)).await);
        }
        self.has_streamed.store(true, Relaxed);
        Ok(response)
    }

    async fn read_events(
        &self,
        response: reqwest::Response,
        decoder: &mut dyn Decoder,
        incoming: &mut Incoming<'_>,
    ) -> Result<(), Failure> {
        let (in_event, mut in_reply, last_heard) = (AtomicUsize::new(0), 0, Mutex::new(Instant::now()));
        let is_oversized = || in_event.load(Relaxed) > MESSAGE_LIMIT;
        let chunks = response.bytes_stream().take_while(|chunk| {
            in_event.fetch_add(chunk.as_ref().map_or(0, |chunk| chunk.len()), Relaxed);
            *last_heard.lock() = Instant::now();
            std::future::ready(!is_oversized())
        });
        // Some servers leave out the blank line that ends the last event.
        let chunks = chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
        let mut events = std::pin::pin!(sse_stream::SseStream::from_bytes_stream(chunks));
        // It is set once the provider has said that the reply is over.
        let mut last_wait = None;
        let broken = || ModelError::Transient("the connection ended before the answer did".into(), None);
        loop {
            let heard = *last_heard.lock();
            let next = timeout_at(heard + last_wait.unwrap_or(self.silence), events.next()).await;
            if is_oversized() {
                return Err(ModelError::Rejected("a stream event passed the limit of 16 MB".into()).into());
            }
            let data = match next {
                Ok(Some(Ok(event))) => event.data.unwrap_or_default(),
                _ if incoming.finish.is_some() => return Ok(()),
                // Comments are no events, but show that the provider is at work.
                Err(_) if last_wait.is_none() && *last_heard.lock() != heard => continue,
                Err(_) if last_wait.is_none() => return Err(self.went_silent().into()),
                _ => return Err(broken().into()),
            };
            in_event.store(0, Relaxed);
            in_reply += data.len();
            if incoming.reply.text.len() > MESSAGE_LIMIT || in_reply > 16 * MESSAGE_LIMIT {
                return Err(ModelError::Rejected("the answer passed the limit of 16 MB".into()).into());
            }
            if data.trim() == "[DONE]" {
                decoder.done(incoming);
                last_wait = Some(CLOSE_WAIT);
            } else if let Ok(event) = rhagent_core::json::parse::<Value>(&data) {
                decoder.event(&event, incoming);
                if let Some(refusal) = Refusal::of_event(&event) {
                    return Err(Failure::Refusal(refusal));
                }
                last_wait = last_wait.or(incoming.finish.as_ref().map(|_| TRAILER_WAIT));
            } else if !data.trim().is_empty() && incoming.finish.is_none() {
                return Err(ModelError::Transient(format!("unreadable event: {data}"), None).into());
            }
        }
    }

    fn went_silent(&self) -> ModelError {
        ModelError::Transient(format!("silent for {} s", self.silence.as_secs()), None)
    }
}
