//! `/undo`, `/redo` and `/diff`

use std::collections::HashSet;
use std::path::PathBuf;

use pinfold::undo::{Change, Plan, Request, Timeline};

use super::{Done, require_idle};
use crate::chat::{Chat, blocking};
use crate::text::Line;
use crate::text::diff::Diff;
use crate::text::figures::counted;
use crate::text::style::{FAINT, STRONG};
use crate::view::{Question, Reply};

/// Of the paths that the model is told of.
const MOST_NAMED: usize = 20;

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Undo,
    Redo,
}

fn timeline(chat: &Chat) -> Done<Timeline> {
    let none = "No steps are kept: set HOME or XDG_STATE_HOME to give them a place.";
    Ok(chat
        .session
        .toolbox()
        .sandbox()
        .timeline()
        .or(Err(none))?
        .clone())
}

pub(super) async fn diff(chat: &Chat) -> Done {
    let store = timeline(chat)?;
    let text = blocking(move || store.diff(None)).await?;
    let Some(diff) = Some(text)
        .filter(|text| !text.is_empty())
        .map(|text| Diff::parse(&text))
    else {
        chat.ui.note("No turn has changed a file.");
        return Ok(());
    };
    let total = Line::new(format!("{} ", counted(diff.files, "file")), FAINT).then(&diff.tally());
    let rows = diff
        .rows
        .into_iter()
        .map(|(margin, text)| margin.then(&text));
    chat.ui
        .print(rows.chain([Line::default(), total]).collect());
    Ok(())
}

pub(super) async fn travel(chat: &Chat, direction: Direction) -> Done {
    require_idle(chat)?;
    let (verb, done, request) = match direction {
        Direction::Undo => ("undo", "undone", Request::latest()),
        Direction::Redo => ("redo", "put back", Request::redo()),
    };
    let Some(plan) = plan(chat, request).await? else {
        chat.ui.note(format!("There is nothing to {verb}."));
        return Ok(());
    };
    let question = Question::keys(format!("Go ahead and {verb}?"), [('y', "yes"), ('n', "no")]);
    let changed = match (chat
        .ui
        .confirm(question.text(&plan.to_string()).skimmable()))
    .await
    {
        true => apply(chat, plan).await?,
        false => None,
    };
    match changed {
        None => chat.ui.note("Nothing was changed."),
        Some(paths) if paths.is_empty() => {}
        Some(paths) => chat.session.note(format!(
            "The user has {done} an earlier turn's changes to files, among them: {paths}. Read a file again before you rely on it."
        )),
    }
    Ok(())
}

pub(super) async fn plan(chat: &Chat, request: Request) -> Done<Option<Plan>> {
    let store = timeline(chat)?;
    blocking(move || store.plan(&request)).await
}

/// Asks about each conflict, and names some of the paths that changed. `None` if the user backs out.
pub(super) async fn apply(chat: &Chat, plan: Plan) -> Done<Option<String>> {
    let Some(agreed) = settle_conflicts(chat, &plan).await else {
        return Ok(None);
    };
    let is_taken = |change: &&Change| change.conflict().is_none() || agreed.contains(change.path());
    let paths = plan
        .changes()
        .filter(is_taken)
        .map(|change| change.path().to_string_lossy());
    let paths = Vec::from_iter(paths.take(MOST_NAMED)).join(", ");
    let store = timeline(chat)?;
    let outcome =
        blocking(move || store.apply(&plan, |change| agreed.contains(change.path()))).await?;
    match outcome.has_failures() {
        true => chat.ui.fail(&outcome),
        false => chat.ui.note(outcome.to_string()),
    }
    Ok(Some(if outcome.changed() > 0 {
        paths
    } else {
        String::new()
    }))
}

/// The paths that the user lets be overwritten, unless they back out.
async fn settle_conflicts(chat: &Chat, plan: &Plan) -> Option<HashSet<PathBuf>> {
    let mut agreed = HashSet::new();
    for change in plan.conflicts() {
        let Some(conflict) = change.conflict() else {
            continue;
        };
        let question = Question::keys(
            "Overwrite it?",
            [('y', "overwrite"), ('n', "keep it as it is")],
        )
        .line(Line::new(change.to_string(), STRONG))
        .text(&format!("This needs a yes of its own: {conflict}."));
        match chat.ui.ask(question).await {
            Reply::Key('y') => _ = agreed.insert(change.path().to_owned()),
            Reply::Key(_) => {}
            _ => return None,
        }
    }
    Some(agreed)
}
