//! Git's reading and listing forms.

use super::options::{Options, UnsafeOptions, objection};
use super::reading::refuse;
use super::{Check, leading, listed};
use crate::expand::Arg;
use crate::report::quote;

/// Subcommands with no option that writes or runs anything.
const TAKE_ANYTHING: &str = "status rev-parse ls-files ls-tree merge-base show-ref show-branch \
    for-each-ref name-rev describe check-ignore check-attr check-ref-format count-objects cherry \
    var version";

/// Subcommands that take the options of `diff` or `log`.
const SHOWING: &str = "log show diff blame annotate shortlog whatchanged rev-list diff-tree \
    diff-files diff-index";

const SHOWING_UNSAFE: UnsafeOptions = UnsafeOptions {
    long: "output ext-diff textconv show-signature help",
    short: "",
    plain: "-p -w -s --stat --oneline --cached --staged --name-only --name-status --numstat \
            --shortstat --follow --all --graph --patch --text --no-color --no-merges --decorate",
    valued: "--grep --author --since --until",
};
const GREP_UNSAFE: UnsafeOptions = UnsafeOptions {
    long: "open-files-in-pager textconv ext-grep help",
    short: "O",
    plain: "-n -i -l -c -w -E -F -P -I -v -in -ni -nE --cached --untracked --text",
    valued: "-e -f -A -B -C",
};
const CAT_FILE_UNSAFE: UnsafeOptions = UnsafeOptions {
    long: "textconv filters help",
    short: "",
    plain: "-p -t -s -e",
    valued: "",
};

const BRANCH: Options = Options(
    "l|list a|all r|remotes v|verbose i|ignore-case show-current no-color no-column no-abbrev \
     omit-empty color=? column=? abbrev=? sort= format= contains= no-contains= merged= \
     no-merged= points-at=",
);
const TAG: Options = Options(
    "l|list n=? i|ignore-case no-column omit-empty color=? column=? sort= format= contains= \
     no-contains= merged= no-merged= points-at=",
);
/// With one of these, an operand of `branch` or `tag` is a pattern and not a new name.
const LISTING: &str = "l n contains no-contains merged no-merged points-at";

const CONFIG: Options = Options(
    "l|list get get-all get-regexp get-urlmatch global system local worktree show-origin \
     show-scope name-only includes z|null bool int path all regexp type= default= f|file=",
);

pub(super) fn check(args: &[Arg]) -> Check {
    let [subcommand, args @ ..] = &args[leading::harmless_options("git", args)..] else {
        return Ok(());
    };
    let name = subcommand.known().ok_or_else(|| objection(subcommand))?;
    let changes = || Err(format!("this form of {} may change something", quote(name)).into());
    let action = args.first().map(|arg| arg.known().unwrap_or("?"));
    match (name, action) {
        ("--version", None) => Ok(()),
        (_, Some("--help")) => Err("`--help` starts a viewer".into()),
        _ if may_check_signatures(name, args) => {
            Err("its format may check signatures, which starts gpg".into())
        }
        _ if listed(TAKE_ANYTHING, name) => Ok(()),
        _ if listed(SHOWING, name) => SHOWING_UNSAFE.check(args),
        ("grep", _) => GREP_UNSAFE.check(args),
        ("cat-file", _) => CAT_FILE_UNSAFE.check(args),
        ("branch" | "tag", _) => {
            let options = if name == "tag" { TAG } else { BRANCH };
            let parsed = options.parse(args).certain()?;
            let creates = !parsed.operands.is_empty() && !parsed.has(LISTING);
            refuse(creates, "it creates a branch or a tag")
        }
        ("config", Some("get" | "list")) => CONFIG.parse(&args[1..]).certain().map(drop),
        ("config", _) => {
            let parsed = CONFIG.parse_leading(args).certain()?;
            let names_a_key = |key: &Arg| key.known().is_some_and(|key| key.contains('.'));
            let reads = parsed.has("l get get-all get-regexp get-urlmatch")
                && CONFIG.parse(args).doubt.is_none()
                || matches!(&args[parsed.end..], [key] if names_a_key(key));
            refuse(!reads, "it may change git's configuration")
        }
        ("symbolic-ref", _) => {
            let parsed = Options("q|quiet short").parse(args).certain()?;
            let reads = matches!(parsed.operands[..], [name] if !name.many);
            refuse(!reads, "it changes a reference")
        }
        ("reflog", None) => Ok(()),
        ("reflog", Some(first)) if listed("show list HEAD", first) || first.starts_with('-') => {
            let may_have = |action| args.iter().any(|arg| arg.may_be(action));
            let deletes = ["expire", "delete", "drop"].into_iter().any(may_have);
            refuse(deletes, "it may drop entries").and(SHOWING_UNSAFE.check(args))
        }
        ("stash", Some("list" | "show")) => SHOWING_UNSAFE.check(&args[1..]),
        ("remote", None | Some("-v" | "--verbose")) if args.len() <= 1 => Ok(()),
        ("remote", Some("get-url"))
        | ("worktree" | "sparse-checkout", Some("list"))
        | ("notes", Some("list" | "show"))
        | ("submodule", None | Some("status")) => Ok(()),
        _ if name.starts_with('-') => Err(objection(subcommand)),
        _ => changes(),
    }
}

/// Whether a format or a sort key may hold `%G?`, `%(signature)` or one of their like.
fn may_check_signatures(subcommand: &str, args: &[Arg]) -> bool {
    let lists_references = listed("for-each-ref branch tag", subcommand);
    let is_format_option = |text: &str| {
        let name = text.split('=').next().unwrap_or_default();
        let mut options = ["--format", "--pretty", "--group", "--sort"].into_iter();
        name.len() > 2 && options.any(|option| option.starts_with(name))
    };
    let checks = |arg: &Arg| match arg.known() {
        None => true,
        Some(text) if lists_references => text.contains("signature"),
        // Git allows one of these signs between `%` and a placeholder.
        Some(text) => ["%G", "%+G", "%-G", "% G"]
            .iter()
            .any(|it| text.contains(it)),
    };
    args.iter().enumerate().any(|(at, arg)| {
        let separate = args.get(at + 1).filter(|_| !arg.text.contains('='));
        let takes_next = lists_references || subcommand == "shortlog";
        subcommand == "for-each-ref" && arg.may_hide_option()
            || is_format_option(&arg.text)
                && (checks(arg) || takes_next && separate.is_some_and(checks))
    })
}
