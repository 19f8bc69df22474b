//! What an engine leaves alone: the user's files, the process, and other engines.

use std::process::Command;

use rhagent::{Agent, Engine, Status};
use serde_json::json;

use crate::world::{SLEEP, World, call, is_running, wait_until};

fn has_agent(engine: &Engine, name: &str) -> bool {
    engine.agents().iter().any(|agent| agent.name == name)
}

/// Runs one test of this module in a process of its own, whose user's folder is `user`. Gives what it printed.
fn alone(test: &str, user: &std::path::Path) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &format!("isolation::{test}"), "--nocapture"]).env_clear().env("HOME", user);
    let output = command.env("PATH", std::env::var("PATH").unwrap()).env("IS_ALONE", "1").output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
    printed
}

fn is_alone() -> bool {
    std::env::var_os("IS_ALONE").is_some()
}

#[test]
fn no_home_or_project_is_read_unless_asked() {
    let world = World::new();
    if !is_alone() {
        world.write(".rhagent/agents/mine.md", "---\ndescription: Mine.\n---\nHello.");
        alone("no_home_or_project_is_read_unless_asked", &world.path(""));
        return;
    }
    world.write(".rhagent/agents/theirs.md", "---\ndescription: Theirs.\n---\nHello.");
    let home = std::env::home_dir().unwrap().join(".rhagent");
    let plain = world.builder().build().unwrap();
    assert!(!has_agent(&plain, "mine") && !has_agent(&plain, "theirs"));
    assert!(has_agent(&world.builder().home(&home).build().unwrap(), "mine"));
    assert!(!has_agent(&world.builder().read_project().build().unwrap(), "theirs"));
    assert!(has_agent(&world.builder().trust_project().build().unwrap(), "theirs"));
    assert_eq!(world.builder().home(home.join("missing")).build().unwrap_err().message(), "no such folder");
}

#[tokio::test]
async fn the_library_never_prints_exits_or_takes_a_signal() {
    let world = World::new();
    if !is_alone() {
        assert!(alone("the_library_never_prints_exits_or_takes_a_signal", &world.path("")).contains("<begin>\n<end>"));
        return;
    }
    // Only Linux shows which signals are caught. The C library keeps those above 31 for its threads.
    let caught = || {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:"))?;
        Some(u64::from_str_radix(mask.trim(), 16).unwrap() & 0x7fff_ffff)
    };
    let before = caught();
    println!("<begin>");
    let engine = world.builder().mode("accept-all").config("no_such_setting = 1").build().unwrap();
    assert!(call(&engine, "run_shell", json!({ "command": "echo out; echo err >&2" })).await.text.contains("err"));
    engine.eval(r#"print("a"); debug("b"); exit(3)"#).await.unwrap();
    engine.shutdown().await;
    println!("<end>");
    assert_eq!(caught(), before);
}

#[tokio::test]
async fn two_engines_share_nothing() {
    let (here, there) = (World::new(), World::new());
    let bold = here.builder().mode("accept-all").agent(Agent::new("critic", "Find the flaw.")).build().unwrap();
    let careful = there.builder().build().unwrap();
    call(&bold, "start_process", json!({ "command": SLEEP })).await;
    let pid = here.sleeper().await;

    assert!(!has_agent(&careful, "critic"));
    assert_eq!(call(&careful, "start_process", json!({ "command": SLEEP })).await.status, Status::Blocked);
    careful.shutdown().await;
    drop(careful);
    assert!(is_running(&pid));
    bold.shutdown().await;
    wait_until(|| !is_running(&pid)).await;
}

#[tokio::test]
async fn children_end_with_the_last_handle_to_their_engine() {
    let world = World::new();
    let engine = world.builder().mode("accept-all").build().unwrap();
    call(&engine, "start_process", json!({ "command": SLEEP })).await;
    let pid = world.sleeper().await;
    drop(engine.clone());
    assert!(is_running(&pid));
    drop(engine);
    wait_until(|| !is_running(&pid)).await;
}
