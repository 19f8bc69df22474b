//! The front ends: the command line, the terminal and editors. None of them knows how the loop works.

mod acp;
mod commands;
mod console;
mod diagnostics;
mod repl;
mod session;
mod view;

pub use commands::main;
