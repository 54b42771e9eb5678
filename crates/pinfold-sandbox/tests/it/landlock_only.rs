//! The landlock backend on the machines that need it, and its stand-ins for private folders.

use std::fs;
use std::path::Path;

use pinfold_policy::notice::Cause;
use pinfold_sandbox::{Backend, ErrorKind, Promise};
use pinfold_testkit::{CANARY, as_each_user, wait_until, write};

use crate::rig::{LANDLOCK_ABI, Rig, bash, entry, python};

/// Set for tests that [`in_container`] runs.
const IN_CONTAINER: &str = "PINFOLD_TEST_IN_CONTAINER";

/// Runs the tests that `filter` picks in a process that is denied user namespaces and
/// `pidfd_getfd`.
fn in_container(filter: &[&str], variables: &[(&str, &str)]) {
    let numbers = [
        libc::SYS_seccomp,
        libc::SYS_unshare,
        libc::SYS_clone,
        libc::SYS_pidfd_getfd,
    ];
    let output = std::process::Command::new("python3")
        .args(["-c", include_str!("container.py")])
        .arg(numbers.map(|number| number.to_string()).join(","))
        .arg(std::env::current_exe().expect("the test binary"))
        .args(filter)
        .env(IN_CONTAINER, "1")
        .envs(variables.iter().copied())
        .output()
        .expect("python runs");
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && !report.contains(" 0 passed"),
        "{report}"
    );
}

/// Runs `test` as each user, after starting this test again [`in_container`].
pub(crate) fn contained(variables: &[(&str, &str)], test: fn()) {
    let thread = std::thread::current();
    match std::env::var_os(IN_CONTAINER) {
        Some(_) => as_each_user(test),
        None => in_container(
            &["--exact", thread.name().expect("a test's name")],
            variables,
        ),
    }
}

fn on_landlock(test: fn(Rig)) {
    as_each_user(|| test(Rig::new(Backend::Landlock)));
}

fn refusal(rig: &Rig) -> String {
    let session = rig.open();
    let error = session
        .executor
        .spawn(bash("touch ran"))
        .err()
        .expect("a refusal");
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(!rig.world.workspace.join("ran").exists());
    error.to_string()
}

#[test]
fn every_case_passes_in_a_container_on_the_oldest_landlock() {
    in_container(&["::landlock::"], &[(LANDLOCK_ABI, "2")]);
}

#[test]
fn auto_picks_it_where_user_namespaces_are_denied_and_says_so() {
    contained(&[], || {
        assert!(refusal(&Rig::new(Backend::Namespaces)).contains("user namespaces"));
        let rig = Rig::new(Backend::Auto);
        let session = rig.open();
        session.refuses("cat ../outside/canary");
        assert_eq!(session.executor.backend(), Some(Backend::Landlock));
        let causes = session.causes();
        let is_fallback = |it: &Cause| matches!(it, Cause::Fallback(name, _) if name == "landlock");
        assert!(causes.iter().any(is_fallback), "{causes:?}");
    });
}

#[test]
fn a_kernel_without_landlock_runs_nothing() {
    let mut rig = Rig::new(Backend::Landlock);
    rig.config.most_landlock_abi = Some(0);
    rig.config.accept_loss = Promise::ALL.iter().map(ToString::to_string).collect();
    assert!(refusal(&rig).contains("Linux 5.19"));
}

#[test]
fn too_old_a_kernel_names_each_promise_that_it_would_break() {
    let mut rig = Rig::new(Backend::Landlock);
    rig.config.most_landlock_abi = Some(1);
    let refusal = refusal(&rig);
    for named in ["5.19", "roots", "hidden_paths", "sandbox.accept_loss"] {
        assert!(refusal.contains(named), "{refusal}");
    }
}

#[test]
fn under_another_listener_it_runs_only_once_the_losses_are_accepted() {
    contained(&[("LISTEN", "1")], || {
        let mut rig = Rig::new(Backend::Auto);
        assert!(refusal(&rig).contains("seccomp notification"));
        rig.config.accept_loss = Promise::ALL.iter().map(ToString::to_string).collect();
        rig.config.accept_loss.retain(|name| name != "metadata");
        assert!(refusal(&rig).contains("kept: metadata; "));

        rig.config.accept_loss.push("metadata".into());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a listener");
        let port = listener.local_addr().expect("an address").port();
        let session = rig.open();
        session
            .ok("mkdir a b; echo x > a/file; ln a/file b; touch ~/file $TMPDIR/file > /dev/null");
        session.refuses("cat ../outside/canary");
        session.refuses("echo x > ../outside/new");
        session.refuses(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}"));
    });
}

