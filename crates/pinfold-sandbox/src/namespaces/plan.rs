//! What a sandbox's file system holds, worked out from the policy.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinfold_policy::{Access, MountKind, PathPolicy};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, home, wire};

/// The private home of a user who has none.
pub(super) const SPARE_HOME: &str = "/home/pinfold";

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// Runtimes size their thread pools and heaps by these.
const HARDWARE: [&str; 2] = ["/sys/devices/system", "/sys/kernel/mm"];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Parents first.
    pub(super) mounts: Vec<Mount>,
    /// Parents first.
    pub(super) masks: Vec<Mask>,
    pub(super) pins: Vec<OsString>,
}

/// Something that commands find at `path`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Mount {
    #[serde(with = "wire::path")]
    pub(super) path: PathBuf,
    pub(super) source: Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Source {
    /// The host's own, on the file system `device`.
    Root {
        writable: bool,
        device: Option<u64>,
    },
    /// The host's own, read-only, and left out if it cannot be reached.
    Provided,
    /// The host's own, under a private layer that takes the writes.
    Cache,
    /// A device of the host.
    Device(#[serde(with = "wire::path")] PathBuf),
    /// A private, writable folder.
    Scratch(Scratch),
    /// The read-only folders that lead from a scratch folder to a root. Without them, a write
    /// beside the root would seem to succeed.
    Bridge,
    /// A generated, read-only file.
    Text(Vec<u8>),
    Link(#[serde(with = "wire::path")] PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Scratch {
    Tmp,
    VarTmp,
    Shm,
    Home,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mask {
    #[serde(with = "wire::path")]
    pub(super) path: PathBuf,
    pub(super) kind: MaskKind,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum MaskKind {
    /// The thing itself, read-only.
    ReadOnly,
    /// An empty thing that nobody may open.
    Blank,
    /// The held copy at this host path, which has this inode.
    Copy(#[serde(with = "wire::path")] PathBuf, u64),
}

impl Mount {
    pub(super) fn new(path: impl Into<PathBuf>, source: Source) -> Self {
        Self {
            path: path.into().components().collect(),
            source,
        }
    }

    pub(super) fn root(path: impl Into<PathBuf>, writable: bool) -> Self {
        let path = path.into();
        let device = path.metadata().ok().map(|found| found.dev());
        Self::new(path, Source::Root { writable, device })
    }
}

impl Mask {
    pub(super) fn placed(self, policy: &PathPolicy) -> Option<Self> {
        let path = place(policy, &self.path)?;
        Some(Self { path, ..self })
    }
}

/// Where commands and the mount helper have the host's `path`. A draft covers its origin.
pub(super) fn place(policy: &PathPolicy, path: &Path) -> Option<PathBuf> {
    match policy.draft() {
        Some(draft) if path.starts_with(draft.origin()) => None,
        Some(draft) => Some(draft.shown(path).into()),
        None => Some(path.into()),
    }
}

impl Source {
    /// Whether a mount of this kind makes one of the `inner` kind below it needless.
    fn subsumes(&self, inner: &Self) -> bool {
        use Source::{Cache, Device, Link, Provided, Root, Scratch, Text};
        match (self, inner) {
            (_, Text(_) | Device(_)) => false,
            (Root { writable: true, .. } | Link(_), _)
            | (Root { .. }, Scratch(_))
            | (Cache, Cache) => true,
            (
                Root { .. } | Provided | Cache,
                Root {
                    writable: false, ..
                }
                | Provided
                | Link(_),
            ) => true,
            _ => false,
        }
    }

    /// Of two mounts at one path, the lower rank stays.
    fn rank(&self) -> u8 {
        match self {
            Self::Text(_) => 0,
            Self::Root { writable: true, .. } => 1,
            Self::Cache => 2,
            Self::Root { .. } => 3,
            Self::Scratch(_) | Self::Device(_) => 4,
            Self::Provided | Self::Link(_) | Self::Bridge => 5,
        }
    }
}

/// Where commands have their home folder.
pub(super) fn home(policy: &PathPolicy) -> Option<PathBuf> {
    let home = policy.resolve(policy.home().filter(|home| home.is_absolute())?);
    let is_special =
        home.parent().is_none() || home.starts_with("/dev") || home.starts_with("/proc");
    (!is_special).then_some(home)
}

/// Every mount, given the policy and the `extra` ones that do not come from it.
pub(super) fn mounts(policy: &PathPolicy, extra: &[Mount]) -> Result<Vec<Mount>> {
    let mut mounts = Vec::new();
    for root in policy.roots() {
        if root.path.parent().is_none() {
            mounts.extend(top_level(root.writable));
        } else if root.path == Path::new("/dev")
            || root.path.starts_with("/proc")
            || root.path.starts_with("/dev/pts")
        {
            return Err(Error::unavailable(format_args!(
                "{} cannot be a root: the sandbox has its own; name a single device instead",
                root.path.display()
            )));
        } else {
            mounts.push(Mount::root(&root.path, root.writable));
        }
    }
    for provided in policy.provided() {
        // The private layer would swallow what is written to a root below it.
        let mut writable = policy.roots().iter().filter(|root| root.writable);
        let holds_a_root = writable.any(|root| root.path.starts_with(&provided.path));
        let source = match &provided.kind {
            MountKind::Cache if !holds_a_root => Source::Cache,
            MountKind::Link(target) => Source::Link(target.clone()),
            _ => Source::Provided,
        };
        mounts.push(Mount::new(&provided.path, source));
    }
    mounts.retain(|mount| {
        matches!(mount.source, Source::Link(_))
            || policy.judge_for_commands(&mount.path).access != Access::Hidden
    });

    let dev = Path::new("/dev");
    let home = home(policy);
    if let (Some(named), Some(resolved)) = (policy.home(), &home)
        && named != resolved
        && !named.iter().any(|part| part == "..")
    {
        mounts.push(Mount::new(named, Source::Link(resolved.clone())));
    }
    mounts.extend([
        Mount::new("/tmp", Source::Scratch(Scratch::Tmp)),
        Mount::new("/var/tmp", Source::Scratch(Scratch::VarTmp)),
        Mount::new("/dev/shm", Source::Scratch(Scratch::Shm)),
        Mount::new(
            home.unwrap_or_else(|| SPARE_HOME.into()),
            Source::Scratch(Scratch::Home),
        ),
    ]);
    mounts.extend(DEVICES.map(|name| Mount::new(dev.join(name), Source::Device(dev.join(name)))));
    mounts.extend(
        DEVICE_LINKS.map(|(name, target)| Mount::new(dev.join(name), Source::Link(target.into()))),
    );
    mounts.extend(HARDWARE.map(|path| Mount::new(path, Source::Provided)));
    mounts.extend_from_slice(extra);
    if let Some(draft) = policy.draft() {
        let placed = |it: Mount| Some(Mount::new(place(policy, &it.path)?, it.source));
        mounts = mounts.into_iter().filter_map(placed).collect();
        // For what a backend with no mounts has written down.
        mounts.push(Mount::new(
            draft.tree(),
            Source::Link(draft.origin().into()),
        ));
    }
    Ok(arrange(mounts))
}

/// The root folder as a root: its entries, but for those that the sandbox has its own of.
fn top_level(writable: bool) -> impl Iterator<Item = Mount> {
    let entries = std::fs::read_dir("/").into_iter().flatten().flatten();
    entries.filter_map(
        move |entry| match (entry.file_name().to_str(), entry.path().read_link()) {
            (Some("proc" | "dev" | "tmp"), _) => None,
            (_, Ok(target)) => Some(Mount::new(entry.path(), Source::Link(target))),
            (name, Err(_)) => Some(Mount::root(entry.path(), writable && name != Some("sys"))),
        },
    )
}

/// Orders mounts parents first, drops the needless ones, and adds the bridges.
fn arrange(mut mounts: Vec<Mount>) -> Vec<Mount> {
    mounts.sort_by(|a, b| (&a.path, a.source.rank()).cmp(&(&b.path, b.source.rank())));
    mounts.dedup_by(|later, earlier| later.path == earlier.path);
    let mut kept: Vec<Mount> = Vec::new();
    for mount in &mounts {
        if !parent(&kept, &mount.path).is_some_and(|parent| parent.source.subsumes(&mount.source)) {
            kept.push(mount.clone());
        }
    }
    let bridges: Vec<_> = kept
        .iter()
        .filter_map(|mount| bridge(&kept, mount))
        .collect();
    kept.extend(bridges);
    kept.sort_by(|a, b| a.path.cmp(&b.path));
    kept.dedup();
    kept
}

/// Where commands have the private home. They have none if a root holds the user's.
pub(super) fn private_home(mounts: &[Mount]) -> Option<&Path> {
    let mut mounts = mounts.iter();
    Some(
        &mounts
            .find(|it| it.source == Source::Scratch(Scratch::Home))?
            .path,
    )
}

/// The mount points and links that `mounts` need in the private home, relative to it.
pub(super) fn placeholders(mounts: &[Mount]) -> Vec<PathBuf> {
    let place = |mount: &Mount| {
        let above = parent(mounts, &mount.path)?;
        let inside = mount.path.strip_prefix(&above.path).ok()?;
        (above.source == Source::Scratch(Scratch::Home)).then(|| inside.to_owned())
    };
    mounts.iter().filter_map(place).collect()
}

/// The nearest mount above `path`.
pub(super) fn parent<'a>(mounts: &'a [Mount], path: &Path) -> Option<&'a Mount> {
    let path = path.as_os_str().as_encoded_bytes();
    mounts.iter().rfind(|mount| {
        // As bytes: parsing every pair of paths was a fiftieth of a cold start.
        let rest = path.strip_prefix(mount.path.as_os_str().as_encoded_bytes());
        matches!(rest, Some([b'/', _, ..]))
    })
}

fn bridge(mounts: &[Mount], root: &Mount) -> Option<Mount> {
    let scratch = parent(mounts, &root.path)?;
    if !matches!(
        (&scratch.source, &root.source),
        (Source::Scratch(_), Source::Root { .. })
    ) {
        return None;
    }
    // Package managers keep their locks beside their caches.
    let is_inside =
        |it: &&Mount| it.source == Source::Cache && parent(mounts, &it.path) == Some(scratch);
    let private = mounts.iter().filter(is_inside).chain([scratch]);
    let usual = home::USUAL.map(|folder| scratch.path.join(folder));
    let writable: Vec<_> = private.map(|it| it.path.clone()).chain(usual).collect();
    let above = root.path.ancestors().skip(1);
    let top = above
        .take_while(|folder| !writable.iter().any(|path| path.starts_with(folder)))
        .last()?;
    Some(Mount::new(top, Source::Bridge))
}

#[cfg(test)]
mod tests {
    use super::*;

    const READ: Source = Source::Root {
        writable: false,
        device: None,
    };
    const WRITE: Source = Source::Root {
        writable: true,
        device: None,
    };
    const HOME: Source = Source::Scratch(Scratch::Home);

    fn list<const N: usize>(mounts: [(&str, Source); N]) -> Vec<Mount> {
        mounts.map(|(path, source)| Mount::new(path, source)).into()
    }

    #[test]
    fn a_mount_that_its_parent_already_gives_is_dropped() {
        let asked = list([
            ("/a/b/c", READ),
            ("/a/b", WRITE),
            ("/a/b", READ),
            ("/a", READ),
            ("/a/h", HOME),
            ("/a-b", READ),
        ]);
        assert_eq!(
            arrange(asked),
            list([("/a", READ), ("/a/b", WRITE), ("/a-b", READ)])
        );
    }

    #[test]
    fn folders_between_a_scratch_folder_and_a_root_are_bridged() {
        let asked = list([
            ("/h", HOME),
            ("/h/.cache/tool/data", READ),
            ("/h/direct", WRITE),
            ("/h/go/pkg/mod", Source::Cache),
            ("/h/go/src/project", WRITE),
            ("/h/work/a/b", WRITE),
            ("/h/work/c", READ),
        ]);
        let bridges = arrange(asked)
            .into_iter()
            .filter(|mount| mount.source == Source::Bridge);
        let bridges: Vec<_> = bridges.map(|mount| mount.path).collect();
        assert_eq!(
            bridges,
            ["/h/.cache/tool", "/h/go/src", "/h/work"].map(PathBuf::from)
        );
    }
}
