//! Works out where refs go, and moves them, with the index.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_policy::Write;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::{Git, HEAD, Id, Refs, Unseen, Workshop};
use crate::draft::base::Base;
use crate::draft::lines;
use crate::draft::side::Side;
use crate::draft::store::entries;

/// An editor's git holds the index's lock for a moment at a time.
const ATTEMPTS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Default, Serialize, Deserialize)]
pub(in crate::draft) struct Moves {
    /// The first is the current branch's, if `staging` is set and `merge_head` is not.
    refs: Vec<Move>,
    staging: Option<Staging>,
    /// Left for the next commit to merge.
    merge_head: Option<Id>,
    /// What the base has once they are made.
    pub(in crate::draft) base: BTreeMap<String, Id>,
    /// How many commits the current branch gains.
    pub(in crate::draft) commits: usize,
    /// The objects that the target lacks.
    #[serde(skip)]
    pack: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Move {
    name: String,
    old: Option<Id>,
    new: Id,
}

/// The index gains what differs between two commits, while `head` is checked out.
#[derive(Serialize, Deserialize)]
struct Staging {
    head: String,
    from: Option<Id>,
    to: Id,
}

/// A mode and an id, as git prints them. A mode of zeros stands for nothing.
pub(super) type Entry = (String, Id);
pub(super) const ABSENT: &str = "000000";

pub(super) fn short(name: &str) -> &str {
    let mut starts = ["refs/heads/", "refs/tags/", "refs/"].into_iter();
    starts.find_map(|it| name.strip_prefix(it)).unwrap_or(name)
}

impl Workshop {
    /// What applying the draft `name`, which has `theirs`, does to the refs of `target`.
    pub(in crate::draft) fn plan_apply(
        &self,
        name: &str,
        (theirs, unseen): (&Refs, &[Unseen]),
        target: &Side,
        base: &Base,
    ) -> io::Result<Moves> {
        let mut moves = Moves::default();
        let mut moved = Vec::from_iter(theirs.moved_since(base));
        if moved.is_empty() {
            return Ok(moves);
        }
        let ours = self.refs_of(target)?;
        let may_join = !ours.is_unfinished && !unseen.iter().any(|it| it.is_guarded(target));
        moved.sort_by_key(|(it, _)| Some(*it) != base.branch.as_ref());
        for (own, tip) in moved {
            moves.base.insert(own.clone(), tip.clone());
            let (is_current, onto) = (Some(own) == base.branch.as_ref(), ours.all.get(&ours.head));
            let joined = (is_current && may_join).then(|| self.join(base.refs.get(own), tip, onto));
            if let Some(joined) = joined.transpose()?.flatten()
                && index_changes(target, self, onto, &joined)?.is_clean
            {
                self.move_head(&mut moves, &ours, joined)?;
                continue;
            }
            let (kind, usual) = match own.starts_with("refs/tags/") {
                true => ("tags", Some(own.clone())),
                false => (
                    "heads",
                    Some(own.clone()).filter(|it| it.starts_with("refs/heads/") && !is_current),
                ),
            };
            let usual = usual.filter(|it| match (base.refs.get(it), ours.all.get(it)) {
                // What the user has taken back must not return.
                (Some(old), now) => now.is_some_and(|it| self.is_ancestor(old, it)),
                // A tag `origin/main` would take the place of the remote's branch.
                (None, None) => {
                    (target.text(&["rev-parse", "-q", "--verify", "--end-of-options", short(it)]))
                        .is_err()
                }
                (None, Some(_)) => true,
            });
            let other = match is_current || own == HEAD {
                true => format!("refs/{kind}/draft-{name}"),
                false => format!("refs/{kind}/draft-{name}-{}", short(own).replace('/', "-")),
            };
            let numbered = (2..).map(|it| format!("{other}-{it}"));
            let mut names = usual.into_iter().chain([other.clone()]).chain(numbered);
            let name = names
                .find(|it| self.can_take(&ours, &moves, it, tip))
                .unwrap_or_default();
            let (old, new) = (ours.all.get(&name).cloned(), tip.clone());
            moves
                .refs
                .extend((old.as_ref() != Some(tip)).then_some(Move { name, old, new }));
        }
        self.pack(moves, &ours)
    }

