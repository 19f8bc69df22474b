//! Typed tools, approval, scripts and extra Rhai functions.

use std::sync::{Arc, Mutex};

use rhagent::{Agent, Approval, ErrorKind, FunctionTool, Gate, RunOptions, Status, Tool, ToolSet, rhai};
use serde_json::json;

use crate::world::{World, call, plan};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Division {
    /// What is divided.
    top: i64,
    bottom: Option<i64>,
}

fn divide() -> FunctionTool {
    FunctionTool::new("divide", "Divide.", async |it: Division| {
        Ok(it.top.checked_div(it.bottom.unwrap_or(1)).ok_or("no dividing by zero")?)
    })
}

#[test]
fn a_closures_schema_comes_from_its_argument_type() {
    let top = json!({ "description": "What is divided.", "type": "integer" });
    let properties = json!({ "top": top, "bottom": { "type": "integer" } });
    assert_eq!(
        divide().contract().schema(),
        json!({ "type": "object", "properties": properties, "required": ["top"] })
    );
}

#[tokio::test]
async fn the_model_gets_a_closures_value_or_its_fault() {
    let world = World::new();
    let engine = world.builder().tool(divide().gate(Gate::None)).build().unwrap();
    assert_eq!(call(&engine, "divide", json!({ "top": 6, "bottom": 2 })).await.text, "3");
    assert_eq!(call(&engine, "divide", json!({ "top": 6, "bottom": 0 })).await.text, "ERROR: no dividing by zero");
    assert!(call(&engine, "divide", json!({ "top": "six" })).await.text.starts_with("ERROR: `top` must be int"));
}

#[tokio::test]
async fn an_agent_has_only_the_tools_that_it_names() {
    let world = World::new();
    let clerk = Agent::new("clerk", "Do sums.").tools(ToolSet::named(["divide"]));
    let engine = world.builder().tool(divide().gate(Gate::None)).agent(clerk).build().unwrap();
    let ask = |agent, tool| engine.run(plan(tool, json!({ "top": 4 })), RunOptions::new().agent(agent)).unwrap();
    assert_eq!(ask("clerk", "divide").await.text, "4");
    assert!(ask("clerk", "list_files").await.text.starts_with("ERROR: unknown tool"));
    assert!(ask("explore", "divide").await.text.starts_with("ERROR: unknown tool"));
}

#[tokio::test]
async fn without_a_callback_a_gated_tool_is_refused() {
    let world = World::new();
    let engine = world.builder().tool(divide()).build().unwrap();
    assert_eq!(call(&engine, "divide", json!({ "top": 4 })).await.status, Status::Blocked);
    assert_eq!(engine.call_tool("divide", json!({ "top": 4 })).await.unwrap_err().kind(), ErrorKind::Blocked);
}

#[tokio::test]
async fn the_callback_allows_or_gives_its_reason() {
    let world = World::new();
    let builder = world.builder().approve(async |request| match request.path.as_deref() {
        Some("notes.txt") => Approval::Allow,
        _ => Approval::Decline("only the notes".into()),
    });
    let engine = builder.build().unwrap();
    call(&engine, "write_file", json!({ "path": "notes.txt", "content": "a" })).await;
    let refused = call(&engine, "write_file", json!({ "path": "other.txt", "content": "b" })).await;
    assert!(refused.text.ends_with("only the notes"), "{}", refused.text);
    assert!(world.path("notes.txt").exists() && !world.path("other.txt").exists());
}

#[tokio::test]
async fn a_policy_script_can_call_the_programs_functions() {
    let mut module = rhai::Module::new();
    module.set_native_fn("is_on_hold", |tool: &str| Ok(tool == "list_files"));
    let policy = r#"fn on_tool(request) { if is_on_hold(request.tool) { deny("on hold") } else { allow() } }"#;
    let world = World::new();
    let engine = world.builder().functions(module).script("policy", policy).tool(divide()).build().unwrap();
    assert_eq!(call(&engine, "list_files", json!({})).await.text, "ERROR: denied: on hold");
    assert_eq!(call(&engine, "divide", json!({ "top": 4 })).await.text, "4");
}

#[test]
fn a_broken_policy_keeps_the_engine_from_being_built() {
    let error = World::new().builder().script("policy", "fn on_tool(request) {").build().unwrap_err();
    assert!(error.to_string().contains("policy"), "{error}");
}

#[tokio::test]
async fn a_script_drives_agents_and_prints_to_the_program() {
    let (world, printed) = (World::new(), Arc::new(Mutex::new(Vec::new())));
    let lines = printed.clone();
    let builder = world.builder().on_print(move |line| lines.lock().unwrap().push(line.to_owned()));
    let engine = builder.script("words", r#"fn greeting() { "hello" }"#).build().unwrap();
    let code = r#"import "words" as words; print("asking"); agent("explore").run(words::greeting()).text"#;
    assert_eq!(engine.eval(code).await.unwrap(), "hello");
    assert_eq!(*printed.lock().unwrap(), ["asking"]);
}
