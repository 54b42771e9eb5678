//! `pinfold run` and `pinfold sessions`, against a scripted model server.

mod guidance;
mod hooks;
mod input;
mod tools;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use pinfold_testkit::model::{Hold, MODELS, Reply, Request, Server};
use pinfold_testkit::{World, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::rig::{Ran, User, finish, signal_when_ready};

/// Markdown would escape its underscores.
const TOKEN: &str = "canary_Zq81_xk29LmPw77aa";

struct Rig {
    world: World,
    server: Server,
    model: &'static str,
}

impl Rig {
    fn new(script: impl IntoIterator<Item = Reply>) -> Self {
        let world = World::new();
        world.write("notes.txt", "hello\n");
        Self {
            world,
            server: Server::start(script),
            model: "compatible/test",
        }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.pinfold(&[
            "run",
            "--model",
            self.model,
            "--base-url",
            &self.server.url(),
        ]);
        command.args(arguments).stdin(Stdio::null());
        command
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        finish(self.command(arguments).spawn().unwrap())
    }

    fn run_with_token(&self, arguments: &[&str]) -> Ran {
        let mut command = self.command(arguments);
        finish(command.env("MY_TOKEN", TOKEN).spawn().unwrap())
    }

    #[track_caller]
    fn request(&self, number: usize) -> Request {
        self.server.requests().swap_remove(number)
    }

    /// The tools' results in the last request.
    fn results(&self) -> Vec<String> {
        self.server.requests().pop().unwrap().tool_results()
    }

    #[track_caller]
    fn assert_each_request_extends_the_last(&self) {
        for [earlier, later] in self.server.requests().array_windows() {
            assert!(later.extends(earlier), "{}\n{}", earlier.text, later.text);
        }
    }

    fn has(&self, file: &str) -> bool {
        self.world.workspace.join(file).exists()
    }

    fn stored(&self) -> String {
        let entries = std::fs::read_dir(self.world.workspace.join(".pinfold/sessions"));
        let paths = entries
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        let sessions = paths.filter(|path| path.extension().is_some());
        sessions
            .map(|path| std::fs::read_to_string(path).unwrap())
            .collect()
    }
}

fn events(ran: &Ran) -> Vec<Value> {
    ran.stdout
        .lines()
        .map(|line| line.parse().unwrap())
        .collect()
}

fn say(text: &str) -> Reply {
    Reply::new().text(text)
}

fn read_notes() -> Reply {
    Reply::new().call("read_file", json!({"path": "notes.txt"}))
}

fn bash(command: &str) -> Reply {
    Reply::new().call("bash", json!({"command": command}))
}

#[test]
fn the_answer_goes_to_stdout_and_progress_to_stderr() {
    for model in MODELS {
        let hostile = Reply::new()
            .text("Look\x1b[2J.")
            .call("read_file", json!({"path": "a\x1b[1m\nb"}));
        let script = [
            Reply::overloaded(),
            hostile,
            read_notes(),
            say("It says hello."),
        ];
        let ran = Rig {
            model,
            ..Rig::new(script)
        }
        .run(&["Read it"])
        .exited(0);
        assert_eq!(ran.stdout, "It says hello.\n");
        assert!(!ran.stderr.contains('\x1b'), "{ran:#?}");
        ran.said("Retry 1")
            .said("not_found")
            .said("> read_file notes.txt")
            .said("cost unknown");
    }
}

#[test]
fn json_has_a_usage_event_for_each_request_and_ends_with_done() {
    let rig = Rig::new([read_notes(), say("Hello.")]);
    let events = events(&rig.run(&["--json", "--price", "1,10", "Read it"]).exited(0));
    assert_eq!(
        events
            .iter()
            .filter(|event| event["type"] == "usage")
            .count(),
        2
    );
    let done = json!({"type": "done", "reason": "finished", "session": events[0]["session"], "cost_usd": 0.0004, "unapproved_calls": 0});
    assert_eq!(events.last(), Some(&done));
}

#[test]
fn each_way_to_end_has_its_status_and_reason() {
    let refused = || Reply::error(401, "", "Bad key");
    for (reply, flags, status, reason) in [
        (read_notes(), &["--max-turns", "1"][..], 3, "max_turns"),
        (
            read_notes().usage(900_000, 1),
            &["--max-cost", "1", "--price", "1,1"],
            3,
            "budget",
        ),
        (refused(), &[], 1, "error"),
        (Reply::overloaded(), &["--max-retries", "0"], 1, "error"),
        (
            read_notes().finish_reason("content_filter"),
            &[],
            1,
            "refused",
        ),
        (
            read_notes().finish_reason("odd"),
            &["--max-retries", "0"],
            1,
            "incomplete",
        ),
    ] {
        let rig = Rig::new([reply]);
        let ran = rig.run(&[&["--json", "Go"], flags].concat()).exited(status);
        assert_eq!(events(&ran).pop().unwrap()["reason"], reason);
        assert_eq!(rig.server.requests().len(), 1);
    }
}

#[test]
fn a_limit_on_cost_works_with_a_new_model_and_a_header_reaches_it() {
    let mut rig = Rig::new([Reply::new().text("Done.")]);
    rig.model = "anthropic/claude-opus-5-6";
    let flags = ["--max-cost", "2", "--model-header", "X-Team: tools"];
    let ran = rig.run(&[&flags[..], &["--json", "Go"]].concat()).exited(0);
    assert!(events(&ran).pop().unwrap()["cost_usd"].as_f64() > Some(0.0));
    assert_eq!(rig.server.requests()[0].header("x-team"), Some("tools"));
}

#[test]
fn a_signal_cancels_the_run_and_its_command() {
    for signal in [Signal::INT, Signal::TERM] {
        let rig = Rig::new([bash("touch ready; sleep 600")]);
        let child = rig
            .command(&["--json", "--mode", "chug", "Go"])
            .spawn()
            .unwrap();
        let ran = signal_when_ready(&rig.world, child, signal).exited(130);
        assert_eq!(events(&ran).pop().unwrap()["reason"], "cancelled");
    }
}

#[test]
fn a_signal_ends_the_run_and_its_command_while_nobody_reads() {
    // The command's own text is more than a pipe holds, so its first event is never all written.
    let flood = format!(
        "flock held sh -c 'touch ready; yes' # {}",
        "x".repeat(300_000)
    );
    let rig = Rig::new([bash(&flood)]);
    let mut command = rig.command(&["--json", "--mode", "chug", "Go"]);
    let mut child = command.spawn().unwrap();
    wait_until("the command runs", || {
        rig.world.workspace.join("ready").exists()
    });
    let held = std::fs::File::open(rig.world.workspace.join("held")).unwrap();
    assert!(held.try_lock().is_err());

    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    wait_until("the run ends", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(130));
    wait_until("the command ends", || held.try_lock().is_ok());
}

#[test]
fn bad_usage_exits_2_before_any_request_and_says_the_fix() {
    let rig = Rig::new([]);
    rig.run(&["--max-cost", "1", "Go"])
        .exited(2)
        .said("--price");
    rig.run(&[" "]).exited(2).said("prompt is empty");
    rig.run(&["--continue", "Go"])
        .exited(2)
        .said("no stored session");
    rig.run(&["--resume", "../x", "Go"])
        .exited(2)
        .said("pinfold sessions");
    rig.world
        .run(&["run", "Go"])
        .exited(2)
        .said("ANTHROPIC_API_KEY")
        .said("ollama/NAME");
    assert!(rig.server.requests().is_empty() && !rig.world.workspace.join(".pinfold").exists());
}

#[test]
fn a_prompt_can_come_from_stdin() {
    let rig = Rig::new([say("Hi.")]);
    let url = rig.server.url();
    rig.world
        .feed(
            &["run", "-", "--model", rig.model, "--base-url", &url],
            "\u{feff}One\r\ntwo\r\n",
        )
        .exited(0);
    assert_eq!(rig.server.requests()[0].user_texts(), ["One\ntwo"]);
}

#[test]
fn a_key_reaches_the_server_and_nothing_else() {
    const KEY: &str = "sk-test-0123456789abcdef";
    let script = [
        bash("env; cat notes.txt"),
        Reply::error(401, "", &format!("Bad key {KEY}")),
    ];
    let rig = Rig {
        model: "openai/test",
        ..Rig::new(script)
    };
    rig.world.write("notes.txt", KEY);
    let mut command = rig.command(&["--json", "--mode", "chug", "Go"]);
    let ran = finish(command.env("OPENAI_API_KEY", KEY).spawn().unwrap()).exited(1);

    let request = &rig.server.requests()[1];
    assert_eq!(
        request.header("authorization"),
        Some(&*format!("Bearer {KEY}"))
    );
    assert!(request.tool_results()[0].contains("[masked:OPENAI_API_KEY]"));
    for shown in [&ran.stdout, &ran.stderr, &request.text, &rig.stored()] {
        assert!(!shown.contains(KEY), "{shown}");
    }
}

#[test]
fn the_openai_key_does_not_go_to_a_compatible_server_over_http() {
    let rig = Rig::new([say("Hi."), say("Hi.")]);
    for variable in ["OPENAI_API_KEY", "PINFOLD_API_KEY"] {
        finish(
            rig.command(&["Go"])
                .env(variable, "the-key")
                .spawn()
                .unwrap(),
        )
        .exited(0);
    }
    let requests = rig.server.requests();
    let sent: Vec<_> = requests
        .iter()
        .map(|request| request.header("authorization"))
        .collect();
    assert_eq!(sent, [None, Some("Bearer the-key")]);
}

#[test]
fn a_run_killed_at_any_kind_of_step_resumes_with_nothing_lost_or_repeated() {
    let never = Hold::new();
    let stall = || Reply::new().wait_for(&never);
    let count = || bash("echo ran >> count; echo started; sleep 600");
    let delegate = || Reply::new().call("agent", json!({"prompt": "Help."}));
    let busy = Reply::error(429, "", "Busy").header("retry-after", "290");
    let overflow = Reply::error(400, "", "prompt is too long");
    // After a first step that succeeds: the script, the event to kill at, and the calls cut short.
    let steps = [
        ("waiting for a reply", vec![stall()], "tool_end", 0),
        (
            "streaming text",
            vec![say("Half").wait_for(&never)],
            "\"text\":\"Ha\"",
            0,
        ),
        (
            "streaming a call",
            vec![count().wait_for(&never)],
            "tool_end",
            0,
        ),
        ("waiting to retry", vec![busy], "retry", 0),
        (
            "running a call",
            vec![count().call("bash", json!({"command": "echo ran >> count"}))],
            "tool_output",
            2,
        ),
        ("a child's request", vec![delegate(), stall()], "child", 1),
        (
            "a child's call",
            vec![delegate(), count()],
            "tool_output",
            1,
        ),
        ("compacting", vec![overflow, stall()], "compacting", 0),
    ];
    for (step, script, kill_at, cut_short) in steps {
        let requests = script.len() + 1;
        let rig = Rig::new([vec![read_notes()], script, vec![say("Done.")]].concat());
        let mut child = rig
            .command(&["--json", "--mode", "chug", "The task"])
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(kill_at)), "{step}");
        wait_until("the last request has arrived", || {
            rig.server.requests().len() == requests
        });
        rig.run(&["--continue", "Me too"]).exited(1).said("in use");
        child.kill().unwrap();
        child.wait().unwrap();

        let before = rig.stored();
        rig.run(&["--continue", "--mode", "chug"])
            .exited(0)
            .printed("Done.");
        assert!(rig.stored().starts_with(&before), "{step}");
        let sent = rig.server.requests();
        let (resumed, results) = (&sent[requests], sent[requests].tool_results());
        assert!(resumed.extends(&sent[1]), "{step}");
        assert!(
            results[0].contains("hello") && results.len() == 1 + cut_short,
            "{step}: {results:?}"
        );
        assert!(
            results[1..]
                .iter()
                .all(|result| result.contains("\"interrupted\"")),
            "{step}"
        );
        let count = std::fs::read_to_string(rig.world.workspace.join("count")).unwrap_or_default();
        assert_eq!(
            count.lines().count(),
            usize::from(kill_at == "tool_output"),
            "{step}"
        );
    }
}

