//! Every reason for a notice. "The path" and "the destination" are the notice's own.

use std::path::PathBuf;

use super::NoticeKind;
use crate::Decision;

/// Why there is a notice, with what its wording shows and no more: masking relies on that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No root holds the path.
    Outside,
    /// Only a read root holds the path.
    ReadOnly,
    /// The workspace lies in the repository at the path, which git cannot read or cannot write.
    RepositoryOutside,
    /// The index changed for these read-only files around the workspace, and so many more.
    LeftBehind(Vec<String>, usize),
    /// The path cannot be written, since no root can.
    NoWritableRoots(Decision),
    /// A rule protects the path.
    Protected {
        /// The rule, and what it names.
        decision: Decision,
        /// Whether git was trying to replace the file.
        blocks_git: bool,
        /// The entry for `sandbox.unprotect` that would lift the rule.
        unprotect: Option<String>,
    },
    /// The path cannot move, since it holds this protected one.
    Pinned(Option<String>),

    /// The command missed the credential at the path, which is hidden.
    CredentialHidden(Remedy),
    /// The command named this variable, which it does not get.
    VariableWithheld(String),
    /// A command wrote the address of a remote, so no credential is lent to it.
    RemoteWaits,
    /// Commands see placeholders in these files, and in so many more. The path is the first.
    Placeholders(Vec<String>, usize),
    /// The command tried to make a user namespace.
    NamespaceRefused,
    /// The path cannot be written, and should not be: the host runs or obeys what is there.
    HostsOwn,

    /// The gate refused the destination, in these words. These presets would open it too.
    Refused(String, Vec<String>),
    /// Too many destinations were refused to name each.
    MoreRefused,
    /// The user had not answered about the destination yet.
    Unanswered,
    /// The destination is on the sandbox's own loopback. These presets would open the host's.
    NobodyListens(Vec<String>),
    /// Connecting to the destination failed with this error.
    Unreachable(String),
    /// A server in the sandbox keeps the gate from listening on the destination's port.
    PortTaken,
    /// The user allowed the destination, but adding the rule failed with this error.
    RuleFailed(String),
    /// A client saw the gate's certificate for the destination, and sent no request.
    CertificateRefused,
    /// The destination was sent the placeholder of this secret, which is bound to these hosts.
    PlaceholderUnbound(String, String),
    /// A budget keeps a request from being sent, for this reason.
    OverBudget(String),

    /// Changes to these files, and to so many more, wait for review, and commands see them or
    /// not. The path is the first.
    Held(Vec<String>, usize, bool),
    /// With no monitor, a command made the path, which the host would run.
    Planted,
    /// This key of the git config at the path now sends a fetch or a push elsewhere.
    ConfigRedirected(String),

    /// Holding or judging a change to the path failed with this error.
    NotHeld(String),
    /// An edit of the copy of the path was not saved, for this reason.
    EditDropped(String),
    /// An edit of that copy took out the secrets of these names, and of so many more.
    SecretsRemoved(Vec<String>, usize),
    /// A write meant for the path went to a private folder. True when the path is protected.
    PrivateWrite(bool),
    /// A write meant for the path in the user's home went to the private one.
    InPrivateHome {
        /// Where it is on the host, unless that home ends with the sandbox.
        kept_at: Option<PathBuf>,
        /// Other paths of which the same holds.
        others: Vec<PathBuf>,
        /// How many more there are.
        more: usize,
    },
    /// The disk that holds the private home, which is the path, has no room left.
    HomeFull,

    /// The sandbox used more than so many bytes of memory.
    OverMemory(u64),
    /// The sandbox ran more than so many processes.
    OverProcesses(u64),
    /// `$TMPDIR` held more than so many bytes.
    OverTempSpace(u64),
    /// A job's log overflowed.
    OutputDropped {
        /// How many bytes were lost.
        dropped: usize,
        /// How many a log holds.
        kept: usize,
    },

    /// A call deleted what git cannot give back. The path is the first of it.
    Destroyed {
        /// Whether that includes part of a repository's history.
        history: bool,
        /// How many untracked or ignored files.
        files: usize,
    },
    /// The path changed, and undo has no copy of it.
    NotKept {
        /// The size limit, if it was past that.
        limit: Option<u64>,
    },
    /// Keeping the path for undo failed with this error, and so did the write.
    WriteUnkept(String),
    /// Completing the record of a call failed with this error.
    StepUnrecorded(String),

    /// The sandbox was recreated, for this reason.
    Recreated(String),

    /// This backend is in use, because a better one failed with this error.
    Fallback(String, String),
    /// The backend cannot allow user namespaces.
    NoUserNamespaces,
    /// Starting the transparent proxy failed with this error.
    NoTransparentProxy(String),
    /// Starting the thread that watches the disk failed with this error.
    NoWatchThread(String),
    /// Jobs began before the first hidden path, so the monitor does not see what they read.
    ReadsUnmonitored,
    /// The git index at the path cannot be read.
    UnreadableIndex,
    /// Mounting an overlay on the cache at the path failed with this error.
    EmptyCache(String),
    /// The private home cannot take the writes to the cache at the path, because of this error.
    CacheNotKept(String),
    /// Cargo needed a package that the host's read-only cache lacks.
    CargoCacheIncomplete,
    /// Git's history holds these hidden files, and so many more. The path is the first.
    HiddenButTracked(Vec<String>, usize),

    /// The backend has no mounts, so commands have the draft at the path.
    DraftElsewhere,
    /// The host has written to the path, which the draft shares with it.
    LentChanged,

    /// The user's settings file at the path is not shown to commands, for this reason.
    SettingsWithheld(String),
    /// Commands cannot read the user's global git hook at the path.
    HookUnreachable,
    /// An alias or a filter in the user's git config seems to hold a secret.
    SecretInGitCommand,
    /// Git is set to sign, and the user has not said how.
    NotSigned,
    /// The host did not sign, for this reason.
    SigningFailed(String),

    /// `.git` points to the path, which does not point back.
    BrokenWorktree,
    /// The `.pinfoldignore` at the path holds only because it was met.
    UntrackedIgnoreFile,
    /// The policy could not be made, for this reason, and so a call was refused.
    BrokenPolicy(String),
    /// `sandbox.unprotect` names the path, which no built-in rule protects.
    UnusedUnprotect,
    /// Root runs Pinfold in another user's workspace, which is the path.
    ForeignWorkspace,

    /// Another cause held a secret. This is its kind and its masked text.
    Masked(NoticeKind, String),
}

