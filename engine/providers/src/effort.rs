//! Turns the effort that the user asked for into the nearest that the model takes.

use rhagent_config::providers::{ModelFacts, Reasoning};

/// The usual levels from least to most, each with the budget of tokens that stands for it.
const LEVELS: [(&str, u64); 6] =
    [("minimal", 1024), ("low", 2048), ("medium", 8192), ("high", 16_384), ("xhigh", 24_576), ("max", 24_576)];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Effort<'a> {
    /// Left to the model.
    Unset,
    /// As little as it allows.
    Off,
    Level(&'a str),
    Budget(u64),
}

/// What nothing is known about, be it the model or the level, is passed on as it is.
pub fn fit<'a>(asked: Option<&'a str>, facts: &ModelFacts) -> Effort<'a> {
    let Some(asked) = asked.filter(|_| facts.reasoning != Some(Reasoning::No)) else { return Effort::Unset };
    let efforts = facts.efforts.as_deref().unwrap_or_default();
    let takes = |level: &str| efforts.is_empty() || efforts.iter().any(|it| it == level);
    let by_budget = facts.reasoning == Some(Reasoning::Budget);
    let rank = match asked.parse::<u64>() {
        Ok(budget) if by_budget || facts.reasoning.is_none() => return Effort::Budget(budget),
        Ok(budget) => LEVELS[..3].iter().position(|(_, tokens)| budget <= *tokens).unwrap_or(3),
        Err(_) if asked != "none" => match LEVELS.iter().position(|(level, _)| *level == asked) {
            Some(rank) => rank,
            None => return Effort::Level(asked),
        },
        Err(_) if takes("none") || facts.reasoning == Some(Reasoning::BetweenTools) => return Effort::Off,
        Err(_) => 0,
    };
    let mut upwards_then_down = LEVELS[rank..].iter().chain(LEVELS[..rank].iter().rev());
    match upwards_then_down.find(|(level, _)| takes(level)) {
        Some((_, budget)) if by_budget => Effort::Budget(*budget),
        Some((level, _)) => Effort::Level(level),
        None => Effort::Level(asked),
    }
}

impl Effort<'_> {
    /// The value for OpenAI's protocols, which have one field for every kind.
    pub fn word(self) -> Option<String> {
        match self {
            Self::Unset => None,
            Self::Off => Some("none".into()),
            Self::Level(level) => Some(level.into()),
            Self::Budget(budget) => Some(budget.to_string()),
        }
    }
}
