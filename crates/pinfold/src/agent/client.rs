//! Opens sessions, and outlives them.

use std::sync::{Arc, Mutex, Weak};

use crate::{Mode, Toolbox};
use futures_util::future::BoxFuture;
use pinfold_model::Model;

use crate::agent::approvals::Approvals;
use crate::agent::history::{Journal, Past, new_id};
use crate::agent::outbox::Outbox;
use crate::agent::output_schema::OutputSchema;
use crate::agent::shared::{Shared, State};
use crate::agent::tools::{fetch, offer, plan};
use crate::agent::turn::{self, Agent};
use crate::agent::{
    AgentOptions, Budget, Error, ErrorKind, Event, History, Session, blocking, driver, lock, mcp,
};

/// Checked options, from which sessions are opened. Each has a sandbox of its own.
///
/// Closing or dropping the client closes all its sessions, so keep it while they run.
#[derive(Debug)]
pub struct Client {
    options: AgentOptions,
    model: Model,
    sessions: Mutex<Vec<Weak<Shared>>>,
}

impl Client {
    /// Checks the model, its key and, under a limit on cost, its price. It sends nothing.
    pub fn new(options: AgentOptions) -> Result<Self, Error> {
        let model = Model::new(options.model.clone())?;
        check_price(&model, &options.session_budget()?)?;
        output_schema(&options)?;
        Ok(Self {
            options,
            model,
            sessions: Mutex::default(),
        })
    }

    /// Starts a session on the current Tokio runtime. Nothing is stored before its first message.
    pub async fn session(&self) -> Result<Session, Error> {
        self.open(None).await
    }

    /// Goes on with a stored session, under this client's options: history grants nothing.
    ///
    /// A tool call that had no result yet is reported to the model as interrupted, and not run.
    pub async fn resume(&self, id: &str) -> Result<Session, Error> {
        self.open(Some(id.to_owned())).await
    }

    /// The stored sessions.
    pub fn history(&self) -> Result<History, Error> {
        History::open(&self.options.tools)
    }

    /// Closes every session that is still open.
    pub fn close(&self) {
        let sessions = std::mem::take(&mut *lock(&self.sessions));
        sessions
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|session| session.close());
    }

    /// Boxed, or every caller would compile the whole agent again.
    #[inline(never)]
    fn open(&self, stored: Option<String>) -> BoxFuture<'_, Result<Session, Error>> {
        Box::pin(self.start(stored))
    }

    async fn start(&self, stored: Option<String>) -> Result<Session, Error> {
        let (options, model) = (self.options.clone(), self.model.clone());
        let agent = blocking(move || assemble(options, model, stored)).await?;
        let shared = Arc::clone(agent.shared());
        let mut sessions = lock(&self.sessions);
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Arc::downgrade(&shared));
        tokio::spawn(driver::drive(agent));
        Ok(Session::new(shared))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.close();
    }
}

/// An unknown price is never taken for zero.
pub(crate) fn check_price(model: &Model, budget: &Budget) -> Result<(), Error> {
    if budget.max_cost().is_none() || model.pricing().is_some() {
        return Ok(());
    }
    Err(unpriced(model))
}

pub(crate) fn unpriced(model: &Model) -> Error {
    let message = format!(
        "The price of {} is unknown, so a limit on cost cannot be kept. Give it with \
         --price IN,OUT in US dollars per million tokens (0,0 for a free model).",
        model.name()
    );
    Error::new(ErrorKind::InvalidOptions, message)
}

fn output_schema(options: &AgentOptions) -> Result<Option<OutputSchema>, Error> {
    let schema = options.output_schema.as_ref();
    schema.map(OutputSchema::compile).transpose()
}

fn assemble(options: AgentOptions, model: Model, stored: Option<String>) -> Result<Agent, Error> {
    let budget = options.session_budget()?;
    let outbox = Arc::<Outbox>::default();
    let (toolbox, approvals) = open_toolbox(&options, &outbox)?;
    let history = || History::under(&options.tools, &toolbox.sandbox().paths().current());

    let resumed = stored.is_some();
    let id = stored.unwrap_or_else(new_id);
    let (journal, mut past) = match (resumed, options.history) {
        (true, true) => history()?.resume(&id, &model)?,
        (true, false) => {
            return Err(Error::new(
                ErrorKind::InvalidOptions,
                "Resuming needs history on.",
            ));
        }
        (false, true) => (Journal::new(history()?, &id), Past::default()),
        (false, false) => (Journal::off(), Past::default()),
    };
    toolbox.name_session(&id);
    budget.adopt(&id, &past.tally);
    let seen = std::mem::take(&mut past.seen).into_iter();
    let seen =
        seen.map(|(path, digest)| (toolbox.sandbox().policy().workspace().join(path), digest));
    toolbox.sandbox().seen().restore(seen.collect());

    let (name, mode) = (model.name().to_owned(), toolbox.mode());
    outbox.send(Event::Session {
        session: id.clone(),
        model: name,
        mode,
        resumed,
    });
    (options.notices.iter().chain(&past.notices)).for_each(|text| outbox.notice(text));
    let state = State::new(model, &past);
    let shared = Shared {
        id,
        toolbox,
        budget,
        outbox,
        approvals,
        journal,
        schema: output_schema(&options)?,
        servers: mcp::Servers::new(&options.mcp_servers),
        options,
        guidance: Default::default(),
        facts: Default::default(),
        state: state.into(),
        wake: Default::default(),
        closed: Default::default(),
    };
    Ok(Agent::main(Arc::new(shared), past))
}

fn open_toolbox(
    options: &AgentOptions,
    outbox: &Arc<Outbox>,
) -> Result<(Toolbox, Option<Arc<Approvals>>), Error> {
    let mut tools = options.tools.clone().default_mode(Mode::Create);
    tools.undo.origin.get_or_insert("agent".into());
    for (name, key) in options.model.secrets() {
        tools = tools.mask(name, key);
    }
    for server in &options.mcp_servers {
        let secrets = server.secrets(&tools.user_variables());
        tools = secrets
            .into_iter()
            .fold(tools, |tools, (name, value)| tools.mask(name, value));
    }
    let approver = tools.take_approver();
    let approvals = (approver.is_some() || options.answer_by_events)
        .then(|| Approvals::new(Arc::clone(outbox), approver));
    if let Some(approvals) = approvals.clone() {
        tools = tools.approver(move |approval| Arc::clone(&approvals).ask(None, approval));
    }
    let outbox = Arc::clone(outbox);
    let toolbox =
        Toolbox::new(tools.on_event(move |event| outbox.send(Event::from_toolbox(event))))?;
    if options.max_child_depth > 0 {
        toolbox.add_tool(turn::child_tool())?;
    }
    let fetch = fetch::tool(toolbox.sandbox(), options.tools.limits.bash_timeout);
    ([plan::tool()].into_iter().chain(fetch)).for_each(|tool| offer(&toolbox, tool));
    Ok((toolbox, approvals))
}
