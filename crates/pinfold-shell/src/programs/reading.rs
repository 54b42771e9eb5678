//! The allow list: programs that only read, and the options with which that holds.

use super::options::{Options, UnsafeOptions, objection};
use super::{Check, builtins, find, git, scripts};
use crate::expand::Arg;

/// Whether no argument makes the program write a file or run another.
#[rustfmt::skip]
pub(super) fn takes_anything(name: &str) -> bool {
    matches!(
        name,
        ":" | "break" | "cd" | "continue" | "dirs" | "exit" | "popd" | "pushd" | "return" | "type"
        | "b2sum" | "basename" | "cat" | "cksum" | "comm" | "cut" | "df" | "dir" | "dirname" | "du"
        | "echo" | "expand" | "expr" | "factor" | "false" | "fmt" | "fold" | "groups" | "head"
        | "hostid" | "id" | "join" | "logname" | "ls" | "md5sum" | "nl" | "nproc" | "numfmt" | "od"
        | "paste" | "pathchk" | "pinky" | "pr" | "printenv" | "dircolors" |  "pwd" | "readlink"
        | "realpath" | "seq" | "sha1sum" | "sha224sum" | "sha256sum" | "sha384sum" | "sha512sum"
        | "sleep" | "stat" | "sum" | "tac" | "tail" | "tr" | "true" | "tsort" | "tty" | "uname"
        | "unexpand" | "uptime" | "users" | "vdir" | "wc" | "who" | "whoami" | "yes"
        | "cmp" | "column" | "diff" | "egrep" | "fgrep" | "free" | "getconf" | "grep" | "hexdump"
        | "jq" | "locale" | "rev" | "shasum" | "strings" | "whereis" | "which" | "zcat"
    )
}

const SORT: Options = Options(
    "b|ignore-leading-blanks d|dictionary-order f|ignore-case g|general-numeric-sort \
     i|ignore-nonprinting M|month-sort h|human-numeric-sort n|numeric-sort R|random-sort \
     r|reverse V|version-sort c C check=? m|merge s|stable u|unique z|zero-terminated debug \
     k|key= t|field-separator= S|buffer-size= sort= parallel= files0-from= random-source= \
     help version",
);
const UNIQ: Options = Options(
    "c|count d|repeated D all-repeated=? group=? i|ignore-case u|unique z|zero-terminated \
     f|skip-fields= s|skip-chars= w|check-chars= help version",
);
const SHUF: Options = Options(
    "e|echo r|repeat z|zero-terminated i|input-range= n|head-count= random-source= help version",
);
const BASE: Options = Options(
    "d|D|decode i|ignore-garbage w|wrap= base64 base64url base32 base32hex base16 help version",
);
const DATE: Options = Options(
    "u|utc|universal R|rfc-email I|iso-8601=? rfc-3339= d|date= f|file= r|reference= debug help \
     version",
);
const FILE: Options = Options(
    "b|brief i|I|mime mime-type mime-encoding extension L|dereference h|no-dereference \
     k|keep-going N|no-pad 0|print0 s|special-files F|separator= f|files-from= help v|version",
);
const XXD: Options = Options("a b C d E e i p u c= g= l= o= s=");
const HOSTNAME: Options = Options("f|fqdn s|short d|domain i|ip-address I|all-ip-addresses");

const RIPGREP: UnsafeOptions = UnsafeOptions {
    long: "pre hostname-bin search-zip",
    short: "z",
    plain: "-n -i -l -c -w -F -o -S -s -v -H -N -U -P -u -uu -in -ni -il -li -nw -nF --hidden \
            --files --no-heading --no-ignore --line-number --fixed-strings --count --json",
    valued: "-e -f -g -t -T -A -B -C -m -M -r --regexp --glob --iglob --type --type-not \
             --max-count --max-depth --context --replace",
};
const FD: UnsafeOptions = UnsafeOptions {
    long: "exec-batch list-details",
    short: "xXl",
    plain: "-H -I -i -s -g -F -a -p -u --hidden --no-ignore",
    valued: "-e -t -d -E --extension --type --max-depth --exclude",
};
// Each letter of a cluster is an option of its own to `tree`, so none is listed as valued.
const TREE: UnsafeOptions = UnsafeOptions {
    long: "output",
    short: "oR",
    plain: "-a -d -f -F --dirsfirst --gitignore",
    valued: "",
};

/// `None` if the program is not on the list at all.
pub(crate) fn check(name: &str, args: &[Arg]) -> Option<Check> {
    let only = |options: Options| options.parse(args).certain();
    Some(match name {
        _ if takes_anything(name) => Ok(()),
        "sort" => only(SORT).map(drop),
        "shuf" => only(SHUF).map(drop),
        "base64" | "base32" | "basenc" => only(BASE).map(drop),
        "file" => only(FILE).map(drop),
        "uniq" => one_file(UNIQ, args),
        // To xxd, `-ps` is one option and not two.
        "xxd" => match args
            .iter()
            .find(|it| it.text.starts_with('-') && it.text.len() > 2)
        {
            Some(cluster) => Err(objection(cluster)),
            None => one_file(XXD, args),
        },
        "arch" => refuse(!args.is_empty(), "on macOS, it runs its operand"),
        "date" => only(DATE).and_then(|parsed| {
            let is_format = |arg: &&Arg| arg.text[..arg.fixed].starts_with('+');
            let sets_the_clock = !parsed.operands.iter().all(is_format);
            refuse(sets_the_clock, "with that operand, `date` sets the clock")
        }),
        "hostname" => only(HOSTNAME)
            .and_then(|parsed| refuse(!parsed.operands.is_empty(), "it sets the host's name")),
        "rg" => RIPGREP.check(args),
        "fd" | "fdfind" => FD.check(args),
        "tree" => TREE.check(args),
        "find" => find::check(args),
        "git" => git::check(args),
        "sed" => scripts::sed(args),
        "awk" | "gawk" | "mawk" => scripts::awk(args),
        _ => return builtins::check(name, args),
    })
}

pub(super) fn refuse(condition: bool, reason: &'static str) -> Check {
    if condition {
        Err(reason.into())
    } else {
        Ok(())
    }
}

/// For a program that writes to its second operand. On BSD that may look like an option.
fn one_file(options: Options, args: &[Arg]) -> Check {
    match &args[options.parse_leading(args).certain()?.end..] {
        [file] if file.many => Err(objection(file)),
        files => refuse(files.len() > 1, "it writes to its second operand"),
    }
}