#[test]
fn sessions_are_listed_latest_first_and_can_be_shown() {
    let rig = Rig::new([
        read_notes(),
        say("It says hello."),
        say("Two."),
        say("Three."),
    ]);
    rig.world
        .run(&["sessions"])
        .exited(0)
        .said("no stored sessions");
    let first = events(&rig.run(&["--json", "First\x1b[2J task"]))[0]["session"].clone();
    let id = first.as_str().unwrap();
    rig.run(&["Second task"]).exited(0);
    rig.run(&["--resume", id, "More"]).exited(0);

    let listed = rig.world.run(&["sessions", "--json"]).json();
    assert_eq!(
        (&listed[0]["id"], &listed[0]["requests"]),
        (&first, &json!(3))
    );
    assert_eq!(listed[1]["title"], "Second task");
    rig.world.write(".pinfold/sessions/bad.jsonl", "nonsense\n");
    let ran = rig
        .world
        .run(&["sessions"])
        .exited(0)
        .printed(id)
        .printed("Second task")
        .said("damaged at line 1");
    assert!(!ran.stdout.contains('\x1b'));

    let shown = rig.world.run(&["sessions", "show", id]).exited(0);
    shown
        .printed("> read_file notes.txt")
        .printed("1\thello")
        .printed("It says hello.")
        .printed("Three.");
    rig.world
        .run(&["sessions", "show", "missing"])
        .exited(1)
        .said("no stored session");
    rig.world.run(&["sessions", "show"]).exited(2);
}

#[test]
fn mcp_servers_come_from_the_settings() {
    let call = Reply::new().call("mcp__inner__read_file", json!({"path": "notes.txt"}));
    let rig = Rig::new([call, say("Done.")]);
    let binary = crate::rig::binary();
    let entry = json!([binary, binary.parent()]);
    let [command, folder] = [&entry[0], &entry[1]];
    rig.world.set_user(&format!(
        "[mcp_servers.inner]\ncommand = {command}\nargs = ['mcp', '--read-only']\nread_roots = [{folder}]\n"
    ));
    let ran = rig.run(&["--mode", "chug", "Go"]).exited(0);
    assert_eq!(
        rig.server.requests()[1].tool_results(),
        ["     1\thello"],
        "{ran:#?}"
    );
}
