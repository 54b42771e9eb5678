//! `/resume`, `/new` and `/clear`

use pinfold::agent::StoredSession;

use super::{Done, require_idle};
use crate::chat::{Chat, Next, blocking, client};
use crate::text::Line;
use crate::text::figures::{ago, counted};
use crate::view::{Question, Reply};

const TITLE_WIDTH: usize = 50;

pub(super) async fn resume(chat: &Chat, id: &str) -> Done<Next> {
    require_idle(chat)?;
    if !id.is_empty() {
        return switch(chat, Some(id)).await;
    }
    let history = chat.client.history()?;
    let mut stored = blocking(move || history.list()).await?;
    stored.retain(|it| it.id != chat.session.id() && it.problem.is_none());
    if stored.is_empty() {
        chat.ui.note("This workspace has no other stored session.");
        return Ok(Next::Stay);
    }
    let describe = |it: &StoredSession| {
        let title = Line::plain(&it.title)
            .clipped(TITLE_WIDTH)
            .padded(TITLE_WIDTH + 2);
        (title.text().to_owned(), ago(it.updated))
    };
    let list = Question::list(
        "Resume which session?",
        stored.iter().map(describe).collect(),
    );
    match chat.ui.ask(list).await {
        Reply::Item(index) => switch(chat, Some(&stored[index].id)).await,
        _ => Ok(Next::Stay),
    }
}

pub(super) async fn clear(chat: &Chat) -> Done<Next> {
    let next = switch(chat, None).await?;
    (chat.ui).update(|view| view.wants_clearing = matches!(next, Next::Switch(_)));
    Ok(next)
}

/// The mode and the model carry over. Grants that were not saved do not, and nor do jobs.
pub(super) async fn switch(chat: &Chat, stored: Option<&str>) -> Done<Next> {
    require_idle(chat)?;
    let running = chat.session.jobs().iter().filter(|job| job.running).count();
    let question = Question::keys("Leave this session?", [('y', "yes"), ('n', "no")]);
    let question = question.text(&format!("That ends {}.", counted(running, "running job")));
    if running > 0 && !chat.ui.confirm(question).await {
        return Ok(Next::Stay);
    }
    let settings = chat.settings.reload()?;
    let client = client(&settings, Some(chat.session.model()), &chat.instructions)?;
    let session = match stored {
        Some(id) => client.resume(id).await?,
        None => client.session().await?,
    };
    session.set_mode(chat.session.mode());
    settings
        .notices()
        .iter()
        .for_each(|notice| chat.ui.warn(notice));
    if stored.is_none() {
        chat.ui.note("This is a new session.");
    }
    Ok(Next::Switch(
        Chat::new(
            &chat.ui,
            settings,
            chat.instructions.clone(),
            client,
            session,
        )
        .into(),
    ))
}
