//! What must hold for any input to the agent's parsers. `fuzz/README.md` has the conventions.

use super::guidance::Document;
pub use super::history::fuzzing::session;

/// A skill or a command. A flaw names one of its lines, and a description is on one line.
pub fn document(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let has_line = |(line, _): &(usize, String)| assert!((1..=text.lines().count()).contains(line));
    let document = Document::parse(text).inspect_err(has_line).ok()?;
    assert!(!document.field("description")?.contains('\n'));
    Some(())
}

#[test]
fn the_checks_hold_near_their_seeds() {
    pinfold_testkit::near_seeds("rules", b'd', document);
}
