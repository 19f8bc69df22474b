//! Checks the text of the macOS profile.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::super::{Layout, ReadOnly, profile};

/// The parameters, and the profile.
fn generate(hidden: &[&str]) -> (Vec<String>, String) {
    let hidden: Vec<PathBuf> = hidden.iter().map(PathBuf::from).collect();
    let arguments = profile::arguments(&hidden, Path::new("/private/tmp/scratch"));
    let arguments: Vec<String> = arguments.into_iter().map(|argument| argument.into_string().unwrap()).collect();
    let [parameters @ .., flag, text, end] = arguments.as_slice() else { panic!("too few arguments") };
    assert_eq!([flag, end], ["-p", "--"]);
    (parameters.to_vec(), text.clone())
}

#[test]
fn the_profile_allows_no_network_and_writes_only_to_scratch_and_sinks() {
    let (_, text) = generate(&[]);
    assert!(text.starts_with("(version 1)\n(deny default)\n"));
    assert!(!text.contains("network"));
    let writes: Vec<&str> = text.lines().filter(|line| line.contains("file-write")).collect();
    let sinks = r#"(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"#;
    let of_xcrun = r#"(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))"#;
    assert_eq!(writes, [sinks, of_xcrun, r#"(allow file-write* (subpath (param "SCRATCH_0")))"#]);
    assert!(text.contains("(deny process-info*)\n(allow process-info* (target same-sandbox))"));
    assert_eq!(text.matches('(').count(), text.matches(')').count());
}

#[test]
fn hidden_files_are_denied_after_everything_that_is_allowed() {
    let (parameters, text) = generate(&["/a/secrets.toml", "/b/.env"]);
    assert_eq!(parameters, ["-DSCRATCH_0=/private/tmp/scratch", "-DHIDDEN_0=/a/secrets.toml", "-DHIDDEN_1=/b/.env"]);
    for name in ["HIDDEN_0", "HIDDEN_1"] {
        assert!(text.lines().any(|line| line.starts_with("(deny file-read-data") && line.contains(name)));
        assert!(text.find(name) > text.rfind("(allow"));
    }
}

#[test]
fn a_grant_opens_its_folder_and_its_ports_and_keeps_what_is_protected() {
    let layout = Layout { write: vec!["/no/p".into()], protected: vec!["/no/p/a/.git".into()], ..Layout::default() };
    let arguments = profile::contained_arguments(&layout, &[4321], &[]);
    let arguments: Vec<&str> = arguments.iter().map(|argument| argument.to_str().unwrap()).collect();
    let paths = ["-DWRITE_0=/no/p", "-DPROTECTED_0=/no/p/a/.git", "-DFIXED_0=/no/p/a", "-DFIXED_1=/no/p"];
    assert_eq!(arguments[..4], paths);
    let text = arguments[5];
    assert!(text.find("WRITE_0") < text.find(r#"(deny file-write* file-link (subpath (param "PROTECTED_0")))"#));
    let outbound: Vec<&str> = text.lines().filter(|line| line.contains("network-outbound")).collect();
    assert_eq!(outbound, [r#"(allow network-outbound (remote ip "localhost:4321"))"#]);
}

#[test]
fn a_file_name_cannot_change_the_profile() {
    assert_eq!(generate(&["/a\"))\n(allow default) ;"]).1, generate(&["/plain"]).1);
}

#[test]
fn a_hidden_path_is_followed_through_links_that_dangle() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    symlink("vault/../keys/new.toml", root.join("link")).unwrap();
    let confinement = ReadOnly { hidden: vec!["link".into()] };
    assert_eq!(confinement.real_paths(&root).unwrap(), [root.join("keys/new.toml")]);
}

#[cfg(target_os = "linux")]
#[test]
fn without_sandbox_exec_a_confined_command_does_not_start() {
    let (mut launch, scratch) = (crate::process::tests::bash("true"), super::super::scratch::Scratch::new().unwrap());
    let error = super::super::macos::read_only(&mut launch, &[], scratch).err().unwrap();
    assert!(error.to_string().starts_with("cannot run /usr/bin/sandbox-exec"), "{error}");
}
