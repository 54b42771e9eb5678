//! Unified diffs, with line numbers and colour.

use super::Line;
use super::style::{BAD, FAINT, GOOD, PLAIN, STRONG};

/// A diff's rows, each a margin and its text.
#[derive(Default)]
pub(crate) struct Diff {
    pub(crate) rows: Vec<(Line, Line)>,
    pub(crate) files: usize,
    added: usize,
    removed: usize,
}

/// The next line's number on one side of a hunk, and how many lines that side has left.
#[derive(Clone, Copy, Default)]
struct Side {
    number: usize,
    left: usize,
}

impl Diff {
    /// Hunks are followed by their counts, so a changed line cannot pass for a heading, and a line
    /// that is not understood is kept as it is.
    pub(crate) fn parse(text: &str) -> Self {
        let (mut diff, mut lines) = (Self::default(), text.split_terminator('\n').peekable());
        let [mut old, mut new] = [Side::default(); 2];
        let mut follows_hunk = false;
        while let Some(line) = lines.next() {
            let in_hunk = old.left + new.left > 0;
            let (number, style) = match line.as_bytes().first() {
                Some(b'+') if in_hunk => (new.advance(&mut diff.added), GOOD),
                Some(b'-') if in_hunk => (old.advance(&mut diff.removed), BAD),
                Some(b' ') if in_hunk => {
                    old.advance(&mut 0);
                    (new.advance(&mut 0), PLAIN)
                }
                _ => {
                    if let Some(sides) = hunk(line) {
                        [old, new] = sides;
                        if std::mem::replace(&mut follows_hunk, true) {
                            diff.rows.push((Line::new("   ⋮", FAINT), Line::default()));
                        }
                    } else if let Some(from) = line.strip_prefix("--- ")
                        && let Some(to) = lines.next_if(|next| next.starts_with("+++ "))
                    {
                        diff.start_file(heading(from, &to[4..]));
                        follows_hunk = false;
                    } else {
                        diff.rows.push((Line::default(), Line::new(line, FAINT)));
                    }
                    continue;
                }
            };
            let margin = Line::new(format!("{number:>4} "), FAINT);
            let margin = margin.and(&line[..1], style).and(" ", style);
            let text = match line[1..].strip_suffix('\r') {
                Some(text) => Line::new(text, style).and("\r", FAINT),
                None => Line::new(&line[1..], style),
            };
            diff.rows.push((margin, text));
        }
        diff
    }

    fn start_file(&mut self, name: String) {
        self.rows.push((Line::default(), Line::new(name, STRONG)));
        self.files += 1;
    }

    /// Such as `+3 -1`.
    pub(crate) fn tally(&self) -> Line {
        Line::new(format!("+{}", self.added), GOOD).and(format!(" -{}", self.removed), BAD)
    }
}

impl Side {
    fn advance(&mut self, count: &mut usize) -> usize {
        *count += 1;
        self.left = self.left.saturating_sub(1);
        let next = self.number.saturating_add(1);
        std::mem::replace(&mut self.number, next)
    }
}

fn hunk(line: &str) -> Option<[Side; 2]> {
    let (old, new) = line
        .strip_prefix("@@ -")?
        .strip_suffix(" @@")?
        .split_once(" +")?;
    let side = |range: &str| {
        let (number, left) = range.split_once(',').unwrap_or((range, "1"));
        let (number, left) = (number.parse().ok()?, left.parse::<u32>().ok()? as usize);
        Some(Side { number, left })
    };
    Some([side(old)?, side(new)?])
}

fn heading(from: &str, to: &str) -> String {
    match (
        from.strip_prefix("a/").unwrap_or(from),
        to.strip_prefix("b/").unwrap_or(to),
    ) {
        (_, name) if from == "/dev/null" => format!("{name} (new)"),
        (name, _) if to == "/dev/null" => format!("{name} (deleted)"),
        (from, to) if from == to => to.to_owned(),
        (from, to) => format!("{from} → {to}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_lines_cannot_pass_for_a_heading() {
        let diff = Diff::parse("--- a/f\n+++ b/f\n@@ -7,2 +7,2 @@\n x\r\n--- a/g\n+++ b/g\n");
        let join = |(margin, text): &(Line, Line)| [margin.text(), text.text()].concat();
        let expected = ["f", r"   7   x\r", "   8 - -- a/g", "   8 + ++ b/g"];
        assert_eq!(Vec::from_iter(diff.rows.iter().map(join)), expected);
        assert_eq!(diff.tally().text(), "+1 -1");
    }
}
