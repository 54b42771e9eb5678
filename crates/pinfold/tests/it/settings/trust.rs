//! A cloned repository can never loosen the policy by being opened.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use pinfold::settings::Key;
use pinfold_testkit::{World, as_each_user, write};
use serde_json::json;

use super::rig::{User, effective, sample_line, values};

/// The keys whose line in the sample restricts. A new key widens until it is listed here.
const RESTRICTING: &[&str] = &[
    "read_only",
    "tools",
    "max_cost",
    "max_turns",
    "sandbox.hidden",
    "sandbox.read_only",
    "sandbox.env_allow_list",
    "sandbox.max_memory",
    "sandbox.max_processes",
    "sandbox.throwaway_home",
    "commands.deny",
];
const USERS_OWN: &[&str] = &[
    "workspace",
    "draft",
    "config_root",
    "resume",
    "continue",
    "sandbox.accept_loss",
];
const CHUG: &str = "mode = \"chug\"\n";

#[test]
fn every_key_waits_for_trust_unless_it_restricts() {
    as_each_user(|| {
        let world = World::new();
        let untouched = effective(&world.load());
        for key in Key::all() {
            let name = key.name();
            world.set_project(sample_line(key));
            let settings = world.load();
            if RESTRICTING.contains(&name) {
                assert_ne!(effective(&settings), untouched, "{name}");
                assert!(settings.notices().is_empty() && settings.untrusted().is_none());
                continue;
            }
            assert_eq!(effective(&settings), untouched, "{name}");
            assert!(settings.notices()[0].contains(name), "{name}");
            assert_eq!(settings.untrusted().is_none(), USERS_OWN.contains(&name));
            if settings.untrusted().is_some() {
                world.trust();
                assert_ne!(effective(&world.load()), untouched, "{name}");
                assert!(world.load().notices().is_empty());
            }
        }
    });
}

#[test]
fn a_value_widens_by_comparison_with_the_users_own() {
    let world = World::new();
    for (own, looser, stricter) in [
        ("", "mode = 'chug'", "mode = 'create'"),
        ("mode = 'plan'", "mode = 'create'", "mode = 'PLAN'"),
        ("max_cost = 2", "max_cost = 2.01", "max_cost = 1.99"),
        ("max_turns = 9", "max_turns = 10", "max_turns = 8"),
        ("read_only = true", "read_only = false", "read_only = true"),
        (
            "tools = ['grep', 'glob']",
            "tools = ['bash']",
            "tools = ['grep']",
        ),
        (
            "sandbox.env_allow_list = []",
            "sandbox.env_allow_list = ['*']",
            "sandbox.env_allow_list = []",
        ),
        (
            "sandbox.max_memory = '1G'",
            "sandbox.max_memory = '2G'",
            "sandbox.max_memory = '1M'",
        ),
        (
            "",
            "limits.max_output_lines = 2001",
            "limits.max_output_lines = 1999",
        ),
        ("", "sandbox.enabled = false", "sandbox.enabled = true"),
    ] {
        world.set_user(own);
        world.set_project(looser);
        assert!(world.load().untrusted().is_some(), "{looser} over {own}");
        world.set_project(stricter);
        assert!(world.load().untrusted().is_none(), "{stricter} over {own}");
    }
}

#[test]
fn restrictions_hold_at_once_beside_what_is_ignored() {
    let world = World::new();
    world.set_project("[commands]\nallow = ['make']\ndeny = ['git push']");
    let settings = world.load();
    assert_eq!(values(&settings, "commands.allow"), json!([]));
    assert_eq!(values(&settings, "commands.deny"), json!(["git push"]));
}

#[test]
fn trust_covers_the_content_that_was_shown_and_no_other() {
    let world = World::new();
    world.set_project(CHUG);
    let shown = world.load();
    world.set_project(format!("{CHUG}# changed while the question was open"));
    shown.untrusted().unwrap().trust().unwrap();
    assert!(world.load().untrusted().is_some());
    world.set_project(CHUG);
    let settings = world.load();
    settings.trusted().unwrap().revoke().unwrap();
    assert!(settings.reload().unwrap().untrusted().is_some());
}

#[test]
fn trust_does_not_cover_a_value_that_only_later_comes_to_widen() {
    let world = World::new();
    world.set_user(CHUG);
    world.set_project(format!("{CHUG}commands.allow = ['make']"));
    world.trust();
    assert!(world.load().trusted().is_some());
    world.set_user("mode = 'plan'");
    assert_eq!(values(&world.load(), "mode"), json!(["plan"]));
}

