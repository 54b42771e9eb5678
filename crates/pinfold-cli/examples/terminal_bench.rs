//! Measures the terminal agent on a pseudo-terminal, and prints Markdown rows. It needs Linux.
//!
//! `cargo run --release -p pinfold-cli --example terminal_bench -- target/release/pinfold`

#[path = "../tests/it/terminal/pty.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod pty;

use std::error::Error;
use std::fs;
use std::time::{Duration, Instant};

use pinfold_testkit::World;
use pinfold_testkit::model::{Reply, Server};
use serde_json::json;

use crate::pty::Pty;

const STARTS: usize = 40;
const SKILLS: usize = 100;
const KEYS: usize = 300;
const IDLE: Duration = Duration::from_secs(10);

fn main() -> Result<(), Box<dyn Error>> {
    let binary = fs::canonicalize(std::env::args().nth(1).ok_or("name the pinfold binary")?)?;
    let world = World::new();
    let flood = Reply::new().call("bash", json!({"command": "yes flood"}));
    let server = Server::start([Reply::new().text("Hello."), flood]);
    let skilled = World::new();
    for number in 0..SKILLS {
        let text = format!(
            "---\ndescription: Task {number}\n---\n{}",
            "A step.\n".repeat(200)
        );
        skilled.write(format!(".claude/skills/s{number}/SKILL.md"), text);
    }
    let start = |world: &World| {
        let mut command = world.command(&binary);
        command.args([
            "--mode",
            "chug",
            "--model",
            "compatible/test",
            "--base-url",
            &server.url(),
        ]);
        let mut pty = Pty::start(command, 80, 24);
        pty.shows("% context");
        pty
    };

    let (mut bash, mut frame, mut with_skills) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..STARTS {
        bash.push(timed(|| {
            world.command("/bin/bash").args(["-c", "true"]).status()
        }));
        frame.push(timed(|| start(&world)));
        with_skills.push(timed(|| start(&skilled)));
    }
    let (bash, frame) = (quantile(&mut bash, 0.5), quantile(&mut frame, 0.5));
    println!("| Terminal | Result | Beside |\n|---|---|---|");
    println!(
        "| First frame | {frame:.2} ms | {:.1} times `bash -c true` ({bash:.2} ms) |",
        frame / bash
    );
    let with_skills = quantile(&mut with_skills, 0.5);
    println!(
        "| First frame with {SKILLS} skills | {with_skills:.2} ms | {:.2} times that with none |",
        with_skills / frame
    );

    let mut pty = start(&world);
    pty.press("Hi\r").until("reply", |it| {
        it.screen().contains("Hello.") && !it.screen().contains("Esc")
    });
    // The runtime's spare threads end by themselves first.
    std::thread::sleep(IDLE + Duration::from_secs(2));
    let before = scheduling(&pty)?;
    std::thread::sleep(IDLE);
    let after = scheduling(&pty)?;
    let [nanoseconds, wakes] = [0, 1].map(|index| after[index].saturating_sub(before[index]));
    println!(
        "| Idle for {IDLE:?} after a turn | {} µs of CPU | {wakes} wake-ups |",
        nanoseconds / 1000
    );

    let mut quiet = key_latencies(&mut pty);
    pty.press("Go\r").shows("│ flood");
    let mut flooded = key_latencies(&mut pty);
    for (name, share) in [("median", 0.5), ("99th percentile", 0.99)] {
        let (flooded, quiet) = (quantile(&mut flooded, share), quantile(&mut quiet, share));
        println!(
            "| Key to screen while `yes` floods, {name} | {flooded:.2} ms | {quiet:.2} ms when idle |"
        );
    }
    Ok(())
}

/// In milliseconds, and without the time that dropping the result takes.
fn timed<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    let _result = work();
    start.elapsed().as_secs_f64() * 1e3
}

fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share) as usize]
}

fn key_latencies(pty: &mut Pty) -> Vec<f64> {
    let sample = |_| {
        std::thread::sleep(Duration::from_millis(5));
        let latency = timed(|| _ = pty.press("#").shows("› #"));
        pty.press("\x7f")
            .until("erasure", |it| !it.screen().contains("› #"));
        latency
    };
    (0..KEYS).map(sample).collect()
}

/// Nanoseconds on a processor, and the number of times put on one, over all threads.
fn scheduling(pty: &Pty) -> Result<[u64; 2], Box<dyn Error>> {
    let mut totals = [0, 0];
    for task in fs::read_dir(format!("/proc/{}/task", pty.child.id()))? {
        let figures = fs::read_to_string(task?.path().join("schedstat"))?;
        for (total, figure) in totals.iter_mut().zip(figures.split_whitespace().step_by(2)) {
            *total += figure.parse::<u64>()?;
        }
    }
    Ok(totals)
}
