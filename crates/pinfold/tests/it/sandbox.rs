//! Programs in a sandbox, with no tools and no runtime.

use std::io::{BufRead, BufReader, Read, Write};
use std::time::Duration;

use pinfold::policy::{Access, Rule};
use pinfold::{Backend, Command, EntryKind, ErrorKind, Grant, Options, Sandbox, Stdio, exit_code};
use pinfold_testkit::{CANARY, World, as_each_user, wait_until};

/// Runs `test` as each user, on each backend.
fn everywhere(choose: fn(Options) -> Options, test: fn(&Sandbox, &World)) {
    as_each_user(|| {
        for backend in [Backend::Namespaces, Backend::Landlock] {
            let world = World::new();
            let options = Options::new(&world.workspace).variables(world.variables());
            test(
                &Sandbox::new(choose(options.backend(backend))).unwrap(),
                &world,
            );
        }
    });
}

fn in_session(options: Options) -> Options {
    options.session_exec(true)
}

fn sh(script: &str) -> Command {
    Command::new("sh").args(["-c", script])
}

fn is_held(world: &World) -> bool {
    std::fs::File::open(world.workspace.join("lock")).is_ok_and(|file| file.try_lock().is_err())
}

#[test]
fn bytes_go_in_and_come_out_whole() {
    everywhere(
        |options| options.mask("SECRET", CANARY),
        |sandbox, _| {
            let mut bytes = Vec::from_iter((0..=255).cycle().take(3 << 20));
            bytes.extend(CANARY.bytes());
            let output = sandbox
                .run(sh("cat; echo no >&2; exit 3").input(&*bytes))
                .unwrap();
            assert!(output.stdout == bytes);
            assert_eq!(
                (exit_code(output.status), &*output.stderr),
                (3, &b"no\n"[..])
            );
        },
    );
}

#[test]
fn a_program_gets_its_arguments_variables_and_folder() {
    everywhere(in_session, |sandbox, world| {
        world.write("sub/file", "here");
        let command = sh(r#"printf '%s %s ' "$0" "$GIVEN"; cat file"#).arg("a; b");
        let output = sandbox.run(command.env("GIVEN", "$x").current_dir("sub"));
        assert_eq!(output.unwrap().stdout, b"a; b $x here");
    });
}

#[test]
fn a_program_that_cannot_start_says_why() {
    everywhere(in_session, |sandbox, world| {
        world.write("data", "");
        let kind = |command| sandbox.run(command).unwrap_err().kind();
        assert_eq!(kind(Command::new("absent")), ErrorKind::NotFound);
        assert_eq!(kind(Command::new("./data")), ErrorKind::NotExecutable);
        assert_eq!(kind(sh("").current_dir("absent")), ErrorKind::BadDirectory);
        assert_eq!(kind(sh("\0")), ErrorKind::InvalidCommand);
        sandbox.close();
        assert_eq!(kind(sh("")), ErrorKind::SandboxUnavailable);
    });
}

#[test]
fn a_child_is_driven_through_its_pipes() {
    everywhere(in_session, |sandbox, _| {
        let mut child = sandbox
            .spawn(Command::new("cat").stdin(Stdio::Piped))
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        writeln!(child.stdin.as_ref().unwrap(), "one").unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), "one");
        assert_eq!(child.try_wait(), None);
        assert!(child.wait().success());
    });
}

#[test]
fn a_timeout_a_kill_and_a_drop_end_every_descendant() {
    everywhere(in_session, |sandbox, world| {
        let holder = || sh("setsid flock lock sleep 600 & sleep 600");
        let start = || {
            let child = sandbox.spawn(holder()).unwrap();
            wait_until("it holds the lock", || is_held(world));
            child
        };
        drop(start());
        assert!(!is_held(world));

        let mut child = start();
        let killer = child.killer();
        std::thread::spawn(move || killer.kill()).join().unwrap();
        assert_eq!((exit_code(child.wait()), child.timed_out()), (137, false));
        assert!(!is_held(world));

        let late = sandbox.run(holder().timeout(Duration::from_millis(100)));
        assert!(late.unwrap().timed_out);
        wait_until("the lock is free", || !is_held(world));
        assert!(
            !sandbox
                .run(sh("").timeout(Duration::MAX))
                .unwrap()
                .timed_out
        );
    });
}

#[test]
fn a_run_does_not_wait_for_what_stays_in_the_background() {
    everywhere(in_session, |sandbox, world| {
        let output = sandbox.run(sh("flock lock sleep 600 & echo started"));
        assert_eq!(output.unwrap().stdout, b"started\n");
        wait_until("it holds the lock", || is_held(world));
        sandbox.close();
        assert!(!is_held(world));
    });
}

