//! The public Rust API, used as another crate would use it. One binary, since linking is slow.

mod conversations;
mod isolation;
mod runs;
mod tools;
mod world;
