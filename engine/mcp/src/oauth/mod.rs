//! OAuth for servers that are reached over HTTP.
//!
//! Only `rhagent mcp login` ever involves a person. A run uses and renews what is stored, or says which command to run.

mod account;
mod assertion;
mod consent;
mod discovery;
mod grants;

pub use account::Account;
pub use consent::Consent;
