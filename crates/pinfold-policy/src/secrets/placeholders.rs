//! Copies of the workspace's credential files, with a placeholder for each secret value.
//!
//! They are for a program whose results cannot be masked. The files themselves are hidden, and the
//! monitor gives commands the copies. An edited copy gets its values back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use aho_corasick::{AhoCorasick, MatchKind};

use super::encoding::Encoding;
use super::files::{Format, Found};
use super::key::Key;
use super::looks::is_telling;
use super::{Revealed, Secrets};
use crate::disk::{Stamp, change_time};
use crate::lending::Loans;
use crate::notice::Cause;
use crate::{Error, ErrorKind, PathPolicy, Paths, folder, lock};

const MOST_NAMED: usize = 10;

/// A command's write may come so long after its `open`.
const WRITE_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Placeholders {
    /// By resolved path.
    files: BTreeMap<PathBuf, CredentialFile>,
    shared: Arc<Shared>,
}

/// What stays when a file is added.
struct Shared {
    key: Key,
    revealed: Arc<Revealed>,
    /// What each placeholder that was shown stands for, as its file writes it.
    values: Mutex<BTreeMap<String, String>>,
    /// The credential files that needed no copy, as they and their names were then.
    passed: Mutex<HashMap<PathBuf, (Stamp, Vec<PathBuf>)>>,
    /// When a command last wrote such a file, by its [`entry`].
    written: Mutex<HashMap<(u64, OsString), SystemTime>>,
}

#[derive(Clone)]
struct CredentialFile {
    /// One for each of its names. A command can add a symlink, so none may rule out another.
    formats: Vec<Format>,
    links: Vec<PathBuf>,
    /// Whether commands could write it before it was hidden.
    is_editable: bool,
}

impl CredentialFile {
    fn secrets<'t>(&self, text: &'t str) -> Vec<Found<'t>> {
        (self.formats.iter().flat_map(|it| it.secrets(text))).collect()
    }
}

impl Secrets {
    /// Has commands read a copy of each file that holds a secret.
    ///
    /// The first call lists the workspace, and must come before anything is lent. Later ones are
    /// cheap, and add the files that the user has put a secret in since. Says whether any is new.
    pub fn show_placeholders(&self, paths: &Paths) -> Result<bool, Error> {
        let policy = paths.current();
        let failed = |why| {
            let message = format!("cannot keep the workspace's secrets from commands: {why}");
            Error::new(ErrorKind::BadRules, message)
        };
        let Some(discovery) = &self.discovery else {
            return Ok(false);
        };
        let known = policy.loans().credential_files.as_deref();
        let (mut all, named) = match known {
            Some(known) => (known.clone(), discovery.files_nearby(self)),
            None => (
                Placeholders::new(self, &policy).map_err(failed)?,
                discovery.all_files(self).map_err(failed)?,
            ),
        };
        let new = all.add(named, &policy, known.is_none()).map_err(failed)?;
        if known.is_some() && new.is_empty() {
            return Ok(false);
        }
        let named = new.iter().take(MOST_NAMED).map(|it| policy.display(it));
        let cause = Cause::Placeholders(named.collect(), new.len().saturating_sub(MOST_NAMED));
        let notice = new.first().map(|first| policy.notice(cause, first));
        let mut loans = policy.loans().clone();
        loans.credential_files = Some(Arc::new(all));
        paths.lend(loans, Vec::from_iter(notice))?;
        Ok(!new.is_empty())
    }
}

impl Placeholders {
    fn new(secrets: &Secrets, policy: &PathPolicy) -> io::Result<Self> {
        let shared = Shared {
            key: Key::of_user(policy.variables())?,
            revealed: Arc::clone(&secrets.revealed),
            values: Mutex::default(),
            passed: Mutex::default(),
            written: Mutex::default(),
        };
        Ok(Self {
            files: BTreeMap::new(),
            shared: shared.into(),
        })
    }

