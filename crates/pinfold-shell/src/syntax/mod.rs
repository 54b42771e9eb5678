//! A parser for bash that keeps only what a verdict needs.
//!
//! It never backtracks over a construct and never gives up: bash runs the lines before a syntax
//! error, so after a [`Fault`] the parser goes on, and the deny list still sees the rest.
//!
//! A verdict is only as good as its agreement with bash, and no library gives that. `brush-parser`
//! overflows the stack on 400 nested braces and takes seconds on 30 unclosed parentheses.
//! `tree-sitter-bash` misses commands in nested backticks, `<<-` heredocs, `${x#…}`, `time` and
//! `coproc`. A differential test holds this one to real bash, and where versions differ it asks.

mod cursor;
mod escapes;
mod grammar;
mod redirect;
mod word;

use std::ops::Range;

use crate::limits::{Bounded, Budget};
use cursor::Parser;
pub(crate) use cursor::{KEYWORDS, QUOTING_MARKS};
pub(crate) use escapes::unescape;

pub(crate) type Span = Range<usize>;

/// Parses commands.
pub(crate) fn script(text: &str, budget: &mut Budget) -> Bounded<Parsed<List>> {
    Parser::run(text, budget, |parser| parser.list_until(None))
}

/// Parses text in which only `$`, backticks and backslashes are special, as in a heredoc.
pub(crate) fn template(text: &str, budget: &mut Budget) -> Bounded<Parsed<Vec<Part>>> {
    Parser::run(text, budget, |parser| {
        let mut parts = Vec::new();
        parser.quoted_text(&mut parts, None)?;
        Ok(parts)
    })
}

/// The words of `text`, if all of it is one command with no assignment or redirection.
pub(crate) fn only_words<'t>(text: &str, tree: &'t List) -> Option<&'t [Word]> {
    let command = tree.iter().flat_map(|it| &it.pipelines).flatten().next()?;
    let Kind::Simple { assignments, words } = &command.kind else {
        return None;
    };
    let is_all = command.span == (0..text.len());
    (is_all && assignments.is_empty() && command.redirects.is_empty()).then_some(words)
}

/// The length of the variable name with which `text` starts, or 0.
pub(crate) fn name_length(text: &str) -> usize {
    if text.starts_with(|first: char| first.is_ascii_digit()) {
        return 0;
    }
    text.bytes().take_while(|&byte| is_name_byte(byte)).count()
}

pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

pub(crate) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub(crate) struct Parsed<T> {
    pub(crate) tree: T,
    pub(crate) heredocs: Vec<Heredoc>,
    pub(crate) fault: Option<Fault>,
}

/// The first thing that is wrong, or that versions of bash read differently.
pub(crate) struct Fault {
    pub(crate) at: usize,
    pub(crate) cause: String,
}

pub(crate) type List = Vec<Chain>;

/// Pipelines joined by `&&` and `||`.
#[derive(Default)]
pub(crate) struct Chain {
    pub(crate) pipelines: Vec<Vec<Command>>,
    pub(crate) has_or: bool,
    pub(crate) background: bool,
    pub(crate) starts_line: bool,
}

pub(crate) struct Command {
    pub(crate) span: Span,
    pub(crate) kind: Kind,
    pub(crate) redirects: Vec<Redirect>,
}

pub(crate) enum Kind {
    Simple {
        assignments: Vec<Assignment>,
        words: Vec<Word>,
    },
    Subshell(List),
    /// `{ }`, `if` and `case`: words to expand, and lists of which any may run.
    Branches(Vec<Word>, Vec<List>),
    /// `while`, `until` and `for (( ))`: the condition and the body together.
    Loop(List),
    /// `for` and `select`.
    For {
        name: Word,
        values: Option<Vec<Word>>,
        body: List,
        /// The variable of a `select` may be left empty.
        selects: bool,
    },
    /// `(( ))`.
    Arithmetic(Vec<Part>),
    /// `[[ ]]`, without its punctuation.
    Test(Vec<Word>),
    Function(String, Box<Command>),
    Coprocess(Box<Command>),
}

pub(crate) struct Assignment {
    pub(crate) name: String,
    /// False for `name+=…` and `name[…]=…`, whose `value` keeps the subscript.
    pub(crate) replaces: bool,
    pub(crate) value: Word,
}

pub(crate) struct Redirect {
    pub(crate) span: Span,
    pub(crate) descriptor: Descriptor,
    pub(crate) target: Target,
}

pub(crate) enum Descriptor {
    Default,
    Number(i32),
    /// `{name}>file`, which assigns to `name`.
    Variable(Word),
}

pub(crate) enum Target {
    Read(Word),
    Write(Word),
    /// `<&` and `>&`.
    Duplicate {
        word: Word,
        writes: bool,
    },
    HereString(Word),
    /// An index into [`Parsed::heredocs`].
    Heredoc(usize),
}

#[derive(Default)]
pub(crate) struct Heredoc {
    pub(crate) span: Span,
    pub(crate) body: String,
    pub(crate) expands: bool,
}

pub(crate) struct Word {
    pub(crate) span: Span,
    pub(crate) parts: Vec<Part>,
}

impl Word {
    /// Its text, if it has no quotes and no `$`.
    pub(crate) fn bare(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [Part::Bare(text)] => Some(text),
            _ => None,
        }
    }

    /// Its text without quotes, if it has no `$` expansion or substitution.
    pub(crate) fn literal(&self) -> Option<String> {
        self.parts.iter().map(Part::text).collect()
    }
}

pub(crate) enum Part {
    /// Unquoted text, open to brace, tilde and pathname expansion.
    Bare(String),
    Quoted(String),
    Parameter(Parameter),
    /// `$( )`.
    Substitution {
        list: List,
        quoted: bool,
    },
    /// Bash parses what is between backticks only when it expands them.
    Backticks {
        script: String,
        span: Span,
        quoted: bool,
    },
    /// `<( )` and `>( )`.
    Process(List),
    Arithmetic(Vec<Part>),
    /// The list in `name=( )`.
    Array(Vec<Word>),
}

impl Part {
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Bare(text) | Self::Quoted(text) => Some(text),
            _ => None,
        }
    }
}

/// `$name`, or `${`, a prefix, a name, the rest and `}`.
pub(crate) struct Parameter {
    /// `#` for a length, `!` for an indirection.
    pub(crate) prefix: Option<u8>,
    pub(crate) name: String,
    pub(crate) rest: Vec<Part>,
    pub(crate) quoted: bool,
}
