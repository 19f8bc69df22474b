//! One agent at work: its fixed set of tools, and what it shares with its subagents.

use crate::types::Background;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::controls::Controls;
use super::hooks::{Hook, HookAnswer, HookContext, HookData};
use super::loaded::Runtime;
use super::options::{RunOptions, Scope};
use super::traits::Tracker;
use crate::records::budget::Budget;
use crate::records::history::History;
use crate::records::log::{Log, LoggedValues};
use crate::records::transcript::Record;
use crate::types::text::random_id;
use crate::types::{
    Agent, Entry, Error, Event, EventKind, EventSink, Memory, Place, Result, ServedModel, StopReason, Stores, Usage,
    ValueMap,
};

/// How long `on_end` and `on_event` may still take once their run is cancelled.
const TIME_TO_WIND_UP: Duration = Duration::from_secs(2);

struct Unsaved(String);

/// What a top run and its subagents have in common.
pub struct Shared {
    pub runtime: Arc<Runtime>,
    pub options: RunOptions,
    pub place: Place,
    pub controls: Controls,
    pub effort: Option<String>,
    /// The conversation's id if it is saved, and otherwise a name for as long as it lasts.
    conversation: String,
    /// Some call needed an approval that nobody was there to give.
    pub blocked: AtomicBool,
    pub subagent_slots: Semaphore,
    pub ends_processes: CancellationToken,
    pub sink: EventSink,
    /// The conversation's, or that of the one whose hook started this.
    pub memory: Memory,
    pub background: Arc<Background>,
    pub tracker: Option<Arc<dyn Tracker>>,
    /// Weak, so that a conversation's file is free as soon as its last handle is dropped.
    log: Weak<Mutex<Log>>,
    cancel: CancellationToken,
    cancelled_at: OnceLock<Instant>,
    /// The delivery of the latest event to `on_event`. Each waits for the one before it, which keeps them in order.
    delivery: Mutex<Option<JoinHandle<()>>>,
}

impl Shared {
    pub fn new(
        runtime: Arc<Runtime>,
        sink: EventSink,
        log: &Arc<Mutex<Log>>,
        options: RunOptions,
        cancel: CancellationToken,
    ) -> Arc<Self> {
        let config = &runtime.config;
        let controls = runtime.controls_of(&options).clone();
        let effort = options.effort.clone().or_else(|| controls.get(|it| it.effort.clone()));
        let place = options.place.clone().unwrap_or_else(|| Place::new(config.root.clone(), config.cwd.clone()));
        let outermost = options.scope.logs.iter().find_map(Weak::upgrade).unwrap_or_else(|| log.clone());
        let memory = outermost.lock().shared_memory.clone();
        let conversation = outermost.lock().id();
        let conversation = conversation
            .unwrap_or_else(|| memory.get::<OnceLock<Unsaved>>().get_or_init(|| Unsaved(random_id())).0.clone());
        let own_tracker = || {
            let (log, project) = (log.lock(), runtime.project.as_ref()?);
            let file = log.transcript.as_ref().map(|transcript| &*transcript.path);
            (log.takes_snapshots || file.is_some()).then(|| project.tracker(file, log.takes_snapshots))
        };
        let tracker = options.scope.tracker.clone().or_else(own_tracker);
        Arc::new(Self {
            tracker: tracker.filter(|_| place.root == config.root),
            background: options.scope.background.clone().unwrap_or_else(|| runtime.memory.get()),
            place,
            memory,
            conversation,
            effort: effort.or_else(|| config.effort.clone()),
            blocked: false.into(),
            subagent_slots: Semaphore::new(config.limits.subagents.get() as usize),
            ends_processes: options.ends_processes.clone().unwrap_or_default(),
            log: Arc::downgrade(log),
            cancelled_at: OnceLock::new(),
            delivery: Mutex::default(),
            controls,
            options,
            sink,
            cancel,
            runtime,
        })
    }

    /// The same for a subagent that works somewhere else.
    pub fn moved_to(&self, place: Place, ends_processes: CancellationToken) -> Arc<Self> {
        let options = RunOptions { place: Some(place), ends_processes: Some(ends_processes), ..self.options.clone() };
        let log = self.log.upgrade().unwrap_or_default();
        Self::new(self.runtime.clone(), self.sink.clone(), &log, options, self.cancel.clone())
    }

    /// The same for work that outlives the turn, and so is no part of what a rewind takes back.
    pub fn detached(&self, cancel: CancellationToken) -> Arc<Self> {
        let options = RunOptions { ends_processes: Some(cancel.clone()), ..self.options.clone() };
        let (background, log) = (self.background.clone(), self.log.upgrade().unwrap_or_default());
        let sink = Arc::new(move |event| background.emit(event));
        let mut shared = Self::new(self.runtime.clone(), sink, &log, options, cancel);
        Arc::get_mut(&mut shared).into_iter().for_each(|shared| shared.tracker = None);
        shared
    }

