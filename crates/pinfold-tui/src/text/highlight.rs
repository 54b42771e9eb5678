//! Colours comments, strings, numbers and keywords, a line at a time.
//!
//! Sixteen colours tell apart little more than these, so a table of words does the work of a
//! grammar, and costs nothing until it is used.

use super::Line;
use super::style::{ACCENT, BAD, FAINT, GOOD, LITERAL, NOTABLE, PLAIN, Style};

/// Each field is a list, split by spaces.
struct Syntax {
    names: &'static str,
    line_comments: &'static str,
    /// Only the strings that a backtick or three quotes open run over lines.
    quotes: &'static str,
    keywords: &'static str,
}

const SYNTAXES: &[Syntax] = &[
    Syntax {
        names: "rust rs",
        line_comments: "//",
        quotes: "\"",
        keywords: "as async await break const continue crate dyn else enum extern false fn for if \
                   impl in let loop match mod move mut pub ref return self static struct super \
                   trait true type unsafe use where while",
    },
    Syntax {
        names: "python py",
        line_comments: "#",
        quotes: "\"\"\" ''' \" '",
        keywords: "False None True and as assert async await break case class continue def del \
                   elif else except finally for from global if import in is lambda match nonlocal \
                   not or pass raise return try while with yield",
    },
    Syntax {
        names: "javascript js jsx mjs typescript ts tsx json jsonc jsonl",
        line_comments: "//",
        quotes: "\" ' `",
        keywords: "as async await break case catch class const continue default delete do else \
                   enum export extends false finally for from function if implements import in \
                   instanceof interface let new null of return static switch this throw true try \
                   type typeof undefined var void while yield",
    },
    Syntax {
        names: "go golang",
        line_comments: "//",
        quotes: "\" ' `",
        keywords: "break case chan const continue default defer else false for func go if import \
                   interface map nil package range return select struct switch true type var",
    },
    Syntax {
        names: "c h cpp c++ cc hpp java kotlin kt csharp cs swift scala dart php zig",
        line_comments: "//",
        quotes: "\" '",
        keywords: "abstract auto bool boolean break case catch char class const continue default \
                   define do double else enum extends extern false final float for fun func \
                   function if implements import include int interface let long namespace new null \
                   nullptr override package private protected public return short sizeof static \
                   struct switch template this throw true try typedef union unsigned using val var \
                   virtual void while",
    },
    Syntax {
        names: "sh bash zsh shell console dockerfile make makefile",
        line_comments: "#",
        quotes: "\" '",
        keywords: "case do done elif else esac export fi for function if in local return then \
                   until while ARG CMD COPY ENTRYPOINT ENV FROM RUN WORKDIR",
    },
    Syntax {
        names: "ruby rb elixir ex",
        line_comments: "#",
        quotes: "\" '",
        keywords: "begin case class def defmodule do else elsif end ensure false if module nil \
                   require rescue return self then true unless when while yield",
    },
    Syntax {
        names: "toml yaml yml ini",
        line_comments: "#",
        quotes: "\"\"\" \" '",
        keywords: "false null true",
    },
    Syntax {
        names: "sql psql",
        line_comments: "--",
        quotes: "'",
        keywords: "ALTER AND AS BY CREATE DELETE DROP FROM GROUP HAVING IN INDEX INSERT INTO IS \
                   JOIN KEY LEFT LIMIT NOT NULL ON OR ORDER PRIMARY SELECT SET TABLE UNION UPDATE \
                   VALUES WHERE WITH",
    },
];

/// The state of one block of code.
#[derive(Clone, Copy, Default)]
pub(super) struct Highlighter {
    syntax: Option<&'static Syntax>,
    is_diff: bool,
    /// What ends the comment or string that an earlier line opened, and its style.
    open: Option<(&'static str, Style)>,
}

impl Highlighter {
    pub(super) fn new(language: &str) -> Self {
        let is_named = |names: &str| names.split(' ').any(|n| n.eq_ignore_ascii_case(language));
        Self {
            syntax: SYNTAXES.iter().find(|syntax| is_named(syntax.names)),
            is_diff: is_named("diff patch"),
            open: None,
        }
    }

    pub(super) fn line(&mut self, text: &str) -> Line {
        let Some(syntax) = self.syntax else {
            return match text.bytes().next().filter(|_| self.is_diff) {
                Some(b'+') => Line::new(text, GOOD),
                Some(b'-') => Line::new(text, BAD),
                Some(b'@') => Line::new(text, FAINT),
                _ => Line::plain(text),
            };
        };
        let (mut line, mut at) = (Line::default(), 0);
        while at < text.len() {
            let (length, style) = self.token(syntax, &text[..at], &text[at..]);
            line.push(&text[at..at + length], style);
            at += length;
        }
        line
    }

    fn token(&mut self, syntax: &Syntax, before: &str, text: &str) -> (usize, Style) {
        if let Some((closer, style)) = self.open.take() {
            return self.until(closer, text, 0, style);
        }
        let opener = |list: &'static str| list.split(' ').find(|mark| text.starts_with(mark));
        let is_apart = before.is_empty() || before.ends_with(char::is_whitespace);
        if opener(syntax.line_comments).is_some_and(|mark| is_apart || mark != "#") {
            return (text.len(), FAINT);
        }
        if syntax.line_comments == "//" && text.starts_with("/*") {
            return self.until("*/", text, 2, FAINT);
        }
        if let Some(quote) = opener(syntax.quotes) {
            return self.until(quote, text, quote.len(), GOOD);
        }
        if text.starts_with("'\"'") {
            return (3, GOOD);
        }
        let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let word = &text[..text.len() - rest.len()];
        let style = match word.chars().next() {
            None => return (text.ceil_char_boundary(1), PLAIN),
            Some('0'..='9') => LITERAL,
            _ if syntax.keywords.split(' ').any(|keyword| keyword == word) => NOTABLE,
            _ if rest.starts_with('(') || rest.starts_with("!(") => ACCENT,
            _ => PLAIN,
        };
        (word.len(), style)
    }

    fn until(
        &mut self,
        end: &'static str,
        text: &str,
        from: usize,
        style: Style,
    ) -> (usize, Style) {
        let mut characters = text[from..].char_indices();
        while let Some((at, character)) = characters.next() {
            if text[from + at..].starts_with(end) {
                return (from + at + end.len(), style);
            } else if character == '\\' {
                characters.next();
            }
        }
        self.open = (!matches!(end, "\"" | "'")).then_some((end, style));
        (text.len(), style)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(line: &Line) -> Vec<(&str, Style)> {
        line.spans().filter(|(_, style)| *style != PLAIN).collect()
    }

    #[test]
    fn each_kind_of_token_has_its_style() {
        let line = Highlighter::new("Rust").line(r#"let x1 = f("a\"// b", 2); // if"#);
        let string = r#""a\"// b""#;
        let expected = [
            ("let", NOTABLE),
            ("f", ACCENT),
            (string, GOOD),
            ("2", LITERAL),
            ("// if", FAINT),
        ];
        assert_eq!(marked(&line), expected);
    }

    #[test]
    fn a_long_string_goes_on_over_lines_and_a_stray_quote_does_not() {
        let mut python = Highlighter::new("py");
        python.line("x = '''a");
        assert_eq!(marked(&python.line("if''' + y")), [("if'''", GOOD)]);
        python.line("it's");
        assert_eq!(marked(&python.line("if")), [("if", NOTABLE)]);
    }
}
