//! `diff`, `apply` and `update`, on files.

use std::io::{Read, Write};

use pinfold_testkit::as_each_user;

use super::{Project, TEXT, everywhere, on_each_backend};
use crate::rig::{User, finish};

#[test]
fn diff_lists_first_what_runs_later_and_leaves_out_what_can_be_made_again() {
    let project = Project::new();
    project.inside(
        "d",
        "sed -i s/5/five/ a.txt; git commit -qam 'Spell five'; rm src/b.txt; echo {} > package.json
        echo x > .envrc; echo x > node_modules/dep/index.js; touch .gitignore
        mkdir -p target src/__pycache__; touch target/CACHEDIR.TAG target/x src/__pycache__/x.pyc",
    );
    assert_eq!(
        project.changed("d"),
        [".envrc", "package.json", "a.txt", "src/b.txt"]
    );
    let ran = project
        .draft(&["diff", "d"])
        .exited(0)
        .printed("Commits on main:\n");
    ran.printed(" Spell five\nFiles that run later:\n  create .envrc\n")
        .printed("-5\n+five\n");
}

#[test]
fn marking_a_folder_sheds_none_of_its_changes() {
    let project = Project::new();
    project.host("mkdir data; echo 1 > data/x.db; mkdir -p vendor/node_modules; echo 1 > vendor/node_modules/x; git add -f vendor");
    project.inside(
        "d",
        "touch data/CACHEDIR.TAG; echo 2 > data/x.db; echo 2 > vendor/node_modules/x",
    );
    assert_eq!(
        project.changed("d"),
        ["data/CACHEDIR.TAG", "data/x.db", "vendor/node_modules/x"]
    );
}

#[test]
fn apply_merges_by_lines_is_one_step_and_then_brings_only_what_is_new() {
    everywhere(|project| {
        project.inside("d", "sed -i s/1/one/ a.txt; chmod +x a.txt; rm -r src; mkdir -p x/y; ln -s ../a.txt x/l; echo 1 > x.db");
        project.host("sed -i s/9/nine/ a.txt");
        project.apply("d").exited(0).printed("Changed 4 files.");
        let merged = TEXT.replace('1', "one").replace('9', "nine");
        assert_eq!(
            project.host("test -x a.txt -a -d x/y -a ! -e src; cat x/l"),
            merged
        );

        project.run(&["undo", "--yes"]).exited(0);
        assert_eq!(
            project.host("git status -s --ignored; tail -1 a.txt"),
            " M a.txt\n!! node_modules/\nnine\n"
        );
        project.apply("d").exited(0).printed("Changed 4 files.");

        project.host("sed -i s/one/uno/ a.txt; rm x.db");
        project.apply("d").exited(0).printed("Nothing was changed.");
        project.inside("d", "sed -i s/5/five/ a.txt");
        project.apply("d").exited(0).printed("Changed 1 file.");
        assert_eq!(
            project.read("a.txt"),
            merged.replace("one", "uno").replace('5', "five")
        );
    });
}

#[test]
fn a_conflict_changes_nothing_until_update_has_had_it_resolved() {
    on_each_backend(|project| {
        project.inside(
            "d",
            "sed -i s/5/draft/ a.txt; echo new > new; printf 'd\\0' > x.db",
        );
        project.host("sed -i s/5/user/ a.txt; echo mine > src/b.txt; printf 'u\\0' > x.db");
        let before = project.snapshot();
        let conflicts = "Conflicts:\n  a.txt\n  x.db\n";
        project
            .apply("d")
            .exited(1)
            .printed(conflicts)
            .said("pinfold draft update d");

        project.draft(&["update", "d"]).exited(1).printed(conflicts);
        let marked = TEXT.replace(
            "5",
            "<<<<<<< draft\ndraft\n=======\nuser\n>>>>>>> workspace",
        );
        assert_eq!(
            project.inside("d", "cat a.txt src/b.txt x.db.from-workspace"),
            marked + "mine\nu\0"
        );
        project.apply("d").exited(1).printed(conflicts);
        assert_eq!(project.snapshot(), before);

        project.inside("d", "sed -i '/^[<=>]/d' a.txt; mv x.db.from-workspace x.db");
        project.apply("d").exited(0);
        assert_eq!(
            project.host("cat a.txt new x.db"),
            TEXT.replace("5", "draft\nuser") + "new\nu\0"
        );
    });
}

#[test]
fn an_edit_follows_a_rename_by_either_side() {
    let project = Project::new();
    project.host("seq 10 30 > c.txt");
    project.inside(
        "d",
        "mv a.txt src/a.txt; sed -i s/1/one/ src/a.txt; sed -i s/10/ten/ c.txt",
    );
    project.host("sed -i s/9/nine/ a.txt; mv c.txt d.txt");
    project.apply("d").exited(0);
    assert_eq!(
        project.host("ls *.txt; head -1 d.txt; sed -n '1p;$p' src/a.txt"),
        "d.txt\nten\none\nnine\n"
    );
}

#[test]
fn a_file_and_a_folder_trade_places_unless_that_would_lose_something() {
    let project = Project::new();
    project.inside(
        "d",
        "rm -r src a.txt; echo file > src; mkdir a.txt; echo in > a.txt/in",
    );
    project.host("echo mine > src/mine");
    project.apply("d").exited(1).printed("Conflicts:\n  src\n");
    project.host("rm src/mine");
    project.apply("d").exited(0);
    assert_eq!(project.host("cat src a.txt/in"), "file\nin\n");
}

