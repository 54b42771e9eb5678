//! One session on the screen: its events, and what the user asks of it.

use std::cell::{Cell, RefCell};
use std::error::Error as StdError;
use std::path::Path;

use pinfold::Grant;
use pinfold::agent::{AgentOptions, Client, Event, ModelOptions, Prompt, Reason, Session};
use pinfold::review::Change;
use pinfold::settings::{Saved, Settings};
use tokio::sync::mpsc;

use crate::input_history::InputHistory;
use crate::text::Line;
use crate::text::style::{ACCENT, FAINT, PLAIN};
use crate::ui::Ui;
use crate::view::{Message, Queued, View, shell_command};
use crate::{Error, approval, commands, or_never, setup};

/// Why a command did nothing. The user is told, and the chat goes on.
pub(crate) type Trouble = Box<dyn StdError + Send + Sync>;

/// Done one at a time and in order, so a message never overtakes the grant typed before it.
pub(crate) enum Task {
    /// A message or a command.
    Typed(Message),
    Send(Message),
    Expand,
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
    /// From `--instructions`, for later sessions too.
    pub(crate) instructions: Option<String>,
    /// Dropping it closes the session.
    pub(crate) client: Client,
    pub(crate) session: Session,
    /// What the user has allowed in this session besides paths, in words.
    pub(crate) allowed: RefCell<Vec<String>>,
    /// Grants that the user has been asked about, and is not asked about again.
    pub(crate) offered: RefCell<Vec<Grant>>,
    /// The held changes that only `/review` asks about again.
    pub(crate) put_off: RefCell<Vec<Change>>,
    /// The input history has failed, and the user knows.
    is_forgetful: Cell<bool>,
}

/// From the first question to the last session.
pub(crate) async fn converse(
    ui: &Ui,
    settings: Settings,
    instructions: Option<String>,
    tasks: &Tasks,
    mut backlog: Backlog,
) -> Result<(), Error> {
    greet(ui, &settings);
    let Some((settings, model)) = setup::prepare(ui, settings).await? else {
        return Ok(());
    };
    let client = client(&settings, model, &instructions)?;
    // It is read while the session opens on another thread, so the first frame does not wait for it.
    let loading = async { InputHistory::of(&settings).map_or(Ok(Vec::new()), |it| it.load()) };
    let (session, stored) = tokio::join!(client.session_for(&settings), loading);
    let mut chat = Chat::new(ui, settings, instructions, client, session?);
    match stored {
        Ok(stored) => ui.with(|view| view.composer.inherit(stored)),
        Err(trouble) => chat.give_up_history(trouble.into()),
    }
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
    instructions: &Option<String>,
) -> Result<Client, pinfold::agent::Error> {
    let options = settings
        .agent_options()
        .map_model(|set| model.unwrap_or(set));
    let options = (instructions.iter()).fold(options, AgentOptions::instructions);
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
    pub(crate) fn new(
        ui: &Ui,
        settings: Settings,
        instructions: Option<String>,
        client: Client,
        session: Session,
    ) -> Self {
        let ports = session.toolbox().sandbox().published().into_iter();
        for (port, on_host) in ports.filter(|(a, b)| a != b) {
            ui.note(format!(
                "Port {port} of the draft is at http://localhost:{on_host}"
            ));
        }
        if let Err(error) = session.open_control("agent") {
            ui.warn(error.to_string());
        }
        let (allowed, offered, put_off, is_forgetful) = Default::default();
        Self {
            ui: ui.clone(),
            settings,
            instructions,
            client,
            session,
            allowed,
            offered,
            put_off,
            is_forgetful,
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
                Event::Session { resumed: true, .. } => {
                    self.ui.update(|view| view.show(event));
                    self.replay();
                }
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
            Ok(events) => self.ui.update(|view| view.replay(events)),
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
                Task::Typed(message) => self.obey(message).await,
                Task::Send(message) => self.send(message).await,
                Task::Expand => commands::expand(self).await.map(|()| Next::Stay),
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

    async fn obey(&self, mut message: Message) -> Result<Next, Trouble> {
        self.record(&message).await;
        let name = commands::first_word(&message.typed).0;
        if let Some(command) = shell_command(&message.typed).and(message.text.strip_prefix('!')) {
            return self.run_command(command.trim());
        } else if commands::is_built_in(name) {
            return commands::run(self, &message.text).await;
        }
        // A second slash tells one of the user's commands from the built-in one of its name.
        let is_own = |view: &mut View| view.composer.commands.iter().any(|it| it.0 == name);
        if name.starts_with("//") && self.ui.with(is_own) {
            message.text.remove(0);
        }
        let prompt = self.session.compose(&message.text).await?;
        if commands::is_one(name) && prompt.text().starts_with(&message.text) {
            self.ui.update(|view| view.transcript.echo(&message.typed));
            return Err(commands::misuse(name));
        }
        Ok(self.submit(message, prompt))
    }

    async fn send(&self, message: Message) -> Result<Next, Trouble> {
        let prompt = self.session.compose(&message.text).await?;
        Ok(self.submit(message, prompt))
    }

    fn submit(&self, Message { typed, images, .. }: Message, prompt: Prompt) -> Next {
        let waits = self.session.status().busy;
        (self.ui).with(|view| view.queued.push_back(Queued { typed, waits }));
        (self.session).send(images.into_iter().fold(prompt, Prompt::and));
        Next::Stay
    }

    fn run_command(&self, command: &str) -> Result<Next, Trouble> {
        if command.is_empty() {
            return Err("Use it so: !COMMAND".into());
        } else if self.session.status().busy {
            self.ui
                .note(format!("This runs when the turn ends: {command}"));
        }
        self.session.run_command(command);
        Ok(Next::Stay)
    }

    /// As in a shell, a space first keeps a line out of the input history.
    async fn record(&self, message: &Message) {
        let is_kept = !self.is_forgetful.get() && !message.typed.starts_with(' ');
        if let Some(history) = InputHistory::of(&self.settings).filter(|_| is_kept) {
            let (session, text) = (self.session.clone(), message.text.clone());
            if let Err(trouble) = blocking(move || history.add(&session.mask(&text))).await {
                self.give_up_history(trouble);
            }
        }
    }

    fn give_up_history(&self, trouble: Trouble) {
        self.is_forgetful.set(true);
        self.ui.warn(trouble.to_string());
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
