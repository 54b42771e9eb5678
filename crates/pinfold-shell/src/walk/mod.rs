//! Visits everything that a script may run, in the order in which bash would.

mod call;
mod evaluate;
mod functions;
mod scope;
mod simple;
mod words;

use std::rc::Rc;

use crate::expand::{Arg, Value};
use crate::limits::{Bounded, Budget, ITEM_COST, Limit, MAX_BYTES};
use crate::programs::Places;
use crate::report::{Finding, Reason, Report};
use crate::syntax::{self, Chain, Command, Heredoc, Kind, Parsed, Span, Word};
use crate::{CommandPolicy, Context, Judgement};
use functions::Functions;
use scope::Scope;

/// Stands for a home folder that the caller did not name, so that `~` is still protected.
const UNNAMED_HOME: &str = "/home/~";

pub(crate) fn judge(
    policy: &CommandPolicy,
    command: &str,
    context: &Context<'_>,
) -> Bounded<Judgement> {
    if command.len() > MAX_BYTES {
        return Err(Limit::Length);
    }
    if command.contains('\0') {
        return Err(Limit::Nul);
    }
    let start = context.cwd.to_string_lossy();
    let home = context.home.map(|home| home.to_string_lossy());
    let mut walker = Walker {
        policy,
        start: &start,
        home: home.as_deref().unwrap_or(UNNAMED_HOME),
        budget: Budget::default(),
        report: Report::default(),
        scope: Scope::default(),
        functions: Functions::default(),
        input: None,
        output: String::new(),
        only_denials: false,
    };
    walker.scope.cwd = start.starts_with('/').then(|| start.as_ref().into());
    walker.script(command, Origin::At(0))?;
    Ok(walker.report.finish())
}

/// Where a text lies in the string that is being judged.
#[derive(Clone)]
enum Origin {
    At(usize),
    /// It is not there letter for letter; it was made from this stretch.
    Within(Span),
}

/// The text from which the tree at hand was parsed.
struct Source<'a> {
    text: &'a str,
    heredocs: &'a [Heredoc],
    origin: Origin,
}

impl Source<'_> {
    fn locate(&self, span: &Span) -> Span {
        match &self.origin {
            Origin::At(offset) => span.start + offset..span.end + offset,
            Origin::Within(whole) => whole.clone(),
        }
    }

    /// The origin of `text`, which was made from `span`.
    fn origin_of(&self, text: &str, span: &Span) -> Origin {
        let located = self.locate(span);
        match (&self.origin, self.text[span.clone()].find(text)) {
            (Origin::At(_), Some(offset)) => Origin::At(located.start + offset),
            _ => Origin::Within(located),
        }
    }
}

struct Walker<'a> {
    policy: &'a CommandPolicy,
    start: &'a str,
    home: &'a str,
    budget: Budget,
    report: Report,
    scope: Scope,
    functions: Functions,
    /// A guess at what the current command reads, in case it is a shell or `xargs`.
    input: Option<Rc<str>>,
    /// A guess at what has been printed.
    output: String,
    /// Set while walking a guess at code, under a segment that already asks.
    only_denials: bool,
}

