//! The loop between the terminal and the view: keys in, frames out.
//!
//! It sleeps until a key, a signal, a change or a deadline of the view's own, so an idle terminal
//! wakes for nothing.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_current_process_group};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::task::JoinHandle;

use crate::chat::{Task, Tasks, Trouble, blocking};
use crate::host::{self, Host};
use crate::terminal::{Screen, Tty};
use crate::ui::Ui;
use crate::view::{Dialog, Effect, View};
use crate::{Exit, files, or_never};

/// During a turn, the least time between two frames that no key asked for.
const FRAME: Duration = Duration::from_millis(16);

pub(crate) struct Driver {
    tty: Tty,
    signals: Signals,
    screen: Screen,
    ui: Ui,
    tasks: Tasks,
    state_folder: Option<PathBuf>,
    has_input: bool,
    last_frame: Instant,
    listing: Option<JoinHandle<Vec<String>>>,
}

struct Signals {
    resized: unix::Signal,
    continued: unix::Signal,
    endings: Vec<(Signal, unix::Signal)>,
}

impl Signals {
    fn catch() -> io::Result<Self> {
        let catch = |which: Signal| signal(SignalKind::from_raw(which.as_raw()));
        let endings = [
            Signal::INT,
            Signal::TERM,
            Signal::HUP,
            Signal::QUIT,
            Signal::USR1,
            Signal::USR2,
        ];
        let endings = endings.map(|which| Ok((which, catch(which)?)));
        Ok(Self {
            resized: catch(Signal::WINCH)?,
            continued: catch(Signal::CONT)?,
            endings: endings.into_iter().collect::<io::Result<_>>()?,
        })
    }

    /// Ctrl+C and Ctrl+\ reach every process on the terminal, and were meant for the editor.
    fn forget_keys(&mut self) {
        let context = &mut Context::from_waker(Waker::noop());
        for (which, caught) in &mut self.endings {
            if [Signal::INT, Signal::QUIT].contains(which) {
                let _ = caught.poll_recv(context);
            }
        }
    }
}

