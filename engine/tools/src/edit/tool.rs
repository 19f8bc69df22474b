//! Makes a tool of anything that can work out changes to files.

use std::sync::Arc;

use async_trait::async_trait;
use rhagent_core::{
    Arguments, Contract, Effects, Output, Part, Place, Result, Target, Tool, ToolContext, TypeInfo, bind,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::changes::Changes;
use crate::Environment;
use crate::guarded::aliases_of;
use crate::paths::{note_directory, working_directory};

/// The arguments of a tool that changes files.
pub trait Rewrite: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// The files that it would change. It fails if the arguments cannot be right.
    fn paths(&self) -> Result<Vec<&str>>;
    /// For a call that makes several changes, each as the simple call that policies know.
    fn simple_calls(&self) -> Result<Vec<(&'static str, Value)>> {
        Ok(Vec::new())
    }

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
    fn effects(&self, args: &Arguments, place: &Place) -> Result<Effects> {
        let target_of = |path: &str| {
            let path = self.environment.writable(place, path)?;
            Ok(Target {
                aliases: aliases_of(&self.environment.config, &path, &place.root),
                is_scratch: self.environment.is_scratch(&path),
                path,
            })
        };
        let typed: R = bind(&self.contract, args)?;
        let mut files = typed.paths()?.into_iter().map(target_of).collect::<Result<Vec<_>>>()?;
        files.dedup_by(|a, b| a.path == b.path);
        let writes = files.pop().filter(|_| files.is_empty());
        let part = |(tool, mut args): (&'static str, Value)| {
            let target = target_of(args["path"].as_str().unwrap_or_default())?;
            Ok(Part { tool, args: args.as_object_mut().map(std::mem::take).unwrap_or_default(), target })
        };
        Ok(Effects {
            writes,
            parts: typed.simple_calls()?.into_iter().map(part).collect::<Result<_>>()?,
            ..Effects::default()
        })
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
