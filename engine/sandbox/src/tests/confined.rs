//! Starts real processes under the kernel's confinement.

use std::path::Path;
use std::sync::Arc;

use super::super::{ReadOnly, shows_refusal};
use crate::process::Launch;
use crate::process::tests::{bash, output};

fn confined(script: &str, cwd: &Path, hidden: &[&str]) -> Launch {
    let hidden = hidden.iter().map(Into::into).collect();
    Launch { cwd: cwd.into(), confinement: Some(Arc::new(ReadOnly { hidden })), ..bash(script) }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_confined_job_ends_with_its_command_even_after_setsid() {
    use crate::process::tests::is_running;
    use crate::process::tests::with_job;

    let children = crate::process::Children::default();
    let script = "read job < <(setsid sh -c 'echo $$; exec sleep 60'); echo $job";
    let (mut child, job) = with_job(&children, confined(script, Path::new("/"), &[])).await;
    child.wait().await.unwrap();
    assert!(!is_running(job));
}

#[tokio::test]
async fn a_confined_command_writes_only_to_a_scratch_folder_that_is_then_removed() {
    let project = tempfile::tempdir().unwrap();
    assert!(shows_refusal(&output(confined("echo a > new", project.path(), &[])).await));
    assert!(!project.path().join("new").exists());

    let script = "cd $TMPDIR && mkdir -p a/b && echo x > a/b/c && (umask 777; mkdir shut) && pwd";
    let scratch = output(confined(script, project.path(), &[])).await;
    assert!(scratch.starts_with('/') && !Path::new(scratch.trim()).exists(), "{scratch}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_confined_command_reads_neither_hidden_files_nor_our_environment() {
    let project = tempfile::tempdir().unwrap();
    let path = |name| project.path().join(name);
    std::fs::write(path("keys"), "secret\n").unwrap();
    std::fs::write(path("notes"), "public\n").unwrap();
    std::fs::hard_link(path("keys"), path("twin")).unwrap();
    std::os::unix::fs::symlink("keys", path("link")).unwrap();
    let script = "cat keys twin link notes /proc/$PPID/environ 2>/dev/null";
    assert_eq!(output(confined(script, project.path(), &["link", "absent/file"])).await, "public\n");
}
