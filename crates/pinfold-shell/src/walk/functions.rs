//! Shell functions. Defining one always asks, so calls are followed only for the deny list.

use std::collections::HashMap;
use std::rc::Rc;

use super::{Origin, Source, Walker};
use crate::expand::{Arg, Value};
use crate::limits::Bounded;
use crate::report::Finding;
use crate::syntax::{Command, Span};

#[derive(Default)]
pub(super) struct Functions {
    /// How many `&` enclose the current command.
    pub(super) background: usize,
    /// How many pipelines enclose it.
    pub(super) pipelines: usize,
    bodies: HashMap<String, Rc<str>>,
    running: Vec<Frame>,
}

/// A function whose body is being walked.
struct Frame {
    name: String,
    background: usize,
    pipelines: usize,
    piped_recursions: usize,
}

impl Functions {
    /// Notes a call, and says whether it makes a function multiply itself.
    ///
    /// One recursion into a pipeline is how a tree is printed. Two, or one in the background, is
    /// how a fork bomb grows.
    pub(super) fn is_fork_bomb(&mut self, name: &str) -> bool {
        let Some(frame) = self.running.iter_mut().find(|frame| frame.name == name) else {
            return false;
        };
        frame.piped_recursions += usize::from(self.pipelines > frame.pipelines);
        self.background > frame.background || frame.piped_recursions > 1
    }
}

impl Walker<'_> {
    pub(super) fn define(
        &mut self,
        source: &Source<'_>,
        span: &Span,
        name: &str,
        body: &Command,
    ) -> Bounded {
        let finding = Finding::ask("a function changes what a later word means");
        self.record(source, span, None, finding)?;
        let text = &source.text[body.span.clone()];
        self.functions.bodies.insert(name.to_owned(), text.into());
        // Walked for its own segments. What it calls is followed once it is called itself.
        let bodies = std::mem::take(&mut self.functions.bodies);
        self.capture(|walker| walker.inside(name, |walker| walker.command(source, body)))?;
        self.functions.bodies = bodies;
        Ok(())
    }

    /// If `args` calls a function, walks its body with these arguments.
    pub(super) fn follow(&mut self, source: &Source<'_>, span: &Span, args: &[Arg]) -> Bounded {
        let name = &args[0].text;
        let Some(body) = self.functions.bodies.get(name).cloned() else {
            return Ok(());
        };
        if self.functions.running.iter().any(|it| it.name == *name) {
            return Ok(());
        }
        let outer = PARAMETERS.map(|name| self.variable(name));
        self.set_parameters(&args[1..]);
        let origin = Origin::Within(source.locate(span));
        self.for_denials(|walker| walker.inside(name, |walker| walker.script(&body, origin)))?;
        for (name, value) in PARAMETERS.into_iter().zip(outer) {
            self.scope.set(name, value);
        }
        Ok(())
    }

    fn inside(&mut self, name: &str, walk: impl FnOnce(&mut Self) -> Bounded) -> Bounded {
        self.functions.running.push(Frame {
            name: name.to_owned(),
            background: self.functions.background,
            pipelines: self.functions.pipelines,
            piped_recursions: 0,
        });
        walk(self)?;
        self.functions.running.pop();
        Ok(())
    }

    /// Guesses `$@`, `$*`, `$1` and so on.
    pub(super) fn set_parameters(&mut self, args: &[Arg]) {
        let all = Arg::join(args);
        let values = [&all, &all].into_iter().chain(args).cloned();
        let values = values.chain(std::iter::repeat_with(Arg::unknown));
        for (name, arg) in PARAMETERS.into_iter().zip(values) {
            let guess = Value {
                certain: false,
                ..Value::from(Arg { many: false, ..arg })
            };
            self.scope.set(name, guess);
        }
    }
}

const PARAMETERS: [&str; 6] = ["@", "*", "1", "2", "3", "4"];
