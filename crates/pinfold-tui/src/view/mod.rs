//! What is on the screen, and what each key does to it. Nothing here waits.

mod attachments;
mod call;
mod composer;
mod dialog;
mod editor;
mod menu;
mod output;
mod pager;
mod plan;
mod search;
mod status;
mod transcript;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pinfold::Mode;
use pinfold::agent::{Event, Loaded, Reason, Session};

pub(crate) use self::attachments::Message;
pub(crate) use self::call::first_line;
pub(crate) use self::composer::{Composer, shell_command};
use self::dialog::Pressed;
pub(crate) use self::dialog::{Body, Dialog, Question, Reply};
pub(crate) use self::output::last_frame;
pub(crate) use self::status::sandbox_name;
pub(crate) use self::transcript::Transcript;
use crate::terminal::{Key, Size};
use crate::text::style::{ACCENT, FAINT};
use crate::text::{Line, figures};
use crate::{commands, host};

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const SPINNER_STEP: Duration = Duration::from_millis(100);
/// A job's end sends no event, so the status bar looks while one runs.
const JOB_CHECK: Duration = Duration::from_secs(1);
const MOST_QUEUED_ROWS: usize = 3;

#[derive(Default)]
pub(crate) struct View {
    pub(crate) transcript: Transcript,
    pub(crate) composer: Composer,
    /// Only the first is shown.
    pub(crate) dialogs: VecDeque<Dialog>,
    pub(crate) session: Option<Session>,
    /// All that the session has found.
    pub(crate) loaded: Loaded,
    /// Messages that the model has not seen yet.
    pub(crate) queued: VecDeque<Queued>,
    pub(crate) wants_clearing: bool,
    /// The model has spoken in this turn.
    has_answer: bool,
    /// Its last answer was given in Plan mode, and no message has followed.
    pub(crate) has_plan: bool,
    busy_since: Option<Instant>,
    is_about_to_quit: bool,
}

pub(crate) struct Queued {
    /// It is shown so, and not with its pastes or its command's text.
    pub(crate) typed: String,
    /// One that starts a turn is not shown as waiting.
    pub(crate) waits: bool,
}

/// What a key asks of the program.
pub(crate) enum Effect {
    Submit(Message),
    Expand,
    Edit,
    /// The image in a file, or else on the clipboard.
    Attach(Option<PathBuf>),
    /// A dialog has its reply, and its asker may have a next question.
    Answered,
    Repaint,
    Suspend,
    Quit,
}

impl View {
    pub(crate) fn show(&mut self, event: Event) {
        match &event {
            Event::Session { .. } => {
                (self.loaded, self.composer.commands, self.has_plan) = Default::default();
            }
            Event::Loaded(loaded) => self.learn(loaded.clone()),
            Event::User { text, .. } => {
                let typed = self.queued.pop_front().map(|it| it.typed);
                let masked =
                    (typed.as_ref().zip(self.session.as_ref())).map(|(it, by)| by.mask(it));
                self.composer.remember(typed.as_ref().unwrap_or(text));
                self.transcript.message(masked.as_ref().unwrap_or(text));
                (self.has_answer, self.has_plan) = (false, false);
            }
            Event::Text { .. } => self.has_answer = true,
            Event::Done { reason, .. } => {
                let has_answer =
                    std::mem::take(&mut self.has_answer) && *reason == Reason::Finished;
                self.has_plan |=
                    has_answer && self.session.iter().any(|it| it.mode() == Mode::Plan);
            }
            _ => {}
        }
        self.transcript.event(event);
    }

    /// Shows a stored conversation.
    pub(crate) fn replay(&mut self, events: Vec<Event>) {
        events.into_iter().for_each(|event| self.show(event));
        self.transcript.settle_all();
        self.has_answer = false;
    }

