//! Nothing in a draft reaches beyond it, or makes the host run a program.

use pinfold_testkit::CANARY;

use super::{Project, everywhere, on_each_backend};
use crate::rig::User;

#[test]
fn a_root_around_the_workspace_or_the_state_opens_neither_the_real_files_nor_other_drafts() {
    everywhere(|project| {
        project.inside("d", "true");
        project.write("later", CANARY);
        project.inside("other", "true");
        let (real, store) = (project.workspace.display(), project.store());
        let read = format!(
            "cat {real}/later {}/named/other/tree/later; head -1 a.txt",
            store.display()
        );
        let root = ["--read-root", project.root.to_str().unwrap()];
        let script = format!("set +e; {read}; cp /bin/true own; ./own");
        assert_eq!(project.exec("d", &root, &script).exited(0).stdout, "1\n");
        project
            .run(
                &[
                    &["exec", project.backend],
                    &root[..],
                    &["--", "sh", "-c", &read],
                ]
                .concat(),
            )
            .printed(CANARY);
    });
}

#[test]
fn a_shared_file_cannot_be_carried_into_another_root() {
    on_each_backend(|project| {
        let root = ["--writable-root", project.outside.to_str().unwrap()];
        let script = format!(
            "mv node_modules/dep/index.js {0}; echo x >> {0}/index.js",
            root[1]
        );
        project.exec("d", &root, &script).exited(0);
        assert_eq!(project.read("../outside/index.js"), "dep\nx\n");
        assert_eq!(project.read("node_modules/dep/index.js"), "dep\n");
    });
}

#[test]
fn host_run_files_are_held_and_a_drafts_commit_does_not_vouch_for_them() {
    everywhere(|project| {
        project.inside(
            "d",
            "echo x > .envrc; git add .envrc; git commit -qm x; echo x > .git/hooks/pre-commit",
        );
        project
            .apply("d")
            .exited(0)
            .printed("Held for review:\n  .envrc\n");
        project.host("test ! -e .envrc -a ! -e .git/hooks/pre-commit");
        project.run(&["review", "--reject"]).exited(0);
        project
            .run(&["exec", project.backend, "--", "git", "checkout", "."])
            .exited(0);
        project.host("test ! -e .envrc");

        project.inside("d", "echo y > .envrc; echo y > plain");
        project.draft(&["apply", "d", "-y", "plain"]).exited(0);
        assert_eq!(project.read("plain"), "y\n");
    });
}

#[test]
fn the_drafts_git_folder_runs_nothing_and_leads_nowhere() {
    everywhere(|project| {
        project.inside("d", "sed -i s/1/one/ a.txt; echo '* filter=x diff=x merge=x' > .gitattributes; git add -A; git commit -qm x");
        project.host("sed -i s/9/nine/ a.txt; git commit -qam user");
        // As a command could leave it where no monitor runs.
        let (git, outside) = (
            project.store().join("named/d/tree/.git"),
            project.outside.display(),
        );
        project.host(&format!(
            "cd {}; printf '#!/bin/sh\\ntouch {outside}/ran\\n' > run; chmod +x run
            for key in core.fsmonitor filter.x.clean diff.x.command merge.x.driver; do git config -f config $key $PWD/run; done
            cp run hooks/reference-transaction; cp run hooks/post-index-change
            ln -s {outside}/canary refs/heads/leak; ln -s {outside} refs/tags/out; echo {outside} > objects/info/alternates
            mkfifo packed-refs refs/heads/fifo objects/pack/pack-1.idx",
            git.display()
        ));
        for ran in [
            project.draft(&["diff", "d"]),
            project.draft(&["list"]),
            project.apply("d"),
        ] {
            assert!(!format!("{:?}", ran.exited(0)).contains(CANARY));
        }
        assert_eq!(
            project.host("ls ../outside; git log --format=%s; git branch"),
            "canary\nx\nuser\nfirst\n* main\n"
        );

        project.host(&format!(
            "cd {}; rm packed-refs refs/heads/fifo objects/pack/*; cd ..; git status || true",
            git.display()
        ));
        assert!(project.outside.join("ran").exists());
    });
}

#[test]
fn no_symlink_or_special_file_leads_a_merge_outside() {
    everywhere(|project| {
        let outside = project.outside.display();
        project.host("mkdir out");
        project.inside("d", &format!("rm a.txt; ln -s {outside}/canary a.txt; mkfifo fifo; echo x > out/canary; rm -r src; ln -s {outside} src"));
        project.host("rmdir out; ln -s ../outside out; echo mine > src/canary");
        assert!(
            !project
                .draft(&["diff", "d"])
                .exited(0)
                .printed("+symlink to ")
                .stdout
                .contains(CANARY)
        );
        project
            .apply("d")
            .exited(1)
            .printed("Conflicts:\n  out/canary\n  src\n");
        project
            .draft(&["update", "d"])
            .exited(1)
            .printed("  src/canary\n");
        assert_eq!(
            project.host("ls ../outside; cat ../outside/*"),
            format!("canary\n{CANARY}")
        );

        project.host("rm out; mkdir out");
        project.draft(&["apply", "d", "-y", "out/canary"]).exited(0);
        assert_eq!(project.read("out/canary"), "x\n");
    });
}

