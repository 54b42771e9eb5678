//! Whole sessions against a scripted model server.

mod budgets;
mod children;
mod compaction;
mod control;
mod drafts;
mod endings;
mod faults;
mod history;
mod mcp;
mod ollama;
mod prompt;
mod recovery;
mod rig;
mod samples;
mod sdks;
mod turns;
mod undo;
