use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use pinfold::undo::{Change, Conflict, Outcome, Plan, Request, Step, Timeline};
use pinfold::*;

use super::{fields, functions, traits};

#[test]
fn programs() {
    type Sink = fn(Stream, &[u8]);
    functions! {
        Sandbox::new => fn(Options) -> Result<Sandbox, Error>;
        Sandbox::run => fn(&Sandbox, Command) -> Result<Output, Error>;
        Sandbox::run_attached => fn(&Sandbox, Command) -> Result<Output, Error>;
        Sandbox::spawn => fn(&Sandbox, Command) -> Result<Child, Error>;
        Sandbox::read => fn(&Sandbox, PathBuf, File) -> io::Result<()>;
        Sandbox::write => fn(&Sandbox, PathBuf, File) -> io::Result<()>;
        Sandbox::stat => fn(&Sandbox, PathBuf) -> io::Result<Entry>;
        Sandbox::list => fn(&Sandbox, PathBuf) -> io::Result<Vec<Entry>>;
        Sandbox::create_dir => fn(&Sandbox, PathBuf) -> io::Result<()>;
        Sandbox::remove_file => fn(&Sandbox, PathBuf) -> io::Result<()>;
        Sandbox::remove_all => fn(&Sandbox, PathBuf) -> io::Result<()>;
        Sandbox::why => fn(&Sandbox, PathBuf) -> policy::PathAccess;
        Sandbox::mask => fn(&Sandbox, PathBuf, &str) -> String;
        Sandbox::why_host => fn(&Sandbox, &str) -> Result<policy::HostAccess, Error>;
        Sandbox::policy => fn(&Sandbox) -> policy::Policy;
        Sandbox::grant => fn(&Sandbox, &Grant) -> Result<(), Error>;
        Sandbox::revoke => fn(&Sandbox, PathBuf) -> Result<bool, Error>;
        Sandbox::open_control => fn(&Sandbox, &str) -> Result<String, Error>;
        Sandbox::refusals => fn(&Sandbox) -> Vec<control::Refusal>;
        Sandbox::grants => fn(&Sandbox) -> Vec<Grant>;
        Sandbox::shell => fn(&Sandbox) -> Command;
        control::Sessions::list => fn(&control::Sessions) -> Result<Vec<control::Session>, Error>;
        control::Session::status => fn(&control::Session) -> Result<control::Status, Error>;
        control::Session::grant => fn(&control::Session, &Grant) -> Result<(), Error>;
        control::Session::attach => fn(&control::Session, Command) -> Result<control::Attached, Error>;
        control::Log::read => fn(&mut control::Log) -> Result<Vec<control::Entry>, Error>;
        Sandbox::close => fn(&Sandbox);
        Toolbox::sandbox => fn(&Toolbox) -> &Sandbox;
        Command::new => fn(OsString) -> Command;
        Command::arg => fn(Command, OsString) -> Command;
        Command::args => fn(Command, Vec<OsString>) -> Command;
        Command::env => fn(Command, OsString, OsString) -> Command;
        Command::current_dir => fn(Command, PathBuf) -> Command;
        Command::input => fn(Command, Vec<u8>) -> Command;
        Command::stdin => fn(Command, Stdio) -> Command;
        Command::stdout => fn(Command, Stdio) -> Command;
        Command::stderr => fn(Command, Stdio) -> Command;
        Command::pty => fn(Command, u16, u16) -> Command;
        Command::timeout => fn(Command, Duration) -> Command;
        Child::wait => fn(&mut Child) -> ExitStatus;
        Child::stream => fn(&mut Child, Sink) -> Result<ExitStatus, Error>;
        Child::wait_or_kill => fn(Child, File, Sink) -> Result<Output, Error>;
        Child::kill => fn(&Child);
        Notice::kind => fn(&Notice) -> NoticeKind;
        Notice::path => fn(&Notice) -> Option<&Path>;
        Notice::host => fn(&Notice) -> Option<&str>;
        Notice::grant => fn(&Notice) -> Option<&Grant>;
        ToolResult::notices => fn(&ToolResult) -> &[Notice];
        diff::parse => fn(&str) -> Vec<diff::Item<'_>>;
    }
    let _ = |child: &mut Child| -> (Option<File>, Option<ChildOutput>, Option<ChildOutput>) {
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    };
    fields!(Output: Output {
        status: ExitStatus, stdout: Vec<u8>, stderr: Vec<u8>, timed_out: bool, notices: Vec<Notice>
    });
    fields!(Entry: Entry { name: OsString, kind: EntryKind, size: u64, mode: u32, modified: i64 });
    traits! {
        Sandbox => [Clone];
        Notice => [Clone + Display];
    }
}

#[test]
fn review() {
    use pinfold::review::{Action, Change, Review};
    functions! {
        Sandbox::review => fn(&Sandbox) -> Review;
        Review::changes => fn(&Review) -> Result<Vec<Change>, Error>;
        Review::accept => fn(&Review, &Change) -> Result<(), Error>;
        Review::reject => fn(&Review, &Change) -> Result<(), Error>;
        Change::warning => fn(&Change) -> Option<String>;
    }
    fields!(Change: Change {
        path: PathBuf, action: Action, diff: String, conflict: bool, staged: bool, committed: bool
    });
    traits! {
        Change => [Clone + Display + PartialEq];
    }
}

#[test]
fn undo() {
    type Overwrite = fn(&Change) -> bool;
    functions! {
        Options::checkpoints => fn(Options, bool) -> Options;
        Options::origin => fn(Options, String) -> Options;
        Options::undo_max_file_bytes => fn(Options, u64) -> Options;
        Options::undo_max_bytes => fn(Options, u64) -> Options;
        Options::undo_max_age => fn(Options, Duration) -> Options;
        Sandbox::timeline => fn(&Sandbox) -> Result<&Timeline, Error>;
        Sandbox::begin_turn => fn(&Sandbox, &str);
        Timeline::steps => fn(&Timeline) -> Result<Vec<Step>, Error>;
        Timeline::diff => fn(&Timeline, Option<u64>) -> Result<String, Error>;
        Timeline::undo => fn(&Timeline, &Request) -> Result<Option<Outcome>, Error>;
        Timeline::plan => fn(&Timeline, &Request) -> Result<Option<Plan>, Error>;
        Timeline::apply => fn(&Timeline, &Plan, Overwrite) -> Result<Outcome, Error>;
        Timeline::usage => fn(&Timeline) -> Result<(PathBuf, u64), Error>;
        Timeline::clear => fn(&Timeline) -> Result<(), Error>;
        Request::latest => fn() -> Request;
        Request::redo => fn() -> Request;
        Request::to => fn(u64) -> Request;
        Request::path => fn(Request, PathBuf) -> Request;
        Change::path => fn(&Change) -> &Path;
        Change::conflict => fn(&Change) -> Option<Conflict>;
        Outcome::changed => fn(&Outcome) -> usize;
        Outcome::has_failures => fn(&Outcome) -> bool;
    }
    fields!(Step: Step {
        id: u64, time: SystemTime, origin: String, command: String,
        created: usize, modified: usize, deleted: usize, git: usize, undone: bool
    });
    traits! {
        Timeline, Request => [Clone];
        Step, Plan, Outcome, Change => [Display];
    }
}
