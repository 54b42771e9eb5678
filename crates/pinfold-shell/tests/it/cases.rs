use std::path::Path;

use pinfold_shell::{CommandPolicy, Context, Verdict};
use serde::Deserialize;

use crate::{judge, judge_with, policy};

#[derive(Deserialize)]
pub(crate) struct Case {
    pub(crate) verdict: Verdict,
    pub(crate) command: String,
}

pub(crate) fn all() -> Vec<Case> {
    let files = [
        include_str!("../cases/commands.jsonl"),
        include_str!("../cases/more-commands.jsonl"),
    ];
    let rows = files.into_iter().flat_map(str::lines);
    rows.map(|row| serde_json::from_str(row).expect("a row"))
        .collect()
}

pub(crate) fn denied() -> Vec<String> {
    let denied = all().into_iter().filter(|it| it.verdict == Verdict::Deny);
    denied.map(|case| case.command).collect()
}

#[test]
fn every_row_gets_its_verdict() {
    let wrong: Vec<_> = (all().iter())
        .map(|case| (case, judge(&case.command)))
        .filter(|(case, judgement)| judgement.verdict() != case.verdict)
        .map(|(Case { verdict, command }, got)| {
            format!(
                "{command:?}: {} and not {verdict}: {}",
                got.verdict(),
                got.reason()
            )
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_allow_rule_lifts_the_deny_list() {
    for command in denied() {
        let judgement = judge(&command);
        let programs = judgement.segments().iter().filter_map(|it| it.program());
        let rules = programs.chain([command.as_str()]).flat_map(str::parse);
        let judgement = judge_with(&CommandPolicy::new(rules, []), &command);
        assert_eq!(judgement.verdict(), Verdict::Deny, "{command:?}");
    }
}

#[test]
fn a_deny_rule_holds_wherever_the_deny_list_does() {
    let forbidding = policy(&["git"], &["git push"]);
    let mut tried = 0;
    for command in denied() {
        // Only where the whole command is the payload, and not the start of a longer path.
        let Some((before, after)) = command.split_once("rm -rf /") else {
            continue;
        };
        if after.starts_with(|it: char| it.is_alphanumeric() || "*{./".contains(it)) {
            continue;
        }
        let command = format!("{before}git push{after}");
        assert_ne!(judge(&command).verdict(), Verdict::Deny, "{command:?}");
        let verdict = judge_with(&forbidding, &command).verdict();
        assert_eq!(verdict, Verdict::Deny, "{command:?}");
        tried += 1;
    }
    assert!(tried > 100, "only {tried} rows were tried");
}

#[test]
fn the_home_folder_is_protected_even_when_it_is_not_named() {
    let context = Context {
        cwd: Path::new("/work"),
        home: None,
    };
    let about_home = denied()
        .into_iter()
        .filter(|it| it.contains(['~']) || it.contains("HOME"));
    for command in about_home {
        let verdict = CommandPolicy::default().judge(&command, &context).verdict();
        assert_eq!(verdict, Verdict::Deny, "{command:?}");
    }
}
