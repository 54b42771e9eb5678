//! The places where bash treats data as code.
//!
//! Arithmetic evaluates a variable's value as more arithmetic, and an array subscript in that may
//! hold a substitution. So `$((x))` runs a command if `x` is `a[$(command)]`.

use super::{Source, Walker};
use crate::expand::{Arg, Trust, Value};
use crate::limits::Bounded;
use crate::syntax::{self, Part, Span, Word};

const COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

impl Walker<'_> {
    pub(super) fn arithmetic(
        &mut self,
        source: &Source<'_>,
        span: &Span,
        parts: &[Part],
    ) -> Bounded {
        self.budget.descend()?;
        for expression in self.texts(source, span, parts)? {
            self.evaluate(source, &expression)?;
        }
        self.budget.ascend();
        Ok(())
    }

    /// Asks unless the expression assigns nothing and reads only what is surely a number.
    pub(super) fn evaluate(&mut self, source: &Source<'_>, expression: &Arg) -> Bounded {
        let text = &expression.text;
        let mut harmless = expression.trust <= Trust::Number && only_computes(text);
        let tokens = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        for name in tokens.filter(|token| syntax::is_name(token)) {
            let value = self.variable(name);
            self.budget
                .spend(value.choices.iter().map(|it| it.text.len() + 1).sum())?;
            // In `a$?`, the digits that end the name are not known.
            let name_is_sure =
                expression.is_exact() || !name.contains(|it: char| it.is_ascii_digit());
            if !name_is_sure || !is_surely_number(&value) {
                harmless = false;
                self.reexamine_value(source, &expression.span, &value)?;
            }
        }
        if !harmless {
            let reason = "arithmetic on anything but known numbers can assign or run commands";
            self.ask(source, &expression.span, reason)?;
            self.reexamine(source, expression)?;
        }
        Ok(())
    }

    /// `[[ ]]`.
    pub(super) fn test(&mut self, source: &Source<'_>, words: &[Word]) -> Bounded {
        let operator = |index: Option<usize>| words.get(index?)?.bare();
        for (index, word) in words.iter().enumerate() {
            let (before, after) = (operator(index.checked_sub(1)), operator(Some(index + 1)));
            let is_compared = [before, after]
                .iter()
                .flatten()
                .any(|it| COMPARISONS.contains(it));
            for operand in self.texts(source, &word.span, &word.parts)? {
                if is_compared {
                    self.evaluate(source, &operand)?;
                } else if before == Some("-v") && !operand.known().is_some_and(syntax::is_name) {
                    self.ask(source, &word.span, "`-v` can run commands from a subscript")?;
                    self.reexamine(source, &operand)?;
                }
            }
        }
        Ok(())
    }

    /// Looks for denied commands in text that bash may expand a second time.
    pub(super) fn reexamine(&mut self, source: &Source<'_>, arg: &Arg) -> Bounded {
        self.budget.spend(arg.text.len())?;
        if !arg.text.contains("$(") && !arg.text.contains('`') {
            return Ok(());
        }
        self.budget.descend()?;
        self.for_denials(|walker| walker.template(source, &arg.span, &arg.text).map(drop))?;
        self.budget.ascend();
        Ok(())
    }

    /// Expands `text`, which was made from `span`, as the body of a heredoc.
    pub(super) fn template(
        &mut self,
        source: &Source<'_>,
        span: &Span,
        text: &str,
    ) -> Bounded<Vec<Arg>> {
        self.budget.spend(span.len())?;
        let parsed = syntax::template(text, &mut self.budget)?;
        let inner = self.open(text, source.origin_of(text, span), &parsed)?;
        self.texts(&inner, &(0..text.len()), &parsed.tree)
    }
}

fn only_computes(text: &str) -> bool {
    let plain = |it: char| it.is_ascii_alphanumeric() || " \t\n_+-*/%()<>=!&|^~?:,".contains(it);
    let assigns = ["++", "--", "<<=", ">>="]
        .iter()
        .any(|it| text.contains(it));
    let comparisons = ["==", "!=", "<=", ">="].into_iter();
    let rest = comparisons.fold(text.to_owned(), |text, it| text.replace(it, " "));
    text.chars().all(plain) && !assigns && !rest.contains('=')
}

fn is_surely_number(value: &Value) -> bool {
    let is_number = |arg: &Arg| arg.trust <= Trust::Number && syntax::is_number(&arg.text);
    value.certain && value.choices.iter().all(is_number)
}
