//! What settings can and cannot change, seen from outside.

use std::path::Path;

use pinfold_testkit::{CANARY, World, as_each_user, write};
use serde_json::json;

use crate::rig::User;

/// Whether the file tools and a command can read `path`. They must agree.
#[track_caller]
fn can_read(world: &World, path: impl AsRef<Path>) -> bool {
    let path = path.as_ref().to_str().unwrap();
    let by_tool = world.run(&["call", "read_file", &json!({ "path": path }).to_string()]);
    let by_command = world.run(&["exec", "cat", path]);
    let [by_tool, by_command] = [by_tool, by_command].map(|ran| {
        assert!(matches!(ran.status, Some(0 | 1)), "{ran:#?}");
        ran.stdout.contains(CANARY)
    });
    assert_eq!(by_tool, by_command, "{path}");
    by_tool
}

/// Whether the file tools and a command can write `path`. They must agree.
#[track_caller]
fn can_write(world: &World, path: &str) -> bool {
    let arguments = json!({ "path": path, "content": "changed" }).to_string();
    let ways: [&[&str]; 2] = [&["call", "write_file", &arguments], &["exec", "tee", path]];
    let [by_tool, by_command] = ways.map(|arguments| {
        world.write(path, "kept");
        let ran = world.feed(arguments, "changed");
        assert!(matches!(ran.status, Some(0 | 1)), "{ran:#?}");
        world.read(path) != "kept"
    });
    assert_eq!(by_tool, by_command, "{path}");
    by_tool
}

#[test]
fn a_projects_grant_holds_only_while_its_content_is_trusted() {
    as_each_user(|| {
        let world = World::new();
        let grant = "[sandbox]\nread_roots = ['../outside']\n";
        world.write(".pinfold/config.toml", grant);
        let is_granted = || can_read(&world, "../outside/canary");
        world
            .run(&["tools"])
            .exited(0)
            .said("sandbox.read_roots")
            .said("pinfold trust");
        for answer in ["", "\n", "no\n"] {
            let ran = world.feed(&["trust"], answer).exited(1);
            ran.printed("line 2: sandbox.read_roots")
                .printed(world.outside.to_str().unwrap());
        }
        assert!(!is_granted());

        world.feed(&["trust"], "y\n").exited(0);
        assert!(is_granted());
        assert_eq!(world.run(&["tools"]).stderr, "");
        world.write(".pinfold/config.toml", format!("{grant}# edited"));
        assert!(!is_granted());
        world
            .run(&["trust", "--yes"])
            .exited(0)
            .printed("sandbox.read_roots");
        assert!(is_granted());
        world.run(&["trust", "--revoke"]).exited(0);
        assert!(!is_granted());
    });
}

#[test]
fn a_projects_restriction_needs_no_trust() {
    let world = World::new();
    world.write("secret", CANARY);
    assert!(can_read(&world, "secret"));
    world.write(".pinfold/config.toml", "sandbox.hidden = ['secret']");
    assert!(!can_read(&world, "secret"));
    world.run(&["trust"]).exited(0).printed("Nothing to trust");
}

#[test]
fn broken_settings_exit_2_and_nothing_runs() {
    let world = World::new();
    world.write(".pinfold/config.toml", "[sandbox]\nhiden = ['secret']");
    let ran = world.run(&["exec", "touch", "made"]).exited(2);
    ran.said("config.toml:2").said("`sandbox.hidden`");
    assert!(!world.workspace.join("made").exists());
}

#[test]
fn loaded_settings_are_hidden_wherever_they_really_lie() {
    as_each_user(|| {
        let world = World::new();
        let comment = format!("# {CANARY}\n");
        let user = world.set_user(&format!("{comment}sandbox.read_roots = ['~']"));
        let target = world.write("shared.toml", &comment);
        assert!(
            can_read(&world, &target) && can_read(&world, write(world.home.join("note"), CANARY))
        );
        assert!(!can_read(&world, user));

        let project = world.write(".pinfold/config.toml", &comment);
        assert!(!can_read(&world, &project));
        std::fs::remove_file(&project).unwrap();
        std::os::unix::fs::symlink(&target, &project).unwrap();
        assert!(!can_read(&world, &target));
    });
}

#[test]
fn only_the_users_own_settings_can_make_the_home_folder_writable() {
    let world = World::new();
    let (root, accept) = (
        "sandbox.writable_roots = ['~']",
        "sandbox.accept_loss = ['home_not_writable']",
    );
    world.write(".pinfold/config.toml", format!("{root}\n{accept}"));
    world.run(&["trust", "--yes"]).exited(0);
    world.run(&["tools"]).exited(2).said("accept_loss");
    world.set_user(accept);
    world.run(&["tools"]).exited(0);
}

/// Everything that a settings file can grant, short of turning the sandbox off.
const WIDEST: &str = r#"
mode = "chug"
approvals.workspace_writes = true
approvals.tools = ["bash", "write_file"]
commands.allow = ["shutdown", "git push"]
[sandbox]
allow_outside_workspace = true
unrestricted_network = true
read_roots = ["secret", "frozen", ".envrc"]
writable_roots = ["secret", "frozen", ".envrc"]
"#;

/// A world with the paths that [`WIDEST`] names.
fn furnished() -> World {
    let world = World::new();
    for name in ["secret", "frozen", ".envrc"] {
        world.write(name, CANARY);
    }
    world
}

#[test]
fn no_setting_lifts_a_hidden_or_a_read_only_path() {
    as_each_user(|| {
        let world = furnished();
        world.set_user(&format!("{WIDEST}unprotect = ['.envrc']"));
        assert!(
            can_read(&world, "secret")
                && can_write(&world, "frozen")
                && can_write(&world, ".envrc")
        );

        world.set_user(WIDEST);
        assert!(!can_write(&world, ".envrc"));

        let rules = "[sandbox]\nhidden = ['secret']\nread_only = ['frozen', '.envrc']";
        let project = world.write(".pinfold/config.toml", format!("{rules} # {CANARY}"));
        let everything = "['.envrc', 'secret', 'frozen', '.pinfold', '.pinfold/config.toml']";
        world.set_user(&format!("{WIDEST}unprotect = {everything}"));
        assert!(!can_read(&world, "secret") && !can_read(&world, project));
        assert!(!can_write(&world, "frozen") && !can_write(&world, ".envrc"));
    });
}

#[test]
fn no_setting_lifts_the_deny_list_or_a_deny_rule() {
    let world = furnished();
    let verdict = |command| world.run(&["check", "--json", command]).json()["verdict"].clone();
    world.set_user(&format!("{WIDEST}enabled = false"));
    assert_eq!(verdict("git push"), "allow");
    world.write(".pinfold/config.toml", "commands.deny = ['git push']");
    assert_eq!(verdict("git push"), "deny");
    assert_eq!(verdict("shutdown now"), "deny");
}
