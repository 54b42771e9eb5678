//! Flags, help, and what holds for every subcommand.

use std::fs;

use pinfold_testkit::{World, as_each_user, program};

use crate::rig::{Ran, User, finish, subcommands};

const READERS: [&[&str]; 5] = [
    &["exec", "--", "true"],
    &["call", "list_dir"],
    &["mcp"],
    &["tools"],
    &["check", "ls"],
];

fn with_flags<'a>(arguments: &[&'a str], flags: &[&'a str]) -> Vec<&'a str> {
    [&arguments[..1], flags, &arguments[1..]].concat()
}

#[test]
fn a_missing_root_a_bad_flag_or_a_bad_variable_exits_2_and_is_named() {
    let world = World::new();
    for arguments in READERS {
        for (flags, name) in [
            (&["--read-root", "absent"][..], "absent"),
            (&["--writable-root", "absent"], "absent"),
            (&["--workspace", "absent"], "absent"),
            (&["--read-rot", "."], "--read-root"),
            (&["--max-output-lines", "-1"], "--max-output-lines"),
            (&["--mode", "yolo"], "plan, create, chug"),
            (&["--allow-host", "a b"], "--allow-host"),
            (&["--tools", "grep,bsh"], "bsh"),
            (&["--continue", "--resume", "abc"], "--resume"),
        ] {
            let ran = world
                .run(&with_flags(arguments, flags))
                .exited(2)
                .said(name);
            assert_eq!(ran.stdout, "");
        }
        let mut command = world.pinfold(arguments);
        let ran = finish(command.env("PINFOLD_READ_ONLY", "maybe").spawn().unwrap());
        ran.exited(2).said("PINFOLD_READ_ONLY");
    }
}

#[test]
fn nothing_is_created_but_an_empty_folder_for_undo_and_a_commands_home() {
    as_each_user(|| {
        let world = World::new();
        let bash: &[&str] = &["call", "bash", r#"{"command": "true"}"#];
        for arguments in READERS
            .into_iter()
            .chain([bash, &["config"], &["why", "."]])
        {
            assert_eq!(world.run(arguments).exited(0).stderr, "");
            let stores = world.home.join(".local/state/pinfold/checkpoints");
            if arguments[0] == "exec" || arguments == bash {
                fs::remove_dir_all(stores.with_file_name("homes")).unwrap();
            }
            drop(fs::remove_dir(stores.with_file_name("sessions")));
            let made = stores.ancestors().take_while(|it| *it != world.home);
            made.for_each(|folder| drop(fs::remove_dir(folder)));
            for folder in [&world.workspace, &world.home] {
                assert_eq!(fs::read_dir(folder).unwrap().count(), 0, "{arguments:?}");
            }
        }
    });
}

#[test]
fn a_flag_before_the_subcommand_is_refused_rather_than_dropped() {
    let world = World::new();
    world
        .run(&["--read-only", "exec", "touch", "made"])
        .exited(2);
    assert!(!world.workspace.join("made").exists());
}

#[test]
fn the_last_of_two_opposed_flags_wins() {
    let world = World::new();
    let has_jobs = |flags: &[&str]| {
        let ran = world.run(&with_flags(&["tools"], flags)).exited(0);
        ran.stdout.lines().any(|line| line.starts_with("jobs"))
    };
    assert!(has_jobs(&[]));
    assert!(has_jobs(&["--no-session-exec", "--session-exec"]));
    assert!(!has_jobs(&["--session-exec", "--no-session-exec"]));
    assert!(!has_jobs(&[
        "--no-session-exec",
        "--session-exec",
        "--no-session-exec"
    ]));
}

#[test]
fn a_reader_that_has_left_is_no_failure() {
    let world = World::new();
    let printers: [&[&str]; 7] = [
        &["--help"],
        &["tools", "--json"],
        &["config"],
        &["check", "ls"],
        &["call", "list_dir"],
        &["completions", "bash"],
        &["man"],
    ];
    let closed = || std::io::pipe().unwrap().1;
    for arguments in printers {
        let ran = finish(world.pinfold(arguments).stdout(closed()).spawn().unwrap());
        assert_eq!(ran.exited(0).stderr, "");
    }
    let mut failing = world.pinfold(&["tools", "--read-root", "absent"]);
    finish(failing.stderr(closed()).spawn().unwrap()).exited(2);
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_a_failure() {
    let world = World::new();
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let ran = finish(world.pinfold(&["tools"]).stdout(full).spawn().unwrap());
    ran.exited(1).said("No space left");
}

#[test]
fn errors_spell_out_the_control_characters_that_they_quote() {
    let world = World::new();
    for arguments in [
        &["tools", "--\u{202e}\x1b[2J"][..],
        &["tools", "--read-root", "\u{202e}\x1b[2J"],
        &["exec", "\u{202e}\x1b[2J"],
    ] {
        let ran = world.run(arguments).said(r"\u{202e}");
        assert!(!ran.stderr.contains(['\x1b', '\u{202e}']), "{ran:?}");
    }
}

#[test]
fn completions_are_valid_bash_and_offer_the_flags() {
    let Some(bash) = program("bash") else { return };
    let world = World::new();
    world.write(
        "script",
        world.run(&["completions", "bash"]).exited(0).stdout,
    );
    let complete = "source ./script; COMP_WORDS=(pinfold exec --read-r); COMP_CWORD=2; \
                    _pinfold pinfold --read-r exec; echo ${COMPREPLY[*]}";
    let ran = Ran::from(world.command(bash).args(["-c", complete]).output().unwrap());
    assert_eq!(ran.stdout, "--read-root\n");
}

#[test]
fn every_subcommand_has_help_and_a_manual_page() {
    let world = World::new();
    world.run(&["--version"]).printed(env!("CARGO_PKG_VERSION"));
    world.run(&["man", "--out", "man"]).exited(0);
    let names = subcommands(&world);
    world
        .run(&["--help"])
        .printed("\nControl a running sandbox:\n  ps ");
    world.run(&["help", "exec"]).printed("Usage: pinfold exec");
    let pages = fs::read_dir(world.workspace.join("man")).unwrap().flatten();
    // Each action of a subcommand has a page too.
    let pages = pages.filter(|it| it.file_name().to_string_lossy().matches('-').count() < 2);
    assert_eq!(names.len() + 1, pages.count());
    for name in &names {
        let usage = format!("Usage: pinfold {name}");
        world.run(&[name, "--help"]).exited(0).printed(&usage);
        assert!(
            world
                .read(format!("man/pinfold-{name}.1"))
                .contains(".SH NAME")
        );
    }
}
