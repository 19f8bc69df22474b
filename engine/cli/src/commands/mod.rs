//! The command line: arguments, the terminal and exit codes. It knows nothing of how the loop works.

mod acp;
mod args;
mod batch;
mod batch_screen;
mod brought;
mod check;
mod definitions;
mod exit;
mod extension;
mod flags;
mod import;
mod install;
mod login;
mod mcp;
mod mcp_asking;
mod mcp_edit;
mod mcp_login;
mod mcp_serve;
mod models;
mod package_source;
mod packages;
mod progress;
mod repl;
mod run;
mod script;
mod script_screen;
mod script_test;
mod session;
mod staging;
mod start;
mod stdin;
mod tools;
mod trust;

pub use exit::Exit;
pub use session::Session;
pub use start::main;
