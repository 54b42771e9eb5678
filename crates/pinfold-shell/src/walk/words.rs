//! Judges what a word runs while it expands, and works out what it may expand to.

use super::{Source, Walker};
use crate::expand::{Arg, Piece, Resolved, Trust, Turn, Value};
use crate::limits::{Bounded, ITEM_COST};
use crate::syntax::{self, Parameter, Part, Span, Word};

impl Walker<'_> {
    /// The arguments that `words` give, once for each value of a loop's variable.
    pub(super) fn expand(&mut self, source: &Source<'_>, words: &[Word]) -> Bounded<Vec<Vec<Arg>>> {
        let resolved = self.resolve_all(source, words)?;
        let home = self.variable("HOME");
        let mut turns = Vec::new();
        for turn in Turn::all(&resolved) {
            let (args, forms_code) = turn.arguments(&resolved, &home, &mut self.budget)?;
            if forms_code {
                let reason = "its braces may expand into a new `$` expansion or substitution";
                self.ask(source, &Arg::span_of(&args), reason)?;
            }
            turns.push(args);
        }
        Ok(turns)
    }

    /// The texts that `parts` may give where bash neither splits nor matches them.
    pub(super) fn texts(
        &mut self,
        source: &Source<'_>,
        span: &Span,
        parts: &[Part],
    ) -> Bounded<Vec<Arg>> {
        let resolved = [self.resolve(source, span, parts)?];
        Turn::all(&resolved)
            .map(|turn| turn.text(&resolved[0], &mut self.budget))
            .collect()
    }

    pub(super) fn resolve_all<'t>(
        &mut self,
        source: &Source<'_>,
        words: &'t [Word],
    ) -> Bounded<Vec<Resolved<'t>>> {
        (words.iter())
            .map(|word| self.resolve(source, &word.span, &word.parts))
            .collect()
    }

    fn resolve<'t>(
        &mut self,
        source: &Source<'_>,
        span: &Span,
        parts: &'t [Part],
    ) -> Bounded<Resolved<'t>> {
        let mut pieces = Vec::with_capacity(parts.len());
        for part in parts {
            pieces.push(self.piece(source, span, part)?);
        }
        let span = span.clone();
        Ok(Resolved { pieces, span })
    }

    fn piece<'t>(
        &mut self,
        source: &Source<'_>,
        span: &Span,
        part: &'t Part,
    ) -> Bounded<Piece<'t>> {
        let printed = |output: String| Arg::guess(output.trim_end_matches('\n')).into();
        let (value, quoted) = match part {
            Part::Bare(text) => return Ok(Piece::Bare(text)),
            Part::Quoted(text) => return Ok(Piece::Quoted(text)),
            Part::Parameter(parameter) => {
                self.budget.descend()?;
                let value = self.parameter(source, span, parameter)?;
                self.budget.ascend();
                // Even quoted, these give a word for each element.
                let first = parameter.rest.first().and_then(Part::text);
                let is_list = parameter.name == "@"
                    || parameter.prefix == Some(b'!')
                    || first.is_some_and(|rest| rest.starts_with("[@"))
                    || parameter.rest.iter().any(|part| part.text().is_none());
                (value, parameter.quoted && !is_list)
            }
            Part::Substitution { list, quoted } => {
                (printed(self.capture(|it| it.list(source, list))?), *quoted)
            }
            Part::Backticks {
                script,
                span,
                quoted,
            } => {
                let origin = source.origin_of(script, span);
                (
                    printed(self.capture(|it| it.script(script, origin))?),
                    *quoted,
                )
            }
            Part::Process(list) => {
                self.input = Some(self.capture(|it| it.list(source, list))?.into());
                (Arg::number("/dev/fd/").into(), true)
            }
            Part::Arithmetic(parts) => {
                self.arithmetic(source, span, parts)?;
                (Arg::number("").into(), true)
            }
            Part::Array(words) => (self.array(source, span, words)?, true),
        };
        Ok(Piece::Value { value, quoted })
    }

    fn array(&mut self, source: &Source<'_>, span: &Span, words: &[Word]) -> Bounded<Value> {
        self.budget.descend()?;
        self.ask(source, span, "an array's subscripts can run commands")?;
        let elements = self.expand(source, words)?.concat();
        for subscript in elements.iter().filter(|it| it.text.starts_with('[')) {
            self.reexamine(source, subscript)?;
        }
        self.budget.ascend();
        Ok(Arg::guess(Arg::join(&elements).text).into())
    }

    pub(super) fn variable(&self, name: &str) -> Value {
        let known = self.scope.get(name);
        known.unwrap_or_else(|| match (name, &self.scope.cwd) {
            ("HOME", _) => Arg::exact(self.home).into(),
            ("IFS", _) => Arg::guess(" ").into(),
            ("PWD", Some(cwd)) => Value::from(Arg {
                fixed: 1,
                ..Arg::guess(&**cwd)
            }),
            ("?" | "#" | "$" | "RANDOM" | "SECONDS" | "LINENO" | "UID", _) => {
                Arg::number("").into()
            }
            _ => Arg::unknown().into(),
        })
    }

    fn parameter(
        &mut self,
        source: &Source<'_>,
        span: &Span,
        parameter: &Parameter,
    ) -> Bounded<Value> {
        let value = self.variable(&parameter.name);
        self.budget.spend(value.choices[0].text.len())?;
        if parameter.name.is_empty() {
            self.ask(
                source,
                span,
                "it cannot be understood: `${` names no variable",
            )?;
        }
        if parameter.prefix == Some(b'!') {
            self.ask(source, span, "an indirect expansion can run commands")?;
            self.reexamine_value(source, span, &value)?;
        }
        let mut result = value.clone();
        if !parameter.rest.is_empty() {
            let rests = self.texts(source, span, &parameter.rest)?;
            for rest in &rests {
                self.operator(source, parameter, &value, rest)?;
            }
            result = changed(value, &rests[0].text);
        }
        Ok(match parameter.prefix {
            None => result,
            Some(b'#') => Arg::number("").into(),
            Some(_) => Arg::unknown().into(),
        })
    }

    /// Judges `rest`, which is what follows the name in `${…}`.
    fn operator(
        &mut self,
        source: &Source<'_>,
        parameter: &Parameter,
        value: &Value,
        rest: &Arg,
    ) -> Bounded {
        let span = &rest.span;
        let written = match parameter.rest.first() {
            Some(Part::Bare(written)) => written.as_str(),
            _ => "",
        };
        let subscript = (written.strip_prefix('['))
            .and_then(|inside| inside.split_once(']'))
            .filter(|(index, _)| matches!(*index, "@" | "*") || syntax::is_number(index));
        let operator = subscript.map_or(written, |(_, after)| after);
        let alone = parameter.rest.len() == 1;
        let concern = match operator.as_bytes() {
            [] | [b'@', b'Q' | b'E' | b'U' | b'u' | b'L'] if alone && !written.is_empty() => None,
            [b':', b'-' | b'+' | b'?', ..] => None,
            [b'-' | b'+' | b'?' | b'#' | b'%' | b'/' | b'^' | b',', ..] => None,
            [b'=', ..] | [b':', b'=', ..] => Some("it assigns a variable while it expands"),
            [b':', ..] => {
                let offsets = rest.tail(written.len() - operator.len() + 1);
                return self.evaluate(source, &offsets);
            }
            [b'@', ..] => {
                self.reexamine_value(source, span, value)?;
                Some("this transformation can run commands from the variable's value")
            }
            [b'[', ..] => Some("a subscript is arithmetic, which can run commands"),
            _ => Some("it cannot be understood: `${…}` has an unknown operator"),
        };
        // Bash strips a layer of quotes from an operand and then expands it, so that a quoted `$`
        // can come alive.
        let mut written = parameter.rest.iter().filter_map(Part::text);
        let revives = written.any(|text| text.contains(['$', '`']));
        let concern = concern.or(revives.then_some("a quoted `$` in `${…}` may still expand"));
        if let Some(concern) = concern {
            self.ask(source, span, concern)?;
            self.reexamine(source, rest)?;
        }
        Ok(())
    }

    pub(super) fn reexamine_value(
        &mut self,
        source: &Source<'_>,
        span: &Span,
        value: &Value,
    ) -> Bounded {
        for choice in value.choices.iter() {
            self.budget.spend(ITEM_COST)?;
            let span = span.clone();
            self.reexamine(
                source,
                &Arg {
                    span,
                    ..choice.clone()
                },
            )?;
        }
        Ok(())
    }
}

/// A guess at a value after the operator in `rest`.
fn changed(value: Value, rest: &str) -> Value {
    let operator = rest.strip_prefix(':').unwrap_or(rest);
    let is_unknown = |arg: &Arg| arg.trust == Trust::Guess && arg.text == Arg::unknown().text;
    let keeps = operator.starts_with(['-', '=', '?']) || matches!(rest, "%/" | "[@]" | "[*]");
    let mut guess = match operator.split_at_checked(1) {
        Some(("-" | "=", default)) if is_unknown(&value.choices[0]) => Arg::guess(default).into(),
        Some(("+", alternative)) => Arg::guess(alternative).into(),
        _ if keeps => value,
        _ => Arg::unknown().into(),
    };
    guess.certain = false;
    guess
}
