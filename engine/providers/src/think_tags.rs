//! Parts reasoning from the answer, for servers that leave it in the text as `<think>…</think>`.
//!
//! Only a tag that opens the reply counts, so an answer may still speak of these tags.

use rhagent_core::Delta;

const TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("[THINK]", "[/THINK]")];

#[derive(Default)]
pub struct ThinkTags {
    place: Place,
    /// Text that may yet turn out to be a tag.
    held: String,
}

#[derive(Default, Clone, Copy)]
enum Place {
    #[default]
    Start,
    /// Before this closing tag.
    Thinking(&'static str),
    /// In the blank space after it.
    Gap,
    Answer,
}

impl ThinkTags {
    /// Takes the next piece of text, and gives out what is now certain.
    pub fn push(&mut self, piece: &str, out: &mut impl FnMut(Delta)) {
        self.held += piece;
        loop {
            let words = self.held.trim_start();
            match self.place {
                Place::Start if TAGS.iter().any(|(open, _)| open.len() > words.len() && open.starts_with(words)) => {
                    return;
                }
                Place::Start => match TAGS.iter().find_map(|(open, close)| Some((words.strip_prefix(open)?, close))) {
                    Some((rest, close)) => (self.held, self.place) = (rest.to_owned(), Place::Thinking(close)),
                    None => self.place = Place::Answer,
                },
                Place::Thinking(close) => {
                    let Some(end) = self.held.find(close) else {
                        let begun = (1..close.len()).rfind(|length| self.held.ends_with(&close[..*length]));
                        return self.release(self.held.len() - begun.unwrap_or(0), out);
                    };
                    self.release(end, out);
                    self.held.drain(..close.len());
                    self.place = Place::Gap;
                }
                Place::Gap if words.is_empty() => return self.held.clear(),
                Place::Gap => (self.held, self.place) = (words.to_owned(), Place::Answer),
                Place::Answer => return self.flush(out),
            }
        }
    }

    /// Gives out whatever is held, as at the end of the reply.
    pub fn flush(&mut self, out: &mut impl FnMut(Delta)) {
        self.release(self.held.len(), out);
    }

    fn release(&mut self, length: usize, out: &mut impl FnMut(Delta)) {
        if length > 0 {
            let text = self.held.drain(..length).collect();
            out(if matches!(self.place, Place::Thinking(_)) { Delta::Reasoning(text) } else { Delta::Text(text) });
        }
    }
}

/// The answer after a lone `</think>` line, which is what comes when a server's template has opened the tag itself.
pub fn after_unopened_tag(text: &str) -> Option<&str> {
    let (before, after) = text.split_once("\n</think>\n")?;
    (!before.contains("<think>") && before.matches("```").count().is_multiple_of(2)).then(|| after.trim_start())
}
