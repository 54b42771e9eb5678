//! A command's Seatbelt profile, as a pure function of the policy.
//!
//! No path or pattern enters the text: each is a parameter, so there is no quoting to break out of.
//! The last rule that matches wins, but one that names an operation beats one with a wildcard. So
//! each denial names the same operations as the rules that it overrides.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_policy::git::patterns::{self, Pattern};
use pinfold_policy::{Access, MountKind, PathPolicy};
use serde::{Deserialize, Serialize};

const BASE: &str = include_str!("base.sb");

/// By number: macOS 14 has no name for it, and would refuse the whole profile.
const TIOCSTI: u32 = 0x8001_7472;

const READ: &str = "file-read* file-map-executable process-exec file-clone";
const WRITE: &str = "file-write* file-link";
const SERVE: &str = "network-bind network-inbound";

/// What a command gets besides the policy's paths.
#[derive(Default)]
pub(super) struct Terms {
    pub(super) sealed: bool,
    /// The session's own folders: writable, and the only place for its unix sockets.
    pub(super) private: Vec<PathBuf>,
    pub(super) also_readable: Vec<PathBuf>,
    pub(super) terminal: Option<PathBuf>,
    pub(super) host_sockets: Vec<PathBuf>,
    pub(super) reach: Reach,
    pub(super) allow_loopback: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Reach {
    #[default]
    Nowhere,
    /// The gate, at this port of the host's loopback.
    Proxy(u16),
    Anywhere,
}

/// The policy's paths, all resolved.
#[derive(Default)]
pub(super) struct Layout {
    /// The user's own home folder.
    pub(super) home: Option<PathBuf>,
    pub(super) readable: Vec<PathBuf>,
    pub(super) writable: Vec<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) read_only: Vec<PathBuf>,
    /// Protected paths that do not exist, and so have no spelling on the disk yet.
    pub(super) absent: BTreeSet<PathBuf>,
    pub(super) pins: Vec<PathBuf>,
    /// The folder and the patterns of each `.pinfoldignore` that is in force.
    pub(super) ignored: Vec<(PathBuf, Vec<String>)>,
}

impl Layout {
    pub(super) fn of(policy: &PathPolicy) -> Self {
        let roots = policy.roots().iter();
        let provided = policy.provided().iter();
        let provided = provided.filter(|it| !matches!(it.kind, MountKind::Link(_)));
        let readable: Vec<_> = (roots.clone().map(|root| root.path.clone()))
            .chain(provided.map(|it| it.path.clone()))
            .collect();
        // A profile's size is limited, and most credentials lie where nothing is granted.
        let matters = |path: &Path| {
            let holds = |given| path.starts_with(given);
            let is_in =
                |given: &Path| given.starts_with(path) && !policy.is_around_draft(path, given);
            readable.iter().any(|given| holds(given) || is_in(given))
        };
        let protected = |access| {
            let rules = policy.protected().filter(move |it| it.access == access);
            rules.map(|it| it.origin.clone()).filter(|it| matters(it))
        };
        let masked: BTreeSet<_> = policy.masks().iter().map(|mask| &mask.path).collect();
        Self {
            home: policy.home().map(Path::to_owned),
            writable: (roots.filter(|root| root.writable))
                .map(|root| root.path.clone())
                .collect(),
            hidden: protected(Access::Hidden).collect(),
            read_only: protected(Access::ReadOnly).collect(),
            absent: (protected(Access::Hidden).chain(protected(Access::ReadOnly)))
                .filter(|path| !masked.contains(path))
                .collect(),
            pins: policy.pins().to_vec(),
            ignored: (policy.ignore_patterns())
                .map(|(folder, lines)| (folder.into(), lines.into()))
                .collect(),
            readable,
        }
    }

    fn writable_root(&self, path: &Path) -> Option<&PathBuf> {
        self.writable.iter().rfind(|root| path.starts_with(root))
    }
}

/// The text, and the value of each `(param "N")` in it.
#[derive(Serialize, Deserialize)]
pub(super) struct Profile {
    pub(super) text: String,
    pub(super) parameters: BTreeMap<OsString, usize>,
}

impl Profile {
    pub(super) fn new(layout: &Layout, terms: &Terms) -> Self {
        let mut profile = Self {
            text: BASE.to_owned(),
            parameters: BTreeMap::new(),
        };
        profile.grant(layout, terms);
        if !terms.sealed {
            profile.connect(terms);
        }
        profile.protect(layout);
        profile.reopen(layout, terms);
        profile.show_metadata(layout, terms);
        profile.heading("It types into the user's shell.");
        profile.rule("deny", "file-ioctl", &format!("(ioctl-command {TIOCSTI})"));
        profile
    }

