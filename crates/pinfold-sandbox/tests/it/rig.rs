//! Runs a case on a backend, in a world of its own.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use pinfold_policy::notice::Cause;
use pinfold_policy::{Journal, PathEntry, PathOptions, Paths, Source, Write};
use pinfold_sandbox::{Backend, Child, Command, Config, Executor, Prefork, exit_code};
use pinfold_testkit::World;
use rustix::process::{FlockType, fcntl_getlk};

/// Makes a test of each case for each backend, `native` included: there a guard's case shows that
/// the same act succeeds when nothing stops it.
macro_rules! conformance {
    ($($(#[$only:meta])? $case:ident),* $(,)?) => {
        conformance!(@on native, None, $($(#[$only])? $case),*);
        #[cfg(target_os = "linux")]
        conformance!(@on namespaces, Namespaces, $($(#[$only])? $case),*);
        #[cfg(target_os = "linux")]
        conformance!(@on landlock, Landlock, $($(#[$only])? $case),*);
        #[cfg(target_os = "macos")]
        conformance!(@on seatbelt, Seatbelt, $($(#[$only])? $case),*);
    };
    (@on $module:ident, $backend:ident, $($(#[$only:meta])? $case:ident),*) => {
        mod $module {
            $(
                #[test]
                $(#[$only])?
                fn $case() {
                    let backend = pinfold_sandbox::Backend::$backend;
                    pinfold_testkit::as_each_user(|| super::$case(crate::rig::Rig::new(backend)));
                }
            )*
        }
    };
}

/// A world and the settings for sessions in it.
pub(crate) struct Rig {
    pub(crate) world: World,
    pub(crate) options: PathOptions,
    pub(crate) config: Config,
}

impl Rig {
    pub(crate) fn new(backend: Backend) -> Self {
        if let Some(script) = std::env::var_os(HOSTED_SCRIPT) {
            be_the_host(backend, script);
        }
        let world = World::new();
        let mut options = PathOptions::new(&world.workspace);
        options.variables = world.variables().into_iter().collect();
        let env = world
            .variables()
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let config = Config {
            backend,
            session: true,
            env,
            most_landlock_abi: std::env::var(LANDLOCK_ABI)
                .ok()
                .and_then(|it| it.parse().ok()),
            journal: journal(),
            ..Config::default()
        };
        Self {
            world,
            options,
            config,
        }
    }

    /// Sets a variable for the user, and so for commands.
    pub(crate) fn set_variable(&mut self, name: &str, value: &str) {
        self.config.env.retain(|(known, _)| known != name);
        self.config.env.push((name.into(), value.into()));
        self.options.variables = self.config.env.iter().cloned().collect();
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.config.backend != Backend::None
    }

    /// A shell command that runs `script` attached, in a host process of its own: this test again.
    pub(crate) fn host(&self, script: &str) -> String {
        let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let program = std::env::current_exe().expect("the test binary");
        let thread = std::thread::current();
        let test = thread.name().expect("tests run on named threads");
        format!(
            "env {HOSTED_SCRIPT}={} {} --exact {test} --nocapture --quiet",
            quote(script),
            quote(&program.to_string_lossy())
        )
    }

    /// Whether commands get mounts, a network and processes of their own.
    pub(crate) fn has_namespaces(&self) -> bool {
        self.config.backend == Backend::Namespaces
    }

    /// Where this is so, a case asks for what `docs/platforms.md` promises in place of the usual.
    pub(crate) fn is_seatbelt(&self) -> bool {
        self.config.backend == Backend::Seatbelt
    }

    pub(crate) fn open(&self) -> Session {
        let paths = Paths::open(self.options.clone()).expect("a valid policy");
        let executor = Executor::new(paths.clone(), self.config.clone());
        Session {
            paths,
            executor,
            is_confined: self.is_confined(),
        }
    }
}

/// Runs the landlock backend's cases as on an older kernel.
pub(crate) const LANDLOCK_ABI: &str = "PINFOLD_TEST_LANDLOCK_ABI";

/// Has the host send itself `SIGTERM` once its command has ended.
pub(crate) const TERMINATE_AFTERWARDS: &str = "PINFOLD_TEST_TERMINATE_AFTERWARDS";

/// Runs every case with a journal that allows everything.
const JOURNAL: &str = "PINFOLD_TEST_JOURNAL";

fn journal() -> Option<Arc<dyn Journal>> {
    struct Silent;

    impl Journal for Silent {
        fn before(&self, _: Write<'_>) -> io::Result<()> {
            Ok(())
        }

        fn before_unmonitored(&self) -> io::Result<()> {
            Ok(())
        }
    }

    std::env::var_os(JOURNAL).map(|_| Arc::new(Silent) as _)
}

const HOSTED_SCRIPT: &str = "PINFOLD_TEST_HOSTED_SCRIPT";

fn be_the_host(backend: Backend, script: OsString) -> ! {
    let env = std::env::vars_os()
        .filter(|(name, _)| name != HOSTED_SCRIPT && name != "HOST_ONLY")
        .collect();
    let config = Config {
        backend,
        session: true,
        env,
        journal: journal(),
        ..Config::default()
    };
    let prefork = Prefork::new(&config).expect("a temporary folder");
    let mut options = PathOptions::new(std::env::current_dir().expect("a folder"));
    options.private_home = Some("main".into());
    let paths = Paths::open(options);
    let executor = Executor::with_prefork(paths.expect("a valid policy"), config, prefork);
    let status = executor.run_attached(Command::new("bash", ["-c".into(), script]), || ());
    executor.close();
    if std::env::var_os(TERMINATE_AFTERWARDS).is_some() {
        signal_hook::low_level::raise(libc::SIGTERM).expect("a signal");
    }
    std::process::exit(exit_code(status.expect("the command starts")))
}

/// A shell command that runs `source` in Python. It must hold no single quote.
pub(crate) fn python(source: &str) -> String {
    format!("python3 -c '{source}'")
}

pub(crate) fn entry(path: impl Into<PathBuf>) -> PathEntry {
    PathEntry::new(path.into(), Source::Library)
}

pub(crate) struct Session {
    pub(crate) paths: Paths,
    pub(crate) executor: Executor,
    is_confined: bool,
}

/// A command that has started, with both its streams going to one file.
pub(crate) struct Job {
    pub(crate) child: Child,
    output: File,
}

#[derive(Debug)]
pub(crate) struct Outcome {
    /// As a shell reports it.
    pub(crate) status: i32,
    pub(crate) output: String,
}

pub(crate) fn bash(script: &str) -> Command {
    Command::new("bash", ["-c", script])
}

impl Session {
    /// Takes the notices, and gives their causes.
    pub(crate) fn causes(&self) -> Vec<Cause> {
        let notices = self.executor.take_notices();
        notices.iter().map(Cause::of).cloned().collect()
    }

    #[track_caller]
    pub(crate) fn start(&self, mut command: Command) -> Job {
        let output = tempfile::tempfile().expect("a file for the output");
        rustix::fs::fcntl_setfl(&output, rustix::fs::OFlags::APPEND).expect("an appending file");
        let copy = || Some(OwnedFd::from(output.try_clone().expect("a descriptor")));
        (command.stdout, command.stderr) = (copy(), copy());
        Job {
            child: self.executor.spawn(command).expect("the command starts"),
            output,
        }
    }

    #[track_caller]
    pub(crate) fn run(&self, script: &str) -> Outcome {
        self.start(bash(script)).finish()
    }

    /// What `script` prints. Every line of it must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, script: &str) -> String {
        let outcome = self.run(&format!("set -eo pipefail\n{script}"));
        assert_eq!(outcome.status, 0, "`{script}` failed: {}", outcome.output);
        outcome.output
    }

    /// `script` fails in a sandbox, and succeeds without one.
    #[track_caller]
    pub(crate) fn refuses(&self, script: &str) {
        self.refuses_command(bash(script));
    }

    #[track_caller]
    pub(crate) fn refuses_command(&self, command: Command) {
        let words = command.args.clone();
        let outcome = self.start(command).finish();
        assert_eq!(
            outcome.status != 0,
            self.is_confined,
            "{words:?}: {outcome:?}"
        );
    }
}

impl Job {
    pub(crate) fn finish(mut self) -> Outcome {
        let status = self.child.wait();
        let mut output = Vec::new();
        self.output
            .rewind()
            .and_then(|()| self.output.read_to_end(&mut output))
            .expect("the output");
        Outcome {
            status: exit_code(status),
            output: String::from_utf8_lossy(&output).trim_end().to_owned(),
        }
    }
}

/// Tells from outside, in any PID namespace, whether a process lives: it holds a lock on a file.
///
/// Unlike an `flock`, this lock is the process's own, so a monitor's copy of the descriptor cannot
/// keep it.
pub(crate) struct Beacon {
    file: PathBuf,
    /// On macOS, only a profile tells whose a detached process is.
    may_detach: bool,
}

impl Beacon {
    pub(crate) fn new(rig: &Rig, name: &str) -> Self {
        Self {
            file: rig.world.write(name, ""),
            may_detach: cfg!(target_os = "linux") || rig.is_confined(),
        }
    }

    /// A command that holds the lock for longer than any test runs.
    pub(crate) fn command(&self) -> String {
        format!(
            "python3 -c 'import fcntl, time; f = open(\"{}\"); fcntl.lockf(f, fcntl.LOCK_SH); time.sleep(300)'",
            self.file.display()
        )
    }

    /// The same in the background, as far from its parent as a process can get.
    pub(crate) fn daemon(&self) -> String {
        if !self.may_detach {
            return format!("{{ {} >/dev/null 2>&1 & }}", self.command());
        }
        let detached = self.command().replace(
            "import fcntl, time;",
            "import fcntl, os, time; os.setsid();",
        );
        format!("({detached} >/dev/null 2>&1 &)")
    }

    pub(crate) fn is_lit(&self) -> bool {
        let file = File::open(&self.file).expect("the beacon's file");
        let holder = fcntl_getlk(file, &FlockType::WriteLock.into());
        holder.expect("an answer").is_some()
    }

    #[track_caller]
    pub(crate) fn wait_until_lit(&self) {
        pinfold_testkit::wait_until("the process runs", || self.is_lit());
    }
}
