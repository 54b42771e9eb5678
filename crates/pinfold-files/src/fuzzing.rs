//! What must hold for any input to this crate's parsers. `fuzz/README.md` has the conventions.

use std::io::{Read, Write};
use std::sync::atomic::AtomicBool;

pub use crate::edit::fuzzing::edit;
pub use crate::patch::fuzzing::{diff, patch};
use crate::text::{Decoded, Document, Rewrite, Source};

/// A file. Its lines add up to its text, keeping them keeps every byte, and the tools that read it
/// as a stream see the text that an edit would.
pub fn text(input: &[u8]) -> Option<()> {
    let document = Document::new(input.to_vec())?;
    let lines = (0..document.line_count()).map(|at| document.line(at));
    let joined = String::from_iter(lines.flat_map(<[&str; 2]>::from));
    assert_eq!(joined, document.text());

    let mut rewrite = Rewrite::default();
    rewrite.keep(0..joined.len());
    let copy = document.rewritten(&rewrite).ok().expect("nothing is new");
    assert_eq!(copy.into_bytes(), input);

    let mut file = tempfile::tempfile().expect("a temporary file");
    file.write_all(input).expect("room for it");
    let (cancel, mut streamed) = (AtomicBool::new(false), Vec::new());
    let decoded = Decoded::open(Source::new(&file, &cancel)).expect("it opens");
    (decoded.expect("it is text").read_to_end(&mut streamed)).expect("it reads");
    // Decoders differ in how many bytes one U+FFFD stands for.
    if !joined.contains(char::REPLACEMENT_CHARACTER) {
        let streamed = String::from_utf8_lossy(&streamed);
        assert_eq!(streamed.replace('\r', "\n"), joined.replace('\r', "\n"));
    }
    Some(())
}

/// The rewritten document. Stray bytes can join what comes to stand beside them and read as another
/// character, so a file that has some is only rewritten, and not given back to compare.
pub(crate) fn rewritten(document: &Document, rewrite: &Rewrite) -> Option<Document> {
    let after = document.rewritten(rewrite).ok()?;
    (!document.text().contains(char::REPLACEMENT_CHARACTER)).then_some(after)
}

pub(crate) fn fields<const N: usize>(input: &[u8]) -> Option<[&[u8]; N]> {
    Vec::from_iter(input.splitn(N, |&byte| byte == 0x1f))
        .try_into()
        .ok()
}

#[test]
fn the_checks_hold_near_their_seeds() {
    pinfold_testkit::near_seeds("patches", b'p', patch);
    pinfold_testkit::near_seeds("patches", b'd', diff);
    pinfold_testkit::near_seeds("patches", b'e', edit);
    pinfold_testkit::near_seeds("patches", b't', text);
}
