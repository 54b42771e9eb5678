//! A second program in a sandbox that runs.

use pinfold_testkit::{CANARY, as_each_user, program, wait_until};
use rustix::termios::{LocalModes, tcgetattr};

use super::*;
use crate::terminal::pty::Pty;

#[test]
fn an_attached_program_has_the_sessions_loopback_files_and_policy() {
    let Some(_) = program("python3") else { return };
    as_each_user(|| {
        for backend in BACKENDS {
            let world = World::new();
            let mut shell = Shell::start(&world, &[backend]);
            let port = serve_inside(&mut shell);
            shell.run("echo private > $TMPDIR/note");
            let script = format!(
                "cat < /dev/tcp/127.0.0.1/{port}; cat $TMPDIR/note ../outside/canary; exit 7"
            );
            let ran = world.feed(&["attach"], &script).exited(7).said("canary");
            assert_eq!(ran.stdout, "insideprivate\n");
            assert!(!ran.stderr.contains(CANARY));
            world.run(&["attach", "--", "absent"]).exited(127);
            assert_eq!(shell.run("echo alive"), "alive");
        }
    });
}

#[test]
fn an_attached_shell_has_a_terminal_that_resizes_and_interrupts() {
    for backend in BACKENDS {
        let world = World::new();
        let _shell = Shell::start(&world, &[backend]);
        let mut command = world.pinfold(&["attach"]);
        command.env("TERM", "vt100");
        let mut pty = Pty::start(command, 100, 30);
        let echoes = |pty: &Pty| {
            tcgetattr(&pty.device)
                .unwrap()
                .local_modes
                .contains(LocalModes::ECHO)
        };
        pty.until("raw mode", |pty| !echoes(pty));
        pty.press("echo $TERM $(stty size)\r").shows("vt100 30 100");
        pty.resize(120, 40);
        pty.press("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.01; done; echo $((6*7))nd\r");
        pty.shows("42nd");
        pty.press("sh -c 'echo $((7*7))th; exec sleep 600'\r")
            .shows("49th");
        pty.press("\x03").shows("^C").press("exit 3\r");
        pty.until("exit", |pty| pty.child.try_wait().unwrap().is_some());
        assert_eq!(pty.child.wait().unwrap().code(), Some(3));
        assert!(echoes(&pty));
    }
}

#[test]
fn an_attached_program_ends_with_its_caller_and_with_the_session() {
    let world = World::new();
    let mut shell = Shell::start(&world, &[]);
    let attach = || {
        let mut command = world.pinfold(&["attach", "--", "sh", "-c", "echo $$; exec sleep 600"]);
        let (mut child, mut pid) = (command.spawn().unwrap(), String::new());
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut pid)
            .unwrap();
        (child, format!("kill -0 {} && echo runs", pid.trim()))
    };
    let (mut caller, probe) = attach();
    assert_eq!(shell.run(&probe), "runs");
    caller.kill().unwrap();
    caller.wait().unwrap();
    wait_until("the program has gone", || shell.run(&probe) != "runs");

    let mut unread = world.pinfold(&["attach", "--", "yes"]).spawn().unwrap();
    drop(unread.stdout.take());
    finish(unread).exited(141);

    let (caller, _) = attach();
    shell.end().exited(0);
    finish(caller).exited(1).said("has ended");

    let _single = Shell::start(&world, &["--no-session-exec"]);
    world.run(&["attach"]).exited(1).said("--no-session-exec");
}
