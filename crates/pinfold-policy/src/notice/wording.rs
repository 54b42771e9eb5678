//! The one place where notices become English, and name flags.

use std::fmt;
use std::path::Path;

use super::{Cause, Notice, Remedy, Subject};
use crate::Grant;

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let it = match &self.subject {
            Subject::Path { shown: name, .. } | Subject::Host(name) => name,
            Subject::None => "",
        };
        let path = self.path().unwrap_or(Path::new(""));
        let flag = self.grant().map(flag).unwrap_or_default();
        f.write_str(&match &self.cause {
            Cause::Outside => format!("{it} is outside the sandbox. {}", self.path_advice(&flag)),
            Cause::ReadOnly => format!(
                "{it} is read-only in the sandbox. {}",
                self.path_advice(&flag)
            ),
            Cause::RepositoryOutside => format!(
                "The workspace is only part of the git repository in {}. `--whole-repository` would \
                 make the rest readable and let git commit, with only the workspace writable.",
                shell_word(path)
            ),
            Cause::LeftBehind(files, more) => format!(
                "Git's index changed for files outside the workspace, which are read-only and stayed \
                 as they were: {}. Git now takes them for modified, deleted or untracked, so keep \
                 them out of commits: use `git add .`, not `git add -A` or `git commit -a`. After a \
                 switch, merge or reset, the user has to finish it outside the sandbox, where \
                 `git status` lists them.",
                list(files, *more)
            ),
            Cause::NoWritableRoots(why) => format!("{it} cannot be written: {}.", why.rule),
            Cause::Protected {
                decision,
                blocks_git,
                unprotect,
            } => {
                let mut text =
                    format!("{it} is protected, and no grant lifts that. It is {decision}.");
                if *blocks_git {
                    text += " Git cannot replace or remove it here, so a checkout, merge or reset \
                             that changes it leaves it as it was, and has to be finished outside \
                             the sandbox. Until then, keep it out of commits: \
                             `git add -A -- ':!PATH'`.";
                }
                if let Some(entry) = unprotect {
                    text += &format!(" The user can list {entry:?} in sandbox.unprotect.");
                }
                text
            }
            Cause::Pinned(inside) => format!(
                "{it} cannot be moved or removed: it holds {}, which is protected.",
                inside.as_deref().unwrap_or("a path")
            ),

            Cause::HostsOwn => format!(
                "{it} cannot be written, and no grant is advised: programs outside the sandbox run \
                 or obey what is there. Install into the workspace or the private home, or have the \
                 user do it outside."
            ),
            Cause::CredentialHidden(remedy) => format!(
                "The credentials in {it} are withheld from commands. If they are needed, the user \
                 can {}.",
                remedy.advice(path)
            ),
            Cause::VariableWithheld(name) if name == "SSH_AUTH_SOCK" => {
                "SSH_AUTH_SOCK is withheld from commands. `--ssh-agent` would let them use the agent."
                    .into()
            }
            Cause::VariableWithheld(name) => {
                format!(
                    "{name} is set, but withheld from commands. `--env {name}` would pass it. \
                     `--secret {name}@HOST` would let them use it with one host, and not see it."
                )
            }
            Cause::RemoteWaits => format!(
                "No credential is lent to a remote that a command added or changed. If this one is \
                 right, the user can run `pinfold review {flag}`."
            ),
            Cause::NamespaceRefused => {
                "Commands cannot make user namespaces. Turn the program's own sandbox off, as with \
                 Chromium's --no-sandbox, or else the user can pass --allow-user-namespaces."
                    .into()
            }

            Cause::Refused(why, _) if flag.is_empty() => format!("The connection to {why}."),
            Cause::Refused(why, presets) => {
                format!("The connection to {why}. To open it: {flag}{}", or(presets))
            }
            Cause::MoreRefused => "More destinations were refused.".into(),
            Cause::Unanswered => format!(
                "The connection to {it} was still waiting for the user's answer. To open it: {flag}"
            ),
            Cause::NobodyListens(presets) => format!(
                "Nothing listens on {it} in the sandbox, which has its own loopback. To reach that \
                 port on the host: {flag}{}",
                or(presets)
            ),
            Cause::Unreachable(why) => format!("{it} is allowed, but could not be reached: {why}"),
            Cause::CertificateRefused => format!(
                "A client left {it} without a request, most likely because it refused the gate's \
                 certificate. The gate ends TLS for a host with a secret or a method rule. Have the \
                 client trust the file in $SSL_CERT_FILE, and restart it if it is older than the \
                 rule. One that pins certificates, or has its own, needs a plain --allow-host instead."
            ),
            Cause::PlaceholderUnbound(name, hosts) => format!(
                "The placeholder of {name} was sent to {it}, a host that it is not bound to, and so \
                 stayed a placeholder. The real value goes only to {hosts}."
            ),
            Cause::OverBudget(why) => format!("A request to {it} was not sent, since {why}"),
            Cause::PortTaken => format!(
                "{it} is allowed, but could not be reached: a server in the sandbox has that port \
                 on all addresses. Bind it to 127.0.0.1, or connect through $HTTPS_PROXY"
            ),

            Cause::Held(files, more, is_shown) => format!(
                "Held for review, since the host would run or obey it: {}. {} until the user \
                 accepts it with `pinfold review`.",
                list(files, *more),
                match is_shown {
                    true => "The sandbox sees the change, and the host does not",
                    false => "The file tools see the change, and commands and the host do not",
                }
            ),
            Cause::Planted => format!(
                "{it} appeared during this session, and the host would run or obey it. No change \
                 can be held here (see `pinfold doctor`), so unless you made it yourself, read it \
                 before you work here outside the sandbox"
            ),
            Cause::ConfigRedirected(key) => {
                format!("{it}: a command changed {key}. Check it before you fetch or push")
            }

            Cause::NotHeld(why) => format!("A change at {it} did not reach the host: {why}."),
            Cause::PrivateWrite(is_protected) => format!(
                "{it} was written in the sandbox's private copy of its folder; the real file is \
                 unchanged. {}",
                match is_protected {
                    true => "It is protected.",
                    false => "--writable-root would let commands change it.",
                }
            ),
            Cause::InPrivateHome { kept_at, others, more } => {
                let mut text = format!("{it} was written in the sandbox's private home, ");
                text += &match kept_at {
                    Some(place) => format!("not in yours. It is really at {place:?}."),
                    None => "which ends with the sandbox. To keep it, move it to the workspace.".into(),
                };
                if !others.is_empty() {
                    let others = Vec::from_iter(others.iter().map(|path| format!("{path:?}")));
                    text += &format!(" Also written there: {}", list(&others, *more));
                }
                text
            }
            Cause::HomeFull => format!(
                "The disk that holds the private home in {it} is full. `pinfold clean` frees that \
                 home."
            ),

            Cause::OverMemory(limit) => format!(
                "A command was killed: the sandbox used more than {limit} bytes of memory \
                 (--max-memory)."
            ),
            Cause::OverProcesses(limit) => format!(
                "A command was killed: the sandbox ran more than {limit} processes and threads \
                 (--max-processes)."
            ),
            Cause::OverTempSpace(limit) => format!(
                "A command was killed: $TMPDIR holds more than {limit} bytes. Remove files from it."
            ),
            Cause::OutputDropped { dropped, kept } => format!(
                "{dropped} earlier bytes were dropped: a job keeps the last {kept} of each stream. \
                 Read more often, or redirect it to a file."
            ),

            Cause::Recreated(why) => format!(
                "The sandbox had to be recreated ({why}): background jobs and temporary state were \
                 lost."
            ),

            Cause::Destroyed { history, files } => {
                let files = match files {
                    0 => None,
                    1 => Some(format!("the untracked or ignored file {it}")),
                    _ => Some(format!("{files} untracked or ignored files, such as {it}")),
                };
                let history = history.then(|| "part of git's history".to_owned());
                format!(
                    "This deleted what git cannot give back: {}. If that was a mistake, \
                     `pinfold undo` restores it.",
                    Vec::from_iter(history.into_iter().chain(files)).join(", and ")
                )
            }
            Cause::NotKept { limit: Some(limit) } => format!(
                "{it} was changed, and its old content was not kept for undo: it was larger than \
                 {limit} bytes (undo.max_file_bytes)."
            ),
            Cause::NotKept { limit: None } => {
                format!("{it} was changed, and its old content was not kept for undo.")
            }
            Cause::WriteUnkept(why) => format!(
                "A change to {it} was refused, because undo could not keep what is there: {why}. \
                 The user can pass --no-undo or, if the disk is full, free space with `pinfold clean`."
            ),
            Cause::StepUnrecorded(why) => format!(
                "The record of this call for undo could not be completed yet: {why}. The next \
                 `pinfold undo` tries again."
            ),

            Cause::Fallback(backend, why) => format!(
                "Using the {backend} backend, which keeps fewer promises (see `pinfold doctor`): \
                 {why}"
            ),
            Cause::DraftElsewhere => format!(
                "This backend has no mounts, so the draft is not at the workspace's path. Commands \
                 have it at {}.",
                shell_word(path)
            ),
            Cause::LentChanged => format!(
                "{it} was changed outside the draft, which shares that file and so has changed \
                 too. If builds misbehave, make its folder again in the draft."
            ),
            Cause::NoUserNamespaces => {
                "The landlock backend cannot let commands make user namespaces.".into()
            }
            Cause::NoTransparentProxy(why) => format!(
                "On this system, only clients that heed the proxy variables can reach hosts other \
                 than localhost ({why})."
            ),
            Cause::NoWatchThread(why) => format!(
                "changes on the host cannot be watched ({why}), so protection follows them only at \
                 the next command"
            ),
            Cause::ReadsUnmonitored => {
                "Jobs that began before a path was hidden have only a mount over it, which falls \
                 off for a moment when the host replaces the file. Start them again."
                    .into()
            }
            Cause::UnreadableIndex => format!(
                "{it} cannot be read, so the submodules that it names cannot be checked. Review \
                 them before you run git here outside the sandbox"
            ),
            Cause::EmptyCache(why) => format!(
                "The cache {it} starts empty in the sandbox, since no overlay can be mounted on \
                 it: {why}."
            ),
            Cause::CacheNotKept(why) => format!(
                "What commands add to {it} and caches like it ends with the sandbox, since the \
                 private home cannot hold an overlay: {why}. Check that its disk has room, or set \
                 XDG_STATE_HOME to a folder on a local disk."
            ),
            Cause::CargoCacheIncomplete => {
                "Cargo was given the host's cache read-only, to keep the build warm, and it lacks \
                 a package. Later commands get a private copy: run this one again."
                    .into()
            }
            Cause::Placeholders(files, more) => format!(
                "Commands see placeholders for the secrets in {}. --secret NAME@HOST lends one to its \
                 host, and --reveal NAME or --reveal PATH shows it.",
                list(files, *more)
            ),
            Cause::SecretsRemoved(names, more) => format!(
                "An edit of {it} removed the values of {}. `pinfold undo` brings them back.",
                list(names, *more)
            ),
            Cause::EditDropped(why) => {
                format!("An edit of {it} was not saved, and the file keeps its secrets: {why}.")
            }
            Cause::HiddenButTracked(files, more) => format!(
                "Git tracks these, so commands can still read them in its history: {}",
                list(files, *more)
            ),

            Cause::SettingsWithheld(why) => format!(
                "{it} is withheld whole, so none of its settings hold in the sandbox: {why}."
            ),
            Cause::HookUnreachable => format!(
                "Your global git hook {it} cannot be read in the sandbox (see `pinfold why`), so the \
                 git commands that would run a hook from its folder fail."
            ),
            Cause::SecretInGitCommand => {
                "This alias or filter of your global git config seems to hold a secret, so it was \
                 withheld. Have it read the secret from a variable, and pass that with --env."
                    .into()
            }
            Cause::NotSigned => {
                "Git is set to sign this, and no key is in the sandbox. The user can pass \
                 --sign-commits to have the host sign commits and tags, or --unsigned-commits to \
                 leave them unsigned."
                    .into()
            }
            Cause::SigningFailed(why) => format!("The host did not sign this: {why}"),

            Cause::BrokenWorktree => format!(
                "git will not work here: .git points to {path:?}, which does not point back to \
                 the workspace and so was not opened. If it is yours, run `git worktree repair` \
                 or grant it with --writable-root"
            ),
            Cause::UntrackedIgnoreFile => format!(
                "{it} holds from now on. Git does not track it, so it holds only once a tool has \
                 met it: commit it, or move its lines to the one at the top"
            ),
            Cause::BrokenPolicy(why) => why.clone(),
            Cause::UnusedUnprotect => format!(
                "sandbox.unprotect names {it}, which is no built-in entry, so it lifts nothing"
            ),
            Cause::ForeignWorkspace => {
                "The workspace belongs to another user, and commands have none of root's \
                 privileges, so they may be unable to write to it. Run Pinfold as its owner."
                    .into()
            }

            Cause::RuleFailed(text) | Cause::Masked(_, text) => text.clone(),
        })
    }
}

