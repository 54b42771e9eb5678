//! What a sandbox has been refused, granted and asked. All of it is masked on the way in.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use pinfold_gate::{Decision, SecretUse};
use pinfold_policy::Secrets;
use pinfold_policy::notice::Cause;
use serde::{Deserialize, Serialize};

use super::log::{Item, Writer};
use crate::{Action, Approval, Grant, Notice, NoticeKind, lock};

const MOST_REFUSALS: usize = 100;

/// Commands choose much of the text.
const MOST_TEXT_BYTES: usize = 2 << 10;

/// Something that the sandbox refused. Its text is untrusted: escape it before showing it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Refusal {
    /// What was refused, and why.
    pub text: String,
    /// The grant that would lift it, if one would.
    pub grant: Option<Grant>,
    /// How often it has happened.
    pub count: u64,
}

/// Clones share everything.
#[derive(Clone)]
pub(crate) struct Activity {
    secrets: Secrets,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    refusals: VecDeque<Refusal>,
    grants: Vec<Grant>,
    questions: BTreeMap<u64, String>,
    asked: u64,
    log: Option<Writer>,
}

/// Lists a question until it is dropped.
pub(crate) struct Question(Activity, u64);

impl Activity {
    pub(crate) fn new(secrets: Secrets) -> Self {
        let state = Arc::default();
        Self { secrets, state }
    }

    pub(crate) fn connection(&self, decision: &Decision) {
        let remedy = decision.remedy().map(|rule| Grant::Host(rule.to_string()));
        let grant = self.unless_secret(remedy);
        if !decision.is_allowed() {
            self.remember(self.clean(&decision.to_string()), grant.clone());
        }
        self.log(|| Item::Connection {
            destination: self.clean(&decision.destination().to_string()),
            allowed: decision.is_allowed(),
            text: self.clean(&decision.to_string()),
            grant,
        });
    }

    pub(crate) fn secret(&self, used: &SecretUse) {
        self.log(|| Item::Secret {
            name: used.name.clone(),
            destination: self.clean(&used.destination.to_string()),
            method: self.clean(&used.method),
            path: self.clean(&used.path),
        });
    }

    pub(crate) fn notices(&self, notices: &[Notice]) {
        use NoticeKind::{ConnectionRefused, Held, PathProtected, PathRefused, Withheld};
        for notice in notices {
            let text = || self.clean(&notice.to_string());
            match (notice.kind(), Cause::of(notice)) {
                // The gate told of each as it happened.
                (
                    ConnectionRefused,
                    Cause::Refused(..) | Cause::MoreRefused | Cause::Masked(..),
                ) => {}
                (_, Cause::Placeholders(..)) => self.log(|| Item::Notice { text: text() }),
                (ConnectionRefused | PathRefused | PathProtected | Withheld, _) => {
                    self.refusal(&notice.to_string(), notice.grant().cloned());
                }
                (Held, _) => self.log(|| Item::Held { text: text() }),
                _ => self.log(|| Item::Notice { text: text() }),
            }
        }
    }

    pub(crate) fn refusal(&self, text: &str, grant: Option<Grant>) {
        let (text, grant) = (self.clean(text), self.unless_secret(grant));
        self.remember(text.clone(), grant.clone());
        self.log(|| Item::Refusal { text, grant });
    }

    pub(crate) fn granted(&self, grant: &Grant) {
        let mut state = lock(&self.state);
        if !state.grants.contains(grant) {
            state.grants.push(grant.clone());
        }
        drop(state);
        self.log(|| Item::Grant {
            text: self.clean(&grant.to_string()),
            grant: self.unless_secret(Some(grant.clone())),
        });
    }

    pub(crate) fn revoked(&self, root: &std::path::Path) {
        let is_that_root = |grant: &Grant| matches!(grant, Grant::ReadRoot(path) | Grant::WritableRoot(path) if path == root);
        lock(&self.state).grants.retain(|it| !is_that_root(it));
    }

    pub(super) fn attached(&self, command: &str) {
        self.log(|| Item::Attach {
            text: self.clean(command),
        });
    }

    pub(crate) fn ask(&self, approval: &Approval) -> Question {
        let subject = match &approval.action {
            Action::Command { command, .. } => format!("run {command}"),
            Action::Connect { host, port } => format!("connect to {host}:{port}"),
            Action::Call { .. } => format!("call {}", approval.tool),
            Action::Write { paths, .. } => {
                let paths = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
                format!("change {}", paths.join(", "))
            }
        };
        let subject = self.clean(&subject);
        let mut state = lock(&self.state);
        let number = state.asked;
        state.asked += 1;
        state.questions.insert(number, subject);
        Question(self.clone(), number)
    }

    pub(super) fn refusals(&self) -> Vec<Refusal> {
        lock(&self.state).refusals.clone().into()
    }

    pub(super) fn grants(&self) -> Vec<Grant> {
        lock(&self.state).grants.clone()
    }

    pub(super) fn questions(&self) -> Vec<String> {
        lock(&self.state).questions.values().cloned().collect()
    }

    /// Returns the writer that there was.
    pub(super) fn set_log(&self, log: Option<Writer>) -> Option<Writer> {
        std::mem::replace(&mut lock(&self.state).log, log)
    }

    /// Masked first, or the cut could leave half of a secret.
    pub(super) fn clean(&self, text: &str) -> String {
        let text = self.secrets.mask(text);
        match text.floor_char_boundary(MOST_TEXT_BYTES) {
            end if end < text.len() => format!("{}…", &text[..end]),
            _ => text.into_owned(),
        }
    }

    fn unless_secret(&self, grant: Option<Grant>) -> Option<Grant> {
        grant.filter(|grant| {
            let text = grant.to_string();
            self.clean(&text) == text
        })
    }

    fn remember(&self, text: String, grant: Option<Grant>) {
        let refusals = &mut lock(&self.state).refusals;
        let earlier = refusals.iter().position(|it| it.text == text);
        let count = (earlier.and_then(|at| refusals.remove(at))).map_or(1, |it| it.count + 1);
        if refusals.len() == MOST_REFUSALS {
            refusals.pop_front();
        }
        refusals.push_back(Refusal { text, grant, count });
    }

    fn log(&self, item: impl FnOnce() -> Item) {
        if let Some(log) = &mut lock(&self.state).log {
            log.append(item());
        }
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        lock(&self.0.state).questions.remove(&self.1);
    }
}
