//! The text of scripts: what is shipped, and whatever has been compiled, for quoting in errors.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rhai::{AST, Engine, EvalAltResult};

use super::package::Package;
use crate::types::{Error, ErrorKind, Result};

/// Remedies for a line that does not compile at a column, and for an error in a text that may override a shipped one.
#[derive(Clone, Copy)]
#[expect(clippy::type_complexity, reason = "it is named once")]
pub struct Hints {
    pub for_line: fn(&str, usize) -> Option<String>,
    pub for_error: fn(&EvalAltResult, &str, &[&Package], Option<(&str, &str)>) -> Option<String>,
}

#[derive(Default)]
pub struct Sources {
    pub hints: Option<Hints>,
    texts: Mutex<HashMap<String, Arc<str>>>,
    /// The file of each closure, by its generated name. Rhai names the file that called it.
    closures: Mutex<HashMap<String, Arc<str>>>,
}

impl Sources {
    /// Compiles `text`, under the name that errors will give it.
    pub fn compile(&self, source: &str, text: &str) -> Result<AST> {
        self.texts.lock().insert(source.to_owned(), text.into());
        // Rhai knows a shebang line only in files that it reads itself.
        let uncommented = text.strip_prefix("#!").map(|rest| format!("// {rest}"));
        let mut ast = bare_engine().compile(uncommented.as_deref().unwrap_or(text)).map_err(|error| {
            let fault = Error::new(ErrorKind::Script, &error.0).in_file(source).at_line(error.1.line()).quoting(text);
            let line = error.1.line().and_then(|line| text.lines().nth(line - 1));
            let remedy = self.hints.and_then(|hints| (hints.for_line)(line?, error.1.position().unwrap_or(0)));
            remedy.into_iter().fold(fault, Error::help)
        })?;
        ast.set_source(source);
        let closures = ast.iter_functions().filter(|function| function.name.starts_with("anon$"));
        self.closures.lock().extend(closures.map(|closure| (closure.name.to_owned(), source.into())));
        Ok(ast)
    }

    pub fn text_of(&self, source: &str) -> Option<Arc<str>> {
        self.texts.lock().get(source).cloned()
    }

    pub fn source_of_closure(&self, name: &str) -> Option<Arc<str>> {
        self.closures.lock().get(name).cloned()
    }

    /// Places a script's fault on a line of `source`.
    pub fn place(&self, fault: Error, source: &str, line: Option<usize>) -> Error {
        fault
            .with_kind(ErrorKind::Script)
            .in_file(source)
            .at_line(line)
            .quoting(&self.text_of(source).unwrap_or_default())
    }

    /// Places a script's fault at the definition of one of its functions.
    pub fn blame(&self, fault: Error, ast: &AST, function: &str) -> Error {
        let source = ast.source().unwrap_or_default();
        self.place(fault, source, line_of(&self.text_of(source).unwrap_or_default(), function))
    }
}

/// The line on which `text` defines the function `name`.
pub fn line_of(text: &str, name: &str) -> Option<usize> {
    let defines =
        |line: &str| line.split("fn ").skip(1).any(|rest| rest.split('(').next().is_some_and(|it| it.trim() == name));
    text.lines().position(|line| !line.trim_start().starts_with("//") && defines(line)).map(|index| index + 1)
}

/// An engine with no functions, and with the limits that differ between Rhai's debug and release builds pinned.
pub fn bare_engine() -> Engine {
    let mut engine = Engine::new_raw();
    engine.set_max_expr_depths(64, 64).set_max_call_levels(64).set_max_strings_interned(0).disable_symbol("eval");
    engine
}
