//! The HTTP proxy that is a sandboxed command's only way out.
//!
//! It resolves each name itself and connects to the very address that it checked.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use indexmap::IndexSet;
use parking_lot::Mutex;
use rhagent_config::hosts::{HostRule, is_public, normalize};
use rhagent_core::text::decode_piece;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

const LONGEST_HEAD: u64 = 64 << 10;
const MAX_CONNECTIONS: usize = 256;
const MAX_REFUSALS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(30);

/// What the proxy has refused while one command ran.
#[derive(Clone, Default)]
pub struct Refusals(Arc<Mutex<IndexSet<String>>>);

impl Refusals {
    /// Those since the last call.
    pub fn take(&self) -> Vec<String> {
        self.0.lock().drain(..).collect()
    }
}

/// One running command's hosts. They close when this is dropped.
pub(crate) struct Permit {
    pub hosts: Vec<HostRule>,
    pub refusals: Refusals,
}

/// It serves the hosts of all its running commands, which could pass requests to each other anyway.
#[derive(Default)]
pub(crate) struct Proxy {
    permits: Mutex<Vec<Weak<Permit>>>,
    pub closed: CancellationToken,
}

/// Where a request is going.
#[derive(Debug, PartialEq)]
pub(crate) struct Target {
    pub host: String,
    pub port: u16,
    /// For plain HTTP, the request's method, path, and the rest of its head. A tunnel has none.
    plain: Option<(String, String, Vec<u8>)>,
}

impl Proxy {
    pub fn admit(&self, permit: &Arc<Permit>) {
        let mut permits = self.permits.lock();
        permits.retain(|permit| permit.strong_count() > 0);
        permits.push(Arc::downgrade(permit));
    }

    /// Serves proxy requests, or with `fixed` passes each connection to that one place.
    pub fn serve(self: &Arc<Self>, listener: TcpListener, fixed: Option<(String, u16)>) {
        let (proxy, slots) = (self.clone(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            while let Ok(slot) = slots.clone().acquire_owned().await {
                let Ok((client, _)) = listener.accept().await else {
                    // Descriptors have run out, for now.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let (proxy, fixed) = (proxy.clone(), fixed.clone());
                tokio::spawn(proxy.closed.clone().run_until_cancelled_owned(async move {
                    let _ = proxy.relay(client, fixed).await;
                    drop(slot);
                }));
            }
        }));
    }

    async fn relay(&self, client: TcpStream, fixed: Option<(String, u16)>) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut client = BufReader::new(client);
        let mut server = if let Some((host, port)) = fixed {
            let target = Target { host, port, plain: None };
            BufReader::new(TcpStream::connect(&*self.addresses_of(&target).await?).await?)
        } else {
            let opened = async {
                let target = Target::parse(&read_head(&mut client).await?).ok_or(io::ErrorKind::InvalidData)?;
                Ok((self.open(&target).await?, target.plain.is_none()))
            };
            match timeout(PATIENCE, opened).await.unwrap_or_else(|late| Err(late.into())) {
                Ok((server, true)) => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.map(|()| server)?,
                Ok((server, false)) => server,
                Err(error) => return client.write_all(response_to(&error).as_bytes()).await,
            }
        };
        server.get_ref().set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }

    /// Connects, through the user's own proxy if there is one, and sends a plain request's head.
    async fn open(&self, target: &Target) -> io::Result<BufReader<TcpStream>> {
        let addresses = self.addresses_of(target).await;
        let scheme = if target.plain.is_some() { "http" } else { "https" };
        let url = format!("{scheme}://{}", target.authority());
        let is_local = addresses.as_ref().is_ok_and(|all| all.iter().all(|it| it.ip().is_loopback()));
        let upstream = url.parse().ok().filter(|_| !is_local).and_then(|url| Matcher::from_env().intercept(&url));
        let Some(upstream) = upstream else {
            let mut server = TcpStream::connect(&*addresses?).await?;
            if let Some((method, path, rest)) = &target.plain {
                server.write_all(&[format!("{method} {path} HTTP/1.1\r\n").as_bytes(), rest, b"\r\n"].concat()).await?;
            }
            return Ok(BufReader::new(server));
        };
        // Behind a proxy, names often cannot be resolved here.
        match addresses {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error),
            _ => open_through(&upstream, target).await,
        }
    }

    /// The addresses that a request may go to. A refusal is `PermissionDenied`.
    async fn addresses_of(&self, target: &Target) -> io::Result<Vec<SocketAddr>> {
        let Target { host, port, .. } = target;
        let permits: Vec<Arc<Permit>> = self.permits.lock().iter().filter_map(Weak::upgrade).collect();
        let rules = || permits.iter().flat_map(|permit| &permit.hosts);
        let refuse = |what: String| {
            for mut refusals in permits.iter().map(|permit| permit.refusals.0.lock()) {
                if refusals.len() < MAX_REFUSALS {
                    refusals.insert(what.clone());
                }
            }
            Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("the sandbox blocks {what}")))
        };
        if !rules().any(|rule| rule.covers(host, *port)) {
            let is_usual = [80, 443].contains(port) && !host.contains(':');
            return refuse(format!("the host {}", if is_usual { host.clone() } else { target.authority() }));
        }
        let is_allowed = |it: &SocketAddr| is_public(it.ip()) || rules().any(|rule| rule.lists(it.ip(), *port));
        let (allowed, private): (Vec<_>, Vec<_>) =
            tokio::net::lookup_host((&**host, *port)).await?.partition(is_allowed);
        match private.first() {
            Some(address) if allowed.is_empty() => refuse(format!("the private address {address}, where {host} leads")),
            _ => Ok(allowed),
        }
    }
}

