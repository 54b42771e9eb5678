//! `sed` and `awk`, whose scripts can write files and run commands.

use super::Check;
use super::options::Options;
use super::reading::refuse;
use crate::expand::Arg;

const SED: Options = Options(
    "n|quiet|silent E|r|regexp-extended s|separate u|unbuffered z|null-data posix sandbox \
     e|expression= help version",
);

pub(super) fn sed(args: &[Arg]) -> Check {
    let parsed = SED.parse(args).certain()?;
    // BSD's sed takes a first operand as the script even when `-e` follows.
    let leading = SED.parse_leading(args);
    let operand = args.get(leading.end).filter(|_| !leading.has("e"));
    let reads = |script: &Arg| script.is_exact() && Sed(script.text.as_bytes()).only_reads();
    let only_reads = parsed.values("e").chain(operand).all(reads);
    refuse(!only_reads, "its script is not known to only print")
}

/// What is left of a sed script.
struct Sed<'a>(&'a [u8]);

impl Sed<'_> {
    fn only_reads(mut self) -> bool {
        loop {
            self.skip(b" \t\n;}");
            if self.0.is_empty() {
                return true;
            }
            if self.command().is_none() {
                return false;
            }
        }
    }

    fn command(&mut self) -> Option<()> {
        const ADDRESS: &[u8] = b"0123456789$,~+! \t";
        self.skip(ADDRESS);
        while self.0.starts_with(b"/") {
            self.next();
            self.regex(b'/')?;
            self.skip(b"IM");
            self.skip(ADDRESS);
        }
        match self.next()? {
            b'{' => return Some(()),
            b'p' | b'P' | b'd' | b'D' | b'n' | b'N' | b'g' | b'G' | b'h' | b'H' | b'x' | b'z' => {}
            b'=' | b'F' => {}
            b'q' | b'Q' | b'l' => self.skip(b" 0123456789"),
            b's' => {
                let delimiter = self.next().filter(|it| b"/|#,:@!%;_~=".contains(it))?;
                self.regex(delimiter)?;
                self.replacement(delimiter)?;
                self.skip(b"gpiImM0123456789");
            }
            _ => return None,
        }
        self.skip(b" \t");
        matches!(self.0.first(), None | Some(b';' | b'\n' | b'}')).then_some(())
    }

    fn regex(&mut self, delimiter: u8) -> Option<()> {
        loop {
            match self.next()? {
                byte if byte == delimiter => return Some(()),
                b'\\' => drop(self.next()?),
                b'[' => self.bracket()?,
                _ => {}
            }
        }
    }

    /// A sed that ends the pattern at a delimiter in here finds it broken, and runs nothing.
    fn bracket(&mut self) -> Option<()> {
        self.0 = self.0.strip_prefix(b"^").unwrap_or(self.0);
        self.0 = self.0.strip_prefix(b"]").unwrap_or(self.0);
        loop {
            match (self.next()?, self.0.first()) {
                (b']', _) => return Some(()),
                (b'[', Some(b':')) => {
                    self.next();
                    self.skip(b"abcdefghijklmnopqrstuvwxyz");
                    self.0 = self.0.strip_prefix(b":]")?;
                }
                (b'[', Some(b'.' | b'=')) => return None,
                _ => {}
            }
        }
    }

    fn replacement(&mut self, delimiter: u8) -> Option<()> {
        loop {
            match self.next()? {
                byte if byte == delimiter => return Some(()),
                b'\\' => drop(self.next()?),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn skip(&mut self, bytes: &[u8]) {
        let count = self.0.iter().take_while(|it| bytes.contains(it)).count();
        self.0 = &self.0[count..];
    }
}

pub(super) fn awk(args: &[Arg]) -> Check {
    let parsed = Options("F|field-separator= v|assign=")
        .parse_leading(args)
        .certain()?;
    let Some((program, files)) = args[parsed.end..].split_first() else {
        return Ok(());
    };
    // To gawk, such a file is a network connection.
    let connects =
        |file: &Arg| file.text.starts_with("/inet") || !file.glob && file.may_start_with("/inet");
    let only_reads = program.known().is_some_and(awk_only_reads) && !files.iter().any(connects);
    refuse(!only_reads, "its program is not known to only print")
}

/// Errs towards no without parsing: `>` and `|` redirect only after a `print`.
fn awk_only_reads(program: &str) -> bool {
    let unsafe_words = ["system", "getline", "ARGV", "SYMTAB", "@", "\\\n"];
    let after_print = program.split_once("print").map_or("", |(_, after)| after);
    !unsafe_words.iter().any(|word| program.contains(word))
        && !after_print.replace("||", "").contains(['>', '|'])
}
