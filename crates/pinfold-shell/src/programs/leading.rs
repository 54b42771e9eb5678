//! Finds a subcommand behind the options that may come before it.

use super::listed;
use crate::expand::Arg;

/// A program, its leading options that take no value, and those that take one. None of them
/// makes the subcommand do something else.
const HARMLESS: [(&str, &str, &str); 9] = [
    (
        "git",
        "--no-pager -P --no-optional-locks --literal-pathspecs --no-replace-objects",
        "-C",
    ),
    (
        "cargo",
        "-q --quiet -v -vv --verbose --offline --locked --frozen",
        "--color",
    ),
    (
        "make",
        "-s --silent -k --no-print-directory",
        "-C --directory",
    ),
    ("go", "", "-C"),
    ("npm", "-s --silent", "--prefix -w --workspace"),
    ("pnpm", "-s --silent -r --recursive", "-C --dir -F --filter"),
    ("yarn", "-s --silent", "--cwd"),
    ("uv", "-q --quiet --offline", "--directory --project"),
    ("poetry", "-q --quiet", "-C --directory"),
];

fn harmless(program: &str) -> (&'static str, &'static str) {
    let entry = HARMLESS.iter().find(|entry| entry.0 == program);
    entry.map_or(("", ""), |&(_, plain, valued)| (plain, valued))
}

/// How many of the first arguments are harmless options, or their values.
pub(crate) fn harmless_options(program: &str, args: &[Arg]) -> usize {
    let (plain, valued) = harmless(program);
    let mut at = 0;
    while let Some(option) = args.get(at).and_then(Arg::known) {
        let is_toolchain = program == "cargo" && option.starts_with('+') && !option.contains('/');
        let has_value = option
            .split_once('=')
            .is_some_and(|it| listed(valued, it.0));
        if listed(plain, option) || is_toolchain || has_value && option.starts_with("--") {
            at += 1;
        } else if listed(valued, option) && args.get(at + 1).is_some_and(|value| !value.many) {
            at += 2;
        } else {
            break;
        }
    }
    at
}

/// A rule's words and a command's must be sorted alike, or the rule could never match.
pub(crate) fn is_option(word: &str) -> bool {
    word.starts_with(['-', '+'])
}

/// The arguments that may be operands, each with whether it may be an option's value instead.
pub(super) fn operands<'a>(
    program: &str,
    args: &'a [Arg],
) -> impl Iterator<Item = (usize, &'a Arg, bool)> {
    let (plain, _) = harmless(program);
    let mut after_option = false;
    args.iter().enumerate().filter_map(move |(index, arg)| {
        let text = arg.text.as_str();
        let is_option = is_option(text) && arg.fixed > 0;
        let may_be_value = after_option || arg.may_hide_option();
        after_option = (is_option || arg.may_hide_option())
            && !(text.contains('=') || text == "--" || listed(plain, text));
        (!is_option).then_some((index, arg, may_be_value))
    })
}

/// If the first operands are `words`, whatever options lie between: the index after the last.
pub(crate) fn find_words<'w>(
    program: &str,
    args: &[Arg],
    words: impl Iterator<Item = &'w str>,
) -> Option<usize> {
    let mut operands = operands(program, args);
    let mut end = 0;
    for word in words {
        let decides = |(_, arg, may_be_value): &(_, &Arg, bool)| arg.text == word || !may_be_value;
        let (index, _, _) = operands.find(decides).filter(|it| it.1.text == word)?;
        end = index + 1;
    }
    Some(end)
}

/// Whether [`find_words`] could succeed once the arguments have been expanded.
pub(crate) fn may_have_words<'w>(
    program: &str,
    args: &[Arg],
    mut words: impl Iterator<Item = &'w str>,
) -> bool {
    let mut wanted = words.next();
    for (_, arg, may_be_value) in operands(program, args) {
        let Some(word) = wanted else { break };
        if arg.may_be(word) && arg.many {
            return true;
        } else if arg.may_be(word) {
            wanted = words.next();
        } else if !may_be_value {
            return false;
        }
    }
    wanted.is_none()
}
