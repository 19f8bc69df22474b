//! Makes a sandboxed command's system calls for it, on Linux, with no namespace and no privilege.
//!
//! Landlock lets the command change nothing, and seccomp sends here each call that opens, changes or connects. The
//! broker copies the arguments once, turns paths into descriptors, judges those, and acts on the same descriptors.
//! It lets the kernel continue a call only if the verdict rests on registers, which no other thread can change.
//!
//! Each command has a broker thread. That thread is itself held by Landlock to what the command may write, and starts
//! the command, so the kernel lets it inspect the command's processes and no others.

mod call;
mod dispatch;
mod metadata;
mod names;
mod network;
mod open;
mod processes;
mod sockets;
mod state;
mod walk;
mod zones;

pub(crate) use state::Broker;
pub(crate) use zones::Zones;
