//! Finds, compiles and keeps the scripts that can be imported by name.
//!
//! A name resolves to the program's text, the home's `scripts/` or what is shipped. Only a path such as
//! `./steps`, in a file that the user named, can lead into a project.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rhai::{AST, Engine, FnNamespace, FuncRegistration, Module, ModuleResolver, Position, Scope};

use super::fault;
use super::overrides::Script;
use super::package::Package;
use super::sources::Sources;
use super::value::Fallible;
use crate::types::{CoreConfig, Error, ErrorKind, Memory, Result};
use crate::{disk, shipped};

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// Takes one line that a script printed.
pub type Printer = Arc<dyn Fn(Stream, &str) + Send + Sync>;

pub struct Library {
    pub config: Arc<CoreConfig>,
    /// What the native functions of its maker work with.
    pub memory: Memory,
    /// The embedding program's scripts, which take the place of the home's.
    pub given: HashMap<String, String>,
    /// The embedding program's functions.
    pub functions: Vec<Arc<Module>>,
    /// Where `print` goes when nobody says otherwise.
    pub printer: Printer,
    /// Every native function, whether or not a given script has it.
    pub packages: Vec<&'static Package>,
    /// Refuses a script of the user's that would mislead, given its text.
    pub check: fn(&AST, &str) -> Result<()>,
    pub sources: Sources,
    /// The user's extensions, by their names as scripts, such as `extensions/green`.
    pub extension_files: HashMap<String, PathBuf>,
    /// The shipped extensions that are off. A user's file of such a name stands alone.
    pub switched_off: Vec<String>,
    /// The name of the extension that each compiled file belongs to.
    owners: Mutex<HashMap<String, Arc<str>>>,
    /// The files of the user's that have been compiled, by the names that errors give them. Each may import its neighbours.
    files: Mutex<HashMap<String, PathBuf>>,
    scripts: Mutex<HashMap<String, Arc<Script>>>,
    modules: Mutex<HashMap<String, Arc<Module>>>,
}

impl Library {
    pub fn new(config: Arc<CoreConfig>, packages: Vec<&'static Package>, printer: Printer) -> Self {
        let (given, functions, memory, sources, extension_files, owners, files, scripts, modules) = Default::default();
        Self {
            config,
            memory,
            given,
            functions,
            printer,
            packages,
            check: |_, _| Ok(()),
            sources,
            extension_files,
            switched_off: Vec::new(),
            owners,
            files,
            scripts,
            modules,
        }
    }

    /// One with the same native functions, that has compiled nothing and has none of the program's scripts.
    pub fn afresh(&self) -> Self {
        let mut fresh = Self::new(self.config.clone(), self.packages.clone(), self.printer.clone());
        (fresh.memory, fresh.check, fresh.sources.hints) = (self.memory.clone(), self.check, self.sources.hints);
        fresh
    }

    /// Compiles `text`, under the name that errors will give it.
    pub fn compile(&self, source: &str, text: &str) -> Result<AST> {
        let ast = self.sources.compile(source, text)?;
        if !source.starts_with("builtin/") && ast.has_functions() {
            (self.check)(&ast, text)?;
        }
        Ok(ast)
    }

    /// Compiles a file that the user named or keeps in the home.
    pub fn compile_file(&self, file: &Path) -> Result<AST> {
        let (source, text) = (file.display().to_string(), disk::read_text(file)?);
        self.files.lock().insert(source.clone(), file.canonicalize()?);
        self.compile(&source, &text)
    }

    /// A script's error, with the file, line and text of the place where it arose. `source` is what was running.
    pub fn explain(&self, error: &rhai::EvalAltResult, source: &str) -> Error {
        fault::explain(&self.sources, &self.packages, error, source)
    }

    /// Where the user's version of a script would be.
    pub fn home_file(&self, name: &str) -> Option<PathBuf> {
        self.config.home.as_ref().map(|home| home.join("scripts").join(format!("{name}.rhai")))
    }

    /// The extension that the file `source` is part of, as the owner of its stores.
    pub fn extension_at(&self, source: &str) -> Option<Arc<str>> {
        self.owners.lock().get(source).cloned()
    }

    /// Whether the user has any script of their own.
    pub fn has_overrides(&self) -> bool {
        self.given.keys().any(|name| !name.starts_with("extensions/"))
            || self.config.home.as_ref().is_some_and(|home| home.join("scripts").symlink_metadata().is_ok())
    }

