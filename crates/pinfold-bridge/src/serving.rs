//! Answers each request. Calls run side by side; everything else is done in order.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pinfold_agent::Session;
use pinfold_tools::{Call, Cancel, Content, Grant, ToolResult, Toolbox};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::lock;
use crate::open::Opened;
use crate::peer::Peer;
use crate::request::{Refusal, Request};

pub(crate) struct Bridge {
    peer: Peer,
    opened: Option<Opened>,
    calls: Arc<Mutex<HashMap<u64, Cancel>>>,
}

#[derive(Deserialize)]
struct Envelope {
    /// Without one, a request gets no answer.
    id: Option<u64>,
}

impl Bridge {
    pub(crate) fn new(peer: Peer) -> Self {
        Self {
            peer,
            opened: None,
            calls: Arc::default(),
        }
    }

    pub(crate) async fn receive(&mut self, line: &[u8]) {
        // Read apart, so that a request which cannot be read still gets its error.
        let id = serde_json::from_slice(line)
            .ok()
            .and_then(|it: Envelope| it.id);
        let outcome = match serde_json::from_slice(line) {
            Ok(request) => self.handle(id.unwrap_or_default(), request).await,
            Err(cause) => Err(Refusal::invalid(cause)),
        };
        match (id, outcome) {
            (Some(id), Ok(Some(result))) => self.peer.send(&json!({ "id": id, "result": result })),
            (_, Ok(_)) => {}
            (id, Err(refusal)) => self.peer.send(&json!({ "id": id, "error": refusal })),
        }
    }

    /// The result, or `None` for a call, which answers when it ends.
    async fn handle(&mut self, id: u64, request: Request) -> Result<Option<Value>, Refusal> {
        Ok(Some(match request {
            Request::Open(open) => {
                let opened = self.opened.insert(Opened::new(*open, &self.peer).await?);
                json!({
                    "workspace": opened.toolbox.workspace().to_string_lossy(),
                    "mode": opened.toolbox.mode(),
                    "tools": opened.toolbox.tools(),
                    "notices": opened.notices,
                    "session": opened.agent.as_ref().map(|(_, session)| session.id()),
                })
            }
            Request::Call {
                name,
                arguments,
                stream,
            } => {
                self.start_call(id, name, arguments, stream)?;
                return Ok(None);
            }
            Request::Tools => json!(self.toolbox()?.tools()),
            Request::Jobs => json!(self.toolbox()?.jobs()),
            Request::Cancel { call } => json!(lock(&self.calls).get(&call).map(Cancel::cancel)),
            Request::Reply { ask, value } => json!(self.peer.reply(ask, value)),
            Request::GrantRoot {
                path,
                writable: true,
            } => self.grant(&Grant::WritableRoot(path))?,
            Request::GrantRoot {
                path,
                writable: false,
            } => self.grant(&Grant::ReadRoot(path))?,
            Request::GrantHost { rule } => self.grant(&Grant::Host(rule))?,
            Request::Revoke { path } => json!(self.toolbox()?.revoke(path)?),
            Request::Mode { mode } => {
                match (mode, self.session()) {
                    (Some(mode), Ok(session)) => session.set_mode(mode),
                    (Some(mode), Err(_)) => self.toolbox()?.set_mode(mode),
                    (None, _) => {}
                }
                json!(self.toolbox()?.mode())
            }
            Request::Send { text } => json!(self.session()?.send(text)),
            Request::Interrupt => json!(self.session()?.cancel().len()),
            Request::Compact => json!(self.session()?.compact()),
            Request::Status => json!(self.session()?.status()),
            Request::SetMaxCost { usd } => json!(self.session()?.budget().set_max_cost(usd)),
        }))
    }

    fn start_call(
        &self,
        id: u64,
        name: String,
        arguments: Value,
        stream: bool,
    ) -> Result<(), Refusal> {
        let (toolbox, peer, calls) = (
            self.toolbox()?.clone(),
            self.peer.clone(),
            Arc::clone(&self.calls),
        );
        let mut call = Call::new().cancel_on(lock(&calls).entry(id).or_default());
        if stream {
            let peer = peer.clone();
            call =
                call.on_output(move |text| peer.send_if_room(&json!({ "id": id, "output": text })));
        }
        tokio::spawn(async move {
            let result = toolbox.call_with(&name, arguments, call).await;
            lock(&calls).remove(&id);
            peer.send(&json!({ "id": id, "result": describe(&result) }));
        });
        Ok(())
    }

    /// A session also tells its model.
    fn grant(&self, grant: &Grant) -> Result<Value, Refusal> {
        match self.session() {
            Ok(session) => session.grant(grant)?,
            Err(_) => self.toolbox()?.grant(grant)?,
        }
        Ok(Value::Null)
    }

    fn toolbox(&self) -> Result<&Toolbox, Refusal> {
        let opened = self.opened.as_ref();
        opened
            .map(|it| &it.toolbox)
            .ok_or_else(|| Refusal::invalid("nothing is open"))
    }

    fn session(&self) -> Result<&Session, Refusal> {
        let agent = self.opened.as_ref().and_then(|it| it.agent.as_ref());
        agent
            .map(|(_, session)| session)
            .ok_or_else(|| Refusal::invalid("this is no agent session"))
    }
}

fn describe(result: &ToolResult) -> Value {
    let content = result.content().iter().filter_map(|part| match part {
        Content::Text(text) => Some(json!({ "type": "text", "text": text })),
        Content::Image { media_type, data } => {
            Some(json!({ "type": "image", "mimeType": media_type, "data": BASE64_STANDARD.encode(data) }))
        }
        _ => None,
    });
    json!({
        "is_error": result.is_error(),
        "content": Vec::from_iter(content),
        "grants": result.suggested_grants(),
    })
}
