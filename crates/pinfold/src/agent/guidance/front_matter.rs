//! The YAML between two lines of `---` at the top of a skill or a command.

use std::collections::HashMap;

use yaml_rust2::ScanError;
use yaml_rust2::parser::{Event, Parser};

/// A line of the file, and what is wrong there.
pub(crate) type Flaw = (usize, String);

/// The keys whose values decide something. After any other, people write prose with colons,
/// brackets and `#`, and other agents take it.
const STRICT: [&str; 2] = ["name", "disable-model-invocation"];

pub(crate) struct Document<'t> {
    /// The values at the top level that are text.
    fields: HashMap<String, String>,
    pub(super) body: &'t str,
}

impl<'t> Document<'t> {
    pub(crate) fn parse(text: &'t str) -> Result<Self, Flaw> {
        let is_fence = |line: &str| line.trim_end() == "---";
        let mut lines = text.split_inclusive('\n');
        let Some(opening) = lines.next().filter(|line| is_fence(line)) else {
            let (fields, body) = (HashMap::new(), text.trim());
            return Ok(Self { fields, body });
        };
        let length: usize = lines.take_while(|it| !is_fence(it)).map(str::len).sum();
        let (yaml, rest) = text[opening.len()..].split_at(length);
        if rest.is_empty() {
            return Err((1, "the front matter has no closing `---`".into()));
        }
        let flaw = |error: ScanError| {
            let cause = format!("the front matter is not valid YAML: {}", error.info());
            (
                (error.marker().line() + 1).min(yaml.lines().count() + 1),
                cause,
            )
        };
        let read = fields(&with_quoted(yaml, |key| key == "description"))
            .or_else(|_| fields(&with_quoted(yaml, |key| !STRICT.contains(&key))));
        Ok(Self {
            fields: read.map_err(flaw)?,
            body: rest.trim_start_matches('-').trim(),
        })
    }

    /// On one line.
    pub(crate) fn field(&self, name: &str) -> Option<String> {
        let words = Vec::from_iter(self.fields.get(name)?.split_whitespace());
        (!words.is_empty()).then(|| words.join(" "))
    }
}

/// It reads events and builds no tree, so neither nesting nor aliases can make it grow.
fn fields(yaml: &str) -> Result<HashMap<String, String>, ScanError> {
    let (mut parser, mut fields) = (Parser::new_from_str(yaml), HashMap::new());
    // `key` is set between a key and its value.
    let (mut depth, mut key) = (0, None::<String>);
    loop {
        let text = match parser.next_token()? {
            (Event::StreamEnd, _) => return Ok(fields),
            (Event::Scalar(text, ..), _) if depth == 0 && text.is_empty() => continue,
            (Event::Scalar(..) | Event::SequenceStart(..), place) if depth == 0 => {
                return Err(ScanError::new(place, "expected `key: value`"));
            }
            (Event::MappingStart(..) | Event::SequenceStart(..), _) => {
                depth += 1;
                continue;
            }
            (Event::MappingEnd | Event::SequenceEnd, _) => {
                depth -= 1;
                String::new()
            }
            (Event::Scalar(text, ..), _) => text,
            (Event::Alias(_), _) => String::new(),
            _ => continue,
        };
        if depth == 1 {
            match key.take() {
                Some(key) => drop(fields.insert(key, text)),
                None => key = Some(text),
            }
        }
    }
}

/// Quotes the bare values of some keys, with the lines that go on from them. No line moves.
fn with_quoted(yaml: &str, is_prose: impl Fn(&str) -> bool) -> String {
    let quote = |entry: &str| {
        let (key, value) = entry.split_once(':')?;
        let is_key = key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        let is_bare = (value.trim()).starts_with(|c| !matches!(c, '"' | '\'' | '|' | '>'));
        let (prose, end) = value.split_at(value.trim_end().len());
        (is_key && is_bare && is_prose(key))
            .then(|| format!("{key}: '{}'{end}", prose.replace('\'', "''")))
    };
    let lines = Vec::from_iter(yaml.split_inclusive('\n'));
    let entries = lines.chunk_by(|_, next| next.starts_with(char::is_whitespace));
    let entries = entries.map(|lines| lines.concat());
    entries.map(|it| quote(&it).unwrap_or(it)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_is_found_however_people_write_it() {
        for yaml in [
            "description: Use it: it's good",
            "description: \"Use it: it's good\"\nmetadata:\n  description: no",
            "tags: [a, b]\ndescription: >\n  Use it:\n  it's good",
            "argument-hint: [a] [b]\ndescription: 'Use it: it''s good'",
            "when_to_use: Use when: a\ndescription: Use it:\n  it's good\n\nname: a",
        ] {
            let text = format!("---\n{yaml}\n---\n- Body\n");
            let document = Document::parse(&text).unwrap();
            assert_eq!(document.field("description").unwrap(), "Use it: it's good");
            assert_eq!(document.body, "- Body");
        }
    }
}