#[test]
fn paths_limit_an_apply() {
    let project = Project::new();
    project.inside(
        "d",
        "echo x >> a.txt; echo x >> src/b.txt; git commit -qam both",
    );
    project
        .draft(&["apply", "d", "-y", "sr"])
        .exited(2)
        .said("no change at sr");
    project
        .draft(&["apply", "d", "-y", "../outside"])
        .exited(2)
        .said("outside the workspace");
    project.draft(&["apply", "d", "-y", "./src/"]).exited(0);
    assert_eq!(
        project.host("git status -s; git log --format=%s"),
        " M src/b.txt\nfirst\n"
    );
    project.apply("d").exited(0);
    assert_eq!(
        project.host("git status -s; git log --format=%s"),
        "both\nfirst\n"
    );
}

#[test]
fn a_yes_covers_what_the_preview_showed() {
    let project = Project::new();
    project.inside("d", "echo shown > a.txt");
    project
        .run(&["draft", "apply", "d"])
        .exited(1)
        .printed("change a.txt")
        .said("--yes");
    let answer_after = |meanwhile: &dyn Fn()| {
        let mut apply = project.pinfold(&["draft", "apply", "d"]).spawn().unwrap();
        apply
            .stderr
            .as_mut()
            .unwrap()
            .read_exact(&mut [0; "Go ahead?".len()])
            .unwrap();
        meanwhile();
        apply.stdin.take().unwrap().write_all(b"y\n").unwrap();
        finish(apply)
    };
    answer_after(&|| _ = project.write("a.txt", "saved\n"))
        .exited(1)
        .said("a.txt has changed meanwhile");
    assert_eq!(project.read("a.txt"), "saved\n");
    project.write("a.txt", TEXT);
    answer_after(&|| _ = project.inside("d", "echo unseen > a.txt")).exited(0);
    assert_eq!(project.read("a.txt"), "shown\n");
}

#[test]
fn an_apply_that_fails_half_way_is_finished_by_the_next() {
    let project = Project::new();
    project.inside(
        "d",
        "sed -i s/1/one/ a.txt; mv src/b.txt z.txt; git add -A; git commit -qm x",
    );
    project.host("sed -i s/9/nine/ a.txt; touch .git/refs/heads/main.lock");
    project.apply("d").exited(1).said("main.lock");
    project.host("rm .git/refs/heads/main.lock; sed -i s/one/uno/ a.txt");
    project.apply("d").exited(0).printed("added 1 commit");
    assert_eq!(
        project.host("git log --format=%s; git status -s; sed -n '1p;$p' a.txt"),
        "x\nfirst\n M a.txt\nuno\nnine\n"
    );
}

#[test]
fn a_folder_that_is_no_repository_has_drafts_too() {
    as_each_user(|| {
        let project = Project::new();
        project.host("rm -rf .git");
        project.inside(
            "d",
            "echo x >> a.txt; git init -q -b main; git add -A; git commit -qm born",
        );
        project.apply("d").exited(0);
        assert_eq!(project.host("git log --format=%s; git status -s"), "born\n");
    });
}

#[test]
fn an_edit_made_on_the_host_in_the_drafts_folder_is_not_lost() {
    let project = Project::new();
    project.inside("d", "true");
    project.host(&format!(
        "echo x >> {}/named/d/tree/a.txt",
        project.store().display()
    ));
    assert_eq!(project.inside("later", "cat a.txt"), TEXT);
    assert_eq!(project.changed("d"), ["a.txt"]);
}

#[test]
fn a_folder_that_takes_no_changes_stops_an_apply_before_its_first_write() {
    as_each_user(|| {
        let project = Project::new();
        project.inside("d", "echo x >> a.txt; echo x > src/new");
        let takes_changes = project.host("chmod 555 src; test -w src && echo yes || true");
        if takes_changes.is_empty() {
            project
                .apply("d")
                .exited(1)
                .said("\"src\" takes no changes");
            assert_eq!(project.host("git status -s"), "");
        }
        project.host("chmod 755 src");
        project.apply("d").exited(0).printed("Changed 2 files.");
    });
}

#[test]
fn the_files_of_a_draft_whose_repository_is_damaged_can_still_be_applied() {
    let project = Project::new();
    project.inside("d", "echo x > a.txt; echo junk > .git/HEAD");
    project.apply("d").exited(1).said("repository is damaged");
    project.draft(&["apply", "d", "-y", "."]).exited(0);
    assert_eq!(project.read("a.txt"), "x\n");
}

#[test]
fn an_undone_merge_stays_undone_once_its_step_is_gone_and_for_a_fork() {
    let project = Project::new();
    project.inside("d", "echo work > g");
    project.apply("d").exited(0);
    project.draft(&["new", "fork", "--from", "d"]).exited(0);
    assert!(project.changed("fork").is_empty());
    project.run(&["undo", "--yes"]).exited(0);
    project.run(&["clean", "--steps", "--yes"]).exited(0);
    assert_eq!([project.changed("d"), project.changed("fork")], [["g"]; 2]);

    project.host("sed -i s/5/mine/ a.txt");
    project.draft(&["update", "d"]).exited(0);
    project.run(&["undo", "--draft=d", "--yes"]).exited(0);
    project
        .run(&["clean", "--draft=d", "--steps", "--yes"])
        .exited(0);
    project.apply("d").exited(0);
    assert_eq!(project.host("cat g; sed -n 5p a.txt"), "work\nmine\n");
}
