//! The few rows that are shown of a command's output or a child's report.

use crate::text::Line;
use crate::text::style::FAINT;

const MARGIN: &str = "  │ ";
const LONGEST_ROW: usize = 2000;

/// An output of which only a part was shown, kept for Ctrl+O.
pub(crate) struct Folded {
    pub(crate) title: Line,
    pub(crate) streams: Vec<String>,
}

pub(super) fn row(text: &str) -> Line {
    Line::new(MARGIN, FAINT).and(&text[..text.floor_char_boundary(LONGEST_ROW)], FAINT)
}

/// Of a line that is redrawn, only the latest frame matters.
pub(crate) fn last_frame(line: &str) -> &str {
    (line.rsplit('\r').find(|it| !it.is_empty())).unwrap_or_default()
}

/// Whether `rows` leave out any part of `streams`.
pub(super) fn is_cut(streams: &[&str], rows: &[Line], width: usize) -> bool {
    let is_whole = |it: &&Line| it.text().starts_with(MARGIN) && it.width() <= width;
    let lines = streams.iter().flat_map(|it| it.trim_end().lines());
    rows.iter().filter(is_whole).count() < lines.count()
}

/// The end of each stream. Where both have much to say, they share the rows.
pub(super) fn ends(streams: [&str; 2], most: usize) -> Vec<Line> {
    let [out, err] = streams.map(|it| Vec::from_iter(it.trim_end().lines()));
    let from_out = out.len().min(most - err.len().min(most / 2));
    let from_err = err.len().min(most - from_out);
    let mut rows = Vec::new();
    for (stream, count) in [(out, from_out), (err, from_err)] {
        let left_out = left_out(stream.len(), count);
        rows.extend(left_out.map(|_| mark()));
        rows.extend(stream.into_iter().skip(left_out.unwrap_or(0)).map(row));
    }
    rows
}

pub(super) fn start(text: &str, most: usize) -> Vec<Line> {
    let lines = Vec::from_iter(text.trim_end().lines());
    let left_out = left_out(lines.len(), most);
    let shown = lines[..lines.len() - left_out.unwrap_or(0)].iter();
    (shown.map(|it| row(it)).chain(left_out.map(|_| mark()))).collect()
}

/// A mark for one line would take that line's own row.
fn left_out(lines: usize, room: usize) -> Option<usize> {
    Some(lines.saturating_sub(room)).filter(|lines| *lines > 1)
}

fn mark() -> Line {
    Line::new("  ⋮ Ctrl+O shows the rest", FAINT)
}
