//! How a native function finds the host's settings and environment.

use std::sync::{Arc, OnceLock};

use rhagent_config::Config;
use rhagent_core::script::{Invocation, Library};
use rhagent_tools::Environment;

use crate::catalog::Instructions;

/// A library does not hold the toolbox, since tools hold the library.
pub trait HostedLibrary {
    fn environment(&self) -> Arc<Environment>;

    /// Set once the catalog is loaded.
    fn instructions(&self) -> Arc<OnceLock<Arc<Instructions>>>;
}

impl HostedLibrary for Library {
    fn environment(&self) -> Arc<Environment> {
        self.memory.get::<OnceLock<Arc<Environment>>>().get().expect("the host made this library").clone()
    }

    fn instructions(&self) -> Arc<OnceLock<Arc<Instructions>>> {
        self.memory.get()
    }
}

pub trait Hosted {
    /// The settings as they are now, which a reload may have changed.
    fn config(&self) -> Arc<Config>;
}

impl Hosted for Invocation {
    fn config(&self) -> Arc<Config> {
        self.host().map_or_else(|_| self.library.environment(), |host| host.library().environment()).config.clone()
    }
}
