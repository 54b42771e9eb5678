//! Which sessions are listed, and which one is meant.

use pinfold_testkit::{as_each_user, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::*;

#[test]
fn a_session_is_listed_from_its_first_output_until_it_ends_or_is_killed() {
    as_each_user(|| {
        let world = World::new();
        assert_eq!(
            world.run(&["ps"]).exited(0).said("no session runs").stdout,
            ""
        );
        let mut shell = Shell::start(&world, &[]);
        let listed = &ps(&world)[0];
        assert_eq!(listed["workspace"], text(&world.workspace));
        assert_eq!(listed["program"], "shell");
        assert_eq!(listed["pid"], shell.child().id());
        assert_eq!([&listed["ports"], &listed["questions"]], [&json!([]); 2]);
        let table = world.run(&["ps"]).printed(&only_id(&world));
        table.printed(text(&world.workspace));
        shell.end().exited(0);
        assert_eq!(std::fs::read_dir(folder(&world)).unwrap().count(), 0);

        let mut shell = Shell::start(&world, &[]);
        let id = only_id(&world);
        shell.child().kill().unwrap();
        shell.child().wait().unwrap();
        wait_until("nothing is listed", || ps(&world).is_empty());
        let late = world.run(&["grant", "--session", &id, "--read-root", "."]);
        late.exited(1).said("has ended");

        let _next = Shell::start(&world, &[]);
        only_id(&world);
        assert!(!folder(&world).join(format!("{id}.sock")).exists());
    });
}

#[test]
fn of_several_sessions_the_one_in_this_workspace_is_meant_or_else_they_are_listed() {
    let world = World::new();
    let attach = |folder: &Path, flags: &[&str]| {
        let mut command = world.pinfold(&[&["attach"], flags, &["--", "printenv", "WHO"]].concat());
        finish(command.current_dir(folder).spawn().unwrap())
    };
    attach(&world.root, &[]).exited(2).said("no session runs");
    let _here = Shell::start(&world, &["--env=WHO=here"]);
    let here = only_id(&world);
    attach(&world.root, &[]).printed("here");
    attach(&world.root, &["--workspace=outside"])
        .exited(2)
        .said("no session runs in");

    let _there = Shell::start(&world, &["--env=WHO=there", "--workspace=../outside"]);
    let there = ps(&world)[1]["id"].as_str().unwrap().to_owned();
    attach(world.write("deep/file", "").parent().unwrap(), &[]).printed("here");
    attach(&world.outside, &[]).printed("there");
    attach(&world.root, &["--workspace=outside"]).printed("there");
    attach(&world.workspace, &["--session", &there]).printed("there");
    attach(&world.root, &[]).exited(2).said(&here).said(&there);

    let _also_here = Shell::start(&world, &[]);
    let ran = attach(&world.workspace, &[])
        .exited(2)
        .said("--session")
        .said(&here);
    assert!(!ran.stderr.contains(&there));
    for unknown in ["00000000", "../../x", ""] {
        attach(&world.root, &["--session", unknown])
            .exited(2)
            .said("no session");
    }
}

#[test]
fn a_suspended_session_is_listed_and_takes_no_grant() {
    let world = World::new();
    let mut shell = Shell::start(&world, &[]);
    let pid = Pid::from_child(shell.child());
    kill_process(pid, Signal::STOP).unwrap();
    let stat = || std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero()));
    wait_until("it has stopped", || stat().unwrap().contains(") T"));
    assert!(
        ps(&world)[0]["problem"]
            .as_str()
            .unwrap()
            .contains("suspended")
    );
    let grant = ["grant", "--read-root", "../outside"];
    world.run(&grant).exited(1).said("suspended");
    kill_process(pid, Signal::CONT).unwrap();
    world.run(&grant).exited(0);
}

#[test]
fn the_channel_opens_in_a_deep_folder_and_a_run_needs_none() {
    let world = World::new();
    let with_state = |state: &Path, arguments: &[&str]| {
        let mut command = world.pinfold(arguments);
        command.env("XDG_STATE_HOME", state);
        command
    };
    let deep = world.home.join("deep".repeat(40));
    let _shell = Shell::of(with_state(&deep, &["exec"]));
    let attach = with_state(&deep, &["attach", "--", "echo", "reached"]).spawn();
    finish(attach.unwrap()).printed("reached");

    pinfold_testkit::write(folder(&world), "not a folder");
    assert_eq!(world.run(&["exec", "true"]).exited(0).stderr, "");
    world.run(&["ps"]).exited(1).said(text(&folder(&world)));
}
