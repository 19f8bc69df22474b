//! Providers, streaming and retry. Nothing here knows what a tool does.
//!
//! The loop gets a whole reply or an error, and whatever is in its history goes out in a form that the model takes.
//! A request goes from `retry` to `provider`, which has `body` write it, `transport` send it and `verdict` judge it.

mod anthropic;
mod arguments;
mod body;
mod catalogue;
mod chat;
mod effort;
mod endpoint;
mod facts;
mod failure;
mod gemini;
mod images;
mod incoming;
mod local;
mod names;
mod outage;
mod output_limit;
mod progress;
mod protocol;
mod provider;
mod resolved;
mod responses;
mod retry;
mod scripted;
mod sendable;
mod served;
#[cfg(test)]
mod tests;
mod think_tags;
mod throttle;
mod tool_schema;
mod transport;
mod verdict;
mod workaround;

pub use endpoint::RenewedKeys;
pub use names::{MakeModel, Models};
pub use resolved::ResolvedModel;
pub use scripted::ScriptedModel;
