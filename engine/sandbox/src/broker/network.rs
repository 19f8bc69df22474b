//! Binds and connects a command's sockets, to the addresses that it gave at the moment of its call.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX};
use rustix::fs::{self, AtFlags};
use rustix::io::{Errno, Result};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{self, SocketAddrUnix};

use super::call::{Answer, Call, DONE, Reply};
use super::sockets::port_of;
use super::state::{Broker, MOVES};
use crate::monitor::Refusal;

enum Address {
    Internet(SocketAddr),
    Path(Vec<u8>),
    /// The name of a Unix socket that is not in the file tree.
    Abstract(Vec<u8>),
    Kernel,
}

impl Address {
    fn of(call: &Call) -> Result<Self> {
        let [_, address, length, ..] = call.arguments();
        let bytes = call.bytes(address, (length as u32 as usize).min(size_of::<libc::sockaddr_un>()))?;
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let internet = |host: Option<IpAddr>| {
            let (host, port) = host.zip(rest.first_chunk()).ok_or(Errno::INVAL)?;
            Ok(Self::Internet(SocketAddr::new(host, u16::from_be_bytes(*port))))
        };
        match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (AF_INET, [_, _, host @ ..]) => internet(host.first_chunk::<4>().map(|it| (*it).into())),
            (AF_INET6, [_, _, _, _, _, _, host @ ..]) => internet(host.first_chunk::<16>().map(|it| (*it).into())),
            (AF_UNIX, [0, name @ ..]) => Ok(Self::Abstract(name.into())),
            (AF_UNIX, []) => Ok(Self::Abstract(fastrand::u64(..).to_string().into())),
            (AF_UNIX, path) => Ok(Self::Path(path.iter().copied().take_while(|byte| *byte != 0).collect())),
            (AF_NETLINK, _) => Ok(Self::Kernel),
            _ => Err(Errno::AFNOSUPPORT),
        }
    }
}

impl Broker {
    pub(super) fn bind(&self, call: &Call) -> Answer {
        let socket = self.sockets.copy(call)?.ok_or(Errno::INVAL)?;
        match Address::of(call)? {
            Address::Internet(address) => self.sockets.bind_port(&socket, address)?,
            Address::Abstract(name) => net::bind(socket, &self.sockets.private(&name)?)?,
            Address::Path(path) => return self.bind_path(call, &socket, path),
            Address::Kernel => {
                self.sockets.release(&socket);
                net::bind(socket, &SocketAddrNetlink::new(0, 0))?;
            }
        }
        Ok(DONE)
    }

    fn bind_path(&self, call: &Call, socket: &OwnedFd, path: Vec<u8>) -> Answer {
        let _alone = MOVES.write();
        let entry = self.vacant(&call.named(libc::AT_FDCWD, path)?);
        let entry = entry.map_err(|errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno })?;
        self.admit_name(&entry.path)?;
        // Programs hand on the address that their socket reports, so use the plain path if it leads there for us too.
        let identity = |about: fs::Stat| (about.st_dev, about.st_ino);
        let is_plain =
            entry.path.parent().is_some_and(|it| fs::stat(it).map(identity) == fs::fstat(&entry.folder).map(identity));
        let held = Path::new("/proc/self/fd").join(entry.folder.as_raw_fd().to_string()).join(&entry.name);
        let plain = SocketAddrUnix::new(&entry.path).ok().filter(|_| is_plain);
        net::bind(socket, &plain.map_or_else(|| SocketAddrUnix::new(held), Ok)?)?;
        self.sockets.permit.sockets.lock().insert(identity(entry.about()?));
        self.finish(&entry, Some(self.tree.mode_for(call, 0o777)?.0))
    }

    /// Whichever socket the kernel then finds, it is tied to the loopback device.
    pub(super) fn listen(&self, call: &Call) -> Answer {
        if let Some(socket) = self.sockets.copy(call)? {
            self.sockets.release(&socket);
            port_of(&socket).filter(|port| *port != 0).inspect(|port| self.monitor.announce(*port));
        }
        Ok(Reply::Continue)
    }

    pub(super) fn connect(&self, call: &Call) -> Answer {
        let (sockets, socket) = (self.sockets.clone(), self.sockets.copy(call)?.ok_or(Errno::ISCONN)?);
        let (address, mut file) = (Address::of(call)?, None);
        if let Address::Path(path) = &address {
            let found = self.tree.find(&call.named(libc::AT_FDCWD, path.clone())?, AtFlags::empty())?;
            let is_own = sockets.proxy.owns(found.identity());
            if !is_own || !self.zones.of_file(&found).is_writable() {
                self.monitor.refuse(Refusal::Socket(found.path));
                return Err(Errno::CONNREFUSED);
            }
            file = Some(found);
        }
        call.later(move |_| {
            let connected = match (address, &file) {
                (Address::Internet(address), _) => sockets.connect_port(&socket, address),
                (Address::Abstract(name), _) => net::connect(&socket, &sockets.private(&name)?),
                (_, Some(found)) => net::connect(&socket, &SocketAddrUnix::new(found.handle())?),
                _ => Err(Errno::ACCESS),
            };
            if let Ok(()) | Err(Errno::INPROGRESS) = connected {
                sockets.release(&socket);
            }
            connected.map(|()| DONE)
        })
    }
}
