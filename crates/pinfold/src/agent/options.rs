//! Everything that an application can choose about its agent.

use crate::Options;
use pinfold_model::ModelOptions;

use crate::agent::{Budget, Error, ErrorKind, McpServer};

/// A toolbox's options, a model, and the limits of a session.
///
/// A session starts in Create mode unless the toolbox's options choose another, so give those an
/// approver or a mode. Nothing is checked until the [`Client`](crate::agent::Client) is built.
#[derive(Debug, Clone)]
#[must_use]
pub struct AgentOptions {
    pub(crate) tools: Options,
    pub(crate) model: ModelOptions,
    pub(crate) max_cost: Option<f64>,
    pub(crate) max_turns: Option<u64>,
    pub(crate) budget: Option<Budget>,
    pub(crate) instructions: Option<String>,
    pub(crate) output_schema: Option<serde_json::Value>,
    /// Their instructions, skills and commands. The project's are always read.
    pub(crate) reads_users_files: bool,
    /// What the settings have to tell the user of an agent.
    pub(crate) notices: Vec<String>,
    pub(crate) mcp_servers: Vec<McpServer>,
    pub(crate) history: bool,
    pub(crate) answer_by_events: bool,
    pub(crate) max_child_depth: usize,
    pub(crate) max_children: usize,
}

impl AgentOptions {
    /// An agent with these tools and this model, and no limit on cost.
    pub fn new(tools: Options, model: ModelOptions) -> Self {
        Self {
            tools,
            model,
            max_cost: None,
            max_turns: None,
            budget: None,
            instructions: None,
            output_schema: None,
            reads_users_files: false,
            notices: Vec::new(),
            mcp_servers: Vec::new(),
            history: true,
            answer_by_events: false,
            max_child_depth: 2,
            max_children: 16,
        }
    }

    /// Changes the toolbox's options.
    pub fn map_tools(mut self, change: impl FnOnce(Options) -> Options) -> Self {
        self.tools = change(self.tools);
        self
    }

    /// Changes the model's options.
    pub fn map_model(mut self, change: impl FnOnce(ModelOptions) -> ModelOptions) -> Self {
        self.model = change(self.model);
        self
    }

    /// Limits what each session costs in US dollars, children and resumed turns included.
    pub fn max_cost(mut self, usd: f64) -> Self {
        self.max_cost = Some(usd);
        self
    }

    /// Limits each session's requests to the model, children and resumed turns included.
    pub fn max_turns(mut self, requests: u64) -> Self {
        self.max_turns = Some(requests);
        self
    }

    /// Makes all sessions draw on this one budget. Set the limits on it, not on these options.
    pub fn budget(mut self, budget: &Budget) -> Self {
        self.budget = Some(budget.clone());
        self
    }

    /// Adds the application's own instructions to the system prompt.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.instructions = Some(text.into());
        self
    }

    /// Has each turn end in JSON that fits this JSON Schema, which
    /// [`Event::Done`](crate::agent::Event::Done) then holds. Any other answer is sent back.
    pub fn output_schema(mut self, schema: serde_json::Value) -> Self {
        self.output_schema = Some(schema);
        self
    }

    /// Adds an MCP server's tools. Each session connects by itself, before its first turn.
    pub fn mcp_server(mut self, server: McpServer) -> Self {
        self.mcp_servers.push(server);
        self
    }

    /// Whether sessions are stored, so that they can be resumed. They are by default.
    pub fn history(mut self, store: bool) -> Self {
        self.history = store;
        self
    }

    /// Sets [`Options::checkpoints`], which is on by default.
    pub fn checkpoints(self, keep: bool) -> Self {
        self.map_tools(|tools| tools.checkpoints(keep))
    }

    /// Without an approver, waits for [`Session::answer`](crate::agent::Session::answer) after each
    /// [`Event::Approval`](crate::agent::Event::Approval), where the answer would otherwise be no.
    pub fn answer_by_events(mut self, wait: bool) -> Self {
        self.answer_by_events = wait;
        self
    }

    /// How deep child agents may nest. The default is 2, and 0 removes the `agent` tool.
    pub fn max_child_depth(mut self, depth: usize) -> Self {
        self.max_child_depth = depth;
        self
    }

    /// How many child agents one turn may start, at all depths together. The default is 16.
    pub fn max_children(mut self, count: usize) -> Self {
        self.max_children = count;
        self
    }

    /// The budget for one more session.
    pub(crate) fn session_budget(&self) -> Result<Budget, Error> {
        let invalid = |message| Err(Error::new(ErrorKind::InvalidOptions, message));
        if self.max_cost.is_some_and(|usd| usd.is_nan() || usd < 0.0) {
            return invalid("max_cost must be an amount of US dollars, and not negative.");
        }
        match &self.budget {
            Some(_) if self.max_cost.is_some() || self.max_turns.is_some() => {
                invalid("max_cost and max_turns cannot go with a shared budget: set them on it.")
            }
            Some(shared) => Ok(shared.clone()),
            None => {
                let own = Budget::new();
                own.set_max_cost(self.max_cost);
                own.set_max_turns(self.max_turns);
                Ok(own)
            }
        }
    }
}
