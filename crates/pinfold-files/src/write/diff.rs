//! Diffs for people to read.

use std::time::Duration;

use similar::TextDiff;

use crate::text::Document;

/// After this the diff is still right, but may be longer than it needs to be.
const PATIENCE: Duration = Duration::from_millis(500);

/// A unified diff of one file, each side a name and its bytes, or `None` where there is no file.
///
/// Both sides are decoded as the tools decode them, so the diff is always UTF-8.
pub fn unified_diff(before: Option<(&str, &[u8])>, after: Option<(&str, &[u8])>) -> String {
    type Side<'a> = Option<(&'a str, &'a [u8])>;
    let label = |prefix, side: Side<'_>| match side {
        Some((name, _)) if name.starts_with('/') => name.to_owned(),
        Some((name, _)) => format!("{prefix}/{name}"),
        None => "/dev/null".to_owned(),
    };
    let document = |side: Side<'_>| Document::new(side.map_or(Vec::new(), |side| side.1.to_vec()));
    let body = match (document(before), document(after)) {
        _ if before.map(|side| side.1) == after.map(|side| side.1) => String::new(),
        (Some(old), Some(new)) => TextDiff::configure()
            .timeout(PATIENCE)
            .diff_lines(old.text(), new.text())
            .unified_diff()
            .to_string(),
        _ => "\\ Binary content differs\n".to_owned(),
    };
    format!(
        "--- {}\n+++ {}\n{body}",
        label("a", before),
        label("b", after)
    )
}
