//! Reads the files that the user attaches to a message.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rhagent_config::{disk, expand_path};
use rhagent_core::script::Library;
use rhagent_core::{Error, Image, Result};
use rhagent_host::HostedLibrary;
use serde_json::{Value, json};

const LARGEST_IMAGE: u64 = 20 << 20;
const LARGEST_TEXT: usize = 5 << 20;

/// An image, a PDF, a text, or a folder's names. Files that hold keys are refused, as they are for the file tools.
pub fn read(library: &Library, shown: &str) -> Result<Value> {
    let path = expand_path(shown, &library.config.cwd);
    let root = &library.config.root;
    library.environment().check_readable(root, &path, shown)?;
    if path.is_dir() {
        let names = disk::entries(&path).into_iter().filter_map(|it| Some(it.file_name()?.display().to_string()));
        return Ok(json!({ "text": names.collect::<Vec<_>>().join("\n") }));
    }
    library.environment().open(root, &path, shown)?;
    let refuse = |why: &dyn std::fmt::Display| Error::failed(format!("cannot attach {shown}: {why}"));
    let bytes = disk::read_bytes(&path, LARGEST_IMAGE).map_err(|error| refuse(&error))?;
    if let Some(image) = as_image(&bytes) {
        return Ok(json!({ "image": image }));
    }
    if rhagent_tools::pdf::is_one(&bytes) {
        let (text, document) = rhagent_tools::pdf::read(&bytes).map_err(|error| refuse(&error))?;
        return Ok(json!({ "text": text, "image": document }));
    }
    match rhagent_core::text::decode(&bytes) {
        text if text.contains('\0') => Err(refuse(&"it is neither text nor an image")),
        text if text.len() > LARGEST_TEXT => Err(refuse(&"it is larger than the limit of 5 MB")),
        text => Ok(json!({ "text": text })),
    }
}

pub fn read_image(file: &Path) -> Result<Image> {
    let bytes =
        disk::read_bytes(file, LARGEST_IMAGE).map_err(|error| Error::config(format!("cannot attach it: {error}")));
    let image =
        bytes.and_then(|it| as_image(&it).ok_or_else(|| Error::config("this is not a PNG, JPEG, GIF or WebP image")));
    image.map_err(|error| error.in_file(file))
}

pub fn as_image(bytes: &[u8]) -> Option<Image> {
    let format = image::guess_format(bytes).ok().filter(image::ImageFormat::reading_enabled)?;
    Some(Image { media_type: format.to_mime_type().into(), data: BASE64_STANDARD.encode(bytes) })
}
