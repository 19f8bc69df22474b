//! A PDF, as its text and as a document for the models that take one.

use base64::prelude::{BASE64_STANDARD, Engine};
use rhagent_core::{Error, Image, Result};

/// A provider counts each page as an image too, and every later request carries it.
const MAX_PAGES_SENT: usize = 20;
const LARGEST_SENT: usize = 3 << 20;
const LARGEST_PAGE: usize = 20 << 20;

pub fn is_one(bytes: &[u8]) -> bool {
    bytes.starts_with(b"%PDF-")
}

/// The text of each page, and the document itself if it is small.
pub fn read(bytes: &[u8]) -> Result<(String, Option<Image>)> {
    let unreadable = |error| Error::failed(format!("this PDF cannot be read: {error}"));
    let document = lopdf::Document::load_mem(bytes).map_err(unreadable)?;
    if document.is_encrypted() {
        return Err(Error::failed("this PDF needs a password"));
    }
    let pages = document.get_pages();
    let page = |number: &u32| {
        let text = document.extract_text_with_limit(&[*number], LARGEST_PAGE).unwrap_or_default();
        let text = if text.trim().is_empty() { "[no text; it may be a scan]" } else { text.trim() };
        format!("[page {number} of {}]\n{text}\n", pages.len())
    };
    let is_small = pages.len() <= MAX_PAGES_SENT && bytes.len() <= LARGEST_SENT;
    let whole = is_small.then(|| Image { media_type: "application/pdf".into(), data: BASE64_STANDARD.encode(bytes) });
    Ok((pages.keys().map(page).collect(), whole))
}
