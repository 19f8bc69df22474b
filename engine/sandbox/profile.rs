//! Writes the arguments that make macOS's `sandbox-exec` confine a command.
//!
//! Paths travel as parameters and never as profile text, so no file name can change a rule.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Of the rules that match an operation, the last one wins.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow file-read*)
(deny file-read-data (subpath "/dev"))
(allow file-read-data
  (literal "/dev") (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom")
  (literal "/dev/autofs_nowait") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow file-write* (subpath (param "SCRATCH")))
(deny file-link)
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfilesperproc" "kern.maxproc" "kern.ngroups"
    "kern.secure_kernel" "kern.usrstack64" "kern.version" "sysctl.proc_translated" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"#;

/// What goes between `sandbox-exec` and the program. All paths are real paths, which is what the sandbox compares.
pub(super) fn arguments(hidden: &[PathBuf], scratch: &Path) -> Vec<OsString> {
    let mut profile = String::from(BASE);
    let mut arguments = vec![parameter("SCRATCH", scratch)];
    for (index, path) in hidden.iter().enumerate() {
        let name = format!("HIDDEN_{index}");
        profile += &format!("(deny file-read-data file-clone process-exec (subpath (param \"{name}\")))\n");
        arguments.push(parameter(&name, path));
    }
    arguments.extend(["-p".into(), profile.into(), "--".into()]);
    arguments
}

fn parameter(name: &str, path: &Path) -> OsString {
    let mut argument = OsString::from(format!("-D{name}="));
    argument.push(path);
    argument
}
