//! See what rhagent has stored, and free the space

import "std/cli" as cli;

/// List the stored conversations, snapshots and workspaces, with their sizes
fn cli_state__list() {
    let rows = stored();
    rows.sort(|a, b| b.bytes - a.bytes);
    cli::list(rows, |it| cells(it));
    if !flags().json { log(`${megabytes(total(rows))} in all.`); }
}

/// Remove what has not been used for some time
///
/// Without its snapshots, a conversation's turns cannot be undone. A workspace may hold work that was never applied,
/// so it goes only with --kind workspace.
/// @param --days: float Remove what is older than this. With 0, all that is not in use goes.
/// @param --kind: [string]? Only conversation, snapshots, undone or workspace. It may be given several times.
/// @param dry_run: bool List what would go, and remove nothing.
fn cli_state__clean(days, kind, dry_run) {
    let kinds = ["conversation", "snapshots", "undone", "workspace"];
    for name in kind { if name !in kinds { cli::refuse(unknown_name("kind", name, kinds)); } }
    if days < 0.0 { cli::refuse("--days must be 0 or more"); }
    let wanted = if kind.is_empty() { kinds.extract(0, 3) } else { kind };
    let gone = stored().filter(|it| it.kind in wanted && it.age_seconds >= days * 86_400.0 && (dry_run || remove_stored(it.path)));
    cli::list(gone, |it| cells(it));
    if !flags().json { log(`${megabytes(total(gone))} ${if dry_run { "would be" } else { "was" }} freed.`); }
}

private fn cells(it) { [it.kind, megabytes(it.bytes), `${cli::counted(it.age_seconds / 86_400, "day")} old`, it.project ?? "", it.path.split("/")[-1]] }

private fn total(rows) { rows.reduce(|sum, it| sum + it.bytes, 0) }

private fn megabytes(bytes) { `${bytes / 1_000_000}.${bytes / 100_000 % 10} MB` }
