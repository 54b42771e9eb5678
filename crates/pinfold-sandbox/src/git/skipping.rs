//! Makes git pass over hidden files where no mount can stand in for them.
//!
//! Commands read a copy of the index in which those files are marked `skip-worktree`, and the marks
//! are taken off an index that they save. The host's git never sees them.

use std::collections::HashSet;
use std::path::Path;

use pinfold_policy::{Access, PathPolicy};

use super::stand_ins::hash_length;
use super::{folder, index};

pub(crate) const LARGEST_INDEX: u64 = 512 << 20;

const HEADER: usize = 12;
const STAT_DATA: usize = 40;
const SHA_1: usize = 20;

/// In an entry's flags: a second word of flags follows.
const EXTENDED: u16 = 0x4000;
/// In that second word.
const SKIP_WORKTREE: u16 = 0x4000;

/// The index of a work tree that holds hidden paths.
pub(crate) struct Index<'a> {
    policy: &'a PathPolicy,
    path: &'a Path,
    top: &'a Path,
    hash_length: usize,
}

impl<'a> Index<'a> {
    pub(crate) fn at(policy: &'a PathPolicy, path: &'a Path) -> Option<Self> {
        let git_dir = path.parent().filter(|_| path.ends_with("index"))?;
        let mut repositories = policy.repositories().iter();
        let top = (repositories.find(|it| it.git_dir == git_dir)?.work_tree).as_deref()?;
        let mut hidden = policy
            .masks()
            .iter()
            .filter(|it| it.access == Access::Hidden);
        hidden.any(|mask| mask.path.starts_with(top)).then(|| Self {
            policy,
            path,
            top,
            hash_length: hash_length(policy, git_dir),
        })
    }

    /// What commands should read, if that is not the file itself.
    pub(crate) fn marked(&self) -> Option<Vec<u8>> {
        let saved = folder::read(self.path, LARGEST_INDEX).ok()?;
        rewrite(&saved, self.hash_length, |name, is_marked| {
            is_marked || self.hides(name)
        })
    }

    /// What to save in place of `proposed`, if that has marks which are not the user's own.
    pub(crate) fn unmarked(&self, proposed: &[u8]) -> Option<Vec<u8>> {
        let mut users = HashSet::new();
        let saved = folder::read(self.path, LARGEST_INDEX).unwrap_or_default();
        rewrite(&saved, self.hash_length, |name, is_marked| {
            users.extend(is_marked.then(|| name.to_owned()));
            is_marked
        });
        rewrite(proposed, self.hash_length, |name, is_marked| {
            is_marked && (users.contains(name) || !self.hides(name))
        })
    }

    fn hides(&self, name: &Path) -> bool {
        self.policy.access(&self.top.join(name), false) == Access::Hidden
    }
}

/// Gives each entry the mark that `wanted` says. `None` if that changes nothing or cannot be done.
fn rewrite(
    index: &[u8],
    hash_length: usize,
    mut wanted: impl FnMut(&Path, bool) -> bool,
) -> Option<Vec<u8>> {
    let mut names = Vec::new();
    index::read(index, hash_length, |name, _| names.push(name.to_owned()))?;
    let mut rest = index.get(..index.len().checked_sub(hash_length)?)?;
    let mut new = rest.split_off(..HEADER)?.to_vec();
    let is_packed = new[7] == 4;
    let (mut is_changed, mut is_extended) = (false, false);
    for name in names {
        let (start, new_start) = (rest.len(), new.len());
        new.extend(rest.split_off(..STAT_DATA + hash_length)?);
        let flags = half_word(&mut rest)?;
        let had = match flags & EXTENDED {
            0 => 0,
            _ => half_word(&mut rest)?,
        };
        let more = match wanted(&name, had & SKIP_WORKTREE != 0) {
            true => had | SKIP_WORKTREE,
            false => had & !SKIP_WORKTREE,
        };
        is_changed |= more != had;
        is_extended |= more != 0;
        match more {
            0 => new.extend((flags & !EXTENDED).to_be_bytes()),
            _ => new.extend(
                [flags | EXTENDED, more]
                    .map(u16::to_be_bytes)
                    .as_flattened(),
            ),
        }
        if is_packed {
            new.extend(rest.split_off(..=rest.iter().position(|byte| byte & 0x80 == 0)?)?);
        }
        new.extend(rest.split_off(..rest.iter().position(|&byte| byte == 0)?)?);
        let padding = |length: usize| if is_packed { 1 } else { 8 - length % 8 };
        rest.split_off(..padding(start - rest.len()))?;
        new.resize(new.len() + padding(new.len() - new_start), 0);
    }
    if !is_changed {
        return None;
    } else if !is_packed {
        new[7] = if is_extended { 3 } else { 2 };
    }
    while !rest.is_empty() {
        let length = u32::from_be_bytes(*rest.get(4..)?.first_chunk()?) as usize;
        let extension = rest.split_off(..length.checked_add(8)?)?;
        match &extension[..4] {
            // Most entries of a split index are in another file.
            b"link" => return None,
            // These only speed up reading, by offsets that have just moved.
            b"EOIE" | b"IEOT" => {}
            _ => new.extend(extension),
        }
    }
    match hash_length {
        SHA_1 => new.extend(sha1_smol::Sha1::from(&new).digest().bytes()),
        // Every git with lasting support for SHA-256 reads zeros as "not computed".
        _ => new.resize(new.len() + hash_length, 0),
    }
    Some(new)
}

fn half_word(rest: &mut &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use pinfold_testkit::{World, git};

    use super::*;

    #[test]
    fn marks_go_on_and_come_off_exactly_as_git_does_it() {
        for version in ["2", "4"] {
            let world = World::new();
            let git = |arguments: &[&str]| git(&world.workspace, arguments);
            let read = || std::fs::read(world.workspace.join(".git/index")).unwrap();
            git(&["init"]);
            for name in ["a", "dir/1", "dir/22.key", "dir/333.key", "z.key"] {
                let file = std::fs::File::open(world.write(name, name)).unwrap();
                // Git changes the entry of a file that is as new as the index.
                file.set_modified(std::time::UNIX_EPOCH).unwrap();
            }
            git(&["add", "."]);
            git(&["update-index", "--index-version", version]);
            let plain = read();
            git(&[
                "update-index",
                "--skip-worktree",
                "dir/22.key",
                "dir/333.key",
                "z.key",
            ]);

            let is_key = |name: &Path, _| name.extension().is_some();
            assert_eq!(rewrite(&plain, SHA_1, is_key), Some(read()));
            assert_eq!(rewrite(&read(), SHA_1, is_key), None);
            assert_eq!(rewrite(&read(), SHA_1, |_, _| false).as_ref(), Some(&plain));
            assert!((0..plain.len()).all(|cut| rewrite(&plain[..cut], SHA_1, is_key).is_none()));
        }
    }
}
