//! Opening sessions, new or stored, and listing and closing them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use agent_client_protocol::Result;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    CloseSessionResponse, ListSessionsResponse, LoadSessionRequest, LoadSessionResponse, McpServer,
    NewSessionRequest, NewSessionResponse, SessionId, SessionInfo,
};
use pinfold::agent::{Client, History, StoredSession};
use pinfold::settings::Loader;
use pinfold::visible;
use tokio::task::spawn_blocking;

use crate::acp::conversation::Conversation;
use crate::acp::{Editor, inputs, invalid, lock};
use crate::backlog::Backlog;

/// Dropping it closes every session, and so ends their processes.
pub(crate) struct Sessions {
    loader: Loader,
    writing: Backlog,
    open: Mutex<HashMap<SessionId, (Client, Arc<Conversation>)>>,
}

impl Sessions {
    pub(crate) fn new(loader: Loader, writing: Backlog) -> Self {
        Self {
            loader,
            writing,
            open: Mutex::default(),
        }
    }

    pub(crate) fn find(&self, id: &SessionId) -> Result<Arc<Conversation>> {
        let found = lock(&self.open)
            .get(id)
            .map(|(_, conversation)| Arc::clone(conversation));
        found.ok_or_else(|| invalid(format!("The session {id} is not open. Load it first.")))
    }

    pub(crate) async fn start(
        &self,
        request: NewSessionRequest,
        responder: Responder<NewSessionResponse>,
        editor: Editor,
    ) -> Result<()> {
        let conversation = match self
            .open(&request.cwd, request.mcp_servers, None, editor)
            .await
        {
            Ok(conversation) => conversation,
            Err(error) => return responder.respond_with_error(error),
        };
        // The editor drops updates for a session whose id it has not been told yet.
        responder
            .respond(NewSessionResponse::new(conversation.id()).modes(conversation.modes()))?;
        tokio::spawn(conversation.relay(self.writing.clone()));
        Ok(())
    }

    pub(crate) async fn load(
        &self,
        request: LoadSessionRequest,
        editor: Editor,
    ) -> Result<LoadSessionResponse> {
        if let Ok(conversation) = self.find(&request.session_id) {
            return conversation.replay();
        }
        let stored = Some(&request.session_id);
        let opening = self.open(&request.cwd, request.mcp_servers, stored, editor);
        let conversation = opening.await?;
        let replayed = conversation.replay();
        tokio::spawn(conversation.relay(self.writing.clone()));
        replayed
    }

    /// The stored sessions of a workspace, or else of every workspace that has an open one.
    pub(crate) async fn list(&self, workspace: Option<PathBuf>) -> Result<ListSessionsResponse> {
        let workspaces: BTreeSet<PathBuf> = match workspace {
            Some(workspace) => [workspace].into(),
            None => (lock(&self.open).values())
                .map(|(_, it)| it.workspace().into())
                .collect(),
        };
        let mut sessions = Vec::new();
        for workspace in workspaces {
            let settings = self.loader.clone().workspace(&workspace).load();
            let options = settings.map_err(invalid)?.options();
            let stored = spawn_blocking(move || History::open(&options)?.list()).await;
            let stored = stored.map_err(invalid)?.map_err(invalid)?.into_iter();
            let sound = stored.filter(|it| it.problem.is_none());
            sessions.extend(sound.map(|it| describe(it, &workspace)));
        }
        Ok(ListSessionsResponse::new(sessions))
    }

    /// Cancels its turn, and ends its sandbox and its servers.
    pub(crate) async fn close(&self, id: &SessionId) -> Result<CloseSessionResponse> {
        self.find(id)?;
        let closing = lock(&self.open).remove(id);
        spawn_blocking(move || drop(closing))
            .await
            .map_err(invalid)?;
        Ok(CloseSessionResponse::new())
    }

    async fn open(
        &self,
        workspace: &Path,
        servers: Vec<McpServer>,
        stored: Option<&SessionId>,
        editor: Editor,
    ) -> Result<Arc<Conversation>> {
        let loader = self.loader.clone().workspace(workspace);
        let settings = loader.load().map_err(invalid)?;
        let mut options = settings
            .agent_options()
            .answer_by_events(true)
            .map_tools(|tools| tools.origin("acp"));
        for server in servers {
            options = options.mcp_server(inputs::mcp_server(server)?);
        }
        let client = Client::new(options).map_err(invalid)?;
        let session = match stored {
            Some(id) => client.resume(&id.0).await,
            None => client.session().await,
        };
        let (session, notices) = (session.map_err(invalid)?, settings.notices().to_vec());
        crate::session::show_ports(session.toolbox().sandbox());
        crate::session::report(session.open_control("acp"));
        let conversation = Arc::new(Conversation::new(session, editor, notices));
        lock(&self.open).insert(conversation.id(), (client, Arc::clone(&conversation)));
        Ok(conversation)
    }
}

fn describe(session: StoredSession, workspace: &Path) -> SessionInfo {
    // A repository can ship a file of any date, and those before 1970 have no such form.
    let updated = session.updated.clamp(UNIX_EPOCH, SystemTime::now());
    SessionInfo::new(session.id, workspace)
        .title(visible(&session.title))
        .updated_at(humantime::format_rfc3339_seconds(updated).to_string())
}
