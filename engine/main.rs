//! The `rhagent` command.

fn main() -> std::process::ExitCode {
    rhagent::cli::main(std::env::args_os().collect()).into()
}
