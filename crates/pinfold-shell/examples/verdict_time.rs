//! Times a verdict beside a bare `bash -c true`, and the worst inputs at two lengths.
//!
//! `cargo run --release -p pinfold-shell --example verdict_time`

use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use pinfold_shell::{CommandPolicy, Context, Verdict};

const ORDINARY: [&str; 5] = [
    "ls -la",
    "git status --short && git diff --stat",
    "cd crates/core && cargo test --quiet 2>&1 | tail -n 20",
    "find . -name '*.rs' -not -path './target/*' | xargs grep -n TODO | sort -u | head",
    "for f in src/*.rs; do echo \"== $f\"; sed -n '1,20p' \"$f\"; done",
];

/// A start, and what is repeated after it.
const LONG: [(&str, &str); 8] = [
    ("", "ls;"),
    ("", "sort -u a | head -n 5\n"),
    ("sort", " --rev"),
    ("rm", " x"),
    ("git log", " -p"),
    ("echo ", "{a,b}"),
    ("cat <<END\n", "a line of $text\n"),
    ("", "$("),
];

fn judge(command: &str) -> Verdict {
    let context = Context {
        cwd: Path::new("/home/user/project"),
        home: Some(Path::new("/home/user")),
    };
    CommandPolicy::default()
        .judge(black_box(command), &context)
        .verdict()
}

fn median<T>(rounds: usize, mut work: impl FnMut() -> T) -> Duration {
    let time = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    let mut times: Vec<_> = (0..rounds).map(time).collect();
    times.sort();
    times[rounds / 2]
}

fn main() {
    let first = median(1, || judge(ORDINARY[1]));
    let bash = median(201, || {
        let status = Command::new("bash").args(["-c", "true"]).status();
        assert!(status.expect("bash starts").success());
    });
    let row = |time: Duration, what: &str| {
        println!("{time:>10.1?} {:>7.4}  {what}", time.div_duration_f64(bash));
    };
    row(bash, "bash -c true");
    row(first, "the first verdict in a process");
    for command in ORDINARY {
        row(median(2001, || judge(command)), command);
    }

    println!("\n{:>16} {:>16}", "100 kB", "1 MB");
    for (start, unit) in LONG {
        for bytes in [100_000, 1_000_000] {
            let command = start.to_owned() + &unit.repeat(bytes / unit.len());
            print!(
                "{:>10.1?} {:<6}",
                median(3, || judge(&command)),
                judge(&command)
            );
        }
        println!(" {start:?} then {unit:?} repeated");
    }
}
