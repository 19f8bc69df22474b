//! What the broker of one command knows.

use std::collections::HashSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use parking_lot::RwLock;
use rustix::io::{Errno, Result};

use super::sockets::Sockets;
use super::walk::Tree;
use super::zones::{Zone, Zones};
use crate::layout::Setup;
use crate::monitor::{Monitor, Refusal};

/// Held alone to move something, and shared to make something. Otherwise one command could make `.git` in a temporary
/// folder just as another moved that into the project.
pub(super) static MOVES: RwLock<()> = RwLock::new(());

pub(crate) struct Broker {
    pub(super) tree: Tree,
    pub(super) zones: Zones,
    pub(super) monitor: Monitor,
    pub(super) sockets: Sockets,
    /// The inner end of each terminal that the command has made.
    pub(super) terminals: Vec<OwnedFd>,
    /// The System V memory that it has made.
    pub(super) segments: HashSet<i32>,
    pub(super) has_left_session: bool,
}

impl Broker {
    /// `root` is the top of the file tree as the command sees it.
    pub fn new(root: OwnedFd, zones: Zones, setup: &Setup) -> io::Result<Self> {
        let (tree, monitor, sockets) = (Tree::new(root)?, setup.permit.monitor.clone(), Sockets::new(setup));
        Ok(Self {
            tree,
            zones,
            monitor,
            sockets,
            terminals: Vec::new(),
            segments: HashSet::new(),
            has_left_session: false,
        })
    }

    /// Refuses a change outside the zones that may change.
    pub(super) fn admit(&self, path: &Path, zone: Zone) -> Result<Zone> {
        if zone == Zone::Project {
            self.monitor.note_write(self.zones.real(path).into());
        }
        if zone.is_writable() { Ok(zone) } else { Err(self.refuse_write(path)) }
    }

    pub(super) fn refuse_write(&self, path: &Path) -> Errno {
        self.monitor.refuse(Refusal::Write(path.into()));
        Errno::ROFS
    }
}
