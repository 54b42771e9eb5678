//! The user's own programs, which run outside the sandbox: their editor and their clipboard.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use pinfold::Sandbox;
use pinfold::agent::Prompt;
use tempfile::TempDir;

use crate::chat::Trouble;

/// Each prints the clipboard's image: on Wayland, on X11 and on macOS.
const CLIPBOARDS: [(&str, &[&str]); 3] = [
    ("wl-paste", &["--type", "image/png"]),
    (
        "xclip",
        &["-selection", "clipboard", "-t", "image/png", "-o"],
    ),
    ("pngpaste", &["-"]),
];
const CLIPBOARD_PATIENCE: Duration = Duration::from_secs(5);

/// A folder that commands cannot reach, in which to run programs that they cannot have written.
/// Its methods block.
pub(crate) struct Host {
    folder: TempDir,
    path: std::ffi::OsString,
}

impl Host {
    pub(crate) fn new(state: Option<&Path>, sandbox: &Sandbox) -> Result<Self, Trouble> {
        let parent = state.map_or_else(env::temp_dir, Path::to_owned);
        (DirBuilder::new().recursive(true).mode(0o700)).create(&parent)?;
        // An active virtual environment puts a folder of the workspace first on `PATH`.
        let is_writable = |path: &Path| is_writable(sandbox, path);
        let is_safe = |folder: &PathBuf| {
            let resolved = folder.canonicalize();
            folder.is_absolute()
                && !is_writable(folder)
                && resolved.is_ok_and(|it| !is_writable(&it))
        };
        let path = env::var_os("PATH").unwrap_or_default();
        Ok(Self {
            folder: TempDir::with_prefix_in("scratch-", parent)?,
            path: env::join_paths(env::split_paths(&path).filter(is_safe))?,
        })
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("PATH", &self.path);
        command
    }

    /// Has the user edit `text` in `$VISUAL` or `$EDITOR`, which can hold arguments, as for git.
    pub(crate) fn edit(&self, text: &str) -> Result<String, Trouble> {
        let chosen = |name| env::var(name).ok().filter(|it| !it.trim().is_empty());
        let editor = (chosen("VISUAL").or_else(|| chosen("EDITOR"))).unwrap_or_else(|| "vi".into());
        let file = self.folder.path().join("message.md");
        fs::write(&file, text)?;
        let mut shell = self.command("/bin/sh");
        shell.args(["-c", &format!("{editor} \"$1\""), "sh"]);
        let status = shell.arg(&file).status()?;
        if !status.success() {
            return Err(
                format!("`{editor}` failed ({status}), so the message is as it was.").into(),
            );
        }
        let edited = Prompt::from_saved_text(&fs::read(file)?).text();
        Ok(edited.trim_end().to_owned())
    }

    pub(crate) fn clipboard_image(&self) -> Result<Prompt, Trouble> {
        let file = self.folder.path().join("clipboard");
        for (program, arguments) in CLIPBOARDS {
            let mut command = self.command(program);
            command.args(arguments).stdout(File::create(&file)?);
            if succeeds_in_time(command.stdin(Stdio::null()).stderr(Stdio::null())).unwrap_or(false)
            {
                return image(&file, "The clipboard");
            }
        }
        Err(
            "No image came from the clipboard. Reading it takes wl-paste, xclip or pngpaste."
                .into(),
        )
    }
}

/// Whether commands may have written there. In a draft, the real workspace is no root.
pub(crate) fn is_writable(sandbox: &Sandbox, path: &Path) -> bool {
    let policy = sandbox.policy();
    path.starts_with(sandbox.workspace())
        || (policy.roots().iter()).any(|root| root.writable && path.starts_with(&root.path))
}

fn succeeds_in_time(command: &mut Command) -> io::Result<bool> {
    let (mut child, began) = (command.spawn()?, Instant::now());
    while child.try_wait()?.is_none() && began.elapsed() < CLIPBOARD_PATIENCE {
        thread::sleep(Duration::from_millis(5));
    }
    child.kill()?;
    Ok(child.wait()?.success())
}

pub(crate) fn image(file: &Path, name: &str) -> Result<Prompt, Trouble> {
    let read = Prompt::new("").image_file(file);
    read.map_err(|cause| format!("{name} was not attached: {cause}").into())
}

/// The image that a paste names. Terminals quote or escape the path of a file that is dropped on them.
pub(crate) fn dropped_image(paste: &str) -> Option<PathBuf> {
    let paste = paste.trim();
    let unquoted = |quote| paste.strip_prefix(quote)?.strip_suffix(quote);
    let path = PathBuf::from(match unquoted('\'').or(unquoted('"')) {
        Some(path) => path.to_owned(),
        None => paste.trim_start_matches("file://").replace('\\', ""),
    });
    (path.is_absolute() && Prompt::is_image_name(&path) && path.is_file()).then_some(path)
}