impl Walker<'_> {
    fn script(&mut self, text: &str, origin: Origin) -> Bounded {
        let parsed = syntax::script(text, &mut self.budget)?;
        let source = self.open(text, origin, &parsed)?;
        self.list(&source, &parsed.tree)
    }

    /// Reports the text's fault, if it has one.
    fn open<'t, T>(
        &mut self,
        text: &'t str,
        origin: Origin,
        parsed: &'t Parsed<T>,
    ) -> Bounded<Source<'t>> {
        let source = Source {
            text,
            heredocs: &parsed.heredocs,
            origin,
        };
        if let Some(fault) = &parsed.fault {
            let at = text.floor_char_boundary(fault.at.min(text.trim_end().len()));
            let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
            let end = text[at..].find('\n').map_or(text.len(), |it| at + it);
            let reason = format!("it cannot be understood: {}", fault.cause);
            self.ask(&source, &(start..end), reason)?;
        }
        Ok(source)
    }

    fn record(
        &mut self,
        source: &Source<'_>,
        span: &Span,
        program: Option<&str>,
        finding: Finding,
    ) -> Bounded {
        self.budget.spend(2 * ITEM_COST + span.len())?;
        if !self.only_denials || matches!(finding, Finding::Deny(_)) {
            let text = &source.text[span.clone()];
            self.report.add(text, source.locate(span), program, finding);
        }
        Ok(())
    }

    fn ask(&mut self, source: &Source<'_>, span: &Span, reason: impl Into<Reason>) -> Bounded {
        self.record(source, span, None, Finding::ask(reason))
    }

    fn places(&self) -> Places<'_> {
        Places {
            cwd: self.scope.cwd.as_deref(),
            start: self.start,
            home: self.home,
        }
    }

    fn in_subshell(&mut self, walk: impl FnOnce(&mut Self) -> Bounded) -> Bounded {
        let mark = self.scope.mark();
        walk(self)?;
        self.scope.restore(mark);
        Ok(())
    }

    /// Walks code that may be skipped, or cut short.
    fn perhaps(&mut self, walk: impl FnOnce(&mut Self) -> Bounded) -> Bounded {
        let mark = self.scope.mark();
        walk(self)?;
        self.scope.blur(&mark);
        Ok(())
    }

    fn for_denials(&mut self, walk: impl FnOnce(&mut Self) -> Bounded) -> Bounded {
        let before = std::mem::replace(&mut self.only_denials, true);
        walk(self)?;
        self.only_denials = before;
        Ok(())
    }

    /// Walks a subshell, and returns a guess at what it prints.
    fn capture(&mut self, walk: impl FnOnce(&mut Self) -> Bounded) -> Bounded<String> {
        let start = self.output.len();
        self.in_subshell(walk)?;
        Ok(self.output.split_off(start))
    }

    fn list(&mut self, source: &Source<'_>, list: &[Chain]) -> Bounded {
        // After an error in an expansion, bash skips the rest of the line and goes on.
        for line in list.chunk_by(|_, next| !next.starts_line) {
            self.job(source, &line[0])?;
            self.perhaps(|walker| line[1..].iter().try_for_each(|it| walker.job(source, it)))?;
        }
        Ok(())
    }

    fn job(&mut self, source: &Source<'_>, chain: &Chain) -> Bounded {
        if !chain.background {
            return self.chain(source, chain);
        }
        self.functions.background += 1;
        self.in_subshell(|walker| walker.chain(source, chain))?;
        self.functions.background -= 1;
        Ok(())
    }

    fn chain(&mut self, source: &Source<'_>, chain: &Chain) -> Bounded {
        let Some((first, rest)) = chain.pipelines.split_first() else {
            return Ok(());
        };
        self.pipeline(source, first)?;
        let mut mark = self.scope.mark();
        for pipeline in rest {
            self.pipeline(source, pipeline)?;
            if chain.has_or {
                self.scope.blur(&mark);
                mark = self.scope.mark();
            }
        }
        self.scope.blur(&mark);
        Ok(())
    }

    fn pipeline(&mut self, source: &Source<'_>, commands: &[Command]) -> Bounded {
        let (last, before) = match commands {
            [] => return Ok(()),
            [only] => return self.command(source, only),
            [before @ .., last] => (last, before),
        };
        let input = self.input.clone();
        self.functions.pipelines += 1;
        for command in before {
            self.input = Some(self.capture(|it| it.command(source, command))?.into());
        }
        self.in_subshell(|walker| walker.command(source, last))?;
        self.functions.pipelines -= 1;
        self.input = input;
        Ok(())
    }

    fn command(&mut self, source: &Source<'_>, command: &Command) -> Bounded {
        self.budget.descend()?;
        let (input, printed) = (self.input.clone(), self.output.len());
        let concern = self.redirects(source, &command.redirects)?;
        if let Kind::Simple { assignments, words } = &command.kind {
            let mark = self.scope.mark();
            self.simple(source, &command.span, assignments, words, concern)?;
            if !command.redirects.is_empty() {
                self.scope.blur(&mark);
            }
        } else {
            if let (Some(concern), Some(first)) = (concern, command.redirects.first()) {
                self.record(source, &(first.span.start..command.span.end), None, concern)?;
            }
            self.perhaps(|walker| walker.compound(source, command))?;
        }
        if command.redirects.iter().any(simple::diverts_output) {
            self.output.truncate(printed);
        }
        self.input = input;
        self.budget.ascend();
        Ok(())
    }

    fn compound(&mut self, source: &Source<'_>, command: &Command) -> Bounded {
        let span = &command.span;
        match &command.kind {
            Kind::Simple { .. } => Ok(()),
            Kind::Subshell(list) => self.in_subshell(|walker| walker.list(source, list)),
            Kind::Branches(words, lists) => {
                self.resolve_all(source, words)?;
                (lists.iter()).try_for_each(|list| self.perhaps(|it| it.list(source, list)))
            }
            Kind::Loop(list) => {
                self.scope.enter_loop();
                self.list(source, list)
            }
            Kind::For {
                name,
                values,
                body,
                selects,
            } => {
                self.loop_variable(source, name, values.as_deref(), !selects)?;
                self.scope.enter_loop();
                self.list(source, body)
            }
            Kind::Arithmetic(parts) => self.arithmetic(source, span, parts),
            Kind::Test(words) => self.test(source, words),
            Kind::Function(name, body) => self.define(source, span, name, body),
            Kind::Coprocess(inner) => {
                self.ask(source, span, "a coprocess sets variables and runs on")?;
                self.functions.background += 1;
                self.in_subshell(|walker| walker.command(source, inner))?;
                self.functions.background -= 1;
                Ok(())
            }
        }
    }

    fn loop_variable(
        &mut self,
        source: &Source<'_>,
        name: &Word,
        words: Option<&[Word]>,
        certain: bool,
    ) -> Bounded {
        let mut choices = match words {
            Some(words) => self.expand(source, words)?.concat(),
            None => Vec::new(),
        };
        if choices.is_empty() {
            choices.push(Arg::unknown());
        }
        choices.iter_mut().for_each(|choice| choice.many = false);
        let value = Value {
            choices: choices.into(),
            certain,
        };
        match self.assign(name.bare().unwrap_or_default(), value, false) {
            Some(concern) => self.record(source, &name.span, None, concern),
            None => Ok(()),
        }
    }
}
