//! Works out what the sandbox withheld from a command that failed.
//!
//! Mounts refuse in silence, so the evidence is what the command printed and what it said. Every
//! path found there is put to the policy, and only what the policy does withhold is reported.

mod credentials;
pub(crate) mod mentions;
mod withheld;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::git::enclosing_work_tree;
use crate::git::layout::is_dot_git;
use crate::notice::Cause;
use crate::paths::classify::by_name;
use crate::paths::roots::reserved_at;
use crate::{Access, Decision, Grant, Notice, PathPolicy, Rule};
use mentions::{Intent, Mention};
pub use withheld::Withheld;

const MOST_REFUSALS: usize = 5;

/// A command that printed more has said why it failed, and its words would only mislead.
const MOST_LINES_OF_SILENCE: usize = 5;

/// The sandbox has its own of these, and nothing of the host's is missed in them.
const PRIVATE: &[&str] = &["/dev", "/proc", "/sys"];

/// Explains the failure of `command`, which ran in `cwd` and printed `output`. When that says
/// next to nothing, the command's own words are examined.
pub fn refusals(policy: &PathPolicy, command: &str, cwd: &Path, output: &str) -> Vec<Notice> {
    let case = Case::new(policy, command, cwd);
    let mut found = case.examine(mentions::in_output(output));
    if found.is_empty() && output.lines().nth(MOST_LINES_OF_SILENCE).is_none() {
        found = case.examine(mentions::in_command(command));
    }
    if output.contains("not a git repository") || (output.is_empty() && case.runs_git()) {
        let outside = case.repository_outside();
        found.extend(outside.filter(|it| !found.contains(it)));
    }
    let missed = credentials::missed(policy, command, output);
    found.extend(missed.filter(|new| !found.iter().any(|old| origin(old) == origin(new))));
    found
}

/// Explains what a command was refused although it succeeded. `git switch` does, when it could not
/// replace a protected file.
pub fn refusals_despite_success(
    policy: &PathPolicy,
    command: &str,
    cwd: &Path,
    output: &str,
) -> Vec<Notice> {
    let blocked = [
        "Device or resource busy",
        "Read-only file system",
        "error: unable to ",
    ];
    let is_blocked = |text: &&str| blocked.iter().any(|phrase| text.contains(phrase));
    if !is_blocked(&output) {
        return Vec::new();
    }
    let lines: Vec<_> = output.lines().filter(is_blocked).collect();
    Case::new(policy, command, cwd).examine(mentions::in_output(&lines.join("\n")))
}

/// The grant that would let a file tool read or write `path`, if it is one to suggest.
pub fn grant_for_tool(policy: &PathPolicy, path: &Path, writes: bool) -> Option<Grant> {
    let path = policy.resolve(path);
    if writes {
        let notice = Case::new(policy, "", policy.workspace()).judge(&path, Intent::Write)?;
        return notice.grant().cloned();
    }
    let is_withheld = policy.judge_resolved(&path).access == Access::Outside && path.exists();
    is_withheld.then_some(Grant::ReadRoot(path))
}

struct Case<'a> {
    policy: &'a PathPolicy,
    cwd: PathBuf,
    command: &'a str,
}

impl<'a> Case<'a> {
    fn new(policy: &'a PathPolicy, command: &'a str, cwd: &Path) -> Self {
        Self {
            policy,
            cwd: policy.resolve(cwd),
            command,
        }
    }

    fn examine(&self, mentions: Vec<Mention<'_>>) -> Vec<Notice> {
        // A shell says "No such file" of a redirection too; only the command shows it was a write.
        let mut written = mentions::in_command(self.command);
        written.retain(|mention| mention.intent != Intent::Read);
        let mut found: Vec<Notice> = Vec::new();
        for mut mention in mentions {
            if mention.intent == Intent::Read && written.iter().any(|w| w.text == mention.text) {
                mention.intent = Intent::Write;
            }
            let refusal = self
                .places(&mention)
                .iter()
                .find_map(|path| self.judge(path, mention.intent));
            found.extend(refusal.filter(|new| !found.iter().any(|old| origin(old) == origin(new))));
            if found.len() == MOST_REFUSALS {
                break;
            }
        }
        found
    }

