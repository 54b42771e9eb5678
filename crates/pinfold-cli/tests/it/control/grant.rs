//! Widening a sandbox that runs.

use std::io::Read;
use std::net::TcpStream;

use pinfold_testkit::model::{Hold, Reply, Server};
use pinfold_testkit::{CANARY, as_each_user, program, wait_until};
use serde_json::json;

use super::*;

#[test]
fn roots_and_hosts_open_at_once_and_jobs_survive() {
    let Some(_) = program("curl") else { return };
    as_each_user(|| {
        for backend in BACKENDS {
            let (world, port) = (World::new(), serve());
            let mut shell = Shell::start(&world, &[backend]);
            shell.run("sleep 600 & job=$!");
            assert!(!shell.run("cat ../outside/canary").contains(CANARY));
            world.run(&["grant", "--read-root", "../outside"]).exited(0);
            assert_eq!(
                shell.run("cat ../outside/canary; touch ../outside/new 2>&-"),
                CANARY
            );
            assert!(!world.outside.join("new").exists());
            world
                .run(&["grant", "--writable-root", "../outside"])
                .exited(0);
            shell.run("touch ../outside/new");
            assert!(world.outside.join("new").exists());

            // The 403 ends with the very command that lifts it.
            let refusal = shell.fetch(port);
            let (_, advice) = refusal.rsplit_once("try again: pinfold ").expect(&refusal);
            world
                .run(&Vec::from_iter(advice.split(' ')))
                .exited(0)
                .printed("Granted");
            assert_eq!(shell.fetch(port), "served");
            assert_eq!(
                shell.run("kill $job && echo alive").lines().next(),
                Some("alive")
            );
            assert!(
                !world.home.join(".config").exists(),
                "nothing was to be saved"
            );
        }
    });
}

#[test]
fn a_port_is_published_while_its_server_runs_and_is_saved_once() {
    let Some(_) = program("python3") else { return };
    for backend in BACKENDS {
        let world = World::new();
        let mut shell = Shell::start(&world, &[backend]);
        let publish = |port: u16| world.run(&["grant", "--save", "--publish", &port.to_string()]);
        let mut port = 0;
        // The port that the sandbox chose may be taken on the host.
        wait_until("a port is published", || {
            port = serve_inside(&mut shell);
            publish(port).status == Some(0)
        });
        let mut answer = String::new();
        let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
        client.read_to_string(&mut answer).unwrap();
        assert_eq!(answer, "inside");
        publish(port).exited(0).printed("Saved in");
        assert_eq!(ps(&world)[0]["ports"], json!([port]));
        let saved = std::fs::read_to_string(world.home.join(".config/pinfold/config.toml"));
        assert!(saved.unwrap().contains(&format!("publish = [{port}]")));
    }
}

#[test]
fn a_bad_grant_exits_2_and_changes_nothing() {
    let (world, taken, allowed) = (World::new(), serve().to_string(), serve());
    let host = format!("--allow-host=localhost:{allowed}");
    let mut shell = Shell::start(&world, &[BACKENDS[0], &host]);
    for (flags, cause) in [
        (["--read-root", "absent"], "absent"),
        (["--writable-root", text(&world.home)], "home folder"),
        (["--allow-host", "a..b c d"], "a..b"),
        (["--publish", "0"], "1 to 65535"),
        (["--publish", "65536"], "65536"),
        (["--publish", &taken], "cannot publish"),
        (
            ["--publish", &allowed.to_string()],
            "both published and allowed",
        ),
        (["--hide", "x"], "--hide"),
    ] {
        world
            .run(&[&["grant", "--save"], &flags[..]].concat())
            .exited(2)
            .said(cause);
    }
    assert_eq!(ps(&world)[0]["ports"], json!([]));
    assert!(!world.home.join(".config").exists());
    assert_eq!(shell.run("echo alive"), "alive");
}

