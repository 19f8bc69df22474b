//! The exit codes.

use rhagent_core::{Error, ErrorKind, Status};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Exit(pub u8);

impl Exit {
    pub const OK: Self = Self(0);
    pub const FAILED: Self = Self(1);
    pub const USAGE: Self = Self(2);
    pub const HUNG_UP: Self = Self(128 + libc::SIGHUP as u8);
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        Self(match status {
            Status::Ok => 0,
            Status::Failed => 1,
            Status::Limit => 3,
            Status::Blocked => 4,
            Status::Interrupted => 130,
        })
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Config => Self::USAGE,
            _ => rhagent_core::RunResult::from_error(error).status.into(),
        }
    }
}
