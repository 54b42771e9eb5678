//! The approval dialog.

use std::io::Write;
use std::net::TcpListener;

use pinfold_testkit::as_each_user;
use pinfold_testkit::model::Hold;

use super::*;

#[test]
fn a_yes_runs_the_command_that_was_shown() {
    let stage = Stage::new([runs("ls && touch made\necho done"), says("Made.")]);
    let mut rig = stage.start(&["Go"]);
    rig.asks("Run this command?");
    assert!(!stage.has("made"));
    snapshot!("approve_command", rig);
    rig.press("y");
    rig.rests_on("Made.");
    assert!(stage.has("made"));
}

#[test]
fn a_no_changes_nothing_and_carries_its_message() {
    let stage = Stage::new([writes("a.txt", "one\n2\n"), says("Understood.")]);
    stage.world.write("a.txt", "one\ntwo\n");
    let mut rig = stage.start(&["Go"]);
    rig.asks("Make this change?");
    snapshot!("approve_write", rig);
    rig.press("nuse words").shows("› use words");
    snapshot!("decline_message", rig);
    rig.send("").rests_on("Understood.");
    assert_eq!(stage.world.read("a.txt"), "one\ntwo\n");
    assert!(stage.last_result().contains("use words"));
    snapshot!("declined", rig);
}

#[test]
fn escape_declines_and_ends_the_turn() {
    let stage = Stage::new([runs("touch made")]);
    let mut rig = stage.start(&["Go"]);
    rig.asks("touch made").press(ESCAPE);
    rig.rests_on("Interrupted.");
    assert!(!stage.has("made") && stage.server.requests().len() == 1);
}

#[test]
fn always_lasts_for_the_session_and_once_saved_for_the_next() {
    let turn = |name: &str| {
        [
            writes(name, ""),
            writes(&name.repeat(2), ""),
            says(&format!("Wrote {name}.")),
        ]
    };
    let stage = Stage::new(["a", "b", "c"].into_iter().flat_map(turn));
    for (key, name) in [("a", "a"), ("s", "b")] {
        let mut rig = stage.start(&["Go"]);
        rig.asks("would allow writes in the workspace").press(key);
        rig.rests_on(&format!("Wrote {name}."));
    }
    assert!(stage.user_settings().contains("workspace_writes = true"));
    stage.start(&["Go"]).rests_on("Wrote c.");
    assert!(["aa", "bb", "cc"].iter().all(|name| stage.has(name)));
}

#[test]
fn keys_typed_before_the_dialog_opened_never_answer_it() {
    as_each_user(|| {
        let hold = Hold::new();
        let call = json!({"command": "touch made"});
        let stage = Stage::new([reply().wait_for(&hold).call("bash", call), says("Made.")]);
        let mut rig = stage.start(&["Go"]);
        rig.until("request", |_| stage.server.requests().len() == 1);

        // Stopped, it finds the keys and the model's call waiting together.
        rig.signal(rustix::process::Signal::STOP);
        rig.press("yas y");
        hold.release();
        rig.signal(rustix::process::Signal::CONT);
        rig.asks("draft: yas y");
        assert!(!stage.has("made"));

        rig.press("y");
        assert!(rig.rests_on("Made.").screen().contains("› yas y"));
        assert!(stage.has("made"));
    });
}

#[test]
fn thousands_of_keys_typed_ahead_all_go_to_the_draft() {
    let hold = Hold::new();
    let call = json!({"command": "touch made"});
    let stage = Stage::new([reply().wait_for(&hold).call("bash", call), says("Made.")]);
    let mut rig = stage.start(&["Go"]);
    rig.until("request", |_| stage.server.requests().len() == 1);

    let typed = "y".repeat(4000);
    rig.signal(rustix::process::Signal::STOP);
    rig.press(&typed);
    hold.release();
    rig.signal(rustix::process::Signal::CONT);
    rig.asks("draft: yyy").press("y");
    rig.rests_on("Made.").send("");
    rig.until("message", |_| stage.server.requests().len() == 3);
    let sent = stage.server.requests().remove(2).text;
    assert!(sent.contains(&format!("\"{typed}\"")));
}

