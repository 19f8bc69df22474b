//! Makes a tool of a typed function, with the schema derived from its argument type.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Arguments, Contract, Effects, Error, Gate, Output, Place, Result, Tag, Tool, ToolContext, TypeInfo};

type Body = Box<dyn Fn(&Contract, Arguments, ToolContext) -> BoxFuture<'static, Result<Output>> + Send + Sync>;

/// A tool made of an async closure. Doc comments on the argument type's fields tell the model what they mean.
///
/// ```
/// use rhagent::{FunctionTool, Gate, Tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Sum {
///     /// The numbers to add.
///     terms: Vec<i64>,
/// }
///
/// let sum = FunctionTool::new("sum", "Add numbers.", async |args: Sum| Ok(args.terms.iter().sum::<i64>()));
/// assert_eq!(sum.gate(Gate::None).contract().schema()["required"][0], "terms");
/// ```
pub struct FunctionTool {
    contract: Arc<Contract>,
    body: Body,
    effects: fn(&Arguments) -> Effects,
}

impl FunctionTool {
    /// A tool that needs approval and counts as a mutation, until told otherwise.
    pub fn new<A, T, F>(name: &str, description: &str, function: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        T: Serialize,
        F: Future<Output = Result<T, Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    {
        builtin(name, description, move |args, _| {
            function(args)
                .map(|result| Ok(serde_json::to_value(result.map_err(Error::failed)?).map_err(Error::failed)?.into()))
        })
    }

    /// Sets what must happen before it runs.
    pub fn gate(mut self, gate: Gate) -> Self {
        Arc::make_mut(&mut self.contract).gate = gate;
        self
    }

    /// Sets what it does to the world. Observations run side by side.
    pub fn tag(mut self, tag: Tag) -> Self {
        Arc::make_mut(&mut self.contract).tag = tag;
        self
    }

    /// Declares what a call with given arguments would do, so that rules on commands, paths and hosts bind it.
    pub fn with_effects(self, effects: fn(&Arguments) -> Effects) -> Self {
        Self { effects, ..self }
    }

    /// Marks a tool that only looks, and needs no approval.
    pub fn free(self) -> Self {
        self.gate(Gate::None).tag(Tag::Observation)
    }

    /// States the value that a script gets.
    pub fn returns(mut self, shape: TypeInfo) -> Self {
        Arc::make_mut(&mut self.contract).returns = shape;
        self
    }

    /// See [`Contract::unlist`].
    pub fn unlist(mut self, parameter: &str) -> Self {
        Arc::make_mut(&mut self.contract).unlist(parameter);
        self
    }
}

/// Like [`FunctionTool::new`], for a function that also takes the context and words its own output.
pub fn builtin<A, F>(
    name: &str,
    description: &str,
    function: impl Fn(A, ToolContext) -> F + Send + Sync + 'static,
) -> FunctionTool
where
    A: DeserializeOwned + JsonSchema,
    F: Future<Output = Result<Output>> + Send + 'static,
{
    let contract = Arc::new(Contract::strict::<A>(name, description));
    let body: Body = Box::new(move |contract, args, context| match bind(contract, &args) {
        Ok(args) => function(args, context).boxed(),
        Err(error) => std::future::ready(Err(error)).boxed(),
    });
    FunctionTool { contract, body, effects: |_| Effects::default() }
}

/// Turns arguments into their Rust type. An error names the parameter.
pub fn bind<A: DeserializeOwned>(contract: &Contract, args: &Arguments) -> Result<A> {
    contract.check(args)?;
    serde_path_to_error::deserialize(args)
        .map_err(|error| Error::failed(format!("bad parameter `{}`: {}", error.path(), error.inner())))
}

#[async_trait]
impl Tool for FunctionTool {
    fn contract(&self) -> &Arc<Contract> {
        &self.contract
    }

    fn check(&self, args: &Arguments) -> Result<()> {
        self.contract.check(args)
    }

    fn effects(&self, args: &Arguments, _: &Place) -> Result<Effects> {
        Ok((self.effects)(args))
    }

    fn calls_tools(&self) -> bool {
        (self.effects)(&Arguments::new()).delegates
    }

    async fn call(&self, args: Arguments, context: &ToolContext) -> Result<Output> {
        (self.body)(&self.contract, args, context.clone()).await
    }
}