    /// Where a mention may point.
    fn places(&self, mention: &Mention<'_>) -> Vec<PathBuf> {
        let in_home = ["~/", "$HOME/", "${HOME}/"]
            .iter()
            .find_map(|home| mention.text.strip_prefix(home));
        let named = match (in_home, self.policy.home()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(mention.text),
        };
        let mut path = self.policy.resolve(self.cwd.join(&named));
        if let Some(top) = self.policy.whole_repository().filter(|_| self.runs_git())
            && !path.exists()
            && named.iter().next().is_some_and(|it| top.join(it).exists())
        {
            path = self.policy.resolve(top.join(&named));
        }
        let is_real = path.symlink_metadata().is_ok();
        let mut places = Vec::from_iter((is_real || mention.is_surely_a_path).then_some(path));
        // The command may have changed its folder, and git names files from the top of its own.
        if !is_real && named.is_relative() && mention.is_surely_a_path {
            let masked = self.policy.masks().iter().map(|mask| &mask.path);
            let inside = masked.filter(|path| path.starts_with(self.policy.workspace()));
            places.extend(
                inside
                    .filter(|path| path.ends_with(&named))
                    .take(1)
                    .cloned(),
            );
        }
        places
    }

    fn judge(&self, path: &Path, intent: Intent) -> Option<Notice> {
        // No grant helps there.
        if (self.policy.homes_folder()).is_some_and(|homes| path.starts_with(homes)) {
            return None;
        }
        let decision = self.policy.judge_for_commands(path);
        if decision.access == Access::Outside
            && reserved_at(&self.policy.base.options, path).is_some()
        {
            return None;
        }
        let mut settings = self.policy.settings_files().iter();
        let has_stand_in = settings.any(|it| self.policy.resolve(&it.path) == path);
        match (decision.access, intent) {
            // Commands read a copy.
            (_, Intent::Read) if has_stand_in && decision.rule != Rule::Hidden => None,
            (_, Intent::Read) if self.policy.has_copy(path) && !self.runs_git() => None,
            (Access::Outside | Access::Hidden, _)
                if has_stand_in && decision.rule != Rule::Hidden =>
            {
                Some(self.policy.notice(Cause::HostsOwn, path))
            }
            (Access::ReadOnly | Access::ReadWrite, Intent::Read) => None,
            (Access::ReadWrite, Intent::Write) => None,
            (Access::ReadWrite, Intent::Remove) => self.pinned(path),
            _ if decision.rule.is_protection() => Some(self.protection(path, decision)),
            _ if decision.rule == Rule::Cache || PRIVATE.iter().any(|p| path.starts_with(p)) => {
                None
            }
            _ if decision.rule == Rule::NoWritableRoots => {
                Some(self.policy.notice(Cause::NoWritableRoots(decision), path))
            }
            (Access::Outside, Intent::Read) => {
                let is_withheld = path.exists() && !self.is_in_rootfs(path);
                let notice = is_withheld.then(|| self.policy.notice(Cause::Outside, path))?;
                Some(notice.with_grant(Grant::ReadRoot(path.to_owned())))
            }
            (access, _) => {
                let existing = path.ancestors().find(|above| above.exists())?;
                let cause = match access {
                    Access::Outside
                        if path.parent().is_some_and(|folder| self.is_scratch(folder))
                            && !path.is_dir() =>
                    {
                        return None;
                    }
                    Access::Outside if self.is_scratch(existing) => return None,
                    Access::Outside => Cause::Outside,
                    _ => Cause::ReadOnly,
                };
                // Removing or replacing a file changes its folder.
                let is_entry = intent == Intent::Remove && existing == path;
                let root = path.parent().filter(|_| is_entry).unwrap_or(existing);
                Some(self.unwritable(cause, path, root))
            }
        }
    }

    fn protection(&self, path: &Path, decision: Decision) -> Notice {
        let is_in_work_tree = !path.iter().any(|part| part == ".git");
        let can_be_unprotected = decision.rule.can_be_unprotected();
        let cause = Cause::Protected {
            blocks_git: self.runs_git() && path.is_file() && is_in_work_tree,
            unprotect: can_be_unprotected.then(|| self.policy.display(&decision.origin)),
            decision,
        };
        self.policy.notice(cause, path)
    }

