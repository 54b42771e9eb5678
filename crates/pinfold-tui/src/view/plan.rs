//! The steps of a call to the `plan` tool.

use serde_json::Value;

use super::call::first_line;
use crate::text::Line;
use crate::text::style::{ACCENT, FAINT, GOOD, PLAIN, STRONG};

const MOST_ROWS: usize = 30;

/// Each step's status and text.
#[derive(Default)]
pub(super) struct Steps(Vec<(String, String)>);

impl Steps {
    pub(super) fn of(arguments: &Value) -> Self {
        let step = |step: &Value| {
            let get = |name: &str| step[name].as_str().unwrap_or_default();
            (get("status").to_owned(), first_line(get("text")))
        };
        let steps = arguments["steps"].as_array().into_iter().flatten();
        Self(steps.map(step).collect())
    }

    pub(super) fn tally(&self) -> String {
        let done = self.0.iter().filter(|(status, _)| status == "done");
        format!("{} of {} done", done.count(), self.0.len())
    }

    pub(super) fn current(&self) -> Option<&str> {
        let found = self.0.iter().find(|(status, _)| status == "in_progress");
        found.map(|(_, text)| &**text)
    }

    pub(super) fn rows(&self, width: usize) -> Vec<Line> {
        let show = |(status, text): &(String, String)| {
            let (marker, style) = match &**status {
                "done" => (Line::new("  ✓ ", GOOD), FAINT),
                "in_progress" => (Line::new("  → ", ACCENT), STRONG),
                _ => (Line::new("  · ", FAINT), PLAIN),
            };
            Line::new(text, style).hung(width, &marker)
        };
        self.0.iter().take(MOST_ROWS).flat_map(show).collect()
    }
}
