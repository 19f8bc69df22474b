//! A set of native functions, each described where it is registered.

use std::sync::{Arc, OnceLock};

use rhai::{FuncRegistration, Module, RhaiNativeFunc, Variant};

use super::value::{JSON_FORMS, JsonForm};

pub struct Package {
    /// Its heading in the reference.
    pub title: &'static str,
    /// Where it can be used, to follow the words "is available".
    pub place: &'static str,
    register: fn(&mut Registrar),
    built: OnceLock<(Arc<Module>, Vec<Description>)>,
}

/// A signature such as `Job.wait()`, and a comment in the form that a Rhai function has.
pub type Description = (&'static str, &'static str);

impl Package {
    pub const fn new(title: &'static str, place: &'static str, register: fn(&mut Registrar)) -> Self {
        Self { title, place, register, built: OnceLock::new() }
    }

    fn built(&self) -> &(Arc<Module>, Vec<Description>) {
        self.built.get_or_init(|| Registrar::fill(self.register))
    }

    pub fn module(&self) -> Arc<Module> {
        self.built().0.clone()
    }

    pub fn descriptions(&self) -> &[Description] {
        &self.built().1
    }

    /// The names of its functions. A method can be called as a function too.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.descriptions().iter().filter_map(|(signature, _)| signature.split('(').next()?.rsplit('.').next())
    }
}

/// Adds functions and properties to a package.
#[derive(Default)]
pub struct Registrar(pub Module, Vec<Description>);

impl Registrar {
    pub fn fill(register: impl FnOnce(&mut Self)) -> (Arc<Module>, Vec<Description>) {
        let mut registrar = Self::default();
        register(&mut registrar);
        registrar.0.build_index();
        (registrar.0.into(), registrar.1)
    }

    /// Describes the function that is registered next, for `doc`, the reference and editors.
    pub fn describe(&mut self, signature: &'static str, comment: &'static str) {
        self.1.push((signature, comment));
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
