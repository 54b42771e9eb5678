//! Guesses what a program prints, for when that becomes a command: `echo … | sh`, `$(pwd)`.

use std::path::Path;

use super::find;
use super::options::Options;
use crate::expand::{Arg, HOLE};
use crate::limits::{Bounded, Budget};
use crate::syntax::unescape;

pub(crate) fn guess(
    name: &str,
    args: &[Arg],
    input: Option<&str>,
    cwd: Option<&str>,
    budget: &mut Budget,
) -> Bounded<String> {
    let printed = match (name, args, input, cwd) {
        ("cd" | "true" | ":" | "set" | "export" | "test" | "[", ..) => String::new(),
        ("echo", ..) => {
            let options = args
                .iter()
                .take_while(|it| ["-n", "-e", "-ne"].contains(&&*it.text));
            let (options, words) = args.split_at(options.count());
            let text = Arg::join(words).text + "\n";
            match options.iter().any(|option| option.text.contains('e')) {
                true => unescape(&text),
                false => text,
            }
        }
        ("printf", [format, values @ ..], ..) => printf(&unescape(&format.text), values, budget)?,
        ("cat", [], Some(input), _) | ("tee", _, Some(input), _) => input.to_owned(),
        ("which" | "realpath", [only], ..) => format!("{}\n", only.text),
        ("find", ..) => find::printed(args),
        ("ls", ..) => ls(args, cwd),
        ("dirname", [only], ..) if !only.text.contains(HOLE) => {
            format!("{}\n", dirname(&only.text))
        }
        ("pwd", _, _, Some(cwd)) => format!("{cwd}\n"),
        _ => format!("{HOLE}\n"),
    };
    budget.spend(printed.len())?;
    Ok(printed)
}

/// `ls` prints bare names, which lead to a folder's files only from inside it. As for `find`, the
/// folder then stands for all that it holds.
fn ls(args: &[Arg], cwd: Option<&str>) -> String {
    let parsed = Options("d|directory 1 a|all A|almost-all r|reverse t").parse(args);
    let is_here = |arg: &&Arg| [Some("."), cwd].contains(&Some(&arg.text));
    let mut printed = String::new();
    match parsed.doubt {
        Some(_) => {}
        None if parsed.has("d") => {
            printed.extend(parsed.operands.iter().flat_map(|it| [&it.text, "\n"]));
        }
        None if parsed.operands.iter().all(is_here) => printed += ".\n",
        None => {}
    }
    format!("{printed}{HOLE}\n")
}

fn dirname(path: &str) -> &str {
    match Path::new(path).parent().and_then(Path::to_str) {
        None if path.starts_with('/') => "/",
        None | Some("") => ".",
        Some(folder) => folder,
    }
}

/// Knows only `%s`. The format repeats while values are left.
fn printf(format: &str, values: &[Arg], budget: &mut Budget) -> Bounded<String> {
    let mut printed = String::new();
    let mut values = values.iter();
    loop {
        budget.spend(format.len())?;
        for (index, piece) in format.split("%s").enumerate() {
            if index > 0 {
                printed.extend(values.next().map(|value| value.text.as_str()));
            }
            // `printf '%s\0'` separates items for `xargs -0`.
            printed.push_str(if piece == "\0" { "\n" } else { piece });
        }
        if values.len() == 0 || !format.contains("%s") {
            return Ok(printed);
        }
    }
}
