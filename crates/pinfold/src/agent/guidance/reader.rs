//! Reads files that anyone may have written, or have made a symlink to a secret.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_files::Dir;
use pinfold_policy::{Access, PathPolicy, Rule, UserDirs, resolve};

use crate::Sandbox;
use crate::agent::prompt::with_line_feeds;

/// Of each file of instructions, skill or command.
const MOST_BYTES: usize = 64 << 10;

/// Its methods block.
pub(crate) struct Reader {
    pub(super) sandbox: Sandbox,
    pub(super) policy: Arc<PathPolicy>,
    pub(super) notices: Vec<String>,
}

/// Whose folder a path starts in, which decides where its symlinks may lead.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    /// Anywhere in the roots.
    Project,
    /// Anywhere that is not hidden, as into their dotfiles, unless a command could have made the link.
    User,
}

impl Reader {
    pub(super) fn new(sandbox: &Sandbox) -> Self {
        Self {
            sandbox: sandbox.clone(),
            policy: sandbox.paths().current(),
            notices: Vec::new(),
        }
    }

    /// From the repository's top down to the workspace.
    pub(super) fn project_folders(&self) -> Vec<PathBuf> {
        let workspace = self.policy.workspace();
        let top = pinfold_policy::git::enclosing_work_tree(workspace).unwrap_or(workspace);
        let inside = workspace.ancestors().take_while(|it| it.starts_with(top));
        let mut folders = Vec::from_iter(inside.map(Path::to_owned));
        folders.reverse();
        folders
    }

    pub(super) fn user_dirs(&self) -> Option<UserDirs> {
        UserDirs::locate(self.policy.variables())
    }

    pub(super) fn is_in_a_root(&self, resolved: &Path) -> bool {
        (self.policy.roots().iter()).any(|root| resolved.starts_with(&root.path))
    }

    /// Where `path` leads, if that may be read.
    pub(super) fn locate(&self, path: &Path, owner: Owner) -> io::Result<PathBuf> {
        // A hidden file that is not there needs no mention.
        path.symlink_metadata()?;
        let planted = || io::Error::other("it lies behind a symlink that a command can change");
        let resolved = match owner {
            Owner::Project => resolve(path),
            Owner::User => self.policy.resolve_unplanted(path).ok_or_else(planted)?,
        };
        let decision = self.policy.judge_resolved(&resolved);
        let is_own = owner == Owner::User
            && decision.rule == Rule::Settings
            && self.user_dirs().is_some_and(|dirs| {
                resolved.starts_with(resolve(dirs.config()))
                    && resolved != resolve(&dirs.settings_file())
            });
        if decision.access == Access::Hidden && !is_own {
            Err(io::Error::other(decision.to_string()))
        } else if owner == Owner::Project
            && !self.is_in_a_root(&resolved)
            && !super::instructions::stays_in_place(path, &resolved)
        {
            Err(io::Error::other("a symlink leads it outside the roots"))
        } else {
            Ok(resolved)
        }
    }

    /// The names in a folder, sorted. One that is not there has none.
    pub(super) fn list(&mut self, folder: &Path, owner: Owner) -> Vec<OsString> {
        let listed = self
            .locate(folder, owner)
            .and_then(|it| Dir::open(it)?.entries());
        let mut names = self.unless_absent(folder, listed).unwrap_or_default();
        names.sort();
        names
    }

    /// A file's first `limit` bytes, and where it is.
    fn bytes(&self, path: &Path, owner: Owner, limit: usize) -> io::Result<(PathBuf, Vec<u8>)> {
        let resolved = self.locate(path, owner)?;
        let name = resolved.file_name().ok_or(ErrorKind::IsADirectory)?;
        let file = Dir::search(resolved.parent().unwrap_or(&resolved))?.read(name)?;
        let mut bytes = Vec::new();
        file.take(limit as u64).read_to_end(&mut bytes)?;
        Ok((resolved, bytes))
    }

    /// A file of the project's, of at most `limit + 1` bytes. The user is told if it cannot be read.
    pub(crate) fn attachment(&mut self, name: &str, limit: usize) -> Option<Vec<u8>> {
        let path = self
            .policy
            .workspace()
            .join(self.policy.kept(name.as_ref()));
        let read = match self.is_in_a_root(&resolve(&path)) || !path.exists() {
            true => self.bytes(&path, Owner::Project, limit + 1),
            false => Err(io::Error::other("it is outside the roots")),
        };
        self.unless_absent(&path, read).map(|(_, bytes)| bytes)
    }

    /// A file's text, masked. The user is told of any part that is left out.
    pub(super) fn text(&mut self, path: &Path, owner: Owner) -> io::Result<String> {
        // The mask has to see the whole of a secret that lies across the cut, in UTF-16 too.
        let (resolved, bytes) = self.bytes(path, owner, 4 * MOST_BYTES)?;
        let is_whole = bytes.len() < 4 * MOST_BYTES;
        let mut text = String::with_capacity(3 * (bytes.len() + 2));
        let mut decoder = encoding_rs::UTF_8.new_decoder();
        let (.., is_malformed) = decoder.decode_to_string(&bytes, &mut text, is_whole);
        if is_malformed || text.contains('\0') {
            let what = format!(
                "is not valid {} text, so the model gets parts of it garbled; save it as UTF-8",
                decoder.encoding().name()
            );
            self.tell(path, &what);
        }
        let mut text = self.sandbox.mask(resolved, &with_line_feeds(&text));
        let kept = MOST_BYTES.min(if is_whole { text.len() } else { text.len() / 2 });
        if kept < text.len() {
            let what = format!("is long, so the model gets only its first {kept} bytes");
            self.tell(path, &what);
            text.truncate(text.floor_char_boundary(kept));
        }
        Ok(text)
    }

    /// Only a path that is not there at all goes unmentioned.
    pub(super) fn unless_absent<T>(&mut self, path: &Path, read: io::Result<T>) -> Option<T> {
        if let Err(error) = &read
            && path.symlink_metadata().is_ok()
        {
            self.tell(path, &format!("was left out: {error}"));
        }
        read.ok()
    }

    pub(super) fn tell(&mut self, path: &Path, what: &str) {
        self.notice(format!("{} {what}.", self.name(path)));
    }

    pub(crate) fn notice(&mut self, text: String) {
        self.notices.push(self.sandbox.secrets().mask(&text).into());
    }

    /// `path` as the user would write it.
    pub(super) fn name(&self, path: &Path) -> String {
        let is_outside = !path.starts_with(self.policy.workspace());
        let in_home = (self.policy.home()).and_then(|home| path.strip_prefix(home).ok());
        match in_home.filter(|_| is_outside) {
            Some(rest) => self.policy.display(&Path::new("~").join(rest)),
            None => self.policy.display(path),
        }
    }
}