    /// Makes the command known by a name that it may look up, and that no service has.
    pub(super) fn mark(&mut self, name: &str) {
        let filter = self.filter("global-name", name);
        self.rule("allow", "mach-lookup", &filter);
    }

    fn grant(&mut self, layout: &Layout, terms: &Terms) {
        self.heading("What is given.");
        let readable = layout.readable.iter().chain(&terms.also_readable);
        self.for_trees("allow", READ, readable.chain(&terms.private));
        if let Some(terminal) = &terms.terminal {
            let filter = self.filter("literal", terminal);
            self.rule("allow", "file-read* file-write-data file-ioctl", &filter);
        }
        if !terms.sealed {
            self.for_trees("allow", WRITE, layout.writable.iter().chain(&terms.private));
            // Python's pools need semaphores. Its shared memory has this prefix.
            self.rule("allow", "ipc-posix-sem", "");
            self.rule(
                "allow",
                "ipc-posix-shm",
                r#"(ipc-posix-name-prefix "/psm_")"#,
            );
            // Or a command could put a symlink in a root's place.
            let roots = layout.writable.iter().chain(&terms.private);
            self.pin(roots.map(AsRef::as_ref).collect());
        }
    }

    /// The private home lies in the state folder, which is hidden where a root holds it.
    fn reopen(&mut self, layout: &Layout, terms: &Terms) {
        let is_hidden = |folder: &&PathBuf| layout.hidden.iter().any(|it| folder.starts_with(it));
        for folder in terms.private.iter().filter(is_hidden) {
            self.for_trees("allow", READ, [folder]);
            if !terms.sealed {
                self.for_trees("allow", WRITE, [folder]);
                self.pin([folder.as_path()].into());
            }
        }
    }

    fn show_metadata(&mut self, layout: &Layout, terms: &Terms) {
        const STAT: &str = "file-read-metadata";

        self.heading("Programs resolve paths by `stat`, and git must see hidden files unchanged.");
        self.rule("allow", STAT, "");
        let Some(home) = &layout.home else { return };
        self.heading("Tools look for settings above the workspace, and stop at a file that is there but closed.");
        let inside = self.filter("subpath", home);
        self.rule(
            "deny",
            STAT,
            &format!("(require-all {inside} (vnode-type REGULAR-FILE))"),
        );
        let given = (layout.readable.iter())
            .chain(&terms.also_readable)
            .chain(&terms.private);
        let overlaps = |path: &&PathBuf| path.starts_with(home) || home.starts_with(path);
        self.for_trees("allow", STAT, given.filter(overlaps));
    }

