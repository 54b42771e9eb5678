//! Runs code in a process that is short of descriptors.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Proof that no other test runs in this process.
pub struct Descriptors(());

impl Descriptors {
    /// Runs `test` in a process of its own. Call it once, from the test's own thread.
    pub fn in_own_process(test: impl FnOnce(Self)) {
        const INSIDE: &str = "PINFOLD_TEST_OWN_PROCESS";
        if std::env::var_os(INSIDE).is_some() {
            let limit = Rlimit {
                current: Some(256),
                ..getrlimit(Resource::Nofile)
            };
            setrlimit(Resource::Nofile, limit).expect("a lower limit");
            return test(Self(()));
        }
        let thread = std::thread::current();
        let mut output = tempfile::tempfile().expect("a file for the output");
        let mut child = Command::new(std::env::current_exe().expect("the test binary's path"))
            .args(["--exact", thread.name().expect("a test's thread")])
            .env(INSIDE, "1")
            .stdout(output.try_clone().expect("a descriptor"))
            .spawn()
            .expect("the test binary starts");
        // The deadline only turns a hang into a failure.
        let deadline = Instant::now() + Duration::from_secs(300);
        while child.try_wait().expect("a status").is_none() {
            if Instant::now() > deadline {
                child.kill().expect("it is killed");
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let mut printed = String::new();
        output.rewind().expect("a seekable file");
        output.read_to_string(&mut printed).expect("text");
        assert!(printed.contains("1 passed"), "{printed}");
    }

    /// Runs `work` while only `spare` more descriptors can be opened.
    pub fn with_spare<T>(&self, spare: usize, work: impl FnOnce() -> T) -> T {
        let mut taken: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        taken.truncate(taken.len() - spare);
        work()
    }
}
