//! One tool call: a row while it runs, and a row with a few details once it has ended.

use serde_json::Value;

use super::output::{self, Folded, last_frame};
use super::plan::Steps;
use crate::text::Line;
use crate::text::diff::Diff;
use crate::text::figures::counted;
use crate::text::style::{ACCENT, BAD, FAINT, GOOD, NOTABLE, PLAIN, STRONG, Style};

const TAIL_BYTES: usize = 4 << 10;
const OUTPUT_ROWS: usize = 5;
/// A failure is worth more rows.
const FAILURE_ROWS: usize = 10;
/// The user runs a command in order to read its output.
const OWN_COMMAND_ROWS: usize = 40;
const DIFF_ROWS: usize = 30;
const TITLE_ROWS: usize = 4;
const LONGEST_SUBJECT: usize = 2000;

pub(super) struct Call {
    /// Its id, after those of the `agent` calls that it runs under.
    pub(super) lineage: Vec<String>,
    tool: String,
    title: Line,
    tail: String,
    pub(super) steps: Steps,
}

/// How a call ended.
pub(super) struct Ending<'e> {
    pub(super) is_error: bool,
    pub(super) text: &'e str,
    pub(super) diff: Option<&'e str>,
    /// Notices that the user has been given already.
    pub(super) told: &'e [String],
}

impl Call {
    pub(super) fn new(lineage: Vec<String>, tool: String, arguments: &Value) -> Self {
        let (verb, subject) = describe(&tool, arguments);
        let origin = if lineage.len() > 1 { "agent: " } else { "" };
        let title = Line::new(origin, FAINT).and(verb, STRONG).and(" ", PLAIN);
        let title = title.and(first_line(&subject), PLAIN);
        Self {
            steps: Some(arguments)
                .filter(|_| tool == "plan")
                .map(Steps::of)
                .unwrap_or_default(),
            lineage,
            tool,
            title,
            tail: String::new(),
        }
    }

    pub(super) fn add_output(&mut self, text: &str) {
        self.tail.push_str(text);
        let excess = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..self.tail.ceil_char_boundary(excess));
    }

    pub(super) fn live_rows(&self, spinner: &str) -> Vec<Line> {
        let frames = self.tail.lines().rev().take(OUTPUT_ROWS).map(last_frame);
        let mut rows = Vec::from_iter(frames.map(output::row));
        rows.push(Line::new(spinner, ACCENT).and(" ", PLAIN).then(&self.title));
        rows.reverse();
        rows
    }

    /// Its rows, and its output if they do not show all of that.
    pub(super) fn settle(&self, ending: &Ending<'_>, width: usize) -> (Vec<Line>, Option<Folded>) {
        let is_structured = ending.is_error || matches!(self.tool.as_str(), "bash" | "jobs");
        let result = is_structured.then(|| ending.text.parse().ok()).flatten();
        let result: Value = result.unwrap_or_default();
        // The status of a job that was killed on request is no failure.
        let status = result["exit_code"].as_i64();
        let status = status.filter(|code| *code != 0 && result["stdout"].is_string());
        let has_failed = ending.is_error || status.is_some();

        let (marker, most) = match has_failed {
            true => (Line::new("✗ ", BAD), FAILURE_ROWS),
            false => (Line::new("✓ ", GOOD), OUTPUT_ROWS),
        };
        let is_users = self
            .lineage
            .first()
            .is_some_and(|id| id.starts_with("user_"));
        let most = if is_users { OWN_COMMAND_ROWS } else { most };
        let streams = ["stdout", "stderr"].map(|it| result[it].as_str().unwrap_or_default());
        let (streams, rows) = match self.tool == "agent" && !ending.is_error {
            true => ([ending.text, ""], output::start(ending.text, most)),
            false => (streams, output::ends(streams, most)),
        };
        let folded = output::is_cut(&streams, &rows, width).then(|| Folded {
            title: Line::new("▾ ", ACCENT).then(&self.title),
            streams: streams.map(str::to_owned).into(),
        });
        let mut details = Vec::from_iter(rows.into_iter().map(|row| row.clipped(width)));
        if !ending.is_error {
            details.extend(self.steps.rows(width));
        }
        let mut explain = |text: &str, style: Style| {
            let lines = text.lines().take(FAILURE_ROWS).map(first_line);
            details
                .extend(lines.flat_map(|it| Line::new(it, style).hung(width, &Line::plain("  "))));
        };
        let notices = result["notices"].as_array().into_iter().flatten();
        let notices = notices.filter_map(Value::as_str);
        for notice in notices.filter(|notice| !ending.told.iter().any(|told| told == notice)) {
            explain(notice, NOTABLE);
        }
        let faint = |text: String| Line::new(text, FAINT);
        let summary = match (result["error"].as_str(), status, ending.diff) {
            (Some("aborted"), ..) => faint("interrupted".into()),
            (Some("denied"), ..) if result["reason"] == "user" => faint("declined".into()),
            _ if ending.is_error => {
                explain(result["message"].as_str().unwrap_or(ending.text), BAD);
                Line::default()
            }
            (_, Some(status), _) => Line::new(format!("exit {status}"), BAD),
            (.., Some(diff)) => {
                let diff = Diff::parse(diff);
                details.extend(diff_rows(&diff, self.tool != "apply_patch", width));
                diff.tally()
            }
            _ => faint(self.measure(ending.text, &result)),
        };

        let title = self.title.clone().clipped(width * TITLE_ROWS - width / 2);
        let mut rows = title.hung(width, &marker);
        if summary.width() > 0 {
            // The summary stays in one piece, on a row of its own if need be.
            let last = rows.pop_if(|last| last.width() + 2 + summary.width() <= width);
            rows.push(last.unwrap_or_default().and("  ", PLAIN).then(&summary));
        }
        ([rows, details].concat(), folded)
    }

    fn measure(&self, text: &str, result: &Value) -> String {
        let is_remark = |line: &&str| line.starts_with("[... ") || line.starts_with('(');
        let count = text.lines().filter(|line| !is_remark(line)).count();
        match (self.tool.as_str(), result["job"].as_str()) {
            (_, Some(job)) => format!("job {job}"),
            ("read_file", _) if count > 0 => counted(count, "line"),
            ("list_dir", _) => counted(count, "item"),
            ("glob" | "grep", _) => counted(count, "result"),
            _ => String::new(),
        }
    }
}

