//! System calls mean in a sandbox what they mean outside, even where a broker makes them.

use crate::rig::{Rig, python};

conformance![
    the_umask_is_the_commands_own,
    file_calls_fail_as_the_kernel_would,
    nameless_files_and_descriptor_links_work,
    a_waiting_fifo_holds_up_nothing_else,
    a_signal_ends_the_wait_for_a_fifo,
    a_program_built_in_tmp_runs_at_once,
    each_watcher_hears_of_its_own_folder,
    servers_on_the_loopback_answer,
    unix_sockets_keep_their_names_and_carry_descriptors,
    process_groups_and_own_limits_work,
    system_v_objects_work_and_go_with_the_session,
];

fn the_umask_is_the_commands_own(rig: Rig) {
    let script =
        "for mask in 000 077; do umask $mask; touch f$mask; mkdir d$mask; mkfifo p$mask; done
        echo $(stat -c %a f000 d000 p000 f077 d077 p077)";
    assert_eq!(rig.open().ok(script), "666 777 666 600 700 600");
}

fn file_calls_fail_as_the_kernel_would(rig: Rig) {
    rig.open().ok(&python(
        r#"
import ctypes, errno, os
def fails(wanted, call, *arguments, **more):
    try: call(*arguments, **more)
    except OSError as error: assert errno.errorcode[error.errno] == wanted, (error, wanted, arguments)
    else: assert False, (wanted, arguments)
os.makedirs("a/b"); open("file", "w").write("text")
os.symlink("loop", "loop"); os.symlink("absent", "dangling"); os.symlink("a/b", "deep")
fails("ENOENT", os.open, "", 0); fails("ENOENT", os.open, "no/../file", 0)
fails("ENOENT", os.mkdir, "no/new")
fails("ENOTDIR", os.open, "file/", 0); fails("ENOTDIR", os.open, "file/x", 0); fails("ENOTDIR", os.unlink, "file/")
fails("ENOTDIR", os.rmdir, "deep"); fails("EISDIR", os.open, "a", os.O_WRONLY); fails("EISDIR", os.unlink, "a")
fails("EISDIR", os.open, "a", os.O_CREAT); fails("EISDIR", os.truncate, "a", 0)
fails("EEXIST", os.mkdir, "/"); fails("EEXIST", os.mkdir, "/usr"); fails("EEXIST", os.mkdir, ".")
fails("EEXIST", os.open, "dangling", os.O_CREAT | os.O_EXCL); fails("EEXIST", os.symlink, "x", "file")
fails("ELOOP", os.open, "loop", 0); fails("ELOOP", os.open, "deep", os.O_NOFOLLOW)
fails("ENOTEMPTY", os.rmdir, "a"); fails("EINVAL", os.rmdir, "a/b/."); fails("EINVAL", os.rename, "a", "a/b/c")
fails("ENAMETOOLONG", os.open, "x" * 300, 0); fails("ENAMETOOLONG", os.open, "a/" * 3000, 0)
fails("EBADF", os.open, "file", 0, dir_fd=99); fails("EBADF", os.fchmod, 99, 0)
c = ctypes.CDLL(None, use_errno=True); assert c.open(1, 0) == -1 and ctypes.get_errno() == errno.EFAULT
open("dangling", "w").write("through"); assert open("absent").read() == "through"
assert os.listdir("deep/..") == ["b"] and open("./" * 1500 + "file").read() == "text"
os.utime("deep", ns=(1, 2), follow_symlinks=False); assert os.lstat("deep").st_mtime_ns == 2 != os.stat("deep").st_mtime_ns
plain = c.open(b"file", 0); assert os.get_inheritable(plain) and os.get_blocking(plain)
assert not os.get_inheritable(os.open("file", 0)) and not os.get_blocking(os.open("file", os.O_NONBLOCK))
open("file", "a").write("!"); assert open("file").read() == "text!""#,
    ));
}

fn nameless_files_and_descriptor_links_work(rig: Rig) {
    let session = rig.open();
    session.ok(&python(
        r#"
import os
for folder in ["/tmp", "."]: file = os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600)
os.write(file, b"text"); os.fchmod(file, 0o640)
assert open(f"/dev/fd/{file}").read() == "text"
os.link(f"/proc/self/fd/{file}", "named", src_dir_fd=os.open(".", 0))
memory = os.memfd_create("m"); open(f"/proc/self/fd/{memory}", "w").write("x"); assert os.read(memory, 9) == b"x""#,
    ));
    assert_eq!(rig.world.read("named"), "text");
    assert_eq!(
        session.ok("echo a | cat /dev/stdin <(echo b) | tee /dev/stdout | wc -l"),
        "4"
    );
}

fn a_waiting_fifo_holds_up_nothing_else(rig: Rig) {
    let script = "for n in $(seq 20); do mkfifo in$n out$n; cat in$n > out$n & done
        touch file; for n in $(seq 20); do echo $n > in$n & cat out$n; done | wc -l; wait
        mkfifo empty; : > empty & cat empty";
    assert_eq!(rig.open().ok(script), "20");
}

fn a_signal_ends_the_wait_for_a_fifo(rig: Rig) {
    let script = python(
        r#"
import os, signal
os.mkfifo("fifo"); signal.signal(signal.SIGALRM, lambda *_: os._exit(7))
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05); open("fifo")"#,
    );
    assert_eq!(rig.open().run(&script).status, 7);
}

