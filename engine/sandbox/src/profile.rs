//! Writes the arguments that make macOS's `sandbox-exec` confine a command.
//!
//! Paths travel as parameters and never as profile text, so no file name can change a rule.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::layout::Layout;

/// Of the rules that match an operation, the last one wins.
///
/// `(deny default)` does not cover `process-info*`. Apple's `git` is a stub that fails noisily without `xcrun_db`.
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
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"#;

const HIDE: &str = "deny file-read-data file-clone process-exec";

/// What goes between `sandbox-exec` and the program. All paths are real paths, which is what the sandbox compares.
pub(crate) fn arguments(hidden: &[PathBuf], scratch: &Path) -> Vec<OsString> {
    let mut profile = Profile { text: BASE.into(), parameters: Vec::new() };
    profile.add("allow file-write*", "subpath", "SCRATCH", [scratch]);
    profile.add(HIDE, "subpath", "HIDDEN", hidden);
    profile.arguments()
}

/// The same for a command that may write, and connect to `ports` on loopback.
pub(crate) fn contained_arguments(layout: &Layout, ports: &[u16]) -> Vec<OsString> {
    let (layout, fixed) = layout.resolved();
    let mut profile = Profile { text: BASE.into(), parameters: Vec::new() };
    profile.add("allow file-write* file-link", "subpath", "WRITE", &layout.write);
    profile.add("deny file-write* file-link", "subpath", "PROTECTED", &layout.protected);
    profile.add("deny file-write-unlink file-write-create", "literal", "FIXED", fixed.iter().chain(&layout.write));
    profile.add("allow file-write* file-link", "subpath", "SCRATCH", &layout.scratch);
    profile.add(HIDE, "subpath", "HIDDEN", &layout.hidden);
    profile.text += "(allow ipc-posix-sem)\n(allow network-bind network-inbound (local ip \"localhost:*\"))\n";
    profile.text += "(allow mach-lookup (global-name \"com.apple.trustd.agent\"))\n";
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
