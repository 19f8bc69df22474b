//! The REPL that a Rhai test can type into, with no terminal. It starts at the test's first line.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rhagent_core::script::{Fallible, Invocation, Package, Registrar, from_json, seconds};
use rhagent_core::{Error, Result, RunOptions};
use rhagent_host::Engine;
use rhai::{Dynamic, NativeCallContext};
use serde_json::json;

use crate::session::{self, FrontEnd, Session, scripts};
use crate::view::screen::Screen;
use crate::view::theme::Depth;

const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// For the reference. Each test registers them again, as its own.
pub static TEST_REPL: Package = Package::new("under `rhagent script test`", |add| register(add, None));

struct Typist;

impl FrontEnd for Typist {
    fn begins_turns(&self) -> bool {
        true
    }
}

pub fn register(add: &mut Registrar, engine: Option<Engine>) {
    let typed_into = Arc::new(OnceLock::<Result<Arc<Session>>>::new());
    let woken = typed_into.clone();
    add.function("enter", move |context: NativeCallContext, line: &str| -> Fallible<String> {
        let (test, engine) = (Invocation::of(&context)?, engine.as_ref().ok_or("no test is running")?);
        let session = typed_into.get_or_init(|| start(engine, &test)).clone()?;
        session.queue(line.into());
        while let Some(line) = session.next_queued() {
            let _ = session.scripts().call(&session, "on_line", [line.into()])?;
        }
        Ok(shown(&session))
    });
    add.function("next_wake", move |context: NativeCallContext, time: Dynamic| {
        let (test, session) = (Invocation::of(&context)?, woken.get().cloned().transpose()?);
        let conversation = session.as_ref().and_then(|it| it.conversation());
        let background = conversation.map_or_else(|| test.background(), |it| it.background);
        let arrival = async {
            while background.with_wakes(|wakes| wakes.is_empty()) {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
        };
        let _ = test.wait(tokio::time::timeout(seconds(&time)?, arrival))?;
        Ok(from_json(&json!(match session {
            Some(session) => session.wake_up().then(|| shown(&session)),
            None => background.take_due().map(|wake| wake.text),
        })))
    });
}

fn start(engine: &Engine, test: &Invocation) -> Result<Arc<Session>> {
    let (screen, flags) = (Screen::shared(Depth::Plain)?, json!({ "verbose": false }));
    let session =
        Session::new(engine.clone(), engine.conversation(), RunOptions::new(), flags, screen, test.cancel.clone());
    let scripts = scripts::load(&session, Arc::new(Typist))?;
    *session.scripts.lock() = Some(scripts.clone());
    scripts.call(&session, "init", []).map(drop).map_err(|error| Error::failed(error.message()))?;
    Ok(session)
}

fn shown(session: &Arc<Session>) -> String {
    session::catch_up(session);
    session.screen.lock().last_frame().trim().into()
}
