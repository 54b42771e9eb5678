//! How far each layer is believed when it joins the settings.

use std::fs;
use std::path::{Path, PathBuf};

use pinfold_policy::{Source, UserDirs};

use super::file::Text;
use super::keys::{BASE_URL, HIDDEN, READ_ONLY_PATHS};
use super::trust::Standing;
use super::{Base, Entry, Error, Node, Project, Result, Settings, file, layer, overrides};
use crate::visible;

pub(crate) struct SettingsFile {
    pub(crate) path: PathBuf,
    pub(crate) root: Node,
    bytes: Vec<u8>,
}

impl SettingsFile {
    pub(crate) fn read(path: PathBuf) -> Result<Option<Self>> {
        let fail = |error| Error::in_file(&path, format_args!("cannot read settings: {error}"));
        let Some(bytes) = file::read(&path).map_err(fail)? else {
            return Ok(None);
        };
        let root = Node::from_toml(&path, &Text::decode(&bytes).map_err(fail)?)?;
        Ok(Some(Self { path, bytes, root }))
    }
}

pub(crate) fn read_without_sections(root: &Node, base: Base<'_>) -> Result<Vec<Entry>> {
    if let Some(sections) = layer::workspaces(root) {
        let cause = "`workspaces` belongs only in your own settings file";
        return Err(Error::at(&sections.source, cause));
    }
    layer::read(root, base)
}

impl Settings {
    /// A layer that the user or their program wrote.
    pub(crate) fn add_own_layer(&mut self, layer: Vec<Entry>) {
        let base_urls = layer.iter().filter(|entry| *entry.key == BASE_URL);
        (self.own_base_urls).extend(base_urls.filter_map(|it| Some(it.value.text()?.to_owned())));
        self.entries.merge(layer);
    }

    /// The user's file serves every repository, and any of them can ship `build` as a symlink.
    pub(crate) fn add_user_layer(&mut self, mut layer: Vec<Entry>) {
        layer.retain(|entry| {
            let mut granted = entry.granted_paths().into_iter();
            let Some(target) = granted.find_map(|path| led_outside(path, &self.workspace)) else {
                return true;
            };
            self.notice(format_args!(
                "{}: ignored `{}`: a symlink in the workspace leads it to {}; name that path \
                 itself to grant it",
                entry.source,
                entry.key.name,
                target.display()
            ));
            false
        });
        self.add_own_layer(layer);
    }

    pub(crate) fn add_project(&mut self, path: PathBuf, base: Base<'_>) -> Result<()> {
        let file = match self.files.contains(&path) {
            true => None,
            false => SettingsFile::read(path)?,
        };
        let Some(SettingsFile { path, bytes, root }) = file else {
            return Ok(());
        };
        let mut layer = read_without_sections(&root, base)?;
        let barred: Vec<_> = layer.extract_if(.., |it| it.key.is_users_own).collect();
        if !barred.is_empty() {
            let (path, keys) = (path.display(), names(&barred));
            self.notice(format_args!(
                "{path}: ignored {keys}, which only your own settings can set"
            ));
        }

        // A price that the user gave for their own model is news when it comes with another.
        let mut below = self.entries.clone();
        below.make_way_for(&layer);
        let widens = |entry: &Entry| below.is_widened_by(entry);
        let widening: Vec<_> = layer.iter().filter(|it| widens(it)).cloned().collect();
        if !widening.is_empty()
            && let Err(notices) = self.judge_project(&path, &bytes, widening, base)
        {
            layer.retain(|entry| !widens(entry));
            self.notices.extend(notices);
        }
        self.entries.merge(layer);
        self.files.push(path);
        Ok(())
    }

    /// Lists a file that widens. Unless it is trusted, the error has what the user should be told.
    pub(super) fn judge_project(
        &mut self,
        path: &Path,
        bytes: &[u8],
        widening: Vec<Entry>,
        base: Base<'_>,
    ) -> std::result::Result<(), Vec<String>> {
        let (keys, records) = (
            names(&widening),
            self.user_dirs.as_ref().map(UserDirs::trust),
        );
        let mut project = Project::new(base.folder, path, bytes, widening, records.as_deref());
        let (standing, path) = (project.standing(), path.display());
        project.is_trusted = standing == Standing::Trusted;
        self.projects.push(project);
        let newer = match standing {
            Standing::Trusted => return Ok(()),
            Standing::Untrusted => None,
            Standing::NewerRecord(version) => Some(format!(
                "the record of trust in {path} is in version {version} of the format, which this \
                 Pinfold cannot read; upgrade it, or trust the file again"
            )),
        };
        let ignored = format!(
            "{path} is not trusted, so what it widens is ignored ({keys}); review it with \
             `pinfold trust`"
        );
        let notices = newer.into_iter().chain([ignored]);
        Err(notices.map(|it| visible(&it).into_owned()).collect())
    }

    pub(crate) fn add_variables(&mut self, layer: Vec<Entry>, current_folder: &Path) {
        for entry in &layer {
            let widens = match entry.value.path() {
                // The workspace, unless a flag beat it or it lies within the current folder.
                Some(path) => {
                    path.canonicalize().is_ok_and(|it| it == self.workspace)
                        && !(current_folder.canonicalize())
                            .is_ok_and(|it| self.workspace.starts_with(it))
                }
                None => self.entries.is_widened_by(entry),
            };
            if let Some(name) = overrides::bare_variable(entry).filter(|_| widens) {
                self.notice(format_args!(
                    "the variable {name} widens access ({entry}); name it PINFOLD_{name} if it is \
                     meant for Pinfold"
                ));
            }
        }
        self.add_own_layer(layer);
    }

    /// They come last, so that what a project widens does not depend on the way in.
    pub(crate) fn add_defaults(&mut self, mut layer: Vec<Entry>) {
        layer.retain(|entry| self.entries.get(entry.key).is_none());
        for entry in &mut layer {
            entry.source = Source::Default;
        }
        self.entries.merge(layer);
    }

    /// Whoever hides `*.pem` believes that their keys are safe.
    pub(crate) fn warn_of_patterns(&mut self) {
        let is_pattern =
            |path: &&Path| path.as_os_str().as_encoded_bytes().contains(&b'*') && !path.exists();
        let entries = (self.entries.all(&HIDDEN)).chain(self.entries.all(&READ_ONLY_PATHS));
        let found = entries
            .filter_map(|it| Some((&it.source, it.value.path()?)))
            .find(|(_, path)| is_pattern(path));
        if let Some((source, path)) = found {
            let path = path.display();
            self.notice(format!(
                "{source}: {path} is taken as one path; patterns go in .pinfoldignore"
            ));
        }
    }

    fn notice(&mut self, text: impl std::fmt::Display) {
        self.notices.push(visible(&text.to_string()).into_owned());
    }
}

/// Where `path` ends up, if a symlink that the workspace holds takes it out of the workspace.
fn led_outside(path: &Path, workspace: &Path) -> Option<PathBuf> {
    let is_workspaces_link = |step: &Path| {
        let folder = step.parent().filter(|_| step.is_symlink());
        folder.is_some_and(|it| fs::canonicalize(it).is_ok_and(|it| it.starts_with(workspace)))
    };
    let target = (path.ancestors().any(is_workspaces_link)).then(|| pinfold_policy::resolve(path));
    target.filter(|target| !target.starts_with(workspace))
}

/// The keys' names, each once.
fn names(entries: &[Entry]) -> String {
    let mut names: Vec<_> = entries.iter().map(|entry| entry.key.name).collect();
    names.dedup();
    names.join(", ")
}
