//! The rule that an "always" answer would add.
//!
//! A rule allows whatever follows its words. So there is none for a program whose later
//! arguments choose what it destroys, runs or sends.

use super::{leading, listed, reading, shells};
use crate::Rule;
use crate::expand::Arg;

const NEVER: &str = "rm rmdir unlink shred truncate dd mv cp install ln tee chmod chown chgrp \
    rsync tar unzip patch kill pkill killall curl wget ssh scp sftp nc ncat socat mount umount \
    sudo doas su runuser pkexec run0 env eval exec command builtin trap alias xargs timeout nice \
    nohup time watch flock chroot busybox toybox setsid stdbuf ionice taskset chrt script strace \
    ltrace gdb valgrind perf nsenter unshare parallel hyperfine tmux screen declare typeset local \
    readonly let unset shopt hash enable mapfile readarray getopts source . vi vim nano emacs \
    psql mysql sqlite3";

/// These run the file or the module that is named next.
const INTERPRETERS: &str = "python node ruby perl php lua tsx ts-node rscript java pwsh";

/// These have one job, whatever their arguments.
const SINGLE_PURPOSE: &str = "pytest jest vitest mocha tsc eslint prettier mypy pyright flake8 \
    pylint black rustfmt gofmt shellcheck ctest rspec phpunit mkdir touch ps";

/// These do nothing in particular until a subcommand says what.
const MULTI_PURPOSE: &str = "git cargo go npm pnpm yarn bun deno npx bunx uvx pip uv poetry \
    docker podman kubectl gh aws gcloud az terraform apt apt-get brew systemctl dotnet bundle";

/// Subcommands that say little until the next word.
const GROUPS: &str = "run run-script exec x dlx tool pip compose mod stash remote submodule \
    worktree bisect container image pr issue repo";

/// Git's subcommands in which a later argument can throw work away or name a command.
const GIT_NEVER: &str = "branch tag config checkout restore reset clean rm rebase diff log show \
    grep blame reflog cat-file symbolic-ref update-ref filter-branch difftool";

const MAX_WORDS: usize = 8;

/// `args` starts with the program, whose name is `name`.
pub(crate) fn rule(name: &str, args: &[Arg]) -> Option<Rule> {
    let (program, rest) = args.split_first()?;
    let rest = &rest[leading::harmless_options(program.basename(), rest)..];
    let words: Vec<_> = rest.iter().take(MAX_WORDS).map_while(Arg::known).collect();
    let count = match words[..] {
        // A reading program asks only because of some later argument.
        _ if listed(NEVER, name) || name != "git" && reading::check(name, &[]).is_some() => None,
        ["--version"] => Some(1),
        _ if is_interpreter(name) => script_words(name, &words),
        _ if listed(SINGLE_PURPOSE, name) => Some(0),
        _ if listed(MULTI_PURPOSE, unversioned(name)) => subcommand_words(name, &words),
        [first, ..] if is_operand(first) => Some(1),
        _ => (words.len() == rest.len()).then_some(words.len()),
    }?;
    Rule::from_args(std::iter::once(program).chain(&rest[..count]))
}

/// How many words name what an interpreter runs.
fn script_words(name: &str, words: &[&str]) -> Option<usize> {
    match *words {
        ["-m", "pip", action, ..] if is_operand(action) => Some(3),
        ["-m", module, ..] if unversioned(name) == "python" && module != "pip" => Some(2),
        [file, ..] if is_operand(file) && !file.starts_with("/dev/") => Some(1),
        _ => None,
    }
}

/// How many words say what a program with subcommands does.
fn subcommand_words(name: &str, words: &[&str]) -> Option<usize> {
    let first = *words.first()?;
    let count = match name {
        "git" if listed(GIT_NEVER, first) => return None,
        "docker" | "podman" | "kubectl" if listed("run exec", first) => return None,
        "cargo" | "go" if first == "run" => 1,
        _ => 1 + usize::from(listed(GROUPS, first)),
    };
    let last = words.get(count - 1)?.rsplit('/').next()?;
    let names_a_program = count == 2 || listed("npx bunx uvx", name);
    let runs_anything = is_interpreter(last)
        || last == "eval"
        || names_a_program && (listed(NEVER, last) || listed("foreach run", last));
    (is_operand(words[count - 1]) && !runs_anything).then_some(count)
}

fn is_operand(word: &str) -> bool {
    !word.is_empty() && !word.starts_with(['-', '+'])
}

fn is_interpreter(name: &str) -> bool {
    listed(INTERPRETERS, unversioned(name)) || listed(shells::SHELLS, name)
}

/// `python` for `python3.12`.
fn unversioned(name: &str) -> &str {
    name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.')
}
