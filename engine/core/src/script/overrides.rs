//! Lays a user's script over the shipped one, function by function.
//!
//! Each file keeps its own constants, imports and private functions. Calls cross between files only through small
//! generated functions that import the other file, so a shipped function that calls an overridden one gets the user's.

use rhai::{AST, FnAccess, ScriptFnMetadata};

use super::dropped::line_of_dropped_decision;
use super::sources::{Sources, bare_engine};
use crate::types::{Error, ErrorKind, Result};

/// A public function of a script.
#[derive(Debug, Clone)]
pub struct Function {
    pub name: String,
    pub params: Vec<String>,
    /// Its doc comment, without the slashes.
    pub comment: String,
}

impl Function {
    fn is(&self, name: &str, arity: usize) -> bool {
        self.name == name && self.params.len() == arity
    }

    /// The text of a function of the same name that calls this one in the module `path`.
    fn forwarder(&self, path: &str) -> String {
        let (name, params) = (&self.name, self.params.join(", "));
        format!("fn {name}({params}) {{ import \"{path}\" as to; to::{name}({params}) }}\n")
    }
}

/// The public functions of `ast`, by name.
pub fn functions_of(ast: &AST) -> Vec<Function> {
    let is_public = |it: &ScriptFnMetadata| it.access == FnAccess::Public && !it.name.starts_with("anon$");
    let describe = |it: ScriptFnMetadata| {
        let lines = it.comments.iter().flat_map(|block| block.trim_end_matches("*/").lines());
        let lines = lines.map(|line| line.trim_start().trim_start_matches(['/', '*']));
        let comment = lines.map(|line| line.strip_prefix(' ').unwrap_or(line)).collect::<Vec<_>>().join("\n");
        Function {
            name: it.name.into(),
            params: it.params.iter().map(|it| it.to_string()).collect(),
            comment: comment.trim().into(),
        }
    };
    let mut functions: Vec<Function> = ast.iter_functions().filter(is_public).map(describe).collect();
    functions.sort_by(|a, b| (&a.name, a.params.len()).cmp(&(&b.name, b.params.len())));
    functions
}

pub struct Script {
    name: String,
    original: AST,
    /// The shipped file, with each overridden function forwarding to the user's.
    shipped: AST,
    own: AST,
    shipped_functions: Vec<Function>,
    pub own_functions: Vec<Function>,
}

impl Script {
    pub fn new(sources: &Sources, name: &str, shipped: Option<AST>, own: Option<AST>) -> Result<Self> {
        let (original, own) = (shipped.unwrap_or_default(), own.unwrap_or_default());
        let (shipped_functions, own_functions) = (functions_of(&original), functions_of(&own));
        let mut script =
            Self { name: name.into(), shipped: AST::empty(), original, own, shipped_functions, own_functions };
        script.check(sources)?;
        script.shipped = script.patched(None)?;
        Ok(script)
    }

    /// Refuses an override that would silently not be one, or not decide as it reads.
    fn check(&self, sources: &Sources) -> Result<()> {
        let loosely = |name: &str| name.to_lowercase().replace('_', "");
        if let Some(line) = line_of_dropped_decision(&self.own) {
            let dropped = Error::config("this decision is made and then thrown away").help("write `return` before it");
            return Err(sources.place(dropped, self.own.source().unwrap_or_default(), Some(line)));
        }
        for function in self.own.iter_functions().filter(|_| !self.shipped_functions.is_empty()) {
            let name = function.name;
            let namesake = self.shipped_functions.iter().find(|shipped| loosely(&shipped.name) == loosely(name));
            let is_exact = self.shipped_functions.iter().any(|shipped| shipped.is(name, function.params.len()));
            let is_private = function.access == FnAccess::Private;
            let fault = match namesake {
                None if name.starts_with("on_") && !self.name.starts_with("extensions/") => Error::unknown(
                    "hook",
                    name,
                    self.shipped_functions.iter().map(|it| it.name.as_str()).filter(|it| it.starts_with("on_")),
                ),
                Some(shipped) if (is_private && name.starts_with("on_")) || (!is_private && !is_exact) => {
                    Error::config(format!("`{name}` does not match the function that it overrides")).help(format!(
                        "write `fn {}({})`",
                        shipped.name,
                        shipped.params.join(", ")
                    ))
                }
                None if self.name == "repl"
                    && name.starts_with("cmd_")
                    && function.params.len() != 2
                    && !is_private =>
                {
                    Error::config("a command takes two parameters").help(format!("write `fn {name}(repl, rest)`"))
                }
                _ => continue,
            };
            return Err(sources.blame(fault, &self.own, name));
        }
        Ok(())
    }

    fn overrides(&self, function: &Function) -> bool {
        self.own_functions.iter().any(|own| own.is(&function.name, function.params.len()))
    }

    /// The shipped file with its overridden functions forwarding, except `keep`.
    fn patched(&self, keep: Option<&str>) -> Result<AST> {
        let replaced = self.shipped_functions.iter().filter(|it| self.overrides(it) && Some(it.name.as_str()) != keep);
        let forwarders: String = replaced.map(|function| function.forwarder(&format!("#own/{}", self.name))).collect();
        if forwarders.is_empty() {
            return Ok(self.original.clone());
        }
        let mut patched = self.original.merge(&compile_generated(&forwarders)?);
        patched.set_source(self.original.source().unwrap_or_default());
        Ok(patched)
    }

    /// Every public function in effect. An override with no comment keeps the shipped one's.
    pub fn functions(&self) -> Vec<Function> {
        let mut all = self.own_functions.clone();
        for shipped in &self.shipped_functions {
            match all.iter_mut().find(|own| own.is(&shipped.name, shipped.params.len())) {
                Some(own) if own.comment.is_empty() => own.comment = shipped.comment.clone(),
                Some(_) => {}
                None => all.push(shipped.clone()),
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// The file whose version of a function is in effect.
    pub fn defining(&self, name: &str, arity: usize) -> &AST {
        if self.own_functions.iter().any(|own| own.is(name, arity)) { &self.own } else { &self.shipped }
    }

    /// One file to import: `own`, `shipped`, or `base:NAME` for the shipped one with its own version of that function.
    pub fn file(&self, which: &str) -> Result<AST> {
        match which {
            "own" => Ok(self.own.clone()),
            "shipped" => Ok(self.shipped.clone()),
            _ => self.patched(which.strip_prefix("base:")),
        }
    }

    /// What an import gives: a function for each one in effect, or with `is_base` for each shipped one.
    pub fn forwarders(&self, is_base: bool) -> Result<AST> {
        let name = &self.name;
        let shipped = self.shipped_functions.iter().filter_map(|function| match (self.overrides(function), is_base) {
            (false, _) => Some(function.forwarder(&format!("#shipped/{name}"))),
            (true, true) => Some(function.forwarder(&format!("#base:{}/{name}", function.name))),
            (true, false) => None,
        });
        let own = self.own_functions.iter().filter(|_| !is_base).map(|it| it.forwarder(&format!("#own/{name}")));
        compile_generated(&shipped.chain(own).collect::<String>())
    }

    pub fn is_overridden(&self, function: &str) -> bool {
        self.own_functions.iter().any(|own| own.name == function)
    }

    /// Both files, for running their top-level statements.
    pub fn files(&self) -> [&AST; 2] {
        [&self.shipped, &self.own]
    }
}

fn compile_generated(text: &str) -> Result<AST> {
    bare_engine().compile(text).map_err(|error| Error::new(ErrorKind::Script, error))
}
