//! `pinfold wrap`, with the built-in profiles and a shell script in each agent's place.

mod budget;
mod history;
mod keys;
mod mixed;
mod profiles;
mod run;
mod setup;

use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command};

use pinfold_testkit::{World, as_each_user, wait_until, write};
use serde_json::Value;

use crate::rig::{Ran, User, finish};

const AGENTS: [&str; 8] = [
    "aider", "claude", "codex", "copilot", "gemini", "goose", "opencode", "pi",
];

/// It runs its last argument. `await NAME` waits for that file in the workspace.
const AGENT: &str = r#"#!/bin/sh
await() { until test -e "$1"; do test -d "$PWD" || exit; sleep 0.02; done; }
for script; do :; done
eval "$script"
"#;

/// A user who has every agent installed.
struct Agents {
    world: World,
    backend: &'static str,
    /// Besides the world's.
    variables: Vec<(&'static str, String)>,
}

fn on_each_backend(test: impl Fn(Agents)) {
    for backend in ["--backend=namespaces", "--backend=landlock"] {
        test(Agents::new(backend));
    }
}

fn everywhere(test: impl Fn(Agents)) {
    as_each_user(|| on_each_backend(test));
}

impl Agents {
    fn new(backend: &'static str) -> Self {
        let world = World::new();
        // No agent that this machine has is ever found.
        let path = format!("{}/bin:/usr/bin:/bin", world.home.display());
        let agents = Self {
            variables: vec![("PATH", path)],
            world,
            backend,
        };
        for name in AGENTS {
            agents.install(&format!("bin/{name}"), AGENT);
        }
        agents
    }

    fn install(&self, name: &str, script: &str) -> PathBuf {
        // By a child: another test's fork could hold it open, and make it "text file busy".
        let (source, program) = (self.keep(".script", script), self.home.join(name));
        let installed = Command::new("install")
            .arg("-D")
            .args([&source, &program])
            .status();
        assert!(installed.unwrap().success());
        program
    }

    /// Writes a file in the user's home.
    fn keep(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        write(self.home.join(name), content)
    }

    /// What the user's home has, or nothing.
    fn kept(&self, name: &str) -> String {
        std::fs::read_to_string(self.home.join(name)).unwrap_or_default()
    }

    fn kept_json(&self, name: &str) -> Value {
        self.kept(name).parse().unwrap()
    }

    fn command(&self, agent: &str, script: &str) -> Command {
        let mut command = self.pinfold(&["wrap", self.backend, agent, "--", script]);
        command.envs(self.variables.iter().cloned());
        command
    }

    fn start(&self, agent: &str, script: &str) -> Child {
        self.command(agent, script).spawn().unwrap()
    }

    fn wrap(&self, agent: &str, script: &str) -> Ran {
        finish(self.start(agent, script))
    }

    fn wait_for(&self, name: &str) {
        wait_until(name, || self.workspace.join(name).exists());
    }

    /// The action and the path from the home folder of each held change.
    fn held(&self) -> Vec<String> {
        let changes = self.run(&["review", "--json"]).exited(0).json();
        let home = format!("{}/", self.home.display());
        let describe = |it: &Value| format!("{} {}", it["action"], it["path"]);
        let changes = changes.as_array().unwrap().iter().map(describe);
        Vec::from_iter(changes.map(|it| it.replace('"', "").replace(&home, "")))
    }

    /// The files in which Pinfold has `text`.
    fn stored(&self, text: &str) -> String {
        let mut grep = self.world.command("grep");
        let state = self.home.join(".local/state/pinfold");
        Ran::from(grep.args(["-rlF", text]).arg(state).output().unwrap()).stdout
    }
}

impl Deref for Agents {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}
