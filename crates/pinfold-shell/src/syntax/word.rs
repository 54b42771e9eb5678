//! Words: quotes, expansions and substitutions.

use super::cursor::{Parser, ends_word};
use super::{List, Parameter, Part, Word, is_name, unescape};
use crate::limits::{Bounded, ITEM_COST};

/// Where a word stands decides which brackets it may hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Position {
    /// Before the program's name, where `name[a + b]=c` is one word.
    Command,
    Argument,
    /// In `[[ ]]`, where `@(a|b)` is one word.
    Pattern,
    /// After `=~`, where any parentheses and `|` belong to the word.
    Regex,
}

#[derive(Clone, Copy, PartialEq)]
enum Inside {
    Word,
    /// `"${…}"`, where bash pairs single quotes but may still expand what they hold.
    QuotedBraces,
    Arithmetic,
}

fn push_bare(parts: &mut Vec<Part>, character: char) {
    match parts.last_mut() {
        Some(Part::Bare(text)) => text.push(character),
        _ => parts.push(Part::Bare(character.into())),
    }
}

fn push_quoted(parts: &mut Vec<Part>, more: &str) {
    match parts.last_mut() {
        Some(Part::Quoted(text)) => text.push_str(more),
        _ => parts.push(Part::Quoted(more.into())),
    }
}

