//! Input where there is no line editor: from a pipe, or on a terminal that can do little.

use std::io::BufRead;

use super::state::Repl;
use super::text::Text;
use crate::console;

/// Reads a line with no editor. The prompt is shown only to a person.
pub fn read_plain(repl: &Repl, prompt: &Text) -> Option<String> {
    let _console = repl.console.lock();
    repl.screen.lock().rest();
    if repl.has_person {
        let write = if *console::STDOUT_IS_TERMINAL { console::write_out } else { console::write_err };
        write(&prompt.unstyled());
    }
    let (send, read) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let mut line = Vec::new();
        let length = std::io::stdin().lock().read_until(b'\n', &mut line);
        let _ = send.send(length.is_ok_and(|length| length > 0).then_some(line));
    });
    let line = futures::executor::block_on(repl.end.run_until_cancelled(read))?.ok()??;
    Some(rhagent_core::text::decode(&line).trim_end_matches(['\n', '\r']).into())
}
