//! A throw-away project, and a model that follows the plan in the newest prompt.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use rhagent::{Builder, Delta, Engine, Message, Model, ModelError, Reply, Request, RunOptions, RunResult, ToolCall};
use serde_json::{Value, json};

/// A command that writes its process id to `pid`, and then waits.
pub const SLEEP: &str = "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600";

/// A plan is `[TOOL, ARGUMENTS]`: the model makes that call, then answers with the result. It repeats any other prompt.
pub struct Planned;

#[rhagent::async_trait]
impl Model for Planned {
    async fn respond(
        &self,
        request: Request<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Reply, ModelError> {
        let newest = request.messages.last().map(Message::text).unwrap_or_default();
        if let Ok((tool, args)) = serde_json::from_str::<(String, Value)>(newest) {
            return Ok(Reply::calling([ToolCall::new(tool, args)]));
        }
        // A schema is asked for in a paragraph after the prompt.
        let newest = newest.split("\n\n").next().unwrap_or_default();
        newest.split_inclusive(' ').for_each(|word| on_delta(Delta::Text(word.into())));
        let mut reply = Reply::answer(newest);
        reply.usage.output_tokens = 5;
        Ok(reply)
    }
}

pub fn plan(tool: &str, args: Value) -> String {
    json!([tool, args]).to_string()
}

pub async fn call(engine: &Engine, tool: &str, args: Value) -> RunResult {
    engine.run(plan(tool, args), RunOptions::new()).unwrap().await
}

pub struct World(tempfile::TempDir);

impl World {
    pub fn new() -> Self {
        let world = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir_all(world.path(".git")).unwrap();
        world
    }

    pub fn builder(&self) -> Builder {
        Engine::builder().custom_model(Planned).cwd(self.path("")).state_dir(self.0.path().join("state"))
    }

    /// A path in the project.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("project").join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// The process of [`SLEEP`], once it runs.
    pub async fn sleeper(&self) -> String {
        wait_until(|| self.path("pid").exists()).await;
        std::fs::read_to_string(self.path("pid")).unwrap().trim().into()
    }
}

pub fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    !matches!(state.trim_ascii(), [] | [b'Z', ..])
}

pub async fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "the condition never came true");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
