//! The schema and the manual say what the code does.

use std::fs;
use std::path::Path;

use pinfold::settings::json_schema;
use pinfold_testkit::World;

use super::rig::User;

fn document(name: &str) -> String {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    fs::read_to_string(docs.join(name)).unwrap()
}

#[test]
fn the_published_schema_is_current() {
    let published: serde_json::Value = document("settings.schema.json").parse().unwrap();
    assert!(
        published == json_schema(),
        "run: cargo run --bin pinfold -- config --schema > docs/settings.schema.json"
    );
}

#[test]
fn the_manuals_examples_load() {
    let world = World::new();
    let manual = document("settings.md");
    let examples: Vec<_> = manual.split("```toml\n").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        world.set_user(example.split("```").next().unwrap());
        world.load();
    }
}
