//! Makes a tool of each public, commented function in the home's `tools/*.rhai`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rhai::AST;

use super::comment::contract_of;
use super::overrides::{functions_of, line_of};
use super::{Invocation, Library, Privileges, from_json, to_json};
use crate::config::{Store, disk};
use crate::tools::Entry;
use crate::types::{Arguments, Contract, Error, ErrorKind, Loaded, Output, Result, Tool, ToolContext};

pub fn load(library: &Arc<Library>) -> Loaded<Entry> {
    let mut loaded = Loaded::default();
    let files = library.config.paths.home.iter().flat_map(|home| disk::entries(&home.join("tools")));
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "rhai")) {
        let read = load_file(library, &file, &mut loaded);
        loaded.problems.extend(read.err().map(Into::into));
    }
    loaded
}

fn load_file(library: &Arc<Library>, file: &Path, loaded: &mut Loaded<Entry>) -> Result<()> {
    let text = disk::read_text(file)?;
    let ast = Arc::new(library.compile(&file.display().to_string(), &text)?);
    let store = Store::new(&library.config.paths, &format!("tools/{}", file.file_name().unwrap_or_default().display()));
    let mut functions = functions_of(&ast);
    functions.retain(|function| !function.comment.is_empty());
    if functions.is_empty() {
        let none = Error::config("it defines no tool").in_file(file);
        loaded.problems.push(none.help("describe a public function in a `///` comment above it").warning());
    }
    for function in &functions {
        match contract_of(function, true).map(Arc::new) {
            Ok(contract) => {
                let tool = RhaiTool { contract, ast: ast.clone(), library: library.clone(), store: store.clone() };
                loaded.items.push(Entry::new(tool, file.display()));
            }
            Err(error) => loaded.problems.push(error.in_file(file).at_line(line_of(&text, &function.name)).into()),
        }
    }
    Ok(())
}

struct RhaiTool {
    contract: Arc<Contract>,
    ast: Arc<AST>,
    library: Arc<Library>,
    store: Store,
}

#[async_trait]
impl Tool for RhaiTool {
    fn contract(&self) -> &Arc<Contract> {
        &self.contract
    }

    fn check(&self, args: &Arguments) -> Result<()> {
        self.contract.check(args)
    }

    fn runs_alongside(&self) -> bool {
        self.contract.is_free_observation()
    }

    async fn call(&self, args: Arguments, context: &ToolContext) -> Result<Output> {
        let privileges = Privileges::Tool(context.clone(), self.store.clone());
        let mut invocation = Invocation::new(self.library.clone(), privileges, context.cancel.child_token());
        let listener = context.clone();
        invocation.printer = Arc::new(move |_, line| listener.log("info", line));
        let value_of = |parameter: &crate::types::Parameter| match args.get(&parameter.name) {
            // JSON does not tell 2 from 2.0, and Rhai's division does.
            Some(whole) if parameter.shape.name == "float" => whole.as_f64().map_or(().into(), Into::into),
            given => given.map(from_json).unwrap_or_default(),
        };
        let (values, ast, name) =
            (self.contract.parameters.iter().map(value_of).collect(), self.ast.clone(), self.contract.name.clone());
        let limit = Duration::from_secs(self.library.config.settings.limits.call_seconds.get());
        let run =
            move |it: &Arc<Invocation>| to_json(&it.call(&it.engine(), &ast, &name, values)?).map_err(Error::failed);
        Arc::new(invocation).on_thread_within(limit, run).await.map(Output::from).map_err(as_exception)
    }
}

/// Words a script's failure as other tools word theirs: `Type: message`, and then its place.
pub fn as_exception(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Script => Error::failed(format!("ScriptError: {}\n  at {}", error.message(), error.place())),
        _ => error,
    }
}
