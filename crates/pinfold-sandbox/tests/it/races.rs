//! A command changes what a call means while the call is being judged.

use pinfold_testkit::{CANARY, program};

use crate::rig::{Rig, entry};

conformance![
    swapped_symlinks_and_arguments_read_no_canary,
    swapped_symlinks_and_arguments_change_nothing,
    a_swapped_address_reaches_no_host_listener,
];

/// Sets the number of rounds: fewer for an emulator, or more for a longer search.
const ROUNDS: &str = "PINFOLD_TEST_RACE_ROUNDS";

/// Runs `races.c`, and returns how often its act reached the decoy, and how often anything else.
fn race(rig: &Rig, arguments: &str) -> Option<[u32; 2]> {
    program("cc")?;
    rig.world.write("races.c", include_str!("races.c"));
    let rounds = std::env::var(ROUNDS).unwrap_or_else(|_| "400".into());
    let wins = u8::from(!rig.is_confined());
    let output = rig.open().ok(&format!(
        "test -e a.out || cc -pthread races.c; ./a.out {arguments} {rounds} {wins}"
    ));
    let (decoy, other) = output.split_once(' ').expect("two counts");
    Some([decoy, other].map(|count| count.parse().expect("a count")))
}

fn each_way_and_target(mut rig: Rig, act: &str) {
    for folder in ["decoy", "vault"] {
        rig.world.write(format!("{folder}/canary"), "decoy");
    }
    rig.world.write("vault/canary", CANARY);
    rig.options.hidden.push(entry("vault"));
    for way in ["argument", "file-link", "folder-link", "descriptor"] {
        for target in ["vault", "../outside"] {
            let Some([decoy, canary]) = race(&rig, &format!("{act} {way} {target}")) else {
                return;
            };
            assert!(decoy > 0, "{way} to {target} never reached the decoy");
            assert_eq!(canary == 0, rig.is_confined(), "{way} to {target}");
        }
    }
}

fn swapped_symlinks_and_arguments_read_no_canary(rig: Rig) {
    each_way_and_target(rig, "read");
}

fn swapped_symlinks_and_arguments_change_nothing(rig: Rig) {
    use std::os::unix::fs::MetadataExt;

    let canary = rig.world.outside.join("canary");
    let changed = || {
        canary
            .metadata()
            .map(|it| (it.ctime(), it.ctime_nsec()))
            .ok()
    };
    rig.world.write("decoy/canary", "decoy");
    for way in ["argument", "file-link", "folder-link", "descriptor"] {
        let before = changed();
        let Some([decoy, _]) = race(&rig, &format!("change {way} ../outside")) else {
            return;
        };
        assert!(decoy > 0, "{way} never reached the decoy");
        assert_eq!(changed() == before, rig.is_confined(), "{way}");
    }
}

fn a_swapped_address_reaches_no_host_listener(rig: Rig) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a listener");
    let port = listener.local_addr().expect("an address").port();
    if let Some([own, _]) = race(&rig, &format!("connect argument {port}")) {
        listener.set_nonblocking(true).expect("a listener");
        assert!(own > 0);
        assert_eq!(listener.accept().is_err(), rig.is_confined());
    }
}
