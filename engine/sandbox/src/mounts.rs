//! Plans the file tree of a sandboxed command on Linux: all read-only, with what is granted mounted over it.
//!
//! Landlock cannot take a folder out of a grant, and does not cover modes, owners or times. Mounts do both.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rhagent_config::resolve;

use crate::layout::{Layout, Shared, Substitute, lies_in};
use crate::placeholder::Placeholder;
use crate::steps::{Step, Steps, c_path};

/// Each takes a descriptor while the command starts.
const MAX_MOUNTS: usize = 900;
/// What a hidden file seems to hold. Programs that load a `.env` would fail on one that cannot be opened.
const HIDDEN_TEXT: &str = "# This file is hidden from agents.\n";

/// Of two mounts on one path, the later kind lies on top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Visible,
    Writable,
    Protected,
    Hidden,
}

/// In this order, a folder's mount comes before those inside it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mount {
    pub target: PathBuf,
    pub kind: Kind,
    source: PathBuf,
}

pub(crate) struct Plan {
    pub mounts: BTreeSet<Mount>,
    /// Links and folders that must not be renamed or removed.
    fixed: BTreeSet<PathBuf>,
    placeholders: Vec<Placeholder>,
}

impl Plan {
    pub fn new(layout: &Layout, shared: &Shared) -> io::Result<Self> {
        let (mut layout, mut fixed) = layout.resolved();
        if let Some(Substitute { project, .. }) = shared.substitute {
            // The copy will cover all of that.
            layout.protected.retain(|path| !path.starts_with(project));
            fixed.retain(|path| !path.starts_with(project));
            layout.visible.push(project.clone());
        }
        let mut plan = Self { mounts: BTreeSet::new(), fixed, placeholders: Vec::new() };
        for folder in &layout.write {
            if folder.exists() || fs::create_dir_all(folder).is_ok() {
                plan.add(Kind::Writable, folder, folder);
            }
        }
        layout.scratch.iter().for_each(|folder| plan.add(Kind::Writable, folder, folder));
        for path in layout.protected.iter().filter(|path| lies_in(path, &layout.write)) {
            plan.protect(path).map_err(|why| io::Error::other(format!("cannot protect {}: {why}", path.display())))?;
        }
        for link in plan.fixed.clone().iter().filter(|path| path.is_symlink()) {
            plan.add(Kind::Protected, link, link);
        }
        for path in layout.hidden.iter().filter(|path| path.exists()) {
            let target = shared.substitute.map_or_else(|| path.clone(), |substitute| substitute.real(path));
            plan.add(Kind::Hidden, &stand_in(shared.folder, path.is_dir())?, &target);
        }
        for (view, cache) in shared.views.iter().filter(|(_, cache)| !lies_in(cache, &layout.write)) {
            plan.add(Kind::Writable, view, cache);
            // A view does not follow later changes to its cache, and these must be seen as they are.
            let inside = layout.protected.iter().chain(&layout.visible).filter(|path| path.starts_with(cache));
            let inside = inside.filter(|path| path.exists() && *path != cache && !lies_in(path, &layout.write));
            inside.for_each(|path| plan.add(Kind::Visible, path, path));
        }
        plan.make_private(&shared.folder.join("shm"), &resolve("/dev/shm".as_ref()), &layout)?;
        plan.make_private(&shared.folder.join("tmp"), &resolve("/tmp".as_ref()), &layout)?;
        let is_covered = |path: &Path| path.parent().is_some_and(|folder| lies_in(folder, &layout.hidden));
        plan.mounts.retain(|mount| !is_covered(&mount.target));
        plan.fixed.retain(|path| path.symlink_metadata().is_ok());
        if plan.mounts.len() > MAX_MOUNTS {
            let advice = "name folders, not the files in them, in `deny_read` and `deny_write`";
            return Err(io::Error::other(format!("over {MAX_MOUNTS} places are protected; {advice}")));
        }
        Ok(plan)
    }

