//! Markdown tables, with columns narrowed and wrapped to fit.

use super::Line;
use super::inline::inline;
use super::style::{FAINT, PLAIN, STRONG};

const GAP: usize = 2;
const NARROWEST: usize = 6;

/// `None` unless the second row is a rule, and the columns can fit.
pub(super) fn table(source: &[String], width: usize) -> Option<Vec<Line>> {
    let [head, rule, body @ ..] = source else {
        return None;
    };
    if !rule.contains('-') || rule.contains(|c| !"|-: ".contains(c)) {
        return None;
    }
    let parse = |row, style| Vec::from_iter(cells(row).map(|cell| inline(&cell, style)));
    let mut rows = vec![parse(head, STRONG)];
    rows.extend(body.iter().map(|row| parse(row, PLAIN)));
    let widths = column_widths(&rows, width)?;
    let to_the_right = Vec::from_iter(cells(rule).map(|c| c.ends_with(':') && !c.starts_with(':')));

    let lay_out = |row: &[Line]| lay_out(row, &widths, &to_the_right);
    let dashes = widths
        .iter()
        .map(|&size| Line::new("─".repeat(size), FAINT));
    rows.insert(1, dashes.collect());
    Some(rows.iter().flat_map(|row| lay_out(row)).collect())
}

fn cells(row: &str) -> impl Iterator<Item = String> {
    // A line holds no line break, so one can stand in for an escaped bar.
    let row = row.trim().replace("\\|", "\n");
    let inner = row.strip_prefix('|').unwrap_or(&row);
    let cells = inner.strip_suffix('|').unwrap_or(inner).split('|');
    Vec::from_iter(cells.map(|cell| cell.replace('\n', "|").trim().to_owned())).into_iter()
}

fn column_widths(rows: &[Vec<Line>], width: usize) -> Option<Vec<usize>> {
    let count = rows.iter().map(Vec::len).max()?;
    let room = (width + GAP).checked_sub(count * GAP)?;
    let widest = |at: usize| {
        rows.iter()
            .filter_map(|row| Some(row.get(at)?.width()))
            .max()
    };
    let natural = Vec::from_iter((0..count).filter_map(widest));
    let capped = |cap: usize| natural.iter().map(move |&size| size.min(cap));
    let cap = (NARROWEST..=room).rfind(|&cap| capped(cap).sum::<usize>() <= room)?;
    Some(capped(cap).collect())
}

fn lay_out(row: &[Line], widths: &[usize], to_the_right: &[bool]) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    let mut left = 0;
    for (column, (cell, &size)) in row.iter().zip(widths).enumerate() {
        let parts = cell.hung(size, &Line::default());
        lines.resize(lines.len().max(parts.len()), Line::default());
        for (line, part) in lines.iter_mut().zip(parts) {
            let shift = match to_the_right.get(column) {
                Some(true) => size.saturating_sub(part.width()),
                _ => 0,
            };
            *line = std::mem::take(line).padded(left + shift).then(&part);
        }
        left += size + GAP;
    }
    lines
}