async fn open_through(upstream: &Intercept, target: &Target) -> io::Result<BufReader<TcpStream>> {
    let (url, authority) = (upstream.uri(), target.authority());
    if url.scheme_str() != Some("http") {
        return Err(io::Error::other("the sandbox can only pass requests on to an http:// proxy"));
    }
    let place = (normalize(url.host().unwrap_or_default()), url.port_u16().unwrap_or(80));
    let mut server = BufReader::new(TcpStream::connect(place).await?);
    // A tunnel for plain requests too: on an open connection to a proxy, a second request could name another host.
    let mut head = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n").into_bytes();
    if let Some(login) = upstream.basic_auth() {
        head.extend([b"Proxy-Authorization: ", login.as_bytes(), b"\r\n"].concat());
    }
    server.write_all(&[&head[..], b"\r\n"].concat()).await?;
    let answer = read_head(&mut server).await?;
    let status = decode_piece(&answer).split(' ').nth(1).unwrap_or_default().to_owned();
    if !status.starts_with('2') {
        return Err(io::Error::other(format!("your own proxy answered {status:.3}")));
    }
    if let Some((method, path, rest)) = &target.plain {
        server.write_all(&[format!("{method} {path} HTTP/1.1\r\n").as_bytes(), rest, b"\r\n"].concat()).await?;
    }
    Ok(server)
}

async fn read_head(stream: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let (mut head, mut stream) = (Vec::new(), stream.take(LONGEST_HEAD));
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if stream.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
    }
    Ok(head)
}

fn response_to(error: &io::Error) -> String {
    let status = match error.kind() {
        io::ErrorKind::PermissionDenied => "403 Blocked by the sandbox",
        io::ErrorKind::InvalidData => "400 Bad Request",
        _ => "502 Bad Gateway",
    };
    let body = format!("{error}\n");
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

impl Target {
    pub fn parse(head: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(head).ok().filter(httparse::Status::is_complete)?;
        let (method, url): (_, http::Uri) = (request.method?, request.path?.parse().ok()?);
        let host = normalize(url.host()?);
        // It is shown to the model and the user, and looked up.
        HostRule::parse(&host).ok().filter(|_| !host.contains('*') && host.len() < 256)?;
        if method == "CONNECT" {
            return Some(Self { host, port: url.port_u16()?, plain: None });
        }
        let mut target = Self { host, port: url.port_u16().unwrap_or(80), plain: None };
        // The server must hear the name that was checked, and hear one request only.
        let name = target.authority();
        let mut rest = format!("Host: {}\r\nConnection: close\r\n", name.trim_end_matches(":80")).into_bytes();
        let is_ours = |name: &str| ["host", "connection", "keep-alive"].contains(&name) || name.starts_with("proxy-");
        for header in request.headers.iter().filter(|header| !is_ours(&header.name.to_ascii_lowercase())) {
            rest.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        target.plain = Some((method.into(), format!("{}{query}", url.path()), rest));
        (url.scheme_str()? == "http").then_some(target)
    }

    fn authority(&self) -> String {
        match self.host.parse::<IpAddr>() {
            Ok(address) => SocketAddr::new(address, self.port).to_string(),
            Err(_) => format!("{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_goes_where_its_url_says_whatever_its_headers_do() {
        let head = b"GET http://good.test@Other.test/a?b HTTP/1.1\r\nHost: good.test\r\nProxy-Authorization: x\r\n\r\n";
        let Target { host, port, plain } = Target::parse(head).unwrap();
        let (_, path, rest) = plain.unwrap();
        assert_eq!((&*host, port, &*path), ("other.test", 80, "/a?b"));
        assert_eq!(rest, b"Host: other.test\r\nConnection: close\r\n");
    }

    #[test]
    fn no_damaged_request_panics_or_names_a_strange_host() {
        let heads = [&b"CONNECT [::1]:443 HTTP/1.1\r\nA: b\r\n\r\n"[..], b"POST http://a.test:8/x HTTP/1.0\r\n\r\n"];
        let mut parsed = 0;
        for seed in 0..20_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut head = heads[random.usize(..2)].to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..head.len());
                head.splice(at..at + random.usize(..2), [random.u8(..128)]);
            }
            if let Some(target) = Target::parse(&head) {
                assert!(target.host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c)), "{target:?}");
                parsed += 1;
            }
        }
        assert!(parsed > 500);
    }
}
