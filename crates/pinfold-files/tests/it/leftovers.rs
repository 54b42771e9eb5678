//! What a writer that is killed leaves behind, and who clears it away.

use pinfold_files::{Dir, Staged};
use pinfold_policy::{PathEntry, Source};
use serde_json::json;

use crate::rig::{Rig, tree};

const LEFTOVER: &str = ".pinfold-tmp-0123456789abcdef";

#[cfg(target_os = "linux")]
#[test]
fn a_file_has_no_name_until_it_is_whole() {
    let rig = Rig::new();
    let folder = Dir::open(&rig.workspace).unwrap();
    let draft = pinfold_files::Draft::write(&folder, 0o600, |file| file.set_len(3)).unwrap();
    assert!(tree(&rig.workspace).is_empty());
    draft.stage().unwrap().replace("f").unwrap();
    assert_eq!(rig.bytes("f"), [0; 3]);
}

#[test]
fn the_next_write_in_a_folder_removes_leftovers_and_nothing_else() {
    const READ_ONLY: &str = ".pinfold-tmp-ffffffffffffffff";
    let rig = Rig::with(|world, options| {
        let file = world.write(READ_ONLY, "");
        options
            .read_only
            .push(PathEntry::new(file, Source::BuiltIn));
    });
    let [leftover, alike] = [LEFTOVER, ".pinfold-tmp-notes"].map(|name| rig.write(name, ""));
    rig.ok("write_file", json!({"path": "f", "content": "x"}));
    assert!(!leftover.exists());
    assert!(alike.exists() && rig.workspace.join(READ_ONLY).exists());
}

#[test]
fn a_living_writers_file_is_no_leftover() {
    let rig = Rig::new();
    let folder = Dir::open(&rig.workspace).unwrap();
    let (staged, _) = Staged::file(&folder, 0o600).unwrap();
    let write = || rig.ok("write_file", json!({"path": "f", "content": "x"}));
    write();
    assert_eq!(tree(&rig.workspace).len(), 2);

    // As a kill would: the folder is closed, and nothing is removed.
    std::mem::forget(staged);
    drop(folder);
    // Another test's fork can share the folder's descriptor for a moment.
    pinfold_testkit::wait_until("the leftover is removed", || {
        write();
        tree(&rig.workspace).len() == 1
    });
}

#[test]
fn a_patch_may_hold_more_files_than_there_are_descriptors() {
    pinfold_testkit::Descriptors::in_own_process(|descriptors| {
        let rig = Rig::new();
        let files = (0..100).map(|number| format!("*** Add File: {number}\n+x\n"));
        let patch = format!("*** Begin Patch\n{}*** End Patch", String::from_iter(files));
        descriptors.with_spare(64, || rig.ok("apply_patch", json!({"patch": patch})));
        assert_eq!(tree(&rig.workspace).len(), 100);
    });
}
