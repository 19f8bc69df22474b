//! Reads tasks, which are folders in Harbor's layout, and makes their starting files.

import "cli/eval/programs" as programs;

/// The task in a folder, or those in its folders.
fn all_in(folder) {
    if !exists(folder) { throw `${folder}: no such folder`; }
    let names = list_folder(folder).filter(|name| name.ends_with("/"));
    let folders = if is_task(folder) { [folder] } else { names.map(|name| `${folder}/${name.replace_all("/$", "")}`) };
    let tasks = [];
    for it in folders { if is_task(it) { tasks.push(read(it)); } }
    if tasks.is_empty() { throw `${folder}: no task is here` + "\n  help: `rhagent eval mine` makes some"; }
    tasks
}

private fn is_task(folder) { ["instruction.md", "task.toml", "tests/test.sh"].some(|file| exists(`${folder}/${file}`)) }

fn read(folder) {
    for file in ["instruction.md", "tests/test.sh"] { if !exists(`${folder}/${file}`) { throw `${folder}: this task has no ${file}`; } }
    let file = `${folder}/task.toml`;
    let settings = #{};
    try { if exists(file) { settings = parse_toml(read_text(file)); } } catch (error) { throw file + error.replace_all("^TOML", ""); }
    let for_docker = ["Dockerfile", "docker-compose.yaml", "docker-compose.yml"].some(|name| exists(`${folder}/environment/${name}`));
    if for_docker || settings.environment?.docker_image != () {
        throw `${folder}: this task needs Docker` + "\n  help: run it in Harbor, with `harbor run --agent rhagent.harbor:Rhagent`";
    }
    let source = settings.metadata?.rhagent ?? #{};
    if (source.version ?? 1) != 1 { throw `${file}: a newer rhagent made this task; upgrade`; }
    let instruction = trim(read_text(`${folder}/instruction.md`)).replace_all("\r\n", "\n");
    if instruction == "" { throw `${folder}/instruction.md: it is empty; write what the agent is to do`; }
    let seconds = [settings.agent?.timeout_sec ?? 1800, settings.verifier?.timeout_sec ?? 600];
    if !seconds.all(|it| type_of(it) in ["i64", "f64"] && it > 0) { throw `${file}: timeout_sec must be a number of seconds`; }
    #{
        name: folder.split("/")[-1], folder: folder, instruction: instruction, commit: source.commit,
        // Tasks may have come from another machine.
        repository: if source.commit != () { real_path(source.repository ?? ".") ?? project_root() },
        agent_seconds: seconds[0], check_seconds: seconds[1],
    }
}

/// Puts a task's starting files in `files`, as a repository with no history. Gives its one commit.
fn make_files(task, files, packages) {
    const SCRIPT = `
        task=$1 files=$2 repository=$3 commit=$4; shift 4
        mkdir -p "$files"; cd "$files"
        if [ -n "$commit" ]; then (
            export GIT_INDEX_FILE=$files.index
            git -C "$repository" read-tree --end-of-options "$commit"
            git -C "$repository" checkout-index --all --force --prefix="$files/"
        ) fi
        if [ -d "$task/environment" ]; then cp -R "$task/environment/." .; chmod -R u+w .; rm -rf .git; fi
        export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
        git init --quiet --template= --initial-branch=main
        if [ -s "$task/start.patch" ]; then git apply --whitespace=nowarn "$task/start.patch"; fi
        git add --all --force
        git -c user.name=rhagent -c user.email= -c maintenance.auto=false commit --quiet --allow-empty --message=Start
        mkdir .git/info; printf '%s\n' __pycache__/ .pytest_cache/ >.git/info/exclude
        for folder; do
            if [ -d "$(dirname "$folder")" ] && ! [ -e "$folder" ]; then
                ln -s "$repository/$folder" "$folder"; echo "/$folder" >>.git/info/exclude
            fi
        done
        git rev-parse HEAD`;
    trim(programs::bash(SCRIPT, [task.folder, files, task.repository ?? "", task.commit ?? ""] + packages))
}
