//! Agents' settings as values: reading them, and their changes key by key.

use std::io::{self, Read};
use std::path::Path;

use pinfold_policy::dotenv;
use rustix::fs::{Mode, OFlags};
use serde_json::{Map, Value};

use super::pattern::Pattern;

const LARGEST: u64 = 64 << 20;

/// A key's new value, or its removal.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Edit {
    pub(super) key: Vec<String>,
    pub(super) value: Option<Value>,
}

/// A file of the user's, wherever its symlinks lead.
pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = rustix::fs::open(path, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    let mut bytes = Vec::new();
    std::fs::File::from(file)
        .take(LARGEST + 1)
        .read_to_end(&mut bytes)?;
    match bytes.len() as u64 > LARGEST {
        true => Err(io::Error::other("it is over 64 MiB long")),
        false => Ok(bytes),
    }
}

/// The settings in a file of this `name`. No error quotes them.
pub(super) fn parse(name: &Path, bytes: &[u8]) -> io::Result<Value> {
    let text = dotenv::decode(bytes);
    match name.extension().and_then(|it| it.to_str()) {
        Some("json" | "jsonc") => parse_json(bytes),
        Some("yaml" | "yml") => Ok(from_yaml(&text)),
        Some("toml") => match toml_edit::Document::parse(&*text) {
            Ok(toml) => Ok(from_toml(toml.as_item())),
            Err(error) => Err(io::Error::other(error.message().to_owned())),
        },
        _ => Ok(Value::from_iter(
            dotenv::entries(&text).map(|it| (it.name, it.value)),
        )),
    }
}

/// An object, as JavaScript's lenient readers take it. An empty file is an empty one.
pub(super) fn parse_json(bytes: &[u8]) -> io::Result<Value> {
    let text = dotenv::decode(bytes);
    if text.trim().is_empty() {
        return Ok(Map::new().into());
    }
    match serde_json::from_str(&text).or_else(|_| serde_json::from_str(&strict(&text)))? {
        object @ Value::Object(_) => Ok(object),
        _ => Err(io::Error::other("it holds no JSON object")),
    }
}

/// As agents write it.
pub(super) fn print_json(value: &Value) -> Vec<u8> {
    format!("{value:#}\n").into()
}

/// `text` with no comment, trailing comma or half of a surrogate pair.
fn strict(mut text: &str) -> String {
    let (mut strict, mut is_quoted) = (String::new(), false);
    let surrogate = |text: &str| {
        let unit = u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()?;
        (0xd800..0xe000).contains(&unit).then_some(unit)
    };
    while let Some(c) = text.chars().next() {
        let until = |end: &str| {
            text[2..]
                .find(end)
                .map_or(text.len(), |at| at + 2 + end.len())
        };
        let (length, kept) = match (is_quoted, c, surrogate(text)) {
            (true, _, Some(..0xdc00)) if surrogate(&text[6..]) >= Some(0xdc00) => (12, None),
            (true, _, Some(_)) => (6, Some("\u{fffd}")),
            (true, '\\', _) => (text.ceil_char_boundary(2), None),
            (false, '/', _) if text.starts_with("//") => (until("\n"), Some("\n")),
            (false, '/', _) if text.starts_with("/*") => (until("*/"), Some(" ")),
            _ => (c.len_utf8(), None),
        };
        is_quoted ^= c == '"';
        if !is_quoted && matches!(c, '}' | ']') && strict.trim_end().ends_with(',') {
            strict.remove(strict.trim_end().len() - 1);
        }
        strict += kept.unwrap_or(&text[..length]);
        text = &text[length..];
    }
    strict
}

pub(super) fn from_toml(item: &toml_edit::Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return Value::from_iter(table.iter().map(|(key, item)| (key, from_toml(item))));
    } else if item.is_array() || item.is_array_of_tables() {
        return (0_usize..)
            .map_while(|at| item.get(at))
            .map(from_toml)
            .collect();
    }
    (item.as_str().map(Value::from))
        .or(item.as_integer().map(Value::from))
        .or(item.as_float().map(Value::from))
        .or(item.as_bool().map(Value::from))
        .unwrap_or_default()
}

/// Each outermost key, with the list of the plain words that follow it.
fn from_yaml(text: &str) -> Value {
    let mut keys = Vec::<(&str, Vec<&str>)>::new();
    for line in text.lines() {
        let line = line.split(" #").next().unwrap_or_default();
        let rest = match line.split_once(':') {
            _ if line.trim_start().starts_with('#') => continue,
            Some((key, rest)) if !line.starts_with([' ', '\t', '-']) => {
                keys.push((key.trim_matches([' ', '"', '\'']), Vec::new()));
                rest
            }
            _ => line,
        };
        let words = rest.split([' ', '\t', ',', '[', ']', '"', '\'']);
        let words = words.filter(|it| !["", "-", ">", ">-", "|", "|-"].contains(it));
        if let Some((_, list)) = keys.last_mut() {
            list.extend(words);
        }
    }
    Value::from_iter(keys)
}

