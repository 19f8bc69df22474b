//! Writes the arguments that make macOS's `sandbox-exec` confine a command.
//!
//! Paths travel as parameters and never as profile text, so no file name can change a rule.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::layout::{GIT_DATA, Layout};

/// Of the rules that match an operation, the last one wins.
///
/// `(deny default)` does not cover `process-info*`. Apple's `git` is a stub that fails noisily without `xcrun_db`, and
/// finds that cache through `dirhelper`.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(deny process-info*)
(allow process-info* (target same-sandbox))
(allow file-read*)
(deny file-read-data (subpath "/dev"))
(allow file-read-data
  (literal "/dev") (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom")
  (literal "/dev/autofs_nowait") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))
(deny file-link)
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfilesperproc" "kern.maxproc" "kern.ngroups"
    "kern.secure_kernel" "kern.usrstack64" "kern.version" "sysctl.proc_translated" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
"#;

/// The extension is on the terminals that the command has made, so the user's stay closed.
const TERMINALS: &str = r#"(allow pseudo-tty)
(allow file-read-data file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read-data file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+"))
"#;

const HIDE: &str = "deny file-read-data file-clone process-exec";

/// What goes between `sandbox-exec` and the program. All paths are real paths, which is what the sandbox compares.
pub(crate) fn arguments(hidden: &[PathBuf], scratch: &Path) -> Vec<OsString> {
    let mut profile = Profile { text: BASE.into(), parameters: Vec::new() };
    profile.add("allow file-write*", "subpath", "SCRATCH", [scratch]);
    profile.add(HIDE, "subpath", "HIDDEN", hidden);
    profile.arguments()
}

/// The same for a command that may write, connect to `ports` on loopback, and listen on any but `reserved`.
pub(crate) fn contained_arguments(layout: &Layout, ports: &[u16], reserved: &[u16]) -> Vec<OsString> {
    let (layout, fixed) = layout.resolved();
    let mut profile = Profile { text: [BASE, TERMINALS].concat(), parameters: Vec::new() };
    profile.add("allow file-write* file-link", "subpath", "WRITE", &layout.write);
    let caseless =
        |c: char| if c.is_alphabetic() { format!("[{}{c}]", c.to_ascii_uppercase()) } else { format!("[{c}]") };
    for name in layout.rules.protected_names() {
        let name: String = name.chars().map(caseless).collect();
        let is_named = format!(
            r#"(regex #"/{name}(/|$)") (require-not (regex #"/{name}/worktrees/|/(node_modules|site-packages|target)/"))"#
        );
        profile.text += &format!("(deny file-write* file-link (require-all {is_named}))\n");
    }
    profile.add("deny file-write* file-link", "subpath", "PROTECTED", &layout.protected);
    let git_data = layout.git.iter().flat_map(|folder| GIT_DATA.map(|start| folder.join(start)));
    profile.add("allow file-write* file-link", "prefix", "GIT", git_data);
    profile.add("deny file-write-unlink file-write-create", "literal", "FIXED", fixed.iter().chain(&layout.write));
    profile.add("allow file-write* file-link", "subpath", "SCRATCH", &layout.scratch);
    profile.add(HIDE, "subpath", "HIDDEN", &layout.hidden);
    profile.add("allow file-read-data", "subpath", "VISIBLE", &layout.visible);
    profile.text += "(allow ipc-posix-sem)\n(allow network-bind network-inbound (local ip \"localhost:*\"))\n";
    profile.text += "(allow mach-lookup (global-name \"com.apple.trustd.agent\"))\n";
    for port in reserved {
        profile.text += &format!("(deny network-bind (local ip \"*:{port}\"))\n");
    }
    for port in ports {
        profile.text += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    profile.arguments()
}

struct Profile {
    text: String,
    parameters: Vec<OsString>,
}

impl Profile {
    fn add(&mut self, action: &str, filter: &str, name: &str, paths: impl IntoIterator<Item: AsRef<Path>>) {
        for (index, path) in paths.into_iter().enumerate() {
            self.text += &format!("({action} ({filter} (param \"{name}_{index}\")))\n");
            let mut parameter = OsString::from(format!("-D{name}_{index}="));
            parameter.push(path.as_ref());
            self.parameters.push(parameter);
        }
    }

    fn arguments(mut self) -> Vec<OsString> {
        self.parameters.extend(["-p".into(), self.text.into(), "--".into()]);
        self.parameters
    }
}
