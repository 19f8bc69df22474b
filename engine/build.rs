//! Says how the binary is linked, and copies `stdlib/` to where it is embedded from.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // With the unwinder inside, the binary has one shared library fewer to load at each start.
    if env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state");
    }
    // The embedding macro notices a changed file, but not a new one.
    println!("cargo::rerun-if-changed=scripts");
    println!("cargo::rerun-if-changed=stdlib");
    let copy = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?).join("stdlib");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    copy_sources(Path::new("stdlib"), &copy)
}

/// Leaves out what Python and maturin leave lying about.
fn copy_sources(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if source.is_dir() {
            copy_sources(&source, &target)?;
        } else if source
            .extension()
            .is_some_and(|it| ["rhai", "txt", "toml", "py", "typed"].iter().any(|ours| it == *ours))
        {
            fs::create_dir_all(to)?;
            fs::write(target, fs::read(source)?)?;
        }
    }
    Ok(())
}