    /// Suggests making `root` writable, unless that would open far more, or what the host runs.
    fn unwritable(&self, cause: Cause, path: &Path, root: &Path) -> Notice {
        let top = enclosing_work_tree(self.policy.workspace());
        if let Some(top) = top.filter(|top| path.starts_with(top.join(".git"))) {
            return Cause::RepositoryOutside.at(top);
        }
        let is_broad =
            self.is_in_rootfs(root) || self.policy.home().is_some_and(|it| it.starts_with(root));
        let notice = |cause| self.policy.notice(cause, path);
        match () {
            () if self.is_run_by_host(path) => notice(Cause::HostsOwn),
            () if is_broad || self.programs().any(|it| it.starts_with(root)) => notice(cause),
            () => notice(cause).with_grant(Grant::WritableRoot(root.to_owned())),
        }
    }

    /// Whether `path` is a program, a library or a setting that is used outside the sandbox.
    fn is_run_by_host(&self, path: &Path) -> bool {
        let home = self.policy.home().map(|home| self.policy.resolve(home));
        let in_home = home.and_then(|home| path.strip_prefix(home).ok()?.iter().next());
        // There programs keep their settings and plugins, and caches of code.
        let is_dotted = |name: &OsStr| name.as_bytes().starts_with(b".") || name == "Library";
        let mut provided = self.policy.provided().iter();
        in_home.is_some_and(is_dotted)
            || provided.any(|it| path.starts_with(&it.path))
            || self.programs().any(|folder| path.starts_with(folder))
            || path.ancestors().any(is_dot_git)
            || by_name(path, usize::MAX).is_some()
    }

    /// The folders on the user's `PATH`.
    fn programs(&self) -> impl Iterator<Item = PathBuf> {
        let path = self.policy.variables().get("PATH").unwrap_or_default();
        let folders = std::env::split_paths(path).filter(|it| it.is_absolute());
        folders.map(|it| self.policy.resolve(it))
    }

    fn pinned(&self, path: &Path) -> Option<Notice> {
        let pin = self.policy.pins().iter().find(|pin| *pin == path)?;
        let inside = self
            .policy
            .masks()
            .iter()
            .find(|mask| mask.path.starts_with(pin));
        let inside = inside.map(|mask| self.policy.display(&mask.path));
        Some(self.policy.notice(Cause::Pinned(inside), pin))
    }

    fn repository_outside(&self) -> Option<Notice> {
        let top = enclosing_work_tree(self.policy.workspace())?;
        let is_outside =
            self.policy.judge_for_commands(&top.join(".git")).access == Access::Outside;
        let notice = is_outside.then(|| Cause::RepositoryOutside.at(top))?;
        Some(notice.with_grant(Grant::ReadRoot(top.to_owned())))
    }

    fn runs_git(&self) -> bool {
        has_word(self.command, "git")
    }

    /// Whether the sandbox has a writable folder of its own at `folder`.
    fn is_scratch(&self, folder: &Path) -> bool {
        let home = self.policy.home();
        folder == Path::new("/tmp")
            || home.is_some_and(|home| folder == home || folder == home.join(".cache"))
    }

    /// Whether the sandbox has a folder at `path`, though not the host's.
    fn is_in_rootfs(&self, path: &Path) -> bool {
        let roots = self.policy.roots().iter().map(|root| &root.path);
        let provided = self.policy.provided().iter().map(|provided| &provided.path);
        self.is_scratch(path) || roots.chain(provided).any(|inner| inner.starts_with(path))
    }
}

fn has_word(text: &str, word: &str) -> bool {
    // A name may end a sentence, but `git.txt` is no program.
    let mut words = text.split(|c: char| !c.is_alphanumeric() && !"-._".contains(c));
    words.any(|it| it.trim_end_matches('.') == word)
}

/// The root to grant, or the path that a rule names. Refusals that share it are told as one.
fn origin(notice: &Notice) -> Option<&Path> {
    match (notice.grant(), Cause::of(notice)) {
        (Some(Grant::ReadRoot(root) | Grant::WritableRoot(root)), _) => Some(root),
        (_, Cause::Protected { decision, .. } | Cause::NoWritableRoots(decision)) => {
            Some(&decision.origin)
        }
        _ => notice.path(),
    }
}