    /// Adds and returns those of `named` that have a secret. Before the start, it can still refuse.
    fn add(
        &mut self,
        named: BTreeSet<PathBuf>,
        policy: &PathPolicy,
        may_refuse: bool,
    ) -> io::Result<Vec<PathBuf>> {
        let failed = |path: &Path, why: &dyn std::fmt::Display| {
            let path = policy.display(path);
            io::Error::other(format!("{path}: {why}. --reveal shows a file as it is"))
        };
        // Git cannot work without its config.
        let is_exempt =
            |it: &Path| self.shared.revealed.has_path(it) || it.ends_with(".git/config");
        let mut by_file = BTreeMap::<_, Vec<_>>::new();
        for name in named.into_iter().filter(|it| !is_exempt(it)) {
            by_file.entry(crate::resolve(&name)).or_default().push(name);
        }
        let mut found = Vec::new();
        for (path, names) in by_file {
            if self.has(&path) || is_exempt(&path) || !self.is_news(&path, &names) {
                continue;
            }
            let access = policy.judge_for_commands(&path).access;
            let file = CredentialFile {
                formats: names.iter().filter_map(|it| Format::of(it)).collect(),
                links: Vec::from_iter(names.into_iter().filter(|_| Format::of(&path).is_none())),
                is_editable: access.can_write(),
            };
            if file.formats.is_empty() || !access.can_read() {
                continue;
            }
            let content = match folder::read(&path, Secrets::LARGEST_FILE) {
                Ok(content) if file.secrets(&Encoding::decode(&content).1).is_empty() => continue,
                Ok(content) => Some(content),
                // A `chmod` would open it, so it is hidden too.
                Err(why) if why.kind() == io::ErrorKind::PermissionDenied => None,
                Err(why) if crate::is_shortage(&why) => {
                    lock(&self.shared.passed).clear();
                    return Err(failed(&path, &why));
                }
                // It has gone, is too large, or is no regular file.
                Err(_) => continue,
            };
            if !self.is_a_commands(&path) {
                found.push((path, file, content));
            }
        }
        // First, so that the placeholders in a copy from an earlier run are known for what they are.
        for (_, file, content) in &found {
            self.replace_values(file, content.as_deref().unwrap_or_default(), policy.loans())?;
        }
        let mut added = Vec::new();
        for (path, file, content) in found {
            if let Some(content) = content {
                if self.replace_values(&file, &content, policy.loans())? == content {
                    continue;
                } else if policy.has_other_names(&path)? && may_refuse {
                    let why = "it has another hard link, through which they could read it";
                    return Err(failed(&path, &why));
                }
            }
            added.push(path.clone());
            self.files.insert(path, file);
        }
        Ok(added)
    }

    /// Whether the file or its names have changed since this was last asked.
    fn is_news(&self, path: &Path, names: &[PathBuf]) -> bool {
        let mut passed = lock(&self.shared.passed);
        let is_news = (passed.get(path)).is_none_or(|it| it.0.is_stale(path) || it.1 != names);
        passed.extend(is_news.then(|| (path.into(), (Stamp::of(path), names.into()))));
        is_news
    }

    /// A command knows what it has written, and a test's fixture has to stay as it was made.
    fn is_a_commands(&self, path: &Path) -> bool {
        let written = entry(path).and_then(|it| lock(&self.shared.written).get(&it).copied());
        let changed = path.metadata().map(|it| change_time(&it));
        written.is_some_and(|written| changed.is_ok_and(|it| it <= written + WRITE_TIME))
    }

    pub(crate) fn before_write(&self, path: &Path) {
        if let Some(entry) = Format::of(path).and_then(|_| entry(path)) {
            lock(&self.shared.written).insert(entry, SystemTime::now());
        }
    }

    /// The symlinks without which a file would not be found again.
    pub(crate) fn links(&self) -> impl Iterator<Item = &Path> {
        (self.files.values()).flat_map(|it| it.links.iter().map(PathBuf::as_path))
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(PathBuf::as_path)
    }

    pub(crate) fn has(&self, path: &Path) -> bool {
        self.files.contains_key(path)
    }

    pub(crate) fn is_editable(&self, path: &Path) -> bool {
        self.files.get(path).is_some_and(|it| it.is_editable)
    }

    /// Whether a symlink of this name could be how one of the files was found.
    pub(crate) fn is_usual_name(name: &Path) -> bool {
        Format::of(name).is_some()
    }

    pub(crate) fn of(&self, value: &str) -> String {
        self.shared.key.placeholder(value)
    }

    /// What commands read while the file at `path` has `content`.
    pub(crate) fn copy(&self, path: &Path, content: &[u8], loans: &Loans) -> io::Result<Vec<u8>> {
        self.replace_values(self.file(path)?, content, loans)
    }

    /// What the file at `path`, which has `content`, becomes now that its copy is `edited`.
    pub(crate) fn restore(
        &self,
        path: &Path,
        content: &[u8],
        edited: &[u8],
        loans: &Loans,
    ) -> io::Result<Vec<u8>> {
        let file = self.file(path)?;
        // Another file may write a lent value with other escapes.
        self.replace_values(file, content, loans)?;
        let (encoding, text) = Encoding::decode(edited);
        let (known, values): (Vec<_>, Vec<_>) =
            lock(&self.shared.values).clone().into_iter().unzip();
        let (mut restored, mut places, mut done) = (String::new(), Vec::new(), 0);
        for found in searcher(&known)?.find_iter(&text) {
            let value = &values[found.pattern().as_usize()];
            restored.extend([&text[done..found.start()], value.as_str()]);
            places.push(restored.len() - value.len()..restored.len());
            done = found.end();
        }
        restored += &text[done..];

        // Otherwise the next run would show the value.
        let secrets = self.secrets(file, &restored, loans)?;
        let is_secret = |place| secrets.iter().any(|(it, _)| is_inside(place, it));
        if !places.iter().all(is_secret) {
            let why = "it moves a placeholder to where its value would not be taken for a secret";
            return Err(io::Error::other(why));
        }
        let is_exact = encoding.encode(&text).is_some_and(|it| it == edited);
        let restored = encoding.encode(&restored).filter(|_| is_exact);
        restored.ok_or_else(|| io::Error::other("it breaks the file's encoding"))
    }

