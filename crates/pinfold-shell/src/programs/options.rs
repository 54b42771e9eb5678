//! Reads a program's options the way `getopt_long` does.

use super::{Check, listed};
use crate::expand::Arg;
use crate::report::{Reason, quote};

/// A program's known options, such as `"r|reverse k|key= color=?"`.
///
/// Spaces separate options, and `|` the names of one. A name of one letter is short. `=` marks a
/// value, and `=?` a value that may be absent and so must be attached.
#[derive(Clone, Copy)]
pub(super) struct Options(pub(super) &'static str);

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Nothing,
    Value,
    AttachedValue,
}

#[derive(Default)]
pub(super) struct Parsed<'a> {
    /// By each option's first name.
    given: Vec<(&'static str, Option<Arg>)>,
    pub(super) operands: Vec<&'a Arg>,
    /// Where the operands start, if options may not follow them.
    pub(super) end: usize,
    /// The first argument that is no known option, or that may hide one.
    pub(super) doubt: Option<&'a Arg>,
}

impl Parsed<'_> {
    /// Whether one of `names`, which spaces separate, was given.
    pub(super) fn has(&self, names: &str) -> bool {
        self.given.iter().any(|(name, _)| listed(names, name))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.given.iter().map(|(name, _)| *name)
    }

    pub(super) fn has_values(&self) -> bool {
        self.given.iter().any(|(_, value)| value.is_some())
    }

    pub(super) fn values(&self, names: &str) -> impl Iterator<Item = &Arg> {
        let named = self.given.iter().filter(move |it| listed(names, it.0));
        named.filter_map(|(_, value)| value.as_ref())
    }

    /// The value of the last of these options.
    pub(super) fn value(&self, names: &str) -> Option<Arg> {
        let last = self.given.iter().rfind(|it| listed(names, it.0))?;
        last.1.clone()
    }

    pub(super) fn certain(self) -> Result<Self, Reason> {
        match self.doubt {
            Some(arg) => Err(objection(arg)),
            None => Ok(self),
        }
    }
}

pub(super) fn objection(arg: &Arg) -> Reason {
    let text = quote(&arg.text);
    match arg.is_exact() {
        true => format!("{text} is not known to only read").into(),
        false => format!("{text} may expand into an option that writes or runs something").into(),
    }
}

