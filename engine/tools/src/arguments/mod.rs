//! Puts a call's arguments in the form that its tool declares.
//!
//! Arguments that are already right are never changed, and what cannot be fixed is left for the tool to refuse.

mod convert;
mod dialects;

use rhagent_core::{Arguments, Contract, schema};
use serde_json::Value;

pub fn normalize(contract: &Contract, args: &mut Arguments) {
    dialects::translate(contract, args);
    let is_right = |(name, value): (&String, &Value)| {
        let declared = contract.parameters.iter().find(|parameter| parameter.name == *name);
        !value.is_array()
            && !value.is_object()
            && declared.is_some_and(|parameter| schema::admits(&parameter.shape, value))
    };
    if !contract.is_strict {
        convert::by_schema(&contract.borrowed_schema(), contract.has_own_schema(), args);
    } else if !args.iter().all(is_right) {
        convert::by_schema(&schema::of_fields(&contract.parameters), false, args);
    }
    dialects::flatten_single_edit(contract, args);
}
