//! Keeps known keys out of what is stored. Each is replaced by a mark, and put back for as long as it is known.

use rhagent_core::Secrets;
use rhagent_core::text::sha256;

/// It is `None` if there is no key in them.
pub(crate) fn hide(keys: &Secrets, bytes: &[u8]) -> Option<Vec<u8>> {
    keys.is_in(bytes)
        .then(|| keys.all().iter().fold(bytes.into(), |bytes: Vec<u8>, key| replace(&bytes, key, &mark(key))))
}

/// It is `None` if there is no mark in them.
pub(crate) fn reveal(keys: &Secrets, bytes: &[u8]) -> Option<Vec<u8>> {
    memchr::memmem::find(bytes, " hidden]".as_bytes())?;
    Some(keys.all().iter().fold(bytes.into(), |bytes: Vec<u8>, key| replace(&bytes, &mark(key), key)))
}

fn mark(key: &str) -> String {
    format!("[key {:.6} hidden]", sha256(key))
}

fn replace(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let (mut replaced, mut from) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(bytes, old) {
        replaced.extend([&bytes[from..at], new.as_bytes()].concat());
        from = at + old.len();
    }
    [&replaced, &bytes[from..]].concat()
}
