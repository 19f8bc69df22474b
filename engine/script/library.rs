//! Finds, compiles and keeps the scripts that can be imported by name.
//!
//! A name resolves to the program's text, the home's `scripts/` or what is shipped. It never resolves to a project.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rhai::{AST, Engine, Module, ModuleResolver, Position, Scope};

use super::overrides::{self, Script};
use super::{Fallible, Printer, fault, hints};
use crate::config::{Config, SHIPPED, STDLIB, disk};
use crate::tools::Environment;
use crate::types::{Error, ErrorKind, Result};

/// The text of a shipped script or data file, such as `policy.rhai` or `std/text.rhai`.
pub fn shipped_text(file: &str) -> Option<&'static str> {
    file.strip_prefix("std/").map_or_else(|| SHIPPED.get_file(file), |file| STDLIB.get_file(file))?.contents_utf8()
}

/// The names of the shipped scripts, as `import` takes them.
pub fn shipped_names() -> Vec<String> {
    let own =
        SHIPPED.files().chain(SHIPPED.dirs().flat_map(|dir| dir.files())).map(|file| file.path().display().to_string());
    let standard = STDLIB.files().map(|file| format!("std/{}", file.path().display()));
    own.chain(standard).filter_map(|file| Some(file.strip_suffix(".rhai")?.to_owned())).collect()
}

pub struct Library {
    pub config: Arc<Config>,
    pub environment: Arc<Environment>,
    /// The embedding program's scripts, which take the place of the home's.
    given: HashMap<String, String>,
    /// The embedding program's functions.
    pub functions: Vec<Arc<Module>>,
    /// Where `print` goes when nobody says otherwise.
    pub printer: Printer,
    /// The text of each source that has been compiled, for quoting in errors.
    texts: Mutex<HashMap<String, Arc<str>>>,
    scripts: Mutex<HashMap<String, Arc<Script>>>,
    modules: Mutex<HashMap<String, Arc<Module>>>,
}

impl Library {
    pub fn new(
        environment: Arc<Environment>,
        given: HashMap<String, String>,
        functions: Vec<Arc<Module>>,
        printer: Printer,
    ) -> Self {
        let (texts, scripts, modules) = Default::default();
        Self { config: environment.config.clone(), environment, given, functions, printer, texts, scripts, modules }
    }

    /// Compiles `text`, under the name that errors will give it.
    pub fn compile(&self, source: &str, text: &str) -> Result<AST> {
        self.texts.lock().insert(source.to_owned(), text.into());
        // Rhai knows a shebang line only in files that it reads itself.
        let uncommented = text.strip_prefix("#!").map(|rest| format!("// {rest}"));
        let mut ast = bare_engine().compile(uncommented.as_deref().unwrap_or(text)).map_err(|error| {
            let fault = Error::new(ErrorKind::Script, &error.0).in_file(source).at_line(error.1.line()).quoting(text);
            let line = error.1.line().and_then(|line| text.lines().nth(line - 1));
            line.and_then(hints::for_syntax).into_iter().fold(fault, Error::help)
        })?;
        ast.set_source(source);
        Ok(ast)
    }

    pub fn text_of(&self, source: &str) -> Option<Arc<str>> {
        self.texts.lock().get(source).cloned()
    }

    /// A script's error, with the file, line and text of the place where it arose. `source` is what was running.
    pub fn explain(&self, error: &rhai::EvalAltResult, source: &str) -> Error {
        fault::explain(self, error, source)
    }

    /// Where the user's version of a script would be.
    pub fn home_file(&self, name: &str) -> Option<PathBuf> {
        self.config.paths.home.as_ref().map(|home| home.join("scripts").join(format!("{name}.rhai")))
    }

    /// Whether the user has any script of their own.
    pub fn has_overrides(&self) -> bool {
        !self.given.is_empty()
            || self.config.paths.home.as_ref().is_some_and(|home| home.join("scripts").symlink_metadata().is_ok())
    }

    /// The script called `name`. With the prefix `builtin/`, the user's version is left out.
    pub fn script(&self, name: &str) -> Result<Arc<Script>> {
        if let Some(script) = self.scripts.lock().get(name) {
            return Ok(script.clone());
        }
        let bare = name.strip_prefix("builtin/").unwrap_or(name);
        let is_word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        let shipped =
            shipped_text(&format!("{bare}.rhai")).map(|text| self.compile(&format!("builtin/{bare}.rhai"), text));
        let own =
            match (self.given.get(name), self.home_file(name).filter(|_| bare == name && name.split('/').all(is_word)))
            {
                (Some(text), _) => Some(self.compile(&format!("{name}.rhai"), text)?),
                (None, Some(file)) if file.symlink_metadata().is_ok() => {
                    Some(self.compile(&file.display().to_string(), &disk::read_text(&file)?)?)
                }
                _ => None,
            };
        if shipped.is_none() && own.is_none() {
            let missing = Error::new(ErrorKind::Script, format!("no script is called `{name}`"));
            return Err(
                missing.help("imports come from the home's scripts/ or are shipped; `rhagent script list` shows them")
            );
        }
        let script = Arc::new(Script::new(self, bare, shipped.transpose()?, own)?);
        Ok(self.scripts.lock().entry(name.to_owned()).or_insert(script).clone())
    }

    fn module(&self, engine: &Engine, path: &str) -> Fallible<Arc<Module>> {
        thread_local!(static LOADING: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });
        if let Some(module) = self.modules.lock().get(path) {
            return Ok(module.clone());
        }
        if LOADING.with_borrow(|loading| loading.iter().any(|other| other == path)) {
            return Err(format!("`{path}` imports itself; the shipped version is \"builtin/{path}\"").into());
        }
        LOADING.with_borrow_mut(|loading| loading.push(path.to_owned()));
        let module =
            overrides::module(self, path, &|ast| Module::eval_ast_as_new(Scope::new(), ast, engine), &|path| {
                self.module(engine, path)
            });
        LOADING.with_borrow_mut(Vec::pop);
        let module = Arc::new(module?);
        Ok(self.modules.lock().entry(path.to_owned()).or_insert(module).clone())
    }
}

/// An engine with no functions, and with the limits that differ between Rhai's debug and release builds pinned.
pub fn bare_engine() -> Engine {
    let mut engine = Engine::new_raw();
    engine.set_max_expr_depths(64, 64).set_max_call_levels(64).set_max_strings_interned(0).disable_symbol("eval");
    engine
}

pub struct Resolver(pub Arc<Library>);

impl ModuleResolver for Resolver {
    fn resolve(&self, engine: &Engine, _: Option<&str>, path: &str, position: Position) -> Fallible<Arc<Module>> {
        self.0.module(engine, path).map_err(|mut error| {
            if error.position().is_none() {
                error.set_position(position);
            }
            error
        })
    }
}
