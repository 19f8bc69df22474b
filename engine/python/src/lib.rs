//! `rhagent._native`, the module under the Python package. It trades JSON with `stdlib/python/rhagent/_bridge.py`.
//!
//! No Rust thread ever calls Python: it posts a message, which a Python thread collects. So the engine never waits for
//! the GIL, and never meets an interpreter that is shutting down.

mod conversation;
mod engine;
mod mailbox;
mod raised;
mod workspace;

use std::ffi::OsString;

use mailbox::read;
use pyo3::prelude::*;
use raised::Raises;
use rhagent_core::{Error, TypeInfo, schema};
use schemars::transform::{RecursiveTransform, Transform};

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<engine::Engine>()?;
    module.add_class::<conversation::Conversation>()?;
    module.add_class::<engine::Work>()?;
    module.add_class::<workspace::Workspace>()?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(json_schema, module)?)?;
    module.add_function(wrap_pyfunction!(without_keys, module)?)
}

/// Runs the `rhagent` command, and gives its exit code.
#[pyfunction]
fn main(python: Python<'_>, arguments: Vec<OsString>) -> u8 {
    python.detach(|| rhagent_cli::main(arguments))
}

/// The JSON Schema of a type, as a contract describes it. A record takes no other fields, since its class would not.
#[pyfunction]
fn json_schema(shape: &[u8]) -> Raises<String> {
    let close = |schema: &mut schemars::Schema| {
        if schema.get("properties").is_some() {
            schema.ensure_object().entry("additionalProperties").or_insert(false.into());
        }
    };
    let mut schema = schemars::Schema::try_from(schema::of_shape(&read::<TypeInfo>(shape)?)).map_err(Error::failed)?;
    RecursiveTransform(close).transform(&mut schema);
    Ok(schema.to_value().to_string())
}

/// A `config.toml` without its `[api_keys]`.
#[pyfunction]
fn without_keys(config: &str) -> Raises<String> {
    let parsed = config.parse::<toml::Table>();
    // The parser's full message quotes the line, which may hold a key.
    let mut table = parsed.map_err(|error| Error::config(error.message()).in_file("config.toml"))?;
    table.remove("api_keys");
    Ok(table.to_string())
}
