//! The command policy, through its public API.
//!
//! Only `differential` runs anything. Every other string here is classified and never run.

mod cases;
mod differential;
mod generator;
mod limits;
mod properties;
mod rules;
mod segments;

use std::path::Path;

use pinfold_shell::{CommandPolicy, Context, Judgement, Rule};

fn judge_with(policy: &CommandPolicy, command: &str) -> Judgement {
    let context = Context {
        cwd: Path::new("/home/user/project"),
        home: Some(Path::new("/home/user")),
    };
    policy.judge(command, &context)
}

fn judge(command: &str) -> Judgement {
    judge_with(&CommandPolicy::default(), command)
}

fn policy(allow: &[&str], deny: &[&str]) -> CommandPolicy {
    let rule = |text: &&str| text.parse::<Rule>().expect("a valid rule");
    CommandPolicy::new(allow.iter().map(rule), deny.iter().map(rule))
}
