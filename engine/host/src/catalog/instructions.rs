//! Finds the `AGENTS.md` files and their like, with what they import. They are text, and grant nothing.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use globset::GlobSet;
use rhagent_config::{Config, Definition, disk, expand_path, resolve};
use rhagent_core::json::one_or_many;
use rhagent_core::text::plain;
use rhagent_core::{Error, Origin, Problem, Result};
use serde::Serialize;

use super::{frontmatter, walk};

/// A folder's first of these is read.
const ALTERNATIVES: [&str; 3] = ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"];
const EXTRAS: [&str; 2] = [".claude/CLAUDE.md", "CLAUDE.local.md"];
const DEEPEST_IMPORT: usize = 4;
const MAX_FILES: usize = 500;

#[derive(Clone, Serialize)]
pub struct Text {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Default)]
pub struct Instructions {
    /// The user's, then the project's from its top down to the working directory.
    pub always: Vec<Text>,
    /// The rules that are for some of the project's paths.
    scoped: Vec<(GlobSet, Vec<Text>)>,
}

struct Reader<'a> {
    config: &'a Config,
    /// The project's top, or that of a copy of it.
    root: &'a Path,
    read: HashSet<PathBuf>,
    problems: Vec<Problem>,
}

impl Instructions {
    pub fn find(config: &Config, problems: &mut Vec<Problem>) -> Self {
        let (paths, mut found) = (&config.paths, Self::default());
        let mut reader = Reader { config, root: &paths.root, read: HashSet::new(), problems: Vec::new() };
        let imported = config.setups.iter().flat_map(|setup| setup.instructions.iter().cloned());
        let own = imported.chain(paths.home.iter().flat_map(|home| files_in(home)));
        let mut places: Vec<(PathBuf, Origin)> = own.map(|path| (path, Origin::Home)).collect();
        places.extend(files_above(&paths.root).filter(|_| paths.reads_project).map(|path| (path, Origin::Project)));
        let inside = paths.cwd.ancestors().filter(|folder| paths.reads_project && folder.starts_with(&paths.root));
        for folder in inside.filter(|it| Some(*it) != paths.home.as_deref()).collect::<Vec<_>>().into_iter().rev() {
            let rules = Some(folder.join(".claude/rules")).filter(|rules| folder == paths.root && rules.is_dir());
            places.extend(files_in(folder).chain(rules).map(|path| (path, Origin::Project)));
        }
        for (path, origin) in places {
            // A file above the project may import from its own folder.
            let above = paths.root.ancestors().find(|folder| Some(*folder) == path.parent());
            reader.root = above.unwrap_or(&paths.root);
            if !path.is_dir() || !path.ends_with("rules") {
                found.always.extend(reader.with_imports(&path, origin, 0));
                continue;
            }
            for (file, _) in walk::agent_files(vec![(path, origin)]) {
                let mut texts = reader.with_imports(&file, origin, 0);
                match texts.first_mut().map(take_scope).transpose() {
                    Ok(Some(Some(globs))) => found.scoped.push((globs, texts)),
                    Ok(_) => found.always.extend(texts),
                    Err(error) => reader.problems.push(error.in_file(file).warning()),
                }
            }
        }
        problems.append(&mut reader.problems);
        found
    }

    /// What applies to a file of the project at `root`, and is not among those that always do.
    pub fn for_file(&self, config: &Config, root: &Path, file: &Path) -> (Vec<Text>, Vec<Problem>) {
        let Ok(relative) = file.strip_prefix(root) else { return Default::default() };
        let mut reader = Reader { config, root, read: HashSet::new(), problems: Vec::new() };
        let folders =
            relative.ancestors().skip(1).filter(|it| !config.paths.cwd.starts_with(config.paths.root.join(it)));
        let files = folders.collect::<Vec<_>>().into_iter().rev().flat_map(|folder| files_in(&root.join(folder)));
        // A link must not bring in a file from elsewhere, or one that is no such document.
        let is_document = |real: PathBuf| real.starts_with(root) && real.extension().is_some_and(|it| it == "md");
        let files = files.filter(|file| is_document(resolve(file)));
        let mut texts: Vec<Text> = files.flat_map(|file| reader.with_imports(&file, Origin::Project, 0)).collect();
        texts.retain(|text| self.always.iter().all(|known| known.path != text.path));
        let rules = self.scoped.iter().filter(|(globs, _)| globs.is_match(relative));
        (texts.into_iter().chain(rules.flat_map(|(_, texts)| texts.clone())).collect(), reader.problems)
    }
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let first = ALTERNATIVES.iter().map(|name| folder.join(name)).find(|path| path.exists());
    first.into_iter().chain(EXTRAS.map(|name| folder.join(name)).into_iter().filter(|path| path.exists()))
}

