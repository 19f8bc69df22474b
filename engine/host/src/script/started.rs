//! The jobs and processes that scripts have started beside one conversation, so that each can be listed and stopped.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;
use rhagent_core::script::extension::name_of;
use rhagent_core::script::{Fallible, Invocation};
use rhagent_core::{Background, Error, Result};
use rhai::NativeCallContext;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

/// How many that have ended are remembered, for their results.
const MAX_ENDED: usize = 100;

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Job,
    Process,
}

#[derive(Clone)]
pub struct Started {
    kind: Kind,
    /// `EXTENSION:NAME`.
    id: String,
    began: Instant,
    /// Asks it to end.
    pub stop: CancellationToken,
    /// Cancelled once it has ended.
    pub done: CancellationToken,
}

type Held = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
struct Registry(Mutex<Vec<(Started, Held)>>);

fn registry(background: &Background) -> Arc<Registry> {
    background.started().0.get()
}

impl Started {
    pub fn new(kind: Kind, owner: &str, name: &str) -> Self {
        let (id, stop, done) =
            (format!("{}:{name}", name_of(owner)), CancellationToken::new(), CancellationToken::new());
        Self { kind, id, began: Instant::now(), stop, done }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn is_running(&self) -> bool {
        !self.stop.is_cancelled() && !self.done.is_cancelled()
    }

    fn is(&self, other: &Self) -> bool {
        (self.kind, &self.id) == (other.kind, &other.id)
    }

    /// What was last added under this name.
    pub fn find<T: Any + Send + Sync>(&self, background: &Background) -> Option<Arc<T>> {
        registry(background).0.lock().iter().find(|(it, _)| it.is(self))?.1.clone().downcast().ok()
    }

    /// Stops any other of this name, and adds what `start` gives. The conversation's end stops it.
    pub fn add<T: Any + Send + Sync>(
        &self,
        invocation: &Invocation,
        start: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let (memory, ended) = invocation.background().started();
        let (registry, most) = (memory.get::<Registry>(), invocation.library.config.limits.background_jobs);
        let mut all = registry.0.lock();
        if ended.is_cancelled() {
            return Err(Error::failed("the conversation has ended"));
        } else if all.iter().filter(|(it, _)| it.is_running() && !it.is(self)).count() >= most {
            let full = Error::failed(format!("{most} jobs and processes of scripts are running"));
            return Err(full.help("/ps stops one, and `background_jobs` under [limits] allows more"));
        }
        for (earlier, _) in all.extract_if(.., |(it, _)| it.is(self)).filter(|(it, _)| it.is_running()) {
            earlier.stop.cancel();
        }
        let held = Arc::new(start()?);
        all.push((self.clone(), held.clone()));
        if let Some(oldest) = all.iter().position(|(it, _)| !it.is_running()).filter(|_| all.len() > most + MAX_ENDED) {
            all.remove(oldest);
        }
        let Self { stop, done, .. } = self.clone();
        tokio::spawn(async move {
            tokio::select! { biased; () = done.cancelled() => {} () = ended.cancelled() => stop.cancel() }
        });
        Ok(held)
    }
}

/// A row for each that is running, and for each message that waits: `id`, `kind`, and `seconds` or `text`.
pub fn list_started(background: &Background) -> Value {
    let row = |it: &Started| json!({ "id": it.id, "kind": it.kind, "seconds": it.began.elapsed().as_secs() });
    let mut rows: Vec<Value> =
        registry(background).0.lock().iter().filter(|(it, _)| it.is_running()).map(|(it, _)| row(it)).collect();
    background.with_wakes(|wakes| {
        rows.extend(wakes.iter().map(|it| json!({ "id": it.source, "kind": "message", "text": it.text })))
    });
    rows.into()
}

/// Stops what has this id, or all of the extension that has this name. Says whether there was anything.
pub fn stop_started(background: &Background, id: &str) -> bool {
    let before = list_started(background);
    let fits = |it: &Started| it.id == id || it.id.strip_prefix(id).is_some_and(|rest| rest.starts_with(':'));
    registry(background).0.lock().iter().filter(|(it, _)| fits(it)).for_each(|(it, _)| it.stop.cancel());
    background.with_wakes(|wakes| wakes.retain(|wake| wake.source != id));
    list_started(background).as_array().map(Vec::len) < before.as_array().map(Vec::len)
}

/// The script that calls a function which waits or has an effect.
pub fn acting(context: &NativeCallContext) -> Fallible<Arc<Invocation>> {
    let invocation = Invocation::of(context)?;
    match invocation.is_drawing.load(Relaxed) {
        true => {
            Err(format!("`{}` cannot be used while the screen is drawn; use it in a hook", context.fn_name()).into())
        }
        false => Ok(invocation),
    }
}

/// The extension whose code makes this call, also through a module, or else the script.
pub fn owner_of(context: &NativeCallContext, invocation: &Invocation) -> Arc<str> {
    let mut files = context.call_source().into_iter().chain(context.iter_namespaces().filter_map(|it| it.id()));
    files.find_map(|file| invocation.library.extension_at(file)).unwrap_or_else(|| invocation.owner())
}