/// The narrowest way to give commands a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Passing these variables.
    Variables(&'static [&'static str]),
    /// Lending it, by this preset.
    Lend(&'static str),
    /// Handing over the ssh agent.
    SshAgent,
    /// Opening the file itself.
    Unprotect,
}

impl Cause {
    pub(super) fn kind(&self) -> NoticeKind {
        use Cause::*;
        match self {
            Outside | ReadOnly | RepositoryOutside | NoWritableRoots(_) => NoticeKind::PathRefused,
            HostsOwn => NoticeKind::PathRefused,
            CredentialHidden(_) | VariableWithheld(_) | NamespaceRefused => NoticeKind::Withheld,
            RemoteWaits => NoticeKind::Withheld,
            Placeholders(..) => NoticeKind::Withheld,
            EditDropped(_) => NoticeKind::WriteDiscarded,
            Protected { .. } | Pinned(_) => NoticeKind::PathProtected,
            Refused(..) | MoreRefused | RuleFailed(_) => NoticeKind::ConnectionRefused,
            Unanswered | NobodyListens(_) | Unreachable(_) | PortTaken => {
                NoticeKind::ConnectionFailed
            }
            CertificateRefused => NoticeKind::ConnectionFailed,
            PlaceholderUnbound(..) => NoticeKind::Withheld,
            Held(..) => NoticeKind::Held,
            Planted | ConfigRedirected(_) => NoticeKind::Planted,
            NotHeld(_) | PrivateWrite(_) | InPrivateHome { .. } => NoticeKind::WriteDiscarded,
            OverBudget(_)
            | OverMemory(_)
            | OverProcesses(_)
            | OverTempSpace(_)
            | OutputDropped { .. }
            | HomeFull => NoticeKind::LimitReached,
            Destroyed { .. } | SecretsRemoved(..) => NoticeKind::Destroyed,
            NotKept { .. } | WriteUnkept(_) | StepUnrecorded(_) => NoticeKind::NotKept,
            Recreated(_) => NoticeKind::SandboxRecreated,
            Fallback(..)
            | NoUserNamespaces
            | NoTransparentProxy(_)
            | NoWatchThread(_)
            | ReadsUnmonitored
            | UnreadableIndex
            | EmptyCache(_)
            | CacheNotKept(_)
            | CargoCacheIncomplete
            | HiddenButTracked(..) => NoticeKind::Degraded,
            BrokenWorktree | UntrackedIgnoreFile | BrokenPolicy(_) | UnusedUnprotect
            | ForeignWorkspace => NoticeKind::Misconfigured,
            DraftElsewhere | LentChanged => NoticeKind::Degraded,
            LeftBehind(..) => NoticeKind::WriteDiscarded,
            SettingsWithheld(_) | HookUnreachable | SecretInGitCommand | NotSigned
            | SigningFailed(_) => NoticeKind::Misconfigured,
            Masked(kind, _) => *kind,
        }
    }
}
