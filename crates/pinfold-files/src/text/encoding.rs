//! How a file's bytes are understood. Reading, searching and editing all decide here, so that a
//! model can edit exactly the text that it was shown.

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// How much of a file decides whether it is text, and how its lines end.
pub(crate) const HEAD: usize = 64 * 1024;

/// How much decides the encoding, from the first byte that is not ASCII.
pub(super) const SAMPLE: usize = 16 * 1024;

/// The letters before that byte help to tell languages apart.
pub(super) const LEAD: usize = 2;

/// What the head of a text file says.
#[derive(Clone, Copy)]
pub(super) struct Form {
    /// The encoding that a byte order mark names.
    pub(super) marked: Option<&'static Encoding>,
    pub(super) mark_len: usize,
    /// Lines end in CR alone, as on classic Mac OS.
    pub(super) cr_only: bool,
}

impl Form {
    /// `None` if the file is binary: its head holds a NUL character.
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        let mark = Encoding::for_bom(bytes);
        let (marked, mark_len) = (mark.map(|m| m.0), mark.map_or(0, |m| m.1));
        let head = &bytes[mark_len..bytes.len().min(HEAD)];
        let holds = |byte: u8| match marked.filter(|&encoding| encoding != UTF_8) {
            Some(encoding) => utf16_units(encoding, head).any(|unit| unit == u16::from(byte)),
            None => memchr::memchr(byte, head).is_some(),
        };
        (!holds(0)).then(|| Self {
            marked,
            mark_len,
            cr_only: !holds(b'\n') && holds(b'\r'),
        })
    }
}

/// Whether a whole file is text that needs no decoding.
pub(crate) fn is_plain_utf8(bytes: &[u8]) -> bool {
    Form::of(bytes).is_some_and(|form| form.marked.is_none() && !form.cr_only)
        && guess(bytes) == UTF_8
}

/// The encoding of bytes with no mark. UTF-8 wins unless it is more often broken than not.
pub(super) fn guess(bytes: &[u8]) -> &'static Encoding {
    if bytes.is_ascii() {
        return UTF_8;
    }
    let first = Encoding::ascii_valid_up_to(bytes);
    let sample = &bytes[first.saturating_sub(LEAD)..bytes.len().min(first + SAMPLE)];
    if Encoding::utf8_valid_up_to(sample) == sample.len() {
        return UTF_8;
    }
    let (mut whole, mut broken) = (0, 0);
    for chunk in sample.utf8_chunks() {
        whole += chunk.valid().bytes().filter(|&byte| byte >= 0xC0).count();
        broken += usize::from(!chunk.invalid().is_empty());
    }
    if whole >= broken {
        return UTF_8;
    }
    let mut detector = chardetng::EncodingDetector::new();
    detector.feed(sample, bytes.len() < first + SAMPLE);
    detector.guess(None, false)
}

/// Decodes `bytes`, and reports each piece with the number of bytes that it came from.
///
/// A piece is one character, or a run whose bytes are the same before and after. Bytes that mean
/// nothing become U+FFFD.
pub(super) fn pieces(encoding: &'static Encoding, bytes: &[u8], mut each: impl FnMut(&str, usize)) {
    const UNKNOWN: &str = "\u{FFFD}";
    let mut buffer = [0; 16];
    if encoding == UTF_8 {
        for chunk in bytes.utf8_chunks() {
            each(chunk.valid(), chunk.valid().len());
            if !chunk.invalid().is_empty() {
                each(UNKNOWN, chunk.invalid().len());
            }
        }
    } else if encoding == UTF_16LE || encoding == UTF_16BE {
        for decoded in char::decode_utf16(utf16_units(encoding, bytes)) {
            let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
            each(
                character.encode_utf8(&mut buffer),
                character.len_utf16() * 2,
            );
        }
        if bytes.len() % 2 == 1 {
            each(UNKNOWN, 1);
        }
    } else {
        let mut rest = bytes;
        while !rest.is_empty() {
            let (text, used) = match Encoding::ascii_valid_up_to(rest) {
                0 => legacy_character(encoding, rest, &mut buffer).unwrap_or((UNKNOWN, 1)),
                run => (str::from_utf8(&rest[..run]).unwrap_or_default(), run),
            };
            each(text, used);
            rest = &rest[used..];
        }
    }
}

/// The shortest start of `bytes` that decodes, and its length.
fn legacy_character<'b>(
    encoding: &'static Encoding,
    bytes: &[u8],
    buffer: &'b mut [u8],
) -> Option<(&'b str, usize)> {
    let (written, used) = (1..=bytes.len().min(4)).find_map(|used| {
        let mut decoder = encoding.new_decoder_without_bom_handling();
        let (result, _, written) =
            decoder.decode_to_utf8_without_replacement(&bytes[..used], buffer, true);
        (result == DecoderResult::InputEmpty).then_some((written, used))
    })?;
    Some((str::from_utf8(&buffer[..written]).ok()?, used))
}

/// Appends `text` in `encoding`, or returns the first character that it cannot hold.
pub(super) fn encode(
    encoding: &'static Encoding,
    text: &str,
    out: &mut Vec<u8>,
) -> Result<(), char> {
    if encoding == UTF_16LE {
        out.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    } else if encoding == UTF_16BE {
        out.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
    } else {
        let (bytes, ..) = encoding.encode(text);
        // The way back also catches near misses, such as Shift_JIS writing ¥ as a backslash.
        let (back, _) = encoding.decode_without_bom_handling(&bytes);
        if let Some((lost, _)) = text.chars().zip(back.chars()).find(|(a, b)| a != b) {
            return Err(lost);
        }
        out.extend_from_slice(&bytes);
    }
    Ok(())
}

fn utf16_units(encoding: &'static Encoding, bytes: &[u8]) -> impl Iterator<Item = u16> {
    let unit = if encoding == UTF_16LE {
        u16::from_le_bytes
    } else {
        u16::from_be_bytes
    };
    bytes.as_chunks().0.iter().copied().map(unit)
}