/// Claude Code reads these too. One that someone else owns, as in /tmp, is not for this user.
fn files_above(root: &Path) -> impl Iterator<Item = PathBuf> {
    let owner = |path: &Path| path.symlink_metadata().ok().map(|about| about.uid());
    let folders = root.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev();
    let files = folders.flat_map(|folder| ["CLAUDE.md", "CLAUDE.local.md"].map(|name| folder.join(name)));
    files.filter(move |file| owner(file).is_some_and(|it| Some(it) == owner(root)))
}

impl Reader<'_> {
    fn with_imports(&mut self, file: &Path, origin: Origin, depth: usize) -> Vec<Text> {
        let text = self.text_of(file, origin, depth).map_err(|error| self.problems.push(error.warning()));
        let Ok(Some(text)) = text else { return Vec::new() };
        let folder = file.parent().unwrap_or(file);
        let uncommented: String =
            text.split("<!--").map(|part| part.split_once("-->").map_or(part, |it| it.1)).collect();
        let existing = |name: &str| {
            let spellings = [name, name.trim_end_matches(['.', ',', ';', ':', ')'])];
            spellings.into_iter().map(|name| expand_path(name, folder)).find(|path| path.is_file())
        };
        let imports: Vec<PathBuf> =
            imports_in(&uncommented).filter(|_| depth < DEEPEST_IMPORT).filter_map(existing).collect();
        let mut texts = vec![Text { path: file.into(), text }];
        texts.extend(imports.iter().flat_map(|import| self.with_imports(&resolve(import), origin, depth + 1)));
        texts
    }

    fn text_of(&mut self, file: &Path, origin: Origin, depth: usize) -> Result<Option<String>> {
        let (config, real) = (self.config, resolve(file));
        let refuse = |why: &str| Err(Error::config(format!("it is left out of the instructions: {why}")).in_file(file));
        let is_outside = origin == Origin::Project && !real.starts_with(self.root);
        if self.read.contains(&real) {
            return Ok(None);
        } else if is_outside && depth > 0 {
            return refuse("a project's file cannot import from outside the project");
        } else if (origin == Origin::Project || depth > 0) && config.deny_read.covers(file, self.root) {
            return refuse("`deny_read` covers it");
        } else if depth > 0 && config.keys.files.iter().any(|keys| resolve(keys) == real) {
            return refuse("it holds keys");
        } else if self.read.len() >= MAX_FILES {
            return refuse(&format!("there are more than {MAX_FILES} such files"));
        }
        self.read.insert(real);
        let text = config.keys.mask(disk::read_text(file)?.trim()).into_owned();
        let admitted =
            !is_outside || config.trust.admits(Definition::new("instructions", "AGENTS.md", file, text.clone()));
        Ok((admitted && !text.is_empty()).then_some(text))
    }
}

/// What follows each `@` that starts a word, outside code.
fn imports_in(text: &str) -> impl Iterator<Item = &str> {
    let mut in_fence = false;
    let prose = text.lines().filter(move |line| {
        in_fence ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        !in_fence && line.contains('@')
    });
    let words = prose.flat_map(|line| line.split('`').step_by(2)).flat_map(str::split_whitespace);
    words.filter_map(|word| word.strip_prefix('@'))
}

/// Takes the frontmatter off a rule, and gives its `paths`.
fn take_scope(rule: &mut Text) -> Result<Option<GlobSet>> {
    let Some(front) = frontmatter::parse(&rule.text)? else { return Ok(None) };
    let (paths, body) = (front.get("paths")?.unwrap_or_default(), front.body.to_owned());
    rule.text = body;
    let (mut set, mut braces) = (Vec::new(), 0);
    for written in one_or_many(&paths).iter().map(plain) {
        let separates = |c: char| {
            braces += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && braces == 0
        };
        set.extend(written.split(separates).map(|glob| glob.trim().to_owned()).filter(|it| !it.is_empty()));
    }
    Ok(Some(rhagent_config::glob_set(set, false).map_err(Error::config)?).filter(|set| !set.is_empty()))
}