    /// The script called `name`. With the prefix `builtin/`, the user's version is left out.
    pub fn script(&self, name: &str) -> Result<Arc<Script>> {
        if let Some(script) = self.scripts.lock().get(name) {
            return Ok(script.clone());
        }
        let bare = name.strip_prefix("builtin/").unwrap_or(name);
        let is_word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        let in_home = || self.home_file(name).filter(|_| bare == name && name.split('/').all(is_word));
        let stands_alone = self.switched_off.iter().any(|it| it == name)
            && (self.extension_files.contains_key(name) || self.given.contains_key(name));
        let shipped = shipped::text(&format!("{bare}.rhai"))
            .filter(|_| !stands_alone)
            .map(|text| self.compile(&format!("builtin/{bare}.rhai"), text));
        let own = match (self.given.get(name), self.extension_files.get(name).cloned().or_else(in_home)) {
            (Some(text), _) => Some(self.compile(&format!("{name}.rhai"), text)?),
            (None, Some(file)) if file.symlink_metadata().is_ok() => Some(self.compile_file(&file)?),
            _ => None,
        };
        if shipped.is_none() && own.is_none() {
            let missing = Error::new(ErrorKind::Script, format!("no script is called `{name}`"));
            return Err(missing.help(
                "`rhagent script list` shows the home's and the shipped ones; a file beside this one is \"./NAME\"",
            ));
        }
        let script = Arc::new(Script::new(&self.sources, bare, shipped.transpose()?, own)?);
        if bare.starts_with("extensions/") {
            let sources = script.files().into_iter().filter_map(AST::source);
            self.owners.lock().extend(sources.map(|source| (source.to_owned(), bare.into())));
        }
        Ok(self.scripts.lock().entry(name.to_owned()).or_insert(script).clone())
    }

    /// The file that a path such as `./steps` means in the script `source`.
    fn beside(&self, source: Option<&str>, path: &str) -> Result<PathBuf> {
        let importer = source.and_then(|source| self.files.lock().get(source).cloned());
        let importer =
            importer.ok_or_else(|| Error::config(format!("only a script in a file of yours can import `{path}`")))?;
        let file = importer.with_file_name("").join(if path.ends_with(".rhai") {
            path.into()
        } else {
            format!("{path}.rhai")
        });
        file.canonicalize()
            .map_err(|_| Error::config(format!("there is no {}", file.components().collect::<PathBuf>().display())))
    }

    fn module(&self, engine: &Engine, path: &str) -> Fallible<Arc<Module>> {
        thread_local!(static LOADING: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });
        if let Some(module) = self.modules.lock().get(path) {
            return Ok(module.clone());
        }
        if LOADING.with_borrow(|loading| loading.iter().any(|other| other == path)) {
            if let Some(file) = path.strip_prefix("#file/") {
                return Err(format!("{file} imports itself, directly or through another file").into());
            }
            return Err(format!("`{path}` imports itself; the shipped version is \"builtin/{path}\"").into());
        }
        LOADING.with_borrow_mut(|loading| loading.push(path.to_owned()));
        let module = self.build_module(engine, path);
        LOADING.with_borrow_mut(Vec::pop);
        let module = module?;
        Ok(self.modules.lock().entry(path.to_owned()).or_insert(module).clone())
    }

    /// Builds the module for an import. A path that starts with `#` is one real file; any other forwards to those.
    fn build_module(&self, engine: &Engine, path: &str) -> Fallible<Arc<Module>> {
        if let Some((which, name)) = path.strip_prefix('#').and_then(|path| path.split_once('/')) {
            let ast = if which == "file" {
                self.compile_file(name.as_ref())?
            } else {
                AST::clone(&self.script(name)?.file(which)?)
            };
            let evaluated = Module::eval_ast_as_new(Scope::new(), &ast, engine);
            let mut module = evaluated.map_err(|error| self.explain(&error, ast.source().unwrap_or_default()))?;
            // Rhai caches function look-ups by name alone, across files. Importing a global function starts a new cache.
            FuncRegistration::new("$fresh").with_namespace(FnNamespace::Global).set_into_module(&mut module, || ());
            module.build_index();
            return Ok(module.into());
        }
        let (name, is_base) = path.strip_prefix("builtin/").map_or((path, false), |name| (name, true));
        let mut module = Module::eval_ast_as_new(Scope::new(), &self.script(name)?.forwarders(is_base)?, engine)?;
        for file in &["#shipped", "#own"][..if is_base { 1 } else { 2 }] {
            for (constant, value) in self.module(engine, &format!("{file}/{name}"))?.iter_var() {
                module.set_var(constant, value.clone());
            }
        }
        module.build_index();
        Ok(module.into())
    }
}

pub struct Resolver(pub Arc<Library>);

impl ModuleResolver for Resolver {
    fn resolve(&self, engine: &Engine, source: Option<&str>, path: &str, position: Position) -> Fallible<Arc<Module>> {
        let found = match path {
            _ if path.starts_with("#file/") => Err(format!("no script is called `{path}`").into()),
            _ if path.starts_with("./") || path.starts_with("../") => {
                let file = self.0.beside(source, path).map_err(Into::into);
                file.and_then(|file| self.0.module(engine, &format!("#file/{}", file.display())))
            }
            _ => self.0.module(engine, path),
        };
        found.map_err(|mut error| {
            if error.position().is_none() {
                error.set_position(position);
            }
            error
        })
    }
}
