// Tools for a git repository. Copy this file to ~/.rhagent/tools/.

/// Who committed recently, with commit counts.
/// @param days: int? How far back to look; 30 when left out.
/// @returns string One author a line.
/// @gate none
fn git_authors(days) {
    git(["shortlog", "-sn", `--since=${days ?? 30} days ago`, "HEAD"])
}

/// Tag the current commit. It fails if the tag exists.
/// @param name: string Such as v1.2.0.
/// @tag mutation
fn git_tag(name) {
    git(["tag", "--", name]);
    `Tagged ${name}`
}

private fn git(args) {
    // The sandbox mode would keep git from writing a tag.
    let done = exec(["git"] + args, #{ confine: false });
    if done.code != 0 { throw done.stderr; }
    done.stdout
}
