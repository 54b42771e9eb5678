//! The commands that start with a slash.

use super::*;

#[test]
fn a_running_job_sees_a_path_that_is_added() {
    let world = World::new();
    let target = world.outside.join("made");
    let job = format!(
        "until touch {0}; do touch refused; sleep 0.05; done; sleep 600",
        target.display()
    );
    let call = json!({"command": job, "background": true});
    let stage = Stage::in_world(world, [reply().call("bash", call), says("Started.")]);
    let mut rig = stage.start(&["--mode", "chug", "Go"]);
    rig.rests_on("Started.").shows("1 job");
    rig.until("refusal", |_| stage.has("refused"));
    assert!(!target.exists());

    rig.send("/addpath --rw ../outside")
        .shows("Granted write access");
    rig.until("file", |_| target.exists());
    rig.send("/jobs").shows("running");
    snapshot!("addpath", rig);
    rig.send("/jobs kill 1")
        .until("end of the job", |pty| !pty.screen().contains("· 1 job"));
    assert!(!stage.world.home.join(".config").exists());
}

#[test]
fn a_refusal_is_followed_by_the_offer_of_its_grant() {
    let world = World::new();
    let read = || runs(&format!("cat {}/canary", world.outside.display()));
    let script = [read(), says("Refused."), read(), says("Read.")];
    let stage = Stage::in_world(world, script);
    let mut rig = stage.start(&["--mode", "chug", "Go"]);
    rig.asks("Widen the sandbox?");
    assert!(!stage.last_result().contains(pinfold_testkit::CANARY));
    snapshot!("offer", rig);
    rig.press("s").shows("Saved in");
    rig.send("Again").rests_on("Read.");
    assert!(stage.last_result().contains(pinfold_testkit::CANARY));
    let saved = stage.user_settings();
    assert!(
        saved.contains("[workspaces.") && saved.contains("read_roots"),
        "{saved}"
    );
}

#[test]
fn undo_takes_back_the_shells_work_and_asks_about_each_conflict() {
    let change = runs("rm gone; for f in kept lost new; do echo agent >$f; done");
    let stage = Stage::new([change, says("Changed."), says("Noted.")]);
    for name in ["gone", "kept", "lost"] {
        stage.world.write(name, "before\n");
    }
    let mut rig = stage.start(&["--mode", "chug", "Go"]);
    rig.rests_on("Changed.").send("/diff").shows("4 files");
    snapshot!("diff", rig);

    stage.world.write("kept", "mine\n");
    stage.world.write("lost", "mine\n");
    rig.send("/undo").asks("Go ahead and undo?");
    snapshot!("undo_preview", rig);
    rig.press("y").shows("Overwrite it?");
    // The next question opens between these two keys, and must not take the second.
    rig.asks("restore  kept");
    snapshot!("undo_conflict", rig);
    rig.press("ny");
    rig.asks("draft: y");
    assert_eq!(stage.world.read("lost"), "mine\n");
    rig.asks("restore  lost")
        .press("y")
        .shows("Undid 3 changes");
    let contents = || ["gone", "kept", "lost"].map(|name| stage.world.read(name));
    assert_eq!(contents(), ["before\n", "mine\n", "before\n"]);
    assert!(!stage.has("new"));

    rig.send("\x7f/redo")
        .asks("Go ahead and redo?")
        .press("y")
        .shows("Redid");
    assert!(stage.has("new") && !stage.has("gone"));
    rig.send("Well?").rests_on("Noted.");
    assert!(
        stage.server.requests()[2]
            .user_texts()
            .concat()
            .contains("The user has undone")
    );
}

#[test]
fn help_and_the_commands_that_only_tell() {
    let stage = Stage::new([says("Hello.")]);
    let mut rig = stage.start(&[
        "--deny-command",
        "git push",
        "--allow-host",
        "example.test",
        "Hi",
    ]);
    rig.rests_on("Hello.");
    for line in [
        "/help",
        "/cost",
        "/budget 5",
        "/budget nan",
        "/mode plan",
        "/mode x",
        "/policy",
    ] {
        rig.send(line);
    }
    for line in [
        "/policy ../outside",
        "/addpath absent",
        "/nonsense",
        "/model compatible/other",
    ] {
        rig.send(line);
    }
    rig.send("/jobs").send("/undo").shows("nothing to undo");
    rig.press("/mo").shows("Switch the model\n");
    snapshot!("commands", rig);
}

#[test]
fn a_stored_session_is_chosen_from_a_list_replayed_and_compacted() {
    let stage = Stage::new([
        runs("echo one"),
        says("Remembered."),
        says("Again."),
        says("A summary."),
    ]);
    let mut rig = stage.start(&["The first task"]);
    rig.rests_on("Remembered.").send("/quit").exits(0);
    assert!(rig.screen().contains("pinfold --resume "));

    let mut rig = stage.start(&[]);
    rig.send("/resume").shows("› The first task");
    snapshot!("resume", rig);
    rig.press("\r").shows("Resumed session");
    assert!(
        rig.screen()
            .contains("✓ Run echo one\n  │ one\n\nRemembered."),
        "{}",
        rig.screen()
    );
    rig.send("More").rests_on("Again.");
    assert!(
        stage.server.requests()[2]
            .user_texts()
            .concat()
            .contains("The first task")
    );
    rig.send("/compact").rests_on("was compacted");
}
