//! `.pinfoldignore`: hidden paths in gitignore syntax.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::disk::Disk;
use crate::{Error, ErrorKind, Source};

const NAME: &str = ".pinfoldignore";
const LARGEST: u64 = 256 * 1024;

/// POSIX's character classes, which git knows and the matcher does not.
#[rustfmt::skip]
const CLASSES: &[(&str, &str)] = &[
    ("[:alnum:]", "a-zA-Z0-9"), ("[:alpha:]", "a-zA-Z"), ("[:blank:]", " \t"),
    ("[:digit:]", "0-9"), ("[:lower:]", "a-z"), ("[:space:]", " \t"), ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9a-fA-F"),
];

/// The patterns of a workspace's `.pinfoldignore`.
#[derive(Debug)]
pub(crate) struct IgnoreFile {
    content: Vec<u8>,
    workspace: PathBuf,
    matcher: Gitignore,
    pub(super) globs: Vec<String>,
    sources: HashMap<String, Source>,
    reaches: Vec<Reach>,
}

/// The folders in which one pattern can match a name.
#[derive(Debug)]
struct Reach {
    /// The pattern's leading folders, as far as they are literal.
    base: PathBuf,
    /// How many components a match has; `None` for any number.
    depth: Option<usize>,
}

impl IgnoreFile {
    /// The file's bytes. Empty when there is none.
    pub(crate) fn read(disk: &mut Disk, workspace: &Path) -> Result<Vec<u8>, Error> {
        let path = workspace.join(NAME);
        let content = match disk.read(&path, LARGEST) {
            Ok(None) if !disk.resolve(&path).links.is_empty() => {
                Err("it is a symlink that leads nowhere".to_owned())
            }
            other => other.map_err(|error| error.to_string()),
        };
        let unreadable = |why| broken(&path.display(), &format!("cannot be read: {why}"));
        Ok(content.map_err(unreadable)?.unwrap_or_default())
    }

    pub(crate) fn parse(workspace: &Path, content: Vec<u8>) -> Result<Self, Error> {
        let path = workspace.join(NAME);
        let text = decode(&content)
            .ok_or_else(|| broken(&path.display(), "is neither UTF-8 nor UTF-16 text"))?;
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        let _ = builder.case_insensitive(cfg!(target_os = "macos"));
        let mut sources = HashMap::new();
        let (mut globs, mut reaches) = (Vec::new(), Vec::new());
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
            for pattern in spellings(line) {
                let invalid = |why: &str| broken(&source, &format!("is not a pattern: {why}"));
                let glob = to_glob(pattern).map_err(invalid)?;
                // The matcher's own message would quote the line, and the file may be a link to a secret.
                builder
                    .add_line(None, &glob)
                    .map_err(|_| invalid("look for an open `[`, a bad range or a final `\\`"))?;
                sources.insert(glob.trim_end().to_owned(), source.clone());
                reaches.extend(Reach::of(pattern));
                globs.push(glob);
            }
        }
        let matcher = builder
            .build()
            .map_err(|_| broken(&path.display(), "has more patterns than can be compiled"))?;
        Ok(Self {
            content,
            workspace: workspace.to_owned(),
            matcher,
            globs,
            sources,
            reaches,
        })
    }

    pub(crate) fn content(&self) -> &[u8] {
        &self.content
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
        match self.matcher.matched(relative, is_dir) {
            Match::Ignore(glob) if !is_exempt(relative) => {
                let source = self.sources.get(glob.original().trim_end());
                Some(source.unwrap_or(&Source::BuiltIn))
            }
            _ => None,
        }
    }

    /// Each anchored pattern's path, as far as it is literal.
    pub(crate) fn literal_paths(&self) -> impl Iterator<Item = PathBuf> {
        let bases = self.reaches.iter().map(|reach| &reach.base);
        bases
            .filter(|base| !base.as_os_str().is_empty())
            .map(|base| self.workspace.join(base))
    }

    /// Whether a pattern can match anything beneath `folder`.
    pub(crate) fn reaches_into(&self, folder: &Path) -> bool {
        self.relative(folder).is_some_and(|folder| {
            let depth = folder.components().count();
            self.reaches.iter().any(|reach| {
                reach.depth.is_none_or(|deepest| depth < deepest)
                    && (folder.starts_with(&reach.base) || reach.base.starts_with(folder))
            })
        })
    }

    fn relative<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        if self.reaches.is_empty() {
            return None;
        }
        path.strip_prefix(&self.workspace).ok()
    }
}

impl Reach {
    fn of(pattern: &str) -> Option<Self> {
        let pattern = pattern.trim_end().trim_end_matches('/');
        let parts = pattern.split('/').filter(|part| !part.is_empty());
        let is_literal =
            |part: &&str| !cfg!(target_os = "macos") && !part.contains(['*', '?', '[', '\\']);
        let anchored = pattern.contains('/');
        (!pattern.starts_with('!')).then(|| Self {
            base: match anchored {
                true => parts.clone().take_while(is_literal).collect(),
                false => PathBuf::new(),
            },
            depth: (anchored && !pattern.contains("**")).then(|| parts.count()),
        })
    }
}

/// Git's patterns never apply to its own folder: `config` or `logs/` must not break the repository.
fn is_exempt(relative: &Path) -> bool {
    relative.iter().any(|part| part == ".git")
}

/// The line as git reads it, and as its writer surely meant it. Git would let `./key` or an
/// indented line match nothing, which for a list of secrets is the wrong way to fail.
fn spellings(line: &str) -> impl Iterator<Item = &str> {
    let meant = line.trim_start();
    let meant = meant
        .strip_prefix('.')
        .filter(|rest| rest.starts_with('/'))
        .unwrap_or(meant);
    let differs = meant != line && !meant.starts_with(['#', '!']);
    std::iter::once(line).chain(differs.then_some(meant))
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

/// UTF-8, or UTF-16 in either order, with or without a byte order mark.
fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty())
    };
    let text = match (bytes, bytes.iter().position(|&byte| byte == 0)) {
        ([0xff, 0xfe, ..], _) => utf16(u16::from_le_bytes),
        ([0xfe, 0xff, ..], _) => utf16(u16::from_be_bytes),
        (_, Some(zero)) if zero % 2 == 1 => utf16(u16::from_le_bytes).filter(|t| mostly_ascii(t)),
        (_, Some(_)) => utf16(u16::from_be_bytes).filter(|t| mostly_ascii(t)),
        // A comment in a legacy encoding does no harm. A pattern in one would match nothing.
        (_, None) => Some(String::from_utf8_lossy(bytes).into_owned()).filter(|text| {
            let mut patterns = text.lines().filter(|line| !line.starts_with('#'));
            !patterns.any(|line| line.contains(char::REPLACEMENT_CHARACTER))
        }),
    };
    text.filter(|text| !text.contains('\0'))
}

fn mostly_ascii(text: &str) -> bool {
    text.chars().filter(char::is_ascii).count() * 2 > text.chars().count()
}

fn broken(place: &dyn std::fmt::Display, problem: &str) -> Error {
    let message = format!("{place} {problem}. Nothing runs until it is fixed or removed");
    Error::new(ErrorKind::BadRules, message)
}
