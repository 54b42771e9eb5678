//! Measures what each Linux backend costs work that opens many files, and prints Markdown rows.
//!
//! ```text
//! cargo run --release -p pinfold-sandbox --example many_files
//! ```
//!
//! It needs `git`, `make`, `cc` and `bwrap`.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process;
use std::time::{Duration, Instant};

use pinfold_policy::{PathOptions, Paths};
use pinfold_sandbox::{Backend, Command, Config, Executor};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const BACKENDS: [Backend; 3] = [Backend::None, Backend::Namespaces, Backend::Landlock];

/// A name, a script and a number of rounds.
const WORK: [(&str, &str, usize); 5] = [
    ("`bash -c true`, warm", "true", 201),
    (
        "`git status`, 10,000 files in 1,000 folders",
        "git status --short",
        31,
    ),
    ("`make -j2`, 20 C files", "make -sB -j2 -C c", 5),
    ("Read 10,000 files", "cat tree/*/*", 11),
    (
        "Copy and remove 1,000 files",
        "mkdir copy && cp -r tree/1?? copy && rm -r copy",
        11,
    ),
];

fn main() -> Result {
    let (workspace, empty) = (tempfile::tempdir()?, tempfile::tempdir()?);
    cold_start(empty.path())?;
    fill(workspace.path())?;
    let sessions = BACKENDS.map(|backend| executor(workspace.path(), backend));
    let sessions = sessions.into_iter().collect::<Result<Vec<_>>>()?;
    for (name, script, rounds) in WORK {
        let [native, namespaces, landlock] = medians(rounds, |at| run(&sessions[at], script))?;
        println!(
            "| {name} | {native:.1} ms with no sandbox; {:.2} times that on namespaces, {:.2} on Landlock |",
            namespaces / native,
            landlock / native
        );
    }
    Ok(())
}

fn cold_start(workspace: &Path) -> Result {
    let options = "--unshare-all --die-with-parent --new-session --ro-bind / / --dev /dev \
                   --proc /proc --tmpfs /tmp bash -c true";
    let [bubblewrap, namespaces, landlock] = medians(101, |at| match at {
        0 => succeed(
            process::Command::new("bwrap")
                .args(options.split_whitespace())
                .status()?,
        ),
        _ => run(&executor(workspace, BACKENDS[at])?, "true"),
    })?;
    println!(
        "| `bash -c true` in a new sandbox | {bubblewrap:.1} ms in bubblewrap; {:.2} times that on namespaces, {:.2} on Landlock |",
        namespaces / bubblewrap,
        landlock / bubblewrap
    );
    Ok(())
}

/// Of three contenders, in milliseconds. They take turns, so that all see the same machine.
fn medians(rounds: usize, mut work: impl FnMut(usize) -> Result) -> Result<[f64; 3]> {
    let mut samples: [Vec<Duration>; 3] = Default::default();
    for _ in 0..rounds {
        for (at, samples) in samples.iter_mut().enumerate() {
            let started = Instant::now();
            work(at)?;
            samples.push(started.elapsed());
        }
    }
    Ok(samples.map(|mut samples| samples.select_nth_unstable(rounds / 2).1.as_secs_f64() * 1e3))
}

fn fill(workspace: &Path) -> Result {
    for folder in 0..1000 {
        let folder = workspace.join(format!("tree/{folder}"));
        fs::create_dir_all(&folder)?;
        (0..10).try_for_each(|file| fs::write(folder.join(file.to_string()), "text"))?;
    }
    let sources = workspace.join("c");
    fs::create_dir(&sources)?;
    let headers = ["math", "pthread", "stdio", "stdlib", "string", "unistd"];
    let includes = headers
        .map(|header| format!("#include <{header}.h>\n"))
        .concat();
    for unit in 0..20 {
        let source = format!("{includes}int f{unit}(char *s) {{ return puts(s) + atoi(s); }}\n");
        fs::write(sources.join(format!("{unit}.c")), source)?;
    }
    let rule = "all: $(patsubst %.c,%.o,$(wildcard *.c))\n";
    fs::write(sources.join("Makefile"), rule)?;
    // Git reads again each file that is as new as its index.
    let commit = "sleep 1; git init -q; git add -A; \
                  git -c user.name=Bench -c user.email=bench@example.test -c gc.auto=0 commit -qm files";
    run(&executor(workspace, Backend::None)?, commit)
}

fn executor(workspace: &Path, backend: Backend) -> Result<Executor> {
    let config = Config {
        backend,
        session: true,
        env: std::env::vars_os().collect(),
        ..Config::default()
    };
    Ok(Executor::new(
        Paths::open(PathOptions::new(workspace))?,
        config,
    ))
}

fn run(executor: &Executor, script: &str) -> Result {
    let status = executor.spawn(Command::new("bash", ["-c", script]))?.wait();
    executor.take_notices();
    succeed(status)
}

fn succeed(status: process::ExitStatus) -> Result {
    match status.success() {
        true => Ok(()),
        false => Err(format!("the work failed: {status}").into()),
    }
}
