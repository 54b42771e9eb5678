//! Asks for a yes: shows exactly what it would let happen, and why it is needed.

use pinfold::settings::Saved;
use pinfold::{Action, Answer, Approval, Grant, Segment, Standing};

use crate::chat::Chat;
use crate::commands::give;
use crate::text::Line;
use crate::text::diff::Diff;
use crate::text::figures::counted;
use crate::text::style::{FAINT, NOTABLE, PLAIN, STRONG};
use crate::view::{Body, Question, Reply};

pub(crate) async fn ask(chat: &Chat, id: u64, approval: Approval) {
    if let Action::Connect { host, port, .. } = &approval.action {
        let spellings = [host.clone(), format!("{host}:{port}")];
        chat.offered.borrow_mut().extend(spellings.map(Grant::Host));
    }
    let (answer, saves) = loop {
        match chat.ui.ask(question(chat, &approval)).await {
            Reply::Key('y') => break (Answer::Once, false),
            Reply::Key(key @ ('a' | 's')) => break (Answer::Always, key == 's'),
            Reply::Key(key @ ('g' | 'l')) => {
                if open_narrowly(chat, &approval, key).await {
                    // The gate judges the waiting connection again, by the new rule.
                    break (Answer::Once, false);
                }
            }
            Reply::Key(_) => {
                let placeholder = "Optional. Enter declines, Esc goes back";
                let field = Question::field("No. What should it do instead?", "", placeholder);
                if let Reply::Text(text) = chat.ui.ask(field).await {
                    chat.ui.update(|view| view.transcript.echo(&text));
                    break (Answer::No(Some(text).filter(|it| !it.is_empty())), false);
                }
            }
            _ => {
                chat.ui.update(|view| view.interrupt());
                break (Answer::No(None), false);
            }
        }
    };
    let standing = approval.always.filter(|_| answer == Answer::Always);
    if let (true, Some(rule)) = (chat.session.answer(id, answer), standing) {
        chat.allowed.borrow_mut().push(rule.to_string());
        match chat.save(&if saves { as_saved(&rule) } else { Vec::new() }) {
            Ok(saved) => chat.ui.note(format!("Allowed from now on: {rule}.{saved}")),
            Err(trouble) => chat.ui.fail(trouble),
        }
    }
}

/// Opens a connection's destination for reading only, or with a secret. False if nothing came of it.
async fn open_narrowly(chat: &Chat, approval: &Approval, key: char) -> bool {
    let Some(Standing::Host(destination)) = &approval.always else {
        return false;
    };
    let grant = if key == 'g' {
        Grant::Host(format!("GET {destination}"))
    } else {
        let placeholder = "The name of a variable, or of a line in .env. Esc goes back";
        let field = Question::field("Which secret may go there?", "", placeholder);
        let Reply::Text(name) = chat.ui.ask(field).await else {
            return false;
        };
        Grant::Secret(format!("{}@{destination}", name.trim()))
    };
    let given = give(chat, grant, false).await;
    given.map_err(|trouble| chat.ui.fail(trouble)).is_ok()
}

fn as_saved(rule: &Standing) -> Vec<Saved> {
    match rule.clone() {
        Standing::Commands(rules) => rules.into_iter().map(Saved::AllowCommand).collect(),
        Standing::WorkspaceWrites => vec![Saved::WorkspaceWrites],
        Standing::Tool(name) => vec![Saved::Tool(name)],
        Standing::Host(destination) => vec![Saved::Host(destination)],
        _ => Vec::new(),
    }
}

fn question(chat: &Chat, approval: &Approval) -> Question {
    let mut choices = vec![('y', "yes")];
    if approval.always.is_some() {
        choices.extend([('a', "always, this session"), ('s', "always, and save")]);
    }
    if matches!(approval.action, Action::Connect { .. }) {
        choices.extend([('g', "GET only"), ('l', "lend a secret")]);
    }
    choices.push(('n', "no"));
    let titled = |title: &str| Question::keys(title, choices);
    let mut facts = vec![fact("Why", Line::plain(&approval.reason))];

    let question = match &approval.action {
        Action::Command {
            command,
            cwd,
            segments,
            ..
        } => {
            if segments
                .iter()
                .any(|part| part.text.trim() != command.trim())
            {
                facts = Vec::from_iter(segments.iter().map(|part| {
                    let named = Line::new(&part.text, NOTABLE);
                    fact("Why", named.and(format!(": {}", part.reason), PLAIN))
                }));
            }
            if cwd != chat.session.toolbox().sandbox().policy().workspace() {
                facts.insert(0, fact("Folder", Line::plain(cwd.to_string_lossy())));
            }
            let title = match chat.session.toolbox().sandbox().is_confined() {
                true => "Run this command?",
                false => "Run this command, with NO SANDBOX?",
            };
            titled(title).body(marked_command(command, segments))
        }
        Action::Write { paths, diff, .. } => {
            let diff = Diff::parse(diff);
            let size = Line::plain(counted(paths.len(), "file")).and(", ", PLAIN);
            facts.insert(0, fact("Change", size.then(&diff.tally())));
            // Where a lone heading in the diff is not the whole story, each file is named here.
            let policy = chat.session.toolbox().sandbox().policy();
            let named = paths
                .iter()
                .filter(|_| diff.files != 1 || paths.len() != 1 || approval.always.is_none());
            facts.splice(
                1..1,
                named.map(|path| fact("", Line::plain(policy.display(path)))),
            );
            titled("Make this change?").body(diff.rows).skimmable()
        }
        Action::Connect { host, port, .. } => {
            titled("Allow this connection?").line(Line::new(format!("{host}, port {port}"), STRONG))
        }
        Action::Call { arguments, .. } => titled("Call this tool?")
            .line(Line::new(&approval.tool, STRONG))
            .text(&format!("{arguments:#}")),
        other => titled("Allow this?").text(&format!("{other:#?}")),
    };
    if let Some(rule) = &approval.always {
        facts.push(fact("Always", Line::plain(format!("would allow {rule}"))));
    }
    question.line(Line::default()).body(facts)
}

fn fact(label: &str, text: Line) -> (Line, Line) {
    (Line::new(format!("{label:8}"), FAINT), text)
}

/// Every line of the command, with the parts that need a yes underlined.
fn marked_command(command: &str, segments: &[Segment]) -> Body {
    let mut needs_yes = vec![false; command.len()];
    for span in segments.iter().filter_map(|segment| segment.span.clone()) {
        needs_yes
            .get_mut(span)
            .into_iter()
            .for_each(|part| part.fill(true));
    }
    let is_whole = !needs_yes.contains(&false);
    let usual = if command.contains('\n') {
        PLAIN
    } else {
        STRONG
    };
    let mut start = 0;
    let mark = |text: &str| {
        let mut line = Line::default();
        for (at, character) in text.char_indices() {
            let style = match needs_yes[start + at] && !is_whole {
                true => NOTABLE.bold().underline(),
                false => usual,
            };
            line.push(character.to_string(), style);
        }
        start += text.len() + 1;
        (Line::new("│ ", FAINT), line)
    };
    command.split('\n').map(mark).collect()
}
