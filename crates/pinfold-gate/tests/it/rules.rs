//! Rules and addresses, as pure functions.

use pinfold_gate::{Destination, HostPolicy, HostRule, Preset};
use pinfold_policy::Source;
use proptest::prelude::*;

fn policy(rules: &[&str]) -> HostPolicy {
    let mut policy = HostPolicy::default();
    for rule in rules {
        policy.allow(rule.parse().unwrap(), Source::Flag("--allow-host".into()));
    }
    policy
}

fn allows(rule: &str, destination: &str) -> bool {
    policy(&[rule])
        .judge(&destination.parse().unwrap())
        .is_allowed()
}

fn may_lead_to(rules: &[&str], address: &str) -> bool {
    let policy = policy(rules);
    let admitted = policy.judge(&"www.site.test:443".parse().unwrap());
    policy
        .judge_address(&admitted, address.parse().unwrap())
        .is_allowed()
}

#[test]
fn permission_is_for_the_exact_host_and_port() {
    for (rule, destination, expected) in [
        ("a.test", "a.test:80", true),
        ("a.test", "a.test:443", true),
        ("a.test", "a.test:444", false),
        ("a.test", "www.a.test:443", false),
        ("a.test:22", "a.test:22", true),
        ("a.test:22", "a.test:443", false),
        ("*.a.test", "x.y.a.test:443", true),
        ("*.a.test", "a.test:443", false),
        ("*.a.test", "xa.test:443", false),
        ("*.a.test", "x.a.test.evil.test:443", false),
        ("localhost:5432", "127.0.0.2:5432", false),
    ] {
        assert_eq!(
            allows(rule, destination),
            expected,
            "{rule} for {destination}"
        );
    }
}

#[test]
fn every_spelling_of_a_host_is_the_same_host() {
    let spellings: [(&str, &[&str]); 4] = [
        (
            "localhost",
            &[
                "LOCALHOST.",
                "app.localhost",
                "127.0.0.1",
                "127.1",
                "2130706433",
                "0x7f.1",
                "0177.0.0.1",
                "0",
                "[::1]",
                "::",
                "[::ffff:127.0.0.1]",
                "１２７。０。０。１",
            ],
        ),
        (
            "203.0.113.7",
            &[
                "3405803783",
                "0xCB007107",
                "0313.0.0161.7",
                "203.0.113.7.",
                "::ffff:cb00:7107",
            ],
        ),
        ("[2001:db8::1]", &["2001:DB8:0:0:0:0:0:1"]),
        (
            "xn--bcher-kva.test",
            &[
                "bücher.test",
                "BÜCHER.TEST.",
                "bu\u{308}cher。test",
                "XN--BCHER-KVA.test",
            ],
        ),
    ];
    for (canonical, others) in spellings {
        for other in others {
            assert_eq!(
                Destination::new(other, 443).unwrap().host(),
                canonical,
                "{other}"
            );
        }
    }
}

#[test]
fn a_pasted_url_is_read_as_its_host_and_port() {
    for (text, rule) in [
        ("https://Docs.a.test/x?y#z", "docs.a.test:443"),
        (" http://a.test:8080/ ", "a.test:8080"),
        ("https://me:secret@a.test/@scope/x", "a.test:443"),
        ("postgres://me@127.0.0.1/db", "localhost:5432"),
        ("sparse+https://a.test/index/", "a.test:443"),
        ("git+ssh://git@a.test/repo", "a.test:22"),
        ("git@a.test:team/repo.git", "a.test:22"),
        ("http://[2001:db8::1]:81", "[2001:db8::1]:81"),
        ("a.test/simple", "a.test"),
    ] {
        assert_eq!(text.parse::<HostRule>().unwrap().to_string(), rule);
    }
}

#[test]
fn a_malformed_rule_is_refused_and_shown_a_right_one() {
    let long = "a".repeat(64);
    for text in [
        "",
        "*",
        "*.",
        "a.*.test",
        "*.10.0.0.1",
        "a.test:",
        "a.test:0",
        "a.test:65536",
        "a.test:+1",
        "a.test:http",
        "a..test",
        "a b",
        "a.test,b.test",
        "10.0.0.0/8",
        "256.0.0.1",
        "1.2.3.4.5",
        "08.0.0.1",
        "[::1",
        "@nothing",
        "odd://a.test",
        "https://a.test\\@b.test",
        "a.test\u{1b}[2J",
        "a\0.test",
        "https://me:secret@a b",
        &long,
    ] {
        let error = text.parse::<HostRule>().expect_err(text).to_string();
        assert!(error.contains("localhost:5432"), "{error}");
        assert!(
            !error.contains(char::is_control) && !error.contains("secret"),
            "{error}"
        );
    }
}

#[test]
fn a_name_reaches_a_local_address_only_with_a_rule_for_that_address() {
    for address in [
        "127.0.0.1",
        "127.8.8.8",
        "0.0.0.0",
        "::1",
        "::",
        "::ffff:127.0.0.1",
        "::127.0.0.1",
        "169.254.1.1",
        "fe80::1",
        "64:ff9b::7f00:1",
        "2002:a9fe:101::",
        "100.100.100.200",
        "fd00:ec2::254",
        "224.0.0.1",
        "255.255.255.255",
        "ff02::1",
    ] {
        assert!(!may_lead_to(&["www.site.test"], address), "{address}");
        let own_rule = |port| Destination::new(address, port).unwrap().to_string();
        assert!(
            !may_lead_to(&["www.site.test", &own_rule(444)], address),
            "{address}"
        );
        assert!(
            may_lead_to(&["www.site.test", &own_rule(443)], address),
            "{address}"
        );
    }
}

#[test]
fn a_private_address_needs_an_exact_name() {
    for address in [
        "10.0.0.1",
        "172.16.0.1",
        "172.31.9.9",
        "192.168.1.1",
        "100.64.0.1",
        "fd12::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
    ] {
        assert!(!may_lead_to(&["*.site.test"], address), "{address}");
        assert!(
            may_lead_to(&["*.site.test", "www.site.test"], address),
            "{address}"
        );
    }
    for address in [
        "203.0.113.7",
        "172.32.0.1",
        "2001:db8::1",
        "64:ff9b::cb00:7107",
    ] {
        assert!(may_lead_to(&["*.site.test"], address), "{address}");
        assert!(!may_lead_to(&["other.test", address], address), "{address}");
    }
}

#[test]
fn a_decision_names_its_rule_and_source() {
    let judge = |text: &str| {
        policy(&["@github"])
            .judge(&text.parse().unwrap())
            .to_string()
    };
    assert_eq!(
        judge("github.com:22"),
        "github.com:22 is allowed: rule @github, from --allow-host"
    );
    assert_eq!(
        judge("github.com:23"),
        "github.com:23 is refused: no rule opens it"
    );
    assert!(Preset::all().all(|preset| preset.to_string().parse() == Ok(HostRule::from(preset))));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_rule_that_parses_prints_as_itself(
        text in r"(https?://|\*\.|@)?([a-cx0-9]{1,4}|[.:\[\]/@*%-]|::|xn--|\PC){0,8}"
    ) {
        if let Ok(rule) = text.parse::<HostRule>() {
            prop_assert!(rule.to_string().is_ascii());
            prop_assert_eq!(rule.to_string().parse(), Ok(rule));
        }
    }
}
