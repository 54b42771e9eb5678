//! The terminal agent, on a pseudo-terminal, against a scripted model server.

mod approvals;
mod commands;
mod conversation;
mod device;
mod drafts;
mod first_run;
mod habits;
pub(crate) mod pty;
mod review;
mod session;

use std::ops::{Deref, DerefMut};
use std::process::Command;

use pinfold_testkit::World;
use pinfold_testkit::model::{Reply, Server};
use serde_json::json;

use self::pty::Pty;
use crate::rig::User;

const ESCAPE: &str = "\x1b";
const SHIFT_TAB: &str = "\x1b[Z";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";

/// Compares all that was shown, scrollback included, with a stored snapshot.
macro_rules! snapshot {
    ($name:literal, $rig:expr) => {
        snapshot!($name, text: $rig.everything());
    };
    ($name:literal, text: $shown:expr) => {
        let shown = $shown;
        insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!($name, shown);
        });
    };
}
use snapshot;

/// A reply that costs three cents and fills 3% of the context.
fn reply() -> Reply {
    Reply::new().usage(29_990, 10)
}

fn says(text: &str) -> Reply {
    reply().text(text)
}

fn runs(command: &str) -> Reply {
    reply().call("bash", json!({ "command": command }))
}

fn writes(path: &str, content: &str) -> Reply {
    reply().call("write_file", json!({"path": path, "content": content}))
}

/// A world and a model, on which the binary can be started more than once.
struct Stage {
    world: World,
    server: Server,
}

struct Rig<'s> {
    pty: Pty,
    stage: &'s Stage,
}

impl Stage {
    fn new(script: impl IntoIterator<Item = Reply>) -> Self {
        Self::in_world(World::new(), script)
    }

    fn in_world(world: World, script: impl IntoIterator<Item = Reply>) -> Self {
        Self {
            world,
            server: Server::start(script),
        }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.pinfold(arguments);
        command.args([
            "--model",
            "compatible/test",
            "--base-url",
            &self.server.url(),
        ]);
        command.args(["--price", "1,1", "--context-window", "1000000"]);
        command
    }

    fn launch(&self, command: Command) -> Rig<'_> {
        Rig {
            pty: Pty::start(command, 80, 24),
            stage: self,
        }
    }

    fn start(&self, arguments: &[&str]) -> Rig<'_> {
        let mut rig = self.launch(self.command(arguments));
        rig.shows(" context");
        rig
    }

    fn has(&self, file: &str) -> bool {
        self.world.workspace.join(file).exists()
    }

    fn last_result(&self) -> String {
        let last = self.server.requests().pop().unwrap();
        last.tool_results().pop().unwrap()
    }

    fn last_message(&self) -> String {
        let last = self.server.requests().pop().unwrap();
        last.user_texts().pop().unwrap()
    }

    fn user_settings(&self) -> String {
        std::fs::read_to_string(self.world.home.join(".config/pinfold/config.toml")).unwrap()
    }
}

impl Rig<'_> {
    fn send(&mut self, line: &str) -> &mut Self {
        self.press(line).press("\r");
        self
    }

    /// Waits until `text` is in view and no turn is running.
    #[track_caller]
    fn rests_on(&mut self, text: &str) -> &mut Self {
        self.until(&format!("rest on {text:?}"), |pty| {
            let screen = pty.screen();
            screen.contains(text) && !screen.contains("Esc interrupts")
        });
        self
    }

    /// Waits until a dialog that shows `text` takes keys.
    #[track_caller]
    fn asks(&mut self, text: &str) -> &mut Self {
        self.until(&format!("question {text:?}"), |pty| {
            let screen = pty.screen();
            screen.contains(text) && screen.contains("\n› y ")
        });
        self
    }

    #[track_caller]
    fn exits(&mut self, status: i32) {
        self.until("exit", |pty| pty.child.try_wait().unwrap().is_some());
        while self.pump() {}
        assert_eq!(
            self.child.wait().unwrap().code(),
            Some(status),
            "{}",
            self.screen()
        );
    }

    /// Scrollback and screen, less what differs from run to run.
    fn everything(&mut self) -> String {
        let screen = self.parser.screen_mut();
        let (mut rows, width) = (Vec::new(), screen.size().1);
        screen.set_scrollback(usize::MAX);
        for offset in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(offset);
            rows.extend(screen.rows(0, width).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, width));
        let steady = |row: &String| match row.split_once(" · Esc interrupts") {
            Some(_) => "* Working · Esc interrupts".to_owned(),
            None => row.trim_end().replace(|c| ('⠀'..='⣿').contains(&c), "*"),
        };
        let text = Vec::from_iter(rows.iter().map(steady)).join("\n");
        let text = text.replace(self.stage.world.root.to_str().unwrap(), "/world");
        text.trim().replace(env!("CARGO_PKG_VERSION"), "VERSION")
    }
}

impl Deref for Rig<'_> {
    type Target = Pty;

    fn deref(&self) -> &Pty {
        &self.pty
    }
}

impl DerefMut for Rig<'_> {
    fn deref_mut(&mut self) -> &mut Pty {
        &mut self.pty
    }
}
