//! Drafts.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::SystemTime;

use pinfold::draft::{
    Action, Commit, Diff, Draft, Drafts, FileChange, Outcome, Plan, Port, Status,
};
use pinfold::{Error, Notice, Options, Sandbox};
use serde::Serialize;

use super::{fields, functions, traits};

type Made<T> = Result<T, Error>;

#[test]
fn drafts() {
    functions! {
        |it, name: &str| Options::draft(it, name) => fn(Options, &str) -> Options;
        Options::without_new_draft => fn(Options) -> Options;
        Sandbox::draft => fn(&Sandbox) -> Option<&str>;
        Sandbox::drafts => fn(&Sandbox) -> Made<Drafts>;
        Sandbox::published => fn(&Sandbox) -> Vec<(u16, u16)>;
        Drafts::new => fn(Options) -> Made<Drafts>;
        Drafts::create => fn(&Drafts, &str) -> Made<Draft>;
        Drafts::get => fn(&Drafts, &str) -> Made<Draft>;
        Drafts::list => fn(&Drafts) -> Made<Vec<Draft>>;
        Drafts::restore => fn(&Drafts, &str) -> Made<Draft>;
        Drafts::dropped => fn(&Drafts) -> Vec<String>;
        Drafts::free_dropped => fn(&Drafts) -> Made<()>;
        Draft::name => fn(&Draft) -> &str;
        Draft::fork => fn(&Draft, &str) -> Made<Draft>;
        Draft::child => fn(&Draft, &str) -> Made<Draft>;
        Draft::status => fn(&Draft) -> Made<Status>;
        Draft::notices => fn(&Draft) -> Vec<Notice>;
        Draft::diff => fn(&Draft) -> Made<Diff>;
        Draft::plan => fn(&Draft, &[PathBuf]) -> Made<Plan>;
        Draft::apply => fn(&Draft) -> Made<Outcome>;
        Draft::apply_paths => fn(&Draft, &[PathBuf]) -> Made<Outcome>;
        Draft::update => fn(&Draft) -> Made<Outcome>;
        Draft::discard => fn(&Draft) -> Made<()>;
        Diff::is_empty => fn(&Diff) -> bool;
        Plan::files => fn(&Plan) -> &[FileChange];
        Plan::diff => fn(&Plan) -> Made<String>;
        Plan::conflicts => fn(&Plan) -> &[PathBuf];
        Plan::is_empty => fn(&Plan) -> bool;
        Plan::apply => fn(Plan) -> Made<Outcome>;
    }
    fields!(Status: Status {
        name: String, created: SystemTime, bytes: u64, changes: usize, commits: usize,
        ports: Vec<Port>, in_use: bool,
    });
    fields!(Port: Port { sandbox: u16, host: u16 });
    fields!(Diff: Diff { commits: Vec<Commit>, files: Vec<FileChange> });
    fields!(Commit: Commit { id: String, branch: String, subject: String });
    fields!(FileChange: FileChange { path: PathBuf, action: Action, runs_later: bool, diff: String });
    fields!(Outcome: Outcome {
        changed: Vec<PathBuf>, held: Vec<PathBuf>, conflicts: Vec<PathBuf>, commits: usize,
        branches: Vec<String>,
    });
    traits! {
        Drafts, Draft => [Clone];
        Status, Port, Diff, Commit, FileChange, Action, Outcome => [Clone + Serialize];
        Diff, FileChange, Plan, Outcome => [Display];
    }
}
