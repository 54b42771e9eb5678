//! Reads a file as text in such a way that it can be written back as it was.

use crate::dotenv;

const UTF_8_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    /// After this byte order mark, which may be empty.
    Utf8(&'static [u8]),
    /// Likewise. It stands for every encoding in which ASCII is itself.
    Latin1(&'static [u8]),
    Utf16(fn(u16) -> [u8; 2]),
}

impl Encoding {
    /// The text has no byte order mark. Only broken UTF-16 loses anything.
    pub(super) fn decode(bytes: &[u8]) -> (Self, String) {
        let utf_16 = |order| (Self::Utf16(order), dotenv::decode(bytes).into_owned());
        let (mark, body) = match (bytes, bytes.strip_prefix(UTF_8_MARK)) {
            ([0xFF, 0xFE, ..], _) => return utf_16(u16::to_le_bytes),
            ([0xFE, 0xFF, ..], _) => return utf_16(u16::to_be_bytes),
            (_, Some(body)) => (UTF_8_MARK, body),
            (_, None) => (&b""[..], bytes),
        };
        let characters = body.iter().copied().map(char::from);
        match str::from_utf8(body) {
            Ok(text) => (Self::Utf8(mark), text.into()),
            Err(_) => (Self::Latin1(mark), characters.collect()),
        }
    }

    /// `None` if it lacks one of the characters.
    pub(super) fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Utf8(mark) => Some([mark, text.as_bytes()].concat()),
            Self::Latin1(mark) => {
                let body = text.chars().map(|it| u8::try_from(it).ok());
                mark.iter().copied().map(Some).chain(body).collect()
            }
            Self::Utf16(order) => {
                let units = "\u{FEFF}".encode_utf16().chain(text.encode_utf16());
                Some(units.flat_map(order).collect())
            }
        }
    }
}
