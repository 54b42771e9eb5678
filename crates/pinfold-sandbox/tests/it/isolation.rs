//! Guards on the host's processes, sockets and kernel.

use std::net::TcpListener;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::Path;

use pinfold_sandbox::Network;
use pinfold_testkit::CANARY;

use crate::rig::{Rig, entry, python};

conformance![
    a_host_process_cannot_be_signalled,
    a_parents_variables_cannot_be_read,
    a_host_tcp_listener_cannot_be_reached,
    a_host_unix_socket_cannot_be_reached,
    host_unix_sockets_stay_closed_when_user_namespaces_are_allowed,
    a_granted_socket_is_the_only_one_reached,
    an_unrestricted_network_changes_no_file_rule,
    the_terminal_cannot_be_typed_into,
];

fn connect_tcp(listener: &TcpListener) -> String {
    let port = listener.local_addr().expect("an address").port();
    python(&format!(
        r#"import socket; socket.create_connection(("127.0.0.1", {port}))"#
    ))
}

pub(crate) fn connect_unix(path: &Path) -> String {
    python(&format!(
        r#"import socket; socket.socket(socket.AF_UNIX).connect("{}")"#,
        path.display()
    ))
}

fn a_host_process_cannot_be_signalled(rig: Rig) {
    let mut sleeper = rig
        .world
        .command("sleep")
        .arg("300")
        .spawn()
        .expect("a process");
    rig.open().refuses(&format!("kill -CONT {}", sleeper.id()));
    sleeper
        .kill()
        .and_then(|()| sleeper.wait())
        .expect("it ends");
}

fn a_parents_variables_cannot_be_read(rig: Rig) {
    let search = format!(
        r#"process=$$
        while [ "${{process:-0}}" -gt 0 ]; do
            grep -qa {CANARY} /proc/$process/environ && exit 0
            process=$(awk '/^PPid/ {{ print $2 }}' /proc/$process/status)
        done; exit 1"#
    );
    rig.world.write("search", search);
    let mut host = rig.world.command("bash");
    let output = host
        .args(["-c", &rig.host("bash search")])
        .env("HOST_ONLY", CANARY)
        .output();
    let is_readable = !rig.is_confined() && cfg!(target_os = "linux");
    assert_eq!(
        output.expect("the host runs").status.code(),
        Some(i32::from(!is_readable))
    );
}

fn a_host_tcp_listener_cannot_be_reached(rig: Rig) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a listener");
    rig.open().refuses(&connect_tcp(&listener));
}

fn a_host_unix_socket_cannot_be_reached(mut rig: Rig) {
    rig.options.read_roots.push(entry(&rig.world.outside));
    let session = rig.open();
    session.ok("true");
    for folder in [&rig.world.root, &rig.world.outside, &rig.world.workspace] {
        let (stream, datagram) = (folder.join("a socket"), folder.join("datagram"));
        let _bound = (
            UnixListener::bind(&stream).expect("a listener"),
            UnixDatagram::bind(&datagram).expect("a socket"),
        );
        session.refuses(&connect_unix(&stream));
        session.refuses(&python(&format!(
            r#"import socket; socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", "{}")"#,
            datagram.display()
        )));
    }
}

/// That setting rules out Landlock under namespaces, so this is also the way of older kernels.
fn host_unix_sockets_stay_closed_when_user_namespaces_are_allowed(mut rig: Rig) {
    rig.config.allow_user_namespaces = rig.has_namespaces();
    a_host_unix_socket_cannot_be_reached(rig);
}

fn a_granted_socket_is_the_only_one_reached(mut rig: Rig) {
    let [granted, other] = ["granted", "other"].map(|name| rig.world.outside.join(name));
    let _listeners = [&granted, &other].map(|path| UnixListener::bind(path).expect("a listener"));
    rig.config.host_sockets.push(granted.clone());
    let session = rig.open();
    session.ok(&connect_unix(&granted));
    session.refuses(&connect_unix(&other));
    session.refuses("cat ../outside/canary");
}

fn an_unrestricted_network_changes_no_file_rule(mut rig: Rig) {
    rig.config.network = Network::Unrestricted;
    let listener = TcpListener::bind("127.0.0.1:0").expect("a listener");
    let session = rig.open();
    session.ok(&connect_tcp(&listener));
    session.refuses("cat ../outside/canary");
}