/// Each text at `pattern`, with its key. A list stands for its items, and `a=b` for a table.
pub(super) fn find<'v>(value: &'v Value, pattern: &Pattern) -> Vec<(Vec<&'v str>, &'v str)> {
    let (mut found, mut left) = (Vec::new(), vec![(Vec::new(), value)]);
    while let Some((key, value)) = left.pop() {
        let beneath = |name: &'v str| [&key[..], &[name]].concat();
        match value {
            _ if key.len() > pattern.len() || !pattern.meets(&key) => {}
            Value::Object(table) => {
                left.extend(table.iter().map(|(n, it)| (beneath(n.as_str()), it)))
            }
            Value::Array(list) => left.extend(list.iter().map(|it| (key.clone(), it))),
            Value::String(text) if key.len() == pattern.len() => found.push((key, &**text)),
            Value::String(text) => {
                let pair = text.split_once('=').map(|(n, it)| (beneath(n), it));
                found.extend(pair.filter(|(key, _)| pattern.covers(key)));
            }
            _ => {}
        }
    }
    found
}

/// What makes `new` of `old`. A table that is added is an edit for each of its values.
pub(super) fn diff(old: &Value, new: &Value) -> Vec<Edit> {
    let mut edits = Vec::new();
    let mut add = |name: &str, mut edit: Edit| {
        edit.key.insert(0, name.into());
        edits.push(edit);
    };
    let whole = |value| Edit {
        key: Vec::new(),
        value,
    };
    for (name, value) in new.as_object().into_iter().flatten() {
        match old.get(name) {
            Some(was) if was == value => {}
            was if value.is_object() => (diff(was.unwrap_or(&Value::Null), value).into_iter())
                .for_each(|edit| add(name, edit)),
            _ => add(name, whole(Some(value.clone()))),
        }
    }
    let names = old.as_object().into_iter().flat_map(Map::keys);
    (names.filter(|name| new.get(name).is_none())).for_each(|name| add(name, whole(None)));
    edits
}

impl Edit {
    /// What `document` has at its key.
    pub(super) fn get<'v>(&self, document: &'v Value) -> Option<&'v Value> {
        (self.key.iter()).try_fold(document, |table, name| table.get(name))
    }

    pub(super) fn apply(&self, document: &mut Value) {
        let Some((last, above)) = self.key.split_last() else {
            return;
        };
        if self.get(document) == self.value.as_ref() {
            return;
        }
        let enter = |at, name: &String| table(at).entry(name).or_insert(Value::Null);
        let table = table(above.iter().fold(document, enter));
        match &self.value {
            Some(value) => table.insert(last.clone(), value.clone()),
            None => table.shift_remove(last),
        };
    }
}

/// Whatever else is there gives way to an empty one.
fn table(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(table) => table,
        other => {
            *other = Map::new().into();
            table(other)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_is_found_however_its_file_is_saved() {
        for (name, text) in [
            ("a.json", "\u{feff}{\"keys\": {\"own\": \"s//k\"}}\r\n"),
            (
                "a.jsonc",
                "// a\r\n{\"b\": \"\\ud83d \\ud83d\\ude00\\\"\", /* } */ \"keys\": {\"own\": \"s//k\",},}",
            ),
            ("a.toml", "[keys]\r\nown = 's//k'\r\n"),
            ("a.yml", "# keys: own=no\r\nkeys:\r\n- \"own=s//k\" # a\r\n"),
            ("a.yml", "keys: [own=s//k]\nother: own=no"),
            (".env", "export keys='own=s//k'"),
        ] {
            let value = parse(name.as_ref(), text.as_bytes()).unwrap();
            let found = find(&value, &"keys/*".to_owned().try_into().unwrap());
            assert_eq!(found, [(vec!["keys", "own"], "s//k")], "{text}");
        }
    }

    #[test]
    fn the_edits_between_two_values_make_one_of_the_other() {
        let old = json!({"a": {"b": 1, "c": 2}, "d": null, "e": {"f": 1}, "g": [1]});
        let new = json!({"a": {"b": 3}, "d": {"x": {"y": 1}}, "e": 1, "h": [2]});
        let mut made = old.clone();
        diff(&old, &new).iter().for_each(|it| it.apply(&mut made));
        assert_eq!(made, new);
    }

    proptest::proptest! {
        #[test]
        fn no_text_makes_a_reader_panic(text in r#"([\\"/*,}\n:é-]|\\ud83d|\\ude0|0){0,12}"#) {
            for name in ["a.json", "a.yml"] {
                let read = parse(name.as_ref(), text.as_bytes());
                proptest::prop_assert!(read.is_err() || read.is_ok_and(|it| it.is_object()));
            }
        }
    }
}
