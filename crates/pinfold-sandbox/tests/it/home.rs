//! The private home, which lasts.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use pinfold_policy::notice::Cause;
use pinfold_sandbox::StoredHome;
use pinfold_testkit::{git, write};

use crate::rig::{Beacon, Rig, Session, bash, entry};

conformance![
    what_commands_leave_stays_for_that_workspace_alone,
    downloads_stay_over_the_hosts_cache_as_both_change,
    sandboxes_that_run_at_once_share_one_cache,
    a_killed_host_loses_nothing,
    global_installs_come_last_on_the_path,
    a_write_that_the_user_may_look_for_gets_a_notice,
    a_worktree_there_is_not_prunable,
    no_file_has_a_name_there_and_one_in_the_workspace,
    the_host_follows_nothing_that_a_command_left,
    a_home_is_freed_unless_it_is_in_use,
    one_sandbox_cannot_move_the_root_of_another,
    a_tool_gets_its_own_files_and_not_those_beside_them,
];

fn lasting(mut rig: Rig) -> Rig {
    rig.options.private_home = Some("main".into());
    rig
}

fn stored(session: &Session) -> StoredHome {
    StoredHome::of(&session.paths.current()).expect("a stored home")
}

/// A monitor's threads, or another test's fork, may keep the lock for a moment after the session.
fn free(home: &StoredHome) {
    pinfold_testkit::wait_until("it is freed", || home.free().is_ok());
}

/// The folder that holds the home and its records.
fn store(session: &Session) -> PathBuf {
    let styles = fs::read_dir(stored(session).folder().join("main"));
    let mut styles = styles.expect("the main home").flatten();
    styles.next().expect("one backend's").path()
}

fn what_commands_leave_stays_for_that_workspace_alone(rig: Rig) {
    let mut rig = lasting(rig);
    rig.open()
        .ok("mkdir -p ~/.cache/tool; echo kept > ~/.cache/tool/file");
    let read = "cat ~/.cache/tool/file";
    assert_eq!(rig.open().ok(read), "kept");
    let on_host = rig.world.home.join(".cache/tool/file");
    assert_eq!(on_host.exists(), !rig.is_confined());

    let by_its_real_path = rig
        .is_confined()
        .then(|| store(&rig.open()).join("home/.cache/tool/file"));
    let by_its_real_path = format!("cat {}", by_its_real_path.unwrap_or(on_host).display());
    for other in [None, Some("mcp-server".into())] {
        rig.options.private_home = other;
        rig.open().refuses(read);
        rig.open().refuses(&by_its_real_path);
    }
    rig = lasting(rig);
    let workspace = &rig.world.workspace;
    fs::rename(workspace, workspace.with_extension("old")).expect("a move");
    fs::create_dir(workspace).expect("another project at the same path");
    rig.open().refuses(read);
}

fn downloads_stay_over_the_hosts_cache_as_both_change(rig: Rig) {
    let rig = lasting(rig);
    let cache = rig.world.home.join(".cargo/registry/cache");
    let add = |name: &str| {
        let script =
            format!("mkdir -p ~/.cargo/registry/cache; echo > ~/.cargo/registry/cache/{name}");
        rig.open().ok(&script);
    };
    let names = || {
        rig.open()
            .ok("cd ~/.cargo/registry/cache; cat * > /dev/null; echo *")
    };
    add("early");
    write(cache.join("host"), "");
    if rig.is_seatbelt() {
        return assert_eq!(names(), "early");
    }
    assert_eq!(names(), "early host");
    add("late");
    fs::rename(cache.join("host"), cache.join("newer")).expect("a change on the host");
    assert_eq!(names(), "early late newer");
    let on_host = fs::read_dir(cache).expect("the host's cache").count();
    assert_eq!(on_host, if rig.is_confined() { 1 } else { 3 });
}

fn sandboxes_that_run_at_once_share_one_cache(rig: Rig) {
    let rig = lasting(rig);
    write(rig.world.home.join(".npm/_cacache/index"), "");
    let enter = "mkdir -p ~/.npm/_cacache; touch ~/.npm/_cacache/index; cd ~/.npm/_cacache";
    let [first, second] = [rig.open(), rig.open()];
    first.ok(&format!("{enter}; test ! -e new; echo first >> index"));
    second.ok(&format!("{enter}; echo second > new; echo second >> index"));
    assert_eq!(first.ok(&format!("{enter}; cat new")), "second");
    drop(first);
    second.ok(&format!("{enter}; test ! -e newer"));

    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| rig.open().ok(&format!("{enter}; echo >> newer")));
        }
    });
    let all = format!("{enter}; echo $(cat index) $(wc -l < newer)");
    assert_eq!(second.ok(&all), "first second 4");
    drop(second);
    assert_eq!(rig.open().ok(&all), "first second 4");
}

