//! What a decision says, and how its path is looked up.

use std::path::Path;

use pinfold_policy::Access::{Hidden, Outside, ReadOnly, ReadWrite};
use pinfold_policy::{Rule, Source};
use pinfold_testkit::World;

use crate::policy;

#[test]
fn each_access_allows_what_it_says() {
    for (access, reads, writes) in [
        (Outside, false, false),
        (Hidden, false, false),
        (ReadOnly, true, false),
        (ReadWrite, true, true),
    ] {
        assert_eq!((access.can_read(), access.can_write()), (reads, writes));
    }
}

#[test]
fn only_built_in_protections_can_be_lifted() {
    for (rule, protects, can_be_lifted) in [
        (Rule::NoRoot, false, false),
        (Rule::ReadRoot, false, false),
        (Rule::Hidden, true, false),
        (Rule::Settings, true, false),
        (Rule::Credentials, true, true),
        (Rule::GitHooks, true, true),
    ] {
        assert_eq!(rule.is_protection(), protects, "{rule}");
        assert_eq!(rule.can_be_unprotected(), can_be_lifted, "{rule}");
    }
}

#[test]
fn a_path_that_no_rule_covers_has_no_source() {
    let world = World::new();
    let decision = policy(&world, |_| {}).judge(&world.outside);
    assert_eq!(decision.to_string(), "outside the roots");
    assert_eq!(decision.source, Source::Default);
}

#[test]
fn stray_slashes_and_dots_do_not_get_a_path_past_a_rule() {
    let world = World::new();
    let policy = policy(&world, |o| o.hidden = vec!["a/key".into()]);
    for spelling in ["a/key/", "a//key", "a/./key", "a/key/.", "./a/key"] {
        let path = world.workspace.join(spelling);
        assert_eq!(policy.judge_resolved(&path).access, Hidden, "{spelling}");
    }
}

#[test]
fn a_rule_holds_whatever_the_length_of_its_path() {
    let world = World::new();
    let names: Vec<_> = (1..=130).map(|length| "k".repeat(length)).collect();
    let policy = policy(&world, |o| {
        o.hidden = names.iter().map(Into::into).collect()
    });
    for name in names {
        assert_eq!(policy.judge(&name).access, Hidden, "{name}");
    }
}

#[test]
fn a_path_is_shown_from_the_workspace_and_without_control_characters() {
    let world = World::new();
    let policy = policy(&world, |_| {});
    assert_eq!(policy.display(&world.workspace.join("a/b\n")), "a/b\\n");
    assert_eq!(
        Path::new(&policy.display(&world.workspace)),
        world.workspace
    );
}