impl Parser<'_> {
    pub(super) fn word(&mut self, position: Position) -> Bounded<Option<Word>> {
        let (start, mut parts) = (self.at, Vec::new());
        let mut may_have_subscript = position == Position::Command;
        while let Some(byte) = self.peek() {
            if self.special(&mut parts, Inside::Word)? {
                continue;
            }
            if byte == b'(' && self.parenthesis(&mut parts, position)? {
                continue;
            }
            if ends_word(byte) && !(byte == b'|' && position == Position::Regex) {
                break;
            }
            if byte == b'['
                && std::mem::take(&mut may_have_subscript)
                && matches!(parts.as_slice(), [Part::Bare(name)] if is_name(name))
            {
                self.bracketed(&mut parts, '[', ']')?;
            } else if let Some(character) = self.take() {
                push_bare(&mut parts, character);
            }
        }
        self.budget.spend(ITEM_COST * parts.len())?;
        let span = start..self.at;
        Ok((!parts.is_empty()).then_some(Word { span, parts }))
    }

    pub(super) fn required_word(&mut self) -> Bounded<Word> {
        self.skip_blanks();
        Ok(self.word(Position::Argument)?.unwrap_or_else(|| {
            self.fault("a word is missing");
            Word {
                span: self.at..self.at,
                parts: Vec::new(),
            }
        }))
    }

    /// The words up to the next operator or the end of the line.
    pub(super) fn words(&mut self) -> Bounded<Vec<Word>> {
        std::iter::from_fn(|| {
            self.skip_blanks();
            self.word(Position::Argument).transpose()
        })
        .collect()
    }

    /// At `(`: takes it if it belongs to the word, as an array or a pattern's group.
    fn parenthesis(&mut self, parts: &mut Vec<Part>, position: Position) -> Bounded<bool> {
        let before = match parts.last() {
            Some(Part::Bare(text)) => text.chars().next_back(),
            _ => None,
        };
        match (position, before) {
            (Position::Regex, _) | (Position::Pattern, Some('?' | '*' | '+' | '@' | '!')) => {
                self.bracketed(parts, '(', ')')?;
            }
            (_, Some('?' | '*' | '+' | '@' | '!')) if !self.sees("()") => {
                self.fault("an extended pattern depends on `shopt -s extglob`");
                self.bracketed(parts, '(', ')')?;
            }
            (Position::Command | Position::Argument, Some('=')) => parts.push(self.array()?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn array(&mut self) -> Bounded<Part> {
        self.budget.descend()?;
        self.eat("(");
        let mut words = self.words()?;
        while self.skip_lines() {
            words.append(&mut self.words()?);
        }
        self.expect(")");
        self.budget.ascend();
        Ok(Part::Array(words))
    }

    /// A bracketed stretch of a word, with its brackets.
    fn bracketed(&mut self, parts: &mut Vec<Part>, open: char, close: char) -> Bounded {
        self.take();
        push_bare(parts, open);
        self.enclosed(parts, Some(open), close, Inside::Word)?;
        push_bare(parts, close);
        Ok(())
    }

    /// Reads up to the `close` that no `open` pairs with, and drops that.
    fn enclosed(
        &mut self,
        parts: &mut Vec<Part>,
        open: Option<char>,
        close: char,
        inside: Inside,
    ) -> Bounded {
        self.budget.descend()?;
        let mut depth = 0_usize;
        loop {
            if self.special(parts, inside)? {
                continue;
            }
            let Some(character) = self.take() else {
                self.fault(format_args!("`{close}` is missing"));
                break;
            };
            if character == close {
                let Some(outer) = depth.checked_sub(1) else {
                    break;
                };
                depth = outer;
            }
            depth += usize::from(Some(character) == open);
            push_bare(parts, character);
        }
        self.budget.ascend();
        Ok(())
    }

    /// At `((`.
    pub(super) fn arithmetic(&mut self) -> Bounded<Vec<Part>> {
        let mut parts = Vec::new();
        self.eat("((");
        self.enclosed(&mut parts, Some('('), ')', Inside::Arithmetic)?;
        self.expect(")");
        Ok(parts)
    }

    /// Takes a quote, an escape or an expansion, if one starts here.
    fn special(&mut self, parts: &mut Vec<Part>, inside: Inside) -> Bounded<bool> {
        let quoted = inside != Inside::Word;
        match self.peek() {
            Some(b'\\') => {
                self.take();
                let escaped = self.take().unwrap_or('\\');
                push_quoted(parts, escaped.encode_utf8(&mut [0; 4]));
            }
            Some(b'\'') => self.single_quoted(parts, inside, false),
            Some(b'$') if self.sees("$'") => self.single_quoted(parts, inside, true),
            Some(b'"' | b'$') if self.eat("\"") || self.eat("$\"") => {
                push_quoted(parts, "");
                self.quoted_text(parts, Some('"'))?;
            }
            Some(b'$') => match self.dollar(quoted)? {
                Some(part) => parts.push(part),
                None => push_bare(parts, '$'),
            },
            Some(b'`') => parts.push(self.backticks(quoted)),
            Some(b'<' | b'>')
                if inside != Inside::Arithmetic && (self.eat("<(") || self.eat(">(")) =>
            {
                if quoted {
                    self.fault("a process substitution stands inside a quoted `${…}`");
                }
                parts.push(Part::Process(self.substitution(")")?));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// At `'`, or at `$'` if it `has_escapes`.
    fn single_quoted(&mut self, parts: &mut Vec<Part>, inside: Inside, has_escapes: bool) {
        self.eat(if has_escapes { "$'" } else { "'" });
        let rest = self.rest();
        let mut escaped = false;
        let end = rest.bytes().position(|byte| {
            let closes = byte == b'\'' && !escaped;
            escaped = has_escapes && byte == b'\\' && !escaped;
            closes
        });
        if end.is_none() {
            self.fault("a quote is not closed");
        }
        self.at += end.map_or(rest.len(), |end| end + 1);
        let mut text = &rest[..end.unwrap_or(rest.len())];
        let decoded;
        if has_escapes {
            decoded = unescape(text);
            text = decoded.split('\0').next().unwrap_or_default();
        }
        if inside != Inside::Word && text.contains(['}', '"', '\'', '\\', '(', ')']) {
            self.fault("single quotes inside an expansion may not protect what they hold");
        }
        push_quoted(parts, text);
    }

    /// The inside of double quotes, or with no `closer` of a heredoc.
    pub(super) fn quoted_text(&mut self, parts: &mut Vec<Part>, closer: Option<char>) -> Bounded {
        while let Some(byte) = self.peek() {
            if byte == b'`' {
                parts.push(self.backticks(true));
            } else if byte == b'$' {
                match self.dollar(true)? {
                    Some(part) => parts.push(part),
                    None => push_quoted(parts, "$"),
                }
            } else if let Some(mut character) = self.take() {
                if Some(character) == closer {
                    return Ok(());
                }
                let escapable = |next| matches!(next, '$' | '`' | '\\') || Some(next) == closer;
                if character == '\\' && self.rest().starts_with(escapable) {
                    character = self.take().unwrap_or(character);
                }
                push_quoted(parts, character.encode_utf8(&mut [0; 4]));
            }
        }
        if closer.is_some() {
            self.fault("a quote is not closed");
        }
        Ok(())
    }

    /// At `$`. Returns nothing for a plain dollar sign.
    fn dollar(&mut self, quoted: bool) -> Bounded<Option<Part>> {
        self.take();
        if self.sees_arithmetic()? {
            return Ok(Some(Part::Arithmetic(self.arithmetic()?)));
        }
        if self.eat("(") {
            let doubled = self.sees("(");
            let start = self.at;
            let list = self.substitution(")")?;
            // Bash finds the end of `$((a) )` by counting parentheses, blind to these.
            if doubled && self.text[start..self.at].contains(['#', '<', '\\', '`']) {
                self.fault("`$((` starts a substitution; write `$( (`");
            }
            return Ok(Some(Part::Substitution { list, quoted }));
        }
        if self.eat("[") {
            let mut parts = Vec::new();
            self.enclosed(&mut parts, Some('['), ']', Inside::Arithmetic)?;
            return Ok(Some(Part::Arithmetic(parts)));
        }
        if self.eat("{") {
            return self.braced(quoted).map(Some);
        }
        let name = match self.peek() {
            Some(b'0'..=b'9') => self.take().into_iter().collect(),
            _ => self.parameter_name(),
        };
        Ok((!name.is_empty()).then_some(Part::Parameter(Parameter {
            prefix: None,
            name,
            rest: Vec::new(),
            quoted,
        })))
    }

    fn parameter_name(&mut self) -> String {
        match self.peek() {
            Some(b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!') => {
                self.take().into_iter().collect()
            }
            _ => self.name(),
        }
    }

    /// After `${`.
    fn braced(&mut self, quoted: bool) -> Bounded<Part> {
        if matches!(self.peek(), Some(b' ' | b'\t' | b'\n')) || self.eat("|") {
            self.fault("`${ …; }` runs commands from bash 5.3 on");
            let list = self.substitution("}")?;
            return Ok(Part::Substitution { list, quoted });
        }
        let alone = self.sees("#}") || self.sees("!}");
        let prefix = self.peek().filter(|byte| b"#!".contains(byte) && !alone);
        self.at += usize::from(prefix.is_some());
        // In `${$(…)}`, which is an error, the `$` still opens a substitution.
        let name = match self.sees("$") && !self.sees("$}") {
            true => String::new(),
            false => self.parameter_name(),
        };
        let inside = match quoted {
            true => Inside::QuotedBraces,
            false => Inside::Word,
        };
        let mut rest = Vec::new();
        self.enclosed(&mut rest, None, '}', inside)?;
        Ok(Part::Parameter(Parameter {
            prefix,
            name,
            rest,
            quoted,
        }))
    }

    /// The commands of a substitution. Heredocs announced outside it start after it.
    fn substitution(&mut self, closer: &str) -> Bounded<List> {
        let outer_heredocs = std::mem::take(&mut self.pending);
        let was_inside = std::mem::replace(&mut self.in_substitution, true);
        let list = self.list_until(Some(closer))?;
        self.in_substitution = was_inside;
        let mut unread = std::mem::replace(&mut self.pending, outer_heredocs);
        if !unread.is_empty() {
            self.fault("a heredoc's body lies outside its substitution");
            self.pending.append(&mut unread);
        }
        Ok(list)
    }

    fn backticks(&mut self, quoted: bool) -> Part {
        let start = self.at;
        self.take();
        let mut script = String::new();
        while !self.eat("`") {
            self.peek();
            match self.take() {
                None => {
                    self.fault("a backtick is not closed");
                    break;
                }
                Some('\\') if self.rest().starts_with(['$', '`', '\\']) => {
                    script.extend(self.take());
                }
                Some('\\') if quoted && self.rest().starts_with('"') => {
                    self.fault("the meaning of `\\\"` between backticks depends on their place");
                }
                Some(character) => script.push(character),
            }
        }
        Part::Backticks {
            script,
            span: start..self.at,
            quoted,
        }
    }
}
