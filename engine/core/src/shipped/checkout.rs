//! Reads the shipped files of a checkout. The build script uses this too.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

/// Names a checkout whose files serve in place of the embedded ones.
pub const VARIABLE: &str = "RHAGENT_SHIPPED";

/// Python and maturin leave other files lying about.
const ENDINGS: [&str; 8] = ["rhai", "toml", "md", "html", "template", "txt", "py", "typed"];

/// The text of each file by its name, such as `policy.rhai` or `std/text.rhai`.
pub fn read(root: &Path) -> io::Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    add_folder(&root.join("scripts"), "", &mut files)?;
    add_folder(&root.join("stdlib"), "std/", &mut files)?;
    Ok(files)
}

fn add_folder(folder: &Path, prefix: &str, files: &mut BTreeMap<String, String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = format!("{prefix}{}", path.file_name().unwrap_or_default().display());
        if path.join("mod.rhai").exists() {
            // Such a folder is one script, so that its parts can share private functions.
            let mut parts = BTreeMap::new();
            add_folder(&path, "", &mut parts)?;
            let texts: Vec<String> = parts.remove("mod.rhai").into_iter().chain(parts.into_values()).collect();
            files.insert(name + ".rhai", texts.join("\n"));
        } else if path.is_dir() {
            add_folder(&path, &(name + "/"), files)?;
        } else if path.extension().is_some_and(|own| ENDINGS.iter().any(|ending| own == *ending)) {
            files.insert(name, fs::read_to_string(path)?);
        }
    }
    Ok(())
}
