//! What must hold for any texts that are merged. `fuzz/README.md` has the conventions.

use std::collections::HashSet;

use super::lines;

/// A base and two sides. No line that a side adds is lost, and a change on one side is taken as it is.
pub fn merge(input: &[u8]) -> Option<()> {
    let [base, draft, workspace] = Vec::from_iter(input.split(|it| *it == 0x1f))
        .try_into()
        .ok()?;
    let merged = lines::merge(base, draft, workspace)?;
    let (old, kept) = (lines_of(base), lines_of(&merged.text));
    for side in [draft, workspace] {
        let mut added = lines_of(side).into_iter().filter(|it| !old.contains(it));
        assert!(added.all(|it| kept.contains(it)));
        assert_eq!(lines::merge(base, side, base)?.text, side);
        assert_eq!(lines::merge(base, base, side)?.text, side);
    }
    assert!(merged.is_clean || lines::count_markers(&merged.text) > 0);
    Some(())
}

fn lines_of(text: &[u8]) -> HashSet<&[u8]> {
    let lines = text.split_inclusive(|it| *it == b'\n');
    lines.map(<[u8]>::trim_ascii_end).collect()
}

#[test]
fn the_check_holds_near_its_seeds() {
    pinfold_testkit::near_seeds("patches", b'm', merge);
}
