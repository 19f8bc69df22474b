//! Says what rmcp's errors mean: in a user's words, and for what to do next.

use rhagent_core::text::{MESSAGE_LIMIT, escape_controls, shorten};
use rhagent_http::describe_error;
use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;

use crate::target::Hidden;
use crate::web::HttpError;

const CLOSED: &str = "it closed the connection";
const NOT_MCP: &str = "its answer does not follow the protocol";

/// A server's words, short and safe for a terminal.
pub fn presentable(text: &str, hidden: &Hidden) -> String {
    escape_controls(&shorten(hidden.scrub(text).trim(), 2000)).into_owned()
}

pub fn of_opening(error: ClientInitializeError) -> String {
    match error {
        ClientInitializeError::TransportError { error, .. } => of_transport(&error),
        ClientInitializeError::ConnectionClosed(_) => CLOSED.into(),
        ClientInitializeError::JsonRpcError(error) => error.message.into_owned(),
        ClientInitializeError::ExpectedInitResult(_) => NOT_MCP.into(),
        ClientInitializeError::ResponseTooLarge { .. } => too_large(),
        other => other.to_string(),
    }
}

pub fn of_request(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => error.message.to_string(),
        ServiceError::TransportSend(error) => of_transport(error),
        ServiceError::TransportClosed => CLOSED.into(),
        ServiceError::UnexpectedResponse => NOT_MCP.into(),
        ServiceError::ResponseTooLarge { .. } => too_large(),
        other => other.to_string(),
    }
}

fn too_large() -> String {
    format!("its answer is larger than the limit of {} MB", MESSAGE_LIMIT >> 20)
}

fn of_transport(error: &DynamicTransportError) -> String {
    error.error.downcast_ref().map_or(CLOSED.into(), of_http)
}

pub fn of_http(error: &HttpError) -> String {
    match error {
        // The outer error quotes the URL, which may hold a key.
        HttpError::Client(error) => error.status().map_or_else(|| describe_error(error), |it| format!("HTTP {it}")),
        HttpError::AuthRequired(_) => "HTTP 401: it wants a valid token in its `headers`".into(),
        HttpError::InsufficientScope(_) => "HTTP 403: the token in its `headers` does not allow this".into(),
        HttpError::UnexpectedServerResponse(response) => response.to_string(),
        HttpError::ResponseBodyTooLarge { .. } => too_large(),
        HttpError::Io(error) => error.to_string(),
        other => other.to_string(),
    }
}

/// Whether the server was there and refused `initialize`, as one that speaks only the newer revision does.
pub fn may_want_no_handshake(error: &ClientInitializeError) -> bool {
    match error {
        ClientInitializeError::JsonRpcError(_) | ClientInitializeError::NoCompatibleProtocolVersion { .. } => true,
        ClientInitializeError::TransportError { error, .. } => {
            matches!(error.error.downcast_ref(), Some(HttpError::UnexpectedServerResponse(_)))
        }
        _ => false,
    }
}

/// Whether no later call could succeed either.
pub fn ends_the_session(error: &ServiceError) -> bool {
    // A restarted server should answer 404, which rmcp recovers from. Many answer 400 in words of their own.
    let disowns = |text: &str| text.to_lowercase().contains("session");
    match error {
        ServiceError::TransportClosed => true,
        ServiceError::McpError(error) => error.code.0 == -32000 && disowns(&error.message),
        ServiceError::TransportSend(error) => match error.error.downcast_ref::<HttpError>() {
            Some(HttpError::Client(error)) => error.is_connect(),
            Some(HttpError::UnexpectedServerResponse(response)) => disowns(response),
            Some(HttpError::SessionExpired | HttpError::ReinitializationFailed(_)) | None => true,
            Some(_) => false,
        },
        _ => false,
    }
}
