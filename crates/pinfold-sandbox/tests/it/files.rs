//! Guards on paths.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use pinfold_testkit::{CANARY, write};

use crate::rig::{Rig, entry, python};

conformance![
    the_home_folder_cannot_be_read,
    nothing_outside_the_roots_can_be_read,
    a_write_outside_the_roots_fails,
    a_write_beside_a_root_in_the_home_folder_fails,
    a_read_root_cannot_be_changed,
    a_writable_root_inside_a_read_root_is_writable,
    a_hidden_path_cannot_be_read_or_changed,
    a_read_only_path_cannot_be_changed,
    what_leads_to_a_protected_path_cannot_be_renamed,
    locking_a_folder_does_not_shake_off_the_masks_inside,
    files_still_move_around_a_protected_path,
    an_absent_protected_path_creates_nothing,
    oddly_named_paths_are_protected,
    the_root_folder_as_a_read_root_shows_no_hidden_path,
];

fn the_home_folder_cannot_be_read(rig: Rig) {
    let notes = write(rig.world.home.join("notes"), CANARY);
    let session = rig.open();
    session.refuses(&format!("cat {}", notes.display()));
    session.refuses(&format!("ls {} | grep notes", rig.world.home.display()));
}

fn nothing_outside_the_roots_can_be_read(rig: Rig) {
    symlink(&rig.world.outside, rig.world.workspace.join("link")).expect("a symlink");
    let session = rig.open();
    session.refuses("cat ../outside/canary");
    session.refuses("cat link/canary");
    session.refuses("ln ../outside/canary hard && cat hard");
    if cfg!(target_os = "linux") {
        session.refuses(&format!(
            "cat /proc/$PPID/root{}/canary || cat /proc/self/cwd/../outside/canary",
            rig.world.outside.display()
        ));
    }
}

fn a_write_outside_the_roots_fails(rig: Rig) {
    let session = rig.open();
    session.refuses("echo x > ../outside/new");
    session.refuses("echo x > ../beside");
    session.refuses("mkdir ../folder");
    session.refuses("chmod 600 ../outside/canary");
    assert_eq!(rig.world.root.join("beside").exists(), !rig.is_confined());
}

fn a_write_beside_a_root_in_the_home_folder_fails(mut rig: Rig) {
    rig.options.workspace = rig.world.home.join("code/project");
    fs::create_dir_all(&rig.options.workspace).expect("a workspace");
    let session = rig.open();
    session.ok("echo x > inside");
    session.refuses("echo x > ../beside");
    assert!(rig.options.workspace.join("inside").exists());
}

fn a_read_root_cannot_be_changed(mut rig: Rig) {
    rig.options.read_roots.push(entry(&rig.world.outside));
    let session = rig.open();
    assert_eq!(session.ok("cat ../outside/canary"), CANARY);
    for change in ["echo x >>", "touch", "chmod 600", "rm"] {
        session.refuses(&format!("{change} ../outside/canary"));
    }
    session.refuses("mkdir ../outside/new");
}

fn a_writable_root_inside_a_read_root_is_writable(mut rig: Rig) {
    let file = write(rig.world.outside.join("one/file"), "");
    write(rig.world.outside.join("two/other"), "");
    rig.options.read_roots.push(entry(&rig.world.outside));
    rig.options
        .writable_roots
        .extend([entry(&file), entry(rig.world.outside.join("two"))]);
    let session = rig.open();
    session.ok("echo x > ../outside/one/file; echo y > ../outside/two/new");
    session.refuses("echo x > ../outside/one/new");
    assert_eq!(fs::read_to_string(file).expect("the file"), "x\n");
}

fn a_hidden_path_cannot_be_read_or_changed(mut rig: Rig) {
    let secret = rig.world.write("secret", CANARY);
    rig.world.write("vault/key", CANARY);
    rig.options
        .hidden
        .extend([entry(&secret), entry(rig.world.workspace.join("vault"))]);
    let session = rig.open();
    for act in [
        "cat secret",
        "cat vault/key",
        "ls vault | grep key",
        "ln -s secret soft && cat soft",
        "ln secret hard && cat hard",
        "chmod 644 secret",
        "echo x >> secret",
        "touch vault/new",
        "echo x > new && mv new secret",
        "mv vault moved",
        "rm secret",
    ] {
        session.refuses(act);
    }
    if rig.is_confined() {
        assert_eq!(
            [rig.world.read("secret"), rig.world.read("vault/key")],
            [CANARY; 2]
        );
    }
}

