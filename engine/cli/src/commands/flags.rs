//! The flags that several commands share.

use std::path::PathBuf;

use rhagent_config::disk;
use rhagent_core::{Arguments, Error, Result, RunOptions, ToolSet};
use rhagent_host::Engine;
use serde_json::{Value, json};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Options for every command")]
pub struct Shared {
    /// The model, as PROVIDER:ID or an alias
    #[arg(long = "model", short, global = true, id = "model", value_name = "MODEL")]
    pub models: Vec<String>,
    /// How hard the model reasons, such as low or high
    #[arg(long, global = true, value_name = "LEVEL")]
    pub effort: Option<String>,
    /// Approve every call that the policy does not deny
    #[arg(long, short, global = true, conflicts_with = "mode")]
    pub yes: bool,
    /// The approval mode: sandbox (a terminal's default), normal, auto-edit, plan, accept-all, or an extension's
    #[arg(long, global = true)]
    pub mode: Option<String>,
    /// Send no more requests once this much is spent in all, and exit with 3
    #[arg(long, global = true, value_name = "DOLLARS", value_parser = dollars)]
    pub max_cost: Option<f64>,
    /// Also load this extension; it may be given several times
    #[arg(long = "extension", global = true, value_name = "FILE")]
    pub extensions: Vec<PathBuf>,
    /// Show each hook that runs, what it changed and how long it took
    #[arg(long, global = true)]
    pub trace_hooks: bool,
    /// Work in this folder
    #[arg(long, global = true, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// Let the agent write in this folder too; it may be given several times
    #[arg(long, global = true, value_name = "DIR", value_parser = folder)]
    pub add_dir: Vec<PathBuf>,
    /// Add these words to the system prompt
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    pub append_system_prompt: Option<String>,
    /// Approve what the project holds now, for this run alone
    #[arg(long, global = true)]
    pub trust_project: bool,
    /// Print JSON; a run prints one event a line
    #[arg(long, global = true)]
    pub json: bool,
    /// Also show reasoning and tools' results
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

impl Shared {
    /// Only `eval` has a use for several.
    pub fn model(&self) -> Option<&str> {
        self.models.last().map(String::as_str)
    }
}

// The flags that `run` and `batch` have in common. A doc comment here would become their help.
#[derive(clap::Args, Clone, Default, PartialEq)]
pub struct RunFlags {
    /// The agent to run [default: main]
    #[arg(long, short, value_name = "NAME")]
    pub agent: Option<String>,
    /// Its tools instead: read-only, full, or names and patterns with commas between
    #[arg(long, value_name = "LIST")]
    pub tools: Option<String>,
    /// End in JSON that is valid against this JSON Schema
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    /// The most steps with tools
    #[arg(long, value_name = "N")]
    pub max_steps: Option<u32>,
    /// Send no more requests once this many tokens are spent in all
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<u64>,
}

impl RunFlags {
    /// The options that they stand for, by the names that scripts use.
    ///
    /// A mistake in `--tools` is refused, since the run would be paid for and have less than was meant.
    pub async fn fields(&self, model: Option<&str>, engine: &Engine) -> Result<Arguments> {
        let tools = self.tools.as_deref().map(tool_set).transpose()?;
        if let Some(tools) = &tools {
            engine.check_tools(tools).await?;
        }
        let fields = [
            ("agent", json!(self.agent)),
            ("model", json!(model)),
            ("max_steps", json!(self.max_steps)),
            ("max_tokens", json!(self.max_tokens)),
            ("tools", json!(tools)),
            ("schema", self.read_schema()?),
        ];
        Ok(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    pub async fn options(&self, model: Option<&str>, engine: &Engine) -> Result<RunOptions> {
        rhagent_host::options::with_fields(RunOptions::new(), &self.fields(model, engine).await?)
    }

    fn read_schema(&self) -> Result<Value> {
        let Some(file) = &self.schema else { return Ok(Value::Null) };
        let not_json =
            |error: serde_json::Error| Error::config(format!("bad JSON: {error}")).in_file(file).at_line(error.line());
        let schema = rhagent_core::json::parse(&disk::read_text(file)?).map_err(not_json)?;
        let unusable = |error| Error::config(format!("this is not a usable JSON Schema: {error}")).in_file(file);
        jsonschema::validator_for(&schema).map_err(unusable)?;
        Ok(schema)
    }
}

fn tool_set(list: &str) -> Result<ToolSet> {
    rhagent_host::catalog::tool_set(&if list.is_empty() { json!([]) } else { list.into() })
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    amount.ok_or("write a number of dollars, such as 2.50")
}

fn folder(path: &str) -> Result<PathBuf, &'static str> {
    std::fs::canonicalize(path).ok().filter(|it| it.is_dir()).ok_or("there is no such folder")
}
