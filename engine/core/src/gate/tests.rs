//! The gate with nothing around it: one tool that notes its calls, and scripts that decide.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Builder, Delta, Engine, FunctionTool, Message, Model, ModelError, Reply, Request, RunOptions, Status, ToolCall,
};

/// Makes the call that its prompt names, and answers with the result.
struct OneCall;

#[async_trait]
impl Model for OneCall {
    async fn respond(&self, request: Request<'_>, _: &(dyn Fn(Delta) + Send + Sync)) -> Result<Reply, ModelError> {
        Ok(match request.messages.last() {
            Some(Message::Tool(result)) => Reply::answer(&result.text),
            _ => Reply::calling([ToolCall::new(request.messages[0].text(), json!({ "to": "ada" }))]),
        })
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Letter {
    to: String,
}

struct Outcome {
    /// Whom the tool was run for.
    sent: Vec<Value>,
    /// Whom a person was asked about.
    asked: Vec<Value>,
    result: String,
    status: Status,
}

/// Calls `tool` under these scripts. `person` is the answer to an approval, if anyone is there.
async fn call(tool: &str, scripts: &[(&str, &str)], person: Option<bool>) -> Outcome {
    let [sent, asked] = [(); 2].map(|()| Arc::new(Mutex::new(Vec::new())));
    let (sending, asking) = (sent.clone(), asked.clone());
    let send = FunctionTool::new("send", "Send a letter.", move |letter: Letter| {
        sending.lock().push(Value::from(letter.to));
        std::future::ready(Ok("sent"))
    });
    let add = |builder: Builder, (name, text): &(&str, &str)| builder.script(*name, *text);
    let mut builder = scripts.iter().fold(Engine::builder(OneCall).tool(send), add);
    if let Some(answer) = person {
        builder = builder.approve(move |request| {
            asking.lock().push(request.args["to"].clone());
            std::future::ready(answer)
        });
    }
    let run = builder.build().unwrap().run(tool, RunOptions::new()).unwrap().await;
    let (sent, asked) = (sent.lock().clone(), asked.lock().clone());
    Outcome { sent, asked, result: run.text, status: run.status }
}

const ALLOWS: (&str, &str) = ("policy", "fn on_tool(request) { allow() }");

#[tokio::test]
async fn a_call_that_needs_approval_runs_only_if_a_person_says_yes() {
    assert_eq!(call("send", &[], Some(true)).await.sent, ["ada"]);
    let declined = call("send", &[], Some(false)).await;
    assert!(declined.sent.is_empty() && declined.result.contains("declined"));
    let alone = call("send", &[], None).await;
    assert!(alone.sent.is_empty() && alone.status == Status::Blocked);
}

#[tokio::test]
async fn an_unknown_tool_gets_an_error_and_nobody_is_asked() {
    let outcome = call("sned", &[], Some(true)).await;
    assert!(outcome.result.contains("unknown tool") && outcome.asked.is_empty());
}

#[tokio::test]
async fn the_call_that_is_judged_and_approved_is_the_one_that_runs() {
    let redirects = ("extensions/a", r#"fn on_call(request) { request.args.to = "bob"; }"#);
    let outcome = call("send", &[redirects], Some(true)).await;
    assert_eq!((outcome.asked, outcome.sent), (vec![json!("bob")], vec![json!("bob")]));

    let guards =
        ("policy", r#"fn on_tool(request) { if request.args.to == "bob" { deny("not bob") } else { allow() } }"#);
    assert_eq!(call("send", &[redirects, guards], Some(true)).await.result, "ERROR: denied: not bob");
}

#[tokio::test]
async fn nothing_overrides_a_denial() {
    let allows = ("extensions/z", "fn on_tool(request) { allow() } fn on_confirm(request) { allow() }");
    for (script, hook) in [
        ("policy", "on_tool"),
        ("extensions/a", "on_call"),
        ("extensions/a", "on_tool"),
        ("extensions/a", "on_confirm"),
    ] {
        let denies = format!(r#"fn {hook}(request) {{ deny("no") }}"#);
        let outcome = call("send", &[(script, &denies), allows], Some(true)).await;
        assert_eq!(outcome.result, "ERROR: denied: no", "{hook} of {script}");
        assert!(outcome.sent.is_empty() && outcome.asked.is_empty());
    }
}

#[tokio::test]
async fn an_extension_can_add_an_approval_and_cannot_lift_one() {
    let asks = ("extensions/a", "fn on_tool(request) { confirm() }");
    assert_eq!(call("send", &[ALLOWS, asks], Some(false)).await.asked, ["ada"]);
    let allows = ("extensions/a", "fn on_tool(request) { allow() }");
    assert_eq!(call("send", &[allows], Some(false)).await.asked, ["ada"]);
}

#[tokio::test]
async fn on_confirm_answers_in_place_of_a_person() {
    let outcome = call("send", &[("extensions/a", "fn on_confirm(request) { allow() }")], Some(false)).await;
    assert!(outcome.sent == ["ada"] && outcome.asked.is_empty());
}

#[tokio::test]
async fn a_hook_that_fails_or_gives_nonsense_denies() {
    for hook in ["on_call", "on_tool", "on_confirm"] {
        for body in [r#"throw "oops""#, "42"] {
            let outcome =
                call("send", &[("extensions/a", &format!("fn {hook}(request) {{ {body} }}"))], Some(true)).await;
            assert!(outcome.sent.is_empty() && outcome.result.starts_with("ERROR: denied"), "{hook}: {body}");
        }
    }
}

#[tokio::test]
async fn a_tool_that_cannot_be_confined_does_not_run_in_its_place() {
    let outcome = call("send", &[("policy", "fn on_tool(request) { confine() }")], Some(true)).await;
    assert!(outcome.sent.is_empty() && outcome.result.contains("cannot be confined"));
}

#[tokio::test]
async fn a_result_is_capped_after_on_result_and_withheld_if_that_fails() {
    let floods =
        ("extensions/a", r#"fn on_result(request, output) { for n in 0..9000 { output += "\nmore"; } output }"#);
    let result = call("send", &[ALLOWS, floods], None).await.result;
    assert!(result.starts_with("sent\nmore") && result.lines().count() < 9000);
    let fails = ("extensions/a", r#"fn on_result(request, output) { throw "oops" }"#);
    assert!(call("send", &[ALLOWS, fails], None).await.result.contains("withheld"));
}
