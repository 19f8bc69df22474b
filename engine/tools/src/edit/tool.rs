//! Makes a tool of anything that can work out changes to files.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use rhagent_core::{Arguments, Contract, Output, Result, Tool, ToolContext, TypeInfo};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::changes::Changes;
use crate::paths::{note_directory, working_directory};
use crate::{Environment, bind};

/// The arguments of a tool that changes files.
pub trait Rewrite: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// The files that it would change. It fails if the arguments cannot be right.
    fn paths(&self) -> Result<Vec<&str>>;
    /// Adds its changes, and gives a few words on what they do.
    fn stage(&self, changes: &mut Changes<'_>) -> Result<String>;
}

pub struct FileTool<R> {
    contract: Arc<Contract>,
    environment: Arc<Environment>,
    rewrite: std::marker::PhantomData<R>,
}

impl<R: Rewrite> FileTool<R> {
    pub fn new(environment: Arc<Environment>) -> Self {
        let mut contract = Contract::strict::<R>(R::NAME, R::DESCRIPTION);
        contract.returns = TypeInfo::scalar("str").meaning("What was done, in words.");
        Self { contract: Arc::new(contract), environment, rewrite: Default::default() }
    }
}

#[async_trait]
impl<R: Rewrite> Tool for FileTool<R> {
    fn contract(&self) -> &Arc<Contract> {
        &self.contract
    }

    /// A call that changes several files has no one target. The policy judges its parts.
    fn target(&self, args: &Arguments, context: &ToolContext) -> Result<Option<PathBuf>> {
        let args: R = bind(&self.contract, args)?;
        let writable = |path| self.environment.writable(context.caller.place(), path);
        let mut files = args.paths()?.into_iter().map(writable).collect::<Result<Vec<_>>>()?;
        files.dedup();
        Ok(files.pop().filter(|_| files.is_empty()))
    }

    fn preview(&self, args: &Arguments, context: &ToolContext) -> Result<Option<String>> {
        let mut changes = Changes::new(&self.environment, context);
        bind::<R>(&self.contract, args)?.stage(&mut changes)?;
        Ok(Some(changes.diff()))
    }

    /// It never yields, so an interrupt cannot fall between the write and its record.
    async fn call(&self, args: Arguments, context: &ToolContext) -> Result<Output> {
        let args: R = bind(&self.contract, &args)?;
        let (place, _alone) = (context.caller.place(), self.environment.editing.lock());
        let (cwd, mut changes) = (working_directory(place), Changes::new(&self.environment, context));
        let mut output = Output::from(args.stage(&mut changes)?);
        changes.commit(&mut output)?;
        note_directory(&mut output, place, cwd);
        Ok(Output { diff: Some(changes.diff()), ..output })
    }
}
