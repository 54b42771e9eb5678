//! Secrets that commands use and never see. Nothing in here touches the network.
//!
//! A command holds a placeholder. `header` puts the real value in its place, `scope` says for which
//! requests, and `echo` takes the value out of what comes back.

#![cfg_attr(not(feature = "http"), allow(dead_code, unused_imports))]

mod echo;
mod git;
mod github;
mod graphql;
mod header;
mod placeholder;
mod scope;

use std::fmt;
use std::sync::Arc;

pub(crate) use self::echo::{Mask, MaskedStream};
pub use self::scope::SecretScope;
pub(crate) use self::scope::Upload;
use crate::error::{Cause, Error};
use crate::meter::Meter;
use crate::rules::{Destination, HostRule};

/// A shorter value would turn up in responses by chance, and masking it would damage them.
const MIN_VALUE_BYTES: usize = 6;
const MAX_VALUE_BYTES: usize = 8192;

/// A value that the gate puts into requests in place of its placeholder.
#[derive(Clone)]
pub struct Secret {
    name: String,
    value: String,
    placeholder: String,
    /// As long as the value, which a shared placeholder need not be, so that masking changes no length.
    stand_in: String,
    /// Besides the usual ones, in lower case.
    headers: Vec<String>,
    pub(crate) scope: SecretScope,
    pub(crate) meter: Option<Arc<dyn Meter>>,
}

/// A request that went out with a secret's real value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SecretUse {
    /// The secret's name.
    pub name: String,
    /// Where the request went.
    pub destination: Destination,
    /// Such as `GET`.
    pub method: String,
    /// In plain ASCII, and without the query.
    pub path: String,
}

impl Secret {
    /// Its placeholder has the shape of `value`. `name` is for events and notices.
    pub fn new(name: &str, value: &str, scope: SecretScope) -> Result<Self, Error> {
        let value = value.trim_start_matches('\u{feff}').trim();
        let stand_in = check(value).and_then(|()| placeholder::shaped_like(value));
        let stand_in = stand_in.map_err(|why| invalid(name, why))?;
        Ok(Self {
            name: name.to_owned(),
            value: value.to_owned(),
            placeholder: stand_in.clone(),
            stand_in,
            headers: Vec::new(),
            meter: None,
            scope,
        })
    }

    /// Puts the value into this header too, besides `Authorization` and the usual key headers.
    pub fn in_header(mut self, name: &str) -> Result<Self, Error> {
        let header = name.trim().to_ascii_lowercase();
        if !header::can_carry_secret(&header) {
            let why = format!("{name:.60?} is not a header that can carry it");
            return Err(invalid(&self.name, why));
        }
        self.headers.push(header);
        Ok(self)
    }

    /// Has `meter` decide on every request to its hosts, also on one that does not carry it.
    #[must_use]
    pub fn metered(mut self, meter: Arc<dyn Meter>) -> Self {
        self.meter = Some(meter);
        self
    }

    /// Takes the placeholder of `other`. A request gets the first secret whose scope covers it.
    pub fn sharing_placeholder(self, other: &Self) -> Self {
        self.with_placeholder(other.placeholder.clone())
    }

    /// Takes a placeholder that commands have already.
    pub fn with_placeholder(self, placeholder: String) -> Self {
        Self {
            placeholder,
            ..self
        }
    }

    /// What events and notices call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What commands get in place of the value. It is made of letters, digits, `.`, `_` and `-`.
    pub fn placeholder(&self) -> &str {
        &self.placeholder
    }

    /// Where it may go.
    pub fn rules(&self) -> &[HostRule] {
        &self.scope.rules
    }
}

/// The error never quotes the value.
fn check(value: &str) -> Result<(), String> {
    if value.is_empty() {
        Err("the value is empty".to_owned())
    } else if !(MIN_VALUE_BYTES..=MAX_VALUE_BYTES).contains(&value.len()) {
        Err(format!(
            "the value must have from {MIN_VALUE_BYTES} to {MAX_VALUE_BYTES} bytes"
        ))
    } else if value.contains(char::is_control) {
        Err("the value has several lines, or a control character".to_owned())
    } else {
        Ok(())
    }
}

fn invalid(name: &str, why: String) -> Error {
    Cause::Secret(name.escape_debug().to_string(), why).into()
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret")
            .field("name", &self.name)
            .field("scope", &self.scope)
            .finish_non_exhaustive()
    }
}
