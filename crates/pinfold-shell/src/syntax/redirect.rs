//! Redirections and heredocs.

use super::cursor::Parser;
use super::word::Position;
use super::{Descriptor, Heredoc, Part, Redirect, Target, Word, is_number, name_length};
use crate::limits::Bounded;

/// Longest first, so that the first match is the token.
const OPERATORS: [&str; 12] = [
    "&>>", "<<<", "<<-", "&>", "<<", "<&", "<>", ">>", ">&", ">|", "<", ">",
];

/// A heredoc whose body starts after the current line.
pub(super) struct PendingHeredoc {
    index: usize,
    delimiter: String,
    strips_tabs: bool,
    expands: bool,
}

impl Parser<'_> {
    /// A redirection here. It takes `before`, the word just read, if that is its descriptor.
    pub(super) fn redirect(&mut self, before: &mut Option<Word>) -> Bounded<Option<Redirect>> {
        let (start, descriptor) = match (before.as_ref(), self.peek()) {
            (None, Some(b'<' | b'>' | b'&')) => (self.at, Descriptor::Default),
            (Some(word), Some(b'<' | b'>')) => {
                let start = word.span.start;
                let digits = word.bare().filter(|text| is_number(text));
                if let Some(number) = digits.and_then(|digits| digits.parse().ok()) {
                    (start, Descriptor::Number(number))
                } else if let Some(word) = before.take_if(|word| names_descriptor(word)) {
                    (start, Descriptor::Variable(word))
                } else {
                    return Ok(None);
                }
            }
            _ => return Ok(None),
        };
        let Some(operator) = OPERATORS.into_iter().find(|operator| self.eat(operator)) else {
            return Ok(None);
        };
        let target = self.target(operator)?;
        Ok(Some(Redirect {
            span: start..self.at,
            descriptor,
            target,
        }))
    }

    /// A redirection after a compound command, where a word could only be a closing keyword.
    pub(super) fn trailing_redirect(&mut self) -> Bounded<Option<Redirect>> {
        self.skip_blanks();
        let mut word = match self.peek() {
            Some(b'0'..=b'9' | b'{') => self.word(Position::Argument)?,
            _ => None,
        };
        let redirect = self.redirect(&mut word)?;
        if redirect.is_none() && word.is_some() {
            self.fault("a word follows a compound command");
        }
        Ok(redirect)
    }

    fn target(&mut self, operator: &str) -> Bounded<Target> {
        self.skip_blanks();
        let start = self.at;
        // `<&-word` closes the input, and `word` is the next word.
        let word = if operator.ends_with('&') && self.eat("-") {
            Word {
                span: start..self.at,
                parts: vec![Part::Bare("-".into())],
            }
        } else {
            self.required_word()?
        };
        Ok(match operator {
            "<" => Target::Read(word),
            "<<<" => Target::HereString(word),
            "<<" | "<<-" => self.announce_heredoc(&word, operator == "<<-"),
            "<&" | ">&" => Target::Duplicate {
                word,
                writes: operator == ">&",
            },
            _ => Target::Write(word),
        })
    }

    fn announce_heredoc(&mut self, word: &Word, strips_tabs: bool) -> Target {
        let written = &self.text[word.span.clone()];
        if written.contains(['$', '`', '(', '\n']) {
            self.fault("a heredoc's delimiter is not plain text");
        }
        let unquoted = || written.replace(['\'', '"', '\\'], "");
        let index = self.heredocs.len();
        self.heredocs.push(Heredoc::default());
        self.pending.push(PendingHeredoc {
            index,
            delimiter: word.literal().unwrap_or_else(unquoted),
            strips_tabs,
            expands: !written.replace("\\\n", "").contains(['\'', '"', '\\']),
        });
        Target::Heredoc(index)
    }

    /// At the start of a line: reads the bodies that the last line announced.
    pub(super) fn read_heredocs(&mut self) {
        for pending in std::mem::take(&mut self.pending) {
            // A body that ended within a line leaves no room for another.
            if self.text[..self.at].ends_with('\n') {
                self.heredocs[pending.index] = self.heredoc(&pending);
            } else {
                self.fault("a heredoc has no body");
            }
        }
    }

    fn heredoc(&mut self, pending: &PendingHeredoc) -> Heredoc {
        let mut heredoc = Heredoc {
            span: self.at..self.at,
            body: String::new(),
            expands: pending.expands,
        };
        while !self.rest().is_empty() {
            let written = self.heredoc_line(pending.expands);
            let line = match pending.strips_tabs {
                true => written.trim_start_matches('\t'),
                false => &written,
            };
            if line == pending.delimiter || written == pending.delimiter {
                return heredoc;
            }
            if let Some(after) = line.strip_prefix(&pending.delimiter)
                && self.in_substitution
                && after.contains(')')
            {
                // Bash ends the body here, and reads the rest of the line as commands.
                let start = heredoc.span.end;
                if after.len() < written.len() && self.text[start..].starts_with(&written) {
                    self.at = start + written.len() - after.len();
                }
                self.fault("a heredoc's last line also closes a substitution");
                return heredoc;
            }
            heredoc.body.extend([line, "\n"]);
            heredoc.span.end = self.at;
        }
        self.fault("a heredoc is not closed");
        heredoc
    }

    fn heredoc_line(&mut self, joins_lines: bool) -> String {
        let mut line = String::new();
        loop {
            let rest = self.rest();
            let piece = rest.split_once('\n').map_or(rest, |(piece, _)| piece);
            self.at += rest.len().min(piece.len() + 1);
            line.push_str(piece);
            let backslashes = piece.bytes().rev().take_while(|&byte| byte == b'\\');
            if !joins_lines || backslashes.count() % 2 == 0 || piece.len() == rest.len() {
                return line;
            }
            line.pop();
        }
    }
}

/// Whether the word is `{name}` or `{name[…]}`.
fn names_descriptor(word: &Word) -> bool {
    let (Some(Part::Bare(first)), Some(Part::Bare(last))) = (word.parts.first(), word.parts.last())
    else {
        return false;
    };
    first.strip_prefix('{').is_some_and(|inside| {
        let (name, rest) = inside.split_at(name_length(inside));
        let plain = rest == "}" && word.parts.len() == 1;
        !name.is_empty() && (plain || rest.starts_with('[') && last.ends_with("]}"))
    })
}