fn a_killed_host_loses_nothing(rig: Rig) {
    let rig = lasting(rig);
    write(rig.world.home.join(".npm/_cacache/index"), "");
    let beacon = Beacon::new(&rig, "beacon");
    let script = "mkdir -p ~/.npm/_cacache; echo a > ~/.npm/_cacache/new; echo b > ~/.patch";
    let host = rig.host(&format!("{script}; {}", beacon.command()));
    let mut host = std::process::Command::new("bash")
        .args(["-c", &format!("exec {host}")])
        .envs(rig.world.variables())
        .current_dir(&rig.world.workspace)
        .stdin(std::process::Stdio::null())
        .spawn()
        .expect("a host");
    beacon.wait_until_lit();
    host.kill().and_then(|()| host.wait()).expect("its end");
    assert_eq!(rig.open().ok("cat ~/.npm/_cacache/new ~/.patch"), "a\nb");
}

fn global_installs_come_last_on_the_path(rig: Rig) {
    if !rig.is_confined() {
        return assert_eq!(rig.open().ok("echo ${GOBIN-unset}"), "unset");
    }
    let mut rig = lasting(rig);
    let own = write(rig.world.home.join("go/bin/old"), "#!/bin/sh\necho host");
    fs::set_permissions(&own, PermissionsExt::from_mode(0o755)).expect("a mode");
    let bin = rig.world.home.join("go/bin").display().to_string();
    rig.set_variable("PATH", &format!("{bin}:/usr/bin:/bin"));
    rig.set_variable("GOBIN", &bin);
    rig.open().ok(
        r"cd $GOBIN; printf '#!/bin/sh\necho installed' | tee old new uname; chmod +x old new uname",
    );
    assert_eq!(rig.open().ok("old; new"), "host\ninstalled");
    assert_ne!(rig.open().ok("uname"), "installed");

    // The user's own Python packages stay in sight.
    if cfg!(target_os = "linux") {
        let site = rig.open().ok("python3 -m site --user-site");
        let (_, below) = site.split_once(".installs/").expect("the private prefix");
        let local = rig.world.home.join(".local");
        write(local.join(below).join("own.py"), "print('own')");
        write(local.join("bin/tool"), "");
        rig.set_variable("PATH", &format!("{}/bin:/usr/bin:/bin", local.display()));
        assert_eq!(rig.open().ok("python3 -c 'import own'"), "own");
    }
}

fn a_write_that_the_user_may_look_for_gets_a_notice(rig: Rig) {
    let mut rig = lasting(rig);
    rig.world.write("only.csv", "data");
    let session = rig.open();
    session.ok("mkdir -p ~/.cache/a ~/.tool ~/go; touch ~/.cache/a/b ~/.tool/b ~/go/b ~/.lesshst ~/.package-cache-mutate");
    assert_eq!(session.causes(), []);
    session.ok("mv only.csv ~/");
    let notices = session.executor.take_notices();
    if !rig.is_confined() {
        return assert_eq!(notices, []);
    }
    let told = |kept_at: Option<PathBuf>, name| {
        let (others, more) = (Vec::new(), 0);
        [Cause::InPrivateHome {
            kept_at,
            others,
            more,
        }
        .at(rig.world.home.join(name))]
    };
    let place = store(&session).join("home/only.csv");
    assert_eq!(notices, told(Some(place.clone()), "only.csv"));
    assert_eq!(fs::read_to_string(&place).expect("the file"), "data");

    let later = rig.open();
    later.ok("cat ~/only.csv");
    assert_eq!(later.causes(), []);
    later.ok("echo more >> ~/only.csv");
    assert_eq!(later.executor.take_notices(), told(Some(place), "only.csv"));

    rig.options.private_home = None;
    let throwaway = rig.open();
    throwaway.ok("echo x >> ~/.bashrc");
    assert_eq!(throwaway.executor.take_notices(), told(None, ".bashrc"));
}

fn no_file_has_a_name_there_and_one_in_the_workspace(rig: Rig) {
    let rig = lasting(rig);
    let session = rig.open();
    session.ok("touch a ~/b; ln a c; ln ~/b ~/d");
    // Seatbelt has no monitor, and undo's scan sees a write through either name.
    for script in ["ln a ~/e", "ln ~/b f"] {
        let is_refused = session.run(script).status != 0;
        assert_eq!(is_refused, rig.is_confined() && !rig.is_seatbelt());
    }
}

fn a_worktree_there_is_not_prunable(rig: Rig) {
    let rig = lasting(rig);
    git(&rig.world.workspace, &["init", "-q"]);
    git(
        &rig.world.workspace,
        &["commit", "-q", "--allow-empty", "-m", "first"],
    );
    let session = rig.open();
    session.ok("git worktree add -q ~/tree");
    session.causes();
    drop(session);
    git(&rig.world.workspace, &["worktree", "prune"]);
    let record = rig.world.workspace.join(".git/worktrees/tree");
    assert_eq!(record.join("locked").exists(), rig.is_confined());
    assert_eq!(rig.open().ok("git -C ~/tree branch --show-current"), "tree");
    rig.open()
        .ok("git worktree remove -ff ~/tree; test ! -e ~/tree");
    assert!(!record.exists());
}

