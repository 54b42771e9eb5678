//! Finds what commands need from outside the roots, without exposing the home folder.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::usual_places::{
    BESIDE_BIN, BROAD, CERTIFICATE_VARIABLES, INSTALLATION_MARKS, SYSTEM, XCODE_LINKS,
};
use super::{MountKind, PathOptions, Provided, Root, Rule};
use crate::disk::{Disk, Resolved, read_regular};
use crate::git::LARGEST_CONFIG;
use crate::git::discovery::global_hook_folders;
use crate::git::layout::HOOK_NAMES;
use crate::tools::{Format, Place, TOOLS, Tool, expand};
use crate::{Error, Variables};

const MOST_LINKED_PROGRAMS: usize = 512;
const LARGEST_CERTIFICATES: u64 = 1 << 20;

/// What was found, once, when the policy was opened: a command must not be able to add to it.
#[derive(Debug, Default)]
pub(crate) struct Toolchains {
    pub(crate) provided: Vec<Provided>,
    /// Files to hide: tools' settings that hold a secret, and those that only root's rights would
    /// open.
    pub(crate) with_credentials: Vec<PathBuf>,
    /// Files of which the private home gets a copy.
    pub(crate) indexes: Vec<PathBuf>,
    pub(crate) settings: Vec<SettingsFile>,
}

/// A tool's settings file that the user has. Commands get a copy.
#[derive(Debug)]
pub(crate) struct SettingsFile {
    /// As the tool names it.
    pub(crate) path: PathBuf,
    pub(crate) format: Format,
    pub(crate) has_credentials: bool,
}

impl Toolchains {
    /// `links` lead to the roots, and are provided along with those that lead to toolchains.
    pub(crate) fn find(
        options: &PathOptions,
        roots: &[Root],
        links: Vec<(PathBuf, PathBuf)>,
    ) -> Result<Self, Error> {
        let variables = &options.variables;
        let mut search = Search {
            variables,
            roots,
            disk: Disk::default(),
            broad: Vec::new(),
            found: BTreeMap::new(),
            links,
            with_credentials: Vec::new(),
            indexes: Vec::new(),
            settings: Vec::new(),
        };
        search.system();
        search.xcode();
        search.known_places();
        for path in &options.programs {
            search.installation(path);
            search.program(path);
        }
        options.caches.iter().for_each(|it| search.installed(it));
        for folder in global_hook_folders(&mut search.disk, variables) {
            search.installation(&folder);
            (HOOK_NAMES.iter()).for_each(|name| search.program(&folder.join(name)));
        }
        if rustix::process::geteuid().is_root() {
            search.closed_to_others(Path::new("/etc"));
        }
        let path = variables.get("PATH").unwrap_or_default();
        for folder in std::env::split_paths(path).filter(|folder| folder.is_absolute()) {
            search.folder_on_path(&folder);
        }
        search.disk.check_complete()?;
        Ok(search.finish())
    }
}

struct Search<'a> {
    variables: &'a Variables,
    roots: &'a [Root],
    disk: Disk,
    broad: Vec<PathBuf>,
    found: BTreeMap<PathBuf, MountKind>,
    links: Vec<(PathBuf, PathBuf)>,
    with_credentials: Vec<PathBuf>,
    indexes: Vec<PathBuf>,
    settings: Vec<SettingsFile>,
}