#[test]
fn without_flags_each_refusal_is_shown_and_only_a_yes_lifts_it() {
    let Some(_) = program("curl") else { return };
    let (world, ports) = (World::new(), [serve(), serve()]);
    let mut shell = Shell::start(&world, &[]);
    world.run(&["grant"]).exited(0).said("no refusal stands");
    for port in [ports[0], ports[1], ports[1]] {
        assert_ne!(shell.fetch(port), "served");
    }
    world.run(&["ps"]).printed("can lift: 2");
    assert_eq!(world.run(&["grant"]).exited(0).said("(2 times)").stdout, "");

    world.feed(&["grant", "--save"], "y\nn\n").exited(0);
    assert_eq!(
        ports.map(|port| shell.fetch(port) == "served"),
        [false, true]
    );
    assert_eq!(ps(&world)[0]["refusals"].as_array().unwrap().len(), 1);
    shell.end();
    let mut next = Shell::start(&world, &[]);
    assert_eq!(
        ports.map(|port| next.fetch(port) == "served"),
        [false, true]
    );
}

#[test]
fn a_file_tools_refusal_is_lifted_and_the_model_is_told() {
    let (world, hold) = (World::new(), Hold::new());
    let read = || Reply::new().call("read_file", json!({ "path": "../outside/canary" }));
    let write = Reply::new().call(
        "write_file",
        json!({ "path": "../outside/new", "content": "" }),
    );
    let server = Server::start([
        write,
        read(),
        read().wait_for(&hold),
        Reply::new().text("Done."),
    ]);
    let url = server.url();
    let flags = [
        "run",
        "--mode=chug",
        "--model=compatible/test",
        "--base-url",
        &url,
        "Go",
    ];
    let run = world.pinfold(&flags).spawn().unwrap();
    wait_until("both were refused", || server.requests().len() == 3);
    assert_eq!(ps(&world)[0]["program"], "run");

    // No command has run, so the gate has bound nothing yet.
    world
        .run(&["grant", "--publish", &serve().to_string()])
        .exited(2)
        .said("cannot publish");
    let asked = world.feed(&["grant"], "y\nn\n").exited(0);
    let outside = text(&world.outside);
    (asked.printed(&format!("Granted read access to {outside}/canary")))
        .said(&format!("Grant write access to {outside}?"));
    hold.release();
    finish(run).exited(0);
    let last = server.requests().pop().unwrap();
    assert!(last.tool_results().pop().unwrap().contains(CANARY));
    assert!(
        last.json()
            .to_string()
            .contains("The user has granted read access")
    );
}

#[test]
fn a_secret_is_lent_its_uses_are_logged_and_jobs_end_only_if_the_user_says_so() {
    let Some(_) = program("curl") else { return };
    for backend in BACKENDS {
        let (world, (tell, heard)) = (World::new(), std::sync::mpsc::channel());
        let host = format!(
            "localhost:{}",
            serve_hearing(move |line| drop(tell.send(line)))
        );
        world.write(".env", "FILED_KEY=k3y-5f1d07c2-90ab-77\n");
        let mut command = world.pinfold(&["exec", backend]);
        command.env("API_KEY", CANARY);
        let mut shell = Shell::of(command);
        let lend = |name: &str, flag: &str| {
            world.run(&["grant", flag, "--secret", &format!("{name}@{host}")])
        };
        lend("ABSENT", "--save").exited(2).said("ABSENT");
        lend("FILED_KEY", "--save").exited(2).said("--end-jobs");
        assert!(!world.home.join(".config").exists());
        lend("API_KEY", "--save").exited(0).printed("Saved in");

        let script = format!(
            "echo $API_KEY; curl -sH \"Authorization: Bearer $API_KEY\" 'http://{host}/me?q'"
        );
        let used = world.feed(&["attach"], &script).printed("served");
        assert!(!used.stdout.contains(CANARY));
        assert!(
            heard
                .try_iter()
                .any(|line| line.ends_with(&format!("Bearer {CANARY}")))
        );
        let (log, entry) = (
            || world.run(&["log"]).stdout,
            format!("API_KEY in GET {host}/me\n"),
        );
        wait_until("the use is logged", || log().contains(&entry));
        assert!(!log().contains(CANARY));

        assert_eq!(shell.run("echo alive"), "alive");
        // The session may end before it has answered.
        lend("FILED_KEY", "--end-jobs");
        wait_until("the session has ended", || ps(&world).is_empty());
    }
}
