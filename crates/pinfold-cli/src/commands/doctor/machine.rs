//! What kind of machine this is, as a pure function of what can be read off it.

use std::path::Path;
use std::{env, fs};

use serde::Serialize;

/// The oldest kernel that the namespaces backend runs on.
const OLDEST_KERNEL: (u32, u32) = (5, 12);

/// Each text is empty if there is nothing to read.
#[derive(Default)]
pub(super) struct Machine {
    pub(super) system: String,
    pub(super) release: String,
    host_name: String,
    program: String,
    tmpdir: String,
    apparmor_restricts: String,
    unprivileged_userns_clone: String,
    max_user_namespaces: String,
    /// Docker's or Podman's file at the top of the file system.
    has_container_file: bool,
    container_variable: String,
    control_groups: String,
}

/// Something about the machine that bears on the sandbox.
#[derive(Serialize)]
pub(super) struct Circumstance {
    name: &'static str,
    pub(super) text: &'static str,
    pub(super) fix: Option<String>,
}

impl Machine {
    pub(super) fn read() -> Self {
        let file = |path: &str| {
            fs::read_to_string(path)
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        let variable = |name| env::var(name).unwrap_or_default();
        let names = rustix::system::uname();
        Self {
            system: names.sysname().to_string_lossy().into(),
            release: names.release().to_string_lossy().into(),
            host_name: names.nodename().to_string_lossy().into(),
            program: env::current_exe().unwrap_or_default().display().to_string(),
            tmpdir: variable("TMPDIR"),
            apparmor_restricts: file("/proc/sys/kernel/apparmor_restrict_unprivileged_userns"),
            unprivileged_userns_clone: file("/proc/sys/kernel/unprivileged_userns_clone"),
            max_user_namespaces: file("/proc/sys/user/max_user_namespaces"),
            has_container_file: (["/.dockerenv", "/run/.containerenv"].iter())
                .any(|path| Path::new(path).exists()),
            container_variable: variable("container") + &variable("KUBERNETES_SERVICE_HOST"),
            control_groups: file("/proc/1/cgroup"),
        }
    }

    /// The ways to get user namespaces are given only to someone who `lacks_namespaces`.
    pub(super) fn circumstances(&self, lacks_namespaces: bool) -> Vec<Circumstance> {
        let mut found = Vec::new();
        let mut note = |applies: bool, name, text, fix: Option<&str>| {
            let fix = fix.map(str::to_owned);
            found.extend(applies.then_some(Circumstance { name, text, fix }));
        };
        let for_namespaces = |fix| lacks_namespaces.then_some(fix);
        let is_wsl_1 = self.release.ends_with("-Microsoft");
        let profile = self.apparmor_profile();
        note(
            self.system == "Darwin",
            "macos",
            "The macOS backend is not yet run: Pinfold's own tests have never run on a Mac.",
            None,
        );
        note(
            self.is_inside_pinfold(),
            "inside_pinfold",
            "This is running inside Pinfold, whose sandbox still holds and limits an inner one.",
            for_namespaces(
                "start the outer Pinfold with --allow-user-namespaces, or rely on it and give the inner one --no-sandbox",
            ),
        );
        note(
            self.is_container(),
            "container",
            "This is a container, and most forbid user namespaces.",
            for_namespaces(
                "none is needed for the landlock backend; the namespaces one needs a seccomp profile that allows `unshare` and `mount`, and an unmasked /proc",
            ),
        );
        note(
            self.apparmor_restricts == "1",
            "apparmor",
            "AppArmor keeps user namespaces from programs that have no profile.",
            for_namespaces(&profile),
        );
        note(
            self.unprivileged_userns_clone == "0" || self.max_user_namespaces == "0",
            "user_namespaces_off",
            "A sysctl has turned user namespaces off.",
            for_namespaces(
                "set `kernel.unprivileged_userns_clone=1`, and `user.max_user_namespaces` above 0",
            ),
        );
        note(
            is_wsl_1,
            "wsl_1",
            "This is WSL 1, which has no Linux kernel and so no sandbox.",
            Some("in Windows, run `wsl --set-version DISTRIBUTION 2`"),
        );
        note(
            !is_wsl_1 && self.release.to_lowercase().contains("microsoft"),
            "wsl_2",
            "This is WSL 2. Keep workspaces on Linux's own disk: a Windows drive ignores letter case and reports no changes.",
            None,
        );
        note(
            self.system == "Linux"
                && !is_wsl_1
                && self.version().is_some_and(|it| it < OLDEST_KERNEL),
            "old_kernel",
            "This kernel is older than Linux 5.12, the oldest that is supported.",
            Some("upgrade the kernel"),
        );
        found
    }

    /// Every backend gives its commands such a `$TMPDIR`.
    fn is_inside_pinfold(&self) -> bool {
        let name = self.tmpdir.rsplit('/').next().unwrap_or_default();
        let random = name.strip_prefix("pinfold-");
        self.host_name == "pinfold" || random.is_some_and(|random| random.len() == 6)
    }

    fn is_container(&self) -> bool {
        let runtimes = ["/docker", "/kubepods", "/lxc", "/libpod"];
        self.has_container_file
            || !self.container_variable.is_empty()
            || runtimes.iter().any(|it| self.control_groups.contains(it))
    }

    fn version(&self) -> Option<(u32, u32)> {
        let mut numbers = self.release.split(['.', '-']).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// It lifts the restriction for this one program, and for no other.
    fn apparmor_profile(&self) -> String {
        let is_plain = |it: char| it.is_alphanumeric() || "/._- ".contains(it);
        let program = Some(&*self.program).filter(|program| program.chars().all(is_plain));
        format!(
            "save `abi <abi/4.0>, profile pinfold \"{}\" flags=(unconfined) {{ userns, }}` as \
             /etc/apparmor.d/pinfold, then run `sudo apparmor_parser -r /etc/apparmor.d/pinfold`",
            program.unwrap_or("/PATH/TO/pinfold")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(change: impl FnOnce(&mut Machine)) -> Machine {
        let mut machine = Machine {
            system: "Linux".into(),
            release: "6.8.0-45-generic".into(),
            tmpdir: "/home/me/pinfold-scratch".into(),
            apparmor_restricts: "0".into(),
            max_user_namespaces: "63000".into(),
            control_groups: "0::/init.scope".into(),
            ..Machine::default()
        };
        change(&mut machine);
        machine
    }

    fn names(change: impl FnOnce(&mut Machine)) -> String {
        let found = machine(change).circumstances(true);
        found.iter().map(|it| it.name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_kind_of_machine_is_recognised() {
        assert_eq!(names(|_| {}), "");
        assert_eq!(names(|it| it.apparmor_restricts = "1".into()), "apparmor");
        assert_eq!(
            names(|it| it.max_user_namespaces = "0".into()),
            "user_namespaces_off"
        );
        assert_eq!(names(|it| it.has_container_file = true), "container");
        assert_eq!(
            names(|it| it.container_variable = "podman".into()),
            "container"
        );
        assert_eq!(
            names(|it| it.control_groups = "0::/kubepods/pod1".into()),
            "container"
        );
        assert_eq!(
            names(|it| it.host_name = "pinfold".into()),
            "inside_pinfold"
        );
        assert_eq!(
            names(|it| it.tmpdir = "/tmp/pinfold-a1B2c3".into()),
            "inside_pinfold"
        );
        assert_eq!(names(|it| it.system = "Darwin".into()), "macos");
        for (release, expected) in [
            ("4.4.0-19041-Microsoft", "wsl_1"),
            ("5.15.153.1-microsoft-standard-WSL2", "wsl_2"),
            ("4.19.128-microsoft-standard", "wsl_2 old_kernel"),
            ("5.4.0-190-generic", "old_kernel"),
            ("5.12-rc1", ""),
            ("custom", ""),
        ] {
            assert_eq!(names(|it| it.release = release.into()), expected);
        }
    }

    #[test]
    fn the_apparmor_fix_names_this_program_and_comes_only_when_needed() {
        let fix = |program: &str, lacks_namespaces| {
            let ubuntu = machine(|it| {
                (it.apparmor_restricts, it.program) = ("1".into(), program.into());
            });
            ubuntu.circumstances(lacks_namespaces).remove(0).fix
        };
        assert!(
            fix("/opt/pinfold", true)
                .unwrap()
                .contains("\"/opt/pinfold\"")
        );
        assert!(
            fix("/**/\" {", true)
                .unwrap()
                .contains("\"/PATH/TO/pinfold\"")
        );
        assert_eq!(fix("/opt/pinfold", false), None);
    }
}