impl Search<'_> {
    fn system(&mut self) {
        let home = self
            .variables
            .home()
            .map(|home| self.disk.resolve(home).path);
        for folder in SYSTEM {
            let folder = self.disk.resolve(folder.as_ref());
            // Service accounts have their homes in /opt.
            let holds_home = home
                .as_ref()
                .is_some_and(|home| home.starts_with(&folder.path));
            if folder.is_dir() && !(holds_home && folder.path.ends_with("opt")) {
                self.keep(folder, MountKind::System);
            }
        }
        let broad = BROAD
            .iter()
            .filter_map(|place| expand(place, self.variables));
        let broad: Vec<PathBuf> = broad.collect();
        self.broad = broad
            .iter()
            .map(|path| self.disk.resolve(path).path)
            .collect();
        self.broad.extend(home);
        // Nor may a toolchain open the projects beside the workspace.
        let workspace = self.roots.iter().find(|root| root.rule == Rule::Workspace);
        self.broad.extend(
            workspace
                .and_then(|root| root.path.parent())
                .map(Path::to_owned),
        );
    }

    /// Apple's `git` and `cc` run from the chosen Xcode, whatever its name, and need all of it.
    fn xcode(&mut self) {
        let named = self.variables.path("DEVELOPER_DIR");
        for choice in XCODE_LINKS.iter().map(Path::new).chain(named) {
            let Some(found) = self.trusted(choice) else {
                continue;
            };
            let is_app = |it: &&Path| it.extension() == Some("app".as_ref());
            if let Some(app) = found.path.ancestors().take(3).find(is_app) {
                self.installation(app);
            }
        }
    }

    fn known_places(&mut self) {
        let workspace = self.roots.iter().find(|root| root.rule == Rule::Workspace);
        let above = workspace.into_iter().flat_map(|root| root.path.ancestors());
        let is_in_project = |name| above.clone().any(|folder| folder.join(name).exists());
        let tools = TOOLS.iter();
        let tools = Vec::from_iter(tools.filter(|it| it.project_file.is_none_or(is_in_project)));
        let variables = self.variables;
        let locate = |column: fn(&Tool) -> &'static [Place]| {
            let places = tools.iter().flat_map(move |tool| column(tool));
            places.flat_map(|place| place.locate(variables))
        };
        for path in locate(|tool| tool.toolchains) {
            self.installation(&path);
        }
        for path in locate(|tool| tool.installs) {
            self.installed(&path);
        }
        for path in locate(|tool| tool.caches) {
            self.cache(&path);
        }
        for path in locate(|tool| tool.indexes) {
            let index = self.trusted(&path);
            self.indexes.extend(index.map(|it| it.path));
        }
        let certificates = CERTIFICATE_VARIABLES
            .iter()
            .filter_map(|n| self.variables.path(n));
        for path in certificates {
            self.certificates(path);
        }
        for (format, path) in tools.iter().flat_map(|it| it.settings_files(variables)) {
            self.settings_file(path, format);
        }
    }

    fn installed(&mut self, path: &Path) {
        // Under Seatbelt a cache starts empty.
        match cfg!(target_os = "linux") {
            true => self.cache(path),
            false => _ = self.installation(path),
        }
    }

    fn cache(&mut self, path: &Path) {
        if let Some(cache) = self.trusted(path).filter(Resolved::is_dir) {
            self.keep(cache, MountKind::Cache);
        }
    }

    /// Hides what `folder` holds that other users cannot read. Root needs no capability for its
    /// own.
    fn closed_to_others(&mut self, folder: &Path) {
        for entry in self.disk.entries_of(folder).unwrap_or_default() {
            match entry.metadata() {
                Ok(found) if found.permissions().mode() & 0o005 == 0 && found.len() > 0 => {
                    self.with_credentials.push(entry.path());
                }
                Ok(_) => {}
                Err(error) => self.disk.note(&entry.path(), &error),
            }
        }
    }

    fn settings_file(&mut self, path: PathBuf, format: Format) {
        let found = self.disk.resolve(&path);
        if found.node.is_none() || !path.is_file() || self.settings.iter().any(|it| it.path == path)
        {
            return;
        }
        let text = read_regular(&found.path, LARGEST_CONFIG);
        let has_credentials = text.map_or(true, |text| format.may_hold_credentials(&text));
        if has_credentials && self.trusted(&path).is_some() {
            self.with_credentials.push(path.clone());
        }
        self.settings.push(SettingsFile {
            path,
            format,
            has_credentials,
        });
    }

    fn certificates(&mut self, path: &Path) {
        let Some(file) = self.trusted(path) else {
            return;
        };
        if self.covers(&file.path) {
            return self.links.extend(file.links);
        }
        match read_regular(&file.path, LARGEST_CERTIFICATES) {
            Ok(text) if String::from_utf8_lossy(&text).contains("PRIVATE KEY") => {
                self.with_credentials.push(path.components().collect());
            }
            Ok(_) => self.keep(file, MountKind::Toolchain),
            Err(error) => self.disk.note(path, &error),
        }
    }

    fn folder_on_path(&mut self, path: &Path) {
        let Some(folder) = self.trusted(path).filter(Resolved::is_dir) else {
            return;
        };
        let bin = folder.path.clone();
        let is_whole = self.covers(&bin) || self.beside(&bin);
        self.keep(folder, MountKind::Toolchain);
        // An installation's links stay inside it. People put links of their own in the other
        // folders.
        if !is_whole || bin == Path::new("/usr/local/bin") {
            self.linked_programs(&bin);
        }
    }

    /// Provides what lies beside a `bin` folder. True when that is a whole installation.
    fn beside(&mut self, bin: &Path) -> bool {
        let Some(prefix) = bin.parent().filter(|_| {
            ["bin", "condabin", "sbin"]
                .iter()
                .any(|name| bin.ends_with(name))
        }) else {
            return false;
        };
        let mut marks = INSTALLATION_MARKS.iter();
        if marks.any(|mark| self.disk.exists(&prefix.join(mark))) && self.installation(prefix) {
            return true;
        }
        // `~/lib` is not `~/bin`'s, but `~/.local/lib` is where `pip install --user` goes.
        if !self.is_broad(prefix) || prefix.ends_with(".local") {
            for name in BESIDE_BIN {
                if let Some(folder) = self.trusted(&prefix.join(name)) {
                    self.keep(folder, MountKind::Toolchain);
                }
            }
        }
        false
    }

    fn installation(&mut self, prefix: &Path) -> bool {
        let Some(folder) = self.trusted(prefix).filter(Resolved::is_dir) else {
            return false;
        };
        let is_new = !self.covers(&folder.path);
        self.keep(folder, MountKind::Toolchain);
        // A virtual environment's interpreter lives somewhere else.
        if is_new && self.disk.exists(&prefix.join("pyvenv.cfg")) {
            self.program(&prefix.join("bin/python"));
        }
        true
    }

    fn linked_programs(&mut self, bin: &Path) {
        let entries = self.disk.entries_of(bin).into_iter().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        for link in links.take(MOST_LINKED_PROGRAMS) {
            self.program(&link.path());
        }
    }

    fn program(&mut self, link: &Path) {
        let Some(program) = self.trusted(link).filter(|program| !program.is_dir()) else {
            return;
        };
        if !self.covers(&program.path) {
            let runs = |found: std::fs::Metadata| found.permissions().mode() & 0o111 != 0;
            if !program.path.metadata().is_ok_and(runs) {
                return;
            }
            if let Some(bin) = program.path.parent() {
                self.beside(bin);
            }
        }
        self.keep(program, MountKind::Toolchain);
    }

    /// Resolves `path`, unless it is absent, too broad, or somewhere a command could have chosen.
    fn trusted(&mut self, path: &Path) -> Option<Resolved> {
        let found = self.disk.resolve(path);
        found.node?;
        // A root that is read-only today may have been writable yesterday.
        let in_project = |path: &Path| {
            let mut roots = self.roots.iter();
            roots.any(|root| root.rule != Rule::ReadRoot && path.starts_with(&root.path))
        };
        let planted =
            in_project(&found.path) || found.links.iter().any(|(link, _)| in_project(link));
        let special = ["/dev", "/proc", "/sys"]
            .iter()
            .any(|s| found.path.starts_with(s));
        (!planted && !special && !self.is_broad(&found.path)).then_some(found)
    }

    fn is_broad(&self, path: &Path) -> bool {
        self.broad.iter().any(|broad| broad.starts_with(path))
    }

    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.found.contains_key(above))
    }

    fn keep(&mut self, found: Resolved, kind: MountKind) {
        self.links.extend(found.links);
        if kind == MountKind::Cache || !self.covers(&found.path) {
            self.found.insert(found.path, kind);
        }
    }

    fn finish(mut self) -> Toolchains {
        let links = std::mem::take(&mut self.links).into_iter();
        let links = links.map(|(path, target)| (path, MountKind::Link(target)));
        self.found.extend(links);
        let mut provided: Vec<Provided> = Vec::new();
        for (path, kind) in self.found {
            let above = provided.iter().rfind(|above| path.starts_with(&above.path));
            let root = self.roots.iter().rfind(|root| path.starts_with(&root.path));
            let is_needed = match kind {
                MountKind::Cache => {
                    above.is_none_or(|above| above.kind != kind) && root.is_none_or(|r| !r.writable)
                }
                _ => above.is_none() && root.is_none(),
            };
            provided.extend(is_needed.then_some(Provided { path, kind }));
        }
        Toolchains {
            provided,
            with_credentials: self.with_credentials,
            indexes: self.indexes,
            settings: self.settings,
        }
    }
}
