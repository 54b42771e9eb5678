//! Who cannot reach the channel. Each attempt also runs without its guard, and then succeeds.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use pinfold_testkit::{CANARY, as_each_user, cannot_run, program};

use super::*;
use crate::rig::binary;

/// Sends a grant to `$1.sock`, with the best descriptor that it can get of `$1.json`, or of `$2`.
const CLIENT: &str = r#"
import os, socket, struct, sys
def best(path):
    for flags in os.O_WRONLY, os.O_RDONLY, os.O_PATH:
        try: return [os.open(path, flags)]
        except OSError: pass
    return []
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1] + ".sock")
text = b'{"grant":{"kind":"host","target":"granted.test"}}'
frame = struct.pack("<IB", len(text) + 1, len(text)) + text
socket.send_fds(client, [frame], best((sys.argv[2:] or [sys.argv[1] + ".json"])[0]))
print(client.makefile("rb").read())
"#;

const REFUSED: &str = "own user can control it";
const GRANTED: &str = r#"{"Ok":null}"#;

#[test]
fn no_command_reaches_its_sessions_channel_however_wide_its_roots() {
    let Some(_) = program("python3") else { return };
    as_each_user(|| {
        let attempt = |flags: &[&str]| {
            let world = World::new();
            world.set_user("[sandbox]\naccept_loss = ['home_not_writable']");
            world.write("client.py", CLIENT);
            let programs = format!("--read-root={}", text(binary().parent().unwrap()));
            let mut shell = Shell::start(&world, &[flags, &[&programs]].concat());
            let (id, state) = (only_id(&world), world.home.join(".local/state"));
            let pinfold = format!("XDG_STATE_HOME={} {}", text(&state), text(&binary()));
            assert!(
                shell
                    .run(&format!("{pinfold} --version"))
                    .starts_with("pinfold ")
            );
            let is_listed = shell.run(&format!("{pinfold} ps --json")).contains(&id);
            shell.run(&format!("{pinfold} grant --session {id} --read-root ."));
            shell.run(&format!("python3 client.py {}/{id}", text(&folder(&world))));
            let mut grants = entries(world.run(&["log", "--json"]));
            grants.retain(|entry| entry["type"] == "grant");
            (is_listed, grants.len())
        };
        for backend in BACKENDS {
            for root in ["--read-root=/", "--writable-root=../home"] {
                assert_eq!(attempt(&[backend, root]), (false, 0), "{backend} {root}");
            }
        }
        assert_eq!(attempt(&["--no-sandbox"]), (true, 2));
    });
}

#[test]
fn a_command_that_was_handed_the_socket_is_still_refused() {
    let Some(_) = program("python3") else { return };
    // Another state folder, which this command's own policy does not hide.
    let (target, world) = (World::new(), World::new());
    let mut shell = Shell::start(&target, &[]);
    let session = folder(&target).join(only_id(&target));
    let socket = format!("--allow-socket={}.sock", text(&session));
    world.write("own", "");
    for backend in BACKENDS {
        let attempt = |root: &str, proof: &[&str]| {
            let flags = ["exec", backend, &socket, root, text(&target.home)];
            let client = ["--", "python3", "-c", CLIENT, text(&session)];
            world.run(&[&flags, &client, proof].concat())
        };
        attempt("--read-root", &[]).printed(REFUSED);
        attempt("--read-root", &["own"]).printed(REFUSED);
        attempt("--read-root", &["absent"]).printed(REFUSED);
        attempt("--writable-root", &[]).printed(GRANTED);
    }
    assert!(!shell.run("cat ../outside/canary").contains(CANARY));
}

#[test]
fn another_user_is_refused_even_if_the_folder_was_opened_to_all() {
    let Some(_) = program("python3") else { return };
    if !rustix::process::geteuid().is_root() {
        return cannot_run("only root can act as another user");
    }
    let world = World::new();
    let open = |path: &Path, mode| set_permissions(path, Permissions::from_mode(mode)).unwrap();
    let _shell = Shell::start(&world, &[]);
    let session = folder(&world).join(only_id(&world));
    let attempt = || {
        let mut client = world.command("python3");
        client.args(["-c", CLIENT, text(&session)]).current_dir("/");
        Ran::from(client.uid(54321).gid(54321).output().unwrap())
    };
    let above = session
        .ancestors()
        .skip(2)
        .take_while(|it| it.starts_with(&world.root));
    above.for_each(|folder| open(folder, 0o755));
    open(&session.with_extension("sock"), 0o777);
    attempt().said("PermissionError");
    open(&folder(&world), 0o755);
    attempt().printed(REFUSED);
    open(&session.with_extension("json"), 0o666);
    attempt().printed(GRANTED);
}