impl Options {
    /// Options may stand anywhere.
    pub(super) fn parse(self, args: &[Arg]) -> Parsed<'_> {
        self.read(args, true)
    }

    /// Options end at the first operand, as a wrapper's do.
    pub(super) fn parse_leading(self, args: &[Arg]) -> Parsed<'_> {
        self.read(args, false)
    }

    fn read(self, args: &[Arg], anywhere: bool) -> Parsed<'_> {
        let mut parsed = Parsed::default();
        let mut rest = args.iter();
        while let Some(arg) = rest.next() {
            if arg.is("--") {
                break;
            }
            let mut known = !arg.may_hide_option();
            if arg.text.len() > 1 && arg.text.starts_with('-') {
                let (valid, wants_value) = match arg.text.starts_with("--") {
                    true => self.long(arg, &mut parsed),
                    false => self.cluster(arg, &mut parsed),
                };
                known = valid;
                if let (true, Some(last)) = (wants_value, parsed.given.last_mut()) {
                    let value = rest.next();
                    last.1 = value.cloned();
                    parsed.doubt = parsed.doubt.or(value.filter(|value| value.many));
                }
            } else if anywhere {
                parsed.operands.push(arg);
            } else {
                parsed.doubt = parsed.doubt.or((!known).then_some(arg));
                parsed.end = args.len() - rest.len() - 1;
                return parsed;
            }
            parsed.doubt = parsed.doubt.or((!known).then_some(arg));
        }
        parsed.end = args.len() - rest.len();
        parsed.operands.extend(rest);
        parsed
    }

    /// Returns whether the option is surely known, and whether its value is the next argument.
    fn long(self, arg: &Arg, parsed: &mut Parsed<'_>) -> (bool, bool) {
        let equals = arg.text.find('=');
        let written = &arg.text[2..equals.unwrap_or(arg.text.len())];
        let exact = self.find(|name| name.len() > 1 && name == written).next();
        let Some((name, takes)) = exact.or_else(|| {
            let mut abbreviated = self.find(|name| name.len() > 1 && name.starts_with(written));
            abbreviated.next().filter(|_| abbreviated.next().is_none())
        }) else {
            return (false, false);
        };
        parsed.given.push((name, equals.map(|at| arg.tail(at + 1))));
        let sure = arg.is_exact() || equals.is_some_and(|at| at < arg.fixed);
        (sure, takes == Takes::Value && equals.is_none())
    }

    fn cluster(self, arg: &Arg, parsed: &mut Parsed<'_>) -> (bool, bool) {
        let (mut known, mut seen) = (true, [false; 256]);
        for (at, letter) in arg.text.bytes().enumerate().skip(1) {
            if std::mem::replace(&mut seen[usize::from(letter)], true) {
                continue;
            }
            match self.find(|name| name.as_bytes() == [letter]).next() {
                None => known = false,
                Some((name, Takes::Nothing)) => parsed.given.push((name, None)),
                Some((name, takes)) => {
                    let attached = (at + 1 < arg.text.len()).then(|| arg.tail(at + 1));
                    let wants_value = takes == Takes::Value && attached.is_none();
                    parsed.given.push((name, attached));
                    // An attached value that turns out empty would take the next argument.
                    return (known && (arg.is_exact() || at + 1 < arg.fixed), wants_value);
                }
            }
        }
        (known && arg.is_exact(), false)
    }

    fn find(self, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = (&'static str, Takes)> {
        self.0.split(' ').filter_map(move |entry| {
            let (names, takes) = match entry.split_once('=') {
                None => (entry, Takes::Nothing),
                Some((names, "")) => (names, Takes::Value),
                Some((names, _)) => (names, Takes::AttachedValue),
            };
            let first = names.split('|').next()?;
            names.split('|').any(&wanted).then_some((first, takes))
        })
    }
}

/// For a program with hundreds of harmless options: the few that are not.
pub(super) struct UnsafeOptions {
    /// Long options, which may be abbreviated.
    pub(super) long: &'static str,
    pub(super) short: &'static str,
    /// Whole arguments that are harmless and take no value.
    pub(super) plain: &'static str,
    /// Whole arguments that are harmless and take the next as their value.
    pub(super) valued: &'static str,
}

/// What the next argument is to the program.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Free,
    Value,
    /// It follows an unknown option. Even `--` may be no more than that option's value.
    Either,
}

impl UnsafeOptions {
    pub(super) fn check(&self, args: &[Arg]) -> Check {
        let mut next = Next::Free;
        for arg in args {
            let among = |list| arg.known().is_some_and(|text| listed(list, text));
            next = match next {
                Next::Value if !arg.many => Next::Free,
                Next::Free if arg.is("--") => return Ok(()),
                Next::Free if among(self.valued) => Next::Value,
                _ if among(self.plain) || !arg.may_start_with("-") => Next::Free,
                _ if self.may_include(arg) => return Err(objection(arg)),
                _ if arg.text.starts_with("--") && arg.text.contains('=') => Next::Free,
                _ if arg.text[1..].bytes().all(|it| it.is_ascii_digit()) => Next::Free,
                _ => Next::Either,
            };
        }
        Ok(())
    }

    fn may_include(&self, arg: &Arg) -> bool {
        let certain = &arg.text[..arg.fixed];
        if let Some(long) = certain.strip_prefix("--") {
            let (name, sure) = long
                .split_once('=')
                .map_or((long, arg.is_exact()), |it| (it.0, true));
            let abbreviates = |word: &str| !name.is_empty() && word.starts_with(name);
            return !sure || self.long.split(' ').any(abbreviates);
        }
        let takes_value =
            |letter| (self.valued.split(' ')).any(|it| it.len() == 2 && it.ends_with(letter));
        let mut letters = certain.chars().skip(1);
        match letters.find(|&it| self.short.contains(it) || takes_value(it)) {
            Some(letter) => self.short.contains(letter),
            None => !arg.is_exact(),
        }
    }
}
