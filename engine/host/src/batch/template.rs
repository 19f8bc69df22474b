//! A prompt with `$field` placeholders. Values are put in once, and never looked at again.

use rhagent_core::text::plain;
use rhagent_core::{Arguments, Error, Result};
use serde_json::Value;

enum Piece {
    Text(String),
    Field(String),
}

pub struct Template(Vec<Piece>);

/// A row's field. Failing an exact match, case and separators do not matter: `$due_date` finds `Due Date`.
pub fn field<'a>(row: &'a Arguments, name: &str) -> Option<&'a Value> {
    let letters =
        |text: &str| text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect::<String>();
    row.get(name).or_else(|| row.iter().find(|(key, _)| letters(key) == letters(name)).map(|(_, value)| value))
}

impl Template {
    /// `${any name}` is a placeholder too, `$$` is a dollar sign, and so is `$` before anything but a letter.
    pub fn parse(mut text: &str) -> Self {
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once('$') {
            pieces.push(Piece::Text(before.into()));
            let (piece, after) =
                if let Some((name, after)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
                    (Piece::Field(name.into()), after)
                } else if rest.starts_with(|c: char| c.is_alphabetic() || c == '_') {
                    let (name, after) =
                        rest.split_at(rest.find(|c: char| !(c.is_alphanumeric() || c == '_')).unwrap_or(rest.len()));
                    (Piece::Field(name.into()), after)
                } else {
                    (Piece::Text("$".into()), rest.strip_prefix('$').unwrap_or(rest))
                };
            pieces.push(piece);
            text = after;
        }
        pieces.push(Piece::Text(text.into()));
        Self(pieces)
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| if let Piece::Field(name) = piece { Some(name.as_str()) } else { None })
    }

    pub fn fill(&self, row: &Arguments) -> Result<String> {
        let fill = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Field(name) => {
                field(row, name).map(plain).ok_or_else(|| Error::config(format!("this row has no field `{name}`")))
            }
        };
        self.0.iter().map(fill).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rhagent_core::text::substitute;

    #[test]
    fn a_value_is_put_in_as_it_is_whatever_it_holds() {
        let pieces = ["$a", "${a}", "$$", "$", "a", " ", "語", "{", "}"];
        for seed in 0..1000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let value: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let row: Arguments = [("a".into(), value.as_str().into())].into_iter().collect();
            assert_eq!(Template::parse("$5 $$a <$a|${a}>").fill(&row).unwrap(), format!("$5 $a <{value}|{value}>"));
            let filled = substitute("$5 $ab ${a} <$a-$a>", |name| (name == "a").then(|| value.clone()));
            assert_eq!(filled, format!("$5 $ab ${{a}} <{value}-{value}>"));
            assert_eq!(substitute(&value, |_| None), value);
        }
    }
}
