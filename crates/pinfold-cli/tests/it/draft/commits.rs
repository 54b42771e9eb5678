//! `apply` and `update`, on commits.

use super::{Project, on_each_backend};
use crate::rig::User;

const STATE: &str = "git log --format=%s; git status -s";

#[test]
fn commits_keep_their_ids_where_the_branch_has_not_moved_and_undo_takes_them_back() {
    on_each_backend(|project| {
        let script = "echo x > x; git add x; git commit -qm x; git tag v1; git branch side; echo y > y; git rev-parse HEAD";
        let tip = project.inside("d", script);
        project
            .apply("d")
            .exited(0)
            .printed("added 1 commit")
            .printed("  side\n  v1\n");
        assert_eq!(
            project.host("git rev-parse HEAD side v1; git status -s"),
            tip.repeat(3) + "?? y\n"
        );

        project.run(&["undo", "--yes"]).exited(0);
        assert_eq!(
            project.host(&format!(
                "{STATE}; git branch; git tag; git fsck --no-dangling"
            )),
            "first\n* main\n"
        );
        project.draft(&["diff", "d"]).printed(" x\n");
    });
}

#[test]
fn commits_go_on_top_of_the_users_once_and_what_is_staged_stays_so() {
    let project = Project::new();
    project.inside(
        "d",
        "sed -i s/1/one/ a.txt; git commit -qam one --author 'Bo <b@o.test>'",
    );
    project
        .host("echo u > u; git add u; git commit -qm user; sed -i s/9/nine/ a.txt; git add a.txt");
    project.apply("d").exited(0);
    assert_eq!(
        project.host("git log -1 --format=%an; git diff --cached -U0 | tail -2"),
        "Bo\n-9\n+nine\n"
    );
    project.inside("d", "echo x > src/b.txt; git commit -qam two");
    project.apply("d").exited(0);
    assert_eq!(project.host(STATE), "two\none\nuser\nfirst\nM  a.txt\n");
}

#[test]
fn commits_that_do_not_apply_or_would_displace_the_users_get_a_branch() {
    let project = Project::new();
    project.host("git branch side");
    project.inside("d", "git commit -q --amend -m reworded; git switch -q side; git commit -q --allow-empty -m theirs; git switch -q main; echo x > a.txt; git stash -q");
    project.host("git switch -q side; git commit -q --allow-empty -m mine; git switch -q main");
    project.apply("d").exited(0);
    let branches = project.host("git branch --format='%(refname:short) %(subject)' | cut -c1-21");
    assert_eq!(
        branches,
        "draft-d reworded\ndraft-d-side theirs\ndraft-d-stash WIP on \nmain first\nside mine\n"
    );
}

#[test]
fn a_commit_that_the_user_took_back_does_not_return() {
    let project = Project::new();
    project.host("echo bad > bad; git add bad; git commit -qm bad");
    project.inside("d", "echo x >> a.txt; git commit -qam good");
    project.host("git reset -q --hard HEAD~");
    project.apply("d").exited(0);
    assert_eq!(
        project.host(&format!("{STATE}; test ! -e bad")),
        "good\nfirst\n"
    );
}

#[test]
fn update_puts_the_drafts_commits_on_the_users() {
    on_each_backend(|project| {
        project.inside("d", "sed -i s/1/one/ a.txt; git commit -qam draft");
        project.host(
            "sed -i s/9/nine/ a.txt; echo u > u; git add -A; git commit -qm user; echo u > loose",
        );
        project.draft(&["update", "d"]).exited(0);
        assert_eq!(project.inside("d", STATE), "draft\nuser\nfirst\n?? loose\n");
        assert_eq!(project.changed("d"), ["a.txt"]);
        project.apply("d").exited(0);
        assert_eq!(project.host(STATE), "draft\nuser\nfirst\n?? loose\n");
    });
}

#[test]
fn after_a_conflict_the_drafts_next_commit_is_the_merge() {
    let project = Project::new();
    project.inside("d", "sed -i s/5/draft/ a.txt; git commit -qam draft");
    project.host("sed -i s/5/user/ a.txt; echo u > u; git add -A; git commit -qm user");
    project.draft(&["update", "d"]).exited(1);
    project.inside("d", "sed -i '/^[<=>]/d' a.txt; git commit -qam both");
    project.apply("d").exited(0);
    let look = "git log --format=%s | sort; git status -s; git ls-files u; sed -n 5,6p a.txt";
    assert_eq!(
        project.host(look),
        "both\ndraft\nfirst\nuser\nu\ndraft\nuser\n"
    );
}

#[test]
fn a_submodules_commit_comes_along() {
    let project = Project::new();
    project.host("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add \"$PWD/../lib\" lib; git commit -qm lib");
    project.inside("d", "git status");
    project.host("touch lib/a.txt; git status");
    assert!(project.changed("d").is_empty());
    project.inside(
        "d",
        "cd lib; echo x >> a.txt; git commit -qam inner; cd ..; git commit -qam outer",
    );
    project.apply("d").exited(0);
    assert_eq!(
        project.host("git status -s; git -C lib log --format=%s"),
        "inner\nfirst\n"
    );
}

#[test]
fn what_is_only_staged_is_never_overwritten_and_marks_stay() {
    let project = Project::new();
    project.inside("d", "sed -i s/1/draft/ a.txt; git commit -qam d");
    project.host("sed -i s/1/mine/ a.txt; git add a.txt; git show HEAD:a.txt > a.txt");
    project.apply("d").exited(0).printed("  draft-d\n");
    assert_eq!(project.host("git show :a.txt | head -1"), "mine\n");

    let project = Project::new();
    project.inside(
        "d",
        "echo x >> a.txt; echo x >> src/b.txt; git commit -qam d",
    );
    project.host(
        "git update-index --skip-worktree a.txt; git update-index --assume-unchanged src/b.txt",
    );
    project.apply("d").exited(0).printed("1 commit");
    assert_eq!(
        project.host("git ls-files -v '*.txt'"),
        "S a.txt\nh src/b.txt\n"
    );
}

#[test]
fn no_branch_gets_back_what_the_user_left_behind_and_no_tag_shadows_a_remote() {
    let project = Project::new();
    project.host("git update-ref refs/remotes/origin/main HEAD; git branch side $(git commit-tree -p HEAD -m bad HEAD^{tree})");
    project.inside(
        "d",
        "git commit -q --allow-empty -m own; git tag origin/main
        git switch -q side; git commit -q --allow-empty -m more; git switch -q main",
    );
    project.host("git branch -f side main; git checkout -q --orphan new");
    project.apply("d").exited(0);
    assert_eq!(
        project.host(
            "git for-each-ref --format='%(refname:lstrip=2) %(subject)' refs/heads refs/tags"
        ),
        "draft-d own\ndraft-d-side more\nmain first\nside first\ndraft-d-origin-main own\n"
    );
}