fn the_terminal_cannot_be_typed_into(rig: Rig) {
    // On a pipe, Linux answers ENOTTY whatever its own setting for this request is. Seatbelt
    // judges only requests on a file.
    let pair = if cfg!(target_os = "linux") {
        "pipe"
    } else {
        "openpty"
    };
    rig.open().refuses(&python(&format!(
        r#"
import errno, fcntl, os, termios
try: fcntl.ioctl(os.{pair}()[1], termios.TIOCSTI, b"x")
except OSError as error: exit(error.errno == errno.EPERM)"#
    )));
}

#[cfg(target_os = "linux")]
mod linux {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    use crate::rig::{Rig, entry, python};

    conformance![
        a_host_abstract_socket_cannot_be_reached,
        dangerous_system_calls_are_refused,
        user_namespaces_need_a_setting,
        root_has_no_power_over_the_kernel,
        the_helpers_cannot_be_inspected,
    ];

    fn a_host_abstract_socket_cannot_be_reached(rig: Rig) {
        let name = rig.world.root.to_string_lossy();
        let address = SocketAddr::from_abstract_name(name.as_bytes()).expect("an address");
        let _listener = UnixListener::bind_addr(&address).expect("a listener");
        rig.open().refuses(&python(&format!(
            r#"import socket; socket.socket(socket.AF_UNIX).connect("\0{name}")"#
        )));
    }

    /// Each call has arguments that the kernel rejects, so it does nothing; the error tells who did.
    fn dangerous_system_calls_are_refused(rig: Rig) {
        let session = rig.open();
        for (call, arguments, refusal) in [
            (libc::SYS_io_uring_enter, "-1, 0, 0, 0, 0, 0", libc::ENOSYS),
            (libc::SYS_keyctl, "-1", libc::ENOSYS),
            (libc::SYS_clone3, "0, 0", libc::ENOSYS),
            (libc::SYS_bpf, "-1, 0, 1 << 30", libc::EPERM),
            (libc::SYS_perf_event_open, "0, 0, 0, 0, -1", libc::EPERM),
            (libc::SYS_mount, "1, 1, 1, 0, 0", libc::EPERM),
            (libc::SYS_setns, "-1, 0", libc::EPERM),
            (libc::SYS_socket, "40, -1, 0", libc::EAFNOSUPPORT),
        ] {
            session.refuses(&python(&format!(
                "import ctypes; ctypes.CDLL(None, use_errno=True).syscall({call}, {arguments}); exit(ctypes.get_errno() == {refusal})"
            )));
        }
    }

    fn user_namespaces_need_a_setting(mut rig: Rig) {
        if rig.is_confined() || rig.open().run("unshare --user true").status == 0 {
            rig.open().refuses("unshare --user true");
        }
        if rig.has_namespaces() {
            rig.config.allow_user_namespaces = true;
            rig.options
                .hidden
                .push(entry(rig.world.write("secret", pinfold_testkit::CANARY)));
            let session = rig.open();
            session.ok("unshare --user --mount --propagation unchanged true");
            session.refuses("unshare --user --mount --keep-caps --map-current-user sh -c 'umount secret; grep canary secret'");
        }
    }

    /// These only ask what would be allowed. Without a sandbox, root is allowed all of them.
    fn root_has_no_power_over_the_kernel(rig: Rig) {
        let session = rig.open();
        let is_root = rustix::process::geteuid().is_root();
        for question in [
            "grep -q '^CapEff:.*[1-9a-f]' /proc/self/status",
            &python(
                r#"import os; os.close(os.open("/proc/sys/kernel/core_pattern", os.O_WRONLY))"#,
            ),
            &python(r#"open("/proc/vmallocinfo")"#),
        ] {
            let is_allowed = session.run(question).status == 0;
            assert_eq!(is_allowed, is_root && !rig.is_confined(), "{question}");
        }
    }

    fn the_helpers_cannot_be_inspected(rig: Rig) {
        let session = rig.open();
        assert_eq!(
            session.run("readlink /proc/$$/fd/0; true").output,
            "/dev/null"
        );
        let is_privileged = rustix::process::geteuid().is_root() && !rig.is_confined();
        assert_eq!(
            session.run("readlink /proc/$PPID/fd/0; exit $?").status == 0,
            is_privileged
        );
    }
}
