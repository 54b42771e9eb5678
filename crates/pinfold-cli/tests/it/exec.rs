//! `pinfold exec` stands in for the program that it runs.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;

use pinfold_testkit::{CANARY, World, as_each_user};
use rustix::process::Signal;

use crate::rig::{Ran, User, finish, signal_when_ready};

/// What is tested with both of these does not depend on the sandbox.
const WAYS: [&str; 2] = ["--backend=auto", "--no-sandbox"];

#[test]
fn statuses_are_a_shells() {
    as_each_user(|| {
        let world = World::new();
        world.write("plain", "not a program");
        for way in WAYS {
            let exec = |words: &[&str]| world.run(&[&["exec", way, "--"], words].concat());
            exec(&["true"]).exited(0);
            exec(&["bash", "-c", "exit 42"]).exited(42);
            exec(&["bash", "-c", "kill -KILL $$"]).exited(137);
            exec(&["./plain"]).exited(126).said("./plain");
            exec(&["no-such-program"])
                .exited(127)
                .said("no-such-program");
        }
        world
            .feed(&["exec"], "echo $0; exit 5")
            .exited(5)
            .printed("bash");
        for (shell, runs) in [("/bin/sh", "/bin/sh"), ("/absent", "bash")] {
            let mut command = world.pinfold(&["exec"]);
            let script = std::fs::File::open(world.write("script", "echo $0")).unwrap();
            finish(command.env("SHELL", shell).stdin(script).spawn().unwrap()).printed(runs);
        }
    });
}

#[test]
fn when_the_sandbox_cannot_be_set_up_nothing_runs() {
    let world = World::new();
    let foreign = if cfg!(target_os = "linux") {
        "seatbelt"
    } else {
        "landlock"
    };
    let ran = world.run(&["exec", "--backend", foreign, "--", "touch", "made"]);
    assert_ne!(ran.exited(125).stderr, "");
    assert!(!world.workspace.join("made").exists());
}

#[test]
fn streams_and_arguments_pass_through_whole() {
    let world = World::new();
    let script = "cat; seq 200000; seq 200000 >&2; printf '%s\\033' \"$0\"";
    let lines: String = (1..=200_000).map(|n| format!("{n}\n")).collect();
    for way in WAYS {
        let ran = world.feed(&["exec", way, "bash", "-c", script, "--help"], "in\n");
        assert!(ran.stdout == format!("in\n{lines}--help\x1b") && ran.stderr == lines);
        let mut odd = world.pinfold(&["exec", way, "printf", "%s"]);
        assert_eq!(
            odd.arg(OsStr::from_bytes(b"\xff")).output().unwrap().stdout,
            b"\xff"
        );
    }
}

#[test]
fn streams_that_are_one_keep_their_order() {
    let world = World::new();
    let (mut reader, writer) = std::io::pipe().unwrap();
    let script = "for n in {1..500}; do echo -n a; echo -n b >&2; done";
    let mut command = world.pinfold(&["exec", "bash", "-c", script]);
    let status = command
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .status();
    assert!(status.unwrap().success());
    drop(command);
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert_eq!(text, "ab".repeat(500));
}

