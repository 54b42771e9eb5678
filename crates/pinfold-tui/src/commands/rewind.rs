//! `/rewind`: back to before one of the user's messages, in the conversation and in the files.

use pinfold::agent::RewindPoint;
use pinfold::undo::Request;

use super::undo::{apply, plan};
use super::{Done, require_idle};
use crate::chat::Chat;
use crate::view::{Question, Reply, first_line};

pub(super) async fn rewind(chat: &Chat) -> Done {
    require_idle(chat)?;
    let mut points = chat.session.rewind_points();
    points.reverse();
    if points.is_empty() {
        chat.ui.note("There is no message to go back to.");
        return Ok(());
    }
    let describe = |point: &RewindPoint| {
        let note = point.step.map_or("", |_| "  files have changed since");
        (first_line(&point.text), note.to_owned())
    };
    let items = points.iter().map(describe).collect();
    let list = Question::list("Go back to before which message?", items);
    let Reply::Item(index) = chat.ui.ask(list).await else {
        return Ok(());
    };
    let RewindPoint { text, step, .. } = points.swap_remove(index);
    let about_files = match step {
        Some(step) => rewind_files(chat, step).await?,
        None => Some("No change to a file was recorded since."),
    };
    let Some(about_files) = about_files else {
        chat.ui.note("Nothing was changed.");
        return Ok(());
    };
    chat.session.rewind(index + 1);
    chat.ui.note(format!(
        "The conversation is back before that message, which is in the editor. {about_files}"
    ));
    chat.ui.update(|view| {
        view.composer.restore(vec![text]);
        view.has_plan = false;
    });
    Ok(())
}

/// Says what became of them, unless the user backs out.
async fn rewind_files(chat: &Chat, step: u64) -> Done<Option<&'static str>> {
    const KEPT: Option<&str> = Some("The files stay as they are.");
    let plan = match plan(chat, Request::to(step)).await {
        Ok(Some(plan)) if plan.changes().next().is_some() || plan.lost().next().is_some() => plan,
        Ok(_) => return Ok(KEPT),
        Err(cause) => {
            let question =
                Question::keys("Rewind only the conversation?", [('y', "yes"), ('n', "no")]);
            let question = question.text(&format!("The files cannot go back: {cause}"));
            return Ok(if chat.ui.confirm(question).await {
                KEPT
            } else {
                None
            });
        }
    };
    let choices = [('y', "yes"), ('c', "only the conversation"), ('n', "no")];
    let question = Question::keys("Rewind the files too?", choices);
    match (chat.ui.ask(question.text(&plan.to_string()).skimmable())).await {
        Reply::Key('y') => {
            Ok((apply(chat, plan).await?).map(|_| "/redo brings back only the files."))
        }
        Reply::Key('c') => Ok(KEPT),
        _ => Ok(None),
    }
}
