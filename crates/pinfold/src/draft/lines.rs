//! A three-way merge of text, by lines.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

/// After this, fewer lines are recognised: more conflicts, and never a wrong merge.
const PATIENCE: Duration = Duration::from_secs(2);

const MARKERS: [&str; 3] = ["<<<<<<< draft", "=======", ">>>>>>> workspace"];

type Lines<'t> = Vec<&'t [u8]>;

/// What came of a merge.
pub(super) struct Merged {
    pub(super) text: Vec<u8>,
    /// If not, the text has conflict markers.
    pub(super) is_clean: bool,
}

/// `None` if any of the three is not text.
pub(super) fn merge(base: &[u8], draft: &[u8], workspace: &[u8]) -> Option<Merged> {
    if [base, draft, workspace].iter().any(|it| it.contains(&0)) {
        return None;
    }
    let [base, ours, theirs] = [base, draft, workspace].map(lines);
    let kept = partners(&base, &ours)
        .into_iter()
        .zip(partners(&base, &theirs));
    // The lines that neither side has touched part the changes. One past the end closes the last.
    let anchors = kept
        .enumerate()
        .filter_map(|(line, (a, b))| Some([line, a?, b?]));
    let mut merged = Merged {
        text: Vec::new(),
        is_clean: true,
    };
    let mut from = [0; 3];
    for to in anchors.chain([[base.len(), ours.len(), theirs.len()]]) {
        let (old, a, b) = (
            &base[from[0]..to[0]],
            &ours[from[1]..to[1]],
            &theirs[from[2]..to[2]],
        );
        match () {
            () if a == old => merged.text.extend(b.concat()),
            () if b == old || a == b => merged.text.extend(a.concat()),
            () => merged.mark(a, b),
        }
        merged
            .text
            .extend(base.get(to[0]).copied().unwrap_or_default());
        from = to.map(|it| it + 1);
    }
    Some(merged)
}

impl Merged {
    fn mark(&mut self, draft: &[&[u8]], workspace: &[&[u8]]) {
        let is_crlf = draft
            .iter()
            .chain(workspace)
            .any(|it| it.ends_with(b"\r\n"));
        let ending: &[u8] = if is_crlf { b"\r\n" } else { b"\n" };
        for (marker, lines) in MARKERS.into_iter().zip([draft, workspace, &[]]) {
            if self.text.last().is_some_and(|it| *it != b'\n') {
                self.text.extend(ending);
            }
            self.text
                .extend([marker.as_bytes(), ending, &lines.concat()].concat());
        }
        self.is_clean = false;
    }
}

/// How many conflicts `text` has markers for.
pub(super) fn count_markers(text: &[u8]) -> usize {
    let is_marker = |line: &&[u8]| {
        [MARKERS[0], MARKERS[2]]
            .iter()
            .any(|it| line.trim_ascii_end() == it.as_bytes())
    };
    lines(text).into_iter().filter(is_marker).count()
}

/// The share of their bytes that two texts have in common, in percent.
pub(super) fn similarity(old: &[u8], new: &[u8]) -> usize {
    let (old_lines, longest) = (lines(old), old.len().max(new.len()).max(1));
    let kept = partners(&old_lines, &lines(new))
        .into_iter()
        .zip(&old_lines);
    let common: usize = kept.filter_map(|(it, line)| it.map(|_| line.len())).sum();
    common * 100 / longest
}

fn lines(text: &[u8]) -> Lines<'_> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Where each line of `old` is in `new`, if it is still there.
fn partners(old: &Lines<'_>, new: &Lines<'_>) -> Vec<Option<usize>> {
    let (mut partners, deadline) = (vec![None; old.len()], Instant::now() + PATIENCE);
    for step in capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline)) {
        if let DiffOp::Equal {
            old_index,
            new_index,
            len,
        } = step
        {
            (0..len).for_each(|it| partners[old_index + it] = Some(new_index + it));
        }
    }
    partners
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(texts: [&str; 3]) -> (String, bool) {
        let [base, draft, workspace] = texts.map(str::as_bytes);
        let merged = merge(base, draft, workspace).unwrap();
        (String::from_utf8(merged.text).unwrap(), merged.is_clean)
    }

    #[test]
    fn changes_to_different_lines_are_joined_byte_for_byte() {
        let texts = [
            "\u{feff}a\r\nb\r\nc",
            "\u{feff}A\r\nb\r\nc",
            "\u{feff}a\r\nb\r\nc\r\nd",
        ];
        assert_eq!(merged(texts), ("\u{feff}A\r\nb\r\nc\r\nd".into(), true));
    }

    #[test]
    fn markers_stand_on_lines_of_their_own_with_the_files_endings() {
        let text = "a\r\n<<<<<<< draft\r\nx\r\n=======\r\ny\r\nz\r\n>>>>>>> workspace\r\n";
        assert_eq!(
            merged(["a\r\nb", "a\r\nx", "a\r\ny\r\nz"]),
            (text.into(), false)
        );
        assert_eq!(count_markers(text.as_bytes()), 2);
    }
}
