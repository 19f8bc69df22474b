//! `run_script`: Rhai that the model wrote, with its agent's tools and nothing else.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rhagent_core::script::rhai_tools::as_exception;
use rhagent_core::script::{Invocation, Library, Privileges, to_json};
use rhagent_core::text::plain;
use rhagent_core::{Effects, Error, FunctionTool, Gate, Output, Result, ToolContext, builtin};
use rhai::Scope;
use schemars::JsonSchema;
use serde::Deserialize;

const LONGEST_RUN: Duration = Duration::from_secs(10);
const MAX_PRINTED: usize = 1 << 20;
const DESCRIPTION: &str = "Run a Rhai script that calls your tools, and get what it prints and its last value. \
    tool(\"name\").run(#{ key: value }) calls one, doc(\"name\") describes one, and apropos(\"regex\") finds some.";

#[derive(Deserialize, JsonSchema)]
struct Args {
    code: String,
}

pub fn tool(library: Arc<Library>) -> FunctionTool {
    builtin("run_script", DESCRIPTION, move |args: Args, context| run(library.clone(), args.code, context))
        .gate(Gate::None)
        .with_effects(|_| Effects { delegates: true, ..Effects::default() })
}

async fn run(library: Arc<Library>, code: String, context: ToolContext) -> Result<Output> {
    let printed = Arc::new(Mutex::new(String::new()));
    let page = printed.clone();
    let printer = Arc::new(move |_, line: &str| {
        let mut page = page.lock();
        if page.len() < MAX_PRINTED {
            page.extend([line, "\n"]);
        }
    });
    // A library of its own, so that nothing of this script outlives it.
    let mut own = library.afresh();
    own.printer = printer;
    let library = Arc::new(own);
    let invocation =
        Arc::new(Invocation::new(library, Privileges::Sandbox(context.clone()), context.cancel.child_token()));
    let evaluate = move |it: &Arc<Invocation>| {
        let last = it.evaluate(&it.engine(), &mut Scope::new(), &it.library.compile("script", &code)?)?;
        to_json(&last).map_err(Error::failed)
    };
    let ended = invocation.on_thread_within(LONGEST_RUN, evaluate).await.map_err(as_exception);
    let printed = std::mem::take(&mut *printed.lock());
    match ended {
        Ok(value) if value.is_null() && printed.is_empty() => Ok(Output::with_value("[no output]", value)),
        Ok(value) if value.is_null() => Ok(printed.into()),
        Ok(value) => Ok(Output::with_value(format!("{printed}{}", plain(&value)), value)),
        Err(error) if printed.is_empty() => Err(error),
        Err(error) => Err(Error::new(error.kind(), format!("{error}\nIt had printed:\n{printed}"))),
    }
}
