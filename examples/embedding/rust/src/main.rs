//! Asks an agent about an order, with a tool of this program's and a typed answer.
//!
//! Usage: cargo run --example triage -- QUESTION

use rhagent::{Engine, EventKind, FunctionTool, Gate, RunOptions};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Lookup {
    /// The order's number.
    order: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Finding {
    summary: String,
    urgent: bool,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let question = std::env::args().nth(1).ok_or("give a question")?;
    let home = std::env::home_dir().ok_or("no home folder")?.join(".rhagent");
    let lookup = FunctionTool::new("lookup", "Give the state of an order.", async |args: Lookup| match args.order {
        7 => Ok("shipped on Monday"),
        _ => Err("no such order".into()),
    });
    let engine = Engine::builder().home(home).tool(lookup.gate(Gate::None)).build()?;

    let mut run = engine.run(question, RunOptions::new().schema_of::<Finding>())?;
    while let Some(event) = run.next_event().await {
        if let EventKind::ToolResult { tool, text, .. } = event.kind {
            println!("{tool}: {text}");
        }
    }
    let finding: Finding = run.await.parse()?;
    println!("{} (urgent: {})", finding.summary, finding.urgent);
    Ok(())
}
