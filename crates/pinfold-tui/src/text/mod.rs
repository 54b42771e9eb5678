//! Turns text into styled lines. Nothing here knows of a terminal or a session.

pub(crate) mod diff;
pub(crate) mod figures;
mod highlight;
mod inline;
mod line;
mod markdown;
pub(crate) mod style;
mod table;

pub(crate) use line::{Line, TAB, breaks};
pub(crate) use markdown::Markdown;
