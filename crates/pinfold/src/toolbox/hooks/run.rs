//! Runs one hook in the sandbox.

use std::path::Path;

use super::{Hook, HookEvent};
use crate::toolbox::dispatch::blocking;
use crate::{Child, Command, Killer, Sandbox, exit_code};

/// Of each stream. A hook that prints without end must not fill the memory.
const MOST_KEPT_BYTES: usize = 64 << 10;

pub(super) struct Ended {
    pub(super) status: i32,
    pub(super) stdout: String,
    pub(super) stderr: String,
    /// What the sandbox has to say about it.
    pub(super) notices: Vec<String>,
}

/// Nothing of a hook outlives it, or a call that is cancelled.
struct KillOnDrop(Killer);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill();
    }
}

/// The error completes "the hook …".
pub(super) async fn run(sandbox: &Sandbox, hook: &Hook, input: String) -> Result<Ended, String> {
    let command = Command::new("bash")
        .args(["-c", &hook.command])
        .env("CLAUDE_PROJECT_DIR", sandbox.policy().workspace())
        .input(input + "\n")
        .timeout(hook.timeout);
    let (own, line, hook) = (sandbox.clone(), hook.command.clone(), hook.clone());
    let started = blocking(move || {
        refuse_held_script(&own, &line)?;
        own.spawn(command).map_err(not_run)
    });
    let child = started.await.map_err(|it| not_run(it.message()))??;
    let (_kill, sandbox) = (KillOnDrop(child.killer()), sandbox.clone());
    let ended = blocking(move || wait(&sandbox, &hook, child)).await;
    ended.map_err(|it| not_run(it.message()))?
}

/// Commands see held changes, so a hook would run what the agent wrote and nobody has accepted.
fn refuse_held_script(sandbox: &Sandbox, command: &str) -> Result<(), String> {
    let policy = sandbox.policy();
    for change in sandbox.executor().held().changes().map_err(not_run)? {
        let path = (change.path.strip_prefix(policy.workspace())).unwrap_or(&change.path);
        let mut words = command.split(|c: char| c.is_whitespace() || "\"'`;|&()<>=".contains(c));
        // The scripts of that folder load each other.
        let is_beside = path.starts_with(".claude/hooks") && command.contains(".claude");
        if is_beside || words.any(|word| Path::new(word).ends_with(path)) {
            return Err(format!(
                "cannot run while a change to {} is held. The user decides on that with `pinfold \
                 review`.",
                path.display()
            ));
        }
    }
    Ok(())
}

fn wait(sandbox: &Sandbox, hook: &Hook, mut child: Child) -> Result<Ended, String> {
    let mut streams = [Vec::new(), Vec::new()];
    let status = child.stream(|stream, bytes| {
        let kept = &mut streams[stream as usize];
        kept.extend(&bytes[..bytes.len().min(MOST_KEPT_BYTES - kept.len())]);
    });
    let status = exit_code(status.map_err(not_run)?);
    let is_cut = streams[0].len() == MOST_KEPT_BYTES;
    let [stdout, stderr] = streams.map(|it| encoding_rs::UTF_8.decode(&it).0.into_owned());
    // Like any command, it can have read any file.
    (sandbox.secrets()).look_everywhere(&hook.command, sandbox.policy().workspace());
    let failed = !matches!(status, 0 | 2);
    let notices = sandbox.after_command(None, &hook.command, sandbox.workspace(), failed, &stderr);
    if child.timed_out() {
        return Err(format!("did not answer in {:?}.", hook.timeout));
    } else if is_cut && status == 0 && hook.event == HookEvent::PreToolUse {
        return Err("printed 64 KiB or more, so its decision may be lost.".into());
    }
    Ok(Ended {
        status,
        stdout,
        stderr,
        notices: notices.iter().map(ToString::to_string).collect(),
    })
}

fn not_run(cause: impl std::fmt::Display) -> String {
    format!("could not be run: {cause}")
}
