//! One request and its streamed reply.

#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzzing;
mod surrogates;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Response};
use serde_json::Value;
use tokio::time::timeout;

use crate::api::{Decoder, Ending, Progress, Quirk};
use crate::conversation::BYTES_PER_TOKEN;
use crate::http::{root_cause, with_body};
use crate::message::{is_json_object, separates_reasoning};
use crate::sse::Splitter;
use crate::{Block, Conversation, Error, ErrorKind, Model, Usage, ollama};

/// Far more than any output limit allows, framing included.
const MAX_STREAM_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long to wait for the end of the body after the last event, to keep the connection.
const LINGER: Duration = Duration::from_millis(100);

/// A piece of a reply, as it arrives.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Delta {
    /// Words for the user.
    Text(String),
    /// Reasoning.
    Reasoning(String),
    /// The calls' arguments have grown by another KiB, to this many bytes.
    Arguments(u64),
}

/// Why a reply ended. One that was refused, or ended in any other way, is an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Finish {
    /// The model was done.
    Complete,
    /// It reached the output limit or the end of the context.
    Length,
}

/// A whole reply.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    /// What the model said, in order.
    pub blocks: Vec<Block>,
    /// Why it stopped.
    pub finish: Finish,
    /// What it used.
    pub usage: Usage,
}

/// A request in flight. Call [`next`](Self::next) until it gives `None`, then
/// [`into_reply`](Self::into_reply). Dropping it hangs up.
pub struct Exchange<'a> {
    conversation: &'a Conversation,
    output_limit: Option<u64>,
    state: State,
    /// The server may be working on the request, and so may bill for it.
    billable: bool,
    splitter: Splitter,
    parser: surrogates::Parser,
    received: usize,
    decoder: Box<dyn Decoder>,
    progress: Progress,
}

enum State {
    Unsent,
    Streaming(Response),
    /// Held back until the deltas that came before it are handed out.
    Failed(Error),
    Ended,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(conversation: &'a Conversation, limit: Option<u64>) -> Self {
        Self {
            conversation,
            output_limit: limit,
            state: State::Unsent,
            billable: false,
            splitter: Splitter::new(),
            parser: surrogates::Parser::default(),
            received: 0,
            decoder: conversation.model().api().decoder(),
            progress: Progress::default(),
        }
    }

    /// The next piece of the reply, or `None` when it is whole.
    pub async fn next(&mut self) -> Result<Option<Delta>, Error> {
        loop {
            if let Some(delta) = self.progress.deltas.pop_front() {
                return Ok(Some(delta));
            }
            let next = match std::mem::replace(&mut self.state, State::Ended) {
                State::Unsent => self.send().await,
                State::Streaming(response) => self.read(response).await,
                State::Failed(error) => return Err(error),
                State::Ended => return Ok(None),
            };
            self.state = next.unwrap_or_else(State::Failed);
        }
    }

    /// What has been used so far, or `None` if the server turned the request away.
    pub fn usage(&self) -> Option<Usage> {
        self.billable.then(|| self.count())
    }

    /// What the provider says that it charged, in US dollars.
    pub fn reported_cost(&self) -> Option<f64> {
        // Another server's `cost` could be in any unit.
        (self.progress.cost).filter(|cost| self.model().is_openrouter() && *cost >= 0.0)
    }

