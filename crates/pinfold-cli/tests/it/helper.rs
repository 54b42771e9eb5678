//! The helper that `pinfold exec` starts keeps nothing of its host's.

#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Child;

use pinfold_testkit::{CANARY, World, as_each_user, wait_until};
use rustix::process::{Pid, Signal};

use crate::rig::{User, signal_when_ready};

/// The only child of a `pinfold exec`.
pub(crate) fn mount_helper_of(host: &Child) -> Pid {
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", host.id())).unwrap();
    Pid::from_raw(children.trim().parse().unwrap()).unwrap()
}

/// Whether any of a process's writable memory holds the canary.
fn remembers_the_canary(process: &str) -> bool {
    let memory = File::open(format!("/proc/{process}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    maps.lines().filter(|map| map.contains(" rw")).any(|map| {
        let mut ends = map
            .split(['-', ' '])
            .map(|end| u64::from_str_radix(end, 16));
        let (start, end) = (ends.next().unwrap().unwrap(), ends.next().unwrap().unwrap());
        let mut bytes = vec![0; (end - start).try_into().unwrap()];
        let _ = memory.read_exact_at(&mut bytes, start);
        String::from_utf8_lossy(&bytes).contains(CANARY)
    })
}

#[test]
fn the_mount_helper_holds_none_of_the_hosts_variables_or_arguments() {
    as_each_user(|| {
        let world = World::new();
        let mut command = world.pinfold(&["exec", "sh", "-c", ": > ready; exec sleep 600"]);
        let child = command.env("SOME_API_KEY", CANARY).spawn().unwrap();
        wait_until("it runs", || world.workspace.join("ready").exists());

        let host = child.id().to_string();
        let helper = mount_helper_of(&child).to_string();
        let shown = |file| fs::read_to_string(format!("/proc/{helper}/{file}")).unwrap();
        let seen = [remembers_the_canary(&host), remembers_the_canary(&helper)];
        let (name, arguments) = (shown("comm"), shown("cmdline"));
        signal_when_ready(&world, child, Signal::TERM).exited(143);

        assert_eq!(seen, [true, false]);
        assert!(!name.contains("pinfold"), "`pkill pinfold` would end it");
        assert_eq!(arguments.trim_end_matches('\0'), "pinfold-helper");
    });
}
