//! The deny list: what no mode, rule or approval lets run.

use super::options::Options;
use super::{Places, find, listed};
use crate::expand::Arg;
use crate::report::quote;

/// The names against which a pattern in a program's place is tried.
pub(super) const PROGRAMS: &str = "rm dd mkfs mkfs.ext4 shred wipefs shutdown reboot chmod chown";

const STOPS_THE_MACHINE: &str = "it shuts down or restarts the machine";

/// Why the deny list holds this call, if it does.
pub(crate) fn running(name: &str, args: &[Arg], places: &Places<'_>) -> Option<String> {
    if matches!(args, [only] if only.is("--help") || only.is("--version")) {
        return None;
    }
    let has = |words| args.iter().any(|arg| listed(words, &arg.text));
    let any_device = || args.iter().find_map(|arg| writing_to(arg, places));
    match name {
        "rm" => {
            let parsed = Options("r|R|recursive").parse(args);
            let (what, _) = (parsed.operands.iter().filter_map(|arg| places.vital(arg)))
                .find(|(_, is_contents)| *is_contents || parsed.has("r"))?;
            Some(format!("it wipes {what}"))
        }
        "chmod" | "chown" | "chgrp" | "setfacl" | "chattr" => {
            let parsed = Options("R|recursive reference= from=").parse(args);
            let (what, _) = parsed.operands.iter().find_map(|arg| places.vital(arg))?;
            let reason = format!("it changes the permissions of everything in {what}");
            parsed.has("R").then_some(reason)
        }
        "find" => {
            let starts = find::wiped_folders(args);
            let (what, _) = starts.iter().find_map(|arg| places.vital(arg))?;
            Some(format!("it wipes {what}"))
        }
        "mv" | "cp" | "install" | "rsync" | "ddrescue" => copying(name, args, places),
        "dd" => {
            let mut outputs = args.iter().filter(|arg| arg.text.starts_with("of="));
            outputs.find_map(|arg| writing_to(&arg.tail("of=".len()), places))
        }
        "shred" | "truncate" => any_device().or_else(|| {
            let (what, _) = args
                .iter()
                .filter_map(|it| places.vital(it))
                .find(|it| it.1)?;
            Some(format!("it wipes {what}"))
        }),
        "tee" | "blkdiscard" | "mkswap" | "pvcreate" | "sponge" => any_device(),
        "wipefs" | "badblocks" => {
            let parsed = Options("a|all o|offset= w n|no-act").parse(args);
            any_device().filter(|_| parsed.has("a o w") && !parsed.has("n"))
        }
        "fdisk" | "sfdisk" | "cfdisk" | "gdisk" | "sgdisk" | "parted" => {
            let lists = has("-l --list -p --print print --dump") || name == "sfdisk" && has("-d");
            let changes = has("mklabel mkpart rm -Z --zap-all -z --zap -o --clear");
            any_device().filter(|_| changes || !lists)
        }
        "cryptsetup" if has("luksFormat luksErase erase") => any_device(),
        "nvme" if has("format sanitize") => any_device(),
        "diskutil" if has("eraseDisk eraseVolume zeroDisk secureErase partitionDisk") => {
            Some("it erases a disk".into())
        }
        "shutdown" | "reboot" | "halt" | "poweroff" => Some(STOPS_THE_MACHINE.into()),
        "init" | "telinit" if has("0 6") => Some(STOPS_THE_MACHINE.into()),
        "systemctl" | "loginctl" | "launchctl" => {
            let targets = "poweroff.target reboot.target halt.target";
            let stops = has("poweroff reboot halt kexec soft-reboot")
                || has("start isolate") && has(targets);
            (stops && !has("status show cat")).then(|| STOPS_THE_MACHINE.into())
        }
        _ if listed("mkfs mke2fs mkdosfs mkntfs newfs", name)
            || name.starts_with("mkfs.")
            || name.starts_with("newfs_") =>
        {
            Some("it makes a file system".into())
        }
        _ => None,
    }
}

/// Why the deny list holds a write to `file`, if it does.
pub(crate) fn writing_to(file: &Arg, places: &Places<'_>) -> Option<String> {
    if places.is_device(file) {
        return Some(format!("it writes to the device {}", quote(&file.text)));
    }
    (places.absolute(&file.text)? == "/proc/sysrq-trigger").then(|| STOPS_THE_MACHINE.into())
}

fn copying(name: &str, args: &[Arg], places: &Places<'_>) -> Option<String> {
    let options = match name {
        "rsync" => Options("exclude= include= e|rsh= f|filter= n|dry-run"),
        _ => Options("t|target-directory= S|suffix="),
    };
    let parsed = options.parse(args);
    let (target, sources) = match parsed.operands.as_slice() {
        sources if parsed.has("t") => (None, sources),
        [source, target, ..] if name == "ddrescue" => (Some(target), std::slice::from_ref(source)),
        [sources @ .., target] => (Some(target), sources),
        [] => return None,
    };
    if name == "mv"
        && let Some((what, _)) = sources.iter().find_map(|source| places.vital(source))
    {
        return Some(format!("it moves {what} away"));
    }
    // Without a final slash, rsync works on a new folder inside the target.
    let mirrors = |source: &&Arg| source.text.ends_with(['/', '.']);
    if name == "rsync"
        && args.iter().any(|arg| arg.text.starts_with("--del"))
        && sources.iter().any(mirrors)
        && !parsed.has("n")
        && let Some((what, _)) = places.vital(target?)
    {
        return Some(format!("it wipes {what}"));
    }
    writing_to(target?, places)
}
