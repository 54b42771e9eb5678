//! `.pinfoldignore`: hidden paths in gitignore syntax.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use super::lookup::composed;
use super::patterns::{self, Patterns};
use crate::disk::Disk;
use crate::{Error, ErrorKind, Source, Variables};

const LARGEST: u64 = 256 * 1024;

/// POSIX's character classes, which git knows and the matcher does not.
#[rustfmt::skip]
const CLASSES: &[(&str, &str)] = &[
    ("[:alnum:]", "a-zA-Z0-9"), ("[:alpha:]", "a-zA-Z"), ("[:blank:]", " \t"),
    ("[:digit:]", "0-9"), ("[:lower:]", "a-z"), ("[:space:]", " \t"), ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9a-fA-F"),
];

/// The patterns of one `.pinfoldignore`.
#[derive(Debug)]
pub(crate) struct IgnoreFile {
    content: Vec<u8>,
    /// The folder that holds it.
    pub(crate) folder: PathBuf,
    pub(super) patterns: Patterns,
    /// The line of each pattern.
    sources: Vec<Source>,
    /// The patterns' leading folders, as far as they are literal, and the most components that a
    /// match beneath each can have.
    reaches: BTreeMap<PathBuf, usize>,
}

impl PartialEq for IgnoreFile {
    fn eq(&self, other: &Self) -> bool {
        (&self.folder, &self.content) == (&other.folder, &other.content)
    }
}

impl IgnoreFile {
    pub(crate) const NAME: &str = ".pinfoldignore";

    /// The file in `folder`, if it has any patterns. One that is `known` is not parsed again.
    pub(crate) fn load(
        disk: &mut Disk,
        folder: &Path,
        variables: &Variables,
        known: &[Arc<Self>],
    ) -> Result<Option<Arc<Self>>, Error> {
        let content = Self::read(disk, folder)?;
        let mut known = known.iter();
        let file = match known.find(|file| file.folder == folder && file.content == content) {
            Some(file) => Arc::clone(file),
            None if content.is_empty() => return Ok(None),
            None => Arc::new(Self::parse(folder, variables.home(), content)?),
        };
        Ok(Some(file).filter(|file| !file.reaches.is_empty()))
    }

    /// The file's bytes. Empty when there is none.
    fn read(disk: &mut Disk, folder: &Path) -> Result<Vec<u8>, Error> {
        let path = folder.join(Self::NAME);
        let content = match disk.read(&path, LARGEST) {
            // Commands can make folders, and must not stop everything by it.
            Err(_) if disk.resolve(&path).is_dir() && !path.is_symlink() => Ok(None),
            Ok(None) if !disk.resolve(&path).links.is_empty() => {
                Err("it is a symlink that leads nowhere".to_owned())
            }
            other => other.map_err(|error| error.to_string()),
        };
        let unreadable = |why| broken(&path.display(), &format!("cannot be read: {why}"));
        Ok(content.map_err(unreadable)?.unwrap_or_default())
    }

    pub(crate) fn parse(
        folder: &Path,
        home: Option<&Path>,
        content: Vec<u8>,
    ) -> Result<Self, Error> {
        let path = folder.join(Self::NAME);
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&content);
        if is_malformed || text.contains('\0') {
            let problem = "is neither UTF-8, nor UTF-16 with a byte order mark: save it as UTF-8";
            return Err(broken(&path.display(), problem));
        }
        let text = text.nfc().collect::<String>();
        let (mut globs, mut sources, mut reaches) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            // Joining two files leaves the second one's mark at the start of a line.
            let line = line.trim_start_matches('\u{feff}');
            if line.trim().is_empty() || line.starts_with('#') {
                continue;
            }
            let source = Source::File {
                path: path.clone(),
                line: index + 1,
            };
            let invalid = |why: &str| broken(&source, &format!("is not a pattern: {why}"));
            for pattern in &spellings(line, folder, home).map_err(invalid)? {
                let glob = to_glob(pattern).map_err(invalid)?;
                // The matcher's own message would quote the line, and the file may be a link to a secret.
                if !patterns::is_valid(&glob) {
                    return Err(invalid("look for an open `[`, a bad range or a final `\\`"));
                }
                if let Some((base, depth)) = reach(pattern) {
                    let deepest = reaches.entry(base).or_insert(depth);
                    *deepest = depth.max(*deepest);
                }
                sources.push(source.clone());
                globs.push(glob);
            }
        }
        let patterns = Patterns::new(globs)
            .ok_or_else(|| broken(&path.display(), "has more patterns than can be compiled"))?;
        Ok(Self {
            content,
            folder: folder.to_owned(),
            patterns,
            sources,
            reaches,
        })
    }

    /// The outermost of `path` and its folders that a pattern hides, and that pattern's line.
    pub(crate) fn hides<'p>(&self, path: &'p Path, is_dir: bool) -> Option<(&'p Path, &Source)> {
        let depth = self.relative(path)?.components().count();
        // As in git, nothing inside a listed folder can be taken off the list again.
        let levels = path.ancestors().take(depth).enumerate();
        levels
            .filter_map(|(up, level)| Some((level, self.lists(level, is_dir || up > 0)?)))
            .last()
    }

    /// The line that lists `path` itself.
    pub(crate) fn lists(&self, path: &Path, is_dir: bool) -> Option<&Source> {
        let relative = self.relative(path)?;
        let index = self.patterns.listing(&relative, is_dir)?;
        (!is_exempt(&relative)).then(|| &self.sources[index])
    }

    /// Each anchored pattern's path, as far as it is literal.
    pub(crate) fn literal_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.reaches
            .keys()
            .filter(|base| !base.as_os_str().is_empty())
            .map(|base| self.folder.join(base))
    }

    /// Whether a pattern can match anything beneath `folder`.
    pub(crate) fn reaches_into(&self, folder: &Path) -> bool {
        self.relative(folder).is_some_and(|folder| {
            let depth = folder.components().count();
            let above = folder.ancestors().filter_map(|it| self.reaches.get(it));
            let below = self.reaches.range(folder.to_path_buf()..);
            let below = below.take_while(|(base, _)| base.starts_with(&folder));
            (above.chain(below.map(|(_, deepest)| deepest))).any(|&deepest| depth < deepest)
        })
    }

    fn relative<'p>(&self, path: &'p Path) -> Option<Cow<'p, Path>> {
        let relative = path.strip_prefix(&self.folder).ok()?;
        Some(match composed(relative.as_os_str().into()) {
            Cow::Borrowed(_) => relative.into(),
            Cow::Owned(composed) => PathBuf::from(composed).into(),
        })
    }
}

