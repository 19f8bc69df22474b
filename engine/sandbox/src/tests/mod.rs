//! Tests of what the binary cannot show, such as other systems' confinement.

mod confined;
mod filter;
mod macos;
