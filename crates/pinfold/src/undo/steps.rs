//! Steps as they are listed and shown.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use pinfold_files::masked_diff;
use pinfold_policy::{PathPolicy, Secrets};
use serde::{Serialize, Serializer};

use super::git::{GitFolders, Part};
use super::history::History;
use super::name::Name;
use super::node::{Node, as_file};
use super::record::Entry;
use super::rewind::{Rewind, Version};
use super::select;

/// A larger file is named in a diff, and not shown.
const LARGEST_SHOWN: u64 = 8 << 20;

/// An agent's turn, or else one tool call or program that changed something, or an undo or redo.
/// It displays as one line, which is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// What [`Request::to`](super::Request::to) takes. Later steps have larger ones.
    pub id: u64,
    /// When it last wrote. It serialises as seconds since 1970.
    #[serde(serialize_with = "seconds")]
    pub time: SystemTime,
    /// The way in, such as `agent`, `mcp` or `exec`. See [`Options::origin`](crate::Options::origin).
    pub origin: String,
    /// The start of its command or prompt. A model may have written it.
    pub command: String,
    /// How many files and links it created, git's own apart.
    pub created: usize,
    /// How many it changed.
    pub modified: usize,
    /// How many it deleted.
    pub deleted: usize,
    /// How many of git's own files it created, changed or deleted.
    pub git: usize,
    /// Whether it has been taken back.
    pub undone: bool,
}

pub(crate) fn seconds<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    serializer.serialize_u64(since.unwrap_or_default().as_secs())
}

pub(super) fn list(history: &History<'_>) -> io::Result<Vec<Step>> {
    let (mut steps, mut git_folders) = (Vec::new(), GitFolders::default());
    for (id, numbers) in history.steps() {
        let header = &history.segments[&numbers[0]];
        let mut step = Step {
            id,
            time: SystemTime::UNIX_EPOCH + Duration::from_millis(header.time),
            origin: header.origin.clone(),
            command: header.title.clone(),
            created: 0,
            modified: 0,
            deleted: 0,
            git: 0,
            undone: numbers.iter().all(|&it| history.is_undone(it)),
        };
        let is_file = |node: &Option<Node>| node.as_ref().is_some_and(|it| !it.is_folder());
        let mut ends = HashMap::new();
        for number in numbers {
            for Entry {
                path,
                before,
                after,
                ..
            } in history.entries(number)?
            {
                ends.entry(path).or_insert((false, is_file(&after))).0 = is_file(&before);
            }
        }
        for (name, ends) in ends {
            *match ends {
                (false, false) => continue,
                _ if git_folders.part(&history.store.resolve(&name)).is_some() => &mut step.git,
                (false, true) => &mut step.created,
                (true, true) => &mut step.modified,
                (true, false) => &mut step.deleted,
            } += 1;
        }
        steps.push(step);
    }
    Ok(steps)
}

/// A unified diff of the step `id`, or else of the latest that stands. Empty if there is none.
pub(super) fn diff(
    history: &History<'_>,
    policy: &PathPolicy,
    secrets: &Secrets,
    id: Option<u64>,
) -> io::Result<String> {
    let steps = history.steps();
    let stands = |it: &u64| history.segments[it].revert.is_none() && !history.is_undone(*it);
    let is_wanted = |(step, numbers): &&(u64, Vec<u64>)| {
        id.map_or(numbers.iter().any(stands), |id| id == *step)
    };
    let Some((_, numbers)) = steps.iter().find(is_wanted) else {
        return id.map_or(Ok(String::new()), |id| Err(select::unknown(history, id)));
    };
    // What the step left is on the disk, or else a later step has kept it.
    let mut rewind = Rewind::new(history.store);
    for (&later, _) in history.segments.range(numbers[0] + 1..).rev() {
        let entries = history.entries(later)?;
        rewind.note_copies(&entries);
        rewind.take_back(later, entries)?;
    }
    let mut afterwards = HashMap::new();
    for &number in numbers {
        let entries = history.entries(number)?;
        for entry in &entries {
            let then = rewind.track(&entry.path)?.then.clone();
            let is_as_left = || rewind.is(&entry.path, &then, &entry.after);
            (afterwards.entry(entry.path.clone())).or_insert_with(|| (is_as_left(), then.clone()));
        }
        rewind.take_back(number, entries)?;
    }

    secrets.look_everywhere("", policy.workspace());
    let (mut diff, mut git_folders) = (String::new(), GitFolders::default());
    for (name, track) in &rewind.tracks {
        let path = history.store.resolve(name);
        let is_shown = super::may_restore(policy, &path)
            && git_folders.part(&path).is_none_or(|(folder, part)| {
                part == Part::Branch && !path.starts_with(folder.join("logs"))
            });
        if let Some((is_as_left, after)) = afterwards.get(name).filter(|_| is_shown) {
            let held = super::held_as(policy, history.store, name);
            let label = held.map_or_else(|| name.to_string(), |it| format!("{it} (held)"));
            let own = file_diff(&rewind, name, &label, &track.then, after, (secrets, &path));
            diff += &own;
            if !is_as_left && !own.is_empty() {
                diff += "\\ This includes what has been changed by hand since\n";
            }
        }
    }
    Ok(diff)
}

fn file_diff(
    rewind: &Rewind<'_>,
    name: &Name,
    label: &str,
    before: &Version,
    after: &Version,
    (secrets, path): (&Secrets, &Path),
) -> String {
    let bytes = |version: &Version| match &version.node {
        Some(Node::File(file)) if file.stamp.size() > LARGEST_SHOWN => {
            Some(format!("({} bytes)\n", file.stamp.size()).into_bytes())
        }
        Some(Node::File(_)) => {
            let mut bytes = Vec::new();
            let read = rewind
                .open(version)
                .and_then(|it| it.take(LARGEST_SHOWN).read_to_end(&mut bytes));
            Some(read.map_or(b"(not saved)\n".to_vec(), |_| bytes))
        }
        Some(Node::Link(target)) => Some(format!("symlink to {target}\n").into_bytes()),
        Some(Node::Folder(_) | Node::Unknown) | None => None,
    };
    let (old, new) = (bytes(before), bytes(after));
    if (old.is_none() && new.is_none()) || rewind.are_same(name, before, after) {
        return String::new();
    }
    let side = |bytes| (label, bytes);
    let mut diff = masked_diff(
        old.as_deref().map(side),
        new.as_deref().map(side),
        secrets,
        path,
    );
    if let (Some(old), Some(new)) = (as_file(&before.node), as_file(&after.node))
        && old.mode != new.mode
    {
        diff += &format!("\\ Mode changed from {:o} to {:o}\n", old.mode, new.mode);
    }
    diff
}
