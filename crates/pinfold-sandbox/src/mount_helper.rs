//! The host's handle on a mount helper process.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::sync::Mutex;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Step, ended};
use crate::helper::{folder, sweep};
use crate::protocol::{HANDSHAKE, HandedOver, Reply, ToHelper};
use crate::wire::Channel;
use crate::{Backend, Config, Error, Result, lock, sys};

/// A running mount helper. Dropping it ends every process below it and removes its folder.
pub(crate) struct MountHelper {
    program: PathBuf,
    /// `None` once closed.
    link: Mutex<Option<Link>>,
}

struct Link {
    /// `None` once reaped.
    process: Option<Pid>,
    channel: Channel,
    greeted: bool,
    /// A reply went missing, and would be taken for the next request's.
    is_out_of_step: bool,
    runtime_dirs: Vec<(PathBuf, Option<sweep::Claim>)>,
}

impl MountHelper {
    /// Starts a mount helper that owns `folder`, without waiting for it.
    pub(crate) fn start(config: &Config, folder: &Path) -> Result<Self> {
        let program = match &config.helper_path {
            Some(program) => std::path::absolute(program).step("find the sandbox helper")?,
            None => sys::entry::own_program(&crate::CONSTRUCTOR).ok_or_else(|| {
                Error::unavailable(
                    "Pinfold was loaded as a shared library, so it cannot start this program again \
                     as its helper; set `helper_path` to a `pinfold` binary of the same version",
                )
            })?,
        };
        let (process, channel) = spawn(&program, &ToHelper::Own(folder.to_owned()))?;
        let link = Mutex::new(Some(Link {
            process: Some(process),
            channel,
            greeted: false,
            is_out_of_step: false,
            runtime_dirs: Vec::new(),
        }));
        Ok(Self { program, link })
    }

    /// Creates a private host folder outside `$TMPDIR`, which is removed when the mount helper
    /// ends.
    pub(crate) fn runtime_dir(&self) -> Result<PathBuf> {
        let step = "create a temporary folder";
        let path = folder::unused_path_in(&std::env::temp_dir()).step(step)?;
        let mut link = lock(&self.link);
        let link = link.as_mut().ok_or_else(ended)?;
        // If the mount helper is gone, the next request says why.
        let _ = link.channel.send(&ToHelper::Own(path.clone()));
        let runtime_dir = folder::create(path).step(step)?.keep();
        let claim = sweep::claim(&runtime_dir);
        link.runtime_dirs.push((runtime_dir.clone(), claim));
        Ok(runtime_dir)
    }

    /// Sends a backend's request that has no reply. If the mount helper is gone, the next `ask`
    /// says why.
    #[cfg(target_os = "linux")]
    pub(crate) fn post(&self, backend: Backend, request: &impl Serialize) {
        if let Some(link) = lock(&self.link).as_ref() {
            let _ = ToHelper::backend(backend, request).and_then(|it| link.channel.send(&it));
        }
    }

    /// Sends a backend's request, and waits for the reply.
    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        backend: Backend,
        request: &impl Serialize,
        fds: &[BorrowedFd<'_>],
    ) -> Result<(T, Vec<OwnedFd>)> {
        let mut link = lock(&self.link);
        let link = link.as_mut().filter(|link| !link.is_out_of_step);
        let link = link.ok_or_else(ended)?;
        let sent =
            ToHelper::backend(backend, request).and_then(|it| link.channel.send_with(&it, fds));
        let answer = link.greet(&self.program).and_then(|()| {
            let answer = sent.and_then(|()| link.channel.receive_with::<Reply<T>>());
            answer.step("talk to the sandbox helper")
        });
        // To hang up would tell the mount helper that its host has died, and cost a session its
        // folder.
        let (reply, fds) = answer.inspect_err(|_| link.is_out_of_step = true)?;
        Ok((reply?, fds))
    }

    pub(crate) fn is_alive(&self) -> bool {
        lock(&self.link).as_mut().is_some_and(|link| {
            // Once greeted, a mount helper speaks only when it is asked.
            !link.is_out_of_step && link.greet(&self.program).is_ok() && !link.channel.is_ready()
        })
    }

    /// Unlike [`Self::is_alive`], this does not wait for a mount helper that is still starting.
    pub(crate) fn has_exited(&self) -> bool {
        lock(&self.link)
            .as_mut()
            .is_none_or(|link| link.running().is_none())
    }

    /// Returns once the mount helper has ended every process below it, or is found dead.
    pub(crate) fn close(&self, keep_folder: bool) -> Option<Closed> {
        let mut link = lock(&self.link).take()?;
        let has_answered = link.channel.send(&ToHelper::Close { keep_folder }).is_ok()
            && !link.is_out_of_step
            && link.greet(&self.program).is_ok()
            && link.channel.receive::<()>().is_ok();
        Some(Closed {
            link,
            has_answered,
            keep_folder,
        })
    }
}

