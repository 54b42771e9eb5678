//! Git's config format, held against git itself.

use pinfold_policy::git::{Config, Key, Setting, is_harmless, runs_a_program};
use pinfold_testkit::World;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// The settings as `git config --list -z` prints them.
fn listed(config: &Config) -> String {
    let show = |Setting { key, value, .. }: &Setting| {
        let subsection = key.subsection.as_deref().map(String::from_utf8_lossy);
        let parts = [
            Some(key.section.as_str().into()),
            subsection,
            Some(key.name.as_str().into()),
        ];
        let value = value
            .as_deref()
            .map(|value| format!("\n{}", String::from_utf8_lossy(value)));
        format!(
            "{}{}\0",
            parts.into_iter().flatten().collect::<Vec<_>>().join("."),
            value.unwrap_or_default()
        )
    };
    config.settings().iter().map(show).collect()
}

fn listed_by_git(text: &[u8]) -> Option<String> {
    let world = World::new();
    world.write("config", text);
    let output = world
        .command("git")
        .args(["config", "-f", "config", "--list", "-z"])
        .output()
        .unwrap();
    output
        .status
        .success()
        .then(|| String::from_utf8(output.stdout).unwrap())
}

fn text() -> impl Strategy<Value = String> {
    let piece = select(
        &[
            "\n",
            "\n",
            "\r\n",
            "\n\tkey = ",
            "\nKey2=",
            "\nbare\n",
            "\n[core]",
            "\n[a \"B.\\\"c\"]",
            "\n[a.B]\n",
            "\n[a \"x\"] key=",
            "value",
            " ",
            "\"q ;#\"",
            "\"\"",
            "\\\n",
            "\\n",
            "\\\\",
            " # note \\",
            "; [x]",
            "\"",
            "[",
        ][..],
    );
    prop::collection::vec(piece, 0..9)
        .prop_map(|pieces| format!("\u{feff}[core]\nkey={}", pieces.concat()))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_file_is_read_as_git_reads_it(text in text()) {
        let config = Config::parse(text.clone().into());
        prop_assert_eq!(config.is_valid().then(|| listed(&config)), listed_by_git(text.as_bytes()));
    }

    #[test]
    fn an_edit_changes_one_key_and_no_other(
        text in text(),
        subsection in select(&[None, Some("x"), Some("new\"]\\")][..]),
        values in prop::collection::vec("[a \\\\\"#\n\\[]{0,6}", 0..3),
    ) {
        let before = Config::parse(text.into());
        let section = if subsection.is_some() { "a" } else { "core" }.into();
        let key = Key { section, subsection: subsection.map(Into::into), name: "key".into() };
        let values: Vec<_> = values.into_iter().map(|value| Some(value.into_bytes())).collect();
        if let Some(after) = before.with(&key, &values) {
            prop_assert_eq!(Some(listed(&after)), listed_by_git(after.text()));
            let mut expected = before.by_key();
            expected.insert(&key, values.iter().collect());
            expected.retain(|_, values| !values.is_empty());
            prop_assert_eq!(after.by_key(), expected);
        } else {
            prop_assert!(!before.is_valid() || before.text().ends_with(b"\\\n"), "{:?}", before);
        }
    }
}

#[test]
fn an_edit_keeps_comments_and_drops_the_section_that_it_empties() {
    let config = Config::parse(b"# mine\n[a]\n\tx = 1 # why\n[b]\n\ty = 2\n".into());
    let key = &config.settings()[1].key;
    assert_eq!(
        config.with(key, &[]).unwrap().text(),
        b"# mine\n[a]\n\tx = 1 # why\n"
    );
}

#[test]
fn keys_are_sorted_into_harmless_dangerous_and_unknown() {
    let verdict = |line: &str| {
        let config = Config::parse(line.into());
        let Setting { key, value, .. } = &config.settings()[0];
        (is_harmless(key, value), runs_a_program(key, value))
    };
    for line in [
        "[branch \"a/b\"] merge = refs/heads/a/b",
        "[branch \"a\"] remote = .",
        "[remote \"o\"] url = git@code.test:a/b.git",
        "[remote \"o\"] url = https://[::1]/a",
        "[remote \"o\"] url = ../a.git",
        "[submodule \"a\"] update = rebase",
        "[user] name = A B",
    ] {
        assert_eq!(verdict(line), (true, false), "{line}");
    }
    for line in [
        "[core] fsmonitor = x",
        "[Core] HooksPath = x",
        "[include] path = x",
        "[alias] a = !x",
        "[alias] a = -c core.pager=x log",
        "[filter \"a\"] clean = x",
        "[credential] helper = x",
        "[remote \"o\"] url = ext::x",
        "[remote \"o\"] url = helper://x",
        "[remote \"o\"] url = -x",
        "[remote \"o\"] url = ssh://-oProxyCommand=x/a",
        "[branch \"a\"] remote = ext::x",
        "[remote \"o\"] uploadpack = x",
        "[submodule \"a\"] update = !x",
        "[pager] log = x",
    ] {
        assert_eq!(verdict(line), (false, true), "{line}");
    }
    for line in [
        "[core] worktree = /",
        "[core] bare = true",
        "[alias] a = status",
        "[new] key = 1",
        "[branch \"a\"] mergeOptions = -s x",
        "[url \"https://a.test\"] insteadOf = b",
        "[remote \"--upload-pack=x\"] fetch = a",
        "[remotes] url = a",
    ] {
        assert_eq!(verdict(line), (false, false), "{line}");
    }
}
