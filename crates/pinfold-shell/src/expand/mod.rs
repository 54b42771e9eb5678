//! Turns words into arguments as bash would, as far as that can be known without running it.

mod arg;
mod braces;

use std::rc::Rc;

use crate::limits::{Bounded, Budget, ITEM_COST};
use crate::syntax::Span;
pub(crate) use arg::{Arg, HOLE, Trust};

/// What a variable or a substitution may hold. A loop's variable has several choices.
#[derive(Clone)]
pub(crate) struct Value {
    /// Never empty.
    pub(crate) choices: Rc<[Arg]>,
    /// False when it may hold anything else, too.
    pub(crate) certain: bool,
}

impl From<Arg> for Value {
    fn from(arg: Arg) -> Self {
        Self {
            choices: Rc::new([arg]),
            certain: true,
        }
    }
}

/// A part of a word whose variables have been looked up and whose substitutions are judged.
pub(crate) enum Piece<'a> {
    Bare(&'a str),
    Quoted(&'a str),
    Value { value: Value, quoted: bool },
}

pub(crate) struct Resolved<'a> {
    pub(crate) pieces: Vec<Piece<'a>>,
    pub(crate) span: Span,
}

#[derive(Clone, Copy)]
enum Atom<'a> {
    Bare(char),
    Quoted(&'a str),
    Value {
        arg: &'a Arg,
        certain: bool,
        quoted: bool,
    },
    /// Each number of a range too long to list.
    Numbers,
}

/// One choice for every variable of a command.
///
/// Trying all combinations would take exponential time. So the variables step together, and only
/// one of those with several choices counts as certain.
#[derive(Clone, Copy, Default)]
pub(crate) struct Turn<'a> {
    index: usize,
    leader: Option<&'a Rc<[Arg]>>,
}

impl<'a> Turn<'a> {
    pub(crate) fn all(words: &'a [Resolved<'_>]) -> impl Iterator<Item = Self> {
        let leader = words
            .iter()
            .flat_map(|word| &word.pieces)
            .filter_map(|piece| match piece {
                Piece::Value { value, .. } => Some(&value.choices),
                _ => None,
            })
            .max_by_key(|choices| choices.len());
        (0..leader.map_or(1, |choices| choices.len())).map(move |index| Self { index, leader })
    }

    fn atoms<'w>(self, word: &'w Resolved<'_>, budget: &mut Budget) -> Bounded<Vec<Atom<'w>>> {
        let mut atoms = Vec::new();
        for piece in &word.pieces {
            match piece {
                Piece::Bare(text) => atoms.extend(text.chars().map(Atom::Bare)),
                Piece::Quoted(text) => atoms.push(Atom::Quoted(text)),
                Piece::Value { value, quoted } => {
                    let choices = &value.choices;
                    let leads = self.leader.is_some_and(|it| Rc::ptr_eq(it, choices));
                    atoms.push(Atom::Value {
                        arg: &choices[self.index % choices.len()],
                        certain: value.certain && (leads || choices.len() == 1),
                        quoted: *quoted,
                    });
                }
            }
        }
        budget.spend(ITEM_COST + atoms.len())?;
        Ok(atoms)
    }

    /// Expands a word as an assignment's value is: into one text, with no splitting or matching.
    pub(crate) fn text(self, word: &Resolved<'_>, budget: &mut Budget) -> Bounded<Arg> {
        let mut fields = Fields::default();
        for atom in self.atoms(word, budget)? {
            budget.spend(atom.len())?;
            match atom {
                Atom::Value { arg, certain, .. } => fields.value(arg, certain),
                Atom::Bare(character) => fields.text(character.encode_utf8(&mut [0; 4])),
                other => fields.atom(other),
            }
        }
        Ok(Arg {
            span: word.span.clone(),
            ..fields.current.unwrap_or_default()
        })
    }

    /// Expands words into arguments. Says too whether braces may have formed a new expansion.
    pub(crate) fn arguments(
        self,
        words: &[Resolved<'_>],
        home: &Value,
        budget: &mut Budget,
    ) -> Bounded<(Vec<Arg>, bool)> {
        let (mut args, mut forms_code) = (Vec::with_capacity(words.len()), false);
        for word in words {
            let expansion = braces::expand(self.atoms(word, budget)?, budget)?;
            forms_code |= expansion.forms_code;
            for atoms in &expansion.words {
                let mut fields = Fields::default();
                for &atom in fields.tilde(atoms, home) {
                    budget.spend(atom.len())?;
                    fields.atom(atom);
                }
                for mut arg in fields.finish() {
                    budget.spend(ITEM_COST + arg.text.len())?;
                    if let Some(certain) = expansion.doubtful_after {
                        arg.doubt(certain.min(arg.fixed), Trust::Guess);
                        arg.fixed = arg.text.floor_char_boundary(arg.fixed);
                        arg.many = true;
                    }
                    arg.span = word.span.clone();
                    args.push(arg);
                }
            }
        }
        Ok((args, forms_code))
    }
}

