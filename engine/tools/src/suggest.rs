//! Finds the paths that a wrong one was probably meant as.

use std::path::{Path, PathBuf};

use crate::walk::walker;

const MAX_EXAMINED: usize = 20_000;
const MAX_SUGGESTED: usize = 3;

/// Paths near `missing`, in its own folder or anywhere in the project. They are written the way that `given` is.
pub fn nearest_paths(missing: &Path, given: &str, project: &Path) -> Vec<String> {
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (name, whole) = (name_of(missing), missing.to_string_lossy());
    if whole.len() > 1024 {
        return Vec::new();
    }
    let stem = |name: &str| Path::new(name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let likeness = |path: &Path| {
        let other = name_of(path);
        // A shared extension would make all short names look alike.
        let of_stems = strsim::normalized_damerau_levenshtein(&stem(&name), &stem(&other));
        let of_names = if other == name { 2.0 } else { of_stems };
        (of_stems >= 0.65).then(|| of_names + strsim::sorensen_dice(&whole, &path.to_string_lossy()))
    };
    let beside = missing.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let elsewhere = walker(project, project, false).build().flatten().map(ignore::DirEntry::into_path);
    let candidates = beside.map(|entry| entry.path()).take(MAX_EXAMINED).chain(elsewhere.take(MAX_EXAMINED));
    let mut scored: Vec<(f64, PathBuf)> =
        candidates.filter_map(|path| Some((likeness(&path)?, path)).filter(|(_, path)| path.exists())).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    scored.dedup_by(|a, b| a.1 == b.1);

    let base = missing.ancestors().find(|base| Path::new(given).is_relative() && base.join(given) == missing);
    let written =
        |path: &Path| base.and_then(|base| path.strip_prefix(base).ok()).unwrap_or(path).display().to_string();
    scored.iter().take(MAX_SUGGESTED).map(|(_, path)| written(path)).collect()
}