#[test]
fn a_session_has_only_its_own_names_in_tmp_and_takes_them_along() {
    on_landlock(|rig| {
        let hosts = tempfile::tempdir_in("/tmp").expect("a folder");
        let canary = write(hosts.path().join("canary"), CANARY);
        let session = rig.open();
        let made =
            session.ok("mktemp /tmp/XXXXXXXX; mktemp -d /tmp/XXXXXXXX; mktemp /dev/shm/XXXXXXXX");
        let made: Vec<_> = made.lines().collect();
        session.ok(&format!(
            "echo left > {0}; cp {0} {1}; mv {0} {0}.new; mv {0}.new {0}",
            made[0], made[1]
        ));
        let folder = hosts.path().display();
        for act in [
            "ls /tmp".to_owned(),
            format!("cat {folder}/canary"),
            format!("touch {folder}/new"),
            format!("mv {folder} {folder}.mine"),
            format!("mv -T {} {folder}/canary", made[0]),
        ] {
            session.refuses(&act);
        }
        rig.open().refuses(&format!("cat {}", made[0]));

        let (_, view) = session
            .executor
            .command_view(Path::new(made[0]))
            .expect("a view");
        let view = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&view));
        assert_eq!(fs::read_dir(view).expect("a folder").count(), 1);
        assert!(session.executor.command_view(&canary).is_none());
        session.executor.close();
        assert!(made.iter().all(|path| !Path::new(path).exists()) && canary.exists());
    });
}

#[test]
fn a_name_in_tmp_that_the_host_has_taken_over_is_the_hosts() {
    on_landlock(|rig| {
        let session = rig.open();
        let name = session.ok("mktemp /tmp/XXXXXXXX");
        fs::rename(write(format!("{name}.draft"), CANARY), &name).expect("a rename");
        session.refuses(&format!("cat {name}"));
        session.executor.close();
        fs::remove_file(name).expect("the host's file is still there");
    });
}

#[test]
fn tmp_is_tidied_even_when_the_host_is_killed() {
    on_landlock(|rig| {
        let script = rig.host("mktemp -d /tmp/XXXXXXXX > draft; mv draft name; sleep 300");
        let mut host = rig.world.command("bash");
        let mut host = host
            .args(["-c", &format!("exec {script}")])
            .spawn()
            .expect("a host");
        wait_until("it has a folder", || {
            rig.world.workspace.join("name").exists()
        });
        let name = rig.world.read("name");
        assert!(Path::new(name.trim()).exists());
        host.kill().and_then(|()| host.wait()).expect("it ends");
        wait_until("the folder has gone", || !Path::new(name.trim()).exists());
    });
}

#[test]
fn a_cache_is_copied_only_where_it_is_written() {
    on_landlock(|mut rig| {
        let cache = rig.world.home.join(".cache/pip");
        let [changed, removed] = ["a/changed", "a/removed"].map(|it| write(cache.join(it), "warm"));
        write(cache.join("b/untouched"), "warm");
        rig.options
            .hidden
            .push(entry(write(cache.join("a/secret"), CANARY)));
        let session = rig.open();
        let output = session.ok(
            "cache=~/.cache/pip; echo er >> $cache/a/changed; rm $cache/a/removed; mkdir -p $cache/a/new/folder
            cat $cache/a/changed $cache/b/untouched; test -L $cache/b; echo; ls $cache/a",
        );
        assert_eq!(output, "warmer\nwarm\nchanged\nnew");
        session.refuses(&format!(
            "ln -s {}/a/secret ~/link; echo >> ~/link",
            cache.display()
        ));
        session.refuses(&format!("echo x >> {}", changed.display()));
        for file in [changed, removed] {
            assert_eq!(fs::read_to_string(file).expect("the host's copy"), "warm");
        }
        assert_eq!(rig.open().ok("cat ~/.cache/pip/a/changed"), "warm");
    });
}

