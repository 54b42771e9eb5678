//! The private home, and `pinfold clean`.

use std::fs;

use pinfold_testkit::World;

use crate::rig::User;

const HAS_IT: [&str; 5] = ["exec", "--", "sh", "-c", "test -e ~/.kept"];

fn with_a_home() -> World {
    let world = World::new();
    let ran = world.run(&["exec", "--", "sh", "-c", "echo x > ~/.kept"]);
    ran.exited(0).said("It is really at");
    world
}

#[test]
fn the_home_lasts_until_it_is_cleaned_unless_it_is_a_throwaway() {
    let world = with_a_home();
    let throwaway = [&["exec", "--throwaway-home"], &HAS_IT[1..]].concat();
    world.run(&throwaway).exited(1);
    world.run(&["clean"]).exited(1).printed("private home of");
    world.run(&["clean", "--steps", "--yes"]).exited(0);
    world.run(&["clean", "--orphans", "--yes"]).exited(0);
    world.run(&HAS_IT).exited(0);
    world.run(&["clean", "--yes"]).exited(0);
    world.run(&HAS_IT).exited(1);
}

#[test]
fn the_home_of_a_workspace_that_is_gone_is_freed_only_on_request() {
    let world = with_a_home();
    let homes = world.home.join(".local/state/pinfold/homes");
    fs::rename(&world.workspace, world.outside.join("moved")).unwrap();
    fs::create_dir(&world.workspace).unwrap();
    world
        .run(&["clean", "--yes"])
        .exited(0)
        .printed("--orphans");
    assert_eq!(homes.read_dir().unwrap().count(), 1);
    world.run(&["clean", "--orphans", "--yes"]).exited(0);
    assert_eq!(homes.read_dir().unwrap().count(), 0);
}

#[test]
fn clean_removes_the_input_history() {
    let world = World::new();
    let workspace = world.workspace.strip_prefix("/").unwrap();
    let folder = world
        .home
        .join(".local/state/pinfold/input")
        .join(workspace);
    let file = pinfold_testkit::write(folder.join(".input.jsonl"), "");
    world.run(&["clean", "--logs", "--yes"]).exited(0);
    assert!(file.exists());
    world.run(&["clean", "--yes"]).exited(0);
    assert!(!file.exists());
}
