//! The HTTP proxy that is a sandboxed command's only way out.
//!
//! It resolves each name itself and connects to the very address that it checked.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use parking_lot::Mutex;
use rhagent_config::hosts::{HostRule, is_public, normalize};
use rhagent_core::text::decode_piece;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::monitor::{Monitor, Refusal};

const LONGEST_HEAD: u64 = 64 << 10;
const MAX_CONNECTIONS: usize = 256;

const PATIENCE: Duration = Duration::from_secs(30);

/// What one running command may reach, and has opened. Its hosts close when this is dropped.
#[derive(Default)]
pub(crate) struct Permit {
    pub hosts: Mutex<Vec<HostRule>>,
    pub monitor: Monitor,
    /// The device and inode of each of its Unix sockets' files. A TCP socket has the device 0.
    pub sockets: Mutex<HashSet<(u64, u64)>>,
    /// The hosts that have been asked for. It is locked while one is, since that answer may cover the next.
    asked: tokio::sync::Mutex<HashSet<String>>,
}

impl Permit {
    pub fn new(hosts: Vec<HostRule>, monitor: Monitor) -> Self {
        Self { hosts: hosts.into(), monitor, ..Self::default() }
    }

    /// Asks for a host, once, unless it `is_granted`. Notes a refusal if it still is not.
    pub async fn obtain(&self, host: &str, is_granted: impl Fn() -> bool) -> bool {
        let mut asked = self.asked.lock().await;
        if !is_granted()
            && !asked.contains(host)
            && let Some(granted) = self.monitor.ask(host).await
        {
            asked.insert(host.into());
            self.hosts.lock().extend(granted.iter().flat_map(|host| HostRule::parse(host)));
        }
        if !is_granted() {
            self.monitor.refuse(Refusal::Host(host.into()));
        }
        is_granted()
    }
}

/// It serves the hosts of all its running commands, which could pass requests to each other anyway.
#[derive(Default)]
pub(crate) struct Proxy {
    pub port: u16,
    permits: Mutex<Vec<Weak<Permit>>>,
    /// The command that is about to connect from each port.
    expected: Mutex<HashMap<u16, Weak<Permit>>>,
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
    /// Must be called inside a tokio runtime.
    pub fn start() -> io::Result<Arc<Self>> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let proxy = Arc::new(Self { port: socket.local_addr()?.port(), ..Self::default() });
        tokio::spawn(proxy.closed.clone().run_until_cancelled_owned(proxy.clone().serve(socket.listen(1024)?)));
        Ok(proxy)
    }

    pub fn admit(&self, permit: Permit) -> Arc<Permit> {
        let (permit, mut permits) = (Arc::new(permit), self.permits.lock());
        permits.retain(|permit| permit.strong_count() > 0);
        permits.push(Arc::downgrade(&permit));
        permit
    }

    #[cfg(target_os = "linux")]
    pub fn expect(&self, port: u16, permit: &Arc<Permit>) {
        self.expected.lock().insert(port, Arc::downgrade(permit));
    }

    /// Whether a running command has opened this socket.
    #[cfg(target_os = "linux")]
    pub fn owns(&self, socket: (u64, u64)) -> bool {
        self.running().iter().any(|permit| permit.sockets.lock().contains(&socket))
    }

    /// Whether this very address is granted.
    pub fn lists(&self, address: IpAddr, port: u16) -> bool {
        self.has_rule(|rule| rule.lists(address, port))
    }

    fn has_rule(&self, test: impl Fn(&HostRule) -> bool) -> bool {
        self.running().iter().any(|permit| permit.hosts.lock().iter().any(&test))
    }

    fn running(&self) -> Vec<Arc<Permit>> {
        self.permits.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The command that a connection is from. Only a broker can tell; without one it is taken to be the newest.
    fn sender(&self, client: SocketAddr) -> Option<Arc<Permit>> {
        match cfg!(target_os = "linux") {
            true => self.expected.lock().remove(&client.port())?.upgrade(),
            false => self.running().pop(),
        }
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((client, address)) = listener.accept().await else {
                // Descriptors have run out, for now.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (proxy, Some(permit)) = (self.clone(), self.sender(address)) else { continue };
            tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
                let _ = proxy.relay(client, permit).await;
                drop(slot);
            }));
        }
    }

    async fn relay(&self, client: TcpStream, permit: Arc<Permit>) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut client = BufReader::new(client);
        let opened = async {
            let head = timeout(PATIENCE, read_head(&mut client)).await??;
            let target = Target::parse(&head).ok_or(io::ErrorKind::InvalidData)?;
            let addresses = self.addresses_of(&target, &permit).await;
            Ok((timeout(PATIENCE, self.open(&target, addresses)).await??, target.plain.is_none()))
        };
        let mut server = match opened.await {
            Ok((server, true)) => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.map(|()| server)?,
            Ok((server, false)) => server,
            Err(error) => return client.write_all(response_to(&error).as_bytes()).await,
        };
        drop(permit);
        server.get_ref().set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }

    /// Connects, through the user's own proxy if there is one, and sends a plain request's head.
    async fn open(&self, target: &Target, addresses: io::Result<Vec<SocketAddr>>) -> io::Result<BufReader<TcpStream>> {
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

    /// The addresses that a request may go to, which may wait for the user. A refusal is `PermissionDenied`.
    async fn addresses_of(&self, target: &Target, permit: &Permit) -> io::Result<Vec<SocketAddr>> {
        let Target { host, port, .. } = target;
        let refuse = |what| Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("the sandbox blocks {what}")));
        let is_usual = [80, 443].contains(port) && host != "localhost" && host.parse::<IpAddr>().is_err();
        let name = if is_usual { host.clone() } else { target.authority() };
        let is_covered = || self.has_rule(|rule| rule.covers(host, *port));
        if !is_covered() && !permit.obtain(&name, is_covered).await {
            return refuse(format!("the host {name}"));
        }
        let mut addresses: Vec<SocketAddr> = tokio::net::lookup_host((&**host, *port)).await?.collect();
        let is_allowed = |it: &SocketAddr| is_public(it.ip()) || self.lists(it.ip(), *port);
        if let Some(first) = addresses.first().filter(|_| !addresses.iter().any(is_allowed))
            && !permit.obtain(&first.to_string(), || is_allowed(first)).await
        {
            return refuse(format!("the private address {first}, where {host} leads"));
        }
        addresses.retain(is_allowed);
        Ok(addresses)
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
