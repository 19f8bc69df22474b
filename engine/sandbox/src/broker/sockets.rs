//! Lets a command reach the proxy, its conversation's own servers, and the granted ports of this machine.
//!
//! The broker makes each socket and keeps a copy until it is connected or listens, because containers refuse the call
//! that would fetch one later. Each is tied to the loopback device for good, so even a server on 0.0.0.0 is local.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET, SOCK_STREAM};
use parking_lot::Mutex;
use rustix::fs;
use rustix::io::{Errno, Result};
use rustix::net::{self, SocketAddrUnix};

use super::call::{Answer, Call, Reply, checked};
use crate::layout::Setup;
use crate::monitor::Refusal;
use crate::proxy::{Permit, Proxy};

/// Sockets, each with its inode.
type Copies = VecDeque<(u64, Arc<OwnedFd>)>;

/// We do not learn of a socket that is closed unused, so the oldest copies make room.
const MAX_COPIES: usize = 256;

#[derive(Clone)]
pub(super) struct Sockets {
    copies: Arc<Mutex<Copies>>,
    pub proxy: Arc<Proxy>,
    pub permit: Arc<Permit>,
    reserved_ports: Vec<u16>,
}

impl Sockets {
    pub fn new(setup: &Setup) -> Self {
        let (proxy, permit) = (setup.proxy.clone(), setup.permit.clone());
        Self { copies: Arc::default(), proxy, permit, reserved_ports: setup.reserved_ports.into() }
    }

    /// A datagram names its address in memory, with no `connect`, so there are none.
    pub fn make(&self, family: i32, kind: i32, protocol: i32) -> Answer {
        match (family, kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK), protocol) {
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP) | (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET, 0) => {}
            // This is how programs list the machine's addresses.
            (AF_NETLINK, SOCK_RAW | SOCK_DGRAM, libc::NETLINK_ROUTE) => {}
            _ => return Err(Errno::ACCESS),
        }
        // SAFETY: takes plain numbers, and gives a new descriptor that nothing else owns.
        let file =
            unsafe { OwnedFd::from_raw_fd(checked(libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol))? as i32) };
        let inode = fs::fstat(&file)?.st_ino;
        if let AF_INET | AF_INET6 = family {
            let (level, option) = (libc::SOL_SOCKET, libc::SO_BINDTODEVICE);
            // SAFETY: the name is as long as stated. Undoing this takes a capability that the command lacks.
            checked(unsafe { libc::setsockopt(file.as_raw_fd(), level, option, c"lo".as_ptr().cast(), 3) })?;
            self.permit.sockets.lock().insert((0, inode));
        }
        let mut copies = self.copies.lock();
        if copies.len() == MAX_COPIES {
            copies.pop_front();
        }
        copies.push_back((inode, rustix::io::fcntl_dupfd_cloexec(&file, 0)?.into()));
        Ok(Reply::File { file, closes_on_exec: kind & libc::SOCK_CLOEXEC != 0, is_shared: false })
    }

    /// Our copy of the socket that a call is about. We have none of one that is in use.
    pub fn copy(&self, call: &Call) -> Result<Option<Arc<OwnedFd>>> {
        let about = fs::fstat(call.file(call.arguments()[0] as i32)?)?;
        if !fs::FileType::from_raw_mode(about.st_mode).is_socket() {
            return Err(Errno::NOTSOCK);
        }
        Ok(self.copies.lock().iter().find(|(inode, _)| *inode == about.st_ino).map(|(_, copy)| copy.clone()))
    }

    pub fn release(&self, socket: &Arc<OwnedFd>) {
        self.copies.lock().retain(|(_, copy)| !Arc::ptr_eq(copy, socket));
    }

    /// Each conversation has such names to itself.
    pub fn private(&self, name: &[u8]) -> Result<SocketAddrUnix> {
        let prefix = format!("box{}/", self.proxy.port).into_bytes();
        SocketAddrUnix::new_abstract_name(&[&prefix, name.strip_prefix(&*prefix).unwrap_or(name)].concat())
    }

    /// For each socket that listens on a port, whether it is the conversation's.
    fn listeners(&self, port: u16) -> Vec<bool> {
        const LISTENING: &str = "0A";
        let (port, mut found) = (format!(":{port:04X}"), Vec::new());
        for table in ["/proc/self/net/tcp", "/proc/self/net/tcp6"].into_iter().flat_map(File::open) {
            for row in BufReader::new(table).lines().skip(1).map_while(|row| row.ok()) {
                // Those that listen come first.
                let [_, address, _, LISTENING, _, _, _, _, _, inode, ..] =
                    row.split_whitespace().collect::<Vec<_>>()[..]
                else {
                    break;
                };
                found.extend(address.ends_with(&port).then(|| self.proxy.owns((0, inode.parse().unwrap_or(0)))));
            }
        }
        found
    }

    pub fn bind_port(&self, socket: &Arc<OwnedFd>, address: SocketAddr) -> Result<()> {
        let port = address.port();
        if port != 0 {
            if self.reserved_ports.contains(&port) || self.listeners(port).contains(&false) {
                self.permit.monitor.refuse(Refusal::Port(port));
                return Err(Errno::ADDRINUSE);
            }
            // Programs find a free port by binding and closing a socket, and our copy of that still holds it.
            self.copies.lock().retain(|(_, copy)| port_of(copy) != Some(port));
        }
        net::bind(socket, &address)
    }

    /// This may wait for the user.
    pub fn connect_port(&self, socket: &OwnedFd, address: SocketAddr) -> Result<()> {
        let (host, port) = (address.ip().to_canonical(), address.port());
        let host = if host.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { host };
        if !host.is_loopback() {
            self.permit.monitor.refuse(Refusal::Direct(address.to_string()));
            return Err(Errno::NETUNREACH);
        } else if host == Ipv4Addr::LOCALHOST && port == self.proxy.port {
            // The proxy knows the command by the port that it comes from.
            let any: IpAddr =
                if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
            let _ = net::bind(socket, &SocketAddr::new(any, 0));
            self.proxy.expect(port_of(socket).unwrap_or(0), &self.permit);
        } else if !self.proxy.lists(host, port) {
            let listeners = self.listeners(port);
            let is_usual = host == Ipv4Addr::LOCALHOST || host == Ipv6Addr::LOCALHOST;
            let name = if is_usual { format!("localhost:{port}") } else { SocketAddr::new(host, port).to_string() };
            let is_granted = || futures::executor::block_on(self.permit.obtain(&name, || self.proxy.lists(host, port)));
            if listeners.is_empty() || (listeners.contains(&false) && !is_granted()) {
                return Err(Errno::CONNREFUSED);
            }
        }
        net::connect(socket, &address)
    }
}

pub(super) fn port_of(socket: &OwnedFd) -> Option<u16> {
    SocketAddr::try_from(net::getsockname(socket).ok()?).ok().map(|address| address.port())
}