impl Notice {
    fn path_advice(&self, flag: &str) -> String {
        match self.grant {
            Some(Grant::ReadRoot(_)) => format!("`{flag}` would let commands read it."),
            Some(_) => format!("`{flag}` would let commands write it."),
            None => "Write in the workspace or $TMPDIR, or have the user create a folder for it \
                     and grant that with --writable-root."
                .into(),
        }
    }
}

impl Remedy {
    fn advice(self, file: &Path) -> String {
        match self {
            Self::Variables(names) => format!("pass one with `--env {}`", names.join(" --env ")),
            Self::Lend(preset) => format!("lend them with `--secret {preset}`"),
            Self::SshAgent => {
                "pass --ssh-agent, for an ssh address and a key in their agent".into()
            }
            Self::Unprotect => format!(
                "list it in sandbox.unprotect, and pass `--read-root {}`",
                shell_word(file)
            ),
        }
    }
}

/// For a model: how its user gives `grant` to a session that takes grants.
pub fn how_to_grant(grant: &Grant, session: &str) -> String {
    format!(
        "You are in a sandbox, and cannot lift this yourself. Ask the user to run this in another \
         terminal, and then try again: pinfold grant --session {session} {}",
        flag(grant)
    )
}

fn list(names: &[String], more: usize) -> String {
    let more = (more > 0).then(|| format!("{more} more"));
    Vec::from_iter(names.iter().cloned().chain(more)).join(", ")
}

