//! One session on the screen: its events, and what the user asks of it.

use std::cell::RefCell;
use std::error::Error as StdError;
use std::path::Path;

use pinfold::Grant;
use pinfold::agent::{Client, Event, ModelOptions, Reason, Session};
use pinfold::review::Change;
use pinfold::settings::{Saved, Settings};
use tokio::sync::mpsc;

use crate::text::Line;
use crate::text::style::{ACCENT, FAINT, PLAIN};
use crate::ui::Ui;
use crate::{Error, approval, commands, or_never, setup};

/// Why a command did nothing. The user is told, and the chat goes on.
pub(crate) type Trouble = Box<dyn StdError + Send + Sync>;

/// Done one at a time and in order, so a message never overtakes the grant typed before it.
pub(crate) enum Task {
    /// A message or a command.
    Typed(String),
    Send(String),
    /// A turn has ended, and may have left changes that wait.
    Review,
    /// A grant that would have lifted a refusal.
    Offer(Grant),
    /// A limit stopped the turn.
    Halted(Reason),
}

#[derive(Clone)]
pub(crate) struct Tasks(mpsc::UnboundedSender<Task>);

type Backlog = mpsc::UnboundedReceiver<Task>;

impl Tasks {
    pub(crate) fn new() -> (Self, Backlog) {
        let (sender, backlog) = mpsc::unbounded_channel();
        (Self(sender), backlog)
    }

    pub(crate) fn add(&self, task: Task) {
        // The backlog closes only when the program ends.
        let _ = self.0.send(task);
    }
}

/// What follows a command.
pub(crate) enum Next {
    Stay,
    Switch(Box<Chat>),
    Quit,
}

pub(crate) struct Chat {
    pub(crate) ui: Ui,
    pub(crate) settings: Settings,
    /// Dropping it closes the session.
    pub(crate) client: Client,
    pub(crate) session: Session,
    /// What the user has allowed in this session besides paths, in words.
    pub(crate) allowed: RefCell<Vec<String>>,
    /// Grants that the user has been asked about, and is not asked about again.
    pub(crate) offered: RefCell<Vec<Grant>>,
    /// The held changes that only `/review` asks about again.
    pub(crate) put_off: RefCell<Vec<Change>>,
}

/// From the first question to the last session.
pub(crate) async fn converse(
    ui: &Ui,
    settings: Settings,
    tasks: &Tasks,
    mut backlog: Backlog,
) -> Result<(), Error> {
    greet(ui, &settings);
    let Some((settings, model)) = setup::prepare(ui, settings).await? else {
        return Ok(());
    };
    let client = client(&settings, model)?;
    let session = client.session_for(&settings).await?;
    let mut chat = Chat::new(ui, settings, client, session);
    loop {
        ui.update(|view| view.session = Some(chat.session.clone()));
        let next = tokio::select! {
            biased;
            () = chat.watch(tasks) => Next::Quit,
            next = chat.work(&mut backlog) => next,
        };
        match next {
            Next::Switch(other) => chat = *other,
            Next::Stay | Next::Quit => return Ok(()),
        }
    }
}

/// A client for these settings, with another model if one was chosen here.
pub(crate) fn client(
    settings: &Settings,
    model: Option<ModelOptions>,
) -> Result<Client, pinfold::agent::Error> {
    let options = settings
        .agent_options()
        .map_model(|set| model.unwrap_or(set));
    Client::new(options.answer_by_events(true))
}

fn greet(ui: &Ui, settings: &Settings) {
    let home = settings.variable("HOME").map(Path::new);
    let folder = match home.and_then(|home| settings.workspace().strip_prefix(home).ok()) {
        Some(inside) => Path::new("~").join(inside),
        None => settings.workspace().to_owned(),
    };
    let name = Line::new("Pinfold", ACCENT.bold());
    let name = name.and(concat!(" ", env!("CARGO_PKG_VERSION"), "  "), FAINT);
    let tips = "/help lists commands and keys · Shift+Tab switches the mode";
    ui.print(vec![
        name.and(folder.to_string_lossy(), PLAIN),
        Line::new(tips, FAINT),
    ]);
}

/// Settles the screen, and says how to come back.
pub(crate) fn take_leave(ui: &Ui) {
    ui.with(|view| {
        view.transcript.settle_all();
        if let Some(session) = view.session.take().filter(|it| it.status().requests > 0) {
            let command = format!("pinfold --resume {}", session.id());
            view.transcript
                .print(vec![Line::new("To go on: ", FAINT).and(command, PLAIN)]);
        }
    });
}

