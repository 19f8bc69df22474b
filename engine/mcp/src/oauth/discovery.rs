//! Finds a server's authorization server, through rmcp and over our own HTTP clients.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use rhagent_core::text::{first_line, shorten};
use rhagent_core::{Error, Result};
use rhagent_http::{Http, describe_error};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest,
};

const LIMIT: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 1 << 20;

/// Sends OAuth's requests. It follows no redirect, so a secret goes only where it was addressed.
#[derive(Clone)]
pub struct Web(pub Arc<Http>);

impl Web {
    pub async fn send(&self, request: http::Request<Vec<u8>>) -> Result<http::Response<Vec<u8>>> {
        let mut request = reqwest::Request::try_from(request).map_err(|it| Error::failed(describe_error(&it)))?;
        let host = request.url().host_str().unwrap_or_default().to_owned();
        if !is_secure(request.url()) {
            return Err(Error::failed(format!("a login needs https, and {host} is reached without it")));
        }
        *request.timeout_mut() = Some(LIMIT);
        let unreachable = |error| Error::failed(format!("cannot reach {host}: {}", describe_error(&error)));
        let mut response = self.0.client(request.url())?.execute(request).await.map_err(unreachable)?;
        let mut answer = http::Response::new(Vec::new());
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            answer.body_mut().extend(chunk);
            if answer.body().len() > LARGEST_ANSWER {
                return Err(Error::failed(format!("the answer of {host} is larger than the limit of 1 MB")));
            }
        }
        Ok(answer)
    }

    /// The JSON at an address, or null if it has none.
    pub async fn json(&self, address: &str) -> Result<serde_json::Value> {
        let answer = self.send(http::Request::get(address).body(Vec::new()).map_err(Error::failed)?).await?;
        Ok(serde_json::from_slice(answer.body()).unwrap_or_default())
    }
}

impl OAuthHttpClient for Web {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move { Ok(self.send(request.request).await?) })
    }
}

pub fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && Http::is_local(url))
}

/// A manager that knows the authorization server of the MCP server at `url`, and that server's description.
pub async fn discover(web: &Web, url: &Url) -> Result<(AuthorizationManager, AuthorizationMetadata)> {
    let first = discover_as(web, url, url.clone()).await;
    if first.is_ok() || url.path().ends_with('/') {
        return first;
    }
    // Many servers answer at /mcp, and call themselves /mcp/.
    let mut with_slash = url.clone();
    with_slash.set_path(&format!("{}/", url.path()));
    discover_as(web, url, with_slash).await.or(first)
}

async fn discover_as(web: &Web, url: &Url, resource: Url) -> Result<(AuthorizationManager, AuthorizationMetadata)> {
    let manager = AuthorizationManager::new_with_oauth_http_client(resource, Arc::new(web.clone()));
    let mut manager = manager.await.map_err(explain)?;
    let metadata = match manager.resolve_metadata_from_challenge(challenge(web, url).await?.as_deref()).await {
        Err(AuthError::AuthorizationServerMismatch { expected_issuer, received_issuer })
            if [&expected_issuer, &received_issuer].map(|it| Url::parse(it).map(|it| it.origin()))
                == [Ok(url.origin()), Ok(url.origin())] =>
        {
            own_metadata(web, url).await?
        }
        resolved => resolved.map_err(explain)?.metadata,
    };
    manager.set_metadata(metadata.clone());
    Ok((manager, metadata))
}

/// What the server says to a request with no token. rmcp would ask with a GET, which many servers do not guard.
async fn challenge(web: &Web, url: &Url) -> Result<Option<String>> {
    let request = http::Request::post(url.as_str())
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .body(br#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#.into());
    let answer = web.send(request.map_err(Error::failed)?).await?;
    Ok(answer.headers().get("www-authenticate").and_then(|it| it.to_str().ok()).map(String::from))
}

/// Servers of the revision 2025-03-26 describe themselves at their root, and may name one of their paths as the issuer.
async fn own_metadata(web: &Web, url: &Url) -> Result<AuthorizationMetadata> {
    let address = url.join("/.well-known/oauth-authorization-server").map_err(Error::failed)?;
    serde_json::from_value(web.json(address.as_str()).await?)
        .map_err(|_| Error::failed("it does not describe its authorization server"))
}

/// Whether a client's secret goes in the form. The standard's default is a header.
pub fn posts_secret(metadata: &AuthorizationMetadata) -> bool {
    let methods = metadata.additional_fields.get("token_endpoint_auth_methods_supported").and_then(|it| it.as_array());
    let takes = |method: &str| methods.is_some_and(|all| all.iter().any(|it| it == method));
    takes("client_secret_post") && !takes("client_secret_basic")
}

pub fn explain(error: AuthError) -> Error {
    match error {
        AuthError::DiscoveryRequestFailed { source, .. } => Error::failed(source),
        // An error page may follow.
        other => Error::failed(shorten(first_line(&other.to_string()), 300)),
    }
}
