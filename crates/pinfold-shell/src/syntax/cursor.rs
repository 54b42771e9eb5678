//! The parser's place in the text.
//!
//! Bash drops a backslash and newline before it looks for tokens, even inside `&&` or `$(`, so
//! everything but single quotes, comments and heredocs reads through [`Parser::peek`].

use super::redirect::PendingHeredoc;
use super::{Fault, Heredoc, Parsed, is_name_byte};
use crate::limits::{Bounded, Budget};

pub(crate) const KEYWORDS: [&str; 22] = [
    "!", "[[", "]]", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "in", "select", "then", "time", "until", "while",
];

/// Bash marks quoting with these two, and in places mistakes those in a script for its own.
pub(crate) const QUOTING_MARKS: [char; 2] = ['\x01', '\x7f'];

pub(super) fn ends_word(byte: u8) -> bool {
    matches!(
        byte,
        b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>'
    )
}

pub(super) struct Parser<'a> {
    pub(super) text: &'a str,
    pub(super) at: usize,
    pub(super) budget: &'a mut Budget,
    pub(super) heredocs: Vec<Heredoc>,
    pub(super) pending: Vec<PendingHeredoc>,
    pub(super) in_substitution: bool,
    fault: Option<Fault>,
}

impl<'a> Parser<'a> {
    pub(super) fn run<T>(
        text: &'a str,
        budget: &'a mut Budget,
        parse: impl FnOnce(&mut Self) -> Bounded<T>,
    ) -> Bounded<Parsed<T>> {
        budget.spend(text.len())?;
        let mut parser = Self {
            text,
            at: 0,
            budget,
            heredocs: Vec::new(),
            pending: Vec::new(),
            in_substitution: false,
            fault: None,
        };
        if text.contains(QUOTING_MARKS) {
            parser.fault("it holds a control character that bash uses internally");
        }
        let tree = parse(&mut parser)?;
        if !parser.pending.is_empty() {
            parser.fault("a heredoc has no body");
        }
        Ok(Parsed {
            tree,
            heredocs: parser.heredocs,
            fault: parser.fault,
        })
    }

    pub(super) fn fault(&mut self, cause: impl ToString) {
        let at = self.at;
        self.fault.get_or_insert_with(|| Fault {
            at,
            cause: cause.to_string(),
        });
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// The coming bytes without line continuations, each with the offset after it.
    pub(super) fn ahead(&self) -> impl Iterator<Item = (u8, usize)> + use<'a> {
        let (bytes, mut at) = (self.text.as_bytes(), self.at);
        std::iter::from_fn(move || {
            while bytes[at..].starts_with(b"\\\n") {
                at += 2;
            }
            let byte = *bytes.get(at)?;
            at += 1;
            Some((byte, at))
        })
    }

    pub(super) fn peek(&mut self) -> Option<u8> {
        while self.rest().starts_with("\\\n") {
            self.at += 2;
        }
        self.rest().bytes().next()
    }

    /// Takes the next character as it stands.
    pub(super) fn take(&mut self) -> Option<char> {
        let character = self.rest().chars().next()?;
        self.at += character.len_utf8();
        Some(character)
    }

    fn end_of(&self, token: &str) -> Option<usize> {
        let mut ahead = self.ahead();
        token.bytes().try_fold(self.at, |_, wanted| {
            let (byte, end) = ahead.next()?;
            (byte == wanted).then_some(end)
        })
    }

    pub(super) fn sees(&self, token: &str) -> bool {
        self.end_of(token).is_some()
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        self.end_of(token).map(|end| self.at = end).is_some()
    }

    pub(super) fn expect(&mut self, token: &str) {
        if !self.eat(token) {
            self.fault(format_args!("`{token}` is missing"));
        }
    }

    fn sees_word(&self, word: &str) -> bool {
        let after = || self.ahead().nth(word.len());
        self.sees(word) && after().is_none_or(|(byte, _)| ends_word(byte))
    }

    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        self.skip_blanks();
        self.sees_word(word) && self.eat(word)
    }

    pub(super) fn expect_word(&mut self, word: &str) {
        if !self.eat_word(word) {
            self.fault(format_args!("`{word}` is missing"));
        }
    }

    pub(super) fn keyword(&mut self) -> Option<&'static str> {
        let first = self.peek()?;
        KEYWORDS
            .into_iter()
            .find(|keyword| keyword.as_bytes()[0] == first && self.sees_word(keyword))
    }

    /// Takes letters, digits and underscores.
    pub(super) fn name(&mut self) -> String {
        let mut name = String::new();
        while self.peek().is_some_and(is_name_byte) {
            name.extend(self.take());
        }
        name
    }

    /// Skips to the next token on this line, past any comment.
    pub(super) fn skip_blanks(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\t')) {
            self.at += 1;
        }
        if self.peek() == Some(b'#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    /// Skips to the next token, past heredoc bodies. Says whether a line ended.
    pub(super) fn skip_lines(&mut self) -> bool {
        let mut ended = false;
        loop {
            self.skip_blanks();
            if !self.eat("\n") {
                return ended;
            }
            ended = true;
            self.read_heredocs();
        }
    }

    /// At `((`: whether it is closed by `))`, as arithmetic, and not as two subshells.
    pub(super) fn sees_arithmetic(&mut self) -> Bounded<bool> {
        if !self.sees("((") {
            return Ok(false);
        }
        let mut ahead = self.ahead().skip(2);
        let (mut depth, mut quote, mut reached) = (0_usize, None, self.at);
        let mut closed = false;
        while let Some((byte, end)) = ahead.next() {
            reached = end;
            match (quote, byte) {
                (Some(open), _) if byte == open => quote = None,
                (None | Some(b'"' | b'`'), b'\\') => drop(ahead.next()),
                (None, b'\'' | b'"' | b'`') => quote = Some(byte),
                (None, b'(') => depth += 1,
                (None, b')') if depth > 0 => depth -= 1,
                (None, b')') => {
                    closed = matches!(ahead.next(), Some((b')', _)));
                    break;
                }
                _ => {}
            }
        }
        self.budget.spend(reached - self.at)?;
        Ok(closed)
    }
}