impl Chat {
    pub(crate) fn new(ui: &Ui, settings: Settings, client: Client, session: Session) -> Self {
        if let Err(error) = session.open_control("agent") {
            ui.warn(error.to_string());
        }
        let (allowed, offered, put_off) = Default::default();
        Self {
            ui: ui.clone(),
            settings,
            client,
            session,
            allowed,
            offered,
            put_off,
        }
    }

    /// Shows the session's events until it closes.
    async fn watch(&self, tasks: &Tasks) {
        let (mut events, mut question, mut refusals) = (self.session.events(), None, Vec::new());
        loop {
            let event = tokio::select! {
                biased;
                () = or_never(question.as_mut()) => {
                    question = None;
                    continue;
                }
                event = events.next() => event,
            };
            let Some(event) = event else { return };
            refusals.extend_from_slice(suggested_grants(&event));
            match event {
                Event::Session { resumed: true, .. } => self.replay(),
                Event::Approval { id, approval, .. } => {
                    question = Some(Box::pin(approval::ask(self, id, approval)));
                }
                // Questions come one at a time, so this is about the open one, if any still is.
                Event::Answered { .. } => question = self.ui.update(|_| None),
                Event::Done { reason, .. } => {
                    tasks.add(Task::Review);
                    let offers = refusals.drain(..).filter(|_| reason != Reason::Cancelled);
                    offers.for_each(|grant| tasks.add(Task::Offer(grant)));
                    if matches!(reason, Reason::Budget | Reason::MaxTurns) {
                        tasks.add(Task::Halted(reason));
                    }
                    self.ui.update(|view| view.show(event));
                }
                _ => self.ui.update(|view| view.show(event)),
            }
            // Keys are read even while events never run out.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// It blocks, so that no new message can join the history while it is read.
    fn replay(&self) {
        match self.session.transcript() {
            Ok(events) => self.ui.update(|view| {
                events.into_iter().for_each(|event| view.show(event));
                view.transcript.settle_all();
            }),
            Err(error) => self.ui.fail(error),
        }
        self.ui
            .note(format!("Resumed session {}.", self.session.id()));
    }

    async fn work(&self, backlog: &mut Backlog) -> Next {
        if let Err(trouble) = commands::review::mention(self).await {
            self.ui.fail(trouble);
        }
        while let Some(task) = backlog.recv().await {
            let done = match task {
                Task::Typed(text) if commands::is_one(&text) => commands::run(self, &text).await,
                Task::Typed(text) | Task::Send(text) => Ok(self.send(text)),
                Task::Review => commands::review::news(self).await.map(|()| Next::Stay),
                Task::Offer(grant) => commands::offer(self, grant).await.map(|()| Next::Stay),
                Task::Halted(reason) => Ok(commands::offer_to_raise(self, reason).await),
            };
            match done {
                Ok(Next::Stay) => self.ui.update(|_| ()),
                Ok(next) => return next,
                Err(trouble) => self.ui.fail(trouble),
            }
        }
        Next::Quit
    }

    fn send(&self, text: String) -> Next {
        let waiting = self.session.status().busy.then(|| text.clone());
        self.ui.with(|view| view.queued.push_back(waiting));
        self.session.send(text);
        Next::Stay
    }

    /// Writes choices into the user's own settings, and says where.
    pub(crate) fn save(&self, choices: &[Saved]) -> Result<String, Trouble> {
        let mut file = None;
        for choice in choices {
            let saved = self.settings.save(choice);
            file = Some(saved.map_err(|cause| {
                format!("That holds for this session, but was not saved: {cause}")
            })?);
        }
        Ok(file
            .map(|file| format!(" Saved in {}.", file.display()))
            .unwrap_or_default())
    }
}

fn suggested_grants(event: &Event) -> &[Grant] {
    match event {
        Event::ToolEnd {
            suggested_grants, ..
        } => suggested_grants,
        Event::Child { event, .. } => suggested_grants(event),
        _ => &[],
    }
}

/// Runs work that may be slow off the thread that paints.
pub(crate) async fn blocking<T: Send + 'static, E: Into<Trouble>>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Trouble> {
    tokio::task::spawn_blocking(|| work().map_err(Into::into)).await?
}
