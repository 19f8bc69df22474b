//! Finds the extensions: the shipped ones, the home's, and those that the program names.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rhagent_core::script::Library;
use rhagent_core::script::extension::PREFIX;
use rhagent_core::{CoreConfig, Error, Result, disk, shipped};

/// The user's extension files, by their names as scripts. One that the program names takes the place of the home's.
pub fn find_files(config: &CoreConfig, named: &[PathBuf]) -> Result<HashMap<String, PathBuf>> {
    let id_of = |path: &Path| {
        let stem =
            if path.ends_with("extension.rhai") { path.parent().and_then(Path::file_name) } else { path.file_stem() };
        format!("{PREFIX}{}", stem.unwrap_or_default().display())
    };
    let script_in = |path: PathBuf| if path.is_dir() { path.join("extension.rhai") } else { path };
    let is_extension = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let has_tests = || disk::read_text(file).is_ok_and(|text| text.contains("fn test_"));
        let is_other =
            name.ends_with(".d.rhai") || ((name.starts_with("test_") || name.ends_with("_test.rhai")) && has_tests());
        name.ends_with(".rhai") && !is_other && file.symlink_metadata().is_ok()
    };
    let mut files = HashMap::new();
    let in_home = config.home.iter().flat_map(|home| disk::entries(&home.join("extensions")));
    for file in in_home.map(script_in).filter(is_extension) {
        if let Some(other) = files.insert(id_of(&file), file.clone()) {
            let clash = Error::config(format!("{} has the same name", other.display())).in_file(file);
            return Err(clash.help("rename one of them"));
        }
    }
    let mut given = HashMap::new();
    for path in named {
        let file = script_in(path.clone()).canonicalize();
        let file = file.map_err(|error| Error::config(format!("cannot read this extension: {error}")).in_file(path))?;
        if let Some(other) = given.insert(id_of(&file), file.clone()).filter(|other| *other != file) {
            return Err(Error::config(format!("{} has the same name", other.display()))
                .in_file(file)
                .help("rename one of them"));
        }
    }
    files.extend(given);
    Ok(files)
}

/// Every extension's name as a script: the shipped ones, then the others, each by name.
pub fn all_ids(library: &Library) -> Vec<String> {
    let mut shipped = shipped::script_names();
    shipped.retain(|name| name.starts_with(PREFIX));
    shipped.sort();
    let mut others: Vec<String> = library.extension_files.keys().chain(library.given.keys()).cloned().collect();
    others.retain(|name| name.starts_with(PREFIX) && !shipped.contains(name));
    others.sort();
    others.dedup();
    [shipped, others].concat()
}

/// The setting without which an extension is not loaded, from a first comment such as `//! @when script.team`.
pub fn condition_of(text: &str) -> Option<String> {
    let mut comment = text.lines().take_while(|line| line.starts_with("//!"));
    comment.find_map(|line| Some(line.strip_prefix("//! @when ")?.trim().into()))
}