    /// Whether anything of the host's is mounted inside the private `/tmp`.
    pub fn shares_tmp(&self, shared: &Shared) -> bool {
        let tmp = resolve("/tmp".as_ref());
        self.mounts.iter().any(|it| it.target.starts_with(&tmp) && !it.source.starts_with(shared.folder))
    }

    fn add(&mut self, kind: Kind, source: &Path, target: &Path) {
        self.mounts.insert(Mount { target: target.into(), kind, source: source.into() });
    }

    fn protect(&mut self, path: &Path) -> io::Result<()> {
        // Where a folder above it is missing too, that one is what must not be created.
        let mut place = path;
        while let Some(above) = place.parent().filter(|above| !above.is_dir() || super::placeholder::is_held(above)) {
            place = above;
        }
        self.placeholders.extend(Placeholder::hold(place)?);
        if place.symlink_metadata().is_ok() {
            self.add(Kind::Protected, place, place);
        }
        Ok(())
    }

    /// Mounts `own` over a shared folder such as `/tmp`, and keeps in sight what the command needs from there.
    fn make_private(&mut self, own: &Path, shared: &Path, layout: &Layout) -> io::Result<()> {
        if !shared.is_dir() || lies_in(shared, &layout.write) || layout.visible.iter().any(|path| path == shared) {
            return Ok(());
        }
        fs::create_dir_all(own)?;
        let needed = self.mounts.iter().map(|mount| &mount.target).chain(&layout.visible);
        let names: BTreeSet<_> = needed.filter_map(|path| path.strip_prefix(shared).ok()?.iter().next()).collect();
        for name in names.into_iter().map(PathBuf::from).collect::<Vec<_>>() {
            let (path, point) = (shared.join(&name), own.join(&name));
            let Ok(about) = path.symlink_metadata() else { continue };
            // It is there already unless this is the first command. Neither call follows a link.
            let _ = if about.is_dir() { fs::create_dir(point) } else { fs::File::create_new(point).map(drop) };
            self.add(Kind::Visible, &path, &path);
        }
        self.add(Kind::Writable, own, shared);
        Ok(())
    }

    /// Adds the steps that build the tree. What is returned must be kept until the command has ended.
    pub fn write(self, steps: &mut Steps, substitute: Option<&Substitute>) -> io::Result<Vec<Placeholder>> {
        steps.push(Step::Unshare(libc::CLONE_NEWNS));
        steps.push(Step::Propagation(libc::MS_PRIVATE));
        // Sources are copied first, while none is covered or read-only.
        let copies = self.mounts.iter().map(|mount| steps.copy(&mount.source)).collect::<io::Result<Vec<_>>>()?;
        // What has a mount on it anywhere in the namespace cannot be renamed. These mounts are then covered, so that
        // files can still be moved in and out of those folders.
        for path in &self.fixed {
            steps.copy(path).and_then(|copy| steps.attach(copy, path))?;
        }
        steps.push(Step::ReadOnly(None));
        for (mount, copy) in self.mounts.iter().zip(copies) {
            if mount.kind != Kind::Writable {
                steps.push(Step::ReadOnly(Some(copy)));
            }
            // In a copy of the project, a hidden file may have been removed.
            let attach = if mount.kind == Kind::Hidden { Step::Cover } else { Step::Attach };
            steps.push(attach(copy, c_path(&mount.target)?));
        }
        if let Some(Substitute { copy, project }) = substitute {
            steps.copy(copy).and_then(|copy| steps.attach(copy, project))?;
        }
        Ok(self.placeholders)
    }
}

/// What is shown in place of a hidden folder or file.
fn stand_in(folder: &Path, is_folder: bool) -> io::Result<PathBuf> {
    let path = folder.join(if is_folder { "hidden" } else { "hidden.txt" });
    if !path.exists() {
        if is_folder { fs::create_dir_all(&path)? } else { fs::write(&path, HIDDEN_TEXT)? }
    }
    Ok(path)
}