    /// The reply, with every call given a name and an id of its own.
    pub fn into_reply(self) -> Result<Reply, Error> {
        let (usage, model) = (self.count(), self.model());
        let all = self.decoder.into_blocks();
        let matters = |(place, block): &(usize, &Block)| match block {
            Block::Text { text, .. } => !text.is_empty() || separates_reasoning(&all, *place),
            _ => true,
        };
        let kept = all.iter().enumerate().filter(matters);
        let mut blocks = Vec::from_iter(kept.map(|(_, block)| block.clone()));

        let failed = |kind, how, why| Err(Error::from_ending(model, kind, how, why));
        let broke_off = |why| failed(ErrorKind::Incomplete, "broke its reply off", why);
        let finish = match (self.progress.ending, blocks.last()) {
            (Some(Ending::Usable(finish)), _) => finish,
            (Some(Ending::Refused(why)), _) => {
                return failed(ErrorKind::Refused, "declined to answer", why);
            }
            (Some(Ending::Unknown(why)), _) => return broke_off(why),
            // A call shows by itself whether it is whole. Words do not.
            (None, Some(Block::Call(call))) if call.input().is_ok() => Finish::Complete,
            (None, _) => return broke_off(String::new()),
        };
        if let (Finish::Length, Some(Block::Call(last))) = (finish, blocks.last_mut()) {
            last.cut_off = !is_json_object(&last.arguments);
        }
        let mut ids = HashSet::new();
        for block in &mut blocks {
            let Block::Call(call) = block else { continue };
            if call.id.is_empty() || self.conversation.has_call(&call.id) || ids.contains(&call.id)
            {
                call.id = format!("call_{:016x}", RandomState::new().hash_one(ids.len()));
            }
            ids.insert(call.id.clone());
            if call.name.is_empty() {
                call.name = "unnamed".into();
            }
        }
        Ok(Reply {
            blocks,
            finish,
            usage,
        })
    }

