//! The core alone, with a model, a tool and a Rhai hook of this program's.
//!
//! Usage: cargo run --example dice -- COUNT

use rhagent_core::{
    Delta, Engine, FunctionTool, Gate, Message, Model, ModelError, Reply, Request, RunOptions, ToolCall, async_trait,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

const LIMIT: &str = r#"
fn on_tool(request) {
    if request.args.count > 10 { deny("there are only 10 dice") }
}"#;

/// Asks for as many dice as the prompt says, and answers with the result.
struct Croupier;

#[async_trait]
impl Model for Croupier {
    async fn respond(&self, request: Request<'_>, _: &(dyn Fn(Delta) + Send + Sync)) -> Result<Reply, ModelError> {
        Ok(match request.messages.last() {
            Some(Message::Tool(result)) => Reply::answer(&result.text),
            _ => {
                let count: u32 = request.messages[0].text().parse().unwrap_or(1);
                Reply::calling([ToolCall::new("best_throw", json!({ "count": count }))])
            }
        })
    }
}

#[derive(Deserialize, JsonSchema)]
struct Dice {
    count: u32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let count = std::env::args().nth(1).ok_or("give a number of dice")?;
    let tool =
        FunctionTool::new("best_throw", "The most that some dice can show.", async |dice: Dice| Ok(dice.count * 6));
    let engine = Engine::builder(Croupier).tool(tool.gate(Gate::None)).script("extensions/limit", LIMIT).build()?;
    println!("{}", engine.run(count, RunOptions::new())?.await.text);
    Ok(())
}