    fn learn(&mut self, loaded: Loaded) {
        for command in loaded.skills.iter().chain(&loaded.commands) {
            let name = format!("/{}", command.name);
            let slash = if commands::is_built_in(&name) {
                "/"
            } else {
                ""
            };
            (self.composer.commands).push((format!("{slash}{name}"), command.description.clone()));
        }
        self.loaded.instructions.extend(loaded.instructions);
        self.loaded.skills.extend(loaded.skills);
        self.loaded.commands.extend(loaded.commands);
        self.loaded.hooks += loaded.hooks;
    }

    pub(crate) fn press(&mut self, key: Key) -> Option<Effect> {
        let was_about_to_quit = std::mem::take(&mut self.is_about_to_quit);
        match key {
            Key::Ctrl('l') => return Some(Effect::Repaint),
            Key::Ctrl('z') => return Some(Effect::Suspend),
            Key::BackTab => self.cycle_mode(),
            Key::Overflow => self.transcript.warn(
                "That paste is larger than 1 MiB, and was left out. Put it in a file, and name that.",
            ),
            _ => match self.dialogs.front_mut().map(|dialog| dialog.press(&key)) {
                Some(Pressed::Taken) => {}
                Some(Pressed::Answered(reply)) => {
                    self.dialogs.pop_front()?.answer(reply);
                    return Some(Effect::Answered);
                }
                Some(Pressed::TooEarly) | None => return self.type_key(key, was_about_to_quit),
            },
        }
        None
    }

    fn type_key(&mut self, key: Key, was_about_to_quit: bool) -> Option<Effect> {
        match key {
            Key::Escape | Key::Ctrl('c') if self.composer.close_search() => {}
            _ if self.composer.is_searching() => _ = self.composer.press(key),
            Key::Escape if self.composer.close_menu() => {}
            Key::Ctrl('o') => return Some(Effect::Expand),
            Key::Ctrl('g') => return Some(Effect::Edit),
            Key::Ctrl('v') => return Some(Effect::Attach(None)),
            Key::Paste(text) => return self.paste(text),
            Key::Enter if self.composer.is_empty() => return self.carry_plan_out(),
            Key::Escape | Key::Ctrl('c') if self.is_busy() => self.interrupt(),
            Key::Ctrl('c') if !self.composer.is_empty() => self.composer.set_aside(),
            Key::Ctrl('c') if !was_about_to_quit => self.is_about_to_quit = true,
            Key::Ctrl('c' | 'd') if self.composer.is_empty() => return Some(Effect::Quit),
            _ => return self.composer.press(key).map(Effect::Submit),
        }
        None
    }

    fn paste(&mut self, mut text: String) -> Option<Effect> {
        let image = host::dropped_image(&text).filter(|_| !self.composer.is_shell_command());
        if let Some((path, session)) = image.zip(self.session.as_ref()) {
            // It may be a link that a command has made, and then the policy judges it.
            if !host::is_writable(session.toolbox().sandbox(), &path) {
                return Some(Effect::Attach(Some(path)));
            }
            text = format!("@\"{}\" ", path.display());
        }
        self.composer.press(Key::Paste(text)).map(Effect::Submit)
    }

    /// The mode in which Enter would carry a plan out. The offer is no dialog, so that typing on
    /// refines the plan and never accepts it.
    fn offered_mode(&self) -> Option<Mode> {
        let is_open = self.has_plan && self.dialogs.is_empty() && !self.is_busy();
        match self.session.as_ref().filter(|_| is_open)?.mode() {
            Mode::Plan => Some(Mode::Create),
            chosen => Some(chosen),
        }
    }

    fn carry_plan_out(&mut self) -> Option<Effect> {
        self.session.as_ref()?.set_mode(self.offered_mode()?);
        self.has_plan = false;
        Some(Effect::Submit(Message::new("Carry out the plan.")))
    }

