//! What a test needs from the machine, and what happens when it is missing.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Says aloud that the current test cannot run here. Under CI that is a failure.
pub fn cannot_run(why: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    assert!(std::env::var_os("CI").is_none(), "{test} cannot run: {why}");
    // Straight to the descriptor: the harness hides what `eprintln!` prints in a passing test.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {why}");
}

/// Finds a program that the test needs, or reports it through [`cannot_run`].
pub fn program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .map(|folder| folder.join(name))
        .find(|candidate| candidate.is_file());
    if found.is_none() {
        cannot_run(&format!("`{name}` is not installed"));
    }
    found
}

/// The interpreter in which `scripts/test` installs the official protocol clients.
pub fn test_python() -> Option<PathBuf> {
    let python = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/test-python/bin/python");
    if !python.exists() {
        cannot_run("the Python clients are not installed; run scripts/test");
        return None;
    }
    Some(python)
}

/// Polls until `holds` is true. The deadline only turns a hang into a failure; it times nothing.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
