//! Asks the terminal whether its background is light or dark.
//!
//! A cursor query follows the question. Every terminal answers that one, so one that ignores the first costs no wait.

use std::io::Read;
use std::os::fd::AsFd;
use std::time::Duration;

use super::state::Repl;
use crate::console::write_raw;

const TIMEOUT: Duration = Duration::from_secs(1);

/// `light` or `dark`, if the terminal says.
pub fn shade(repl: &Repl) -> Option<&'static str> {
    let _console = repl.console.lock();
    // The Linux console would print the question, and reading the answer would swallow keys that are waiting.
    let is_console = std::env::var("TERM").is_ok_and(|it| it == "linux");
    if is_console || crossterm::event::poll(Duration::ZERO).ok()? {
        return None;
    }
    let mut stdin = std::fs::File::from(std::io::stdin().as_fd().try_clone_to_owned().ok()?);
    write_raw("\x1b]11;?\x1b\\\x1b[6n");
    let (send, answer) = std::sync::mpsc::channel();
    // It reads on past the timeout, so that a late answer is not taken for typing.
    std::thread::spawn(move || {
        let (mut heard, mut chunk) = (String::new(), [0; 4096]);
        while !heard.split("\x1b[").skip(1).any(|position| position.contains('R')) {
            let Ok(length @ 1..) = stdin.read(&mut chunk) else { break };
            heard += &rhagent_core::text::decode_piece(&chunk[..length]);
        }
        let _ = send.send(heard);
    });
    let heard = answer.recv_timeout(TIMEOUT).ok()?;
    let typed_meanwhile = heard.chars().take_while(|c| !c.is_control());
    repl.type_ahead.lock().draft.extend(typed_meanwhile);
    let parts = heard.split_once("]11;rgb:")?.1.split('/');
    let levels =
        parts.zip([299, 587, 114]).map(|(hex, weight)| Some(u32::from_str_radix(hex.get(..2)?, 16).ok()? * weight));
    Some(if levels.sum::<Option<u32>>()? > 128_000 { "light" } else { "dark" })
}
