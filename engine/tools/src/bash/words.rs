//! Removes the quoting from one shell word, as bash would.
//!
//! Nothing is expanded. A word is literal only if bash would pass exactly this text, as one argument.

use std::iter::Peekable;
use std::str::Chars;

/// A word without its quotes. Expansions stay as they were written.
pub(super) struct Word {
    pub text: String,
    pub literal: bool,
    /// Whether bash would see more or less than one word here. Known only up to the first expansion.
    pub broken: bool,
}

pub(super) fn unquote(source: &str) -> Word {
    let mut word = Word { text: String::new(), literal: true, broken: false };
    let mut rest = source.chars().peekable();
    let (mut quoted, mut expands) = (false, false);
    while let Some(character) = rest.next() {
        match character {
            '"' => quoted = !quoted,
            '\\' => match rest.next() {
                Some('\n') => {}
                Some(next) if !quoted || matches!(next, '$' | '`' | '"' | '\\') => word.text.push(next),
                next => word.text.extend(['\\'].into_iter().chain(next)),
            },
            '\'' if !quoted => {
                word.text.extend(std::iter::from_fn(|| rest.next_if(|next| *next != '\'')));
                word.broken |= rest.next().is_none() && !expands;
            }
            '$' if !quoted && rest.next_if_eq(&'\'').is_some() => {
                word.broken |= !unescape(&mut rest, &mut word) && !expands;
            }
            _ => {
                expands |= match character {
                    '$' => rest.peek().is_some_and(|next| !quoted || !matches!(next, '"' | ' ' | '|' | ')' | '/')),
                    '<' | '>' => !quoted && rest.peek() == Some(&'('),
                    _ => character == '`',
                };
                if !quoted {
                    word.broken |= !expands && " \t\n;&|<>()".contains(character);
                    word.literal &= match character {
                        '*' | '?' | '[' => false,
                        '{' => rest.peek() == Some(&'}'),
                        '~' => !(word.text.is_empty() || word.text.ends_with(['=', ':'])),
                        _ => true,
                    };
                }
                word.text.push(character);
            }
        }
    }
    word.broken |= quoted && !expands;
    word.literal &= !expands;
    word
}

/// Reads the rest of a `$'…'` string, and says whether it was closed.
fn unescape(rest: &mut Peekable<Chars>, word: &mut Word) -> bool {
    while let Some(character) = rest.next() {
        if character == '\'' {
            return true;
        }
        if character != '\\' {
            word.text.push(character);
            continue;
        }
        let decoded = if rest.peek().is_some_and(|next| next.is_digit(8)) {
            ascii_by_number(rest, 8, 3)
        } else {
            match rest.next() {
                Some('n') => Some('\n'),
                Some('t') => Some('\t'),
                Some('r') => Some('\r'),
                Some('e' | 'E') => Some('\x1b'),
                Some('x') => ascii_by_number(rest, 16, 2),
                Some('u') => ascii_by_number(rest, 16, 4),
                next => next.filter(|next| matches!(next, '\\' | '\'' | '"' | '?')),
            }
        };
        word.literal &= decoded.is_some();
        word.text.push(decoded.unwrap_or(char::REPLACEMENT_CHARACTER));
    }
    false
}

/// Other numbers depend on the locale, and NUL cuts the word short.
fn ascii_by_number(rest: &mut Peekable<Chars>, radix: u32, most_digits: usize) -> Option<char> {
    let digits = std::iter::from_fn(|| rest.next_if(|next| next.is_digit(radix))?.to_digit(radix));
    let number = digits.take(most_digits).fold(0, |number, digit| number * radix + digit);
    char::from_u32(number).filter(|character| character.is_ascii() && number != 0)
}

/// Whether text in which quotes mean nothing, such as a here-document, has an expansion that could run a command.
pub(super) fn could_run_a_command(text: &str) -> bool {
    let mut bytes = text.bytes().peekable();
    while let Some(byte) = bytes.next() {
        match (byte, bytes.peek()) {
            (b'`', _) | (b'$', Some(b'(' | b'[' | b'{')) => return true,
            (b'\\', _) => drop(bytes.next()),
            _ => {}
        }
    }
    false
}
