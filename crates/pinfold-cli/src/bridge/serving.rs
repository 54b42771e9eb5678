//! Answers each request. Calls run side by side; everything else is done in order.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pinfold::agent::{ModelOptions, Session};
use pinfold::{Call, Cancel, Content, Grant, ToolResult, Toolbox};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bridge::lock;
use crate::bridge::open::Opened;
use crate::bridge::peer::{CALL, Peer};
use crate::bridge::request::{Refusal, Request};
use crate::bridge::review::Listed;
use crate::bridge::streams::Streams;

pub(crate) struct Bridge {
    peer: Peer,
    /// Takes the answers to requests with `direct`.
    direct: Peer,
    opened: Option<Opened>,
    calls: Arc<Mutex<HashMap<u64, Cancel>>>,
    listed: Listed,
    /// Absent until a package needs it.
    streams: Option<Streams>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    /// Without one, a request gets no answer.
    id: Option<u64>,
    direct: bool,
}

impl Bridge {
    pub(crate) fn new(peer: Peer, direct: Peer) -> Self {
        Self {
            peer,
            direct,
            opened: None,
            calls: Arc::default(),
            listed: Listed::default(),
            streams: None,
        }
    }

    pub(crate) async fn receive(&mut self, line: &[u8]) {
        // Read apart, so that a request which cannot be read still gets its error.
        let Envelope { id, direct } = serde_json::from_slice(line).unwrap_or_default();
        let answer_to = if direct { &self.direct } else { &self.peer }.clone();
        let outcome = match serde_json::from_slice(line) {
            Ok(request) => {
                self.handle(id.unwrap_or_default(), request, &answer_to)
                    .await
            }
            Err(cause) => Err(Refusal::invalid(cause)),
        };
        match (id, outcome) {
            (Some(id), Ok(Some(result))) => answer_to.send(&json!({ "id": id, "result": result })),
            (_, Ok(_)) => {}
            (id, Err(refusal)) => answer_to.send(&json!({ "id": id, "error": refusal })),
        }
    }

    /// The result, or `None` for a call, which answers when it ends.
    async fn handle(
        &mut self,
        id: u64,
        request: Request,
        answer_to: &Peer,
    ) -> Result<Option<Value>, Refusal> {
        Ok(Some(match request {
            Request::Open(open) => {
                let opened = self.opened.insert(Opened::new(*open, &self.peer).await?);
                json!({
                    "workspace": opened.toolbox.workspace().to_string_lossy(),
                    "draft": opened.toolbox.sandbox().draft(),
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
                let toolbox = self.toolbox()?.clone();
                let call = self.call(id, stream);
                self.start(id, answer_to.clone(), async move {
                    Ok(describe(&toolbox.call_with(&name, arguments, call).await))
                });
                return Ok(None);
            }
            Request::Streams => match &self.streams {
                Some(streams) => streams.describe(),
                None => {
                    let streams = Streams::serve(self.toolbox()?.sandbox().clone())?;
                    self.streams.insert(streams).describe()
                }
            },
            Request::Timeline(action) => {
                let timeline = self.toolbox()?.sandbox().timeline()?.clone();
                let running = action.run(timeline, self.session().ok().cloned());
                self.start(id, answer_to.clone(), running);
                return Ok(None);
            }
            Request::Review(action) => {
                let review = self.toolbox()?.sandbox().review();
                let running = action.run(review, self.listed.clone(), self.session().ok().cloned());
                self.start(id, answer_to.clone(), running);
                return Ok(None);
            }
            Request::Drafts(action) => {
                let sandbox = self.toolbox()?.sandbox().clone();
                let running = action.run(sandbox, self.session().ok().cloned());
                self.start(id, answer_to.clone(), running);
                return Ok(None);
            }
            Request::Tools => json!(self.toolbox()?.tools()),
            Request::Jobs => json!(self.toolbox()?.jobs()),
            Request::Cancel { call } => json!(lock(&self.calls).get(&call).map(Cancel::cancel)),
            Request::Reply { ask, value } => json!(self.peer.reply(ask, value)),
            Request::Grant(grant) => self.grant(&grant)?,
            Request::Publish { port } => {
                self.grant(&Grant::Publish(port))?;
                let published = self.toolbox()?.sandbox().published();
                json!(
                    HashMap::<_, _>::from_iter(published)
                        .get(&port)
                        .unwrap_or(&port)
                )
            }
            Request::Revoke { path } => json!(self.toolbox()?.revoke(path)?),
            Request::Mode { mode } => {
                match (mode, self.session()) {
                    (Some(mode), Ok(session)) => session.set_mode(mode),
                    (Some(mode), Err(_)) => self.toolbox()?.set_mode(mode),
                    (None, _) => {}
                }
                json!(self.toolbox()?.mode())
            }
            Request::Send(message) => json!(self.session()?.send(message.into_prompt()?)),
            Request::Interrupt => json!(self.session()?.cancel().len()),
            Request::Compact => json!(self.session()?.compact()),
            Request::Status => json!(self.session()?.status()),
            Request::SetMaxCost { usd } => json!(self.session()?.budget().set_max_cost(usd)),
            Request::SetModel { model, base_url } => {
                let session = self.session()?;
                let options = session.model().switched_to(&model);
                json!(
                    session
                        .set_model(base_url.into_iter().fold(options, ModelOptions::base_url))?
                )
            }
        }))
    }

    fn cancel_of(&self, id: u64) -> Cancel {
        lock(&self.calls).entry(id).or_default().clone()
    }

    fn call(&self, id: u64, stream: bool) -> Call {
        let (call, peer) = (
            Call::new().cancel_on(&self.cancel_of(id)),
            self.peer.clone(),
        );
        match stream {
            true => {
                call.on_output(move |text| peer.send_if_room(&json!({ "id": id, "output": text })))
            }
            false => call,
        }
    }

    /// Runs `work` beside other requests, and answers when it ends.
    fn start(
        &self,
        id: u64,
        answer_to: Peer,
        work: impl Future<Output = Result<Value, Refusal>> + Send + 'static,
    ) {
        let calls = Arc::clone(&self.calls);
        tokio::spawn(async move {
            let outcome = CALL.scope(id, work).await;
            lock(&calls).remove(&id);
            answer_to.send(&match outcome {
                Ok(result) => json!({ "id": id, "result": result }),
                Err(refusal) => json!({ "id": id, "error": refusal }),
            });
        });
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
        Content::Image { media_type, data, .. } => {
            Some(json!({ "type": "image", "mimeType": media_type, "data": BASE64_STANDARD.encode(data) }))
        }
        _ => None,
    });
    let mut content = Vec::from_iter(content);
    // Some APIs refuse an empty result, and some take its images only in a later message.
    if !content.is_empty() && content.iter().all(|part| part["type"] == "image") {
        content.push(json!({ "type": "text", "text": "[The image is attached.]" }));
    }
    json!({
        "is_error": result.is_error(),
        "content": content,
        "grants": result.suggested_grants(),
    })
}
