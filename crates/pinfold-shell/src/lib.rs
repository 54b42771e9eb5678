//! Judges a bash string without running it.

mod judgement;
mod rule;

use std::path::Path;

pub use judgement::{Judgement, Segment, Verdict};
pub use rule::{Rule, RuleError};

/// Where a command would start. Nothing is read from the disk or the process.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    /// The absolute folder in which it starts.
    pub cwd: &'a Path,
    /// The user's home folder.
    pub home: Option<&'a Path>,
}

/// The built-in lists and a user's rules.
#[derive(Clone, Debug, Default)]
pub struct CommandPolicy {
    allow: Vec<Rule>,
    deny: Vec<Rule>,
}

impl CommandPolicy {
    /// The built-in lists with these rules. Deny beats allow.
    pub fn new(
        allow: impl IntoIterator<Item = Rule>,
        deny: impl IntoIterator<Item = Rule>,
    ) -> Self {
        Self {
            allow: allow.into_iter().collect(),
            deny: deny.into_iter().collect(),
        }
    }

    /// Adds an allow rule, as an "always" answer does.
    pub fn allow(&mut self, rule: Rule) {
        if !self.allow.contains(&rule) {
            self.allow.push(rule);
        }
    }

    /// Judges every segment of `command`.
    pub fn judge(&self, command: &str, _context: &Context<'_>) -> Judgement {
        let words: Vec<_> = command.split_whitespace().map(str::to_owned).collect();
        let plain = !command.contains(|c: char| !c.is_alphanumeric() && !" -_./".contains(c));
        let matched = |rules: &[Rule]| rules.iter().any(|rule| words.starts_with(&rule.words));
        let reads = |name: &String| ["ls", "cat", "echo", "pwd"].contains(&name.as_str());
        let (verdict, reason) = if matched(&self.deny) {
            (Verdict::Deny, "a deny rule matches")
        } else if plain && (matched(&self.allow) || words.first().is_some_and(reads)) {
            (Verdict::Allow, "it is on the allow list")
        } else {
            (Verdict::Ask, "it is not on the allow list")
        };
        Judgement {
            verdict,
            segments: vec![Segment {
                text: command.to_owned(),
                verdict,
                reason: reason.to_owned(),
                span: Some(0..command.len()),
                program: words.first().cloned(),
            }],
            only_built_in: verdict == Verdict::Allow && !matched(&self.allow),
            suggested_rules: Vec::new(),
        }
    }
}
