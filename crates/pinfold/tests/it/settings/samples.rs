//! What version 1 stored must be read for ever, and mean the same. Never edit a sample.

use std::fs;
use std::path::{Path, PathBuf};

use pinfold_testkit::{World, write};
use sha2::{Digest, Sha256};

use super::rig::{SAMPLE, User, effective};

/// Stands for the world's root in the samples.
const ROOT: &str = "/sample";

fn sample(world: &World, name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/settings");
    let text = fs::read_to_string(folder.join(name)).unwrap();
    text.replace(ROOT, world.root.to_str().unwrap())
}

/// A later release may have more keys, with defaults.
#[track_caller]
fn assert_user_file_means(world: &World, name: &str) {
    world.set_user(sample(world, &format!("{name}.toml")));
    let in_force = effective(&world.load());
    for value in sample(world, &format!("{name}.values")).lines() {
        assert!(
            in_force.iter().any(|it| it == value),
            "no {value} in {in_force:#?}"
        );
    }
}

#[test]
fn every_key_keeps_its_meaning() {
    assert_user_file_means(&World::new(), "every-key");
    assert_user_file_means(&World::new(), "model-keys");
    assert_user_file_means(&World::new(), "undo-keys");
    assert_user_file_means(&World::new(), "home-keys");
    assert_user_file_means(&World::new(), "git-keys");
    assert_user_file_means(&World::new(), "masking-keys");
    assert_user_file_means(&World::new(), "secret-keys");
    assert_user_file_means(&World::new(), "draft-keys");
    assert_user_file_means(&World::new(), "hook-keys");
}

#[test]
fn saved_choices_and_servers_keep_their_meaning() {
    assert_user_file_means(&World::new(), "saved-v1");
}

/// The name is part of the format: under another, the record would not be found.
fn record_of_project(world: &World) -> PathBuf {
    let identity = format!("{0}\0{0}/.pinfold/config.toml", world.workspace.display());
    let name = format!("{:x}.json", Sha256::digest(identity));
    world.home.join(".local/state/pinfold/trust").join(name)
}

#[test]
fn a_record_still_trusts_every_key_that_it_was_made_for() {
    let world = World::new();
    world.set_project(SAMPLE);
    assert!(world.load().trusted().is_none());
    write(record_of_project(&world), sample(&world, "trust-v1.json"));
    assert!(world.load().trusted().is_some());
}

#[test]
fn a_damaged_record_trusts_nothing_and_a_newer_one_says_so() {
    let world = World::new();
    world.set_project(SAMPLE);
    let newer = sample(&world, "trust-v1.json").replace("\"version\": 1", "\"version\": 2");
    for (text, is_newer) in [(&*newer, true), (r#"{"version": 2}"#, true), ("{", false)] {
        write(record_of_project(&world), text);
        let settings = world.load();
        assert!(settings.trusted().is_none(), "{text}");
        assert_eq!(
            settings.notices().concat().contains("in version 2"),
            is_newer
        );
    }
}
