//! Git's config format, held against git itself.

use pinfold_policy::git::{Config, Key, Setting, write_setting};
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

fn key(section: &str, subsection: Option<&str>, name: &str) -> Key {
    Key {
        section: section.into(),
        subsection: subsection.map(Into::into),
        name: name.into(),
    }
}

#[test]
fn each_corner_of_the_syntax_is_read_as_git_reads_it() {
    for text in [
        "[a]\r\n\tb = 1\r\n\tc\r\n",
        "[a]\nb\t= 1\nc = x\\\r\ny",
        "[a]\nb = \\t\\b\\n\\\"\\\\",
        "[a]\nb =  one  two  \nc = \" one \" ; two",
        "[a]\nb = \"# ;\" # c",
        "[a]\nb = one\0two",
        "[a]\nb = \\q",
        "[a]\nb = \"open",
        "[a]\nb c",
        "[a]\n1 = b",
        "[a]\n-b = 1",
        "; one\n# two\n[a-1.B]b-2=1",
        "[a  \"\\b\\\\\"]c",
        "[a \"b\\\n\"]c",
        "[a \"b\n\"]c",
        "[a \"b\" ]c",
        "[a b\"]c",
        "[a",
        "[]b",
    ] {
        let config = Config::parse(text.into());
        let ours = config.is_valid().then(|| listed(&config));
        assert_eq!(ours, listed_by_git(text.as_bytes()), "{text:?}");
    }
}

#[test]
fn a_header_that_git_would_cut_at_a_nul_is_invalid() {
    assert!(!Config::parse("[core \"pager\0\"] x = y".into()).is_valid());
}

#[test]
fn an_edit_leaves_every_other_byte_as_it_was() {
    for (before, values, after) in [
        ("", &["1"][..], Some("[a]\n\tx = 1\n")),
        ("[b]\ny\n", &["1"], Some("[b]\ny\n[a]\n\tx = 1\n")),
        ("[b]\ny", &["1"], Some("[b]\ny\n[a]\n\tx = 1\n")),
        ("[b]\ny=\\\n", &["1"], Some("[b]\ny=\\\n\n[a]\n\tx = 1\n")),
        ("[b]\ny", &[], Some("[b]\ny")),
        (
            "[a]\ny\n[b]\nz\n",
            &["1", "#"],
            Some("[a]\ny\n\tx = 1\n\tx = \"#\"\n[b]\nz\n"),
        ),
        (
            "[a]\ny\n[a \"b\"]\nz\n",
            &["1"],
            Some("[a]\ny\n\tx = 1\n[a \"b\"]\nz\n"),
        ),
        ("[a]\nx\ny\nx\n", &["1"], Some("[a]\ny\n\tx = 1\n")),
        ("[a]\r\nx\r\ny\r\n", &[], Some("[a]\r\ny\r\n")),
        ("[a] x\ny\n", &[], Some("[a]\ny\n")),
        ("[a]\nx\n[b]\ny\n", &[], Some("[b]\ny\n")),
        ("[a]\nx\n[", &[], None),
        ("[a]\nx\n", &["cut\0short"], None),
    ] {
        let values: Vec<_> = values.iter().map(|&value| Some(value.into())).collect();
        let edited = Config::parse(before.into()).with(&key("a", None, "x"), &values);
        let text = edited
            .as_ref()
            .map(|config| str::from_utf8(config.text()).unwrap());
        assert_eq!(text, after, "{before:?}");
    }
}

#[test]
fn a_written_setting_cannot_break_out_of_its_line() {
    let mut text = Vec::new();
    write_setting(
        &mut text,
        &key("a", Some("\"]\n[b"), "x"),
        &Some("1\n[c]\\".into()),
    );
    write_setting(&mut text, &key("d", None, "y"), &None);
    assert_eq!(listed_by_git(&text).unwrap(), "a.\"]?[b.x\n1\n[c]\\\0d.y\0");
}

#[test]
fn a_key_is_shown_without_control_characters() {
    assert_eq!(key("a", Some("\x1b[2J"), "x").to_string(), "a.\\u{1b}[2J.x");
}
