//! Markdown that arrives in pieces.
//!
//! Scrollback cannot be revised, so each line is settled by what came before it, and never by
//! what follows. Only a table waits for its end.

use super::Line;
use super::highlight::Highlighter;
use super::inline::inline;
use super::style::{ACCENT, FAINT, PLAIN, STRONG};
use super::table::table;

/// Past these, a line or a table is settled as it stands, so that a preview stays cheap.
const LONGEST_LINE: usize = 16 << 10;
const MOST_TABLE_ROWS: usize = 200;

#[derive(Clone, Default)]
pub(crate) struct Markdown {
    partial: String,
    fence: Option<Fence>,
    table: Vec<String>,
    gap: Gap,
}

#[derive(Clone)]
struct Fence {
    marker: String,
    indent: usize,
    code: Highlighter,
}

/// Blank lines show once, and only between other lines.
#[derive(Clone, Copy, Default, PartialEq)]
enum Gap {
    #[default]
    AtStart,
    None,
    Owed,
}

impl Markdown {
    /// Takes the next piece, and gives the lines that it settles.
    ///
    /// Lines of code are neither indented nor wrapped, so that they copy as they were written.
    pub(crate) fn push(&mut self, text: &str, width: usize) -> Vec<Line> {
        let mut settled = Vec::new();
        for piece in text.split_inclusive('\n') {
            self.partial.push_str(piece);
            if piece.ends_with('\n') || self.partial.len() > LONGEST_LINE {
                let source = std::mem::take(&mut self.partial);
                self.settle(
                    source.lines().next().unwrap_or_default(),
                    width,
                    &mut settled,
                );
            }
        }
        settled
    }

    /// The lines that are left, if no more text comes.
    pub(crate) fn finish(mut self, width: usize) -> Vec<Line> {
        let mut settled = match self.partial.is_empty() {
            true => Vec::new(),
            false => self.push("\n", width),
        };
        self.end_table(width, &mut settled);
        settled
    }

    fn settle(&mut self, source: &str, width: usize, out: &mut Vec<Line>) {
        let text = source.trim_start_matches([' ', '\t']);
        let indent = &source[..source.len() - text.len()];
        if let Some(fence) = &mut self.fence {
            if fence.is_closed_by(text) {
                self.fence = None;
                return self.leave_gap();
            }
            let line = fence.code.line(&source[indent.len().min(fence.indent)..]);
            return self.emit(vec![line], out);
        }
        if text.starts_with('|') && self.table.len() < MOST_TABLE_ROWS {
            return self.table.push(text.to_owned());
        }
        self.end_table(width, out);
        self.fence = Fence::opened_by(text, indent.len());
        if self.fence.is_some() || text.is_empty() {
            return self.leave_gap();
        }
        self.emit(prose(indent, text, width), out);
    }

    fn end_table(&mut self, width: usize, out: &mut Vec<Line>) {
        let source = std::mem::take(&mut self.table);
        let as_written = || {
            source
                .iter()
                .flat_map(|row| prose("", row, width))
                .collect()
        };
        if !source.is_empty() {
            self.emit(table(&source, width).unwrap_or_else(as_written), out);
        }
    }

    fn leave_gap(&mut self) {
        if self.gap == Gap::None {
            self.gap = Gap::Owed;
        }
    }

    fn emit(&mut self, lines: Vec<Line>, out: &mut Vec<Line>) {
        if std::mem::replace(&mut self.gap, Gap::None) == Gap::Owed {
            out.push(Line::default());
        }
        out.extend(lines);
    }
}

impl Fence {
    fn opened_by(text: &str, indent: usize) -> Option<Self> {
        let mark = ["```", "~~~"]
            .into_iter()
            .find(|mark| text.starts_with(mark))?;
        let info = text.trim_start_matches(&mark[..1]);
        let language = info.trim().split([' ', ',', ':']).next()?;
        (!info.contains('`')).then(|| Self {
            marker: text[..text.len() - info.len()].to_owned(),
            indent,
            code: Highlighter::new(language),
        })
    }

    fn is_closed_by(&self, text: &str) -> bool {
        text.starts_with(&self.marker) && text.trim_end().chars().all(|c| self.marker.contains(c))
    }
}

fn prose(indent: &str, text: &str, width: usize) -> Vec<Line> {
    let margin = Line::plain(&indent[..indent.len().min(width / 3)]);
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    let is_number = |digits: &str| digits.len() < 10 && digits.parse::<u32>().is_ok();
    match word {
        _ if is_rule(text) => vec![Line::new("─".repeat(width.min(40)), FAINT)],
        "#" | "##" => inline(rest, ACCENT.bold()).hung(width, &margin),
        "###" | "####" | "#####" | "######" => inline(rest, STRONG).hung(width, &margin),
        "-" | "*" | "+" => inline(rest, PLAIN).hung(width, &margin.and("• ", FAINT)),
        ">" => {
            let bar = margin.and("│ ", FAINT);
            inline(rest, PLAIN.italic()).wrapped(width, &bar, &bar)
        }
        _ if word.strip_suffix(['.', ')']).is_some_and(is_number) => {
            inline(rest, PLAIN).hung(width, &margin.and(word, PLAIN).and(" ", PLAIN))
        }
        _ => inline(text, PLAIN).hung(width, &margin),
    }
}

fn is_rule(text: &str) -> bool {
    let is_all = |mark| text.trim_end().chars().all(|c| c == mark);
    text.trim_end().len() >= 3 && ['-', '*', '_'].into_iter().any(is_all)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn render<'t>(pieces: impl IntoIterator<Item = &'t str>, width: usize) -> Vec<Line> {
        let mut markdown = Markdown::default();
        let mut lines = Vec::from_iter(pieces.into_iter().flat_map(|p| markdown.push(p, width)));
        lines.extend(markdown.finish(width));
        lines
    }

    fn shown(text: &str, width: usize) -> String {
        Vec::from_iter(render([text], width).iter().map(Line::text)).join("\n")
    }

    #[test]
    fn code_copies_as_it_was_written() {
        let text =
            "1. Run:\r\n   ````sh\r\n   a *very* long line\r\n     ```\r\n   ````\r\n\r\n\r\nok";
        assert_eq!(
            shown(text, 10),
            "1. Run:\n\na *very* long line\n  ```\n\nok"
        );
    }

    #[test]
    fn a_table_narrows_to_fit_and_loses_no_word() {
        let text = "| 名前 | n |\n|--|--:|\n| one a\\|b three | 12 |\n";
        assert_eq!(
            shown(text, 12),
            "名前       n\n────────  ──\none a|b   12\nthree"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn where_a_stream_is_cut_changes_nothing(
            pieces in prop::collection::vec("(```(rs|py)?\n|\\|-\\|\n|[-*_`~|#>é日a1.'\"/\\[\\]()\\\\ \t\r\n]{1,6})", 0..30),
            width in 0..30_usize,
        ) {
            let in_pieces = render(pieces.iter().map(String::as_str), width);
            prop_assert_eq!(in_pieces, render([pieces.concat().as_str()], width));
        }
    }
}
