//! `pinfold ps`

use std::time::SystemTime;

use pinfold::control::{self, Session, Sessions};
use pinfold::visible;
use pinfold_tui::ago;
use serde_json::{Value, json};

use super::Run;
use crate::console;
use crate::outcome::{Outcome, Status};

/// List your running sandboxes, with their ports and open questions
#[derive(clap::Args)]
pub(super) struct Ps {
    /// Print an array of {id, workspace, program, pid, started, ports, questions, refusals, problem}
    #[arg(long)]
    json: bool,
}

type Row = (Session, Result<control::Status, pinfold::Error>);

impl Run for Ps {
    fn run(self) -> Outcome {
        let mut rows = Vec::new();
        for session in Sessions::from_process()?.list()? {
            let status = session.is_running().then(|| session.status());
            // It may have ended in between.
            let status = status.filter(|it| it.is_ok() || session.is_running());
            rows.extend(status.map(|status| (session, status)));
        }
        match &rows[..] {
            _ if self.json => console::print_json(&Value::from_iter(rows.iter().map(as_json)))?,
            [] => console::notice("no session runs"),
            _ => print_table(&rows)?,
        }
        Ok(Status::SUCCESS)
    }
}

fn as_json((session, status): &Row) -> Value {
    let started = session.started().duration_since(SystemTime::UNIX_EPOCH);
    let known = status.as_ref().ok();
    json!({
        "id": session.id(),
        "workspace": session.workspace().to_string_lossy(),
        "program": session.program(),
        "pid": session.pid(),
        "started": started.unwrap_or_default().as_secs(),
        "ports": known.map(|it| &it.ports),
        "questions": known.map(|it| &it.questions),
        "refusals": known.map(|it| &it.refusals),
        "problem": status.as_ref().err().map(ToString::to_string),
    })
}

fn print_table(rows: &[Row]) -> Outcome<()> {
    let header = ["ID", "PROGRAM", "STARTED", "PORTS", "WORKSPACE"].map(String::from);
    let lines = console::table(&Vec::from_iter(
        [header].into_iter().chain(rows.iter().map(cells)),
    ));
    let remarks = [Vec::new()].into_iter().chain(rows.iter().map(remarks));
    for (line, remarks) in lines.iter().zip(remarks) {
        console::print(line)?;
        (remarks.iter()).try_for_each(|it| console::print(format_args!("  {}", visible(it))))?;
    }
    Ok(())
}

fn cells((session, status): &Row) -> [String; 5] {
    let ports = status.iter().flat_map(|it| &it.ports).map(u16::to_string);
    [
        session.id().to_owned(),
        visible(session.program()).chars().take(40).collect(),
        ago(session.started()),
        Vec::from_iter(ports).join(","),
        visible(&session.workspace().to_string_lossy()).into(),
    ]
}

fn remarks((_, status): &Row) -> Vec<String> {
    let status = match status {
        Ok(status) => status,
        Err(error) => return vec![error.to_string()],
    };
    let questions = (status.questions.iter()).map(|it| format!("waits for a yes to {it}"));
    let liftable = status
        .refusals
        .iter()
        .filter(|it| it.grant.is_some())
        .count();
    let refusals =
        (liftable > 0).then(|| format!("refusals that `pinfold grant` can lift: {liftable}"));
    questions.chain(refusals).collect()
}
