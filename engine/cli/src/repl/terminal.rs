//! The terminal's modes, size and frames. Whatever is switched on here is switched off on every way out.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use parking_lot::Mutex;

use crate::console::write_raw;
use crate::view::screen::Screen;

pub const FRAME: Duration = Duration::from_millis(16);

/// Whether the REPL has the terminal. Once it has let go, a thread that is late cannot take it again.
static IS_HELD: AtomicBool = AtomicBool::new(false);

/// Restores the terminal when dropped, and before a panic's message.
pub struct RawMode(());

impl RawMode {
    pub fn take() -> Self {
        IS_HELD.store(true, SeqCst);
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
        Self(())
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        restore();
        IS_HELD.store(false, SeqCst);
    }
}

/// Keys come one by one and unechoed, a paste comes whole, and the cursor is hidden.
pub fn listen() {
    if IS_HELD.load(SeqCst) && enable_raw_mode().is_ok() {
        write_raw("\x1b[?2004h\x1b[?25l");
    }
}

/// Leaves the terminal as a shell expects it.
pub fn restore() {
    if IS_HELD.load(SeqCst) {
        // A terminal that has hung up cannot be written to, and that is no fault to report.
        let mut stdout = std::io::stdout();
        let _ = std::io::Write::write_all(&mut stdout, b"\x1b[0m\x1b[?2004l\x1b[?25h");
        let _ = std::io::Write::flush(&mut stdout);
        let _ = disable_raw_mode();
    }
}

/// Whether the terminal is known to tell Shift+Enter from Enter when asked. Asking one that cannot may stall.
pub fn has_kitty_keys() -> bool {
    let names = ["TERM", "TERM_PROGRAM"].map(|name| std::env::var(name).unwrap_or_default().to_lowercase()).join(" ");
    ["kitty", "ghostty", "foot", "alacritty", "wezterm", "iterm"].iter().any(|known| names.contains(known))
}

/// Stops this process as Ctrl-Z would, until the shell brings it back.
pub fn suspend() {
    restore();
    let _ = signal_hook::low_level::raise(signal_hook::consts::SIGTSTP);
    listen();
}

/// Tells the screen the terminal's size.
pub fn measure(screen: &Mutex<Screen>) {
    if let Some(size) = crossterm::terminal::window_size().ok().filter(|it| it.columns > 0 && it.rows > 0) {
        screen.lock().resize(size.columns.into(), size.rows.into());
    }
}

/// Writes what has changed. The screen stays locked meanwhile, so that frames keep their order.
pub fn draw(screen: &Mutex<Screen>) {
    write_raw(&screen.lock().frame());
}

/// Writes everything out and removes the live area, so that something else may use the terminal.
pub fn rest(screen: &Mutex<Screen>) {
    write_raw(&screen.lock().last_frame());
}
