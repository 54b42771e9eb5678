//! What the commands' Landlock domains allow, and so where the kernel may open a file by itself.
//!
//! Handing a descriptor over costs several times as much as letting a call go on. But the kernel
//! reads the path anew, so a racing thread can reach all that its domain allows. A read is therefore
//! let go only while no domain allows anything that the policy hides.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pinfold_policy::{Access, PathPolicy, is_within};
use rustix::fs::Access as Permission;
use rustix::io::Errno;

use crate::exact::Identity;
use crate::lock;

/// A path, and the file that was there when it got its rule. The rule stays with that file.
pub(super) type Ruled = (PathBuf, Identity);

/// The domains of one session's commands, past and present.
#[derive(Default)]
pub(super) struct Domains(Mutex<Allowed>);

#[derive(Default)]
struct Allowed {
    /// What one domain or another allows, apart from the session's private folders.
    by_any: BTreeSet<PathBuf>,
    /// The roots and provided folders that every one allows whole. `None` until there is one.
    by_all: Option<Vec<Ruled>>,
    /// The generation of the policy to which `by_any` was last held.
    checked: Option<u64>,
}

impl Domains {
    /// Takes note of a domain that has these `rules`, before any command is in it.
    pub(super) fn add(&self, policy: &PathPolicy, rules: &[Ruled]) {
        let allowed = &mut *lock(&self.0);
        let whole = rules
            .iter()
            .filter(|(path, _)| given(policy).any(|it| it == path));
        let whole = Vec::from_iter(whole.cloned());
        (allowed.by_all.get_or_insert_with(|| whole.clone())).retain(|it| whole.contains(it));
        for (path, _) in rules {
            if allowed.by_any.insert(path.clone()) {
                allowed.checked = None;
            }
        }
    }

    /// Whether the kernel would let any command read `path`, and let none read a hidden one.
    pub(super) fn suffice_for(&self, policy: &PathPolicy, path: &Path) -> bool {
        let allowed = &mut *lock(&self.0);
        let generation = Some(policy.generation());
        if allowed.checked < generation {
            allowed.checked = generation;
            if allowed.exceeds(policy) {
                // A domain cannot be narrowed from outside, so this is for good.
                allowed.by_all = Some(Vec::new());
            }
        }
        let mut whole = allowed.by_all.iter().flatten();
        whole.any(|(folder, identity)| is_within(path, folder) && identity.is_at(folder))
    }
}

impl Allowed {
    fn exceeds(&self, policy: &PathPolicy) -> bool {
        let is_allowed = |path: &Path| path.ancestors().any(|it| self.by_any.contains(it));
        let is_withdrawn = |path: &PathBuf| {
            let decision = policy.judge_for_commands(path);
            // One that is itself hidden matters only if it is exposed.
            !decision.access.can_read()
                && (decision.access, &decision.origin) != (Access::Hidden, path)
        };
        let overlaps = |mount: &PathBuf| {
            is_allowed(mount) || self.by_any.iter().any(|it| is_within(it, mount))
        };
        policy.has_secrets()
            || exposed(policy).any(is_allowed)
            || self.by_any.iter().any(is_withdrawn)
            || kernel_mounts().is_none_or(|mounts| mounts.iter().any(overlaps))
    }
}

/// The file systems of which the broker gives less than the policy does. `None` if one is unknown.
fn kernel_mounts() -> Option<Vec<PathBuf>> {
    let table = std::fs::read("/proc/self/mounts").ok()?;
    let table = String::from_utf8_lossy(&table);
    let points = table.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (point, kind) = fields.next().zip(fields.next())?;
        ["proc", "sysfs", "devtmpfs", "devpts"]
            .contains(&kind)
            .then_some(point)
    });
    let is_plain = |point: &str| !point.contains(['\\', char::REPLACEMENT_CHARACTER]);
    (points.chain(["/dev"]))
        .map(|it| is_plain(it).then(|| it.into()))
        .collect()
}

/// The roots, and then what is provided.
pub(super) fn given(policy: &PathPolicy) -> impl Iterator<Item = &PathBuf> {
    let roots = policy.roots().iter().map(|root| &root.path);
    roots.chain(policy.provided().iter().map(|provided| &provided.path))
}

/// The hidden paths in what is [`given`] that file permissions do not keep from commands.
pub(super) fn exposed(policy: &PathPolicy) -> impl Iterator<Item = &Path> {
    let hidden = policy.protected().filter(|it| it.access == Access::Hidden);
    hidden.map(|it| &*it.origin).filter(|path| {
        let mut provided = policy.provided().iter();
        policy.roots().iter().any(|it| is_within(path, &it.path))
            || (provided.any(|it| is_within(path, &it.path)) && may_be_read(path))
    })
}

/// Now, or once the user has made it.
fn may_be_read(path: &Path) -> bool {
    let may_make = |folder| match rustix::fs::access(folder, Permission::WRITE_OK) {
        Err(Errno::NOENT) => None,
        outcome => Some(outcome != Err(Errno::ACCESS)),
    };
    match rustix::fs::access(path, Permission::READ_OK) {
        Err(Errno::ACCESS) => false,
        Err(Errno::NOENT) => path.ancestors().skip(1).find_map(may_make) != Some(false),
        _ => true,
    }
}
