//! The standard streams. Unlike `println!`, nothing here panics when a pipe breaks.

use std::fmt::Display;
use std::io::{self, BufRead, ErrorKind, IsTerminal, Read, Write};

use pinfold::Event;
use pinfold::visible_block;

use crate::outcome::{Failure, Outcome};

/// Prints text and ends its last line. A terminal gets control characters spelled out.
pub(crate) fn print(text: impl Display) -> Outcome<()> {
    let mut text = text.to_string();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    match io::stdout().is_terminal() {
        true => write(visible_block(&text).as_bytes()),
        false => write(text.as_bytes()),
    }
}

/// Prints JSON that a terminal can show safely and a parser reads unchanged.
pub(crate) fn print_json(json: &impl serde::Serialize) -> Outcome<()> {
    print(safe_json(
        &serde_json::to_string_pretty(json).map_err(Failure::failed)?,
    ))
}

/// `text`, which is JSON, with escapes for what a terminal would obey.
pub(crate) fn safe_json(text: &str) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        let mut bytes = [0; 4];
        let plain = &*character.encode_utf8(&mut bytes);
        if visible_block(plain) == plain {
            safe.push(character);
        } else {
            let mut units = [0; 2];
            let units = character.encode_utf16(&mut units).iter();
            safe.extend(units.map(|unit| format!("\\u{unit:04x}")));
        }
    }
    safe
}

/// A reader that has left, as `head` does, wanted no more; that is no failure.
pub(crate) fn write(bytes: &[u8]) -> Outcome<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::failed(format_args!(
            "cannot write the output: {error}"
        ))),
        _ => Ok(()),
    }
}

/// Tells the user something, on stderr.
pub(crate) fn notice(text: impl Display) {
    write_stderr(format_args!("pinfold: {text}\n"));
}

/// Listens to a toolbox, for what the user should know.
pub(crate) fn pass_on_notice(event: &Event) {
    if let Event::Notice { text, .. } = event {
        notice(text);
    }
}

/// Writes to stderr in one piece, with control characters spelled out.
pub(crate) fn write_stderr(text: impl Display) {
    // With stderr gone, there is nowhere left to complain.
    let _ = io::stderr().write_all(visible_block(&text.to_string()).as_bytes());
}

/// An argument's own bytes, or for `-` standard input, of which at most `limit + 1` are read.
pub(crate) fn argument_or_stdin(argument: &std::ffi::OsStr, limit: usize) -> Outcome<Vec<u8>> {
    if argument != "-" {
        return Ok(argument.as_encoded_bytes().to_owned());
    }
    let mut bytes = Vec::new();
    match io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes) {
        Ok(_) => Ok(bytes),
        Err(error) => Err(Failure::usage(format_args!("cannot read stdin: {error}"))),
    }
}

/// Asks a question on stderr. Anything but a yes is a no, the end of input too.
pub(crate) fn confirm(question: impl Display) -> bool {
    write_stderr(format_args!("{question} [y/N] "));
    let mut answer = String::new();
    let _ = io::stdin().lock().take(64).read_line(&mut answer);
    if !(io::stdin().is_terminal() && answer.ends_with('\n')) {
        write_stderr("\n");
    }
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// A line for each row, with the columns lined up.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; N] = std::array::from_fn(|column| width(column).unwrap_or_default());
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        String::from_iter(cells).trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
