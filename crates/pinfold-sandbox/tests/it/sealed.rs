//! Commands that run unasked can change nothing.

use pinfold_policy::Grant;
use pinfold_sandbox::{Command, Network};
use pinfold_testkit::{CANARY, wait_until};

use crate::isolation::connect_unix;
use crate::rig::{Rig, bash, entry, python};

conformance![
    a_sealed_command_reads_what_others_read,
    a_sealed_command_writes_nowhere,
    a_sealed_command_has_no_network,
    a_sealed_command_cannot_ask_a_job_to_act,
];

fn sealed(script: &str) -> Command {
    Command {
        sealed: true,
        ..bash(script)
    }
}

fn a_sealed_command_reads_what_others_read(mut rig: Rig) {
    rig.options
        .hidden
        .push(entry(rig.world.workspace.join("secret")));
    let session = rig.open();
    let read = |script| session.start(sealed(script)).finish().output;
    assert_eq!(
        read("echo first > /dev/null && echo second | cat"),
        "second"
    );
    session.ok("printf a > file; printf b > $TMPDIR/file");
    session
        .paths
        .grant(&rig.world.outside, Grant::Write)
        .expect("a grant");
    assert_eq!(
        read("cat file $TMPDIR/file ../outside/canary"),
        format!("ab{CANARY}")
    );
    session.refuses_command(sealed("touch ../outside/new"));
    rig.world.write("secret", CANARY);
    session.refuses_command(sealed("cat secret"));
}

fn a_sealed_command_writes_nowhere(rig: Rig) {
    rig.world.write("file", "");
    let session = rig.open();
    for act in [
        "touch new",
        "echo x > file",
        "chmod 600 file",
        "touch $TMPDIR/new",
        "touch ~/new",
        "rm $(mktemp /tmp/XXXXXXXX)",
    ] {
        session.refuses_command(sealed(act));
        session.ok(act);
    }
}

fn a_sealed_command_has_no_network(mut rig: Rig) {
    rig.config.network = Network::Unrestricted;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a listener");
    let connect = format!(
        "exec 3<>/dev/tcp/127.0.0.1/{}",
        listener.local_addr().expect("an address").port()
    );
    let session = rig.open();
    session.ok(&connect);
    session.refuses_command(sealed(&connect));
}

fn a_sealed_command_cannot_ask_a_job_to_act(rig: Rig) {
    let session = rig.open();
    let job = python(
        r#"
import os, socket, time
os.mkfifo("fifo"); fifo = os.open("fifo", os.O_RDWR)
listener = socket.socket(socket.AF_UNIX); listener.bind("socket"); listener.listen()
open("draft", "w").write(str(os.getpid())); os.rename("draft", "pid")
time.sleep(300)"#,
    );
    // The later a process id, the surer it is that no sealed command has the same.
    session.ok(&format!(
        "for _ in $(seq 50); do env true; done; {job} &>/dev/null &"
    ));
    wait_until("the job listens", || {
        rig.world.workspace.join("pid").exists()
    });
    for act in [
        &connect_unix("socket".as_ref()),
        "echo x > fifo",
        "kill -CONT $(cat pid)",
    ] {
        session.ok(act);
        session.refuses_command(sealed(act));
    }
}
