//! The JSON Schema of a settings file, for editors.

use serde_json::{Value, json};

use super::key::Kind;
use super::layer::{VERSION, WORKSPACES};
use super::{Entry, Key, hook, keys, mcp, secret_source};

/// The schema of `config.toml`, in draft 7, which the TOML language servers read.
pub fn json_schema() -> Value {
    let settings = object(keys::ALL);
    let mut section = object(&[]);
    for (name, _) in settings["properties"].as_object().into_iter().flatten() {
        if name != keys::WORKSPACE.name {
            section["properties"][name] = json!({ "$ref": format!("#/properties/{name}") });
        }
    }
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Pinfold settings",
        "type": "object",
        "additionalProperties": false,
        "properties": settings["properties"],
    });
    schema["properties"]["version"] = json!({
        "description": "The version of this format",
        "const": VERSION,
    });
    schema["properties"][WORKSPACES] = json!({
        "description": "In your own file: settings for one workspace, by its whole path",
        "type": "object",
        "propertyNames": { "pattern": "^~?/" },
        "additionalProperties": section,
    });
    schema
}

fn object(keys: &[&'static Key]) -> Value {
    let empty = || json!({ "type": "object", "additionalProperties": false, "properties": {} });
    let mut root = empty();
    for key in keys {
        let (table, name) = key.split();
        let mut parent = &mut root;
        if !table.is_empty() {
            parent = &mut parent["properties"][table];
            if parent.is_null() {
                *parent = empty();
            }
        }
        parent["properties"][name] = property(key);
    }
    root
}

fn property(key: &'static Key) -> Value {
    let mut schema = match key.kind {
        kind if key.is_list && !kind.is_tables() => {
            json!({ "type": "array", "items": of_kind(kind) })
        }
        kind => of_kind(kind),
    };
    schema["description"] = key.about.into();
    if let Some(default) = Entry::default_of(key) {
        schema["default"] = default.value();
    }
    schema
}

fn of_kind(kind: Kind) -> Value {
    match kind {
        Kind::Switch => json!({ "type": "boolean" }),
        Kind::Count => json!({ "type": "integer", "minimum": 1 }),
        Kind::Times => json!({ "type": "integer", "minimum": 0 }),
        Kind::Size => json!({ "type": ["integer", "string"], "minimum": 1 }),
        Kind::Port => json!({ "type": "integer", "minimum": 1, "maximum": 65535 }),
        Kind::Dollars => json!({ "type": "number", "minimum": 0 }),
        Kind::Price => json!({
            "type": ["array", "string"],
            "items": of_kind(Kind::Dollars),
            "minItems": 2,
            "maxItems": 4,
        }),
        Kind::Choice(words) => json!({ "enum": words }),
        Kind::Subset([]) => json!({ "type": "array", "items": of_kind(Kind::Text) }),
        Kind::Subset(words) => json!({ "type": "array", "items": { "enum": words } }),
        Kind::Model => json!({ "type": "string", "pattern": "^[^/]+/." }),
        Kind::Argument => json!({ "type": "string" }),
        Kind::Path
        | Kind::Text
        | Kind::Variable
        | Kind::Header
        | Kind::Host
        | Kind::Secret
        | Kind::RefPattern
        | Kind::CommandRule => {
            json!({ "type": "string", "minLength": 1 })
        }
        Kind::Sources => json!({
            "type": "object",
            "propertyNames": { "pattern": "^[A-Za-z_][A-Za-z0-9_]*$" },
            "additionalProperties": object(secret_source::ALL),
        }),
        Kind::Hooks => {
            let mut hook = object(hook::ALL);
            hook["required"] = json!(["event", "command"]);
            json!({ "type": "object", "additionalProperties": hook })
        }
        Kind::Servers => {
            let mut server = object(mcp::ALL);
            server["oneOf"] = json!([{ "required": ["command"] }, { "required": ["url"] }]);
            json!({
                "type": "object",
                "propertyNames": { "pattern": "^[A-Za-z0-9_-]+$" },
                "additionalProperties": server,
            })
        }
    }
}
