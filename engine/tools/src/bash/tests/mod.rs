//! Tests of the parser's output, which the binary shows only in part.

mod parse;
mod parse_against_bash;
