//! FIFOs, loops, full disks and vanished folders give an error: no hang, and no half-written file.

use std::os::unix::fs::PermissionsExt;

use pinfold_files::ErrorCode;
use pinfold_testkit::{as_each_user, program};
use serde_json::json;

use crate::rig::{Rig, tree};

fn each_file_tool_fails(rig: &Rig, path: &str, code: ErrorCode) {
    rig.fails("read_file", json!({"path": path}), code);
    rig.fails("grep", json!({"pattern": "x", "path": path}), code);
    rig.fails("list_dir", json!({"path": path}), code);
    rig.fails("write_file", json!({"path": path, "content": "x"}), code);
    rig.fails(
        "edit_file",
        json!({"path": path, "old_string": "x", "new_string": "y"}),
        code,
    );
    rig.fails(
        "apply_patch",
        json!({"patch": format!("--- {path}\n+++ {path}\n@@\n+x\n")}),
        code,
    );
}

#[test]
fn a_fifo_or_socket_is_not_a_file() {
    let Some(mkfifo) = program("mkfifo") else {
        return;
    };
    let rig = Rig::new();
    assert!(
        rig.command(mkfifo)
            .args(["fifo", ".gitignore"])
            .status()
            .unwrap()
            .success()
    );
    let _listener = std::os::unix::net::UnixListener::bind(rig.workspace.join("socket")).unwrap();
    each_file_tool_fails(&rig, "fifo", ErrorCode::NotAFile);
    each_file_tool_fails(&rig, "socket", ErrorCode::NotAFile);
    assert_eq!(rig.ok("grep", json!({"pattern": "x"})), "(no matches)");
}

#[test]
fn a_symlink_loop_is_an_error_and_no_trap_for_searches() {
    let rig = Rig::new();
    rig.link("a", "b");
    rig.link("b", "a");
    rig.link("self", ".");
    rig.write("f", "x");
    each_file_tool_fails(&rig, "a", ErrorCode::IoError);
    assert_eq!(rig.ok("glob", json!({"pattern": "**"})), "f");
    assert_eq!(rig.ok("list_dir", json!({})), "self/\na\t1\nb\t1\nf\t1");
}

#[test]
fn a_deleted_workspace_is_named_and_not_made_again() {
    let rig = Rig::with(|_, options| options.allow_outside_workspace = true);
    std::fs::remove_dir(&rig.workspace).unwrap();
    each_file_tool_fails(&rig, "d/f", ErrorCode::IoError);
    let error = rig.fails("glob", json!({"pattern": "*"}), ErrorCode::IoError);
    assert!(error.message().contains("no longer exists"), "{error}");
}

#[test]
fn a_patch_that_cannot_write_its_last_file_changes_none() {
    as_each_user(|| {
        let rig = Rig::new();
        rig.write("f", "a\n");
        let folder = rig.write("shut/g", "a\n").with_file_name("");
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o555)).unwrap();
        let patch = json!({"patch": "*** Begin Patch\n*** Update File: f\n+b\n*** Add File: d/e/new\n+c\n*** Delete File: shut/g\n*** End Patch"});
        if rustix::process::geteuid().is_root() {
            rig.ok("apply_patch", patch);
            assert_eq!(tree(&rig.workspace).len(), 5);
        } else {
            rig.fails("apply_patch", patch, ErrorCode::IoError);
        }
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    });
}

#[cfg(target_os = "linux")]
mod mounts {
    use std::process::Command;

    use pinfold_testkit::cannot_run;

    use super::*;

    /// Runs the current test again in a mount namespace of its own, where `test` may mount.
    fn with_own_mounts(test: impl FnOnce()) {
        const INSIDE: &str = "PINFOLD_TEST_OWN_MOUNTS";
        if std::env::var_os(INSIDE).is_some() {
            return test();
        }
        let Some(unshare) = program("unshare") else {
            return;
        };
        if !Command::new(&unshare)
            .args(["-Urm", "true"])
            .status()
            .expect("it starts")
            .success()
        {
            return cannot_run("user namespaces are not allowed");
        }
        let output = Command::new(unshare)
            .arg("-Urm")
            .arg(std::env::current_exe().expect("this program"))
            .args([
                "--exact",
                std::thread::current().name().expect("a test's thread"),
            ])
            .env(INSIDE, "1")
            .output()
            .expect("it starts");
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(stdout.contains("1 passed"), "{stdout}");
    }

    fn unmount(path: &std::path::Path) {
        rustix::mount::unmount(path, rustix::mount::UnmountFlags::DETACH).expect("it unmounts");
    }

    #[test]
    fn a_full_disk_leaves_every_file_whole() {
        with_own_mounts(|| {
            let rig = Rig::new();
            let flags = rustix::mount::MountFlags::empty();
            rustix::mount::mount("small", &rig.workspace, "tmpfs", flags, c"size=64k").unwrap();
            rig.write("f", "a\n");
            let big = "x".repeat(100_000);
            let patch = format!(
                "*** Begin Patch\n*** Update File: f\n+b\n*** Add File: d/big\n+{big}\n*** End Patch"
            );
            for (tool, args) in [
                ("write_file", json!({"path": "f", "content": big})),
                ("write_file", json!({"path": "d/e/new", "content": big})),
                (
                    "edit_file",
                    json!({"path": "f", "old_string": "a", "new_string": big}),
                ),
                ("apply_patch", json!({"patch": patch})),
            ] {
                let error = rig.fails(tool, args, ErrorCode::IoError);
                assert!(error.message().contains("No space left"), "{error}");
            }
            rig.ok("write_file", json!({"path": "f", "content": "small"}));
            unmount(&rig.workspace);
        });
    }

    #[test]
    fn a_write_needs_no_proc() {
        with_own_mounts(|| {
            let rig = Rig::new();
            let file = rig.write("f", "old");
            std::fs::set_permissions(&file, PermissionsExt::from_mode(0o751)).unwrap();
            let flags = rustix::mount::MountFlags::empty();
            rustix::mount::mount("empty", "/proc", "tmpfs", flags, None).unwrap();
            rig.ok("write_file", json!({"path": "f", "content": "new"}));
            assert_eq!(rig.read("f"), "new");
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o751);
            assert_eq!(tree(&rig.workspace).len(), 1);
        });
    }

    #[test]
    fn a_mount_point_is_an_error_and_the_files_before_it_are_put_back() {
        with_own_mounts(|| {
            let rig = Rig::new();
            let [_, _, source, mounted] =
                ["f", "gone", "source", "mounted"].map(|name| rig.write(name, "a\n"));
            rustix::mount::mount_bind(&source, &mounted).unwrap();
            let patch = json!({"patch": "*** Begin Patch\n*** Update File: f\n+b\n*** Delete File: gone\n*** Add File: d/new\n+c\n\
                                         *** Update File: mounted\n+b\n*** End Patch"});
            let error = rig.fails("apply_patch", patch.clone(), ErrorCode::IoError);
            assert!(error.message().contains("mount point"), "{error}");
            unmount(&mounted);
            rig.ok("apply_patch", patch);
        });
    }
}
