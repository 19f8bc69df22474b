//! Starts the command that the arguments name, and sees it to its end.

use std::ffi::OsString;
use std::time::Duration;

use clap::CommandFactory;
use rhagent_core::text::decode;
use rhagent_core::{Error, ErrorKind, Result};
use rhagent_sandbox::process;

use super::args::{self, Cli, Command};
use super::{Exit, Session, acp, batch, extension, import, login, mcp, packages, repl, run, script, tools, trust};
use crate::console;

/// How long work may take to wind up once it has been told to stop.
const GRACE: Duration = Duration::from_secs(3);

/// Runs the command with these arguments, the program's name first, and gives its exit code.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let mut cli = match args::parse(arguments) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    if let Some(Command::Acp(acp::Args { login: Some(provider), .. })) = &cli.command {
        cli.command = Some(Command::Login(login::Args { provider: provider.clone(), ..Default::default() }));
    }
    // The browser that a login starts must outlive it.
    let owns_descendants = !matches!(cli.command, Some(Command::Mcp(mcp::Command::Login(_)) | Command::Login(_)));
    if owns_descendants {
        process::adopt_orphans();
    }
    // One thread answers soonest. Only work that runs many agents at once gains from more.
    let mut runtime = match cli.command {
        Some(Command::Acp(_) | Command::Batch(_) | Command::Script(_) | Command::Rhai(_)) => {
            process::raise_open_file_limit();
            tokio::runtime::Builder::new_multi_thread()
        }
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let exit = runtime.enable_all().thread_stack_size(8 << 20).max_blocking_threads(32).build().map(|runtime| {
        let exit = runtime.block_on(supervise(cli));
        runtime.shutdown_background();
        exit
    });
    if owns_descendants {
        process::end_descendants();
    }
    exit.unwrap_or_else(|error| report(&error.into())).0
}

async fn supervise(cli: Cli) -> Exit {
    let session = Session::new(cli.shared.clone(), Cli::command);
    let winds_up_itself = matches!(
        cli.command,
        None | Some(Command::Run(_) | Command::Acp(_) | Command::Batch(_) | Command::Script(_) | Command::Rhai(_))
    );
    let grace_period_over = async {
        if winds_up_itself {
            session.abort.cancelled().await;
            tokio::time::sleep(GRACE).await;
        } else {
            session.interrupt.cancelled().await;
        }
    };
    let ended = tokio::select! {
        ended = dispatch(cli, &session) => ended,
        () = grace_period_over => Err(Error::interrupted()),
    };
    let exit = ended.unwrap_or_else(|error| report(&error));
    // A terminal that has gone cannot be written to, and that is no fault of its own.
    session.close().await.filter(|_| exit != Exit::HUNG_UP).unwrap_or(exit)
}

async fn dispatch(cli: Cli, session: &Session) -> Result<Exit> {
    // Once caught, this signal no longer kills: a write past the limit on file size fails as on a full disk.
    let _too_large = tokio::signal::unix::signal(libc::SIGXFSZ.into())?;
    crate::diagnostics::start()?;
    let is_headless = session.flags.json || cli.run.flags.schema.is_some() || cli.run.print;
    if cli.command.is_none() && (cli.run.interactive || (cli.run.prompt.is_empty() && !is_headless)) {
        session.watch_endings()?;
        return repl::run(cli.run, session).await;
    }
    // These start no child, and Ctrl-C should end their prompts in the ordinary way.
    if !matches!(cli.command, Some(Command::Login(_) | Command::Trust(_) | Command::Import(_))) {
        session.watch_signals()?;
    }
    match cli.command {
        None => run::run(cli.run, session).await,
        Some(Command::Run(args)) => run::run(args, session).await,
        Some(Command::Acp(args)) => acp::run(args, session).await,
        Some(Command::Batch(args)) => batch::run(args, session).await,
        Some(Command::Script(command)) => script::run(command, session).await,
        Some(Command::Rhai(call)) => script::run_subcommand(call, session).await,
        Some(Command::Mcp(command)) => mcp::run(command, session).await,
        Some(Command::Extension(command)) => extension::run(command, session).await,
        Some(Command::Python { args }) => packages::python(&args, session),
        Some(Command::Tools(command)) => tools::run(command, session).await,

        Some(Command::Import(args)) => import::run(&args, session).await,
        Some(Command::Trust(args)) => trust::run(&args, session),
        Some(Command::Login(args)) => login::run(&args, session).await,

        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut args::whole(&[]).0, &cli.program, &mut script);
            console::write_out(&decode(&script));
            Ok(Exit::OK)
        }
    }
}

fn report(error: &Error) -> Exit {
    if error.kind() != ErrorKind::Interrupted {
        console::note(format_args!("error: {error}"));
    }
    error.into()
}
