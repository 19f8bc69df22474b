//! Reads a bash command line. It runs nothing, and judges nothing.

mod agreement;
mod parse;
mod words;

#[cfg(test)]
mod tests;

pub use parse::parse_command;
