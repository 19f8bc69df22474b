//! Runs a program for a script or a workspace, and keeps what it printed.

use std::time::Duration;

use rhagent_core::text::MESSAGE_LIMIT;
use rhagent_core::{Error, Result};
use rhagent_sandbox::process::{Launch, Program};
use rhagent_tools::{Confined, Environment};
use serde::{Deserialize, Serialize};

/// What a program left behind.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Executed {
    /// Its exit code.
    pub code: i32,
    /// What it printed.
    pub stdout: String,
    /// Its errors.
    pub stderr: String,
}

impl Executed {
    /// Runs a program with no shell and no gate. It fails if the sandbox stood in the program's way.
    pub async fn of(
        launch: Launch,
        confined: Confined,
        input: Option<&str>,
        timeout: Duration,
        environment: &Environment,
    ) -> Result<Self> {
        let asked = launch.args.join(" ".as_ref());
        let (name, launch) =
            (launch.program.display().to_string(), Launch { stdin: input.is_some(), merge_output: false, ..launch });
        let program = Program { input: input.unwrap_or_default(), ..Program::new(launch, timeout, MESSAGE_LIMIT) };
        let finished = program.run(&environment.children).await?;
        if let Some(blocked) = confined.obstacles(&asked.to_string_lossy(), &finished.stderr.text) {
            let remedy = "if it runs nothing that the agent can change, pass `confine: false` to exec";
            return Err(Error::failed(format!("{name} ran in the sandbox, which blocked {blocked}; {remedy}")));
        }
        let code = finished.code.map_err(|why| Error::failed(format!("{name} {why}")))?;
        if finished.stdout.dropped > 0 {
            return Err(Error::failed(format!("{name} printed more than 32 MB")));
        }
        Ok(Self { code, stdout: finished.stdout.text, stderr: finished.stderr.text })
    }
}
