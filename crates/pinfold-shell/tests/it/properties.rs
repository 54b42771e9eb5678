use pinfold_shell::{CommandPolicy, Rule, Verdict};

use crate::generator::{Generator, effort};
use crate::{cases, judge, judge_with, policy};

/// The rows, generated scripts, and both of them spliced and damaged. They are never run.
fn strings(seed: u64, count: usize) -> impl Iterator<Item = String> {
    let rows: Vec<_> = cases::all().into_iter().map(|it| it.command).collect();
    let mut generator = Generator::new(seed);
    (0..count * effort()).map(move |index| {
        let [first, second] = [(); 2].map(|()| &rows[generator.below(rows.len())]);
        let [start, end] =
            [first, second].map(|it| it.floor_char_boundary(generator.below(it.len())));
        let whole = match index % 4 {
            0 => return rows[index / 4 % rows.len()].clone(),
            1 => generator.script(true),
            2 => first.clone(),
            _ => format!("{}{}", &first[..start], &second[end..]),
        };
        generator.damage(&whole)
    })
}

#[test]
fn any_string_gets_a_verdict_with_sound_spans() {
    let policy = policy(&["git", "sudo ls"], &["git push -f", "é -é"]);
    for command in strings(1, 20_000) {
        let judgement = judge_with(&policy, &command);
        for segment in judgement.segments() {
            let span = segment.span().expect("a span");
            assert!(command.get(span).is_some(), "{command:?}");
            assert!(segment.verdict() <= judgement.verdict(), "{command:?}");
        }
    }
}

#[test]
fn any_string_is_refused_as_a_rule_or_survives_being_saved() {
    for text in strings(2, 5000) {
        if let Ok(rule) = text.parse::<Rule>() {
            assert_eq!(rule.to_string().parse(), Ok(rule), "{text:?}");
        }
    }
}

#[test]
fn the_suggested_rules_allow_the_command() {
    let mut suggested = 0;
    for command in strings(3, 8000) {
        let rules = judge(&command).suggested_rules().to_vec();
        if !rules.is_empty() {
            let judgement = judge_with(&CommandPolicy::new(rules, []), &command);
            assert_eq!(judgement.verdict(), Verdict::Allow, "{command:?}");
            suggested += 1;
        }
    }
    assert!(suggested > 300, "only {suggested} had a suggestion");
}

#[test]
fn nothing_after_a_denied_line_lifts_it() {
    let denied = cases::denied();
    for (after, command) in strings(4, 4000).zip(denied.iter().cycle()) {
        let command = format!("{command}\n{after}");
        assert_eq!(judge(&command).verdict(), Verdict::Deny, "{command:?}");
    }
}
