//! Makes a draft: out of sight, and then at one stroke.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_files::Dir;
use pinfold_policy::draft::relocate;
use pinfold_policy::git::Repository;
use pinfold_policy::{Access, MountKind, PathPolicy, Rule, lasting_identity, resolve};

use super::base::Layer;
use super::copy::{Choice, Copier, Found, Method, Rules};
use super::entered::IN_USE;
use super::git::Workshop;
use super::node::now;
use super::pool::Pool;
use super::side::Side;
use super::sources::{BYTECODE, GIT, MODULES, Sources, has_modules};
use super::store::{Lock, RECORD, Record, Store, TREE, entries, save};
use super::walk::Listing;
use crate::undo::create_private;

/// A copy has another inode than the index knows, and each new draft changes a shared file's ctime.
const GIT_SETTINGS: &str = "\n[core]\n\tcheckStat = minimal\n\ttrustctime = false\n";
const OWN_WORK_TREE: &str = "\tbare = false\n\tworktree = ..\n";

/// What a new draft's changes are measured from.
pub(super) enum Lineage {
    /// The source as it is now. If that is a draft, it has this name.
    Child(Option<String>),
    /// The source's own record and base.
    Fork(Record, Vec<Layer>),
}

/// Makes the draft that is to be in `place`. It fails with `DirectoryNotEmpty` if one is.
pub(super) fn make(
    store: &Store,
    source: &Side,
    lineage: Lineage,
    place: &Path,
) -> io::Result<Record> {
    let pool = store.pool()?;
    let scratch = store.scratch(&pool)?;
    let policy = &source.policy();
    let is_live =
        (policy.draft()).is_some_and(|it| Lock::is_held(&it.tree().with_file_name(IN_USE)));
    let maker = Maker {
        store,
        pool: &pool,
        source,
        policy,
        is_live,
        is_fork: matches!(lineage, Lineage::Fork(..)),
        folder: &scratch.0,
    };
    let made = maker.fill(lineage, place);
    let placed = made.and_then(|record| fs::rename(&scratch.0, place).map(|()| record));
    placed.inspect_err(|_| store.free(&scratch.0))
}

struct Maker<'a> {
    store: &'a Store,
    pool: &'a Pool,
    source: &'a Side,
    policy: &'a PathPolicy,
    /// Whether the source is a draft in which commands may be running.
    is_live: bool,
    is_fork: bool,
    folder: &'a Path,
}

impl Maker<'_> {
    fn fill(&self, lineage: Lineage, place: &Path) -> io::Result<Record> {
        let path = self.folder.join(TREE);
        create_private(&path)?;
        let (tree, repository) = (Dir::open(&path)?, self.source.repository());
        let mut record = Record {
            created: now(),
            lent: Vec::new(),
            hidden: Vec::new(),
            has_git: repository.is_some(),
            parent: None,
        };
        let mut tops = vec![(PathBuf::new(), Method::Based)];
        if let Some(repository) = &repository {
            self.copy_git(repository, &tree.create_dirs(GIT, 0o700)?)?;
            if has_modules(&self.source.top) {
                tree.create_dirs(MODULES, 0o700)?;
                tops.push((MODULES.into(), Method::Based));
            }
        }
        let mut base = Layer::default();
        let rules = WorkTree::new(self.policy, self.source.sources(), record.has_git);
        let origin = self
            .is_live
            .then(|| Dir::open(&self.store.origin))
            .transpose()?;
        let copier = Copier {
            lender: origin.as_ref(),
            ..self.copier(&self.source.top, &tree)
        };
        for found in copier.run(tops, &rules)? {
            match found {
                Found::Source(name, node) => base.files.push((name, Some(node))),
                Found::Hidden(name) => record.hidden.push(name),
                Found::Lent(name) if name.path().ends_with(BYTECODE) => {}
                Found::Lent(name) => record.lent.push(name),
            }
        }
        if let Some(draft) = self.policy.draft() {
            draft.note_sharing()?;
            for lent in &record.lent {
                relocate(&path.join(lent.path()), draft.tree(), draft.origin())?;
            }
        }
        let layers = match lineage {
            Lineage::Fork(own, layers) => {
                (record.parent, record.has_git) = (own.parent, own.has_git);
                layers
            }
            Lineage::Child(parent) => {
                record.parent = parent;
                // Where there is no git, nothing will be committed either.
                if record.has_git && self.policy.host_command("git").is_ok() {
                    let refs = Workshop::new(self.store, self.pool, self.source)?.take(&tree)?;
                    (base.branch, base.refs) = (Some(refs.head), refs.all);
                }
                base.files.sort_by(|a, b| a.0.cmp(&b.0));
                vec![base]
            }
        };
        for (number, layer) in layers.iter().enumerate() {
            layer.save(self.folder, number)?;
        }
        self.copy_homes(&lasting_identity(&path)?, &place.join(TREE))?;
        save(&self.folder.join(RECORD), &record).map(|()| record)
    }

    fn copier<'a>(&'a self, from: &'a Dir, to: &'a Dir) -> Copier<'a> {
        Copier {
            from,
            to,
            pool: self.pool,
            is_fork: self.is_fork && !self.is_live,
            lender: None,
        }
    }

    /// Makes a repository that stands alone, also of a linked worktree.
    fn copy_git(&self, repository: &Repository, to: &Dir) -> io::Result<()> {
        let [own, common] = [&repository.git_dir, &repository.common_dir];
        let copy = |from: &Path, part| {
            let top = vec![(PathBuf::new(), Method::Private)];
            self.copier(&Dir::open(from)?, to).run(top, &part)
        };
        if own == common {
            copy(own, GitPart::AllButObjects)?;
        } else {
            copy(common, GitPart::Common)?;
            copy(own, GitPart::Own)?;
        }
        // After the refs, so that it has all that they name.
        copy(common, GitPart::Objects)?;
        let mut config = to.append("config", 0o644)?;
        config.write_all(GIT_SETTINGS.as_bytes())?;
        if *own != self.policy.workspace().join(GIT) {
            config.write_all(OWN_WORK_TREE.as_bytes())?;
        }
        Ok(())
    }

    /// Starts the draft's private homes as the source's are, so that builds find what they fetched.
    fn copy_homes(&self, identity: &str, tree: &Path) -> io::Result<()> {
        let Some(homes) = self.policy.homes_folder().filter(|it| it.exists()) else {
            return Ok(());
        };
        let (rules, own) = (Home::new(self.policy), homes.with_file_name(identity));
        create_private(&own)?;
        fs::write(own.join("workspace"), tree.as_os_str().as_bytes())?;
        for store in entries(homes).iter().flat_map(|named| entries(named)) {
            if !store.join("home").is_dir() {
                continue;
            }
            let copy = own.join(store.strip_prefix(homes).unwrap_or(Path::new("")));
            create_private(&copy)?;
            let top = vec![(PathBuf::new(), Method::Private)];
            (self.copier(&Dir::open(&store)?, &Dir::open(&copy)?)).run(top, &rules)?;
        }
        Ok(())
    }
}

