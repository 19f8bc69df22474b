//! Reduces what was printed for a terminal to the plain text that stays on its screen.

use std::borrow::Cow;
use std::collections::VecDeque;

/// How far up the cursor can go.
const ROWS: usize = 200;

/// `text` without colours and other escape codes, and with only the last state of each line that was redrawn.
pub fn plain(text: &str) -> Cow<'_, str> {
    let draws = |text: &str| memchr::memchr3(0x1b, b'\r', 0x08, text.as_bytes()).is_some();
    if !draws(text) {
        return Cow::Borrowed(text);
    }
    let mut screen = Screen { rows: [String::new()].into(), ..Screen::default() };
    for (at, line) in text.split('\n').enumerate() {
        if at > 0 {
            screen.next_line();
        }
        if draws(line) {
            // Each line has a parser of its own, or a code that never ends would swallow all that follows.
            vte::Parser::new().advance(&mut screen, line.as_bytes());
        } else if !line.is_empty() {
            screen.writable_row().push_str(line);
        }
    }
    Cow::Owned(screen.scrolled + Vec::from(screen.rows).join("\n").as_str())
}

#[derive(Default)]
struct Screen {
    scrolled: String,
    rows: VecDeque<String>,
    row: usize,
    /// The cursor is at the left edge, so the next text takes the row's place.
    at_start: bool,
}

impl Screen {
    fn writable_row(&mut self) -> &mut String {
        let row = &mut self.rows[self.row];
        if std::mem::take(&mut self.at_start) {
            row.clear();
        }
        row
    }

    fn next_line(&mut self) {
        (self.row, self.at_start) = (self.row + 1, true);
        if self.row == self.rows.len() {
            self.rows.push_back(String::new());
        }
        if self.rows.len() > ROWS {
            self.scrolled.extend([self.rows.pop_front().unwrap_or_default().as_str(), "\n"]);
            self.row -= 1;
        }
    }
}

impl vte::Perform for Screen {
    fn print(&mut self, letter: char) {
        self.writable_row().push(letter);
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.at_start = true,
            0x08 if !self.at_start => drop(self.rows[self.row].pop()),
            b'\t' | 0 => self.print(byte.into()),
            _ => {}
        }
    }

    /// Clearing the whole screen erases nothing here: a watcher's earlier runs are still worth reading.
    fn csi_dispatch(&mut self, parameters: &vte::Params, _: &[u8], _: bool, action: char) {
        let number = usize::from(parameters.iter().flatten().next().copied().unwrap_or(0));
        match action {
            'A' | 'F' => (self.row, self.at_start) = (self.row.saturating_sub(number.max(1)), true),
            'B' | 'E' => (self.row, self.at_start) = ((self.row + number.max(1)).min(self.rows.len() - 1), true),
            'G' if number <= 1 => self.at_start = true,
            'D' if number >= self.rows[self.row].len() => self.at_start = true,
            'D' => (0..number.max(1)).for_each(|_| self.execute(0x08)),
            'C' | 'G' if !self.at_start => self.print(' '),
            'K' if number > 0 || self.at_start => self.rows[self.row].clear(),
            'J' if number == 0 => {
                self.rows.truncate(self.row + 1);
                self.writable_row();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_mix_of_codes_leaves_none_behind_and_keeps_the_last_line() {
        let pieces =
            ["é", "\n", "\r", "\x08", "\x1b", "[", "3", "A", "B", "D", "J", "K", "]", "P", "\x1b[9A", "\x1b[J"];
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let noise: String = (0..random.usize(..60)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text = "\n".repeat(random.usize(190..210)) + noise.as_str() + "\nend";
            let shown = plain(&text);
            assert!(!shown.contains(['\x1b', '\r', '\x08']) && shown.lines().any(|it| it == "end"), "seed {seed}");
        }
    }
}