#[test]
fn a_command_longer_than_the_screen_has_to_be_read_to_its_end() {
    let padding = "\n".repeat(15);
    let command = format!(
        "echo first{padding}touch made #\x1b[1A\r{padding}echo {}",
        "語".repeat(50)
    );
    let stage = Stage::new([runs(&command), says("Made.")]);
    let mut rig = stage.start(&["Go"]);
    rig.asks("rows 1-19 of");
    rig.press("yas").press(DOWN).shows("rows 2-20 of");
    snapshot!("long_command", rig);
    assert!(!stage.has("made"));
    assert_eq!(
        rig.press(" ")
            .shows("Space scroll")
            .screen()
            .matches('語')
            .count(),
        50
    );
    rig.press("y");
    rig.rests_on("Made.");
    assert!(stage.has("made"));
}

#[test]
fn allowhost_opens_a_port_and_can_be_saved() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let greeter = std::thread::spawn(move || writeln!(listener.accept().unwrap().0, "greetings"));
    let stage = Stage::new([
        runs(&format!("head -1 </dev/tcp/127.0.0.1/{port}")),
        says("Over."),
    ]);
    let mut rig = stage.start(&["--mode", "chug"]);
    rig.send(&format!("/allowhost --save localhost:{port}"))
        .shows("Granted connections to");
    rig.send("Go").rests_on("Over.");
    assert!(stage.last_result().contains("greetings"));
    assert!(stage.user_settings().contains(&format!("localhost:{port}")));
    greeter.join().unwrap().unwrap();
}

#[test]
fn a_connection_asks_by_host_and_port() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let connect = format!("curl -sS --noproxy '' -x \"$http_proxy\" http://localhost:{port}/");
    let Some(_) = pinfold_testkit::program("curl") else {
        return;
    };
    let stage = Stage::new([runs(&connect), says("Over.")]);
    let mut rig = stage.start(&["--mode", "chug", "Go"]);
    rig.asks(&format!("localhost, port {port}"));
    snapshot!("connect", text: rig.everything().replace(&port.to_string(), "PORT"));
    rig.send("n").rests_on("Over.");
    assert!(listener.accept().is_err());
}

#[test]
fn a_connection_can_be_opened_for_reading_or_with_a_secret() {
    let Some(_) = pinfold_testkit::program("curl") else {
        return;
    };
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [a, b] = [0, 1].map(|it| listeners[it].local_addr().unwrap().port());
    let post = |port| format!("curl -sS -d a --noproxy '' -x $http_proxy localhost:{port}");
    let lent = "[[ -n $KEY && -n $OTHER && $KEY$OTHER != *abcdef* ]] && echo lent$?";
    let stage = Stage::new([runs(&post(a)), runs(&post(b)), runs(lent), says("Over.")]);
    stage
        .world
        .write(".env", "KEY=0123abcdef\nOTHER=4567abcdef");
    let mut rig = stage.start(&["--mode", "chug"]);
    rig.send("/secret --save KEY@a.test").shows("Saved");
    assert!(stage.user_settings().contains("KEY@a.test"));

    rig.send("Go").asks(&format!("port {a}")).press("g");
    rig.asks(&format!("port {b}")).press("l");
    assert!(stage.last_result().contains("POST localhost"));
    rig.shows("Which secret");
    rig.send("OTHER");
    // The copy of `.env` changes, which ends the command that waits.
    rig.until("last request", |_| stage.server.requests().len() == 4);
    assert!(stage.last_result().contains("lent0"));
}

#[test]
fn another_terminal_sees_the_question_while_it_is_open() {
    let stage = Stage::new([runs("touch made"), says("Made.")]);
    let listed = || stage.world.run(&["ps", "--json"]).json()[0].take();
    // A prompt, although it names a subcommand.
    let mut command = stage.command(&[]);
    command.args(["--", "log"]);
    let mut rig = stage.launch(command);
    rig.asks("Run this command?");
    assert_eq!(listed()["program"], "agent");
    assert_eq!(listed()["questions"], json!(["run touch made"]));
    rig.press("y");
    rig.rests_on("Made.");
    assert_eq!(listed()["questions"], json!([]));
}