    /// What bringing the commits of `source` into `draft` does to the draft's refs.
    pub(in crate::draft) fn plan_update(
        &self,
        draft: &Side,
        source: &Side,
        base: &Base,
    ) -> io::Result<Moves> {
        let (ours, theirs) = (self.refs_of(draft)?, self.refs_of(source)?);
        let (mut moves, old) = (Moves::default(), base.refs.get(&ours.head));
        let is_on_branch = base.branch.as_ref() == Some(&ours.head) && !ours.is_unfinished;
        let Some(onto) = theirs
            .all
            .get(&theirs.head)
            .filter(|it| is_on_branch && old != Some(it))
        else {
            return Ok(moves);
        };
        match self.join(old, ours.all.get(&ours.head).unwrap_or(onto), Some(onto))? {
            Some(joined) => {
                moves.base.insert(ours.head.clone(), onto.clone());
                self.move_head(&mut moves, &ours, joined)?;
            }
            None => {
                let (head, from, to) = (ours.head.clone(), old.cloned(), onto.clone());
                (moves.staging, moves.merge_head) =
                    (Some(Staging { head, from, to }), Some(onto.clone()));
            }
        }
        self.pack(moves, &ours)
    }

    fn move_head(&self, moves: &mut Moves, refs: &Refs, new: Id) -> io::Result<()> {
        let (head, old) = (&refs.head, refs.all.get(&refs.head));
        if old == Some(&new) {
            return Ok(());
        }
        let range = old.map_or_else(|| new.clone(), |old| format!("{old}..{new}"));
        moves.commits = self
            .text(&["rev-list", "--count", &range])?
            .parse()
            .unwrap_or(0);
        moves.staging = Some(Staging {
            head: head.clone(),
            from: old.cloned(),
            to: new.clone(),
        });
        moves.refs.push(Move {
            name: head.clone(),
            old: old.cloned(),
            new,
        });
        Ok(())
    }

    /// Whether the ref `name` can come to name `tip`, and lose nothing.
    fn can_take(&self, refs: &Refs, moves: &Moves, name: &str, tip: &Id) -> bool {
        let nest =
            |other: &str| Path::new(name).starts_with(other) || Path::new(other).starts_with(name);
        !moves.refs.iter().any(|it| nest(&it.name))
            && match refs.all.get(name) {
                Some(old) if old == tip => true,
                Some(old) => {
                    let is_idle = name != refs.head && !refs.checked_out.contains(name);
                    name.starts_with("refs/heads/") && is_idle && self.is_ancestor(old, tip)
                }
                None => name != refs.head && !refs.all.keys().any(|it| nest(it)),
            }
    }

    fn pack(&self, mut moves: Moves, target: &Refs) -> io::Result<Moves> {
        let wanted = moves.refs.iter().map(|it| &it.new).chain(&moves.merge_head);
        let wanted = String::from_iter(wanted.map(|it| format!("{it}\n")));
        if !wanted.is_empty() {
            let known = String::from_iter(target.all.values().map(|it| format!("^{it}\n")));
            moves.pack = self.run(
                &["pack-objects", "-q", "--revs", "--stdout"],
                (wanted + &known).as_bytes(),
            )?;
        }
        Ok(moves)
    }
}

impl Moves {
    pub(in crate::draft) fn is_empty(&self) -> bool {
        self.base.is_empty() && self.merge_head.is_none()
    }

    /// The refs that move, but for the current branch.
    pub(in crate::draft) fn branches(&self) -> Vec<String> {
        let others = self.refs.iter().skip(usize::from(self.staging.is_some()));
        others.map(|it| short(&it.name).into()).collect()
    }

    /// Gives `side` the objects. Nothing names them yet.
    pub(in crate::draft) fn send(&self, side: &Side) -> io::Result<()> {
        if !self.pack.is_empty() {
            side.run(&["unpack-objects", "-q", "--strict"], &self.pack)?;
        }
        Ok(())
    }

