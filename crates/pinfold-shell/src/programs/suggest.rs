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
    grep blame reflog cat-file symbolic-ref update-ref filter-branch";

const MAX_WORDS: usize = 8;

/// `args` starts with the program, whose name is `name`.
pub(crate) fn rule(name: &str, args: &[Arg]) -> Option<Rule> {
    let (program, rest) = args.split_first()?;
    let rest = &rest[leading::harmless_options(program.basename(), rest)..];
    let is_word = |index: usize| {
        let word = rest.get(index).and_then(Arg::known);
        word.is_some_and(|word| !word.is_empty() && !word.starts_with(['-', '+']))
    };
    let is = |index: usize, list| rest.get(index).is_some_and(|arg| listed(list, &arg.text));
    let family = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let runs_files = listed(INTERPRETERS, family) || listed(shells::SHELLS, name);

    let count = if listed(NEVER, name) || name != "git" && reading::check(name, &[]).is_some() {
        return None;
    } else if rest.len() == 1 && is(0, "--version") {
        1
    } else if runs_files && is(0, "-m") && is_word(1) && family == "python" {
        2 + usize::from(is(1, "pip") && is_word(2))
    } else if runs_files {
        (is_word(0) && !rest[0].text.starts_with("/dev/")).then_some(1)?
    } else if listed(SINGLE_PURPOSE, name) {
        0
    } else if listed(MULTI_PURPOSE, family) {
        let count = if is(0, GROUPS) && !(name == "cargo" || name == "go" && is(0, "run")) {
            2
        } else {
            1
        };
        let last = rest.get(count - 1)?.basename();
        let runs_anything = is(count - 1, "foreach run exec") && count == 2
            || listed("docker podman kubectl", name) && is(0, "run exec")
            || count == 2 && (listed(shells::SHELLS, last) || listed(NEVER, last))
            || listed(
                INTERPRETERS,
                last.trim_end_matches(|it: char| !it.is_alphabetic()),
            );
        let is_safe = !runs_anything && !(name == "git" && is(0, GIT_NEVER));
        (is_safe && (0..count).all(is_word)).then_some(count)?
    } else if is_word(0) {
        1
    } else {
        (rest.len() < MAX_WORDS).then_some(rest.len())?
    };
    Rule::from_args(std::iter::once(program).chain(&rest[..count]))
}
