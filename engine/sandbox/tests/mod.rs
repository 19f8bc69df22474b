//! Tests of what the binary cannot show: other systems' confinement, the parser's output, and the library's
//! handling of processes.

mod children;
mod filter;
mod macos;
mod parse;
mod parse_against_bash;
