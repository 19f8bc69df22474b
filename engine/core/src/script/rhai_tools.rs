//! Makes a tool of each public, commented function in the home's `tools/*.rhai`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rhai::AST;

use super::comment::{contract_of, mark};
use super::invocation::{Invocation, Privileges};
use super::library::Library;
use super::overrides::{Function, functions_of};
use super::sources::line_of;
use super::value::{from_json, to_json};
use crate::disk;
use crate::types::{
    Arguments, Contract, Effects, Entry, Error, ErrorKind, Loaded, Output, Place, Result, Tool, ToolContext,
};

pub fn load(library: &Arc<Library>) -> Loaded<Entry> {
    let mut loaded = Loaded::default();
    let files = library.config.home.iter().flat_map(|home| disk::entries(&home.join("tools")));
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "rhai")) {
        let read = load_file(library, &file, &mut loaded);
        loaded.problems.extend(read.err().map(Into::into));
    }
    loaded
}

fn load_file(library: &Arc<Library>, file: &Path, loaded: &mut Loaded<Entry>) -> Result<()> {
    let text = disk::read_text(file)?;
    let ast = Arc::new(library.compile(&file.display().to_string(), &text)?);
    let owner = format!("tools/{}", file.file_name().unwrap_or_default().display());
    let mut functions = functions_of(&ast);
    functions.retain(|function| !function.comment.is_empty());
    if functions.is_empty() {
        let none = Error::config("it defines no tool").in_file(file);
        loaded.problems.push(none.help("describe a public function in a `///` comment above it").warning());
    }
    for function in &functions {
        match contract_of(function, true) {
            Ok(contract) => {
                let tool = RhaiTool::new(library, ast.clone(), function, contract.into(), &owner);
                loaded.items.push(Entry::new(tool, file.display()));
            }
            Err(error) => loaded.problems.push(error.in_file(file).at_line(line_of(&text, &function.name)).into()),
        }
    }
    Ok(())
}

pub struct RhaiTool {
    contract: Arc<Contract>,
    ast: Arc<AST>,
    library: Arc<Library>,
    function: Function,
    owner: Arc<str>,
    /// The built-in tool whose place it takes.
    replaced: Option<Arc<dyn Tool>>,
}

impl RhaiTool {
    pub fn new(
        library: &Arc<Library>,
        ast: Arc<AST>,
        function: &Function,
        contract: Arc<Contract>,
        owner: &str,
    ) -> Self {
        Self {
            contract,
            ast,
            library: library.clone(),
            function: function.clone(),
            owner: owner.into(),
            replaced: None,
        }
    }

    /// Makes it show the policy and the user what the built-in would, so that the same rules bind it.
    pub fn replacing(self, built_in: Arc<dyn Tool>) -> Self {
        Self { replaced: Some(built_in), ..self }
    }
}

#[async_trait]
impl Tool for RhaiTool {
    fn contract(&self) -> &Arc<Contract> {
        &self.contract
    }

    fn check(&self, args: &Arguments) -> Result<()> {
        self.replaced.as_ref().map_or_else(|| self.contract.check(args), |built_in| built_in.check(args))
    }

    fn effects(&self, args: &Arguments, place: &Place) -> Result<Effects> {
        let command = || Effects::argument(args, mark(&self.function, "runs")?.split_whitespace().next()?);
        let own = || Ok(Effects { command: command(), ..Effects::default() });
        self.replaced.as_ref().map_or_else(own, |built_in| built_in.effects(args, place))
    }

    fn calls_tools(&self) -> bool {
        true
    }

    fn runs_alongside(&self) -> bool {
        self.contract.is_free_observation()
    }

    async fn call(&self, args: Arguments, context: &ToolContext) -> Result<Output> {
        let privileges = Privileges::Tool(context.clone());
        let mut invocation = Invocation::new(self.library.clone(), privileges, context.cancel.child_token());
        invocation.set_owner(self.owner.clone());
        let listener = context.clone();
        invocation.printer = Arc::new(move |_, line| listener.log("info", line));
        let is_float =
            |name: &String| self.contract.parameters.iter().any(|it| it.name == *name && it.shape.name == "float");
        let value_of = |name: &String| match args.get(name) {
            // JSON does not tell 2 from 2.0, and Rhai's division does.
            Some(whole) if is_float(name) => whole.as_f64().map_or(().into(), Into::into),
            given => given.map(from_json).unwrap_or_default(),
        };
        let (values, ast, name) =
            (self.function.params.iter().map(value_of).collect(), self.ast.clone(), self.function.name.clone());
        let limits = &self.library.config.limits;
        let is_shell = self.effects(&args, context.caller.place()).is_ok_and(|it| it.command.is_some());
        let limit = Duration::from_secs(if is_shell { limits.max_shell_seconds } else { limits.call_seconds }.get());
        let run =
            move |it: &Arc<Invocation>| to_json(&it.call(&it.engine(), &ast, &name, values)?).map_err(Error::failed);
        Arc::new(invocation).on_thread_within(limit, run).await.map(Output::from).map_err(as_exception)
    }
}

/// Words a script's failure as other tools word theirs: `Type: message`, and then its place.
pub fn as_exception(error: Error) -> Error {
    match error.kind() {
        // A place in a shipped script is nothing that the model or the user could mend.
        ErrorKind::Script if error.place().starts_with("builtin/") => Error::failed(error.message()),
        ErrorKind::Script => Error::failed(format!("ScriptError: {}\n  at {}", error.message(), error.place())),
        _ => error,
    }
}