    /// Those that are still to be made. `None` if a ref has gone somewhere else meanwhile.
    fn due(&self, side: &Side) -> io::Result<Option<Vec<&Move>>> {
        if self.refs.is_empty() && self.staging.is_none() {
            return Ok(Some(Vec::new()));
        }
        let refs = side.refs(&side.top)?;
        let due = Vec::from_iter(
            self.refs
                .iter()
                .filter(|it| refs.all.get(&it.name) != Some(&it.new)),
        );
        let is_current = due
            .iter()
            .all(|it| refs.all.get(&it.name) == it.old.as_ref())
            && self.staging.as_ref().is_none_or(|it| it.head == refs.head);
        Ok(is_current.then_some(due))
    }

    pub(in crate::draft) fn is_outdated(&self, side: &Side) -> io::Result<bool> {
        Ok(self.due(side)?.is_none())
    }

    /// False if they are outdated, and then none is made.
    pub(in crate::draft) fn make(&self, side: &Side, title: &str) -> io::Result<bool> {
        let Some(due) = self.due(side)? else {
            return Ok(false);
        };
        if due.is_empty() && self.merge_head.is_none() {
            return Ok(true);
        }
        if !side.is_draft() {
            announce(side, &due)?;
        }
        // First: a commit from an index that lagged behind would take the changes back.
        if let Some(Staging { from, to, .. }) = &self.staging {
            let changes = index_changes(side, side, from.as_ref(), to)?;
            // In a draft, the files have the conflict's markers.
            if !changes.is_clean && !side.is_draft() {
                return Ok(false);
            }
            changes.make(side)?;
        }
        let update = |it: &&Move| {
            let absent = "0".repeat(it.new.len());
            format!(
                "update {}\0{}\0{}\0",
                it.name,
                it.new,
                it.old.as_ref().unwrap_or(&absent)
            )
        };
        let updates = String::from_iter(due.iter().map(update));
        patiently(|| {
            side.run(
                &["update-ref", "-m", title, "-z", "--stdin"],
                updates.as_bytes(),
            )
        })?;
        if let Some(id) = &self.merge_head {
            let path = Path::new(".git/MERGE_HEAD");
            hear(side, Write::Replace(&side.absolute(path)))?;
            side.top
                .write_atomic(path, format!("{id}\n").as_bytes(), 0o644)?;
        }
        Ok(true)
    }
}

/// What an index gains from a commit. What is staged there stays so, on top of it.
struct IndexChanges {
    entries: Vec<(Vec<u8>, Entry)>,
    /// If not, it would lose something that is staged.
    is_clean: bool,
}

/// For the index of `side`. Both commits and what is staged are in `objects`.
fn index_changes(
    side: &Side,
    objects: &dyn Git,
    from: Option<&Id>,
    to: &Id,
) -> io::Result<IndexChanges> {
    let from = objects.or_nothing(from)?;
    // A side that has no repository yet has nothing staged.
    let staged = side
        .repository()
        .map(|_| differences(side, &["diff-index", "--cached", "-z", &from]));
    let staged = staged.transpose()?.unwrap_or_default();
    let (mut entries, mut is_clean) = (Vec::new(), true);
    for (path, [old, new]) in differences(objects, &["diff-tree", "-r", "-z", &from, to])? {
        let merged = match staged.get(&path) {
            Some([_, own]) if *own != new => merge_entries(objects, [&old, &new, own]),
            _ => Some(new.clone()),
        };
        is_clean &= merged.is_some();
        entries.push((path, merged.unwrap_or(new)));
    }
    // Removals first, since a file and a folder may trade places.
    entries.sort_by_key(|(_, (mode, _))| mode != ABSENT);
    Ok(IndexChanges { entries, is_clean })
}

impl IndexChanges {
    fn make(&self, side: &Side) -> io::Result<()> {
        let update = |flags: &[&str], input: &[u8]| {
            patiently(|| side.run(&[&["update-index", "-z"], flags].concat(), input)).map(drop)
        };
        let listed = side.run(&["ls-files", "-v", "-z"], &[])?;
        let line = |(path, (mode, id)): &(Vec<u8>, Entry)| {
            [format!("{mode} {id}\t").as_bytes(), path, b"\0"].concat()
        };
        update(
            &["--index-info"],
            &Vec::from_iter(self.entries.iter().flat_map(line)),
        )?;

        // That has cleared the marks which keep the user's private edits out of commits.
        let staying = self.entries.iter().filter(|(_, (mode, _))| mode != ABSENT);
        let staying = HashSet::<_>::from_iter(staying.map(|(path, _)| &path[..]));
        for (flag, tags) in [("--skip-worktree", b"Ss"), ("--assume-unchanged", b"hs")] {
            let marked = listed
                .split(|&byte| byte == 0)
                .filter_map(|line| match line {
                    [tag, _, path @ ..] if tags.contains(tag) && staying.contains(path) => {
                        Some([path, b"\0"].concat())
                    }
                    _ => None,
                });
            let paths = Vec::from_iter(marked.flatten());
            if !paths.is_empty() {
                update(&[flag, "--stdin"], &paths)?;
            }
        }
        Ok(())
    }
}

/// Each path's old and new entry.
pub(super) fn differences(
    git: &dyn Git,
    command: &[&str],
) -> io::Result<HashMap<Vec<u8>, [Entry; 2]>> {
    let printed = git.run(command, &[])?;
    let (mut fields, mut all) = (printed.split(|&byte| byte == 0), HashMap::new());
    while let Some((status, path)) = fields.next().zip(fields.next()) {
        let status = String::from_utf8_lossy(status);
        if let [old_mode, new_mode, old, new, _] =
            Vec::from_iter(status.trim_start_matches(':').split(' '))[..]
        {
            all.insert(
                path.to_vec(),
                [(old_mode, old), (new_mode, new)].map(|(a, b)| (a.into(), b.into())),
            );
        }
    }
    Ok(all)
}

/// `None` unless all three are files, and merge cleanly.
fn merge_entries(git: &dyn Git, entries @ [old, new, staged]: [&Entry; 3]) -> Option<Entry> {
    let read = |(mode, id): &Entry| {
        let content = git.run(&["cat-file", "blob", id], &[]).ok();
        content.filter(|_| mode.starts_with("100"))
    };
    let mode = if staged.0 == old.0 { &new.0 } else { &staged.0 };
    let [old, new, staged] = entries.map(read);
    let merged = lines::merge(&old?, &new?, &staged?).filter(|it| it.is_clean)?;
    let id = git.run(
        &["hash-object", "-w", "--no-filters", "--stdin"],
        &merged.text,
    );
    Some((
        mode.clone(),
        String::from_utf8(id.ok()?.trim_ascii().into()).ok()?,
    ))
}

/// Tells undo what git on the host is about to write, and the record of whose commits are whose that
/// these are not the user's.
fn announce(side: &Side, moves: &[&Move]) -> io::Result<()> {
    let repository = side.repository().ok_or(io::ErrorKind::NotFound)?;
    let (own, common) = (&repository.git_dir, &repository.common_dir);
    side.held().admit(&common.join("refs/heads"))?;
    let names = || moves.iter().map(|it| &*it.name).filter(|it| *it != HEAD);
    let replaced = [own.join("index"), own.join(HEAD)].into_iter();
    let replaced = replaced
        .chain(names().map(|it| common.join(it)))
        .chain(entries(&common.join("reftable")));
    for path in replaced {
        hear(side, Write::Replace(&path))?;
    }
    let logs = names().map(|it| common.join("logs").join(it));
    for log in Vec::<PathBuf>::from_iter(logs.chain([own.join("logs/HEAD")])) {
        hear(side, Write::Open(&log, OFlags::WRONLY | OFlags::CREATE))?;
    }
    Ok(())
}

fn hear(side: &Side, write: Write<'_>) -> io::Result<()> {
    (side.sandbox.recorder()).map_or(Ok(()), |it| it.journal().before(write))
}

fn patiently<T>(attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(error) if error.to_string().contains(".lock") => std::thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
    attempt()
}