fn describe<'t>(tool: &'t str, arguments: &Value) -> (&'t str, String) {
    let get = |name: &str| arguments[name].as_str().unwrap_or_default().to_owned();
    let path = get("path");
    let pattern = || match path.as_str() {
        "" | "." => get("pattern"),
        _ => format!("{} in {path}", get("pattern")),
    };
    match tool {
        "read_file" => ("Read", path),
        "write_file" => ("Write", path),
        "edit_file" | "multi_edit" => ("Edit", path),
        "apply_patch" => ("Apply", "a patch".into()),
        "list_dir" if path.is_empty() => ("List", ".".into()),
        "list_dir" => ("List", path),
        "glob" => ("Find", pattern()),
        "grep" => ("Search", pattern()),
        "bash" => ("Run", get("command")),
        "jobs" => {
            let detail = get("text") + &get("pattern");
            ("Jobs", format!("{} {} {detail}", get("action"), get("id")))
        }
        "agent" => ("Delegate", get("prompt")),
        "plan" => ("Plan", Steps::of(arguments).tally()),
        "fetch" => ("Fetch", get("url")),
        "skill" => ("Skill", get("name")),
        _ => (tool, arguments.to_string()),
    }
}

/// The start of a text, saying how much more there is.
pub(crate) fn first_line(text: &str) -> String {
    let mut lines = text.trim().split('\n');
    let first = lines.next().unwrap_or_default();
    let start = &first[..first.floor_char_boundary(LONGEST_SUBJECT)];
    let cut = if start.len() < first.len() { "…" } else { "" };
    match lines.count() {
        0 => format!("{start}{cut}"),
        more => format!("{start}{cut} (+{})", counted(more, "line")),
    }
}

fn diff_rows(diff: &Diff, is_named: bool, width: usize) -> Vec<Line> {
    let rows = diff
        .rows
        .iter()
        .skip(usize::from(is_named && diff.files == 1));
    let more = rows.len().saturating_sub(DIFF_ROWS);
    let show =
        |(margin, text): &(Line, Line)| Line::plain("  ").then(margin).then(text).clipped(width);
    let rest = format!("  and {} more; /diff shows them", counted(more, "row"));
    let rest = (more > 0).then(|| Line::new(rest, FAINT));
    rows.take(DIFF_ROWS).map(show).chain(rest).collect()
}
