//! The tools reach what the policy allows, and nothing else.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_files::{CommandView, ErrorCode};
use pinfold_testkit::{CANARY, as_each_user, write};
use serde_json::{Value, json};

use crate::rig::Rig;

fn reads(path: &str) -> Vec<(&'static str, Value)> {
    vec![
        ("read_file", json!({"path": path})),
        ("grep", json!({"pattern": ".", "path": path})),
        (
            "apply_patch",
            json!({"patch": format!("diff --git a/x b/y\ncopy from {path}\ncopy to copied\n")}),
        ),
    ]
}

fn writes(path: &str) -> Vec<(&'static str, Value)> {
    let edit = json!({"old_string": "canary", "new_string": "canary!"});
    let envelope =
        |body: String| json!({"patch": format!("*** Begin Patch\n{body}\n*** End Patch")});
    vec![
        (
            "edit_file",
            json!({"path": path, "old_string": "canary", "new_string": "canary!"}),
        ),
        ("multi_edit", json!({"path": path, "edits": [edit]})),
        (
            "apply_patch",
            envelope(format!("*** Update File: {path}\n+more")),
        ),
        ("write_file", json!({"path": path, "content": CANARY})),
    ]
}

#[test]
fn no_spelling_of_a_path_leaves_the_roots() {
    as_each_user(|| {
        for allowed in [false, true] {
            let rig = Rig::with(|_, options| options.allow_outside_workspace = allowed);
            rig.link("file", rig.outside.join("canary"));
            rig.link("folder", "../outside");
            let absolute = rig.outside.join("canary");
            for path in [
                "../outside/canary",
                absolute.to_str().unwrap(),
                "file",
                "folder/canary",
                "none/../folder/canary",
                "~/../outside/canary",
            ] {
                for (tool, args) in reads(path).into_iter().chain(writes(path)) {
                    match allowed {
                        true => drop(rig.ok(tool, args)),
                        false => drop(rig.fails(tool, args, ErrorCode::PathEscape)),
                    }
                }
                let _ = std::fs::remove_file(rig.workspace.join("copied"));
            }
            for (tool, args) in [
                ("list_dir", json!({"path": "folder"})),
                ("glob", json!({"pattern": "../outside/*"})),
                (
                    "write_file",
                    json!({"path": "folder/new/file", "content": ""}),
                ),
            ] {
                let code = rig.call(tool, args).err().map(|error| error.code());
                assert_eq!(code, (!allowed).then_some(ErrorCode::PathEscape));
            }
            assert_eq!(rig.ok("grep", json!({"pattern": CANARY})), "(no matches)");
        }
    });
}

#[test]
fn a_refusal_names_the_way_forward_and_not_what_exists() {
    let rig = Rig::new();
    let refusal = |path: &str| {
        let error = rig.fails("read_file", json!({"path": path}), ErrorCode::PathEscape);
        error.message().replace(path, "PATH")
    };
    let message = refusal("../outside/canary");
    assert!(
        message.contains("--read-root") && message.contains("$TMPDIR"),
        "{message}"
    );
    assert_eq!(refusal("../outside/absent"), message);
    assert_eq!(refusal("../outside/canary/beneath"), message);

    let scratch = rig.paths.add_scratch(&rig.outside).unwrap();
    rig.ok("write_file", json!({"path": "$TMPDIR/note", "content": ""}));
    assert!(scratch.join("note").exists());
}

#[test]
fn hidden_and_read_only_paths_hold_even_when_the_tools_may_leave() {
    as_each_user(|| {
        let rig = Rig::with(|world, options| {
            for name in ["secre\u{301}t", "vault/key", "fixed", "open"] {
                world.write(name, CANARY);
            }
            write(world.outside.join("fixed"), CANARY);
            options.allow_outside_workspace = true;
            options.hidden = ["secre\u{301}t", "vault", "later", "../outside/canary"]
                .map(Into::into)
                .into();
            options.read_only = ["fixed", "../outside/fixed"].map(Into::into).into();
        });
        rig.link("alias", "vault/key");
        let denied = |calls: Vec<(&str, Value)>, reason: &str| {
            for (tool, args) in calls {
                assert_eq!(
                    rig.fails(tool, args, ErrorCode::Denied).to_json()["reason"],
                    reason
                );
            }
        };
        for path in [
            "secre\u{301}t",
            "secr\u{e9}t",
            "vault/key",
            "alias",
            "later",
            "../outside/canary",
        ] {
            denied([reads(path), writes(path)].concat(), "hidden");
        }
        for path in ["fixed", "../outside/fixed"] {
            denied(writes(path), "read_only");
            let rename = format!(
                "*** Begin Patch\n*** Update File: {path}\n*** Move to: free\n*** End Patch"
            );
            denied(vec![("apply_patch", json!({"patch": rename}))], "read_only");
            assert!(rig.ok("read_file", json!({"path": path})).contains(CANARY));
        }
        assert_eq!(rig.ok("list_dir", json!({})), "fixed\t15\nopen\t15");
        assert_eq!(rig.ok("glob", json!({"pattern": "**"})).lines().count(), 2);
        let found = rig.ok("grep", json!({"pattern": CANARY, "path": ".."}));
        assert_eq!(
            found,
            format!("{}/fixed\nfixed\nopen", rig.outside.display())
        );
    });
}

/// Commands see `real` under the name `seen`.
struct View {
    seen: PathBuf,
    real: PathBuf,
}

