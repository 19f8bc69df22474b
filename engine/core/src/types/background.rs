//! What goes on beside one conversation: the lifetime of what scripts start, their events, and their messages.
//!
//! A message stays here until the loop takes it, so it is never mistaken for a line that the user typed.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Error, Event, EventKind, EventSink, Memory, Result};

/// How many messages may wait, and how many events are kept for the next turn.
const MAX_WAITING: usize = 100;

/// A message from an extension.
#[derive(Clone)]
pub struct Wake {
    pub source: String,
    pub text: String,
    /// It begins no turn once this many in a row have had no person.
    pub max_turns: u32,
    /// Those turns are counted for its source alone.
    pub has_own_cap: bool,
    pub withdrawn: CancellationToken,
}

#[derive(Default)]
pub struct Background(Mutex<State>);

#[derive(Default)]
struct State {
    /// Ends what has been started, which is kept in `started`.
    ended: CancellationToken,
    started: Memory,
    wakes: Vec<Wake>,
    /// The turns since a person spoke, by the source whose own cap they count against.
    unattended: HashMap<Option<String>, u32>,
    is_paused: bool,
    has_warned: bool,
    /// A front end that shows events between turns, and whether it begins turns for messages.
    listener: Option<(EventSink, bool)>,
    turn: Option<EventSink>,
    unseen: Vec<Event>,
}

impl Background {
    /// Where to keep what a script starts, and the token that ends it.
    pub fn started(&self) -> (Memory, CancellationToken) {
        let state = self.0.lock();
        (state.started.clone(), state.ended.clone())
    }

    /// Ends all that has been started, and lets more start.
    pub fn restart(&self) {
        let mut state = self.0.lock();
        std::mem::take(&mut state.ended).cancel();
        state.started = Memory::default();
    }

    /// Ends all that has been started, and whatever starts later.
    pub fn close(&self) {
        let ended = self.started().1;
        ended.cancel();
        let _dropped_outside_the_lock = std::mem::replace(&mut *self.0.lock(), State { ended, ..State::default() });
    }

    pub fn listen(&self, events: EventSink, begins_turns: bool) {
        self.0.lock().listener = Some((events, begins_turns));
    }

    /// Passes an event to the listener, or else to the running turn. What the user must see waits for the next.
    pub fn emit(&self, event: Event) {
        let mut state = self.0.lock();
        if let Some(sink) = state.listener.as_ref().map(|(sink, _)| sink).or(state.turn.as_ref()).cloned() {
            drop(state);
            sink(event);
        } else if ["notice", "question", "approval_request"].contains(&event.kind.name()) {
            let excess = state.unseen.len().saturating_sub(MAX_WAITING);
            state.unseen.splice(..excess, []);
            state.unseen.push(event);
        }
    }

    pub fn notice(&self, level: &str, text: String) {
        self.emit(Event::new(EventKind::Notice { level: level.into(), text }, "script", "background"));
    }

    pub fn begin_turn(&self, events: EventSink) {
        self.0.lock().turn = Some(events);
        let unseen = std::mem::take(&mut self.0.lock().unseen);
        unseen.into_iter().for_each(|event| self.emit(event));
    }

    /// After an interrupt, no message begins a turn until a person speaks.
    pub fn end_turn(&self, was_interrupted: bool) {
        let mut state = self.0.lock();
        (state.turn, state.is_paused) = (None, state.is_paused || was_interrupted);
    }

    pub fn note_person(&self) {
        let mut state = self.0.lock();
        (state.unattended, state.is_paused, state.has_warned) = (HashMap::new(), false, false);
    }

    /// Adds a message, unless an equal one waits.
    pub fn wake(&self, wake: Wake) -> Result<()> {
        let note = format!("a message from {} waits", wake.source);
        let is_new = self.with_wakes(|wakes| {
            let is_new = wakes.iter().all(|it| (&it.source, &it.text) != (&wake.source, &wake.text));
            if is_new && wakes.len() >= MAX_WAITING {
                return Err(Error::failed(format!("{MAX_WAITING} messages wait for the agent already")));
            }
            wakes.extend(is_new.then_some(wake));
            Ok(is_new)
        })?;
        if is_new && self.begins_turns() {
            self.notice("debug", note);
        }
        Ok(())
    }

    /// Lends the messages that wait, oldest first.
    pub fn with_wakes<T>(&self, work: impl FnOnce(&mut Vec<Wake>) -> T) -> T {
        let wakes = &mut self.0.lock().wakes;
        wakes.retain(|wake| !wake.withdrawn.is_cancelled());
        work(wakes)
    }

    pub fn begins_turns(&self) -> bool {
        matches!(self.0.lock().listener, Some((_, true)))
    }

    /// Takes the first message that may set the model to work now, and counts that as a turn with no person.
    pub fn take_due(&self) -> Option<Wake> {
        let waiting = self.with_wakes(|wakes| wakes.first().cloned())?;
        let mut guard = self.0.lock();
        let state = Some(&mut *guard).filter(|state| !state.is_paused)?;
        for (at, wake) in state.wakes.iter().enumerate() {
            let turns = state.unattended.entry(wake.has_own_cap.then(|| wake.source.clone())).or_default();
            if *turns < wake.max_turns {
                *turns += 1;
                return Some(state.wakes.remove(at));
            }
        }
        if !std::mem::replace(&mut state.has_warned, true) {
            drop(guard);
            let Wake { source, max_turns, has_own_cap, .. } = waiting;
            let cap = if has_own_cap { "its own cap" } else { "`unattended_turns` under [limits]" };
            self.notice("warning", format!("{source} waits for you, after {max_turns} turns without you ({cap})"));
        }
        None
    }
}

impl std::fmt::Debug for Background {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Background").finish_non_exhaustive()
    }
}