    /// Notes that nobody was there to approve a call. Going on from here later would hide that, so a journal forgets.
    pub fn block(&self) {
        self.blocked.store(true, std::sync::atomic::Ordering::Relaxed);
        if let Some((journal, key)) = self.log.upgrade().and_then(|log| log.lock().journal.take()) {
            journal.forget(&key, false);
        }
    }

    /// Waits until `on_event` has seen every event so far.
    pub async fn delivered(&self) {
        let latest = self.delivery.lock().take();
        if let Some(latest) = latest {
            let _ = latest.await;
        }
    }
}

/// Where a worker stands among the runs.
pub struct Identity {
    pub run: String,
    /// The run that dispatched it, or whose hook started it.
    pub parent: Option<String>,
    /// The call that dispatched it.
    pub call: Option<String>,
    /// All that it counts against. The first is its own, and its subagents count there too.
    pub budgets: Vec<Budget>,
    pub cancel: CancellationToken,
}

pub struct Worker {
    pub shared: Arc<Shared>,
    pub id: Identity,
    pub agent: Arc<Agent>,
    /// `None` for a script or a person who calls tools directly. Hooks may change it.
    pub model: Mutex<Option<Arc<dyn ServedModel>>>,
    pub tools: Vec<Entry>,
    pub memory: Memory,
    values: Arc<ValueMap>,
    began: Instant,
    me: Weak<Self>,
}

impl Worker {
    pub fn new(shared: Arc<Shared>, id: Identity, agent: Arc<Agent>, tools: Vec<Entry>) -> Arc<Self> {
        let of_conversation = shared.log.upgrade().filter(|_| id.call.is_none()).map(|log| log.lock().memory.clone());
        let (memory, model, values) = (of_conversation.unwrap_or_default(), Mutex::default(), Arc::default());
        Arc::new_cyclic(|me| Self {
            shared,
            id,
            agent,
            model,
            tools,
            memory,
            values,
            began: Instant::now(),
            me: me.clone(),
        })
    }

    pub fn runtime(&self) -> &Runtime {
        &self.shared.runtime
    }

    /// Whether its messages are the conversation's own.
    pub fn is_top(&self) -> bool {
        self.id.call.is_none()
    }

    pub fn mode(&self) -> String {
        self.runtime().mode(&self.shared.controls)
    }

    /// What it and its subagents have spent.
    pub fn spent(&self) -> &Budget {
        &self.id.budgets[0]
    }

    pub fn event(&self, kind: EventKind) -> Event {
        Event {
            parent: self.id.parent.clone(),
            call: self.id.call.clone(),
            ..Event::new(kind, &self.agent.name, &self.id.run)
        }
    }

    pub fn emit(&self, kind: EventKind) {
        let event = self.event(kind);
        self.show_to_hooks(&event);
        (self.shared.sink)(event);
    }

