//! The `rhagent` command.

fn main() -> std::process::ExitCode {
    rhagent_cli::main(std::env::args_os().collect()).into()
}
