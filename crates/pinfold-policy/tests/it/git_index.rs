//! Git's index, as git writes it and as a command could.

use std::path::{Path, PathBuf};

use pinfold_policy::git::index::{Cached, read};
use pinfold_testkit::{World, git};

fn entries(index: &[u8], hash_length: usize) -> Option<Vec<(PathBuf, usize)>> {
    let mut found = Vec::new();
    let note = |path: &Path, cached: Cached| found.push((path.to_owned(), cached.size as usize));
    read(index, hash_length, note).map(|()| found)
}

#[test]
fn every_version_and_hash_is_read_and_no_cut_of_it_panics() {
    let long = format!("dir/{}", "x".repeat(200));
    let names = ["a", "dir/four", &long, "z"];
    for (format, hash_length) in [("sha1", 20), ("sha256", 32)] {
        let world = World::new();
        let git = |arguments: &[&str]| git(&world.workspace, arguments);
        git(&["init", "--object-format", format]);
        for name in names {
            world.write(name, name);
        }
        git(&["add", "."]);
        git(&["update-index", "--skip-worktree", "a"]);
        for version in ["3", "4"] {
            git(&["update-index", "--index-version", version]);
            let index = std::fs::read(world.workspace.join(".git/index")).unwrap();
            assert_eq!(
                entries(&index, hash_length).unwrap(),
                names.map(|name| (name.into(), name.len()))
            );
            assert!((0..300).all(|cut| entries(&index[..cut], hash_length).is_none()));
        }
    }
}

/// An index of version 4, in which each name is appended to the one before it.
fn forged(names: &[&str]) -> Vec<u8> {
    let count = u32::try_from(names.len()).unwrap().to_be_bytes();
    let entries = names
        .iter()
        .map(|name| [&[0; 63], name.as_bytes(), b"\0"].concat());
    let header = [b"DIRC\0\0\0\x04".as_slice(), &count].concat();
    header.into_iter().chain(entries.flatten()).collect()
}

#[test]
fn an_index_is_refused_for_a_name_that_leaves_the_work_tree_or_is_too_long() {
    let long = "x".repeat(4095);
    for (names, is_read) in [
        (&["a", "/b"][..], true),
        (&["../a"], false),
        (&["/a"], false),
        (&[&long], true),
        (&[&long, "x"], false),
    ] {
        assert_eq!(entries(&forged(names), 20).is_some(), is_read, "{names:?}");
    }
}
