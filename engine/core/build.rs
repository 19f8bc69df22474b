//! Embeds `scripts/` and `stdlib/`.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

#[path = "src/shipped/checkout.rs"]
mod checkout;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed={}", checkout::VARIABLE);
    // While the variable is set, the program reads the files itself, and a change to one need not rebuild it.
    if env::var_os(checkout::VARIABLE).is_none() {
        println!("cargo::rerun-if-changed=../../scripts\ncargo::rerun-if-changed=../../stdlib");
    }
    let (mut names, mut texts) = (Vec::new(), String::new());
    for (name, text) in checkout::read(Path::new("../.."))? {
        names.push((name, texts.len()..texts.len() + text.len()));
        texts += &text;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("names.rs"), format!("&{names:?}"))?;
    fs::write(out.join("texts.txt"), texts)
}