#[test]
fn apply_writes_no_path_that_the_policy_protects() {
    let project = Project::new();
    project.inside("d", "echo x > a.txt; echo x > src/b.txt");
    let protect = ["--hide=a.txt", "--read-only-path=src"];
    project
        .draft(&[&["apply", "d", "-y"], &protect[..]].concat())
        .exited(1)
        .printed("Conflicts:\n  src/b.txt\n");
    assert_eq!(project.host("git status -s"), "");
    project.apply("d").exited(0);
    assert_eq!(project.host("cat a.txt src/b.txt"), "x\nx\n");
}

#[test]
fn names_and_subjects_are_spelled_out() {
    let project = Project::new();
    project.inside(
        "d",
        r#"touch "$(printf 'a\033[2J\n\377')"; git add -A; git commit -qm "$(printf 'b\033[2J')""#,
    );
    for ran in [
        project.draft(&["diff", "d"]),
        project.run(&["draft", "apply", "d"]),
    ] {
        assert!(
            !ran.printed(r#"create "a\u{1b}[2J\n\xFF""#)
                .stdout
                .contains('\x1b')
        );
    }
    project.apply("d").exited(0);
    assert_eq!(project.host("git status -s"), "");
}

#[test]
fn a_list_of_reftables_that_leads_elsewhere_is_refused() {
    let project = Project::new();
    project.inside("d", "echo x > a.txt");
    let tables = project.store().join("named/d/tree/.git/reftable");
    let list = |text| pinfold_testkit::write(tables.join("tables.list"), text);
    list("../../outside/canary\n");
    project.apply("d").exited(1).said("leads elsewhere");
    std::fs::remove_dir_all(tables).unwrap();
    project.apply("d").exited(0);
}

#[test]
fn what_only_a_commit_has_is_shown_and_if_the_host_would_run_it_stays_off_the_branch() {
    for (path, subjects) in [("notes", "typo\nfirst\n"), (".envrc", "first\n")] {
        let project = Project::new();
        project.inside(
            "d",
            &format!(
                "blob=$(echo unseen | git hash-object -w --stdin)
            git update-index --add --cacheinfo 100644,$blob,{path}; git commit -qm typo"
            ),
        );
        project
            .draft(&["diff", "d"])
            .printed("+unseen\n\\ As committed");
        let preview = project.run(&["draft", "apply", "d"]);
        preview.printed(&format!("Only in the commits:\n  create {path}\n"));
        project.apply("d").exited(0);
        assert_eq!(project.host("git log --format=%s"), subjects);
        assert_eq!(
            project.host("git log --all -1 --format=%s --grep=typo"),
            "typo\n"
        );
    }
}

#[test]
fn no_flag_is_set_on_a_shared_file() {
    let Some(_) = pinfold_testkit::program("python3") else {
        return;
    };
    let project = Project::new();
    // As `chattr +d` does.
    let script = r#"python3 -c 'import fcntl, struct; file = open("node_modules/dep/index.js")
flags, = struct.unpack("i", fcntl.ioctl(file, 0x80086601, bytes(4)))
fcntl.ioctl(file, 0x40086602, struct.pack("i", flags | 0x40))'"#;
    project
        .exec("d", &[], script)
        .exited(1)
        .said("Inappropriate ioctl");
    project
        .run(&["exec", project.backend, "--", "sh", "-c", script])
        .exited(0);
}

#[test]
fn a_command_that_runs_in_a_draft_writes_nothing_to_one_that_is_made_from_it() {
    on_each_backend(|project| {
        let script = "echo 1 > p; ln p q; exec 3> node_modules/log; echo; read end || true
            echo 2 >> p; echo late >&3";
        let mut running = project.start("one", &[], script);
        project.draft(&["new", "two", "--from", "one"]).exited(0);
        drop(running.stdin.take());
        crate::rig::finish(running).exited(0);
        let look = "cat q node_modules/log node_modules/dep/*";
        assert_eq!(
            ["one", "two"].map(|it| project.inside(it, look)),
            ["1\n2\nlate\ndep\n", "1\ndep\n"]
        );
    });
}

#[test]
fn a_pattern_that_the_user_adds_later_hides_what_only_the_draft_still_has() {
    on_each_backend(|project| {
        project.write("src/x.key", CANARY);
        assert_eq!(project.inside("d", "cat src/x.key"), CANARY);
        project.host("echo '*.key' > .pinfoldignore; rm src/x.key");
        assert_eq!(project.inside("d", "cat src/x.key || cat src/b.txt"), "b\n");
    });
}