async fn first_of(signals: &mut [(Signal, unix::Signal)]) -> Signal {
    std::future::poll_fn(|context| {
        let mut arrived = signals.iter_mut();
        let arrived =
            arrived.find_map(|(which, it)| it.poll_recv(context).is_ready().then_some(*which));
        arrived.map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

impl Driver {
    /// Takes the terminal over.
    pub(crate) fn start(
        screen: Screen,
        ui: Ui,
        tasks: Tasks,
        state_folder: Option<PathBuf>,
    ) -> io::Result<Self> {
        // Caught before the terminal goes raw, so that none can leave it so.
        let signals = Signals::catch()?;
        let tty = Tty::open(io::stdout().as_fd())?;
        ui.with(|view| view.transcript.resize(tty.size().columns));
        Ok(Self {
            tty,
            signals,
            screen,
            ui,
            tasks,
            state_folder,
            has_input: false,
            last_frame: Instant::now(),
            listing: None,
        })
    }

    /// Runs until the user quits, a signal arrives or the terminal goes away.
    pub(crate) async fn run(&mut self) -> Exit {
        let hung_up = Exit::Signal(Signal::HUP.as_raw());
        self.serve().await.unwrap_or(hung_up)
    }

    async fn serve(&mut self) -> io::Result<Exit> {
        loop {
            if let Some(exit) = self.wait().await? {
                return Ok(exit);
            }
            // A dialog takes keys only once all that was typed before has been handled.
            let is_opening = self.ui.with(|view| view.opens_at().is_some());
            if (std::mem::take(&mut self.has_input) || is_opening)
                && let Some(exit) = self.handle_keys().await?
            {
                return Ok(exit);
            }
            self.list_files_if_wanted();
            self.paint()?;
        }
    }

    async fn handle_keys(&mut self) -> io::Result<Option<Exit>> {
        let read_at = Instant::now();
        for key in self.tty.keys()? {
            match self.ui.with(|view| view.press(key)) {
                Some(Effect::Submit(message)) => self.tasks.add(Task::Typed(message)),
                Some(Effect::Expand) => self.tasks.add(Task::Expand),
                Some(Effect::Edit) => self.edit().await?,
                Some(Effect::Attach(file)) => self.attach(file).await,
                // The asker runs before the next key, which may be for its next question.
                Some(Effect::Answered) => tokio::task::yield_now().await,
                Some(Effect::Repaint) => self.screen.forget(),
                Some(Effect::Suspend) => self.suspend()?,
                Some(Effect::Quit) => return Ok(Some(Exit::Quit)),
                None => {}
            }
        }
        self.ui
            .with(|view| view.dialogs.front_mut().map(|it| it.caught_up_to(read_at)));
        Ok(None)
    }

    async fn wait(&mut self) -> io::Result<Option<Exit>> {
        let (ui, last_frame) = (&self.ui, self.last_frame);
        let next_frame = ui.with(|view| view.next_change().map(|soon| last_frame + soon));
        let opening = ui.with(|view| view.opens_at());
        let deadline = next_frame.into_iter().chain(opening).min();
        let sleep_until = |time: Instant| tokio::time::sleep_until(time.into());
        let is_busy = ui.with(|view| view.is_busy());
        let frame_is_due = async {
            ui.changed().await;
            if is_busy && last_frame.elapsed() < FRAME {
                sleep_until(last_frame + FRAME).await;
            }
        };
        tokio::select! {
            biased;
            which = first_of(&mut self.signals.endings) => return Ok(Some(Exit::Signal(which.as_raw()))),
            _ = self.signals.resized.recv() => self.screen.forget(),
            _ = self.signals.continued.recv() => {
                self.tty.enter()?;
                self.screen.forget();
            }
            ready = self.tty.readable() => self.has_input = ready.map(|()| true)?,
            files = or_never(self.listing.as_mut()) => {
                self.listing = None;
                ui.with(|view| view.composer.set_files(files.unwrap_or_default()));
            }
            () = or_never(deadline.map(sleep_until)) => {}
            () = frame_is_due => {}
        }
        Ok(None)
    }

    fn list_files_if_wanted(&mut self) {
        let wanted = self
            .ui
            .with(|view| view.session.clone().filter(|_| view.composer.wants_files()));
        if let (Some(session), None) = (wanted, &self.listing) {
            let policy = session.toolbox().sandbox().policy();
            self.listing = Some(tokio::task::spawn_blocking(move || files::list(&policy)));
        }
    }

    fn paint(&mut self) -> io::Result<()> {
        let size = self.tty.size();
        if self
            .ui
            .with(|view| std::mem::take(&mut view.wants_clearing))
        {
            self.tty.write(&self.screen.clear())?;
        }
        let (live, settled) = self.ui.with(|view| {
            view.transcript.resize(size.columns);
            (view.rows(size), view.transcript.take_settled())
        });
        self.tty.write(&self.screen.frame(&settled, live, size))?;
        self.last_frame = Instant::now();
        self.ui.with(View::was_painted);
        Ok(())
    }

    /// Lends the terminal to the user's editor. A turn goes on meanwhile, unseen.
    async fn edit(&mut self) -> io::Result<()> {
        let draft = self.ui.with(|view| view.composer.text());
        self.tty.leave();
        match self.on_host(move |host| host.edit(&draft)).await {
            Ok(text) => self.ui.with(|view| view.composer.set_text(text)),
            Err(trouble) => self.ui.fail(trouble),
        }
        self.signals.forget_keys();
        (self.ui).with(|view| view.dialogs.iter_mut().for_each(Dialog::was_covered));
        self.screen.forget();
        self.tty.enter()
    }

    /// Later keys wait, so that the image is in the message that they send.
    async fn attach(&self, file: Option<PathBuf>) {
        let name = file.as_ref().and_then(|it| it.file_name());
        let name = name.map_or("pasted".into(), |it| it.to_string_lossy().into_owned());
        let image = match file {
            Some(file) => blocking(move || host::image(&file, &file.to_string_lossy())).await,
            None => self.on_host(Host::clipboard_image).await,
        };
        match image {
            Ok(image) => self.ui.with(|view| view.composer.attach(&name, image)),
            Err(trouble) => self.ui.fail(trouble),
        }
    }

    async fn on_host<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Host) -> Result<T, Trouble> + Send + 'static,
    ) -> Result<T, Trouble> {
        let session = self.ui.with(|view| view.session.clone());
        let session = session.ok_or("No session is open yet.")?;
        let state = self.state_folder.clone();
        blocking(move || work(&Host::new(state.as_deref(), session.toolbox().sandbox())?)).await
    }

    fn suspend(&mut self) -> io::Result<()> {
        self.tty.leave();
        kill_current_process_group(Signal::TSTP)?;
        self.screen.forget();
        self.tty.enter()
    }

    /// Prints what is left to print, and gives the terminal back.
    pub(crate) fn finish(mut self) {
        let settled = self.ui.with(|view| view.transcript.take_settled());
        let _ = self
            .tty
            .write(&self.screen.frame(&settled, Vec::new(), self.tty.size()));
    }
}
