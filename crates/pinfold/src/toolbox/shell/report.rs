//! A command's result, as the model reads it.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use pinfold_files::{ErrorCode, ToolError};
use pinfold_sandbox::exit_code;
use serde_json::{Value, json};

use super::capture::Printed;
use super::process::End;
use super::{Command, Shell};
use crate::sandbox::Running;
use crate::toolbox::output::{self, Size};
use crate::{Notice, ToolResult};

/// More would crowd out the output that they explain. The application still gets every one.
const MOST_NOTICES: usize = 12;

impl Shell {
    pub(super) fn report(
        &self,
        call: Option<Running>,
        command: &Command,
        end: End,
        streams: [Printed; 2],
    ) -> ToolResult {
        let timeout_ms = u64::try_from(command.timeout.as_millis()).unwrap_or(u64::MAX);
        let stopped = |code, message: String| {
            let error = ToolError::new(code, message).with("timeout_ms", timeout_ms);
            error.with("stdout", "").with("stderr", "").to_json()
        };
        let body = match end {
            End::Exited(status) => json!({
                "exit_code": exit_code(status),
                "stdout": "",
                "stderr": "",
                "signal": signal_name(status),
                "timed_out": false,
            }),
            End::TimedOut => stopped(
                ErrorCode::Timeout,
                format!(
                    "The command was killed after {timeout_ms} ms. Raise timeout_ms, or run less at a time."
                ),
            ),
            End::Stopped => stopped(
                ErrorCode::Aborted,
                "The command was cancelled and killed.".into(),
            ),
        };
        let failed = !matches!(end, End::Exited(status) if status.success());
        let notices = self.notices_after(call, command, failed, &streams);
        ToolResult {
            is_error: !matches!(end, End::Exited(_)),
            ..self.fill(body, streams, notices)
        }
    }

    pub(super) fn notices_after(
        &self,
        call: Option<Running>,
        command: &Command,
        failed: bool,
        streams: &[Printed; 2],
    ) -> Vec<Notice> {
        let output = streams.each_ref().map(Printed::ends).join("\n");
        self.sandbox
            .after_command(call, &command.text, &command.cwd, failed, &output)
    }

    pub(super) fn with_notices(&self, mut body: Value) -> ToolResult {
        let notices = self.sandbox.take_notices();
        add_notices(&mut body, &notices);
        ToolResult::success(body.to_string()).with_notices(notices)
    }

    /// Adds the notices to `body`, then as much of the output as the cap has room for.
    pub(super) fn fill(
        &self,
        mut body: Value,
        mut streams: [Printed; 2],
        notices: Vec<Notice>,
    ) -> ToolResult {
        body["stdout"] = "".into();
        body["stderr"] = "".into();
        for (field, stream) in ["raw_stdout", "raw_stderr"].into_iter().zip(&mut streams) {
            if let Some(place) = stream.redrawn() {
                body[field] = place.into();
            }
        }
        add_notices(&mut body, &notices);
        let overhead = Size {
            lines: 0,
            bytes: body.to_string().len(),
        };
        let [stdout, stderr] = Printed::render(streams, output::room(self.limits.output, overhead));
        body["stdout"] = stdout.into();
        body["stderr"] = stderr.into();
        ToolResult::success(body.to_string()).with_notices(notices)
    }
}

fn add_notices(body: &mut Value, notices: &[Notice]) {
    let mut texts = Vec::from_iter(notices.iter().take(MOST_NOTICES).map(Notice::to_string));
    if let more @ 1.. = notices.len() - texts.len() {
        texts.push(format!("{more} more notices were left out."));
    }
    if !texts.is_empty() {
        body["notices"] = texts.into();
    }
}

pub(super) fn signal_name(status: ExitStatus) -> Option<String> {
    macro_rules! names {
        ($number:expr; $($signal:ident $name:literal)*) => {
            match rustix::process::Signal::from_named_raw($number) {
                $(Some(rustix::process::Signal::$signal) => $name.into(),)*
                _ => format!("SIG{}", $number),
            }
        };
    }
    let number = status.signal()?;
    Some(names!(number;
        HUP "SIGHUP" INT "SIGINT" QUIT "SIGQUIT" ILL "SIGILL" TRAP "SIGTRAP" ABORT "SIGABRT"
        BUS "SIGBUS" FPE "SIGFPE" KILL "SIGKILL" USR1 "SIGUSR1" SEGV "SIGSEGV" USR2 "SIGUSR2"
        PIPE "SIGPIPE" ALARM "SIGALRM" TERM "SIGTERM" XCPU "SIGXCPU" XFSZ "SIGXFSZ"
        VTALARM "SIGVTALRM" PROF "SIGPROF" IO "SIGIO" SYS "SIGSYS"
    ))
}
