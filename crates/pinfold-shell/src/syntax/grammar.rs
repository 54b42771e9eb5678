//! Lists, pipelines and commands.

use super::cursor::Parser;
use super::word::Position;
use super::{Assignment, Chain, Command, Kind, List, Part, Redirect, Word, name_length};
use crate::limits::Bounded;

const CLOSERS: [&str; 10] = [
    "}", "]]", "do", "done", "elif", "else", "esac", "fi", "in", "then",
];

impl Parser<'_> {
    /// Commands up to and including `closer`, or to the end. Stray tokens are stepped over.
    pub(super) fn list_until(&mut self, closer: Option<&str>) -> Bounded<List> {
        let mut list = self.list()?;
        while !closer.is_some_and(|closer| self.eat(closer)) {
            if self.peek().is_none() {
                closer.inspect(|closer| self.expect(closer));
                break;
            }
            let stray = self
                .keyword()
                .unwrap_or(if self.sees(")") { ")" } else { ";" });
            self.fault(format_args!("`{stray}` is out of place"));
            if !self.eat(stray) {
                self.take();
            }
            list.append(&mut self.list()?);
        }
        Ok(list)
    }

    fn list(&mut self) -> Bounded<List> {
        let mut list = List::new();
        loop {
            let starts_line = self.skip_lines() || list.is_empty();
            if self.at_end_of_list() {
                return Ok(list);
            }
            let start = self.at;
            let mut chain = self.chain()?;
            chain.starts_line = starts_line;
            chain.background = self.eat("&");
            let separated = chain.background || self.at_end_of_list() || self.eat(";");
            if !separated && !self.sees("\n") {
                self.fault("a `;` or a new line is missing");
            }
            if self.at == start {
                self.take();
            }
            list.push(chain);
        }
    }

    fn at_end_of_list(&mut self) -> bool {
        match self.peek() {
            None | Some(b')') => true,
            Some(b';') => self.sees(";;") || self.sees(";&"),
            Some(_) => self.keyword().is_some_and(|word| CLOSERS.contains(&word)),
        }
    }

    /// A list that may not be empty.
    fn body(&mut self) -> Bounded<List> {
        let list = self.list()?;
        if list.is_empty() {
            self.fault("a command is missing");
        }
        Ok(list)
    }

    fn chain(&mut self) -> Bounded<Chain> {
        let mut chain = Chain::default();
        loop {
            chain.pipelines.push(self.pipeline()?);
            if self.eat("||") {
                chain.has_or = true;
            } else if !self.eat("&&") {
                return Ok(chain);
            }
            self.skip_lines();
        }
    }

    fn pipeline(&mut self) -> Bounded<Vec<Command>> {
        while self.eat_word("!") || self.eat_time() {}
        let mut commands = vec![self.command()?];
        while !self.sees("||") && (self.eat("|&") || self.eat("|")) {
            self.skip_lines();
            commands.push(self.command()?);
        }
        Ok(commands)
    }

    /// With other options than `-p`, `time` is left to be judged as the program of that name.
    fn eat_time(&mut self) -> bool {
        let start = self.at;
        if !self.eat_word("time") {
            return false;
        }
        self.eat_word("-p");
        if !self.eat_word("--") && self.sees("-") {
            self.at = start;
        }
        self.at != start
    }

    fn command(&mut self) -> Bounded<Command> {
        self.budget.descend()?;
        self.skip_blanks();
        let start = self.at;
        let mut redirects = Vec::new();
        let (kind, mut end) = match self.compound()? {
            Some(kind) => (kind, self.at),
            None => self.simple(&mut redirects)?,
        };
        while let Some(redirect) = self.trailing_redirect()? {
            end = redirect.span.end;
            redirects.push(redirect);
        }
        self.budget.ascend();
        Ok(Command {
            span: start..end,
            kind,
            redirects,
        })
    }

    fn compound(&mut self) -> Bounded<Option<Kind>> {
        if self.sees_arithmetic()? {
            return Ok(Some(Kind::Arithmetic(self.arithmetic()?)));
        }
        if self.eat("(") {
            let list = self.body()?;
            self.expect(")");
            return Ok(Some(Kind::Subshell(list)));
        }
        let Some(keyword) = self.keyword() else {
            return Ok(None);
        };
        let parse: fn(&mut Self) -> Bounded<Kind> = match keyword {
            "{" => Self::group,
            "[[" => Self::test,
            "case" => Self::case,
            "coproc" => Self::coprocess,
            "for" => |parser| parser.for_loop(false),
            "select" => |parser| parser.for_loop(true),
            "function" => Self::function,
            "if" => Self::conditional,
            "while" | "until" => Self::while_loop,
            _ => return Ok(None),
        };
        self.eat(keyword);
        parse(self).map(Some)
    }

    /// Returns where the command ends, too.
    fn simple(&mut self, redirects: &mut Vec<Redirect>) -> Bounded<(Kind, usize)> {
        let (mut assignments, mut words) = (Vec::new(), Vec::<Word>::new());
        let (start, mut end) = (self.at, self.at);
        loop {
            self.skip_blanks();
            let position = match words.is_empty() {
                true => Position::Command,
                false => Position::Argument,
            };
            let mut word = self.word(position)?;
            if let Some(redirect) = self.redirect(&mut word)? {
                redirects.push(redirect);
            } else {
                match word {
                    Some(word) if words.is_empty() => match assignment(word) {
                        Ok(assignment) => assignments.push(assignment),
                        Err(word) => words.push(word),
                    },
                    Some(word) => words.push(word),
                    None => break,
                }
            }
            end = self.at;
        }
        if let [name] = words.as_slice()
            && self.eat_empty_parentheses()
        {
            return Ok((self.function_body(name)?, self.at));
        }
        if start == end {
            self.fault("a command is missing");
        }
        Ok((Kind::Simple { assignments, words }, end))
    }

    fn group(&mut self) -> Bounded<Kind> {
        let list = self.body()?;
        self.expect_word("}");
        Ok(Kind::Branches(Vec::new(), vec![list]))
    }

    fn conditional(&mut self) -> Bounded<Kind> {
        let mut lists = Vec::new();
        loop {
            lists.push(self.body()?);
            self.expect_word("then");
            lists.push(self.body()?);
            if !self.eat_word("elif") {
                break;
            }
        }
        if self.eat_word("else") {
            lists.push(self.body()?);
        }
        self.expect_word("fi");
        Ok(Kind::Branches(Vec::new(), lists))
    }

    fn case(&mut self) -> Bounded<Kind> {
        let (mut words, mut lists) = (vec![self.required_word()?], Vec::new());
        self.skip_lines();
        self.expect_word("in");
        loop {
            self.skip_lines();
            if self.keyword() == Some("esac") {
                break;
            }
            self.eat("(");
            loop {
                words.push(self.required_word()?);
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            self.expect(")");
            lists.push(self.list()?);
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&")) {
                break;
            }
        }
        self.expect_word("esac");
        Ok(Kind::Branches(words, lists))
    }

    fn while_loop(&mut self) -> Bounded<Kind> {
        let mut list = self.body()?;
        list.append(&mut self.loop_body()?);
        Ok(Kind::Loop(list))
    }

    fn for_loop(&mut self, selects: bool) -> Bounded<Kind> {
        self.skip_blanks();
        if self.sees("((") {
            let header = Chain {
                pipelines: vec![vec![self.command()?]],
                ..Chain::default()
            };
            let mut list = vec![header];
            list.append(&mut self.loop_body()?);
            return Ok(Kind::Loop(list));
        }
        let name = self.required_word()?;
        self.skip_lines();
        let values = self.eat_word("in").then(|| self.words()).transpose()?;
        let body = self.loop_body()?;
        Ok(Kind::For {
            name,
            values,
            body,
            selects,
        })
    }

    fn loop_body(&mut self) -> Bounded<List> {
        self.eat(";");
        self.skip_lines();
        let closer = if self.eat_word("{") {
            "}"
        } else {
            self.expect_word("do");
            "done"
        };
        let list = self.body()?;
        self.expect_word(closer);
        Ok(list)
    }

    fn test(&mut self) -> Bounded<Kind> {
        let mut words = Vec::<Word>::new();
        loop {
            self.skip_lines();
            if self.eat_word("]]") {
                return Ok(Kind::Test(words));
            }
            let position = match words.last().and_then(Word::bare) {
                Some("=~") => Position::Regex,
                _ => Position::Pattern,
            };
            if let Some(word) = self.word(position)? {
                words.push(word);
            } else if !["&&", "||", "(", ")", "<", ">"]
                .iter()
                .any(|token| self.eat(token))
            {
                self.fault("`]]` is missing");
                return Ok(Kind::Test(words));
            }
        }
    }

    fn function(&mut self) -> Bounded<Kind> {
        let name = self.required_word()?;
        self.eat_empty_parentheses();
        self.function_body(&name)
    }

    fn eat_empty_parentheses(&mut self) -> bool {
        self.skip_blanks();
        let start = self.at;
        if self.eat("(") {
            self.skip_blanks();
            if !self.eat(")") {
                self.at = start;
            }
        }
        self.at != start
    }

    fn function_body(&mut self, name: &Word) -> Bounded<Kind> {
        self.skip_lines();
        let name = name.literal().unwrap_or_default();
        Ok(Kind::Function(name, Box::new(self.command()?)))
    }

    fn coprocess(&mut self) -> Bounded<Kind> {
        self.skip_blanks();
        let start = self.at;
        if self.keyword().is_none() {
            // The first word is the coprocess's name only if a compound command follows.
            self.name();
            let end_of_name = self.at;
            self.skip_blanks();
            if !self.sees("(") && (self.at == end_of_name || self.keyword().is_none()) {
                self.at = start;
            }
        }
        Ok(Kind::Coprocess(Box::new(self.command()?)))
    }
}

/// Gives the word back if it is no assignment.
fn assignment(mut word: Word) -> Result<Assignment, Word> {
    let closes_subscript = |part: &Part| match part {
        Part::Bare(text) => text.contains("]=") || text.contains("]+="),
        _ => false,
    };
    let has_subscript = word.parts.iter().any(closes_subscript);
    let Some(Part::Bare(first)) = word.parts.first_mut() else {
        return Err(word);
    };
    let (name, rest) = first.split_at(name_length(first));
    let operator = match rest.as_bytes() {
        _ if name.is_empty() => return Err(word),
        [b'=', ..] => "=",
        [b'+', b'=', ..] => "+=",
        [b'[', ..] if has_subscript => "",
        _ => return Err(word),
    };
    let name = name.to_owned();
    first.drain(..name.len() + operator.len());
    Ok(Assignment {
        name,
        replaces: operator == "=",
        value: word,
    })
}
