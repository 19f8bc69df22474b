//! Decides what a trial may see of this machine. The answer lies in the repository, the tasks and other trials.

import "cli/eval/programs" as programs;

/// Where trials work. It is not in the state folder, where no agent may write.
fn trials_folder() { catalog("paths").state + "-trials" }

/// For the tasks of one repository, or of none: what to `hide`, the `packages` to lend, and the `python_path`.
fn of(repository, more_to_hide) {
    let hide = more_to_hide + [catalog("paths").state, trials_folder()];
    if exists(`${project_root()}/.git`) { hide += checkouts_of(project_root()); }
    if repository == () { return #{ hide: hide, packages: [], python_path: [] }; }
    let untracked = programs::git(repository, ["ls-files", "-z", "--others", "--directory"]).split("\x00");
    let packages = untracked.map(|path| path.replace_all("/$", "")).filter(|path| {
        path.split("/")[-1] in ["node_modules", "vendor"] || (path != "" && exists(`${repository}/${path}/pyvenv.cfg`))
    });
    #{ hide: hide + checkouts_of(repository), packages: packages, python_path: editable_folders(repository, packages) }
}

private fn checkouts_of(repository) {
    let trees = programs::git(repository, ["worktree", "list", "--porcelain"]).find_all(`(?m)^worktree (.*)$`);
    trees + [repository, trim(programs::git(repository, ["rev-parse", "--path-format=absolute", "--git-common-dir"]))]
}

// An editable install names the real project, which is hidden. These are the folders that it would import from.
private fn editable_folders(repository, packages) {
    const LISTING = `
import os, sys
finders = [it for name, it in list(sys.modules.items()) if name.startswith("__editable__")]
mapped = [os.path.dirname(path) for it in finders for path in getattr(it, "MAPPING", {}).values()]
print("\n".join(os.path.realpath(path) for path in sys.path + mapped if path))`;
    let found = [];
    for python in ["python3"] + packages.map(|folder| `${repository}/${folder}/bin/python`).filter(|path| exists(path)) {
        try { found += programs::lines(exec([python, "-B", "-c", LISTING], #{ cwd: "/", confine: true }).stdout); } catch { }
    }
    let inside = found.filter(|path| (path + "/").starts_with(repository + "/")).map(|path| path.sub_string(repository.len()));
    inside.retain(|path| !packages.some(|folder| path.starts_with(`/${folder}/`)));
    inside.sort();
    inside.dedup();
    inside
}

/// The changes for `with_setup` that hold an engine to a trial's files. They win over a variant's own settings.
fn setup_for(trial, settings, write_roots) {
    let around = trial.surroundings;
    let files = `${trial.folder}/files`;
    let variables = #{ UV_NO_SYNC: "1" };
    if !around.python_path.is_empty() { variables.PYTHONPATH = around.python_path.map(|path| files + path).join(":"); }
    settings.env = (settings.env ?? #{}) + variables;
    settings.permissions = (settings.permissions ?? #{}) + #{ write_roots: write_roots, allow_unconfined: [] };
    settings.script = (settings.script ?? #{}) + #{ memory_folder: `${trial.folder}/stores` };
    #{
        folder: files, stores: `${trial.folder}/stores`, mode: "sandbox", settings: settings,
        hide: around.hide, show: write_roots + around.packages.map(|folder| `${trial.task.repository}/${folder}`),
    }
}
