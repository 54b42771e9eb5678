//! One shape for TOML and JSON, so that both are checked by the same code.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use pinfold_policy::Source;
use serde_json::value::RawValue;
use toml_edit::{Document, Item, TableLike};

use super::file::Text;
use super::{Error, Result};

/// Deeper than any setting lies.
const MAX_JSON_DEPTH: usize = 8;

/// Data, and where it was written.
#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) data: Data,
    pub(crate) source: Source,
}

#[derive(Clone)]
pub(crate) enum Data {
    Bool(bool),
    Number(String),
    Text(String),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
    /// Nothing that a setting can be; this names it.
    Other(&'static str),
}

impl Node {
    pub(crate) fn from_toml(path: &Path, text: &Text) -> Result<Self> {
        let file = File::new(path, text);
        let document = Document::parse(text.as_str()).map_err(|error| {
            let near = (error.span()).and_then(|span| text.as_str().get(span.start..));
            let hint = near.and_then(look_alike).unwrap_or_default();
            let cause = format_args!("not valid TOML: {}{hint}", error.message().trim_end());
            Error::at(&file.source(error.span()), cause)
        })?;
        Ok(Self {
            data: file.table(document.as_table()),
            source: file.source(None),
        })
    }

    pub(crate) fn from_json(json: &serde_json::Value, source: &Source) -> Self {
        json_node(json, source, 0)
    }

    pub(crate) fn from_json_file(path: &Path, text: &Text) -> Result<Self> {
        let file = File::new(path, text);
        let root = serde_json::from_str(text.as_str()).and_then(|root| file.json(root, 0));
        root.map_err(|error| {
            let (path, line) = (path.into(), error.line().max(1));
            let cause = format_args!("not valid JSON: {error}");
            Error::at(&Source::File { path, line }, cause)
        })
    }

    /// Other data, from the same place.
    pub(crate) fn holding(&self, data: Data) -> Self {
        let source = self.source.clone();
        Self { data, source }
    }

    /// Completes "not …".
    pub(crate) fn type_name(&self) -> &'static str {
        match self.data {
            Data::Bool(_) => "a boolean",
            Data::Number(_) => "a number",
            Data::Text(_) => "text",
            Data::List(_) => "a list",
            Data::Table(_) => "a table",
            Data::Other(name) => name,
        }
    }
}

/// Names what a web page or a word processor put in place of ASCII, on the line that `rest` ends.
fn look_alike(rest: &str) -> Option<&'static str> {
    let mut line = rest.chars().take_while(|it| !matches!(it, '\n' | '#'));
    line.find_map(|character| match character {
        '‘' | '’' | '“' | '”' => Some("; the line has curly quotes"),
        _ if character.is_whitespace() && !character.is_ascii() => {
            Some("; the line has a no-break or wide space")
        }
        _ => None,
    })
}

fn json_node(json: &serde_json::Value, source: &Source, depth: usize) -> Node {
    use serde_json::Value;
    let child = |json| json_node(json, source, depth + 1);
    let data = match json {
        _ if depth > MAX_JSON_DEPTH => Data::Other("deeply nested data"),
        Value::Null => Data::Other("null"),
        Value::Bool(on) => Data::Bool(*on),
        // Through `f64`, so that a dynamic language's `5.0` is the whole number 5.
        Value::Number(number) => Data::Number(number.as_f64().unwrap_or(f64::NAN).to_string()),
        Value::String(text) => Data::Text(text.clone()),
        Value::Array(items) => Data::List(items.iter().map(child).collect()),
        Value::Object(members) => Data::Table(
            (members.iter().filter(|(_, json)| !json.is_null()))
                .map(|(name, json)| (name.clone(), child(json)))
                .collect(),
        ),
    };
    Node {
        data,
        source: source.clone(),
    }
}

/// The TOML parser bounds nesting, so the recursion here is bounded too.
struct File<'a> {
    path: &'a Path,
    text: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> File<'a> {
    fn new(path: &'a Path, text: &'a Text) -> Self {
        let text = text.as_str();
        Self {
            path,
            text,
            line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect(),
        }
    }

    /// A raw value is a slice of the file, which tells its line.
    fn json(&self, raw: &RawValue, depth: usize) -> serde_json::Result<Node> {
        let start = |raw: &RawValue| raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        let (text, source) = (raw.get(), self.source(Some(start(raw)..self.text.len())));
        let data = match text.as_bytes().first() {
            _ if depth > MAX_JSON_DEPTH => Data::Other("deeply nested data"),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(text)?;
                let items = items.into_iter().map(|item| self.json(item, depth + 1));
                Data::List(items.collect::<serde_json::Result<_>>()?)
            }
            Some(b'{') => {
                let members: HashMap<String, &RawValue> = serde_json::from_str(text)?;
                let mut members = Vec::from_iter(members);
                members.retain(|(_, value)| value.get() != "null");
                members.sort_by_key(|(_, value)| start(value));
                let read = |(name, value)| Ok((name, self.json(value, depth + 1)?));
                let members = members.into_iter().map(read);
                Data::Table(members.collect::<serde_json::Result<_>>()?)
            }
            _ => json_node(&text.parse()?, &source, depth).data,
        };
        Ok(Node { data, source })
    }

    fn source(&self, span: Option<Range<usize>>) -> Source {
        let offset = span.map_or(0, |span| span.start);
        let line = self.line_ends.partition_point(|end| *end < offset) + 1;
        Source::File {
            path: self.path.into(),
            line,
        }
    }

    fn table(&self, table: &dyn TableLike) -> Data {
        let members = table.iter().map(|(name, item)| {
            let node = Node {
                data: self.item(item),
                source: self.source(table.key(name).and_then(|key| key.span())),
            };
            (name.to_owned(), node)
        });
        Data::Table(members.collect())
    }

    fn item(&self, item: &Item) -> Data {
        match item {
            Item::Value(value) => self.value(value),
            Item::Table(table) => self.table(table),
            Item::ArrayOfTables(_) | Item::None => Data::Other("a list of tables"),
        }
    }

    fn value(&self, value: &toml_edit::Value) -> Data {
        use toml_edit::Value;
        match value {
            Value::String(text) => Data::Text(text.value().clone()),
            Value::Integer(number) => Data::Number(number.value().to_string()),
            Value::Float(number) => Data::Number(number.value().to_string()),
            Value::Boolean(on) => Data::Bool(*on.value()),
            Value::Datetime(_) => Data::Other("a date"),
            Value::InlineTable(table) => self.table(table),
            Value::Array(items) => {
                let node = |item| Node {
                    data: self.value(item),
                    source: self.source(Value::span(item)),
                };
                Data::List(items.iter().map(node).collect())
            }
        }
    }
}