struct WorkTree<'a> {
    policy: &'a PathPolicy,
    /// Whether the policy has to be asked about each path.
    hides: bool,
    sources: Sources,
    has_git: bool,
}

impl<'a> WorkTree<'a> {
    fn new(policy: &'a PathPolicy, sources: Sources, has_git: bool) -> Self {
        let mut hidden = policy.protected().filter(|it| it.access == Access::Hidden);
        Self {
            hides: policy.has_secrets()
                || hidden.any(|it| it.origin.starts_with(policy.workspace())),
            policy,
            sources,
            has_git,
        }
    }
}

impl Rules for WorkTree<'_> {
    fn method(&self, folder: &Path, listing: &Listing, around: Method) -> Method {
        match around {
            Method::Based if self.sources.can_be_made_again(folder, listing) => Method::Lent,
            // Cargo rewrites these in place, and the draft's own would then pass for up to date.
            Method::Lent if folder.ends_with(".fingerprint") => Method::Pooled,
            _ => around,
        }
    }

    fn choose(&self, folder: &Path, name: &OsStr, is_dir: bool) -> Choice {
        let path = || self.policy.workspace().join(folder).join(name);
        let is_history =
            name == "sessions" && self.policy.judge_resolved(&path()).rule == Rule::History;
        if is_history || (self.has_git && name == GIT && folder == Path::new("")) {
            Choice::Leave
        } else if self.hides && self.policy.access(&path(), is_dir) == Access::Hidden {
            Choice::Hide
        } else {
            Choice::Take
        }
    }
}

#[derive(PartialEq)]
enum GitPart {
    AllButObjects,
    /// What all worktrees share, but for the objects.
    Common,
    /// What a linked worktree has of its own.
    Own,
    Objects,
}

impl Rules for GitPart {
    fn method(&self, folder: &Path, _: &Listing, around: Method) -> Method {
        match folder.ends_with("objects") && *self == Self::Objects {
            true => Method::Lent,
            false => around,
        }
    }

    fn choose(&self, folder: &Path, name: &OsStr, _: bool) -> Choice {
        let is = |names: &[&str]| names.iter().any(|it| name == *it);
        let is_shared = is(&[
            "config",
            "hooks",
            "info",
            "logs",
            "packed-refs",
            "refs",
            "reftable",
            "shallow",
        ]);
        let is_wanted = match self {
            _ if name.as_bytes().ends_with(b".lock") => false,
            _ if folder != Path::new("") => true,
            _ if is(&["objects", "lfs"]) => *self == Self::Objects,
            _ if is(&["commondir", "gitdir", "locked", "modules", "worktrees"]) => false,
            Self::AllButObjects => true,
            Self::Common => is_shared,
            Self::Own => !is_shared,
            Self::Objects => false,
        };
        if is_wanted {
            Choice::Take
        } else {
            Choice::Leave
        }
    }
}

/// A store of a private home. Only what tools fetch or install is worth sharing.
struct Home(Vec<PathBuf>);

impl Home {
    fn new(policy: &PathPolicy) -> Self {
        let home = policy.home().map(resolve).unwrap_or_default();
        let caches = policy
            .provided()
            .iter()
            .filter(|it| it.kind == MountKind::Cache);
        let caches = caches.filter_map(|it| it.path.strip_prefix(&home).ok());
        let usual = [
            ".cache",
            ".cargo",
            ".elsewhere",
            ".installs",
            ".local/lib",
            ".m2",
            ".npm",
            "go",
        ];
        let folders = caches.chain(usual.map(Path::new));
        Self(folders.map(|it| Path::new("home").join(it)).collect())
    }
}

impl Rules for Home {
    fn method(&self, folder: &Path, _: &Listing, around: Method) -> Method {
        match self.0.iter().any(|it| it == folder) {
            true => Method::Pooled,
            false => around,
        }
    }

    fn choose(&self, folder: &Path, name: &OsStr, _: bool) -> Choice {
        let is_of_the_moment = ["in-use", "peers", "work"].iter().any(|it| name == *it);
        match is_of_the_moment && folder == Path::new("") {
            true => Choice::Leave,
            false => Choice::Take,
        }
    }
}
