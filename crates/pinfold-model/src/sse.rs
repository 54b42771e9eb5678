//! Splits a byte stream into server-sent events.

/// Collects each event's data. Event names are not needed: all three APIs repeat them inside.
#[derive(Default)]
pub(crate) struct Splitter {
    line: Vec<u8>,
    data: Vec<u8>,
    after_cr: bool,
}

impl Splitter {
    /// Takes the next bytes, cut anywhere, and returns the events that they complete.
    pub(crate) fn feed(&mut self, mut bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut events = Vec::new();
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\r', b'\n', bytes) else {
                self.line.extend_from_slice(bytes);
                break;
            };
            self.line.extend_from_slice(&bytes[..end]);
            self.after_cr = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
            events.extend(self.end_line());
        }
        events
    }

    /// The last event, from a server that left out the blank line after it.
    pub(crate) fn finish(&mut self) -> Option<Vec<u8>> {
        self.end_line().or_else(|| self.end_line())
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        if self.line.is_empty() {
            return Some(std::mem::take(&mut self.data)).filter(|data| !data.is_empty());
        }
        let line = self.line.strip_prefix("\u{feff}".as_bytes());
        if let Some(data) = line.unwrap_or(&self.line).strip_prefix(b"data:") {
            if !self.data.is_empty() {
                self.data.push(b'\n');
            }
            self.data.extend_from_slice(data.trim_ascii());
        }
        self.line.clear();
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_wherever_the_bytes_are_cut() {
        let stream = "\u{feff}data: é\r\n\r\n: ping\n\nevent: x\ndata:a\r\ndata: b\r\rdata: end";
        for size in 1..=stream.len() {
            let mut splitter = Splitter::default();
            let chunks = stream.as_bytes().chunks(size);
            let mut events: Vec<_> = chunks.flat_map(|chunk| splitter.feed(chunk)).collect();
            events.extend(splitter.finish());
            assert_eq!(
                events,
                ["é", "a\nb", "end"].map(str::as_bytes),
                "cut every {size}"
            );
        }
    }
}