/// Gradle binds one, even with `--offline`.
#[test]
fn a_udp_socket_that_landlock_cannot_judge_binds_and_sends_nothing() {
    on_landlock(|mut rig| {
        rig.config.most_landlock_abi = Some(9);
        let host = std::net::UdpSocket::bind("127.0.0.1:0").expect("a socket");
        host.set_nonblocking(true).expect("a socket");
        let port = host.local_addr().expect("an address").port();
        let start = "import socket; s = socket.socket(type=socket.SOCK_DGRAM)";
        let send = format!(r#"s.sendmsg([b"x"], [], 0, ("127.0.0.1", {port}))"#);
        let bind = r#"s.bind(("", 0))"#;
        let session = rig.open();
        session.ok(&python(&format!(
            "{start}; {bind}; assert s.getsockname()[1]"
        )));
        for before in ["pass", bind, &format!("{bind}; s.connect(s.getsockname())")] {
            session.refuses(&python(&format!("{start}; {before}; {send}")));
        }
        assert!(host.recv(&mut [0]).is_err());

        rig.config.backend = Backend::None;
        rig.open().ok(&python(&format!("{start}; {send}")));
        pinfold_testkit::wait_until("it arrives", || host.recv(&mut [0]).is_ok());
    });
}

#[test]
fn cargo_keeps_the_hosts_cache_until_it_has_to_download() {
    on_landlock(|mut rig| {
        rig.options.private_home = Some("main".into());
        let cargo = rig.world.home.join(".cargo");
        write(cargo.join("registry/cache/index/old.crate"), "");
        let download = "touch ${CARGO_HOME:-~/.cargo}/registry/cache/index/new.crate";
        rig.open().ok(download);

        rig.world.write("target/.rustc_info.json", "");
        let session = rig.open();
        assert_eq!(Path::new(&session.ok("echo $CARGO_HOME")), cargo);
        session.refuses(download);
        assert!(session.causes().contains(&Cause::CargoCacheIncomplete));
        session.ok(download);
        rig.open().ok(download);
        assert!(!cargo.join("registry/cache/index/new.crate").exists());
    });
}

#[test]
fn the_hosts_git_never_sees_the_marks_on_hidden_files() {
    on_landlock(|mut rig| {
        let git = |arguments: &[&str]| pinfold_testkit::git(&rig.world.workspace, arguments);
        for name in ["edited", "skipped"] {
            rig.world.write(name, "");
        }
        git(&["init"]);
        git(&["add", "."]);
        git(&["update-index", "--skip-worktree", "skipped"]);
        rig.world.write("edited", CANARY);
        rig.options.hidden.extend(["edited", "skipped"].map(entry));
        rig.open().ok("touch new; git add -A");
        assert_eq!(git(&["ls-files", "-t"]), "H edited\nH new\nS skipped\n");
        assert_eq!(git(&["diff", "--name-only"]), "edited\n");
        git(&["fsck"]);
    });
}

/// There is no PID namespace here to make them immune. The signal does nothing where it arrives.
#[test]
fn the_helpers_cannot_be_signalled() {
    as_each_user(|| {
        for backend in [Backend::None, Backend::Landlock] {
            let rig = Rig::new(backend);
            let session = rig.open();
            let init = session.ok("awk '/^PPid/ { print $2 }' /proc/$PPID/status");
            assert!(init.parse::<u32>().is_ok_and(|id| id > 1));
            for target in ["$PPID", &init, &format!("-{init}")] {
                session.refuses(&format!("kill -CONT -- {target}"));
            }
        }
    });
}

#[test]
fn the_host_reaches_a_server_and_no_session_reaches_a_port_that_is_not_its_own() {
    on_landlock(|rig| {
        let session = rig.open();
        let server = session.start(bash(&crate::rig::python(
            r#"
import os, socket, time
server = socket.create_server(("", 0))
open("draft", "w").write(str(server.getsockname()[1])); os.rename("draft", "port"); time.sleep(300)"#,
        )));
        wait_until("it listens", || rig.world.workspace.join("port").exists());
        let address = format!("127.0.0.1:{}", rig.world.read("port"));
        let connect = format!("exec 3<>/dev/tcp/{}", address.replace(':', "/"));
        session.ok(&connect);
        rig.open().refuses(&connect);
        std::net::TcpStream::connect(&address).expect("the host connects");

        server.child.kill_tree();
        let mut hosts = None;
        wait_until("the host has the port", || {
            hosts = std::net::TcpListener::bind(&address).ok();
            hosts.is_some()
        });
        session.refuses(&connect);
    });
}

/// A command can make this swap when a writable root holds the host's temporary folder.
#[test]
fn a_symlink_in_place_of_the_sessions_own_folder_leads_the_host_nowhere() {
    on_landlock(|rig| {
        let victim = rig.world.outside.join("victim");
        let canary = write(victim.join("window/canary"), CANARY);
        let session = rig.open();
        let runtime_dir = session.ok("dirname $HOME");
        // This uses up a spare, which the next command makes the host replace.
        let file = session.ok("mktemp /tmp/XXXXXXXX");
        assert!(session.executor.command_view(Path::new(&file)).is_some());
        let moved = format!("{runtime_dir}.moved");
        fs::rename(&runtime_dir, &moved).expect("a rename");
        std::os::unix::fs::symlink(&victim, &runtime_dir).expect("a symlink");

        session.ok("true");
        let view = session.executor.command_view(Path::new(&file));
        fs::remove_file(&runtime_dir).expect("the symlink");
        fs::rename(&moved, &runtime_dir).expect("a rename");
        assert!(view.is_none() && canary.exists());
        assert_eq!(fs::read_dir(&victim).expect("a folder").count(), 1);
    });
}

#[test]
fn asking_for_the_length_of_an_attribute_gives_it() {
    on_landlock(|rig| {
        rig.world.write("file", "");
        let length = rig.open().ok(&crate::rig::python(
            r#"
import ctypes, os
os.setxattr("file", "user.note", b"hello")
print(ctypes.CDLL(None).getxattr(b"file", b"user.note", None, ctypes.c_size_t(0)))"#,
        ));
        assert_eq!(length, "5");
    });
}

#[test]
fn the_attributes_of_a_hidden_file_are_not_listed() {
    on_landlock(|mut rig| {
        for name in ["plain", "secret"] {
            let (file, how) = (rig.world.write(name, ""), rustix::fs::XattrFlags::empty());
            rustix::fs::setxattr(file, "user.note", b"x", how).expect("an attribute");
        }
        rig.options.hidden.push(entry("secret"));
        let listed = rig.open().ok(&crate::rig::python(
            r#"
import os
for name in "plain", "secret":
    print(*("user.note" in os.listxattr(name, follow_symlinks=it) for it in (True, False)))"#,
        ));
        assert_eq!(listed, "True True\nFalse False");
    });
}

#[test]
fn a_default_acl_keeps_new_files_private() {
    on_landlock(|rig| {
        let session = rig.open();
        // The entries give the owner everything, and the group and the others nothing.
        session.ok(&crate::rig::python(
            r#"
import os, struct
entries = (struct.pack("<HHi", tag, rights, -1) for tag, rights in [(1, 7), (4, 0), (32, 0)])
os.mkdir("private")
os.setxattr("private", "system.posix_acl_default", struct.pack("<I", 2) + b"".join(entries))"#,
        ));
        let modes = session.ok("umask 022; cd private; touch a; mkdir b; stat -c %a a b");
        assert_eq!(modes, "600\n700");
    });
}

#[test]
fn an_abstract_name_may_have_the_full_length() {
    on_landlock(|rig| {
        rig.open().ok(&crate::rig::python(
            r#"
import socket
first, second, client = (socket.socket(socket.AF_UNIX) for _ in range(3))
first.bind(bytes(107) + b"1"); second.bind(bytes(107) + b"2"); second.listen()
assert client.connect_ex(bytes(107) + b"1") != 0
client.connect(bytes(107) + b"2")"#,
        ));
    });
}

#[test]
fn the_other_end_of_a_terminal_opens_by_its_master() {
    on_landlock(|rig| {
        rig.open().ok(&python(
            r#"
import errno, fcntl, os
PEER = 0x5441
master, _ = os.openpty()
peer = fcntl.ioctl(master, PEER, os.O_RDWR | os.O_NOCTTY)
os.write(peer, b"x"); assert os.read(master, 9) == b"x" and os.get_blocking(peer)
try: fcntl.ioctl(os.pipe()[0], PEER, os.O_RDWR)
except OSError as error: exit(error.errno != errno.ENOTTY)
exit(1)"#,
        ));
    });
}

#[test]
fn a_job_reads_a_root_that_the_host_has_replaced() {
    on_landlock(|mut rig| {
        let note = write(rig.world.outside.join("note"), "old ");
        rig.options.read_roots.push(entry(&note));
        let session = rig.open();
        let wait = "touch ready; until test -e saved; do sleep 0.02; done";
        let job = session.start(bash(&format!(
            "cat ../outside/note; {wait}; cat ../outside/note"
        )));
        wait_until("it has read", || rig.world.workspace.join("ready").exists());
        fs::rename(write(note.with_extension("new"), "new"), &note).expect("a rename");
        rig.world.write("saved", "");
        assert_eq!(job.finish().output, "old new");
    });
}