fn flag(grant: &Grant) -> String {
    match grant {
        Grant::ReadRoot(path) => format!("--read-root {}", shell_word(path)),
        Grant::WritableRoot(path) => format!("--writable-root {}", shell_word(path)),
        Grant::Publish(port) => format!("--publish {port}"),
        Grant::Host(rule) if rule.contains(' ') => format!("--allow-host {}", quoted(rule)),
        Grant::Host(rule) => format!("--allow-host {rule}"),
        Grant::Remote(address) => format!("--accept-remote {}", shell_word(address.as_ref())),
        Grant::Secret(rule) => format!("--secret {}", shell_word(rule.as_ref())),
    }
}

fn or(presets: &[String]) -> String {
    let flags = presets.iter().flat_map(|name| [" or --allow-host ", name]);
    flags.collect()
}

/// `path` as it can be pasted into a shell.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy().replace(char::is_control, "?");
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@".contains(c);
    match text.chars().all(is_plain) {
        true => text,
        false => quoted(&text),
    }
}

/// `text` as one word for a shell.
pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Access, Decision, Rule, Source};

    /// Each row has the part of a notice that says what happened or what to do.
    #[test]
    #[rustfmt::skip]
    fn notices_name_their_subject_and_the_way_out() {
        use Cause::*;
        let why = || "why".to_owned();
        let at = |cause: Cause| cause.at("/a");
        let to = |cause: Cause| cause.connecting("h:1".into(), Some("h:1".into()));
        let names = |count: u32| Vec::from_iter((1..=count).map(|n| format!("@{n}")));
        let decision = |rule| Decision { access: Access::ReadOnly, rule, source: Source::BuiltIn, origin: "/a".into() };
        let protected = |blocks_git, unprotect| at(Protected { decision: decision(Rule::ReadOnly), blocks_git, unprotect });
        for (notice, expected) in [
            (at(Outside).with_grant(Grant::ReadRoot("/it's".into())), r"/a is outside the sandbox. `--read-root '/it'\''s'` would let commands read it."),
            (at(ReadOnly).with_grant(Grant::WritableRoot("/b".into())), "/a is read-only in the sandbox. `--writable-root /b` would let commands write it."),
            (at(Outside), "create a folder for it and grant that with --writable-root."),
            (at(RepositoryOutside), "repository in /a. `--whole-repository` would"),
            (at(NoWritableRoots(decision(Rule::NoWritableRoots))), "/a cannot be written: no root is writable under --read-only."),
            (protected(false, None), "/a is protected, and no grant lifts that. It is read-only: a read-only path"),
            (protected(true, Some("a".into())), "`git add -A -- ':!PATH'`. The user can list \"a\" in sandbox.unprotect."),
            (at(Pinned(Some("b".into()))), "/a cannot be moved or removed: it holds b, which is protected."),
            (to(Refused(why(), names(1))), "The connection to why. To open it: --allow-host h:1 or --allow-host @1"),
            (Refused(why(), Vec::new()).into(), "The connection to why."),
            (MoreRefused.into(), "More destinations were refused."),
            (to(Unanswered), "h:1 was still waiting for the user's answer. To open it: --allow-host h:1"),
            (to(NobodyListens(names(1))), "on the host: --allow-host h:1 or --allow-host @1"),
            (to(Unreachable(why())), "h:1 is allowed, but could not be reached: why"),
            (to(CertificateRefused), "A client left h:1 without a request"),
            (to(PlaceholderUnbound("KEY".into(), "g".into())), "KEY was sent to h:1, a host that it is not bound to"),
            (to(PortTaken), "Bind it to 127.0.0.1, or connect through $HTTPS_PROXY"),
            (at(Held(names(2), 1, true)), "obey it: @1, @2, 1 more. The sandbox sees the change"),
            (at(Held(names(1), 0, false)), "and commands and the host do not until"),
            (at(Planted), "/a appeared during this session"),
            (at(NotHeld(why())), "A change at /a did not reach the host: why."),
            (ReadsUnmonitored.into(), "Start them again."),
            (at(UntrackedIgnoreFile), "/a holds from now on."),
            (at(ConfigRedirected("a.b".into())), "/a: a command changed a.b."),
            (at(PrivateWrite(true)), "the real file is unchanged. It is protected."),
            (at(PrivateWrite(false)), "the real file is unchanged. --writable-root would"),
            (at(InPrivateHome { kept_at: Some("/b".into()), others: vec!["~/c".into()], more: 2 }), "really at \"/b\". Also written there: \"~/c\", 2 more"),
            (at(InPrivateHome { kept_at: None, others: Vec::new(), more: 0 }), "which ends with the sandbox."),
            (at(HomeFull), "/a is full. `pinfold clean`"),
            (at(CacheNotKept(why())), "cannot hold an overlay: why."),
            (OverMemory(9).into(), "more than 9 bytes of memory (--max-memory)."),
            (OverProcesses(9).into(), "more than 9 processes and threads (--max-processes)."),
            (OverTempSpace(9).into(), "$TMPDIR holds more than 9 bytes."),
            (OutputDropped { dropped: 1, kept: 9 }.into(), "1 earlier bytes were dropped: a job keeps the last 9 "),
            (Recreated(why()).into(), "(why): background jobs and temporary state were lost."),
            (Fallback("landlock".into(), why()).into(), "Using the landlock backend"),
            (NoUserNamespaces.into(), "cannot let commands make user namespaces."),
            (NoTransparentProxy(why()).into(), "hosts other than localhost (why)."),
            (NoWatchThread(why()).into(), "follows them only at the next command"),
            (at(UnreadableIndex), "/a cannot be read, so the submodules that it names cannot be checked."),
            (at(EmptyCache(why())), "The cache /a starts empty"),
            (CargoCacheIncomplete.into(), "run this one again."),
            (at(HiddenButTracked(names(2), 0)), "in its history: @1, @2"),
            (at(HiddenButTracked(names(2), 3)), "in its history: @1, @2, 3 more"),
            (at(BrokenWorktree), "git will not work here: .git points to \"/a\", which does not point back"),
            (at(UnusedUnprotect), "names /a, which is no built-in entry"),
            (at(ForeignWorkspace), "Run Pinfold as its owner."),
        ] {
            assert!(notice.to_string().contains(expected), "{notice}");
        }
    }
}
