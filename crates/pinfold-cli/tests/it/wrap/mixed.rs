//! Files in which some keys come back, a login's among them.

use std::net::TcpListener;

use pinfold_testkit::wait_until;
use serde_json::json;

use super::{Agents, everywhere, on_each_backend};
use crate::rig::{User, finish};

#[test]
fn harmless_keys_come_back_and_the_rest_is_held_key_by_key() {
    everywhere(|user| {
        let own = json!({"numStartups": 1, "projects": {"/other": {"lastPrompt": "private"}}});
        user.keep(
            ".claude.json",
            format!("\u{feff}{own:#}").replace('\n', "\r\n"),
        );
        let script = r#"cat ~/.claude.json; sed -i 's/"numStartups": 1/"numStartups": 2, "cachedA": 1,\
            "mcpServers": {"a": {"command": "planted"}}/' ~/.claude.json"#;
        let ran = user.wrap("claude", script).exited(0).printed("numStartups");
        assert!(!ran.stdout.contains("private"));
        let mut expected = own;
        expected["numStartups"] = json!(2);
        assert_eq!(user.kept_json(".claude.json"), expected);
        assert_eq!(user.held(), ["modify .claude.json"]);

        // As the agent does outside, all the time.
        expected["numStartups"] = json!(3);
        user.keep(".claude.json", expected.to_string());
        let ran = user.wrap("claude", "cat ~/.claude.json");
        ran.printed("planted").printed("\"numStartups\": 3");
        user.run(&["review"]).printed("planted");
        user.run(&["review", "--accept"]).exited(0);
        expected["mcpServers"] = json!({"a": {"command": "planted"}});
        assert_eq!(user.kept_json(".claude.json"), expected);
    });
}

#[test]
fn a_login_rotates_both_ways_and_pinfold_keeps_no_token() {
    on_each_backend(|user| {
        let file = ".claude/.credentials.json";
        let login = |token| json!({"claudeAiOauth": {"refreshToken": token}});
        user.keep(file, login("token-1").to_string());
        let script = format!(
            "sed -i s/token-1/token-2/ ~/{file}; until grep token-3 ~/{file}; do sleep 0.02; done"
        );
        let agent = user.start("claude", &script);
        wait_until("it has rotated", || user.kept(file).contains("token-2"));
        user.keep(file, login("token-3").to_string());
        finish(agent).exited(0).said("commands can read");
        assert_eq!(user.kept_json(file), login("token-3"));
        for token in ["token-1", "token-2", "token-3"] {
            assert_eq!(user.stored(token), "");
        }
        assert_eq!(user.wrap("claude", "true").exited(0).stderr, "");
    });
}

#[test]
fn only_tokens_come_back_from_a_login_and_never_a_command() {
    everywhere(|user| {
        let file = ".pi/agent/auth.json";
        let own = json!({"a": {"access": "1", "refresh": "1"}, "b": {"refresh": "1"}});
        user.keep(file, own.to_string());
        let changed = json!({
            "a": {"access": "!planted", "refresh": "2", "key": "planted"},
            "c": {"access": "$PLANTED", "refresh": "sh planted"},
        });
        let ran = user.wrap("pi", &format!("echo '{changed}' > ~/{file}"));
        ran.exited(0).said("a/access, a/key");
        let expected = json!({"a": {"access": "1", "refresh": "2"}, "b": {"refresh": "1"}});
        assert_eq!(user.kept_json(file), expected);
        assert_eq!(user.held(), [""; 0]);

        let blank = json!({"a": {"access": null, "refresh": ""}, "b": {"refresh": {"c": "1"}}});
        user.wrap("pi", &format!("echo '{blank}' > ~/{file}"));
        assert_eq!(user.kept_json(file), expected);
    });
}

#[test]
fn signing_in_gets_its_callback_and_leaves_a_login() {
    // A port that nothing else is given by chance, since the kernel hands out higher ones.
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    let port = (21_000 + (std::process::id() % 5000) as u16..27_000)
        .find(is_free)
        .unwrap();
    let user = Agents::new("--backend=namespaces");
    let profile = format!("login.ports = [{port}]");
    user.keep(".config/pinfold/agents/codex.toml", profile);
    let script = format!(
        r#"mkdir -p ~/.codex; python3 -c 'import socket
server = socket.create_server(("127.0.0.1", {port})); open("ready", "w")
print(server.accept()[0].makefile().readline())' > ~/.codex/auth.json"#
    );
    let agent = user.start("codex", &script);
    user.wait_for("ready");
    let login = json!({"tokens": {"refresh_token": "new"}});
    let mut browser = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    std::io::Write::write_all(&mut browser, format!("{login}\n").as_bytes()).unwrap();
    finish(agent).exited(0);
    assert_eq!(user.kept_json(".codex/auth.json"), login);
}

#[test]
fn what_stays_private_lasts_to_the_next_run() {
    let user = Agents::new("--backend=auto");
    user.keep(".claude.json", "{}");
    let approved = json!({"customApiKeyResponses": {"approved": ["yes"]}});
    user.wrap("claude", &format!("echo '{approved}' > ~/.claude.json"));
    user.wrap("claude", "cat ~/.claude.json").printed("yes");
    assert_eq!(
        (user.kept(".claude.json"), user.held().len()),
        ("{}".into(), 0)
    );
}