#[test]
fn a_stderr_that_does_not_block_loses_nothing() {
    let world = World::new();
    let (mut reader, writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    let flood = ["exec", "bash", "-c", "head -c 3000000 /dev/zero >&2"];
    let child = world.pinfold(&flood).stderr(writer).spawn().unwrap();
    assert_eq!(reader.read_to_end(&mut Vec::new()).unwrap(), 3_000_000);
    finish(child).exited(0);
}

#[test]
fn the_program_meets_a_broken_pipe_itself() {
    let world = World::new();
    let mut child = world.pinfold(&["exec", "yes"]).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    finish(child).exited(141);
    let mut child = world
        .pinfold(&["exec", "bash", "-c", "yes >&2"])
        .spawn()
        .unwrap();
    BufReader::new(child.stderr.take().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    finish(child).exited(141);
}

#[test]
fn signals_reach_the_program() {
    as_each_user(|| {
        let world = World::new();
        for way in WAYS {
            let start = |script| {
                world
                    .pinfold(&["exec", way, "bash", "-c", script])
                    .spawn()
                    .unwrap()
            };
            let trapping = "trap 'echo caught; exit 9' TERM USR1; touch ready; sleep 600 & wait";
            for signal in [Signal::TERM, Signal::USR1] {
                signal_when_ready(&world, start(trapping), signal)
                    .exited(9)
                    .printed("caught");
            }
            signal_when_ready(&world, start(": > ready; exec sleep 600"), Signal::TERM).exited(143);
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn the_terminal_passes_through_with_its_keys() {
    use std::io::Write;
    use std::process::Stdio;

    let Some(script) = pinfold_testkit::program("script") else {
        return;
    };
    as_each_user(|| {
        let world = World::new();
        let probe = "test -t 0 -a -t 1 -a -t 2 && stty size; read line < /dev/tty; echo \"got $line\"; \
                     trap 'echo interrupted; exit 5' INT; : > ready; while :; do sleep 0.05; done";
        world.write("probe", probe);
        // A shell that ran these tests in the background left SIGINT ignored.
        let line = format!(
            "stty rows 31 cols 97; exec env --default-signal '{}' exec bash probe",
            crate::rig::binary().display()
        );
        let mut terminal = world.command(&script);
        terminal
            .args(["-qec", &line, "/dev/null"])
            .stdin(Stdio::piped());
        let mut child = terminal.stdout(Stdio::piped()).spawn().unwrap();
        let mut keys = child.stdin.take().unwrap();
        keys.write_all(b"typed\n").unwrap();
        pinfold_testkit::wait_until("it has read a line", || {
            world.workspace.join("ready").exists()
        });
        keys.write_all(b"\x03").unwrap();
        let ran = finish(child).exited(5);
        ran.printed("31 97")
            .printed("got typed")
            .printed("interrupted");
    });
}

#[test]
fn a_refusal_is_explained_on_stderr_and_the_named_flag_lifts_it() {
    as_each_user(|| {
        let world = World::new();
        let (outside, canary) = (
            world.outside.to_str().unwrap(),
            world.outside.join("canary"),
        );
        // The path is in what the program prints, not in its command line.
        world.write("script", format!("cat {}", canary.display()));
        for words in [["cat", canary.to_str().unwrap()], ["bash", "script"]] {
            let refused = world.run(&[&["exec"], &words[..]].concat()).exited(1);
            assert_eq!(refused.said("pinfold: ").said("--read-root").stdout, "");
            let granted = world.run(&[&["exec", "--read-root", outside], &words[..]].concat());
            assert_eq!(granted.exited(0).printed(CANARY).stderr, "");
        }
    });
}

#[test]
fn read_only_leaves_no_root_writable() {
    as_each_user(|| {
        let world = World::new();
        for target in ["made", "../outside/made"] {
            let exec = |flags: &[&str]| {
                world.run(
                    &[
                        &["exec", "--writable-root", "../outside"],
                        flags,
                        &["touch", target],
                    ]
                    .concat(),
                )
            };
            exec(&["--read-only"]).exited(1);
            assert!(!world.workspace.join(target).exists());
            exec(&[]).exited(0);
            assert!(world.workspace.join(target).exists());
        }
    });
}

#[test]
fn it_starts_in_the_current_folder_when_the_workspace_holds_that() {
    let world = World::new();
    let inside = world.write("sub/file", "").parent().unwrap().to_owned();
    for (current, expected) in [(&inside, &inside), (&world.outside, &world.workspace)] {
        let mut pwd = world.pinfold(&[
            "exec",
            "--workspace",
            world.workspace.to_str().unwrap(),
            "pwd",
        ]);
        let ran = Ran::from(pwd.current_dir(current).output().unwrap());
        assert_eq!(ran.stdout, format!("{}\n", expected.display()));
    }
}

#[test]
fn flags_and_settings_choose_the_variables() {
    let world = World::new();
    let seen = |flags: &[&str]| {
        let echo = ["bash", "-c", "echo $PLAIN,$MY_TOKEN,$SET"];
        let mut command = world.pinfold(&[&["exec"], flags, &echo].concat());
        command.envs([("PLAIN", "p"), ("MY_TOKEN", "t")]);
        Ran::from(command.output().unwrap()).stdout
    };
    assert_eq!(seen(&[]), "p,,\n");
    assert_eq!(
        seen(&["--env", "MY_TOKEN", "--env", "SET=a=b"]),
        "p,t,a=b\n"
    );
    world.set_user("[sandbox]\nenv_allow_list = ['MY_*']\nenv = ['SET=s']");
    assert_eq!(seen(&[]), ",,s\n");
}
