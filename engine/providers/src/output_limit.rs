//! The limit on output that a request is sent with, and which limit a cut reply ran into.

use rhagent_core::Usage;

/// The least output that is asked for, however full the window looks.
const LEAST_OUTPUT: u64 = 4096;

#[derive(Clone, Copy)]
pub enum OutputLimit {
    None,
    Configured(u64),
    OfTheModel(u64),
    /// What the window has left, since some providers refuse a request that could pass it.
    OfTheWindow(u64),
}

/// The limits that a request ran under.
pub struct Room {
    window: u64,
    /// The limit on output that was sent, unless it was only what the window had left.
    output: Option<u64>,
}

impl OutputLimit {
    /// The model's own limit, or less if that would not fit beside `input` tokens.
    pub fn within(most: u64, window: u64, input: u64) -> Self {
        let left = window.saturating_sub(input).max(LEAST_OUTPUT);
        if left < most { Self::OfTheWindow(left) } else { Self::OfTheModel(most) }
    }

    pub fn tokens(self) -> Option<u64> {
        match self {
            Self::None => None,
            Self::Configured(most) | Self::OfTheModel(most) | Self::OfTheWindow(most) => Some(most),
        }
    }

    /// The user did not ask for it, so it may be left out.
    pub fn is_our_choice(self) -> bool {
        matches!(self, Self::OfTheModel(_) | Self::OfTheWindow(_))
    }

    /// `input` is the provider's own count.
    pub fn room(self, window: u64, input: u64) -> Room {
        match self {
            Self::OfTheWindow(left) => Room { window: window.min(input + left), output: None },
            _ => Room { window, output: self.tokens() },
        }
    }
}

impl Room {
    /// Whether a reply was cut for want of room that a summary would make.
    pub fn was_filled(&self, usage: Usage) -> bool {
        let total = usage.total();
        let reached_its_limit = self.output.is_some_and(|most| usage.output_tokens >= most);
        // A server's window may be smaller than we think. It is then most often a power of two.
        let is_at_some_window = total >= 2048 && (0..=2).any(|slack| (total + slack).is_power_of_two());
        let is_at_ours = total >= self.window - self.window / 50;
        usage.input_tokens > usage.output_tokens && !reached_its_limit && (is_at_ours || is_at_some_window)
    }
}
