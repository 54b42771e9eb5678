//! Keeps secret values out of results.
//!
//! A secret is found in one of two ways. Its value is known, from a variable or from one of the
//! workspace's credential files, or it has a shape that gives it away.
//!
//! Where results cannot be masked, `placeholders` keeps the files' values from commands.

mod discovery;
mod encoding;
mod files;
mod finder;
mod key;
mod keys;
pub(crate) mod looks;
pub(crate) mod names;
mod placeholders;
mod shapes;
mod stream;
mod table;

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use self::discovery::{Discovery, Extent};
use self::files::Format;
pub use self::finder::{Finder, Span};
use self::names::is_secret_name;
pub(crate) use self::placeholders::Placeholders;
pub use self::stream::MaskStream;
use self::table::{Lesson, Table};
use crate::{Error, ErrorKind, Paths, lock};

const MARKER: &str = "[masked:";

/// Values to replace by `[masked:NAME]`. Clones share what any of them learns, and nothing is
/// forgotten: a value stays masked after its file has moved or gone.
#[derive(Clone, Default)]
pub struct Secrets {
    table: Arc<Mutex<Arc<Table>>>,
    revealed: Arc<Revealed>,
    /// Without one, only the values that were given are masked.
    discovery: Option<Arc<Discovery>>,
}

/// What the user has chosen to show.
#[derive(Default)]
struct Revealed {
    names: Vec<String>,
    paths: Vec<PathBuf>,
}

impl Secrets {
    /// How far back the text that decides about a secret can lie. The largest private keys fit.
    pub const CONTEXT: usize = 16 << 10;

    /// The size past which a file is not read for its values.
    pub const LARGEST_FILE: u64 = 4 << 20;

    /// Takes names and values. Short values, plain words and paths are left out.
    pub fn new<N: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (N, V)>) -> Self {
        Self::default().with(pairs)
    }

    /// These secrets and some more.
    #[must_use]
    pub fn with<N: AsRef<str>, V: AsRef<str>>(
        self,
        pairs: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        for (name, value) in pairs {
            self.add(name.as_ref(), value.as_ref());
        }
        self
    }

    /// Masks one more value, in every clone and in the streams that are under way.
    pub fn add(&self, name: &str, value: &str) {
        let mut lesson = Lesson::default();
        if !self.revealed.has_name(name) {
            lesson.mask(name, value);
        }
        self.take(lesson);
    }

    /// These secrets and the workspace's own, less what `reveal` names. Each item there is tried
    /// both as a mask's name and as a path. No file is read yet.
    pub fn in_workspace(self, paths: &Paths, reveal: &[String]) -> Result<Self, Error> {
        // As a path, it would be the whole workspace.
        if reveal.iter().any(String::is_empty) {
            return Err(Error::new(
                ErrorKind::BadOption,
                "reveal needs a name or a path",
            ));
        }
        let policy = paths.current();
        let revealed = Revealed {
            names: reveal.to_vec(),
            paths: reveal.iter().map(|it| policy.resolve(it)).collect(),
        };
        let mut table = Table::clone(&lock(&self.table));
        table.reveal(|name| revealed.has_name(name));
        let is_searched = !revealed.has_path(policy.workspace());
        Ok(Self {
            table: Arc::new(Mutex::new(Arc::new(table))),
            revealed: Arc::new(revealed),
            discovery: is_searched.then(|| Arc::new(Discovery::new(paths.clone()))),
        })
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.discovery.is_none() && lock(&self.table).is_empty()
    }

    /// Only the values that are known, with no search for shapes.
    #[must_use]
    pub fn known(&self) -> Self {
        Self {
            discovery: None,
            ..self.clone()
        }
    }

    /// What is known now, for searching much text.
    pub fn finder(&self) -> Finder {
        Finder {
            table: Arc::clone(&lock(&self.table)),
            shapes: (self.discovery.as_ref()).map(|_| Arc::clone(&self.revealed)),
        }
    }

    /// `text` with every secret replaced. It keeps its number of lines.
    pub fn mask<'t>(&self, text: &'t str) -> Cow<'t, str> {
        replace(text, &self.finder().find(text.as_bytes()))
    }

    /// A masker for text that arrives in pieces.
    pub fn stream(&self) -> MaskStream {
        MaskStream::new(self.clone())
    }

    /// Both sides of a change to the file at `path`, masked line for line.
    ///
    /// Whoever wrote the new side may also have planted a value that passes for a secret. So that
    /// no code hides behind a mask, a new secret is masked only if it is one inert word, or a
    /// quoted value in a dotenv file.
    pub fn mask_change(&self, path: &Path, before: &str, after: &str) -> [String; 2] {
        let mut finder = self.finder();
        if finder.shapes.is_some() {
            for text in [before, after] {
                Table::learn(&mut finder.table, self.lesson(path, text));
            }
        }
        let [old, mut new] = [before, after].map(|text| finder.find(text.as_bytes()));
        let is_data =
            Format::of(path) == Some(Format::Dotenv) && !path.to_string_lossy().contains(".envrc");
        new.retain(|span| {
            let value = &after[span.range.clone()];
            !value.contains(|c: char| c.is_whitespace() || "$`|;&<>()".contains(c))
                || (is_data && is_quoted_value(after, span))
                || (old.iter()).any(|it| before[it.range.clone()] == *value)
        });
        [replace(before, &old), replace(after, &new)].map(Cow::into_owned)
    }

    /// Each `[masked:NAME]` in `text` that could stand for a real value.
    ///
    /// A name that merely looks secret counts too: the marker may date from an earlier session.
    pub fn markers_in<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> + use<'t> {
        let table = Arc::clone(&lock(&self.table));
        let markers = Self::markers(text).map(|(_, marker)| marker);
        markers.filter(move |marker| {
            let name = &marker[MARKER.len()..marker.len() - 1];
            table.has_name(name) || is_secret_name(name) || shapes::is_name(name)
        })
    }

    /// Each `[masked:NAME]` in `text`, whatever its name, and where it starts.
    pub fn markers(text: &str) -> impl Iterator<Item = (usize, &str)> {
        text.match_indices(MARKER).filter_map(move |(start, _)| {
            let name = start + MARKER.len();
            let end = name + text[name..].find(['[', ']', ' ', '\n'])?;
            text[end..]
                .starts_with(']')
                .then(|| (start, &text[start..=end]))
        })
    }
}

