//! The one list that both advertises and dispatches.

use std::sync::Arc;

use pinfold_files::args::{self, Write};
use pinfold_files::{ErrorCode, ToolError};

use super::arguments::parse;
use super::shell;
use super::tool::Handler;
use crate::options::{Limits, Surface};
use crate::{Error, Mode, Tool, ToolDefinition};

/// The names of the built-in tools, in the order in which they are advertised.
pub(crate) const BUILT_IN_TOOLS: [&str; 14] = [
    "read_file",
    "write_file",
    "edit_file",
    "multi_edit",
    "apply_patch",
    "list_dir",
    "glob",
    "grep",
    "bash",
    "jobs",
    "agent",
    "plan",
    "fetch",
    "skill",
];

/// The longest name that every model provider accepts.
const LONGEST_NAME: usize = 64;

#[derive(Clone)]
pub(crate) struct Registry {
    tools: Vec<Arc<Tool>>,
    read_only: bool,
    subset: Option<Vec<String>>,
    pub(crate) has_bash_in_plan: bool,
}

impl Registry {
    pub(crate) fn new(surface: Surface, session: bool, limits: &Limits) -> Result<Self, Error> {
        let mut chosen = surface.subset.iter().flatten();
        if let Some(name) = chosen.find(|name| !BUILT_IN_TOOLS.contains(&name.as_str())) {
            let known = BUILT_IN_TOOLS.join(", ");
            return Err(Error::invalid(format!(
                "unknown tool {name:?}; choose from {known}"
            )));
        }
        let mut registry = Self {
            tools: Vec::new(),
            read_only: surface.read_only,
            subset: surface.subset,
            has_bash_in_plan: false,
        };
        let built_in = file_tools()
            .into_iter()
            .chain(shell::tools(session, limits));
        for tool in built_in.chain(surface.custom) {
            registry.add(tool)?;
        }
        Ok(registry)
    }

    /// Registers a tool, unless it is a built-in one that the surface leaves out.
    pub(crate) fn add(&mut self, tool: Tool) -> Result<(), Error> {
        let name = &tool.definition.name;
        let is_left_out = self.subset.as_ref().is_some_and(|it| !it.contains(name));
        if is_left_out && !matches!(tool.handler, Handler::Custom(_) | Handler::Draft) {
            return Ok(());
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        let flaw = if name.is_empty() || name.len() > LONGEST_NAME || !name.chars().all(is_plain) {
            Some("a name is 1 to 64 letters, digits, `_` or `-`")
        } else if self.named(name).is_some() {
            Some("that name is already in use")
        } else {
            tool.flaw
        };
        if let Some(flaw) = flaw {
            return Err(Error::invalid(format!(
                "cannot add the tool {name:?}: {flaw}"
            )));
        }
        self.tools.push(Arc::new(tool));
        // The sort is stable, so custom tools keep their order after the built-in ones.
        self.tools
            .sort_by_key(|tool| matches!(tool.handler, Handler::Custom(_)));
        Ok(())
    }

    #[cfg(feature = "agent")]
    pub(crate) fn remove(&mut self, name: &str) {
        self.tools.retain(|tool| tool.definition.name != name);
    }

    /// Without the custom tools that change things, since those would act outside a draft.
    pub(super) fn for_draft(&self) -> Self {
        let mut registry = self.clone();
        (registry.tools)
            .retain(|it| it.definition.read_only || !matches!(it.handler, Handler::Custom(_)));
        registry
    }

    pub(crate) fn advertise(&self, mode: Mode) -> Vec<ToolDefinition> {
        self.surface(mode)
            .map(|tool| tool.definition.clone())
            .collect()
    }

    /// A tool that is off the surface answers exactly as one that never existed.
    pub(crate) fn find(&self, name: &str, mode: Mode) -> Result<Arc<Tool>, ToolError> {
        let found = self.surface(mode).find(|tool| tool.definition.name == name);
        found.cloned().ok_or_else(|| {
            ToolError::new(ErrorCode::NotFound, format!("Unknown tool: {name}"))
                .with("kind", "tool")
        })
    }

    pub(crate) fn pages_itself(&self, name: &str) -> bool {
        let handler = self.named(name).map(|tool| &tool.handler);
        matches!(
            handler,
            Some(Handler::Read(_) | Handler::Bash | Handler::Jobs)
        )
    }

    fn named(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.iter().find(|tool| tool.definition.name == name)
    }

    pub(crate) fn runs_commands(&self) -> bool {
        self.surface(Mode::Chug)
            .any(|tool| matches!(tool.handler, Handler::Bash))
    }

    fn surface(&self, mode: Mode) -> impl Iterator<Item = &Arc<Tool>> {
        self.tools.iter().filter(move |tool| match tool.handler {
            _ if tool.definition.read_only => true,
            _ if self.read_only => false,
            Handler::Bash if self.has_bash_in_plan => true,
            _ => mode != Mode::Plan,
        })
    }
}

fn file_tools() -> [Tool; 8] {
    macro_rules! reads {
        ($name:ident, $arguments:ty) => {
            Tool::typed::<$arguments>(
                stringify!($name),
                <$arguments>::DESCRIPTION,
                Handler::Read(|files, arguments, stop| files.$name(&parse(arguments)?, stop)),
            )
        };
    }
    macro_rules! writes {
        ($name:ident, $arguments:ty, $write:path) => {
            Tool::typed::<$arguments>(
                stringify!($name),
                <$arguments>::DESCRIPTION,
                Handler::Write(|arguments| parse(arguments).map($write)),
            )
        };
    }
    [
        reads!(read_file, args::ReadFile),
        writes!(write_file, args::WriteFile, Write::File),
        writes!(edit_file, args::EditFile, Write::Edit),
        writes!(multi_edit, args::MultiEdit, Write::MultiEdit),
        writes!(apply_patch, args::ApplyPatch, Write::Patch),
        reads!(list_dir, args::ListDir),
        reads!(glob, args::Glob),
        reads!(grep, args::Grep),
    ]
}
