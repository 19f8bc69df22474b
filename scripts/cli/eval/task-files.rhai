//! Writes a commit as a task's folder. Nothing is written in the repository.

import "cli/eval/programs" as programs;
import "cli/eval/tasks" as tasks;

/// The task starts from the commit's parent.
fn at_parent(folder, commit, options) {
    let parent = trim(programs::git(options.repository, ["rev-parse", `${commit.id}^`]));
    write_common(folder, commit, options, parent, commit.id);
    write_text(`${folder}/solution/change.patch`, "");
    let changed = without(commit.paths, commit.tests);
    programs::bash(`out=$1; shift; git -C "$@" >"$out"`, [`${folder}/solution/change.patch`, options.repository, "diff-tree", "--binary", "-p", parent, commit.id, "--"] + changed);
}

/// The task starts from today's files, with the commit taken back. It throws if later commits are in the way.
fn at_head(folder, commit, options) {
    const TAKE_BACK = `
        cd "$1"; repository=$2 commit=$3; shift 3
        while [ $# -gt 0 ]; do
            kind=$1 path=$2; shift 2
            git -C "$repository" diff-tree --binary -p "$commit^" "$commit" -- "$path" | git apply --reverse -C1 --whitespace=nowarn ||
                case $kind in code) exit 1;; test) rm -f -- "$path";; esac
        done`;
    write_common(folder, commit, options, options.head, options.head);
    let files = `${folder}-draft`;
    programs::remove_tree(files);
    tasks::make_files(tasks::read(folder), files, []);
    let take_back = |paths, kind| programs::bash(TAKE_BACK, [files, options.repository, commit.id] + paths.reduce(|all, path| all + [kind, path], []));
    let save = |path, flags| programs::bash(`cd "$1"; git add --all --force; git diff-index --cached --binary $3 HEAD >"$2"`, [files, path, flags]);
    take_back.call(commit.code, "code");
    take_back.call(without(commit.paths, commit.code + commit.tests), "other");
    save.call(`${folder}/solution/change.patch`, "-R");
    take_back.call(commit.tests, "test");
    save.call(`${folder}/start.patch`, "-p");
}

private fn write_common(folder, commit, options, start, with_tests) {
    const WITHHOLD = `
        task=$1 repository=$2 commit=$3; shift 3
        export GIT_INDEX_FILE=$task.index
        git -C "$repository" read-tree "$commit"
        mkdir -p "$task/tests/files"; : >"$task/tests/removed"
        for path; do
            git -C "$repository" checkout-index --quiet --force --prefix="$task/tests/files/" -- "$path" || echo "$path" >>"$task/tests/removed"
        done`;
    programs::remove_tree(folder);
    programs::bash(WITHHOLD, [folder, options.repository, with_tests] + commit.tests);
    let source = #{ version: 1, repository: options.repository, commit: start, solved_by: commit.id };
    write_text(`${folder}/task.toml`, to_toml(#{
        version: "1.0", metadata: #{ rhagent: source }, agent: #{ timeout_sec: 1800 }, verifier: #{ timeout_sec: 600 },
    }));
    let message = trim(commit.message.replace_all(`(?mi)^([a-z]+(-[a-z]+)*-by|change-id): .*\n?|^\(cherry picked from .*`, ""));
    write_text(`${folder}/instruction.md`, "Make this change to the project:\n\n" + message + "\n");
    write_text(`${folder}/solution/solve.sh`, "#!/usr/bin/env bash\n" + `git apply --whitespace=nowarn "$(dirname "$0")/change.patch"` + "\n");
    write_text(`${folder}/tests/test.sh`, [
        "#!/usr/bin/env bash",
        "# The commit's tests, which the agent has not seen, take the place of what is there.",
        `cp -Rf "$(dirname "$0")/files/." . || exit`,
        `while IFS= read -r path; do rm -f -- "$path"; done <"$(dirname "$0")/removed"`,
    ].join("\n") + if options.prefix == "" { "" } else { `${"\n"}cd './${options.prefix.replace("'", `'\''`)}' || exit` } + `${"\n"}${options.check}${"\n"}`);
    programs::bash(`chmod +x "$1/tests/test.sh" "$1/solution/solve.sh"`, [folder]);
}

private fn without(paths, others) { paths.filter(|path| path !in others) }