impl CommandView for View {
    fn open(&self, path: &Path) -> Option<(PathBuf, OwnedFd)> {
        let folder = std::fs::File::open(&self.real)
            .ok()
            .filter(|_| path.starts_with(&self.seen))?;
        Some((self.seen.clone(), folder.into()))
    }
}

#[test]
fn what_commands_see_can_be_read_and_leads_nowhere_else() {
    let mut rig = Rig::with(|_, options| options.hidden = vec!["../tmp/secret".into()]);
    let (seen, real) = (rig.root.join("tmp"), rig.root.join("private"));
    write(seen.join("hosts-own"), CANARY);
    write(real.join("log/out"), "left behind");
    write(real.join("secret"), CANARY);
    rig.write("mine", "in the workspace");
    for (name, target) in [
        ("near", seen.join("log")),
        ("home", rig.workspace.clone()),
        ("far", rig.outside.clone()),
        ("up", "..".into()),
    ] {
        std::os::unix::fs::symlink(target, real.join(name)).unwrap();
    }
    let at = |name: &str| json!({"path": seen.join(name)});
    rig.fails("read_file", at("log/out"), ErrorCode::PathEscape);

    rig.files = rig.files.with_view(Arc::new(View {
        seen: seen.clone(),
        real,
    }));
    assert_eq!(rig.ok("read_file", at("near/out")), "     1\tleft behind");
    assert_eq!(
        rig.ok("read_file", at("home/mine")),
        "     1\tin the workspace"
    );
    let found = rig.ok(
        "grep",
        json!({"pattern": ".", "path": seen, "output_mode": "content"}),
    );
    assert_eq!(found, format!("{}/log/out:1:left behind", seen.display()));
    rig.fails("read_file", at("hosts-own"), ErrorCode::PathEscape);
    rig.fails("read_file", at("secret"), ErrorCode::Denied);
    for escape in ["far/canary", "up/outside/canary", "../outside/canary"] {
        rig.fails("read_file", at(escape), ErrorCode::PathEscape);
    }
    rig.fails(
        "write_file",
        json!({"path": seen.join("log/out"), "content": ""}),
        ErrorCode::PathEscape,
    );
}

#[test]
fn the_folder_above_a_root_stays_outside_though_commands_see_it() {
    let mut rig = Rig::new();
    let (seen, real) = (rig.root.clone(), rig.outside.clone());
    rig.files = rig.files.with_view(Arc::new(View { seen, real }));
    rig.ok("read_file", json!({"path": "../canary"}));
    rig.fails("list_dir", json!({"path": ".."}), ErrorCode::PathEscape);
}

#[cfg(target_os = "linux")]
mod races {
    use std::sync::atomic::{AtomicBool, Ordering};

    use rustix::fs::{CWD, RenameFlags, renameat_with};

    use super::*;
    use crate::rig::tree;

    /// Swaps `folder` with a link to the outside, and `file` with a link to the canary, until
    /// `attempt` has had enough.
    fn while_swapping(rig: &Rig, mut attempt: impl FnMut() -> bool) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        rig.write("folder/canary", "harmless");
        rig.write("file", "harmless");
        rig.link("folder.twin", &rig.outside);
        rig.link("file.twin", rig.outside.join("canary"));
        let stop = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let _stop = Stop(&stop);
            scope.spawn(|| {
                while !stop.load(Ordering::Relaxed) {
                    for name in ["folder", "file"].map(|name| rig.workspace.join(name)) {
                        renameat_with(
                            CWD,
                            &name,
                            CWD,
                            name.with_extension("twin"),
                            RenameFlags::EXCHANGE,
                        )
                        .unwrap();
                    }
                }
            });
            assert!((0..50_000_000).any(|_| attempt()), "the race never came up");
        });
    }

    #[test]
    fn checking_and_then_opening_loses_the_race() {
        let rig = Rig::new();
        let path = rig.workspace.join("folder/canary");
        while_swapping(&rig, || {
            let inside = path
                .canonicalize()
                .is_ok_and(|real| real.starts_with(&rig.workspace));
            inside && std::fs::read_to_string(&path).is_ok_and(|text| text == CANARY)
        });
    }

    #[test]
    fn a_symlink_swapped_during_a_call_never_leads_outside() {
        as_each_user(|| {
            let rig = Rig::new();
            write(rig.outside.join("only-outside"), "");
            let before = tree(&rig.outside);
            // Calls that passed the check and then met the link: the ones that could have leaked.
            let (mut rounds, mut caught) = (0, 0);
            while_swapping(&rig, || {
                for (tool, args) in [
                    ("read_file", json!({"path": "folder/canary"})),
                    ("read_file", json!({"path": "file"})),
                    ("list_dir", json!({"path": "folder"})),
                    ("glob", json!({"pattern": "**"})),
                    ("grep", json!({"pattern": ".", "output_mode": "content"})),
                    (
                        "edit_file",
                        json!({"path": "folder/canary", "old_string": "canary-5f1d", "new_string": ""}),
                    ),
                    (
                        "write_file",
                        json!({"path": format!("folder/{}/new", rounds % 9), "content": ""}),
                    ),
                ] {
                    let result = rig.call(tool, args);
                    let code = result.as_ref().err().map(|error| error.code());
                    caught += usize::from(matches!(
                        code,
                        Some(ErrorCode::IoError | ErrorCode::NotAFile)
                    ));
                    let said = format!("{result:?}");
                    assert!(
                        !said.contains(CANARY) && !said.contains("only-outside"),
                        "{tool}: {said}"
                    );
                }
                rounds += 1;
                rounds >= 150 && caught >= 20
            });
            assert_eq!(tree(&rig.outside), before);
        });
    }
}
