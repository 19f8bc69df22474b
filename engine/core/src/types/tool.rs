//! The seam between the gate and whatever does the work.
//!
//! A tool knows nothing of approval: by the time it is called, the call is allowed.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Arguments, Contract, Effects, Output, Place, Result, Tag, ToolContext};

/// Something that an agent or a script can call. Dropping the future of a call must stop its work.
///
/// ```
/// use std::sync::Arc;
///
/// use rhagent::{Arguments, Contract, Engine, Gate, Output, Result, Tool, ToolContext, async_trait};
/// use serde_json::json;
///
/// struct Whereabouts(Arc<Contract>);
///
/// #[async_trait]
/// impl Tool for Whereabouts {
///     fn contract(&self) -> &Arc<Contract> {
///         &self.0
///     }
///
///     async fn call(&self, _: Arguments, context: &ToolContext) -> Result<Output> {
///         Ok(context.cwd().display().to_string().into())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> rhagent::Result<()> {
/// let contract = Contract::from_schema("pwd", "Name the working folder.", json!({ "type": "object" }));
/// let engine = Engine::builder().cwd("/").tool(Whereabouts(contract.gate(Gate::None).into())).build()?;
/// assert_eq!(engine.call_tool("pwd", json!({})).await?.text, "/");
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its one description.
    fn contract(&self) -> &Arc<Contract>;

    /// Does the work.
    async fn call(&self, args: Arguments, context: &ToolContext) -> Result<Output>;

    /// Refuses arguments that cannot be right, before anyone is asked to approve them.
    fn check(&self, _args: &Arguments) -> Result<()> {
        Ok(())
    }

    /// Whether a call may run beside the others of its turn.
    fn runs_alongside(&self) -> bool {
        self.contract().tag == Tag::Observation
    }

    /// What this call would read, write, run and contact, for rules and the policy to judge.
    fn effects(&self, _args: &Arguments, _place: &Place) -> Result<Effects> {
        Ok(Effects::default())
    }

    /// Whether it may call any other tool, so that all must be at hand.
    fn calls_tools(&self) -> bool {
        false
    }

    /// The change that this call would make, as a unified diff, for the user to judge.
    fn preview(&self, _args: &Arguments, _context: &ToolContext) -> Result<Option<String>> {
        Ok(None)
    }
}
