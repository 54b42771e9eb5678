//! Makes an image fit for every provider, before it joins a conversation.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits};
use pinfold_model::Part;

/// Anthropic's limit once a request has more than twenty images. Models see no more than this.
const LONGEST_SIDE: u32 = 2000;
/// Five MiB once it is in base64.
const MOST_BYTES: usize = (5 << 20) / 4 * 3;
/// A small file can claim any size.
const MOST_DECODED_BYTES: u64 = 256 << 20;

/// Of a file that is read to be attached.
pub(crate) const LARGEST_FILE: usize = 32 << 20;

/// The image under its true type, scaled down with a note if need be, or a note in its place.
/// It blocks.
pub(crate) fn image_parts(claimed_type: &str, bytes: &[u8]) -> Vec<Part> {
    fit(bytes).unwrap_or_else(|cause| {
        let (size, cause) = (bytes.len(), cause.to_string());
        vec![Part::text(format!(
            "[An image ({claimed_type}, {size} bytes) was left out: {}. Models take PNG, JPEG, \
             GIF and WebP.]",
            cause.trim_end_matches('.')
        ))]
    })
}

/// As [`image_parts`], with an error in place of the note.
pub(crate) fn fit(bytes: &[u8]) -> ImageResult<Vec<Part>> {
    if bytes.len() > LARGEST_FILE {
        return Err(std::io::Error::other("it is larger than 32 MiB").into());
    }
    let format = image::guess_format(bytes)?;
    let image = decode(bytes, format)?;
    let (width, height) = (image.width(), image.height());
    if width.max(height) <= LONGEST_SIDE && bytes.len() <= MOST_BYTES {
        return Ok(vec![part(format, bytes)]);
    }
    let small = image.thumbnail(width.min(LONGEST_SIDE), height.min(LONGEST_SIDE));
    let note = Part::text(format!(
        "[This image of {width}x{height} pixels is shown at {}x{}.]",
        small.width(),
        small.height()
    ));
    // PNG keeps a screenshot's text sharp. A photograph in it is too large.
    if format != ImageFormat::Jpeg {
        let png = encode(&small, ImageFormat::Png)?;
        if png.len() <= MOST_BYTES {
            return Ok(vec![part(ImageFormat::Png, &png), note]);
        }
    }
    let jpeg = encode(&small.into_rgb8().into(), ImageFormat::Jpeg)?;
    Ok(vec![part(ImageFormat::Jpeg, &jpeg), note])
}

fn decode(bytes: &[u8], format: ImageFormat) -> ImageResult<DynamicImage> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MOST_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

fn encode(image: &DynamicImage, format: ImageFormat) -> ImageResult<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    image.write_to(&mut file, format)?;
    Ok(file.into_inner())
}

fn part(format: ImageFormat, bytes: &[u8]) -> Part {
    Part::Image {
        media_type: format.to_mime_type().to_owned(),
        data: BASE64_STANDARD.encode(bytes),
    }
}
