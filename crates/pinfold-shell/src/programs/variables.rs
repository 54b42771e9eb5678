//! Which variables can be set without changing what runs.

use super::listed;
use crate::expand::Arg;
use crate::syntax::is_name;

/// These change only how output looks.
const PRESENTATION: &str = "TZ COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE CI \
    TIME_STYLE CARGO_TERM_COLOR RUST_BACKTRACE RUST_LOG PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE \
    GIT_OPTIONAL_LOCKS GIT_TERMINAL_PROMPT";

/// Names in capitals that scripts use for their own ends, and programs do not read.
const SCRATCH: &str = "FILE FILES DIR SRC OUT LOG NAME PATTERN START END COUNT";

/// `exported` says that a program surely sees the variable. Otherwise one still does if the
/// variable came from the environment, whose names are in capitals with few exceptions.
pub(crate) fn is_harmless(name: &str, value: &Arg, exported: bool) -> bool {
    if name == "LANG" || name.starts_with("LC_") {
        // In some other encodings, a backslash can be half of a character.
        let is_utf8 = |it: &str| it.ends_with(".UTF-8") || it.ends_with(".utf8");
        let is_safe = |it| listed("C POSIX", it) || is_utf8(it) && !it.contains('/');
        return value.known().is_some_and(is_safe);
    }
    if listed("PAGER GIT_PAGER", name) {
        return value.is("cat") || value.is("");
    }
    let is_read_by_programs = name.ends_with("_proxy")
        || name.starts_with("npm_")
        || listed("histchars auto_resume", name);
    let is_scratch = name.len() == 1
        || listed(SCRATCH, name)
        || !name.contains(|it: char| it.is_ascii_uppercase()) && !is_read_by_programs;
    listed(PRESENTATION, name) || is_name(name) && is_scratch && !exported
}

/// Whether bash expands the value again when it uses it.
pub(crate) fn is_expanded_later(name: &str) -> bool {
    listed("PS0 PS1 PS2 PS4 BASH_ENV ENV RANDOM OPTIND SECONDS", name)
}
