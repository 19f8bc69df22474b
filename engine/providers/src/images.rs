//! Brings an image within what every provider takes: PNG or JPEG, 2,000 pixels a side, and under 4 MB in Base64.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};
use parking_lot::Mutex;
use rhagent_core::Image;

/// Anthropic's limit for a request with many images. Models scale larger ones down themselves.
const LONGEST_SIDE: u32 = 2000;
/// Groq's limit is the lowest, at 4 MB.
const MAX_BASE64: usize = 3_800_000;
const MAX_REMEMBERED: usize = 16;

/// The images that were converted last, since a history is encoded anew whenever a hook changes it.
#[derive(Default)]
pub struct Images(Mutex<VecDeque<(u64, Option<Image>)>>);

impl Images {
    /// `image` as it can be sent, or `None` if it is too large and cannot be scaled.
    pub async fn fit(&self, image: Image) -> Option<Image> {
        let mut hasher = DefaultHasher::new();
        image.data.hash(&mut hasher);
        let key = hasher.finish();
        if let Some((_, known)) = self.0.lock().iter().find(|(seen, _)| *seen == key) {
            return known.clone();
        }
        let bytes = STANDARD.decode(&image.data).unwrap_or_default();
        let is_small = image.data.len() <= MAX_BASE64;
        match header(&bytes) {
            // The provider may know a format that we do not. If it refuses, it is asked again without.
            None => return is_small.then_some(image),
            Some((format @ (ImageFormat::Png | ImageFormat::Jpeg), side)) if is_small && side <= LONGEST_SIDE => {
                return Some(Image { media_type: format.to_mime_type().into(), ..image });
            }
            Some(_) => {}
        }
        let converted = tokio::task::spawn_blocking(move || convert(&bytes).ok()).await.ok().flatten();
        let mut remembered = self.0.lock();
        remembered.truncate(MAX_REMEMBERED - 1);
        remembered.push_front((key, converted.clone()));
        converted
    }
}

/// The real format, and the longer side.
fn header(bytes: &[u8]) -> Option<(ImageFormat, u32)> {
    let format = image::guess_format(bytes).ok()?;
    let (width, height) = ImageReader::with_format(Cursor::new(bytes), format).into_dimensions().ok()?;
    Some((format, width.max(height)))
}

fn convert(bytes: &[u8]) -> ImageResult<Image> {
    let format = image::guess_format(bytes)?;
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    // A small file can claim a size that would fill the memory.
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    if picture.width().max(picture.height()) > LONGEST_SIDE {
        picture = picture.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
    }
    picture.apply_orientation(orientation);
    let encoded = |format: ImageFormat, bytes: Vec<u8>| {
        let image = Image { media_type: format.to_mime_type().into(), data: STANDARD.encode(bytes) };
        (image.data.len() <= MAX_BASE64).then_some(image)
    };
    // PNG keeps a screenshot's text sharp.
    if format != ImageFormat::Jpeg {
        let mut png = Cursor::new(Vec::new());
        picture.write_to(&mut png, ImageFormat::Png)?;
        if let Some(image) = encoded(ImageFormat::Png, png.into_inner()) {
            return Ok(image);
        }
    }
    loop {
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, 80).encode_image(&picture.to_rgb8())?;
        if let Some(image) = encoded(ImageFormat::Jpeg, jpeg) {
            return Ok(image);
        }
        picture = picture.thumbnail(picture.width() * 3 / 4, picture.height() * 3 / 4);
    }
}
