//! Points virtual environments and launchers at a draft, where commands cannot have it at its
//! origin's path. They would otherwise run the origin's code, and install into its environment.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Draft;
use crate::held::Content;

/// Beside the tree, once that is done.
const RELOCATED: &str = "relocated";

const LARGEST_SCRIPT: u64 = 1 << 20;

impl Draft {
    /// Before the first command that has the draft at the path of its tree.
    pub fn relocate(&self) -> io::Result<()> {
        let mark = self.tree.with_file_name(RELOCATED);
        if mark.exists() {
            return Ok(());
        }
        for folder in &self.lent {
            relocate(&self.tree.join(folder), &self.origin, &self.tree)?;
        }
        File::create(mark).map(drop)
    }
}

/// Makes `to` of `from` wherever an installer writes paths in the resolved `folder`, which is a
/// virtual environment or a `node_modules`.
pub fn relocate(folder: &Path, from: &Path, to: &Path) -> io::Result<()> {
    let packages = entries(&folder.join("lib")).flat_map(|it| entries(&it.join("site-packages")));
    let is_editable_install = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.contains("editable") || name.ends_with(".pth") || name.ends_with(".egg-link")
    };
    let files = (entries(&folder.join("bin")).chain(entries(&folder.join(".bin"))))
        .chain(packages.filter(is_editable_install))
        .chain([folder.join("pyvenv.cfg")]);
    let is_small = |path: &PathBuf| {
        (path.symlink_metadata()).is_ok_and(|it| !it.is_dir() && it.len() <= LARGEST_SCRIPT)
    };
    for path in files.filter(is_small) {
        // What cannot be read without following a symlink is no installer's work.
        let Ok(Some(old)) = Content::at(&path) else {
            continue;
        };
        let bytes = replace(&old.bytes, from, to);
        if bytes != old.bytes && !bytes.contains(&0) {
            Content { bytes, ..old }.write(&path)?;
        }
    }
    Ok(())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|it| it.path())
}

/// `text`, with `to` wherever `from` starts a path.
pub(super) fn replace(text: &[u8], from: &Path, to: &Path) -> Vec<u8> {
    let (from, to) = (from.as_os_str().as_bytes(), to.as_os_str().as_bytes());
    let is_in_a_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte) || *byte > 127;
    let (mut replaced, mut rest) = (Vec::with_capacity(text.len()), text);
    while let [first, others @ ..] = rest {
        match rest.strip_prefix(from) {
            Some(after)
                if !replaced
                    .last()
                    .into_iter()
                    .chain(after.first())
                    .any(is_in_a_name) =>
            {
                replaced.extend(to);
                rest = after;
            }
            _ => {
                replaced.push(*first);
                rest = others;
            }
        }
    }
    replaced
}

#[test]
fn only_a_whole_path_is_replaced() {
    let text = b"#!/w/bin/python /w:'/w' /w2 /w.old /usr/w/x file:///w";
    assert_eq!(
        String::from_utf8_lossy(&replace(text, "/w".as_ref(), "/d".as_ref())),
        "#!/d/bin/python /d:'/d' /w2 /w.old /usr/w/x file:///d"
    );
}
