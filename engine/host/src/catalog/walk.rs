//! Lists the definition files under some folders, following links, and each file once.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rhagent_config::disk;
use rhagent_core::Origin;

/// These bound the cost of an untrusted link to a huge folder.
const MAX_DEPTH: usize = 6;
const MAX_ENTRIES: usize = 50_000;
const NOT_DEFINITIONS: [&str; 2] = ["readme", "skill"];
const USUAL_DOCUMENTS: [&str; 5] = ["license", "changelog", "contributing", "agents", "claude"];

type Found = Vec<(PathBuf, Origin)>;

/// Every Markdown file at any depth.
pub fn agent_files(folders: Found) -> Found {
    Walk::default().over(folders)
}

/// Every `SKILL.md` and command at any depth, and the Markdown files at the top.
pub fn skill_files(folders: Found, commands: &[(PathBuf, Origin)]) -> Found {
    Walk { skills: true, commands: commands.iter().map(|(path, _)| path.clone()).collect(), ..Walk::default() }
        .over(folders)
}

pub fn is_skill_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"))
}

/// VisvoAI CLI's agents may be a bare prompt.
pub fn is_bare_agent(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with(".visvoai/agents")) && !is_usual_document(path)
}

pub fn claude_commands(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.ends_with(".claude/commands"))
}

/// Whether a file called `stem` is never an agent or a flat skill.
pub fn is_reserved(stem: &str) -> bool {
    NOT_DEFINITIONS.iter().any(|name| stem.eq_ignore_ascii_case(name))
}

/// Whether it is no surprise that this file has no frontmatter.
pub fn is_usual_document(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| USUAL_DOCUMENTS.iter().any(|name| stem.eq_ignore_ascii_case(name)))
}

#[derive(Default)]
struct Walk {
    skills: bool,
    commands: HashSet<PathBuf>,
    seen: HashSet<(u64, u64)>,
    visited: usize,
    found: Found,
}

impl Walk {
    fn over(mut self, mut folders: Found) -> Found {
        folders.sort_by_key(|(_, origin)| *origin);
        for (folder, origin) in folders {
            self.visited = 0;
            self.visit(&folder, folder.metadata(), origin, 0);
        }
        self.found
    }

    fn visit(&mut self, path: &Path, metadata: io::Result<Metadata>, origin: Origin, depth: usize) {
        self.visited += 1;
        if self.visited > MAX_ENTRIES || metadata.as_ref().is_ok_and(|it| !self.seen.insert((it.dev(), it.ino()))) {
            return;
        }
        if !metadata.is_ok_and(|it| it.is_dir()) {
            // A dangling link is listed too, so that it is reported.
            self.found.extend(
                ((depth > 0 || path.is_file()) && self.is_wanted(path, depth)).then(|| (path.to_owned(), origin)),
            );
        } else if depth < MAX_DEPTH && !path.ends_with("node_modules") {
            // Asking for the usual name costs far less than listing the folder.
            let usual = path.join("SKILL.md");
            if let Some(metadata) = self.skills.then(|| usual.metadata()).filter(Result::is_ok) {
                return self.visit(&usual, metadata, origin, depth + 1);
            }
            let mut entries = disk::entries(path);
            // What lies beside a SKILL.md is that skill's resources.
            if let Some(skill) = entries.iter().find(|entry| self.skills && is_skill_file(entry)) {
                entries = vec![skill.clone()];
            }
            entries.iter().for_each(|entry| self.visit(entry, entry.metadata(), origin, depth + 1));
        }
    }

    fn is_wanted(&self, path: &Path, depth: usize) -> bool {
        let stem = path.file_stem().unwrap_or_default();
        let is_markdown = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
        let is_definition = is_markdown && !is_reserved(&stem.to_string_lossy());
        if !self.skills {
            return is_definition;
        }
        let is_command = || claude_commands(path).is_some() || path.ancestors().any(|it| self.commands.contains(it));
        is_skill_file(path) || (is_definition && (depth <= 1 || is_command()))
    }
}
