//! Puts a call's streamed arguments together. Most servers send each piece once, and some send all so far each time.

use rhagent_core::Arguments;
use rhagent_core::text::plain;
use serde_json::Value;

use crate::incoming::append;

const JOINED: &str = "joined pieces";
const LATEST: &str = "latest snapshot";

/// Adds a piece to a call's fields. It is read in both ways, since only the end shows which was meant.
pub fn add_arguments(call: &mut Arguments, piece: &Value) {
    let piece = plain(piece);
    if piece.is_empty() {
        return;
    }
    if call.get(LATEST).and_then(Value::as_str).is_some_and(|so_far| grows(so_far, &piece)) {
        call.shift_remove(LATEST);
    }
    let piece = Value::from(piece);
    [JOINED, LATEST].iter().for_each(|key| append(call, key, &piece));
}

/// The arguments, if any were streamed. A snapshot serves only where the pieces together are no JSON.
pub fn streamed_arguments(call: &Value) -> Option<String> {
    let (joined, latest) = (call[JOINED].as_str()?, call[LATEST].as_str()?);
    Some(if joined != latest && !is_object(joined) && is_object(latest) { latest } else { joined }.into())
}

/// Whether the pieces so far are whole, and `piece` is neither those again nor, if they `may_grow`, more of them.
pub fn is_of_another_call(call: &Arguments, piece: &str, may_grow: bool) -> bool {
    let so_far = call.get(LATEST).and_then(Value::as_str).unwrap_or_default();
    is_object(so_far) && so_far != piece && !(may_grow && grows(so_far, piece))
}

pub fn is_object(text: &str) -> bool {
    rhagent_core::json::parse::<Arguments>(text).is_ok()
}

/// Whether `new` begins with all of `old`, but for spaces and for what closed it.
fn grows(old: &str, new: &str) -> bool {
    let mut new = new.chars().filter(|c| !c.is_whitespace());
    let open = old.trim_end_matches(['"', '}', ']', ' ', '\n']);
    open.chars().filter(|c| !c.is_whitespace()).all(|c| new.next() == Some(c))
}
