//! HTTP clients, each built when first needed, since loading TLS roots takes longer than the rest of start-up.
//!
//! None follows a redirect: that would carry a key, or an approval, to another host.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{Client, Url};
use rhagent_core::{Error, Result};
use rustls_platform_verifier::BuilderVerifierExt;

#[derive(Default)]
pub struct Http {
    /// By whether they verify certificates, then by whether they are for this machine.
    clients: [[OnceLock<Result<Client>>; 2]; 2],
}

impl Http {
    pub fn client(&self, url: &Url) -> Result<Client> {
        let (secure, local) = (url.scheme() == "https", Self::is_local(url));
        self.clients[usize::from(secure)][usize::from(local)].get_or_init(|| build(secure, local)).clone()
    }

    pub fn is_local(url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in a fraction of the time of aws-lc")]
fn build(secure: bool, local: bool) -> Result<Client> {
    let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let tls = tls.with_safe_default_protocol_versions().map_err(Error::failed)?;
    let tls = if secure {
        tls.with_platform_verifier().map_err(|error| Error::failed(format!("cannot load TLS roots: {error}")))?
    } else {
        tls.with_root_certificates(rustls::RootCertStore::empty())
    };
    let mut tls = tls.with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(20))
        .user_agent(concat!("rhagent/", env!("CARGO_PKG_VERSION")));
    if local { builder.no_proxy() } else { builder }.build().map_err(Error::failed)
}

/// The innermost cause of an error, which is the one that says what happened.
pub fn describe_error(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
