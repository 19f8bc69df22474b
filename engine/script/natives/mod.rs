//! The functions that Rust gives to scripts, in packages by how much they let a script do.
//!
//! Each is described for users in `stdlib/native/`.

mod agents;
mod data;
mod decisions;
mod jobs;
mod system;
mod tools;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use rhai::packages::{Package, StandardPackage};
use rhai::{Dynamic, Engine, EvalAltResult, FuncRegistration, Module, RhaiNativeFunc, Variant};
use serde_json::Value;

use jobs::Job;

use super::Privileges;
use crate::types::Arguments;

/// What a native function returns.
pub type Fallible<T> = Result<T, Box<EvalAltResult>>;

pub fn install(engine: &mut Engine, privileges: &Privileges) {
    fn package(fill: fn(&mut Registrar)) -> Arc<Module> {
        let mut module = Module::new();
        fill(&mut Registrar(&mut module));
        module.build_index();
        module.into()
    }
    static DATA: LazyLock<Arc<Module>> = LazyLock::new(|| package(data::register));
    static DECISIONS: LazyLock<Arc<Module>> = LazyLock::new(|| package(decisions::register));
    static TOOLS: LazyLock<Arc<Module>> = LazyLock::new(|| package(tools::register));
    static SYSTEM: LazyLock<Arc<Module>> = LazyLock::new(|| package(system::register));
    static AGENTS: LazyLock<Arc<Module>> = LazyLock::new(|| package(agents::register));
    static JOBS: LazyLock<Arc<Module>> = LazyLock::new(|| package(jobs::register));

    let extra: &[&LazyLock<Arc<Module>>] = match privileges {
        Privileges::Hook => &[&DECISIONS],
        Privileges::Sandbox(_) => &[&TOOLS],
        Privileges::Tool(..) => &[&DECISIONS, &TOOLS, &SYSTEM],
        Privileges::Live(_) => &[&DECISIONS, &TOOLS, &SYSTEM, &AGENTS, &JOBS],
    };
    engine.register_global_module(standard_package(privileges));
    for package in [&DATA].iter().chain(extra) {
        engine.register_global_module(Arc::clone(package));
    }
    if !matches!(privileges, Privileges::Hook) {
        tools::resolve_names(engine);
    }
}

/// Rhai's own functions. Indexing them costs a fifth of the start, so the few hooks that come before the first request
/// search the unindexed package, which has the same functions and is slower for each call.
fn standard_package(privileges: &Privileges) -> Arc<Module> {
    const HOOKS_AT_START: usize = 3;
    static HOOKS_RUN: AtomicUsize = AtomicUsize::new(0);
    static UNINDEXED: LazyLock<StandardPackage> = LazyLock::new(StandardPackage::new_lazy);
    static INDEXED: LazyLock<StandardPackage> = LazyLock::new(StandardPackage::new);
    let is_early = matches!(privileges, Privileges::Hook) && HOOKS_RUN.fetch_add(1, Relaxed) < HOOKS_AT_START;
    if is_early { UNINDEXED.as_shared_module() } else { INDEXED.as_shared_module() }
}

/// Adds functions and properties to a package.
pub struct Registrar<'a>(pub &'a mut Module);

impl Registrar<'_> {
    pub fn function<A: 'static, const N: usize, const X: bool, R: Variant + Clone>(
        &mut self,
        name: &str,
        function: impl RhaiNativeFunc<A, N, X, R, true> + Send + Sync + 'static,
    ) {
        FuncRegistration::new(name).in_global_namespace().with_volatility(true).set_into_module(self.0, function);
    }

    /// A function that changes its first argument, and so cannot be called on a constant.
    pub fn changing<A: 'static, const N: usize, R: Variant + Clone>(
        &mut self,
        name: &str,
        function: impl RhaiNativeFunc<A, N, false, R, true> + Send + Sync + 'static,
    ) {
        FuncRegistration::new(name).in_global_namespace().with_purity(false).set_into_module(self.0, function);
    }

    pub fn property<A: 'static, const X: bool, R: Variant + Clone>(
        &mut self,
        name: &str,
        getter: impl RhaiNativeFunc<A, 1, X, R, true> + Send + Sync + 'static,
    ) {
        self.function(&format!("get${name}"), getter);
    }

    /// Names a type, and says how it prints.
    pub fn value<T: Variant + Clone>(&mut self, name: &str, show: fn(&T) -> String) {
        self.0.set_custom_type::<T>(name);
        for function in ["to_string", "to_debug"] {
            self.function(function, move |value: &mut T| Ok(show(value)));
        }
    }
}

pub fn from_json(value: &Value) -> Dynamic {
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Dynamic::from)
        }
        Value::String(text) => text.into(),
        Value::Array(items) => Dynamic::from_array(items.iter().map(from_json).collect()),
        Value::Object(fields) => {
            Dynamic::from_map(fields.iter().map(|(name, value)| (name.into(), from_json(value))).collect())
        }
    }
}

/// A script's value as JSON. One that has no such form, such as a job or a closure, is an error.
pub fn to_json(value: &Dynamic) -> Fallible<Value> {
    to_json_within(value, 64)
}

fn to_json_within(value: &Dynamic, depth: usize) -> Fallible<Value> {
    let depth = depth.checked_sub(1).ok_or("the value is nested more than 64 deep")?;
    if let Ok(items) = value.as_array_ref() {
        items.iter().map(|item| to_json_within(item, depth)).collect()
    } else if let Ok(fields) = value.as_map_ref() {
        fields.iter().map(|(name, field)| Ok((name.as_str(), to_json_within(field, depth)?))).collect()
    } else if let Some(shown) =
        decisions::as_json(value).or_else(|| tools::as_json(value)).or_else(|| agents::as_json(value))
    {
        Ok(shown)
    } else if value.is_variant() || value.is_fnptr() {
        Err(format!("a {} cannot be turned into JSON", value.type_name().rsplit("::").next().unwrap_or_default())
            .into())
    } else {
        serde_json::to_value(value).map_err(|error| error.to_string().into())
    }
}

fn to_arguments(map: rhai::Map) -> Fallible<Arguments> {
    map.iter().map(|(name, value)| Ok((name.to_string(), to_json(value)?))).collect()
}

/// A number of seconds, whole or not.
fn seconds(value: &Dynamic) -> Fallible<std::time::Duration> {
    let seconds = to_json(value)?.as_f64().and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| format!("expected a number of seconds, got {value}").into())
}
