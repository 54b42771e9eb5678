//! `new`, `list`, `drop` and `restore`, and bad input.

use std::path::Path;

use pinfold_testkit::program;

use super::{Project, TEXT, on_each_backend};
use crate::rig::{Ran, User, binary, finish};

#[test]
fn a_draft_is_made_from_another_with_its_unapplied_work() {
    on_each_backend(|project| {
        project.inside("one", "sed -i s/1/one/ a.txt; git commit -qam one; echo x > .envrc; echo 1 >> node_modules/dep/index.js");
        project.draft(&["new", "two", "--from", "one"]).exited(0);
        project.inside(
            "one",
            "echo later >> a.txt; echo later >> node_modules/dep/index.js",
        );
        assert_eq!(
            project.inside(
                "two",
                "sed -i s/9/nine/ a.txt; cat .envrc node_modules/dep/*"
            ),
            "x\ndep\n1\n"
        );
        project.draft(&["drop", "one", "-y"]).exited(0);
        project.run(&["clean", "-y"]).exited(0);

        project.host("sed -i s/5/five/ a.txt");
        project
            .apply("two")
            .exited(0)
            .printed("1 commit")
            .printed(".envrc");
        assert_eq!(
            project.read("a.txt"),
            TEXT.replace('1', "one")
                .replace('5', "five")
                .replace('9', "nine")
        );
    });
}

#[test]
fn drop_asks_about_unapplied_work_and_can_be_taken_back() {
    let project = Project::new();
    project.inside("idle", "echo x > node_modules/x");
    project.draft(&["drop", "idle"]).exited(0);
    project.inside("d", "echo work > a.txt; echo own > ~/own");
    project
        .draft(&["drop", "d"])
        .exited(1)
        .said("not applied (files: 1, commits: 0)");
    project.feed(&["draft", "drop", "d"], "y\n").exited(0);
    project.draft(&["list"]).exited(0).said("no drafts");
    project.run(&["clean", "--orphans", "-y"]).exited(0);
    project.draft(&["restore", "d"]).exited(0);
    assert_eq!(project.inside("d", "cat a.txt ~/own"), "work\nown\n");
}

#[test]
fn only_dropped_drafts_expire_and_then_leave_nothing() {
    let project = Project::new();
    for name in ["kept", "old"] {
        project.inside(name, "echo work > a.txt");
    }
    project.draft(&["drop", "old", "-y"]).exited(0);
    let store = project.store().display().to_string();
    project.host(&format!("cd {store}; mv dropped/* dropped/old.1; find named -maxdepth 2 -exec touch -d 2001-01-01 {{}} +"));
    project.draft(&["new", "new"]).exited(0);
    project.draft(&["restore", "old"]).exited(2).said("expired");
    assert_eq!(project.changed("kept"), ["a.txt"]);

    for name in ["kept", "new"] {
        project.draft(&["drop", name, "-y"]).exited(0);
    }
    project.run(&["clean", "-y"]).exited(0).printed("kept, new");
    assert_eq!(
        project.host(&format!("cd {store}; find . ../../homes -mindepth 2")),
        ""
    );
}

#[test]
fn a_command_that_writes_keeps_its_draft_from_being_merged_or_dropped() {
    let project = Project::new();
    project.inside("idle", "echo x > idle");
    project
        .draft(&["list", "--json"])
        .printed("\"in_use\": false");
    let mut writer = project.start(
        "d",
        &[],
        "(while :; do echo x >> log; done) & until test -s log; do :; done; echo; read end || true",
    );
    project
        .draft(&["list", "--json"])
        .printed("\"in_use\": true");
    for action in [&["apply", "d", "-y"][..], &["update", "d"]] {
        project
            .draft(action)
            .exited(1)
            .said("a command is writing in the draft d");
    }
    project.draft(&["drop", "d", "-y"]).exited(1).said("in use");
    drop(writer.stdin.take());
    finish(writer).exited(0);
    project.apply("d").exited(0);

    let mut server = project.start("idle", &[], "echo; read end || true");
    pinfold_testkit::wait_until("its last write is old", || {
        project.apply("idle").status == Some(0)
    });
    drop(server.stdin.take());
    finish(server).exited(0);
}

