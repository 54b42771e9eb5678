//! Lending a secret while a session runs.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use pinfold::Grant;
use pinfold_testkit::{CANARY, program, wait_until};
use serde_json::json;

use super::rig::{Rig, on_each_backend};

const CURL: &str = r#"curl -sS -H "Authorization: Bearer $KEY""#;

/// Serves one request, and gives its head.
pub(super) fn head_of_request(listener: &TcpListener) -> String {
    let (mut client, _) = listener.accept().unwrap();
    let lines = BufReader::new(&client).lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
    client.write_all(b"HTTP/1.1 204 Done\r\n\r\n").unwrap();
    head
}

#[test]
fn a_grant_lends_to_later_commands_masks_the_value_and_keeps_jobs() {
    let Some(_) = program("curl") else { return };
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&events);
    let rig = Rig::with(|options, world| {
        let options = options.secret_file("KEY", world.outside.join("canary"));
        options
            .session_exec(true)
            .on_event(move |it| heard.lock().unwrap().push(json!(it)))
    });
    rig.world.write("notes", CANARY);
    let notes = || rig.text("read_file", json!({ "path": "notes" }));
    assert!(notes().contains(CANARY));
    let job = rig.json("bash", json!({ "command": "sleep 600 >&- 2>&- & echo $!" }));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = format!("localhost:{}", listener.local_addr().unwrap().port());
    let grant = |name| rig.toolbox.grant(&Grant::Secret(format!("{name}@{host}")));
    assert!(grant("UNSET").is_err() && !rig.toolbox.sandbox().why_host(&host).unwrap().allowed);
    grant("KEY").unwrap();
    let server = std::thread::spawn(move || head_of_request(&listener));
    let job = job["stdout"].as_str().unwrap().trim();
    let command = format!("{CURL} 'http://{host}/a?b' && test -r $SSL_CERT_FILE && kill {job}");
    assert_eq!(
        rig.json("bash", json!({ "command": command }))["exit_code"],
        0
    );
    assert!(server.join().unwrap().contains(&format!("Bearer {CANARY}")));
    assert!(notes().contains("[masked:KEY]"));

    let used = json!({ "type": "secret", "name": "KEY", "destination": host, "method": "GET", "path": "/a" });
    wait_until("the use is told", || events.lock().unwrap().contains(&used));
    assert!(!json!(*events.lock().unwrap()).to_string().contains(CANARY));
}

#[test]
fn a_granted_dotenv_is_never_read_again_even_when_the_host_saves_it() {
    on_each_backend(|rig| {
        // Reversed, so that no mask hides a leak.
        let read = || rig.text("bash", json!({ "command": "rev .env" }));
        let reversed = String::from_iter(CANARY.chars().rev());
        let dotenv = rig.world.write(".env", format!("KEY={CANARY}\n"));
        assert!(read().contains(&reversed));
        rig.toolbox
            .grant(&Grant::Secret("KEY@a.test".into()))
            .unwrap();
        for _ in 0..2 {
            let copy = read();
            assert!(!copy.contains(&reversed), "{copy}");
            assert!(copy.contains("=YEK") || cfg!(target_os = "macos"), "{copy}");
            let saved = rig.world.write("saved", format!("A=b\nKEY={CANARY}\n"));
            std::fs::rename(saved, &dotenv).unwrap();
        }
        rig.error("read_file", json!({ "path": ".env" }), "denied");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn the_other_secrets_in_the_copy_of_dotenv_are_still_masked() {
    let rig = Rig::with(|options, world| {
        world.write(".env", format!("KEY=lent-4c1e9a07\nOTHER_TOKEN={CANARY}\n"));
        options.secret("KEY@a.test")
    });
    let shown = rig.text("bash", json!({ "command": "cut -d= -f2 .env" }));
    assert!(shown.contains("[masked:OTHER_TOKEN]"), "{shown}");
}
