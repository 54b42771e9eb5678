//! Puts a draft's commits on top of the workspace's.

use std::io;

use super::{Git, Id, Refs, Workshop};
use crate::draft::base::Base;
use crate::draft::diff::Commit;

/// A longer line of commits comes back as a branch.
const MOST_REPLAYED: usize = 1000;
const MOST_LISTED: &str = "--max-count=1000";

impl Workshop {
    pub(super) fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        older == newer
            || self
                .text(&["merge-base", "--is-ancestor", older, newer])
                .is_ok()
    }

    /// The commits of `draft` that `base` lacks, oldest first.
    pub(in crate::draft) fn commits(&self, draft: &Refs, base: &Base) -> io::Result<Vec<Commit>> {
        let mut known = Vec::from_iter(base.refs.values().map(|it| format!("^{it}\n")));
        let mut moved = Vec::from_iter(draft.moved_since(base));
        moved.sort_by_key(|(name, _)| {
            (
                Some(*name) != base.branch.as_ref(),
                !name.starts_with("refs/heads/"),
            )
        });
        let mut commits = Vec::new();
        for (name, tip) in moved {
            let range = format!("{tip}\n{}", known.concat());
            let list = [
                "rev-list",
                "--ignore-missing",
                MOST_LISTED,
                "--reverse",
                "--format=%s",
                "--stdin",
            ];
            let listed = self.run(&list, range.as_bytes())?;
            let listed = format!("\n{}", String::from_utf8_lossy(&listed));
            let mut lines = listed.split('\n').peekable();
            while let Some(line) = lines.next() {
                let Some(id) = line.strip_prefix("commit ") else {
                    continue;
                };
                let is_heading = |it: &str| it.starts_with("commit ") && it.len() == line.len();
                commits.push(Commit {
                    id: id.into(),
                    branch: super::moves::short(name).into(),
                    subject: lines
                        .next_if(|it| !is_heading(it))
                        .unwrap_or_default()
                        .into(),
                });
            }
            known.push(format!("^{tip}\n"));
        }
        Ok(commits)
    }

    /// A commit that has `onto` and what `tip` has added to `base`, unless that does not apply.
    pub(super) fn join(
        &self,
        base: Option<&Id>,
        tip: &Id,
        onto: Option<&Id>,
    ) -> io::Result<Option<Id>> {
        let Some(onto) = onto else {
            // On an orphan branch, the user has left the base behind.
            return Ok(base.is_none().then(|| tip.clone()));
        };
        // The user has taken commits back, which must not return.
        let is_rewound = base.is_some_and(|it| it != onto && self.is_ancestor(onto, it));
        if base == Some(tip) || self.is_ancestor(tip, onto) {
            return Ok(Some(onto.clone()));
        } else if !is_rewound && self.is_ancestor(onto, tip) {
            return Ok(Some(tip.clone()));
        }
        let Some(base) = base.filter(|it| self.is_ancestor(it, tip)) else {
            return Ok(None);
        };
        let listed = self.text(&[
            "rev-list",
            "--reverse",
            "--parents",
            tip,
            "--not",
            base,
            onto,
        ])?;
        let line: Option<Vec<_>> = (listed.lines())
            .map(|it| {
                it.split_once(' ')
                    .filter(|(_, parent)| !parent.contains(' '))
            })
            .collect();
        match line {
            Some(line) if line.len() <= MOST_REPLAYED => self.replay(&line, onto),
            None if self.is_ancestor(base, onto) => {
                let commit =
                    |tree: Id| self.commit_like(tip, &tree, &[onto, tip], Some("Merge a draft\n"));
                self.merge(onto, tip).map(commit).transpose()
            }
            _ => Ok(None),
        }
    }

    /// Repeats each commit, which comes with its parent.
    fn replay(&self, line: &[(&str, &str)], onto: &str) -> io::Result<Option<Id>> {
        let (mut tip, mut tree) = (
            onto.to_owned(),
            self.text(&["rev-parse", &format!("{onto}^{{tree}}")])?,
        );
        for (commit, parent) in line {
            // As the commit's sibling, so that its parent is the base of the merge.
            let sibling = self.commit_like(commit, &tree, &[parent], None)?;
            match self.merge(&sibling, commit) {
                None => return Ok(None),
                Some(merged) if merged == tree => {}
                Some(merged) => {
                    (tip, tree) = (self.commit_like(commit, &merged, &[&tip], None)?, merged)
                }
            }
        }
        Ok(Some(tip))
    }

    /// The merged tree. `None` for a conflict, and before git 2.38.
    fn merge(&self, ours: &str, theirs: &str) -> Option<Id> {
        self.text(&["merge-tree", "--write-tree", "--no-messages", ours, theirs])
            .ok()
    }

    /// A commit with the people, the dates and, unless one is given, the message of `model`.
    fn commit_like(
        &self,
        model: &str,
        tree: &str,
        parents: &[&str],
        message: Option<&str>,
    ) -> io::Result<Id> {
        let old = self.run(&["cat-file", "commit", model], &[])?;
        let end = memchr::memmem::find(&old, b"\n\n").map_or(old.len(), |it| it + 1);
        let mut new = format!("tree {tree}\n").into_bytes();
        (parents.iter()).for_each(|it| new.extend(format!("parent {it}\n").bytes()));
        let is_kept = |line: &&[u8]| {
            ["author ", "committer ", "encoding "]
                .iter()
                .any(|it| line.starts_with(it.as_bytes()))
        };
        new.extend(
            old[..end]
                .split_inclusive(|&byte| byte == b'\n')
                .filter(is_kept)
                .flatten(),
        );
        new.extend(message.map_or_else(|| old[end..].to_vec(), |it| format!("\n{it}").into()));
        let id = self.run(&["hash-object", "-t", "commit", "-w", "--stdin"], &new)?;
        Ok(String::from_utf8_lossy(id.trim_ascii()).into())
    }
}

impl Refs {
    pub(in crate::draft) fn moved_since<'a>(
        &'a self,
        base: &'a Base,
    ) -> impl Iterator<Item = (&'a String, &'a Id)> {
        (self.all.iter()).filter(|(name, id)| base.refs.get(*name) != Some(id))
    }
}
