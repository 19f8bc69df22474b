//! The calls into `repl.rhai` that begin and end a REPL, and that come before each line.

use std::sync::Arc;

use rhagent_core::script::to_json;
use rhagent_core::{Error, ErrorKind, Result};

use super::keys::Bindings;
use crate::session::{self, CallHook, FrontEnd, Scripts, Session, scripts};
use crate::view::text::Text;

/// Starts the user's REPL, or failing that the shipped one.
pub fn start(session: &Arc<Session>, front_end: Arc<dyn FrontEnd>) -> Result<()> {
    let begin = |scripts: Arc<Scripts>| {
        *session.scripts.lock() = Some(scripts.clone());
        scripts.call(session, "init", []).and_then(|_| front_end.check(&|hook| scripts.call(session, hook, [])))
    };
    let Err(error) = scripts::load(session, front_end.clone()).and_then(begin) else { return Ok(()) };
    if session.end.is_cancelled() || error.kind() == ErrorKind::Interrupted {
        return Ok(());
    }
    session.state.lock().clear();
    // What the shipped REPL also fails at, such as an unknown conversation, is no fault of the user's script.
    let as_usage = |error: Error| Error::config(session.describe(&error));
    if !session.engine.library().has_overrides() {
        return Err(as_usage(error));
    }
    begin(scripts::shipped(session, front_end.clone())).map_err(as_usage)?;
    session
        .report(&Error::failed(format!("{error}\nThe shipped REPL is running instead. Fix the script, then /reload.")));
    session.screen.lock().gap();
    Ok(())
}

/// The prompt and the keys, without which nothing can be typed.
pub fn prompt(call: CallHook) -> Result<(Text, Bindings)> {
    let keys = to_json(&call("key_bindings")?).ok().and_then(|it| serde_json::from_value(it).ok());
    let keys = keys.ok_or_else(|| Error::config("`key_bindings` must give a map from keys to strings"))?;
    Ok((Text::of(&call("prompt")?), keys))
}

/// Finishes what the last line left, and gives the next prompt. There are no new keys if the script fails.
pub fn next_prompt(session: &Arc<Session>) -> (Text, Option<Bindings>) {
    session::catch_up(session);
    session.resume();
    let scripts = session.scripts();
    let next = prompt(&|hook| scripts.call(session, hook, [])).inspect_err(|error| session.report(error));
    scripts::pin(&scripts);
    next.map_or_else(|_| (Text::plain("> "), None), |(prompt, keys)| (prompt, Some(keys)))
}

/// Gives the exit code.
pub fn quit(session: &Arc<Session>) -> u8 {
    if !session.end.is_cancelled() {
        session.hook("on_quit", []);
    }
    session.scripts().invocation.exit_code().unwrap_or(0) as u8
}