/// Learning the workspace's values. These calls block.
impl Secrets {
    /// Before a file tool shows what lies at resolved `paths`: takes in the credential files on
    /// the way to them, and those of a few more folders.
    pub fn look_around<'p>(&self, paths: impl IntoIterator<Item = &'p Path>) {
        if let Some(discovery) = &self.discovery {
            discovery.run(
                self,
                &Vec::from_iter(paths.into_iter().map(Path::to_owned)),
                Extent::Nearby,
            );
        }
    }

    /// Before a command's output is shown, since that can come from any file. The first call lists
    /// the workspace's folders, and later ones look for changes.
    pub fn look_everywhere(&self, command: &str, cwd: &Path) {
        if let Some(discovery) = &self.discovery {
            discovery.run(self, &discovery.named_in(command, cwd), Extent::All);
        }
    }

    /// Whether the file at a resolved `path` has anything for [`Self::learn`].
    pub fn learns_from(&self, path: &Path) -> bool {
        self.discovery.is_some() && (Format::of(path).is_some() || self.revealed.has_path(path))
    }

    /// Takes in the values of the file at a resolved `path`, which holds `text`.
    pub fn learn(&self, path: &Path, text: &str) {
        if self.learns_from(path) {
            self.take(self.lesson(path, text));
        }
    }

    /// As [`Self::learn`]. A command prints a file of UTF-16 as it is, which a model can read.
    fn learn_bytes(&self, path: &Path, bytes: &[u8]) {
        let text = crate::dotenv::decode(bytes);
        self.learn(path, &text);
        if bytes.contains(&0) && self.learns_from(path) {
            self.take(self.lesson(path, &text).widened());
        }
    }

    /// A revealed folder's other files are read only when a call names them.
    fn is_worth_reading(&self, path: &Path) -> bool {
        Format::of(path).is_some() || self.revealed.paths.iter().any(|it| it == path)
    }

    fn take(&self, lesson: Lesson) {
        Table::learn(&mut lock(&self.table), lesson);
    }

    fn lesson(&self, path: &Path, text: &str) -> Lesson {
        let mut lesson = Lesson::default();
        if self.revealed.has_path(path) {
            lesson.show(text, shapes::all(text.as_bytes()));
            return lesson;
        }
        match Format::of(path) {
            None => {}
            Some(Format::Example) => lesson.show(text, shapes::mere_guesses(text.as_bytes())),
            Some(format) => {
                for found in format.secrets(text) {
                    let written = &text[found.lead..found.range.end];
                    if self.revealed.has_name(found.name) {
                        lesson.show(written, shapes::all(written.as_bytes()));
                        continue;
                    }
                    lesson.mask_in_place(found.name, written, found.range.start - found.lead);
                    lesson.mask(found.name, &found.value);
                }
            }
        }
        lesson
    }
}

impl Revealed {
    fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|it| it == name)
    }

    fn has_path(&self, path: &Path) -> bool {
        self.paths.iter().any(|it| path.starts_with(it))
    }
}

/// Names only.
impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(lock(&self.table).names()).finish()
    }
}

/// Whether its line is `NAME='value'`, or the same in double quotes that expand nothing.
fn is_quoted_value(text: &str, span: &Span) -> bool {
    let before = text[..span.range.start]
        .rsplit('\n')
        .next()
        .unwrap_or_default();
    let (name, quote) = before.split_once('=').unwrap_or_default();
    let value = &text[span.range.clone()];
    crate::lending::is_name(name.strip_prefix("export ").unwrap_or(name))
        && (quote == "'" || quote == "\"" && !value.contains(['$', '`']))
        && !value.contains(quote)
        && text[span.range.end..].starts_with(quote)
}

fn replace<'t>(text: &'t str, spans: &[Span]) -> Cow<'t, str> {
    if spans.is_empty() {
        return text.into();
    }
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for span in spans {
        masked.extend([&text[done..span.range.start], &span.marker()]);
        done = span.range.end;
    }
    (masked + &text[done..]).into()
}
