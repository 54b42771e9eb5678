//! What people have written for an agent: instructions, skills and commands.
//!
//! All of it is only text for the model. Nothing here runs a program or changes the policy.

mod catalog;
mod front_matter;
mod instructions;
mod reader;
mod skill;

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

pub(crate) use self::catalog::Catalog;
pub use self::catalog::SlashCommand;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use self::front_matter::Document;
pub(crate) use self::instructions::Instructions;
pub(crate) use self::reader::Reader;
use super::shared::Shared;
use super::{Event, tools};

#[derive(Default)]
pub(crate) struct Guidance {
    /// The user's own first, and the workspace's last.
    pub(crate) instructions: Vec<Instructions>,
    pub(crate) catalog: Catalog,
}

/// What a session has found. It displays as a list, which is not escaped.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Loaded {
    /// The files of instructions, as the user would name them.
    pub instructions: Vec<String>,
    /// The skills.
    pub skills: Vec<SlashCommand>,
    /// The markdown commands.
    pub commands: Vec<SlashCommand>,
    /// How many hooks are in force.
    pub hooks: usize,
}

impl fmt::Display for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.skills.len(), "skill"),
            (self.commands.len(), "command"),
            (self.hooks, "hook"),
        ];
        let counts = counts.into_iter().filter_map(|(count, noun)| match count {
            0 => None,
            1 => Some(format!("1 {noun}")),
            _ => Some(format!("{count} {noun}s")),
        });
        let all = self.instructions.iter().cloned().chain(counts);
        f.write_str(&Vec::from_iter(all).join(", "))
    }
}

impl Shared {
    /// Read once for the session, and not before it is open: the first frame does not wait for it.
    pub(crate) async fn guidance(&self) -> &Arc<Guidance> {
        self.guidance.get_or_init(|| self.find_guidance()).await
    }

    async fn find_guidance(&self) -> Arc<Guidance> {
        let reads_users_files = self.options.reads_users_files;
        let guidance = self.reading(move |reader| Guidance {
            instructions: instructions::at_start(reader, reads_users_files),
            catalog: Catalog::find(reader, reads_users_files),
        });
        let guidance = Arc::new(guidance.await);
        if guidance.catalog.has_skills_for_model() {
            let sandbox = self.toolbox.sandbox().clone();
            tools::offer(&self.toolbox, skill::tool(sandbox, Arc::clone(&guidance)));
        }
        let (skills, commands) = guidance.catalog.describe();
        let loaded = Loaded {
            instructions: Vec::from_iter(guidance.instructions.iter().map(|it| it.name.clone())),
            hooks: self.options.tools.permissions.hooks.len(),
            skills,
            commands,
        };
        if !loaded.to_string().is_empty() {
            self.outbox.send(Event::Loaded(loaded));
        }
        guidance
    }

    /// Reads files off the runtime's threads, and passes on what the user should know of them.
    pub(crate) async fn reading<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&mut Reader) -> T + Send + 'static,
    ) -> T {
        let mut reader = Reader::new(self.toolbox.sandbox());
        let read = tokio::task::spawn_blocking(move || (work(&mut reader), reader.notices));
        let crashed = |_| (T::default(), vec!["Reading a file crashed.".into()]);
        let (value, notices) = read.await.unwrap_or_else(crashed);
        notices.into_iter().for_each(|it| self.outbox.notice(it));
        value
    }
}
