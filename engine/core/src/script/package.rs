//! A set of native functions. `stdlib/natives.txt` describes them.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use rhai::{Engine, FuncRegistration, Module, RhaiNativeFunc, Variant};

use super::value::{JSON_FORMS, JsonForm};

/// How much a function lets a script do. A script that has one level has those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Level {
    Data,
    Decisions,
    Effects,
    Tools,
    Programs,
    Agents,
    /// A front end adds it to the scripts that this describes.
    FrontEnd(&'static str),
}

pub struct Package {
    pub level: Level,
    register: fn(&mut Registrar),
    module: OnceLock<Arc<Module>>,
    names: OnceLock<HashSet<String>>,
}

impl Package {
    pub const fn at(level: Level, register: fn(&mut Registrar)) -> Self {
        Self { level, register, module: OnceLock::new(), names: OnceLock::new() }
    }

    /// A front end's. `place` says where it can be used.
    pub const fn new(place: &'static str, register: fn(&mut Registrar)) -> Self {
        Self::at(Level::FrontEnd(place), register)
    }

    /// Where it can be used, to follow the words "is available".
    pub fn place(&self) -> &'static str {
        match self.level {
            Level::Data => "everywhere",
            Level::Decisions => "in every script but one that a model writes",
            Level::Effects | Level::Tools | Level::Programs => {
                "in a script that you run, in a tool, and in an extension's hooks other than `on_tool`"
            }
            Level::Agents => "in a script that you run, in the REPL, and in an extension's hooks other than `on_tool`",
            Level::FrontEnd(place) => place,
        }
    }

    pub fn module(&self) -> Arc<Module> {
        self.module.get_or_init(|| Registrar::fill(self.register)).clone()
    }

    /// The names of its functions. A method can be called as a function too.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.get_or_init(|| names_in(&[self.module()])).iter().map(String::as_str)
    }
}

/// The names of the functions in some modules, without operators and properties.
pub fn names_in(modules: &[Arc<Module>]) -> HashSet<String> {
    let mut engine = Engine::new_raw();
    modules.iter().for_each(|module| _ = engine.register_global_module(module.clone()));
    let names = engine.collect_fn_metadata(None, |function| Some(function.metadata.name.to_string()), true);
    names.into_iter().filter(|name| name.starts_with(char::is_alphabetic) && !name.contains('$')).collect()
}

/// Adds functions and properties to a package.
#[derive(Default)]
pub struct Registrar(pub Module);

impl Registrar {
    pub fn fill(register: impl FnOnce(&mut Self)) -> Arc<Module> {
        let mut registrar = Self::default();
        register(&mut registrar);
        registrar.0.build_index();
        registrar.0.into()
    }

    /// Says how `to_json` gives a value of one of our types.
    pub fn json_form(&mut self, name: &'static str, form: JsonForm) {
        let mut forms = JSON_FORMS.write();
        if forms.iter().all(|(known, _)| *known != name) {
            forms.push((name, form));
        }
    }

    pub fn function<A: 'static, const N: usize, const X: bool, R: Variant + Clone>(
        &mut self,
        name: &str,
        function: impl RhaiNativeFunc<A, N, X, R, true> + Send + Sync + 'static,
    ) {
        FuncRegistration::new(name).in_global_namespace().with_volatility(true).set_into_module(&mut self.0, function);
    }

    /// A function that changes its first argument, and so cannot be called on a constant.
    pub fn changing<A: 'static, const N: usize, const X: bool, R: Variant + Clone>(
        &mut self,
        name: &str,
        function: impl RhaiNativeFunc<A, N, X, R, true> + Send + Sync + 'static,
    ) {
        FuncRegistration::new(name).in_global_namespace().with_purity(false).set_into_module(&mut self.0, function);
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