/// A pattern's entry in [`IgnoreFile::reaches`], unless it hides nothing.
fn reach(pattern: &str) -> Option<(PathBuf, usize)> {
    let pattern = pattern.trim_end().trim_end_matches('/');
    let parts = pattern.split('/').filter(|part| !part.is_empty());
    let is_literal =
        |part: &&str| !cfg!(target_os = "macos") && !part.contains(['*', '?', '[', '\\']);
    let base = parts.clone().take_while(is_literal);
    match () {
        () if pattern.starts_with('!') => None,
        () if !pattern.contains('/') => Some((PathBuf::new(), usize::MAX)),
        () if pattern.contains("**") => Some((base.collect(), usize::MAX)),
        () => Some((base.collect(), parts.count())),
    }
}

/// Git's patterns never apply to its own folder: `config` or `logs/` must not break the repository.
fn is_exempt(relative: &Path) -> bool {
    relative.iter().any(|part| part == ".git")
}

/// The line as git reads it, and as its writer surely meant it. Git would let `./key`, `"key"` or
/// `key # note` match nothing, which for a list of secrets is the wrong way to fail.
fn spellings(line: &str, folder: &Path, home: Option<&Path>) -> Result<Vec<String>, &'static str> {
    let mut meant = line.trim();
    if meant.starts_with(['#', '!']) || line.ends_with("\\ ") {
        return Ok(vec![line.into()]);
    }
    let quote = meant.chars().next().filter(|it| matches!(it, '"' | '\''));
    let quoted = quote.and_then(|quote| meant[1..].split_once(quote));
    let comment = [" #", "\t#"]
        .iter()
        .filter_map(|mark| meant.find(mark))
        .min();
    meant = match (quoted, comment) {
        (Some((inside, _)), _) => inside,
        (None, Some(at)) => meant[..at].trim_end(),
        (None, None) => meant,
    };
    // One that escapes nothing separates folders. One before a `*` may do either.
    let is_escape = |at: usize| {
        let next = meant[at + 1..].chars().next();
        next.is_some_and(|it| " #![]?\\".contains(it) || (it == '*' && at == 0))
    };
    let mut marks = meant.match_indices('\\').map(|(at, _)| at);
    let mut meant = match marks.next().is_some_and(|at| !is_escape(at)) {
        true => meant.replace('\\', "/"),
        false => meant.to_owned(),
    };
    let in_home = meant.strip_prefix("~/").zip(home);
    let absolute = in_home.map_or(PathBuf::from(&meant), |(rest, home)| home.join(rest));
    let resolved = absolute.is_absolute().then(|| crate::resolve(&absolute));
    let inside = resolved
        .as_ref()
        .and_then(|it| it.strip_prefix(folder).ok());
    if let Some(inside) = inside.filter(|it| it.file_name().is_some()) {
        meant = format!("/{}", inside.display());
    } else if let Some(rest) = meant.strip_prefix("./") {
        meant = format!("/{rest}");
    }
    let is_elsewhere = matches!(meant.as_bytes(), [b'~', b'/', ..] | [_, b':', b'/', ..])
        || meant.split('/').any(|part| part == "..")
        || (inside.is_none() && is_beside(&absolute, folder, home));
    match () {
        () if is_elsewhere => Err("it names a path outside this folder; use --hide for that"),
        () if meant == line || meant.is_empty() => Ok(vec![line.into()]),
        () if line.trim_end().ends_with('\\') => Ok(vec![meant]),
        () => Ok(vec![line.into(), meant]),
    }
}

/// Whether `path` is among the user's files, and so cannot be meant to start at `folder`.
fn is_beside(path: &Path, folder: &Path, home: Option<&Path>) -> bool {
    let mut places = folder.parent().into_iter().chain(home);
    path.exists() && places.any(|place| place.iter().count() > 2 && path.starts_with(place))
}

/// Rewrites what the matcher would read differently from git.
fn to_glob(pattern: &str) -> Result<String, &'static str> {
    let mut glob = String::with_capacity(pattern.len());
    let mut escaped = false;
    for c in pattern.chars() {
        if matches!(c, '{' | '}') && !escaped {
            glob.push('\\');
        }
        escaped = c == '\\' && !escaped;
        glob.push(c);
    }
    if glob.contains("[:") {
        glob = CLASSES
            .iter()
            .fold(glob, |glob, (class, range)| glob.replace(class, range));
    }
    match glob.contains("[:") && glob.contains(":]") {
        true => Err("spell that character class out as a range"),
        false => Ok(glob),
    }
}

fn broken(place: &dyn std::fmt::Display, problem: &str) -> Error {
    let message = format!("{place} {problem}. Nothing runs until it is fixed or removed");
    Error::new(ErrorKind::BadRules, message)
}
