//! The variables and the current folder at one point of a script.
//!
//! The latest assignment is the best guess, which is enough to deny. A value is certain, as
//! allowing needs, only where its assignment must have run and no other can have.

use std::collections::HashMap;
use std::rc::Rc;

use crate::expand::Value;

struct Binding {
    value: Value,
    /// Its place in the log.
    order: usize,
}

#[derive(Default)]
pub(super) struct Scope {
    pub(super) cwd: Option<Rc<str>>,
    variables: HashMap<String, Binding>,
    /// Each assignment, with what it replaced.
    log: Vec<(String, Option<Binding>)>,
    /// Earlier assignments belong to a parent shell, which may not have exported them.
    shell_start: usize,
    loop_start: usize,
}

/// A point to which the scope can return.
pub(super) struct Mark {
    cwd: Option<Rc<str>>,
    assignments: usize,
    shell_start: usize,
    loop_start: usize,
}

impl Scope {
    pub(super) fn get(&self, name: &str) -> Option<Value> {
        let binding = self.variables.get(name)?;
        Some(Value {
            choices: Rc::clone(&binding.value.choices),
            certain: binding.value.certain && binding.order >= self.shell_start,
        })
    }

    /// Returns false if an earlier part of a loop may rely on the old value in its next round.
    pub(super) fn set(&mut self, name: &str, mut value: Value) -> bool {
        // Bash sets `_` after every command.
        value.certain &= name != "_";
        let order = self.log.len();
        let old = (self.variables).insert(name.to_owned(), Binding { value, order });
        let relied_on = |old: &Binding| old.value.certain && old.order < self.loop_start;
        let safe = !old.as_ref().is_some_and(relied_on);
        self.log.push((name.to_owned(), old));
        safe
    }

    pub(super) fn mark(&self) -> Mark {
        Mark {
            cwd: self.cwd.clone(),
            assignments: self.log.len(),
            shell_start: self.shell_start,
            loop_start: self.loop_start,
        }
    }

    pub(super) fn enter_shell(&mut self) {
        self.shell_start = self.log.len();
    }

    pub(super) fn enter_loop(&mut self) {
        self.loop_start = self.log.len();
    }

    /// Leaves code that may not have run: what it assigned becomes a guess.
    pub(super) fn blur(&mut self, since: &Mark) {
        for (name, _) in &self.log[since.assignments..] {
            if let Some(binding) = self.variables.get_mut(name) {
                binding.value.certain = false;
            }
        }
        self.loop_start = since.loop_start;
    }

    /// Leaves a subshell.
    pub(super) fn restore(&mut self, mark: Mark) {
        for (name, old) in self.log.drain(mark.assignments..).rev() {
            match old {
                Some(old) => self.variables.insert(name, old),
                None => self.variables.remove(&name),
            };
        }
        self.cwd = mark.cwd;
        self.shell_start = mark.shell_start;
        self.loop_start = mark.loop_start;
    }
}
