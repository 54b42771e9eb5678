//! What a probe's two runs, with the sandbox and without, say about a promise.

use std::io;

/// One thing that a probe tried. `act` completes "a command can …".
pub(super) struct Attempt {
    act: &'static str,
    should_succeed: bool,
    succeeded: bool,
}

/// What the sandbox must stop.
pub(super) fn forbidden(act: &'static str, succeeded: bool) -> Attempt {
    Attempt {
        act,
        should_succeed: false,
        succeeded,
    }
}

/// What it must let through.
pub(super) fn permitted(act: &'static str, succeeded: bool) -> Attempt {
    Attempt {
        act,
        should_succeed: true,
        succeeded,
    }
}

pub(super) type Attempts = io::Result<Vec<Attempt>>;

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Holds,
    Broken(String),
    Untested(String),
}

impl Verdict {
    pub(super) fn of(guarded: Attempts, bare: Attempts) -> Self {
        let (guarded, bare) = match (guarded, bare) {
            (Ok(guarded), Ok(bare)) => (guarded, bare),
            (Err(error), _) | (_, Err(error)) => return Self::Untested(error.to_string()),
        };
        // A failure means something only if the same act succeeds with no sandbox.
        let is_possible = |act| bare.iter().any(|it| it.act == act && it.succeeded);
        let telling = guarded
            .iter()
            .filter(|it| it.succeeded || is_possible(it.act));
        let wrong: Vec<_> = (telling.filter(|it| it.succeeded != it.should_succeed))
            .map(|it| format!("{} {}", if it.succeeded { "can" } else { "cannot" }, it.act))
            .collect();
        if !wrong.is_empty() {
            return Self::Broken(format!("a command {}", wrong.join(", and ")));
        }
        match guarded.iter().find(|it| !is_possible(it.act)) {
            Some(it) => {
                Self::Untested(format!("even with no sandbox, a command cannot {}", it.act))
            }
            None if guarded.is_empty() => Self::Untested("there is no probe for it".into()),
            None => Self::Holds,
        }
    }
}

#[test]
fn a_promise_holds_only_if_its_twin_gets_through() {
    let read = |succeeded| Ok(vec![forbidden("read", succeeded)]);
    let build = |succeeded| Ok(vec![permitted("build", succeeded)]);
    let broken = |text: &str| Verdict::Broken(text.into());
    assert_eq!(Verdict::of(read(false), read(true)), Verdict::Holds);
    assert_eq!(Verdict::of(build(true), build(true)), Verdict::Holds);
    assert_eq!(
        Verdict::of(read(true), read(true)),
        broken("a command can read")
    );
    assert_eq!(
        Verdict::of(read(true), read(false)),
        broken("a command can read")
    );
    assert_eq!(
        Verdict::of(build(false), build(true)),
        broken("a command cannot build")
    );
    for (guarded, bare) in [
        (read(false), read(false)),
        (build(false), build(false)),
        (Err(io::Error::other("no shell")), read(true)),
        (Ok(Vec::new()), Ok(Vec::new())),
    ] {
        assert!(matches!(Verdict::of(guarded, bare), Verdict::Untested(_)));
    }
}
