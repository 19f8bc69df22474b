//! Turns the engine's errors into the package's exceptions.

use pyo3::prelude::*;
use rhagent_core::Error;

use crate::mailbox::fault;

/// What a function that Python calls returns.
pub type Raises<T> = Result<T, Raised>;

/// An error on its way to Python, where its kind picks the exception.
pub struct Raised(Error);

impl From<Error> for Raised {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Raised> for PyErr {
    fn from(Raised(error): Raised) -> Self {
        Python::attach(|python| {
            let fault = python.import("json")?.call_method1("loads", (fault(&error).to_string(),))?;
            python.import("rhagent._errors")?.call_method1("of_fault", (fault,)).map(Self::from_value)
        })
        .unwrap_or_else(|failure| failure)
    }
}