    /// The notice's cause, if the file at `path` loses a secret in going from `old` to `new`.
    pub(crate) fn loss(&self, path: &Path, old: &[u8], new: &[u8]) -> Option<Cause> {
        let [old, new] = [old, new].map(|it| Encoding::decode(it).1);
        let secrets = self.files.get(path)?.secrets(&old).into_iter();
        let lost = secrets.filter(|it| !new.contains(&old[it.range.clone()]));
        let mut names = Vec::from_iter(BTreeSet::from_iter(lost.map(|it| it.name.to_owned())));
        let more = names.drain(names.len().min(MOST_NAMED)..).count();
        (!names.is_empty()).then_some(Cause::SecretsRemoved(names, more))
    }

    fn file(&self, path: &Path) -> io::Result<&CredentialFile> {
        (self.files.get(path)).ok_or_else(|| io::ErrorKind::PermissionDenied.into())
    }

    fn replace_values(
        &self,
        file: &CredentialFile,
        content: &[u8],
        loans: &Loans,
    ) -> io::Result<Vec<u8>> {
        let (encoding, text) = Encoding::decode(content);
        let secrets = self.secrets(file, &text, loans)?;
        let (mut values, mut copy, mut done) = (lock(&self.shared.values), String::new(), 0);
        for (range, placeholder) in secrets {
            let written = &text[range.clone()];
            if !values.contains_key(written) {
                copy.extend([&text[done..range.start], placeholder.as_str()]);
                values.insert(placeholder, written.into());
                done = range.end;
            }
        }
        let copy = encoding.encode(&(copy + &text[done..]));
        copy.ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    /// Where the secrets in `text` are, in order and apart, each with its placeholder.
    fn secrets(
        &self,
        file: &CredentialFile,
        text: &str,
        loans: &Loans,
    ) -> io::Result<Vec<(Range<usize>, String)>> {
        let found = file.secrets(text).into_iter();
        let (revealed, mut found): (Vec<_>, Vec<_>) =
            found.partition(|it| self.shared.revealed.has_name(it.name));
        let lent = Vec::from_iter(loans.values());
        found.retain(|it| {
            // The gate would not know the placeholder of `Bearer VALUE`.
            let is_around = |lent: &&str| it.value != *lent && it.value.contains(*lent);
            !lent.iter().any(is_around)
                && !revealed.iter().any(|all| is_inside(&it.range, &all.range))
        });
        let spellings = found
            .iter()
            .flat_map(|it| [&text[it.range.clone()], &*it.value]);
        let telling = spellings.filter(|it| is_telling(it));
        let telling = Vec::from_iter(telling.chain(lent.iter().copied()));
        let mut ranges = Vec::from_iter(found.iter().map(|it| it.range.clone()));
        ranges.extend(searcher(&telling)?.find_iter(text).map(|it| it.range()));
        ranges.retain(|it| !it.is_empty());
        ranges.sort_by_key(|it| it.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });

        // A lent value that is written with escapes still gets the gate's placeholder.
        found.retain(|it| lent.contains(&&*it.value) && !text.contains(&*it.value));
        let with_placeholder = |range: Range<usize>| {
            let escaped = found.iter().find(|it| it.range == range);
            let placeholder = self.of(escaped.map_or(&text[range.clone()], |it| &*it.value));
            (range, placeholder)
        };
        Ok(ranges.into_iter().map(with_placeholder).collect())
    }
}

/// The inode of its folder, and its name. Both stay when the folder moves.
fn entry(path: &Path) -> Option<(u64, OsString)> {
    let folder = path.parent()?.metadata().ok()?;
    Some((folder.ino(), path.file_name()?.into()))
}

fn is_inside(inner: &Range<usize>, outer: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

fn searcher(texts: &[impl AsRef<[u8]>]) -> io::Result<AhoCorasick> {
    let mut builder = AhoCorasick::builder();
    let built = builder.match_kind(MatchKind::LeftmostLongest).build(texts);
    built.map_err(io::Error::other)
}
