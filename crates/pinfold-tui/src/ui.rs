//! The handle through which the conversation and its commands use the screen.

use std::cell::RefCell;
use std::rc::Rc;

use tokio::sync::{Notify, oneshot};

use crate::text::Line;
use crate::view::{Dialog, Question, Reply, View};

/// Clones share one view. Asking is a future, so a flow of questions reads as plain code.
#[derive(Clone, Default)]
pub(crate) struct Ui(Rc<Shared>);

#[derive(Default)]
struct Shared {
    view: RefCell<View>,
    changed: Notify,
}

impl Ui {
    /// Changes the view, and has it painted.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut View) -> T) -> T {
        self.0.changed.notify_one();
        self.with(change)
    }

    /// The same, where no paint is due or one follows anyway.
    pub(crate) fn with<T>(&self, access: impl FnOnce(&mut View) -> T) -> T {
        let mut view = self.0.view.borrow_mut();
        view.dialogs.retain(|dialog| !dialog.is_withdrawn());
        access(&mut view)
    }

    pub(crate) async fn changed(&self) {
        self.0.changed.notified().await;
    }

    pub(crate) fn print(&self, lines: Vec<Line>) {
        self.update(|view| view.transcript.print(lines));
    }

    /// Prints rows of a label and its text, in two columns.
    pub(crate) fn table(&self, rows: &[(Line, Line)]) {
        let width = self.with(|view| view.transcript.prose_width());
        let left = rows.iter().map(|(label, _)| label.width() + 4).max();
        let left = left.unwrap_or_default().min(width / 2);
        let lay_out = |(label, text): &(Line, Line)| {
            let label = Line::plain("  ").then(label).then(&Line::plain(" "));
            text.hung(width, &label.padded(left))
        };
        self.print(rows.iter().flat_map(lay_out).collect());
    }

    pub(crate) fn note(&self, text: impl AsRef<str>) {
        self.update(|view| view.transcript.note(text.as_ref()));
    }

    pub(crate) fn warn(&self, text: impl AsRef<str>) {
        self.update(|view| view.transcript.warn(text.as_ref()));
    }

    pub(crate) fn fail(&self, text: impl ToString) {
        self.update(|view| view.transcript.fail(&text.to_string()));
    }

    /// Dropping the future withdraws the question.
    pub(crate) async fn ask(&self, question: Question) -> Reply {
        let (asker, reply) = oneshot::channel();
        let dialog = Dialog::new(question, asker);
        self.update(|view| match dialog.follows_a_key() {
            true => {
                view.dialogs.iter_mut().for_each(Dialog::was_covered);
                view.dialogs.push_front(dialog);
            }
            false => view.dialogs.push_back(dialog),
        });
        reply.await.unwrap_or(Reply::Dismissed)
    }

    pub(crate) async fn confirm(&self, question: Question) -> bool {
        self.ask(question).await == Reply::Key('y')
    }
}
