//! Says how the binary is linked, and copies `stdlib/` to where it is embedded from.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    link_for_a_quick_start();
    // The embedding macro notices a changed file, but not a new one.
    println!("cargo::rerun-if-changed=scripts");
    println!("cargo::rerun-if-changed=stdlib");
    let copy = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?).join("stdlib");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    copy_sources(Path::new("stdlib"), &copy)
}

/// Most of the start is spent mapping pages. A linker of the user's own choosing may not know these options.
fn link_for_a_quick_start() {
    let variable = |name| env::var(name).unwrap_or_default();
    let has_own_linker = !variable("RUSTC_LINKER").is_empty() || variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("TARGET") != "x86_64-unknown-linux-gnu" || has_own_linker {
        return;
    }
    // With the unwinder inside, there is one shared library fewer to load.
    println!("cargo::rustc-link-arg-bins=-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state");
    if variable("PROFILE") == "release" {
        println!("cargo::rerun-if-changed=engine/function-order.ld");
        println!("cargo::rustc-link-arg-bins=-T{}/engine/function-order.ld", variable("CARGO_MANIFEST_DIR"));
    }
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
