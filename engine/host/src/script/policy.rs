//! The policy, the roster and the wording of prompts, as calls into their scripts.
//!
//! Rust holds no copy of any of them. A hook that fails, or returns the wrong thing, is an error and so refuses.

use std::sync::Arc;

use rhagent_core::{Agent, Decision, Dispatch, Error, Origin, Policy, Result, ToolRequest};
use rhai::{Dynamic, Scope};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::invocation::{Invocation, Privileges};
use super::library::Library;
use super::value::{from_json, to_json};
use crate::catalog::agent_from_fields;

pub struct ScriptPolicy(Arc<Library>);

impl ScriptPolicy {
    /// Loads the user's versions now, so that a broken one stops the run. The shipped ones wait until they are needed.
    pub fn load(library: Arc<Library>) -> Result<Self> {
        let policy = Self(library);
        if policy.0.has_overrides() {
            let folder = policy.0.config.paths.home.as_ref().map(|home| home.join("scripts"));
            if let Some(link) = folder.filter(|folder| folder.is_symlink() && !folder.exists()) {
                let dangling = Error::config("this link leads nowhere, so the policy cannot be read").in_file(link);
                return Err(dangling.help("fix the link, or remove it"));
            }
            let invocation = policy.invocation();
            for name in ["policy", "context"] {
                for ast in policy.0.script(name)?.files() {
                    let _ = invocation.evaluate(&invocation.engine(), &mut Scope::new(), ast)?;
                }
            }
        }
        Ok(policy)
    }

    pub fn roster(&self) -> Result<Vec<Agent>> {
        let read = |roster: Dynamic| -> Result<Vec<Agent>> {
            let roster: indexmap::IndexMap<String, _> = serde_json::from_value(to_json(&roster).unwrap_or_default())
                .map_err(|_| Error::config("it must return a map of agents, each a map of fields"))?;
            let agent = |(name, fields): (&String, _)| agent_from_fields(name, fields, Origin::BuiltIn);
            roster.iter().map(agent).collect()
        };
        let mut agents = read(self.call("roster", "roster", Vec::new())?)
            .map_err(|error| self.blame("roster", "roster", 0, error))?;
        if !self.0.script("roster")?.own_functions.is_empty() {
            let shipped = read(self.call("builtin/roster", "roster", Vec::new())?)?;
            let is_shipped = |agent: &Agent| shipped.iter().any(|it| serde_json::json!(it) == serde_json::json!(agent));
            agents.iter_mut().filter(|agent| !is_shipped(agent)).for_each(|agent| {
                (agent.origin, agent.path) = (Origin::Home, self.0.home_file("roster"));
            });
        }
        Ok(agents)
    }

    fn invocation(&self) -> Arc<Invocation> {
        let invocation = Invocation::new(self.0.clone(), Privileges::Policy, CancellationToken::new());
        invocation.set_owner("policy");
        Arc::new(invocation)
    }

    fn call(&self, script: &str, function: &str, args: Vec<Dynamic>) -> Result<Dynamic> {
        let invocation = self.invocation();
        Ok(invocation.call_named(&invocation.engine(), script, function, args)?.flatten())
    }

    /// Places a fault in what a function returned at that function.
    fn blame(&self, script: &str, function: &str, arity: usize, fault: Error) -> Error {
        match self.0.script(script) {
            Ok(script) => self.0.sources.blame(fault, script.defining(function, arity), function),
            Err(error) => error,
        }
    }

    fn hook<T: Clone + 'static>(&self, function: &str, wanted: &str, args: Vec<Dynamic>) -> Result<Result<T, String>> {
        let arity = args.len();
        let returned = self.call("policy", function, args)?;
        if let Some(Decision::Deny(reason)) = returned.clone().try_cast() {
            return Ok(Err(reason));
        }
        let wrong =
            |_| self.blame("policy", function, arity, Error::config(format!("`{function}` must return {wanted}")));
        returned.try_cast_result().map(Ok).map_err(wrong)
    }
}

impl Policy for ScriptPolicy {
    fn on_tool(&self, request: &ToolRequest) -> Result<Decision> {
        let wanted = "allow(), confirm(), confine() or deny(reason)";
        Ok(self.hook("on_tool", wanted, vec![Dynamic::from(request.clone())])?.unwrap_or_else(Decision::Deny))
    }

    fn on_result(&self, request: &ToolRequest, output: &str) -> Result<Option<String>> {
        if !self.0.script("policy")?.is_overridden("on_result") {
            return Ok(None);
        }
        let text = self.hook::<rhai::ImmutableString>(
            "on_result",
            "a string",
            vec![Dynamic::from(request.clone()), output.into()],
        )?;
        Ok(Some(text.map_or_else(|reason| format!("ERROR: the result is withheld: {reason}"), Into::into)))
    }

    fn on_dispatch(&self, job: Dispatch) -> Result<Dispatch> {
        let job = self.hook("on_dispatch", "the job, or deny(reason)", vec![Dynamic::from(job)])?;
        job.map_err(|reason| Error::failed(format!("denied: {reason}")))
    }

    fn offered_tools(&self, run: Value) -> Result<Vec<String>> {
        let returned = to_json(&self.call("roster", "offered_tools", vec![from_json(&run)])?).unwrap_or_default();
        let wrong = |_| self.blame("roster", "offered_tools", 1, Error::config("it must return an array of names"));
        serde_json::from_value(returned).map_err(wrong)
    }

    fn context(&self, function: &str, facts: Value) -> Result<Value> {
        let returned = self.call("context", function, vec![from_json(&facts)])?;
        to_json(&returned).map_err(|error| self.blame("context", function, 1, Error::config(error)))
    }
}