/// A mount helper that was told to close. Until this is dropped, it still removes a kept folder if
/// the host dies. Dropping this also removes the runtime directories that a dead mount helper left.
pub(crate) struct Closed {
    link: Link,
    has_answered: bool,
    keep_folder: bool,
}

impl Closed {
    /// Whether the mount helper said that every process below it has ended.
    pub(crate) fn has_answered(&self) -> bool {
        self.has_answered
    }
}

impl Drop for Closed {
    fn drop(&mut self) {
        let link = &mut self.link;
        if self.keep_folder {
            let _ = link.channel.send(&HandedOver);
        }
        link.channel.hang_up();
        if !self.has_answered {
            if let Some(process) = link.running().filter(|_| !link.greeted) {
                let _ = kill_process(process, Signal::KILL);
            }
            for (runtime_dir, _) in &link.runtime_dirs {
                folder::remove(runtime_dir);
            }
        }
        // The kernel takes milliseconds to dismantle namespaces, and nobody needs to wait for that.
        if let Some(process) = link.running() {
            let reap = move || retry_on_intr(|| waitpid(Some(process), WaitOptions::empty()));
            let _ = std::thread::Builder::new().spawn(reap);
        }
    }
}

/// Starts `program` as a mount helper, with `first` waiting for it: from its first instruction on,
/// it cleans up after a killed host.
fn spawn(program: &Path, first: &ToHelper) -> Result<(Pid, Channel)> {
    let (channel, theirs) = Channel::pair().step("make a socket for the sandbox helper")?;
    channel.send(first).step("talk to the sandbox helper")?;
    let loader_variables = [
        "LD_LIBRARY_PATH",
        "DYLD_LIBRARY_PATH",
        "DYLD_FALLBACK_LIBRARY_PATH",
    ]
    .into_iter()
    .filter_map(|name| Some((name, std::env::var_os(name)?)));
    let process = process::Command::new(program)
        .arg0(sys::entry::HELPER_NAME)
        .env_clear()
        .envs(loader_variables)
        .env(sys::entry::HELPER_VARIABLE, "1")
        .stdin(theirs)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // What is sent to the host's process group must leave the mount helper to clean up.
        .process_group(0)
        .spawn()
        .step(format_args!(
            "start the sandbox helper {}",
            program.display()
        ))?;
    Ok((Pid::from_child(&process), channel))
}

impl Link {
    /// The mount helper's process, unless it has ended.
    fn running(&mut self) -> Option<Pid> {
        let has_ended =
            |process: &mut Pid| !matches!(waitpid(Some(*process), WaitOptions::NOHANG), Ok(None));
        self.process.take_if(has_ended);
        self.process
    }

    fn greet(&mut self, program: &Path) -> Result<()> {
        if !self.greeted {
            let handshake = self.channel.receive::<String>().unwrap_or_default();
            if handshake != HANDSHAKE {
                self.channel.hang_up();
                return Err(Error::unavailable(format_args!(
                    "{} did not answer as \"{HANDSHAKE}\"; set `helper_path` to a `pinfold` binary \
                     of that version",
                    program.display()
                )));
            }
            self.greeted = true;
        }
        Ok(())
    }
}

impl Drop for MountHelper {
    fn drop(&mut self) {
        self.close(false);
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use pinfold_testkit::{World, as_each_user, wait_until};
    use rustix::fs::{Mode, chmod};

    use super::*;

    fn helper_of(folder: &Path) -> MountHelper {
        MountHelper::start(&Config::default(), folder).unwrap()
    }

    fn wait_for_exit(mut closed: Closed) {
        let process = closed.link.process.take().unwrap();
        drop(closed);
        waitpid(Some(process), WaitOptions::empty()).unwrap();
    }

    #[test]
    fn a_kept_folder_is_removed_if_the_host_dies_before_it_has_another_mount_helper() {
        let world = World::new();
        wait_for_exit(helper_of(&world.outside).close(true).unwrap());
        assert!(world.outside.exists());

        let closed = helper_of(&world.outside).close(true).unwrap();
        closed.link.channel.hang_up();
        wait_for_exit(closed);
        assert!(!world.outside.exists());
    }

    #[test]
    fn a_reply_that_goes_wrong_does_not_cost_the_kept_folder() {
        let world = World::new();
        let helper = helper_of(&world.outside);
        let (_, socket) = Channel::pair().unwrap();
        // The reply holds no number.
        let reply = helper.ask::<u64>(Backend::None, &(), &[socket.as_fd()]);
        assert!(reply.is_err() && !helper.is_alive());
        wait_for_exit(helper.close(true).unwrap());
        assert!(world.outside.exists());
    }

    #[test]
    fn a_folder_that_resists_at_first_is_removed_later() {
        as_each_user(|| {
            let world = World::new();
            let file = world.write("folder/file", "");
            let folder = file.parent().unwrap();
            chmod(&world.workspace, Mode::from_raw_mode(0o500)).unwrap();
            helper_of(folder).close(false);
            assert!(!file.exists());
            chmod(&world.workspace, Mode::RWXU).unwrap();
            wait_until("the folder is gone", || !folder.exists());
        });
    }
}
