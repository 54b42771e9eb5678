//! Stacks the layers: the user's file, the project's, variables, then flags and options.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use pinfold_policy::{Source, UserDirs, Variables};

use super::keys::{CONFIG_ROOT, WORKSPACE};
use super::stack::{SettingsFile, read_without_sections};
use super::{Base, Entry, Error, Node, Result, Settings, Value, file, layer, overrides};

/// Says which layers to read. It can load again, after trust is given or a setting is saved.
///
/// ```
/// use pinfold::settings::{Key, Loader};
///
/// let settings = Loader::new("/tmp", [("HOME", "/home/me")])
///     .json(serde_json::json!({ "sandbox": { "hidden": ["secrets.json"] } }))
///     .args(["--max-turns", "20"])
///     .load()?;
/// assert_eq!(settings.entries(Key::named("max_turns").unwrap())[0].value(), 20);
/// # Ok::<(), pinfold::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Loader {
    current_folder: PathBuf,
    pub(crate) variables: Variables,
    pub(crate) reads_files: bool,
    reads_variables: bool,
    defaults: Vec<OsString>,
    json: Option<serde_json::Value>,
    arguments: Vec<OsString>,
}

impl Loader {
    /// Reads no file and no `PINFOLD_*` variable until asked to.
    ///
    /// `variables` stand in for the process's own: they locate the user's folders, and commands
    /// inherit them.
    pub fn new<N: Into<OsString>, V: Into<OsString>>(
        current_folder: impl Into<PathBuf>,
        variables: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        Self {
            current_folder: current_folder.into(),
            variables: variables.into_iter().collect(),
            reads_files: false,
            reads_variables: false,
            defaults: Vec::new(),
            json: None,
            arguments: Vec::new(),
        }
    }

    /// Reads the files and this process's variables, as the binary does.
    pub fn from_process() -> Self {
        // A current folder that was deleted matters only if something is relative to it.
        let current_folder = std::env::current_dir().unwrap_or_else(|_| ".".into());
        Self::new(current_folder, std::env::vars_os())
            .read_files(true)
            .read_variables(true)
    }

    /// Whether to read the user's file and the project's.
    pub fn read_files(mut self, read: bool) -> Self {
        self.reads_files = read;
        self
    }

    /// Whether `PINFOLD_*` variables and their bare names set anything.
    pub fn read_variables(mut self, read: bool) -> Self {
        self.reads_variables = read;
        self
    }

    /// Adds flags that hold only where no layer sets their key.
    pub fn defaults(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.defaults.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets options in the shape of a settings file, above the variables. Null means absent.
    pub fn json(mut self, options: serde_json::Value) -> Self {
        self.json = Some(options).filter(|options| !options.is_null());
        self
    }

    /// Adds flags, the highest layer. Their paths are relative to the current folder.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Chooses the workspace, as a `--workspace` after the flags so far would.
    pub fn workspace(self, folder: impl AsRef<Path>) -> Self {
        let mut flag = OsString::from("--workspace=");
        flag.push(folder.as_ref());
        self.args([flag])
    }

    /// Reads and checks every layer. Broken settings are an error, never skipped.
    pub fn load(&self) -> Result<Settings> {
        let here = self.base(&self.current_folder);
        let user_dirs = UserDirs::locate(&self.variables);
        let user_file = (user_dirs.as_ref().map(UserDirs::settings_file))
            .filter(|path| self.reads_files && !file::is_another_users(path));
        let user = user_file.map(SettingsFile::read).transpose()?.flatten();
        let json = (self.json.as_ref()).map(|json| Node::from_json(json, &Source::Library));
        let variables = match self.reads_variables {
            true => overrides::from_variables(&self.variables, here)?,
            false => Vec::new(),
        };
        let flags = overrides::from_arguments(&self.arguments, here)?;

        // The highest layer that names the workspace decides what other paths start from.
        let in_tree =
            |root: Option<&Node>| root.map_or(Ok(None), |root| layer::read_workspace(root, here));
        let in_layer = |layer: &[Entry]| layer.iter().rfind(|it| *it.key == WORKSPACE).cloned();
        let chosen = (in_layer(&flags).or(in_tree(json.as_ref())?))
            .or(in_layer(&variables))
            .or(in_tree(user.as_ref().map(|user| &user.root))?);
        let (workspace, workspace_source) = self.resolve_workspace(chosen)?;
        let base = self.base(&workspace);

        let mut settings = Settings {
            loader: self.clone(),
            workspace: workspace.clone(),
            user_dirs,
            entries: Default::default(),
            files: Vec::new(),
            notices: Vec::new(),
            own_base_urls: Vec::new(),
            agent_notices: Vec::new(),
            toolbox_notices: Vec::new(),
            projects: Vec::new(),
        };
        if let Some(user) = user {
            settings.add_user_layer(layer::read(&user.root, base)?);
            settings.add_user_layer(layer::read_sections(&user.root, base)?);
            settings.files.push(user.path);
        }
        let json = json.map_or(Ok(Vec::new()), |root| read_without_sections(&root, base))?;
        if self.reads_files {
            let below = settings.entries.all(&CONFIG_ROOT);
            let chosen = (below.chain(&json).chain(&flags)).filter(|it| *it.key == CONFIG_ROOT);
            let config_root = chosen.last().and_then(|entry| entry.value.path());
            let folder = config_root.map_or_else(|| workspace.join(".pinfold"), Path::to_owned);
            settings.add_project(folder.join("config.toml"), base)?;
            settings.add_imported(base);
        }
        settings.add_variables(variables, &self.current_folder);
        settings.add_own_layer(json);
        settings.add_own_layer(flags);
        settings.add_defaults(overrides::from_arguments(&self.defaults, here)?);
        settings.entries.merge(vec![Entry {
            key: &WORKSPACE,
            value: Value::Path(workspace.clone()),
            source: workspace_source,
        }]);
        settings.warn_of_patterns();
        Ok(settings)
    }

    pub(crate) fn base<'a>(&'a self, folder: &'a Path) -> Base<'a> {
        Base {
            folder,
            home: self.variables.home(),
        }
    }

    fn resolve_workspace(&self, chosen: Option<Entry>) -> Result<(PathBuf, Source)> {
        let (path, source) = match chosen {
            Some(Entry {
                value: Value::Path(path),
                source,
                ..
            }) => (path, source),
            _ => (self.current_folder.clone(), Source::Default),
        };
        let cause = match path.canonicalize() {
            Ok(resolved) if resolved.is_dir() => return Ok((resolved, source)),
            Ok(_) => "it is not a folder".to_owned(),
            Err(error) => error.to_string(),
        };
        let cause = format_args!("cannot use {} as the workspace: {cause}", path.display());
        Err(Error::at(&source, cause))
    }
}

/// Leaves out the values, which may be secrets.
impl std::fmt::Debug for Loader {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Loader").finish_non_exhaustive()
    }
}
