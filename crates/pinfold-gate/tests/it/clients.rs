//! Real clients work where they are allowed, and are refused on the port next door.

use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use pinfold_testkit::{as_each_user, cannot_run, git, program, wait_until};

use crate::rig::Rig;
use crate::servers::{self, Daemon, prepare};

/// Runs `script` with `$HOST` and `$PORT` set, for a name and for the host's own loopback.
#[track_caller]
pub(crate) fn works_on_the_allowed_port_only(rig: &Rig, port: u16, script: &str, expected: &str) {
    for host in ["service.test", "localhost"] {
        let session = rig.open(&[&format!("{host}:{port}")]);
        let at = |port| format!("export HOST={host} PORT={port}; cd $(mktemp -d); {script}");
        assert_eq!(session.ok(&at(port)), expected);
        assert_eq!(
            session.needs(&format!("{host}:{}", port + 1), &at(port + 1)),
            expected
        );
    }
}

#[test]
fn curl_works_by_every_way_in() {
    as_each_user(|| {
        let Some(_) = program("curl") else { return };
        let rig = Rig::new();
        rig.route(8000, servers::hello());
        for way in [
            "",
            "--proxytunnel",
            "-x $SOCKS5_PROXY",
            "-x ${SOCKS5_PROXY/5h/5}",
            "--noproxy '*'",
            "--noproxy ''",
        ] {
            let script = format!("curl -fsS {way} http://$HOST:$PORT/");
            works_on_the_allowed_port_only(&rig, 8000, &script, "hello");
        }
    });
}

#[test]
fn nodes_fetch_works() {
    let Some(_) = program("node") else { return };
    let rig = Rig::new();
    rig.route(8000, servers::hello());
    let script = r#"node -e "fetch('http://$HOST:$PORT/').then(r => r.text()).then(console.log)""#;
    works_on_the_allowed_port_only(&rig, 8000, script, "hello");
}

#[test]
fn git_clones_over_http() {
    let rig = Rig::new();
    let outside = &rig.world.outside;
    git(outside, &["init", "-q"]);
    git(outside, &["commit", "-qm", "first", "--allow-empty"]);
    git(outside, &["update-server-info"]);
    rig.route(8000, servers::files(outside));
    let script = "git clone -q http://$HOST:$PORT/.git copy; git -C copy log --format=%s";
    works_on_the_allowed_port_only(&rig, 8000, script, "first");
}

#[test]
fn psql_works() {
    let Some(_) = program("psql") else { return };
    let versions = std::fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let Some(programs) = versions
        .map(|version| version.path().join("bin"))
        .find(|bin| bin.join("initdb").exists())
    else {
        return cannot_run("the PostgreSQL server is not installed");
    };
    let rig = Rig::new();
    prepare(&rig.world.root, "chmod 755 .; mkdir -m 777 db");
    let folder = rig.world.root.join("db");
    let server = |name| {
        let mut command = Command::new(programs.join(name));
        command
            .current_dir(&folder)
            .args(["-D", "data"])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        if rustix::process::geteuid().is_root() {
            // It refuses to run as root.
            command.uid(65534).gid(65534);
        }
        command
    };
    assert!(
        server("initdb")
            .args(["-Ume", "-Atrust", "--no-sync", "--no-locale"])
            .status()
            .unwrap()
            .success()
    );
    let _postgres = Daemon(
        server("postgres")
            .args(["-F", "-h", "", "-p5432", "-k"])
            .arg(&folder)
            .spawn()
            .unwrap(),
    );
    wait_until("the database is up", || {
        let status = std::fs::read_to_string(folder.join("data/postmaster.pid"));
        status.is_ok_and(|status| status.contains("ready"))
    });
    let socket = folder.join(".s.PGSQL.5432");
    rig.route(
        5432,
        servers::serve(move |client| {
            let server = UnixStream::connect(&socket)?;
            std::thread::scope(|scope| {
                scope.spawn(|| io::copy(&mut io::BufReader::new(&client), &mut &server));
                io::copy(&mut io::BufReader::new(&server), &mut &client).map(drop)
            })
        }),
    );
    let script = "psql -h $HOST -p $PORT -U me -Atc 'select 6 * 7' postgres";
    works_on_the_allowed_port_only(&rig, 5432, script, "42");
}

#[test]
fn an_address_can_be_allowed_for_a_raw_socket() {
    as_each_user(|| {
        let rig = Rig::new();
        rig.route(7000, servers::echo());
        let script = "exec 3<>/dev/tcp/203.0.113.7/7000; echo ping >&3; head -1 <&3";
        assert_eq!(rig.open(&[]).needs("203.0.113.7:7000", script), "ping");
    });
}

#[test]
fn five_hundred_connections_hold_at_once() {
    let Some(_) = program("python3") else { return };
    let rig = Rig::new();
    rig.route(7000, servers::echo());
    rig.world.write(
        "many.py",
        "
import socket
streams = [socket.create_connection(('echo.test', 7000)) for _ in range(500)]
for size in (1, 4000):
    for number, stream in enumerate(streams):
        stream.sendall(b'%04d' % number * size)
    for number, stream in enumerate(streams):
        assert stream.recv(4 * size, socket.MSG_WAITALL) == b'%04d' % number * size
print(len(streams))
",
    );
    assert_eq!(rig.open(&["echo.test:7000"]).ok("python3 many.py"), "500");
}

#[test]
fn a_large_download_arrives_intact() {
    let rig = Rig::new();
    let sum = prepare(
        &rig.world.outside,
        "head -c 20M /dev/urandom > big; cksum < big",
    );
    rig.route(80, servers::files(&rig.world.outside));
    let session = rig.open(&["files.test"]);
    for way in ["", "--noproxy '*'"] {
        assert_eq!(
            session.ok(&format!("curl -fsS {way} http://files.test/big | cksum")),
            sum
        );
    }
}
