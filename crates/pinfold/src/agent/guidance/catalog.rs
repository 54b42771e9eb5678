//! Finds skills and commands. Only their names and descriptions are kept: a body is read when it is used.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::front_matter::{Document, Flaw};
use super::reader::{Owner, Reader};

/// Of skills, of commands, and of folders of commands.
const MOST_FOUND: usize = 500;
/// The most that the format allows.
const LONGEST_DESCRIPTION: usize = 1024;
const LONGEST_NAME: usize = 64;
/// Past this much of the list in the prompt, the model gets only names.
const MOST_LISTED_BYTES: usize = 32 << 10;
const DEEPEST_COMMAND: usize = 4;

/// A skill or a markdown command, which `/NAME ARGUMENTS` runs. Escape its text before showing it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SlashCommand {
    /// Its name, without the slash.
    pub name: String,
    /// What it is for, on one line.
    pub description: String,
}

/// Of two with one name, the first that is found stays.
#[derive(Default)]
pub(crate) struct Catalog {
    skills: BTreeMap<String, Entry>,
    commands: BTreeMap<String, Entry>,
    /// Why each of these names cannot be used.
    broken: BTreeMap<String, String>,
    /// How many files and folders have been looked at, of the kind that is being searched.
    visited: usize,
}

pub(super) struct Entry {
    pub(super) path: PathBuf,
    pub(super) owner: Owner,
    description: String,
    is_for_model: bool,
}

impl Catalog {
    pub(super) fn find(reader: &mut Reader, reads_users_files: bool) -> Self {
        let mut catalog = Self::default();
        for (folder, owner) in places(reader, reads_users_files, "skills") {
            for name in reader.list(&folder, owner) {
                let paths = ["SKILL.md", "skill.md"].map(|it| folder.join(&name).join(it));
                if let Some(path) = paths.into_iter().find(|it| it.symlink_metadata().is_ok())
                    && catalog.has_room(reader, &path)
                {
                    catalog.add(reader, &name.to_string_lossy(), path, owner, true);
                }
            }
        }
        catalog.visited = 0;
        for (folder, owner) in places(reader, reads_users_files, "commands") {
            catalog.add_commands(reader, &folder, owner, "");
        }
        catalog
    }

    /// One in a subfolder is named `FOLDER:NAME`.
    fn add_commands(&mut self, reader: &mut Reader, folder: &Path, owner: Owner, prefix: &str) {
        for name in reader.list(folder, owner) {
            let (path, name) = (folder.join(&name), name.to_string_lossy());
            match name.strip_suffix(".md") {
                _ if name.starts_with('.') || !self.has_room(reader, &path) => {}
                Some(name) => self.add(reader, &format!("{prefix}{name}"), path, owner, false),
                None if path.is_dir() && prefix.matches(':').count() < DEEPEST_COMMAND => {
                    self.add_commands(reader, &path, owner, &format!("{prefix}{name}:"));
                }
                None => {}
            }
        }
    }

    fn has_room(&mut self, reader: &mut Reader, path: &Path) -> bool {
        self.visited += 1;
        if self.visited == MOST_FOUND + 1 {
            let what = format!("and all after it were left out: the limit is {MOST_FOUND}");
            reader.tell(path, &what);
        }
        self.visited <= MOST_FOUND
    }

    fn add(
        &mut self,
        reader: &mut Reader,
        name: &str,
        path: PathBuf,
        owner: Owner,
        is_skill: bool,
    ) {
        let described = read(reader, &path, owner, |it| describe(it, name, is_skill));
        let (name, description, is_for_model) = match described {
            Ok(described) => described,
            Err(cause) => {
                reader.notice(format!("{cause}; it was left out."));
                self.broken.entry(name.into()).or_insert(cause);
                return;
            }
        };
        let kind = match is_skill {
            true => &mut self.skills,
            false => &mut self.commands,
        };
        kind.entry(name).or_insert(Entry {
            path,
            owner,
            description,
            is_for_model,
        });
    }

    /// The skills and the commands.
    pub(super) fn describe(&self) -> (Vec<SlashCommand>, Vec<SlashCommand>) {
        let one = |(name, entry): (&String, &Entry)| SlashCommand {
            name: name.clone(),
            description: entry.description.clone(),
        };
        let [skills, commands] = [&self.skills, &self.commands].map(|it| it.iter().map(one));
        (skills.collect(), commands.collect())
    }

    pub(crate) fn has_skills_for_model(&self) -> bool {
        self.names_for_model().next().is_some()
    }

    pub(super) fn names_for_model(&self) -> impl Iterator<Item = &str> {
        let skills = self.skills.iter().filter(|(_, it)| it.is_for_model);
        skills.map(|(name, _)| name.as_str())
    }

    pub(super) fn skill_for_model(&self, name: &str) -> Option<&Entry> {
        self.skills.get(name).filter(|it| it.is_for_model)
    }

    /// For the system prompt.
    pub(crate) fn list_skills(&self) -> String {
        let mut list = String::from(
            "When a task fits one of these skills, first load it with the skill tool, and follow it:",
        );
        for (name, entry) in self.skills.iter().filter(|it| it.1.is_for_model) {
            list += &match list.len() < MOST_LISTED_BYTES {
                true => format!("\n- {name}: {}", entry.description),
                false => format!("\n- {name}"),
            };
        }
        list
    }

