//! Derives from the rules what a sandbox that works by mounts has to mask and hold in place.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::policy::Actor;
use super::{Access, Mask, MountKind, PathPolicy, Rule, is_within};
use crate::disk::{Disk, Entry};

/// The protected paths that exist, where a command would otherwise have more access.
pub(super) fn masks(policy: &PathPolicy, disk: &mut Disk) -> Vec<Mask> {
    let provided = policy.provided().iter();
    let provided = provided.filter(|provided| !matches!(provided.kind, MountKind::Link(_)));
    // A root that lies inside a protected folder is masked itself.
    let mut places: BTreeSet<&Path> = provided.map(|provided| &*provided.path).collect();
    places.extend(policy.roots.iter().map(|root| &*root.path));
    places.extend(policy.protected.values().map(|rule| &*rule.origin));

    let mut masks: Vec<Mask> = Vec::new();
    let mut around: Vec<(&Path, Access)> = Vec::new();
    for path in places {
        let granted = policy.grant_on(path, Actor::Command).access;
        let Some(Entry::Node(node)) = granted.can_read().then(|| disk.entry(path)) else {
            continue;
        };
        around.retain(|(above, _)| path.starts_with(above) && !policy.is_around_draft(above, path));
        let ruling = policy.rule_on(path, node.is_dir, Actor::Command);
        let is_root = policy.roots.iter().any(|root| root.path == path);
        let is_needed = match around.last() {
            _ if ruling.access == granted => false,
            Some((_, Access::Hidden)) => false,
            Some(_) => ruling.access == Access::Hidden || is_root,
            None => true,
        };
        if is_needed {
            around.push((path, ruling.access));
            masks.push(Mask {
                path: path.to_owned(),
                access: ruling.access,
                rule: ruling.rule,
                is_dir: node.is_dir,
                identity: node.identity,
            });
        }
    }
    masks
}

/// What a command could rename to get out from under a mask: its folders, and the `links` to it.
pub(super) fn pins(policy: &PathPolicy, links: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let masks = policy.masks.iter().map(|mask| &mask.path);
    let fixed = masks.chain(policy.roots.iter().map(|root| &root.path));
    let starts = fixed
        .filter_map(|path| path.parent())
        .chain(links.iter().map(|l| &**l));
    let mut pins = BTreeSet::new();
    for start in starts {
        let can_move = |path: &&Path| {
            path.parent()
                .is_some_and(|above| policy.is_in_writable_root(above))
        };
        pins.extend(start.ancestors().take_while(can_move));
    }
    pins.retain(|pin| policy.rule_on(pin, true, Actor::Command).access.can_write());
    pins.into_iter().map(Path::to_owned).collect()
}

pub(super) fn hide_in_a_root(policy: &PathPolicy) -> bool {
    let mut hidden = policy.protected().filter(|it| match it.rule {
        Rule::Hidden | Rule::Lent | Rule::Placeholders => true,
        // A grant of the home folder would otherwise pay for each that the user lacks.
        Rule::Credentials => policy.masks.iter().any(|mask| mask.path == it.origin),
        _ => false,
    });
    let is_in_a_root = |path: &Path| policy.roots.iter().any(|it| is_within(path, &it.path));
    !policy.ignore_files.is_empty() || hidden.any(|it| is_in_a_root(&it.origin))
}