    /// Stops the turn. What was still queued goes back to the editor.
    pub(crate) fn interrupt(&mut self) {
        let unsent = self.session.iter().flat_map(Session::cancel).count();
        // The others have joined the conversation, and their events are on the way.
        let unsent = self
            .queued
            .drain(self.queued.len().saturating_sub(unsent)..);
        self.composer.restore(unsent.map(|it| it.typed).collect());
    }

    fn cycle_mode(&self) {
        if let Some(session) = &self.session {
            session.set_mode(match session.mode() {
                Mode::Plan => Mode::Create,
                Mode::Create => Mode::Chug,
                _ => Mode::Plan,
            });
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.session.iter().any(|session| session.status().busy)
    }

    /// Notes that the terminal has been sent the latest rows.
    pub(crate) fn was_painted(&mut self) {
        if let Some(dialog) = self.dialogs.front_mut() {
            dialog.was_painted(!self.composer.is_empty());
        }
    }

    /// When the dialog will start to take keys, if nobody types.
    pub(crate) fn opens_at(&self) -> Option<Instant> {
        self.dialogs.front()?.opens_at()
    }

    /// How soon the screen changes by itself, if it ever does.
    pub(crate) fn next_change(&self) -> Option<Duration> {
        let has_job = |session: &Session| session.jobs().iter().any(|job| job.running);
        match self.busy_since {
            Some(_) if self.dialogs.is_empty() => Some(SPINNER_STEP),
            _ => self.session.iter().any(has_job).then_some(JOB_CHECK),
        }
    }

    /// The rows below the settled lines. If they are too many, the first ones give way.
    pub(crate) fn rows(&mut self, size: Size) -> Vec<Line> {
        let width = size.columns.saturating_sub(1);
        self.busy_since = self
            .is_busy()
            .then(|| self.busy_since.unwrap_or_else(Instant::now));
        let working = self.busy_since.filter(|_| self.dialogs.is_empty());
        let working = working.map(|since| since.elapsed());
        let spinner = working.map_or("·", |time| {
            SPINNER[(time.as_millis() / SPINNER_STEP.as_millis()) as usize % SPINNER.len()]
        });

        let mut rows = self.transcript.live_rows(spinner);
        rows.push(Line::default());
        if let Some(time) = working {
            let doing = Line::new(format!("{spinner} "), ACCENT).then(&self.transcript.activity());
            let hint = format!("  {} · Esc interrupts", figures::duration(time));
            rows.push(doing.and(hint, FAINT));
        }
        for message in self
            .queued
            .iter()
            .filter(|it| it.waits)
            .take(MOST_QUEUED_ROWS)
        {
            rows.push(Line::new(
                format!("  queued: {}", first_line(&message.typed)),
                FAINT,
            ));
        }
        rows.extend(self.foot(width, size.rows));
        rows
    }

    /// The editor or the dialog, and the status bar.
    fn foot(&mut self, width: usize, height: usize) -> Vec<Line> {
        let rule = Line::new("─".repeat(width), FAINT);
        let status = match self.is_about_to_quit {
            true => Some(Line::plain("  Ctrl+C again quits.")),
            false => self
                .session
                .as_ref()
                .map(|session| status::bar(session, width)),
        };
        let offer = match self.offered_mode() {
            None => "",
            Some(Mode::Chug) => "Enter carries the plan out in Chug, or type to refine it",
            Some(_) => "Enter carries the plan out in Create, or type to refine it",
        };
        let mut below = vec![rule.clone()];
        let mut rows = match self.dialogs.front_mut() {
            Some(dialog) => {
                below.splice(..0, self.composer.reminder());
                below.extend(status);
                dialog.rows(width, height.saturating_sub(below.len()))
            }
            None if self.session.is_none() => return Vec::new(),
            None => {
                below.extend(self.composer.menu_rows(height / 3));
                below.extend(status);
                [vec![rule], self.composer.rows(width, height / 3, offer)].concat()
            }
        };
        rows.append(&mut below);
        rows
    }
}