#[test]
fn a_bad_or_unknown_name_is_an_error_that_makes_nothing() {
    let project = Project::new();
    for name in ["../x", "a/b", ".", "a b", "é", "_", &"x".repeat(65)] {
        project
            .exec(name, &[], "true")
            .exited(2)
            .said("cannot name a draft");
        project
            .draft(&["drop", name])
            .exited(2)
            .said("cannot name a draft");
    }
    project.exec("", &[], "true").exited(2);
    project.draft(&["new", "d"]).exited(0);
    project
        .draft(&["new", "d"])
        .exited(2)
        .said("a draft d already");
    for action in ["diff", "apply", "update", "drop"] {
        project
            .draft(&[action, "typo"])
            .exited(2)
            .said("no draft typo; this workspace has d");
    }
    project
        .run(&["undo", "--draft=typo"])
        .exited(2)
        .said("no draft typo");
    assert_eq!(project.store().join("named").read_dir().unwrap().count(), 1);
}

#[test]
fn two_that_make_one_draft_at_once_both_work_in_it() {
    let project = Project::new();
    let start = |name| {
        project
            .pinfold(&["exec", "--draft=d", "--", "touch", name])
            .spawn()
            .unwrap()
    };
    for child in ["x", "y", "z"].map(start) {
        finish(child).exited(0);
    }
    assert_eq!(project.changed("d"), ["x", "y", "z"]);
}

#[test]
fn a_full_disk_leaves_no_half_made_draft() {
    let Some(unshare) = program("unshare") else {
        return;
    };
    let project = Project::new();
    project.write("large.db", vec![1; 2 << 20]);
    let script = r#"mount -t tmpfs -o size=1m none "$XDG_STATE_HOME"
        "$0" draft new d || echo failed; find "$XDG_STATE_HOME"/pinfold/drafts -mindepth 3
        rm large.db; "$0" draft new d; cat "$XDG_STATE_HOME"/pinfold/drafts/*/named/d/tree/node_modules/*/*"#;
    let mut command = project.command(unshare);
    command
        .args(["-rm", "sh", "-ec", script])
        .arg(binary())
        .env("XDG_STATE_HOME", &project.outside);
    let ran = Ran::from(command.output().unwrap())
        .exited(0)
        .said("No space left");
    assert!(
        ran.stdout.starts_with("failed\nMade") && ran.stdout.ends_with("dep\n"),
        "{ran:?}"
    );
}

#[test]
fn a_draft_in_the_first_format_is_still_applied_and_a_newer_one_refused() {
    let project = Project::new();
    project.host("rm -rf .git");
    project.inside("new", "true");
    let (sample, store) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/drafts-1"),
        project.store(),
    );
    // Git keeps no times, and a copy's own is in its name.
    let (sample, store) = (sample.display(), store.display());
    project.host(&format!(
        "cp -r {sample}/. {store}; cd {store}/files; touch -d @1600000000 *-16345785d8a00000-*"
    ));
    project.host("sed -i s/9/nine/ a.txt");
    project.apply("old").exited(0);
    assert_eq!(
        project.read("a.txt"),
        TEXT.replace('1', "one").replace('9', "nine")
    );

    project.host(&format!("sed -i 1s/1/2/ {store}/named/old/draft.json"));
    project
        .apply("old")
        .exited(1)
        .said("a newer Pinfold made it");
}

#[test]
fn a_draft_with_no_monitor_writes_nothing_to_one_that_was_made_from_it() {
    let project = Project::new();
    let append = || {
        let script = "echo x >> node_modules/dep/index.js";
        project.exec("one", &["--no-sandbox"], script).exited(0)
    };
    append();
    project.draft(&["new", "two", "--from", "one"]).exited(0);
    append();
    assert_eq!(project.inside("two", "cat node_modules/dep/*"), "dep\nx\n");
}
