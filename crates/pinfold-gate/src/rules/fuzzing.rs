//! Checks of host rules, and of the package managers' files. Nothing is resolved or connected to.

use std::fs;

use pinfold_policy::{Source, Variables};

use super::{Destination, HostPolicy, HostRule, Url, mirrors};
use crate::user::User;

/// A host rule. It survives being saved, and as a destination it opens itself and no other port.
pub fn host_rule(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let rule = text.parse::<HostRule>();
    let rule = rule.map_err(|error| assert!(!error.to_string().contains(char::is_control)));
    let rule = rule.ok()?;
    assert!(rule.to_string().bytes().all(|byte| byte.is_ascii_graphic()));
    assert_eq!(rule.to_string().parse().as_ref(), Ok(&rule));
    if let Ok(mut destination) = text.parse::<Destination>() {
        let mut policy = HostPolicy::default();
        policy.allow(rule, Source::BuiltIn);
        assert!(policy.judge(&destination).is_allowed());
        destination.port ^= 1;
        assert!(!policy.judge(&destination).is_allowed());
    }
    Some(())
}

/// A package manager's file. What commands get from it can be set, and has no URL with a password.
pub fn mirror_file(input: &[u8]) -> Option<()> {
    let home = tempfile::tempdir().expect("a temporary folder");
    let (file, uv) = (home.path().join("config"), home.path().join("uv"));
    fs::write(&file, input).expect("room for a file");
    fs::create_dir(&uv).expect("room for a folder");
    fs::hard_link(&file, uv.join("uv.toml")).expect("room for a link");
    let variables = Variables::from_iter([
        ("CARGO_HOME", home.path()),
        ("XDG_CONFIG_HOME", home.path()),
        ("npm_config_userconfig", &file),
        ("PIP_CONFIG_FILE", &file),
    ]);
    let user = User {
        variables,
        paths: None,
    };
    let found = [mirrors::cargo, mirrors::npm, mirrors::pypi].map(|read| read(&user));
    for (name, value) in found.iter().flat_map(|mirrors| &mirrors.variables) {
        assert!(!name.contains(['\0', '=']) && !value.contains('\0'));
        let mut urls = value.split([' ', ',', '|']).flat_map(Url::split);
        assert!(urls.all(|url| url.credentials.is_none()), "{value}");
    }
    found
        .iter()
        .any(|mirrors| !mirrors.urls.is_empty())
        .then_some(())
}
