//! Starts real processes, and checks who is left.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::process_table::{look_up, session_of};
use super::{Child, Children, Launch, portable, wait};

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub fn is_running(pid: i32) -> bool {
    look_up(pid).is_some()
}

pub fn bash(script: &str) -> Launch {
    Launch {
        program: "bash".into(),
        args: vec!["-c".into(), script.into()],
        cwd: "/".into(),
        env: vec![("PATH".into(), "/usr/bin:/bin".into())],
        stdin: false,
        merge_output: true,
        confinement: None,
    }
}

pub async fn output(launch: Launch) -> String {
    let children = Children::default();
    let mut child = children.spawn(launch).unwrap();
    child.wait().await.unwrap();
    let mut text = String::new();
    child.stdout.take().unwrap().read_to_string(&mut text).await.unwrap();
    text
}

/// Starts a script that prints the id of a job.
pub async fn with_job(children: &Children, launch: Launch) -> (Child, i32) {
    let mut child = children.spawn(launch).unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).await.unwrap();
    (child, line.trim().parse().unwrap())
}

#[tokio::test]
async fn a_child_has_its_own_session_and_three_pipes() {
    let children = Children::default();
    let launch = Launch { stdin: true, merge_output: false, ..bash("cat >&2; exit 7") };
    let mut child = children.spawn(launch).unwrap();
    assert_eq!(session_of(child.id() as i32), Some(child.id() as i32));
    child.stdin.take().unwrap().write_all(b"hello").await.unwrap();
    let mut errors = String::new();
    child.stderr.take().unwrap().read_to_string(&mut errors).await.unwrap();
    assert_eq!((errors.as_str(), child.wait().await.unwrap().code()), ("hello", Some(7)));
}

#[tokio::test]
async fn a_signal_that_we_ignore_is_not_ignored_by_a_child() {
    assert_eq!(output(bash("yes | head -1; echo ${PIPESTATUS[0]}")).await, "y\n141\n");
}

#[tokio::test]
async fn a_start_that_fails_names_what_was_missing() {
    let failure = |launch| Children::default().spawn(launch).err().unwrap();
    assert_eq!(failure(Launch { program: "no-such".into(), ..bash("") }).to_string(), "`no-such` is not in PATH");
    assert_eq!(failure(Launch { cwd: "/no/such".into(), ..bash("") }).kind(), ErrorKind::NotFound);
    assert_eq!(failure(bash("a\0b")).kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn stopping_kills_a_job_that_ignores_sigterm_in_a_group_of_its_own() {
    let children = Children::default();
    let (mut child, job) = with_job(&children, bash("set -m; trap '' TERM; sleep 60 & echo $!; wait")).await;
    child.stop().await;
    assert_eq!(child.wait().await.unwrap().signal(), Some(libc::SIGKILL));
    assert!(look_up(job).is_none());
}

#[tokio::test]
async fn dropping_a_child_kills_its_jobs_and_leaves_no_zombie() {
    let children = Children::default();
    let (child, job) = with_job(&children, bash("sleep 60 & echo $!; wait")).await;
    let leader = child.id() as i32;
    drop(child);
    assert!(look_up(job).is_none());
    assert_eq!(session_of(leader), None);
}

#[tokio::test]
async fn a_released_job_lives_as_long_as_the_engine() {
    let children = Children::default();
    let (mut child, job) = with_job(&children, bash("sleep 60 & echo $!")).await;
    child.wait().await.unwrap();
    child.release();
    assert!(look_up(job).is_some());
    drop(children);
    assert!(look_up(job).is_none());
}

#[test]
fn the_portable_start_gives_a_command_its_environment_and_streams() {
    let mut launch = bash("echo $GREETING; echo $HOME >&2; exit 3");
    launch.env.push(("GREETING".into(), "hello".into()));
    let (output, writer) = std::io::pipe().unwrap();
    let streams = [std::fs::File::open("/dev/null").unwrap().into(), writer.try_clone().unwrap().into(), writer.into()];
    let pid = portable::start(&launch, streams, None).unwrap();
    assert_eq!(std::io::read_to_string(output).unwrap(), "hello\n\n");
    assert_eq!(wait::peek(libc::P_PID, pid, 0).unwrap().unwrap().code(), Some(3));
    wait::reap(pid);
}
