//! The conversation handle: its own mode, model and approver, and all that can be done to it.

use std::sync::{Arc, Mutex};

use rhagent::{Conversation, EventKind, Message, Run, RunOptions, Status};
use serde_json::json;

use crate::world::{SLEEP, World, plan};

fn write(path: &str) -> String {
    plan("write_file", json!({ "path": path, "content": "hello" }))
}

fn send(chat: &Conversation, prompt: impl Into<String>) -> Run {
    chat.send(prompt, RunOptions::new()).unwrap()
}

/// Gives it an approver that always answers so, and the list of the tools that it is asked about.
fn answering(chat: Conversation, answer: bool) -> (Conversation, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let noted = asked.clone();
    let chat = chat.approve(move |request| {
        noted.lock().unwrap().push(request.tool);
        async move { answer }
    });
    (chat, asked)
}

#[tokio::test]
async fn two_conversations_have_their_own_mode_model_and_approvals() {
    let world = World::new();
    // A server that is never reached: its extension refuses the run, and names the model that it had.
    let config = "[providers.other]\napi = 'openai-chat'\nbase_url = 'http://127.0.0.1:9'";
    let refuse = r#"fn on_start(run) { if run.task == "which model?" { deny(run.model) } }"#;
    let engine = world.builder().config(config).script("extensions/which", refuse).build().unwrap();
    let ((strict, strict_asked), (loose, loose_asked)) =
        (answering(engine.conversation(), false), answering(engine.conversation(), true));
    loose.set_mode("auto-edit").unwrap();
    tokio::join!(send(&strict, write("a")).into_future(), send(&loose, write("b")).into_future());
    send(&loose, plan("run_shell", json!({ "command": "touch c" }))).await;
    assert_eq!(["a", "b", "c"].map(|name| world.path(name).exists()), [false, true, true]);
    assert_eq!(*strict_asked.lock().unwrap(), ["write_file"]);
    assert_eq!(*loose_asked.lock().unwrap(), ["run_shell"]);

    loose.set_model(Some("other:large"));
    assert!(send(&loose, "which model?").await.error.unwrap().contains("other:large"));
    assert!(send(&strict, "which model?").await.error.unwrap().contains("custom"));
    assert_eq!([strict.mode(), loose.mode(), engine.conversation().mode()], ["normal", "auto-edit", "normal"]);
}

#[tokio::test]
async fn a_request_for_approval_comes_in_order_and_the_turn_can_be_steered_meanwhile() {
    let world = World::new();
    let chat = world.builder().build().unwrap().conversation().interactive();
    let (mut run, mut kinds) = (send(&chat, write("a")), Vec::new());
    while let Some(event) = run.next_event().await {
        kinds.push(json!(event)["type"].as_str().unwrap().to_owned());
        if let EventKind::ApprovalRequest { request, .. } = event.kind {
            assert!(chat.steer("thanks") && chat.answer(&request, true));
            assert!(!chat.answer(&request, false));
        }
    }
    let story = "start step tool_call approval_request approval tool_result steer text step result";
    assert_eq!(kinds.join(" "), story);
    assert_eq!(run.await.text, "thanks");
    assert!(world.path("a").exists() && !chat.steer("too late"));
}

#[tokio::test]
async fn an_interrupt_gives_back_what_was_not_sent_and_the_conversation_goes_on() {
    let world = World::new();
    let chat = world.builder().approve_all().build().unwrap().conversation();
    let run = send(&chat, plan("run_shell", json!({ "command": SLEEP })));
    world.sleeper().await;
    assert!(chat.steer("and this"));
    chat.interrupt();
    let result = run.await;
    assert_eq!((result.status, result.unsent), (Status::Interrupted, vec!["and this".to_owned()]));
    assert_eq!(send(&chat, "hello").await.text, "hello");
}

#[tokio::test]
async fn it_can_be_forked_undone_and_summarised() {
    let world = World::new();
    let chat = world.builder().approve_all().build().unwrap().conversation();
    send(&chat, "hello").await;
    let copy = chat.fork().unwrap();
    send(&chat, write("a")).await;
    assert!(world.path("a").exists());
    let undone = chat.undo().unwrap();
    assert!(undone.prompt == write("a") && undone.files.len() == 1 && !world.path("a").exists());
    assert_eq!(chat.messages().unwrap(), copy.messages().unwrap());

    assert_eq!(copy.compact(RunOptions::new()).unwrap().await.status, Status::Ok);
    assert!(matches!(copy.messages().unwrap()[..], [Message::User { .. }]));
    assert_eq!(chat.messages().unwrap().len(), 2);
}

#[tokio::test]
async fn an_extension_works_when_embedded() {
    let world = World::new();
    world.write("again.rhai", r#"fn on_stop(run) { if run.rounds == 0 { exec(["printf", "again"]).stdout } }"#);
    let engine = world.builder().extension(world.path("again.rhai")).build().unwrap();
    let result = engine.run("hello", RunOptions::new()).unwrap().await;
    assert_eq!((result.text.as_str(), result.steps), ("again", 2));
}

#[tokio::test]
async fn a_commands_changes_can_be_shown_rewound_and_redone() {
    let world = World::new();
    let chat = world.builder().approve_all().build().unwrap().conversation();
    send(&chat, plan("run_shell", serde_json::json!({ "command": "echo new >a" }))).await;
    assert!(chat.diff(None).unwrap().ends_with("+new\n"));
    assert_eq!(chat.rewind(1, rhagent::Rewind::Both).unwrap().files.len(), 1);
    assert!(!world.path("a").exists() && chat.prompts().unwrap().is_empty());
    chat.redo().unwrap();
    assert!(world.path("a").exists());
}

#[tokio::test]
async fn a_run_in_a_workspace_reaches_the_project_only_when_applied() {
    let world = World::new();
    let engine = world.builder().approve_all().build().unwrap();
    let workspace = engine.workspace().await.unwrap();
    engine.run(write("a"), RunOptions::new().workspace(&workspace)).unwrap().await;
    assert!(!world.path("a").exists() && workspace.diff().await.unwrap().contains("b/a"));
    workspace.apply().await.unwrap();
    let folder = workspace.path().unwrap();
    drop(workspace);
    assert!(world.path("a").exists() && !folder.exists());
}