    /// Has `on_event` called, without waiting for it.
    pub fn show_to_hooks(&self, event: &Event) {
        let Some(me) = self.runtime().hooks.listens_to(&event.kind).then(|| self.me.upgrade()).flatten() else {
            return;
        };
        let (data, mut delivery) = (self.with_common_fields(HookData::of(json!(event))), self.shared.delivery.lock());
        let earlier = delivery.take();
        *delivery = Some(tokio::spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            me.inform(Hook::Event, data).await;
        }));
    }

    pub fn notice(&self, level: &str, text: &str) {
        self.emit(EventKind::Notice { level: level.into(), text: self.runtime().config.keys.mask(text).into() });
    }

    /// Writes a record down, and applies it to the history.
    pub fn record(&self, history: &mut History, record: Record) {
        match &record {
            _ if self.is_top() => self.write(&record),
            Record::Message(message) => {
                let (run, agent) = (self.id.run.clone(), self.agent.name.clone());
                self.write(&Record::Subagent { run, agent, message: message.clone() });
            }
            _ => {}
        }
        history.apply(record);
    }

    /// Writes to its own conversation. What a hook's work spends or edits is written to the hook's too.
    pub fn write(&self, record: &Record) {
        let is_passed_up = matches!(record, Record::Spent { .. } | Record::Changes(_));
        let outer = self.shared.options.scope.logs.iter().filter(|_| is_passed_up);
        for log in outer.chain([&self.shared.log]).filter_map(Weak::upgrade) {
            log.lock().record(record, &self.runtime().config);
            let fault = log.lock().fault.take();
            if let Some(error) = fault {
                self.notice("warning", &format!("the conversation cannot be saved from here on: {error}"));
            }
        }
    }

    /// Counts one request, at the price that its model has now.
    pub fn spend(&self, model: &dyn ServedModel, usage: Usage, took: Duration) {
        let cost = model.cost(usage);
        self.id.budgets.iter().for_each(|budget| budget.spend(usage, cost));
        self.write(&Record::Spent { usage, cost, model: Some(model.name().to_owned()) });
        self.emit(EventKind::Step { model: model.name().to_owned(), usage, cost, ms: took.as_millis() as u64 });
    }

    pub fn stores(&self, starting: bool) -> Stores {
        let (log, config) = (self.shared.log.clone(), self.runtime().config.clone());
        Stores { run: self.values.clone(), conversation: Arc::new(LoggedValues { log, config, starting }) }
    }

    pub fn is_saved(&self) -> bool {
        self.shared.log.upgrade().is_some_and(|log| log.lock().id().is_some())
    }

    pub fn has_hook(&self, hook: Hook) -> bool {
        self.runtime().hooks.has(hook)
    }

    /// Runs a hook of each extension, until one denies or stops. A hook that fails is an error.
    pub async fn consult(&self, hook: Hook, data: HookData) -> Result<HookData> {
        let context = self.hook_context(hook, self.id.cancel.clone());
        let fired = self.runtime().hooks.fire(&self.shared.runtime, hook, self.with_common_fields(data), context);
        self.id.cancel.run_until_cancelled(fired).await.ok_or_else(Error::interrupted)?
    }

    /// Like [`consult`](Self::consult), but a denial or a stop is an error too.
    pub async fn fire(&self, hook: Hook, data: HookData) -> Result<HookData> {
        let seen = self.consult(hook, data).await?;
        match (seen.denial(), seen.answers.last()) {
            (Some(reason), _) => Err(Error::failed(format!("denied: {reason}"))),
            (_, Some(HookAnswer::Stop(reason))) => Err(Error::limit(StopReason::Hook, reason)),
            _ => Ok(seen),
        }
    }

    /// Runs a hook even if the run was cancelled, but lets it hold that up only briefly. `None` unless all went well.
    pub async fn inform(&self, hook: Hook, data: HookData) -> Option<HookData> {
        let Shared { runtime, cancel, cancelled_at, .. } = &*self.shared;
        let out_of_time = async {
            cancel.cancelled().await;
            tokio::time::sleep_until((*cancelled_at.get_or_init(Instant::now) + TIME_TO_WIND_UP).into()).await;
        };
        let hook_context = self.hook_context(hook, CancellationToken::new());
        tokio::select! {
            biased;
            () = out_of_time => None,
            seen = runtime.hooks.fire(runtime, hook, self.with_common_fields(data), hook_context) => {
                seen.ok().filter(|it| it.answers.is_empty())
            }
        }
    }

    /// Adds the fields that every hook's argument has.
    fn with_common_fields(&self, mut data: HookData) -> HookData {
        let Shared { place, controls, .. } = &*self.shared;
        let common = [
            ("agent", json!(self.agent.name)),
            ("subagent", json!(self.id.parent.is_some())),
            ("conversation", json!(self.shared.conversation)),
            ("root", json!(place.root.to_string_lossy())),
            ("cwd", json!(place.cwd.to_string_lossy())),
            ("usage", json!(self.spent().usage())),
            ("cost", json!(self.spent().cost())),
            ("mode", json!(self.mode())),
            ("interactive", json!(controls.has_approver())),
            ("seconds", json!(self.began.elapsed().as_secs_f64())),
        ];
        for (name, value) in common {
            data.fields.entry(name).or_insert(value);
        }
        data
    }

    pub fn hook_context(&self, hook: Hook, cancel: CancellationToken) -> HookContext {
        let Shared { options, place, controls, log, sink, ends_processes, .. } = &*self.shared;
        let logs = options.scope.logs.iter().chain([log]).cloned().collect();
        let options = RunOptions {
            place: Some(place.clone()),
            budgets: self.id.budgets.clone(),
            is_unattended: options.is_unattended,
            controls: Some(controls.clone()),
            scope: Scope {
                run: Some(self.id.run.clone()),
                logs,
                tracker: self.shared.tracker.clone(),
                muted: options.scope.muted.clone(),
                background: Some(self.shared.background.clone()),
            },
            requester: options.requester,
            ends_processes: Some(ends_processes.clone()),
            ..RunOptions::new()
        };
        let me = self.me.clone();
        let emit = move |kind| match me.upgrade() {
            // Otherwise a listener that logs would hear itself without end.
            Some(me) if hook == Hook::Event => (me.shared.sink)(me.event(kind)),
            Some(me) => me.emit(kind),
            None => {}
        };
        let stores = self.stores(hook == Hook::Start && self.is_top());
        HookContext { options, stores, cancel, emit: Arc::new(emit), forward: sink.clone() }
    }
}
