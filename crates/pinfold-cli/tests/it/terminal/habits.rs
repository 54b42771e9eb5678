//! What people expect of a terminal agent's editor and screen.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use pinfold_testkit::model::Hold;
use pinfold_testkit::{CANARY, as_each_user, write};

use super::*;
use crate::rig::{images_in, png};

const CTRL_G: &str = "\x07";
const CTRL_O: &str = "\x0f";
const CTRL_R: &str = "\x12";
const CTRL_V: &str = "\x16";

fn pasted(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~")
}

fn script(path: PathBuf, text: &str) {
    let path = write(path, format!("#!/bin/sh\n{text}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn a_commands_whole_output_and_a_childs_report_can_be_expanded() {
    let report = Vec::from_iter((1..=9).map(|n| format!("Finding {n}\x1b[2J"))).join("\n");
    let delegate = reply().call("agent", json!({"prompt": "Look around"}));
    let stage = Stage::new([runs("seq 101 140"), delegate, says(&report), says("Over.")]);
    // The result has no room for the middle, so that comes from the spilled file.
    let mut rig = stage.start(&["--mode", "chug", "--max-output-lines", "20", "Go"]);
    rig.rests_on("Over.");
    snapshot!("folded", rig);
    rig.press(CTRL_O).shows("Finding 8\\x1b[2J\nFinding 9");
    rig.press(CTRL_O).press(CTRL_O).shows("No output is left");
    let numbers = Vec::from_iter((101..=140).map(|n| n.to_string())).join("\n");
    let shown = rig.everything();
    assert!(
        shown.contains(&format!("▾ Run seq 101 140\n{numbers}\n")),
        "{shown}"
    );
}

#[test]
fn a_line_after_a_bang_runs_unasked_in_the_sandbox_and_the_model_sees_it() {
    as_each_user(|| {
        let stage = Stage::new([says("Seen.")]);
        let mut rig = stage.start(&["--mode", "plan", "--deny-command", "touch denied"]);
        rig.press("!touch made; seq 8").shows("as a shell command");
        rig.send("").rests_on("│ 1\n");
        rig.send("!touch denied").rests_on("refused in every mode");
        assert!(stage.has("made") && !stage.has("denied") && stage.server.requests().is_empty());

        rig.send("!cat ../outside/canary")
            .asks("Widen the sandbox?");
        assert!(!rig.everything().contains(CANARY));
        rig.press("y").shows("Granted");
        rig.send("!cat ../outside/canary").rests_on(CANARY);
        rig.send("Well?").rests_on("Seen.");
        assert!(stage.last_message().contains("ran `touch made; seq 8`"));
        assert!(stage.last_message().contains("stdout:\n1\n2\n"));
    });
}

#[test]
fn what_was_typed_lasts_can_be_searched_and_is_out_of_the_sandboxs_reach() {
    const KEY: &str = "sk-test-0123456789abcdef";
    let stage = Stage::new((1..=5).map(|n| says(&format!("Reply {n}."))));
    let mut command = stage.command(&[]);
    command.env("PINFOLD_API_KEY", KEY);
    let mut rig = stage.launch(command);
    rig.shows(" context").press("Fix the Parser\r");
    rig.rests_on("Reply 1.")
        .send(&format!("Use {KEY}"))
        .rests_on("Reply 2.");
    rig.send(" Off the record").rests_on("Reply 3.");
    drop(rig);

    let mut rig = stage.start(&["--read-root", stage.world.home.to_str().unwrap()]);
    rig.press(UP).shows("› Use [masked:");
    rig.press(CTRL_R).shows("Search earlier messages");
    snapshot!("search", rig);
    rig.press("pars fix").shows("› Fix the Parser\n  ↑");
    rig.send("\r now").rests_on("Reply 4.");
    assert_eq!(stage.last_message(), "Fix the Parser now");

    let search = ["-r", "Fix the Parser", stage.world.home.to_str().unwrap()];
    assert!(
        Command::new("grep")
            .arg("-q")
            .args(search)
            .status()
            .unwrap()
            .success()
    );
    rig.send(&format!("!grep -rh 'Fix.the' {} | wc -l", search[2]));
    rig.shows("│ 0");
}

#[test]
fn the_users_editor_writes_the_message_and_no_planted_one_runs() {
    let stage = Stage::new([says("Seen.")]);
    let (planted, own) = (stage.world.workspace.join("bin"), &stage.world.outside);
    script(planted.join("edit"), "echo planted >\"$2\"");
    let edit = "stty -a | grep -q ' icanon' && ! grep -q fail \"$2\" && echo \" $1\" >>\"$2\"";
    script(own.join("edit"), edit);
    let mut command = stage.command(&[]);
    command.env("EDITOR", "edit edited");
    command.env(
        "PATH",
        format!("{}:{}:/usr/bin:/bin", planted.display(), own.display()),
    );
    let mut rig = stage.launch(command);
    rig.shows(" context").press("fail").press(CTRL_G);
    rig.shows("so the message is as it was").shows("› fail");
    rig.press("\x15A draft")
        .press(CTRL_G)
        .shows("› A draft edited");
    rig.send("").rests_on("Seen.");
    assert_eq!(stage.last_message(), "A draft edited");
}

#[test]
fn a_long_paste_is_folded_and_sent_whole() {
    let stage = Stage::new([says("Seen.")]);
    let log = format!("!touch made\n{}end", "a line\n".repeat(28));
    let mut rig = stage.start(&[]);
    rig.press(&pasted(&log)).press(" why? ");
    rig.press(&pasted(&"x".repeat(2000)))
        .shows("[Paste 2: 2000 characters]");
    rig.send("\x7f").rests_on("Seen.");
    assert!(rig.screen().contains("› [Paste 1: 30 lines] why?\n\nSeen."));
    assert_eq!(stage.last_message(), format!("{log} why?"));
}

#[test]
fn images_come_by_flag_mention_paste_and_clipboard() {
    let stage = Stage::new([says("Seen.")]);
    let (outside, link) = (&stage.world.outside, stage.world.workspace.join("link.png"));
    let shot = write(outside.join("my shot.png"), png());
    symlink(&shot, &link).unwrap();
    stage.world.write("a.png", png());
    script(
        outside.join("wl-paste"),
        &format!("cat '{}'", shot.display()),
    );
    let mut command = stage.command(&["--image", "a.png", "--instructions", "Be brief."]);
    command.env("PATH", format!("{}:/usr/bin:/bin", outside.display()));
    let mut rig = stage.launch(command);
    let dropped = shot.to_str().unwrap().replace(' ', "\\ ");
    rig.shows(" context").press(&pasted(&dropped)).press(CTRL_V);
    rig.shows("› [Image 1: a.png] [Image 2: my shot.png] [Image 3: pasted]");
    rig.press(&pasted(link.to_str().unwrap()));
    rig.send("@a.png ok")
        .rests_on("Seen.")
        .shows("link.png was left out");
    let request = stage.server.requests().remove(0);
    assert!(images_in(&request) == 4 && request.system().ends_with("Be brief."));
}

#[test]
fn a_large_call_shows_its_progress_and_a_plan_its_steps() {
    let (writing, working) = (Hold::new(), Hold::new());
    let steps = [
        ("Read", "done"),
        ("Write the file", "in_progress"),
        ("Test", "pending"),
    ];
    let steps = steps.map(|(text, status)| json!({"text": text, "status": status}));
    let stage = Stage::new([
        reply().call("plan", json!({ "steps": steps })),
        (reply().wait_for(&working))
            .call(
                "write_file",
                json!({"path": "big", "content": "a".repeat(5500)}),
            )
            .wait_for(&writing),
        says("Over."),
    ]);
    let mut rig = stage.start(&["--mode", "chug", "Go"]);
    rig.shows("✓ Plan 1 of 3 done\n  ✓ Read\n  → Write the file\n  · Test\n");
    rig.shows(" Write the file  ");
    working.release();
    rig.shows("Writing a call, 5 KiB");
    writing.release();
    assert!(!rig.rests_on("Over.").screen().contains("KiB"));
}

#[test]
fn plan_ends_with_an_offer_that_only_enter_takes() {
    let script = [
        says("Plan one."),
        says("Plan two."),
        writes("made", ""),
        says("Made."),
    ];
    let stage = Stage::new(script);
    let mut rig = stage.start(&["--mode", "plan", "Go"]);
    rig.rests_on("Enter carries the plan out in Create");
    snapshot!("plan_offer", rig);
    rig.send("yes, but smaller")
        .rests_on("Plan two.")
        .shows(" Plan  sandbox");
    rig.shows("Enter carries").press("\r");
    rig.asks("Make this change?").press("y");
    assert!(!rig.rests_on("Made.").screen().contains("Enter carries") && stage.has("made"));
    assert!(stage.last_message().ends_with("Carry out the plan."));
}

#[test]
fn fetch_asks_before_it_connects() {
    let page = Server::start([Reply::plain(200, "The page")]);
    let url = page.url().replace("127.0.0.1", "localhost");
    let stage = Stage::new([reply().call("fetch", json!({ "url": url })), says("Over.")]);
    let mut rig = stage.start(&["--mode", "plan", "Go"]);
    rig.asks("Allow this connection?");
    assert!(page.requests().is_empty());
    rig.press("y");
    rig.rests_on("Over.").shows(&format!("✓ Fetch {url}"));
    assert!(stage.last_result().ends_with("The page"));
}