    /// What `/NAME ARGUMENTS` stands for. `None` if `text` names no skill or command.
    pub(crate) fn expand(&self, reader: &mut Reader, text: &str) -> Option<Result<String, String>> {
        let text = text.strip_prefix('/')?;
        let (name, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let body = match (self.skills.get(name), self.commands.get(name)) {
            (Some(skill), _) => super::skill::load(reader, name, skill),
            (None, Some(command)) => command.body(reader),
            (None, None) => Err(self.broken.get(name)?.clone()),
        };
        // In a skill, `$1` is more often part of a script.
        let has_positions = !self.skills.contains_key(name);
        Some(body.map(|body| with_arguments(&body, arguments.trim(), has_positions)))
    }
}

impl Entry {
    pub(super) fn body(&self, reader: &mut Reader) -> Result<String, String> {
        read(reader, &self.path, self.owner, |it| Ok(it.body.to_owned()))
    }
}

/// The user's own come first, so that no repository takes over one of their names.
fn places(reader: &Reader, reads_users_files: bool, kind: &str) -> Vec<(PathBuf, Owner)> {
    let shared: &[&str] = match kind {
        "skills" => &[".agents", ".claude"],
        _ => &[".claude"],
    };
    let mut places = Vec::new();
    if reads_users_files {
        let own = reader.user_dirs().map(|it| it.config().to_owned());
        let home = reader.policy.home().into_iter();
        let others = home.flat_map(|home| shared.iter().map(|it| home.join(it)));
        places.extend((own.into_iter().chain(others)).map(|it| (it.join(kind), Owner::User)));
    }
    let folders = reader.project_folders().into_iter().rev();
    for folder in folders.filter(|it| reader.is_in_a_root(it)) {
        let names = [".pinfold"].iter().chain(shared);
        places.extend(names.map(|it| (folder.join(it).join(kind), Owner::Project)));
    }
    places
}

/// The error names the file, and the line if there is one.
fn read<T>(
    reader: &mut Reader,
    path: &Path,
    owner: Owner,
    take: impl FnOnce(&Document<'_>) -> Result<T, Flaw>,
) -> Result<T, String> {
    let name = reader.name(path);
    let text = (reader.text(path, owner)).map_err(|cause| format!("{name}: {cause}"))?;
    let taken = Document::parse(&text).and_then(|document| take(&document));
    taken.map_err(|(line, cause)| format!("{name}:{line}: {cause}"))
}

/// Its name, its description, and whether the model may load it.
fn describe(
    document: &Document<'_>,
    file_name: &str,
    is_skill: bool,
) -> Result<(String, String, bool), Flaw> {
    let is_plain = |name: &String| {
        (1..=LONGEST_NAME).contains(&name.chars().count())
            && (name.chars()).all(|c| c.is_alphanumeric() || "-_.:".contains(c))
    };
    let names = [
        document.field("name").filter(|_| is_skill),
        Some(file_name.into()),
    ];
    let name = names.into_iter().flatten().find(is_plain);
    let name = name.ok_or((
        1,
        "a name is up to 64 letters, digits, `-`, `_` or `.`".into(),
    ))?;
    let mut description = match (document.field("description"), document.body.lines().next()) {
        (Some(description), Some(_)) => description,
        (None, Some(first)) => first.trim_start_matches(['#', ' ']).to_owned(),
        (_, None) => return Err((1, "it has no text".into())),
    };
    description.truncate(description.floor_char_boundary(LONGEST_DESCRIPTION));
    let is_off = document.field("disable-model-invocation");
    let is_off = is_off.is_some_and(|it| it.eq_ignore_ascii_case("true"));
    Ok((name, description, !is_off))
}

/// `$ARGUMENTS` is all of them, and `$ARGUMENTS[0]` the first word. So is `$1`, or `$0` in a text
/// that has it. A text with none of these gets them at its end.
fn with_arguments(body: &str, arguments: &str, has_positions: bool) -> String {
    let words = Vec::from_iter(arguments.split_whitespace());
    let first = usize::from(!body.split('$').skip(1).any(|it| position(it) == Some(0)));
    let mut pieces = body.split('$');
    let (mut text, mut is_used) = (pieces.next().unwrap_or_default().to_owned(), false);
    for piece in pieces {
        let filled = match piece.strip_prefix("ARGUMENTS") {
            Some(rest) => {
                let indexed = rest.strip_prefix('[').and_then(|it| it.split_once(']'));
                let word = indexed.and_then(|(index, rest)| {
                    Some([
                        *words.get(index.parse::<usize>().ok()?).unwrap_or(&""),
                        rest,
                    ])
                });
                word.or(Some([arguments, rest]))
            }
            None => (position(piece).filter(|_| has_positions))
                .and_then(|it| Some([*words.get(it - first)?, &piece[1..]])),
        };
        is_used |= filled.is_some();
        text.extend(filled.unwrap_or(["$", piece]));
    }
    match is_used || arguments.is_empty() {
        true => text,
        false => format!("{body}\n\nARGUMENTS: {arguments}"),
    }
}

/// The one digit that `text` starts with, unless it is part of a price.
fn position(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [_, b'0'..=b'9', ..] | [_, b'.' | b',', b'0'..=b'9', ..] => None,
        [digit @ b'0'..=b'9', ..] => Some(usize::from(digit - b'0')),
        _ => None,
    }
}
