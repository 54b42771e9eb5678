//! `/addpath`, `/allowhost`, `/secret`, and the offer of a grant after a refusal.

use std::path::{Path, PathBuf};

use pinfold::Grant;
use pinfold::settings::Saved;

use super::{Done, misuse, parse};
use crate::chat::{Chat, blocking};
use crate::text::Line;
use crate::text::style::STRONG;
use crate::view::{Question, Reply};

pub(super) async fn add_path(chat: &Chat, arguments: &str) -> Done {
    let ([writes, saves], path) = parse(arguments, ["--rw", "--save"]);
    if path.is_empty() || path.starts_with("--") {
        return Err(misuse("/addpath"));
    }
    let path = resolve(chat, path);
    let grant = if writes {
        Grant::WritableRoot
    } else {
        Grant::ReadRoot
    };
    give(chat, grant(path), saves).await
}

pub(super) async fn allow_host(chat: &Chat, arguments: &str) -> Done {
    match parse(arguments, ["--save"]) {
        (_, "") => Err(misuse("/allowhost")),
        ([saves], host) => give(chat, Grant::Host(host.into()), saves).await,
    }
}

pub(super) async fn secret(chat: &Chat, arguments: &str) -> Done {
    match parse(arguments, ["--save"]) {
        (_, "") => Err(misuse("/secret")),
        ([saves], rule) => give(chat, Grant::Secret(rule.into()), saves).await,
    }
}

/// A path as the user typed it: relative to the workspace, or to `~`.
pub(super) fn resolve(chat: &Chat, typed: &str) -> PathBuf {
    let home = chat.settings.variable("HOME").map(Path::new);
    let path = match (Path::new(typed).strip_prefix("~"), home) {
        (Ok(inside), Some(home)) if home.is_absolute() => home.join(inside),
        _ => typed.into(),
    };
    chat.session.toolbox().sandbox().why(path).path
}

pub(crate) async fn offer(chat: &Chat, grant: Grant) -> Done {
    if chat.offered.borrow().contains(&grant) {
        return Ok(());
    }
    chat.offered.borrow_mut().push(grant.clone());
    let choices = match grant {
        Grant::Remote(_) => vec![('y', "yes, from now on"), ('n', "no")],
        _ => vec![
            ('y', "yes, this session"),
            ('s', "yes, and save"),
            ('n', "no"),
        ],
    };
    let question = Question::keys("Widen the sandbox?", choices)
        .text("Something was refused in that turn. This would have allowed it:")
        .line(Line::new(grant.to_string(), STRONG));
    match chat.ui.ask(question).await {
        Reply::Key(key @ ('y' | 's')) => give(chat, grant, key == 's').await,
        _ => Ok(()),
    }
}

pub(crate) async fn give(chat: &Chat, grant: Grant, saves: bool) -> Done {
    let (session, granted) = (chat.session.clone(), grant.clone());
    blocking(move || session.grant(&granted)).await?;
    chat.offered.borrow_mut().push(grant.clone());
    if matches!(grant, Grant::Host(_) | Grant::Secret(_)) {
        chat.allowed.borrow_mut().push(grant.to_string());
    }
    let choice = Saved::of(&grant);
    let saved = chat.save(choice.filter(|_| saves).as_slice())?;
    chat.ui.note(format!("Granted {grant}.{saved}"));
    Ok(())
}
