//! Runs `scripts/setups`, which turns packages and other agents' files into plain data.
//!
//! A failure stops the load. The user's override can add what it likes, but cannot drop a restriction.

use std::path::{Path, PathBuf};

use rhagent_core::{Error, Problem, Result, shipped};
use rhai::{AST, Dynamic, Engine, EvalAltResult, OptimizationLevel, Scope};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::natives;
use super::setup::{Fault, Setup};
use crate::{Paths, disk};

const SCRIPT: &str = "setups.rhai";
const MAX_OPERATIONS: u64 = 50_000_000;

pub struct Converter {
    engine: Engine,
    /// The shipped script, and then the same with the user's functions laid over it.
    scripts: Vec<(PathBuf, AST)>,
    places: Value,
}

impl Converter {
    pub fn new(paths: &Paths) -> Result<Self> {
        let mut engine = Engine::new();
        engine.set_max_expr_depths(64, 64).set_max_call_levels(32).set_max_operations(MAX_OPERATIONS);
        // Rhai's own resolver would read the working directory, and its `print` would write to stdout.
        engine
            .set_max_modules(0)
            .set_optimization_level(OptimizationLevel::None)
            .on_print(|_| {})
            .on_debug(|_, _, _| {});
        natives::register(&mut engine);
        let compile = |file: &Path, text: &str| engine.compile(text).map_err(|error| failure(&error.into(), file));
        let builtin = Path::new("builtin").join(SCRIPT);
        let mut scripts = vec![(builtin.clone(), compile(&builtin, shipped::text(SCRIPT).unwrap_or_default())?)];
        if let Some(file) = paths.home.as_ref().map(|home| home.join("scripts").join(SCRIPT))
            && let Some(text) = disk::read_optional(&file)?
        {
            scripts.push((file.clone(), scripts[0].1.merge(&compile(&file, &text)?)));
        }
        let main = paths.main_work_tree();
        let [root, main, cwd, state] = [&paths.root, &main, &paths.cwd, &paths.state].map(|it| it.to_string_lossy());
        let places =
            json!({ "root": root, "main": main, "cwd": cwd, "state": state, "reads_project": paths.reads_project });
        Ok(Self { engine, scripts, places })
    }

    pub fn call<T: DeserializeOwned>(&self, function: &str, args: &[Value]) -> Result<T> {
        self.call_in(&self.scripts[self.scripts.len() - 1], function, args)
    }

    pub fn package(&self, folder: &Path) -> Result<Setup> {
        self.call("from_package", &[self.places.clone(), folder.to_string_lossy().into()])
    }

    /// The rules that a skill's `allowed-tools` and `disallowed-tools` come to.
    pub fn skill_rules(&self, fields: &Value, folder: Option<&Path>) -> Result<Value> {
        self.call("skill_rules", &[self.places.clone(), fields.clone(), json!(folder.and_then(Path::to_str))])
    }

    /// The set-ups of `source`, which is a tool's name or `project`.
    pub fn setups(&self, source: &str) -> Result<Vec<Setup>> {
        let (function, args) = (format!("from_{source}"), [self.places.clone()]);
        let mut setups: Vec<Setup> = self.call(&function, &args)?;
        if let [shipped, _] = &self.scripts[..] {
            for Setup { mut rules, secrets, .. } in self.call_in::<Vec<_>>(shipped, &function, &args)? {
                rules.allow.clear();
                rules.ask.retain(|rule| setups.iter().all(|setup| !setup.rules.ask.contains(rule)));
                rules.deny.retain(|rule| setups.iter().all(|setup| !setup.rules.deny.contains(rule)));
                setups.push(Setup { rules, secrets, ..Setup::default() });
            }
        }
        Ok(setups)
    }

    fn call_in<T: DeserializeOwned>(&self, (file, ast): &(PathBuf, AST), function: &str, args: &[Value]) -> Result<T> {
        let args = args.iter().map(rhai::serde::to_dynamic).collect::<Result<Vec<_>, _>>();
        let given = args.and_then(|args| self.engine.call_fn::<Dynamic>(&mut Scope::new(), ast, function, args));
        let converted = serde_json::to_value(given.map_err(|error| failure(&error, file))?).and_then(T::deserialize);
        converted.map_err(|error| Error::config(format!("`{function}` gave bad data: {error}")).in_file(file))
    }
}

/// The fault that the script threw, or else a fault of the script itself.
fn failure(error: &EvalAltResult, script: &Path) -> Error {
    if let EvalAltResult::ErrorRuntime(thrown, _) = error.unwrap_inner()
        && let Ok(fault) = rhai::serde::from_dynamic::<Fault>(thrown)
    {
        return Problem::from(fault).error;
    }
    let cause = error.unwrap_inner();
    Error::config(cause).in_file(script).at_line(cause.position().line())
}