fn a_program_built_in_tmp_runs_at_once(rig: Rig) {
    rig.open().ok(
        "folder=$(mktemp -d /tmp/XXXXXXXX); cp /bin/true $folder; $folder/true
        cat /bin/true > $folder.bin; chmod +x $folder.bin; $folder.bin; rm -r $folder $folder.bin",
    );
}

fn each_watcher_hears_of_its_own_folder(rig: Rig) {
    let heard = rig.open().ok(&python(
        r#"
import ctypes, os
c = ctypes.CDLL(None); IN_CREATE = 256
made = {b"a": c.inotify_init1(os.O_NONBLOCK), b"b": c.inotify_init1(os.O_NONBLOCK)}
moved = {name: os.dup(watcher) for name, watcher in made.items()}
for watcher in made.values(): os.close(watcher)
if os.fork(): exit(os.wait()[1] != 0)
# More than a user may have at once.
for _ in range(140): os.close(c.inotify_init1(0))
assert c.inotify_add_watch(0, b".", IN_CREATE) == -1
for name, watcher in moved.items(): os.mkdir(name); assert c.inotify_add_watch(watcher, name, IN_CREATE) > 0
for name in moved: os.mkdir(name + b"/in-" + name)
for watcher in moved.values(): print(os.read(watcher, 999)[16:].rstrip(b"\0").decode())"#,
    ));
    assert_eq!(heard, "in-a\nin-b");
}

fn servers_on_the_loopback_answer(rig: Rig) {
    let session = rig.open();
    session.ok(&python(
        r#"
import socket
for address in [("127.0.0.1", 0), ("0.0.0.0", 0)]:
    server = socket.create_server(address); port = server.getsockname()[1]
    for timeout in [None, 60]:
        client = socket.create_connection(("localhost", port), timeout)
        server.accept()[0].send(b"x"); assert client.recv(9) == b"x" and client.recv(9) == b""
        assert client.getpeername()[1] == port"#,
    ));
    let exchange = python(
        r#"
import socket
server, client = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(2)]
server.bind(("127.0.0.1", 0)); client.sendto(b"question", server.getsockname())
server.sendto(b"answer", server.recvfrom(9)[1]); assert client.recv(9) == b"answer""#,
    );
    // Before Landlock could judge UDP, that backend's sockets send nothing.
    if rig.config.backend == pinfold_sandbox::Backend::Landlock && landlock_abi(&rig) < 10 {
        let outcome = session.run(&exchange);
        assert!(
            outcome.output.contains("BrokenPipeError"),
            "{}",
            outcome.output
        );
    } else {
        session.ok(&exchange);
    }
}

/// The version of Landlock that the sandbox uses.
fn landlock_abi(rig: &Rig) -> u32 {
    let ask = "import ctypes; print(max(0, ctypes.CDLL(None).syscall(444, 0, 0, 1)), end='')";
    let told = std::process::Command::new("python3")
        .args(["-c", ask])
        .output();
    let told = String::from_utf8(told.expect("python runs").stdout).expect("text");
    let abi: u32 = told.parse().expect("a number");
    rig.config
        .most_landlock_abi
        .map_or(abi, |most| most.min(abi))
}

fn unix_sockets_keep_their_names_and_carry_descriptors(rig: Rig) {
    rig.open().ok(&python(
        r#"
import os, socket
for name in [os.environ["TMPDIR"] + "/socket", "relative", "\0" + os.getcwd()]:
    server = socket.socket(socket.AF_UNIX); server.bind(name); server.listen()
    for address in [name, server.getsockname()]:
        client = socket.socket(socket.AF_UNIX); client.connect(address)
        socket.send_fds(client, [b"x"], [0]); assert len(socket.recv_fds(server.accept()[0], 9, 9)[1]) == 1"#,
    ));
}

fn process_groups_and_own_limits_work(rig: Rig) {
    let session = rig.open();
    session.ok("set -m; sleep 300 | sleep 300 & prlimit --pid $! --core=0; renice 19 $!; kill %1; ! wait $!");
    session.ok("sleep 300 &>/dev/null & echo $! > pid");
    session.ok("ps -p $(cat pid) -o args= | grep -q .; kill $(cat pid)");
}

fn system_v_objects_work_and_go_with_the_session(rig: Rig) {
    let session = rig.open();
    let id = session.ok(&python(&format!(
        r#"
import ctypes, os
c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p; key = c.ftok(b".", 1)
assert c.shmget(key, 4096, 0) == -1; made = c.shmget(key, 4096, 0o3600)
assert c.shmget(key, 4096, 0) == made and c.shmget(key, 4096, 0o3600) == -1
ctypes.memset(c.shmat(made, 0, 0), 7, 1); assert ctypes.string_at(c.shmat(made, 0, 0), 1) == b"\7"
semaphores = c.semget(0, 1, 0o600); SETVAL, GETVAL = 16, 12
c.semctl(semaphores, 0, SETVAL, 3); assert c.semctl(semaphores, 0, GETVAL) == 3 and c.semctl(semaphores, 0, 0) == 0
if {}: c.shmctl(made, 0, 0)
print(made)"#,
        i32::from(!rig.is_confined())
    )));
    session.executor.close();
    if !rig.has_namespaces() {
        let table = std::fs::read_to_string("/proc/sysvipc/shm").expect("the host's table");
        assert!(
            table
                .lines()
                .all(|row| row.split_whitespace().nth(1) != Some(&id))
        );
    }
}
