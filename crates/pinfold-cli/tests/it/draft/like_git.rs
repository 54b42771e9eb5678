//! Random edits on both sides, merged by `apply` and by git.

use std::collections::BTreeMap;
use std::path::Path;

use pinfold_testkit::{git, write};

use super::Project;

/// `PINFOLD_MERGE_SEEDS` asks for more.
const SEEDS: u64 = 30;

const FILES: [&str; 5] = ["a", "b", "d/c", "d/e/f", "g/h"];

type Tree = BTreeMap<String, Vec<String>>;

/// A linear congruential generator, with Knuth's multiplier.
struct Random(u64);

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        (self.0 >> 33) as usize % end
    }

    /// No two lines are alike, so there is one right way to line the sides up.
    fn lines(&mut self, count: usize) -> Vec<String> {
        Vec::from_iter((0..count).map(|_| format!("{:010}\n", self.below(1 << 31))))
    }

    fn edit(&mut self, tree: &mut Tree, side: &str) {
        for _ in 0..=self.below(5) {
            let name = FILES[self.below(FILES.len())];
            let (added, removed) = (self.below(3), self.below(3));
            match (self.below(12), tree.get_mut(name)) {
                (0, _) => _ = tree.remove(name),
                (1, _) => _ = tree.insert(format!("new{added}"), self.lines(3)),
                (2, _) => {
                    let moved = tree.remove(name);
                    tree.extend(moved.map(|it| (format!("{name}-{side}"), it)));
                }
                (_, Some(lines)) => {
                    let at = self.below(lines.len() + 1);
                    lines.splice(at..lines.len().min(at + removed), self.lines(added));
                }
                _ => {}
            }
        }
    }
}

/// Makes `folder`, which has `old`, have `new`.
fn change(folder: &Path, old: &Tree, new: &Tree) {
    for name in old.keys().filter(|it| !new.contains_key(*it)) {
        std::fs::remove_file(folder.join(name)).unwrap();
    }
    for (name, lines) in new.iter().filter(|(name, it)| old.get(*name) != Some(it)) {
        // A new file, since the old one may be shared.
        let _ = std::fs::remove_file(folder.join(name));
        write(folder.join(name), lines.concat());
    }
}

#[test]
fn apply_agrees_with_gits_merge_and_update_loses_no_line() {
    let seeds = std::env::var("PINFOLD_MERGE_SEEDS").map_or(SEEDS, |it| it.parse().unwrap());
    let (mut merged, mut conflicted) = (0, 0);
    for seed in 0..seeds {
        let (project, mut random) = (
            Project::new(),
            Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
        );
        let base = Tree::from(FILES.map(|name| (name.into(), random.lines(30))));
        let [mut ours, mut theirs] = [base.clone(), base.clone()];
        random.edit(&mut ours, "user");
        random.edit(&mut theirs, "draft");
        change(&project.workspace, &Tree::new(), &base);
        project.host("git add -A; git commit -qm base; git clone -q . ../git");

        let reference = project.root.join("git");
        for (branch, tree) in [("theirs", &theirs), ("ours", &ours)] {
            git(&reference, &["switch", "-qc", branch, "main"]);
            change(&reference, &base, tree);
            project.host("cd ../git; git add -A; git commit -q --allow-empty -m edit");
        }
        let by_git = project.host(
            "cd ../git; git -c merge.directoryRenames=false merge -q theirs >&2 || echo conflict",
        );

        project.draft(&["new", "d"]).exited(0);
        let draft = project.store().join("named/d/tree");
        change(&draft, &base, &theirs);
        change(&project.workspace, &base, &ours);
        let (before, applied) = (project.snapshot(), project.apply("d"));
        assert_eq!(
            applied.status,
            Some((by_git == "conflict\n").into()),
            "seed {seed}: {applied:?}"
        );
        let content = |folder: &Path| {
            project.host(&format!("cd {}; grep -r --exclude-dir=.git --exclude-dir=node_modules '' | sort -s -t: -k1,1", folder.display()))
        };
        if by_git.is_empty() {
            merged += 1;
            assert_eq!(
                content(&project.workspace),
                content(&reference),
                "seed {seed}"
            );
            continue;
        }
        conflicted += 1;
        assert_eq!(project.snapshot(), before, "seed {seed}");
        project.draft(&["update", "d"]).exited(1);
        let (all, old) = (content(&draft), Vec::from_iter(base.values().flatten()));
        for line in ours.values().chain(theirs.values()).flatten() {
            assert!(
                old.contains(&line) || all.contains(line),
                "seed {seed} loses {line}"
            );
        }
    }
    assert!(
        merged > seeds / 6 && conflicted > seeds / 6,
        "{merged} and {conflicted}"
    );
}
