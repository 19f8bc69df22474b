//! Keys, whenever the line editor is not reading them: during a turn, and in a dialog.
//!
//! What is typed ahead is kept for the next prompt, and never answers a dialog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{self, Event, KeyEventKind};
use rhagent_sandbox::process::terminal::announce_unread_input;

use super::keys::{ACTIONS, Key, KeyboardLock};
use super::state::Repl;
use super::terminal::{self, FRAME};
use crate::console::counted;
use crate::session::tasks::Task;
use crate::view::text::Text;

/// A key that follows typing within this time is more of that typing.
const TYPING_PAUSE: Duration = Duration::from_millis(700);

/// The next key, if one comes in time. A terminal that has gone ends the REPL.
fn next_key(repl: &Repl, timeout: Duration) -> Option<Key> {
    loop {
        announce_unread_input();
        match event::poll(timeout).and_then(|is_ready| is_ready.then(event::read).transpose()) {
            Ok(Some(Event::Key(key))) if key.kind != KeyEventKind::Release => return Some(Key::of(&key)),
            Ok(Some(Event::Paste(text))) => {
                return Some(Key { name: "paste".into(), text: text.replace("\r\n", "\n").replace('\r', "\n") });
            }
            Ok(Some(Event::Resize(..))) => terminal::measure(&repl.session.screen),
            Ok(Some(_)) => {}
            Ok(None) => return None,
            Err(_) => {
                repl.session.end.cancel();
                return None;
            }
        }
    }
}

/// Takes the keys that came with an entered line. If they are the rest of a paste, they are joined to it.
///
/// A terminal that does not bracket pastes sends each line end as Enter. Gives the line, unless the paste left it open.
pub fn join_paste(repl: &Repl, line: String) -> Option<String> {
    /// More keys than anyone types ahead at once.
    const SHORTEST_PASTE: usize = 200;
    const PAUSE: Duration = Duration::from_millis(30);
    let _console = repl.console.lock();
    let mut keys = Vec::new();
    while let Some(key) = next_key(repl, if keys.len() < SHORTEST_PASTE { Duration::ZERO } else { PAUSE }) {
        keys.push(key);
    }
    if keys.is_empty() || keys.len() + line.len() < SHORTEST_PASTE || keys.iter().any(|key| key.name == "paste") {
        keys.iter().for_each(|key| type_ahead(repl, key));
        return Some(line);
    }
    let typed = keys.iter().map(|key| match key.name.as_str() {
        "enter" | "ctrl+j" => "\n",
        "tab" => "\t",
        _ => &key.text,
    });
    let rest: String = typed.collect();
    let whole = format!("{line}\n{rest}");
    let Some(entered) = whole.strip_suffix('\n') else {
        repl.type_ahead.lock().set(whole);
        return None;
    };
    repl.session.screen.lock().print(&Text::plain(&format!("[{} more pasted]", counted(rest.lines().count(), "line"))));
    Some(entered.into())
}

/// Draws frames and takes keys while a script is busy. A thread does it, so that even an endless loop can be stopped.
pub fn watch(repl: Arc<Repl>) {
    std::thread::spawn(move || {
        while !repl.session.end.is_cancelled() {
            std::thread::sleep(FRAME);
            let claim = repl.console.lock();
            if repl.session.end.is_cancelled() {
                break;
            }
            while Instant::now() > claim.until
                && let Some(key) = next_key(&repl, Duration::ZERO)
            {
                type_ahead(&repl, &key);
            }
            // Keys count for a dialog only once it reads them, so it must not be seen before that.
            if !repl.session.tasks.is_dialog_new() {
                terminal::draw(&repl.session.screen);
            }
        }
    });
}

fn type_ahead(repl: &Repl, key: &Key) {
    let action = repl.bindings.lock().get(&key.name).cloned();
    match action.as_deref() {
        _ if key.name == "ctrl+c" => repl.session.interrupt(),
        Some("stop" | "vi") => repl.session.interrupt(),
        Some("suspend") => terminal::suspend(),
        // A command may start a turn of its own, so it waits for this one.
        Some(command) if command.starts_with('/') => repl.session.queued.lock().push_back(command.into()),
        Some(action) if !ACTIONS.contains(&action) => repl.session.tasks.send(Task::Key(action.into())),
        action => {
            let entered = repl.type_ahead.lock().take(key, action, &mut repl.session.queued.lock());
            repl.session.tasks.send(entered.map_or(Task::Tick, Task::Steer));
        }
    }
}

/// Waits for a key that is meant for a dialog. There is none once the dialog's question has been withdrawn.
pub fn read_key(repl: &Repl) -> Option<Key> {
    let mut claim = repl.console.lock();
    while repl.session.tasks.is_dialog_new()
        && let Some(key) = next_key(repl, Duration::ZERO)
    {
        type_ahead(repl, &key);
    }
    repl.session.tasks.note_dialog_seen();
    while !repl.session.end.is_cancelled() && !repl.session.is_withdrawn() {
        repl.ring();
        terminal::draw(&repl.session.screen);
        let Some(key) = next_key(repl, FRAME * 3) else { continue };
        let is_typing = repl.type_ahead.lock().last_typed.is_some_and(|last| last.elapsed() < TYPING_PAUSE);
        if key.name == "ctrl+c" {
            repl.session.interrupt();
            break;
        } else if is_typing && repl.session.tasks.open_request().is_some() && key.name != "esc" {
            type_ahead(repl, &key);
        } else {
            *claim = KeyboardLock::by_dialog();
            return Some(key);
        }
    }
    None
}
