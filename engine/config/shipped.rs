//! The files that are built into the program.

/// The scripts and data files that ship inside the program.
pub static SHIPPED: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/scripts");
/// The Rhai and Python modules that users import.
pub static STDLIB: include_dir::Dir = include_dir::include_dir!("$OUT_DIR/stdlib");
