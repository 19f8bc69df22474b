//! Finds the files outside its own folder from which git takes settings and hooks.
//!
//! The settings are read here and not by running git, which a command may have put into `PATH`. Every include counts,
//! whatever its condition.

use std::path::{Path, PathBuf};

use rhagent_config::{disk, expand_path, git_folders, resolve};
use rhagent_core::text::decode;

const MAX_FILES: usize = 32;

/// For the repository whose `.git` is given. They need not exist.
pub fn files_of(dot_git: &Path) -> Vec<PathBuf> {
    let top = dot_git.parent().unwrap_or(dot_git);
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let in_config_home =
        variable("XDG_CONFIG_HOME").unwrap_or_else(|| expand_path("~/.config", top)).join("git/config");
    let mut files = vec!["/etc/gitconfig".into(), expand_path("~/.gitconfig", top), in_config_home];
    files.extend(variable("GIT_CONFIG_GLOBAL"));
    files
        .extend(git_folders(dot_git).iter().flat_map(|folder| ["config", "config.worktree"].map(|it| folder.join(it))));

    let (mut programs, mut next) = (Vec::new(), 0);
    while let Some(file) = files.get(next).cloned().filter(|_| next < MAX_FILES) {
        next += 1;
        let text = disk::read_bytes(&file, disk::DEFINITION_LIMIT).unwrap_or_default();
        for (section, key, value) in settings(&decode(&text)) {
            match (&*section, &*key) {
                ("include" | "includeif", "path") => files.push(expand_path(&value, file.parent().unwrap_or(top))),
                // Husky's hooks in `.husky/_` run those beside that folder.
                ("core", "hookspath") => {
                    programs.push(expand_path(value.trim_end_matches('/').trim_end_matches("/_"), top))
                }
                ("core", "fsmonitor") if value.contains('/') => programs.push(expand_path(&value, top)),
                _ => {}
            }
        }
    }
    // Hooks at the very top are known by their names, or nothing could be written.
    let (at_top, mut programs): (Vec<_>, Vec<_>) =
        programs.into_iter().partition(|it| resolve(top).starts_with(resolve(it)));
    programs.extend(at_top.iter().flat_map(|folder| HOOKS.split(' ').map(|name| folder.join(name))));
    // These managers' hooks run what a file of the project lists.
    if git_folders(dot_git).iter().any(|folder| folder.join("hooks/pre-commit").exists()) {
        programs.extend([".pre-commit-config.yaml", "lefthook.yml", "lefthook-local.yml"].map(|name| top.join(name)));
    }
    [files, programs].concat()
}

const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg \
    commit-msg post-commit pre-rebase post-checkout post-merge pre-push reference-transaction pre-auto-gc post-rewrite \
    sendemail-validate post-index-change";

/// Each setting's section without its subsection, its key, both in lower case, and its value.
fn settings(text: &str) -> Vec<(String, String, String)> {
    let (mut section, mut found) = (String::new(), Vec::new());
    for line in text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\\\n", "").lines() {
        let mut line = line.trim();
        if let Some(header) = line.strip_prefix('[') {
            let end = header.find("\"]").map(|at| at + 1).or(header.find(']')).unwrap_or(header.len());
            section = header[..end].split([' ', '\t', '.']).next().unwrap_or_default().to_ascii_lowercase();
            line = header.get(end + 1..).unwrap_or_default();
        }
        if let Some((key, value)) = line.split_once('=') {
            found.push((section.clone(), key.trim().to_ascii_lowercase(), unquoted(value)));
        }
    }
    found.retain(|(.., value)| !value.is_empty());
    found
}

fn unquoted(written: &str) -> String {
    let (mut value, mut is_quoted, mut characters) = (String::new(), false, written.chars());
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' => value.extend(characters.next()),
            '#' | ';' if !is_quoted => break,
            _ => value.push(character),
        }
    }
    value.trim().into()
}
