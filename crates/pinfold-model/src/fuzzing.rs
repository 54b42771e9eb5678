//! What must hold for any input to this crate's parsers. `fuzz/README.md` has the conventions.

use crate::ForeignRequest;
pub use crate::exchange::fuzzing::{refusal, reply};

/// A URL, and from the next line a wrapped agent's request. Rewritten, it keeps to its limit.
pub fn foreign_request(input: &[u8]) -> Option<()> {
    const LIMIT: u64 = 100;
    let (url, body) = str::from_utf8(input).ok()?.split_once('\n')?;
    let request = ForeignRequest::parse(url, body.as_bytes())?;
    let model = request.model().to_owned();
    ForeignRequest::most_tokens(&request.input());
    (request.unpriced_field().is_none()).then_some(())?;
    let sent = ForeignRequest::parse(url, &request.within(LIMIT));
    let sent = sent.expect("what is sent can be read again");
    assert!(sent.output_limit() <= LIMIT && sent.model() == model);
    assert_eq!(sent.unpriced_field(), None);
    Some(())
}

#[test]
fn the_checks_hold_near_their_seeds() {
    pinfold_testkit::near_seeds("streams", b'm', reply);
    pinfold_testkit::near_seeds("streams", b'e', refusal);
    pinfold_testkit::near_seeds("streams", b'f', foreign_request);
}
