//! A sandbox's hold on the draft that it is in.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinfold_files::Dir;
use pinfold_policy::notice::Cause;
use pinfold_policy::{Access, Notice, PathEntry, PathOptions, PathPolicy, Paths, Source, draft};
use pinfold_sandbox::HostPorts;
use rustix::fs::FileType;

use super::node::Stamp;
use super::pool::read;
use super::sources::GIT;
use super::store::{Lock, entries, random};
use super::{Draft, Port, refusal, walk};
use crate::error::Result;
use crate::options::Entry;
use crate::undo::create_private;
use crate::{Options, lock};

/// Each sandbox holds a shared lock on the first, and each call that may write on the second.
pub(super) const IN_USE: &str = "in-use";
pub(super) const RUNNING: &str = "running";
const PORTS: &str = "ports";

/// After a command, so many lent files are always looked at, and more for this share of its time.
const LEAST_WATCHED: usize = 256;
const WATCHED_SHARE: u32 = 50;

pub(crate) struct Entered {
    draft: Draft,
    pub(crate) host_ports: HostPorts,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    in_use: Option<Lock>,
    ports: Option<Lock>,
    /// The lent folders that there has been a notice about.
    reported: BTreeSet<PathBuf>,
    began: Option<Instant>,
}

impl Entered {
    /// Enters the draft that `options` name, if any, and points `paths` at it.
    pub(crate) fn new(options: &Options, paths: &mut PathOptions) -> Result<Option<Self>> {
        let Some(draft) = Draft::of(options)? else {
            return Ok(None);
        };
        let is_visit = matches!(options.draft, Some((_, Entry::Visit)));
        let in_use = (!is_visit).then(|| Lock::shared(&draft.folder.join(IN_USE)));
        let in_use = draft.explain(in_use.transpose())?;
        draft.explain(point(&draft, paths))?;
        Ok(Some(Self {
            draft,
            host_ports: HostPorts::default(),
            state: Mutex::new(State {
                in_use,
                ..State::default()
            }),
        }))
    }

    pub(crate) fn name(&self) -> &str {
        &self.draft.name
    }

    /// Says that a call runs, for as long as the result lives.
    pub(crate) fn begin_call(&self) -> Option<Lock> {
        let mut state = lock(&self.state);
        state.began.get_or_insert_with(Instant::now);
        (state.in_use.as_ref()).and_then(|_| Lock::shared(&self.draft.folder.join(RUNNING)).ok())
    }

    /// Tells of the lent folders that the host has written in, each once.
    pub(crate) fn take_notices(&self) -> Vec<Notice> {
        let mut state = lock(&self.state);
        let time = state.began.take().map(|it| it.elapsed() / WATCHED_SHARE);
        self.draft
            .lent_changes(&mut state.reported, Some(time.unwrap_or_default()))
    }

    /// Has `pinfold draft list` show these, while the sandbox is open.
    pub(crate) fn show_ports(&self, ports: &[(u16, u16)]) -> io::Result<()> {
        let (mut state, folder) = (lock(&self.state), self.draft.folder.join(PORTS));
        if ports.is_empty() || state.in_use.is_none() {
            return Ok(());
        } else if state.ports.is_none() {
            create_private(&folder)?;
            let is_old =
                |it: &PathBuf| it.metadata().is_ok_and(|it| it.len() > 0) && !Lock::is_held(it);
            (entries(&folder).into_iter().filter(is_old))
                .for_each(|it| _ = std::fs::remove_file(it));
            state.ports = Some(Lock::shared(&folder.join(random()))?);
        }
        // The list only grows, so it covers the last.
        let text = serde_json::to_vec(ports)?;
        (state.ports.iter()).try_for_each(|it| it.file().write_all_at(&text, 0))
    }

    pub(crate) fn leave(&self) {
        *lock(&self.state) = State::default();
    }
}

