//! `pinfold call` and `pinfold tools`.

use std::io::{Read, Write};

use pinfold_testkit::{World, as_each_user, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::rig::{User, signal_when_ready};

#[test]
fn a_result_is_printed_and_an_error_result_exits_1() {
    as_each_user(|| {
        let world = World::new();
        let write = r#"{"path": "a", "content": "one\n"}"#;
        world.run(&["call", "write_file", write]).exited(0);
        let read = world.feed(&["call", "read_file", "-"], "\u{feff}{\"path\": \"a\"}\r\n");
        assert_eq!(read.exited(0).stdout, "     1\tone\n");
        for (tool, arguments, code) in [
            (
                "read_file",
                r#"{"path": "../outside/canary"}"#,
                "path_escape",
            ),
            ("read_file", r#"{"pth": "a"}"#, "invalid_input"),
            ("read_file", "[]", "invalid_input"),
            ("absent", "{}", "not_found"),
        ] {
            let ran = world.run(&["call", tool, arguments]).exited(1);
            assert_eq!(ran.json()["error"], code);
        }
        world
            .run(&["call", "read_file", "{"])
            .exited(2)
            .said("not JSON");
    });
}

#[test]
fn a_command_that_fails_is_not_an_error_result() {
    let ran = World::new().run(&["call", "bash", r#"{"command": "exit 7"}"#]);
    assert_eq!(ran.exited(0).json()["exit_code"], 7);
}

#[test]
fn a_signal_ends_the_call_and_its_command_with_130() {
    as_each_user(|| {
        let world = World::new();
        let command = "echo $TMPDIR > tmp; echo started; touch ready; sleep 600";
        let arguments = json!({ "command": command }).to_string();
        for signal in [Signal::INT, Signal::TERM] {
            let child = world
                .pinfold(&["call", "bash", &arguments])
                .spawn()
                .unwrap();
            let result = signal_when_ready(&world, child, signal).exited(130).json();
            assert_eq!(
                (&result["error"], &result["stdout"]),
                (&json!("aborted"), &json!("started\n"))
            );
            assert!(!std::path::Path::new(world.read("tmp").trim()).exists());
        }
    });
}

#[test]
fn a_signal_ends_a_call_whose_reader_has_stalled_and_an_idle_server() {
    let world = World::new();
    world.write("big", "a line of some length\n".repeat(100_000));
    let read = r#"{"path": "big", "limit": 100000}"#;
    let uncapped = ["--max-output-bytes=9M", "--max-output-lines=100000"];
    let call = [&["call", "read_file", read], &uncapped[..]].concat();
    for arguments in [&call[..], &["mcp"]] {
        let mut child = world.pinfold(arguments).spawn().unwrap();
        let (mut input, mut output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        writeln!(input, r#"{{"jsonrpc": "2.0", "id": 1, "method": "ping"}}"#).unwrap();
        output.read_exact(&mut [0]).unwrap();
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        wait_until("it ends", || child.try_wait().unwrap().is_some());
        assert_eq!(child.wait().unwrap().code(), Some(130));
    }
}

#[test]
fn with_nobody_to_ask_create_mode_says_no() {
    let world = World::new();
    let write = ["call", "write_file", r#"{"path": "a", "content": ""}"#];
    world.set_user("mode = 'Create'");
    assert_eq!(
        world.feed(&write, "y\n").exited(1).json()["error"],
        "approval_required"
    );
    assert!(!world.workspace.join("a").exists());
    world.set_user("mode = 'create'\napprovals.workspace_writes = true");
    world.run(&write).exited(0);
}

#[test]
fn the_flags_choose_the_surface() {
    let world = World::new();
    let names = |flags: &[&str]| {
        let tools = world.run(&[&["tools", "--json"], flags].concat()).json();
        let names = tools.as_array().unwrap().iter().map(|tool| {
            assert!(tool["description"].is_string() && tool["inputSchema"].is_object());
            tool["name"].as_str().unwrap()
        });
        names.collect::<Vec<_>>().join(" ")
    };
    let all = "read_file write_file edit_file multi_edit apply_patch list_dir glob grep bash jobs";
    assert_eq!(names(&[]), all);
    assert_eq!(names(&["--read-only"]), "read_file list_dir glob grep");
    assert_eq!(names(&["--mode", "plan"]), "read_file list_dir glob grep");
    assert_eq!(names(&["--tools", "grep, read_file"]), "read_file grep");
    assert_eq!(names(&["--tools", "grep,bash", "--read-only"]), "grep");
    assert_eq!(names(&["--no-tools"]), "");
}
