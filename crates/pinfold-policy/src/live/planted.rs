//! Tells the user when something that the host would run appears during a session.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::paths::Hazard;
use crate::{PathPolicy, Rule};

const MOST_AT_ONCE: usize = 10;

#[derive(Default)]
pub(super) struct Planted {
    /// Hazards that were there from the start, or have been reported.
    known: HashSet<(PathBuf, String)>,
}

impl Planted {
    pub(super) fn accept(&mut self, hazards: &[Hazard]) {
        self.known = hazards.iter().map(identity).collect();
    }

    /// Notices for those of `hazards` that appeared where, `before`, a command could write.
    pub(super) fn report(
        &mut self,
        hazards: &[Hazard],
        before: &PathPolicy,
        now: &PathPolicy,
    ) -> Vec<String> {
        let mut notices = Vec::new();
        for hazard in hazards {
            let is_new = self.known.insert(identity(hazard));
            if is_new
                && (was_open(before, &hazard.path) || was_open(before, &hazard.target))
                && !came_with_checkout(hazard, before, now)
            {
                notices.push(format!(
                    "{} appeared during this session and {}. The sandbox protects it from now on. \
                     Unless you made it yourself, review it before you work here outside the sandbox",
                    now.display(&hazard.path),
                    hazard.what,
                ));
            }
        }
        self.accept(hazards);
        if notices.len() > MOST_AT_ONCE {
            let more = notices.len() - MOST_AT_ONCE;
            notices.truncate(MOST_AT_ONCE);
            notices.push(format!(
                "{more} more things that the host would run appeared as well"
            ));
        }
        notices
    }
}

fn identity(hazard: &Hazard) -> (PathBuf, String) {
    (hazard.path.clone(), hazard.what.clone())
}

/// Whether `path` was in a writable root and under no mask. Otherwise the host made it.
fn was_open(policy: &PathPolicy, path: &Path) -> bool {
    let mut roots = policy.roots().iter();
    roots.any(|root| root.writable && path.starts_with(&root.path))
        && !policy
            .masks()
            .iter()
            .any(|mask| path.starts_with(&mask.path))
}

/// Whether the hazard is a project's own `.envrc` or the like, in a fresh clone or worktree.
fn came_with_checkout(hazard: &Hazard, before: &PathPolicy, now: &PathPolicy) -> bool {
    let is_fresh_checkout = |folder: &Path| {
        let mut known = before.repositories().iter();
        folder.join(".git").exists() && !known.any(|r| r.work_tree.as_deref() == Some(folder))
    };
    let decision = now.judge_for_commands(&hazard.target);
    let mut above = hazard.path.ancestors().skip(1);
    decision.rule == Rule::RunByHost
        && above.any(|folder| !now.workspace().starts_with(folder) && is_fresh_checkout(folder))
}