#[test]
fn a_pty_is_the_programs_own_terminal() {
    everywhere(in_session, |sandbox, _| {
        let script = "stty -echo; stty size; read line < /dev/tty; stty size >&2; echo $line";
        let mut child = sandbox.spawn(sh(script).pty(90, 20)).unwrap();
        let (mut screen, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        screen.read_line(&mut text).unwrap();
        child.resize(100, 30).unwrap();
        writeln!(child.stdin.as_ref().unwrap(), "typed").unwrap();
        screen.read_to_string(&mut text).unwrap();
        assert_eq!(text, "20 90\r\n30 100\r\ntyped\r\n");

        let long = sandbox.run(Command::new("seq").arg("20000").pty(80, 24));
        assert!(long.unwrap().stdout.ends_with(b"\r\n20000\r\n"));
    });
}

#[test]
fn why_agrees_with_commands_across_a_grant_and_its_revocation() {
    everywhere(in_session, |sandbox, world| {
        let canary = world.outside.join("canary");
        let state = || {
            let read = sandbox.run(Command::new("cat").arg(&canary)).unwrap();
            (sandbox.why(&canary).commands.access, read.stdout)
        };
        assert_eq!(state(), (Access::Outside, Vec::new()));
        sandbox
            .grant(&Grant::ReadRoot(world.outside.clone()))
            .unwrap();
        assert_eq!(state(), (Access::ReadOnly, CANARY.into()));
        assert_eq!(sandbox.why(&canary).tools.rule, Rule::ReadRoot);
        assert!(sandbox.revoke(&world.outside).unwrap());
        assert_eq!(state(), (Access::Outside, Vec::new()));
    });
}

#[test]
fn why_host_names_the_grant_that_opens_it() {
    everywhere(in_session, |sandbox, _| {
        let why = || sandbox.why_host("https://example.test/path").unwrap();
        assert_eq!(
            (why().allowed, &*why().destination),
            (false, "example.test:443")
        );
        sandbox.grant(&why().grant.unwrap()).unwrap();
        assert_eq!((why().allowed, why().grant), (true, None));
        assert!(sandbox.why_host("no host").is_err());
    });
}

fn content(sandbox: &Sandbox, path: impl AsRef<std::path::Path>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    sandbox.read(path, &mut bytes).map(|()| bytes)
}

#[test]
fn files_are_those_that_commands_see() {
    everywhere(in_session, |sandbox, _| {
        let (path, bytes) = ("-new/a $(b)\n'c'", [0, 255, 13, 10].repeat(100_000));
        sandbox.write(path, &bytes[..]).unwrap();
        assert!(content(sandbox, path).unwrap() == bytes);
        let output = sandbox.run(sh("cat ./-new/*; ln -s ./-new link")).unwrap();
        assert!(output.stdout == bytes);

        let listed = sandbox.list("link").unwrap();
        assert_eq!(listed, [sandbox.stat(path).unwrap()]);
        assert_eq!((listed[0].kind, listed[0].size), (EntryKind::File, 400_000));
        sandbox.remove_all("link/").unwrap();
        assert_eq!(sandbox.stat("-new").unwrap().kind, EntryKind::Directory);
        sandbox.remove_all("-new").unwrap();
        let missing = sandbox.list("-new").unwrap_err();
        assert_eq!(missing.kind(), std::io::ErrorKind::NotFound);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_private_symlink_is_no_way_to_remove_the_workspace() {
    everywhere(in_session, |sandbox, world| {
        world.write("note", "kept");
        let link = r#"link=$(mktemp -u /tmp/XXXXXXXX); ln -s "${PWD%/*}" $link; printf $link"#;
        let link = String::from_utf8(sandbox.run(sh(link)).unwrap().stdout).unwrap();
        assert_eq!(
            content(sandbox, format!("{link}/workspace/note")).unwrap(),
            b"kept"
        );
        let refusal = sandbox.remove_all(format!("{link}/workspace")).unwrap_err();
        assert_eq!(refusal.kind(), std::io::ErrorKind::InvalidInput);
        assert_eq!(world.read("note"), "kept");
        sandbox.remove_all(link).unwrap();
    });
}

#[test]
fn a_write_that_breaks_off_loses_nothing() {
    let check = |sandbox: &Sandbox, world: &World| {
        world.write("note", "old");
        // A folder opens, and cannot be read.
        let failing = b"new".chain(std::fs::File::open(&world.workspace).unwrap());
        let error = sandbox.write("note", failing).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::IsADirectory);
        assert_eq!(world.read("note"), "old");
        sandbox.write("note", &b"new"[..]).unwrap();
        assert_eq!(world.read("note"), "new");
    };
    everywhere(|options| options, check);
}

#[test]
fn files_obey_the_policy_with_a_session_or_without() {
    fn guarded(options: Options) -> Options {
        options.hide("secret")
    }
    let check = |sandbox: &Sandbox, world: &World| {
        let canary = world.outside.join("canary");
        std::fs::write(&canary, CANARY).unwrap();
        std::fs::write(world.workspace.join("secret"), CANARY).unwrap();
        std::os::unix::fs::symlink(&canary, world.workspace.join("link")).unwrap();
        for path in [&*canary, "link".as_ref(), "secret".as_ref()] {
            let refusals = [
                content(sandbox, path).unwrap_err(),
                sandbox.stat(path).unwrap_err(),
                sandbox.write(path, &b"x"[..]).unwrap_err(),
            ];
            for refusal in refusals {
                let kind = refusal.kind();
                assert_eq!(
                    kind,
                    std::io::ErrorKind::PermissionDenied,
                    "{path:?}: {refusal}"
                );
            }
        }
        assert!(sandbox.remove_file(&canary).is_err() && sandbox.remove_all(".").is_err());
        assert!(
            sandbox
                .list(".")
                .unwrap()
                .iter()
                .all(|it| it.name != "secret")
        );

        let grant = Grant::ReadRoot(world.outside.clone());
        sandbox.grant(&grant).unwrap();
        assert_eq!(content(sandbox, "link").unwrap(), CANARY.as_bytes());
        sandbox.remove_file("link").unwrap();
    };
    everywhere(guarded, check);
    everywhere(|options| in_session(guarded(options)), check);
    everywhere(|options| guarded(options).sandbox(false), check);
}