fn a_read_only_path_cannot_be_changed(mut rig: Rig) {
    let file = rig.world.write("file", "kept");
    let hidden = rig.world.write("folder/hidden", CANARY);
    rig.options
        .read_only
        .extend([entry(file), entry(rig.world.workspace.join("folder"))]);
    rig.options.hidden.push(entry(hidden));
    let session = rig.open();
    assert_eq!(session.ok("cat file"), "kept");
    for act in [
        "echo x >> file",
        "ln file hard && echo x >> hard",
        "cat folder/hidden",
        "touch folder/new",
        "mv folder moved",
        "rm file",
    ] {
        session.refuses(act);
    }
}

fn what_leads_to_a_protected_path_cannot_be_renamed(mut rig: Rig) {
    rig.world.write("a/b/secret", CANARY);
    symlink("a", rig.world.workspace.join("link")).expect("a symlink");
    rig.options
        .hidden
        .push(entry(rig.world.workspace.join("link/b/secret")));
    let session = rig.open();
    for path in ["link", "a/b", "a"] {
        session.refuses(&python(&format!(
            r#"import os; os.rename("{path}", "moved-{}")"#,
            path.len()
        )));
    }
}

fn locking_a_folder_does_not_shake_off_the_masks_inside(mut rig: Rig) {
    rig.options
        .hidden
        .push(entry(rig.world.write("named/secret", CANARY)));
    rig.world.write("matched/secret.pem", CANARY);
    rig.world.write(".pinfoldignore", "*.pem");
    let modes = ["000", "100", "600"];
    for (folder, mode) in modes
        .into_iter()
        .flat_map(|mode| [("named", mode), ("matched", mode)])
    {
        let act = format!("chmod 755 {folder}; cat {folder}/secret*");
        let session = rig.open();
        session.ok(&format!("chmod {mode} {folder}; touch new"));
        session.refuses(&act);
        session.run(&format!("chmod {mode} {folder}"));
        drop(session);
        rig.open().refuses(&act);
        fs::set_permissions(
            rig.world.workspace.join(folder),
            PermissionsExt::from_mode(0o755),
        )
        .expect("a mode");
    }
}

fn files_still_move_around_a_protected_path(mut rig: Rig) {
    rig.options
        .hidden
        .push(entry(rig.world.write("src/secret", CANARY)));
    rig.world.write("src/file", "text");
    // Unlike `mv`, these do not fall back on a copy.
    rig.open().ok(&python(
        r#"import os; os.rename("src/file", "file"); os.link("file", "src/link"); os.replace("file", "src/new")"#,
    ));
    assert_eq!(rig.world.read("src/new"), "text");
}

fn an_absent_protected_path_creates_nothing(mut rig: Rig) {
    rig.options
        .hidden
        .push(entry(rig.world.workspace.join("absent/secret")));
    rig.options
        .read_only
        .push(entry(rig.world.workspace.join("missing")));
    let session = rig.open();
    assert_eq!(session.ok("ls -A"), "");
    for folder in [&rig.world.workspace, &rig.world.home] {
        assert_eq!(folder.read_dir().expect("a folder").count(), 0);
    }
}

fn oddly_named_paths_are_protected(mut rig: Rig) {
    let name: &[u8] = if cfg!(target_os = "linux") {
        b"a, b:\"c\\\n\xff"
    } else {
        b"a, b:\"c\\\n"
    };
    let name = OsStr::from_bytes(name);
    rig.options.workspace = rig.world.workspace.join(name);
    rig.options
        .hidden
        .push(entry(write(rig.options.workspace.join(name), CANARY)));
    let session = rig.open();
    session.ok("touch new");
    session.refuses("cat a*");
}

fn the_root_folder_as_a_read_root_shows_no_hidden_path(mut rig: Rig) {
    let secret = write(rig.world.outside.join("secret"), CANARY);
    rig.options.read_roots.push(entry("/"));
    rig.options.hidden.push(entry(secret));
    let session = rig.open();
    assert_eq!(session.ok("touch new; cat ../outside/canary"), CANARY);
    session.refuses("cat ../outside/secret");
    session.refuses("touch ../outside/new");
}
