//! Says how the binary is linked, and copies `stdlib/` to where it is embedded from.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    link_for_a_quick_start(&out)?;
    // The embedding macro notices a changed file, but not a new one.
    println!("cargo::rerun-if-changed=scripts");
    println!("cargo::rerun-if-changed=stdlib");
    let copy = out.join("stdlib");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    copy_sources(Path::new("stdlib"), &copy)?;
    join_parts(&copy.join("shell"))
}

/// Makes one script of a folder's files, `mod.rhai` first, so that they can share private functions.
fn join_parts(folder: &Path) -> io::Result<()> {
    let mut parts = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    parts.sort_by_key(|part| (!part.ends_with("mod.rhai"), part.clone()));
    let texts = parts.iter().map(fs::read_to_string).collect::<io::Result<Vec<_>>>()?;
    fs::write(folder.with_extension("rhai"), texts.join("\n"))?;
    fs::remove_dir_all(folder)
}

/// Most of the start is spent mapping pages. Each of these options saves some, and none changes behaviour.
fn link_for_a_quick_start(out: &Path) -> io::Result<()> {
    if variable("PROFILE") != "release" || variable("TARGET") != "x86_64-unknown-linux-gnu" {
        return Ok(());
    }
    let options = [
        // With the unwinder inside, there is one shared library fewer to load.
        "-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state",
        // Written in one piece, the file starts as quickly as an installed copy of it.
        "-Wl,--no-mmap-output-file",
        // The loader then reads 20 kB of addresses to fix, and not over a megabyte.
        "-Wl,-z,pack-relative-relocs",
    ];
    for option in options {
        if linker_accepts(option, out)? {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    }
    Ok(())
}

/// Links an empty program as the binary will be linked and runs it, since linkers and loaders differ in what they know.
fn linker_accepts(option: &str, out: &Path) -> io::Result<bool> {
    fs::write(out.join("probe.rs"), "fn main() {}")?;
    let linked = Command::new(variable("RUSTC"))
        .arg(out.join("probe.rs"))
        .arg("--out-dir")
        .arg(out)
        .args(["--target", &variable("TARGET"), &format!("-Clink-arg={option}")])
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .output()?;
    Ok(linked.status.success() && Command::new(out.join("probe")).output().is_ok_and(|ran| ran.status.success()))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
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