fn the_host_follows_nothing_that_a_command_left(rig: Rig) {
    let rig = lasting(rig);
    let outside = &rig.world.outside;
    let before = fs::read_dir(outside).expect("a folder").count();
    rig.open().ok(&format!(
        "cd; rm -rf .installs .local .config; for name in .installs .npm .cache/pre-commit
        do mkdir -p .cache; ln -s {} $name; done; mkfifo .config .local .cargo fifo",
        outside.display()
    ));
    if !rig.is_confined() {
        write(rig.world.home.join(".npm/_cacache/file"), "");
        return assert!(outside.join("_cacache/file").exists());
    }
    rig.world.write(".pre-commit-config.yaml", "");
    for file in [
        ".cargo/registry/file",
        ".npm/_cacache/file",
        ".cache/pre-commit/db.db",
    ] {
        write(rig.world.home.join(file), "");
    }
    let session = rig.open();
    session.ok("test -p ~/fifo; chmod 0 ~ || true");
    session.causes();
    let home = stored(&session);
    drop(session);
    rig.open().ok("test -p ~/fifo");
    free(&home);
    assert_eq!(fs::read_dir(outside).expect("a folder").count(), before);
}

fn a_home_is_freed_unless_it_is_in_use(rig: Rig) {
    let rig = lasting(rig);
    let session = rig.open();
    session.ok("mkdir -p ~/.tool/locked; echo x > ~/.tool/locked/file; chmod 500 ~/.tool/locked");
    if !rig.is_confined() {
        session.ok("chmod 700 ~/.tool/locked");
        return assert!(StoredHome::of(&session.paths.current()).is_none());
    }
    let (home, store) = (stored(&session), store(&session));
    let refusal = home.free().expect_err("it is in use").to_string();
    assert!(refusal.contains("a sandbox is using it"), "{refusal}");
    session.ok("cat ~/.tool/locked/file");
    drop(session);

    // As the first version wrote it.
    write(store.join("claims"), "pinfold home 1\0.tool/locked/file\0");
    rig.open().ok("cat ~/.tool/locked/file");
    let damages: [&dyn Fn(); 2] = [&|| drop(write(store.join("claims"), "?")), &|| {
        fs::rename(store.join("home"), store.join("moved")).expect("a move");
        symlink(&rig.world.outside, store.join("home")).expect("a symlink");
    }];
    for damage in damages {
        damage();
        let error = rig.open().executor.spawn(bash("true")).err();
        let error = error.expect("a damaged home").to_string();
        let names = [&store.to_string_lossy(), "`pinfold clean`"];
        assert!(names.iter().all(|name| error.contains(name)), "{error}");
        free(&home);
        rig.open().ok("test ! -e ~/.tool");
    }
    assert!(rig.world.outside.join("canary").exists());
}

fn one_sandbox_cannot_move_the_root_of_another(rig: Rig) {
    let mut rig = lasting(rig);
    let data = write(rig.world.home.join("data/file"), "");
    let plain = rig.open();
    rig.options
        .writable_roots
        .push(entry(data.with_file_name("")));
    let granted = rig.open();
    granted.ok("test -e ~/data/file");
    let moved = plain.run("mv ~/data ~/moved");
    // Without mounts only a symlink moves, and the root keeps its name.
    assert_eq!(moved.status != 0, rig.has_namespaces(), "{moved:?}");
    if rig.is_confined() {
        drop((plain, granted));
        rig.options.writable_roots.clear();
        pinfold_testkit::wait_until("the placeholder is gone", || {
            rig.open().run("ls -d ~/data").status != 0
        });
    }
}

fn a_tool_gets_its_own_files_and_not_those_beside_them(rig: Rig) {
    let rig = lasting(rig);
    rig.world.write(".pre-commit-config.yaml", "");
    let cache = if cfg!(target_os = "macos") {
        "Library/Caches"
    } else {
        ".cache"
    };
    let own = [
        "pre-commit/db.db",
        "pre-commit/repo1/hook",
        "ms-playwright/chromium-1/chrome",
    ];
    let beside = ["pre-commit/patch1-2", "ms-playwright/mcp-chrome/Cookies"];
    for file in own.iter().chain(&beside) {
        write(rig.world.home.join(cache).join(file), "x");
    }
    let session = rig.open();
    let script = format!(
        "cd ~/{cache}; echo y >> pre-commit/db.db; cat {}",
        own.join(" ")
    );
    assert_eq!(session.ok(&script), "xy\nxx");
    for file in beside {
        session.refuses(&format!("cat ~/{cache}/{file}"));
    }
}
