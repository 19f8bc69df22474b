//! Writes the engine's `tracing` events to the file that `$RHAGENT_LOG` names. Without that, nothing is set up.
//!
//! Keys are masked. Other crates' events are left out, since they can hold secrets that we do not know.

use std::fmt::{Debug, Write as _};
use std::fs::{File, OpenOptions};
use std::io::Write as _;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use parking_lot::Mutex;
use rhagent_config::{Config, NAMES};
use rhagent_core::text::escape_controls;
use rhagent_core::{Error, Result};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

struct Log {
    file: File,
    configs: Mutex<Vec<Arc<Config>>>,
}

pub fn start() -> Result<()> {
    let variable = NAMES.variable("LOG");
    let Some(path) = std::env::var_os(&variable).filter(|it| !it.is_empty()) else { return Ok(()) };
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path).map_err(|error| {
        Error::config(format!("cannot write the log: {error}"))
            .in_file(path)
            .help(format!("change or unset {variable}"))
    })?;
    // A Python program may run the command line more than once, and then the first log goes on.
    let _ = tracing::subscriber::set_global_default(Log { file, configs: Mutex::default() });
    Ok(())
}

/// Masks the keys of these settings from now on.
pub fn mask_keys_of(config: &Arc<Config>) {
    tracing::dispatcher::get_default(|it| it.downcast_ref::<Log>().map(|log| log.configs.lock().push(config.clone())));
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && metadata.target().starts_with("rhagent")
    }

    fn event(&self, event: &Event) {
        let mut line = format!("{:.3} {}:", jiff::Timestamp::now(), event.metadata().target());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ =
                if field.name() == "message" { write!(line, " {value:?}") } else { write!(line, " {field}={value:?}") };
        });
        self.configs.lock().iter().for_each(|config| config.keys.mask_in_place(&mut line));
        let _ = (&self.file).write_all(format!("{}\n", escape_controls(&line)).as_bytes());
    }

    // No span is ever enabled.
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
