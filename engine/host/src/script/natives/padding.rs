//! Rhai's `pad` and `blob`, with a limit. One call of its own could take all memory, and nothing can interrupt a call.

use rhai::{Array, Blob, Dynamic, ImmutableString, NativeCallContext};

use rhagent_core::script::{Fallible, Registrar};

const MAX_BYTES: usize = 1 << 28;
const MAX_ITEMS: usize = 1 << 24;

pub fn register(add: &mut Registrar) {
    add.changing("pad", |context: NativeCallContext, text: &mut ImmutableString, length: i64, filler: char| {
        pad_text(&context, text, length, &filler.to_string())
    });
    add.changing("pad", |context: NativeCallContext, text: &mut ImmutableString, length: i64, filler: &str| {
        pad_text(&context, text, length, filler)
    });
    add.changing("pad", |context: NativeCallContext, items: &mut Array, length: i64, item: Dynamic| {
        let length = within(length, context.engine().max_array_size(), MAX_ITEMS)?;
        // Each copy of an array or a map takes its own room.
        if !item.is_string() && length.saturating_mul(item.to_string().len()) > MAX_BYTES {
            return Err(TOO_LARGE.into());
        }
        items.resize(length.max(items.len()), item);
        Ok(())
    });
    let pad_bytes = |context: &NativeCallContext, bytes: &mut Blob, length: i64, value: i64| -> Fallible<()> {
        bytes.resize(within(length, context.engine().max_array_size(), MAX_BYTES)?.max(bytes.len()), value as u8);
        Ok(())
    };
    add.changing("pad", move |context: NativeCallContext, bytes: &mut Blob, length: i64, value: i64| {
        pad_bytes(&context, bytes, length, value)
    });
    let blob = move |context: NativeCallContext, length: i64, value: i64| {
        let mut bytes = Blob::new();
        pad_bytes(&context, &mut bytes, length, value).map(|()| bytes)
    };
    add.function("blob", blob);
    add.function("blob", move |context: NativeCallContext, length: i64| blob(context, length, 0));
}

const TOO_LARGE: &str = "that would be too large";

/// `own` is the script's own limit, or 0.
fn within(length: i64, own: usize, most: usize) -> Fallible<usize> {
    let length = usize::try_from(length).unwrap_or(0);
    if length > if own == 0 { most } else { own } { Err(TOO_LARGE.into()) } else { Ok(length) }
}

fn pad_text(context: &NativeCallContext, text: &mut ImmutableString, length: i64, filler: &str) -> Fallible<()> {
    let missing = within(length, context.engine().max_string_size(), MAX_BYTES)?.saturating_sub(text.chars().count());
    let (whole, rest) = (missing.checked_div(filler.chars().count()), missing.checked_rem(filler.chars().count()));
    let text = text.make_mut();
    text.push_str(&filler.repeat(whole.unwrap_or(0)));
    text.extend(filler.chars().take(rest.unwrap_or(0)));
    Ok(())
}
