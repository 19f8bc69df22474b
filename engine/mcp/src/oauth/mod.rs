//! OAuth for servers that are reached over HTTP, and for Sign in with ChatGPT.
//!
//! Only a `login` command ever involves a person. A run uses and renews what is stored, or says which command to run.

mod account;
mod assertion;
mod chatgpt;
mod consent;
mod discovery;
mod grants;
pub mod jwt;

pub use account::Account;
pub use chatgpt::sign_out;
pub use consent::Consent;
