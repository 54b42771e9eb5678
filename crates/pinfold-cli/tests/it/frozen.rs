//! The names that scripts, settings files and models rely on. `frozen.txt` only ever gains lines.

use std::collections::BTreeSet;

use pinfold::ErrorCode;
use pinfold::policy::Promise;
use pinfold::settings::Key;
use pinfold_testkit::World;
use serde_json::Value;

use crate::rig::{User, subcommands};

type Names = BTreeSet<String>;

#[test]
fn no_name_is_dropped_or_changed_and_a_new_one_is_listed() {
    let world = World::new();
    let mut names = Names::new();
    add_commands(&world, &mut names);
    add_settings(&world, &mut names);
    for tool in world.run(&["tools", "--json"]).json().as_array().unwrap() {
        let place = format!("tool {}", tool["name"].as_str().unwrap());
        add_schema(&place, &tool["inputSchema"], &mut names);
    }
    names.extend(error_codes().map(|code| format!("error {code}")));
    names.extend(
        Promise::ALL
            .iter()
            .map(|it| format!("promise {}", it.name())),
    );

    let frozen: Names = include_str!("frozen.txt").lines().map(Into::into).collect();
    let (gone, new) = (&frozen - &names, &names - &frozen);
    assert!(
        gone.is_empty(),
        "these are released, and must stay: {gone:#?}"
    );
    assert!(
        new.is_empty(),
        "add these to frozen.txt if they are for ever: {new:#?}"
    );
}

/// Each command, with the flags that are its own.
fn add_commands(world: &World, names: &mut Names) {
    let section = |arguments: &[&str], heading| -> Vec<String> {
        let help = world.run(arguments).exited(0).stdout;
        let lines = help.lines().skip_while(|line| *line != heading).skip(1);
        let entries = lines
            .take_while(|line| !line.is_empty())
            .filter(|line| !line.starts_with("        "));
        entries
            .filter_map(|line| line.split_whitespace().find(|word| !word.ends_with(',')))
            .map(Into::into)
            .collect()
    };
    for command in subcommands(world) {
        let flags = section(&[&command, "-h"], "Options:");
        names.extend(flags.iter().map(|flag| format!("command {command} {flag}")));
    }
}

fn add_settings(world: &World, names: &mut Names) {
    for key in Key::all() {
        let name = key.name();
        names.extend(
            key.flags()
                .map(|it| format!("flag --{} sets {name}", it.long)),
        );
        names.extend(
            key.variable()
                .map(|it| format!("variable {it} sets {name}")),
        );
    }
    let schema = world.run(&["config", "--schema"]).json();
    add_schema("settings", &schema, names);
}

fn add_schema(place: &str, schema: &Value, names: &mut Names) {
    let list = |keyword| schema[keyword].as_array().into_iter().flatten();
    if let Some(kind) = schema["type"].as_str() {
        names.insert(format!("{place}: {kind}"));
    }
    names.extend(list("type").map(|kind| format!("{place}: {}", kind.as_str().unwrap())));
    names.extend(list("enum").map(|value| format!("{place} takes {value}")));
    names.extend(list("required").map(|name| format!("{place} needs {name}")));
    for choice in list("anyOf").chain(list("oneOf")) {
        add_schema(place, choice, names);
    }
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        add_schema(&format!("{place}.{name}"), inner, names);
    }
    for (keyword, mark) in [("items", "[]"), ("additionalProperties", ".*")] {
        if let Some(inner) = schema.get(keyword) {
            add_schema(&format!("{place}{mark}"), inner, names);
        }
    }
}

fn error_codes() -> [ErrorCode; 17] {
    use ErrorCode::*;
    [
        InvalidInput,
        NotFound,
        NotAFile,
        IsBinary,
        TooLarge,
        PathEscape,
        NoMatch,
        AmbiguousMatch,
        PatchFailed,
        Timeout,
        Aborted,
        Denied,
        ApprovalRequired,
        SandboxUnavailable,
        IoError,
        Internal,
        StaleFile,
    ]
}
