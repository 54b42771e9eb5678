//! How a profile names files, and keys in them.

use std::ffi::OsStr;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde::Deserialize;

/// Names, each inside the one before. It covers all that lies beneath the last.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern(Vec<Name>);

/// The text around a `*`, if there is one.
#[derive(Clone, Debug)]
struct Name {
    start: String,
    end: Option<String>,
}

/// A pattern that starts at the home folder: `~/.codex/skills`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Place(Pattern);

/// A place that is one file or folder, as a path from the home folder.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub(super) struct Literal(PathBuf);

impl Pattern {
    pub(super) fn of(path: &Path) -> Self {
        let name = |it: &OsStr| Name {
            start: it.to_string_lossy().into(),
            end: None,
        };
        Self(path.iter().map(name).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether `names` are what it names, or lie beneath that.
    pub(super) fn covers(&self, names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> bool {
        let mut names = names.into_iter();
        (self.0.iter()).all(|own| names.next().is_some_and(|it| own.matches(it.as_ref())))
    }

    /// Whether it covers `names`, or something beneath them.
    pub(super) fn meets(&self, names: impl IntoIterator<Item = impl AsRef<OsStr>>) -> bool {
        (self.0.iter().zip(names)).all(|(own, name)| own.matches(name.as_ref()))
    }

    /// The names before the first `*`.
    pub(super) fn literal(&self) -> impl Iterator<Item = &str> {
        let names = self.0.iter().take_while(|it| it.end.is_none());
        names.map(|it| &*it.start)
    }

    /// A `*` in the folder's own name stays text.
    pub(super) fn fill(&self, folder: &Path) -> Self {
        let name = |it: &Name| Name {
            start: fill(&it.start, folder),
            end: it.end.as_ref().map(|end| fill(end, folder)),
        };
        Self(self.0.iter().map(name).collect())
    }
}

impl Name {
    fn matches(&self, name: &OsStr) -> bool {
        let rest = name.as_encoded_bytes().strip_prefix(self.start.as_bytes());
        rest.is_some_and(|rest| match &self.end {
            Some(end) => rest.ends_with(end.as_bytes()),
            None => rest.is_empty(),
        })
    }
}

/// Puts the folder that the agent starts in into `text`, spelled as agents spell it.
pub(super) fn fill(text: &str, folder: &Path) -> String {
    let Some((before, (form, after))) = (text.split_once("{folder"))
        .and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return text.into();
    };
    let path = folder.to_string_lossy();
    let spelled = match form {
        ":json" => serde_json::Value::from(path).to_string(),
        ":flat" => path.replace(['/', '\\', ':'], "-"),
        // JavaScript counts in UTF-16.
        ":slug" => (path.encode_utf16())
            .map(|unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric))
            .map(|byte| byte.map_or('-', char::from))
            .collect(),
        _ => path.into(),
    };
    [before, &spelled, &fill(after, folder)].concat()
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = |name: &str| match Vec::from_iter(name.split('*'))[..] {
            ["" | "." | ".."] => Err(format!("{text:?} has a name that is empty, `.` or `..`")),
            [start] => Ok((start.into(), None)),
            [start, end] => Ok((start.into(), Some(end.into()))),
            _ => Err(format!("{text:?} has a name with more than one `*`")),
        };
        let names = text.split('/').map(name);
        let names = names.map(|it| it.map(|(start, end)| Name { start, end }));
        names.collect::<Result<_, _>>().map(Self)
    }
}

impl TryFrom<String> for Place {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let forms = text
            .replace("{folder:slug}", "")
            .replace("{folder:flat}", "");
        match text.strip_prefix("~/") {
            None => Err(format!("{text:?} must start with `~/`")),
            Some(_) if forms.contains("{folder") => Err(format!(
                "{text:?} can name the folder only as {{folder:slug}} or {{folder:flat}}"
            )),
            Some(names) => Pattern::try_from(names.to_owned()).map(Self),
        }
    }
}

impl TryFrom<String> for Literal {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.contains('*') {
            true => Err(format!(
                "{text:?} must name one file or folder, with no `*`"
            )),
            false => Place::try_from(text).map(|place| Self(place.literal().collect())),
        }
    }
}

impl Deref for Place {
    type Target = Pattern;

    fn deref(&self) -> &Pattern {
        &self.0
    }
}

impl Deref for Literal {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folders_name_is_text_in_every_spelling() {
        let folder = Path::new("/a*/é 😀:{folder}");
        assert_eq!(fill("{folder:slug}", folder), "-a--------folder-");
        assert_eq!(fill("-{folder:flat}--", folder), "--a*-é 😀-{folder}--");

        let pattern = Pattern::try_from("projects/{folder}/last*".to_owned()).unwrap();
        let pattern = pattern.fill("/a*".as_ref());
        assert!(pattern.covers(["projects", "/a*", "lastCost", "deeper"]));
        assert!(!pattern.covers(["projects", "/ab", "lastCost"]));
        assert!(!pattern.covers(["projects", "/a*"]) && pattern.meets(["projects", "/a*"]));
    }
}