/// Makes the options of the workspace's policy those of the draft's.
fn point(draft: &Draft, paths: &mut PathOptions) -> io::Result<()> {
    let (origin, tree) = (&draft.drafts.store.origin, draft.tree());
    if paths.whole_repository.is_some()
        && pinfold_policy::git::enclosing_work_tree(origin).is_some()
    {
        return Err(refusal(
            "a draft of part of a repository has no git; make it of the repository's top folder, \
             or leave out --whole-repository",
        ));
    }
    let mut hidden = Vec::from_iter(draft.record.hidden.iter().map(|it| it.path().to_owned()));
    // What the user has hidden since. The draft's own copy of the list would not say so.
    if origin
        .ancestors()
        .any(|it| it.join(".pinfoldignore").exists())
    {
        let policy = Paths::open(paths.clone())
            .map_err(io::Error::other)?
            .current();
        let masks = policy
            .masks()
            .iter()
            .filter(|it| it.access == Access::Hidden);
        hidden.extend(masks.filter_map(|it| Some(it.path.strip_prefix(origin).ok()?.into())));
        hidden.extend(listed(&policy, draft)?);
    }
    (paths.hidden).extend(
        hidden
            .into_iter()
            .map(|it| PathEntry::new(it, Source::BuiltIn)),
    );
    let history = paths.state_dir.as_ref().or(paths.config_root.as_ref());
    let history = history
        .map(|it| origin.join(it))
        .filter(|it| !it.starts_with(origin));
    paths.state_dir = Some(history.unwrap_or_else(|| draft.folder.clone()));
    let lent = draft
        .record
        .lent
        .iter()
        .map(|it| it.path().into())
        .collect();
    paths.draft = Some(Arc::new(draft::Draft::new(origin.clone(), tree, lent)));
    Ok(())
}

/// The paths in `draft` that the workspace's lists hide, unless it has those very lists itself.
fn listed(policy: &PathPolicy, draft: &Draft) -> io::Result<Vec<PathBuf>> {
    let (origin, tree) = (policy.workspace(), Dir::open(draft.tree())?);
    let is_copied = |file: PathBuf| {
        let own = tree.read(file.strip_prefix(origin).ok()?).ok()?;
        let list = std::fs::read(file).ok()?;
        Some(read(own, list.len() as u64 + 1).ok()? == list)
    };
    if (policy.ignore_patterns()).all(|(it, _)| is_copied(it.join(".pinfoldignore")) == Some(true))
    {
        return Ok(Vec::new());
    }
    walk::in_parallel(vec![PathBuf::new()], |folder, due, hidden| {
        let listing = tree.dir(&folder).and_then(|it| walk::list(&it));
        for (name, kind) in listing.unwrap_or_default() {
            let path = folder.join(&name);
            let is_lent = || draft.record.lent.iter().any(|it| it.path() == path);
            if policy.access(&origin.join(&path), kind.is_dir()) == Access::Hidden {
                hidden.push(path);
            } else if kind.is_dir() && name != GIT && !is_lent() {
                due.push(path);
            }
        }
        Ok(())
    })
}

impl Draft {
    pub(super) fn ports(&self) -> Vec<Port> {
        let open = entries(&self.folder.join(PORTS))
            .into_iter()
            .filter(|it| Lock::is_held(it));
        let read = |it| serde_json::from_slice::<Vec<(u16, u16)>>(&std::fs::read(it).ok()?).ok();
        let all = open.filter_map(read).flatten();
        all.map(|(sandbox, host)| Port { sandbox, host }).collect()
    }

    /// A notice for each lent folder, not yet `reported`, in which the host has written to a file that
    /// the draft shares. With a `time`, it looks only at the files nearest the top.
    pub(super) fn lent_changes(
        &self,
        reported: &mut BTreeSet<PathBuf>,
        time: Option<Duration>,
    ) -> Vec<Notice> {
        let tops = self.record.lent.iter().map(|it| it.path());
        let mut due = VecDeque::from_iter(tops.map(|it| (it, it.to_owned())));
        let tree = (!due.is_empty())
            .then(|| Dir::open(self.tree()).ok())
            .flatten();
        let Some((tree, origin)) =
            tree.and_then(|it| Some((it, Dir::open(&self.drafts.store.origin).ok()?)))
        else {
            return Vec::new();
        };
        let (start, mut seen, mut notices) = (Instant::now(), 0, Vec::new());
        while let Some((top, path)) = due.pop_front() {
            let Some(folder) = (!reported.contains(top))
                .then(|| tree.dir(&path).ok())
                .flatten()
            else {
                continue;
            };
            for (name, kind) in walk::list(&folder).unwrap_or_default() {
                seen += 1;
                if seen > LEAST_WATCHED && time.is_some_and(|it| start.elapsed() > it) {
                    return notices;
                }
                let look = |folder: &Dir, path: &Path| {
                    folder.stat(path).ok().map(|it| (it.st_dev, Stamp::of(&it)))
                };
                let is_new = |it: &(_, Stamp)| {
                    (self.record.created..=super::node::now()).contains(&it.1.modified())
                };
                if kind == FileType::Directory {
                    due.push_back((top, path.join(name)));
                } else if let Some(own) = look(&folder, name.as_ref()).filter(is_new)
                    && look(&origin, &path.join(&name)) == Some(own)
                    && reported.insert(top.to_owned())
                {
                    notices.push(
                        Cause::LentChanged.at(self.drafts.store.origin.join(&path).join(name)),
                    );
                }
            }
        }
        notices
    }
}
