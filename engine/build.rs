//! Copies `stdlib/` to where it is embedded from, without what Python and maturin leave lying in it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // The embedding macro notices a changed file, but not a new one.
    println!("cargo::rerun-if-changed=scripts");
    println!("cargo::rerun-if-changed=stdlib");
    let copy = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?).join("stdlib");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    copy_sources(Path::new("stdlib"), &copy)
}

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