impl Atom<'_> {
    fn len(self) -> usize {
        match self {
            Self::Bare(_) | Self::Numbers => 1,
            Self::Quoted(text) => text.len(),
            Self::Value { arg, .. } => arg.text.len(),
        }
    }
}

/// Splits one word into arguments.
#[derive(Default)]
struct Fields {
    done: Vec<Arg>,
    current: Option<Arg>,
    open_bracket: Option<usize>,
    /// Unknown text is split, so any argument at all may come out.
    wild: bool,
}

impl Fields {
    /// Takes a leading `~` or `~user`, and returns the rest.
    fn tilde<'w, 'a>(&mut self, atoms: &'w [Atom<'a>], home: &Value) -> &'w [Atom<'a>] {
        let [Atom::Bare('~'), after @ ..] = atoms else {
            return atoms;
        };
        let mut user = String::new();
        for atom in after {
            match atom {
                Atom::Bare('/') => break,
                Atom::Bare(character) => user.push(*character),
                _ => return atoms,
            }
        }
        match user.as_str() {
            "" => self.value(&home.choices[0], home.certain),
            "+" => self.value(&Arg::guess("."), false),
            "root" => self.value(&Arg::guess("/root"), false),
            _ if user.starts_with(char::is_alphabetic) => {
                self.value(&Arg::guess(format!("/home/{user}")), false);
            }
            _ => self.value(&Arg::unknown(), false),
        }
        &after[user.chars().count()..]
    }

    fn atom(&mut self, atom: Atom<'_>) {
        match atom {
            Atom::Bare(character) => self.bare(character),
            Atom::Quoted(text) => self.text(text),
            Atom::Numbers => {
                self.value(&Arg::number(""), true);
                self.current.get_or_insert_default().many = true;
            }
            Atom::Value {
                arg,
                certain,
                quoted,
            } => {
                let digits = certain && arg.trust == Trust::Number && !needs_care(&arg.text);
                if digits || quoted && !arg.many {
                    self.value(arg, certain);
                } else {
                    self.wild |= !(certain && arg.is_exact());
                    self.split(&arg.text);
                }
            }
        }
    }

    fn text(&mut self, text: &str) {
        self.current.get_or_insert_default().push(text);
    }

    fn value(&mut self, value: &Arg, certain: bool) {
        let field = self.current.get_or_insert_default();
        let start = field.text.len();
        field.push(&value.text);
        field.glob |= value.glob;
        match certain {
            true => field.doubt(start + value.fixed, value.trust),
            false => field.doubt(start, Trust::Guess),
        }
    }

    fn split(&mut self, text: &str) {
        for character in text.chars() {
            if matches!(character, ' ' | '\t' | '\n') {
                self.done.extend(self.current.take());
                self.open_bracket = None;
            } else {
                self.bare(character);
            }
        }
    }

    fn bare(&mut self, character: char) {
        let field = self.current.get_or_insert_default();
        let at = field.text.len();
        field.push(character.encode_utf8(&mut [0; 4]));
        let pattern_start = match character {
            '*' | '?' => Some(at),
            ']' => self.open_bracket,
            '[' => {
                self.open_bracket.get_or_insert(at);
                None
            }
            _ => None,
        };
        if let Some(start) = pattern_start {
            field.doubt(start, Trust::Pattern);
            (field.glob, field.many) = (true, true);
        }
    }

    fn finish(mut self) -> Vec<Arg> {
        self.done.extend(self.current);
        if self.wild && self.done.is_empty() {
            self.done.push(Arg::unknown());
        }
        for field in &mut self.done {
            // In a pattern, a backslash from a variable quotes what follows, and is dropped.
            if self.wild || field.glob && field.text.starts_with('\\') {
                field.doubt(0, Trust::Guess);
                field.many = true;
            }
        }
        self.done
    }
}

/// Whether the text would be split or matched, were it not quoted.
fn needs_care(text: &str) -> bool {
    text.contains([' ', '\t', '\n', '*', '?', '['])
}
