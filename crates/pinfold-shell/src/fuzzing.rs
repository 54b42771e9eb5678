//! What must hold for any input to this crate's parsers. `fuzz/README.md` has the conventions.

use std::path::Path;

use crate::{CommandPolicy, Context, Judgement, Rule, Verdict};

/// A shell string, which is judged and never run. Its verdict is that of its strictest segment, and
/// the rules that it suggests allow it.
pub fn verdict(input: &[u8]) -> Option<()> {
    let command = str::from_utf8(input).ok()?;
    let judgement = judge(&CommandPolicy::default(), command);
    for segment in judgement.segments() {
        assert!(segment.span().and_then(|span| command.get(span)).is_some());
        assert!(segment.verdict() <= judgement.verdict());
    }
    let rules = judgement.suggested_rules();
    if !rules.is_empty() {
        rules.iter().for_each(survives_being_saved);
        let lenient = CommandPolicy::new(rules.to_vec(), []);
        assert_eq!(judge(&lenient, command).verdict(), Verdict::Allow);
    }
    Some(())
}

/// A shell string. It hides no denied command before or after it, and no wrapping hides its own.
pub fn denial(input: &[u8]) -> Option<()> {
    let command = str::from_utf8(input).ok()?;
    let verdict = |command: &str| judge(&CommandPolicy::default(), command).verdict();
    assert_eq!(verdict(&format!("reboot\n{command}")), Verdict::Deny);
    match verdict(command) {
        // The lines after an open heredoc are text.
        Verdict::Allow if !command.replace("\\\n", "").contains("<<") => {
            assert_eq!(verdict(&format!("{command}\n\nreboot")), Verdict::Deny);
        }
        Verdict::Deny if command.len() < 4096 => {
            // Without the space, a script that starts with a dash would be an option.
            let wrapped = format!("bash -c ' {}'", command.replace('\'', r"'\''"));
            assert_eq!(verdict(&wrapped), Verdict::Deny);
        }
        _ => {}
    }
    Some(())
}

/// A rule, and on the next line a command. The rule denies its own words, and as an allow rule it
/// lifts no denial.
pub fn rule(input: &[u8]) -> Option<()> {
    let (rule, command) = str::from_utf8(input).ok()?.split_once('\n')?;
    let rule: Rule = rule.parse().ok()?;
    survives_being_saved(&rule);
    let verdict = |allow: Option<&Rule>, deny: Option<&Rule>, command| {
        judge(&CommandPolicy::new(allow.cloned(), deny.cloned()), command).verdict()
    };
    let own_words = rule.to_string();
    assert_eq!(verdict(Some(&rule), Some(&rule), &own_words), Verdict::Deny);
    let plain = verdict(None, None, command);
    assert!(verdict(None, Some(&rule), command) >= plain);
    assert!(plain != Verdict::Deny || verdict(Some(&rule), None, command) == plain);
    Some(())
}

fn survives_being_saved(rule: &Rule) {
    assert_eq!(rule.to_string().parse().as_ref(), Ok(rule));
}

fn judge(policy: &CommandPolicy, command: &str) -> Judgement {
    let context = Context {
        cwd: Path::new("/home/user/project"),
        home: Some(Path::new("/home/user")),
    };
    policy.judge(command, &context)
}

#[test]
fn the_checks_hold_near_their_seeds() {
    pinfold_testkit::near_seeds("shell", b'v', verdict);
    pinfold_testkit::near_seeds("shell", b'd', denial);
    pinfold_testkit::near_seeds("rules", b'c', rule);
}
