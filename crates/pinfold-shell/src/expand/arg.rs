//! What is known about one argument before bash has expanded it.

use crate::syntax::Span;

/// Stands in a guess for text that is unknown. No shell string can hold it.
pub(crate) const HOLE: char = '\0';

/// How far an argument's text can be believed. Joining two takes the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trust {
    #[default]
    Exact,
    /// Exact, but that some digits stand for another integer.
    Number,
    /// The name of a file that matches the text.
    Pattern,
    /// A best guess: grounds to deny, never to allow.
    Guess,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Arg {
    pub(crate) text: String,
    pub(crate) trust: Trust,
    /// How many leading bytes of the text are certain.
    pub(crate) fixed: usize,
    /// Whether `*`, `?` and `[` in the text match file names.
    pub(crate) glob: bool,
    /// Whether it may become several arguments, or none.
    pub(crate) many: bool,
    pub(crate) span: Span,
}

impl Arg {
    pub(crate) fn exact(text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            fixed: text.len(),
            text,
            ..Self::default()
        }
    }

    pub(crate) fn guess(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            trust: Trust::Guess,
            ..Self::default()
        }
    }

    pub(crate) fn unknown() -> Self {
        Self::guess(HOLE)
    }

    /// Some integer after `prefix`.
    pub(crate) fn number(prefix: &str) -> Self {
        Self {
            text: format!("{prefix}0"),
            trust: Trust::Number,
            fixed: prefix.len(),
            ..Self::default()
        }
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.trust == Trust::Exact
    }

    /// The text, if it is exactly what the program gets.
    pub(crate) fn known(&self) -> Option<&str> {
        self.is_exact().then_some(&self.text)
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        self.known() == Some(text)
    }

    pub(crate) fn may_start_with(&self, prefix: &str) -> bool {
        let certain = &self.text[..self.fixed];
        certain.starts_with(prefix) || !self.is_exact() && prefix.starts_with(certain)
    }

    pub(crate) fn may_be(&self, text: &str) -> bool {
        self.is(text) || !self.is_exact() && text.starts_with(&self.text[..self.fixed])
    }

    /// Whether it may expand into an option that its text does not show.
    pub(crate) fn may_hide_option(&self) -> bool {
        !self.is_exact() && self.may_start_with("-")
    }

    /// The last component, by which a program is known wherever it lies.
    pub(crate) fn basename(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// What follows the first `start` bytes.
    pub(crate) fn tail(&self, start: usize) -> Self {
        Self {
            text: self.text[start..].to_owned(),
            fixed: self.fixed.saturating_sub(start),
            span: self.span.clone(),
            ..*self
        }
    }

    /// Stops believing the text from byte `from` on.
    pub(crate) fn doubt(&mut self, from: usize, trust: Trust) {
        self.fixed = self.fixed.min(from);
        self.trust = self.trust.max(trust);
    }

    pub(crate) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        if self.is_exact() {
            self.fixed = self.text.len();
        }
    }

    /// The arguments as one text with spaces between, as `eval` and `echo` join them.
    pub(crate) fn join(args: &[Self]) -> Self {
        let texts: Vec<_> = args.iter().map(|arg| arg.text.as_str()).collect();
        let text = texts.join(" ");
        let joined = match args.iter().all(Self::is_exact) {
            true => Self::exact(text),
            false => Self::guess(text),
        };
        Self {
            span: Self::span_of(args),
            ..joined
        }
    }

    pub(crate) fn span_of(args: &[Self]) -> Span {
        let start = args.iter().map(|arg| arg.span.start).min();
        let end = args.iter().map(|arg| arg.span.end).max();
        start.unwrap_or(0)..end.unwrap_or(0)
    }
}