#[test]
fn the_users_own_price_is_shown_when_a_project_applies_it_to_another_model() {
    let world = World::new();
    world.set_user("model = 'ollama/free'\nprice = [0, 0]");
    world.set_project("model = 'anthropic/dear'\nprice = [0, 0]");
    let settings = world.load();
    assert_eq!(settings.untrusted().unwrap().widenings().len(), 2);
    assert_eq!(values(&settings, "price"), json!([[0.0, 0.0]]));
}

#[test]
fn trust_ends_when_a_granted_path_leads_elsewhere() {
    let world = World::new();
    let link = world.workspace.join("docs");
    symlink(&world.outside, &link).unwrap();
    world.set_project("sandbox.read_roots = ['docs']");
    let shown = world.load().untrusted().unwrap().widenings()[0].to_string();
    assert!(shown.ends_with(&format!("leads to {}", world.outside.display())));
    world.trust();
    assert!(world.load().trusted().is_some());
    fs::remove_file(&link).unwrap();
    symlink(&world.home, &link).unwrap();
    assert_eq!(values(&world.load(), "sandbox.read_roots"), json!([]));
}

#[test]
fn another_workspace_cannot_borrow_trust_by_a_copy_a_link_or_the_config_root() {
    let world = World::new();
    let trusted = world.set_project(CHUG);
    world.trust();
    let is_trusted_in = |workspace: &str, more: &[&str]| {
        let loader = world.loader().args(["--workspace", workspace]).args(more);
        loader.load().unwrap().trusted().is_some()
    };
    write(world.root.join("copy/.pinfold/config.toml"), CHUG);
    symlink(trusted.parent().unwrap(), world.outside.join(".pinfold")).unwrap();
    assert!(is_trusted_in(".", &[]));
    assert!(!is_trusted_in("../copy", &[]));
    assert!(!is_trusted_in("../outside", &[]));
    assert!(!is_trusted_in("../copy", &["--config-root", ".pinfold"]));
}

#[test]
fn a_repositorys_symlink_cannot_redirect_the_users_own_grant() {
    let world = World::new();
    world.set_user("sandbox.writable_roots = ['build/cache']");
    fs::create_dir(world.outside.join("cache")).unwrap();
    let granted = json!([world.workspace.join("build/cache")]);
    assert_eq!(values(&world.load(), "sandbox.writable_roots"), granted);
    symlink(&world.outside, world.workspace.join("build")).unwrap();
    let settings = world.load();
    assert_eq!(values(&settings, "sandbox.writable_roots"), json!([]));
    assert!(settings.notices()[0].contains("outside/cache"));
}

fn record(world: &World) -> PathBuf {
    let mut records = fs::read_dir(world.home.join(".local/state/pinfold/trust")).unwrap();
    records.next().unwrap().unwrap().path()
}

#[test]
fn records_inside_the_workspace_are_neither_believed_nor_written() {
    let world = World::new();
    world.set_project(CHUG);
    world.trust();
    let name = record(&world).file_name().unwrap().to_owned();
    for (state, trusts) in [(&world.outside, true), (&world.workspace, false)] {
        write(
            state.join("pinfold/trust").join(&name),
            fs::read(record(&world)).unwrap(),
        );
        let loader = world.loader_with(&[("XDG_STATE_HOME", state.to_str().unwrap())]);
        let settings = loader.load().unwrap();
        assert_eq!(settings.trusted().is_some(), trusts);
        assert!(settings.untrusted().is_none_or(|it| it.trust().is_err()));
    }
}

#[test]
#[cfg(feature = "agent")]
fn a_host_that_only_the_project_names_is_not_the_users_own_even_when_trusted() {
    let is_trusted = |settings: pinfold::Settings| {
        format!("{:?}", settings.model_options()).contains("base_url_trusted: true")
    };
    let world = World::new();
    world.set_project("base_url = 'https://a.test/v1'");
    world.trust();
    let is_own = |own: &str| {
        world.set_user(own);
        is_trusted(world.load())
    };
    assert!(!is_own(""));
    assert!(!is_own("base_url = 'https://a.test.b.test/v1'"));
    assert!(is_own("base_url = 'https://A.test'"));
    let by_flag = world.loader().args(["--base-url", "https://c.test"]);
    assert!(is_trusted(by_flag.load().unwrap()));
}

#[test]
fn what_is_shown_cannot_hide_behind_control_characters() {
    let world = World::new();
    world.set_project(r#"sandbox.env = ["A=\u001b[2K\r\n\u202e\u009b"]"#);
    let shown = world.load().untrusted().unwrap().widenings()[0].to_string();
    assert_eq!(shown, r#"sandbox.env += "A=\u001b[2K\r\n\u{202e}\u{9b}""#);
}
