//! What a package can ask for.

use std::io;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold::agent::Prompt;
use pinfold::{ErrorKind, Grant, Mode};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bridge::{drafts, review, undo};

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
pub(crate) enum Request {
    /// Gives `{workspace, draft, mode, tools, notices, session}`.
    Open(Box<Open>),
    /// Gives the definitions that the current mode advertises.
    Tools,
    /// Gives `{is_error, content, grants}`.
    Call {
        name: String,
        #[serde(default)]
        arguments: Value,
        #[serde(default)]
        stream: bool,
    },
    /// Gives the `{address, token}` of the socket for programs and files.
    Streams,
    /// Makes the call with that id end as `aborted`.
    Cancel {
        call: u64,
    },
    /// To an approval, `{answer: "once" | "always" | "no", message}`. To a tool,
    /// `{text}` or `{error, message}`.
    Reply {
        ask: u64,
        value: Value,
    },
    Grant(Grant),
    /// Gives the host's port.
    Publish {
        port: u16,
    },
    Revoke {
        path: PathBuf,
    },
    /// Switches if `mode` is given, and gives the mode.
    Mode {
        mode: Option<Mode>,
    },
    Jobs,
    Timeline(undo::Action),
    Review(review::Action),
    Drafts(drafts::Action),
    /// Starts a turn or joins the running one. Its events follow, up to `done`.
    Send(Message),
    /// Cancels the running turn.
    Interrupt,
    Compact,
    Status,
    SetMaxCost {
        usd: Option<f64>,
    },
    SetModel {
        model: String,
        base_url: Option<String>,
    },
}

#[derive(Deserialize)]
pub(crate) struct Message {
    text: String,
    #[serde(default)]
    images: Vec<Image>,
}

#[derive(Deserialize)]
struct Image {
    media_type: String,
    base64: String,
}

impl Message {
    pub(crate) fn into_prompt(self) -> Result<Prompt, Refusal> {
        (self.images.iter()).try_fold(Prompt::new(self.text), |prompt, image| {
            let bytes = (BASE64_STANDARD.decode(&image.base64)).map_err(|cause| {
                Refusal::invalid(format_args!("an image is not Base64: {cause}"))
            })?;
            Ok(prompt.image(&image.media_type, &bytes))
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Open {
    /// Options in the shape of a settings file.
    pub(crate) options: Value,
    /// The package's language, which its steps show.
    pub(crate) origin: String,
    /// Flags, which beat `options`.
    pub(crate) args: Vec<String>,
    pub(crate) read_files: bool,
    pub(crate) read_variables: bool,
    /// Whether commands get placeholders for the workspace's secrets.
    pub(crate) placeholders: bool,
    /// Whether a draft that does not exist is an error.
    pub(crate) resume_draft: bool,
    pub(crate) tools: Vec<CustomTool>,
    /// Whether the package answers approvals.
    pub(crate) approver: bool,
    /// Whether a toolbox sends its events. A session always does.
    pub(crate) events: bool,
    /// Present for an agent session.
    pub(crate) agent: Option<Agent>,
}

#[derive(Deserialize)]
pub(crate) struct CustomTool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) input_schema: Value,
    pub(crate) read_only: bool,
}

#[derive(Deserialize)]
pub(crate) struct Agent {
    pub(crate) instructions: Option<String>,
    pub(crate) history: bool,
}

/// Why a request failed. The package raises it.
#[derive(Serialize)]
pub(crate) struct Refusal {
    kind: Kind,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    errno: Option<i32>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    /// The caller's mistake.
    Invalid,
    /// What the package's language has its own errors for, by `errno`.
    Os,
    Failed,
}

impl Refusal {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self {
            kind: Kind::Invalid,
            message: cause.to_string(),
            errno: None,
        }
    }

    pub(crate) fn failed(cause: impl ToString) -> Self {
        Self {
            kind: Kind::Failed,
            message: cause.to_string(),
            errno: None,
        }
    }

    fn os(errno: Errno, cause: impl ToString) -> Self {
        Self {
            kind: Kind::Os,
            message: cause.to_string(),
            errno: Some(errno.raw_os_error()),
        }
    }

    /// For an error of the sandbox's methods on files.
    pub(crate) fn of_file(error: io::Error) -> Self {
        if error.get_ref().is_some_and(|it| it.is::<pinfold::Error>()) {
            return Self::failed(error);
        }
        match (Errno::from_io_error(&error), error.kind()) {
            (Some(errno), _) => {
                let text = error.to_string();
                Self::os(errno, text.split(" (os error").next().unwrap_or_default())
            }
            (None, io::ErrorKind::PermissionDenied) => Self::os(Errno::ACCESS, error),
            (None, io::ErrorKind::InvalidInput) => Self::invalid(error),
            (None, _) => Self::os(Errno::IO, error),
        }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::failed(error)
    }
}

impl From<pinfold::Error> for Refusal {
    fn from(error: pinfold::Error) -> Self {
        let notices = error.notices().iter();
        let explained = notices.fold(error.to_string(), |text, it| format!("{text}\n{it}"));
        match error.kind() {
            ErrorKind::InvalidOptions | ErrorKind::InvalidCommand => Self::invalid(error),
            ErrorKind::NotFound => Self::os(Errno::NOENT, explained),
            ErrorKind::NotExecutable => Self::os(Errno::ACCESS, explained),
            ErrorKind::BadDirectory => Self::os(Errno::NOTDIR, explained),
            _ => Self::failed(error),
        }
    }
}

impl From<pinfold::agent::Error> for Refusal {
    fn from(error: pinfold::agent::Error) -> Self {
        match error.kind() {
            pinfold::agent::ErrorKind::InvalidOptions | pinfold::agent::ErrorKind::NotFound => {
                Self::invalid(error)
            }
            _ => Self::failed(error),
        }
    }
}
