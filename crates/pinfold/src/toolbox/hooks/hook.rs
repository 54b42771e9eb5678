//! Describes a hook, and says which tools it is for.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use pinfold_policy::Source;
use regex_automata::meta::Regex;

/// A shell command that is consulted around tool calls. It runs in the sandbox, and gets JSON on its
/// standard input. With status 2 it objects, for the reason on its standard error.
#[derive(Clone, Debug)]
#[must_use]
pub struct Hook {
    pub(super) event: HookEvent,
    pub(super) command: String,
    pub(super) matcher: String,
    pub(super) timeout: Duration,
    pub(crate) source: Source,
}

/// When a [`Hook`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HookEvent {
    /// Before a call is judged. If the hook objects, fails or hangs, the call is refused.
    PreToolUse,
    /// After a call has succeeded. What the hook says joins the result.
    PostToolUse,
    /// When an agent has given its answer. If the hook objects, the agent goes on.
    Stop,
}

impl Hook {
    /// A hook for every tool.
    pub fn new(event: HookEvent, command: impl Into<String>) -> Self {
        Self {
            event,
            command: command.into(),
            matcher: String::new(),
            timeout: Duration::from_secs(60),
            source: Source::Library,
        }
    }

    /// Limits it to some tools: names such as `bash|write_file`, or else a regular expression.
    pub fn matcher(mut self, matcher: impl Into<String>) -> Self {
        self.matcher = matcher.into();
        self
    }

    /// Sets how long it may run. The default is a minute.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

/// Says where to find it.
impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            place @ Source::File { .. } => write!(f, "Hook {place}"),
            _ => write!(f, "Hook `{}`", self.command),
        }
    }
}

impl HookEvent {
    pub(crate) const ALL: [Self; 3] = [Self::PreToolUse, Self::PostToolUse, Self::Stop];
    pub(crate) const NAMES: [&str; 3] = ["PreToolUse", "PostToolUse", "Stop"];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

pub(crate) enum Matcher {
    Any,
    Names(Vec<String>),
    Pattern(Regex),
}

impl FromStr for Matcher {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if matches!(text.trim(), "" | "*") {
            return Ok(Self::Any);
        } else if (text.chars()).all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c)) {
            let names = text.split(['|', ',']).map(|name| name.trim().to_owned());
            return Ok(Self::Names(names.collect()));
        }
        let flaw = |_| "its matcher is neither names nor a regular expression".into();
        Regex::new(text).map(Self::Pattern).map_err(flaw)
    }
}

impl Matcher {
    pub(super) fn matches(&self, tool: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Names(names) => names.iter().any(|name| name == tool),
            Self::Pattern(pattern) => pattern.is_match(tool),
        }
    }
}
