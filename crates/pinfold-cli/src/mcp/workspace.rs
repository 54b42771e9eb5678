//! The toolbox, which may have to wait for the client to name its workspace.

use std::path::{Path, PathBuf};

use pinfold::Toolbox;
use pinfold::policy::Source;
use pinfold::settings::{Key, Loader, Settings};
use rmcp::ErrorData;
use tokio::sync::OnceCell;

use super::server::{Context, asks_by_retry};
use crate::console;

pub(crate) struct Workspace {
    loader: Loader,
    toolbox: OnceCell<Toolbox>,
    /// Why the folder that the server was started in will not do.
    refusal: String,
}

impl Workspace {
    /// Desktop clients start servers in `/` or in the home folder, which cannot be a workspace.
    /// Then, unless the user chose that folder, the client's first root takes its place.
    pub(crate) fn open(loader: Loader) -> Result<Self, pinfold::Error> {
        let settings = loader.load()?;
        let (toolbox, refusal) = match open(&settings) {
            Ok(toolbox) => (Some(toolbox), String::new()),
            Err(error) if is_accidental(&settings) => (None, error.to_string()),
            Err(error) => return Err(error),
        };
        Ok(Self {
            loader,
            toolbox: OnceCell::new_with(toolbox),
            refusal,
        })
    }

    /// The toolbox if it is open, or why it is not.
    pub(crate) fn current(&self) -> Result<&Toolbox, &str> {
        self.toolbox.get().ok_or(&self.refusal)
    }

    pub(super) async fn toolbox(&self, context: &Context) -> Result<&Toolbox, ErrorData> {
        let opening = self.toolbox.get_or_try_init(async || {
            let root = first_root(context).await.ok_or_else(|| {
                let why = &self.refusal;
                format!("Add --workspace DIR to the arguments of `pinfold mcp`. The client names no folder, and {why}")
            })?;
            let settings = self.loader.clone().workspace(root).load();
            (settings.and_then(|it| open(&it))).map_err(|error| error.to_string())
        });
        (opening.await).map_err(|why: String| ErrorData::invalid_request(why, None))
    }
}

fn open(settings: &Settings) -> Result<Toolbox, pinfold::Error> {
    settings.notices().iter().for_each(console::notice);
    settings.toolbox_notices().iter().for_each(console::notice);
    let options = settings.options().on_event(console::pass_on_notice);
    let toolbox = Toolbox::new(options.origin("mcp"))?;
    crate::session::open(toolbox.sandbox(), "mcp");
    Ok(toolbox)
}

fn is_accidental(settings: &Settings) -> bool {
    let mut entries = Key::named("workspace")
        .into_iter()
        .flat_map(|key| settings.entries(key));
    let home = Path::new(settings.variable("HOME").unwrap_or("/".as_ref()));
    let home = home.canonicalize().unwrap_or_else(|_| home.into());
    entries.all(|it| *it.source() == Source::Default) && home.starts_with(settings.workspace())
}

#[allow(deprecated, reason = "only the revisions that have roots are asked")]
async fn first_root(context: &Context) -> Option<PathBuf> {
    let roots = context.client_capabilities()?.roots;
    roots.filter(|_| !asks_by_retry(context))?;
    let roots = context.peer.list_roots().await.ok()?.roots;
    (roots.iter()).find_map(|root| {
        let url = url::Url::parse(&root.uri)
            .ok()
            .filter(|it| it.scheme() == "file")?;
        url.to_file_path().ok()
    })
}