    fn model(&self) -> &'a Model {
        self.conversation.model()
    }

    fn count(&self) -> Usage {
        let mut usage = self.progress.usage;
        if usage.total_input() == 0 {
            usage.input_tokens = self.conversation.estimated_tokens();
            usage.estimated = true;
        }
        let written = self.progress.written.div_ceil(BYTES_PER_TOKEN);
        if !self.progress.output_counted || (usage.output_tokens == 0 && written > 0) {
            let written = written.min(self.output_limit.unwrap_or(u64::MAX));
            usage.output_tokens = usage.output_tokens.max(written);
            usage.estimated = true;
        }
        usage
    }

    /// Stands in for the error that Ollama does not give.
    fn check_fit(&self) -> Result<(), Error> {
        const SHORT_REPLY: u64 = 256;

        let (model, tokens) = (self.model(), self.conversation.cautious_tokens());
        let window = model.truncates_silently().then(|| model.context_window());
        match window.flatten() {
            Some(window) if tokens.saturating_add(SHORT_REPLY) > window => {
                let message = format!(
                    "The prompt has about {tokens} tokens, and Ollama would cut it to fit a \
                     context of {window}. {}",
                    ollama::HOW_TO_ENLARGE
                );
                Err(Error::new(ErrorKind::Overflow, message))
            }
            _ => Ok(()),
        }
    }

    async fn send(&mut self) -> Result<State, Error> {
        self.check_fit()?;
        let model = self.model();
        let quirks = model.quirks().get();
        let request = model.http(Method::POST, model.endpoint().clone())?;
        let request =
            with_body(request, self.conversation.encode(quirks, self.output_limit)).send();
        self.billable = true;
        let answered = timeout(model.stall_timeout(), request).await;
        let mut response = answered.map_err(|_| self.stalled())?.map_err(|error| {
            self.billable = !error.is_connect();
            self.broken(error)
        })?;

        let status = response.status();
        if !status.is_success() {
            self.billable = false;
            let (body, _) = self.body(&mut response, MAX_ERROR_BYTES).await;
            let (status, headers) = (status.as_u16(), response.headers());
            let error = Error::from_status(model, status, headers, &body);
            let quirk = Quirk::shown_by(&error.to_string().to_lowercase());
            let quirk = quirk.filter(|quirk| !quirks.has(*quirk)).ok_or(error)?;
            model.quirks().add(quirk);
            return Ok(State::Unsent);
        }
        let content_type = response.headers().get(CONTENT_TYPE);
        match content_type.map_or(&[][..], |value| value.as_bytes()) {
            html if html.starts_with(b"text/html") => {
                self.billable = false;
                Err(self.foreign())
            }
            json if json.starts_with(b"application/json") => {
                let (body, failure) = self.body(&mut response, MAX_STREAM_BYTES).await;
                match self.parser.parse(&String::from_utf8_lossy(&body)) {
                    Ok(whole) => self.decode(model.api().as_event(whole))?,
                    // A stream under the wrong label.
                    Err(_) => self.take(&body)?,
                }
                self.end(failure.unwrap_or_else(|| self.foreign()))
            }
            _ => Ok(State::Streaming(response)),
        }
    }

    async fn read(&mut self, mut response: Response) -> Result<State, Error> {
        if self.progress.closed {
            let _ = timeout(LINGER, response.chunk()).await;
            return self.end(self.passing("ended its reply early"));
        }
        match self.chunk(&mut response).await {
            Ok(Some(bytes)) => self.take(&bytes).map(|()| State::Streaming(response)),
            Ok(None) => self.end(self.passing("ended its reply early")),
            Err(error) => self.end(error),
        }
    }

    /// No more will come. That is fine if the server has said why the reply ended.
    fn end(&mut self, otherwise: Error) -> Result<State, Error> {
        let last = self.splitter.finish();
        if let Some(Ok(event)) = last.map(|data| self.parser.parse(&data)) {
            self.decode(event)?;
        }
        let whole = self.progress.ending.is_some() || (self.progress.closed && self.progress.began);
        if whole {
            Ok(State::Ended)
        } else {
            Err(otherwise)
        }
    }

    fn take(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.received += bytes.len();
        if self.received > MAX_STREAM_BYTES {
            let message = format!("{} sent a reply of over 128 MiB.", self.model().name());
            return Err(Error::new(ErrorKind::Rejected, message));
        }
        for data in self.splitter.feed(bytes) {
            if data == "[DONE]" {
                self.progress.closed = true;
                continue;
            }
            // Skipping a damaged event could drop a piece from the middle of a call's arguments.
            let event = self.parser.parse(&data);
            self.decode(event.map_err(|_| self.passing("sent an event that is not JSON"))?)?;
        }
        Ok(())
    }

    fn decode(&mut self, event: Value) -> Result<(), Error> {
        let decoded = if event["type"] == "error" || !event["error"].is_null() {
            Err(event)
        } else if event.is_object() {
            self.decoder.decode(event, &mut self.progress)
        } else {
            Ok(())
        };
        decoded.map_err(|report| {
            // An error in place of a reply is a refusal like any other, whatever its status.
            self.billable = self.progress.began;
            Error::from_report(self.model(), None, &report)
        })
    }

    /// As much of the body as arrives. It can be whole even if the connection then ends badly.
    async fn body(&self, response: &mut Response, limit: usize) -> (Vec<u8>, Option<Error>) {
        let mut body = Vec::new();
        while body.len() <= limit {
            match self.chunk(response).await {
                Ok(Some(bytes)) => body.extend_from_slice(&bytes),
                ended => return (body, ended.err()),
            }
        }
        (body, None)
    }

    async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Error> {
        let read = timeout(self.model().stall_timeout(), response.chunk()).await;
        read.map_err(|_| self.stalled())?
            .map_err(|error| self.broken(error))
    }

    fn passing(&self, what: &str) -> Error {
        let name = self.model().name();
        Error::new(ErrorKind::Passing, format!("{name} {what}."))
    }

    fn stalled(&self) -> Error {
        let wait = self.model().stall_timeout();
        self.passing(&format!(
            "stalled: it sent nothing for {wait:?}, the limit that --stall-timeout-ms sets"
        ))
    }

    fn broken(&self, error: reqwest::Error) -> Error {
        let error = error.without_url();
        let cause = root_cause(&error);
        if !error.is_connect() {
            return self.passing(&format!("dropped the connection: {cause}"));
        }
        let address = self.model().address();
        let (kind, fix) = match cause.contains("certificate") {
            true => (
                ErrorKind::Rejected,
                "To trust a private CA, name its file in SSL_CERT_FILE.",
            ),
            false => (
                ErrorKind::Unreachable,
                "Check the address, and that the server is running.",
            ),
        };
        Error::new(kind, format!("Cannot reach {address}: {cause}. {fix}"))
    }

    fn foreign(&self) -> Error {
        let address = self.model().address();
        let message = format!("{address} did not answer with a model's reply. Check the base URL.");
        Error::new(ErrorKind::Rejected, message)
    }
}
