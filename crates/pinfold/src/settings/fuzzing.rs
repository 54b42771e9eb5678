//! What must hold for any input to this crate's parsers. `fuzz/README.md` has the conventions.

use std::ffi::OsString;
use std::path::Path;

use pinfold_policy::Source;

use super::file::Text;
use super::{Base, Entry, Node, imported, layer, overrides};

/// A settings file. Saving its text again keeps it, and its values read back from JSON.
pub fn file(input: &[u8]) -> Option<()> {
    let text = Text::decode(input).ok()?;
    let root = Node::from_toml(Path::new("/settings.toml"), &text).ok()?;
    let entries = layer::read(&root, base()).ok()?;
    let saved = Text::decode(&text.encode(text.as_str())).expect("what is saved decodes");
    assert_eq!(saved.as_str(), text.as_str());
    entries.iter().for_each(reads_back);
    Some(())
}

/// Flags, one argument a line. Their values read back from JSON.
pub fn flags(input: &[u8]) -> Option<()> {
    let arguments = Vec::from_iter(str::from_utf8(input).ok()?.lines().map(OsString::from));
    let entries = overrides::from_arguments(&arguments, base()).ok()?;
    entries.iter().for_each(reads_back);
    Some(())
}

/// `.mcp.json` or Claude Code's settings. They give nothing but servers and hooks.
pub fn foreign_file(input: &[u8]) -> Option<()> {
    let text = Text::decode(input).ok()?;
    let root = Node::from_json_file(Path::new("/.mcp.json"), &text).ok()?;
    let settings = (imported::FILES.iter()).flat_map(|(_, translate)| translate(&root));
    let entries = settings.flat_map(|it| layer::read(&it?, base())).flatten();
    let entries = Vec::from_iter(entries);
    for entry in &entries {
        assert!(["mcp_servers", "hooks"].contains(&entry.key.name()));
        reads_back(entry);
    }
    entries.first().map(drop)
}

fn reads_back(entry: &Entry) {
    assert!(!entry.redacted().to_string().contains(char::is_control));
    let value = match entry.value() {
        // A server is a table, which no flag spells.
        serde_json::Value::Object(_) => return,
        value if entry.key.is_list => vec![value].into(),
        value => value,
    };
    let json = match entry.key.split() {
        ("", name) => serde_json::json!({ name: value }),
        (table, name) => serde_json::json!({ table: { name: value } }),
    };
    let again = layer::read(&Node::from_json(&json, &Source::BuiltIn), base());
    assert_eq!(again.expect("it reads back")[0].value, entry.value);
}

fn base() -> Base<'static> {
    Base {
        folder: Path::new("/workspace"),
        home: Some(Path::new("/home/user")),
    }
}

#[test]
fn the_checks_hold_near_their_seeds() {
    pinfold_testkit::near_seeds("rules", b's', file);
    pinfold_testkit::near_seeds("rules", b'f', flags);
    pinfold_testkit::near_seeds("rules", b'j', foreign_file);
}
