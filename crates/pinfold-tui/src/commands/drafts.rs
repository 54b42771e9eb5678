//! `/apply`

use pinfold::draft::Draft;

use super::{Done, require_idle};
use crate::chat::{Chat, blocking};
use crate::text::diff::Diff;
use crate::view::Question;

const YES_OR_NO: [(char, &str); 2] = [('y', "yes"), ('n', "no")];

/// With no `name`, it applies the draft that the session is in.
pub(super) async fn apply(chat: &Chat, name: &str) -> Done {
    require_idle(chat)?;
    let sandbox = chat.session.toolbox().sandbox();
    let name = Some(name).filter(|it| !it.is_empty()).or(sandbox.draft());
    let name = name.ok_or("This session is in no draft. Name one: /apply NAME")?;
    let (drafts, own) = (sandbox.drafts()?, name.to_owned());
    let (draft, diff, plan) = blocking(move || {
        let draft = drafts.get(&own)?;
        let plan = draft.plan(&[])?;
        plan.diff().map(|diff| (draft, diff, plan))
    })
    .await?;
    if plan.is_empty() {
        chat.ui
            .note(format!("The draft {name} has nothing to apply."));
        return Ok(());
    } else if !plan.conflicts().is_empty() {
        return offer_update(chat, draft, &plan.to_string()).await;
    }

    let question = Question::keys(format!("Apply the draft {name}?"), YES_OR_NO);
    let question = question
        .text(&plan.to_string())
        .body(Diff::parse(&diff).rows);
    if !chat.ui.confirm(question.skimmable()).await {
        chat.ui.note("Nothing was changed.");
        return Ok(());
    }
    let outcome = blocking(move || plan.apply()).await?;
    chat.ui.note(outcome.to_string());
    if !outcome.held.is_empty() {
        chat.ui
            .note("`pinfold review` shows what is held, and accepts it.");
    }
    (chat.session).note(format!("The user has applied the draft {name}. {outcome}"));
    Ok(())
}

async fn offer_update(chat: &Chat, draft: Draft, preview: &str) -> Done {
    let title = "It has conflicts. Bring them into the draft, to be resolved there?";
    let question = Question::keys(title, YES_OR_NO).text(preview);
    if !chat.ui.confirm(question.skimmable()).await {
        chat.ui.note("Nothing was changed.");
        return Ok(());
    }
    let name = draft.name().to_owned();
    let outcome = blocking(move || draft.update()).await?;
    chat.ui.note(outcome.to_string());
    chat.session.note(format!(
        "The user has merged the workspace's changes into the draft {name}, with markers at the conflicts. {outcome}"
    ));
    Ok(())
}
