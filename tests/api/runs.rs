//! Streams, cancellation, conversations, structured answers and a model of one's own.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures::StreamExt;
use rhagent::{Delta, ErrorKind, EventKind, Message, Model, ModelError, Reply, Request, RunOptions, Status};
use serde_json::json;

use crate::world::{SLEEP, World, is_running, plan, wait_until};

#[tokio::test]
async fn a_run_is_a_stream_that_ends_in_its_result() {
    let world = World::new();
    let run = world.builder().build().unwrap().run("two words", RunOptions::new()).unwrap();
    let events: Vec<_> = run.map(|event| json!(event)).collect().await;
    let kinds: Vec<_> = events.iter().map(|event| &event["type"]).collect();
    assert_eq!(kinds, ["start", "text", "text", "step", "result"]);
    assert_eq!((&events[4]["text"], &events[4]["usage"]["output_tokens"]), (&json!("two words"), &json!(5)));
}

#[tokio::test]
async fn dropping_a_run_stops_its_command() {
    let world = World::new();
    let engine = world.builder().mode("accept-all").build().unwrap();
    let run = engine.run(plan("run_shell", json!({ "command": SLEEP })), RunOptions::new()).unwrap();
    let pid = world.sleeper().await;
    drop(run);
    wait_until(|| !is_running(&pid)).await;
}

#[tokio::test]
async fn a_cancelled_run_still_gives_its_result() {
    let world = World::new();
    let engine = world.builder().mode("accept-all").build().unwrap();
    let run = engine.run(plan("run_shell", json!({ "command": SLEEP })), RunOptions::new()).unwrap();
    world.sleeper().await;
    run.cancel();
    let result = run.await;
    assert_eq!(result.status, Status::Interrupted);
    assert_eq!(result.parse::<()>().unwrap_err().kind(), ErrorKind::Interrupted);
}

#[tokio::test]
async fn a_run_that_cannot_begin_says_why() {
    let world = World::new();
    let error = world.builder().build().unwrap().run("hello", RunOptions::new().agent("explor")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains("did you mean `explore`?"), "{error}");
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Finding {
    line: u32,
}

#[tokio::test]
async fn a_structured_answer_becomes_a_type() {
    let world = World::new();
    let engine = world.builder().build().unwrap();
    let answer = |text| engine.run(text, RunOptions::new().schema_of::<Finding>()).unwrap();
    assert_eq!(answer(r#"{"line": 3}"#).await.parse::<Finding>().unwrap(), Finding { line: 3 });
    assert_eq!(answer(r#"{"line": "three"}"#).await.parse::<Finding>().unwrap_err().kind(), ErrorKind::Failed);
}

#[tokio::test(flavor = "multi_thread")]
async fn turns_sent_at_once_keep_their_order_and_their_agent() {
    let world = World::new();
    let chat = world.builder().build().unwrap().conversation();
    let mut turns = vec![chat.send("0", RunOptions::new().agent("explore")).unwrap()];
    turns.extend((1..20).map(|number| chat.send(number.to_string(), RunOptions::new()).unwrap()));
    for turn in turns {
        turn.watch(|event| assert_eq!(event.agent, "explore")).await;
    }
    let messages = chat.messages().unwrap();
    let prompts: Vec<u32> = messages.iter().step_by(2).map(|message| message.text().parse().unwrap()).collect();
    assert_eq!(prompts, Vec::from_iter(0..20));
}

#[tokio::test]
async fn another_engine_resumes_a_saved_conversation() {
    let world = World::new();
    let first = world.builder().build().unwrap().saved_conversation().send("teal", RunOptions::new()).unwrap();
    let id = first.await.conversation.unwrap();
    let resumed = world.builder().build().unwrap().resume(Some(&id)).unwrap();
    assert_eq!(resumed.messages().unwrap().iter().map(Message::text).collect::<Vec<_>>(), ["teal", "teal"]);
}

struct Flaky(AtomicU32);

#[rhagent::async_trait]
impl Model for Flaky {
    async fn respond(&self, request: Request<'_>, _: &(dyn Fn(Delta) + Send + Sync)) -> Result<Reply, ModelError> {
        match self.0.fetch_add(1, Relaxed) {
            0 => Err(ModelError::Transient("busy".into(), Some(Duration::ZERO))),
            _ => Ok(Reply::answer(request.effort.unwrap_or_default())),
        }
    }
}

#[tokio::test]
async fn the_engine_retries_a_model_of_ones_own() {
    let world = World::new();
    let engine = world.builder().custom_model(Flaky(0.into())).build().unwrap();
    let mut retries = 0;
    let run = engine.run("hello", RunOptions::new().effort("high")).unwrap();
    let result = run.watch(|event| retries += u32::from(matches!(event.kind, EventKind::Retry { .. }))).await;
    assert_eq!((retries, result.text.as_str()), (1, "high"));
}
