//! Measures `pinfold run` against a local server that answers at once, and prints Markdown rows.
//!
//! `cargo run --release -p pinfold-agent --example bench -- target/release/pinfold`

use std::error::Error;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use pinfold_testkit::World;
use pinfold_testkit::model::{MODELS, Reply, Server};
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The lines that a turn with one call adds to history.
const EVENTS_PER_TURN: usize = 4;

/// What the server saw of one run.
#[derive(Default)]
struct Watch {
    process: u32,
    last_reply: Option<Instant>,
    /// Milliseconds from each reply to the next request. The server's own share is inside.
    turns: Vec<f64>,
    /// Milliseconds for a `bash -c true` between each two turns.
    shells: Vec<f64>,
    peak_mib: f64,
}

fn main() -> Result<()> {
    let binary = std::env::args()
        .nth(1)
        .ok_or("pass the path of the pinfold binary")?;
    let binary = Path::new(&binary).canonicalize()?;

    println!("| API | Turn, ms | `bash -c true`, ms | Ratio |\n| --- | --- | --- | --- |");
    for model in MODELS {
        let watch = run(&binary, &workspace(), model, 100, &[])?;
        let (turn, shell) = (median(watch.turns), median(watch.shells));
        println!(
            "| {model} | {turn:.2} | {shell:.2} | {:.2}× |",
            turn / shell
        );
    }

    println!("\n| Turns | Peak memory, MiB | Median turn, ms |\n| --- | --- | --- |");
    let watch = run(
        &binary,
        &workspace(),
        "anthropic/claude-sonnet-4-5",
        1000,
        &[],
    )?;
    println!(
        "| 1000 | {:.1} | {:.2} |",
        watch.peak_mib,
        median(watch.turns)
    );

    println!("\n| Stored events | Start to first request, ms |\n| --- | --- |");
    for events in [0, 1000, 5000, 10_000] {
        let world = World::new();
        world.write("notes.txt", "hello\n");
        run(&binary, &world, MODELS[0], events / EVENTS_PER_TURN, &[])?;
        let resume = |_| Ok(run(&binary, &world, MODELS[0], 0, &["--continue"])?.turns[0]);
        let times = (0..7).map(resume).collect::<Result<_>>()?;
        println!("| {events} | {:.1} |", median(times));
    }
    Ok(())
}

fn workspace() -> World {
    let world = World::new();
    world.write(
        "notes.txt",
        "let answer = compute(41) + 1; // usual\n".repeat(200),
    );
    world
}

/// Runs the binary until the model has read a file `turns` times.
fn run(binary: &Path, world: &World, model: &str, turns: usize, flags: &[&str]) -> Result<Watch> {
    let watch = Arc::new(Mutex::new(Watch::default()));
    let watching = Arc::clone(&watch);
    let server = Server::answering(move |request| {
        let mut watch = watching.lock().expect("an unpoisoned lock");
        let waited = watch.last_reply.map(milliseconds_since);
        watch.turns.extend(waited);
        let start = Instant::now();
        Command::new("bash")
            .args(["-c", "true"])
            .status()
            .expect("bash runs");
        watch.shells.push(milliseconds_since(start));
        watch.peak_mib = peak_mib(watch.process).expect("a running process");
        watch.last_reply = Some(Instant::now());
        match request.number < turns {
            true => Reply::new().call("read_file", json!({"path": "notes.txt"})),
            false => Reply::new().text("Done."),
        }
    })
    .forgetful();

    let mut command = world.command(binary);
    command.args([
        "run",
        "Read it",
        "--json",
        "--model",
        model,
        "--base-url",
        &server.url(),
    ]);
    command
        .args(flags)
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    let mut starting = watch.lock().expect("an unpoisoned lock");
    starting.last_reply = Some(Instant::now());
    let mut child = command.spawn()?;
    starting.process = child.id();
    drop(starting);
    if !child.wait()?.success() {
        return Err("pinfold run failed".into());
    }
    Ok(std::mem::take(
        &mut watch.lock().expect("an unpoisoned lock"),
    ))
}

fn peak_mib(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
