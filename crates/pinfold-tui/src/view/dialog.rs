//! A question that takes the editor's place.
//!
//! Two rules keep a yes honest. Keys answer only once the question has been on screen and the
//! keyboard has been quiet; until then they are typing. And a body too long for the screen is
//! paged, with no yes until its end has been shown.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::editor::Editor;
use super::menu::{list_rows, step};
use super::pager::Pager;
use crate::terminal::Key;
use crate::text::Line;
use crate::text::style::{ACCENT, FAINT, NOTABLE, PLAIN, STRONG};

/// Longer than the gap between two keys of running text, shorter than reading a question.
const QUIET: Duration = Duration::from_millis(400);
/// Someone in the middle of a message pauses for longer.
const QUIET_AFTER_TYPING: Duration = Duration::from_millis(1200);
const MOST_FIELD_ROWS: usize = 4;

/// Lines, each a margin and its text.
pub(crate) type Body = Vec<(Line, Line)>;

/// A key and what it does. Any but `n` is a yes.
type Choice = (char, &'static str);

pub(crate) struct Question {
    title: String,
    body: Body,
    controls: Controls,
    may_skim: bool,
}

enum Controls {
    Keys(Vec<Choice>),
    List(Vec<(String, String)>, usize),
    Field(Editor, &'static str),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Reply {
    Key(char),
    Item(usize),
    Text(String),
    Dismissed,
}

impl Question {
    pub(crate) fn keys(title: impl Into<String>, choices: impl Into<Vec<Choice>>) -> Self {
        Self::new(title, Controls::Keys(choices.into()))
    }

    /// A choice among names, each with a note.
    pub(crate) fn list(title: impl Into<String>, items: Vec<(String, String)>) -> Self {
        Self::new(title, Controls::List(items, 0))
    }

    pub(crate) fn field(title: impl Into<String>, text: &str, placeholder: &'static str) -> Self {
        let mut editor = Editor::default();
        editor.set(text.to_owned());
        Self::new(title, Controls::Field(editor, placeholder))
    }

    fn new(title: impl Into<String>, controls: Controls) -> Self {
        Self {
            title: title.into(),
            body: Vec::new(),
            controls,
            may_skim: false,
        }
    }

    pub(crate) fn body(mut self, rows: impl IntoIterator<Item = (Line, Line)>) -> Self {
        self.body.extend(rows);
        self
    }

    pub(crate) fn line(self, line: Line) -> Self {
        self.body([(Line::default(), line)])
    }

    pub(crate) fn text(self, text: &str) -> Self {
        text.split('\n').map(Line::plain).fold(self, Self::line)
    }

    /// Lets End count as reading, for a body whose middle cannot run anything.
    pub(crate) fn skimmable(mut self) -> Self {
        self.may_skim = true;
        self
    }
}

pub(super) enum Pressed {
    Taken,
    Answered(Reply),
    /// The key was not meant for this dialog.
    TooEarly,
}

pub(crate) struct Dialog {
    question: Question,
    asker: oneshot::Sender<Reply>,
    guard: Guard,
    pager: Pager,
}

#[derive(Clone, Copy, PartialEq)]
enum Guard {
    Unseen,
    Until(Instant),
    Lifted,
}

impl Dialog {
    pub(crate) fn new(question: Question, asker: oneshot::Sender<Reply>) -> Self {
        let guard = match question.controls {
            Controls::Keys(_) => Guard::Unseen,
            // These follow the user's own key, and grant nothing.
            Controls::List(..) | Controls::Field(..) => Guard::Lifted,
        };
        Self {
            question,
            asker,
            guard,
            pager: Pager::default(),
        }
    }

    /// Whether it belongs before the questions that are waiting.
    pub(crate) fn follows_a_key(&self) -> bool {
        self.guard == Guard::Lifted
    }

    pub(crate) fn is_withdrawn(&self) -> bool {
        self.asker.is_closed()
    }

    pub(super) fn answer(self, reply: Reply) {
        let _ = self.asker.send(reply);
    }

    /// Notes that the terminal has been sent this dialog.
    pub(crate) fn was_painted(&mut self, has_draft: bool) {
        if self.guard == Guard::Unseen {
            let quiet = if has_draft { QUIET_AFTER_TYPING } else { QUIET };
            self.guard = Guard::Until(Instant::now() + quiet);
        }
    }

    /// Notes that another dialog has covered it.
    pub(crate) fn was_covered(&mut self) {
        if let Controls::Keys(_) = self.question.controls {
            self.guard = Guard::Unseen;
        }
    }

    /// When keys will start to answer, if nobody types.
    pub(crate) fn opens_at(&self) -> Option<Instant> {
        match self.guard {
            Guard::Until(time) => Some(time),
            Guard::Unseen | Guard::Lifted => None,
        }
    }

    /// Notes that every key typed up to `time` has been handled.
    pub(crate) fn caught_up_to(&mut self, time: Instant) {
        if self.opens_at().is_some_and(|opens| opens <= time) {
            self.guard = Guard::Lifted;
        }
    }

    pub(super) fn press(&mut self, key: &Key) -> Pressed {
        let reply = match (&mut self.question.controls, key) {
            (_, Key::Escape | Key::Ctrl('c')) => Some(Reply::Dismissed),
            _ if self.guard != Guard::Lifted => {
                if let Guard::Until(time) = &mut self.guard {
                    *time = Instant::now() + QUIET_AFTER_TYPING;
                }
                return Pressed::TooEarly;
            }
            (Controls::Keys(choices), Key::Char(key)) if choices.iter().any(|it| it.0 == *key) => {
                (*key == 'n' || self.pager.is_read()).then_some(Reply::Key(*key))
            }
            (Controls::Keys(_), _) => {
                self.pager.scroll(key);
                None
            }
            (Controls::List(_, selected), Key::Enter) => Some(Reply::Item(*selected)),
            (Controls::List(items, selected), Key::Up | Key::Down) => {
                *selected = step(*selected, if *key == Key::Up { -1 } else { 1 }, items.len());
                None
            }
            (Controls::List(..), _) => None,
            (Controls::Field(editor, _), Key::Enter) => {
                Some(Reply::Text(editor.text().trim().into()))
            }
            (Controls::Field(editor, _), _) => {
                editor.press(key);
                None
            }
        };
        reply.map_or(Pressed::Taken, Pressed::Answered)
    }

    /// No more than `room` rows, unless that holds no body at all.
    pub(super) fn rows(&mut self, width: usize, room: usize) -> Vec<Line> {
        let Question {
            title,
            body,
            controls,
            may_skim,
        } = &mut self.question;
        let title = Line::new("── ", NOTABLE).and(title, STRONG).and(" ", PLAIN);
        let title = title
            .clone()
            .and("─".repeat(width.saturating_sub(title.width())), NOTABLE);
        self.pager.lay_out(body, width);

        let control_rows = |controls: &mut Controls, allows_yes| match controls {
            Controls::Keys(choices) => key_rows(choices, self.guard, allows_yes, width),
            Controls::List(items, selected) => {
                let items = items.iter().map(|(name, note)| (name, note));
                let mut rows = list_rows(items, *selected, room / 2);
                rows.push(Line::new("  ↑ ↓ move · Enter chooses · Esc cancels", FAINT));
                rows
            }
            Controls::Field(editor, placeholder) => {
                editor.rows(width, MOST_FIELD_ROWS, placeholder)
            }
        };
        let left = room.saturating_sub(control_rows(controls, true).len() + 2);
        let mut rows = vec![title];
        rows.extend(self.pager.page(left, *may_skim));
        rows.extend(control_rows(controls, self.pager.is_read()));
        rows
    }
}

fn key_rows(choices: &[Choice], guard: Guard, allows_yes: bool, width: usize) -> Vec<Line> {
    let is_open = guard == Guard::Lifted;
    let mut rows = Vec::new();
    let mut row = Line::new(if is_open { "›" } else { " " }, ACCENT.bold());
    for &(key, label) in choices {
        let entry = match is_open && (allows_yes || key == 'n') {
            true => Line::new(format!(" {key} "), ACCENT.bold()).and(label, PLAIN),
            false => Line::new(format!(" {key} {label}"), FAINT),
        };
        if row.width() > 1 && row.width() + 2 + entry.width() > width {
            rows.push(std::mem::replace(&mut row, Line::plain(" ")));
        }
        let gap = if row.width() > 1 { "  " } else { "" };
        row = row.and(gap, PLAIN).then(&entry);
    }
    rows.push(row);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dialog(lines: usize) -> Dialog {
        let question = Question::keys("Run?", [('y', "yes"), ('n', "no")]);
        let text = Vec::from_iter((0..lines).map(|n| format!("line {n}."))).join("\n");
        Dialog::new(question.text(&text), oneshot::channel().0)
    }

    fn opened(mut dialog: Dialog) -> Dialog {
        dialog.was_painted(false);
        dialog.caught_up_to(Instant::now() + QUIET_AFTER_TYPING);
        dialog
    }

    fn takes_yes(dialog: &mut Dialog) -> bool {
        matches!(dialog.press(&Key::Char('y')), Pressed::Answered(_))
    }

    #[test]
    fn keys_answer_only_after_a_quiet_spell_on_screen() {
        let mut dialog = dialog(1);
        dialog.rows(80, 24);
        dialog.caught_up_to(Instant::now() + 10 * QUIET);
        assert!(!takes_yes(&mut dialog), "it was never painted");

        dialog.was_painted(false);
        let first = dialog.opens_at().unwrap();

        assert!(!takes_yes(&mut dialog));
        dialog.caught_up_to(first);
        assert!(!takes_yes(&mut dialog), "typing starts the wait again");

        dialog.caught_up_to(Instant::now() + QUIET_AFTER_TYPING);
        assert!(matches!(
            dialog.press(&Key::Paste("y".into())),
            Pressed::Taken
        ));
        assert!(takes_yes(&mut dialog));
    }

    #[test]
    fn no_yes_is_taken_until_every_row_has_been_in_a_frame() {
        let (mut dialog, mut shown) = (opened(dialog(50)), String::new());
        for width in [80, 80, 30].into_iter().chain([30; 20]) {
            if takes_yes(&mut dialog) {
                break;
            }
            let rows = dialog.rows(width, 10);
            assert!(rows.len() <= 10);
            shown.extend(rows.iter().map(Line::text));
            for key in [Key::Char(' '), Key::Char(' '), Key::End] {
                dialog.press(&key);
            }
        }
        assert!(takes_yes(&mut dialog));
        assert!((0..50).all(|n| shown.contains(&format!("line {n}."))));
    }

    #[test]
    fn a_window_too_small_for_the_body_takes_a_no_and_no_yes() {
        for (width, room) in [(80, 3), (5, 100), (0, 100)] {
            let mut dialog = opened(dialog(1));
            dialog.rows(width, room);
            assert!(!takes_yes(&mut dialog));
            assert!(matches!(
                dialog.press(&Key::Char('n')),
                Pressed::Answered(_)
            ));
        }
    }
}
