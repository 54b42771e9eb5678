//! `--draft` and `pinfold draft`.

mod apply;
mod commits;
mod guards;
mod inside;
mod like_git;
mod manage;

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Child;

use pinfold_testkit::{World, as_each_user, write};

use crate::rig::{Ran, User};

const NAMESPACES: &str = "--backend=namespaces";
const LANDLOCK: &str = "--backend=landlock";

/// Nine lines, so that both sides have room for a change.
const TEXT: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// A repository with one commit, and a dependency.
struct Project {
    world: World,
    backend: &'static str,
}

fn on_each_backend(test: impl Fn(Project)) {
    for backend in [NAMESPACES, LANDLOCK] {
        test(Project::on(backend));
    }
}

fn everywhere(test: impl Fn(Project)) {
    as_each_user(|| on_each_backend(test));
}

impl Project {
    fn new() -> Self {
        Self::on(NAMESPACES)
    }

    fn on(backend: &'static str) -> Self {
        let project = Self {
            world: World::new(),
            backend,
        };
        let settings =
            "[user]\nname = Ada\nemail = ada@example.test\n[maintenance]\nauto = false\n";
        write(project.home.join(".gitconfig"), settings);
        project.write("a.txt", TEXT);
        project.write("src/b.txt", "b\n");
        project.write(".gitignore", "node_modules\n*.db\n.venv\n");
        project.write("node_modules/dep/index.js", "dep\n");
        project.host("git init -q -b main; git add -A; git commit -qm first");
        project
    }

    /// Runs a script as the user, and returns what it printed.
    #[track_caller]
    fn host(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output();
        Ran::from(output.unwrap()).exited(0).stdout
    }

    fn exec(&self, draft: &str, flags: &[&str], script: &str) -> Ran {
        let start = ["exec", self.backend, "--draft", draft];
        self.run(&[&start, flags, &["--", "sh", "-ec", script]].concat())
    }

    /// Runs a script in a draft, and returns what it printed.
    #[track_caller]
    fn inside(&self, draft: &str, script: &str) -> String {
        self.exec(draft, &[], script).exited(0).stdout
    }

    /// Starts a script in a draft, and waits for its first line.
    fn start(&self, draft: &str, flags: &[&str], script: &str) -> Child {
        let start = ["exec", self.backend, "--draft", draft];
        let arguments = [&start, flags, &["--", "sh", "-ec", script]].concat();
        let mut child = self.pinfold(&arguments).spawn().unwrap();
        let mut line = String::new();
        (BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line)).unwrap();
        assert!(!line.is_empty(), "{:#?}", crate::rig::finish(child));
        child
    }

    fn draft(&self, arguments: &[&str]) -> Ran {
        self.run(&[&["draft"], arguments, &[self.backend]].concat())
    }

    fn apply(&self, draft: &str) -> Ran {
        self.draft(&["apply", draft, "--yes"])
    }

    /// The paths that `diff` lists, in its order.
    fn changed(&self, draft: &str) -> Vec<String> {
        let diff = self.draft(&["diff", draft, "--json"]).exited(0).json();
        let files = diff["files"].as_array().unwrap().iter();
        files
            .map(|it| it["path"].as_str().unwrap().into())
            .collect()
    }

    /// Every path of the workspace, with its mode, time and content.
    fn snapshot(&self) -> String {
        self.host("find . -printf '%p %y %m %T@ %l\\n' | sort; find . -type f | sort | xargs cksum")
    }

    /// The workspace's folder of drafts.
    fn store(&self) -> PathBuf {
        let all = self.home.join(".local/state/pinfold/drafts");
        all.read_dir().unwrap().next().unwrap().unwrap().path()
    }
}

impl Deref for Project {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}