    fn connect(&mut self, terms: &Terms) {
        self.heading("Sockets.");
        // It tells the system's proxy settings. Without it uv panics, even offline.
        self.look_up("SystemConfiguration.configd");
        self.rule("allow", "system-socket", "(socket-domain AF_UNIX)");
        for folder in &terms.private {
            let inside = self.filter("subpath", folder);
            self.rule("allow", SERVE, &format!("(local unix-socket {inside})"));
            self.reach(&format!("unix-socket {inside}"));
        }
        for socket in &terms.host_sockets {
            let socket = self.filter("literal", socket);
            self.reach(&format!("unix-socket {socket}"));
        }
        if terms.allow_loopback {
            self.rule("allow", SERVE, r#"(local tcp "localhost:*")"#);
            self.reach(r#"tcp "localhost:*""#);
        }
        match terms.reach {
            Reach::Nowhere => return,
            Reach::Proxy(port) => self.reach(&format!(r#"tcp "localhost:{port}""#)),
            Reach::Anywhere => {
                self.rule("allow", SERVE, r#"(local ip "*:*")"#);
                self.reach(r#"ip "*:*""#);
                self.reach(r#"unix-socket (literal "/private/var/run/mDNSResponder")"#);
                for service in ["dnssd.service", "SystemConfiguration.DNSConfiguration"] {
                    self.look_up(service);
                }
            }
        }
        // Go and Apple's own libraries have this service check certificates.
        self.look_up("trustd.agent");
    }

    fn protect(&mut self, layout: &Layout) {
        let any_use = format!("{READ} {WRITE}");
        let mut pins: BTreeSet<&Path> = layout.pins.iter().map(AsRef::as_ref).collect();
        for (title, operations, paths) in [
            ("Read-only.", WRITE, &layout.read_only),
            ("Hidden.", &*any_use, &layout.hidden),
        ] {
            self.heading(title);
            self.for_trees("deny", operations, paths);
            for path in paths {
                let Some(root) = layout.writable_root(path) else {
                    continue;
                };
                let above = path.ancestors().skip(1);
                pins.extend(above.take_while(|folder| folder.starts_with(root)));
                // A command would choose the letter case of what it creates.
                if let Ok(rest) = path.strip_prefix(root)
                    && layout.absent.contains(path)
                {
                    let name = patterns::in_any_case(&rest.to_string_lossy());
                    let filter = self.below(root, &format!("/{name}(/|$)"));
                    self.rule("deny", operations, &filter);
                }
            }
        }
        for (folder, lines) in &layout.ignored {
            self.heading("Listed in .pinfoldignore.");
            self.ignore(folder, lines, &any_use);
        }
        self.heading("What leads to a protected path cannot move.");
        self.pin(pins);
    }

    /// These rules are for what appears while the command runs: what exists is hidden by its path.
    fn ignore(&mut self, workspace: &Path, lines: &[String], operations: &str) {
        let patterns: Vec<_> = lines.iter().map(|line| Pattern::parse(line)).collect();
        for (index, pattern) in patterns.iter().enumerate().filter(|(_, it)| !it.is_negated) {
            // First for what the pattern names, and then for what is inside that.
            for end in ["$", "/"] {
                let mut filter = self.matching(workspace, pattern, end);
                for exception in patterns[index..].iter().filter(|it| it.is_negated) {
                    let exception = self.matching(workspace, exception, end);
                    filter += &format!(" (require-not {exception})");
                }
                let exempt = self.below(workspace, patterns::EXEMPT);
                let filter = format!("(require-all {filter} (require-not {exempt}))");
                self.rule("deny", operations, &filter);
            }
        }
    }

    fn matching(&mut self, workspace: &Path, pattern: &Pattern, end: &str) -> String {
        let filter = self.below(workspace, &format!("{}{end}", pattern.regex));
        if pattern.is_for_folders && end == "$" {
            return format!("(require-all {filter} (vnode-type DIRECTORY))");
        }
        filter
    }

    fn pin(&mut self, paths: BTreeSet<&Path>) {
        for path in paths {
            let filter = self.filter("literal", path);
            self.rule("deny", "file-write-unlink", &filter);
        }
    }

    fn reach(&mut self, remote: &str) {
        self.rule("allow", "network-outbound", &format!("(remote {remote})"));
    }

    fn look_up(&mut self, service: &'static str) {
        let filter = format!(r#"(global-name "com.apple.{service}")"#);
        self.rule("allow", "mach-lookup", &filter);
    }

    /// A rule for each path, since the size of one rule is limited too.
    fn for_trees<'p>(
        &mut self,
        verdict: &str,
        operations: &str,
        paths: impl IntoIterator<Item = &'p PathBuf>,
    ) {
        for path in paths.into_iter().collect::<BTreeSet<_>>() {
            let filter = self.filter("subpath", path);
            self.rule(verdict, operations, &filter);
        }
    }

    /// Matches paths that start with `folder` and go on as `regex` says.
    fn below(&mut self, folder: &Path, regex: &str) -> String {
        let folder = if folder == Path::new("/") {
            Path::new("")
        } else {
            folder
        };
        let (folder, regex) = (self.filter("regex-quote", folder), self.parameter(regex));
        format!(r#"(regex (string-append "^" {folder} {regex}))"#)
    }

    fn filter(&mut self, kind: &str, value: impl AsRef<OsStr>) -> String {
        format!("({kind} {})", self.parameter(value))
    }

    fn parameter(&mut self, value: impl AsRef<OsStr>) -> String {
        let next = self.parameters.len();
        let number = self.parameters.entry(value.as_ref().into()).or_insert(next);
        format!(r#"(param "{number}")"#)
    }

    fn rule(&mut self, verdict: &str, operations: &str, filter: &str) {
        let words = format!("{verdict} {operations} {filter}");
        self.text += &format!("({})\n", words.trim_end());
    }

    fn heading(&mut self, title: &'static str) {
        self.text += &format!("\n; {title}\n");
    }
}
